"""A built-in recommends by its outcomes."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxcb
from experiments.benchmarks.environments import plays_tables
from jaxcb._blocks.recommending import lower_bound
from jaxcb.policies._naming import built_in_policies

MARGINALS = [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]]
FROM_LOGS = [
    name
    for name, kind in built_in_policies().items()
    if kind.learns_from_logs and plays_tables(name)
]


def test_the_bound_is_wilsons():
    level = 2 * stats.norm.cdf(1.5) - 1
    for wins, count in [(1, 1), (0, 7), (70, 100), (3, 10_000)]:
        exact = stats.binomtest(wins, count).proportion_ci(level, "wilson").low
        found = lower_bound(np.float32(count), np.float32(wins / count), None)
        assert found == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("name", FROM_LOGS)
def test_after_a_log_it_names_the_action_that_paid_and_not_the_commonest(name):
    policy, task = jaxcb.make_policy(name), jaxcb.Task(MARGINALS, 10**6)
    rng = np.random.default_rng(0)
    actions = rng.choice(3, 600, p=[0.6, 0.25, 0.15]).astype(np.int32)
    contexts = (rng.random(600) < np.array(MARGINALS)[actions, 1]).astype(np.int32)
    rewards = (rng.random(600) < np.where(contexts, 0.8, 0.1)).astype(np.float32)

    def recommended(rows):
        first = policy.init(task)
        choice = policy.act(first, task, 0, jax.random.key(0))

        def learn(state, row):
            chosen = choice._replace(action=row[0])
            return policy.update(state, task, chosen, jaxcb.Outcome(*row[1:])), None

        return policy.recommend(jax.lax.scan(learn, first, rows)[0], task)

    options = {"xla_backend_optimization_level": 0}
    assert jax.jit(recommended, compiler_options=options)((actions, contexts, rewards)) == 2


@pytest.mark.parametrize(
    "name",
    ["ts", *(pytest.param(x, marks=pytest.mark.slow) for x in ("c-ts", "adaptive-ts", "corral"))],
)
def test_one_batch_is_enough(name):
    env = jaxcb.TabularEnvironment(np.eye(2), [[0.9, 0.1]] * 2)
    # Corral's bases are deterministic, and so need a batch for each action.
    batch_size = 10 if name == "corral" else 100
    result = jaxcb.simulate(name, env, horizon=100, batch_size=batch_size, runs=64)
    assert result.chance_of_best.mean > 0.95


def test_one_lucky_reward_does_not_win():
    task = jaxcb.Task([[1.0], [1.0]], 1000)
    tally = jaxcb.Tally.by_action(task).absorb(np.float32([[1], [100]]), np.float32([[1], [70]]))
    for name in ("ucb", "ucb:scale=1", "kl-ucb", "ts:posterior=gaussian"):
        assert jaxcb.make_policy(name).recommend(tally, task) == 1
