"""Compiled code on disk. An entry that is damaged or cannot be kept costs a compilation."""

import contextlib
import functools
import hashlib
import itertools
import math
import os
import platform
import stat
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import platformdirs

from .errors import InputError
from .files import atomic_write

_DEFAULT_MEGABYTES = 1000
_SEAL_BYTES = hashlib.sha256().digest_size
# Windows numbers no users. A folder made there with mode 0o700 is private all the same.
_USER = os.geteuid() if hasattr(os, "geteuid") else None
_PROCESSOR_FACTS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")


def cached(identity: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives. `identity` must hold everything that it depends on."""
    if (content := read(identity)) is None:
        write(identity, content := build())
    return content


def read(identity: str) -> bytes | None:
    """The entry, if it is whole and nobody else could have written it."""
    if not most_bytes():
        return None
    path = _folder() / _name(identity)
    with contextlib.suppress(OSError):
        if not _is_private(path.parent.lstat()):
            return None
        with path.open("rb") as file:
            is_private, seal = _is_private(os.fstat(file.fileno())), file.read(_SEAL_BYTES)
            if is_private and seal == _seal(path, content := file.read()):
                # The entries that were used longest ago are the first to go.
                with contextlib.suppress(OSError):
                    os.utime(path)
                return content
    return None


def write(identity: str, content: bytes) -> None:
    if _SEAL_BYTES + len(content) > (room := most_bytes()):
        return
    path = _folder() / _name(identity)
    with contextlib.suppress(OSError, InputError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(path.parent.lstat()):
            with atomic_write(path) as file:
                Path(file.name).chmod(0o600)
                file.write(_seal(path, content) + content)
            _trim(path.parent, room)


def most_bytes() -> int:
    """The bound on the cache, which is 0 if it is turned off."""
    text = os.environ.get("JAXCB_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    with contextlib.suppress(ValueError):
        if 0 <= (megabytes := float(text)) < math.inf:
            return int(megabytes * 1e6) if jax.config.values["jax_enable_compilation_cache"] else 0
    raise InputError(f"JAXCB_CACHE_MB must be a number of megabytes, or 0 for none, got {text!r}")


@functools.cache
def processor() -> str:
    """A cluster's nodes share a home folder, but code compiled for one CPU can crash another."""
    facts = [platform.machine(), np.show_config(mode="dicts").get("SIMD Extensions")]
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as lines:
            first = itertools.takewhile(str.strip, lines)
            facts += [line for line in first if line.startswith(_PROCESSOR_FACTS)]
    except OSError:
        facts.append(platform.processor())
    return repr(facts)


def _folder() -> Path:
    """Each user has a folder of their own, so that several may be given one place."""
    of_jax = jax.config.values["jax_compilation_cache_dir"] or ""
    place = os.environ.get("JAXCB_CACHE_DIR") or ("" if "://" in str(of_jax) else of_jax)
    # Path.expanduser raises where there is no home.
    base = Path(os.path.expanduser(place or platformdirs.user_cache_dir("jaxcb")))  # noqa: PTH111
    return base / f"jaxcb-compiled-{_USER or 0}"


def _name(identity: str) -> str:
    return hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _is_private(status: os.stat_result) -> bool:
    """Loading an entry runs its code. A link counts as open to all."""
    is_open = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or stat.S_ISLNK(status.st_mode)
    return _USER is None or (status.st_uid == _USER and not is_open)


def _trim(folder: Path, room: int) -> None:
    entries = []
    # The pattern takes in what a killed process had half written.
    for path in folder.glob(f"*{'[0-9a-f]' * 2 * _SEAL_BYTES}*"):
        with contextlib.suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            with contextlib.suppress(OSError):
                path.unlink()
