"""A traced function as a flat list of operations, with the nested calls spliced in."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.extend.core import Literal

from .rewrites import rewritten

_CALLS = {"jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call"}
# Jitted building blocks that have a rule of their own.
_BLOCKS = {"best_action", "write_cells"}


class Operation(NamedTuple):
    """One primitive or building block. Values are referred to by number."""

    name: str
    equation: Any
    inputs: list[int]
    outputs: list[int]


class Program(NamedTuple):
    inputs: list[int]
    constants: dict[int, Any]
    operations: list[Operation]
    outputs: list[int]


def flatten(closed: Any) -> Program:
    """The live operations of a closed jaxpr."""
    numbers = itertools.count()
    constants: dict[int, Any] = {}
    operations: list[Operation] = []

    def constant(value: Any) -> int:
        constants[number := next(numbers)] = value
        return number

    def splice(closed: Any, inputs: Sequence[int]) -> list[int]:
        jaxpr = getattr(closed, "jaxpr", closed)
        scope = dict(zip(jaxpr.invars, inputs, strict=True))
        held = map(constant, getattr(closed, "consts", ()))
        scope.update(zip(jaxpr.constvars, held, strict=True))

        def read(atom: Any) -> int:
            if isinstance(atom, Literal):
                return constant(np.asarray(atom.val, cast(Any, atom.aval).dtype))
            return scope[atom]

        for equation in jaxpr.eqns:
            name, arguments = equation.primitive.name, [read(atom) for atom in equation.invars]
            inner = None
            if name in _CALLS:
                inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
                if _is_block(equation, inner):
                    name, inner = equation.params["name"], None
            elif (rewrite := rewritten(equation)) is not None:
                inner = _trace(rewrite, equation.invars)
            if inner is None:
                results = [next(numbers) for _ in equation.outvars]
                operations.append(Operation(name, equation, arguments, results))
            else:
                results = splice(inner, arguments)
            scope.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    inputs = [next(numbers) for _ in closed.jaxpr.invars]
    outputs = splice(closed, inputs)
    return Program(inputs, constants, _live(operations, outputs), outputs)


def _is_block(equation: Any, inner: Any) -> bool:
    """Whether a call is to one of ours, and not to a user's function of the same name."""
    if equation.params.get("name") not in _BLOCKS:
        return False
    return "_blocks" in (inner.jaxpr.debug_info.func_src_info or "")


def _trace(function: Callable[..., Any], atoms: Sequence[Any]) -> Any:
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in atoms]
    return jax.make_jaxpr(function)(*shapes)


def _live(operations: list[Operation], outputs: list[int]) -> list[Operation]:
    needed, kept = set(outputs), []
    for operation in reversed(operations):
        if operation.equation.effects or needed.intersection(operation.outputs):
            needed.update(operation.inputs)
            kept.append(operation)
    return kept[::-1]
