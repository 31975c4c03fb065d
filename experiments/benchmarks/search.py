"""Whether default searches reach their target regret in time."""

import json
import multiprocessing
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jaxcb
from jaxcb import adversary
from jaxcb.adversary import Space
from jaxcb.causal import Network, Node

from .timing import section

PAPER_MARGINALS = jaxcb.make_environment("paper-worst-case", actions=20).marginals
WIDE_MARGINALS = json.loads(Path(__file__).with_name("marginals-50x8.json").read_text())
FIGURE_1D = Network(
    [
        Node("A", range(4), np.full(4, 0.25)),
        Node("U", (0, 1), np.full(2, 0.5)),
        Node("Z", (0, 1), np.full((4, 2, 2), 0.5), parents=("A", "U")),
        Node("Y", (0, 1), np.full((2, 2, 2), 0.5), parents=("Z", "U")),
    ],
    hidden="U",
)
HIDDEN_CAUSE = Space.from_network(
    FIGURE_1D, intervene="A", context="Z", reward=("Y", 1), include_null=False, min_probability=0.1
)


class Problem(NamedTuple):
    policy: str
    space: Space
    horizon: int
    target: float
    most_seconds: float = 45


PROBLEMS = {
    "gap-0": Problem("c-ucb", Space(10, 3, max_benign_gap=0.0), 2000, 0.024),
    "gap-0.1": Problem("c-ucb", Space(10, 3, max_benign_gap=0.1), 2000, 0.12),
    "gap-0.2": Problem("c-ucb", Space(10, 3, max_benign_gap=0.2), 2000, 0.22),
    "gap-0.4": Problem("c-ucb", Space(10, 3, max_benign_gap=0.4), 2000, 0.415),
    "paper-marginals": Problem("c-ucb", Space(marginals=PAPER_MARGINALS), 5000, 0.98),
    "50x8": Problem("c-ucb", Space(marginals=WIDE_MARGINALS, max_benign_gap=0.3), 5000, 0.295),
    "hac-ucb": Problem("hac-ucb:trust_marginals=true", Space(20, 2), 5000, 0.99),
    "ucb": Problem("ucb", Space(20, 2), 5000, 0.09),
    "adaptive-ts": Problem("adaptive-ts", Space(10, 2), 2000, 0.09, 90),
    "adaptive-ts-benign": Problem("adaptive-ts", Space(10, 2, max_benign_gap=0), 2000, 0.015, 90),
    "ts": Problem("ts", Space(10, 2), 2000, 0.049, 90),
    "100x3": Problem("c-ucb", Space(100, 3, max_benign_gap=0.2), 2000, 0.22, 90),
    "300x3": Problem("c-ucb", Space(300, 3, max_benign_gap=0.2), 2000, 0.22, 90),
    "1000x100": Problem("c-ucb", Space(1000, 100, max_benign_gap=0.2), 10**5, 0.19, 300),
    "figure-1d": Problem("c-ucb", HIDDEN_CAUSE, 2000, 0.6, 90),
}


# A search's own fresh runs may leave an error as large as its margin over the target.
_LARGEST_ERROR, _FURTHER_RUNS = 0.005, 8192


def cold_search(name, seed):
    jax.config.update("jax_enable_compilation_cache", False)
    policy, space, horizon, target, most_seconds = PROBLEMS[name]
    began = time.perf_counter()
    found = adversary.search(policy, space, horizon=horizon, seed=seed)
    taken, result = time.perf_counter() - began, found.result
    if found.standard_error > _LARGEST_ERROR * found.regret:
        options = {"runs": _FURTHER_RUNS, "seed": 1000 + seed}
        result = jaxcb.simulate(policy, found.environment, horizon=horizon, **options)
    is_met = result.mean / horizon >= target and found.is_robust and taken <= most_seconds
    return [
        found.method,
        f"{found.regret / horizon:.4f}",
        f"{result.mean / horizon:.4f} ± {result.standard_error / horizon:.4f}",
        f"{taken:.0f}",
        f"{target} in {most_seconds} s: {'met' if is_met else 'MISSED'}",
    ]


@section("Won by", "Reported", "Measured", "Seconds", "Target", cores=2)
def search():
    """The regret per round that a default search finds, in a new process with nothing cached."""

    def measure(name, seed):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(cold_search, (name, seed))

    for name in PROBLEMS:
        for seed in range(3):
            yield f"{name}/seed{seed}", partial(measure, name, seed)
