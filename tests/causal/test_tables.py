import tracemalloc
from itertools import combinations

import numpy as np
import pytest

from jaxcb._core.errors import InputError
from jaxcb.causal import Network, Node, _contraction, _limits, make_problem, tabulate
from tests.causal.support import enumerated_law, pick, random_network

ASIA = make_problem("asia").network
QUESTION = {"intervene": ["smoke", "lung"], "context": ["either"], "reward": ("dysp", "no")}


def on_asia(**changes):
    return tabulate(ASIA, **{**QUESTION, **changes})


@pytest.mark.parametrize("combine", ["single", "joint", "subsets"])
@pytest.mark.parametrize("batch_entries", [40, 2**22])
def test_tables_match_enumeration(monkeypatch, combine, batch_entries):
    """Any node may be in any role, and some have one state or impossible states."""
    monkeypatch.setattr(_contraction, "_BATCH_ENTRIES", batch_entries)
    rng = np.random.default_rng(batch_entries)
    for _ in range(30):
        network = random_network(rng, 6, density=0.5, states=(1, 2, 2, 3), zeros=0.3)
        context, (reward,) = pick(rng, network.nodes, 0, 3), pick(rng, network.nodes, 1, 1)
        paid = rng.choice([-2.0, 0.25, 7.0], len(network.states(reward)))
        tables = tabulate(
            network,
            intervene=pick(rng, network.nodes, 1, 3),
            context=context,
            reward=(reward, paid),
            combine=combine,
        )
        law = np.array([enumerated_law(network, i, context, reward) for i in tables.interventions])
        np.testing.assert_allclose(tables.marginals, law.sum(-1), rtol=1e-12)
        np.testing.assert_allclose(tables.marginals * tables.means, law @ paid, atol=1e-12)
        assert list(tables.reward_values) == sorted(set(paid))
        for k, value in enumerate(tables.reward_values):
            joint = tables.marginals * tables.reward_probabilities[..., k]
            np.testing.assert_allclose(joint, law[..., paid == value].sum(-1), rtol=1e-12)
        np.testing.assert_allclose(tables.reward_probabilities.sum(-1), 1)


def test_the_order_and_labels_of_actions_and_contexts():
    tables = on_asia(context=["xray", "bronc"])
    assert tables.action_labels == (
        *("observe", "do(smoke=yes)", "do(smoke=no)", "do(lung=yes)", "do(lung=no)"),
    )
    assert tables.context_labels[:2] == ("xray=yes, bronc=yes", "xray=yes, bronc=no")
    assert on_asia(context=[]).context_labels == ("any",)
    joint = on_asia(combine="joint", include_null=False).action_labels
    assert len(joint) == 4 and joint[1] == "do(smoke=yes, lung=no)"
    subsets = on_asia(combine="subsets").action_labels
    assert len(subsets) == 9 and subsets[:2] == ("observe", "do(lung=yes)")
    assert on_asia(combine="subsets", include_null=False).action_labels == subsets[1:]


def test_listed_interventions_keep_their_order():
    listed = [{"lung": "no", "smoke": "yes"}, {}, {"smoke": "no", "lung": "no"}]
    tables = on_asia(intervene=listed)
    assert list(tables.interventions) == listed
    expected = [enumerated_law(ASIA, each, [], "dysp")[0, 1] for each in listed]
    np.testing.assert_allclose(tables.action_means(), expected)
    assert on_asia(intervene=listed[:1]).interventions == ({}, listed[0])


def test_a_state_pays_as_its_indicator_does():
    by_state, by_value = on_asia(), on_asia(reward=("dysp", {"no": 1, "yes": 0}))
    np.testing.assert_array_equal(by_state.means, by_value.means)
    np.testing.assert_array_equal(by_state.means, by_state.reward_probabilities[..., 1])
    assert by_state.means.dtype == np.float64 and not by_state.means.flags.writeable


def test_unreachable_cells_do_not_spoil_a_benign_table():
    tables = on_asia(context=["bronc", "either"])
    assert (tables.marginals == 0).sum() == 2
    np.testing.assert_allclose(tables.means, np.tile([0.1, 0.2, 0.3, 0.9], (5, 1)))


def coins(count):
    return [Node(f"c{i}", [0, 1], [0.5, 0.5]) for i in range(count)]


def test_a_chain_of_more_nodes_than_einsum_has_letters():
    step = np.array([[0.999, 0.001], [0.002, 0.998]])
    nodes = coins(1) + [Node(f"c{i}", [0, 1], step, parents=f"c{i - 1}") for i in range(1, 1201)]
    tables = tabulate(
        Network(nodes), intervene="c0", context=[], reward=("c1200", 1), include_null=False
    )
    np.testing.assert_allclose(tables.action_means(), np.linalg.matrix_power(step, 1200)[:, 1])


def entangled(count):
    """Small tables whose moral graph joins every pair of `count` coins."""
    nodes, last = coins(count), "c0"
    for i, j in combinations(range(1, count), 2):
        table = np.full((8, 2), 0.5)
        nodes.append(Node(f"x{i}_{j}", [0, 1], table, parents=[last, f"c{i}", f"c{j}"]))
        last = nodes[-1].name
    return Network(nodes), last


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"context": [f"c{i}" for i in range(40)]}, "number of contexts: 1,099,511,627,776"),
        ({"intervene": [f"c{i}" for i in range(40)], "combine": "subsets"}, "number of actions"),
        (
            {
                "intervene": [f"c{i}" for i in range(15)],
                "combine": "joint",
                "context": [f"c{i}" for i in range(15)],
            },
            "actions x contexts x reward values",
        ),
        ({}, "exact inference .* would need a table of over"),
    ],
)
def test_explosions_are_refused_before_memory_is_taken(change, message):
    network, last = entangled(40)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            tabulate(network, **{"intervene": "c0", "context": [], "reward": (last, 1), **change})
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_count_too_long_to_print_is_rounded():
    with pytest.raises(InputError, match=r"actions: about 10\^5000 is over the limit of 4"):
        _limits.check_size("actions", 10**5000, 4)


def test_too_much_work_in_all_is_refused(monkeypatch):
    monkeypatch.setattr(_limits, "CONTRACTION_ENTRIES", 100)
    with pytest.raises(InputError, match="entries to contract"):
        on_asia()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intervene": ["smok"]}, "intervene: unknown node 'smok'. Did you mean 'smoke'"),
        ({"intervene": []}, "got an empty list"),
        ({"intervene": ["lung", "lung"]}, "listed twice"),
        ({"intervene": ["lung", {"lung": "no"}]}, r"do\(lung=no\) is given twice"),
        ({"intervene": [{}, {}]}, "observe is given twice"),
        ({"intervene": {"lung": "no"}}, "expected a list of nodes, or of mappings"),
        ({"intervene": [["lung", "tub"]]}, "combine='joint'"),
        ({"intervene": [{"lung": "maybe"}]}, "unknown state of lung 'maybe'"),
        ({"intervene": [{"lung": "no"}], "combine": "joint"}, "needs node names"),
        ({"combine": "all"}, "unknown value of combine"),
        ({"include_null": "false"}, "expected True or False"),
        ({"context": ["either", "either"]}, "listed twice"),
        ({"context": None}, "context: expected a list"),
        ({"reward": "dysp"}, r"expected \(node, state\)"),
        ({"reward": ("dysp", 1)}, "unknown state of dysp '1'"),
        ({"reward": ("dysp", {"no": 1})}, "no value for the state 'yes'"),
        ({"reward": ("dysp", [1, 2, 3])}, "each of the 2 states"),
        ({"reward": ("dysp", [0, float("nan")])}, "finite number"),
        ({"reward": ("dysp", ["yes", "no"])}, "finite number"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(InputError, match=message):
        on_asia(**change)


def test_a_path_is_not_a_network():
    with pytest.raises(InputError, match="read_network"):
        tabulate("asia.bif", **QUESTION)
