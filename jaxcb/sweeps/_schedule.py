"""Cutting the work into pieces of a second or two, and keeping workers busy with them."""

import dataclasses
import itertools
import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, Protocol, Self

from .._core.jobs import Jobs, Pace, Progress, cores, finished
from .._engine import Backend
from ._batches import Batch, Batcher
from ._grid import Grid
from ._job import Job, Reply
from ._numerics import describe_machine
from ._pieces import Contents

# A piece is what a crash can lose. Several play at once, so each has a share of the machine.
_SECONDS_PER_PIECE, _PIECES_AT_ONCE = 1.5, 2
# Before any has been timed: about a second of the slowest policies, for each lane.
_FIRST_ROUNDS = 2**16
_BYTES_PER_LANE = 2**16
_MOST_BYTES_PER_PIECE = 2**27
# Tables of instances are never written, so a piece may have more of them than of results.
_TABLES_PER_RESULT = 8


class Sizes:
    """How wide a batch's blocks are, and how many runs its pieces may have."""

    def __init__(self, batcher: Batcher, block_size: int | None) -> None:
        self._batcher, self.block_size = batcher, block_size
        self.backend = batcher.backend
        self.threads = self.backend.workers

    def width(self, batch: Batch) -> int:
        return self.block_size or self._batcher.width(batch)

    def widths(self, batches: list[Batch]) -> list[int]:
        """On a card, those of one form that do not fill it share a width, and so a compilation."""
        own = [(self._batcher.form(batch.first), self.width(batch)) for batch in batches]
        shared: dict[Any, int] = {}
        for form, width in own:
            if self.backend.tuning.shares_launches and width <= self.backend.lanes:
                shared[form] = max(width, shared.get(form, 1))
        return [max(width, shared.get(form, 1)) for form, width in own]

    def least(self, width: int) -> int:
        """A block for every core or device."""
        return width * len(self.backend.devices) * self.threads

    def most(self, batch: Batch, width: int) -> int:
        result, tables = self.bytes_per_run(batch)
        room = min(_BYTES_PER_LANE * self.backend.lanes, _MOST_BYTES_PER_PIECE)
        return max(self.least(width), room // (result + tables // _TABLES_PER_RESULT))

    def bytes_per_run(self, batch: Batch) -> tuple[int, int]:
        """A run's result, and its share of its instance's tables."""
        footprint = self._batcher.footprint(batch)
        return footprint.result, footprint.instance // len(batch.span.runs)

    def load(self, runs: int, width: int) -> float:
        """The share of the machine that a piece of this many runs can keep busy."""
        return min(1.0, max(runs / self.least(width), 1 / self.threads))


class Destination(Protocol):
    """What takes the workers' results: a results folder, or a comparison with one."""

    def save_piece(self, contents: Contents, content: bytes) -> None: ...

    def save_checkpoint(
        self, contents: Contents, width: int, wave: int, content: bytes
    ) -> None: ...

    def checkpoints(self, contents: Contents) -> dict[int, bytes]: ...

    def note_machine(self, machine: dict[str, Any]) -> None: ...


class Workers(Protocol):
    """Whoever plays the jobs: this machine's threads or a cluster's processes."""

    def prepare(self, jobs: Iterable[Job]) -> None:
        """Told of the first job of each compilation, in the order in which they will come."""

    def has_room(self, loads: list[float]) -> bool:
        """Whether to hand over another job, given the load of each that is out."""

    def submit(
        self, job: Job, saved: dict[int, bytes], progress: Callable[[int], None]
    ) -> Future[Reply]:
        """Give the job, with its checkpoints, to an executor."""


class Threads:
    """Plays two pieces' worth at once, so that one's compiling leaves no core idle."""

    def __init__(self, destination: Destination, backend: Backend) -> None:
        self._destination, self._backend = destination, backend
        self._playing = Jobs(2 * backend.workers + 1, lingers=False)
        self._spare_cores = cores() - _PIECES_AT_ONCE
        self._compiling = Jobs(max(1, self._spare_cores), lingers=False)
        self._writing = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._compiling.cancel()
        # Nothing may be written once the folder's lock is gone.
        with self._writing:
            self._playing.cancel()

    def prepare(self, jobs: Iterable[Job]) -> None:
        """XLA compiles a program on one core, so the spare ones get the later jobs ready.

        An error is left for the job's own turn to report.
        """
        if self._spare_cores > 0:
            for job in itertools.islice(jobs, _PIECES_AT_ONCE, None):
                self._compiling.submit(job.compile, self._backend.devices)

    def has_room(self, loads: list[float]) -> bool:
        return sum(loads) < _PIECES_AT_ONCE

    def submit(
        self, job: Job, saved: dict[int, bytes], progress: Callable[[int], None]
    ) -> Future[Reply]:
        def report(rounds: int) -> None:
            self._playing.stop_if_cancelled()
            progress(rounds)

        def save(wave: int, content: bytes) -> None:
            with self._writing:
                self._playing.stop_if_cancelled()
                self._destination.save_checkpoint(job.contents, job.width, wave, content)

        self._destination.note_machine(describe_machine(self._backend))
        return self._playing.submit(job.play, saved, save, report, devices=self._backend.devices)


@dataclasses.dataclass
class _Queue:
    """The batches that share a compilation, with the next to play last."""

    batches: list[Batch] = dataclasses.field(default_factory=list)
    pace: Pace = dataclasses.field(default_factory=Pace)


@dataclasses.dataclass(eq=False)
class _Piece:
    job: Job
    load: float
    queue: _Queue | None
    rounds_done: int = 0

    def progress(self, done: int) -> None:
        self.rounds_done = max(self.rounds_done, done)


class Schedule:
    """Plays batches. No run's numbers depend on its piece, so pieces can follow the clock.

    Args:
        resumed: Pieces with checkpoints, and their widths. They are played first, uncut.
    """

    def __init__(
        self,
        grid: Grid,
        batcher: Batcher,
        sizes: Sizes,
        batches: list[Batch],
        resumed: list[tuple[Batch, int]],
    ) -> None:
        self._grid, self._sizes, self._resumed = grid, sizes, list(resumed)
        queues: dict[Any, _Queue] = {}
        for batch, width in reversed(list(zip(batches, sizes.widths(batches), strict=True))):
            key = width, batcher.form(batch.first)
            queues.setdefault(key, _Queue()).batches.append(batch)
        self._queues = [(width, queue) for (width, _), queue in reversed(queues.items())]
        everything = [*batches, *(batch for batch, _ in resumed)]
        self._rounds = sum(batch.rounds for batch in everything)

    def play(self, workers: Workers, destination: Destination, progress: Progress) -> None:
        out: dict[Future[Reply], _Piece] = {}
        played = 0

        def submit(piece: _Piece) -> None:
            saved = destination.checkpoints(piece.job.contents)
            out[workers.submit(piece.job, saved, piece.progress)] = piece

        workers.prepare(
            self._job(self._cut(_Queue(list(queue.batches)), width), width)
            for width, queue in self._queues
        )
        while True:
            while workers.has_room([one.load for one in out.values()]) and (new := self._next()):
                submit(new)
            progress(played + sum(piece.rounds_done for piece in out.values()), self._rounds)
            if not out:
                return
            for future in finished(out):
                piece, reply = out.pop(future), future.result()
                destination.note_machine(reply.machine)
                for wave, content in reply.checkpoints.items():
                    destination.save_checkpoint(piece.job.contents, piece.job.width, wave, content)
                if reply.piece is None:
                    piece.progress(reply.rounds_done)
                    # One turn's time says nothing of the whole piece's.
                    submit(dataclasses.replace(piece, queue=None))
                    continue
                destination.save_piece(piece.job.contents, reply.piece)
                played += piece.job.rounds
                if piece.queue is not None:
                    piece.queue.pace.record(piece.job.rounds, reply.seconds, _SECONDS_PER_PIECE)

    def _next(self) -> _Piece | None:
        queue = None
        if self._resumed:
            batch, width = self._resumed.pop()
        elif self._queues:
            # Queues take turns, so that they compile side by side.
            width, queue = self._queues.pop(0)
            batch = self._cut(queue, width)
            if queue.batches:
                self._queues.append((width, queue))
        else:
            return None
        return _Piece(self._job(batch, width), self._sizes.load(batch.size, width), queue)

    def _job(self, batch: Batch, width: int) -> Job:
        return batch.job(self._grid, self._grid.spec.backend, width)

    def _cut(self, queue: _Queue, width: int) -> Batch:
        batch, least = queue.batches.pop(), self._sizes.least(width)
        rounds = queue.pace.rounds or _FIRST_ROUNDS * self._sizes.backend.capacity
        runs = min(rounds / batch.horizon, self._sizes.most(batch, width))
        piece, rest = batch.cut(least * max(1, math.floor(runs / least)))
        queue.batches += rest
        return piece
