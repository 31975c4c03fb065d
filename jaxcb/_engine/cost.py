"""How much arithmetic a round takes. It is counted and not timed, so it is the same everywhere."""

import math
from typing import Any

import jax

from .._backends.program import flatten
from .._core.jaxprs import inner_jaxprs
from .traced import TracedRun

_MOVES = {"broadcast_in_dim", "convert_element_type", "iota", "reshape", "slice", "squeeze"}
_READS = {"dynamic_slice", "gather"}


def operations_per_round(traced: TracedRun) -> int:
    """The elements that a round's operations touch, apart from what is done before the loop."""
    program = flatten(traced.loop.round)
    fixed = program.inputs[: len(jax.tree.leaves(traced.shapes.setup))]
    return sum(_elements(operation.equation) for operation in program.split(fixed)[1])


def _elements(equation: Any) -> int:
    if inner := inner_jaxprs(equation):
        once = sum(_elements(each) for jaxpr in inner for each in jaxpr.eqns)
        return equation.params.get("length", 1) * once
    if (name := equation.primitive.name) in _MOVES:
        return 0
    arrays = [*equation.outvars, *(() if name in _READS else equation.invars)]
    return max((math.prod(each.aval.shape) for each in arrays), default=0)
