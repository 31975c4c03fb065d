"""Branches and loops, in which each lane takes its own way.

A block does what any of its lanes must, and the others are not `active` meanwhile. What they
compute is dropped, and they keep no loop going.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax.numpy as jnp
from jax import Array, lax

from ..._core.jaxprs import Cond, Scan, While
from ..program import flatten, needs_guard
from .indexing import blend, widen
from .kernel import Target
from .rules import width_of


class Staged(Protocol):
    """A function of arrays with lanes. `active` has a flag for each lane, or one for all."""

    def __call__(self, values: Sequence[Array], active: Array | None = None, /) -> list[Array]: ...


Known = list[Array | None]
Stage = Callable[[Target, Any, Known], Staged]


def _cond(stage: Stage, target: Target, flow: Cond, known: Known) -> Staged:
    """A block skips the true branch when no lane takes it, so rare or costly work goes there."""
    jaxprs = flow.branches
    branches = [stage(target._replace(is_guarded=True), jaxpr, known[1:]) for jaxpr in jaxprs]
    is_guarded = [any(map(needs_guard, jaxpr.eqns)) for jaxpr in jaxprs]

    def run(values: Sequence[Array], active: Array | None = None) -> list[Array]:
        index, *operands = values
        width = width_of(values)
        if width == 1 and active is not None:
            active = _any_lane(active)[None]

        def blanks() -> list[Array]:
            return [jnp.zeros((*each.shape, width), each.dtype) for each in jaxprs[0].out_avals]

        def take(number: int) -> list[Array]:
            taking = _both(active, index == number) if is_guarded[number] else None

            def results() -> list[Array]:
                return [widen(each, width) for each in branches[number](operands, taking)]

            return results() if taking is None else lax.cond(_any_lane(taking), results, blanks)

        def take_all() -> list[Array]:
            results = take(0)
            for number in range(1, len(branches)):
                results = _blend_all(target, index == number, take(number), results)
            return results

        if len(index) == 1:
            return lax.switch(index[0], [functools.partial(take, n) for n in range(len(branches))])
        # Compiling a first branch with loops twice would double the work at each level of nesting.
        if is_guarded[0]:
            return take_all()
        return lax.cond(_any_lane(index), take_all, lambda: take(0))

    return run


def _while(stage: Stage, target: Target, flow: While, known: Known) -> Staged:
    """The loop runs until every lane is done; a lane that is done keeps its values."""
    tested, fixed = flow.test_constants, flow.test_constants + flow.body_constants
    carried: Known = [None] * (len(known) - fixed)
    inner = target._replace(is_guarded=True)
    test = stage(inner, flow.test, known[:tested] + carried)
    body = stage(inner, flow.body, known[tested:fixed] + carried)

    def run(values: Sequence[Array], active: Array | None = None) -> list[Array]:
        width, varies = width_of(values), _varying(values)
        differs = _settled(flow.body, varies[tested:fixed], varies[fixed:], [])
        (is_ragged,) = flatten(flow.test).reached(varies[:tested] + differs)
        widths = [width if is_ragged or each else 1 for each in differs]

        def with_test(carry: Sequence[Array], going: Array | None) -> tuple[Array, list[Array]]:
            carry = list(map(widen, carry, widths))
            (passes,) = test([*values[:tested], *carry], going)
            return _both(going, widen(passes, width if is_ragged else 1)), carry

        def step(state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
            going, carry = state
            stepped = body([*values[tested:fixed], *carry], going)
            if is_ragged:
                stepped = _blend_all(target, going, stepped, carry)
            return with_test(stepped, going)

        first = with_test(values[fixed:], active)
        return lax.while_loop(lambda state: _any_lane(state[0]), step, first)[1]

    return run


def _scan(stage: Stage, target: Target, flow: Scan, known: Known) -> Staged:
    jaxpr, fixed, carried = flow.body, flow.constants, flow.carried
    scanned = fixed + carried
    inner = target._replace(is_guarded=target.is_guarded or not flow.length)
    body = stage(inner, jaxpr, known[:fixed] + [None] * (len(known) - fixed))

    def run(values: Sequence[Array], active: Array | None = None) -> list[Array]:
        varies = _varying(values)
        differs = _settled(jaxpr, varies[:fixed], varies[fixed:scanned], varies[scanned:])
        widths = [width_of(values) if each else 1 for each in differs]

        def step(carry: list[Array], rows: list[Array]) -> tuple[list[Array], list[Array]]:
            results = body([*values[:fixed], *carry, *rows], active)
            return list(map(widen, results[:carried], widths)), results[carried:]

        first, rows = list(map(widen, values[fixed:scanned], widths)), list(values[scanned:])
        last, stacks = lax.scan(step, first, rows, flow.length, flow.reverse)
        return [*last, *stacks]

    return run


def _varying(values: Sequence[Array]) -> list[bool]:
    return [value.shape[-1] > 1 for value in values]


def _settled(body: Any, before: list[bool], carry: list[bool], after: list[bool]) -> list[bool]:
    """Which parts of a loop's carry come to differ between lanes. A counter stays one number."""
    program = flatten(body)
    while True:
        reached = program.reached(before + carry + after)
        if carry == (carry := [was or now for was, now in zip(carry, reached, strict=False)]):
            return carry


def _both(active: Array | None, flags: Array) -> Array:
    return flags if active is None else jnp.logical_and(active, flags)


def _any_lane(flags: Array) -> Array:
    """`flags.any()`, in the form that XLA vectorises: int32, in short rows."""
    return lax.reduce_or(flags.astype(jnp.int32).reshape(-1, math.gcd(len(flags), 16)), (0, 1)) != 0


def _blend_all(
    target: Target, condition: Array, if_true: Sequence[Array], if_false: Sequence[Array]
) -> list[Array]:
    return [
        yes if yes is no else blend(target, condition, yes, no)
        for yes, no in zip(if_true, if_false, strict=True)
    ]


RULES: dict[str, Callable[[Stage, Target, Any, Known], Staged]] = {
    "cond": _cond,
    "scan": _scan,
    "while": _while,
}
