"""Playing a plan in short calls, on every core, so that it can be watched, stopped and resumed."""

import contextlib
import dataclasses
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from .._backends.base import Arrays, Backend
from .._backends.fallback import first_that_plays
from .._core.jobs import Jobs, Pace, Progress
from .._core.pytree import structure
from .block import Advanced, Wave, of_lane
from .cost import operations_per_round
from .guards.inspection import Inspector, fault_error
from .layout import Lanes
from .plan import Plan
from .recorder import recorder_for
from .run import NO_FAULT, NOT_STOPPED, Problem, Setup, State

# A compiled call cannot be interrupted, so each is sized to take about this long.
_SECONDS_PER_CALL = 0.2
# Or this many times a call of no rounds, lest a huge block be cut down to a round a call.
_OVERHEADS_PER_CALL = 3
# Until a call has been timed, its rounds times the bytes that a round may touch.
_FIRST_CALL_BYTES = 2**27
# A fault in a user's code shows in most runs, so a few stand for all.
_WAVES_INSPECTED, _RUNS_INSPECTED = 4, 8


class Snapshot(NamedTuple):
    """A wave's leaves after `t` rounds on a back end, with the slots first and the lanes last."""

    t: int
    backend: str
    state: list[Any]
    readings: list[Any]


class Checkpoints(Protocol):
    """Somewhere to keep unfinished waves. It is called from several threads."""

    def load(self, wave: int, fresh: Snapshot) -> Snapshot:
        """The wave as it was last saved, or `fresh`."""

    def offer(self, wave: int, snapshot: Snapshot) -> None:
        """Called after every compiled call: save the wave now if it is time to."""


@dataclasses.dataclass
class _Pace(Pace):
    """What is known of a program once it has been compiled. A call's rounds are of all blocks.

    Attributes:
        backend: The one that plays it.
        overhead: The seconds that a call of no rounds takes.
    """

    backend: Backend | None = None
    overhead: float = 0.0
    compiling: threading.Lock = dataclasses.field(default_factory=threading.Lock)


@functools.lru_cache(maxsize=1024)
def _pace_of(program: Any) -> _Pace:
    return _Pace()


class Player:
    """Plays the waves of one plan."""

    def __init__(
        self, plan: Plan, progress: Progress | None, checkpoints: Checkpoints | None = None
    ) -> None:
        self._plan, self._checkpoints, self._recorder = plan, checkpoints, recorder_for(plan)
        layout = plan.layout
        self._threads = min(plan.backend.workers, layout.waves)
        self._jobs = Jobs(self._threads, progress, math.prod(plan.shape) * plan.horizon)
        self._inspector = Inspector(plan.traced, plan.horizon)
        groups = math.prod(plan.shape[:-1])
        self._inspected = _spread_over(layout.waves, min(groups, _WAVES_INSPECTED))
        stacked = (*plan.policies.stacked, *plan.instances.stacked)
        shapes = layout.slots, layout.width, layout.mixes_groups, self._recorder.stops_per_call
        self._pace = _pace_of((plan.backends, plan.traced, stacked, shapes))

    def play(self, on_wave: Callable[[Lanes, list[np.ndarray]], None]) -> Backend:
        """Play every wave, and return the back end that did.

        `on_wave` is given the leaves of the readings and the report, `[slots, lanes, ...]`. The
        calling thread only waits, so Ctrl-C reaches it at once.
        """
        waves, taking = iter(range(self._plan.layout.waves)), threading.Lock()

        def work() -> None:
            while True:
                with taking:
                    wave = next(waves, None)
                if wave is None:
                    return
                lanes = self._plan.layout.lanes(wave)
                on_wave(lanes, self._play_wave(wave, lanes))

        with self._jobs as jobs, _as_a_library():
            jobs.lingers = self._pace.backend is not None
            jobs.finish(work, self._threads)
        assert self._pace.backend is not None
        return self._pace.backend

    def compile(self) -> None:
        """Get ready to play, in the calling thread."""
        if self._pace.backend is None:
            lanes = self._plan.layout.lanes(0)
            with _as_a_library():
                self._compile(self._plan.problem_in(lanes), lanes.counts > 0)

    def _play_wave(self, wave: int, lanes: Lanes) -> list[np.ndarray]:
        plan, recorder = self._plan, recorder_for(self._plan, lanes)
        problem, is_used = plan.problem_in(lanes), lanes.counts > 0
        backend = self._compile(problem, is_used)
        steps = Wave(backend, plan.traced, plan.problem.ordered)
        setup, state = steps.start(problem)
        snapshot = Snapshot(0, backend.name, state, recorder.blank())
        if self._checkpoints is not None:
            snapshot = self._checkpoints.load(wave, snapshot)
        real_runs, devices = int(lanes.counts.sum()), len(backend.devices)
        if snapshot.t:
            self._jobs.count(real_runs * snapshot.t)
        blocks = math.ceil(is_used.sum() / devices) * devices
        looks = self._inspector.rounds if wave in self._inspected else []
        if snapshot.t in looks:
            self._inspect(lanes, setup, snapshot)
        is_over = False
        while True:
            t = snapshot.t
            setup, state, is_used = recorder.retire(t, setup, snapshot.state, is_used)
            most = plan.horizon if is_over else max(1, self._pace.rounds // blocks)
            stops = recorder.next_stops(t, min([most, *(n - t for n in looks if n > t)]))
            began = time.perf_counter()
            advanced = steps.advance(setup, state, *_in_slots(t, stops, is_used))
            readings = recorder.record(snapshot.readings, advanced, t, stops)
            has_fault = np.asarray(advanced.has_fault).any()
            snapshot = Snapshot(int(stops[-1]), backend.name, advanced.state, readings)
            played = blocks * (snapshot.t - t)
            if plan.traced.loop.can_stop:
                ends = np.asarray(advanced.report[-1])[is_used]
                is_over = bool((ends != NOT_STOPPED).all())
                last = np.where(ends == NOT_STOPPED, snapshot.t, ends).max(1)
                played = int(np.maximum(last - t, 0).sum())
            self._resize_calls(played, time.perf_counter() - began)
            self._jobs.count(real_runs * (snapshot.t - t))
            if has_fault or (snapshot.t == recorder.horizon and not plan.traced.is_built_in):
                self._require_no_fault(steps, lanes, setup, Snapshot(t, "", state, []), advanced)
            if snapshot.t in looks:
                self._inspect(lanes, setup, snapshot)
            if snapshot.t == recorder.horizon or has_fault:
                return recorder.by_run(readings, advanced.report)
            if self._checkpoints is not None:
                self._checkpoints.offer(wave, snapshot)

    def _inspect(self, lanes: Lanes, setup: Arrays, snapshot: Snapshot) -> None:
        """Look at a few of a wave's runs, of as many policies and instances as can be."""
        used = np.argwhere(np.arange(self._plan.layout.width) < lanes.counts[:, None])
        count = min(len(np.unique(lanes.groups)), _RUNS_INSPECTED)
        if snapshot.t:
            count = min(max(count, 2), _RUNS_INSPECTED // 2)
        for slot, lane in used[_spread_over(len(used), count)]:
            self._inspector.look(*self._one_run(setup, snapshot.state, slot, lane), snapshot.t)

    def _require_no_fault(
        self, steps: Wave, lanes: Lanes, setup: Arrays, before: Snapshot, advanced: Advanced
    ) -> None:
        """Play a faulty run again from `before` to the round that went wrong, and say why."""
        plan, shapes = self._plan, self._plan.traced.shapes
        faults = np.asarray(jax.tree.unflatten(structure(shapes.report), advanced.report).fault)
        is_real = np.arange(faults.shape[1]) < lanes.counts[:, None]
        for slot, lane in np.argwhere((faults != NO_FAULT) & is_real)[:1]:
            fault, row = int(faults[slot, lane]), lanes.rows[slot] + lane
            stops = np.full(self._recorder.stops_per_call, fault, np.int32)
            is_own = np.arange(len(faults)) == slot
            state = steps.advance(setup, before.state, *_in_slots(before.t, stops, is_own)).state
            run = self._one_run(setup, state, slot, lane)
            raise fault_error(*plan.named_run(row), fault, int(run[0].problem.task.horizon), run)

    def _one_run(self, setup: Arrays, state: Arrays, slot: int, lane: int) -> tuple[Setup, State]:
        form = structure(self._plan.traced.shapes[:2])
        return jax.tree.unflatten(form, of_lane([*setup, *state], slot, lane))

    def _compile(self, problem: Problem, is_used: np.ndarray) -> Backend:
        """Play no rounds, in one thread, so that the others do not compile the same again."""
        plan, pace = self._plan, self._pace

        def attempt(backend: Backend) -> None:
            steps = Wave(backend, plan.traced, plan.problem.ordered)
            no_rounds = _in_slots(0, self._recorder.next_stops(0, 0), is_used)
            steps.compile(problem, *no_rounds)
            setup, state = steps.start(problem)
            for _ in ("loading", "timing"):
                began = time.perf_counter()
                jax.block_until_ready(steps.advance(setup, state, *no_rounds))
            pace.overhead = time.perf_counter() - began

        with pace.compiling:
            self._jobs.stop_if_cancelled()
            if pace.backend is None:
                pace.rounds = 1 + len(is_used) * _FIRST_CALL_BYTES // plan.block_bytes
                if (operations := plan.backend.tuning.first_call_operations) < math.inf:
                    most = int(operations) // operations_per_round(plan.traced)
                    pace.rounds = min(pace.rounds, 1 + len(is_used) * most)
                pace.backend, _ = first_that_plays(plan.backends, attempt)
        self._jobs.lingers = True
        return pace.backend

    def _resize_calls(self, rounds: int, seconds: float) -> None:
        allowed = max(_SECONDS_PER_CALL, _OVERHEADS_PER_CALL * self._pace.overhead)
        self._pace.record(rounds, seconds, allowed, self._plan.backend.tuning.call_growth)


@contextlib.contextmanager
def _as_a_library() -> Iterator[None]:
    """A caller's guard and debugging are meant for its own code, which has been traced by now."""
    with jax.transfer_guard("allow"), jax.disable_jit(False):
        yield


def _spread_over(total: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, total - 1, count).astype(int))


def _in_slots(t: int, stops: np.ndarray, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An empty slot goes from round 0 to round 0."""
    return is_used * np.int32(t), is_used[:, None] * stops
