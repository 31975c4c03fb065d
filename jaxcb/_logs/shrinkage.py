"""A log's tables with the luck taken out of its thin cells, and an interval for its benign gap.

A thin cell's mean is pulled towards that of its context, and a thin action's marginals towards
those of the whole log, so a benign log stays benign. The pull is that of empirical Bayes: strong
where the cells are seen to be alike. It stops at the cell's own confidence interval, and fades to
nothing as the cell fills.
"""

import numpy as np

from .record import Log, Tables
from .strata import Standardised, crosstab

ENOUGH_OBSERVATIONS = 30
_MISS = 0.05


def shrunk_tables(log: Log) -> Tables:
    rows, standardised = log.rows, log._standardised
    marginals, means, told = log._tables
    contexts = len(log.context_labels)
    counts = crosstab(rows.actions, rows.contexts, standardised.weights, contexts)
    seen = np.where(counts > 0, marginals * standardised.effective[:, None], 0)
    # A replicate can lose a whole context, which then has no chance under any action.
    pool = (seen * means).sum(0) / np.maximum(seen.sum(0), 1e-300)
    least, most = rows.rewards.min(), rows.rewards.max()
    span = (most - least) or 1.0
    own, pool = (np.clip((each - least) / span, 0, 1) for each in (means, pool))
    prior = _prior_counts(log, rows.contexts, counts)
    pulled = least + span * _pulled(own, pool, counts, prior)
    means = np.where(prior > 0, np.clip(pulled, least, most), means)

    def shrunk(shares: np.ndarray, effective: np.ndarray) -> np.ndarray:
        counts = effective[:, None]
        prior = _prior_counts(log, np.zeros_like(rows.contexts), counts)
        shares = _pulled(shares, effective @ shares / effective.sum(), counts, prior)
        return shares / shares.sum(1, keepdims=True)

    if told is not None and log.held_out is not None:
        told = shrunk(told, Standardised(log.held_out).effective)
    return Tables(shrunk(marginals, standardised.effective), means, told)


def _prior_counts(log: Log, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`[A, G]` How many observations a group's pool is worth to a cell that has `counts`."""
    rows, width = log.rows, counts.shape[1]

    def summed(values: np.ndarray | float) -> np.ndarray:
        return crosstab(rows.actions, groups, rows.counts * values, width)

    sizes = summed(1.0)
    totals = np.maximum(sizes.sum(0), 1)
    scaled = (rows.rewards - rows.rewards.min()) / (np.ptp(rows.rewards) or 1.0)
    residuals = scaled - (summed(scaled).sum(0) / totals)[groups]
    squares, cubes = summed(residuals**2).sum(0), summed(residuals**3).sum(0)
    # Where rewards seldom pay, a cell is thin until it can expect some five that do.
    skew_squared = totals * cubes**2 / np.maximum(squares, 1e-12) ** 3
    enough = np.maximum(ENOUGH_OBSERVATIONS, 5 * skew_squared)

    # The analysis of variance: noise within the cells, against real spread between them.
    between = (summed(residuals) ** 2 / np.maximum(sizes, 1)).sum()
    cells, total = np.count_nonzero(sizes), sizes.sum()
    noise = (squares.sum() - between + squares.sum() / total) / (total - cells + 1)
    spread = between - noise * (cells - np.count_nonzero(sizes.sum(0)))
    weight = total - (sizes**2 / totals).sum()
    worth = noise * weight / spread if spread > 0 and weight > 0 else np.inf
    # A uniform prior on a chance is worth two.
    worth = np.clip(worth, 2 if log.binary else 1e-6, enough)
    return worth * np.maximum(1 - counts / enough, 0)


def _pulled(own: np.ndarray, pool: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Means in [0, 1], moved towards as much of `pool` as Clopper and Pearson's interval allows."""
    from scipy.special import betaincinv

    wins, losses, tail = counts * own, counts * (1 - own), _MISS / 2 / own.size
    low = np.where(wins > 0, betaincinv(wins, losses + 1, tail), 0)
    high = np.where(losses > 0, betaincinv(wins + 1, losses, 1 - tail), 1)
    return own + prior / (counts + prior) * (np.fmin(np.fmax(pool, low), high) - own)


def gap_interval(log: Log) -> tuple[float, float]:
    """The least and greatest benign gap that intervals for all the cells at once allow."""
    from .summary import Observations, intervals

    law, shape = log._weighted_law, log.counts.shape
    reached = log.counts > 0
    rivals = reached & (reached.sum(0) > 1)
    if not rivals.any():
        return 0.0, float(np.ptp(log.reward_range))
    observed = Observations(law.cells(), law.values, law.counts)
    ends = intervals(observed, reached.size, log.reward_range, _MISS / rivals.sum())
    low, high = (end.reshape(shape) + log.means - law.means() for end in ends)

    def widest(above: np.ndarray, below: np.ndarray) -> float:
        spreads = above.max(0, where=rivals, initial=-np.inf)
        spreads -= below.min(0, where=rivals, initial=np.inf)
        return float(np.clip(spreads.max(), 0, np.ptp(log.reward_range)))

    return widest(low, high), widest(high, low)
