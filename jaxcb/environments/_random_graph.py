"""Seeded random discrete graphs, in which the learner sees every node and is told no edge."""

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from .._core.stacks import stack
from .._core.task import CausalModel
from ._random import instance_numbers, instance_uniforms, on_simplex
from ._sampled_network import SampledNetwork, exact_means
from ._sampler import Room, Sampler

if TYPE_CHECKING:
    from ..causal import Network

_STREAM = 2
_MOST_NODES, _MOST_VALUES, _MOST_ENTRIES = 200, 100, 10**6


def random_graph(
    *,
    nodes: int = 8,
    values: int = 2,
    parents: int = 1,
    set_nodes: int | None = None,
    edge_chance: float | None = None,
    most_parents: int = 3,
    seed: Any = 0,
    instances: Any = None,
) -> SampledNetwork:
    """A random graph with random tables for each instance. The learner is told no edges.

    The nodes are put in a random order, and each pair may have an edge from the earlier. Each row
    of a table is uniform on the simplex, and the reward is 0 or 1. The context is an array of
    every node's value. Actions are listed by their set of nodes, and then by their values.

    Args:
        nodes: How many, besides the reward.
        values: How many each node has.
        parents: The reward's, which are drawn at random among the nodes.
        set_nodes: Each action sets exactly so many. By default 2, or 1 if there is one node.
        edge_chance: Of each edge. By default `2 / nodes`.
        most_parents: A node that draws more keeps a random few.
        seed: A whole number or a JAX key.
        instances: A count, or the numbers of those wanted. Each depends on the seed and its number.
    """
    from ..causal._actions import action_label

    nodes = checks.whole_number("nodes", nodes, most=_MOST_NODES)
    values = checks.whole_number("values", values, 2, _MOST_VALUES)
    parents = checks.whole_number("parents", parents, most=nodes)
    size = (
        min(2, nodes)
        if set_nodes is None
        else checks.whole_number("set_nodes", set_nodes, 1, nodes)
    )
    chance = min(1, 2 / nodes) if edge_chance is None else edge_chance
    chance = checks.one_number("edge_chance", chance, 0, 1)
    most_parents = min(checks.whole_number("most_parents", most_parents, 0), nodes - 1)
    actions = math.comb(nodes, size) * values**size
    checks.table_size(actions, 1)
    per_node, for_reward = values ** (most_parents + 1), values**parents
    if (entries := nodes * per_node + 2 * for_reward) > _MOST_ENTRIES:
        raise InputError(
            f"a graph's tables could take over {_MOST_ENTRIES:,} entries: lower values, parents or "
            "most_parents"
        )
    numbers = instance_numbers(instances, entries + actions * nodes)
    lengths = [nodes, nodes, nodes * nodes, nodes * per_node, for_reward]
    draws = np.asarray(instance_uniforms(seed, _STREAM, numbers, (sum(lengths),)))

    names = tuple(f"X{node + 1}" for node in range(nodes))
    settings = [
        dict(zip(chosen, states, strict=True))
        for chosen in itertools.combinations(names, size)
        for states in itertools.product(range(values), repeat=size)
    ]
    table = [[setting.get(name, -1) for name in names] for setting in settings]
    told = CausalModel(
        nodes=names, interventions=np.array(table, np.int8), node_sizes=(values,) * nodes
    )
    labels = tuple(action_label({n: str(x) for n, x in one.items()}) for one in settings)
    room, payments = Room(nodes + 1, entries, size, values), np.array([0.0, 1.0])

    def instance(own: np.ndarray) -> SampledNetwork:
        parts = np.split(own, np.cumsum(lengths)[:-1])
        network = _network(names, values, parents, chance, most_parents, parts)
        sampler = Sampler.of(network, [*names, "Y"], settings).in_turn(room)
        means = exact_means(network, "Y", payments, settings)
        return SampledNetwork(sampler, told, payments, means, (0.0, 1.0), labels)

    if not numbers.ndim:
        return instance(draws)
    batch = stack([instance(own) for own in draws.reshape(numbers.size, -1)])
    return batch[np.arange(numbers.size).reshape(numbers.shape)]


def _network(
    names: tuple[str, ...],
    values: int,
    parents: int,
    chance: float,
    most_parents: int,
    uniforms: list[np.ndarray],
) -> "Network":
    from ..causal import Network, Node

    ranks, for_parents, for_edges, for_tables, for_reward = uniforms
    listed = []
    for name, rank, edges, entries in zip(
        names,
        ranks,
        for_edges.reshape(len(names), -1),
        for_tables.reshape(len(names), -1),
        strict=True,
    ):
        drawn = np.flatnonzero((ranks < rank) & (edges < chance))
        own = sorted(drawn[np.argsort(edges[drawn])][:most_parents])
        table = on_simplex(entries[: values ** (len(own) + 1)].reshape((values,) * (len(own) + 1)))
        listed.append(Node(name, range(values), table, parents=[names[each] for each in own]))
    causes = [names[each] for each in sorted(np.argsort(for_parents)[:parents])]
    table = np.stack([1 - for_reward, for_reward], -1).reshape(*(values,) * parents, 2)
    return Network([*listed, Node("Y", (0, 1), table, parents=causes)])
