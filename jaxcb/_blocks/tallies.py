"""What several policies do with a tally."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from .._core.contracts import Task
from .._core.pytree import unchecked_replace
from .indices import best_action
from .tally import Tally


def tally_of_size(task: Task, size: int) -> Tally:
    """An empty tally whose `add` takes the number of an entry in place of an action."""
    return Tally.by_action(unchecked_replace(task, marginals=jnp.ones((size, 1))))


def best_tried(count: Array, mean: Array, task: Task) -> Array:
    """The action with the greatest mean, among those that have been observed."""
    return best_action(jnp.where(count > 0, mean, -jnp.inf), task)


def untried_first(index: Array, count: Array, margin: Any) -> Array:
    """`index`, with untried actions `margin` above the rest: finite, so that it can be smoothed."""
    untried = jnp.maximum(1 - count.astype(index.dtype), 0)
    return index + untried * (index.max() + margin - index)


def origin(task: Task) -> Array:
    """The least reward, or 0 if there is no least."""
    low = task.reward_range[0]
    return jnp.where(jnp.isfinite(low), low, 0)
