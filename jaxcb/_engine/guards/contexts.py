"""Refusing a policy that takes a context for an array of nodes where it is one number.

Unless it is asked for, the form of a network's context goes by the network's size. A rule that was
written for the array would broadcast over the number in silence.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._backends.program import flatten
from ..._blocks.threefry import any_key
from ..._core.contracts import Outcome, Policy, Task
from ..._core.errors import InputError
from ..._core.jaxprs import reached_outputs
from ..._core.no_table import NoTable
from ..._core.pytree import unchecked_replace
from ..freshness import fresh_trace

_DECODES = {"and", "div", "rem", "shift_right_arithmetic", "shift_right_logical"}


class _EitherForm(Task):
    """A task that does not say which form its contexts have, and that reads them in either."""

    @property
    def has_table(self) -> bool:
        raise LookupError

    def __post_init__(self) -> None:
        pass

    def node_values(self, context: Array) -> Array:
        return jnp.zeros(len(self.model.node_sizes), jnp.int32)

    def log_likelihood(self, context: Array) -> Array:
        return jnp.zeros(self.actions)


def require_known_form(policy: Policy, task: Task) -> None:
    """For one policy of a user's, and one instance's task."""
    if getattr(task.model, "form_was_asked", True) or (nodes := len(task.model.node_sizes)) < 2:
        return
    rows = NoTable(np.zeros(task.actions, task.dtype), "")
    vague = _EitherForm(rows, task.horizon, task.reward_range, task.model)
    try:
        closed, _ = fresh_trace(_learned, np.zeros(nodes, np.int32), policy, vague)
    except Exception:
        # It asks for the table, or cannot take an array: either way it knows the form.
        return
    is_context = [place == 0 for place in range(len(closed.in_avals))]
    if any(reached_outputs(closed, is_context)) and not _reads_a_number(policy, task):
        raise InputError(
            f"{type(policy).__name__} could take a context for an array of {nodes} nodes, but this "
            f"network is small enough for it to be one number, below {task.contexts}. Read it with "
            "task.node_values(context), or ask the environment for a form: sampled=True gives the "
            "array, and sampled=False the number"
        )


def asks_for_table(policy: Policy, task: Task) -> bool:
    """For one policy, and one instance's task."""
    rows = NoTable(np.zeros(task.actions, task.dtype), "")
    try:
        fresh_trace(_learned, np.int32(0), policy, unchecked_replace(task, marginals=rows))
    except Exception:
        return True
    return False


def _learned(context: Array, policy: Policy, task: Task) -> object:
    state = jax.tree.map(jnp.asarray, policy.init(task))
    choice = policy.act(state, task, jnp.int32(0), any_key())
    return policy.update(state, task, choice, Outcome(context, jnp.zeros((), float)))


def _reads_a_number(policy: Policy, task: Task) -> bool:
    """Whether it decodes the context, or sets it against a table with a place for each."""
    try:
        program = flatten(fresh_trace(_learned, np.int32(0), policy, task)[0])
    except (IndexError, TypeError):
        return False
    derived = {program.inputs[0]}
    for name, equation, inputs, outputs, _ in program.operations:
        if derived.isdisjoint(inputs):
            continue
        sizes = {size for each in equation.invars for size in each.aval.shape}
        is_whole = any(jnp.issubdtype(each.aval.dtype, jnp.integer) for each in equation.outvars)
        if task.contexts in sizes or (name in _DECODES and is_whole and inputs[0] in derived):
            return True
        derived.update(outputs if is_whole else ())
    return False
