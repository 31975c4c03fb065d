"""Sums, extremes and arg-maxes over leading axes, as chains of whole rows.

A chain vectorises across the lanes, where XLA's own reductions of floats do not, and it fixes
the order in which a sum is rounded.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from .kernel import Target

_LONGEST_CHAIN = 32
_GROUP = 16


def reduce(target: Target, name: str, values: Array, axes: Sequence[int]) -> Array:
    """The reduction `name` of `values` over `axes`."""
    combine, native = _REDUCTIONS[name]
    rounds = name in ("reduce_sum", "reduce_prod") and jnp.issubdtype(values.dtype, jnp.inexact)
    rows = _to_rows(values, axes)
    if len(rows) == 0 or not (rounds or target.fused):
        return native(values, tuple(axes))
    return target.stored(_fold(target, lambda a, b: [combine(a[0], b[0])], [rows])[0])


def first_greatest(target: Target, rows: Array) -> Array:
    """The place of the first greatest row, in each lane. NaN is not looked for."""
    if not target.fused:
        return lax.argmax(rows, 0, jnp.int32)

    def later_if_greater(best: list[Array], other: list[Array]) -> list[Array]:
        wins = lax.gt(other[0], best[0])
        return [lax.select(wins, new, old) for new, old in zip(other, best, strict=True)]

    places = lax.broadcasted_iota(jnp.int32, rows.shape, 0)
    return _fold(target, later_if_greater, [target.stored(rows), places])[1]


def best_action(target: Target, index: Array) -> Array:
    """The rule for the building block of that name."""
    index = target.stored(index)
    first = first_greatest(target, index)
    has_nan = reduce(target, "reduce_or", lax.ne(index, index), [0])
    return target.stored(lax.select(has_nan, lax.full_like(first, -1), first))


def argmax(target: Target, values: Array, axis: int) -> Array:
    """`jnp.argmax`, for which NaN is greatest."""
    rows = _to_rows(values, [axis])
    if rows.dtype == bool:
        rows = rows.astype(jnp.int32)
    if target.fused and jnp.issubdtype(rows.dtype, jnp.floating):
        is_nan = lax.ne(rows, rows)
        has_nan = jnp.broadcast_to(reduce(target, "reduce_or", is_nan, [0]), rows.shape)
        rows = lax.select(has_nan, is_nan.astype(rows.dtype), rows)
    return target.stored(first_greatest(target, rows))


def _to_rows(values: Array, axes: Sequence[int]) -> Array:
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    shape = [math.prod(values.shape[axis] for axis in axes), *(values.shape[axis] for axis in kept)]
    return lax.reshape(lax.transpose(values, [*axes, *kept]), shape)


def _fold(
    target: Target, combine: Callable[[list[Array], list[Array]], list[Array]], tables: list[Array]
) -> list[Array]:
    """Combine the rows of `tables` from first to last, long ones in groups of neighbours."""

    def chain(parts: list[Array], axis: int) -> list[Array]:
        rows = [
            [lax.index_in_dim(part, row, axis, keepdims=False) for part in parts]
            for row in range(parts[0].shape[axis])
        ]
        return functools.reduce(combine, rows)

    count = len(tables[0])
    if count <= _LONGEST_CHAIN:
        return chain(tables, 0)
    whole = count - count % _GROUP
    groups = [table[:whole].reshape(-1, _GROUP, *table.shape[1:]) for table in tables]
    result = _fold(target, combine, [target.stored(each) for each in chain(groups, 1)])
    if whole == count:
        return result
    return combine(result, chain([table[whole:] for table in tables], 0))


_REDUCTIONS: dict[str, tuple[Any, Any]] = {
    "reduce_sum": (lax.add, lax.reduce_sum),
    "reduce_prod": (lax.mul, lax.reduce_prod),
    "reduce_max": (lax.max, lax.reduce_max),
    "reduce_min": (lax.min, lax.reduce_min),
    "reduce_and": (lax.bitwise_and, lax.reduce_and),
    "reduce_or": (lax.bitwise_or, lax.reduce_or),
}
NAMES = frozenset(_REDUCTIONS)
