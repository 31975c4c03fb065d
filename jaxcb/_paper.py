"""Figure 2 of Bilodeau, Wang and Roy (2022)."""

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import checks
from ._engine.layout import cores
from ._engine.simulate import simulate
from ._engine.threads import Threads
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


def figure2_table(
    *,
    runs: int,
    seed: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> dict[str, np.ndarray]:
    """Columns with a row for each environment, horizon and policy.

    They are not a DataFrame, since importing pandas would slow the command by half a second.
    `meanwhile` runs while other threads work.
    """
    runs = checks.whole_number("runs", runs)
    points = [(name, horizon) for name, (_, horizons) in PANELS.items() for horizon in horizons]
    total = runs * len(CURVES) * sum(horizon for _, horizon in points)
    rounds_done: dict[Any, int] = {}
    lock, stopping = threading.Lock(), threading.Event()

    def point(policy: str, number: int) -> dict[str, Any]:
        def count(done: int, _: int) -> None:
            if stopping.is_set():
                raise concurrent.futures.CancelledError
            with lock:
                rounds_done[policy, number] = done
                progress(sum(rounds_done.values()), total)

        name, horizon = points[number]
        env = paper_benign(horizon=horizon) if name == "paper-benign" else paper_worst_case()
        # The published curve comes from rounding that put the best action last among exact ties.
        is_reversed = (name, policy) == ("paper-benign", "c-ucb-2")
        if is_reversed:
            env = env.replace(marginals=env.marginals[::-1], means=env.means[::-1])
        result = simulate(
            policy, env, horizon=horizon, runs=runs, seed=seed, instances=number, progress=count
        )
        order = {"action_order": "reversed" if is_reversed else "original"}
        return summary_row(name, horizon, policy, result.regret[None]) | order

    def curve(policy: str) -> list[dict[str, Any]]:
        return [point(policy, number) for number in range(len(points))]

    # Compiling takes longer than playing, and XLA compiles one program on one core.
    pool = Threads(min(cores(), len(CURVES)))
    try:
        pending = pool.in_order(curve, reversed(CURVES))
        meanwhile()
        curves = list(pending)[::-1]
    finally:
        stopping.set()
        pool.shutdown(wait=False, cancel_futures=True)
    rows = [row for at_point in zip(*curves, strict=True) for row in at_point]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
