"""How each primitive acts on values that have a trailing axis of lanes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._blocks.threefry import GENERATOR, threefry
from ..program import Operation, calls_python, has_guarded_loop, needs_guard
from . import indexing, reductions, sorting
from .indexing import broadcast, widen
from .kernel import ELEMENTWISE, Target

# A compiler may merge these with a neighbour, and whether it does depends on the shapes.
_MERGEABLE = {"mul", "div", "sqrt", "square", "integer_pow", "pow", "exp", "log"}
_TAKE_SCALARS = {"add", "sub", "mul", "and", "or", "xor", "shift_left", "shift_right_logical"}
_LARGE_TABLE, _FEW_LANES, _IDLE_ADDITIONS = 4096, 8, 24


def apply(
    target: Target, operation: Operation, values: list[Array], active: Array | None
) -> list[Array]:
    """The results of one operation. They matter only in the `active` lanes, by default all."""
    equation, name = operation.equation, operation.name
    result = None
    if name in ELEMENTWISE or _is_same_size_bitcast(operation):
        result = _elementwise(target, operation, values)
    elif name in reductions.NAMES:
        result = reductions.reduce(target, name, values[0], equation.params["axes"])
    elif name in _RULES:
        shape = equation.outvars[0].aval.shape
        result = _RULES[name](target, shape, equation.params, *values)
    if result is not None:
        return result if isinstance(result, list) else [result]
    is_skippable = target.is_guarded and needs_guard(equation)
    if is_skippable or calls_python(equation) or has_guarded_loop(equation):
        return _in_turn(equation, values, active)
    return _by_vmap(target, equation, values)


def width_of(values: Any) -> int:
    return max((value.shape[-1] for value in values), default=1)


def _is_same_size_bitcast(operation: Operation) -> bool:
    equation = operation.equation
    return operation.name == "bitcast_convert_type" and (
        equation.invars[0].aval.shape == equation.outvars[0].aval.shape
    )


def _elementwise(target: Target, operation: Operation, values: list[Array]) -> Array:
    equation = operation.equation
    shape = (*equation.outvars[0].aval.shape, width_of(values))
    if operation.name == "select_n" and values[0].dtype == bool and values[0].ndim < len(shape):
        return indexing.blend(target, values[0], values[2], values[1])
    if operation.name == "mul" and target.fused and math.prod(shape[:-1]) >= _LARGE_TABLE:
        values = [_spread_in_rolled_loop(target, value, shape) for value in values]
    elif (
        operation.name in _TAKE_SCALARS and math.prod(shape) > 1 and shape in map(np.shape, values)
    ):
        values = [_scalar_or_spread(target, value, shape) for value in values]
    else:
        values = [_spread(target, value, shape) for value in values]
    if operation.name == "div" and jnp.issubdtype(values[0].dtype, jnp.inexact):
        # XLA would multiply by the reciprocal of a divisor that the lanes share.
        values[1] = target.disguised(values[1], values[0])
    params = {key: None if "sharding" in key else each for key, each in equation.params.items()}
    result = equation.primitive.bind(*values, **params)
    if operation.name == "complex":
        # The two parts are about to be read apart, and would each repeat the work on both.
        return target.stored(result)
    return target.rounded(result) if operation.name in _MERGEABLE else result


def _spread(target: Target, value: Array, shape: tuple[int, ...]) -> Array:
    """Broadcast a value that is computed once, and not once per copy."""
    return broadcast(target.stored(value) if value.size < math.prod(shape) else value, shape)


def _scalar_or_spread(target: Target, value: Array, shape: tuple[int, ...]) -> Array:
    """A constant that is left a scalar is one equation less to trace and to lower."""
    if isinstance(value, np.ndarray) and value.size == 1:
        return value.reshape(())
    return _spread(target, value, shape)


def _spread_in_rolled_loop(target: Target, factor: Array, shape: tuple[int, ...]) -> Array:
    """`_spread`, with the loop over a few lanes made too long for LLVM to unroll.

    Unrolled, it is vectorised across a table's rows by shuffles, and takes five times as long.
    The additions change nothing, and are lifted out of the loop over the rows.
    """
    spread = _spread(target, factor, shape)
    if factor.shape[-2:] == (1, _FEW_LANES) and shape[-2] > _FEW_LANES:
        for _ in range(_IDLE_ADDITIONS):
            spread = target.rounded(spread)
    return spread


def _bind(equation: Any, *arguments: Array) -> list[Array]:
    params = dict(equation.params)
    if equation.primitive.name == "dot_general":
        params["precision"] = (lax.Precision.HIGHEST,) * 2
    result = equation.primitive.bind(*arguments, **params)
    return list(result) if equation.primitive.multiple_results else [result]


def _in_turn(equation: Any, values: list[Array], active: Array | None) -> list[Array]:
    """For one active lane after another."""
    width = width_of(values)
    active = jnp.ones(1, bool) if active is None else active
    blanks = [jnp.zeros(each.aval.shape, each.aval.dtype) for each in equation.outvars]

    def one_lane(lane: Array) -> list[Array]:
        own = [lax.dynamic_index_in_dim(value, lane, -1, False) for value in values]
        is_active = active.any() if width == 1 else widen(active, width)[lane]
        return lax.cond(is_active, lambda: _bind(equation, *own), lambda: blanks)

    return [jnp.moveaxis(each, 0, -1) for each in lax.map(one_lane, jnp.arange(width))]


def _by_vmap(target: Target, equation: Any, values: list[Array]) -> list[Array]:
    bind = functools.partial(_bind, equation)
    axes = [None if value.shape[-1] == 1 else value.ndim - 1 for value in values]
    arguments = [
        lax.squeeze(value, [value.ndim - 1]) if axis is None else value
        for value, axis in zip(values, axes, strict=True)
    ]
    if width_of(values) == 1:
        return [lax.expand_dims(result, [jnp.ndim(result)]) for result in bind(*arguments)]
    return jax.vmap(bind, in_axes=axes, out_axes=-1)(*arguments)


def _broadcast_in_dim(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array:
    if math.prod(value.shape[:-1]) < math.prod(shape):
        value = target.stored(value)
    axes = (*params["broadcast_dimensions"], len(shape))
    return lax.broadcast_in_dim(value, (*shape, value.shape[-1]), axes)


def _reshape(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array | None:
    if params.get("dimensions") is not None:
        value = _transpose(target, shape, {"permutation": params["dimensions"]}, value)
    return lax.reshape(value, (*shape, value.shape[-1]))


def _squeeze(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array:
    return lax.squeeze(value, params["dimensions"])


def _transpose(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array:
    return lax.transpose(value, (*params["permutation"], value.ndim - 1))


def _slice(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array:
    strides = params["strides"] and (*params["strides"], 1)
    limits = (*params["limit_indices"], value.shape[-1])
    return lax.slice(value, (*params["start_indices"], 0), limits, strides)


def _concatenate(target: Target, shape: tuple[int, ...], params: Any, *values: Array) -> Array:
    parts = [widen(value, width_of(values)) for value in values]
    return lax.concatenate(parts, params["dimension"])


def _stack(target: Target, shape: tuple[int, ...], params: Any, *values: Array) -> Array:
    parts = [lax.expand_dims(value, [params["axis"]]) for value in values]
    return _concatenate(target, shape, {"dimension": params["axis"]}, *parts)


def _argmax(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array:
    return reductions.argmax(target, value, params["axes"][0]).astype(params["index_dtype"])


def _sum_of_products(
    target: Target, shape: tuple[int, ...], params: Any, left: Array, right: Array
) -> Array:
    return reductions.sum_of_products(target, left, right, params["axes"])


def _argmin(target: Target, shape: tuple[int, ...], params: Any, value: Array) -> Array:
    is_float = jnp.issubdtype(value.dtype, jnp.floating)
    return _argmax(target, shape, params, -value if is_float else ~value)


def _best_action(target: Target, shape: tuple[int, ...], params: Any, index: Array) -> Array | None:
    is_scores = index.ndim == 2 and index.dtype != bool
    return reductions.best_action(target, index) if is_scores else None


def _least_key(
    target: Target, shape: tuple[int, ...], params: Any, index: Array, keys: Array
) -> Array | None:
    return reductions.least_key(target, index, keys) if target.fused else None


def _indexed_axes(table: Array, window: tuple[int, ...]) -> int:
    """How many leading axes a window picks one place of, if it spans the rest; otherwise 0."""
    sizes = table.shape[:-1]
    count = max((axis + 1 for axis, size in enumerate(sizes) if window[axis] < size), default=1)
    return count if sizes and set(window[:count]) == {1} else 0


def _dynamic_slice(
    target: Target, shape: tuple[int, ...], params: Any, table: Array, *starts: Array
) -> Array | None:
    if not starts or 0 in shape:
        return None
    if not (count := _indexed_axes(table, shape)):
        corner = indexing.window_starts(table, shape, starts)
        return indexing.read_window(target, table, shape, corner)
    row = indexing.flat_row(starts[:count], table.shape[:count])
    rows = lax.reshape(table, (math.prod(table.shape[:count]), *table.shape[count:]))
    found = indexing.read_rows(target, rows, row)
    return lax.reshape(found, (*shape, found.shape[-1]))


def _dynamic_update_slice(
    target: Target, shape: tuple[int, ...], params: Any, table: Array, value: Array, *starts: Array
) -> Array | None:
    if not (starts and value.size):
        return None
    if not (count := _indexed_axes(table, value.shape[:-1])):
        corner = indexing.window_starts(table, value.shape[:-1], starts)
        return indexing.write_window(table, value, corner)
    row = indexing.flat_row(starts[:count], table.shape[:count])
    rows = lax.reshape(table, (math.prod(table.shape[:count]), *table.shape[count:]))
    (written,) = indexing.write_rows(target, row, [rows], [lax.reshape(value, value.shape[count:])])
    return lax.reshape(written, (*shape, written.shape[-1]))


def _write_cells(
    target: Target, shape: tuple[int, ...], params: Any, row: Array, *arrays: Array
) -> list[Array]:
    count = len(arrays) // 2
    return indexing.write_rows(target, indexing.as_place(row), arrays[:count], arrays[count:])


def _random_bits(target: Target, shape: tuple[int, ...], params: Any, keys: Array) -> Array | None:
    """JAX's own bits from one key. Its hash is a loop, with the lanes on the first axis."""
    is_usual = jax.config.values.get("jax_threefry_partitionable", True) and keys.ndim == 1
    if not (is_usual and jax.random.key_impl(keys) == GENERATOR and params["bit_width"] == 32):
        return None
    words = [target.stored(word) for word in jax.random.key_data(keys).T]
    counter = lax.broadcasted_iota(jnp.uint32, (math.prod(shape), len(keys)), 0)
    first, second = threefry([broadcast(word, counter.shape) for word in words], 0, counter)
    return target.stored(first ^ second).reshape(*shape, len(keys))


_RULES: dict[str, Callable[..., Any]] = {
    "argmax": _argmax,
    "argmin": _argmin,
    "best_action": _best_action,
    "broadcast_in_dim": _broadcast_in_dim,
    "concatenate": _concatenate,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "least_key": _least_key,
    "random_bits": _random_bits,
    "reshape": _reshape,
    "slice": _slice,
    "sort": sorting.sort,
    "squeeze": _squeeze,
    "stack": _stack,
    "sum_of_products": _sum_of_products,
    "transpose": _transpose,
    "write_cells": _write_cells,
}
