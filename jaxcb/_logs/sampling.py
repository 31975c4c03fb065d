"""Seeded resamples and splits of a log.

Both keep each action's number of observations in each stratum fixed, as the experimenter did. Both
draw on the distinct rows, so their cost and their result depend neither on the order of the rows
nor on whether equal rows were grouped under a count.
"""

import dataclasses

import numpy as np

from .._core.errors import InputError
from .record import Log, Rows, tabulate
from .strata import check_design
from .table import renumber

HYPERGEOMETRIC_LIMIT = 10**9  # NumPy's samplers refuse populations from this size on.
_STREAMS = ("resample", "hold_out", "permute")
_FEWEST_TO_DRAW_FROM = 5


def generator(seed: int, stream: str, replicate: int = 0) -> np.random.Generator:
    """A generator of its own for each use of one seed."""
    key = _STREAMS.index(stream), replicate
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def distinct_rows(log: Log) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Equal rows as one, sorted; their entries in the law; and `[rows]` which each row joined."""
    width = len(log.stratum_labels)
    used, joined = renumber(log._entries * width + log.rows.strata, len(log._law.values) * width)
    entries, strata = np.divmod(used, width)
    actions, contexts = np.divmod(log._law.cells()[entries], len(log.context_labels))
    counts = np.bincount(joined, log.rows.counts).astype(np.int64)
    return Rows(actions, contexts, log._law.values[entries], counts, strata), entries, joined


def _groups(rows: Rows) -> list[np.ndarray]:
    """The rows of each action in each stratum. Its small strata go together, or none would vary."""
    width = int(rows.strata.max()) + 2
    keys = rows.actions * width + rows.strata + 1
    is_small = np.bincount(keys, rows.counts)[keys] < _FEWEST_TO_DRAW_FROM
    keys = np.where(is_small, rows.actions * width, keys)
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def resample(log: Log, *, seed: int = 0, replicate: int = 0) -> Log:
    """Bootstrap replicate number `replicate`: each action's observations drawn with replacement.

    The law keeps its `values`, `starts` and `lengths`, so replicates can be stacked as instances.
    Held-out observations are resampled too. The rows come grouped, not in the log's order.
    """
    rng = generator(seed, "resample", replicate)
    rows, entries, _ = distinct_rows(log)
    counts = _redraw(rows, rng)
    by_entry = np.bincount(entries, counts, len(log._law.values)).astype(np.int64)
    return dataclasses.replace(
        log,
        rows=rows.recount(counts),
        _entries=entries[counts > 0],
        _law=log._law.recount(by_entry),
        held_out=log.held_out and log.held_out.recount(_redraw(log.held_out, rng)),
    )


def _redraw(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    drawn = np.zeros_like(rows.counts)
    for group in _groups(rows):
        total = int(rows.counts[group].sum())
        drawn[group] = rng.multinomial(total, rows.counts[group] / total)
    return drawn


def hold_out(log: Log, share: float, *, seed: int = 0) -> Log:
    """Set aside `share` of each action's observations for `told_marginals`, and keep the rest.

    Each side gets at least one observation of every action.
    """
    rng = generator(seed, "hold_out")
    totals = log.counts.sum(axis=1).astype(np.int64)
    unfit = np.flatnonzero((totals < 2) | (totals >= HYPERGEOMETRIC_LIMIT))
    if len(unfit):
        remedy = " Leave it out with min_count=2." if totals[unfit[0]] < 2 else ""
        raise InputError(
            f"held_out needs from 2 to {HYPERGEOMETRIC_LIMIT - 1:,} observations of each action, "
            f"and {log.action_labels[unfit[0]]!r} has {totals[unfit[0]]:,}.{remedy}"
        )
    distinct, _, joined = distinct_rows(log)
    taken = np.zeros_like(distinct.counts)
    for group in _groups(distinct):
        total = int(distinct.counts[group].sum())
        size = min(max(round(share * total), 1), total - 1)
        taken[group] = rng.multivariate_hypergeometric(distinct.counts[group], size)
    # Of equal rows, the earliest can be those that are taken.
    order = np.argsort(joined, kind="stable")
    through = np.empty_like(log.rows.counts)
    through[order] = np.cumsum(log.rows.counts[order])
    first_kept = np.cumsum(distinct.counts) - distinct.counts + taken
    rows = log.rows.recount(np.clip(through - first_kept[joined], 0, log.rows.counts))
    check_design(rows, log.action_labels)
    law, entries = tabulate(rows, log._law.starts.shape, log.reward_range[0])
    note = f"{taken.sum():,} of {totals.sum():,} observations were held out for the told marginals."
    return dataclasses.replace(
        log,
        rows=rows,
        _entries=entries,
        _law=law,
        held_out=distinct.recount(taken),
        notes=(*log.notes, note),
    )


def with_held_out(log: Log) -> Log:
    """The log as it was before any observations were held out, though not in its order."""
    if log.held_out is None:
        return log
    rows = log.rows.join(log.held_out)
    law, entries = tabulate(rows, log._law.starts.shape, log.reward_range[0])
    return dataclasses.replace(log, rows=rows, _entries=entries, _law=law, held_out=None)
