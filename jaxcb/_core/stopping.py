"""Stopping a long optimisation at any time, with its best so far kept."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Generic, TypeVar

from .files import PathLike, checked_path, writable_files

Best = TypeVar("Best")
Outcome = TypeVar("Outcome")

# What a shell reports for a process that SIGTERM has ended.
TERMINATED = 128 + signal.SIGTERM
# Finding the best so far takes runs, so saves are spaced to take a twentieth of the time.
_LEAST_SECONDS, _MOST_SECONDS, _WORK_PER_SAVE = 2.0, 30.0, 20


class Terminated(KeyboardInterrupt, SystemExit):
    """SIGTERM, which unwinds as Ctrl-C does. Uncaught, it ends the process with status 143."""

    code = TERMINATED


class Checkpoint(Generic[Best]):
    """Drives an optimisation, saving its best as it goes and when it is stopped.

    Args:
        target: A path, a function to call with the best, or None to save nothing.
        write: Writes the best to a path, atomically.
    """

    def __init__(
        self,
        target: PathLike | Callable[[Best], object] | None,
        write: Callable[[Best, PathLike], None],
    ) -> None:
        self._save: Callable[[Best], object] | None = None
        if callable(target):
            self._save = target
        elif target is not None:
            given = checked_path(target)
            (path,) = writable_files(given.parent, given.name)
            self._save = lambda best: write(best, path)
        self._is_terminated = self._is_safe = False

    @property
    def is_wanted(self) -> bool:
        return self._save is not None

    def save(self, best: Best) -> None:
        if self._save is not None:
            self._save(best)

    def run(
        self,
        steps: Generator[object],
        best: Callable[[], Best | None],
        conclude: Callable[[bool], Outcome],
        interruption: type[KeyboardInterrupt],
    ) -> Outcome:
        """Take the steps and conclude. On Ctrl-C or SIGTERM: save, conclude, and then raise.

        Args:
            steps: Yields wherever the best may be saved.
            best: The best so far, found quickly, or None if there is none yet. It is called by
                the clock, so it must not change what the steps do, or how they conclude.
            conclude: Picks the result, saves it and measures it. It is told of a stop.
            interruption: The class of exception that carries a stopped run's result.
        """
        with self._catching_sigterm():
            try:
                self._follow(steps, best)
                return conclude(False)
            except KeyboardInterrupt as stop:
                # A scheduler may kill the process before the measurement is over.
                if (found := best()) is None:
                    raise
                self.save(found)
                self._is_safe = True
                # In a nested run, the handler is the outer one's.
                if self._is_terminated or isinstance(stop, Terminated):
                    interruption = type(interruption.__name__, (interruption, Terminated), {})
            raise interruption(conclude(True))

    def _follow(self, steps: Generator[object], best: Callable[[], Best | None]) -> None:
        due = time.monotonic() + _LEAST_SECONDS
        with contextlib.closing(steps):
            for _ in steps:
                if self._is_terminated:
                    # Python drops an exception that lands in a garbage-collection callback.
                    raise Terminated
                if self.is_wanted and (began := time.monotonic()) >= due:
                    if (found := best()) is not None:
                        self.save(found)
                    wait = max(_LEAST_SECONDS, _WORK_PER_SAVE * (time.monotonic() - began))
                    due = time.monotonic() + min(wait, _MOST_SECONDS)

    @contextlib.contextmanager
    def _catching_sigterm(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            # A wrapper passes on the signal that its whole process group has just been sent.
            is_echo, self._is_terminated = self._is_terminated and not self._is_safe, True
            if not is_echo:
                raise Terminated

        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, stop)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGTERM) is stop:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
