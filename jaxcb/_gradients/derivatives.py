"""Differentiating what a user's code computes, and not what it says that its derivative is.

A `stop_gradient` or a custom rule would bias the gradient of the regret unless it happened to be
harmless, so both are left out. JAX's own and jaxcb's are kept.
"""

import itertools
import os
import types
from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from .._core import jaxprs
from .._engine.freshness import fresh_trace

T = TypeVar("T")

# fmt: off
# Functions of JAX's that are continuous and have true derivatives, whatever is inside them.
_KNOWN = {
    "_det", "_lu_solve", "_pinv", "_slogdet_lu", "_softmax", "_softmax_deprecated", "_solve",
    "_xlogx", "betaln", "det", "entr", "expm", "hypot", "inv", "kl_div", "log1mexp", "log_ndtr",
    "log_softmax", "logaddexp", "logaddexp2", "logit", "logsumexp", "ndtr", "ndtri", "rel_entr",
    "sinc", "slogdet", "solve", "xlog1py", "xlogy",
}
# fmt: on
_TRUE_RULES = {"relu", "relu6"}
_JAX = f"{jax.__path__[0]}{os.sep}"


def is_known_function(equation: JaxprEqn, caller: JaxprEqn | None) -> bool:
    """Whether it calls one of those functions, or is a part of one that is not jitted."""
    if _callee(equation) in _KNOWN:
        return True
    # Inside a jitted function of JAX's, an equation has the stack of its first caller.
    stack = None if caller else equation.source_info.traceback
    codes: list[types.CodeType] = stack.raw_frames()[0] if stack else []
    innermost = itertools.takewhile(lambda code: code.co_filename.startswith(_JAX), codes)
    return any(code.co_name in _KNOWN for code in innermost)


def _callee(equation: JaxprEqn) -> str | None:
    """The name of the library's function that it calls, if it calls one."""
    body = jaxprs.called(equation)
    return (
        body.jaxpr.debug_info.func_name if body and jaxprs.is_from_a_library(body.jaxpr) else None
    )


def overrides_derivative(equation: JaxprEqn, caller: JaxprEqn | None) -> bool:
    name = equation.primitive.name
    return (
        name in ("stop_gradient", "custom_jvp_call", "custom_vjp_call")
        and _callee(equation) not in _TRUE_RULES
        and not is_known_function(equation, caller)
        and jaxprs.users_line(equation, caller) is not None
    )


def has_overrides(jaxpr: Jaxpr, caller: JaxprEqn | None = None) -> bool:
    return any(_holds_override(each, caller) for each in jaxpr.eqns)


def _holds_override(equation: JaxprEqn, caller: JaxprEqn | None) -> bool:
    inner = jaxprs.caller_within(equation, caller)
    return overrides_derivative(equation, caller) or (
        any(has_overrides(each, inner) for each in jaxprs.inner_jaxprs(equation))
        and not is_known_function(equation, caller)
    )


def with_true_derivatives(function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)`, traced, with the derivative of the value that it computes."""

    def rule(
        equation: JaxprEqn, operands: list[Array], caller: JaxprEqn | None
    ) -> tuple[list[Array], None] | None:
        if not _holds_override(equation, caller):
            return jaxprs.bind(equation, *operands), None
        return (operands, None) if equation.primitive.name == "stop_gradient" else None

    closed, shapes = fresh_trace(function, *arguments)
    results, _ = jaxprs.replayed(closed, jax.tree.leaves(arguments), rule, None, lambda *_: None)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
