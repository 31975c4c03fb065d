"""Whole processes, with importing and compiling."""

import os
import statistics
import tempfile
from functools import partial

from .timing import process_cost, section

_SIMULATE = (
    "import jaxcb; env = jaxcb.make_environment('random-non-benign', actions={}, contexts={});"
    "jaxcb.simulate('c-ucb', env, horizon={}, runs={})"
)


@section("Time", "Peak memory", cores=2)
def commands():
    """Whole commands on two cores: the median and the range of five timings."""

    def measure(*arguments, is_cached=False):
        costs = []
        for _ in range(5):
            with tempfile.TemporaryDirectory() as folder:
                settings = os.environ | {"JAXCB_CACHE_DIR": folder, "MPLCONFIGDIR": folder}
                command = ["-m", "jaxcb", *(word.format(folder) for word in arguments)]
                if is_cached:
                    process_cost(command, settings)
                costs.append(process_cost(command, settings))
        times, sizes = zip(*costs, strict=True)
        spread = f"({min(times):.2f} to {max(times):.2f})"
        return [f"{statistics.median(times):.2f} s {spread}", f"{max(sizes):.0f} MB"]

    yield "reproduce/cold", partial(measure, "reproduce", "--out", "{}")
    yield "reproduce/cached", partial(measure, "reproduce", "--out", "{}", is_cached=True)
    yield "help", partial(measure, "--help")
    yield "list", partial(measure, "list")


@section("Size", "Time", "Peak memory", cores=2)
def large():
    """A process that simulates C-UCB on two cores, from the usual size up to the limits."""

    def measure(*size):
        uncached = os.environ | {"JAXCB_CACHE_MB": "0"}
        seconds, megabytes = process_cost(["-c", _SIMULATE.format(*size)], uncached)
        label = "A={:,}, Z={:,}, T={:,}, {:,} runs".format(*size)
        return [label, f"{seconds:.1f} s", f"{megabytes:.0f} MB"]

    yield "usual", partial(measure, 20, 2, 5000, 1000)
    yield "wide", partial(measure, 200, 20, 5000, 1000)
    yield "long", partial(measure, 20, 2, 50_000, 10_000)
    yield "most-actions", partial(measure, 100_000, 100, 100, 2)
    yield "most-contexts", partial(measure, 100, 100_000, 100, 2)
