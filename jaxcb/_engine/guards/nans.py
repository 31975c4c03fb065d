"""Noticing when a user's own choice of action rests on a NaN.

`jnp.argmax` and JAX's samplers turn a NaN into an ordinary action, as when Exp3's weights overflow,
and the regret then depends on where the best action is listed.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from ..._blocks.cells import read_cell
from ..._core import jaxprs
from .marks import Blame, Hazard, followed

T = TypeVar("T")

# `categorical` takes an arg-max, `choice` a running sum, and a rule for ties a maximum.
_RANKINGS = {"argmax", "argmin"}
_SUMMARIES = {"cumsum", "reduce_max", "reduce_min"}
_CAUSE = (
    "the action was chosen from numbers with a NaN among them, at {line}. Look for 0 / 0, the root "
    "or logarithm of a negative number, or weights that overflow, and keep those as logarithms"
)


def chosen(act: Callable[..., T], *arguments: object) -> tuple[T, Blame]:
    """The choice `act(*arguments)`, traced, and whether its action rests on a NaN.

    That is no fault while the action has no outcome, since `argmax(total / count)` plays each
    action once by its NaN.
    """

    def action_first(*given: object) -> tuple[object, T]:
        return getattr(choice := act(*given), "action", None), choice

    hazard = Hazard(_at_risk, _reads_nan, _tests_for_nan, _CAUSE)
    (_, choice), blame = followed(hazard, slice(1), action_first, *arguments)
    return choice, blame


def _at_risk(jaxpr: Jaxpr) -> set[JaxprEqn]:
    return {
        each
        for each in jaxpr.eqns
        if each.primitive.name in _RANKINGS | _SUMMARIES
        and jnp.issubdtype(jaxprs.type_of(each.invars[0]).dtype, jnp.floating)
    }


def _reads_nan(equation: JaxprEqn, operands: Sequence[Array], result: Array) -> Array:
    if equation.primitive.name not in _RANKINGS:
        return jnp.isnan(result)
    if operands[0].ndim == 1:
        # A NaN wins, so the winner tells.
        return jnp.isnan(read_cell(operands[0], result))
    return jnp.isnan(operands[0]).any(equation.params["axes"])


def _tests_for_nan(equation: JaxprEqn) -> bool:
    name, operands = equation.primitive.name, equation.invars
    return name == "is_finite" or (name in ("eq", "ne") and operands[0] is operands[1])
