"""Noticing when a user's signed integers wrap around, as `t**4` does from round 216."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from ..._backends.program import MOVES
from ..._core import jaxprs
from .marks import Blame, Hazard, followed

T = TypeVar("T")

# fmt: off
_ARITHMETIC = {
    "add", "sub", "mul", "square", "integer_pow", "reduce_sum", "reduce_prod", "cumsum", "cumprod",
    "dot_general", "scatter-add", "scatter-sub", "scatter-mul", "shift_left",
    "convert_element_type",
}
# fmt: on
# No round or count comes this close to 2^31, since horizons end at 2 x 10^9.
_HEADROOM = 10**8
_CAUSE = (
    "an integer overflowed at {line}. Rounds, counts and the horizon are int32, which ends at "
    "2,147,483,647: convert to a float first, as in (1.0 * t) ** 4. For numbers that are meant to "
    "wrap, use uint32"
)


def checked(function: Callable[..., T], *arguments: object) -> tuple[T, Blame]:
    """`function(*arguments)`, traced, and whether users' code among the arguments overflowed."""
    hazard = Hazard(_at_risk, _wraps, _takes_low_bits, _CAUSE)
    return followed(hazard, slice(None), function, *arguments)


def _at_risk(jaxpr: Jaxpr) -> set[JaxprEqn]:
    """The operations to check. Counting by ones, the commonest, needs no check and so is free."""
    kept = {id(each) for each in jaxpr.outvars if _is_signed(each)}
    for equation in reversed(jaxpr.eqns):
        if kept.intersection(map(id, equation.outvars)):
            kept.update(id(each) for each in equation.invars if _is_signed(each))
    sizes: dict[int, float] = {}
    found = set()
    for equation in jaxpr.eqns:
        if len(equation.outvars) != 1 or not _is_signed(result := equation.outvars[0]):
            continue
        name, operands = equation.primitive.name, equation.invars
        bounds = [_literal_size(each) or sizes.get(id(each), math.inf) for each in operands]
        is_wide = jaxprs.type_of(result).dtype.itemsize >= 4
        # What comes from unsigned numbers, as in `jax.random.randint`, is meant to wrap.
        if name == "convert_element_type" and jaxprs.type_of(operands[0]).dtype.kind in "bu":
            sizes[id(result)] = 1
        elif name in MOVES:
            sizes[id(result)] = bounds[0]
        if name == "convert_element_type":
            narrows = (
                jaxprs.type_of(operands[0]).dtype.itemsize > jaxprs.type_of(result).dtype.itemsize
            )
            is_safe = not (_is_signed(operands[0]) and narrows)
        elif name in ("add", "sub", "scatter-add", "scatter-sub"):
            # What is kept for the next round could grow by as much again in each.
            step = bounds[-1] if name.startswith("scatter") else min(bounds)
            is_safe = is_wide and step <= (1 if id(result) in kept else _HEADROOM)
        else:
            is_safe = name in ("mul", "reduce_sum", "cumsum") and is_wide and min(bounds) <= 1
        if name in _ARITHMETIC and not is_safe:
            found.add(equation)
    return found


def _is_signed(atom: object) -> bool:
    dtype = getattr(getattr(atom, "aval", None), "dtype", None)
    return getattr(dtype, "kind", None) == "i"


def _literal_size(atom: object) -> float | None:
    return max(1, np.abs(atom.val, dtype=float).max()) if isinstance(atom, Literal) else None


def _takes_low_bits(equation: JaxprEqn) -> bool:
    """`x & 255`, `x % 256` and x as unsigned are right however often x has wrapped."""
    if equation.primitive.name == "convert_element_type" and _is_signed(equation.invars[0]):
        return equation.params["new_dtype"].kind == "u"
    last = equation.invars[-1] if equation.invars else None
    if not (isinstance(last, Literal) and _is_signed(last) and np.ndim(last.val) == 0):
        return False
    if equation.params.get("name") == "remainder":
        return int(last.val) > 0 and int(last.val).bit_count() == 1
    return equation.primitive.name == "and" and int(last.val) >= 0


def _wraps(equation: JaxprEqn, values: list[Array], result: Array) -> Array:
    name, limits = equation.primitive.name, jnp.iinfo(result.dtype)
    if name == "convert_element_type":
        return result.astype(values[0].dtype) != values[0]
    if name in ("add", "sub"):
        first, second = values
        return (first ^ result) & (second ^ (result if name == "add" else first)) < 0
    if name == "shift_left":
        return (result >> values[1] != values[0]) | (values[1] >= limits.bits)
    if name in ("square", "integer_pow"):
        return jnp.abs(values[0]) > int(limits.max ** (1 / max(1, equation.params.get("y", 2))))
    floats = [jnp.asarray(each).astype(jnp.float32) for each in values]
    if name.startswith("scatter"):
        scatter = getattr(lax, name.replace("-", "_"))
        numbers, mode = equation.params["dimension_numbers"], equation.params["mode"]
        true = scatter(floats[0], values[1], floats[2], numbers, mode=mode)
    elif name == "dot_general":
        true = lax.dot_general(floats[0], floats[1], equation.params["dimension_numbers"])
    else:
        true = equation.primitive.bind(*floats, **equation.params)
    # A wrap is by 2^bits, which no rounding of a number in range comes near.
    return jnp.abs(true - result.astype(jnp.float32)) > -float(limits.min)
