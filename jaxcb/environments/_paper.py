"""The two environments of section 5 of Bilodeau, Wang and Roy (2022)."""

import math
from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from ._tabular import TabularEnvironment

_LEAK = 0.0005


def paper_benign(
    *, horizon: int, actions: int = 20, rewards: Any = "bernoulli"
) -> TabularEnvironment:
    """The paper's benign environment: only the first action reaches the better context often."""
    horizon = checks.whole_number("horizon", horizon, most=checks.MAX_HORIZON)
    actions = checks.whole_number("actions", actions, most=checks.MAX_ACTIONS)
    gap = math.sqrt(actions * math.log(horizon) / horizon)
    if gap > 0.5:
        raise InputError(
            f"paper-benign needs a gap sqrt(actions log(horizon) / horizon) of at most 1/2, but "
            f"actions={actions} and horizon={horizon} give {gap:.3f}: raise the horizon or take "
            "fewer actions"
        )
    marginals = np.tile([_LEAK, 1 - _LEAK], (actions, 1))
    marginals[0] = 1 - _LEAK, _LEAK
    return TabularEnvironment(marginals, np.tile([0.5 + gap, 0.5], (actions, 1)), rewards)


def paper_worst_case(*, actions: int = 20, rewards: Any = "bernoulli") -> TabularEnvironment:
    """The paper's worst case: pooling by context favours the worse half of the actions."""
    actions = checks.whole_number("actions", actions, most=checks.MAX_ACTIONS)
    halves = [actions // 2, actions - actions // 2]
    marginals = np.repeat([[2 / 8, 6 / 8], [1 / 8, 7 / 8]], halves, axis=0)
    means = np.repeat([[1 / 12, 11 / 12], [5 / 6, 1 / 6]], halves, axis=0)
    return TabularEnvironment(marginals, means, rewards)
