"""Figure 2 of Bilodeau, Wang and Roy (2022)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import checks
from ._core.jobs import Jobs, Progress, cores
from ._engine import Plan, RunSpec, candidates, execute, make_plan
from ._tables import summary_row
from .environments._paper import paper_benign, paper_worst_case

PANELS = {
    "paper-benign": ("Conditionally benign", range(500, 3001, 250)),
    "paper-worst-case": ("Worst case", range(500, 5001, 500)),
}
CURVES = {
    "ucb": "UCB",
    "c-ucb": "C-UCB",
    "c-ucb-2": "C-UCB-2",
    "hac-ucb:trust_marginals=true": "HAC-UCB (marginals trusted)",
    "corral:as_released=true": "Corral (as published)",
    "corral": "Corral (corrected)",
}
# The published curve comes from rounding that put the best action last among exact ties.
_REVERSED = "paper-benign", "c-ucb-2"
_POINTS = [(name, horizon) for name, (_, horizons) in PANELS.items() for horizon in horizons]


def figure2_table(
    *,
    runs: int,
    seed: int,
    backend: str = "auto",
    progress: Callable[[int, int], None] = lambda done, total: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> dict[str, np.ndarray]:
    """Columns with a row for each environment, horizon and policy.

    They are not a DataFrame, since importing pandas would slow the command by half a second.
    `meanwhile` runs while other threads work.
    """
    runs = checks.whole_number("runs", runs)
    numbers = range(len(_POINTS))
    launches = [[number] for number in numbers]
    # A card plays a whole panel in the time of its longest horizon, so its points share launches.
    first = candidates(backend)[0]
    if first.tuning.shares_launches and runs * len(_POINTS) <= first.capacity:
        launches = [[number for number in numbers if _POINTS[number][0] == name] for name in PANELS]
    rounds = sum(len(launch) * _POINTS[launch[-1]][1] for launch in launches)
    options = {"runs": runs, "seed": seed, "backend": backend}

    def curve(policy: str) -> list[dict[str, Any]]:
        return [row for launch in launches for row in _rows(policy, launch, options, jobs.part())]

    # Compiling takes longer than playing, and XLA compiles one program on one core.
    threads, total = min(cores(), len(CURVES)), runs * len(CURVES) * rounds
    with Jobs(threads, progress, total, lingers=False) as jobs:
        pending = jobs.in_order(curve, reversed(CURVES))
        meanwhile()
        curves = list(pending)[::-1]
    rows = [row for at_point in zip(*curves, strict=True) for row in at_point]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _rows(
    policy: str, numbers: list[int], options: dict[str, Any], progress: Progress
) -> list[dict[str, Any]]:
    """Points of one panel, played together."""
    plans = [_plan(policy, number, options) for number in numbers]
    regrets = execute(Plan.joined(plans), progress).regret.reshape(len(numbers), 1, -1)
    name = _POINTS[numbers[0]][0]
    order = {"action_order": "reversed" if (name, policy) == _REVERSED else "original"}
    return [
        summary_row(name, plan.horizon, policy, regret) | order
        for plan, regret in zip(plans, regrets, strict=True)
    ]


def _plan(policy: str, number: int, options: dict[str, Any]) -> Plan:
    name, horizon = _POINTS[number]
    env = paper_benign(horizon=horizon) if name == "paper-benign" else paper_worst_case()
    if (name, policy) == _REVERSED:
        env = env.replace(marginals=env.marginals[::-1], means=env.means[::-1])
    return make_plan(
        policy, env, RunSpec(horizon, ties="first"), instances=number, curve_points=1, **options
    )
