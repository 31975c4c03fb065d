"""Noticing when a user's signed integers wrap around, as `t**4` does from round 216.

The traced code is replayed with a mark beside each number that comes from a wrapped one. A mark is
the number of the line at fault. It counts only if it reaches a result, so the unused side of a
`jnp.where` may overflow.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from ..._backends.cpu.kernel import ELEMENTWISE
from ..._backends.program import MOVES
from ..._core import jaxprs
from ..._core.errors import InputError
from ..._core.pytree import PyTree, field
from ..freshness import fresh_trace, is_ours

T = TypeVar("T")

# fmt: off
_ARITHMETIC = {
    "add", "sub", "mul", "square", "integer_pow", "reduce_sum", "reduce_prod", "cumsum", "cumprod",
    "dot_general", "scatter-add", "scatter-sub", "scatter-mul", "shift_left",
    "convert_element_type",
}
# These take cells of their first operand to other places, and the others say which.
_TAKES = {
    "broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "rev", "dynamic_slice",
    "gather",
}
# fmt: on
_MASKS = {"b": ("and", "or"), "i": ("and", "mul")}
# No round or count comes this close to 2^31, since horizons end at 2 x 10^9.
_HEADROOM = 10**8


class Overflow(PyTree):
    """Whether a result came from a wrapped integer: `mark` numbers its line from 1, or is 0."""

    mark: Array | int = field(default=0, static=False)
    lines: tuple[str, ...] = ()

    @property
    def cause(self) -> str | None:
        if not self.mark:
            return None
        return (
            f"an integer overflowed at {self.lines[int(self.mark) - 1]}. Rounds, counts and the "
            "horizon are int32, which ends at 2,147,483,647: convert to a float first, as in "
            "(1.0 * t) ** 4. For numbers that are meant to wrap, use uint32"
        )

    def require_none(self) -> None:
        if self.cause is not None:
            raise InputError(self.cause)


def checked(function: Callable[..., T], *arguments: object) -> tuple[T, Overflow]:
    """`function(*arguments)`, traced, and whether users' code among the arguments overflowed."""
    if is_ours(jax.tree.structure(arguments)):
        return function(*arguments), Overflow()
    closed, shapes = fresh_trace(function, *arguments)
    replay = _Replay()
    results, mark = replay.run(None, closed, jax.tree.leaves(arguments))
    overflow = Overflow(mark, tuple(replay.lines)) if replay.lines else Overflow()
    return jax.tree.unflatten(jax.tree.structure(shapes), results), overflow


class _Marked(NamedTuple):
    """A value, and its marks: None, one for the whole of it, or one for each element."""

    value: Array
    marks: Array | None = None


@dataclasses.dataclass
class _Replay:
    lines: list[str] = dataclasses.field(default_factory=list)

    def run(
        self, caller: JaxprEqn | None, closed: ClosedJaxpr, inputs: Sequence[Array]
    ) -> tuple[list[Array], Array]:
        """The results, and the greatest of their marks."""
        results = self._walk(caller, closed, list(map(_Marked, inputs)))
        mark = _greatest(results)
        return [each.value for each in results], jnp.int32(0) if mark is None else mark

    def _walk(
        self, caller: JaxprEqn | None, closed: ClosedJaxpr, inputs: list[_Marked]
    ) -> list[_Marked]:
        apply = functools.partial(self._apply, caller, _at_risk(closed.jaxpr))
        return jaxprs.walk(closed, inputs, apply, _Marked)

    def _apply(
        self,
        caller: JaxprEqn | None,
        at_risk: set[JaxprEqn],
        equation: JaxprEqn,
        operands: list[_Marked],
    ) -> list[_Marked]:
        values, inner = [each.value for each in operands], jaxprs.caller_within(equation, caller)
        is_marked = any(each.marks is not None for each in operands)
        has_risks = _has_risks(equation, inner)
        if _takes_low_bits(equation):
            return list(map(_Marked, jaxprs.bind(equation, *values)))
        # A call with a derivative of its own would lose it if it were opened.
        is_plain = not equation.primitive.name.startswith("custom_")
        if (is_marked or has_risks) and is_plain and (body := jaxprs.called(equation)):
            return self._walk(inner, body, operands)
        if has_risks and (flow := jaxprs.control_flow(equation)):
            run = functools.partial(self.run, inner)
            results, mark = jaxprs.rebuilt(flow, values, run, jnp.int32(0), jnp.maximum)
            return [_Marked(each, _merged(mark, _greatest(operands))) for each in results]
        results = jaxprs.bind(equation, *values)
        marks = None
        if is_marked:
            # Our own code discards nothing that a user relies on, so one mark serves for an array.
            is_users = jaxprs.users_line(equation, caller) is not None
            marks = _passed_on(equation, operands) if is_users else _greatest(operands)
        if equation in at_risk and (line := jaxprs.users_line(equation, caller)):
            self.lines += [line] * (line not in self.lines)
            wraps = _wraps(equation, values, results[0])
            marks = _merged(marks, jnp.where(wraps, np.int32(self.lines.index(line) + 1), 0))
        return [_Marked(each, marks) for each in results]


def _has_risks(equation: JaxprEqn, caller: JaxprEqn | None) -> bool:
    """Whether one of a user's operations within the equation might overflow."""
    return any(
        any(jaxprs.users_line(each, caller) for each in _at_risk(inner))
        or any(_has_risks(each, jaxprs.caller_within(each, caller)) for each in inner.eqns)
        for inner in jaxprs.inner_jaxprs(equation)
    )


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


def _passed_on(equation: JaxprEqn, operands: list[_Marked]) -> Array | None:
    """The marks that the results take from the operands."""
    name, (first, *others) = equation.primitive.name, operands
    if name in _TAKES and jnp.ndim(first.marks if first.marks is not None else 0):
        params = equation.params | ({"fill_value": 0} if name == "gather" else {})
        places = [each.value for each in others]
        return _merged(equation.primitive.bind(first.marks, *places, **params), _greatest(others))
    if name not in ELEMENTWISE:
        return _greatest(operands)
    shape = jaxprs.type_of(equation.outvars[0]).shape
    marks = [each.marks for each in operands]
    if name == "select_n" and any(each is not None for each in marks[1:]):
        cases = [np.int32(0) if each is None else each for each in marks[1:]]
        spread = jnp.broadcast_shapes(*map(jnp.shape, (first.value, *cases)))
        marks[1:] = [lax.select_n(first.value, *(jnp.broadcast_to(x, spread) for x in cases))]
    elif name in _MASKS.get(getattr(first.value.dtype, "kind", ""), ()):
        # A sound False, 0 or True settles the result whatever the other operand is.
        settles = [
            (value == (name == "or")) & (own is None or own == 0) for value, own in operands[::-1]
        ]
        marks = [
            x if x is None else jnp.where(s, 0, x) for x, s in zip(marks, settles, strict=True)
        ]
    merged = functools.reduce(_merged, marks)
    return merged if merged is None or not jnp.ndim(merged) else jnp.broadcast_to(merged, shape)


def _merged(one: Array | None, other: Array | None) -> Array | None:
    if one is None or other is None or one is other:
        return other if one is None else one
    return jnp.maximum(one, other)


def _greatest(values: Sequence[_Marked]) -> Array | None:
    marks = {id(each.marks): each.marks for each in values if each.marks is not None}
    tops = [jnp.max(each, initial=0) if jnp.ndim(each) else each for each in marks.values()]
    return functools.reduce(_merged, tops, None)
