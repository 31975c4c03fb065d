"""Following a bad number through a user's code, to see whether a result rests on it.

The traced code is replayed with a mark beside each number that comes from a bad one. A mark is the
number of the line at fault. It counts only if it reaches a result, so the unused side of a
`jnp.where` may go wrong.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from ..._backends.cpu.kernel import ELEMENTWISE
from ..._core import jaxprs
from ..._core.errors import InputError
from ..._core.pytree import PyTree, field
from ..freshness import fresh_trace, is_ours

T = TypeVar("T")

# fmt: off
# These take cells of their first operand to other places, and the others say which.
_TAKES = {
    "broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "rev", "dynamic_slice",
    "gather",
}
# fmt: on
_MASKS = {"b": ("and", "or"), "i": ("and", "mul")}


class Hazard(NamedTuple):
    """A way in which a number goes bad.

    Attributes:
        at_risk: The operations to check.
        strikes: Where one of them went wrong, from its operands and its result.
        is_immune: Whether an operation's result is right even if an operand is bad.
        cause: The message, with a place for the `line`.
    """

    at_risk: Callable[[Jaxpr], set[JaxprEqn]]
    strikes: Callable[[JaxprEqn, list[Array], Array], Array]
    is_immune: Callable[[JaxprEqn], bool]
    cause: str


class Blame(PyTree):
    """Whether a result came from a bad number: `mark` numbers its cause from 1, or is 0."""

    mark: Array | int = field(default=0, static=False)
    causes: tuple[str, ...] = ()

    @property
    def cause(self) -> str | None:
        return self.causes[int(self.mark) - 1] if self.mark else None

    def require_none(self) -> None:
        if self.cause is not None:
            raise InputError(self.cause)


def followed(
    hazard: Hazard, results_that_count: slice, function: Callable[..., T], *arguments: object
) -> tuple[T, Blame]:
    """`function(*arguments)`, traced, and whether users' code among the arguments went wrong."""
    if is_ours(jax.tree.structure(arguments)):
        return function(*arguments), Blame()
    closed, shapes = fresh_trace(function, *arguments)
    replay = _Replay(hazard)
    results, mark = replay.run(None, closed, jax.tree.leaves(arguments), results_that_count)
    causes = tuple(hazard.cause.format(line=line) for line in replay.lines)
    blame = Blame(mark, causes) if causes else Blame()
    return jax.tree.unflatten(jax.tree.structure(shapes), results), blame


class _Marked(NamedTuple):
    """A value, and its marks: None, one for the whole of it, or one for each element."""

    value: Array
    marks: Array | None = None


@dataclasses.dataclass
class _Replay:
    hazard: Hazard
    lines: list[str] = dataclasses.field(default_factory=list)

    def run(
        self,
        caller: JaxprEqn | None,
        closed: ClosedJaxpr,
        inputs: Sequence[Array],
        results_that_count: slice = slice(None),
    ) -> tuple[list[Array], Array]:
        """The results, and the greatest of their marks."""
        results = self._walk(caller, closed, list(map(_Marked, inputs)))
        mark = _greatest(results[results_that_count])
        return [each.value for each in results], jnp.int32(0) if mark is None else mark

    def _walk(
        self, caller: JaxprEqn | None, closed: ClosedJaxpr, inputs: list[_Marked]
    ) -> list[_Marked]:
        apply = functools.partial(self._apply, caller, self.hazard.at_risk(closed.jaxpr))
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
        has_risks = self._has_risks(equation, inner)
        # Taken out of a function of JAX's, it would show the line of that function's first caller.
        placed = equation.replace(source_info=caller.source_info) if caller else equation
        if self.hazard.is_immune(equation):
            return list(map(_Marked, jaxprs.bind(placed, *values)))
        # A call with a derivative of its own would lose it if it were opened.
        is_plain = not equation.primitive.name.startswith("custom_")
        if (is_marked or has_risks) and is_plain and (body := jaxprs.called(equation)):
            return self._walk(inner, body, operands)
        if has_risks and (flow := jaxprs.control_flow(equation)):
            run = functools.partial(self.run, inner)
            results, mark = jaxprs.rebuilt(flow, values, run, jnp.int32(0), jnp.maximum)
            return [_Marked(each, _merged(mark, _greatest(operands))) for each in results]
        results = jaxprs.bind(placed, *values)
        marks = None
        if is_marked:
            # Our own code discards nothing that a user relies on, so one mark serves for an array.
            is_users = jaxprs.users_line(equation, caller) is not None
            marks = _passed_on(equation, operands) if is_users else _greatest(operands)
        if equation in at_risk and (line := jaxprs.users_line(equation, caller)):
            self.lines += [line] * (line not in self.lines)
            is_bad = self.hazard.strikes(equation, values, results[0])
            marks = _merged(marks, jnp.where(is_bad, np.int32(self.lines.index(line) + 1), 0))
        return [_Marked(each, marks) for each in results]

    def _has_risks(self, equation: JaxprEqn, caller: JaxprEqn | None) -> bool:
        """Whether one of a user's operations within the equation might go wrong."""
        return any(
            any(jaxprs.users_line(each, caller) for each in self.hazard.at_risk(inner))
            or any(self._has_risks(x, jaxprs.caller_within(x, caller)) for x in inner.eqns)
            for inner in jaxprs.inner_jaxprs(equation)
        )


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
