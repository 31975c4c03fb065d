"""Checking a table of outcomes against the tickets, before any of it is learned."""

import math
from collections.abc import Callable, Iterable, Sequence

from .._core.errors import InputError
from .._logs import find_label
from .columns import Measured, Reader, Row
from .history import History, Result

_MOST_FAULTS_SHOWN = 5
# A spreadsheet keeps 15 digits of a number, and a float32 column fewer.
_SAME = 1e-7


def require_open(ticket: int, history: History) -> None:
    if ticket >= history.rounds:
        raise InputError(f"ticket {ticket} has not been issued")
    if ticket not in history.open:
        what = "cancelled" if ticket in history.cancelled else "already observed"
        raise InputError(f"ticket {ticket} was {what}")


def sort_rows(
    rows: Iterable[Row],
    reader: Reader,
    history: History,
    actions: Sequence[str],
    result_of: Callable[[Measured, Measured], Result],
) -> tuple[dict[int, Result], dict[str, int]]:
    """The new outcomes by ticket, and how many rows are new, repeated and pending."""
    new: dict[int, Result] = {}
    counts = dict.fromkeys(["new", "repeated", "pending"], 0)
    faults = []
    for row in rows:
        if math.isnan(row.ticket) and not row.values:
            continue
        try:
            ticket = _ticket_of(row, history, actions)
            if not reader.is_complete(row):
                counts["pending"] += ticket in history.open
                continue
            result = result_of(row.values, row.values)
            if (earlier := new.get(ticket) or history.results.get(ticket)) is not None:
                _require_same(ticket, earlier, result, reader.contexts)
            # A version 1 file kept no outcome to compare with.
            if earlier is not None or ticket not in history.actions:
                counts["repeated"] += 1
                continue
            require_open(ticket, history)
            new[ticket] = result
        except InputError as error:
            faults.append(f"row {row.number}: {error}")
    if faults:
        more = len(faults) - _MOST_FAULTS_SHOWN
        lines = faults[:_MOST_FAULTS_SHOWN] + ([f"and {more:,} more rows"] if more > 0 else [])
        raise InputError("\n  ".join(["no outcome was recorded, because of", *lines]))
    return new, counts | {"new": len(new)}


def _ticket_of(row: Row, history: History, actions: Sequence[str]) -> int:
    if math.isnan(row.ticket):
        raise InputError("it has an outcome and no ticket")
    if not (row.ticket.is_integer() and 0 <= row.ticket < history.rounds):
        raise InputError(f"ticket {row.ticket:.15g} has not been issued")
    ticket = int(row.ticket)
    if row.action is not None and ticket in history.actions:
        issued = actions[history.actions[ticket]]
        try:
            agrees = issued in (row.action, actions[find_label("action", row.action, actions)])
        except InputError:
            agrees = issued == row.action
        if not agrees:
            raise InputError(f"ticket {ticket} was issued for {issued!r}, not for {row.action!r}")
    return ticket


def _require_same(ticket: int, earlier: Result, result: Result, contexts: Sequence[str]) -> None:
    pairs = [
        *((name, earlier.measured.get(name, x), x) for name, x in result.measured.items()),
        ("context", contexts[earlier.context], contexts[result.context]),
        ("reward", earlier.reward, result.reward),
    ]
    for name, old, new in pairs:
        if isinstance(old, str) or isinstance(new, str):
            is_same = old == new or type(old) is not type(new)
        else:
            is_same = math.isclose(old, new, rel_tol=_SAME)
        if not is_same:
            raise InputError(f"ticket {ticket} already has the {name} {old!r}, and here {new!r}")
