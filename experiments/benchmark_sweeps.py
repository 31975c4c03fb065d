"""Measure what a sweep costs over `simulate`, how it scales, and that kills change nothing.

python experiments/benchmark_sweeps.py [overhead] [scaling] [instances] [kills]

Each figure is of a whole process, from its start to its end, with compiled code in the cache.
"""

import argparse
import contextlib
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

SPEC = """
seed = 0
runs = {runs}
horizons = {horizons}
policies = {policies}
environments = [{environment}]
"""
WORST_CASE = '{name = "paper-worst-case"}'
SIMULATE = """
import time, jaxcb
env = jaxcb.make_environment("paper-worst-case")
jaxcb.simulate("{policy}", env, horizon=10, runs=1024)
began = time.perf_counter()
result = jaxcb.simulate("{policy}", env, horizon=5000, runs={runs})
print(time.perf_counter() - began, result.mean)
"""


def command(folder: Path, name: str, **values: object) -> list[str]:
    values = {"policies": ["c-ucb"], "environment": WORST_CASE} | values
    spec = folder / f"{name}.toml"
    spec.write_text(SPEC.format(**values))
    return [sys.executable, "-m", "jaxcb", "sweep", str(spec), "--out", str(folder / name)]


def start(arguments: list[str]) -> psutil.Popen:
    return psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure(arguments: list[str]) -> tuple[float, float]:
    """The seconds that the command takes, and the most memory that it is seen to hold, in MB."""
    began, peak, process = time.perf_counter(), 0, start(arguments)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"failed: {' '.join(arguments)}")
    return time.perf_counter() - began, peak / 1e6


def warm(folder: Path, **values: object) -> None:
    measure(command(folder, "warm", **{"runs": 1024, "horizons": [10]} | values))
    shutil.rmtree(folder / "warm")


def overhead(folder: Path, options: argparse.Namespace) -> None:
    runs, policy = round(options.rounds / 5000), options.policy
    warm(folder, policies=[policy])
    script = SIMULATE.format(runs=runs, policy=policy)
    bare, mean = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    seconds, _ = measure(command(folder, "overhead", runs=runs, horizons=[5000], policies=[policy]))
    is_same = f",{mean!r}," in (folder / "overhead" / "summary.csv").read_text()
    print(f"{runs * 5000:,} rounds of {policy}; the same mean: {is_same}")
    print(f"  simulate, compiled already: {bare:.1f} s")
    print(f"  jaxcb sweep: {seconds:.1f} s, {bare / seconds:.0%} of simulate's rate")


def scaling(folder: Path, _: argparse.Namespace) -> None:
    warm(folder)
    for runs in (10**5, 10**6):
        seconds, memory = measure(command(folder, f"runs-{runs}", runs=runs, horizons=[1000]))
        print(f"{runs:,} runs of 1,000 rounds: {seconds:.1f} s, {memory:.0f} MB")


def instances(folder: Path, _: argparse.Namespace) -> None:
    family = '{{name = "random-non-benign", contexts = 4, instances = {}}}'.format
    warm(folder, runs=1, environment=family(1024))
    for count in (10**4, 10**5):
        values = {"runs": 1, "horizons": [1000], "environment": family(count)}
        seconds, memory = measure(command(folder, f"instances-{count}", **values))
        print(f"{count:,} instances of 1,000 rounds: {seconds:.1f} s, {memory:.0f} MB")


def kills(folder: Path, options: argparse.Namespace) -> None:
    """Many short runs and a few very long ones, so that kills fall in pieces and checkpoints."""
    long_cell = '{name = "paper-worst-case", actions = 4, runs = 1, horizons = [50_000_000]}'
    values = {"runs": 20_000, "horizons": [2000, 5000], "policies": ["ucb", "c-ucb"]}
    values["environment"] = f"{WORST_CASE}, {long_cell}"
    seconds, _ = measure(command(folder, "unbroken", **values))
    expected = (folder / "unbroken" / "summary.csv").read_bytes()
    arguments, generator = command(folder, "killed", **values), random.Random(0)
    landed, with_checkpoints, verdicts = 0, 0, []

    def finish() -> None:
        verdicts.append((folder / "killed" / "summary.csv").read_bytes() == expected)
        shutil.rmtree(folder / "killed")

    while landed < options.kills:
        process = start(arguments)
        try:
            process.wait(generator.uniform(0, 0.6 * seconds))
        except psutil.TimeoutExpired:
            process.kill()
            process.wait()
            landed += 1
            with_checkpoints += any(folder.glob("killed/pieces/*/*.unfinished"))
        else:
            finish()
    measure(arguments)
    finish()
    print(f"{landed} kills, {with_checkpoints} with checkpoints on disk; unbroken: {seconds:.0f} s")
    print(f"  summary.csv is identical in {sum(verdicts)} of the {len(verdicts)} sweeps that ended")


def main() -> None:
    parts = {each.__name__: each for each in (overhead, scaling, instances, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--rounds", type=float, default=2e9)
    parser.add_argument("--policy", default="c-ucb")
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
