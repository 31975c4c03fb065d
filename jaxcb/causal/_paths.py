"""Searches for open paths in a networkx DAG.

networkx says whether two sets are d-separated, but not by which path they are joined.
"""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import networkx as nx


@dataclass(frozen=True)
class OpenPath:
    """A path that is not blocked. It prints as `A <- U -> Y`.

    Attributes:
        nodes: The nodes in the order of the path.
        edges: Its edges in the same order, each as (parent, child).
    """

    nodes: tuple[str, ...]
    edges: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        steps = zip(self.nodes[1:], self.edges, strict=True)
        return self.nodes[0] + "".join(
            f" {'->' if child == node else '<-'} {node}" for node, (_, child) in steps
        )


def with_ancestors(dag: nx.DiGraph, nodes: Iterable[str], *, stop: Collection[str] = ()) -> set:
    """`nodes` and their ancestors, as if the nodes in `stop` had no parents."""
    found = set(nodes)
    pending = list(found)
    while pending:
        node = pending.pop()
        if node not in stop:
            new = [parent for parent in dag.pred[node] if parent not in found]
            found.update(new)
            pending += new
    return found


def cut(dag: nx.DiGraph, *, into: Iterable[str] = (), out_of: Iterable[str] = ()) -> nx.DiGraph:
    """A copy without the edges into some nodes and out of others."""
    copy = dag.copy()
    copy.remove_edges_from([*dag.in_edges(list(into)), *dag.out_edges(list(out_of))])
    return copy


def find_open_path(
    dag: nx.DiGraph,
    sources: Iterable[str],
    targets: Collection[str],
    given: Collection[str],
    *,
    directed: bool = False,
) -> OpenPath | None:
    """A shortest path from a source to a target that `given` leaves open.

    The search is over (node, whether the path came in along an arrowhead). A shortest open walk
    never visits a node twice, so it is a path.
    """
    given = set(given)
    open_colliders = with_ancestors(dag, given)
    previous: dict[tuple[str, bool], tuple[str, bool] | None]
    previous = {(source, False): None for source in sources}
    queue = deque(previous)
    while queue:
        node, by_head = state = queue.popleft()
        if node in targets and node not in given:
            return _trace_back(previous, state)
        moves = [] if node in given else [(child, True) for child in dag.succ[node]]
        if not directed and (node in open_colliders if by_head else node not in given):
            moves += [(parent, False) for parent in dag.pred[node]]
        for move in moves:
            if move not in previous:
                previous[move] = state
                queue.append(move)
    return None


def _trace_back(previous: dict, state: tuple[str, bool]) -> OpenPath:
    nodes, edges = [state[0]], []
    while (before := previous[state]) is not None:
        node, by_head = state
        edges.append((before[0], node) if by_head else (node, before[0]))
        nodes.append(before[0])
        state = before
    return OpenPath(tuple(reversed(nodes)), tuple(reversed(edges)))


def front_door_failure(
    dag: nx.DiGraph, causes: Collection[str], mediators: Collection[str], effect: str
) -> tuple[str, OpenPath] | None:
    """The first of Pearl's three front-door conditions that fails, and the path that breaks it."""
    if path := find_open_path(dag, causes, [effect], mediators, directed=True):
        return "a directed path avoids the context", path
    if path := find_open_path(cut(dag, out_of=causes), causes, mediators, ()):
        return "a back-door path from an action node to the context is open", path
    if path := find_open_path(cut(dag, out_of=mediators), mediators, [effect], causes):
        return "a back-door path from the context to the reward is open", path
    return None


def fresh_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "'"
    return name
