import _thread
import itertools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb.policies import UCB
from tests import reference, users

ENV = jaxcb.make_environment("random-non-benign", actions=5, contexts=3)


def test_mean_regret_matches_exact_enumeration():
    env = jaxcb.TabularEnvironment([[0.7, 0.3], [0.2, 0.8]], [[0.2, 0.7], [0.9, 0.6]])
    gaps, expected = env.action_means().max() - env.action_means(), 0
    for history in itertools.product(itertools.product((0, 1), (0, 1)), repeat=5):
        learner, chance, regret = reference.CUCB(env.marginals, 5), 1, 0
        for t, (context, reward) in enumerate(history):
            action = learner.act(t, None)
            chance *= env.marginals[action, context] * abs(1 - reward - env.means[action, context])
            regret += gaps[action]
            learner.update(action, context, reward)
        expected += chance * regret
    result = jaxcb.simulate("c-ucb", env, horizon=5, runs=100_000, ties="first")
    assert result.standard_error < 0.002 * expected
    assert abs(result.mean - expected) < 4 * result.standard_error


@pytest.mark.slow
def test_it_stays_right_past_where_float32_stops_counting():
    env = jaxcb.TabularEnvironment([[1.0], [1.0]], [[0.9], [0.8]])
    horizon = 4 * 10**7
    run = jaxcb.rollout("ucb", env, horizon=horizon)
    assert run.action_counts.sum() == horizon
    # UCB leaves the worse action once its bonus is down to the gap: log T / 0.1^2 plays.
    assert run.action_counts[1] == pytest.approx(np.log(horizon) / 0.01, rel=0.5)
    assert run.state.policy.mean[0] == pytest.approx(0.9, abs=3e-4)
    stubborn = jaxcb.simulate(users.Scores(jnp.array([0.0, 1.0])), env, horizon=horizon)
    np.testing.assert_allclose(stubborn.curve[0], 0.1 * stubborn.rounds, rtol=2e-7)


def test_a_users_policy_gives_the_built_ins_regret():
    ours, theirs = (jaxcb.simulate(p, ENV, horizon=400, runs=64) for p in ("ucb", users.Optimist()))
    assert (ours.regret == theirs.regret).mean() > 0.9


@pytest.mark.slow
def test_a_users_environment_works_in_a_batch():
    envs = [users.Clicks(ENV.marginals, np.array([0.5, 2.0, rate])) for rate in (0.1, 6.0)]
    both = jaxcb.simulate("c-ucb:scale=4", jaxcb.stack(envs), horizon=300, runs=2)
    second = jaxcb.rollout("c-ucb:scale=4", envs[1], horizon=300, instance=1, run=1)
    assert second.state.env == 300
    np.testing.assert_array_equal(both.action_counts[1, 1], second.action_counts)
    values = ENV.marginals @ [0.5, 2.0, 6.0]
    assert both.regret[1, 1] == pytest.approx(
        both.action_counts[1, 1] @ (values.max() - values), 1e-5
    )


def test_new_values_compile_nothing(count_compilations):
    with count_compilations() as first:
        jaxcb.simulate(UCB(delta=0.1, scale=1.5), ENV, horizon=50, runs=70, block_size=16)
    other = jaxcb.make_environment("random-benign", actions=5, contexts=3, seed=9)
    with count_compilations() as later:
        for delta, env, horizon, seed in [
            (np.float32(0.3), other, 7, 2**40),
            (
                jax.device_put(np.float32(0.2)),
                other.replace(action_labels=list("abcde")),
                30_000,
                1,
            ),
        ]:
            jaxcb.simulate(
                UCB(delta=delta, scale=2),
                env,
                horizon=horizon,
                runs=200,
                seed=seed,
                block_size=16,
                curve_points=horizon // 3,
                told_marginals=ENV.marginals,
            )
    assert first
    assert later == []


class Bare(UCB):
    def act(self, state, task, t, key):
        return state.mean.argmax()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be a whole number of at least 1, got 0"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"horizon": 2**31}, "horizon must be at most"),
        ({"runs": 0}, "runs must be a whole number of at least 1, got 0"),
        ({"runs": [1, 1]}, "must not repeat"),
        ({"runs": [-1]}, r"runs\[0\] is -1"),
        ({"runs": 10**9, "curve_points": 10}, "would need .* GB"),
        ({"runs": 10**4, "horizon": 10**9, "trajectories": True}, "would need .* TB"),
        ({"seed": -1}, "seed must be"),
        ({"instances": [0, 1]}, "one number per instance"),
        ({"told_marginals": np.full((5, 2), 0.5)}, r"told_marginals must have shape \(5, 3\)"),
        ({"told_marginals": np.ones((5, 3))}, r"told_marginals\[0\] sums to 3"),
        ({"batch_size": 0}, "batch_size"),
        ({"shuffle_actions": "no"}, "true or false"),
        ({"policy": ["ucb", "c-ucb"]}, "one at a time"),
        ({"policy": Bare()}, r"must return jaxcb.Choice\(action\)"),
        ({"policy": UCB}, "instance or a name"),
        ({"policy": users.Awkward(warm_up=[1, 2])}, "only real-valued fields"),
        ({"policy": UCB(delta=[0.1, 0.2], scale=[1, 2, 3])}, "broadcast together"),
        ({"policy": users.Scores(np.zeros(4))}, r"shape \(5,\), got \(4,\)"),
        ({"env": "paper-benign"}, "make_environment"),
        ({"env": jax.tree.map(lambda leaf: 2 * leaf, ENV)}, "must sum to 1"),
    ],
)
def test_bad_input_is_refused_before_compiling(options, message, count_compilations):
    with count_compilations() as seen, pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate(**{"policy": "ucb", "env": ENV, "horizon": 10, "runs": 2} | options)
    assert seen == []


def test_a_nan_index_ends_in_an_error():
    policy = users.Scores(np.array([0, 1, np.nan, 0, 0]))
    with pytest.raises(ValueError, match=r"round 1 of run 4 .*NaN"):
        jaxcb.simulate(policy, ENV, horizon=10**9, runs=[4])
    with pytest.raises(ValueError, match="NaN"):
        jaxcb.rollout(policy, ENV, horizon=10)
    assert np.isnan(jax.jit(lambda p: jaxcb.rollout(p, ENV, horizon=10).regret)(policy))


def test_progress_reaches_the_total():
    seen = []
    jaxcb.simulate("ucb", ENV, horizon=400, runs=64, progress=lambda *counts: seen.append(counts))
    assert seen == sorted(seen)
    assert seen[-1] == (400 * 64, 400 * 64)


def test_ctrl_c_stops_the_work(ctrl_c_works):
    interrupts = [_thread.interrupt_main]

    def interrupt_once(done, total):
        if interrupts:
            interrupts.pop()()

    with pytest.raises(KeyboardInterrupt):
        jaxcb.simulate("ucb", ENV, horizon=10**8, runs=64, progress=interrupt_once)
    assert not [each for each in threading.enumerate() if each.name.startswith("jaxcb")]


def test_it_works_under_strict_promotion():
    env = jaxcb.make_environment("random-non-benign", actions=2, contexts=2)
    with jax.numpy_dtype_promotion("strict"):
        strict = jaxcb.simulate("hac-ucb:trust_marginals=true", env, horizon=300)
    assert strict.action_counts.sum() == 300


@pytest.mark.parametrize("name", ["ucb", "hac-ucb"])
def test_a_stack_cannot_act_as_one_policy(name):
    task = jaxcb.Task(ENV.marginals, 10)
    stack = jaxcb.make_policy(name, delta=np.linspace(0.1, 0.5, task.actions))
    with pytest.raises(ValueError, match=r"delta has shape \(5,\), which makes a stack"):
        stack.act(stack.init(task), task, 0, jax.random.key(0))


def test_a_mean_outside_the_reward_range_is_refused():
    class Generous(jaxcb.TabularEnvironment):
        reward_range = (0.0, 1.0)

    env = Generous(np.ones((2, 1)), [[0.5], [40.0]], "gaussian")
    with pytest.raises(jaxcb.InputError, match="mean 40, outside its reward_range"):
        jaxcb.rollout("ucb", env, horizon=1)
