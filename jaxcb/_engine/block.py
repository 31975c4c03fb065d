"""A block of runs in lockstep, with the runs on the last axis of every array."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._lanes.indexing import widen
from .._lanes.kernel import Target, as_one_kernel, opaque_zero
from .._lanes.staging import across_lanes
from . import run
from .run import Problem, Report, Setup, State, Trajectory
from .streams import Draws, first_draws

_Carry = tuple[Array, State]


class Readings(NamedTuple):
    """The regret, and the latest round if it is kept, at each stop. Stops are the first axis."""

    regret: Any
    trajectory: Trajectory | None


def draw(seed: Array, instance: Array, number: Array, shuffled: int | None) -> Draws:
    # Nothing here is rounded, so the zero need not be opaque.
    target, numbers = Target(False, jnp.float32(-0.0)), (seed, instance, number)
    one_run = functools.partial(first_draws, shuffled=shuffled)
    return across_lanes(target, lambda numbers: one_run(*numbers), numbers)()


def set_up(problem: Problem, shuffles: bool) -> Setup:
    shuffled = len(problem.gaps) if shuffles else None
    return set_up_from(problem, draw(problem.seed, problem.instance, problem.run, shuffled))


def set_up_from(problem: Problem, draws: Draws) -> Setup:
    return _once(problem, lambda pair: run.set_up(*pair), (problem, draws))


def start(setup: Setup, keeps_last: bool) -> State:
    state = _once(setup.problem, lambda setup: run.start(setup, keeps_last), setup)
    return _widened(setup, state)


def advance(
    setup: Setup, state: State, t: Array, stops: Array, fused: bool, unroll: int = 1
) -> tuple[State, Readings]:
    """Play from round `t` to each of `stops` in turn.

    `fused` asks for one CPU kernel. `unroll` is the rounds played between tests of the loop.
    """
    target = Target(fused, opaque_zero(setup.problem.task.horizon[0]))
    play_round = across_lanes(target, run.play_round, setup, state, t[None])
    regret = across_lanes(target._replace(fused=False), run.regret, setup, state)

    def in_strides(carry: _Carry, stop: Array, stride: int) -> _Carry:
        def play(carry: _Carry) -> _Carry:
            t, state = carry
            for _ in range(stride):
                t, state = t + 1, _widened(setup, play_round(state, t[None]))
            return t, state

        return lax.while_loop(lambda carry: carry[0] + stride <= stop, play, carry)

    def to_stop(carry: _Carry, stop: Array) -> tuple[_Carry, Readings]:
        if unroll > 1:
            carry = in_strides(carry, stop, unroll)
        t, state = in_strides(carry, stop, 1)
        return (t, state), Readings(regret(state), state.last)

    def loop() -> tuple[State, Readings]:
        (_, final), readings = lax.scan(to_stop, (t, state), stops)
        return final, readings

    if not fused:
        return loop()
    return as_one_kernel(loop) or advance(setup, state, t, stops, fused=False)


def report(setup: Setup, state: State) -> Report:
    return _widened(setup, _once(setup.problem, lambda pair: run.report(*pair), (setup, state)))


def _once(problem: Problem, function: Callable[[Any], Any], argument: Any) -> Any:
    target = Target(False, opaque_zero(problem.task.horizon[0]))
    return across_lanes(target, function, argument)()


def _widened(setup: Setup, tree: Any) -> Any:
    return jax.tree.map(lambda leaf: widen(leaf, len(setup.problem.run)), tree)
