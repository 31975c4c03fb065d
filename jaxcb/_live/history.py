"""Everything that has happened in a campaign, as a list of events that only grows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .._core.plain import whole_number
from .covariates import Record

#: A kind and its arguments, as JSON holds them. Actions and contexts are given by their index.
Event = list[Any]
_Counts = Counter[tuple[int, int, float]]
_LEAST_TELLING_MATCHES, _LEAST_TELLING_ROWS = 20, 100


class Rows(NamedTuple):
    """Observations. A row stands for `counts` equal ones."""

    actions: np.ndarray
    contexts: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray


class Result(NamedTuple):
    """A ticket's outcome, with the measurements that it was made from, by column."""

    context: int
    reward: float
    measured: dict[str, float | str]


class Stop(NamedTuple):
    """What the policy stopped on: its action, if one serves every covariate, and its state."""

    action: int | None
    state: dict[str, Any]


class History:
    """The events, and what follows from them.

    Attributes:
        actions: Each ticket's action, but for those that a version 1 file had settled.
        covariates: Each ticket's covariate, if the campaign has any.
        open: The tickets that await their outcome, the oldest first.
        batches: The tickets of each batch.
        unwritten: The numbers of the batches that were issued for a file which may not exist.
        turns: The decisions that were left to the policy, and not owed to the control.
        unrecorded: The outcomes that a version 1 file did not keep, or None for a newer file.
        moments: `[3, A]`, each action's count, and its sums of rewards and of their squares.
    """

    def __init__(self, actions: int, contexts: int, events: Iterable[Event] = ()) -> None:
        self.shape = actions, contexts
        self.events: list[Event] = []
        self.counts = np.zeros(actions, np.int64)
        self.rounds = self.turns = 0
        self.actions: dict[int, int] = {}
        self.covariates: dict[int, Record] = {}
        self.stop: Stop | None = None
        self.open: dict[int, None] = {}
        self.results: dict[int, Result] = {}
        self.cancelled: set[int] = set()
        self.batches: list[range] = []
        self.unwritten: list[int] = []
        self.warm_starts: list[Rows] = []
        self._unadjusted: list[tuple[int, Rows]] = []
        self.retired = np.zeros(actions, bool)
        self.control: int | None = None
        self.share = self._owed = Fraction(0)
        self.unrecorded: int | None = None
        self.moments = np.zeros((3, actions))
        for event in events:
            self.add(*event)

    def add(self, kind: str, *arguments: Any) -> None:
        self.events.append([kind, *arguments])
        getattr(self, f"_on_{kind}")(*arguments)

    @property
    def owes_control(self) -> bool:
        """Whether the next decision must go to the control, to keep its least share."""
        return self._owed + self.share > 0

    def given(self, covariate: Record | None) -> "History":
        """With only the outcomes of the tickets that had this covariate. None keeps them all."""
        if covariate is None:
            return self
        kept = (x for x in self.events if x[0] != "observe" or self.covariates[x[1]] == covariate)
        return History(*self.shape, kept)

    def rows(self, warm_starts: bool = True) -> Rows:
        """Every observation: the warm starts, and then the outcomes by ticket."""
        parts = [*(self.warm_starts if warm_starts else []), self._rows_of(sorted(self.results))]
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def repeated_by(self, rows: Rows) -> str | None:
        """What the campaign has learned already that `rows` would have it learn again."""
        new = _counted(rows)
        for number, warm_start in [*enumerate(self.warm_starts, 1), *self._unadjusted]:
            old = _counted(warm_start)
            if _are_alike(new, old) or old in map(_counted, _ends(rows, old.total())):
                return f"warm start {number}"
        if any(_are_alike(new, _counted(own)) for own in self._exports(new.total())):
            return "this campaign's own record"
        return None

    def _exports(self, size: int) -> Iterator[Rows]:
        """What the campaign could have given out: its log at any earlier time, or a batch."""
        tickets = list(self.results)
        for number in range(len(self.warm_starts) + 1):
            earlier = self.warm_starts[:number]
            if (rest := size - sum(int(rows.counts.sum()) for rows in earlier)) >= 0:
                parts = [*earlier, self._rows_of(tickets[:rest])]
                yield Rows(*map(np.concatenate, zip(*parts, strict=True)))
        for batch in self.batches:
            yield self._rows_of([ticket for ticket in batch if ticket in self.results])
        yield self._rows_of(tickets)

    def _rows_of(self, tickets: list[int]) -> Rows:
        return Rows(
            np.array([self.actions[ticket] for ticket in tickets], np.int64),
            np.array([self.results[ticket].context for ticket in tickets], np.int64),
            np.array([self.results[ticket].reward for ticket in tickets], np.float64),
            np.ones(len(tickets), np.int64),
        )

    def _action(self, action: int) -> int:
        return whole_number("an action", action, 0, self.shape[0] - 1)

    def _on_migrate(self, counts: list[int], tickets: list[list[int]], _state_digest: str) -> None:
        self.counts += [whole_number("a count", count, 0) for count in counts]
        self.rounds = self.turns = int(self.counts.sum())
        self.actions = {ticket: self._action(action) for ticket, action in tickets}
        self.open = dict.fromkeys(self.actions)
        self.unrecorded = self.rounds - len(self.open)

    def _on_batch(self, size: int) -> None:
        self.batches.append(range(self.rounds, self.rounds + size))
        if size > 1:
            self._owed = Fraction(0)

    def _on_writing(self, batch: int) -> None:
        self.unwritten.append(batch)

    def _on_written(self, batch: int) -> None:
        self.unwritten.remove(batch)

    def _on_stop(self, action: int | None, state: dict[str, Any]) -> None:
        self.stop = Stop(None if action is None else self._action(action), state)
        if self.batches and (last := self.batches[-1]).stop > self.rounds:
            self.batches[-1] = range(last.start, self.rounds)

    def _on_select(self, action: int, covariate: Record | None = None) -> None:
        if covariate is not None:
            self.covariates[self.rounds] = covariate
        self.counts[self._action(action)] += 1
        self.actions[self.rounds], self.open[self.rounds] = action, None
        self.rounds += 1
        self.turns += not self.owes_control
        if self.share:
            self._owed += self.share
            if action == self.control:
                # A surplus is not saved up, so that the share holds in every stretch of decisions.
                self._owed = self._owed - 1 if self._owed > 0 else self.share - 1

    def _on_observe(self, ticket: int, context: int, reward: float, measured: Any = ()) -> None:
        context = whole_number("a context", context, 0, self.shape[1] - 1)
        del self.open[ticket]
        self.results[ticket] = Result(context, float(reward), dict(measured))
        self.moments[:, self.actions[ticket]] += 1, reward, reward * reward

    def _on_cancel(self, ticket: int) -> None:
        del self.open[ticket]
        self.cancelled.add(ticket)

    def _on_retire(self, action: int) -> None:
        self.retired[self._action(action)] = True

    def _on_control(self, action: int | None, share: float) -> None:
        self.control = None if action is None else self._action(action)
        self.share, self._owed = Fraction(share).limit_denominator(10**6), Fraction(0)

    def _on_unadjusted(self, *columns: list[float]) -> None:
        """The next warm start as it was logged, before it was adjusted for its strata."""
        self._unadjusted.append((len(self.warm_starts) + 1, _as_rows(columns)))

    def _on_warm_start(self, *columns: list[float]) -> None:
        self.warm_starts.append(rows := _as_rows(columns))
        for power in range(3):
            weights = rows.counts * rows.rewards**power
            self.moments[power] += np.bincount(rows.actions, weights, self.shape[0])


def _as_rows(columns: Iterable[list[float]]) -> Rows:
    types = np.int64, np.int64, np.float64, np.int64
    return Rows(*(np.array(x, dtype) for x, dtype in zip(columns, types, strict=True)))


def _counted(rows: Rows) -> _Counts:
    """Rewards are rounded, since a spreadsheet or a float32 column loses their last digits."""
    counts: _Counts = Counter()
    rounded = rows._replace(rewards=rows.rewards.astype(np.float32))
    for action, context, reward, count in zip(*(x.tolist() for x in rounded), strict=True):
        counts[action, context, reward] += count
    return counts


def _ends(rows: Rows, size: int) -> Iterator[Rows]:
    """The first and the last `size` observations, where a log that has grown keeps its old ones."""
    for step in (1, -1) if size >= _LEAST_TELLING_ROWS else ():
        ordered = [column[::step] for column in rows]
        kept = int(np.searchsorted(ordered[-1].cumsum(), size)) + 1
        yield Rows(*(column[:kept] for column in ordered))


def _are_alike(one: _Counts, other: _Counts) -> bool:
    """Whether they are equal or, where values seldom recur by chance, mostly overlap."""
    small, large = sorted((one, other), key=Counter.total)
    if small == large or len(large) < 0.9 * large.total():
        return small == large
    return len(small.keys() & large.keys()) >= max(_LEAST_TELLING_MATCHES, small.total() / 2)
