"""Threads that see the JAX settings of the thread that gives them work."""

import concurrent.futures
import contextlib
from collections.abc import Callable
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
