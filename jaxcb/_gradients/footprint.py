"""Refusing a gradient that cannot fit in memory."""

import math
from collections.abc import Callable

import jax
from jax import Array
from jax.extend.core import Jaxpr

from .._core import jaxprs, memory
from .._engine.freshness import shapes_of
from .surrogate import Runs, stretches_of

# Each round's regret, log-probability and outcome, and what is summed from them.
_LEAST_PER_ROUND, _MOST_PER_ROUND = 12, 64


def require_room(
    runs: Runs, instances: int, total: Callable[..., Array], arguments: object
) -> None:
    """Raise unless the gradient of `total(arguments)` fits.

    It holds arrays with an entry for each round, the state before each stretch, and the
    temporaries of one stretch. Where the bounds leave a doubt, XLA says what it would allocate.
    """
    count, (stretches, length) = runs.each * instances, stretches_of(runs.horizon)
    one_round = runs.program.loop.round
    least = count * runs.horizon * _LEAST_PER_ROUND
    state = sum(map(_size, one_round.out_avals))
    temporaries = (length + 2) * (state + _temporaries(one_round.jaxpr))
    most = count * (runs.horizon * _MOST_PER_ROUND + 2 * (stretches * state + temporaries))
    needed = least
    if least <= memory.total_memory() < most:
        compiled = jax.jit(jax.grad(total)).lower(*shapes_of(arguments)).compile()
        needed = getattr(compiled.memory_analysis(), "temp_size_in_bytes", most)
    memory.require_memory(
        needed,
        f"the gradient of {count:,} runs of {runs.horizon:,} rounds",
        "ask for fewer runs or instances at a time, and average the gradients of several keys",
    )


def _temporaries(jaxpr: Jaxpr) -> int:
    """The bytes of every value that it computes."""
    total = 0
    for equation in jaxpr.eqns:
        flow = jaxprs.control_flow(equation)
        repeats = flow.length if isinstance(flow, jaxprs.Scan) else 1
        total += repeats * sum(map(_temporaries, jaxprs.inner_jaxprs(equation)))
        total += sum(_size(variable.aval) for variable in equation.outvars)
    return total


def _size(aval: object) -> int:
    return math.prod(getattr(aval, "shape", ())) * getattr(getattr(aval, "dtype", 0), "itemsize", 0)
