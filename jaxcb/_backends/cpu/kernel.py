"""Compiling a whole loop as one CPU kernel, and steering XLA's fusion inside it.

Both rest on internal XLA attributes. Results never depend on them: where they are ignored the
same numbers come, more slowly.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._core.jaxprs import equations

# fmt: off
ELEMENTWISE = frozenset({
    "abs", "acos", "acosh", "add", "add_any", "and", "asin", "asinh", "atan", "atan2", "atanh",
    "cbrt", "ceil", "clamp", "clz", "complex", "convert_element_type", "copy", "cos", "cosh",
    "digamma", "eq_to", "imag", "le_to", "lt_to", "real",
    "div", "eq", "erf", "erf_inv", "erfc", "exp", "exp2", "expm1", "floor", "ge", "gt",
    "integer_pow", "is_finite", "le", "lgamma", "log", "log1p", "logistic", "lt", "max", "min",
    "mul", "ne", "neg", "nextafter", "not", "or", "population_count", "pow", "rem", "round",
    "rsqrt", "select_n", "shift_left", "shift_right_arithmetic", "shift_right_logical", "sign",
    "sin", "sinh", "sqrt", "square", "stop_gradient", "sub", "tan", "tanh", "xor",
    "fmuladd", "log2", "one_minus_square", "polynomial", "sinpi",
})
# What XLA can emit inside one kernel. Scatters, sorts and library calls are beyond it.
_EMITTABLE = ELEMENTWISE | {
    "argmax", "argmin", "best_action", "bitcast_convert_type", "broadcast_in_dim", "concatenate",
    "cond", "write_cells",
    "cummax", "cummin", "cumprod", "cumsum", "custom_jvp_call", "dynamic_slice",
    "dynamic_update_slice", "gather", "iota", "jit", "pad", "random_bits", "random_fold_in",
    "random_gamma", "random_seed", "random_split", "random_unwrap", "random_wrap", "reduce_and",
    "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum", "reshape", "rev", "scan",
    "slice", "split", "squeeze", "stack", "threefry2x32", "transpose", "unstack", "while",
}
# fmt: on
_MOST_CONSTANT_BYTES = 10_000


class Target(NamedTuple):
    """What the rules need to know about the code that they emit.

    Attributes:
        fused: Whether it will be part of one CPU kernel.
        zero: -0.0, computed so that no compiler can know it.
        is_guarded: Whether it lies in a branch or a loop that a run may skip.
        is_cpu: Whether it is compiled for a CPU, and under no transformation of a caller's.
    """

    fused: bool
    zero: Array
    is_guarded: bool = False
    is_cpu: bool = False

    def rounded(self, value: Array) -> Array:
        """`value`, safe from being merged with the next operation.

        Whether `a * b + c` becomes a fused multiply-add varies with the width. `a * b + zero`
        rounds the same either way.
        """
        if not jnp.issubdtype(value.dtype, jnp.floating) or value.dtype.itemsize == 1:
            return value
        return jax.lax.add(value, self.zero.astype(value.dtype))

    def disguised(self, value: Array, decoy: Array) -> Array:
        """`value`, as a choice between the two that no compiler can settle."""
        return jax.lax.select(self.zero == 0, value, decoy)

    def stored(self, value: Array, *, is_costly: bool = False) -> Array:
        """`value`, computed once. XLA would repeat the work in each element of each consumer.

        Outside a kernel that takes a call, which only a costly value repays.
        """
        if not (self.fused or (is_costly and self.is_cpu)) or isinstance(value, np.ndarray):
            return value
        with _attributes(inlineable="false"):
            return _copy(value)


@jax.jit
def _copy(value: Array) -> Array:
    return jnp.copy(value)


def opaque_zero(t: Array) -> Array:
    """-0.0, from a round's number, which no compiler knows not to be negative."""
    return jax.lax.optimization_barrier(jnp.where(t >= 0, -0.0, 1.0).astype(jnp.float32))


def as_one_kernel(function: Callable[[], Any]) -> Any:
    """`function()` compiled as one kernel, or None if it holds something that cannot be."""
    jitted = jax.jit(function)
    with _in_one_kernel():
        closed = jitted.trace().jaxpr
    if not all(each.primitive.name in _EMITTABLE for each in equations(closed.jaxpr)):
        return None
    if any(map(_is_large_and_shared, [*closed.in_avals, *closed.consts])):
        jitted = jax.jit(_with_large_constants_hidden(function))
    with _in_one_kernel():
        # XLA aborts on a kernel with an unused argument. An outer call passes them all on.
        return jax.jit(lambda: jitted())()


def _in_one_kernel() -> contextlib.AbstractContextManager[None]:
    return _attributes(xla_cpu_small_call="true", inlineable="false")


def _attributes(**attributes: str) -> contextlib.AbstractContextManager[None]:
    # Imported here, so that `scan` outlives this experimental module.
    from jax.experimental.xla_metadata import set_xla_metadata

    return set_xla_metadata(**attributes)


def _is_large_and_shared(value: Any) -> bool:
    return value.shape[-1:] == (1,) and value.size * value.dtype.itemsize > _MOST_CONSTANT_BYTES


def _with_large_constants_hidden(function: Callable[[], Any]) -> Callable[[], Any]:
    """XLA also aborts on a large constant in a kernel, so it must not see that one is constant."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()
    hide = jax.lax.optimization_barrier
    held = [hide(each) if _is_large_and_shared(each) else each for each in closed.consts]
    form = jax.tree.structure(shapes)
    return lambda: jax.tree.unflatten(form, jax.core.eval_jaxpr(closed.jaxpr, held))
