import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxcb
from jaxcb.policies import TsallisINF, _tsallis
from tests import reference

from .support import CONFOUNDED, play

pytestmark = pytest.mark.slow


def chances(losses, t, c=0.7):
    gaps, top = losses - losses.min(), c * np.sqrt(t) / 2
    ends = top / 2, 2 * top * np.sqrt(len(gaps))
    shift = brentq(lambda x: ((top / (gaps + x)) ** 2).sum() - 1, *ends, xtol=1e-13)
    return (top / (gaps + shift)) ** 2


class Tsallis(reference.Learner):
    def __init__(self, *problem, pools):
        super().__init__(*problem)
        self.L, self.pools = np.zeros(self.A), pools
        self.cells, self.k = (self.P, 16) if pools else (np.eye(self.A), 16 / 0.7**2)

    def act(self, t, uniform):
        p = chances(self.L, t + 1)
        self.v = p @ self.cells
        self.B = (self.v >= self.k / (t + 1)) / 2
        return int((np.cumsum(p) <= uniform).sum())

    def update(self, action, context, reward):
        cell, estimates = context if self.pools else action, self.B.copy()
        estimates[cell] += (1 - reward - self.B[cell]) / self.v[cell]
        self.L += self.cells @ estimates


@pytest.mark.parametrize("name", ["tsallis-inf", "c-tsallis"])
def test_every_round_matches_numpy_on_the_same_draws(name):
    with jax.enable_x64(True):
        result = play(name)
    for run in range(4):
        learner = Tsallis(CONFOUNDED.marginals, 400, pools=name == "c-tsallis")
        actions, *_ = reference.play(learner, CONFOUNDED, run=run)
        np.testing.assert_array_equal(result.trajectories.actions[run], actions)
        assert result.recommended[run] == learner.L.argmin()


@pytest.mark.parametrize("actions", [1, 2, 3, 31, 255, 10_000])
def test_the_solve_is_accurate_in_float32(actions):
    # One leader with all the rest at one distance is the slowest case.
    level = np.geomspace(1e-3, 1e6, 120)[:, None] * (np.arange(actions) > 0)
    gaps = np.vstack([level, level * np.random.default_rng(0).exponential(size=level.shape)])
    found = jax.jit(jax.vmap(_tsallis._normalised))(np.float32(gaps))
    np.testing.assert_allclose(found, [chances(each, 1, c=2) for each in gaps], rtol=2e-5)


def test_small_losses_still_count_after_a_billion_rounds():
    policy, task = TsallisINF(), jaxcb.make_task(CONFOUNDED, horizon=2 * 10**9)
    losses = np.array([0, 3e3, 2e4, 1e8, 5e8])
    first = policy.init(task)._replace(losses=jnp.float32(losses))
    choice = policy.act(first, task, 10**9, jax.random.key(0))._replace(action=0)
    p = chances(losses, 10**9 + 1)
    np.testing.assert_allclose(choice.chances, p, rtol=1e-5)

    def lose(_, state):
        return policy.update(state, task, choice, jaxcb.Outcome(0, 0.0))

    last = np.float64(jax.lax.fori_loop(0, 1000, lose, first).losses)
    losses += 1000 * np.array([0.5 + 0.5 / p[0], 0.5, 0.5, 0, 0])
    np.testing.assert_allclose(last - last[0], losses - losses[0], rtol=2e-7, atol=0.01)


def test_a_chance_below_a_uniforms_resolution_is_not_rounded_up(monkeypatch):
    # One key in 2^24 gives a uniform of 0, with which plain inversion takes the first action.
    monkeypatch.setattr("jaxcb._blocks.categorical.uniform_pair", lambda key: (0.0, 0.0))
    for fine, action in [(0.001, 0), (0.002, 1)]:
        monkeypatch.setattr(_tsallis, "uniform_pair", lambda key, draw, fine=fine: (0.0, fine))
        assert _tsallis._draw(jnp.array([1e-10, 1.0]), jax.random.key(0)) == action


def test_a_retired_action_has_no_chance():
    task = jaxcb.make_task(CONFOUNDED, horizon=10).replace(retired=np.arange(5) == 0)
    choice = TsallisINF().act(TsallisINF().init(task), task, 0, jax.random.key(0))
    np.testing.assert_allclose(choice.chances, [0, 0.25, 0.25, 0.25, 0.25], rtol=1e-6)


def test_a_context_that_was_said_to_be_impossible():
    result = play("c-tsallis", told_marginals=[[1, 0, 0]] * 4 + [[0.5, 0.5, 0]])
    assert np.isfinite(result.regret).all()


@pytest.mark.parametrize("name", ["tsallis-inf", "c-tsallis"])
def test_unbounded_rewards_are_refused(name):
    with pytest.raises(jaxcb.InputError, match=f"{name} cannot run here"):
        play(name, CONFOUNDED.replace(rewards="gaussian:std=1"))
