import numpy as np
import pytest

import jaxcb
from tests.structural import Coins, linear

from .support import CONFOUNDED, history, play

CHANCES = [0.02, 0.97, 0.1, 0.5]
CONFOUNDED_CAUSES = jaxcb.make_environment("parallel-confounded", causes=20)


def test_the_environment_has_the_published_means():
    env = jaxcb.make_environment("parallel", causes=4, chances=CHANCES, gap=0.3)
    expected = [0.5, 0.5 - 0.3 * 0.02 / 0.98, 0.8, *[0.5] * 6]
    np.testing.assert_allclose(env.action_means(), expected)
    assert jaxcb.benign_gap(env) == 0
    row, column = env.action_labels.index("do(X3=1)"), env.context_labels.index("0110")
    assert env.marginals[row, column] == pytest.approx(0.98 * 0.97 * 0.5)


@pytest.mark.parametrize("sampled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("chances", "horizon"),
    [(CHANCES, 81), ([0.3, 0.5, 0.4, 0.5], 24), ([0.3, 0.5, 0.4, 0.6], 4500)],
)
def test_the_policy_matches_a_plain_version(chances, horizon, sampled):
    env = jaxcb.make_environment("parallel", causes=4, chances=chances, sampled=sampled)
    result, half = play("parallel-bandit", env, horizon), horizon // 2
    for run in range(8):
        actions, contexts, rewards = map(np.array, zip(*history(result, run), strict=True))
        assert not actions[:half].any()
        values = contexts[:half]
        if not sampled:
            values = np.array([list(map(int, env.context_labels[z])) for z in values])
        agrees = [np.ones(half, bool)] + [values[:, i] == j for i in range(4) for j in (0, 1)]
        seen = np.sum(agrees, 1)
        rarer = seen[1:].reshape(4, 2).min(1)
        m = next(k for k in range(1, 5) if (rarer * k < half).sum() <= k)
        rare = 1 + np.argsort(seen[1:], kind="stable")[:m]
        np.testing.assert_array_equal(actions[half:], np.resize(rare, horizon - half))
        samples = [
            rewards[actions == a] if a in rare else rewards[:half][agrees[a]] for a in range(9)
        ]
        estimates = np.array([each.mean() if each.size else -1 for each in samples])
        assert result.diagnostics["rare_actions"][run] == m
        assert estimates[result.recommended[run]] == estimates.max()


def test_the_structure_follows_the_actions_when_they_are_listed_or_shuffled_otherwise():
    env = jaxcb.make_environment("parallel", causes=4)
    values = [list(map(int, label)) for label in env.context_labels]
    interventions = np.full((9, 4), -1)
    for action in range(8):
        interventions[1 + action, action // 2] = action % 2
    reverse = jaxcb.TabularEnvironment(env.marginals[::-1, ::-1], env.means[::-1, ::-1])
    with pytest.raises(jaxcb.InputError, match="give the structure"):
        play("parallel-bandit", reverse)
    policy = jaxcb.policies.ParallelBandit(interventions[::-1], values[::-1])
    assert jaxcb.policy_name(jaxcb.make_policy(jaxcb.policy_name(policy))) == jaxcb.policy_name(
        policy
    )
    for result, null, rare in (
        (play(policy, reverse, shuffle_actions=True), 8, [6, 4]),
        (play("parallel-bandit", env, shuffle_actions=True), 0, [2, 4]),
    ):
        assert (result.action_counts[:, null] == 200).all()
        assert (result.action_counts[:, rare] >= 66).all()
        assert not result.simple_regret.any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: play("parallel-bandit", CONFOUNDED), "5 actions and 3 contexts"),
        (lambda: jaxcb.policies.ParallelBandit([[-1], [0], [0]]), "each of 0 and 1"),
        (lambda: jaxcb.policies.ParallelBandit(values=[[2]]), r"values\[0, 0\] is 2"),
        (lambda: jaxcb.make_environment("parallel", causes=13, sampled=False), "at most 12 causes"),
        (lambda: jaxcb.make_environment("parallel", causes=10**9), "causes must be at most 2,000"),
        (lambda: play("parallel-bandit", CONFOUNDED_CAUSES), "set 21 nodes, so the context must"),
        (lambda: play("parallel-bandit", Coins(np.ones(2))), "needs each action's intervention"),
        (lambda: play("parallel-bandit", linear()), "got 4 actions on 3 nodes"),
        (lambda: jaxcb.make_environment("parallel", causes=1, chances=[0.9]), "negative"),
        (lambda: jaxcb.make_environment("parallel", chances=[0.5]), "each of causes=8"),
    ],
)
def test_bad_structure(make, message):
    with pytest.raises(jaxcb.InputError, match=message):
        make()


@pytest.mark.slow
def test_a_cause_that_is_not_binary_ends_in_an_error():
    class Halves(jaxcb.Environment):
        told_model = jaxcb.CausalModel(interventions=[[-1], [0], [1]])

        def action_means(self):
            return np.zeros(3)

        def noise(self, key):
            return ()

        def step(self, state, action, noise):
            return state, jaxcb.Outcome(np.array([0.5]), 0.0)

    with pytest.raises(
        jaxcb.InputError, match="parallel-bandit went wrong: it recommended an action"
    ):
        jaxcb.simulate("parallel-bandit", Halves(), horizon=4)
