"""Regime nodes: a parent for each action node, which says whether and how it is being set."""

import networkx as nx

from .._core.errors import InputError
from ._actions import ActionSet
from ._graph import CausalGraph
from ._names import brief, known_name
from ._paths import cut, fresh_name


def with_regime_nodes(graph: CausalGraph, actions: ActionSet) -> tuple[nx.DiGraph, list[str]]:
    """The graph that holds under every action, and its regime nodes.

    A node that every action sets never hears from its parents, and one that every action sets
    alike is a constant.
    """
    dag = cut(graph.to_networkx(), into=actions.always_set, out_of=actions.constant)
    regimes = []
    for node in actions.nodes:
        if node not in actions.constant:
            regimes.append(fresh_name(f"do({node})", dag))
            dag.add_edge(regimes[-1], node)
    return dag, regimes


def reward_node(graph: CausalGraph, reward: object) -> str:
    """The node of a reward that is given as a node, or as `tabulate` takes it."""
    if isinstance(reward, tuple | list):
        if len(reward) != 2:
            raise InputError(f"reward: expected a node or (node, state), got {brief(reward)}")
        reward = reward[0]
    return known_name(reward, graph.nodes, "reward")
