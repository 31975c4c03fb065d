"""Results as one row per policy, pooled over instances."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from ._engine.result import Result, independent_units, standard_deviation

if TYPE_CHECKING:
    import pandas as pd


def by_policy(result: Result, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each policy's name, and its share of `values` as `[instances, runs, ...]`."""
    rest = values.shape[result.regret.ndim - 1 :]
    shares = values.reshape(result.policies.size, result.instances.size, *rest)
    return zip(result.policies.flat, shares, strict=True)


def pooled_error(samples: np.ndarray) -> Any:
    """The standard error of the mean of `[instances, runs, ...]`."""
    units = independent_units(samples)
    return standard_deviation(units, 0) / np.sqrt(len(units))


def units_of(instances: Any, runs: Any) -> Any:
    """How many independent numbers `pooled_error` rests on, given the runs of each instance."""
    return np.where(instances > 1, instances, runs)


def margin(error: Any, units: Any) -> Any:
    """Half the width of a 95% interval, from the standard error of a mean of so many units."""
    from scipy.special import stdtrit

    return stdtrit(np.asarray(units, float) - 1, 0.975) * error


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """The ends of a share's 95% interval. Written out: `scipy.stats` takes a second to import."""
    pull = NormalDist().inv_cdf(0.975) ** 2 / count
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return np.where(share == 0, 0.0, low), np.where(share == 1, 1.0, high)


def pooled_margin(samples: np.ndarray) -> Any:
    """`margin`, for the mean of `[instances, runs, ...]`."""
    return margin(pooled_error(samples), units_of(*samples.shape[:2]))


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


def outcomes(result: Result) -> dict[str, np.ndarray]:
    """What the tables' columns are made from, each `[..., runs]`."""
    found = {name: getattr(result, name) for name in ("regret", "simple_regret", "ends_on_best")}
    if result.stopped_at is not None:
        found |= {
            name: getattr(result, name) for name in ("stopped", "stopping_time", "capped_by_tie")
        }
        found["error"] = result.errors
    return found


def measures(runs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each run's share of the means that a table has, from `outcomes`."""
    found = {name: runs[name] for name in ("regret", "simple_regret")}
    found["chance_of_best"] = runs["ends_on_best"]
    if "stopped" in runs:
        # One capped run leaves the mean unknown. `rounds_played` is then a lower bound on it.
        found["stopping_time"] = np.where(runs["stopped"], runs["stopping_time"], np.nan)
        found |= {"error_rate": runs["error"], "rounds_played": runs["stopping_time"]}
    return found


def outcome_columns(runs: Mapping[str, np.ndarray]) -> dict[str, float]:
    """The columns that follow `summary_row`, from `outcomes` that are each `[instances, runs]`."""
    averaged = measures(runs)
    regret = np.sort(averaged.pop("regret"), axis=None)
    *quantiles, q99 = np.quantile(regret, [0.05, 0.5, 0.95, 0.99])
    columns = dict(zip(("q05", "median", "q95"), quantiles, strict=True))
    for name, values in averaged.items():
        columns |= {name: float(values.mean()), f"{name}_error": float(pooled_error(values))}
    if "stopped" in runs:
        columns["share_capped"] = float((~runs["stopped"]).mean())
        columns["share_capped_by_tie"] = float(runs["capped_by_tie"].mean())
    tail = regret[-math.ceil(len(regret) / 20) :]
    return columns | {"q99": q99, "tail_mean": float(tail.mean()), "worst": float(tail[-1])}


def comparison_table(environment: str, results: Sequence[Result]) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for result in results:
        shape = result.policies.size, result.instances.size, -1
        every = {key: values.reshape(shape) for key, values in outcomes(result).items()}
        for number, name in enumerate(result.policies.flat):
            own = {key: values[number] for key, values in every.items()}
            row = summary_row(environment, result.horizon, name, own["regret"])
            rows.append(row | outcome_columns(own))
    return pd.DataFrame(rows)
