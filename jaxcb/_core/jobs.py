"""Work in threads: JAX's settings travel with it, and it can be counted and cancelled."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import math
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import jax

Progress = Callable[[int, int], None]
# On Windows, Ctrl-C cannot end a wait.
_SECONDS_PER_WAIT = 0.1


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _switches() -> dict[str, Any]:
    """JAX's context managers for its settings, each of which holds for one thread only."""
    kind = type(jax.enable_x64)
    found = {each.name: each for each in vars(jax).values() if isinstance(each, kind)}
    return found | {"jax_disable_jit": jax.disable_jit}


def current_settings() -> dict[str, Any]:
    """This thread's JAX settings, by name."""
    return {name: getattr(jax.config, name) for name in _switches()}


@contextlib.contextmanager
def under(settings: Mapping[str, Any]) -> Iterator[None]:
    """Some of JAX's settings, for this thread."""
    with contextlib.ExitStack() as contexts:
        for name, value in settings.items():
            if getattr(jax.config, name) != value:
                contexts.enter_context(_switches()[name](value))
        yield


class Jobs(concurrent.futures.ThreadPoolExecutor):
    """A pool of threads, as a context. Leaving it cancels whatever is unfinished.

    Attributes:
        done: The work that has been counted, which `progress` is told along with `total`.
        lingers: Whether leaving waits for the tasks under way. One that is compiling cannot be
            cut short, and is not worth waiting for.
    """

    def __init__(
        self, threads: int, progress: Progress | None = None, total: int = 0, lingers: bool = True
    ) -> None:
        super().__init__(threads, "jaxcb")
        self.total, self.lingers = total, lingers
        self._progress, self.done = progress, 0
        self._counting, self._is_cancelled = threading.Lock(), False

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        """Drop the tasks that have not begun, and stop the others when they next ask or count."""
        self._is_cancelled = True
        self.shutdown(wait=self.lingers, cancel_futures=True)

    def submit(
        self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> concurrent.futures.Future:
        """Start `work(*arguments)` under the JAX settings in force here."""
        return super().submit(under(current_settings())(work), *arguments, **keywords)

    def in_order(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """`map`. All the work is started at once."""
        return map(_result, [self.submit(work, item) for item in items])

    def finish(self, work: Callable[[], object], copies: int) -> None:
        """Run copies of `work` side by side, until all have ended or one has failed."""
        pending = {self.submit(work) for _ in range(copies)}
        while pending:
            for future in finished(pending):
                pending.remove(future)
                future.result()

    def stop_if_cancelled(self) -> None:
        """For a task to call now and then."""
        if self._is_cancelled:
            raise concurrent.futures.CancelledError

    def count(self, amount: int) -> None:
        """Report so much more work done, and stop the calling task if it is cancelled."""
        self.stop_if_cancelled()
        with self._counting:
            self.done += amount
            if self._progress is not None:
                self._progress(self.done, self.total)

    def part(self) -> Progress:
        """The `progress` for one task, which `count`s what it adds."""
        counted = 0

        def progress(done: int, _: int) -> None:
            nonlocal counted
            more, counted = done - counted, done
            self.count(more)

        return progress


@dataclasses.dataclass
class Pace:
    """The rounds that one step of work may play, so that it takes about the time allowed."""

    rounds: int = 0

    def record(self, rounds: int, seconds: float, allowed: float, growth: float = math.inf) -> None:
        affordable = math.ceil(rounds * min(allowed / max(seconds, 1e-6), growth))
        # A short step is mostly overhead, and says little unless it was slow.
        if affordable > self.rounds or (rounds and seconds > allowed):
            self.rounds = affordable


def finished(futures: Collection[Any]) -> set[Any]:
    """The futures that are done, after a short wait for one to be."""
    return concurrent.futures.wait(futures, _SECONDS_PER_WAIT, "FIRST_COMPLETED").done


def _result(future: concurrent.futures.Future) -> Any:
    while not finished([future]):
        pass
    return future.result()
