"""A kernel's own source, run on the host."""

import ctypes
import functools
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._core.cache import cached, processor
from .kernel import text_of
from .placement import THREADS

_FLAGS = ("-std=c++17", "-O1", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC", "-w")


class HostKernel:
    """Compiled by `$CXX`, or else `c++`."""

    def __init__(self, source: str) -> None:
        compiler = shlex.split(os.environ.get("CXX") or "c++")
        self._launch = _load(
            tuple(compiler), text_of("host.h").replace("\nKERNEL\n", f"\n{source}\n")
        )

    def launch(self, context: Any, blocks: int, buffers: Sequence[Any]) -> None:
        self.run(blocks, THREADS, [np.asarray(buffer).ctypes.data for buffer in buffers])

    def run(self, blocks: int, threads: int, addresses: Sequence[int]) -> None:
        if self._launch(blocks, threads, (ctypes.c_void_p * len(addresses))(*addresses)):
            raise RuntimeError("two threads of a block wrote to one cell of shared memory")


@functools.cache
def _load(compiler: tuple[str, ...], source: str) -> Any:
    # Windows cannot remove a library that is loaded.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "kernel.so"

        def build() -> bytes:
            command = [*compiler, *_FLAGS, "-x", "c++", "-", "-o", str(path)]
            done = subprocess.run(command, input=source, text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(f"{compiler[0]} failed: {done.stderr}")
            return path.read_bytes()

        path.write_bytes(
            cached(repr((platform.platform(), processor(), compiler, _FLAGS, source)), build)
        )
        return ctypes.CDLL(str(path)).launch
