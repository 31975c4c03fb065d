"""`jax.vmap` of `lax.scan`. It takes any JAX code on any device, and defines the right answer."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun

from .._core.jaxprs import equations, reached_outputs
from .base import Arrays, Backend, play_to_stops
from .program import Loop, calls_python, has_guarded_loop


class Scan(Backend):
    name = "scan"

    def apply(self, closed: Any, inputs: Sequence[Array], t: Array) -> Arrays:
        evaluate = jaxpr_as_fun(closed)
        varies = reached_outputs(closed, [value.shape[-1] > 1 for value in inputs])

        def those(varying: bool, *values: Array) -> Arrays:
            pairs = zip(evaluate(*values), varies, strict=True)
            return [result for result, is_varying in pairs if is_varying == varying]

        # What all runs share, such as an instance's tables, is kept once.
        shared = iter(_each_run(lambda *one: those(False, *one), [x[..., :1] for x in inputs]))
        own = iter(_each_run(lambda *one: those(True, *one), inputs, _takes_turns(closed)))
        return [next(own if is_varying else shared) for is_varying in varies]

    def advance(
        self, loop: Loop, fixed: Sequence[Array], state: Sequence[Array], t: Array, stops: Array
    ) -> tuple[Arrays, Arrays]:
        play_round, read = jaxpr_as_fun(loop.round), jaxpr_as_fun(loop.read)

        def play(*values: Array) -> tuple[Arrays, Arrays]:
            own, first = values[: len(fixed)], values[len(fixed) :]
            return play_to_stops(
                lambda state, t: play_round(*own, *state, t),
                lambda state: read(*own, *state),
                first,
                t,
                stops,
                loop.can_stop,
            )

        return _each_run(play, [*fixed, *state], _takes_turns(loop.round))


def _each_run(function: Callable[..., Any], inputs: Sequence[Array], in_turn: bool = False) -> Any:
    """`function` in each lane: side by side, or `in_turn`."""
    wide = {n: value for n, value in enumerate(inputs) if value.shape[-1] > 1}

    def one_run(own: dict[int, Array]) -> Any:
        return function(*(own[n] if n in own else value[..., 0] for n, value in enumerate(inputs)))

    if not wide:
        return jax.tree.map(lambda result: result[..., None], one_run({}))
    runs = {n: value.transpose(-1, *range(value.ndim - 1)) for n, value in wide.items()}
    results = lax.map(one_run, runs) if in_turn else jax.vmap(one_run)(runs)
    return jax.tree.map(lambda result: result.transpose(*range(1, result.ndim), 0), results)


def _takes_turns(closed: Any) -> bool:
    """Whether `vmap` would refuse the program, or do for a run what that run skips."""
    return any(map(has_guarded_loop, closed.jaxpr.eqns)) or any(
        map(calls_python, equations(closed.jaxpr))
    )
