"""The table of results: each action's mean, its interval, and its chance of being the best.

The intervals are confidence sequences. They hold however the actions were chosen, and however often
the table is read, because each is the set of means against which a bettor has not yet got rich
(Waudby-Smith and Ramdas 2024). They need only that an action's mean stays the same.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from .labels import find_label

if TYPE_CHECKING:
    import pandas as pd

_MISS = 0.05
# The shares of its wealth that a bettor stakes. The small ones pay off after many observations.
_STAKES = 0.97 * 0.72 ** np.arange(30)
_STAKE_WEIGHTS = (4.0 + np.arange(30)) ** -1.2 / ((4.0 + np.arange(30)) ** -1.2).sum()
_MOST_VALUES, _HALVINGS = 512, 40
_MOST_DRAWS, _DRAWS_IN_ALL = 40_000, 4 * 10**6
# The prior on the actions' means is uniform, unless they are seen to be alike.
_CHANCE_OF_UNIFORM = 0.95
_PRIOR_MEANS, _PRIOR_SIZES = special.expit(np.linspace(-8, 8, 49)), 2.0 ** np.arange(1, 9)


class Observations(NamedTuple):
    """Rewards by the number of their action. A row stands for `counts` of them, whole or not."""

    actions: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray


def summarise(
    labels: Sequence[str],
    observed: Observations,
    reward_range: tuple[float, float],
    *,
    control: object = None,
    lower_is_better: bool = False,
) -> "pd.DataFrame":
    """A row for each action, in the order of `labels`. One with no observation has no mean.

    The columns are `action`, `count`, `mean`, `low`, `high` and `chance_of_best`; and with the
    label of a control, `difference`, `difference_low` and `difference_high`.
    """
    import pandas as pd

    moments = _moments(observed, len(labels))
    bounded = np.isfinite(reward_range).all()
    ends = _by_betting(observed, len(labels), *reward_range) if bounded else _by_student(moments)
    level = np.log(2 / _MISS)
    low, high = (np.clip(ends(side, level), *reward_range) for side in (-1, 1))
    table = {
        "action": list(labels),
        "count": np.rint(moments.counts).astype(np.int64),
        "mean": moments.mean,
        "low": low,
        "high": high,
        "chance_of_best": _chance_of_best(observed, moments, reward_range, lower_is_better),
    }
    if control is not None:
        place = find_label("action", control, labels)
        is_control = np.arange(len(labels)) == place
        table["difference"] = moments.mean - moments.mean[place]
        for name, side in (("difference_low", -1), ("difference_high", 1)):
            table[name] = np.where(is_control, 0, _end_of_difference(ends, place, side, level))
    return pd.DataFrame(table)


def intervals(
    observed: Observations, size: int, reward_range: tuple[float, float], miss: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of an interval for each of `size` bounded means, which misses with chance `miss`."""
    ends, level = _by_betting(observed, size, *reward_range), np.log(2 / miss)
    return ends(-1, level), ends(1, level)


class _Moments(NamedTuple):
    counts: np.ndarray
    mean: np.ndarray
    squares: np.ndarray


#: From a side, -1 or 1, and a log of wealth: each action's mean at which a bettor reaches that.
_Ends = Callable[[int, float], np.ndarray]


def _moments(observed: Observations, size: int) -> _Moments:
    actions, rewards, counts = observed
    count = np.bincount(actions, counts, size)
    mean = np.bincount(actions, counts * rewards, size) / np.where(count > 0, count, np.nan)
    squares = np.bincount(actions, counts * (rewards - np.nan_to_num(mean)[actions]) ** 2, size)
    return _Moments(count, mean, squares)


def _by_betting(observed: Observations, size: int, least: float, most: float) -> _Ends:
    actions, values, counts = _on_a_grid(observed, size)
    values = (values - least) / (most - least)

    def ends(side: int, level: float) -> np.ndarray:
        # Betting that rewards exceed m gives the lower end, and the upper is its mirror image.
        shown = values if side < 0 else 1 - values
        low, high = np.zeros(size), np.ones(size)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            gains = shown / middle[actions] - 1
            logs = [np.bincount(actions, counts * np.log1p(x * gains), size) for x in _STAKES]
            is_rich = special.logsumexp(logs, 0, _STAKE_WEIGHTS[:, None]) >= level
            low, high = np.where(is_rich, middle, low), np.where(is_rich, high, middle)
        return least + (most - least) * low if side < 0 else most - (most - least) * low

    return ends


def _on_a_grid(observed: Observations, size: int) -> Observations:
    """Each reward shared between its neighbours on a grid. That keeps the mean, and bets safe."""
    actions, rewards, counts = observed
    least, most = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(least, actions, rewards)
    np.maximum.at(most, actions, rewards)
    step = np.where(most > least, most - least, 1) / (_MOST_VALUES - 1)
    place = np.minimum((rewards - least[actions]) / step[actions], _MOST_VALUES - 1)
    below, share = np.divmod(place, 1)
    cell = actions.astype(np.int64) * _MOST_VALUES + below.astype(np.int64)
    shared = np.r_[counts * (1 - share), counts * share]
    cells, inverse = np.unique(np.r_[cell, cell + 1][shared > 0], return_inverse=True)
    owners, steps = np.divmod(cells, _MOST_VALUES)
    values = np.minimum(least[owners] + steps * step[owners], most[owners])
    return Observations(owners, values, np.bincount(inverse, shared[shared > 0]))


def _by_student(moments: _Moments) -> _Ends:
    """Unbounded rewards allow no such bet. This is the mixture over effects for normal ones."""
    count, mean, squares = moments
    count, mean = np.maximum(count, 1), np.nan_to_num(mean)

    def ends(side: int, level: float) -> np.ndarray:
        share = -np.expm1(-(2 * level + np.log1p(count)) / count) * (count + 1) / count
        is_known = (share < 1) & (squares > 0)
        ratio = np.maximum(share, 0) / np.where(is_known, 1 - share, 1)
        return mean + side * np.where(is_known, np.sqrt(squares / count * ratio), np.inf)

    return ends


def _end_of_difference(ends: _Ends, control: int, side: int, level: float) -> np.ndarray:
    """Two bettors' wealths multiply, so this is the farthest end over the ways to share `level`."""
    shares = np.linspace(0, level, 9)
    # Each step is rounded outwards. Beyond the ends, one bettor is near its own mean anyway.
    own, other = np.r_[shares, level + 2], np.r_[level + 2, shares[::-1]]
    pairs = zip(own, other, strict=True)
    return side * np.max([side * (ends(side, x) - ends(-side, y)[control]) for x, y in pairs], 0)


def _chance_of_best(
    observed: Observations,
    moments: _Moments,
    reward_range: tuple[float, float],
    lower_is_better: bool,
) -> np.ndarray:
    """Under Beta posteriors, from a prior that the actions share and that is learned from them.

    So among many actions that seldom pay, one lucky observation does not make a leader.
    """
    count, mean, squares = moments
    least, most = reward_range
    if not np.isfinite(most - least):
        seen = np.r_[observed.rewards, 0.0][: max(1, len(observed.rewards))]
        spread = np.ptp(seen) or 1.0
        least, most = max(least, seen.min() - spread), min(most, seen.max() + spread)
    mean, squares = np.nan_to_num((mean - least) / (most - least)), squares / (most - least) ** 2
    # Rewards that vary less than coin tosses would are worth more than as many tosses.
    as_tosses = count * mean * (1 - mean)
    pooled = (squares.sum() + 0.25) / (as_tosses.sum() + 0.25)
    toss = max(as_tosses.sum() / max(count.sum(), 1), 1e-12)
    worth = count * (as_tosses + 2 * toss) / (squares + 2 * toss * pooled)
    wins, losses = worth * mean, worth * (1 - mean)

    centres, sizes = (each.ravel() for each in np.meshgrid(_PRIOR_MEANS, _PRIOR_SIZES))
    alpha, beta = np.r_[1, centres * sizes], np.r_[1, (1 - centres) * sizes]
    evidence = [
        (special.betaln(a + wins, b + losses) - special.betaln(a, b)).sum()
        for a, b in zip(alpha, beta, strict=True)
    ]
    # Spread evenly over the mean, and not over its logit.
    others = centres * (1 - centres) / (centres * (1 - centres)).sum()
    prior = np.r_[_CHANCE_OF_UNIFORM, (1 - _CHANCE_OF_UNIFORM) * others]
    rng, draws = np.random.default_rng(0), min(_MOST_DRAWS, 1 + _DRAWS_IN_ALL // len(count))
    chosen = rng.choice(len(prior), (draws, 1), p=special.softmax(np.log(prior) + evidence))
    means = rng.beta(alpha[chosen] + wins, beta[chosen] + losses) * (-1 if lower_is_better else 1)
    is_best = means == means.max(1, keepdims=True)
    return (is_best / is_best.sum(1, keepdims=True)).mean(0)
