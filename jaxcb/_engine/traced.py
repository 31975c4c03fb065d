"""A run, traced once for every back end."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from .._backends.digest import Identity, identity
from .._backends.program import Loop
from .._core import jobs
from . import run
from .freshness import fresh_trace, is_ours, shapes_of
from .run import CovariateTrajectory, Problem, Trajectory
from .streams import first_draws


class Readings(NamedTuple):
    """The regret, and the latest round if it is kept, at each stop. Stops are the first axis."""

    regret: Any
    trajectory: Trajectory | CovariateTrajectory | None


class Shapes(NamedTuple):
    """One run's `Setup`, `State`, `Readings` at one stop and `Report`, with shapes for leaves."""

    setup: Any
    state: Any
    readings: Any
    report: Any


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class TracedRun:
    """Closed jaxprs over flat lists of arrays.

    Two are equal, and share compiled code, if their programs and constants are. JAX would go by
    the policy's class, and miss a change to a global or to a class's constant.

    Attributes:
        start: `(*problem, *draws) -> (*setup, *state)`.
        report: `(*setup, *state) -> (the state's fault, *report)`.
        is_built_in: Whether none of it is a user's code.
    """

    start: Any
    loop: Loop
    report: Any
    shapes: Shapes
    is_built_in: bool

    @functools.cached_property
    def identity(self) -> Identity:
        return identity([self.start, self.loop.round, self.loop.read, self.report])

    @functools.cached_property
    def _key(self) -> Any:
        return self.identity, jax.tree.structure(self.shapes[1:])

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, TracedRun) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self.identity.digest)


def trace_run(problem: Problem, keeps_last: bool) -> TracedRun:
    """Trace one policy on one instance. That also brings out a broken contract."""
    leaves, form = jax.tree.flatten(shapes_of(problem))
    if not is_ours(form):
        return _trace_run(form, tuple(leaves), keeps_last)
    settings = tuple(jobs.current_settings().values())
    return _trace_built_in(form, tuple(leaves), keeps_last, settings)


@functools.lru_cache(maxsize=256)
def _trace_built_in(*arguments: Any) -> TracedRun:
    """The library's own code does not change, so its trace depends only on JAX's settings."""
    return _trace_run(*arguments[:-1])


def _trace_run(form: Any, leaves: tuple[Any, ...], keeps_last: bool) -> TracedRun:
    problem = jax.tree.unflatten(form, leaves)

    def start(problem: Problem, draws: Any) -> Any:
        setup = run.set_up(problem, draws)
        return setup, run.start(setup, keeps_last)

    def read(setup: run.Setup, state: run.State) -> Readings:
        return Readings(run.regret(setup, state), state.last)

    def report(setup: run.Setup, state: run.State) -> Any:
        return state.fault, run.report(setup, state)

    _, draws = trace_draws(problem.ordered)
    starts, (setup, state) = fresh_trace(start, problem, draws)
    plays, _ = fresh_trace(run.play_round, setup, state, np.int32(0))
    reads, readings = fresh_trace(read, setup, state)
    reports, (_, reported) = fresh_trace(report, setup, state)
    shapes = Shapes(setup, state, readings, reported)
    loop = Loop(plays, reads, state.stopped_at is not None)
    traced = TracedRun(starts, loop, reports, shapes, is_ours(form))
    # The constants are read now, before the caller can change them in place.
    hash(traced)
    return traced


def trace_draws(ordered: int | None) -> tuple[Any, Any]:
    """`(seed, instance, run) -> draws` as a closed jaxpr, and the shapes of the `Draws`."""
    number = np.uint32(0)
    return fresh_trace(
        lambda *given: _draws(*given, ordered), np.zeros(2, np.uint32), number, number
    )


_draws = jax.jit(first_draws, static_argnums=3)
