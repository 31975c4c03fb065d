"""Prints the path of the newest released CPython on PATH or among pyenv's versions."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

# JAX has no wheels for a pre-release, and few of the other packages have for a build with no GIL.
PROBE = """
import ensurepip, sys, sysconfig, venv
assert sys.implementation.name == "cpython" and sys.version_info.releaselevel == "final"
assert not sysconfig.get_config_var("Py_GIL_DISABLED")
print(*sys.version_info[:3])
"""


def output_of(*command):
    """Nothing if it fails, as a shim of pyenv's does for a version that is not selected."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=60)
    return ""


folders = [Path(folder) for folder in os.get_exec_path()]
if root := os.environ.get("PYENV_ROOT") or output_of("pyenv", "root").strip():
    folders += Path(root).glob("versions/*/bin")
pythons = [sys.executable]
for folder in folders:
    pythons += [
        path for path in folder.glob("python3*") if re.fullmatch(r"python[\d.]+", path.name)
    ]
print(max(pythons, key=lambda path: [int(part) for part in output_of(path, "-c", PROBE).split()]))
