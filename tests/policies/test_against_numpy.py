"""Each policy against a plain NumPy version on the same draws."""

import jax
import numpy as np
import pytest

import jaxcb
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")

# No action reaches the second context.
MARGINALS = np.array(
    [[0.6, 0, 0.3, 0.1], [0.1, 0, 0.7, 0.2], [0.2, 0, 0.1, 0.7], [0.3, 0, 0.4, 0.3]] * 2
) + np.outer(np.arange(8) * 0.004, [1, 0, -1, 0])
MEANS = np.array([[0.0, 0.5, 0.1, 0.3]] * 3 + [[1.0, 0.5, 0.9, 0.95]] + [[0.05, 0.5, 0.2, 0.1]] * 4)
DENSE = jaxcb.TabularEnvironment(MARGINALS, MEANS)
SPARSE = DENSE.replace(marginals=np.vstack([[0, 0, 0, 1], [0.5, 0.5, 0, 0], MARGINALS[2:]]))

CASES = [
    ("ucb", reference.UCB, {}),
    ("ucb", reference.UCB, {"delta": 0.2}),
    ("c-ucb", reference.CUCB, {}),
    ("c-ucb-2", reference.CUCB2, {}),
    ("hac-ucb", reference.HACUCB, {"slack_scale": 0.02, "delta": 0.3}),
    ("hac-ucb", reference.HACUCB, {"slack_scale": 0.0, "delta": 0.3, "check_marginals": False}),
    ("hac-ucb", reference.HACUCB, {"trust_marginals": True, "delta": 0.3}),
    ("corral", reference.Corral, {}),
    # By eta=0.3 Corral is chaotic: the NumPy version itself diverges on a change of 1e-14.
    ("corral", reference.Corral, {"eta": 0.1}),
    ("corral", reference.Corral, {"as_released": True}),
]


@pytest.mark.parametrize(("name", "version", "options"), CASES, ids=lambda value: str(value)[-40:])
def test_every_round_matches_in_float64(name, version, options):
    policy, horizon = jaxcb.make_policy(name, **options), 700
    for env in [DENSE] if name == "c-ucb-2" else [DENSE, SPARSE]:
        with jax.enable_x64(True):
            result = jaxcb.simulate(
                policy,
                env,
                horizon=horizon,
                runs=4,
                seed=3,
                trajectories=True,
                block_size=8,
                ties="first",
            )
        assert result.curve.dtype == np.float64
        for run in range(4):
            learner = version(env.marginals, horizon, **options)
            *history, curve = reference.play(learner, env, seed=3, run=run)
            for ours, theirs in zip(result.trajectories, history, strict=True):
                np.testing.assert_array_equal(ours[run], theirs)
            np.testing.assert_allclose(result.curve[run], curve[result.rounds - 1], rtol=1e-12)
            assert result.action_counts[run].tolist() == np.bincount(history[0], None, 8).tolist()
            if name == "hac-ucb":
                assert result.diagnostics["switch_round"][run] == learner.switch_round
            if name == "corral":
                probabilities = result.diagnostics["base_probabilities"][run]
                np.testing.assert_allclose(probabilities, learner.p, rtol=1e-7)
                assert result.diagnostics["restarts"][run].tolist() == learner.restarts.tolist()
        if name == "hac-ucb":
            assert result.diagnostics["switched"].any()
        if "eta" in options:
            assert result.diagnostics["restarts"].sum() > 0


@pytest.mark.parametrize("name", ["ucb", "c-ucb"])
def test_float32_at_a_large_size_differs_only_within_rounding(name):
    env = jaxcb.make_environment("random-non-benign", actions=70, contexts=37, seed=2)
    result = jaxcb.simulate(name, env, horizon=600, runs=8, trajectories=True, block_size=8)
    learner = {"ucb": reference.UCB, "c-ucb": reference.CUCB}[name](env.marginals, 600)
    for t, seen in enumerate(zip(*(each[7] for each in result.trajectories), strict=True)):
        index = learner.index(t)
        assert index[seen[0]] >= index.max() - 2e-6
        learner.update(*seen)


def test_contexts_with_equal_bounds_tie_however_the_rows_round():
    env = jaxcb.make_environment("random-benign", actions=5, contexts=3, instances=200)
    result = jaxcb.simulate("c-ucb", env, horizon=1000, trajectories=True, ties="first")
    assert (result.trajectories.actions[..., 0] == 0).all()


@pytest.mark.parametrize("name", ["ucb", "c-ucb", "hac-ucb:trust_marginals=true", "corral"])
def test_a_stated_reward_range_is_only_a_change_of_units(name):
    unit = jaxcb.make_environment("random-non-benign", actions=5, contexts=3)
    law = jaxcb.environments.Empirical(
        values=np.tile([108.0, 100.0], 15),
        cumulative=np.stack([unit.means.ravel(), np.ones(15)], axis=1).ravel(),
        starts=2 * np.arange(15).reshape(5, 3),
        lengths=np.full((5, 3), 2),
        low=100,
        high=108,
    )
    shifted = unit.replace(means=100 + 8 * unit.means, rewards=law)
    with jax.enable_x64(True):
        first, second = (jaxcb.simulate(name, env, horizon=400) for env in (unit, shifted))
    np.testing.assert_array_equal(first.action_counts, second.action_counts)
    np.testing.assert_allclose(8 * first.regret, second.regret)
