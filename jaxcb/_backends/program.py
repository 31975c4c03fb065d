"""What every back end is given: one run's traced round, and that as a flat list of operations."""

import functools
import itertools
import typing
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn

from .._core.jaxprs import called, source_line, walk, within
from . import linalg
from .rewrites import by_reciprocal, rewritten

MOVES = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze", "transpose"}
_Origin = typing.Literal["constant", "broadcast"]


class Loop(NamedTuple):
    """One run's loop, as closed jaxprs over flat lists of arrays.

    Attributes:
        round: `(*fixed, *state, t) -> state`.
        read: `(*fixed, *state) -> readings`.
        can_stop: Whether the state ends with an int32 that is negative until the run stops. No
            round changes a stopped run, so a back end leaves them out.
    """

    round: Any
    read: Any
    can_stop: bool = False


class Operation(NamedTuple):
    """One primitive or building block. Values are referred to by number.

    Attributes:
        callers: The equations that it was spliced in for, from the innermost.
    """

    name: str
    equation: Any
    inputs: list[int]
    outputs: list[int]
    callers: tuple[Any, ...] = ()


class Program(NamedTuple):
    inputs: list[int]
    constants: dict[int, Any]
    operations: list[Operation]
    outputs: list[int]

    def split(
        self, known: Collection[int], is_guarded: bool = False
    ) -> tuple[list[Operation], list[Operation]]:
        """The operations that the constants and the `known` inputs determine, and the rest.

        Given the inputs that stay fixed through a loop, the first can be done before it. In a
        program that `is_guarded`, so that a run may skip it, loops and callbacks stay in place.
        """
        determined, invariant, rest = {*self.constants, *known}, [], []
        for operation in self.operations:
            stays = operation.equation.effects or (is_guarded and needs_guard(operation.equation))
            if determined.issuperset(operation.inputs) and not stays:
                determined.update(operation.outputs)
                invariant.append(operation)
            else:
                rest.append(operation)
        return invariant, rest

    def reached(self, inputs: Sequence[bool]) -> list[bool]:
        """Which outputs may depend on the marked inputs."""
        marked = set(itertools.compress(self.inputs, inputs))
        for operation in self.operations:
            if marked.intersection(operation.inputs):
                marked.update(operation.outputs)
        return [number in marked for number in self.outputs]


class Unsupported(Exception):
    """A back end cannot play an operation. The message names it and the line that it came from."""

    def __init__(self, operation: Operation, detail: str = "") -> None:
        # Inside one of JAX's own functions there is no line of the user's.
        line = next(filter(None, map(source_line, (operation.equation, *operation.callers))), "")
        super().__init__(
            f"it has no rule for {operation.name}{f' ({detail})' * bool(detail)}"
            + f", at {line}" * bool(line)
        )


def needs_guard(equation: Any) -> bool:
    """Whether it holds a loop or calls Python, and so must not be done for a run that skips it."""
    return any(
        each.primitive.name in ("while", "scan") or calls_python(each)
        for each in (equation, *within(equation))
    )


def calls_python(equation: Any) -> bool:
    return "callback" in equation.params or equation.primitive.name == "debug_print"


def has_guarded_loop(equation: Any) -> bool:
    """Whether a `while_loop` lies in a branch or in another one.

    `vmap` would make the runs that skip it enter it too, and they might never leave.
    """
    return any(
        nested.primitive.name == "while"
        for each in (equation, *within(equation))
        if each.primitive.name in ("cond", "while")
        for nested in within(each)
    )


def flatten(closed: Any) -> Program:
    """The live operations of a closed jaxpr, with the nested calls spliced in.

    Each `div` that is left is a true division.
    """
    numbers = itertools.count()
    constants: dict[int, Any] = {}
    operations: list[Operation] = []
    origins: dict[int, _Origin] = {}
    # `inv`, `solve` and `det` each factorise their matrix, and XLA would not merge the loops.
    originals: dict[int, int] = {}
    factors: dict[int, list[int]] = {}

    def constant(value: Any) -> int:
        constants[new := next(numbers)] = value
        origins[new] = "constant"
        return new

    def splice(closed: ClosedJaxpr, inputs: list[int], callers: tuple[JaxprEqn, ...]) -> list[int]:
        return walk(closed, inputs, functools.partial(number, callers), constant)

    def number(
        callers: tuple[JaxprEqn, ...], equation: JaxprEqn, arguments: list[int]
    ) -> list[int]:
        name, inner = equation.primitive.name, called(equation)
        if name == "div" and _is_by_reciprocal(equation, *map(origins.get, arguments)):
            inner = _trace(by_reciprocal, equation.invars)
        elif rewrite := rewritten(equation) or linalg.rewritten(equation, callers):
            inner = _trace(rewrite, equation.invars)
        if inner is None:
            results = [next(numbers) for _ in equation.outvars]
            operations.append(Operation(name, equation, arguments, results, callers))
            if name in MOVES and (arguments[0] in origins or _grows(equation, 0)):
                origins[results[0]] = origins.get(arguments[0], "broadcast")
        else:
            results = splice(inner, arguments, (equation, *callers))
        if name == "stop_gradient":
            originals[results[0]] = originals.get(arguments[0], arguments[0])
        elif name == "lu":
            return factors.setdefault(originals.get(arguments[0], arguments[0]), results)
        return results

    inputs = [next(numbers) for _ in closed.jaxpr.invars]
    outputs = splice(closed, inputs, ())
    return Program(inputs, constants, live(operations, outputs), outputs)


def _is_by_reciprocal(equation: Any, dividend: _Origin | None, divisor: _Origin | None) -> bool:
    """Whether a `div` is `a * (1 / b)`, as `jax.jit` makes it for one run.

    That is so where the divisor is a constant or a broadcast. XLA would also count a broadcast
    over the runs that happen to share it, and so round a run differently in another batch.
    """
    if equation.outvars[0].aval.dtype.kind != "f" or dividend == divisor == "constant":
        return False
    return divisor is not None or _grows(equation, 1)


def _grows(equation: Any, argument: int) -> bool:
    return bool(equation.invars[argument].aval.size < equation.outvars[0].aval.size)


def _trace(function: Callable[..., Any], atoms: Sequence[Any]) -> Any:
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in atoms]
    return jax.make_jaxpr(function)(*shapes)


def live(operations: list[Operation], outputs: list[int]) -> list[Operation]:
    needed, kept = set(outputs), []
    for operation in reversed(operations):
        if operation.equation.effects or needed.intersection(operation.outputs):
            needed.update(operation.inputs)
            kept.append(operation)
    return kept[::-1]
