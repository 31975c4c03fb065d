"""The shares of the rounds that tell the best action from its rivals soonest.

`gaps` is `[A]` throughout: how far each action is below the leader, and infinite for the leader
itself and for whatever else is no rival. A gap of zero takes all the weight.
"""

import jax.numpy as jnp
from jax import Array, lax

from .._blocks.indices import best_action

_NEWTON_STEPS, _STEPS_IN_A_ROUND = 4, 64
# A weight that is only ever multiplied could not come back from zero.
_LEAST_WEIGHT, _TINY = 1e-6, 1e-15
# Beside a unit of infeasibility, what a unit of the linear program's own objective is worth.
_WORTH, _LEAST_PROFIT, _PIVOT_TOLERANCE = 1e-3, 1e-6, 1e-5


def action_weights(gaps: Array, is_leader: Array) -> Array:
    """`[A]`, the w that minimises `max_a (1 / w_a + 1 / w_leader) / gaps_a^2`."""
    hardness = _hardness(gaps)

    def newton(_: Array, y: Array) -> Array:
        # On 1 / |w(y)| = 1, which is concave and nearly straight, so no step overshoots.
        inverse = 1 / (y - hardness)
        squares = (hardness * inverse) ** 2
        norm = squares.sum()
        return y + norm * (jnp.sqrt(norm) - 1) / jnp.maximum((squares * inverse).sum(), _TINY)

    y = lax.fori_loop(0, _NEWTON_STEPS, newton, jnp.full((), 2, gaps.dtype))
    return _normalised(jnp.where(is_leader, 1, hardness / (y - hardness)))


def separator_weights(
    marginals: Array, contrasts: Array, gaps: Array, steps: int = _STEPS_IN_A_ROUND
) -> Array:
    """`[A]`, the q that minimises `max_a sum_z contrasts[a, z]^2 / ((q P)_z gaps_a^2)`.

    It is a saddle point in q and a weight for each rival, and both take multiplicative steps, as
    in optimal design. Those circle about it, so q answers the rivals' next weights and not their
    last, and the best q so far is kept. 64 steps come within about 1% of the least value.
    """
    costs = contrasts**2 * _hardness(gaps)[:, None]
    costs /= jnp.maximum(costs.max(), jnp.finfo(costs.dtype).tiny)

    def step(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        weights, rivals, momentum, best, least = carry
        inverse = 1 / jnp.maximum((weights[:, None] * marginals).sum(0), _TINY)
        values = (costs * inverse).sum(1)
        value = values.max()
        best, least = jnp.where(value < least, weights, best), jnp.minimum(value, least)
        values *= 1 / jnp.maximum(value, _TINY)
        rivals = _normalised(rivals * jnp.sqrt(values), _LEAST_WEIGHT)
        slopes = ((rivals * values)[:, None] * costs).sum(0) * inverse**2
        gains = (marginals * slopes).sum(1)
        gains *= 1 / jnp.maximum((weights * gains).sum(), _TINY)
        # sqrt(gains) * momentum^(3/4)
        factors = jnp.sqrt(gains * momentum * jnp.sqrt(momentum))
        moved = _normalised(weights * factors, _LEAST_WEIGHT)
        return moved, rivals, moved / weights, best, least

    even = jnp.full_like(gaps, 1 / len(gaps))
    first = even, even, jnp.ones_like(gaps), even, jnp.full((), jnp.inf, gaps.dtype)
    return _normalised(lax.fori_loop(0, steps, step, first)[3])


def steering_weights(marginals: Array, weights: Array, seen: Array) -> Array:
    """`[A]`, the mixture of rows that is farthest beyond `w = weights P`, as seen from `seen`.

    The simplex method maximises alpha subject to `u P = w + alpha (w - seen)`, with neither u nor
    alpha negative. Each equation has a slack that is dearly paid for, so it can start from u = 0
    whatever P's rank. Where no mixture lies beyond w, this is one that gives w.
    """
    actions, contexts = marginals.shape
    target = (weights[:, None] * marginals).sum(0)
    # Of unit length, so that the tolerances mean the same however near `seen` has come.
    excess = seen - seen.sum() * target
    length = jnp.abs(excess).sum()
    is_off = length > _PIVOT_TOLERANCE
    excess = jnp.where(is_off, excess / jnp.maximum(length, _PIVOT_TOLERANCE), 0)
    table = jnp.concatenate([marginals.T, excess[:, None]], axis=1)
    rows, columns = (jnp.arange(size, dtype=jnp.int32) for size in table.shape)
    profits = table.sum(0) + _WORTH * ((columns == actions) & is_off).astype(table.dtype)

    def is_open(carry: tuple[Array, ...]) -> Array:
        return (carry[0] < 2 * min(actions, contexts) + 4) & (carry[1].max() > _LEAST_PROFIT)

    def pivot(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, profits, table, values, basic, free = carry
        enters = columns == best_action(profits)
        column = jnp.where(enters, table, 0).sum(1)
        is_limit = column > _PIVOT_TOLERANCE
        room = jnp.where(is_limit, values / jnp.where(is_limit, column, 1), jnp.inf)
        leaves = rows == best_action(-room)
        size = jnp.maximum(_picked(leaves, column), _PIVOT_TOLERANCE)
        # The variable that leaves takes over the column of the one that enters.
        row = jnp.where(enters, 1, jnp.where(leaves[:, None], table, 0).sum(0)) / size
        rest = jnp.where(enters, 0, table) - column[:, None] * row
        value = _picked(leaves, values) / size
        return (
            count + 1,
            jnp.where(enters, 0, profits) - profits.max() * row,
            jnp.where(leaves[:, None], row, rest),
            jnp.where(leaves, value, jnp.maximum(values - column * value, 0)),
            jnp.where(leaves, _picked(enters, free), basic),
            jnp.where(enters, _picked(leaves, basic), free),
        )

    first: tuple[Array, ...] = jnp.int32(0), profits, table, target, rows + actions + 1, columns
    *_, values, basic, _ = lax.while_loop(is_open, pivot, first)
    found = jnp.where(basic[:, None] == columns[:-1], values[:, None], 0).sum(0)
    slack = _picked(basic > actions, values)
    return _normalised(found + (slack + _TINY) * weights)


def _hardness(gaps: Array) -> Array:
    """`(least gap / gaps)^2`, which is in [0, 1] whatever the rewards' unit."""
    least = gaps.min()
    ratios = jnp.where(gaps > least, least / gaps, 1)
    return jnp.where(gaps < jnp.inf, ratios**2, 0)


def _normalised(weights: Array, least: float = 0.0) -> Array:
    return jnp.maximum(weights * (1 / jnp.maximum(weights.sum(), _TINY)), least)


def _picked(flags: Array, values: Array) -> Array:
    return jnp.where(flags, values, 0).sum(dtype=values.dtype)
