"""Algorithm 1, in the settings where its checks can act."""

import math
from fractions import Fraction

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb._blocks import roots
from jaxcb.policies import HACUCB
from tests import reference

OPPOSITE = jaxcb.TabularEnvironment([[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2]] * 2)


def test_wrong_marginals_are_replaced():
    options = {"horizon": 10**4, "runs": 64, "told_marginals": OPPOSITE.marginals[::-1]}
    result = jaxcb.simulate("hac-ucb", OPPOSITE, **options)
    assert result.diagnostics["replaced_marginals"].all()
    assert result.mean == pytest.approx(120, rel=0.1)
    assert jaxcb.simulate("c-ucb", OPPOSITE, **options).mean == pytest.approx(4780, rel=0.01)
    for run in range(2):
        learner = reference.HACUCB(options["told_marginals"], 10**4)
        curve = reference.play(learner, OPPOSITE, run=run)[-1]
        assert learner.replaced
        assert result.regret[run] == pytest.approx(curve[-1], rel=1e-6)


def test_true_marginals_and_a_benign_environment_raise_no_alarm():
    diagnostics = jaxcb.simulate("hac-ucb", OPPOSITE, horizon=10**4, runs=64).diagnostics
    assert not diagnostics["replaced_marginals"].any()
    assert not diagnostics["switched"].any()
    assert (diagnostics["switch_round"] == -1).all()


def test_it_switches_when_the_environment_is_not_benign():
    env = jaxcb.TabularEnvironment([[0.6, 0.4], [0.4, 0.6]], [[0, 0.2], [1, 0.8]])
    result = jaxcb.simulate("hac-ucb", env, horizon=10**5, runs=64)
    assert result.diagnostics["switched"].all()
    assert np.median(result.diagnostics["switch_round"]) < 4000
    assert result.mean == pytest.approx(640, rel=0.1)


def test_on_the_worst_case_it_switches_at_a_million_rounds_and_not_at_half():
    env = jaxcb.make_environment("paper-worst-case", actions=2)
    result = jaxcb.simulate("hac-ucb", env, horizon=10**6, runs=16)
    assert 48_000 < np.median(result.diagnostics["switch_round"]) < 75_000
    assert result.mean == pytest.approx(17_000, rel=0.1)
    shorter = jaxcb.simulate("hac-ucb", env, horizon=5 * 10**5, runs=16)
    assert not shorter.diagnostics["switched"].any()


def test_it_warns_once_when_vacuous():
    env = jaxcb.make_environment("paper-worst-case")
    with pytest.warns(jaxcb.GuaranteeWarning, match=r"vacuous.*2\.20.*25 A\^2 = 10000") as seen:
        result = jaxcb.simulate("hac-ucb", env, horizon=5000, runs=2)
    assert len(seen) == 1
    assert seen[0].filename == __file__
    assert not result.diagnostics["switched"].any()


@pytest.mark.parametrize("options", [{"slack_scale": 0.5}, {"check_marginals": True}])
def test_arguments_that_contradict_the_preset_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}.*contradicts"):
        HACUCB(trust_marginals=True, **options)
    assert HACUCB(trust_marginals=True, slack_scale=0, check_marginals=False).trust_marginals


@pytest.mark.parametrize("actions", [1, 2, 7, 20])
def test_schedules_are_exact(actions):
    squares = np.array([*range(1, 400), 4095, 4096, 4097, 44_000, 44_721]) ** 2
    horizons = np.concatenate([np.arange(1, 12_000), squares, squares + 1, squares[1:] - 1])

    @jax.jit
    def schedules(horizon):
        return (
            roots.floor_root(horizon, 4) // actions,
            roots.ceil_root_over(horizon, actions),
            roots.round_root_over_plus_one(horizon, actions),
        )

    def exactly(horizon):
        # Within 1e-30 of the root, and equal to it for a square.
        root = Fraction(math.isqrt(horizon * 10**60), 10**30)
        return [
            math.floor(4 * root / actions),
            math.ceil(root / actions),
            round(root / actions + 1),
        ]

    found = np.transpose(schedules(horizons.astype(np.int32)))
    assert found.tolist() == [exactly(int(horizon)) for horizon in horizons]


@pytest.mark.parametrize("odd_mean", [0.0, 1.0])
def test_no_failure_of_the_test_is_missed_on_either_side(odd_mean):
    # Rare contexts have long intervals, so the cheap test and the full one often disagree.
    marginals = np.random.default_rng(0).dirichlet([8, 4, 2, 1, 1, 0.5, 0.5], 35)
    means = np.full(marginals.shape, 1 - odd_mean)
    means[::3] = odd_mean
    env, options = jaxcb.TabularEnvironment(marginals, means), {"delta": 0.3}
    with jax.enable_x64(True):
        result = jaxcb.simulate(
            HACUCB(trust_marginals=True, **options), env, horizon=600, runs=8, ties="first"
        )
    assert result.diagnostics["switched"].all()
    for run in range(8):
        learner = reference.HACUCB(marginals, 600, trust_marginals=True, **options)
        reference.play(learner, env, run=run)
        assert result.diagnostics["switch_round"][run] == learner.switch_round
