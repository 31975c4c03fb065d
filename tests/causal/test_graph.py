import subprocess
import sys
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from jaxcb._core.errors import InputError
from jaxcb.causal import CausalGraph, figure_1
from tests.causal.support import pick, random_network


def test_the_package_imports_neither_jax_nor_pandas():
    code = (
        "import sys; from jaxcb import causal; p = causal.make_problem('asia');"
        "causal.tabulate(p.network, **p.arguments); causal.explain(p.network, **p.arguments);"
        "print({'jax', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "set()"


def test_d_separation_agrees_with_networkx_and_every_path_is_open():
    rng = np.random.default_rng(0)
    answers = []
    for _ in range(400):
        graph = random_network(rng, 8, density=0.3, states=(1,)).graph
        dag = graph.to_networkx()
        nodes = pick(rng, graph.nodes, 4, 7)
        first, second, given = nodes[:2], nodes[2:3], nodes[3:]
        answers.append(graph.d_separated(first, second, given=given))
        assert answers[-1] == nx.is_d_separator(dag, set(first), set(second), set(given))
        if path := graph.open_path(first, second, given=given):
            assert path.nodes[0] in first and path.nodes[-1] in second
            assert len(set(path.nodes)) == len(path.nodes)
            assert set(path.edges) <= set(graph.edges)
            assert list(map(set, path.edges)) == list(map(set, pairwise(path.nodes)))
            for node, (before, after) in zip(path.nodes[1:-1], pairwise(path.edges), strict=True):
                if before[1] == after[1] == node:
                    assert {node, *nx.descendants(dag, node)} & set(given)
                else:
                    assert node not in given
    assert 50 < sum(answers) < 350


def test_a_descendant_opens_a_collider():
    graph = CausalGraph([("a", "c"), ("b", "c"), ("c", "d")])
    assert graph.d_separated("a", "b")
    assert str(graph.open_path("a", "b", given="d")) == "a -> c <- b"


@pytest.mark.parametrize(
    ("extra", "expected"),
    [("", True), ("A -> Y", False), ("A <-> Z", False), ("Z <-> Y", False), ("A -> W -> Z", True)],
)
def test_each_front_door_condition(extra, expected):
    graph = CausalGraph.from_dagitty(f"A -> Z -> Y; A <-> Y; {extra}")
    assert graph.satisfies_front_door("A", "Y", through="Z") is expected


def test_networkx_both_ways_without_sharing():
    dag = nx.DiGraph([("U", "A"), ("U", "Y"), ("A", "Z"), ("Z", "Y")])
    dag.nodes["U"]["latent"] = True
    graph = CausalGraph.from_networkx(dag)
    assert CausalGraph(dag.edges, nodes=dag.nodes, hidden="U") == graph
    dag.add_edge("A", "Y")
    graph.to_networkx().add_edge("A", "Y")
    assert graph == figure_1("c") == CausalGraph.from_networkx(graph.to_networkx())
    assert graph != CausalGraph(graph.edges)


def test_dagitty_as_its_editor_exports():
    graph = CausalGraph.from_dagitty(
        """\ufeffdag {\r
        bb="-2,-1.5,3,2"
        "Blood pressure" [outcome,pos="1.4,1.6"]
        Drug [exposure,pos="-2.2,1.6"]
        U [latent,pos="0,0"]
        alone
        U -> Drug [pos="1,2"]
        U->"Blood pressure"
        Drug -> {dose.1 Größe} -> "Blood pressure" <- age
        age <-> Drug
        Drug <-> age
        }"""
    )
    pressure, cause = "Blood pressure", "U(Drug, age)"
    assert set(graph.edges) == {
        *[("U", "Drug"), ("U", pressure), ("age", pressure), (cause, "age"), (cause, "Drug")],
        *[("Drug", "dose.1"), ("Drug", "Größe"), ("dose.1", pressure), ("Größe", pressure)],
    }
    assert graph.hidden == {"U", cause}
    assert "alone" in graph.nodes and "bb" not in graph.nodes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag {\n a -> b\n b -- c }", "line 3: a dag has only the edges"),
        ("pdag { a -> b }", "expected a dag, got a pdag"),
        ("dag { a -> }", "expected a name, got '}'"),
        ("a -> z -> y; a => y", "an edge is written ->"),
        ("a -> z -> y; a - y", "expected a name, got '-'"),
        ("dag { a -> b", "expected '}', got the end"),
        ("dag { a [latent", "expected a name, got the end"),
        ("dag { a -> b } c", "nothing after the graph"),
        ("dag { a [selected] }", "selection on 'a'"),
        ("dag { a -> b -> a }", "cycle: a -> b -> a"),
        ("{" * 2000, "nested"),
        ("", "no nodes"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_dagitty(text, message):
    with pytest.raises(InputError, match=message):
        CausalGraph.from_dagitty(text)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: CausalGraph([("a", "a")]), "cycle: a -> a"),
        (lambda: CausalGraph(["ab"]), "pair, got 'ab'"),
        (lambda: CausalGraph([("a", "b", "c")]), "pair"),
        (lambda: CausalGraph([("a", None)]), "expected a name"),
        (lambda: CausalGraph("a -> b"), "from_dagitty"),
        (lambda: CausalGraph([("a", "b")], hidden=["u"]), "hidden: unknown node 'u'"),
        (lambda: CausalGraph.from_networkx(nx.Graph([(1, 2)])), "DiGraph"),
        (lambda: figure_1("a").d_separated("A", "Y", given="A"), "must not share"),
        (lambda: figure_1("a").d_separated("A", "y"), "Did you mean 'Y'"),
    ],
)
def test_bad_graphs(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_layout_points_down_and_no_edge_crosses_a_node():
    rng = np.random.default_rng(1)
    for _ in range(20):
        graph = random_network(rng, 10, density=0.3, states=(1,)).graph
        layout = graph.layout()
        assert tuple(layout.positions) == graph.nodes and tuple(layout.routes) == graph.edges
        points = list(layout.positions.values())
        for (parent, child), route in layout.routes.items():
            assert (route[0], route[-1]) == (layout.positions[parent], layout.positions[child])
            assert all(upper[1] - lower[1] == 1 for upper, lower in pairwise(route))
            points += route[1:-1]
        assert len(set(points)) == len(points)


def test_layout_uncrosses_edges():
    x = CausalGraph([("a", "d"), ("b", "c")], nodes=list("abcd")).layout().positions
    assert (x["a"] < x["b"]) == (x["d"] < x["c"])
