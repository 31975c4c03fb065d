"""Factorisations and triangular solves of small matrices, as loops over rows.

A call to LAPACK cannot be part of a kernel, and for a small matrix costs more than its arithmetic.
These are LAPACK's unblocked algorithms. Each step works on whole rows under a mask, so that one
short loop serves every size. Batch axes go last, where the steps need not mention them.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from .._blocks.indices import best_action

_Carry = TypeVar("_Carry")

_LARGEST = 16


def rewritten(equation: JaxprEqn, callers: Sequence[JaxprEqn]) -> Callable[..., object] | None:
    """A function of the equation's inputs that replaces it, if it is small linear algebra."""
    name, params = equation.primitive.name, equation.params
    if name == "custom_linear_solve":
        return functools.partial(_solve_as_given, equation)
    if name == "lu_pivots_to_permutation" and 0 < params["permutation_size"] <= _LARGEST:
        return functools.partial(_pivots_to_permutation, params["permutation_size"])
    if name in _OF_MATRICES and _is_small_and_real(equation):
        return functools.partial(_OF_MATRICES[name], **params)
    # Only speed depends on the name of JAX's function.
    if name in _IN_A_SOLVE and callers and callers[0].params.get("name") == "_lu_solve":
        return _IN_A_SOLVE[name](equation)
    return None


def _is_small_and_real(equation: JaxprEqn) -> bool:
    matrix, last = (cast(ShapedArray, equation.invars[n].aval) for n in (0, -1))
    is_real = matrix.dtype in (np.float32, np.float64)
    return is_real and last.size > 0 and max(matrix.shape[-2:]) <= _LARGEST


def _solve_as_given(equation: JaxprEqn, *operands: Array) -> list[Array]:
    """Of a `custom_linear_solve`'s four functions, the other three serve only derivatives."""
    lengths, solve = equation.params["const_lengths"], equation.params["jaxprs"].solve
    first = lengths.matvec + lengths.vecmat
    constants = operands[first : first + lengths.solve]
    return jaxpr_as_fun(solve)(*constants, *operands[sum(lengths) :])


def _as_reordering(gather: JaxprEqn) -> Callable[[Array, Array], Array] | None:
    """The gather by which a solve puts its right side in the pivots' order, as selects."""
    numbers = gather.params["dimension_numbers"]
    given, found = (cast(ShapedArray, each[0].aval) for each in (gather.invars, gather.outvars))
    (axis, *_), batch = numbers.start_index_map, numbers.operand_batching_dims
    order_axes = [each for each in range(found.ndim) if each not in numbers.offset_dims]
    # Under some nestings of `vmap` the result's axes are not the operand's.
    if given.shape != found.shape or order_axes != [*batch, axis]:
        return None
    if numbers.start_indices_batching_dims != tuple(range(len(batch))):
        return None

    def reorder(table: Array, order: Array) -> Array:
        order = lax.broadcast_in_dim(order[..., 0], table.shape, order_axes)
        sources = jnp.expand_dims(jnp.moveaxis(table, axis, 0), axis + 1)
        return _picked(_rows(jnp.broadcast_to(sources, (size, *table.shape))), order)

    size = given.shape[axis]
    return reorder if 0 < size <= _LARGEST else None


def _as_inversion(sort: JaxprEqn) -> Callable[[Array, Array], list[Array]] | None:
    """The sort by which a transposed solve inverts a permutation. No CPU kernel can hold one."""
    axis = sort.params["dimension"]

    def invert(order: Array, values: Array) -> list[Array]:
        index = _indices(order, axis)
        is_source = jnp.expand_dims(order, axis + 1) == jnp.expand_dims(index, axis)
        moved = jnp.where(is_source, jnp.expand_dims(values, axis + 1), 0)
        return [index.astype(order.dtype), moved.sum(axis, values.dtype)]

    size = cast(ShapedArray, sort.invars[0].aval).shape[axis]
    return invert if len(sort.invars) == 2 and size <= _LARGEST else None


def _cholesky(matrices: Array) -> Array:
    """The lower factor, from the lower triangle. It is all NaN unless positive definite."""
    columns = _batch_last(matrices.mT, 2)
    index = _indices(columns[0])

    def step(k: Array, found: Array) -> Array:
        rest = _at(columns, k) - _combination(_at(found, k, 1), found)
        square = _at(rest, k)
        root = jnp.sqrt(jnp.where(square > 0, square, jnp.nan))
        column = jnp.where(index > k, rest / root, jnp.where(index == k, root, 0))
        return _with(found, k, column)

    found = _repeat(len(columns), step, jnp.zeros_like(columns))
    # A NaN in any column reaches the last.
    return _batch_first(jnp.where(jnp.isnan(found[-1, -1]), jnp.nan, found), 2).mT


def _triangular_solve(
    matrices: Array,
    sides: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Array:
    """By substitution. Nothing outside the named triangle affects the result."""
    # x a = b is a' x' = b'.
    if transpose_a == left_side:
        matrices, lower = matrices.mT, not lower
    matrix, given = _batch_last(matrices, 2), _batch_last(sides if left_side else sides.mT, 2)
    size, index = len(matrix), _indices(matrix[0])

    def step(turn: Array, found: Array) -> Array:
        k = turn if lower else size - 1 - turn
        row = _at(matrix, k)
        weights = jnp.where(index < k if lower else index > k, row, 0)
        rest = _at(given, k) - _combination(weights, found)
        return _with(found, k, rest if unit_diagonal else rest / _at(row, k))

    found = _batch_first(_repeat(size, step, jnp.zeros_like(given)), 2)
    return found if left_side else found.mT


def _lu(matrices: Array) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, the pivots and the permutation, with partial pivoting."""
    matrix = _batch_last(matrices, 2)
    rows, columns = _indices(matrix[:, 0]), _indices(matrix[0])

    def step(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        matrix, pivots = carry
        column = _at(matrix, k, 1)
        best = jnp.maximum(_first_greatest(jnp.where(rows >= k, jnp.abs(column), -1)), k)
        upper = _picked(_rows(matrix), best)
        pivot = _at(upper, k)
        column = jnp.where(rows == best, _at(column, k), column)
        # As in LAPACK, a column of zeros is left as it is.
        column /= jnp.where((rows > k) & (pivot != 0), pivot, 1)
        lower = jnp.where(rows > k, column, 0)[:, None]
        rest = _displaced(matrix, k, best) - lower * jnp.where(columns > k, upper, 0)
        is_new = (_indices(matrix, 1) == k) & (_indices(matrix) > k)
        return _with(jnp.where(is_new, lower, rest), k, upper), _with(pivots, k, best)

    count = min(matrix.shape[:2])
    matrix, pivots = _repeat(count, step, (matrix, rows[:count]))
    pivots = _batch_first(pivots, 1)
    return _batch_first(matrix, 2), pivots, _pivots_to_permutation(len(rows), pivots)


def _pivots_to_permutation(size: int, pivots: Array) -> Array:
    swaps = _batch_last(pivots, 1)

    def step(k: Array, order: Array) -> Array:
        other = _at(swaps, k)
        return _with(_displaced(order, k, other), k, _picked(_rows(order), other))

    order = lax.broadcasted_iota(pivots.dtype, (size, *swaps.shape[1:]), 0)
    return _batch_first(_repeat(len(swaps), step, order), 1)


def _first_greatest(sizes: Array) -> Array:
    return best_action(sizes) if sizes.ndim == 1 else lax.argmax(sizes, 0, np.int32)


def _combination(weights: Array, table: Array) -> Array:
    """`weights @ table`, row by row: XLA would write all the products to memory first."""
    spread = jnp.broadcast_to(weights[:, None], table.shape)
    return functools.reduce(lax.add, map(lax.mul, _rows(spread), _rows(table)))


def _picked(rows: Sequence[Array], index: Array) -> Array:
    """`rows[index]`. Runs differ in the index, and a pass over all rows beats a gather."""
    found, *others = rows
    index = jnp.broadcast_to(index, found.shape)
    for number, row in enumerate(others, 1):
        found = lax.select(index == number, row, found)
    return found


def _displaced(table: Array, k: Array, index: Array) -> Array:
    """Half of a swap: the table with row `k` copied to row `index`."""
    is_row = _indices(table) == jnp.broadcast_to(index, table.shape)
    return jnp.where(is_row, _at(table, k), table)


def _rows(table: Array) -> list[Array]:
    return [lax.index_in_dim(table, number, keepdims=False) for number in range(len(table))]


def _repeat(count: int, step: Callable[[Array, _Carry], _Carry], first: _Carry) -> _Carry:
    return lax.fori_loop(np.int32(0), np.int32(count), step, first)


def _indices(rows: Array, axis: int = 0) -> Array:
    return lax.broadcasted_iota(np.int32, rows.shape, axis)


def _at(table: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(table, k, axis, False, allow_negative_indices=False)


def _with(table: Array, k: Array, row: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(table, row, k, axis, allow_negative_indices=False)


def _batch_last(array: Array, rank: int) -> Array:
    return jnp.moveaxis(array, range(-rank, 0), range(rank))


def _batch_first(array: Array, rank: int) -> Array:
    return jnp.moveaxis(array, range(rank), range(-rank, 0))


_IN_A_SOLVE: dict[str, Callable[[JaxprEqn], Callable[..., object] | None]] = {
    "gather": _as_reordering,
    "sort": _as_inversion,
}
_OF_MATRICES: dict[str, Callable[..., object]] = {
    "cholesky": _cholesky,
    "lu": _lu,
    "triangular_solve": _triangular_solve,
}
