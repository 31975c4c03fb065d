"""What, besides the spec, decides a sweep's numbers."""

import contextlib
import functools
import importlib.metadata
import platform
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from .._blocks.threefry import GENERATOR


class Numerics(NamedTuple):
    """JAX's settings, which hold for one thread and so must travel with the work."""

    x64: bool
    default_generator: str
    partitionable: bool

    @classmethod
    def current(cls) -> "Numerics":
        return cls(*(switch.value for switch in _SWITCHES))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with contextlib.ExitStack() as contexts:
            for switch, value in zip(_SWITCHES, self, strict=True):
                contexts.enter_context(switch(value))
            yield

    @property
    def precision(self) -> str:
        return "float64" if self.x64 else "float32"

    @property
    def generator(self) -> str:
        """Our own streams are always Threefry, but users' code may draw from JAX's default."""
        notes = [] if self.partitionable else ["not partitionable"]
        if self.default_generator != GENERATOR:
            notes.append(f"with {self.default_generator} as JAX's default")
        return ", ".join([GENERATOR, *notes])


_SWITCHES: tuple[Any, ...] = (jax.enable_x64, jax.default_prng_impl, jax.threefry_partitionable)


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("jaxcb", "jax", "jaxlib", "numpy"):
        try:
            found[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found[name] = "unknown"
    return found


def describe_machine(devices: Sequence[Any]) -> dict[str, Any]:
    first = devices[0]
    return {"platform": first.platform, "device": first.device_kind, "versions": versions()}


def arithmetic(machine: dict[str, Any]) -> str:
    """Machines for which this text is the same give the same numbers."""
    known = machine["versions"]
    packages = ", ".join(f"{name} {known.get(name)}" for name in ("jaxcb", "jax", "jaxlib"))
    return f"{machine['platform']} ({packages})"
