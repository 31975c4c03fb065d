"""A live policy whose batches go out as files, as the command line runs it."""

import contextlib
from pathlib import Path

from .._core.errors import InputError
from .._core.files import write_csv
from .columns import TICKET
from .live_policy import LivePolicy


class Campaign(LivePolicy):
    """Tickets are saved before their file is written, so none ever has two meanings."""

    @property
    def batches(self) -> int:
        return len(self._history.batches)

    @property
    def outcomes(self) -> int:
        return len(self._history.results) + (self._history.unrecorded or 0)

    @property
    def warm_observations(self) -> int:
        return sum(int(rows.counts.sum()) for rows in self._history.warm_starts)

    @property
    def is_warm(self) -> bool:
        return bool(self._history.warm_starts)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._results().notes()

    @property
    def lower_is_better(self) -> bool:
        return self._lower_is_better

    @property
    def measured_columns(self) -> tuple[str, ...]:
        return self._reader.names

    def require_no_covariate(self) -> None:
        if self._covariates.blank is not None:
            raise InputError(
                "this campaign has a covariate, and `jaxcb live` cannot be told one for each "
                "decision: use LivePolicy.select(covariate=...) from Python"
            )

    def all_or_nothing(self) -> contextlib.AbstractContextManager[None]:
        return self._changing()

    def is_cancelled(self, ticket: int) -> bool:
        return ticket in self._history.cancelled

    def unwritten_batch(self) -> int | None:
        """A batch whose command ended after saving it, and of which nothing has been heard."""
        history = self._history
        for number in history.unwritten:
            if all(ticket in history.open for ticket in history.batches[number - 1]):
                return number
        return None

    def issue_batch(self, size: int) -> None:
        """Make a batch and save it. `write_batch` must follow. The campaign must be open."""
        assert self._locked is not None
        self.require_no_covariate()
        with self._changing():
            self.select_batch(size)
            self._history.add("writing", self.batches)
        self.save(self._locked)

    def write_batch(self, number: int, path: Path) -> int:
        """Write a batch's open tickets, with blanks for their outcomes, and say how many."""
        history = self._history
        if not 1 <= number <= self.batches:
            raise InputError(f"there is no batch {number}: the campaign has {self.batches}")
        tickets = [self._ticket(x) for x in history.batches[number - 1] if x in history.open]
        if not tickets:
            raise InputError(f"batch {number} has no ticket that is still open")
        table = {
            TICKET: [ticket.number for ticket in tickets],
            self._reader.columns.action: [ticket.action for ticket in tickets],
            **dict.fromkeys(self._reader.names, [""] * len(tickets)),
        }
        write_csv(table, path)
        if number in history.unwritten:
            history.add("written", number)
        return len(tickets)
