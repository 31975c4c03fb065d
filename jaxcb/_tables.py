"""Results as one row per policy, pooled over instances."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._engine.result import Result, standard_deviation

if TYPE_CHECKING:
    import pandas as pd


def by_policy(result: Result, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each policy's name, and its share of `values` as `[instances, runs, ...]`."""
    rest = values.shape[result.regret.ndim - 1 :]
    shares = values.reshape(result.policies.size, result.instances.size, *rest)
    return zip(result.policies.flat, shares, strict=True)


def pooled_error(samples: np.ndarray) -> Any:
    """The standard error of the mean of `[instances, runs, ...]`.

    Runs on one instance are alike, so with several instances those are the independent units.
    """
    units = samples[0] if len(samples) == 1 else samples.mean(1, dtype=np.float64)
    return standard_deviation(units, 0) / np.sqrt(len(units))


def summary_row(environment: str, horizon: int, policy: str, regret: np.ndarray) -> dict[str, Any]:
    """The columns that every table starts with, from `regret[instances, runs]`."""
    return {
        "environment": environment,
        "horizon": horizon,
        "policy": policy,
        "mean_regret": float(regret.mean()),
        "std_regret": float(standard_deviation(regret.ravel())),
        "runs": regret.size,
        "standard_error": float(pooled_error(regret)),
    }


def comparison_table(environment: str, results: Sequence[Result]) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for result in results:
        simple = by_policy(result, result.simple_regret)
        for (name, regret), (_, gaps) in zip(by_policy(result, result.regret), simple, strict=True):
            low, median, high = np.quantile(regret, [0.05, 0.5, 0.95])
            spread = {"q05": low, "median": median, "q95": high, "simple_regret": gaps.mean()}
            rows.append(summary_row(environment, result.horizon, name, regret) | spread)
    return pd.DataFrame(rows)
