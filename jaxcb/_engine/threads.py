"""Threads that see the JAX settings of the thread that gives them work."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax

# JAX's context managers hold for one thread only.
_SWITCHES: tuple[Any, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
    jax.threefry_partitionable,
    jax.log_compiles,
)


class Threads(concurrent.futures.ThreadPoolExecutor):
    """A pool that runs each task under the settings in force where it was submitted."""

    def __init__(self, count: int) -> None:
        super().__init__(count, "jaxcb")

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        values = [switch.value for switch in _SWITCHES]

        def task() -> Any:
            with contextlib.ExitStack() as contexts:
                for switch, value in zip(_SWITCHES, values, strict=True):
                    contexts.enter_context(switch(value))
                return work(*args, **kwargs)

        return super().submit(task)

    def in_order(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """`map`, waiting in short spells: on Windows, Ctrl-C cannot end a wait."""
        return _results([self.submit(work, item) for item in items])


def _results(futures: list[concurrent.futures.Future[Any]]) -> Iterator[Any]:
    try:
        for future in futures:
            while concurrent.futures.wait([future], 0.1).not_done:
                pass
            yield future.result()
    finally:
        for future in futures:
            future.cancel()
