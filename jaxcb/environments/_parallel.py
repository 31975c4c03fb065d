"""The two graphs of Lattimore, Lattimore and Reid (2016): binary causes, side by side."""

import dataclasses
from typing import Any

import numpy as np

from .._core import checks
from .._core.contracts import Environment
from .._core.errors import InputError
from ._causes import Causes, node_names, setting_weights, structure_of
from ._tabular import TabularEnvironment, as_law

_MOST_CAUSES = 2000
_MOST_CAUSES_LISTED = 12
# The confounded graph's chances of a cause being 1, where Z is 0 and where it is 1.
_RARE_CHANCES, _COMMON_CHANCES = [[1e-5], [1e-5]], [[0.4], [0.65]]


def parallel(
    *,
    causes: int = 8,
    rare: int | None = None,
    chances: Any = None,
    gap: float = 0.3,
    rewards: Any = "bernoulli",
    sampled: bool | None = None,
) -> Environment:
    """Independent binary causes, of which only the first moves the reward.

    The actions are `do()`, `do(X1=0)`, `do(X1=1)`, `do(X2=0)` and so on. The context is the value
    of every cause: in a table their binary number, the last fastest, and otherwise an `[N]` array.
    The mean is `1/2 + gap` where X1 is 1, and 1/2 under `do()`.

    Args:
        causes: The number of causes, N, up to 2000. There are 2N + 1 actions and 2^N contexts.
        rare: How many causes, from the first, are never 1 unless set. By default 2. The others
            are 1 half of the time.
        chances: In place of `rare`, each cause's probability of being 1.
        gap: How far the best action's mean is above 1/2.
        rewards: The reward law.
        sampled: Whether to draw the causes one by one, with no table of marginals. By default
            only above 12 causes, which is the most that a table takes.
    """
    causes = checks.whole_number("causes", causes, most=_MOST_CAUSES)
    if chances is None:
        row = np.where(_are_rare(causes, rare), 0, 0.5)
    elif rare is not None:
        raise InputError("give rare or chances, not both")
    elif (row := np.atleast_1d(checks.within("chances", chances, 0, 1))).shape != (causes,):
        raise InputError(
            f"chances must hold one number for each of causes={causes}, got shape {row.shape}"
        )
    return _environment(row[None], gap, rewards, sampled, are_coins=chances is None)


def parallel_confounded(
    *,
    causes: int = 8,
    rare: int | None = None,
    gap: float = 0.3,
    rewards: Any = "bernoulli",
    sampled: bool | None = None,
) -> Environment:
    """Binary causes with a common cause Z, which can be set and is not part of the context.

    Z is 1 with chance 0.4. A rare cause is 1 with chance 10^-5. Another is 1 with chance 0.4
    where Z is 0, and 0.65 where it is 1. The actions are those of `parallel`, and then `do(Z=0)`
    and `do(Z=1)`. The arguments, the context and the reward are as in `parallel`.
    """
    causes = checks.whole_number("causes", causes, most=_MOST_CAUSES)
    chances = np.where(_are_rare(causes, rare), _RARE_CHANCES, _COMMON_CHANCES)
    return _environment(chances, gap, rewards, sampled, are_coins=False)


def _are_rare(causes: int, rare: int | None) -> np.ndarray:
    count = min(2, causes) if rare is None else checks.whole_number("rare", rare, 0, causes)
    return np.arange(causes) < count


def _environment(
    chances: np.ndarray, gap: float, rewards: Any, sampled: bool | None, are_coins: bool
) -> Environment:
    settings, causes = chances.shape
    gap, weights = checks.one_number("gap", gap, 0, 0.5), setting_weights(settings)
    first = weights @ chances[:, 0]
    if gap * first > (1 - first) / 2 or first == 1:
        raise InputError(
            f"chances[0] must be below 1 and at most 1 / (1 + 2 gap), or the mean where X1 is 0 "
            f"would be negative; got {first:g} with gap={gap:g}"
        )
    levels = np.array([max(0, 0.5 - gap * first / (1 - first)), 0.5 + gap])
    labels = ("do()", *(f"do({node}={n})" for node in node_names(settings, causes) for n in (0, 1)))
    if causes > _MOST_CAUSES_LISTED if sampled is None else checks.flag("sampled", sampled):
        return Causes(chances, levels, as_law(rewards), are_coins, labels)
    if causes > _MOST_CAUSES_LISTED:
        raise InputError(f"a table takes at most {_MOST_CAUSES_LISTED} causes, got {causes}")
    structure = structure_of(settings, causes)
    values = np.indices((2,) * causes).reshape(causes, -1)
    tables = np.array([_marginals(row, values) for row in chances])
    marginals = [*(weights[:, None, None] * tables).sum(0), *tables[: settings * (settings > 1), 0]]
    return TabularEnvironment(
        np.array(marginals),
        np.tile(levels[values[0]], (len(marginals), 1)),
        rewards,
        action_labels=labels,
        context_labels=["".join(map(str, column)) for column in values.T],
        told_structure=dataclasses.replace(structure, form_was_asked=sampled is not None),
    )


def _marginals(chances: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    factors = np.where(values == 1, chances[:, None], 1 - chances[:, None])
    return [factors.prod(0)] + [
        np.delete(factors, cause, 0).prod(0) * (values[cause] == value)
        for cause in range(len(chances))
        for value in (0, 1)
    ]
