"""This checkout beside the last release, which it takes from git."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .timing import process_cost, section

RELEASE = "2254311"
_ROOT = Path(__file__).parents[2]
_TURNS = 5


@contextlib.contextmanager
def _sources():
    """A scratch folder, and settings that import the release or this checkout, as if installed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        git = ["git", "-C", _ROOT, "archive", "--prefix=old/", "-o", folder / "old.tar", RELEASE]
        subprocess.run([*git, "jaxcb"], check=True)
        subprocess.run(["tar", "-xf", "old.tar"], cwd=folder, check=True)
        shutil.copytree(_ROOT / "jaxcb", folder / "new" / "jaxcb")
        subprocess.run([sys.executable, "-m", "compileall", "-qf", folder], check=True)
        yield folder, [os.environ | {"PYTHONPATH": str(folder / each)} for each in ("old", "new")]


def _first_example():
    """Seconds, and their share of the release's, which kept nothing on disk for a library call."""
    code = re.search(r"```python\n(.*?)```", (_ROOT / "README.md").read_text(), re.DOTALL)[1]
    turns = []
    with _sources() as (folder, (old, new)):
        (script := folder / "first.py").write_text(code)
        for turn in range(_TURNS):
            cached = new | {"JAXCB_CACHE_DIR": str(folder / str(turn))}
            turns.append([process_cost([script], each)[0] for each in (old, cached, cached)])
    before, cold, again = map(statistics.median, zip(*turns, strict=True))
    shares = f"{cold / before:.2f}; {again / before:.2f}"
    return [f"{before:.2f} s", f"{cold:.2f} s; run again {again:.2f} s", shares]


def _in_turn(name, row, column, unit):
    """The median of the first number in a cell of another section."""

    def figure(settings):
        command = [sys.executable, _ROOT / "experiments" / "benchmark.py", name, row]
        table = subprocess.run(command, env=settings, stdout=subprocess.PIPE, text=True, check=True)
        cell = table.stdout.splitlines()[-1].split("|")[2:-1][column]
        return float(re.search(r"[\d.]+", cell.replace(",", ""))[0])

    with _sources() as (_, both):
        turns = [list(map(figure, both)) for _ in range(3)]
    before, now = map(statistics.median, zip(*turns, strict=True))
    return [f"{before:g}{unit}", f"{now:g}{unit}", f"{now / before:.2f}"]


@section(RELEASE, "Now", "Ratio", cores=2)
def release():
    """Medians of timings taken in turn. Rows named as a section's are that section's figure."""
    yield "first-example", _first_example
    yield "policies/ts", partial(_in_turn, "policies", "ts", 0, " ns")
    yield "baseline/paper", partial(_in_turn, "baseline", "paper", -1, "x Numba")
    yield "baseline/256x16", partial(_in_turn, "baseline", "256x16", -1, "x Numba")
    yield "linalg/6x6", partial(_in_turn, "linalg", "6x6/256", 1, "x scan")
