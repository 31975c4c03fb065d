"""Regret against the right thing: a given optimum, and means that move."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb.testing import check_environment
from tests.structural import ChangePoint, Unannounced

JOINT = jaxcb.make_environment("lee-bareinboim", combine="joint")


def play(env, **options):
    return jaxcb.simulate("ucb", env, **{"horizon": 300, "runs": 8} | options)


def test_an_optimum_changes_the_regret_and_not_the_runs():
    own, true = play(JOINT), play(JOINT, optimum=0.773)
    np.testing.assert_array_equal(own.action_counts, true.action_counts)
    np.testing.assert_allclose(true.curve - own.curve, np.tile(0.266 * own.rounds, (8, 1)), 1e-5)
    np.testing.assert_allclose(true.simple_regret, own.simple_regret + 0.266, 1e-6)
    assert (own.optimum, true.optimum) == pytest.approx((0.507, 0.773))
    # Two actions tie for the best that is offered, and neither is the best of all.
    np.testing.assert_array_equal(own.ends_on_best, own.recommended % 2 == 1)
    assert 0 < own.chance_of_best.mean < 1
    assert own.chance_of_best.standard_error == pytest.approx(own.ends_on_best.std(ddof=1) / 8**0.5)
    assert true.chance_of_best == (0, 0)
    assert true.mean_simple_regret.mean == true.simple_regret.mean()
    np.testing.assert_array_equal(play(JOINT, optimum=0.50699999).regret, own.regret)


@pytest.mark.slow
def test_an_optimum_for_each_instance_and_in_a_rollout():
    batch = play(jaxcb.stack([JOINT] * 2), optimum=[0.773, 1], instances=[0, 0])
    np.testing.assert_allclose(batch.regret[1] - batch.regret[0], 0.227 * 300, 1e-5)
    alone = jax.jit(lambda top: jaxcb.rollout("ucb", JOINT, horizon=300, run=3, optimum=top))(0.773)
    assert alone.regret == pytest.approx(batch.regret[0, 3], 1e-6)


@pytest.mark.parametrize(
    ("optimum", "message"),
    [
        (0.5, "at least the best action's mean, 0.507, got 0.5"),
        ([0.8, 0.9], r"one number, got shape \(2,\)"),
        (np.nan, "optimum must be finite"),
        ("best", "optimum must be numeric"),
    ],
)
def test_a_bad_optimum(optimum, message):
    with pytest.raises(jaxcb.InputError, match=message):
        play(JOINT, optimum=optimum)


def test_means_that_move_give_their_regret_round_by_round():
    result = play(ChangePoint(), trajectories=True, shuffle_actions=True, curve_points=300)
    gaps = np.where(np.arange(300)[:, None] < 100, [0, 0.8], [0.4, 0])
    paid = gaps[np.arange(300), result.trajectories.actions]
    np.testing.assert_allclose(result.curve, paid.cumsum(1), 1e-6)
    np.testing.assert_allclose(result.simple_regret, gaps[-1, result.recommended], 1e-6)
    np.testing.assert_array_equal(result.ends_on_best, result.recommended == 1)
    assert result.optimum is None
    with pytest.raises(jaxcb.InputError, match="diagnose needs a fixed table of means"):
        jaxcb.diagnose(ChangePoint(), horizon=9)


@pytest.mark.slow
def test_means_that_move_against_an_optimum_over_a_long_run():
    class Second(jaxcb.IndexPolicy):
        def init(self, task):
            return ()

        def index(self, state, task, t, key):
            return jnp.arange(2.0)

    # A plain float32 sum would be off by several percent.
    result = jaxcb.simulate(Second(), ChangePoint(1e6), horizon=2 * 10**7, optimum=0.7)
    assert result.regret[0] == pytest.approx(0.6e6 + 0.1 * 19e6, 1e-6)


class Wandering(Unannounced):
    """Right on average over its runs, and wrong in each."""

    def means(self, state):
        return jnp.array([0.5, 0.5]) + jnp.array([0.2, -0.2]) * state

    def init(self, key):
        return jax.random.rademacher(key, ())

    def step(self, state, action, noise):
        return state, super().step(state, action, noise)[1]


class Late(ChangePoint):
    def action_means_at(self, t):
        return self.means(t // 2)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Unannounced(2500), r"after \d,\d+ rounds, but: it paid 0.[12]\d*, not 0.9.*_at"),
        pytest.param(Wandering(), "action_means gives.* after 0 rounds", marks=pytest.mark.slow),
        pytest.param(Late(30_000), "action_means_at gives", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_checker_catches_means_that_move_unannounced(env, message):
    with pytest.raises(AssertionError, match=message):
        check_environment(env, draws=2000)


@pytest.mark.slow
def test_the_checker_passes_means_that_move_as_announced():
    check_environment(ChangePoint(2500), draws=2000)
