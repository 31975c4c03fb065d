"""Playing pieces on a Dask cluster. Jobs, checkpoints and results all travel over its sockets."""

import concurrent.futures
import contextlib
import functools
import math
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from .._backends.sharing import share_devices
from .._core.errors import InputError
from .._core.memory import readable_size
from ._job import Job, Reply
from ._user_code import own_modules

_SECONDS_TO_CONNECT = 10
_SECONDS_PER_TURN = 15.0
_SECONDS_BETWEEN_COUNTS = 2.0
# Dask pauses a worker at this share of its memory limit, and soon after kills it.
_USABLE_MEMORY = 0.8


def play_turn(packed: bytes, saved: dict[int, bytes], turn: float) -> Reply:
    """What a worker runs."""
    share_devices()
    return pickle.loads(packed).play(saved, turn=turn)


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address or a cluster. The caller's own client is used and left open."""
    try:
        import distributed
    except ImportError:
        message = 'a scheduler needs Dask. In jaxcb\'s folder, run: pip install ".[dask]"'
        raise InputError(message) from None
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    address = getattr(scheduler, "scheduler_address", scheduler)
    # Given nothing, Dask would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise InputError(f"scheduler must be an address, a cluster or a client, got {scheduler!r}")
    try:
        client = distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with contextlib.closing(client):
        yield client


class Cluster:
    """Keeps two jobs out for each worker, since one uses all its cores. Dask replays a dead one's.

    Args:
        memory_bytes: About how much a worker needs.
    """

    def __init__(self, client: Any, memory_bytes: int) -> None:
        self._client, self._memory_bytes = client, memory_bytes
        self._executor = client.get_executor(pure=False)
        self._modules = own_modules()
        self._workers, self._counted = -1, -_SECONDS_BETWEEN_COUNTS
        self._has_warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        import distributed

        with contextlib.suppress(Exception):
            self._executor.shutdown(wait=False)
        advice = "Finished pieces are kept: run the same command again"
        if isinstance(error, distributed.KilledWorker):
            raise InputError(
                f"a piece was playing on several workers when they died, perhaps for lack of "
                f"memory. {advice}, if so with a smaller block size or a higher --memory-limit for "
                "the workers"
            ) from error
        if isinstance(error, ImportError):
            raise InputError(f"a worker lacks a package: {error}. {advice}") from error
        if isinstance(error, OSError | concurrent.futures.CancelledError) or (
            isinstance(error, Exception) and self._client.status != "running"
        ):
            raise InputError(f"the connection to the Dask scheduler was lost. {advice}") from error

    def prepare(self, jobs: Iterable[Job]) -> None:
        """Each worker compiles what it is given."""

    def has_room(self, loads: list[float]) -> bool:
        if time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            before, self._workers, self._counted = self._workers, len(workers), time.monotonic()
            if before < 0 and not workers:
                warnings.warn("waiting for the cluster to get workers", RuntimeWarning, 2)
            self._check_memory([each["memory_limit"] for each in workers])
        return len(loads) < 2 * max(1, self._workers)

    def _check_memory(self, limits: list[int | None]) -> None:
        least = min(filter(None, limits), default=math.inf)
        if not self._has_warned and _USABLE_MEMORY * least < self._memory_bytes:
            self._has_warned = True
            warnings.warn(
                f"a Dask worker is limited to {readable_size(least)} of memory, and this sweep may "
                f"need {readable_size(self._memory_bytes)}. Start one worker on each machine with "
                "no --nthreads, which cuts its share, or give it a higher --memory-limit",
                RuntimeWarning,
                stacklevel=2,
            )

    def submit(
        self, job: Job, saved: dict[int, bytes], progress: Callable[[int], None]
    ) -> concurrent.futures.Future[Reply]:
        # Dask would search a bare dictionary for tasks and futures.
        task = functools.partial(play_turn, self._packed(job), saved, _SECONDS_PER_TURN)
        return self._executor.submit(task)

    def _packed(self, job: Job) -> bytes:
        """The job with the user's own code in it, so that no worker needs the files."""
        import cloudpickle

        registered = cloudpickle.list_registry_pickle_by_value()
        with contextlib.ExitStack() as undo:
            for module in self._modules:
                if module.__name__ not in registered:
                    cloudpickle.register_pickle_by_value(module)
                    undo.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return cloudpickle.dumps(job)
            except (pickle.PicklingError, TypeError) as error:
                kind = type(job.policies[0]).__name__
                raise InputError(f"cannot send {kind} to the workers: {error}") from error
