"""Places a DAG in layers for drawing, by the barycentre method, with no need for Graphviz."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import networkx as nx

Point = tuple[float, float]

_SWEEPS = 7  # down and up in turn, ending downwards


@dataclass(frozen=True)
class Layout:
    """Where to draw a graph. Layers lie at y = 0, -1, -2, ..., and every edge points down.

    Attributes:
        positions: (x, y) for each node. Neighbours in a layer are 1 apart, centred on x = 0.
        routes: For each (parent, child), points from the one to the other that pass between the
            nodes of the layers on the way.
    """

    positions: dict[str, Point]
    routes: dict[tuple[str, str], tuple[Point, ...]]


def layered_layout(dag: nx.DiGraph) -> Layout:
    depth: dict = {}
    for level, generation in enumerate(nx.topological_generations(dag)):
        depth.update(dict.fromkeys(generation, level))
    # Lowering each node to just above its children keeps edges short.
    for node in reversed(list(depth)):
        depth[node] = min((depth[child] - 1 for child in dag.succ[node]), default=depth[node])

    # An edge that skips a layer holds a place in it, as a node would.
    chains = {}
    stretched = nx.DiGraph()
    stretched.add_nodes_from(dag)
    for parent, child in dag.edges:
        bends = {(parent, child, level): level for level in range(depth[parent] + 1, depth[child])}
        depth.update(bends)
        chains[parent, child] = [parent, *bends, child]
        stretched.add_edges_from(pairwise(chains[parent, child]))

    layers = defaultdict(list)
    for node in stretched:
        layers[depth[node]].append(node)
    x: dict = {}
    for layer in layers.values():
        _spread(layer, x)
    for sweep in range(_SWEEPS):
        upwards = sweep % 2 == 1
        neighbours = stretched.succ if upwards else stretched.pred
        for level in sorted(layers, reverse=upwards):
            centres = {
                node: fmean([x[other] for other in neighbours[node]] or [x[node]])
                for node in layers[level]
            }
            _spread(sorted(centres, key=centres.__getitem__), x)

    points = {node: (x[node], float(-depth[node])) for node in stretched}
    return Layout(
        positions={node: points[node] for node in dag},
        routes={edge: tuple(points[node] for node in chain) for edge, chain in chains.items()},
    )


def _spread(layer: list, x: dict) -> None:
    x.update({node: place - (len(layer) - 1) / 2 for place, node in enumerate(layer)})
