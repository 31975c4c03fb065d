"""A directed acyclic graph, some of whose nodes cannot be observed."""

from collections.abc import Iterable

import networkx as nx

from .._core.errors import InputError
from ._dagitty import parse_dagitty
from ._graph_formats import parse_other_format
from ._layout import Layout, layered_layout
from ._marks import as_dag, drawn_arrow
from ._names import Names, as_list, as_name, as_names, brief, known_name, known_nodes
from ._paths import OpenPath, find_open_path, front_door_failure, with_ancestors


class CycleError(InputError):
    """The edges form a cycle, which passes through `node`."""

    node: str


class CausalGraph:
    """An immutable DAG whose nodes are names.

    Args:
        edges: (parent, child) pairs.
        nodes: Nodes to list first; the only way to give one that has no edge.
        hidden: The nodes that cannot be observed.
    """

    def __init__(
        self, edges: Iterable[tuple[str, str]], *, nodes: Names = (), hidden: Names = ()
    ) -> None:
        if isinstance(edges, str | nx.Graph):
            reader = "from_dagitty" if isinstance(edges, str) else "from_networkx"
            raise InputError(f"edges: expected (parent, child) pairs. Use CausalGraph.{reader}.")
        dag = nx.DiGraph()
        dag.add_nodes_from(as_names(nodes, "nodes"))
        for edge in as_list(edges, "edges", "a list of (parent, child) pairs"):
            pair = as_list(edge, "edges", "a (parent, child) pair")
            if len(pair) != 2 or isinstance(edge, set | frozenset):
                raise InputError(f"edges: expected a (parent, child) pair, got {brief(edge)}")
            dag.add_edge(*(as_name(end, "edges") for end in pair))
        _check_acyclic(dag)
        self._dag = nx.freeze(dag)
        self._hidden = frozenset(known_nodes(hidden, dag, "hidden"))

    @classmethod
    def from_networkx(
        cls, graph: nx.DiGraph, *, hidden: Names = (), observed: Names = ()
    ) -> "CausalGraph":
        """Copies a directed graph, whose attributes are read as `from_dagitty` reads them.

        A node is hidden by a true `hidden` or `latent` attribute, or by a false `observed`.
        """
        if not isinstance(graph, nx.DiGraph):
            raise InputError(f"graph: expected a networkx.DiGraph, got {type(graph).__name__}")
        # networkx keeps the defaults of a DOT or GraphML file beside the graph.
        node, edge = (_defaults(graph, kind) for kind in ("node", "edge"))
        marked = {name: node | data for name, data in graph.nodes.items()}
        arrows = [(a, drawn_arrow(a, "->", b, edge | data), b) for a, b, data in graph.edges.data()]
        stated = {*as_names(getattr(graph, "latents", ()), "graph"), *as_names(hidden, "hidden")}
        nodes, edges, every_hidden = as_dag(marked, arrows, stated, observed)
        return cls(edges, nodes=nodes, hidden=every_hidden)

    @classmethod
    def from_dagitty(cls, text: str, *, hidden: Names = (), observed: Names = ()) -> "CausalGraph":
        """Reads text such as `dag { U [latent]; U -> A -> Z -> Y <- U }`, or a DOT `digraph`.

        `a <-> b`, or `dir=both`, adds a hidden common cause. `[latent]` and `observed=no` hide a
        node. Undirected edges, selected nodes and unknown marks are refused. So is a node that is
        only drawn dashed, until it is named in `hidden` or `observed`. The text may also be GML,
        GraphML or Tetrad's.
        """
        if not isinstance(text, str):
            raise InputError(f"text: expected dagitty text, got {brief(text)}")
        if (graph := parse_other_format(text)) is not None:
            return cls.from_networkx(graph, hidden=hidden, observed=observed)
        nodes, edges, every_hidden = as_dag(*parse_dagitty(text), hidden, observed)
        return cls(edges, nodes=nodes, hidden=every_hidden)

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(self._dag)

    @property
    def edges(self) -> tuple[tuple[str, str], ...]:
        return tuple(self._dag.edges)

    @property
    def hidden(self) -> frozenset[str]:
        return self._hidden

    def to_networkx(self) -> nx.DiGraph:
        """A copy, in which every node has a Boolean `hidden` attribute."""
        copy = nx.DiGraph(self._dag)
        nx.set_node_attributes(copy, {node: node in self._hidden for node in copy}, "hidden")
        return copy

    def open_path(self, first: Names, second: Names, *, given: Names = ()) -> OpenPath | None:
        """A shortest path between two sets that `given` leaves open, or None if there is none."""
        return find_open_path(self._dag, *self._disjoint(first=first, second=second, given=given))

    def d_separated(self, first: Names, second: Names, *, given: Names = ()) -> bool:
        """Whether `given` blocks every path between two sets of nodes."""
        return self.open_path(first, second, given=given) is None

    def satisfies_front_door(self, causes: Names, effect: str, *, through: Names) -> bool:
        """Whether `through` meets the front-door criterion for (causes, effect)."""
        effect = known_name(effect, self._dag, "effect")
        sources, mediators, _ = self._disjoint(causes=causes, through=through, effect=effect)
        return front_door_failure(self._dag, sources, mediators, effect) is None

    def ancestral(self, nodes: Names) -> "CausalGraph":
        """The graph on `nodes` and their ancestors: all that matters to a question about them."""
        kept = with_ancestors(self._dag, known_nodes(nodes, self._dag, "nodes"))
        return CausalGraph(
            [edge for edge in self._dag.edges if edge[1] in kept],
            nodes=[node for node in self._dag if node in kept],
            hidden=self._hidden & kept,
        )

    def layout(self) -> Layout:
        """Positions in layers, for drawing."""
        return layered_layout(self._dag)

    def _disjoint(self, **arguments: Names) -> list[tuple[str, ...]]:
        groups = {name: known_nodes(nodes, self._dag, name) for name, nodes in arguments.items()}
        owner: dict[str, str] = {}
        for name, nodes in groups.items():
            for node in nodes:
                if owner.setdefault(node, name) != name:
                    raise InputError(f"{owner[node]} and {name} must not share the node {node!r}")
        return list(groups.values())

    def _key(self) -> tuple[frozenset, ...]:
        return frozenset(self._dag), frozenset(self._dag.edges), self._hidden

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CausalGraph) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        counts = f"{len(self._dag)} nodes, {len(self._dag.edges)} edges, {len(self._hidden)} hidden"
        return f"<CausalGraph: {counts}>"


def _defaults(graph: nx.DiGraph, kind: str) -> dict:
    found = graph.graph.get(kind) or graph.graph.get(f"{kind}_default")
    return found if isinstance(found, dict) else {}


def _check_acyclic(dag: nx.DiGraph) -> None:
    if nx.is_directed_acyclic_graph(dag):
        return
    cycle = [parent for parent, _ in nx.find_cycle(dag)]
    error = CycleError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}")
    error.node = cycle[0]
    raise error


def observed_nodes(graph: CausalGraph, nodes: object, argument: str) -> tuple[str, ...]:
    names = known_nodes(nodes, dict.fromkeys(graph.nodes), argument)
    for name in names:
        if name in graph.hidden:
            raise InputError(f"{argument}: {name!r} is hidden, so it cannot be observed")
    return names
