"""A traced run's steps on a back end: for one block, and compiled for a wave of them.

Arrays come in flat lists, with the lanes on the last axis. A wave's have the slots on the first.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from .._backends.base import Arrays, Backend
from .._backends.cpu.indexing import widen
from .._core.executables import Jitted
from .._core.jobs import Jobs
from .._core.pytree import is_key
from .run import NO_FAULT, Problem
from .traced import TracedRun, trace_draws


def draw(backend: Backend, ordered: int | None, seed: Array, instance: Array, run: Array) -> Arrays:
    # Nothing here is rounded, so the round need not be unknown to the compiler.
    return backend.apply(trace_draws(ordered)[0], [seed, instance, run], jax.numpy.int32(0))


def start(backend: Backend, traced: TracedRun, given: Arrays, t: Array) -> tuple[Arrays, Arrays]:
    """The setup and the first state, from the leaves of a problem and of its draws."""
    results, width = backend.apply(traced.start, given, t), max(x.shape[-1] for x in given)
    count = len(jax.tree.leaves(traced.shapes.setup))
    return results[:count], [widen(leaf, width) for leaf in results[count:]]


def report(backend: Backend, traced: TracedRun, setup: Arrays, state: Arrays, t: Array) -> Any:
    """Whether any run has gone wrong, and the leaves of the report."""
    fault, *leaves = backend.apply(traced.report, [*setup, *state], t)
    return (fault != NO_FAULT).any(), [widen(leaf, state[0].shape[-1]) for leaf in leaves]


def of_lane(leaves: Arrays, slot: int, lane: int) -> list[Any]:
    """One run's leaves, from a wave's."""
    return [
        (leaf if is_key(leaf) or leaf.size > 2**20 else np.asarray(leaf))[
            slot, ..., min(lane, leaf.shape[-1] - 1)
        ]
        for leaf in leaves
    ]


class Advanced(NamedTuple):
    state: Arrays
    readings: Arrays
    has_fault: Array
    report: Arrays


class Wave:
    """The compiled steps of a wave. They are separate programs so as to compile side by side."""

    def __init__(self, backend: Backend, traced: TracedRun, ordered: int | None) -> None:
        self._traced, self._draw = traced, _compiled_draw(backend, ordered)
        self._start, self._play, self._report = _compiled_steps(backend)

    def compile(self, problem: Problem, t: np.ndarray, stops: np.ndarray) -> None:
        """Get ready for `start`, and for `advance` with arrays of these shapes."""
        numbers = problem.seed, problem.instance, problem.run
        given = [*jax.tree.leaves(problem), *self._draw.eval_shape(*numbers)]
        played = self._traced, *self._start.eval_shape(self._traced, given, t), t
        steps = (
            functools.partial(self._draw.executable, *numbers),
            functools.partial(self._start.executable, self._traced, given, t),
            functools.partial(self._report.executable, *played),
        )
        with Jobs(1, lingers=False) as jobs:
            # Lowering holds Python's lock, so the others wait until XLA has the longest.
            others = functools.cache(lambda: jobs.in_order(operator.call, steps))
            self._play.executable(*played, stops, before_compiling=others)
            list(others())

    def start(self, problem: Problem) -> tuple[Arrays, Arrays]:
        """The setup and the first state."""
        draws = self._draw(problem.seed, problem.instance, problem.run)
        t = np.zeros(len(problem.run), np.int32)
        return self._start(self._traced, [*jax.tree.leaves(problem), *draws], t)

    def advance(self, setup: Arrays, state: Arrays, t: np.ndarray, stops: np.ndarray) -> Advanced:
        """Play each slot from its `t` to each of its `stops`."""
        state, readings = self._play(self._traced, setup, state, t, stops)
        return Advanced(state, readings, *self._report(self._traced, setup, state, t))


@functools.cache
def _compiled_draw(backend: Backend, ordered: int | None) -> Jitted:
    """Compiled apart from the policy, so that all policies share it."""
    draws = jax.vmap(functools.partial(draw, backend, ordered))
    return backend.compiled(draws, known_by=lambda *_: _known_by(backend, f"draw {ordered}"))


@functools.cache
def _compiled_steps(backend: Backend) -> tuple[Jitted, Jitted, Jitted]:
    def play(backend: Backend, traced: TracedRun, *slot: Any) -> tuple[Arrays, Arrays]:
        return backend.advance(traced.loop, *slot)

    def compiled(step: Callable[..., Any], mapped: Callable[..., Any]) -> Jitted:
        def known_by(traced: TracedRun, *_: object) -> str | None:
            # A user's primitive may be lowered differently while its trace stays the same.
            name = f"{step.__name__} {traced.identity.digest}"
            return _known_by(backend, name) if traced.is_built_in else None

        over_slots = _over_slots(mapped, functools.partial(step, backend))
        over_slots.__name__ = step.__name__
        return backend.compiled(over_slots, known_by=known_by)

    # For what runs once, vmap compiles in half the time of a loop over the slots.
    return compiled(start, jax.vmap), compiled(play, _in_turn), compiled(report, jax.vmap)


def _known_by(backend: Backend, program: str) -> str | None:
    is_ours = type(backend).__module__.startswith("jaxcb.")
    return f"{type(backend).__name__} {program}" if is_ours else None


def _in_turn(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *slots: jax.lax.map(lambda one: function(*one), slots)


def _over_slots(mapped: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """`mapped(function)`, or for a single slot a plain call."""

    def over_slots(*slots: Any) -> Any:
        if len(slots[-1]) > 1:
            return mapped(function)(*slots)
        results = function(*jax.tree.map(lambda leaf: leaf[0], slots))
        return jax.tree.map(lambda leaf: leaf[None], results)

    return over_slots
