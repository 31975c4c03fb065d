"""Exact interventional laws, by variable elimination on the network with edges cut.

The order of elimination is chosen here, from the graph alone, so that its cost is known before
any table is made. opt_einsum then carries out each step. Its own greedy order takes up to a hundred
times the work on the Munin network.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import opt_einsum
from numpy.typing import NDArray

from .._core.errors import InputError
from . import _limits
from ._actions import Intervention
from ._network import Network
from ._other_tables import namespace
from ._paths import with_ancestors

# Axes are named by nodes, and by these two, which no node's name can equal.
_ACTION, _REWARD = 0, 1
Axis = str | int
Factor = tuple[NDArray[np.float64], tuple[Axis, ...]]

_BATCH_ENTRIES = 2**22  # actions are contracted together until a step spans this much
_CHEAP_ENTRIES = 2**18  # under this, looking for a better order costs more than it saves
_MOST_NEIGHBOURS = _limits.STEP_ENTRIES.bit_length()


@dataclass(frozen=True)
class _Plan:
    order: tuple[Axis, ...]
    largest_step: int
    entries: int


def joint_laws(
    network: Network,
    interventions: Sequence[Intervention],
    context: Sequence[str],
    reward: str,
    reward_indicator: NDArray[np.float64],
    tables: Mapping[str, Any],
) -> Any:
    """P(context, reward value | do(intervention)), as `[A, Z, K]`.

    `reward_indicator[state, k]` is 1 where that state of the reward node pays the k-th value.
    `tables` are the nodes' own, or others of their shapes, which JAX may be tracing.
    """
    groups = defaultdict(list)
    for action, intervention in enumerate(interventions):
        groups[tuple(sorted(intervention))].append(action)

    query = _Query(network, context, reward, reward_indicator, tables)
    plans, entries = {}, 0
    for cut_nodes, actions in groups.items():
        plans[cut_nodes] = query.plan(cut_nodes)
        entries += plans[cut_nodes].entries * len(actions)
        advice = "Use fewer actions, or a smaller context."
        _limits.check_size("entries to contract", entries, _limits.CONTRACTION_ENTRIES, advice)

    contexts = math.prod(query.sizes[node] for node in context)
    laws = []
    for cut_nodes, actions in groups.items():
        plan = plans[cut_nodes]
        width = max(1, _BATCH_ENTRIES // plan.largest_step)
        for start in range(0, len(actions), width):
            batch = actions[start : start + width]
            factors = query.factors([interventions[action] for action in batch])
            law = _eliminate(factors, plan.order, (_ACTION, *query.kept))
            laws.append(law.reshape(len(batch), contexts, reward_indicator.shape[1]))
    return namespace(*laws).concatenate(laws)[np.argsort(np.concatenate(list(groups.values())))]


class _Query:
    """The factors of one question. Axes of length 1 are left out: einsum has only 52 letters."""

    def __init__(
        self,
        network: Network,
        context: Sequence[str],
        reward: str,
        indicator: NDArray[np.float64],
        tables: Mapping[str, Any],
    ) -> None:
        self.tables = tables
        self.network, self.reward, self.indicator = network, reward, indicator
        self.dag = network.graph.to_networkx()
        self.targets = (*context, reward)
        self.sizes: dict[Axis, int] = {node: len(network.states(node)) for node in network.nodes}
        self.sizes[_REWARD] = indicator.shape[1]
        self.kept = self.scope((*context, _REWARD))

    def scope(self, axes: Sequence[Axis], without: Sequence[str] = ()) -> tuple[Axis, ...]:
        return tuple(axis for axis in axes if self.sizes[axis] > 1 and axis not in without)

    def families(self, cut_nodes: Sequence[str]) -> list[tuple[str, ...]]:
        """(*parents, node) for each table that matters. The others sum to 1."""
        needed = with_ancestors(self.dag, self.targets, stop=cut_nodes).difference(cut_nodes)
        return [(*self.network.parents(node), node) for node in sorted(needed)]

    def plan(self, cut_nodes: Sequence[str]) -> _Plan:
        scopes = [self.scope(family, cut_nodes) for family in self.families(cut_nodes)]
        scopes += [self.scope((self.reward, _REWARD)), self.kept]
        plans = []
        for score in (_step_size, _fill_in, _weighted_fill_in):
            if plan := _greedy_plan(scopes, self.kept, self.sizes, score):
                plans.append(plan)
                if plan.entries <= _CHEAP_ENTRIES:
                    break
        if not plans:
            raise InputError(
                "exact inference for this context and reward would need a table of over "
                f"{_limits.STEP_ENTRIES:,} entries, which is the limit. Use a smaller context."
            )
        return min(plans, key=lambda plan: plan.entries)

    def factors(self, interventions: Sequence[Intervention]) -> list[Factor]:
        """The factors for actions that all set the same nodes."""
        cut_nodes = tuple(interventions[0])
        settings = {}
        for node in cut_nodes:
            places = {state: place for place, state in enumerate(self.network.states(node))}
            settings[node] = np.array([places[each[node]] for each in interventions])
        factors = [
            (np.ones(len(interventions)), (_ACTION,)),
            self.factor(self.indicator, (self.reward, _REWARD), by_action=False),
        ]
        for node in dict.fromkeys(self.targets):
            if node in settings:
                one_hot = settings[node][:, None] == np.arange(self.sizes[node])
                factors.append(self.factor(one_hot.astype(np.float64), (node,), by_action=True))
        for family in self.families(cut_nodes):
            table = self.tables[family[-1]]
            fixed = [place for place, node in enumerate(family) if node in settings]
            if fixed:
                table = namespace(table).moveaxis(table, fixed, list(range(len(fixed))))
                table = table[tuple(settings[family[place]] for place in fixed)]
            free = [node for node in family if node not in settings]
            factors.append(self.factor(table, free, by_action=bool(fixed)))
        return factors

    def factor(self, table: NDArray[np.float64], axes: Sequence[Axis], by_action: bool) -> Factor:
        scope = self.scope(axes)
        shape = [self.sizes[axis] for axis in scope]
        if by_action:
            return table.reshape(-1, *shape), (_ACTION, *scope)
        return table.reshape(shape), scope


Neighbours = dict[Axis, set[Axis]]
Score = Callable[[Axis, Neighbours, dict[Axis, int]], int]


def _step_size(axis: Axis, neighbours: Neighbours, sizes: dict[Axis, int]) -> int:
    return sizes[axis] * math.prod(sizes[other] for other in neighbours[axis])


def _fill_in(axis: Axis, neighbours: Neighbours, sizes: dict[Axis, int]) -> int:
    return sum(b not in neighbours[a] for a, b in combinations(neighbours[axis], 2))


def _weighted_fill_in(axis: Axis, neighbours: Neighbours, sizes: dict[Axis, int]) -> int:
    pairs = combinations(neighbours[axis], 2)
    return sum(sizes[a] * sizes[b] for a, b in pairs if b not in neighbours[a])


def _greedy_plan(
    scopes: Sequence[Sequence[Axis]], kept: Sequence[Axis], sizes: dict[Axis, int], score: Score
) -> _Plan | None:
    """Always eliminates the axis of least score. None if a step would be over the limit."""
    neighbours: Neighbours = defaultdict(set)
    for scope in scopes:
        for axis in scope:
            neighbours[axis].update(other for other in scope if other != axis)
    pending = set(neighbours).difference(kept)
    ranks: dict[Axis, tuple[int, int, Axis]] = {}
    heap: list[tuple[int, int, Axis]] = []

    def rank(axes: set[Axis]) -> None:
        for axis in axes & pending:
            ranks.pop(axis, None)
            if len(neighbours[axis]) < _MOST_NEIGHBOURS:
                size = _step_size(axis, neighbours, sizes)
                if size <= _limits.STEP_ENTRIES:
                    ranks[axis] = (score(axis, neighbours, sizes), size, axis)
                    heapq.heappush(heap, ranks[axis])

    rank(pending)
    order, steps = [], [math.prod(sizes[axis] for axis in kept)]
    while heap:
        _, size, axis = entry = heapq.heappop(heap)
        if ranks.get(axis) != entry:
            continue
        del ranks[axis]
        pending.remove(axis)
        order.append(axis)
        steps.append(size)
        around = neighbours.pop(axis)
        for other in around:
            neighbours[other] |= around
            neighbours[other] -= {axis, other}
        rank(around)
    return None if pending else _Plan(tuple(order), max(steps), sum(steps))


def _eliminate(
    factors: list[Factor], order: Sequence[Axis], kept: tuple[Axis, ...]
) -> NDArray[np.float64]:
    turn = {axis: place for place, axis in enumerate(order)}
    buckets = defaultdict(list)

    def file(factor: Factor) -> None:
        first = min((turn[axis] for axis in factor[1] if axis in turn), default=len(order))
        buckets[first].append(factor)

    for factor in factors:
        file(factor)
    for place, axis in enumerate(order):
        bucket = buckets.pop(place)
        rest = tuple(dict.fromkeys(each for _, axes in bucket for each in axes if each != axis))
        file((_contract(bucket, rest), rest))
    return _contract(buckets[len(order)], kept)


def _contract(factors: list[Factor], output: tuple[Axis, ...]) -> NDArray[np.float64]:
    axes = dict.fromkeys(axis for _, scope in factors for axis in scope)
    letters = {axis: opt_einsum.get_symbol(place) for place, axis in enumerate(axes)}
    inputs = ",".join("".join(letters[axis] for axis in scope) for _, scope in factors)
    equation = f"{inputs}->{''.join(letters[axis] for axis in output)}"
    tables = [table for table, _ in factors]
    xp = namespace(*tables)
    backend = xp.__name__.partition(".")[0]
    return xp.asarray(opt_einsum.contract(equation, *tables, optimize="greedy", backend=backend))
