"""Simpson's paradox: whether the leading action loses within the values of another column."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .numbers import python_number
from .request import MOST_OTHER_VALUES
from .strata import crosstab
from .table import Column, renumber

if TYPE_CHECKING:
    from .record import Rows

_FALSE_ALARMS = 0.01
_MOST_CELLS, _MOST_NUMBERED = 10**6, 12
_DESIGN_WORD = re.compile(
    r"(?<![a-z])(date|day|week|wk|month|quarter|year|period|phase|wave|cohort|batch|block|plate|"
    r"rep|replicate|run|lot|site|centre|center|clinic|hospital|lab|school|store|region|country|"
    r"market|stratum|strata|weekday)(?![a-z])"
)


class Breakdown(NamedTuple):
    """The observations and their summed rewards, `[A, values]`, by a column that was not named.

    `is_design` says that it looks like a time, a batch or a place, which no action can change.
    """

    column: str
    is_design: bool
    counts: np.ndarray
    sums: np.ndarray
    variance: float


class Reversal(NamedTuple):
    """Within the values of `column`, `rival` does better than `leader`, by `difference`."""

    column: str
    leader: str
    rival: str
    difference: float

    def __str__(self) -> str:
        return (
            f"The lead of {self.leader!r} reverses within {self.column!r}, where {self.rival!r} "
            f"does better by {self.difference:.3g}: both the actions' shares and the rewards "
            "differ with that column. If it was settled before the action was chosen, pass "
            f"strata={self.column!r} (--strata {shlex.quote(self.column)}). If the action can "
            "change it, the pooled result stands."
        )


def break_down(column: Column, rows: "Rows", origins: np.ndarray) -> Breakdown | None:
    """None for a column that cannot be strata. `origins [rows]` are the rows' indices in it."""
    used, codes = renumber(column.codes[origins], len(column.values))
    if not 1 < len(used) <= min(MOST_OTHER_VALUES, _MOST_CELLS / (rows.actions.max() + 1)):
        return None
    texts = [column.text(index) for index in used.tolist()]
    is_design = bool(
        _DESIGN_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
        or all(re.match(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}", text) for text in texts)
        or np.count_nonzero(np.diff(codes)) == len(used) - 1  # The file runs through it in blocks.
    )
    if not is_design and sum(bool(python_number(text, ".")) for text in texts) > _MOST_NUMBERED:
        return None  # A measurement.
    centred = rows.rewards - np.average(rows.rewards, weights=rows.counts)
    counts, sums = (
        crosstab(rows.actions, codes, weights, len(used))
        for weights in (rows.counts, rows.counts * centred)
    )
    variance = float(np.average(centred**2, weights=rows.counts))
    return Breakdown(column.name, is_design, counts, sums, variance)


def find_reversals(
    breakdowns: Sequence[Breakdown], labels: Sequence[str], leader: int, lower_is_better: bool
) -> Iterator[Reversal]:
    """Each column that puts another action ahead of `leader`, beyond what chance would do."""
    from scipy import special

    level = _FALSE_ALARMS / max(1, len(breakdowns) * (len(labels) - 1))
    for column, is_design, counts, sums, variance in breakdowns:
        means = (-sums if lower_is_better else sums) / np.maximum(counts, 1)
        totals, pair = counts.sum(1), np.maximum(counts + counts[leader], 1)
        overall = (counts * means).sum(1) / totals
        # The leader's margin over each rival: pooled, and with Mantel and Haenszel's weights.
        weights = counts * counts[leader] / pair
        precision = np.maximum(weights.sum(1), 1e-9)
        pooled_precision = totals * totals[leader] / (totals + totals[leader])
        pooled = overall[leader] - overall
        within = (weights * (means[leader] - means)).sum(1) / precision

        # A randomised split is the same at every value, so Pearson's test must reject that.
        excess = counts / totals[:, None] - counts[leader] / totals[leader]
        pearson = pooled_precision * (totals + totals[leader]) * (excess**2 / pair).sum(1)
        freedom = np.maximum((counts + counts[leader] > 0).sum(1) - 1, 1)
        is_uneven = special.chdtrc(freedom, pearson) < level
        # Hausman's test, that adjusting moves the margin by more than its noise.
        noise = np.sqrt(variance * np.maximum(1 / precision - 1 / pooled_precision, 0))
        has_moved = pooled - within > -special.ndtri(level) * noise
        # Within a column that carries the action's effect the margin is zero, and its sign is luck.
        needed = (1e-6 if is_design else 2) * np.sqrt(variance / precision)
        reverses = is_uneven & has_moved & (pooled > 0) & (within < -needed)
        if reverses.any():
            rival = int(np.where(reverses, within * np.sqrt(precision), 0).argmin())
            yield Reversal(column, labels[leader], labels[rival], float(-within[rival]))
