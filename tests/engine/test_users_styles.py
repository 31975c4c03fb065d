"""Ordinary ways of writing a policy or an environment that could go wrong in silence."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from tests import users

ENV = jaxcb.make_environment("random-non-benign", actions=3, contexts=2)


class Wrapper(jaxcb.Policy):
    base: jaxcb.Policy

    def init(self, task):
        return self.base.init(task)

    def act(self, state, task, t, key):
        return self.base.act(state, task, t, key)

    def update(self, state, task, choice, outcome):
        return self.base.update(state, task, choice, outcome)


class ByAction(users.Scores):
    scores: Sequence[float]
    key: jax.Array = None

    def reorder_actions(self, order):
        return self.replace(scores=self.scores[order])


def test_post_init_runs_once():
    class Negated(users.Scores):
        def __post_init__(self):
            object.__setattr__(self, "scores", -self.scores)

    result = jaxcb.simulate(Negated(np.arange(3.0)), ENV, horizon=4)
    assert result.action_counts.tolist() == [[4, 0, 0]]


@pytest.mark.slow
def test_a_held_policy_is_validated_and_reordered():
    gaussian = ENV.replace(rewards="gaussian")
    with pytest.raises(ValueError, match="give it a scale"):
        jaxcb.simulate(Wrapper(jaxcb.policies.UCB()), gaussian, horizon=4)
    assert np.isnan(jax.jit(lambda env: jaxcb.rollout("ucb", env, horizon=4).regret)(gaussian))
    policy = Wrapper(ByAction(np.array([0.0, 1.0, 0.0]), jax.random.key(0)))
    result = jaxcb.simulate(policy, ENV, horizon=4, runs=8, shuffle_actions=True)
    assert result.action_counts.tolist() == [[0, 4, 0]] * 8


def test_a_list_in_a_float_field_is_a_stack():
    result = jaxcb.simulate(users.Optimist(width=[0.1, 2]), ENV, horizon=4)
    assert result.policies.tolist() == [f"tests.users:Optimist:width={w}" for w in (0.1, 2)]


def test_each_instance_is_told_its_own_reward_range():
    class Scaled(jaxcb.Environment):
        marginals: jax.Array
        top: float

        @property
        def reward_range(self):
            return 0.0, self.top

        def action_means(self):
            return self.top * self.marginals[:, 0]

        def noise(self, key):
            return jax.random.uniform(key)

        def step(self, state, action, noise):
            wins = noise < self.marginals[action, 0]
            return state, jaxcb.Outcome(jnp.where(wins, 0, 1), self.top * wins)

    batch = jaxcb.stack([Scaled(ENV.marginals, top) for top in (1.0, 64.0)])
    result = jaxcb.simulate("ucb", batch, horizon=300, instances=[0, 0])
    np.testing.assert_array_equal(*result.action_counts)


def test_lists_in_an_array_field_stack_by_policy():
    class Listed(users.Scores):
        scores: jax.Array = jaxcb.field(ndim=1)

    result = jaxcb.simulate([Listed([0.0, 0.0, 1.0]), Listed([0.0, 1.0, 0.0])], ENV, horizon=4)
    assert result.action_counts[:, 0].tolist() == [[0, 0, 4], [0, 4, 0]]


def test_an_attribute_that_is_not_a_field_is_named():
    class Derived(users.Optimist):
        def __post_init__(self):
            object.__setattr__(self, "twice", 2 * self.width)

    with pytest.raises(ValueError, match=r"Derived\.twice is not a field"):
        jaxcb.simulate(Derived(), ENV, horizon=4)


def test_a_subclass_can_change_a_default_without_an_annotation():
    class Bold(jaxcb.policies.UCB):
        scale = 0.1

    assert jax.tree.leaves(Bold()) == [0.1]


class Narrow(users.Optimist):
    def init(self, task):
        return jnp.zeros(3, jnp.int8), jnp.zeros(3)

    def update(self, state, task, choice, outcome):
        return state[0] + jnp.ones(3, jnp.int32), state[1]


class Forgetful(users.Scores):
    def init(self, task):
        return {"counts": jnp.zeros(3)}


class Choosy(users.Optimist):
    greedy: bool = False

    def validate(self, task):
        raise ValueError("too few actions for me")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("ucb:delta=1e-50", "beyond the range of float32"),
        (Narrow(), "from int8"),
        (Forgetful(np.zeros(3)), "never learn"),
        (Choosy(), "too few actions for me"),
        (f"{__name__}:Choosy:greedy=no", "greedy must be true or false"),
    ],
)
def test_what_would_go_wrong_in_silence_is_refused(policy, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate(policy, ENV, horizon=4)


def test_a_reward_range_by_action_is_refused():
    class ByActionRange(users.Clicks):
        reward_range = (0.0, np.array([5.0, 1.0, 2.0]))

    with pytest.raises(ValueError, match="two numbers for each instance"):
        jaxcb.simulate("ucb", ByActionRange(ENV.marginals, np.ones(2)), horizon=4)
