"""Real files, against values on which pgmpy, pyAgrum and a plain einsum agree."""

import json
from functools import cache

import numpy as np
import pytest

from jaxcb.causal import make_problem, read_network, suggest_context, tabulate, verdict
from tests.causal.support import PUBLIC_DATA, assert_same_network, needs_public_data

pytestmark = needs_public_data

NODE_COUNTS = {
    **{"alarm": 37, "andes": 223, "asia": 8, "cancer": 5, "child": 20, "hailfinder": 56},
    **{"hepar2": 70, "insurance": 27, "link": 724, "munin": 1041, "pigs": 441, "sachs": 11},
    **{"survey": 6, "water": 32, "win95pts": 76},
}
CASES = [
    *[
        (name, case)
        for name in ("alarm", "asia", "child", "insurance", "sachs")
        for case in ("benign", "nonbenign")
    ],
    ("alarm", "benign_nonparents"),
    *[("asia", case) for case in ("frontdoor_with_null", "frontdoor_no_null", "two_nodes_no_null")],
]


@cache
def read(name):
    return read_network(PUBLIC_DATA / name)


@pytest.mark.parametrize(("name", "count"), NODE_COUNTS.items())
def test_every_network_loads(name, count):
    assert len(read(f"networks/{name}.bif").nodes) == count


def test_the_built_in_asia_is_the_published_one():
    assert_same_network(read("networks/asia.bif.gz"), make_problem("asia").network)


@pytest.mark.parametrize(
    ("name", "node", "state", "chance"),
    [
        ("dog-problem.bif", "light-on", "true", 0.1325),
        ("dog-problem.xml", "light-on", "true", 0.1325),
        ("dog-problem.bif", "hear-bark", "true", 0.2831227),
        ("dog-problem.xml", "hear-bark", "true", 0.2831227),
        ("aima-alarm.xml", "J", "true", 0.0521390),
    ],
)
def test_dialects(name, node, state, chance):
    tables = tabulate(read(f"dialects/{name}"), intervene=[{}], context=[], reward=(node, state))
    assert tables.means.item() == pytest.approx(chance, abs=1e-7)


@pytest.mark.parametrize(("name", "case"), CASES)
def test_expected_cases(name, case):
    expected = json.loads((PUBLIC_DATA / f"expected/{name}.json").read_text())["cases"][case]
    network = read(f"networks/{name}.bif")
    actions = {key: expected[key] for key in ("intervene", "include_null")}
    actions["reward"] = (expected["reward"]["node"], expected["reward"]["state"])
    question = {**actions, "context": expected["context"]}

    tables = tabulate(network, **question)
    means = np.array(expected["mean_y_given_z"], dtype=float)
    assert list(tables.interventions) == expected["actions"]
    np.testing.assert_allclose(tables.marginals, expected["p_z"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(np.where(tables.marginals, tables.means, np.nan), means, atol=1e-6)
    np.testing.assert_allclose(tables.action_means(), expected["mean_y"], atol=1e-6, rtol=0)
    assert tables.benign_gap() == pytest.approx(expected["benign_gap"], abs=1e-6)

    assert verdict(network, **question).benign == expected["benign"]
    # With the null action no edge is cut, which is how the stored verdicts were made.
    uncut = verdict(network, **{**question, "include_null": True}, rule="regime-nodes")
    assert uncut.benign == expected["graph_says_benign"]
    suggestion = suggest_context(network, **actions)
    assert tabulate(network, **actions, context=suggestion.context).benign_gap() < 1e-12
    assert suggestion.size <= means.shape[1] or not expected["benign"]
