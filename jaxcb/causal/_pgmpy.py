"""Converts a pgmpy model by its attributes alone, so that pgmpy is not a dependency."""

from typing import Any

import numpy as np

from .._core.errors import InputError
from ._names import Names, as_names
from ._network import LabelledRows, Network, Node


def from_pgmpy(model: Any, *, hidden: Names = ()) -> Network:
    """Copies a pgmpy `DiscreteBayesianNetwork`. Its latent nodes become hidden.

    Args:
        model: A model with a `TabularCPD` for each node.
        hidden: Further nodes that cannot be observed.
    """
    if not all(hasattr(model, name) for name in ("get_cpds", "nodes", "predecessors")):
        raise InputError(f"model: expected a pgmpy Bayesian network, got {type(model).__name__}")
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    for node in model.nodes():
        if not all(hasattr(cpds.get(node), name) for name in ("values", "state_names")):
            raise InputError(f"model: the node {node!r} has no TabularCPD")
    states = {str(node): as_names(cpds[node].state_names[node], "model") for node in model.nodes()}
    nodes = []
    for node in model.nodes():
        cpd = cpds[node]
        # `variables` is the order of the axes; `get_evidence()` is its reverse.
        parents = list(cpd.variables[1:])
        if set(parents) != set(model.predecessors(node)):
            raise InputError(
                f"model: the CPD of {node!r} is conditioned on {parents}, "
                f"but its parents are {list(model.predecessors(node))}"
            )
        values = np.moveaxis(np.asarray(cpd.values, dtype=np.float64), 0, -1)
        # A CPD may list a parent's states in another order than the parent's own CPD does.
        rows = LabelledRows(str(node), [str(parent) for parent in parents], states)
        for row in np.ndindex(values.shape[:-1]):
            label = [cpd.state_names[parent][i] for parent, i in zip(parents, row, strict=True)]
            rows.add(label, values[row])
        nodes.append(Node(node, states[str(node)], rows.finish(), parents=parents))
    latent = as_names(getattr(model, "latents", ()), "model")
    name = getattr(model, "name", "")
    return Network(nodes, hidden={*latent, *as_names(hidden, "hidden")}, name=name)
