"""Standardising: what each action would have given, had it met the strata in their overall shares.

Where a stratum lacks an action, or has so little of it that one observation would count for many,
its result there is filled in from the least-squares fit of an effect of the action plus an effect
of the stratum.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._core.errors import InputError
from .._core.plain import MAX_CELLS

if TYPE_CHECKING:
    from .record import Rows

_MOST_TO_FIT = 2000
# An action is lacking where it has fewer observations than both this and this share of its due.
_FEWEST_IN_A_STRATUM, _LEAST_OF_ITS_DUE = 10, 0.25


def crosstab(first: np.ndarray, second: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """The sums of `weights` by two codes, of which the second is below `width`."""
    size = (int(first.max()) + 1) * width
    return np.bincount(first.astype(np.int64) * width + second, weights, size).reshape(-1, width)


class Standardised:
    """Rows, weighted to the strata's overall shares.

    Attributes:
        effective: `[A]` How many equal observations would be as precise (Kish's count).
        weights: `[rows]` Each action's add up to its effective count.
        is_filled: `[A]` Whether some stratum lacks the action.
        means: `[A]` With those strata filled in.
    """

    def __init__(self, rows: "Rows") -> None:
        self._rows = rows
        counts = _design(rows)
        totals, shares = counts.sum(1), counts.sum(0) / counts.sum()
        needed = np.minimum(_FEWEST_IN_A_STRATUM, _LEAST_OF_ITS_DUE * totals[:, None] * shares)
        is_lacking = (counts == 0) | ((counts < needed) & (len(shares) <= _MOST_TO_FIT))
        own, lacking = counts / totals[:, None], is_lacking @ shares
        mix = ~is_lacking * shares + lacking[:, None] * own
        variance = (mix**2 / np.maximum(counts, 1)).sum(1)
        self.is_filled = lacking > 0
        # How far each action's mean moves for each unit of a stratum's summed residuals.
        self._leverage = np.zeros_like(counts)
        if self.is_filled.any():
            information = np.diag(counts.sum(0)) - counts.T @ own
            self._leverage = (shares - mix) @ np.linalg.pinv(information, 1e-12, hermitian=True)
            # The fit's own variance counts twice: two actions may share its error, with opposite
            # signs. The rest is its covariance with the action's observations.
            variance += 2 * (self._leverage * (shares - own)).sum(1)
        self.effective, self.weights = totals, rows.counts.astype(np.float64)
        if len(shares) > 1:
            self.effective = 1 / np.maximum(variance, 1 / totals)
            each = self.effective[:, None] * mix / np.maximum(counts, 1)
            self.weights = rows.counts * each[rows.actions, rows.strata]
        means = self._shares_of(np.zeros_like(rows.actions), rows.rewards, 1)[:, 0]
        self.means = np.clip(means, rows.rewards.min(), rows.rewards.max())

    def marginals(self, contexts: int) -> np.ndarray:
        """`[A, Z]` P(z | a). Filling in gives no chance to a pair that was never logged."""
        rows = self._rows
        seen = crosstab(rows.actions, rows.contexts, self.weights, contexts)
        if self.is_filled.any():
            filled = self._shares_of(rows.contexts, np.ones(len(rows.counts)), contexts)
            # A straight line can leave the simplex.
            seen = np.maximum(filled, 0.01 * seen / self.effective[:, None]) * (seen > 0)
        return seen / seen.sum(1, keepdims=True)

    def _shares_of(self, codes: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
        """`[A, width]` The standardised mean of `values` where the code is each one, else 0."""
        rows, counts = self._rows, _design(self._rows)
        weighted = crosstab(rows.actions, codes, self.weights * values, width)
        pooled = crosstab(rows.actions, codes, rows.counts * values, width) / counts.sum(1)[:, None]
        residuals = crosstab(rows.strata, codes, rows.counts * values, width) - counts.T @ pooled
        return weighted / self.effective[:, None] + self._leverage @ residuals


def _design(rows: "Rows") -> np.ndarray:
    return crosstab(rows.actions, rows.strata, rows.counts, int(rows.strata.max()) + 1)


def check_design(rows: "Rows", labels: Sequence[str]) -> list[str]:
    """The actions that some stratum lacks. Refuses strata that leave two actions incomparable."""
    strata = int(rows.strata.max()) + 1
    too_many = f"{strata:,} strata are too many. Use fewer, or bin them with cuts= or quantiles=."
    if strata * max(len(labels), int(rows.contexts.max()) + 1) > MAX_CELLS:
        raise InputError(too_many)
    present = _design(rows) > 0
    present = present[:, present.any(0)]
    if strata > _MOST_TO_FIT and not present.all():
        raise InputError(too_many)
    start = int(present.sum(1).argmax())
    linked = np.arange(len(labels)) == start
    while (wider := present[:, present[linked].any(0)].any(1)).sum() > linked.sum():
        linked = wider
    if not linked.all():
        other = labels[int(linked.argmin())]
        raise InputError(
            f"the actions {labels[start]!r} and {other!r} share no stratum, even "
            "through other actions, so their difference cannot be told from that of their strata. "
            "Use coarser strata, or leave out rare actions with min_count=."
        )
    return [labels[index] for index in np.flatnonzero(~present.all(1)).tolist()]


def pull_towards_end(
    mean: np.ndarray, target: np.ndarray, least: float, most: float
) -> tuple[np.ndarray, np.ndarray]:
    """An end of the range, and the share of the way to it that takes each mean to its target."""
    end = np.where(target > mean, most, least)
    moves = np.abs(target - mean) > 1e-12 * (most - least)
    share = np.divide(
        target - mean, end - mean, out=np.zeros_like(mean), where=moves & (end != mean)
    )
    return end, np.clip(share, 0, 1)
