"""Progress bars, on standard error, and tables, on standard output."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn

from .._core.stopping import TERMINATED, Terminated

# The exit code after Ctrl-C.
INTERRUPTED = 130


def exit_after(stop: KeyboardInterrupt) -> NoReturn:
    """End with the status of the signal that stopped the work."""
    sys.exit(TERMINATED if isinstance(stop, Terminated) else INTERRUPTED)


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """A function of the work done and the total that moves a bar with the time left."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


class LateProgress(contextlib.ExitStack):
    """Opens a display once there is work, so that bad input gets its message with no bar above."""

    def __init__(
        self, display: contextlib.AbstractContextManager[Callable[[int, int], None]]
    ) -> None:
        super().__init__()
        self.total, self._display = 0, display
        self._show: Callable[[int, int], None] | None = None

    def __call__(self, done: int, total: int) -> None:
        self.total = total
        if self._show is None and total:
            self._show = self.enter_context(self._display)
        if self._show is not None:
            self._show(done, total)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. No name is wrapped or cut, whatever the terminal's width."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows, table = list(rows), Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        is_text = all(isinstance(row[index], str) for row in rows)
        table.add_column(Text(name), justify="left" if is_text else "right")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    for line in Console(width=sys.maxsize).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return printable(str(value))
    if math.isnan(value):
        return "-"
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"
