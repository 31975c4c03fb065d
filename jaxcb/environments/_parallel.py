"""The parallel bandit of Lattimore, Lattimore and Reid (2016): independent binary causes."""

from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from ._tabular import TabularEnvironment

_MOST_CAUSES = 12


def parallel(
    *,
    causes: int = 8,
    rare: int | None = None,
    chances: Any = None,
    gap: float = 0.3,
    rewards: Any = "bernoulli",
) -> TabularEnvironment:
    """Independent binary causes, of which only the first moves the reward.

    The actions are `do()`, `do(X1=0)`, `do(X1=1)`, `do(X2=0)` and so on. The context is the value
    of every cause, the last fastest. The mean is `1/2 + gap` where X1 is 1, and 1/2 under `do()`.

    Args:
        causes: The number of causes, N, up to 12. There are 2N + 1 actions and 2^N contexts.
        rare: How many causes, from the first, are never 1 unless set. By default 2. The others
            are 1 half of the time.
        chances: In place of `rare`, each cause's probability of being 1.
        gap: How far the best action's mean is above 1/2.
        rewards: The reward law.
    """
    causes = checks.whole_number("causes", causes, most=_MOST_CAUSES)
    gap = checks.one_number("gap", gap, 0, 0.5)
    chances = _chances(causes, rare, chances)
    if gap * chances[0] > (1 - chances[0]) / 2 or chances[0] == 1:
        raise InputError(
            f"chances[0] must be below 1 and at most 1 / (1 + 2 gap), or the mean where X1 is 0 "
            f"would be negative; got {chances[0]:g} with gap={gap:g}"
        )
    values = np.indices((2,) * causes).reshape(causes, -1)
    factors = np.where(values == 1, chances[:, None], 1 - chances[:, None])
    settings = [(cause, value) for cause in range(causes) for value in (0, 1)]
    marginals = [factors.prod(0)] + [
        np.delete(factors, cause, 0).prod(0) * (values[cause] == value) for cause, value in settings
    ]
    lower = max(0, 0.5 - gap * chances[0] / (1 - chances[0]))
    return TabularEnvironment(
        np.array(marginals),
        np.tile(np.where(values[0] == 1, 0.5 + gap, lower), (len(marginals), 1)),
        rewards,
        action_labels=["do()", *(f"do(X{cause + 1}={value})" for cause, value in settings)],
        context_labels=["".join(map(str, column)) for column in values.T],
    )


def _chances(causes: int, rare: int | None, chances: Any) -> np.ndarray:
    if chances is None:
        count = min(2, causes) if rare is None else checks.whole_number("rare", rare, 0, causes)
        return np.where(np.arange(causes) < count, 0, 0.5)
    if rare is not None:
        raise InputError("give rare or chances, not both")
    chances = np.atleast_1d(checks.within("chances", chances, 0, 1))
    if chances.shape != (causes,):
        raise InputError(
            f"chances must hold one number for each of causes={causes}, got shape {chances.shape}"
        )
    return chances
