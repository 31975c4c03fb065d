"""Refusing a request that cannot fit, before any of it is allocated."""

import contextlib
from pathlib import Path

import psutil

from .errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> int:
    """The bytes that this process could have: the machine's, or its container's or its own cap."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: int, what: str, advice: str) -> None:
    if needed > 2**28 and needed > (available := total_memory()):
        raise InputError(
            f"{what} would need {readable_size(needed)} of memory, and there is "
            f"{readable_size(available)}: {advice}"
        )


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
