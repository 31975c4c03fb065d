"""Checks that default searches reach their target regret in time.

    python experiments/benchmark_search.py [--problems NAME ...] [--seeds 0 1 2] [--warm]

Each search runs in a new process with no compilation cache, and may take 45 seconds. On 50x8 the
gradient must also beat the evolution strategy, which is given as long for its generations alone.
With --warm all run in this process, and only the regrets are checked.
"""

import argparse
import json
import multiprocessing
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax

import jaxcb
from jaxcb.adversary import Space, search

MOST_SECONDS = 45
PAPER_MARGINALS = jaxcb.make_environment("paper-worst-case", actions=20).marginals
WIDE_MARGINALS = json.loads(Path(__file__).with_name("marginals-50x8.json").read_text())


class Problem(NamedTuple):
    policy: str
    space: Space
    horizon: int
    target: float


PROBLEMS = {
    "gap-0": Problem("c-ucb", Space(10, 3, max_benign_gap=0.0), 2000, 0.024),
    "gap-0.1": Problem("c-ucb", Space(10, 3, max_benign_gap=0.1), 2000, 0.12),
    "gap-0.2": Problem("c-ucb", Space(10, 3, max_benign_gap=0.2), 2000, 0.22),
    "gap-0.4": Problem("c-ucb", Space(10, 3, max_benign_gap=0.4), 2000, 0.415),
    "paper-marginals": Problem("c-ucb", Space(marginals=PAPER_MARGINALS), 5000, 0.98),
    "50x8": Problem("c-ucb", Space(marginals=WIDE_MARGINALS, max_benign_gap=0.3), 5000, 0.295),
    "hac-ucb": Problem("hac-ucb:trust_marginals=true", Space(20, 2), 5000, 0.99),
    "ucb": Problem("ucb", Space(20, 2), 5000, 0.09),
}


class Measure(NamedTuple):
    """The regret and its standard error are per round."""

    method: str
    regret: float
    standard_error: float
    seconds: float


def measure(name: str, seed: int, options: dict[str, Any]) -> Measure:
    policy, space, horizon, _ = PROBLEMS[name]
    start = time.perf_counter()
    found = search(policy, space, horizon=horizon, seed=seed, **options)
    seconds = time.perf_counter() - start
    return Measure(found.method, found.regret / horizon, found.standard_error / horizon, seconds)


def measure_cold(name: str, seed: int, options: dict[str, Any]) -> Measure:
    with multiprocessing.get_context("spawn").Pool(1, without_cache) as pool:
        return pool.apply(measure, (name, seed, options))


def without_cache() -> None:
    jax.config.update("jax_enable_compilation_cache", False)


def show(name: str, seed: int, result: Measure, goal: str, is_met: bool) -> bool:
    print(
        f"{name:16} seed {seed}  {result.method:9}  {result.regret:.4f} ± "
        f"{result.standard_error:.4f}  {result.seconds:5.1f} s  {goal:12} "
        f"{'ok' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--warm", action="store_true")
    arguments = parser.parse_args()
    verdicts = []
    for name in arguments.problems:
        problem = PROBLEMS[name]
        for seed in arguments.seeds:
            found = (measure if arguments.warm else measure_cold)(name, seed, {})
            is_met = (
                found.regret >= problem.target
                and (found.method == "gradient" or problem.policy != "c-ucb")
                and (arguments.warm or found.seconds <= MOST_SECONDS)
            )
            verdicts.append(show(name, seed, found, f">= {problem.target}", is_met))
            if name == "50x8" and not arguments.warm:
                rival = measure_cold(name, seed, {"method": "evolution", "seconds": found.seconds})
                verdicts.append(show(name, seed, rival, "< gradient", rival.regret < found.regret))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
