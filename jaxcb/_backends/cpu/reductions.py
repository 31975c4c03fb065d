"""Sums, extremes and arg-maxes over leading axes, as chains of whole rows.

A chain vectorises across the lanes, where XLA's own reductions do not, and it fixes
the order in which a sum is rounded.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._blocks.indices import NO_KEY
from .kernel import Target

LONGEST_CHAIN = 32
GROUP = 16
# XLA computes a table within the loop that reduces it if that reads fewer than 16 rows at a time.
_SMALL_GROUP = 8
_TILE = 128
_EXTENSIONS = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", [])
LANES_OF_A_VECTOR = 16 if {"AVX512F", "X86_V4"}.intersection(_EXTENSIONS) else 8


def reduce(target: Target, name: str, values: Array, axes: Sequence[int]) -> Array:
    """The reduction `name` of `values` over `axes`."""
    combine, native = _REDUCTIONS[name]
    rounds = name in ("reduce_sum", "reduce_prod") and jnp.issubdtype(values.dtype, jnp.inexact)
    rows = _to_rows(values, axes)
    if len(rows) == 0 or not (rounds or target.fused):
        return native(values, tuple(axes))
    if rows.dtype == bool and len(rows) > 2:
        # Flags as wide as the floats that were compared need no packing.
        return target.stored(_chain(target, combine, rows.astype(jnp.int32))) != 0
    return target.stored(_chain(target, combine, rows), is_costly=len(rows) > LONGEST_CHAIN)


def sum_of_products(target: Target, left: Array, right: Array, axes: Sequence[int]) -> Array:
    """`reduce_sum` of `left * right`, which have one rank and more rows than a chain."""
    shape = jnp.broadcast_shapes(left.shape, right.shape)

    def as_rows(factor: Array) -> Array:
        if factor.size < math.prod(shape):
            factor = target.stored(factor)
        sizes = [shape[axis] if axis in axes else size for axis, size in enumerate(factor.shape)]
        return _to_rows(jnp.broadcast_to(factor, sizes), axes)

    table, vector = sorted((as_rows(left), as_rows(right)), key=lambda rows: -rows.shape[1])
    is_shared = table.ndim == 3 and table.shape[-1] == vector.shape[1] == 1
    if target.fused and is_shared and shape[-1] < LANES_OF_A_VECTOR and table.shape[1] >= _TILE:
        return _by_tiles(target, table[..., 0], vector)
    return _summed_products(target, table, vector, 0 if is_shared else min(axes))


def _summed_products(target: Target, left: Array, right: Array, place: int = 0) -> Array:
    """Over the first axis, which lies at `place` in memory. The factors are read in that order."""

    def total(lefts: list[Array], rights: list[Array], *first: Array) -> Array:
        terms = (target.rounded(lax.mul(*pair)) for pair in zip(lefts, rights, strict=True))
        return functools.reduce(lax.add, terms, *first)

    members, rest = zip(_in_groups(left), _in_groups(right), strict=True)
    groups = target.stored(jnp.moveaxis(total(members[0], members[1]), 0, place))
    whole = _chain(target, lax.add, jnp.moveaxis(groups, place, 0))
    return target.stored(total(rest[0], rest[1], whole), is_costly=True)


def _by_tiles(target: Target, table: Array, vector: Array) -> Array:
    """The same sums, for a table `[rows, columns]` that all lanes share.

    Few lanes do not fill a processor's vector, so columns do. A tile stays in the nearest cache
    while the lanes take their turns.
    """
    rows, columns = table.shape
    tiles = jnp.pad(table, ((0, 0), (0, -columns % _TILE))).reshape(rows, -1, 1, _TILE)
    # Stored one after another, so that a tile's rows do not compete for the same lines of cache.
    tiles = target.stored(tiles.swapaxes(0, 1)).swapaxes(0, 1)
    sums = _summed_products(target, tiles, vector[..., None])
    return sums.mT.reshape(-1, vector.shape[-1])[:columns]


def best_action(target: Target, index: Array) -> Array:
    """The rule for the building block of that name."""
    if not target.fused:
        return jnp.where(jnp.isnan(index).any(0), -1, lax.argmax(index, 0, jnp.int32))
    return target.stored(_first_greatest(target, index)[1])


def least_key(target: Target, index: Array, keys: Array) -> Array:
    """The rule for the building block of that name, in a kernel."""
    shape = jnp.broadcast_shapes(index.shape, keys.shape)
    index, keys = (jnp.broadcast_to(each, shape) for each in (index, keys))
    left: list[tuple[Array, Array]] = []
    while len(index) > (2 * _SMALL_GROUP if len(index) < shape[0] else LONGEST_CHAIN):
        # A long table is read once, and a group's rows stay in registers.
        (members, rest), (of_members, of_rest) = (
            _in_groups(x, _SMALL_GROUP) for x in (index, keys)
        )
        left += zip(rest, of_rest, strict=True)
        top = _tournament(members, range(_SMALL_GROUP))[0]
        index, keys = _stored_together(target, top, _least_among(top, members, of_members))
    rows, of_rows = zip(*zip(_rows(index), _rows(keys), strict=True), *left, strict=True)
    top = target.stored(_tournament(list(rows), range(len(rows)))[0])
    key = target.stored(_least_among(top, rows, of_rows))
    return jnp.where(key == NO_KEY, -1, key)


def _least_among(top: Array, rows: Sequence[Array], keys: Sequence[Array]) -> Array:
    """A NaN becomes the maximum, which then equals nothing."""
    nothing = lax.full(top.shape, NO_KEY, jnp.int32)
    pairs = zip(rows, keys, strict=True)
    return functools.reduce(lax.min, (lax.select(lax.eq(x, top), key, nothing) for x, key in pairs))


def argmax(target: Target, values: Array, axis: int) -> Array:
    """`jnp.argmax`, for which NaN is greatest."""
    rows = _to_rows(values, [axis])
    if not target.fused:
        return lax.argmax(rows, 0, jnp.int32)
    if rows.dtype == bool:
        rows = rows.astype(jnp.int32)
    if jnp.issubdtype(rows.dtype, jnp.floating):
        rows = target.stored(rows)
        is_nan = lax.ne(rows, rows)
        has_nan = jnp.broadcast_to(reduce(target, "reduce_or", is_nan, [0]), rows.shape)
        rows = lax.select(has_nan, is_nan.astype(rows.dtype), rows)
    return best_action(target, target.stored(rows))


def _to_rows(values: Array, axes: Sequence[int]) -> Array:
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    shape = [math.prod(values.shape[axis] for axis in axes), *(values.shape[axis] for axis in kept)]
    return lax.reshape(lax.transpose(values, [*axes, *kept]), shape)


def _rows(table: Array, axis: int = 0) -> list[Array]:
    return [lax.index_in_dim(table, row, axis, keepdims=False) for row in range(table.shape[axis])]


def _chain(target: Target, combine: Callable[[Array, Array], Array], table: Array) -> Array:
    """Combine the rows from first to last, a long table in groups of neighbours."""
    if len(table) <= LONGEST_CHAIN:
        return functools.reduce(combine, _rows(table))
    members, rest = _in_groups(table, _SMALL_GROUP if combine in _OF_FLAGS else GROUP)
    result = _chain(target, combine, target.stored(functools.reduce(combine, members)))
    return functools.reduce(combine, rest, result)


def _in_groups(table: Array, size: int = GROUP) -> tuple[list[Array], list[Array]]:
    """Every group's first row, then every group's second, and so on; and the rows left over."""
    whole = len(table) - len(table) % size
    members = [lax.slice_in_dim(table, first, whole, size) for first in range(size)]
    return members, _rows(table[whole:])


def _first_greatest(
    target: Target, table: Array, places: Array | None = None
) -> tuple[Array, Array]:
    """The greatest row and its first place, in each lane; NaN and -1 where any row is NaN.

    By default a row's place is its number.
    """
    if places is None and len(table) <= LONGEST_CHAIN:
        return _tournament(_rows(table), range(len(table)))
    if places is not None and len(table) < 2 * _SMALL_GROUP:
        return _tournament(_rows(table), _rows(places))
    members, rest = _in_groups(table, _SMALL_GROUP)
    rest_places: Sequence[Array | int]
    if places is None:
        tops, winners = _tournament(members, range(_SMALL_GROUP))
        winners += lax.broadcasted_iota(jnp.int32, tops.shape, 0) * _SMALL_GROUP
        rest_places = range(len(table) - len(rest), len(table))
    else:
        member_places, rest_places = _in_groups(places, _SMALL_GROUP)
        tops, winners = _tournament(members, member_places)
    top, place = _first_greatest(target, *_stored_together(target, tops, winners))
    return _tournament([top, *rest], [place, *rest_places]) if rest else (top, place)


def _tournament(rows: list[Array], places: Sequence[Array | int]) -> tuple[Array, Array]:
    top = rows[0]
    place, *later = (lax.full(top.shape, n, jnp.int32) if isinstance(n, int) else n for n in places)
    has_nan = lax.ne(top, top)
    for row, number in zip(rows[1:], later, strict=True):
        wins = lax.gt(row, top)
        top = lax.select(wins, row, top)
        place = lax.select(wins, number, place)
        has_nan = lax.bitwise_or(has_nan, lax.ne(row, row))
    if jnp.issubdtype(top.dtype, jnp.floating):
        top = lax.select(has_nan, lax.full_like(top, jnp.nan), top)
    return top, lax.select(has_nan, lax.full_like(place, -1), place)


def _stored_together(target: Target, values: Array, places: Array) -> tuple[Array, Array]:
    """Both from one pass. An XLA loop has one output, so they go as the parts of a complex one."""
    if values.dtype != jnp.float32:
        return target.stored(values), target.stored(places)
    pair = target.stored(lax.complex(values, lax.bitcast_convert_type(places, jnp.float32)))
    return lax.real(pair), lax.bitcast_convert_type(lax.imag(pair), jnp.int32)


_OF_FLAGS = (lax.bitwise_and, lax.bitwise_or)
_REDUCTIONS: dict[str, tuple[Any, Any]] = {
    "reduce_sum": (lax.add, lax.reduce_sum),
    "reduce_prod": (lax.mul, lax.reduce_prod),
    "reduce_max": (lax.max, lax.reduce_max),
    "reduce_min": (lax.min, lax.reduce_min),
    "reduce_and": (lax.bitwise_and, lax.reduce_and),
    "reduce_or": (lax.bitwise_or, lax.reduce_or),
}
NAMES = frozenset(_REDUCTIONS)
