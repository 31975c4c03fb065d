"""Playing a plan in short calls, on every core, so that it can be watched, stopped and resumed."""

import concurrent.futures
import dataclasses
import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from .._core.pytree import structure
from .block import Readings
from .devices import steps_for
from .layout import workers
from .plan import Plan
from .run import NO_FAULT, Report, State, Trajectory
from .threads import Threads

# A compiled call cannot be interrupted, so each is sized to take about this long.
_SECONDS_PER_CALL = 0.2
# Until a call has been timed, its rounds times the bytes that a round may touch.
_FIRST_CALL_BYTES = 2**27
_STOPS_PER_CALL = 128
_ROUNDS_PER_RECORDED_CALL = 1024


class Snapshot(NamedTuple):
    """A wave after `t` rounds. Arrays have the slots first and the lanes last."""

    t: int
    state: State
    readings: Readings


class Checkpoints(Protocol):
    """Somewhere to keep unfinished waves. It is called from several threads."""

    def load(self, wave: int, fresh: Snapshot) -> Snapshot:
        """The wave as it was last saved, or `fresh`."""

    def offer(self, wave: int, snapshot: Snapshot) -> None:
        """Called after every compiled call: save the wave now if it is time to."""


@dataclasses.dataclass
class _Pace:
    """The rounds, summed over its blocks, that one call may play: 0 until it has been compiled."""

    rounds: int = 0


@functools.lru_cache(maxsize=1024)
def _pace_of(program: Any) -> _Pace:
    return _Pace()


class Player:
    """Plays the waves of one plan."""

    def __init__(
        self,
        plan: Plan,
        on_rounds: Callable[[int], None],
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self._plan = plan
        self._on_rounds = on_rounds
        self._checkpoints = checkpoints
        self._steps = steps_for(plan.devices, plan.shuffles, plan.keeps_trajectories)
        self._stopping = threading.Event()
        self._compiling = threading.Lock()
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(plan.problem))
        form = (structure(plan.problem), shapes, plan.problem.gaps.dtype)
        self._pace = _pace_of((self._steps, form, plan.layout))

    def play(self, on_wave: Callable[[int, Readings, Report], None]) -> None:
        """Play every wave. The calling thread only waits, so Ctrl-C reaches it at once."""
        waves, taking = iter(range(self._plan.layout.waves)), threading.Lock()

        def work() -> None:
            while not self._stopping.is_set():
                with taking:
                    wave = next(waves, None)
                if wave is None:
                    return
                if finished := self._play_wave(wave):
                    on_wave(wave, *finished)

        count = min(workers(self._plan.devices), self._plan.layout.waves)
        pool = Threads(count)
        try:
            pending = {pool.submit(work) for _ in range(count)}
            while pending:
                done, pending = concurrent.futures.wait(pending, 0.1, "FIRST_EXCEPTION")
                for future in done:
                    future.result()
        finally:
            self._stopping.set()
            # A compilation cannot be cut short, and is not worth waiting for.
            pool.shutdown(wait=self._pace.rounds > 0)

    def _play_wave(self, wave: int) -> tuple[Readings, Report] | None:
        plan = self._plan
        lanes = plan.layout.lanes(wave)
        problem, is_used = plan.problem_in(lanes), lanes.is_real[:, 0]
        self._compile(problem, is_used)
        setup, state = self._steps.start(problem)
        snapshot = Snapshot(0, state, self._blank_readings())
        if self._checkpoints is not None:
            snapshot = self._checkpoints.load(wave, snapshot)
        real_runs = int(lanes.is_real.sum())
        if snapshot.t:
            self._on_rounds(real_runs * snapshot.t)
        blocks = math.ceil(is_used.sum() / len(plan.devices)) * len(plan.devices)
        while not self._stopping.is_set():
            t, stops = snapshot.t, self._next_stops(snapshot.t, max(1, self._pace.rounds // blocks))
            began = time.perf_counter()
            state, readings, report = self._advance(setup, snapshot.state, t, stops, is_used)
            self._record(snapshot.readings, jax.tree.map(np.asarray, readings), t, stops)
            snapshot = snapshot._replace(t=int(stops[-1]), state=state)
            self._resize_calls(blocks * (snapshot.t - t), time.perf_counter() - began)
            self._on_rounds(real_runs * (snapshot.t - t))
            if snapshot.t == plan.horizon or (np.asarray(state.fault) != NO_FAULT).any():
                return snapshot.readings, jax.tree.map(np.asarray, report)
            if self._checkpoints is not None:
                self._checkpoints.offer(wave, snapshot)
        return None

    def _compile(self, problem: Any, is_used: np.ndarray) -> None:
        """Play no rounds, in one thread, so that the others do not compile the same again."""
        with self._compiling:
            if not self._pace.rounds and not self._stopping.is_set():
                setup, state = self._steps.start(problem)
                self._advance(setup, state, 0, self._next_stops(0, 0), is_used)
                self._pace.rounds = 1 + len(is_used) * _FIRST_CALL_BYTES // self._plan.block_bytes

    def _advance(
        self, setup: Any, state: State, t: int, stops: np.ndarray, is_used: np.ndarray
    ) -> Any:
        """An empty slot goes from round 0 to round 0."""
        return self._steps.advance(setup, state, is_used * np.int32(t), is_used[:, None] * stops)

    def _next_stops(self, t: int, most_rounds: int) -> np.ndarray:
        """A fixed number of stops, so that one compilation serves every horizon."""
        plan = self._plan
        if plan.keeps_trajectories:
            ahead = t + np.arange(1, _ROUNDS_PER_RECORDED_CALL + 1)
        else:
            places = np.searchsorted(plan.checkpoints, t, "right") + np.arange(_STOPS_PER_CALL)
            ahead = plan.checkpoints.take(places, mode="clip")
        return np.minimum(ahead, min(t + most_rounds, plan.horizon)).astype(np.int32)

    def _resize_calls(self, rounds: int, seconds: float) -> None:
        affordable = math.ceil(rounds * _SECONDS_PER_CALL / max(seconds, 1e-6))
        # A short last call is mostly overhead, and says little unless it was slow.
        if affordable > self._pace.rounds or seconds > _SECONDS_PER_CALL:
            self._pace.rounds = affordable

    def _blank_readings(self) -> Readings:
        plan = self._plan
        dtype, slots, width = plan.problem.gaps.dtype, plan.layout.slots, plan.layout.width
        trajectory = None
        if plan.keeps_trajectories:
            shape = (slots, plan.horizon, width)
            trajectory = Trajectory(
                *(np.zeros(shape, each) for each in (np.int32, np.int32, dtype))
            )
        return Readings(np.zeros((slots, len(plan.checkpoints), width), dtype), trajectory)

    def _record(self, kept: Readings, new: Readings, t: int, stops: np.ndarray) -> None:
        checkpoints = self._plan.checkpoints
        first, last = np.searchsorted(checkpoints, [t, stops[-1]], "right")
        kept.regret[:, first:last] = new.regret[:, np.searchsorted(stops, checkpoints[first:last])]
        for whole, part in zip(kept.trajectory or (), new.trajectory or (), strict=True):
            whole[:, t : stops[-1]] = part[:, : stops[-1] - t]
