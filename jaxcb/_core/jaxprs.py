"""The one reader of JAX's traced programs: what an equation holds, and how to replay it.

JAX's versions differ on the parameters of its equations, so nothing else reads those of a call, a
branch or a loop.
"""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

V = TypeVar("V")

# fmt: off
_CALLS = {
    "checkpoint", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call",
    "custom_vmap_call", "jit", "pjit", "remat2",
}
# fmt: on
_JAXCB, _JAX = f"{Path(__file__).parents[1]}{os.sep}", f"{jax.__path__[0]}{os.sep}"


class Cond(NamedTuple):
    """Its operands are the number of a branch, and then that branch's."""

    branches: tuple[ClosedJaxpr, ...]


class While(NamedTuple):
    """`test(*test_constants, *carry)` and `body(*body_constants, *carry)`."""

    test: ClosedJaxpr
    body: ClosedJaxpr
    test_constants: int
    body_constants: int

    def split(self, operands: Sequence[V]) -> tuple[list[V], list[V], list[V]]:
        """The test's constants, the body's, and the carry."""
        return _split(operands, self.test_constants, self.body_constants)


class Scan(NamedTuple):
    """`body(*constants, *carry, *rows)` gives `(*carry, *rows)`."""

    body: ClosedJaxpr
    constants: int
    carried: int
    length: int
    reverse: bool

    def split(self, operands: Sequence[V]) -> tuple[list[V], list[V], list[V]]:
        """The constants, the carry, and the sequences."""
        return _split(operands, self.constants, self.carried)


def _split(values: Sequence[V], first: int, second: int) -> tuple[list[V], list[V], list[V]]:
    end = first + second
    return list(values[:first]), list(values[first:end]), list(values[end:])


def type_of(atom: Var | Literal) -> ShapedArray:
    """The shape and dtype of an equation's operand or result."""
    return cast(ShapedArray, atom.aval)


def called(equation: JaxprEqn) -> ClosedJaxpr | None:
    """The body of a call, which has the equation's own inputs and outputs."""
    if equation.primitive.name not in _CALLS:
        return None
    params = equation.params
    body = params.get("jaxpr") or params.get("call_jaxpr") or params["call"]
    return body if isinstance(body, ClosedJaxpr) else ClosedJaxpr(body, ())


def control_flow(equation: JaxprEqn) -> Cond | While | Scan | None:
    name, params = equation.primitive.name, equation.params
    if name == "cond":
        return Cond(tuple(params["branches"]))
    if name == "while":
        jaxprs = params["cond_jaxpr"], params["body_jaxpr"]
        return While(*jaxprs, params["cond_nconsts"], params["body_nconsts"])
    if name != "scan":
        return None

    def stacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(atom.aval.ndim > aval.ndim for atom, aval in zip(outer, inner, strict=True))

    body = params["jaxpr"]
    carried = len(equation.outvars) - stacked(equation.outvars, body.out_avals)
    constants = len(equation.invars) - stacked(equation.invars, body.in_avals) - carried
    return Scan(body, constants, carried, params["length"], params["reverse"])


def inner_jaxprs(equation: JaxprEqn) -> list[Jaxpr]:
    """All that an equation holds, of whatever kind it is."""
    return list(jaxprs_in_params(equation.params))


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every equation of a jaxpr, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        yield from within(equation)


def within(equation: JaxprEqn) -> Iterator[JaxprEqn]:
    """Every equation of an equation's own jaxprs."""
    for inner in inner_jaxprs(equation):
        yield from equations(inner)


def walk(
    closed: ClosedJaxpr,
    inputs: Sequence[V],
    apply: Callable[[JaxprEqn, list[V]], Sequence[V]],
    constant: Callable[[Any], V] = lambda value: value,
) -> list[V]:
    """A jaxpr's outputs in any domain: arrays, sets of sources, numbered values.

    Args:
        apply: An equation's results, from its operands.
        constant: What stands for a constant or a literal, given as an array.
    """
    jaxpr = closed.jaxpr
    scope = dict(zip(jaxpr.invars, inputs, strict=True))
    scope.update(zip(jaxpr.constvars, map(constant, closed.consts), strict=True))

    def read(atom: Any) -> V:
        if isinstance(atom, Literal):
            return constant(np.asarray(atom.val, type_of(atom).dtype))
        return scope[atom]

    for equation in jaxpr.eqns:
        results = apply(equation, list(map(read, equation.invars)))
        scope.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def reached_outputs(closed: ClosedJaxpr, marked: Iterable[bool]) -> list[bool]:
    """Whether each output may be computed from one of the marked inputs."""
    return walk(
        closed,
        list(marked),
        lambda equation, operands: [any(operands)] * len(equation.outvars),
        lambda _: False,
    )


def bind(equation: JaxprEqn, *operands: Any) -> list[Array]:
    """An equation's results for these operands. In a trace it keeps its line of source."""
    primitive = equation.primitive
    with source_info_util.user_context(equation.source_info.traceback):
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


def rebuilt(
    flow: Cond | While | Scan,
    operands: Sequence[Array],
    run: Callable[[ClosedJaxpr, list[Array]], tuple[list[Array], V]],
    nothing: V,
    join: Callable[[V, V], V],
    may_go_on: Callable[[V], Any] = lambda _: True,
) -> tuple[list[Array], V]:
    """A branch or a loop whose bodies are played by `run`, which also makes a note on each.

    A while loop also ends once `may_go_on` is false of the notes so far.

    Returns:
        The results, and the `join` of the notes on the bodies that were entered.
    """
    if isinstance(flow, Cond):
        branches = [lambda body=body: run(body, list(operands[1:])) for body in flow.branches]
        return lax.switch(operands[0], branches)
    if isinstance(flow, While):
        for_test, for_body, first = flow.split(operands)

        def tested(carry: list[Array], notes: V) -> tuple[Array, list[Array], V]:
            (passes,), note = run(flow.test, [*for_test, *carry])
            return passes, carry, join(notes, note)

        def step(state: tuple[Array, list[Array], V]) -> tuple[Array, list[Array], V]:
            carry, note = run(flow.body, [*for_body, *state[1]])
            if state[0].shape:
                # Under `vmap` each member has its own test, and stops changing when it is done.
                axes = range(state[0].ndim)
                carry = [
                    lax.select(lax.broadcast_in_dim(state[0], old.shape, axes), new, old)
                    for new, old in zip(carry, state[1], strict=True)
                ]
            return tested(carry, join(state[2], note))

        def goes_on(state: tuple[Array, list[Array], V]) -> Array:
            return state[0].any() & may_go_on(state[2])

        return lax.while_loop(goes_on, step, tested(first, nothing))[1:]
    constants, first, sequences = flow.split(operands)

    def scanned(state: tuple[list[Array], V], rows: list[Array]) -> tuple[Any, list[Array]]:
        results, note = run(flow.body, [*constants, *state[0], *rows])
        return (results[: flow.carried], join(state[1], note)), results[flow.carried :]

    (last, notes), stacks = lax.scan(
        scanned, (first, nothing), sequences, flow.length, flow.reverse
    )
    return [*last, *stacks], notes


def replayed(
    closed: ClosedJaxpr,
    inputs: Sequence[Array],
    rule: Callable[[JaxprEqn, list[Array], JaxprEqn | None], tuple[list[Array], V] | None],
    nothing: V,
    join: Callable[[V, V], V],
    caller: JaxprEqn | None = None,
) -> tuple[list[Array], V]:
    """A jaxpr's results with some equations replaced at any depth, and the `join` of their notes.

    Args:
        rule: From an equation, its operands and its `caller`: its results and a note, or None.
    """
    notes = [nothing]

    def apply(equation: JaxprEqn, operands: list[Array]) -> list[Array]:
        def run(body: ClosedJaxpr, given: list[Array]) -> tuple[list[Array], V]:
            return replayed(body, given, rule, nothing, join, caller_within(equation, caller))

        found = rule(equation, operands, caller)
        if found is None and (body := called(equation)):
            found = run(body, operands)
        elif found is None and (flow := control_flow(equation)):
            found = rebuilt(flow, operands, run, nothing, join)
        if found is None:
            return bind(equation, *operands)
        notes.append(found[1])
        return found[0]

    return walk(closed, inputs, apply), functools.reduce(join, notes)


def is_from_a_library(jaxpr: Jaxpr) -> bool:
    """Whether it is the trace of a function of JAX's or of jaxcb's."""
    return str(jaxpr.debug_info.func_filename).startswith((_JAX, _JAXCB))


def source_line(equation: JaxprEqn, depth: int = 1) -> str:
    """The line outside JAX that made an equation, or a caller's, as `path:line:column (name)`."""
    return source_info_util.summarize(equation.source_info, depth).partition("\n")[0]


def users_line(equation: JaxprEqn, caller: JaxprEqn | None = None, depth: int = 1) -> str | None:
    """`source_line`, or None if that is jaxcb's own.

    Args:
        caller: What `caller_within` gave, inside one of JAX's own jitted functions.
    """
    line = source_line(caller or equation, depth)
    return None if not line or line.startswith(_JAXCB) else line


def with_callers(
    jaxpr: Jaxpr, caller: JaxprEqn | None = None
) -> Iterator[tuple[JaxprEqn, JaxprEqn | None]]:
    """`equations`, each with the `caller` for `users_line`."""
    for equation in jaxpr.eqns:
        yield equation, caller
        for inner in inner_jaxprs(equation):
            yield from with_callers(inner, caller_within(equation, caller))


def caller_within(equation: JaxprEqn, caller: JaxprEqn | None) -> JaxprEqn | None:
    """The equation that answers for those inside this one, unless they do for themselves.

    JAX traces a function of its own once, so its equations carry the line of its first caller.
    """
    body = called(equation)
    is_jax = body is not None and str(body.jaxpr.debug_info.func_filename).startswith(_JAX)
    return caller or (equation if is_jax else None)
