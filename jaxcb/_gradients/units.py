"""What a confidence width amounts to in the units of a policy's index.

Multiplying an index by a number, or adding one, changes no decision, so it must not change the
soft-max. The unit is therefore measured: by how much the indices move apart when the mean rewards
do. It is measured on made-up even play, so it adds no feedback to the run.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.confidence import log_horizon
from .._blocks.index_policy import IndexPolicy
from .._core.contracts import Task
from .feedback import pooled_shape

# In reward widths.
_SHIFT = 0.1
# More contexts than this are shifted in groups.
_MOST_CONTEXT_SHIFTS = 4
# Of a shift that all actions share, this part counts as moving them apart.
_LEAST_SPREAD = 1e-3


def confidence_units(policy: Any, task: Task, by: str, width: Array, times: Array) -> Array:
    """The unit at each of `times`, for a policy that pools `by` and rewards of this `width`."""
    shrinking = jnp.sqrt((log_horizon(task) + 0.1) / (times + 1))
    if not isinstance(policy, IndexPolicy) or type(policy).index is IndexPolicy.index:
        return width * task.actions**0.5 * shrinking
    spreads = jax.vmap(lambda t: _spread(policy, task, by, width, t))(times)
    # While play is forced, the index does not respond at all.
    fallback = jnp.where(spreads.max() > 0, spreads.max(), width)
    return jnp.where(spreads > 0, spreads, fallback) * shrinking


def _spread(policy: IndexPolicy, task: Task, by: str, width: Array, t: Array) -> Array:
    """How far apart the indices move for shifts of one reward width, as a root mean square."""
    shape, dtype = pooled_shape(by, task.actions, task.contexts), task.dtype
    low, high = task.reward_range
    middle = jnp.where(jnp.isfinite(high - low), (low + high) / 2, 0)
    counts = jnp.full(shape, t / (shape[0] * shape[1]) + 1)
    shifts, weights = (each.astype(dtype) for each in _shifts(shape))

    def index(shift: Any) -> Array:
        sums = counts * (middle + _SHIFT * width * shift)
        state = policy.absorb(policy.init(task), task, counts, sums)
        return jnp.asarray(policy.index(state, task, t, jax.random.key(0)), dtype)

    indices = jax.vmap(index)(shifts)
    indices = jnp.where(jnp.isfinite(indices).all(0), indices, 0)
    moves = (indices[1:] - indices[0]) / _SHIFT
    # Squares of a tiny or a huge index would leave the range of a float.
    largest = jax.lax.stop_gradient(jnp.abs(moves).max(initial=0))
    moves = moves / jnp.where(largest > 0, largest, 1)
    squares = (weights * moves.var(1) + _LEAST_SPREAD**2 * (moves**2).mean(1)).sum()
    return largest * jnp.sqrt(jnp.where(largest > 0, squares, 1))


def _shifts(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """`[1 + K, *shape]`, no shift and then K of the means, and `[K]`, the weights of their squares.

    An action has a share of 1 / A of the rounds, so the square of its width is A times as large.
    """
    actions, contexts = shape
    shifts, weights = [np.zeros(shape)], []
    if actions > 1:
        signs = np.resize([1.0, -1.0], actions)
        shifts.append(np.broadcast_to(signs[:, None], shape))
        weights.append(actions / signs.var())
    if contexts > 1:
        groups = np.arange(contexts) % _MOST_CONTEXT_SHIFTS
        # Unequal sizes keep the contexts of a group from cancelling each other.
        sizes = np.sqrt(2) * np.cos(np.pi / 4 + 2.4 * (np.arange(contexts) // _MOST_CONTEXT_SHIFTS))
        for group in np.unique(groups):
            shifts.append(np.broadcast_to(sizes * (groups == group), shape))
            weights.append(1.0)
    return np.array(shifts), np.array(weights)
