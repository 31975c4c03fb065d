"""Networks for the policies that are told no edges."""

import json

import numpy as np

import jaxcb
from jaxcb.causal import Network, Node


def reference(shared):
    return json.loads((shared / "reference" / "unknown-graph.json").read_text())


def seeing_all(network, **options):
    nodes = [node for node in network.nodes if node != "Y"]
    options = {"intervene": sorted(nodes), "context": sorted(nodes)} | options
    return jaxcb.from_network(network, reward=("Y", 1), **options)


def numbered(parents, tables, **options):
    """The last node is the reward."""
    names = [*(f"X{number:02}" for number in range(len(parents) - 1)), "Y"]
    nodes = [
        Node(name, range(table.shape[-1]), table, parents=[names[each] for each in own])
        for name, own, table in zip(names, parents, tables, strict=True)
    ]
    return seeing_all(Network(nodes), **options)


def coin(chances):
    return np.stack([1 - np.array(chances), chances], -1)


def uneven(payouts=((0.1, 0.5), (0.3, 0.2), (0.55, 0.95)), **options):
    """X00 -> X01 -> X02, and X03 -> X04. The reward's parents are X01, of three values, and X03."""
    tables = [coin(0.5), np.array([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]), coin([0.1, 0.5, 0.9])]
    tables += [coin(0.4), coin([0.2, 0.8]), coin(payouts)]
    return numbered([[], [0], [1], [], [3], [1, 3]], tables, **options)
