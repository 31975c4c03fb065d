"""Reads graphs that are not in dagitty's syntax: GML, GraphML and Tetrad's text."""

import re
from xml.etree.ElementTree import ParseError

import networkx as nx

from .._core.errors import InputError
from ._names import brief

# How each format begins.
GML = r"(?:(?:Creator|Version|#)[^\n]*\n\s*)*graph\s*\[\s*\w+\s+[^\s=]"
GRAPHML = r"(?:<[?!][^>]*>\s*)*<graphml\b"
TETRAD = r"Graph Nodes:"
_TETRAD_EDGE = re.compile(r"(?:\d+\.\s+)?(\S+)\s+([<o-]-[>o-])\s+(\S+)(.*)")


def parse_other_format(text: str) -> nx.DiGraph | None:
    """The graph with its attributes, or None if the text is in none of these formats."""
    text = text.lstrip("\ufeff").strip().replace("\r\n", "\n").replace("\r", "\n")
    if re.match(TETRAD, text):
        return _parse_tetrad(text)
    # In DOT, graph [...] sets attributes, and no node has an id without an equals sign.
    is_gml = re.match(GML, text) and re.search(r'\bid\s+[-\d"]', text)
    if not is_gml and not re.match(GRAPHML, text):
        return None
    name = "GML" if is_gml else "GraphML"
    if re.search(r'Creator\s+"yFiles|<y:', text):
        raise InputError(
            f"this is {name} from yEd, whose drawn arrowheads and dashes are not read. If its "
            f"edges say all, pass networkx.parse_{name.lower()}(text) to CausalGraph.from_networkx"
        )
    try:
        graph = nx.parse_gml(text, label=None) if is_gml else nx.parse_graphml(text)
    except (nx.NetworkXError, ParseError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"the {name} text cannot be read: {error}") from None
    if not graph.is_directed():
        mark = "directed 1" if is_gml else 'edgedefault="directed"'
        raise InputError(f"the {name} graph is undirected. A dag has {mark}")
    if not all(re.fullmatch(r"n?\d+", str(node)) for node in graph):
        return graph
    # Nodes that are only numbered keep their names in an attribute.
    names = {n: str(data.get("label", data.get("name", n))) for n, data in graph.nodes.items()}
    if len(set(names.values())) < len(names):
        raise InputError(f"two nodes of the {name} graph have the same label. Rename one")
    return nx.relabel_nodes(graph, names)


def _parse_tetrad(text: str) -> nx.DiGraph:
    _, *parts = re.split(r"(?m)^[ \t]*((?:Graph \w[\w ]*|[\w ]*[Tt]riples.*)):", text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if len(sections) < len(parts) // 2 or "Graph Edges" not in sections:
        raise InputError("Tetrad text must have 'Graph Nodes:' and 'Graph Edges:', once each")
    graph = nx.MultiDiGraph()
    for node in re.findall(r"[^;,\s]+", sections["Graph Nodes"]):
        in_brackets = re.fullmatch(r"\((.+)\)", node)
        graph.add_node(in_brackets[1] if in_brackets else node, latent=bool(in_brackets))
    for line in filter(None, map(str.strip, sections["Graph Edges"].split("\n"))):
        edge = _TETRAD_EDGE.fullmatch(line)
        if not edge or edge[1] not in graph or edge[3] not in graph:
            raise InputError(
                f"Tetrad text: expected an edge between two listed nodes, got {brief(line)}"
            )
        one, arrow, other, rest = edge.groups()
        # A search marks an edge pl if it is possibly confounded, and pd if possibly indirect.
        if arrow not in ("-->", "<--", "<->") or re.search(r"\bp[ld]\b", rest):
            raise InputError(
                f"Tetrad text: {brief(line)} leaves the edge open, as in a CPDAG or a PAG. "
                "Choose one dag, with only the edges --> and <->"
            )
        if rest.split() and not re.match(r"\s*(dd\b|nl\b|\[)", rest):
            raise InputError(f"Tetrad text: expected one edge in a line, got {brief(line)}")
        ends = (other, one) if arrow == "<--" else (one, other)
        graph.add_edge(*ends, bidirected=arrow == "<->")
    return graph
