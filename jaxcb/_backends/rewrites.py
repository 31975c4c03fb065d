"""Primitives restated, for one run, in terms of others that have rules."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from .._core.jaxprs import While, control_flow, rebuilt

# Past this many products a matrix product is left to the library routine.
_MOST_PRODUCTS = 2**16
_COMBINE: dict[str, Callable[[Array, Array], Array]] = {
    "scatter": lambda _, new: new,
    "scatter-add": jnp.add,
    "scatter-sub": jnp.subtract,
    "scatter-mul": jnp.multiply,
    "scatter-min": jnp.minimum,
    "scatter-max": jnp.maximum,
}


def rewritten(equation: Any) -> Callable[..., Any] | None:
    """A function of the equation's inputs that replaces it, if there is one."""
    name, params = equation.primitive.name, equation.params
    shapes = [atom.aval.shape for atom in equation.invars]
    if name == "dot_general":
        result = equation.outvars[0].aval
        depth = math.prod(shapes[0][axis] for axis in params["dimension_numbers"][0][0])
        if 0 < math.prod(result.shape) * depth <= _MOST_PRODUCTS and result.dtype != bool:
            return functools.partial(sum_of_products, params["dimension_numbers"], result.dtype)
    if isinstance(flow := control_flow(equation), While) and flow.test.out_avals[0].shape:
        return functools.partial(_while_any, flow)
    if name == "cond" and params.get("branches_platforms") == (("mosaic",), None):
        # As in `jnp.diagonal` and `det`. No kernel can ask which platform it is on.
        return lambda _, *operands: jaxpr_as_fun(params["branches"][-1])(*operands)
    if name == "scatter" and params["update_jaxpr"] is not None:
        # This is `.at[i].apply(f)`, whose new values are only placeholders.
        return None
    if name in _COMBINE and _writes_one_row(params["dimension_numbers"], *shapes):
        clips = params["mode"] == lax.GatherScatterMode.CLIP
        return functools.partial(_update_row, _COMBINE[name], clips)
    return None


def by_reciprocal(dividend: Array, divisor: Array) -> Array:
    return lax.mul(dividend, lax.reciprocal(divisor))


def sum_of_products(numbers: Any, dtype: Any, left: Array, right: Array) -> Array:
    """A matrix product whose order of summation, and precision, are fixed."""
    (left_summed, right_summed), (left_batch, right_batch) = numbers
    left_free, right_free = (
        [axis for axis in range(array.ndim) if axis not in (*summed, *batch)]
        for array, summed, batch in zip((left, right), *numbers, strict=True)
    )
    # JAX multiplies and sums half-precision numbers in float32.
    wide = jnp.float32 if jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4 else dtype
    left = left.astype(wide).transpose(*left_summed, *left_batch, *left_free)
    right = right.astype(wide).transpose(*right_summed, *right_batch, *right_free)
    shared = len(left_summed) + len(left_batch)
    left = lax.expand_dims(left, range(left.ndim, left.ndim + len(right_free)))
    right = lax.expand_dims(right, range(shared, shared + len(left_free)))
    return (left * right).sum(tuple(range(len(left_summed))), dtype=wide).astype(dtype)


def _while_any(loop: While, *operands: Array) -> list[Array]:
    """A loop that `vmap` gave an array for a test, as one with a single test."""

    def run(closed: ClosedJaxpr, inputs: list[Array]) -> tuple[list[Array], None]:
        return jaxpr_as_fun(closed)(*inputs), None

    return rebuilt(loop, operands, run, None, lambda *_: None)[0]


def _writes_one_row(
    numbers: Any, table: tuple[int, ...], place: tuple[int, ...], row: tuple[int, ...]
) -> bool:
    """Whether a scatter is `table.at[i]` or `table.at[i, j]` with scalar indices."""
    if len(place) != 1 or place[0] == 0:
        return False
    leading = tuple(range(place[0]))
    return (
        numbers.inserted_window_dims == leading == numbers.scatter_dims_to_operand_dims
        and row == table[len(leading) :]
    )


def _update_row(
    combine: Callable[[Array, Array], Array], clips: bool, table: Array, place: Array, row: Array
) -> Array:
    indices = [place[axis] for axis in range(len(place))]
    starts = indices + [jnp.zeros((), place.dtype)] * row.ndim
    sizes = (1,) * len(indices) + row.shape
    old = lax.dynamic_slice(table, starts, sizes, allow_negative_indices=False)
    new = combine(old, row.reshape(sizes))
    if not clips:
        for index, size in zip(indices, table.shape, strict=False):
            new = jnp.where((index >= 0) & (index < size), new, old)
    return lax.dynamic_update_slice(table, new, starts, allow_negative_indices=False)
