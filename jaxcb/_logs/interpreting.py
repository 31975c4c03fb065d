"""From the columns as saved to a `Log`: gaps, counts, labels, bins and rewards."""

import numpy as np

from .._core.errors import InputError
from .._core.names import spell_value
from .._core.plain import MAX_CELLS
from .bins import bin_column, quantile_edges
from .doubts import doubt_header_rows, doubt_odd_labels, doubt_summary, doubt_unbinned
from .gaps import label_gaps, rows_to_keep, stated_gaps
from .labels import Factor, cross, find_label, label_column
from .numbers import read_numbers
from .record import Log, Rows, tabulate
from .request import Request
from .reversals import break_down
from .strata import check_design
from .table import Column, Notes

_ANY = "any"
_MOST_LISTED = 5


def interpret(columns: dict[str, Column], request: Request, notes: Notes) -> Log:
    columns = _below_survey_header(columns, notes)
    others = [column for name, column in columns.items() if name not in request.names]
    columns = {name: columns[name] for name in request.names}
    doubt_header_rows(list(columns.values()), notes)
    numbers = {
        name: read_numbers(column, role, stated_gaps(column, request))
        for name, column in columns.items()
        if (role := request.numeric_role(name))
    }
    gaps = {
        name: np.isnan(numbers[name]) if name in numbers else label_gaps(column, request, notes)
        for name, column in columns.items()
    }
    if request.trials is not None:
        _check_successes(columns[request.reward], columns[request.trials], numbers)
    keep = rows_to_keep(columns, numbers, gaps, request, notes)
    if not keep.all():
        for name, column in columns.items():
            columns[name], used = column.select(keep)
            gaps[name] = gaps[name][used]
            if name in numbers:
                numbers[name] = numbers[name][used]
    if request.weight is None:
        counts = np.ones(keep.sum(), dtype=np.int64)
    else:
        counts = numbers[request.weight][columns[request.weight].codes].astype(np.int64)

    cuts = dict(request.cuts)
    for name, levels in request.quantiles.items():
        weights = np.bincount(columns[name].codes, counts)
        cuts[name] = quantile_edges(numbers[name], weights, levels)
        if len(cuts[name]) < len(levels):
            made = f"{len(cuts[name]) + 1} of the {len(levels) + 1} bins asked for"
            notes.warn(f"column {name!r} has so many ties that it gives {made}.")
    factors = {}
    for name in request.labelled:
        if name in cuts:
            factors[name] = bin_column(name, numbers[name], columns[name].codes, cuts[name])
        else:
            factors[name] = label_column(columns[name], gaps[name], request.similar_labels, notes)
            doubt_odd_labels(columns[name], gaps[name], factors[name], notes)

    is_common = _common_actions([factors[name] for name in request.action], counts, request, notes)

    def crossed(names: tuple[str, ...], kind: str) -> tuple[Factor, tuple[tuple[str, ...], ...]]:
        if not names:
            return Factor(kind, (_ANY,), np.zeros(is_common.sum(), np.int64)), ((),)
        chosen = [factors[name] for name in names]
        return cross([factor._replace(codes=factor.codes[is_common]) for factor in chosen], kind)

    actions, action_values = crossed(request.action, "action")
    contexts, context_values = crossed(request.context, "context")
    strata, _ = crossed(request.strata, "stratum label")
    shape = len(actions.labels), len(contexts.labels)
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(
            f"{shape[0]:,} actions by {shape[1]:,} contexts make more than {MAX_CELLS:,} cells. "
            "Use fewer columns, or bin them with cuts= or quantiles=."
        )
    reward = columns[request.reward]
    if request.successes is None:
        _check_range(reward, numbers[reward.name], request)
        rewards = numbers[reward.name][reward.codes]
    else:
        kind, outcome = f"value of column {reward.name!r}:", factors[reward.name]
        places = [find_label(kind, value, outcome.labels) for value in request.successes]
        rewards = np.isin(outcome.codes, places).astype(np.float64)
    rows = Rows(actions.codes, contexts.codes, rewards[is_common], counts[is_common], strata.codes)
    origins = np.flatnonzero(keep)[is_common]
    if request.trials is not None:
        rows, sources = _successes_and_failures(rows)
        origins = origins[sources]
    law, entries = tabulate(rows, shape, request.ends[0])

    if lacking := check_design(rows, actions.labels):
        notes.add(
            f"some strata lack {_listed(lacking)}. Results there were filled in, on the assumption "
            "that a stratum adds the same to every action."
        )
    if request.lower_is_better:
        total = spell_value(sum(request.ends))
        notes.add(f"lower is better, so an environment pays {total} minus the logged reward.")

    for name in request.context:
        doubt_unbinned(factors[name], notes)
    doubt_summary(rows, request, list(factors.values()), notes)
    return Log(
        action_labels=actions.labels,
        context_labels=contexts.labels,
        action_columns=request.action,
        context_columns=request.context,
        action_values=action_values,
        context_values=context_values,
        cuts={name: tuple(edges) for name, edges in cuts.items()},
        reward_range=request.ends,
        lower_is_better=request.lower_is_better,
        stratum_columns=request.strata,
        stratum_labels=strata.labels,
        rows=rows,
        _law=law,
        _entries=entries,
        _breakdowns=tuple(filter(None, (break_down(column, rows, origins) for column in others))),
        notes=tuple(notes),
    )


def _common_actions(
    factors: list[Factor], counts: np.ndarray, request: Request, notes: Notes
) -> np.ndarray:
    """`[rows]` Whether the row's action has `min_count` observations."""
    actions, _ = cross(factors, "action")
    totals = np.bincount(actions.codes, counts)
    is_rare = totals < request.min_count
    if is_rare.all():
        raise InputError(
            f"min_count is {request.min_count:,}, and no action has more than {totals.max():,.0f} "
            "observations."
        )
    if is_rare.any():
        rare = _listed([actions.labels[index] for index in np.flatnonzero(is_rare)])
        notes.add(f"left out, with under {request.min_count:,} observations: {rare}.")
    return ~is_rare[actions.codes]


def _listed(labels: list[str]) -> str:
    more = len(labels) - _MOST_LISTED
    return ", ".join(map(repr, labels[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def _below_survey_header(columns: dict[str, Column], notes: Notes) -> dict[str, Column]:
    """Under the header, Qualtrics writes the questions and then their identifiers."""
    column = next(iter(columns.values()))
    for place, code in enumerate(column.codes[:-1][:2]):
        if column.text(code).startswith('{"ImportId":'):
            notes.add(f"the survey's header ends with row {column.rows[place]}, and was skipped.")
            below = np.arange(len(column.codes)) > place
            return {name: each.select(below)[0] for name, each in columns.items()}
    return columns


def _check_range(column: Column, values: np.ndarray, request: Request) -> None:
    low, high = request.ends
    outside = (values < low) | (values > high)
    if request.trials is None and outside.any():
        fix = "Widen reward_range" if request.reward_range else "Pass reward_range=(low, high)"
        raise InputError(
            f"{column.locate(outside)}, outside the reward range [{spell_value(low)}, "
            f"{spell_value(high)}]; the column runs from {spell_value(values.min())} to "
            f"{spell_value(values.max())}. If it counts successes, name the column of trials "
            f"with trials=. {fix} if it is an amount, or pass reward=(column, value) for a code."
        )


def _check_successes(won: Column, trials: Column, numbers: dict[str, np.ndarray]) -> None:
    values = numbers[won.name][won.codes]
    wrong = (values < 0) | (values % 1 > 0) | (values > numbers[trials.name][trials.codes])
    if wrong.any():
        raise InputError(
            f"{won.locate_rows(wrong)}, but successes are a whole number from 0 to the row's "
            f"{trials.name!r}, not a rate."
        )


def _successes_and_failures(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Each row of successes among trials as one of 1s and one of 0s, and where each came from."""
    won = rows.rewards.astype(np.int64)
    counts = np.column_stack([won, rows.counts - won]).ravel()
    both = Rows(*(field.repeat(2) for field in rows))._replace(
        rewards=np.tile([1.0, 0.0], len(won))
    )
    return both.recount(counts), np.flatnonzero(counts) // 2
