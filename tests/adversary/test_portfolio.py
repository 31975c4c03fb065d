import types

import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb._engine import RunSpec
from jaxcb.adversary import SearchInterrupted, Space, _gradient, search
from jaxcb.adversary._growth import grown, ways
from jaxcb.adversary._kinds import Kinds
from jaxcb.adversary._objective import Objective, device_effort
from jaxcb.adversary._portfolio import Portfolio
from jaxcb.adversary._selection import pick
from jaxcb.plots import plot_search

from .support import SPACE, Rotating, interrupt_halfway

pytestmark = pytest.mark.slow

BRIEF = {"horizon": 500, "effort": 0.1, "runs": 256}


@pytest.fixture(scope="module")
def found():
    return search("c-ucb", SPACE, **BRIEF)


def test_the_default_runs_the_gradient_and_kinds_under_one_budget(found):
    assert list(found.history.method.unique()) == ["gradient", "kinds"]
    assert 0.5 * 11_000 < found.history.exact_runs.iloc[-1] < 11_000
    # Hiding one action that is better by the benign gap costs C-UCB that much in every round.
    assert found.regret / 500 > 0.3
    assert jaxcb.benign_gap(found.environment) <= 0.3 + 1e-12
    assert (found.smoothed_objective is None) == (found.method == "kinds")
    assert (found.is_robust, found.notes, found.parameters) == (True, (), None)
    labels = [text.get_text() for text in plot_search(found).axes[-1].get_legend().get_texts()]
    assert {"Best exact trial, gradient", "Best exact trial, kinds"} < set(labels)


def test_a_seed_fixes_the_search_and_progress_only_rises(found):
    steps = []
    again = search("c-ucb", SPACE, **BRIEF, progress=lambda done, total: steps.append(done / total))
    assert (again.environment.means == found.environment.means).all()
    assert (steps == sorted(steps), steps[-1]) == (True, 1)


def test_ctrl_c_and_the_clock_keep_the_best_so_far(found):
    with pytest.raises(SearchInterrupted) as stop:
        search("c-ucb", SPACE, **BRIEF, progress=interrupt_halfway)
    assert stop.value.found.iterations < found.iterations
    assert stop.value.found.regret > 0.9 * found.regret
    assert search("c-ucb", SPACE, **BRIEF, seconds=0.001).iterations <= 10


def test_ctrl_c_keeps_what_growth_has_found_on_its_small_table():
    options = {"horizon": 40, "effort": 0.05, "runs": 128, "progress": interrupt_halfway}
    with pytest.raises(SearchInterrupted) as stop:
        search(Rotating(), Space(30, 2), method="growth", **options)
    assert stop.value.found.environment.means.shape == (30, 2) and stop.value.found.regret > 30
    assert "regret 3" in plot_search(stop.value.found, compare=()).get_suptitle()


def test_a_gradient_that_belies_the_exact_regret_is_dropped(found, monkeypatch):
    def far_too_low(climber, *given):
        return given[-1]._replace(values=np.full(given[-1].values.shape, -100.0))

    monkeypatch.setattr(_gradient.GradientAscent, "_move", far_too_low)
    relied = search("c-ucb", SPACE, **BRIEF)
    assert relied.method == "kinds"
    assert relied.regret > 0.9 * found.regret
    assert "average -100 smoothed" in relied.notes[0]
    assert relied.history.method.value_counts().gradient < 9


def test_the_search_ends_when_nothing_worse_is_possible(found):
    stuck = search("c-ucb", Space(4, 2), **BRIEF | {"effort": 0.5})
    assert (set(stuck.history.method), stuck.regret / 500 > 0.99) == ({"gradient"}, True)


def test_kinds_find_a_known_worst_case():
    # The worst case for a rotation is one action that always pays and three that never do.
    found = search(Rotating(), Space(4, 2), horizon=40, effort=0.2, runs=128)
    assert (found.method, found.regret) == ("kinds", pytest.approx(30, rel=0.01))


@pytest.mark.parametrize(
    "space",
    [
        Space(1, 1),
        Space(2, 3, max_benign_gap=0),
        Space(5, 2, mean_range=(0.4, 0.4), min_probability=0.5),
        Space(9, 4, min_probability=0.1, max_benign_gap=0.2, max_marginal_error=0.3),
        Space(30, 7, mean_range=(-2, 6), rewards="gaussian"),
    ],
    ids=repr,
)
def test_a_table_of_kinds_is_the_table_that_is_played(space):
    rng, kinds = np.random.default_rng(0), Kinds(space._region, 1000)
    tables = kinds.recast(kinds.draw(rng, 50), rng)
    tables = kinds.moved(tables, rng.standard_normal((50, kinds.size)))
    env, (low, high) = space._environment(kinds.points(tables)), space.mean_range or (0, 1)
    told = env.marginals if env.told_marginals is None else env.told_marginals
    played = np.concatenate([env.marginals, env.means, told], -1)
    means = low + (high - low) * tables.means
    meant = np.concatenate([tables.marginals, means, tables.marginals + tables.errors], -1)
    is_of_kind = np.abs(played[:, :, None] - meant[:, None]).max(-1) < 1e-4
    assert is_of_kind[:, 0, 0].all()
    assert is_of_kind.any(-1).all()
    # No kind has fewer copies than its weight gives it, but for rounding.
    assert (is_of_kind[:, 1:, 1:].sum(1) >= tables.weights * (space.actions - 1) - 1).all()


def test_moving_the_marginals_and_means_holds_each_value():
    rng, kinds = np.random.default_rng(0), Kinds(Space(10, 3)._region, 2000)
    tables = kinds.draw(rng, 200)
    moves = rng.standard_normal((200, kinds.size)) * (np.arange(kinds.size) < 2 * 4 * 3)
    moved = kinds.moved(tables, moves)
    assert np.abs(moved.marginals - tables.marginals).mean() > 0.01
    assert np.quantile(np.abs(moved.values - tables.values), 0.95) < 1e-6


def test_growth_keeps_each_actions_value_and_never_copies_the_best():
    small, full = (Space(*size, max_benign_gap=0.2) for size in ((4, 3), (9, 7)))
    seed = np.random.default_rng(0).standard_normal(small._region.size)
    own = small._environment(seed).action_means()
    values, chosen = np.sort(own)[::-1], ways(seed[None], small, full, True)
    env = full._environment(grown(small, full, chosen))
    assert len(chosen) == 16
    for (_, rank, splits, copies_first), means, marginals in zip(
        chosen, env.action_means(), env.marginals, strict=True
    ):
        copies = values[[1, 2, 3, 1, 2] if rank == 0 else [rank] * 5]
        np.testing.assert_allclose(
            means, [*copies, *own] if copies_first else [*own, *copies], atol=1e-5
        )
        assert (marginals[:, 3:].sum() > 1e-6) == splits


class PerAction(jaxcb.policies.UCB):
    prior: np.ndarray = jaxcb.field(default=None, ndim=1)

    def index(self, state, task, t, key):
        return super().index(state, task, t, key) + self.prior

    def reorder_actions(self, order):
        return self.replace(prior=self.prior[order])


@pytest.mark.parametrize(
    ("policy", "space", "horizon", "members"),
    [
        ("adaptive-ts", Space(10, 2), 2000, "kinds"),
        ("c-ucb", Space(40, 3), 2000, "gradient growth kinds"),
        ("c-ucb", Space(100, 3), 2000, "growth kinds"),
        ("c-ucb", Space(1000, 100), 10**5, "growth"),
        ("corral", Space(marginals=np.eye(30)), 2000, "evolution"),
        (PerAction(prior=np.arange(30.0)), Space(30, 2), 2000, "gradient kinds evolution"),
    ],
)
def test_the_members_suit_the_policy_and_the_space(policy, space, horizon, members):
    policy = jaxcb.make_policy(policy) if isinstance(policy, str) else policy
    objective = Objective(policy, None, space, RunSpec(horizon), 0)
    assert Portfolio(objective, None, 1).suitable_methods() == members.split()


def test_the_budget_follows_the_cost_of_a_run_and_the_device():
    def runs(name, horizon, size=(10, 2)):
        objective = Objective(jaxcb.make_policy(name), None, Space(*size), RunSpec(horizon), 0)
        return objective.affordable_runs(1)

    assert runs("ucb", 2000) == 110_000 and runs("ts", 2000) == 198_000
    assert runs("ucb", 10**6) > 5 * runs("ts", 10**6) == pytest.approx(50 * runs("ts", 10**7), 1e-3)
    # Here it is making the tables that costs.
    assert runs("ucb", 1, (1000, 100)) < 3000
    card = types.SimpleNamespace(backend=types.SimpleNamespace(lanes=2**16))
    assert device_effort(card) == 32


class Brittle(Rotating):
    """Plays the action likeliest to reach the first context, unless that chance is exactly 3/4."""

    def act(self, state, task, t, key):
        chances = task.marginals[:, 0]
        return jaxcb.Choice(jnp.where(chances.max() == 0.75, chances.argmin(), chances.argmax()))


def test_a_winner_that_rests_on_a_tie_is_reported():
    edge = jaxcb.TabularEnvironment([[0.75, 0.25], [0.25, 0.75]], [[1, 0], [1, 0]])
    with pytest.warns(UserWarning, match="no finalist survives.* from 20 to 0"):
        found = search(Brittle(), Space(near=edge, radius=0), horizon=40, effort=0.01, runs=128)
    assert (found.regret, found.is_robust, len(found.notes)) == (20, False, 1)
    assert "not robust" in repr(found)


def test_a_finalist_that_survives_beats_a_higher_one_that_does_not():
    space, rng = Space(2, 2), np.random.default_rng(0)
    marginals = np.array([[[0.75, 0.25], [0.25, 0.75]], [[0.6, 0.4], [0.4, 0.6]]])
    means = np.array([[[1.0, 0.0]] * 2, [[0.0, 1.0]] * 2])
    points, objective = (
        space._region.points(marginals, means),
        Objective(Brittle(), None, space, RunSpec(40), 0),
    )
    assert objective.score(points, 8) == pytest.approx([20, 8], rel=1e-4)
    winner = pick(objective, points, 8, rng)
    assert (winner.origin, winner.is_robust, winner.plain) == (1, True, pytest.approx(8, rel=1e-4))


def test_growth_finds_what_the_gradient_misses_among_many_actions():
    found = search(
        "c-ucb", Space(100, 3, max_benign_gap=0.2), horizon=2000, method="growth", effort=0.25
    )
    assert (found.method, found.environment.means.shape) == ("growth", (100, 3))
    assert found.regret / 2000 > 0.22
    assert jaxcb.benign_gap(found.environment) <= 0.2 + 1e-12
