import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxcb
from jaxcb._core.optimisation import Budget, optimise, successive_halving
from jaxcb._engine import RunSpec, execute
from jaxcb.adversary import SearchInterrupted, Space, _gradient, _objective, search
from jaxcb.adversary._black_box import Evolution
from jaxcb.adversary._objective import Objective
from jaxcb.plots._search import plot_search

from .support import (
    SMALL,
    SPACE,
    Rotating,
    at_step,
    die,
    interrupt_halfway,
    saving_at_every_step,
    terminate,
)


@pytest.fixture(scope="module")
def found():
    return search("c-ucb", SPACE, **SMALL)


def test_the_gradient_hides_the_best_action_from_c_ucb(found):
    # Hiding one action that is better by the benign gap costs C-UCB that much in every round.
    assert found.method == "gradient"
    assert found.regret / 500 > 0.3
    assert found.history.best_trial.iloc[0] < 0.8 * found.regret
    assert jaxcb.benign_gap(found.environment) <= 0.3
    assert found.smoothed_objective != found.regret
    assert found.smoothed_objective == pytest.approx(found.regret, rel=0.2)
    assert found.excess is None


def test_the_reported_runs_are_exact_and_fresh(found, monkeypatch):
    again = jaxcb.simulate("c-ucb", found.environment, horizon=500, runs=256)
    assert (found.regret, found.standard_error) == (again.mean, again.standard_error)

    calls = []

    def recording(plan):
        calls.append(execute(plan))
        return calls[-1]

    monkeypatch.setattr(_objective, "execute", recording)
    repeat = search("c-ucb", SPACE, **SMALL)
    assert repeat.regret == found.regret
    assert repeat.result is calls[-1]
    assert all(repeat.result.instances not in trial.instances for trial in calls[:-1])


def test_new_limits_horizons_and_seeds_compile_nothing(found, count_compilations):
    with count_compilations() as compiled:
        other = search("c-ucb", Space(4, 2, max_benign_gap=0), **SMALL | {"horizon": 300}, seed=5)
    assert not compiled
    assert other.regret / 300 < 0.1


@pytest.mark.slow
def test_several_devices_give_the_same_numbers(found):
    program = f"""
import jax
from jaxcb.adversary import Space, search
assert jax.local_device_count() == 2
found = search("c-ucb", Space(4, 2, max_benign_gap=0.3), **{SMALL})
print(found.environment.means.tolist(), found.regret, found.smoothed_objective)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    expected = f"{found.environment.means.tolist()} {found.regret} {found.smoothed_objective}"
    assert output.strip() == expected


def test_evolution_is_the_default_without_a_gradient_and_beats_the_control():
    # Whole blocks of runs, so that all the trials and the fresh runs share a compilation.
    options = {"horizon": 40, "iterations": 40, "trial_runs": 64, "runs": 128}
    evolved = search(Rotating(), Space(4, 2), **options)
    control = search(Rotating(), Space(4, 2), method="random", **options)
    # The worst case for a rotation is one action that always pays and three that never do.
    assert (evolved.method, evolved.smoothed_objective) == ("evolution", None)
    assert control.regret < evolved.regret == pytest.approx(30, rel=0.01)
    assert list(evolved.history.iteration) == list(range(1, 41))


def test_a_baseline_is_subtracted_on_the_same_draws(found):
    # A rotation loses most to C-UCB where C-UCB does well.
    against = search(
        Rotating(), SPACE, baseline="c-ucb", trial_runs=64, **SMALL | {"iterations": 15}
    )
    assert against.excess == pytest.approx(
        jaxcb.paired_difference(against.result, against.baseline_result)
    )
    assert against.excess.mean > 250
    assert against.baseline_result.mean < 0.2 * found.regret


@pytest.mark.slow
def test_the_smoothed_loss_subtracts_the_baseline():
    point = np.random.default_rng(0).standard_normal(SPACE._region.size).astype(np.float32)
    policies = jaxcb.make_policy("c-ucb"), jaxcb.make_policy("ucb")
    goal = _gradient._Goal(*policies, SPACE._region, np.int32(500), None)
    loss = jax.jit(_gradient._loss)(goal, 0.1, np.array([[0, 7]], np.uint32), point)
    own, other = (
        jaxcb.adversary.smoothed_regret(
            each, SPACE._environment(point), horizon=500, temperature=0.1, key=7, steps=64
        )
        for each in policies
    )
    assert float(loss) == pytest.approx(float(other - own), rel=1e-3)


@pytest.mark.parametrize(
    "optimizer",
    [
        *(
            optax.sgd(0.1),
            optax.adamw(0.1),
            optax.lbfgs(),
            optax.polyak_sgd(),
            optax.adafactor(0.1),
        ),
        optax.MultiSteps(optax.chain(optax.sgd(0.2), optax.contrib.reduce_on_plateau()), 2),
    ],
    ids=["sgd", "adamw", "lbfgs", "polyak", "adafactor", "plateau"],
)
def test_any_optimiser_descends(optimizer, monkeypatch):
    # A search's loss is negative, as this is.
    monkeypatch.setattr(_gradient, "_loss", lambda *given: jnp.sum((given[-1] - 2) ** 2) - 2.5)
    start, advance = _gradient._compiled(jax.local_devices()[0], optimizer)
    goal = _gradient._Goal(None, None, None, None, np.zeros((1, 2), np.uint32), ceiling=np.ones(1))
    schedule = tuple(np.array([each]) for each in (0, 60, 0.1, 1.0))
    ended = advance(goal, schedule, start(np.array([[[1, 3], [3, 2.5]]], np.float32)))
    np.testing.assert_allclose(ended.points, 2, atol=0.3)


def test_the_gradient_climbs_in_the_callers_precision(monkeypatch):
    monkeypatch.setattr(_gradient, "_loss", lambda *given: jnp.sum((given[-1] - 2) ** 2))
    monkeypatch.setattr(
        Objective, "measure", lambda _, trials: np.zeros((len(trials.points), 1, 1))
    )
    with jax.enable_x64():
        objective = Objective(jaxcb.policies.UCB(), None, SPACE, RunSpec(1), 0)
        # An optimiser of its own keeps the stand-in loss out of the other tests' programs.
        rng = np.random.default_rng(0)
        ascent = _gradient.GradientAscent(objective, Budget(80), 2, 1, rng, optax.sgd(0.5))
        points = list(ascent.standings())[-1].points
    assert points.dtype == np.float64
    np.testing.assert_allclose(points, 2, atol=0.1)


def test_a_gradient_that_leads_downhill_gives_way_to_evolution(found, monkeypatch):
    # At the origin all actions are alike, so there is no regret.
    def to_origin(*given):
        return given[-1]._replace(points=np.zeros(given[-1].points.shape))

    monkeypatch.setattr(_gradient.GradientAscent, "_move", to_origin)
    rescued = search("c-ucb", SPACE, **SMALL, method="gradient")
    assert (rescued.method, "down to 0" in rescued.notes[0]) == ("evolution", True)
    assert rescued.regret > 0.9 * found.regret


def test_stages_keep_a_quarter_and_weight_by_their_runs():
    scores = np.zeros((3, 20))
    scores[0, [3, 5, 7, 11, 13]] = 1
    scores[1, [5, 7, 0]] = 1, 2.5, 9
    # 5 ends with 1 + 2 + 4, and 7 with 1 + 5.
    scores[2, [5, 3]] = 1, 9
    assert successive_halving(np.arange(20), lambda left, stage: scores[stage, left]) == 5


def test_ctrl_c_keeps_the_best_so_far(found):
    with pytest.raises(SearchInterrupted) as stop:
        search("c-ucb", SPACE, **SMALL, progress=interrupt_halfway)
    assert stop.value.found.iterations == 40
    assert stop.value.found.regret > 0.8 * found.regret


def test_sigterm_saves_the_winner_before_it_is_measured(found, tmp_path, monkeypatch):
    path, play = tmp_path / "best.json", Objective.play

    def measure(objective, env, runs, **trial):
        if not trial:
            np.testing.assert_array_equal(jaxcb.load_environment(path).means, env.means)
        return play(objective, env, runs, **trial)

    monkeypatch.setattr(Objective, "play", measure)
    with pytest.raises(SearchInterrupted) as stop:
        search("c-ucb", SPACE, **SMALL, progress=at_step(500, terminate), checkpoint=path)
    assert isinstance(stop.value, SystemExit) and stop.value.code == 143
    assert stop.value.found.regret > 0.8 * found.regret


def test_saving_as_it_goes_survives_a_sudden_death_and_changes_nothing(found, tmp_path):
    path = tmp_path / "best.json"
    with saving_at_every_step():
        with pytest.raises(MemoryError):
            search("c-ucb", SPACE, **SMALL, progress=at_step(500, die), checkpoint=path)
        assert search("c-ucb", SPACE, **SMALL, checkpoint=[].append).regret == found.regret
    left = jaxcb.simulate("c-ucb", jaxcb.load_environment(path), horizon=500, runs=256)
    assert left.mean > 0.8 * found.regret


@pytest.mark.parametrize("size", [1, 2, 5, 40])
@pytest.mark.parametrize("candidates", [4, 32, 2000])
def test_evolution_finds_a_peak_at_any_size_and_population(size, candidates):
    budget = Budget(15 if candidates == 2000 else 300)
    method = Evolution(size, budget, candidates, 1, np.random.default_rng(0))
    standings = optimise(method, lambda trials: -((trials.points - 1) ** 2).mean(2, keepdims=True))
    assert max(standing.scores.max() for standing in standings) > -0.1


def test_settings_apply_to_any_method_and_go_with_an_effort():
    options = {"horizon": 40, "runs": 128, "candidates": 8, "trial_runs": 16}
    by_kinds = search(Rotating(), Space(4, 2), method="kinds", iterations=3, **options)
    assert (by_kinds.method, by_kinds.iterations) == ("kinds", 3)
    sampled = search(Rotating(), Space(4, 2), method="random", effort=0.001, **options)
    assert set(sampled.history.exact_runs.diff().dropna()) == {8 * 16}
    assert sampled.iterations < 200


def test_seconds_end_a_search_that_has_iterations_left(found):
    ended = search("c-ucb", SPACE, **SMALL | {"iterations": 10**9}, seconds=0.001)
    assert ended.iterations <= 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "gradeint"}, "Did you mean 'gradient'"),
        ({"method": "gradient", "baseline": "corral"}, "Corral cannot be smoothed"),
        ({"method": "random", "optimizer": optax.sgd(1)}, "optimizer applies to"),
        ({"optimizer": optax.adam}, "optimizer must be an optax optimiser"),
        ({"optimizer": optax.lookahead(optax.sgd(1), 5, 0.5)}, "optimizer cannot be used"),
        ({"optimizer": optax.contrib.sophia(0.1)}, "optimizer cannot be used.*obj_fn"),
        ({"method": "gradient", "batch_size": 4}, "has no batch_size"),
        ({"effort": 0}, "effort must"),
        ({"method": "growth", "space": Space(marginals=np.eye(2))}, "repeats the rows"),
        ({"backend": "gpu"}, "unknown backend"),
        ({"iterations": 0}, "iterations must be"),
        ({"seconds": -1}, "seconds must be"),
        ({"method": "evolution", "candidates": 2}, "candidates must be .* at least 4"),
        ({"candidates": 10**9}, "memory"),
        ({"candidates": 10**400}, "candidates must be at most"),
        ({"trial_runs": 10**9}, "fewer trial_runs"),
        ({"runs": 1}, "runs must be"),
        ({"space": (4, 2)}, "space must be"),
        ({"policy": jaxcb.policies.UCB(np.array([0.1, 0.2]))}, "one policy"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(jaxcb.InputError, match=words):
        search(**{"policy": "ucb", "space": SPACE, "horizon": 100} | options)


def test_the_picture_shows_the_tables_the_plays_and_ucb(found):
    marginals, means, _, plays, curves, _ = plot_search(found).axes
    assert (marginals.images[0].get_array() == found.environment.marginals).all()
    assert (means.images[0].get_array() == found.environment.means).all()
    shares = [bar.get_width() for bar in plays.patches]
    assert np.dot(shares, found.result.gaps) * 500 == pytest.approx(found.regret, rel=1e-4)
    assert [text.get_text() for text in curves.get_legend().get_texts()] == ["c-ucb", "ucb"]
