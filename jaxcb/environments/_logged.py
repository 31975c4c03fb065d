"""Environments from experiments' logs."""

import inspect
from typing import Any

import numpy as np

from .._logs import Log, Tables, pull_towards_end, read_log
from ._rewards import Bernoulli, Empirical
from ._tabular import TabularEnvironment


def from_table(source: Any, **arguments: Any) -> TabularEnvironment:
    """The environment that redraws a randomised experiment's log, cell by cell.

    It takes the arguments of `read_log`, and has its errors and warnings.

    Example:
        ```python
        table = {"mail": ["a", "a", "b", "b"], "visit": [0, 1, 0, 1], "bought": [0, 1, 0, 1]}
        table["people"] = [90, 10, 60, 40]
        env = jaxcb.from_table(
            table, action="mail", context="visit", reward="bought", count="people"
        )
        print(env.marginals)
        ```
    """
    return from_log(read_log(source, **arguments))


vars(from_table)["__signature__"] = inspect.signature(read_log).replace(
    return_annotation=TabularEnvironment
)


def from_log(log: Log, tables: Tables | None = None) -> TabularEnvironment:
    """A read log's environment, with its own tables or others. Its replicates' can be stacked."""
    marginals, means, told = tables or log._tables
    rewards = Bernoulli() if log.binary else _logged_rewards(log, means)
    labels = log.action_labels, log.context_labels
    return TabularEnvironment(marginals, mirrored(log, means), rewards, told, *labels)


def mirrored(log: Log, rewards: np.ndarray) -> np.ndarray:
    """From the log's units to its environment's, where higher is better, or back again."""
    low, high = log.reward_range
    return np.clip(low + high - rewards, low, high) if log.lower_is_better else rewards


def _logged_rewards(log: Log, means: np.ndarray) -> Empirical:
    """Each cell's logged values, moved within the range if they do not have its mean."""
    law, cells = log._weighted_law, log._law.cells()
    end, share = pull_towards_end(law.means().ravel(), means.ravel(), *log.reward_range)
    values = np.clip(law.values + share[cells] * (end[cells] - law.values), *log.reward_range)
    paid = mirrored(log, values)
    return Empirical(paid, law.cumulative, law.starts, law.lengths, *log.reward_range)
