"""From the columns as saved to a `Log`: gaps, counts, labels, bins and rewards."""

import numpy as np

from .._core.errors import InputError
from .._core.plain import MAX_CELLS
from .bins import bin_column, quantile_edges
from .doubts import doubt_odd_labels, doubt_summary, doubt_unbinned
from .labels import (
    Factor,
    blank_values,
    cross,
    find_label,
    label_column,
    stray_values,
)
from .numbers import NO_VALUE, read_numbers, show_number
from .record import Log, Rows, tabulate
from .request import Request
from .table import Column, Notes, fold, renumber

MOST_OBSERVATIONS = 10**15  # Counts stay exact in float64.


def interpret(columns: dict[str, Column], request: Request, notes: Notes) -> Log:
    numbers = {
        name: read_numbers(column, role)
        for name, column in columns.items()
        if (role := _numeric_role(name, request))
    }
    gaps = {
        name: np.isnan(numbers[name]) if name in numbers else _label_gaps(column, request)
        for name, column in columns.items()
    }
    keep = _rows_to_keep(columns, numbers, gaps, request, notes)
    if not keep.all():
        for name, column in columns.items():
            used, _ = renumber(column.codes[keep], len(column.values))
            columns[name], gaps[name] = column.select(keep), gaps[name][used]
            if name in numbers:
                numbers[name] = numbers[name][used]
    if request.count is None:
        counts = np.ones(keep.sum(), dtype=np.int64)
    else:
        counts = numbers[request.count][columns[request.count].codes].astype(np.int64)

    cuts = dict(request.cuts)
    for name, levels in request.quantiles.items():
        weights = np.bincount(columns[name].codes, counts)
        cuts[name] = quantile_edges(numbers[name], weights, levels)
        if len(cuts[name]) < len(levels):
            made = f"{len(cuts[name]) + 1} of the {len(levels) + 1} bins asked for"
            notes.add(f"column {name!r} has so many ties that it gives {made}.", doubt=True)
    factors = {}
    for name in request.labelled:
        if name in cuts:
            factors[name] = bin_column(name, numbers[name], columns[name].codes, cuts[name])
        else:
            factors[name] = label_column(columns[name], gaps[name], request.similar_labels, notes)
            doubt_odd_labels(columns[name], gaps[name], factors[name], notes)

    actions, action_values = cross([factors[name] for name in request.action], "action")
    contexts, context_values = cross([factors[name] for name in request.context], "context")
    shape = len(actions.labels), len(contexts.labels)
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(
            f"{shape[0]:,} actions by {shape[1]:,} contexts make more than {MAX_CELLS:,} cells. "
            "Use fewer columns, or bin them with cuts= or quantiles=."
        )
    if request.successes is None:
        rewards = _in_range(columns[request.reward], numbers[request.reward], request.reward_range)
    else:
        rewards = _successes(factors[request.reward], request.successes)
    reward_range = request.reward_range or (0.0, 1.0)
    rows = Rows(actions.codes, contexts.codes, rewards, counts)
    law, _ = tabulate(rows, shape, reward_range[0])

    for name in request.context:
        doubt_unbinned(factors[name], notes)
    if request.count is not None:
        doubt_summary(rows, reward_range, list(factors.values()), notes)
    return Log(
        action_labels=actions.labels,
        context_labels=contexts.labels,
        action_columns=request.action,
        context_columns=request.context,
        action_values=action_values,
        context_values=context_values,
        cuts={name: tuple(edges) for name, edges in cuts.items()},
        reward_range=reward_range,
        rows=rows,
        law=law,
        notes=tuple(notes.every),
    )


def _numeric_role(name: str, request: Request) -> str | None:
    if name == request.count:
        return "count"
    if name == request.reward and request.successes is None:
        return "reward"
    return "value to bin" if name in request.cuts or name in request.quantiles else None


def _label_gaps(column: Column, request: Request) -> np.ndarray:
    gaps = blank_values(column)
    if column.name == request.reward:
        # NA is a fine action or context, but an unknown outcome must not pass for a failure.
        words = [fold(column.text(index)) for index in range(len(gaps))]
        unknown = stray_values(column, gaps) | [word in NO_VALUE for word in words]
        successes = {fold(str(value)) for value in request.successes or ()}
        gaps |= unknown & [word not in successes for word in words]
    return gaps


def _rows_to_keep(
    columns: dict[str, Column],
    numbers: dict[str, np.ndarray],
    gaps: dict[str, np.ndarray],
    request: Request,
    notes: Notes,
) -> np.ndarray:
    """`[rows]` False for a row with a count of 0, or with a gap that the caller chose to drop."""
    keep = np.ones(len(columns[request.reward].codes), dtype=bool)
    if request.count is not None:
        keep = _counted_rows(columns[request.count], numbers[request.count], notes)
    counted = keep.copy()
    for name, column in columns.items():
        lacking = gaps[name][column.codes] & counted
        if not lacking.any():
            continue
        where = column.select(lacking)
        place = where.locate(np.ones(len(where.values), dtype=bool))
        can_label = _numeric_role(name, request) not in ("count", "reward")
        if request.missing == "drop":
            notes.add(f"{place}: dropped.", doubt=True)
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


def _in_range(column: Column, values: np.ndarray, stated: tuple[float, float] | None) -> np.ndarray:
    low, high = stated or (0.0, 1.0)
    outside = (values < low) | (values > high)
    if outside.any():
        fix = "Widen reward_range" if stated else "Pass reward_range=(low, high)"
        raise InputError(
            f"{column.locate(outside)}, outside the reward range [{show_number(low)}, "
            f"{show_number(high)}]; the column runs from {show_number(values.min())} to "
            f"{show_number(values.max())}. {fix}, or pass reward=(column, value) if one value "
            "counts as success."
        )
    return values[column.codes]


def _successes(factor: Factor, successes: tuple[object, ...]) -> np.ndarray:
    kind = f"value of column {factor.name!r}:"
    places = [find_label(kind, value, factor.labels) for value in successes]
    return np.isin(factor.codes, places).astype(np.float64)
