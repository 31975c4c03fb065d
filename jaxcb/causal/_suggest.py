"""Finds the context with the fewest values that the graph guarantees to be benign.

A least separator lies among the ancestors of the regime nodes and the reward, where d-separation
is plain separation in the moral graph. So it is a minimum vertex cut, weighted by log size.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import networkx as nx

from .._core.errors import InputError
from ._actions import ActionSet, Combine, Intervene
from ._graph import observed_nodes
from ._models import Model, graph_of, reward_node
from ._names import Names, brief, known_name
from ._network import Network
from ._paths import with_ancestors
from ._regimes import with_regime_nodes
from ._tables import Reward

_LOG_SCALE = 2**44
_LARGEST_TRIAL_DIVISOR = 1000


@dataclass(frozen=True)
class Suggestion:
    """The smallest benign context. It is true in an `if` when there is one, even an empty one.

    Attributes:
        context: Its nodes. `()` if the empty context will do, and None if no context will.
        size: Its number of values, or None.
    """

    context: tuple[str, ...] | None
    size: int | None

    def __bool__(self) -> bool:
        return self.context is not None

    def __str__(self) -> str:
        if self.context is None:
            return "The graph guarantees no benign context among the observable nodes."
        if not self.context:
            return "The empty context will do: every action has the same law of reward."
        return f"The smallest benign context is {{{', '.join(self.context)}}} ({self.size} values)."


def suggest_context(
    model: Model,
    *,
    intervene: Intervene,
    reward: str | Reward,
    include_null: bool = True,
    combine: Combine = "single",
    observable: Names | None = None,
    sizes: Mapping[str, int] | None = None,
) -> Suggestion:
    """The context with the fewest values that the graph guarantees to be benign.

    Ties go to the fewest action nodes, then the fewest nodes, then the nodes nearest the reward.

    Args:
        model, intervene, reward, include_null, combine: As in `verdict`.
        observable: The nodes to choose from; by default all that are not hidden. The reward's
            node is never chosen.
        sizes: For a `CausalGraph`, each node's number of states, where it is not 2.

    Example:
        ```python
        asia = jaxcb.causal.make_problem("asia").network
        print(jaxcb.causal.suggest_context(asia, intervene=["smoke", "tub"], reward="dysp").context)
        ```
    """
    graph = graph_of(model)
    actions = ActionSet(model, intervene, include_null, combine, reward)
    target = reward_node(graph, reward)
    counts = _state_counts(model, sizes)
    if observable is None:
        observable = [node for node in graph.nodes if node not in graph.hidden]
    candidates = set(observed_nodes(graph, observable, "observable")) - {target}

    dag, regimes = with_regime_nodes(graph, actions)
    step = len(dag) + 1
    costs = {
        node: (_integer_log(counts[node]) * step + (node in actions.nodes)) * step + 1
        for node in candidates
    }
    chosen = _cheapest_separator(dag, regimes, target, costs)
    if chosen is None:
        return Suggestion(None, None)
    context = tuple(node for node in graph.nodes if node in chosen)
    return Suggestion(context, math.prod(counts[node] for node in context))


def _cheapest_separator(
    dag: nx.DiGraph, sources: list[str], target: str, costs: Mapping[str, int]
) -> set[str] | None:
    relevant = with_ancestors(dag, [*sources, target])
    # Each node is an edge from its "in" to its "out"; an edge with no capacity cannot be cut.
    # A hub for each family joins its members, as moralising would.
    flow = nx.DiGraph()
    flow.add_node("source")
    flow.add_edges_from(("source", (node, "in")) for node in sources)
    for node in relevant:
        capacity = {"capacity": costs[node]} if node in costs else {}
        flow.add_edge((node, "in"), (node, "out"), **capacity)
        for member in (node, *dag.pred[node]):
            flow.add_edge((member, "out"), (node, "family"))
            flow.add_edge((node, "family"), (member, "in"))
    try:
        _, (near, far) = nx.minimum_cut(flow, "source", (target, "in"))
    except nx.NetworkXUnbounded:
        return None
    return {node for node in relevant if (node, "in") in near and (node, "out") in far}


def _integer_log(size: int) -> int:
    """A scaled logarithm, summed over prime factors so that equal products tie exactly."""
    total = 0
    for divisor in range(2, min(size, _LARGEST_TRIAL_DIVISOR) + 1):
        while size % divisor == 0:
            size //= divisor
            total += round(math.log(divisor) * _LOG_SCALE)
    return total + round(math.log(size) * _LOG_SCALE)


def _state_counts(model: Model, sizes: Mapping[str, int] | None) -> dict[str, int]:
    if isinstance(model, Network):
        if sizes is not None:
            raise InputError("sizes: a Network has its own; give sizes only with a CausalGraph")
        return {node: len(model.states(node)) for node in model.nodes}
    if not isinstance(sizes, Mapping | None):
        raise InputError(f"sizes: expected a mapping from node to size, got {brief(sizes)}")
    counts = dict.fromkeys(model.nodes, 2)
    for node, size in (sizes or {}).items():
        if not isinstance(size, Integral) or isinstance(size, bool) or size < 1:
            raise InputError(f"sizes: expected a positive integer for {node!r}, got {brief(size)}")
        counts[known_name(node, counts, "sizes")] = int(size)
    return counts
