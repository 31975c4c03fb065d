import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb.policies import UCB

ENV = jaxcb.make_environment("random-non-benign", actions=9, contexts=3)
OPTIONS = {"horizon": 600, "seed": 2, "shuffle_actions": True}


@pytest.fixture(scope="module")
def batch():
    return jaxcb.simulate(UCB(delta=0.1), ENV, runs=4, curve_points=6, trajectories=True, **OPTIONS)


def test_it_works_inside_jit_and_vmap(batch):
    def regret(delta, means, horizon, seed, run):
        env = jaxcb.TabularEnvironment(ENV.marginals, means)
        options = OPTIONS | {"horizon": horizon, "seed": seed}
        return jaxcb.rollout(UCB(delta=delta), env, run=run, **options).regret

    batched = jax.jit(jax.vmap(regret, (None, None, None, None, 0)))
    np.testing.assert_allclose(batched(0.1, ENV.means, 600, 2, jnp.arange(4)), batch.regret, 1e-5)


@pytest.mark.slow
def test_it_continues_inside_scan(batch):
    def onward(so_far, _):
        run = jaxcb.rollout(UCB(delta=0.1), ENV, rounds=100, resume=so_far, **OPTIONS)
        return run, run.regret

    start = jaxcb.rollout(UCB(delta=0.1), ENV, rounds=0, **OPTIONS)
    end, curve = jax.lax.scan(onward, start, length=7)
    assert end.rounds == 600
    np.testing.assert_array_equal(curve, [*batch.curve[0], batch.regret[0]])


def test_a_trajectory_can_be_taken_for_part_of_a_run(batch):
    first = jaxcb.rollout(UCB(delta=0.1), ENV, run=3, rounds=250, **OPTIONS)
    rest = jaxcb.rollout(UCB(delta=0.1), ENV, run=3, resume=first, trajectory=True, **OPTIONS)
    np.testing.assert_array_equal(rest.trajectory.actions, batch.trajectories.actions[3, 250:])
    with pytest.raises(ValueError, match="600 of a horizon of 600"):
        jaxcb.rollout(UCB(delta=0.1), ENV, resume=rest, rounds=1, **OPTIONS)


@pytest.mark.parametrize("play", [jaxcb.rollout, jaxcb.simulate])
def test_a_gradient_is_refused_and_names_the_smoothed_regret(play):
    with pytest.raises(ValueError, match="smoothed_regret"):
        jax.grad(lambda delta: play(UCB(delta=delta), ENV, horizon=5).regret)(0.1)
    with pytest.raises(ValueError, match="smoothed_regret"):
        jax.grad(lambda env: play(UCB(), env, horizon=5).regret)(ENV)


def test_a_batch_is_refused():
    with pytest.raises(ValueError, match="one policy and one instance"):
        jaxcb.rollout(UCB(delta=[0.1, 0.2]), ENV, horizon=5)


@pytest.mark.slow
def test_it_does_not_resume_another_run():
    first = jaxcb.rollout(UCB(delta=0.1), ENV, rounds=250, **OPTIONS)

    def resumed(env=ENV, policy="ucb:delta=0.1", **changes):
        return jaxcb.rollout(policy, env, resume=first, **OPTIONS | changes).regret

    for changes in (
        {"env": ENV.replace(means=1 - ENV.means)},
        {"seed": 3},
        {"run": 1},
        {"horizon": 700},
    ):
        with pytest.raises(ValueError, match="resume must come from the same run"):
            resumed(**changes)
    for changes in ({"policy": "c-ucb"}, {"shuffle_actions": False}, {"batch_size": 2}):
        with pytest.raises(ValueError, match="its state has another form"):
            resumed(**changes)
    regrets = jax.vmap(lambda seed: resumed(seed=seed))(jnp.array([2, 3]))
    assert np.isnan(regrets).tolist() == [False, True]


def test_a_wrong_resume_inside_scan_spoils_every_later_regret():
    def onward(so_far, seed):
        options = OPTIONS | {"seed": seed}
        run = jaxcb.rollout(UCB(delta=0.1), ENV, rounds=100, resume=so_far, **options)
        return run, run.regret

    start = jaxcb.rollout(UCB(delta=0.1), ENV, rounds=0, **OPTIONS)
    _, curve = jax.lax.scan(onward, start, jnp.array([2, 3, 3, 2]))
    assert np.isnan(curve).tolist() == [False, True, True, True]
