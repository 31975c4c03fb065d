"""Which cells hold no value, and which rows are left out."""

import numpy as np

from .._core.errors import InputError
from .labels import read_all, read_cell, stray_values
from .numbers import NO_VALUE, SPREADSHEET_ERROR
from .request import Request
from .table import Column, Notes, fold, tidy

MOST_OBSERVATIONS = 10**15  # Counts stay exact in float64.
# These may stand for a gap or, like a dose of None, for a value.
_VAGUE = {"-", "--", "\u2013", "\u2014", "none", "nil"}
_UNKNOWN = {"missing", "unknown", "undefined"}


def stated_gaps(column: Column, request: Request) -> np.ndarray:
    """Which distinct values are among the caller's `missing_values`."""
    if not request.missing_values:
        return np.zeros(len(column.values), dtype=bool)
    stated = {read_cell(tidy(value)).spelling for value in request.missing_values}
    texts = map(column.text, range(len(column.values)))
    return np.array([read_cell(text).spelling in stated for text in texts])


def label_gaps(column: Column, request: Request, notes: Notes) -> np.ndarray:
    """Which distinct values are no label. NA is none among numbers, and may be one among words."""
    readings = read_all(column)
    words = [fold(each.label) for each in readings]
    blank = [not word or bool(SPREADSHEET_ERROR.fullmatch(word)) for word in words]
    gaps = stated_gaps(column, request) | blank
    marks = np.array([bool(NO_VALUE.fullmatch(word)) for word in words]) & ~gaps
    vague = np.array([word in _VAGUE or word in _UNKNOWN for word in words]) & ~gaps
    rest = [each for each, odd in zip(readings, gaps | marks | vague, strict=True) if not odd]
    numeric = all(each.is_numeric for each in rest)
    among_numbers = numeric and not {fold(each.label) for each in rest} <= {"yes", "no"}
    if column.name == request.reward:
        # An unknown outcome must not pass for a failure.
        successes = {fold(str(value)) for value in request.successes or ()}
        fails = np.array([word not in successes for word in words])
        gaps |= fails & (marks | stray_values(column, gaps | marks))
        unsure = fails & vague & [(numeric and bool(rest)) or word in _UNKNOWN for word in words]
    else:
        gaps |= marks & among_numbers
        unsure = marks | (vague & among_numbers & (column.name not in request.action))
    if (unsure := unsure & ~gaps).any() and request.missing_values is None:
        listed = [column.text(index) for index in np.flatnonzero(unsure).tolist()]
        advice = (
            f"If it marks a gap, pass missing_values={listed} with missing='drop'; if not, "
            "missing_values=[]."
        )
        if column.name == request.reward:
            raise InputError(f"{column.locate(unsure)}, which may be no failure. {advice}")
        notes.warn(f"{column.locate(unsure)}, which is kept as a label. {advice}")
    return gaps


def rows_to_keep(
    columns: dict[str, Column],
    numbers: dict[str, np.ndarray],
    gaps: dict[str, np.ndarray],
    request: Request,
    notes: Notes,
) -> np.ndarray:
    """`[rows]` False for a row with a count of 0, or with a gap that the caller chose to drop."""
    keep = np.ones(len(columns[request.reward].codes), dtype=bool)
    if request.weight is not None:
        keep = _counted_rows(columns[request.weight], numbers[request.weight], notes)
    counted = keep.copy()
    for name, column in columns.items():
        lacking = gaps[name][column.codes] & counted
        if not lacking.any():
            continue
        place = column.locate_rows(lacking)
        can_label = request.numeric_role(name) not in ("count", "reward")
        if request.missing == "drop":
            notes.warn(f"{place}: dropped.")
            keep &= ~lacking
        elif request.missing == "label" and can_label:
            notes.add(f"{place}: {'a failure' if name == request.reward else 'labelled missing'}.")
        else:
            kept = "count them as failures" if name == request.reward else "give them a label"
            other = f", or missing='label' to {kept}" if can_label else ""
            raise InputError(
                f"{place}. Give it a value, or pass missing='drop' to leave such rows out{other}."
                + column.gap_hint
            )
    if not keep.any():
        raise InputError("the log has no observations: every row has a gap or a count of 0.")
    return keep


def _counted_rows(column: Column, counts: np.ndarray, notes: Notes) -> np.ndarray:
    invalid = (counts < 0) | (np.floor(counts) < counts)
    if invalid.any():
        raise InputError(f"{column.locate(invalid)}, but a count is a whole number, at least 0.")
    if np.nansum(np.minimum(counts, 2 * MOST_OBSERVATIONS)[column.codes]) > MOST_OBSERVATIONS:
        raise InputError(f"column {column.name!r} adds up to more than {MOST_OBSERVATIONS:,}.")
    if (counts == 0).any():
        notes.add(f"{column.locate(counts == 0)}: a label that has only such rows is left out.")
    return (counts != 0)[column.codes]
