"""From values by context to an index by action, and from an index to an action."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._core.errors import InputError
from .._core.task import Task
from .primitive import building_block

NO_ACTION, NO_KEY = -1, 2**31 - 1
_SEEN: contextvars.ContextVar[list[Array] | None] = contextvars.ContextVar("seen", default=None)
_MOST_CONTEXTS_UNROLLED = 32


def best_action(index: ArrayLike, task: Task | None = None) -> Array:
    """The action with the greatest index, or -1, which ends in an error, if any is NaN.

    Args:
        index: `[A]`, each action's score.
        task: Ties go by its order of preference, which is random unless the run has
            `ties="first"`. With no task they go to the first action. The actions that it has
            retired rank below the rest.

    Example:
        ```python
        task = jaxcb.Task([[1.0], [1.0]], horizon=10)
        assert jaxcb.best_action(jax.numpy.array([0.2, 0.7]), task) == 1
        ```
    """
    index = jnp.ravel(index)
    if task is not None and len(index) != task.actions:
        raise InputError(
            f"best_action needs one score for each of the task's {task.actions} actions, got "
            f"{len(index)}. To choose among other things, leave the task out"
        )
    if task is not None and task.retired is not None:
        index = index.astype(jnp.int32) if index.dtype == bool else index
        index = jnp.where(task.retired, _lowest(index), index)
    note_index(index)
    if task is None or task.tie_ranks is None:
        return _best_action_p.bind(index)[0]
    bits = (len(index) - 1).bit_length()
    if 2 * bits > 30:
        rank = _least_key_p.bind(index, task.tie_ranks)[0]
        return jnp.where(rank < 0, NO_ACTION, task.in_turn(rank))
    # With the action in its low bits, the key spares each run a look-up.
    keys = task.tie_ranks << bits | jnp.arange(len(index), dtype=jnp.int32)
    key = _least_key_p.bind(index, keys)[0]
    return jnp.where(key < 0, NO_ACTION, key & (2**bits - 1))


@contextlib.contextmanager
def noting_indices() -> Iterator[list[Array]]:
    """The indices that are ranked meanwhile, as a faulty round is played again on plain numbers."""
    seen: list[Array] = []
    token = _SEEN.set(seen)
    try:
        yield seen
    finally:
        _SEEN.reset(token)


def note_index(index: Array) -> None:
    if (seen := _SEEN.get()) is not None:
        seen.append(index)


def _best_action(index: Array) -> list[Array]:
    first = jnp.argmax(index).astype(jnp.int32)
    return [jnp.where(jnp.isnan(index).any(), NO_ACTION, first)]


def _least_key(index: Array, keys: Array) -> list[Array]:
    """The least key of those with the greatest index, or -1 if any index is NaN.

    It takes one pass: a compiler may work out the index twice, and round it in two ways.
    """

    def better(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
        wins = (one[0] > other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
        return jax.lax.select(wins, one[0], other[0]), jax.lax.select(wins, one[1], other[1])

    index = jax.lax.stop_gradient(index.astype(jnp.int32) if index.dtype == bool else index)
    start = _lowest(index), np.int32(NO_KEY)
    key = jax.lax.reduce((index, keys), start, better, [0])[1]
    return [jnp.where(jnp.isnan(index).any(), NO_ACTION, key)]


def _lowest(index: Array) -> np.ndarray:
    least = -jnp.inf if jnp.issubdtype(index.dtype, jnp.floating) else jnp.iinfo(index.dtype).min
    return np.array(least, index.dtype)


_best_action_p = building_block("best_action", _best_action)
_least_key_p = building_block("least_key", _least_key)


def mix(marginals: Array, values: Array) -> Array:
    """`sum_z marginals[a, z] * values[z]` for each action, given finite values.

    The sum is taken about the greatest value that can be reached. Actions whose contexts all
    have that value then tie exactly, however their rows round.
    """
    reachable = (marginals > 0).any(axis=0)
    top = jax.lax.stop_gradient(jnp.where(reachable, values, -jnp.inf).max())
    below = values - top
    if len(values) > _MOST_CONTEXTS_UNROLLED:
        return top + (marginals * below).sum(axis=1)
    terms = [marginals[:, z] * below[z] for z in range(len(values))]
    # In pairs, so that a processor need not wait for one addition to start the next.
    while len(terms) > 1:
        terms = [sum(terms[z + 1 : z + 2], start=terms[z]) for z in range(0, len(terms), 2)]
    return top + terms[0]


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda yes, no: jnp.where(condition, yes, no), if_true, if_false)
