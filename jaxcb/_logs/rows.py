"""From the rows of a text file or a sheet to the columns asked for."""

import array
import itertools
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._core.errors import InputError
from .numbers import certain_marks
from .request import MOST_OTHER_VALUES, Request
from .table import MOST_LABELS, Column, Notes, check_row_count, find_column, fold, loose_name, tidy

HEAD_ROWS = 200
_CHUNK_ROWS = 500  # Small enough that a chunk stays in the cache and dies young.
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal):?")


class Header(NamedTuple):
    """The row that looks most like the header. A better one compares as greater."""

    names_found: int
    width: int
    place: int


def find_header(head: Sequence[Sequence[str]], names: Sequence[str]) -> Header:
    """The first row with most of `names`; failing any, the first of the table's usual width."""
    wanted = [loose_name(name) for name in names]
    best = Header(0, 0, 0)
    for place, row in enumerate(head):
        cells = {loose_name(cell) for cell in set(row) if len(cell) < 1000}
        found = sum(name in cells for name in wanted)
        if found > best.names_found:
            best = Header(found, len(row), place)
        if found == len(wanted):
            break
    if best.names_found:
        return best
    widths = [sum(bool(cell.strip()) for cell in row) for row in head]
    usual = Counter(filter(None, widths)).most_common(1)
    if not usual:
        return best
    place = next(place for place, width in enumerate(widths) if width >= usual[0][0])
    return Header(0, usual[0][0], place)


class _Screen:
    """Tells rows of data from the rest, and refuses a row whose cells may have shifted."""

    def __init__(self, header: list[str], places: list[int], ragged: bool, notes: Notes) -> None:
        self.header, self.places, self.ragged, self.notes = header, places, ragged, notes
        self.named = _filled_width(header)
        self.titles = [cell.strip().lower() for cell in header[: self.named]]
        self.repeated = False
        self.width: int | None = None

    def all_plain(self, chunk: list[list[str]]) -> bool:
        """Whether every row is certainly data. This is quick, and nearly always true."""
        if self.width is None or set(map(len, chunk)) != {self.width}:
            return False
        extra = range(len(self.header), self.width)
        if any(any(map(operator.itemgetter(place), chunk)) for place in extra):
            return False
        # An empty row, or a second header, would show in every column.
        for place in self.places:
            cells = {cell.strip().lower() for cell in set(map(operator.itemgetter(place), chunk))}
            if "" not in cells and cells.isdisjoint(self.titles):
                return True
        return False

    def is_data(self, row: list[str], number: int) -> bool:
        if self.ragged:
            del row[len(self.header) :]
        if "".join(row).strip() in ("", "```"):
            return False
        self._check_width(row, number)
        self.width = self.width or len(row)
        if row[self.places[-1]].strip().lower() not in self.titles:
            return True
        cells = [cell.strip().lower() for cell in row[: self.named]]
        if sorted(cells) != sorted(self.titles):
            return True
        if cells != self.titles:
            raise InputError(
                f"row {number} repeats the header with its columns in another order. "
                "Give the joined tables the same order."
            )
        if not self.repeated:
            self.notes.add(f"row {number} repeats the header, and every such row was skipped.")
        self.repeated = True
        return False

    def _check_width(self, row: list[str], number: int) -> None:
        # Where the last column may be empty, an empty extra cell can be a shifted one.
        uneven = self.width not in (None, len(row)) and self.named - 1 not in self.places
        if len(row) < self.named or "".join(row[len(self.header) :]).strip() or uneven:
            usual = f"earlier rows have {self.width}" if uneven else f"the header has {self.named}"
            raise InputError(
                f"row {number} has {len(row)} cell{'s' * (len(row) != 1)} and {usual}: "
                f"{[cell[:30] for cell in row[:12]]}. Put quotes around a value that holds the "
                "separator, give every column a name and a cell, and remove text below the table."
            )


class _Coder:
    """Numbers a column's distinct cells, until there are so many that looking does not pay."""

    def __init__(self) -> None:
        self.seen: dict[str, int] = defaultdict(itertools.count().__next__)
        self.codes = array.array("i")
        self.rest: list[str] = []

    def extend(self, cells: Iterable[str]) -> None:
        if len(self.seen) > MOST_LABELS:
            self.rest.extend(cells)
        else:
            self.codes.fromlist(list(map(self.seen.__getitem__, cells)))

    def finish(self) -> tuple[list[str], np.ndarray]:
        later = len(self.seen) + np.arange(len(self.rest))
        return [*self.seen, *self.rest], np.concatenate([self.codes, later])


def collect_columns(
    rows: Iterator[list[str]],
    header_place: int,
    request: Request,
    notes: Notes,
    *,
    ragged: bool = False,
    usual_decimal: str | None = ".",
    may_name_rows: bool = False,
) -> dict[str, Column]:
    """Read the requested columns from all of a source's `rows`, numbered as a spreadsheet would.

    `ragged` says that cells beyond the header are no part of the table, as in a sheet.
    """
    *above, header = itertools.islice(rows, header_place + 1)
    head = list(itertools.islice(rows, HEAD_ROWS))
    rows = itertools.chain(head, rows)
    if _has_row_names(header, [row for row in head if "".join(row).strip()]):
        if not header[-1].strip():
            notes.warn(
                "the last column has no name, and the first never repeats. If the first holds "
                "row names, as R writes them, every column is misread: move the header one right."
            )
        elif may_name_rows:
            notes.add("each row has one cell more than the header: the first is its name.")
            header = ["", *header]
    places = [find_column(name, header) for name in request.names]
    if ragged:  # A note beside the table can widen every row.
        del header[_filled_width(header) :]
    if any("".join(row).strip() for row in above):
        notes.add(f"the header is row {header_place + 1}, and the text above it was skipped.")
    screen = _Screen(header, places, ragged, notes)
    wanted = dict(zip(request.names, places, strict=True)) | request.others(header)
    coders = {name: _Coder() for name in wanted}
    numbers = array.array("i")
    first: list[list[str]] = []
    last: list[list[str]] = []
    done = header_place + 1
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        kept: Sequence[int] = range(done + 1, done + 1 + len(chunk))
        done += len(chunk)
        check_row_count(done - header_place - 1)
        if not all(chunk):  # Some writers leave an empty line after every row.
            chunk, kept = list(filter(None, chunk)), list(itertools.compress(kept, chunk))
        if not screen.all_plain(chunk):
            data = [pair for pair in zip(chunk, kept, strict=True) if screen.is_data(*pair)]
            chunk, kept = [row for row, _ in data], [number for _, number in data]
        numbers.extend(kept)
        for name, coder in list(coders.items()):
            coder.extend(map(operator.itemgetter(wanted[name]), chunk))
            if name not in request.names and len(coder.seen) > MOST_OTHER_VALUES:
                del coders[name]
        first, last = first or chunk, chunk or last
    if not numbers:
        raise InputError("the log has a header but no rows of data.")
    _refuse_total(last[-1], numbers[-1], first + last)

    marks = set(certain_marks(itertools.chain.from_iterable(row[:100] for row in first)))
    likely = usual_decimal if not marks else marks.pop() if len(marks) == 1 else None
    return {
        name: Column(name, *coder.finish(), np.asarray(numbers), request.decimal, likely)
        for name, coder in coders.items()
    }


def _filled_width(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Whether the rows are one cell wider than the header, and their first cells all differ."""
    named = _filled_width(header)
    wider = sum(bool("".join(row[named : named + 1]).strip()) for row in rows)
    return wider > len(rows) // 2 and len({row[0] for row in rows}) == len(rows)


def _refuse_total(row: list[str], number: int, sample: list[list[str]]) -> None:
    """Refuse a last row that starts with a word like Total, unless other rows do too."""
    place, cell = next((place, cell) for place, cell in enumerate(row) if cell.strip())
    summary = TOTAL.fullmatch(fold(cell)) or fold(cell) in ("average", "mean")
    if summary and not any(
        other is not row and other[place : place + 1] == [cell] for other in sample
    ):
        raise InputError(
            f"row {number} starts with {tidy(cell)!r} and looks like a row of totals. "
            "Remove it or, if it is data, move it up."
        )
