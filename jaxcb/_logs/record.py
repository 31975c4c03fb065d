"""A log once it is read: its rows as codes, and its tables by action and context."""

import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.errors import warn_caller
from .reversals import Breakdown, Reversal, find_reversals
from .strata import Standardised, crosstab, pull_towards_end
from .table import LogWarning, renumber

if TYPE_CHECKING:
    import pandas as pd

FEWEST_TO_WIN = 10


class Rows(NamedTuple):
    """The log's rows in their order. Each stands for `counts` equal observations, at least one."""

    actions: np.ndarray
    contexts: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray
    strata: np.ndarray

    def recount(self, counts: np.ndarray) -> "Rows":
        """These rows under new counts, less those that then have none."""
        return Rows(*(field[counts > 0] for field in self._replace(counts=counts)))

    def join(self, other: "Rows") -> "Rows":
        return Rows(*map(np.append, self, other))


class Tables(NamedTuple):
    """What an environment is made from, each `[A, Z]`. The means are in the log's own units."""

    marginals: np.ndarray
    means: np.ndarray
    told_marginals: np.ndarray | None


class LoggedRewards(NamedTuple):
    """The logged rewards of every cell, laid end to end with the context running fastest.

    Cell `(a, z)` owns the `lengths[a, z]` entries from `starts[a, z]`. An empty cell owns one, the
    bottom of the reward range with a count of 0, so no cell needs a special case.

    Attributes:
        values: `[N]` The distinct rewards of each cell, increasing.
        counts: `[N]` How often each was observed.
        cumulative: `[N]` The chance within the cell of that value or less. Each cell ends on 1.
        starts: `[A, Z]`
        lengths: `[A, Z]`
    """

    values: np.ndarray
    counts: np.ndarray
    cumulative: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    def sum_by_cell(self, entries: np.ndarray) -> np.ndarray:
        """`[A, Z]` The sums of `entries [N]` over each cell."""
        return np.add.reduceat(entries, self.starts.ravel()).reshape(self.starts.shape)

    def cells(self) -> np.ndarray:
        """`[N]` The cell of each entry, as `a * Z + z`."""
        return np.repeat(np.arange(self.starts.size), self.lengths.ravel())

    def means(self) -> np.ndarray:
        """`[A, Z]` The mean of each cell."""
        chances = np.diff(self.cumulative, prepend=0)
        chances[self.starts] = self.cumulative[self.starts]
        totals = self.sum_by_cell(self.counts)
        means = self.sum_by_cell(self.values * chances)
        np.divide(self.sum_by_cell(self.values * self.counts), totals, out=means, where=totals > 0)
        # Rounding must not carry a mean outside its cell's values, and so outside the range.
        return np.clip(means, self.values[self.starts], self.values[self.starts + self.lengths - 1])

    def recount(self, counts: np.ndarray) -> "LoggedRewards":
        """The law on the same values under new counts. A cell left empty keeps its old law."""
        lengths, starts = self.lengths.ravel(), self.starts.ravel()
        running = np.cumsum(counts)
        within = running - np.repeat((running - counts)[starts], lengths)
        totals = np.repeat(within[starts + lengths - 1], lengths)
        cumulative = np.divide(within, totals, out=self.cumulative.copy(), where=totals > 0)
        return self._replace(counts=counts, cumulative=cumulative)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Log:
    """An experiment's log, from `read_log`. Its tables are float64, in the log's own units.

    Attributes:
        action_labels: `[A]` Sorted.
        context_labels: `[Z]` The contexts that occur, sorted.
        action_columns: The columns that make an action.
        context_columns: The columns that make a context.
        action_values: `[A]` Each action's label in each of its columns.
        context_values: `[Z]` Each context's label in each of its columns.
        cuts: The edges of each binned column, whether given or found from quantiles.
        reward_range: The lowest and highest reward that is possible.
        lower_is_better: Whether the best action is the one with the lowest mean.
        stratum_columns: The columns that make a stratum, if any do.
        stratum_labels: The strata that occur, sorted. Without any, the one stratum is `any`.
        rows: The observations, less any that were held out.
        held_out: The observations that were held out, if any were.
        notes: Everything that was skipped, merged or assumed in reading, as sentences.
    """

    action_labels: tuple[str, ...]
    context_labels: tuple[str, ...]
    action_columns: tuple[str, ...]
    context_columns: tuple[str, ...]
    action_values: tuple[tuple[str, ...], ...]
    context_values: tuple[tuple[str, ...], ...]
    cuts: dict[str, tuple[float, ...]]
    reward_range: tuple[float, float]
    lower_is_better: bool
    stratum_columns: tuple[str, ...]
    stratum_labels: tuple[str, ...]
    rows: Rows
    _law: LoggedRewards
    # The entry of `_law` that each row counts towards.
    _entries: np.ndarray
    held_out: Rows | None = None
    # The results by each other column that could be strata.
    _breakdowns: tuple[Breakdown, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (*self.rows, *self._law):
            array.flags.writeable = False

    def __repr__(self) -> str:
        actions, contexts = self._law.starts.shape
        return f"Log({self.observations:,} observations, {actions} actions, {contexts} contexts)"

    def summary(self, control: object = None) -> "pd.DataFrame":
        """The table of results, with a row for each action. Held-out observations count too.

        The columns are `action`, `count`, `mean`, its 95% interval from `low` to `high`, and
        `chance_of_best`. All but the count are adjusted for the strata.

        Args:
            control: An action. Adds `difference`, `difference_low` and `difference_high`.

        Warns:
            LogWarning: If the leader loses within the values of a column that was not named.
        """
        table = results(self, control)
        for reversal in reversals_of(self, table, int(table["chance_of_best"].to_numpy().argmax())):
            warn_caller(str(reversal), LogWarning)
        return table

    @property
    def observations(self) -> int:
        return int(self._law.counts.sum())

    @property
    def counts(self) -> np.ndarray:
        """`[A, Z]` The observations in each cell."""
        return self._law.sum_by_cell(self._law.counts).astype(np.float64)

    @property
    def held_out_counts(self) -> np.ndarray | None:
        """`[A, Z]` The observations that were held out, if any were."""
        if (rows := self.held_out) is None:
            return None
        return crosstab(rows.actions, rows.contexts, rows.counts, len(self.context_labels))

    @property
    def marginals(self) -> np.ndarray:
        """`[A, Z]` P(z | a), adjusted for the strata."""
        return self._standardised.marginals(len(self.context_labels))

    @property
    def told_marginals(self) -> np.ndarray | None:
        """`[A, Z]` P(z | a) among the held-out observations, or None if there are none."""
        if self.held_out is None:
            return None
        return Standardised(self.held_out).marginals(len(self.context_labels))

    @property
    def means(self) -> np.ndarray:
        """`[A, Z]` E[Y | a, z], adjusted for the strata. An empty cell's is a placeholder."""
        means, rewards = self._weighted_law.means(), self.rows.rewards
        if not self._standardised.is_filled.any():
            return means
        overall, target = (self.marginals * means).sum(1), self._standardised.means
        end, share = pull_towards_end(overall, target, rewards.min(), rewards.max())
        return np.clip(means + share[:, None] * (end[:, None] - means), *self.reward_range)

    @functools.cached_property
    def _tables(self) -> Tables:
        return Tables(self.marginals, self.means, self.told_marginals)

    @functools.cached_property
    def _standardised(self) -> Standardised:
        return Standardised(self.rows)

    @functools.cached_property
    def _weighted_law(self) -> LoggedRewards:
        size = len(self._law.values)
        return self._law.recount(np.bincount(self._entries, self._standardised.weights, size))

    @property
    def binary(self) -> bool:
        """Whether the range is [0, 1] and every reward is 0 or 1, so that `means` is the law."""
        return self.reward_range == (0.0, 1.0) and bool(np.isin(self._law.values, (0, 1)).all())


def results(log: Log, control: object = None) -> "pd.DataFrame":
    """`Log.summary`, with no warning."""
    from .summary import Observations, summarise

    rows = log.rows if log.held_out is None else log.rows.join(log.held_out)
    adjusted = Standardised(rows)
    actions, rewards, weights = rows.actions, rows.rewards, adjusted.weights
    if adjusted.is_filled.any():
        # Mixing in an extreme reward moves a mean to its filled-in value, and keeps a 0 or 1 so.
        means = np.bincount(actions, weights * rewards) / adjusted.effective
        end, share = pull_towards_end(means, adjusted.means, rewards.min(), rewards.max())
        weights = np.r_[weights * (1 - share[actions]), share * adjusted.effective]
        actions, rewards = np.r_[actions, np.arange(len(end))], np.r_[rewards, end]
    table = summarise(
        log.action_labels,
        Observations(actions, rewards, weights),
        log.reward_range,
        control=control,
        lower_is_better=log.lower_is_better,
    )
    table["count"] = np.bincount(rows.actions, rows.counts).astype(np.int64)
    return table


def reversals_of(log: Log, table: "pd.DataFrame", leader: int) -> tuple[Reversal, ...]:
    """Of the leader or, if that has too few observations to win, of the best that has enough."""
    may_win = table["count"].to_numpy() >= FEWEST_TO_WIN
    if may_win.any() and not may_win[leader]:
        leader = int(np.where(may_win, table["chance_of_best"], -1).argmax())
    return tuple(find_reversals(log._breakdowns, log.action_labels, leader, log.lower_is_better))


def tabulate(rows: Rows, shape: tuple[int, int], lowest: float) -> tuple[LoggedRewards, np.ndarray]:
    """The law of `rows`, and `[rows]` the entry of that law which each row counts towards."""
    size = shape[0] * shape[1]
    cells = rows.actions.astype(np.int64) * shape[1] + rows.contexts
    empty = np.flatnonzero(np.bincount(cells, minlength=size) == 0)
    values, ranks = np.unique(np.append(rows.rewards, lowest), return_inverse=True)
    keys = np.append(cells * len(values) + ranks[:-1], empty * len(values) + ranks[-1])
    used, entries = renumber(keys, size * len(values))
    entries = entries[: len(cells)]
    counts = np.bincount(entries, rows.counts, len(used)).astype(np.int64)
    lengths = np.bincount(used // len(values), minlength=size)
    starts = np.cumsum(lengths) - lengths
    law = LoggedRewards(
        values[used % len(values)],
        counts,
        np.ones(len(used)),
        starts.reshape(shape),
        lengths.reshape(shape),
    )
    return law.recount(counts), entries


class Cell(NamedTuple):
    """An action and a context, by label, and how often they were observed together."""

    action: str
    context: str
    observations: int


def scarce_cells(log: Log, enough: int) -> list[Cell]:
    """The cells with fewer than `enough` observations, the fewest first."""
    counts = log.counts
    cells = (
        Cell(log.action_labels[action], log.context_labels[context], int(counts[action, context]))
        for action, context in np.argwhere(counts < enough).tolist()
    )
    return sorted(cells, key=lambda cell: cell.observations)
