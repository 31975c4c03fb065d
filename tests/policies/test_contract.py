"""One suite over every built-in policy, and the checker itself."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from experiments.benchmarks import environments as own
from jaxcb.policies._naming import built_in_policies
from jaxcb.testing import check_policy
from tests import users

pytestmark = pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")

PAPER = ["ucb", "c-ucb", "c-ucb-2", "hac-ucb", "corral"]
NAMES = [*built_in_policies(), "hac-ucb:trust_marginals=true", "corral:as_released=true"]


def environment_for(name):
    if own.plays_tables(name):
        return jaxcb.make_environment("random-non-benign", actions=5, contexts=3)
    env = own.environment_for(name, small=True)
    return env[0] if jaxcb.make_task(env, horizon=1).instance_shape else env


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_built_ins_keep_the_contract(name):
    check_policy(name, environment_for(name))


@pytest.mark.parametrize("name", NAMES)
def test_a_traced_rollout_lowers_for_cuda_with_nothing_meant_for_a_cpu(name):
    env = environment_for(name)

    def play(seed):
        return jaxcb.rollout(name, env, horizon=100, seed=seed, shuffle_actions=True).regret

    exported = jax.export.export(jax.jit(play), platforms=["cuda"])(np.int32(0))
    module = exported.mlir_module()
    assert "stablehlo.while" in module
    assert not any(word in module for word in ("xla_cpu", "inlineable", "lapack", "callback"))


@pytest.mark.parametrize("name", PAPER)
def test_one_action_one_context_and_one_round_work(name):
    single = jaxcb.TabularEnvironment([[1.0]], [[0.3]])
    for horizon in (1, 2, 30):
        result = jaxcb.simulate(name, single, horizon=horizon)
        assert result.regret.tolist() == [0]
        assert result.action_counts.tolist() == [[horizon]]
    flat = jaxcb.TabularEnvironment([[1.0], [1.0]], [[0.25], [0.75]])
    assert jaxcb.simulate(name, flat, horizon=1).regret.tolist() == [0.5]


@pytest.mark.parametrize("name", PAPER)
def test_unbounded_rewards_need_a_scale(name):
    env = jaxcb.make_environment("paper-worst-case", rewards="gaussian:std=0.5")
    with pytest.raises(ValueError, match="cannot run" if name == "corral" else f"{name}:scale=1"):
        jaxcb.simulate(name, env, horizon=10)


def test_with_a_scale_ucb_learns_gaussian_rewards():
    env = jaxcb.TabularEnvironment([[1.0], [1.0]], [[-7.0], [-3.0]], "gaussian:std=2")
    assert jaxcb.simulate("ucb:scale=4", env, horizon=2000, runs=8).action_counts[:, 0].max() < 25


def test_c_ucb_2_refuses_a_context_that_only_some_actions_reach():
    env = jaxcb.TabularEnvironment([[0.5, 0.5], [1, 0]], np.zeros((2, 2)))
    with pytest.raises(ValueError, match="action 1 cannot reach context 1"):
        jaxcb.simulate("c-ucb-2", env, horizon=10)


@pytest.mark.parametrize("policy", [users.Optimist(), users.Awkward()])
@pytest.mark.slow
def test_users_policies_pass(policy):
    check_policy(policy)


class NeedsThePlainHorizon(users.Optimist):
    def init(self, task):
        return jnp.zeros(int(task.horizon)), 0


class GrowsItsState(users.Optimist):
    def update(self, state, task, choice, outcome):
        return (*state, outcome.reward)


class OutOfRange(users.Optimist):
    def act(self, state, task, t, key):
        return jaxcb.Choice(t)


class KeepsItsOwnCopy(users.Optimist):
    def act(self, state, task, t, key):
        action = super().act(state, task, t, key).action
        return users.Pick(action, action)

    def update(self, state, task, choice, outcome):
        return super().update(state, task, jaxcb.Choice(choice.explored), outcome)


class Impure(users.Optimist):
    def index(self, state, task, t, key, calls=itertools.count()):  # noqa: B008
        return jnp.arange(5) == next(calls) % 5


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (NeedsThePlainHorizon(), "traced"),
        (GrowsItsState(), "form of the state"),
        (OutOfRange(), "round 6 "),
        (Impure(), "same"),
        (KeepsItsOwnCopy(), "learns from another field"),
    ],
)
def test_the_checker_catches_a_broken_policy(policy, message):
    with pytest.raises(AssertionError, match=message):
        check_policy(policy)
