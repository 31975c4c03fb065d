"""A block of runs in lockstep, with the runs on the last axis of every array."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array, lax

from .._lanes.indexing import widen
from .._lanes.kernel import Target, as_one_kernel, opaque_zero
from .._lanes.staging import across_lanes
from . import run
from .run import Problem, Report, Setup, State, Trajectory


class Readings(NamedTuple):
    """The regret, and the latest round if it is kept, at each stop. Stops are the first axis."""

    regret: Any
    trajectory: Trajectory | None


def set_up(problem: Problem, shuffles: bool) -> Setup:
    return _once(problem, lambda problem: run.set_up(problem, shuffles), problem)


def start(setup: Setup, keeps_last: bool) -> State:
    state = _once(setup.problem, lambda setup: run.start(setup, keeps_last), setup)
    return _widened(setup, state)


def advance(
    setup: Setup, state: State, t: Array, stops: Array, fused: bool
) -> tuple[State, Readings]:
    """Play from round `t` to each of `stops` in turn. `fused` asks for one CPU kernel."""
    target = Target(fused, opaque_zero(setup.problem.task.horizon[0]))
    play_round = across_lanes(target, run.play_round, setup, state, t[None])
    regret = across_lanes(target._replace(fused=False), run.regret, setup, state)

    def to_stop(carry: tuple[Array, State], stop: Array) -> tuple[tuple[Array, State], Readings]:
        t, state = carry
        state = lax.fori_loop(
            t, stop, lambda t, state: _widened(setup, play_round(state, t[None])), state
        )
        return (stop, state), Readings(regret(state), state.last)

    def loop() -> tuple[State, Readings]:
        (_, final), readings = lax.scan(to_stop, (t, state), stops)
        return final, readings

    if not fused:
        return loop()
    kernel = as_one_kernel(loop)
    return kernel() if kernel else advance(setup, state, t, stops, fused=False)


def report(setup: Setup, state: State) -> Report:
    return _widened(setup, _once(setup.problem, lambda pair: run.report(*pair), (setup, state)))


def _once(problem: Problem, function: Callable[[Any], Any], argument: Any) -> Any:
    target = Target(False, opaque_zero(problem.task.horizon[0]))
    return across_lanes(target, function, argument)()


def _widened(setup: Setup, tree: Any) -> Any:
    return jax.tree.map(lambda leaf: widen(leaf, len(setup.problem.run)), tree)
