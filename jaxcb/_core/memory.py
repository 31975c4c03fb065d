"""Refusing a request that cannot fit, before any of it is allocated."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from .errors import InputError

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def total_memory() -> int:
    """The bytes that this process could have: the machine's, or its job's or its own cap."""
    limits = [psutil.virtual_memory().total]
    for path in _cgroup_limit_files():
        with contextlib.suppress(OSError, ValueError):  # No limit is written "max".
            limits.append(int(path.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _cgroup_limit_files() -> Iterator[Path]:
    """Those of the process's cgroup and its ancestors: Slurm limits the job, and not its tasks."""
    groups = {"": "/", "memory": "/"}
    with contextlib.suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    # Version 2 names no controller. A container sees its own group as the root.
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = PurePosixPath(groups[controller].lstrip("/"))
        for each in (own, *own.parents):
            yield _CGROUPS / controller / each / name


def require_memory(needed: int, what: str, advice: str) -> None:
    if needed > 2**28 and needed > (available := total_memory()):
        raise InputError(
            f"{what} would need {readable_size(needed)} of memory, and there is "
            f"{readable_size(available)}: {advice}"
        )


def readable_size(size: float) -> str:
    from rich.filesize import decimal

    return decimal(round(size))
