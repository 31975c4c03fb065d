import math
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from jaxcb._core.errors import InputError
from jaxcb.causal import (
    CausalGraph,
    explain,
    figure_1,
    make_problem,
    suggest_context,
    tabulate,
    verdict,
)
from tests.causal.support import pick, random_network

ASIA = make_problem("asia").network
ROLES = {"intervene": "A", "context": "Z", "reward": "Y"}
ROUNDING = 1e-12


@pytest.mark.parametrize(
    ("panel", "path_with_null", "path_without", "front_door"),
    [
        ("a", None, None, True),
        ("b", "A -> Y", "A -> Y", None),
        ("c", "A <- U -> Y", None, True),
        ("d", "A -> Z <- U -> Y", "A -> Z <- U -> Y", None),
    ],
)
def test_figure_1(panel, path_with_null, path_without, front_door):
    graph = figure_1(panel)
    for null, rule, path in [
        (True, "theorem-3.3", path_with_null),
        (False, "theorem-3.4", path_without),
    ]:
        answer = verdict(graph, **ROLES, include_null=null)
        assert (answer.rule, answer.benign, bool(answer)) == (rule, path is None, path is None)
        assert str(answer.path) == str(path)
    lemma = verdict(graph, **ROLES, include_null=False, rule="lemma-3.5")
    assert lemma.applies and lemma.benign is front_door
    assert (lemma.path is None) == bool(front_door)


@pytest.mark.parametrize("rule", ["theorem-3.3", "theorem-3.4", "lemma-3.5"])
@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({"reward": "bronc"}, "bronc is not a leaf"),
        ({"context": "lung"}, "lung is an action node"),
        ({"context": "smoke"}, "smoke is a parent of the action node lung"),
        ({"context": "dysp"}, "dysp is a context node"),
        ({"intervene": ["lung", "tub"]}, "all the action nodes at once"),
        ({"intervene": [{"lung": "no"}]}, "in every way"),
    ],
)
def test_theorems_say_when_they_do_not_apply(rule, change, obstacle):
    question = {"intervene": "lung", "context": "either", "reward": "dysp", **change}
    question["include_null"] = rule == "theorem-3.3"
    answer = verdict(ASIA, **question, rule=rule)
    assert not answer and not answer.applies and answer.benign is None
    assert "does not apply" in str(answer) and obstacle in str(answer)
    chosen = verdict(ASIA, **question)
    assert chosen.rule == "regime-nodes" and obstacle in chosen.note


def test_theorem_3_4_is_not_used_with_the_null_action():
    assert not verdict(figure_1("c"), **ROLES, rule="theorem-3.4").applies
    assert verdict(figure_1("c"), **{**ROLES, "intervene": ["A", {}]}, include_null=False).path


def test_one_node_at_a_time_is_not_the_joint_theorem():
    question = {"intervene": ["lung", "tub"], "context": "either", "reward": ("dysp", "no")}
    assert verdict(ASIA, **question, include_null=False, combine="joint").benign
    answer = verdict(ASIA, **question, include_null=False)
    assert str(answer.path) == "do(lung) -> lung <- smoke -> bronc -> dysp"
    assert set(answer.path.edges) <= set(answer.graph.edges)
    gap = tabulate(ASIA, **question, include_null=False).benign_gap()
    assert gap == pytest.approx(0.21 - 0.0102 / 0.055)


def test_an_action_that_affects_nothing_is_benign_despite_a_back_door():
    graph = CausalGraph([("U", "A"), ("U", "Y")], hidden="U")
    assert not graph.d_separated("A", "Y")
    answer = verdict(graph, intervene="A", context=[], reward="Y")
    assert answer.benign and answer.rule == "regime-nodes" and "A <- U -> Y" in answer.note


def test_verdicts_match_the_exact_gap_on_random_networks():
    """With tables drawn at random, a gap is zero only if the graph makes it so."""
    rng = np.random.default_rng(0)
    seen = Counter()
    for _ in range(700):
        network = random_network(rng, 6)
        reward = "v5" if rng.random() < 0.85 else "v3"
        others = [node for node in network.nodes if node != reward]
        intervene = pick(rng, others, 1, 2)
        if rng.random() < 0.8:
            others = [node for node in others if node not in intervene]
        question = {
            "intervene": intervene,
            "context": pick(rng, others, 0, 3),
            "reward": (reward, "s0"),
            "include_null": rng.random() < 0.5,
            "combine": str(rng.choice(["single", "joint", "joint", "subsets"])),
        }
        benign = tabulate(network, **question).benign_gap() < ROUNDING
        answer = verdict(network, **question)
        assert answer.benign == benign, (network.graph.edges, question)
        seen[answer.rule, benign] += 1
        if verdict(network, **question, rule="lemma-3.5"):
            assert benign and answer.rule == "theorem-3.4"
            seen["lemma-3.5"] += 1
    assert len(seen) == 7 and min(seen.values()) >= 10, seen


def test_a_yes_is_sound_for_listed_interventions():
    rng = np.random.default_rng(1)
    yeses = 0
    for _ in range(200):
        network = random_network(rng, 6, states=(2,), zeros=0.2)
        nodes = pick(rng, network.nodes, 2, 2)
        drawn = [sorted((n, f"s{rng.integers(2)}") for n in pick(rng, nodes, 1, 3)) for _ in "abc"]
        question = {
            "intervene": [dict(pairs) for pairs in dict.fromkeys(map(tuple, drawn))],
            "context": pick(rng, network.nodes, 0, 3),
            "reward": ("v5", "s0"),
            "include_null": False,
        }
        if verdict(network, **question):
            yeses += 1
            assert tabulate(network, **question).benign_gap() < ROUNDING
    assert 40 < yeses < 180


def test_a_node_that_every_action_sets_alike_is_a_constant():
    graph = CausalGraph.from_dagitty("A -> Z -> Y; W -> {Z Y}")
    actions = [{"A": 0, "W": 1}, {"A": 1, "W": 1}]
    assert verdict(graph, **{**ROLES, "intervene": actions}, include_null=False)
    assert not verdict(graph, **{**ROLES, "intervene": actions})


def test_the_suggestion_is_the_smallest_of_all_benign_contexts():
    rng = np.random.default_rng(2)
    kinds = Counter()
    for _ in range(70):
        network = random_network(rng, 7, density=0.4, states=(2, 3, 5))
        others = [node for node in network.nodes if node != "v6"]
        question = {"intervene": pick(rng, others, 1, 2), "reward": "v6"}
        question["include_null"] = rng.random() < 0.5
        observable = pick(rng, others, 3, 5)
        benign = {
            frozenset(nodes): math.prod(len(network.states(node)) for node in nodes)
            for count in range(len(observable) + 1)
            for nodes in combinations(observable, count)
            if verdict(network, context=nodes, **question)
        }
        found = suggest_context(network, observable=observable, **question)
        assert found.size == min(benign.values(), default=None)
        assert found.context is None or benign[frozenset(found.context)] == found.size
        kinds[found.context and "some"] += 1
    assert min(kinds[None], kinds[()], kinds["some"]) >= 5, kinds


@pytest.mark.parametrize(("size", "expected"), [(7, ("B", "C")), (6, ("W",)), (5, ("W",))])
def test_the_product_of_sizes_decides_and_then_the_number_of_nodes(size, expected):
    graph = CausalGraph.from_dagitty("A -> W -> {B C} -> Y")
    found = suggest_context(graph, intervene="A", reward="Y", sizes={"A": 9, "W": size, "C": 3})
    assert (found.context, found.size) == (expected, min(size, 6))


def test_ties_avoid_action_nodes_and_lie_near_the_reward():
    graph = CausalGraph.from_dagitty("A -> B -> C -> Y")
    assert suggest_context(graph, intervene="A", reward="Y").context == ("C",)
    assert suggest_context(graph, intervene=["A", "C"], reward="Y").context == ("C",)


def test_none_and_the_empty_context_are_different_answers():
    none = suggest_context(figure_1("b"), intervene="A", reward="Y", observable=["Z"])
    empty = suggest_context(ASIA, intervene="xray", reward="dysp")
    assert (none.context, none.size, bool(none)) == (None, None, False)
    assert (empty.context, empty.size, bool(empty)) == ((), 1, True)
    assert "no benign context" in str(none) and "empty context" in str(empty)


def test_hidden_nodes_are_never_suggested():
    assert not suggest_context(figure_1("c"), intervene="A", reward="Y")
    visible = CausalGraph(figure_1("c").edges)
    assert suggest_context(visible, intervene="A", reward="Y").context == ("Z", "U")


def test_explain_gives_all_that_a_drawing_needs():
    nodes = iter(["lung", "tub"])
    report = explain(ASIA, intervene=nodes, context="either", reward=("dysp", "no"))
    assert report.suggestion.context == ("bronc", "either")
    assert report.action_nodes == ("lung", "tub") and report.reward == "dysp"
    assert set(report.layout.positions) == {*ASIA.nodes, "do(lung)"} - {"xray"}
    assert set(report.verdict.path.edges) <= set(report.layout.routes)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (verdict, {"context": "U"}, "context: 'U' is hidden"),
        (verdict, {"context": "Z", "rule": "theorem-3.5"}, "unknown rule"),
        (suggest_context, {"observable": ["U"]}, "observable: 'U' is hidden"),
        (suggest_context, {"sizes": {"Z": 0}}, "positive integer"),
        (suggest_context, {"sizes": {"Q": 2}}, "unknown node 'Q'"),
    ],
)
def test_bad_questions(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(figure_1("c"), intervene="A", reward="Y", **arguments)
