"""Which back ends to try, for a name and some devices."""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax

from .._core.errors import InputError, unknown_name
from .._core.pytree import is_traced
from .base import Backend
from .cpu.backend import Cpu, Portable
from .cuda.backend import Cuda, Emulated
from .scan import Scan

NAMES = ("auto", "scan", "cpu", "cuda", "cuda-emulated")


def checked_name(key: str, name: Any) -> str:
    if not isinstance(name, str) or name not in NAMES:
        raise unknown_name(key, name, NAMES)
    return name


def candidates(name: str = "auto", devices: Sequence[Any] | None = None) -> tuple[Backend, ...]:
    """The back ends to try in turn. `"auto"` ends with `scan`, and any other name has only one."""
    checked_name("backend", name)
    chosen = _checked_devices(devices)
    if name in ("cpu", "cuda-emulated") and devices is None and not _is_cpu(chosen):
        chosen = tuple(jax.local_devices(backend="cpu"))
    fast: dict[str, Backend] = {}
    if _is_cpu(chosen):
        fast = {"auto": Cpu(chosen), "cpu": Cpu(chosen), "cuda-emulated": Emulated(chosen)}
    elif "cuda" in chosen[0].client.platform_version.lower():
        fast = {"auto": Cuda(chosen), "cuda": Cuda(chosen)}
    if name in ("auto", "scan"):
        return (fast[name], Scan(chosen)) if name in fast else (Scan(chosen),)
    if name not in fast:
        advice = ". For a card, install jaxcb with its cuda13 or cuda12 extra" * (name == "cuda")
        raise InputError(
            f"backend {name!r} needs a {'CUDA card' if name == 'cuda' else 'CPU'}, and the device "
            f"is {chosen[0]}{advice}"
        )
    return (fast[name],)


def for_one_run(name: str, has_tracers: bool) -> tuple[Backend, ...]:
    """The back ends to try for a single run, with the arithmetic that a block of runs has."""
    devices = candidates(name)[0].devices[:1]
    if name == "scan":
        return (Scan(devices),)
    # A caller's vmap would turn the kernel's writes into scatters, which it cannot hold.
    on_lanes = (Cpu if _is_cpu(devices) and not has_tracers else Portable)(devices)
    if name == "auto":
        return on_lanes, Scan(devices)
    # Under a transformation the device is the caller's choice.
    if name != "cpu" or not _is_cpu(_checked_devices(None)):
        refuse_transformation(name, "rollout", has_tracers)
    return (on_lanes,) if name == "cpu" else candidates(name, devices)


def on_named_device(name: str) -> contextlib.AbstractContextManager[object]:
    """Where there is a card too, keep on the CPU the work of a back end that was named for it."""
    devices = candidates(name)[0].devices
    if _is_cpu(devices) == _is_cpu(_checked_devices(None)):
        return contextlib.nullcontext()
    return jax.default_device(devices[0])


def refuse_transformation(name: str, function: str, has_tracers: bool) -> None:
    """Refuse a call under `jit`, `vmap` or `grad`, even one whose arguments are all constants."""
    if has_tracers or is_traced(lax.iota(int, 1)):
        raise InputError(
            f"backend {name!r} cannot play {function} under jit, vmap or grad. Backends "
            '"auto" and "scan" can'
        )


def _is_cpu(devices: tuple[Any, ...]) -> bool:
    return devices[0].platform == "cpu"


def _checked_devices(devices: Sequence[Any] | None) -> tuple[Any, ...]:
    if devices is None:
        default = jax.default_device.value
        if default is None or isinstance(default, str):
            return tuple(jax.local_devices(backend=default))
        return (default,)
    chosen = tuple(devices) if isinstance(devices, list | tuple) else ()
    if not chosen or not all(isinstance(device, jax.Device) for device in chosen):
        raise InputError(f"devices must be a list from jax.local_devices(), got {devices!r}")
    return chosen
