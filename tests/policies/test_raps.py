"""RAPS, against the search with sure tests and against graphs whose parents are known."""

import math

import numpy as np
import pytest

import jaxcb

from .graphs import coin, numbered, reference, uneven

SURE = "raps:gap=1,samples=1"


def relays(parents, causes, **options):
    """A node is 1 if any parent is, so setting one surely moves all of its descendants."""
    parents = [*parents, causes]
    tables = [coin(np.indices([2] * len(own)).any(0).astype(float)) for own in parents]
    return numbered(parents, tables, sampled=True, **options)


def exact_probes(parents, parent):
    """The mean number of probes, by recursion over every draw."""

    def below(node):
        return {node}.union(*(below(child) for child, own in enumerate(parents) if node in own))

    def probes(left):
        after = [left & below(x) - {x} if parent in below(x) else left - below(x) for x in left]
        return 1 + np.mean([probes(each) for each in after]) if left else 0

    return probes(set(range(len(parents))))


def assert_mean(samples, mean, error=0):
    assert abs(samples.mean() - mean) < 4 * math.hypot(samples.std() / len(samples) ** 0.5, error)


@pytest.mark.slow
@pytest.mark.parametrize("number", [0, 1])
def test_with_sure_tests_it_takes_the_references_probes(shared, number):
    graph = reference(shared)["exact_search"][number]
    env = relays(graph["parents"], [graph["reward_parent"]])
    found = jaxcb.simulate(f"{SURE},parents=1", env, horizon=80, runs=4096).diagnostics
    assert (found["parents"] == (np.arange(len(graph["parents"])) == graph["reward_parent"])).all()
    assert_mean(found["probes"], *graph["independent"]["probes"].values())


@pytest.mark.slow
def test_in_a_stack_each_graph_takes_its_exact_probes_and_then_only_the_parent_is_set():
    graphs = [([[], [0], [1], [2], [3]], 2), ([[3], [3], [0, 1], [], []], 1)]
    env = jaxcb.stack([relays(parents, [parent]) for parents, parent in graphs])
    result = jaxcb.simulate(f"{SURE},parents=1", env, horizon=40, runs=2048, trajectories=True)
    for number, (parents, parent) in enumerate(graphs):
        found = {name: each[number] for name, each in result.diagnostics.items()}
        assert_mean(found["probes"], exact_probes(parents, parent))
        np.testing.assert_array_equal(found["search_rounds"], 2 * found["probes"])
        expected = np.where(np.arange(5) == parent, found["search_rounds"][:, None], -1)
        np.testing.assert_array_equal(found["found_at"], expected)
        late = result.trajectories.actions[number, :, 10:]
        assert set(late.ravel()) == {1 + 2 * parent, 2 + 2 * parent}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "combine", "batch_size"),
    [("raps", 3, 1), ("raps", "joint", 1), ("raps:gap=0.25,samples=1500", "subsets", 700)],
)
def test_it_finds_two_parents_and_then_plays_one_action_for_each_assignment(
    name, combine, batch_size
):
    env = uneven(combine=combine, include_null=False)
    options = {"horizon": 100_000, "runs": 16, "batch_size": batch_size, "trajectories": True}
    result = jaxcb.simulate(name, env, **options)
    found = result.diagnostics
    assert (found["parents"] == [0, 1, 0, 1, 0]).all() and not found["undecided"].any()
    assert result.ends_on_best.all() and (found["search_rounds"] > 0).all()
    settings = np.asarray(jaxcb.make_task(env, horizon=1).interventions)
    for actions, end in zip(result.trajectories.actions, found["search_rounds"], strict=True):
        played = settings[np.unique(actions[end + batch_size :])][:, [1, 3]]
        assert (played >= 0).all() and len(np.unique(played, axis=0)) == len(played)


@pytest.mark.slow
def test_where_it_cannot_hold_a_parent_it_says_so_and_still_finds_the_best_action():
    result = jaxcb.simulate("raps", uneven(), horizon=100_000, runs=16)
    found = result.diagnostics
    assert (found["parents"].sum(1) == 1).all()
    assert (found["parents"] | found["undecided"])[:, [1, 3]].all()
    assert (result.gaps[result.action_counts.argmax(1)] == 0).all()


@pytest.mark.slow
def test_on_random_graphs_it_finds_the_strong_parents_and_names_no_other_node():
    env = jaxcb.make_environment("random-graph", nodes=6, instances=32)
    found = jaxcb.simulate("raps", env, horizon=50_000).diagnostics["parents"][:, 0]
    settings = np.asarray(jaxcb.make_task(env[0], horizon=1).interventions)
    strong = 0
    for parents, means in zip(found, np.asarray(env.action_means()), strict=True):
        # Only the parent's value fixes the mean, whatever else is set.
        truth = [all(np.ptp(means[column == x]) < 1e-9 for x in (0, 1)) for column in settings.T]
        assert (parents == truth).all() or (not parents.any() and np.ptp(means) < 0.25)
        strong += parents.any()
    assert strong > 16


@pytest.mark.slow
def test_the_authors_budget_is_warned_of_and_a_search_that_has_not_ended_is_marked():
    # 5 nodes and the reward, of up to 3 values.
    samples = math.ceil(32 / 0.5**2 * math.log(8 * 6 * 3 * 4**6 / 0.01))
    with pytest.warns(jaxcb.GuaranteeWarning, match=f"may not end .* {samples:,} samples"):
        result = jaxcb.simulate("raps:gap=0.5", uneven(), horizon=samples + 9, runs=4)
    assert (result.diagnostics["search_rounds"] == -1).all()
    assert result.diagnostics["undecided"].all()
    assert (np.sort(result.action_counts)[:, -2:] == [9, samples]).all()


def test_blunt_tests_are_warned_of():
    with pytest.warns(jaxcb.GuaranteeWarning, match="miss most parents"):
        jaxcb.policies.RAPS().validate(jaxcb.make_task(uneven(), horizon=300))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": ["X01", "X03", "X04"]}, "add X00, X02 to the context"),
        ({"intervene": [{"X00": 0, "X03": 0}, {"X00": 1, "X03": 1}]}, "X00, X03, .* 2 of 4"),
    ],
)
def test_actions_that_cannot_probe_are_refused(options, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate("raps", uneven(**options), horizon=10**5)


@pytest.mark.parametrize("option", ["parents=0", "samples=0", "gap=0", "epsilon=2", "delta=1"])
def test_impossible_options_are_refused(option):
    with pytest.raises(jaxcb.InputError, match=option.partition("=")[0]):
        jaxcb.make_policy(f"raps:{option}")
