"""Checks on the form of what a policy or an environment hands back within a run."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .contracts import Environment, Outcome, Task
from .errors import InputError
from .pytree import structure


def as_arrays(owner: Any, state: Any, what: str = "init must give") -> Any:
    for leaf in jax.tree.leaves(state):
        if not isinstance(leaf, int | float) and not hasattr(leaf, "dtype"):
            raise InputError(
                f"{type(owner).__name__}.{what} a pytree of arrays, such as a NamedTuple "
                f"or a dict of them, but it holds a {type(leaf).__name__}"
            )
    return jax.tree.map(jnp.asarray, state)


def is_below(number: Array, limit: int) -> Array:
    return (number >= 0) & (number < limit)


def scalar(owner: Any, method: str, name: str, value: Any, dtype: Any) -> Array:
    array = None if value is None else jnp.asarray(value)
    needs_integer = dtype == jnp.int32
    if array is None or array.shape or (needs_integer and array.dtype.kind not in "iub"):
        found = "none" if array is None else f"{array.dtype} of shape {array.shape}"
        kind = "an integer" if needs_integer else "a real"
        raise InputError(
            f"{type(owner).__name__}.{method} must give {kind} scalar as its {name}, got {found}"
        )
    return array.astype(dtype)


def same_types(owner: Any, method: str, new: Any, old: Any) -> Any:
    """`new`, checked against `old`, since a loop's state cannot change its form."""
    complaint = f"{type(owner).__name__}.{method} must keep the form of the state that init gave"
    if (after := structure(new)) != (before := structure(old)):
        raise InputError(f"{complaint}, but {before} became {after}")

    def checked(path: Any, leaf: Any, earlier: Array) -> Array:
        leaf = jnp.asarray(leaf)
        is_float = jnp.issubdtype(earlier.dtype, jnp.floating)
        is_integer = all(jnp.issubdtype(each.dtype, jnp.integer) for each in (leaf, earlier))
        # Only the casts that x64 mode and Python's own numbers call for.
        can_cast = (is_float or is_integer) and earlier.dtype.itemsize >= 4
        if leaf.shape != earlier.shape or not (leaf.dtype == earlier.dtype or can_cast):
            raise InputError(
                f"{complaint}, but state{jax.tree_util.keystr(path)} went from {earlier.dtype}"
                f"{list(earlier.shape)} to {leaf.dtype}{list(leaf.shape)}"
            )
        return leaf if leaf.dtype == earlier.dtype else leaf.astype(earlier.dtype)

    return jax.tree.map_with_path(checked, new, old)


def checked_context(env: Environment, task: Task, context: Any) -> Any:
    if task.has_table:
        return scalar(env, "step", "context", context, jnp.int32)
    arrays = as_arrays(env, context, "step must give as its context")
    # A Python number would be weakly typed, which a loop's state cannot stay.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), arrays)


def is_in_range(task: Task, reward: Array) -> Array:
    low, high = task.reward_range
    ends = jnp.abs(jnp.stack([low, high]))
    rounding = 1e-5 * jnp.where(jnp.isfinite(ends), ends, 1).max()
    return (reward >= low - rounding) & (reward <= high + rounding)


def is_possible_outcome(task: Task, outcome: Outcome) -> Array:
    """A context with no table may hold anything, such as NaN for a value that is missing."""
    is_finite = jnp.isfinite(outcome.reward)
    return is_below(outcome.context, task.contexts) & is_finite if task.has_table else is_finite
