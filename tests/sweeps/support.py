"""Specs of one shape, so that the tests share a few compilations."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import jaxcb
from jaxcb import sweeps

WIDTH = 8
STORED = Path(__file__).with_name("format_1")
ENVIRONMENT = "paper-worst-case:actions=4"

POLICY_SOURCE = """
import jax.numpy as jnp
import jaxcb
from {helper} import POWER


class Optimist(jaxcb.IndexPolicy):
    bonus: float = 1.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.bonus * jnp.power(state.inverse_root, POWER)
"""


def spec(**changes):
    policies = [{"name": "ucb", "delta": [0.1, 0.01]}]
    base = {"seed": 3, "runs": 16, "horizons": [60], "curve_points": 6}
    return base | {"environments": [ENVIRONMENT], "policies": policies} | changes


def play(given, out, **options):
    """The results, and the rounds that it took."""
    totals = [None]
    options = {"block_size": WIDTH, "progress": lambda _, total: totals.append(total)} | options
    return sweeps.run(given, out, **options), totals[-1]


def simulate(policy="ucb:delta=0.1", env=None, **changes):
    options = {"horizon": 60, "runs": 16, "seed": 3, "curve_points": 6, "block_size": WIDTH}
    env = jaxcb.make_environment(ENVIRONMENT) if env is None else env
    return jaxcb.simulate(policy, env, **options | changes)


def select(table, **values):
    return table[np.logical_and.reduce([table[key] == value for key, value in values.items()])]


def summary_of(folder):
    return (folder / "summary.csv").read_bytes()


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pretend_an_upgrade(folder):
    """Make the folder look as if another build, which traces otherwise, had written it."""
    manifest = json.loads((folder / "manifest.json").read_text())
    for cell in manifest["cells"]:
        if "program" in cell["made_from"]:
            cell["made_from"]["program"] += " as it was"
    (folder / "manifest.json").write_text(json.dumps(manifest | {"build": "earlier"}))


def write_spec(folder, *, policy='name = "ucb"\ndelta = [0.1, 0.01]', runs=16, horizons=(60,)):
    """The file that says what `spec()` does."""
    path = folder / "spec.toml"
    path.write_text(
        f"seed = 3\nruns = {runs}\nhorizons = {list(horizons)}\ncurve_points = 6\n\n"
        f'[[environments]]\nname = "paper-worst-case"\nactions = 4\n\n[[policies]]\n{policy}\n'
    )
    return path


def write_policy(folder, name):
    (folder / f"{name}.py").write_text(POLICY_SOURCE.format(helper=f"{name}_constants"))
    (folder / f"{name}_constants.py").write_text("POWER = 1.0\n")
    return write_spec(folder, policy=f'name = "{name}:Optimist"\nbonus = [0.5, 2]')


def start(path, out, *flags, **variables):
    command = [sys.executable, "-m", "jaxcb", "sweep", path, "--out", out, "--block-size", WIDTH]
    return subprocess.Popen(
        [*map(str, command), *flags],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    return output


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
