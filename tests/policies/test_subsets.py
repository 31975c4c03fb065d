"""The subset policies, against their authors' numbers and against NumPy."""

import itertools
import math

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps

from .graphs import numbered, reference, uneven
from .support import Sums, assert_greatest

pytestmark = pytest.mark.slow

NAMES = ["subset-ucb", "shrinking-subset-ucb", "raps"]


def environment(instance):
    pairs = zip(instance["parents"], instance["tables"], strict=True)
    tables = [np.reshape(rows, [instance["v"]] * len(own) + [-1]) for own, rows in pairs]
    return numbered(instance["parents"], tables, combine=instance["m"], include_null=False)


def by_hand(name, env, horizon):
    """A run's first and last diagnostics, and each round's choice, nodes' values and reward."""
    policy, task = jaxcb.make_policy(name), jaxcb.make_task(env, horizon=horizon)

    def one_round(state, t):
        keys = jax.random.split(jax.random.fold_in(jax.random.key(1), t))
        choice = policy.act(state, task, t, keys[0])
        outcome = env.step((), choice.action, env.noise(keys[1]))[1]
        seen = choice, task.node_values(outcome.context), outcome.reward
        return policy.update(state, task, choice, outcome), (*seen, policy.diagnostics(state, task))

    def run():
        first = policy.init_at_random(task, jax.random.key(0))
        return jax.lax.scan(one_round, first, np.arange(horizon, dtype=np.int32))[1]

    return jax.device_get(jax.jit(run)())


@pytest.mark.parametrize("source", ["known-k", "unknown-k"])
@pytest.mark.parametrize(("number", "ties"), [(0, "random"), (1, "random"), (1, "first")])
def test_regret_is_the_references_at_every_listed_round(shared, source, number, ties):
    instance = reference(shared)["instances"][number]
    name = f"subset-ucb:parents={instance['k']}" if source == "known-k" else "shrinking-subset-ucb"
    options = {"horizon": 500, "runs": 2048, "curve_points": 10, "ties": ties}
    result = jaxcb.simulate(name, environment(instance), **options)
    for t, expected in instance["results"][source]["independent"]["regret"].items():
        regret = result.curve[:, result.rounds.tolist().index(int(t))]
        error = math.hypot(regret.std(ddof=1) / math.sqrt(len(regret)), expected["se"])
        assert abs(regret.mean() - expected["mean"]) < 4 * error


@pytest.mark.parametrize("number", [0, 1])
def test_the_authors_trace_is_replayed_given_its_candidates(shared, number):
    instance = reference(shared)["instances"][number]
    trace = instance["results"]["known-k"]["trace"]
    task = jaxcb.make_task(environment(instance), horizon=500)
    rows = (np.asarray(task.interventions) + 1).tolist()
    drawn = [rows.index(row) for row in trace["candidates"]]
    order = np.array([*drawn, *sorted(set(range(len(rows))) - set(drawn))])
    task, policy = task.reorder_actions(order), jaxcb.policies.SubsetUCB(parents=instance["k"])
    actions = np.int32([trace["candidates"].index(list(map(int, x))) for x in trace["actions"]])
    values = np.array([list(map(int, each)) for each in trace["values"]])
    contexts = np.ravel_multi_index(values[:, :-1].T - 1, task.model.node_sizes)

    def one_round(state, row):
        choice = policy.act(state, task, 0, jax.random.key(0))
        return policy.update(state, task, jaxcb.Choice(row[0]), jaxcb.Outcome(*row[1:])), choice

    history = actions, np.int32(contexts), np.float32(values[:, -1])
    state, chosen = jax.jit(lambda: jax.lax.scan(one_round, policy.init(task), history))()
    assert policy.diagnostics(state, task)["candidates"].sum() == len(drawn)
    np.testing.assert_array_equal(chosen.action, actions)


def test_rewards_are_shared_as_in_numpy_with_a_null_action_and_a_node_that_is_not_seen():
    env = uneven(combine=2, context=["X01", "X02", "X03", "X04"], sampled=True)
    settings = np.asarray(jaxcb.make_task(env, horizon=1).interventions)
    choices, values, rewards, facts = by_hand("subset-ucb", env, 300)
    sums, candidates = Sums(len(settings)), facts["candidates"][0]
    assert 0 < candidates.sum() < len(settings)
    for action, seen, reward in zip(choices.action, values, rewards, strict=True):
        bonus = np.sqrt(0.1 / 10 * np.log(300) / np.maximum(sums.count, 1e-30))
        assert_greatest(action, np.where(candidates, sums.mean + bonus, -1))
        matches = ((settings < 0) | (settings == [*seen, settings[action, -1]])).all(1)
        matches[0] = action == 0
        sums.add(matches, reward)


@pytest.mark.parametrize(
    ("combine", "parents"), [(3, 1), (3, 2), (2, 3), ("subsets", 2), ("single", 1), ("joint", 9)]
)
def test_there_are_enough_candidates_for_the_parents_that_are_hardest_to_cover(combine, parents):
    task = jaxcb.make_task(uneven(combine=combine, sampled=True), horizon=5)
    settings, sizes = np.asarray(task.interventions), np.array(task.model.node_sizes)
    covering = [
        (settings[:, nodes] == values).all(1).sum()
        for nodes in map(list, itertools.combinations(range(5), parents))
        for values in np.ndindex(*sizes[nodes])
    ]
    share = math.log(5) / 2 / max(min(covering, default=0), 1e-9)
    policy = jaxcb.policies.SubsetUCB(parents=parents)
    found = jax.jit(lambda: policy.diagnostics(policy.init(task), task)["candidates"])()
    assert np.sum(found) == min(math.ceil(share * task.actions), task.actions)


def test_phases_shrink_and_mixtures_replay_them_as_in_numpy():
    env = uneven(combine="joint", include_null=False, sampled=True)
    choices, _, rewards, facts = by_hand("shrinking-subset-ucb:exploration=1", env, 4000)
    # r = 6 and ceil(11 / 5) = 3.
    phases = np.searchsorted([384, 384 + 768, 384 + 768 + 1536], np.arange(4000), "right")
    np.testing.assert_array_equal(facts["phase"], phases + 1)
    np.testing.assert_array_equal(facts["candidates"].sum(1), np.array([48, 32, 16, 8])[phases])
    sums = Sums(48 + 16)
    for t, (action, mixture, reward) in enumerate(zip(*choices[:2], rewards, strict=True)):
        candidates, mixes = facts["candidates"][t], mixture < phases[t]
        if t and phases[t] > phases[t - 1]:
            assert sums.mean[:48][candidates].min() >= sums.mean[:48][~candidates].max()
        bonus = np.sqrt(max(1, np.log(t + 1)) / np.maximum(sums.count, 1))
        index = np.where(sums.count > 0, sums.mean + bonus, 1)
        index = np.where(np.r_[candidates, np.arange(16) < phases[t]], index, -1)
        assert_greatest(48 + mixture if mixes else action, index)
        sums.add([action, 48 + mixture], reward)
    # `drawn` is a draw from the leading mixture in every round, and there is one in phase 2.
    first, drawn = choices.action[phases == 0], choices.drawn[phases == 1]
    for cut in range(48):
        assert (drawn <= cut).mean() == pytest.approx((first <= cut).mean(), abs=0.06)


@pytest.mark.parametrize("name", NAMES)
def test_the_longest_horizon_starts_soundly_and_a_retired_action_is_passed_over(name):
    policy, key = jaxcb.make_policy(name), jax.random.key(0)
    task = jaxcb.make_task(uneven(combine=2, sampled=True), horizon=2 * 10**9)

    @jax.jit
    def first(retired):
        told = task.replace(retired=retired)
        return policy.act(policy.init_at_random(told, key), told, 0, key).action

    for kept in (0, 7, 48):
        assert first(np.arange(task.actions) != kept) == kept


@pytest.mark.parametrize("name", NAMES)
def test_an_environment_with_no_nodes_is_refused(name):
    with pytest.raises(jaxcb.InputError, match=f"^{name} needs to be told which discrete nodes"):
        jaxcb.simulate(name, jaxcb.make_environment("paper-worst-case"), horizon=10)


@pytest.mark.parametrize("name", ["subset-ucb:parents=2", *NAMES[1:]])
def test_a_shuffled_table_and_a_sampled_network_give_one_law(name):
    options = {"horizon": 3000, "runs": 256}
    table, sampled = (
        jaxcb.simulate(name, uneven(combine=3, sampled=form), shuffle_actions=not form, **options)
        for form in (False, True)
    )
    error = math.hypot(table.standard_error, sampled.standard_error)
    assert abs(table.mean - sampled.mean) < 4 * error
    assert table.mean < 0.8 * 3000 * table.gaps.mean()


@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")
def test_a_sweep_gives_the_runs_of_simulate(tmp_path):
    table = {"name": "random-graph", "nodes": 4, "instances": 2}
    spec = {"runs": 4, "horizons": 300, "environments": [table], "policies": NAMES}
    runs = sweeps.run(spec, tmp_path).runs()
    env = jaxcb.make_environment("random-graph", nodes=4, instances=2)
    for name in NAMES:
        expected = jaxcb.simulate(name, env, horizon=300, runs=4).regret.ravel()
        np.testing.assert_array_equal(runs.regret[runs.policy == name], expected)
