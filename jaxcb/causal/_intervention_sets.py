"""Where to intervene: the sets of nodes of Lee and Bareinboim (2018).

Sets of nodes are held as the bits of an integer, numbered so that children come before parents.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Literal

import networkx as nx

from .._core.errors import InputError, unknown_name
from .._core.plain import whole_number
from . import _limits
from ._graph import CausalGraph
from ._models import Model, graph_of, reward_node
from ._names import Names, known_nodes
from ._paths import with_ancestors

Kind = Literal["pomis", "mis"]
KINDS = {"pomis": "possibly-optimal", "mis": "minimal"}
_REWARD = 1


def intervention_sets(
    graph: Model,
    *,
    reward: str | tuple[str, object],
    kind: Kind = "pomis",
    settable: Names | None = None,
    limit: int = _limits.INTERVENTION_SETS,
) -> list[set[str]]:
    """The sets of nodes that are worth setting, judged from the graph alone.

    A set is *minimal* if each of its nodes still reaches the reward once all are set. It is
    *possibly optimal* if some probabilities make it better than every other minimal set, so the
    best action of all is always found on one of these. The empty set stands for observing.

    Args:
        graph: A `CausalGraph`, or a `Network`, whose probabilities are not used.
        reward: The reward's node, or a reward as `tabulate` takes it.
        kind: `"pomis"` for the possibly-optimal sets, or `"mis"` for the minimal ones.
        settable: The nodes that can be set. By default all but the reward and the hidden ones.
            The others are projected out, which can make new sets possibly optimal.
        limit: The most sets to list. There can be exponentially many, and more are refused.

    Returns:
        The sets, smallest first, and then in the order of the graph's nodes.

    Example:
        ```python
        graph = jaxcb.causal.CausalGraph.from_dagitty("dag { Z -> X -> Y; X <-> Y }")
        assert jaxcb.causal.intervention_sets(graph, reward="Y") == [{"Z"}, {"X"}]
        ```

    Reference:
        Lee and Bareinboim (2018, 2019).
    """
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    limit = whole_number("limit", limit, most=2**31)
    model = graph_of(graph)
    target = reward_node(model, reward)
    if settable is not None:
        settable = known_nodes(settable, dict.fromkeys(model.nodes), "settable")
    found = Projection(model, target, settable).listed(kind, limit)
    if found is None:
        raise InputError(
            f"there are over {limit:,} {KINDS[kind]} intervention sets: raise limit, or name fewer "
            "settable nodes"
        )
    return [set(each) for each in found]


class Projection:
    """The reward and its settable ancestors, joined as the other nodes join them."""

    def __init__(self, graph: CausalGraph, reward: str, settable: Collection[str] | None) -> None:
        if settable is None:
            settable = set(graph.nodes) - graph.hidden - {reward}
        if reward in settable:
            raise InputError(f"the reward {reward!r} cannot be one of the nodes that are set")
        dag = graph.to_networkx()
        relevant = with_ancestors(dag, [reward])
        kept = {reward, *settable} & relevant
        self._nodes = [node for node in nx.topological_sort(dag) if node in kept][::-1]
        self._bits = {node: 1 << place for place, node in enumerate(self._nodes)}
        self._places = {node: place for place, node in enumerate(graph.nodes)}
        behind = [with_ancestors(dag, dag.pred[node], stop=kept) for node in self._nodes]
        self._parents = [self._mask(each) for each in behind]
        # A node's territory takes in its children, and those with which it shares a cause.
        reached = dict.fromkeys(relevant, 0)
        for node, causes in zip(self._nodes, behind, strict=True):
            for cause in causes:
                reached[cause] |= self._bits[node]
        self._spread = [
            _union(reached[cause] for cause in (node, *(causes - kept)))
            for node, causes in zip(self._nodes, behind, strict=True)
        ]

    def listed(self, kind: str, limit: int) -> list[tuple[str, ...]] | None:
        """The sets of one kind, or None if there are more than `limit`."""
        masks = self._minimal() if kind == "mis" else self._possibly_optimal()
        found = [
            sorted((self._nodes[place] for place in _members(mask)), key=self._places.__getitem__)
            for mask in islice(masks, limit + 1)
        ]
        found.sort(key=lambda nodes: (len(nodes), [self._places[node] for node in nodes]))
        return None if len(found) > limit else [tuple(nodes) for nodes in found]

    def is_possibly_optimal(self, nodes: Collection[str]) -> bool:
        cut = self._mask(nodes)
        return cut.bit_count() == len(nodes) and self._territory(cut)[1] == cut

    def effective(self, nodes: Collection[str]) -> list[str]:
        """Those of `nodes` that still reach the reward once all of them are set."""
        ancestors = self._ancestors(self._mask(nodes))
        return [node for node in nodes if self._bits.get(node, 0) & ancestors]

    def _mask(self, nodes: Iterable[str]) -> int:
        return _union(self._bits.get(node, 0) for node in nodes)

    def _ancestors(self, cut: int) -> int:
        return _closure(self._parents, ~cut)

    def _territory(self, cut: int) -> tuple[int, int]:
        """The reward's territory once `cut` is set, and its border."""
        free = self._ancestors(cut) & ~cut
        territory = _closure(self._spread, free) & free
        parents = _union(self._parents[place] for place in _members(territory))
        return territory, parents & ~territory

    def _minimal(self) -> Iterator[int]:
        """Nodes are added from the reward outwards, so that none can cut off an earlier one."""
        pending = [0]
        yield 0
        while pending:
            cut = pending.pop()
            for place in _members(self._ancestors(cut) & ~_REWARD):
                if place >= cut.bit_length():
                    pending.append(cut | 1 << place)
                    yield pending[-1]

    def _possibly_optimal(self) -> Iterator[int]:
        pending = [self._territory(0)]
        seen = {pending[0][1]}
        yield from seen
        while pending:
            territory, cut = pending.pop()
            for place in _members(territory & ~_REWARD):
                _, border = step = self._territory(cut | 1 << place)
                if border not in seen:
                    seen.add(border)
                    pending.append(step)
                    yield border


def _closure(steps: list[int], passable: int) -> int:
    """All that the reward reaches, stepping on only from the nodes in `passable`."""
    found = new = _REWARD
    while new:
        new = _union(steps[place] for place in _members(new & passable)) & ~found
        found |= new
    return found


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _union(masks: Iterable[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total
