"""Signs of a slip in a log that can still be read. Each becomes a warning and changes nothing."""

import re

import numpy as np

from .labels import Factor, stray_values
from .numbers import python_number
from .record import Rows
from .rows import TOTAL
from .table import Column, Notes, fold

_MANY_LABELS = 100
_USUAL_ROWS = 5


def doubt_odd_labels(column: Column, blank: np.ndarray, factor: Factor, notes: Notes) -> None:
    """A rare word among numbers, or a single row with a usual label plus something else."""
    stray = stray_values(column, blank)
    if stray.any():
        notes.add(f"{column.locate(stray)}, unlike the rest. It is kept as a label.", doubt=True)
        return
    if len(factor.labels) > _MANY_LABELS:
        return
    frequency = np.bincount(factor.codes)
    words = [
        label for label, rows in zip(factor.labels, frequency, strict=True) if rows >= _USUAL_ROWS
    ]
    words = [label for label in words if re.search(r"[^\W\d]", label)]
    for code in np.flatnonzero(frequency == 1):
        for word in words:
            if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", factor.labels[code]):
                notes.add(
                    f"column {column.name!r} has {factor.labels[code]!r} only in row "
                    f"{column.rows[np.argmax(factor.codes == code)]}. It is kept as a label apart "
                    f"from {word!r}.",
                    doubt=True,
                )
                return


def doubt_unbinned(factor: Factor, notes: Notes) -> None:
    """A context that looks like a raw measurement."""
    many = len(factor.labels) > _MANY_LABELS
    if many and all(python_number(label, ".") for label in factor.labels[:_MANY_LABELS]):
        notes.add(
            f"column {factor.name!r} has {len(factor.labels):,} different numbers, each a context "
            "of its own. To bin them, pass cuts= or quantiles=.",
            doubt=True,
        )


def doubt_summary(
    rows: Rows, reward_range: tuple[float, float], factors: list[Factor], notes: Notes
) -> None:
    """A counted table that holds totals or averages in place of observations."""
    for factor in factors:
        for label in filter(lambda each: TOTAL.fullmatch(fold(each)), factor.labels):
            notes.add(
                f"column {factor.name!r} has {label!r}. If those rows are totals, remove them.",
                doubt=True,
            )
    cells = rows.actions * (rows.contexts.max() + 1) + rows.contexts
    one_row_each = np.bincount(cells).max() == 1
    if one_row_each and rows.counts.max() > 1 and not np.isin(rows.rewards, reward_range).all():
        notes.add(
            "each cell has one row, so its reward is read as certain. If the rewards are averages, "
            "simulations and tests will understate the noise: give each outcome a row and a count.",
            doubt=True,
        )
