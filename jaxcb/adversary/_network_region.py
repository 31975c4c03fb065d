"""From a point to the probabilities of a Bayesian network, and from those to a bandit."""

import dataclasses
import functools
import math
from typing import Any

import jax
import networkx as nx
import numpy as np

from .. import causal
from .._core import checks
from .._core.errors import InputError
from .._core.executables import Jitted
from .._core.no_table import has_table
from .._core.pytree import field, is_traced
from ..causal._names import known_nodes
from ..causal._other_tables import with_tables
from ..environments._networks import from_network
from ..environments._tabular import TabularEnvironment
from ._region import ROUNDING, Region, between, in_blocks, listed_law, summing_to_one


@dataclasses.dataclass(frozen=True, eq=False)
class _Bandit:
    """A network and its question. `laws` compiles once for each of these."""

    network: causal.Network
    question: dict[str, Any]
    given: TabularEnvironment
    reward_values: np.ndarray

    def laws(self, tables: dict[str, Any]) -> tuple[Any, Any]:
        with jax.default_matmul_precision("highest"):
            bandit = causal.tabulate(self.network, tables=tables, **self.question)
        return bandit.marginals, bandit.reward_probabilities

    @functools.cached_property
    def many_laws(self) -> Any:
        return Jitted(jax.vmap(self.laws))


class NetworkRegion(Region):
    """Limits on each probability of the nodes that are searched, by node."""

    least: Any
    most: Any
    bandit: Any = field(static=True)

    @property
    def size(self) -> int:
        return sum(table.size for table in self.least.values())

    def environment(self, points: Any) -> TabularEnvironment:
        bandit, tables = self.bandit, self._tables(points)
        if is_traced(points):
            laws = (bandit.laws if points.ndim == 1 else bandit.many_laws)(tables)
        elif points.ndim == 1:
            limits = bandit.given.reward_range
            return from_network(self.parameters(points), reward_range=limits, **bandit.question)
        else:
            laws = [each.astype(np.float64) for each in in_blocks(bandit.many_laws, tables)]
        marginals, chances = (each / each.sum(-1, keepdims=True) for each in laws)
        values = bandit.reward_values.astype(chances.dtype)
        means, law = (chances * values).sum(-1).clip(values[0], values[-1]), bandit.given.rewards
        if law.fixes_means:
            law = listed_law(values, chances, *bandit.given.reward_range)
        structure = bandit.given.told_structure
        labels = bandit.given.action_labels, bandit.given.context_labels
        return TabularEnvironment(marginals, means, law, None, *labels, told_structure=structure)

    def parameters(self, point: np.ndarray) -> causal.Network:
        return with_tables(self.bandit.network, self._tables(point))

    def _tables(self, points: Any) -> dict[str, Any]:
        tables, start = {}, 0
        # JAX sorts a dict's keys.
        for node in sorted(self.least):
            limits = self.least[node], self.most[node]
            part = points[..., start : (start := start + limits[0].size)]
            wanted = between(*limits, part.reshape(*points.shape[:-1], *limits[0].shape))
            tables[node] = summing_to_one(wanted, *limits)
        return tables


def network_region(
    network: causal.Network,
    question: dict[str, Any],
    reward_range: Any,
    floor: float,
    radius: float | None,
    vary: Any,
) -> NetworkRegion:
    given = from_network(network, reward_range=reward_range, **question)
    if not has_table(given):
        raise InputError("the search needs contexts that can be listed: use fewer context nodes")
    floor = checks.one_number("min_probability", floor, 0, 1)
    reach = math.inf if radius is None else checks.one_number("radius", radius, 0)
    nodes = network.nodes if vary is None else known_nodes(vary, network.nodes, "vary")
    limits = {node: _limits(node, network.table(node), floor, reach) for node in nodes}
    tables = causal.tabulate(network, **question)
    searched = _influential(network, tables.interventions, question).intersection(nodes)
    if not searched:
        raise InputError(
            f"vary must name a node whose table affects the context or the reward, got {vary!r}"
        )
    # The other nodes change nothing, so they only move as far as the limits require.
    idle = {
        node: summing_to_one(network.table(node).clip(*limits[node]), *limits[node])
        for node in set(nodes) - searched
    }
    least, most = ({node: limits[node][end] for node in searched} for end in (0, 1))
    bandit = _Bandit(with_tables(network, idle), question, given, tables.reward_values)
    return NetworkRegion(least, most, bandit)


def _limits(node: str, table: np.ndarray, floor: float, radius: float) -> tuple[Any, Any]:
    states = table.shape[-1]
    if floor * states > 1 + ROUNDING:
        raise InputError(
            f"min_probability={floor:g} contradicts the {states} states of {node!r}: a row could "
            f"not sum to 1; it must be at most {1 / states:.4g}"
        )
    least = np.maximum(table - radius, floor)
    most = np.minimum(table + radius, 1 - (least.sum(-1, keepdims=True) - least))
    if (least > most + ROUNDING).any():
        raise InputError(
            f"min_probability={floor:g} contradicts radius={radius:g}: the table of {node!r} has "
            f"a row that cannot meet both. Its least probability is {table.min():.3g}. Leave it "
            "out of vary, or loosen a limit"
        )
    return least, np.maximum(most, least)


def _influential(network: causal.Network, actions: Any, question: dict[str, Any]) -> set[str]:
    """The nodes whose tables bear on the context or the reward under some action."""
    dag, found = network.graph.to_networkx(), set()
    targets = {*question["context"], str(question["reward"][0])}
    for cut in {frozenset(action) for action in actions}:
        rest = dag.subgraph(set(dag) - cut)
        for target in targets - cut:
            found |= {target, *nx.ancestors(rest, target)}
    return found
