"""Marks and attributes that could change a verdict are understood or refused."""

import networkx as nx
import pytest

from jaxcb import InputError
from jaxcb.causal import CausalGraph, verdict

read = CausalGraph.from_dagitty
FORWARD, BACK = CausalGraph([("a", "b")]), CausalGraph([("b", "a")])
BOTH = CausalGraph([("U(a, b)", "a"), ("U(a, b)", "b")], hidden="U(a, b)")


def in_dot(attributes):
    return "[" + ", ".join(f'{key}="{value}"' for key, value in attributes.items()) + "]"


def edge_readers(attributes):
    quoted = {key: f'"{value}"' for key, value in attributes.items()}  # As pydot leaves them.
    return [
        lambda: read(f"digraph {{ a -> b {in_dot(attributes)} }}"),
        lambda: read(f"digraph {{ edge {in_dot(attributes)}; a -> b }}"),
        lambda: CausalGraph.from_networkx(nx.DiGraph([("a", "b", attributes)])),
        lambda: CausalGraph.from_networkx(nx.MultiDiGraph([("a", "b")], edge=quoted)),
    ]


def node_readers(attributes):
    graph = nx.DiGraph([("a", "b")])
    graph.add_node("a", **attributes)
    return [
        lambda: read(f"digraph {{ a -> b; a {in_dot(attributes)} }}"),
        lambda: read(f"digraph {{ b; node {in_dot(attributes)}; a -> b }}"),
        lambda: CausalGraph.from_networkx(graph),
    ]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"dir": "both"}, BOTH),
        ({"dir": "both", "arrowtail": "vee", "arrowhead": "normal", "style": "dashed"}, BOTH),
        ({"type": "bidirected"}, BOTH),
        ({"dir": "back"}, BACK),
        ({"dir": "both", "arrowhead": "none"}, BACK),
        ({"dir": "both", "arrowtail": "none"}, FORWARD),
        ({"dir": "forward", "arrowtail": "none", "arrowhead": "tee"}, FORWARD),
        ({"label": "latent", "color": "red", "weight": 0, "style": "dashed"}, FORWARD),
    ],
    ids=str,
)
def test_an_edge_points_where_it_is_drawn(attributes, expected):
    assert [each() for each in edge_readers(attributes)] == [expected] * 4


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"dir": "none"}, "undirected"),
        ({"arrowhead": "none"}, "undirected"),
        ({"directed": False}, "undirected"),
        ({"dir": "both", "arrowtail": "odot"}, "circle"),
        ({"arrowhead": "odot"}, "circle"),
        ({"arrowtail": "normal"}, "only dir=both draws"),
        ({"dir": "sideways"}, "dir=sideways"),
        ({"style": "invis"}, "invisible"),
        ({"latent": True}, "only a node"),
        ({"observed": "no"}, "only a node"),
    ],
    ids=str,
)
def test_an_edge_that_no_dag_has_is_refused(attributes, message):
    for each in edge_readers(attributes):
        with pytest.raises(InputError, match=f"the edge 'a' -> 'b' .*{message}"):
            each()


@pytest.mark.parametrize(
    ("attributes", "hidden"),
    [
        ({"observed": "no"}, True),
        ({"Observed": False}, True),
        ({"observed": 0}, True),
        ({"hidden": True}, True),
        ({"is_latent": "yes"}, True),
        ({"unobserved": 1}, True),
        ({"type": "latent"}, True),
        ({"label": "Unobserved Confounders"}, True),
        ({"observed": "yes", "style": "dashed"}, False),
        ({"latent": "no"}, False),
        ({"hidden": "False", "selected": False}, False),
        ({"latent": float("nan")}, False),
        ({"label": "latent", "shape": "box"}, False),
    ],
    ids=str,
)
def test_which_nodes_are_hidden(attributes, hidden):
    assert [each().hidden for each in node_readers(attributes)] == [{"a"} if hidden else set()] * 3


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"selected": True}, "selection on 'a'"), ({"observed": "partly"}, "yes or no")],
)
def test_a_node_that_no_verdict_covers_is_refused(attributes, message):
    for each in node_readers(attributes):
        with pytest.raises(InputError, match=message):
            each()


@pytest.mark.parametrize(
    "drawing",
    [{"style": "filled,dashed"}, {"style": "dotted"}, {"linestyle": "dashed", "latent": "nan"}],
    ids=str,
)
def test_a_dashed_node_is_refused(drawing):
    for each in node_readers(drawing):
        with pytest.raises(InputError, match=r"dashed nodes \['a'\].*hidden= or observed="):
            each()


def test_a_dashed_node_is_what_the_caller_says():
    text = "u [style=dashed]; v [style=dashed]; u -> v"
    drawn = nx.DiGraph([("u", "v")], node={"style": "dashed"})
    for source, reader in ((text, read), (drawn, CausalGraph.from_networkx)):
        assert reader(source, hidden="u", observed="v").hidden == {"u"}
        assert reader(source, observed=["u", "v"]).hidden == set()
        for told, message in (
            ({"hidden": "u"}, r"dashed nodes \['v'\]"),
            ({"hidden": ["u", "v"], "observed": "v"}, "also marked or passed as hidden"),
            ({"observed": "w"}, "observed: unknown node 'w'"),
        ):
            with pytest.raises(InputError, match=message):
                reader(source, **told)


def test_a_confounded_context_is_not_called_benign():
    graph = read("digraph { pill -> level -> pain; level -> pain [dir=both] }")
    assert graph == read("pill -> level -> pain; level <-> pain")
    assert not verdict(graph, intervene="pill", context="level", reward="pain").benign


def test_defaults_end_with_their_braces():
    graph = read(
        """strict DiGraph "my.model" { /* a -> c */
        subgraph cluster_0 { Node [observed=no]; u }
        { edge [dir=both] a -> b }
        u -> a -> subgraph { b c }
        }"""
    )
    assert graph == read("u [latent] u -> a -> {b c} a <-> b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pill E\npain O\n\npill pain", "older syntax"),
        ("pill E @0.1,0.2\npain O @1,2\n\npill pain", "older syntax"),
        ("graphs/model.dot", "not its path"),
        ("dag { a -> b\n b [s] }", "line 2: selection on 'b'"),
        ("dag { a -> b [latent] }", "only a node"),
        ("dag { u [latnet] u -> b }", "unknown mark 'latnet'. Did you mean 'latent'"),
        ("digraph { a -> b, c }", "comma"),
        ("digraph { a, b -> c }", "comma"),
        ("digraph { u, v [latent]; u -> v }", "comma"),
        ("cpdag { a -> b }", "got a cpdag"),
        ("/* saved */ pag my-model { a -> b }", "got a pag"),
    ],
)
def test_text_that_would_be_misread_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_what_is_harmless_still_reads():
    assert read("dag { a b }") == CausalGraph([], nodes=["a", "b"])
    assert read("a [e] b [o] c [a] a -> b, a -> {b, c}") == CausalGraph([("a", "b"), ("a", "c")])
