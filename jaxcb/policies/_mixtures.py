"""The distribution over actions whose contexts cover every action's best.

With `Q = sum_a eta_a P_a`, action a's importance weights have the second moment
`sum_x P_a(x)^2 / Q(x)`. The greatest of these is `m(eta)`, which is convex.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._blocks.threefry import as_key
from .._core import checks
from .._core.contracts import Task
from .._core.executables import Jitted

# A large table gets fewer steps, and fewer draws of each action: their columns serve all actions.
_FEWEST_STEPS, _MOST_STEPS, _ENTRIES_IN_ALL_STEPS = 40, 300, 2**29
_SAMPLED_ENTRIES, _MOST_SAMPLED_ENTRIES = 2**20, 2**23
_FEWEST_DRAWS, _MOST_DRAWS = 16, 4096
# A weight that reached zero could not grow again.
_LEAST_WEIGHT = 1e-12


def context_table(task: Task) -> Array:
    """`[A, Z]`: the marginals, or else a table of contexts that were drawn from every action."""
    if task.has_table:
        return task.marginals
    draws = min(max(_SAMPLED_ENTRIES // task.actions**2, _FEWEST_DRAWS), _MOST_DRAWS)
    draws = max(1, min(draws, _MOST_SAMPLED_ENTRIES // task.actions**2))
    checks.require_room("the sample of contexts", (task.actions, task.actions * draws))
    if type(task.model).__module__.startswith("jaxcb."):
        return _compiled_sample(task, draws)
    # JAX's cache would miss a change to a global that a user's model reads.
    return Jitted(functools.partial(_sample, draws=draws))(task)


def _sample(task: Task, draws: int) -> Array:
    def column(action: Array, key: Array) -> Array:
        # Drawn from the uniform mixture, a context weighs the inverse of its chance there.
        return jax.nn.softmax(task.log_likelihood(task.draw_context(action, key)))

    actions = jnp.tile(jnp.arange(task.actions, dtype=jnp.int32), draws)
    keys = jax.random.split(as_key(jnp.uint32(0), jnp.uint32(0)), len(actions))
    table = lax.map(lambda pair: column(*pair), (actions, keys), batch_size=_FEWEST_DRAWS).T
    return table / table.sum(1, keepdims=True)


_compiled_sample = Jitted(_sample, [1])


@Jitted
def second_moments(table: Array, eta: Array) -> Array:
    """`[A]`, infinite for an action with a context that `eta` never reaches."""
    return jnp.where(table > 0, table * (table / _times(eta, table)), 0).sum(1)


@Jitted
def best_mixture(table: Array) -> Array:
    """The `eta` of least `m`, by multiplicative steps on it and on a weighting of the moments."""

    def step(_: Any, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        eta, weights, best, least = carry
        mixed = _times(eta, table)
        inverse = jnp.where(mixed > 0, 1 / mixed, 0)
        moments = _times(squares, inverse)
        best, least = jnp.where(moments.max() < least, eta, best), jnp.minimum(moments.max(), least)
        weights = _normalised(weights * moments)
        slopes = _times(table, _times(weights, squares) * inverse * inverse)
        return _normalised(eta * jnp.sqrt(slopes)), weights, best, least

    # A context's terms are in proportion to its column, so a faint one can be left out.
    table = jnp.where(table.max(0) > _LEAST_WEIGHT, table, 0)
    squares, uniform = table**2, jnp.full(len(table), 1 / len(table), table.dtype)
    start = uniform, uniform, uniform, jnp.array(jnp.inf, table.dtype)
    steps = min(max(_ENTRIES_IN_ALL_STEPS // table.size, _FEWEST_STEPS), _MOST_STEPS)
    return lax.fori_loop(0, steps, step, start)[2]


def _times(first: Array, second: Array) -> Array:
    return jnp.matmul(first, second, precision="highest")


def _normalised(weights: Array) -> Array:
    return jnp.maximum(weights / weights.sum(), _LEAST_WEIGHT)
