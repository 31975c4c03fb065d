"""What the policies that are told no edges read of a task: what is set, and what is seen."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._core.contracts import Outcome, Task
from .._core.errors import InputError


def require_discrete_nodes(name: str, task: Task) -> None:
    model = task.model
    if model is None or model.interventions is None or model.node_sizes is None:
        raise InputError(
            f"{name} needs to be told which discrete nodes each action sets, and this environment "
            "does not say: use random-graph or from_network, or give it a told_model with "
            "interventions and node_sizes"
        )
    table = np.asarray(model.interventions)
    if not ((table >= -1) & (table == np.round(table))).all() or not (table >= 0).any():
        raise InputError(
            f"{name} needs interventions that hold the number of the state that is set, or -1 for "
            "a node that is left alone, and some action must set a node"
        )


def settings_of(task: Task) -> Array:
    """`[A, N]` int32, the state to which each action sets each node, or -1."""
    return jnp.asarray(task.interventions).astype(jnp.int32)


def seen_values(task: Task, outcome: Outcome) -> Array:
    """The state of each of the context's nodes, as int32."""
    values, nodes = jnp.asarray(task.node_values(outcome.context)), len(task.model.node_sizes)
    if values.shape != (nodes,):
        raise InputError(
            f"node_values must give a state for each of the {nodes} nodes of node_sizes, got "
            f"shape {values.shape}"
        )
    return values.astype(jnp.int32)


def only_among(candidates: Array, index: Array, task: Task) -> Array:
    """`index`, with the other actions last. Once a candidate is retired, all are candidates."""
    if task.retired is not None:
        candidates = candidates | (candidates & task.retired).any()
    return jnp.where(candidates, index, -jnp.inf)
