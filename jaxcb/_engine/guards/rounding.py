"""Noticing when a user's running sum has outgrown its floats, as a float32's does by 2^24 terms.

A few hundred spare rounds are played from a run's state, and each addition into that state is set
against what it should have added. So the run itself pays nothing.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from ..._backends.program import MOVES
from ..._core import jaxprs
from ..._core.errors import InputError
from ..._core.executables import Jitted
from ..traced import TracedRun

_SUMS = {"add", "sub", "scatter-add", "scatter-sub"}
# fmt: off
_LINEAR = _SUMS | MOVES | {
    "concatenate", "div", "dynamic_slice", "dynamic_update_slice", "gather", "mul", "neg",
    "scatter", "select_n", "slice", "stack", "stop_gradient", "unstack",
}
# fmt: on
_SPARE_ROUNDS = 512
# Of the terms' total size; and of the sum's, if the run had lost at this rate throughout.
_MOST_LOST, _LEAST_THAT_MATTERS = 0.02, 0.01
# A constant this small keeps a quotient defined, and is not meant to count.
_EPSILON = 1e-4


class _Flow(NamedTuple):
    """The leaves of the state, and the additions, of which a value is a linear function."""

    leaves: frozenset[int] = frozenset()
    sums: frozenset[JaxprEqn] = frozenset()


class _Sum(NamedTuple):
    """An addition whose result is the next round's operand number `place`.

    Attributes:
        corrects_itself: Whether the term depends on the sum too, as in a running mean.
    """

    line: str
    place: int
    corrects_itself: bool


def first_doubtful_round(traced: TracedRun) -> int | None:
    """Before this no sum can have lost much. None if the state has no sum of a user's."""
    sums = () if traced.is_built_in else _running_sums(traced.loop.round)
    types = [jaxprs.type_of(equation.outvars[0]).dtype for equation in sums]
    return min((2 ** (jnp.finfo(each).nmant - 3) for each in types), default=None)


def require_sums_that_grow(
    traced: TracedRun, setup: Sequence[Array], state: Sequence[Array], t: int
) -> None:
    """Raise if a sum is losing its terms, in a run that has these leaves after `t` rounds."""
    totals = np.asarray(_losses(traced, setup, state, np.int32(t)), float)
    for (equation, each), row in zip(_running_sums(traced.loop.round).items(), totals, strict=True):
        lost, squares, sizes, terms, held = np.abs(row)
        has_converged = each.corrects_itself and sizes > 0.99 * terms
        matters = lost > _MOST_LOST * terms and lost * t > _LEAST_THAT_MATTERS * held
        if matters and lost > 5 * squares**0.5 and not has_converged:
            dtype = jaxprs.type_of(equation.outvars[0]).dtype
            raise InputError(
                f"by round {t:,} the {dtype} sum at {each.line} is too large for its terms, and "
                f"rounds away {lost / terms:.0%} of them. Keep counts as integers and rewards in a "
                "jaxcb.Tally, which stays accurate, or set JAX_ENABLE_X64=1"
            )


@functools.lru_cache(maxsize=64)
def _running_sums(closed: ClosedJaxpr) -> dict[JaxprEqn, _Sum]:
    seen: dict[JaxprEqn, tuple[str, list[_Flow]]] = {}

    def follow(caller: JaxprEqn | None, closed: ClosedJaxpr, inputs: list[_Flow]) -> list[_Flow]:
        return jaxprs.walk(closed, inputs, functools.partial(apply, caller), lambda _: _Flow())

    def apply(caller: JaxprEqn | None, equation: JaxprEqn, operands: list[_Flow]) -> list[_Flow]:
        name, inner = equation.primitive.name, jaxprs.caller_within(equation, caller)
        if body := jaxprs.called(equation):
            return follow(inner, body, operands)
        if isinstance(flow := jaxprs.control_flow(equation), jaxprs.Cond):
            branches = [follow(inner, each, operands[1:]) for each in flow.branches]
            return list(map(_joined, zip(*branches, strict=True)))
        passed = _joined(operands[:1] if name == "div" else operands if name in _LINEAR else ())
        if name in _SUMS and _may_round(equation) and (line := jaxprs.users_line(equation, caller)):
            seen[equation] = line, [operands[0], operands[-1]]
            passed = passed._replace(sums=passed.sums | {equation})
        return [passed if _is_float(each) else _Flow() for each in equation.outvars]

    held = len(closed.out_avals)
    inputs = [_Flow()] * (len(closed.in_avals) - held - 1)
    state = [_Flow(frozenset([number])) for number in range(held)]
    results = follow(None, closed, [*inputs, *state, _Flow()])
    found = {}
    for equation, (line, operands) in seen.items():
        written = {number for number, each in enumerate(results) if equation in each.sums}
        first, last = (each.leaves & written for each in operands)
        # Two leaves that feed each other are a sum and its compensation, as in Kahan's.
        if len(first | last) == 1:
            found[equation] = _Sum(line, 0 if first else -1, first == last)
    return found


def _joined(flows: Sequence[_Flow]) -> _Flow:
    return _Flow(*(frozenset().union(*sets) for sets in zip(_Flow(), *flows, strict=True)))


def _is_float(atom: object) -> bool:
    return jnp.issubdtype(getattr(getattr(atom, "aval", None), "dtype", bool), jnp.floating)


def _may_round(equation: JaxprEqn) -> bool:
    literals = (np.abs(each.val).max() for each in equation.invars if isinstance(each, Literal))
    return _is_float(equation.outvars[0]) and min(literals, default=1) > _EPSILON


@Jitted
def _losses(traced: TracedRun, setup: Sequence[Array], state: Sequence[Array], t: Array) -> Array:
    """`[sums, 5]`: the errors' total, their squares' and sizes', and the terms' and the sum's."""
    sums = _running_sums(traced.loop.round)
    nothing = jnp.zeros((len(sums), 5), jnp.float32)

    def measured(equation: JaxprEqn, operands: list[Array], _: object) -> tuple | None:
        if equation not in sums:
            return None
        (result,), name = jaxprs.bind(equation, *operands), equation.primitive.name
        if name.startswith("scatter"):
            pair = operands[0], jaxprs.bind(equation, jnp.zeros_like(result), *operands[1:])[0]
        else:
            pair = operands[0], -operands[1] if name == "sub" else operands[1]
        held, term = pair[::-1] if sums[equation].place else pair
        if sums[equation].corrects_itself:
            held, term = (jnp.where(abs(held) > abs(term), *x) for x in (pair, pair[::-1]))
        error = ((lax.optimization_barrier(result) - held) - term).astype(jnp.float32)
        parts = error, error**2, abs(error), abs(term), abs(held) * (term != 0)
        row = [jnp.where(jnp.isfinite(error), each, 0).sum(dtype=jnp.float32) for each in parts]
        return [result], nothing.at[list(sums).index(equation)].set(jnp.stack(row))

    def play(state: list[Array], t: Array) -> tuple[list[Array], Array]:
        return jaxprs.replayed(traced.loop.round, [*setup, *state, t], measured, nothing, jnp.add)

    rounds = jnp.maximum(t - _SPARE_ROUNDS + jnp.arange(_SPARE_ROUNDS, dtype=jnp.int32), 0)
    return lax.scan(play, jax.tree.leaves(state), rounds)[1].sum(0)
