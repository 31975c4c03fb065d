"""CSV and its relatives: the separator and the quotes."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator

from .._core.documents import decode
from .._core.errors import InputError
from .request import Request
from .rows import HEAD_ROWS, collect_columns, find_header
from .table import Column, Notes, check_row_count

_SEPARATORS = ",;\t| "
_HEAD_BYTES = 1_000_000
# Western words have no long runs of accents; and a valid UTF-8 pair means a mixed file.
_NOT_WESTERN = re.compile(rb"[\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|(?:[\x81-\x9f][\x40-\xff]){3}")


def read_delimited(data: bytes, request: Request, notes: Notes) -> dict[str, Column]:
    """The requested columns of a text table in UTF-8."""
    if not data or data.isspace():
        raise InputError("the log is empty.")
    stated = re.match(rb'"?sep=([ -~\t])"?[\r\n]', data)
    candidates = request.separator or (stated[1].decode() if stated else _SEPARATORS)
    head = data[:_HEAD_BYTES]
    headers = {each: find_header(_head_rows(head, each), request.names) for each in candidates}
    # Spaces split anything, titles included, so they must find more names than a real separator.
    separator = max(
        headers,
        key=lambda each: (
            headers[each].names_found if each != " " or headers[each].names_found > 1 else 0,
            each != " ",
            headers[each].width,
        ),
    )
    # Counting lines refuses in a moment what parsing would take a minute to.
    check_row_count(data.count(b"\n") - HEAD_ROWS)
    return collect_columns(
        _rows(data, separator),
        headers[separator].place,
        request,
        notes,
        usual_decimal=None if separator == ";" else ".",
        # Without quotes, one comma more in every row may as well be a decimal one.
        may_name_rows=separator != "," or data.startswith(b'"'),
    )


def as_utf8(data: bytes, stated: str | None, notes: Notes) -> bytes:
    """A log's text in UTF-8, from the `stated` encoding or the one that is detected."""
    try:
        text, encoding = decode(data, stated)
        if stated is None and encoding == "windows-1252":
            notes.add("the file is not UTF-8 and was read as Windows-1252.")
            if _NOT_WESTERN.search(data):
                decode(data, "utf-8")  # This fails, and names the line.
    except LookupError:
        raise InputError(f"encoding must name a text encoding, got {stated!r}.") from None
    except InputError as error:
        raise InputError(
            f"{error}. Save the log as CSV in UTF-8, or name its encoding, such as "
            "encoding='cp1252', 'cp1251', 'shift_jis' or 'gbk'."
        ) from None
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", text[:2000])) > len(text[:2000]) // 20 + 2:
        raise InputError("the log is not text. Save it as CSV, TSV, Excel (.xlsx) or Parquet.")
    # Joined files keep their byte-order marks, and DOS ends a file with Ctrl-Z.
    return text.replace("\ufeff", "").removesuffix("\x1a").encode(errors="replace")


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")


def _head_rows(head: bytes, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # The right separator meets the same error later, where it is reported.
    with contextlib.suppress(csv.Error):
        reader = csv.reader(_lines(head), delimiter=separator, skipinitialspace=True)
        rows.extend(itertools.islice(reader, HEAD_ROWS))
    return rows


def _rows(data: bytes, separator: str) -> Iterator[list[str]]:
    if separator != " " and b'" ' in data:
        data = re.sub(rb'" +(?=' + re.escape(separator.encode()) + rb"|\r|\n|\Z)", b'"', data)
    # Strict, because otherwise one stray quote swallows the rows after it.
    reader = csv.reader(_lines(data), delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for row in reader:
            if reader.line_num > line + 1:
                _refuse_swallowed_rows(row, separator, line + 1)
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(
            f"line {line + 1} cannot be read ({error}). Look for a quote that is not closed; "
            'a quote inside quotes is written "".'
        ) from None


def _refuse_swallowed_rows(row: list[str], separator: str, line: int) -> None:
    """Refuse a cell that spans lines if, without its quotes, those would be rows of the table."""
    widths = [each.count(separator) + 1 for each in separator.join(row).splitlines() if each]
    if len(row) > 1 and len(widths) > 1 and set(widths) == {len(row)}:
        raise InputError(
            f"a quote in line {line} is closed only in a later line, which would make one row of "
            f"{len(widths)}. Remove the stray quotes, or the line break."
        )
