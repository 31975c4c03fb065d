"""A graph's text is read as its writer meant it, or refused with the way out."""

import networkx as nx
import pytest

from jaxcb import InputError
from jaxcb.causal import CausalGraph, parse_network

read = CausalGraph.from_dagitty
EDGES = [("dose", "level"), ("level", "pain"), ("diet", "pain")]
DAG = nx.DiGraph(EDGES)
DAG.add_node("diet", latent=True)
GML, GRAPHML = "\n".join(nx.generate_gml(DAG)), "\n".join(nx.generate_graphml(DAG))
NUMBERED = nx.convert_node_labels_to_integers(DAG, label_attribute="name")
TETRAD = """Graph Nodes:
dose;level;pain;(diet)

Graph Edges:
1. dose --> level
2. pain <-- level dd nl
3. diet --> pain

Graph Attributes:
BIC: -12.5
"""
TEXTS = {
    "gml": GML,
    "gml as igraph writes it": 'Creator "igraph"\nVersion 1\n' + GML.replace("label", "name"),
    "graphml": f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- saved -->\n{GRAPHML}',
    "numbered graphml": "\n".join(nx.generate_graphml(NUMBERED)),
    "tetrad": TETRAD,
    "tetrad with commas": TETRAD.replace(";", ","),
}


@pytest.mark.parametrize("name", TEXTS)
def test_other_formats_give_the_same_graph(name):
    text = TEXTS[name]
    assert read(text) == read("\ufeff" + text.replace("\n", "\r\n"))
    assert read(text) == CausalGraph(EDGES, hidden="diet")
    with pytest.raises(InputError, match=r"no probabilities.*from_dagitty"):
        parse_network(text)


def test_tetrad_keeps_a_confounder_beside_an_edge():
    graph = read(TETRAD.replace("3. diet --> pain", "3. level <-> pain"))
    assert graph == read("diet [latent]; dose -> level -> pain; level <-> pain")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GML.replace("directed 1", "directed 0"), "GML graph is undirected"),
        (GML.replace('"level"', '"dose"'), "same label"),
        (GML.replace("latent 1", 'graphics [ outlineStyle "dashed" ]'), "dashed nodes"),
        (GML[:-9], "GML text cannot be read"),
        (f'Creator "yFiles"\n{GML}', "yEd.*from_networkx"),
        (GRAPHML.replace('"directed"', '"undirected"'), "GraphML graph is undirected"),
        (GRAPHML[:-9], "GraphML text cannot be read"),
        *((TETRAD.replace("-->", arrow), "CPDAG or a PAG") for arrow in ("---", "o->", "o-o")),
        (TETRAD.replace("dd nl", "pd pl"), "CPDAG or a PAG"),
        (TETRAD.replace("dose -->", "dos -->"), "two listed nodes"),
        (TETRAD.replace("\n2.", " 2."), "one edge in a line"),
        (TETRAD * 2, "once each"),
    ],
    ids=lambda text: text[-20:],
)
def test_what_is_no_dag_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "dag {\ndose -> heart rate\nheart rate -> pain\n}",
        "dose -> heart rate -> pain",
        "dose -> resting heart rate -> pain",
        "dose -> heart rate; dose -> heart size",
        "digraph { vitamin D -> pain }",
        "dose -> day 1 -> pain",
        "dag { dose -> pain pain score -> sleep }",
        "age -> pain score -> pain\nage -> dose",
        'heart rate [latent]\n"heart" -> rate',
        "dose -> {heart rate, pain}",
        'dose -> {heart rate}; "heart rate" -> pain',
    ],
)
def test_a_name_with_spaces_is_not_split(text):
    with pytest.raises(InputError, match=r"may be one node or \d.*quotes.*';'"):
        read(text)


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("dag { x -> m z1 -> y }", "x>m z1>y"),
        ("dag { dose -> level level -> pain dose -> pain }", "dose>level level>pain dose>pain"),
        ("dag { dose -> pain age -> pain }", "dose>pain age>pain"),
        ("dag { dose pain dose -> pain }", "dose>pain"),
        ("dag {\ndose pain\ndose -> {pain nausea}\n}", "dose>pain dose>nausea"),
        ("dag { dose [exposure] pain [outcome] dose -> pain }", "dose>pain"),
        ("digraph my_model { rankdir=LR dose -> pain node [shape=box] }", "dose>pain"),
        ('digraph { "dose" -> "pain" "age" -> "sleep" }', "dose>pain age>sleep"),
        ("graph [rankdir = LR] dose -> pain", "dose>pain"),
    ],
)
def test_spaces_still_end_statements(text, edges):
    assert set(read(text).edges) == {tuple(edge.split(">")) for edge in edges.split()}
