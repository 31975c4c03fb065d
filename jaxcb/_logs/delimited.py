"""CSV and its relatives: the encoding, the separator and the quotes."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

from .._core.errors import InputError
from .rows import HEAD_ROWS, collect_columns, find_header
from .table import Column, Notes, check_row_count

_SEPARATORS = ",;\t| "
_HEAD_BYTES = 1_000_000
_MARKS = (  # UTF-32 first, since its little-endian mark begins with UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Western words have no long runs of accents; and a valid UTF-8 pair means a mixed file.
_NOT_WESTERN = re.compile(rb"[\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|(?:[\x81-\x9f][\x40-\xff]){3}")


def read_delimited(
    data: bytes,
    names: Sequence[str],
    notes: Notes,
    *,
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
) -> dict[str, Column]:
    """The columns `names` of a text table."""
    data = _as_utf8(data, encoding, notes)
    if not data or data.isspace():
        raise InputError("the log is empty.")
    if separator is None:
        stated = re.match(rb'"?sep=([ -~\t])"?[\r\n]', data)
        candidates = stated[1].decode() if stated else _SEPARATORS
    else:
        candidates = separator
    head = data[:_HEAD_BYTES]
    headers = {each: find_header(_head_rows(head, each), names) for each in candidates}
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
        names,
        notes,
        ragged=False,
        decimal=decimal,
        usual_decimal=None if separator == ";" else ".",
    )


def _as_utf8(data: bytes, encoding: str | None, notes: Notes) -> bytes:
    known = encoding or next((name for mark, name in _MARKS if data.startswith(mark)), None)
    start = data[:2000]
    if known is None and start.count(0) > len(start) // 5:
        known = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    if known or not data.isascii():
        data = _decode(data, known, notes).replace("\ufeff", "").encode(errors="replace")
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", data[:2000])) > len(data[:2000]) // 20 + 2:
        raise InputError("the log is not text. Save it as CSV, TSV, Excel (.xlsx) or Parquet.")
    return data.removesuffix(b"\x1a")  # The end-of-file mark of DOS.


def _decode(data: bytes, encoding: str | None, notes: Notes) -> str:
    try:
        return data.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"encoding must name a text encoding, got {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    if encoding is None and not _NOT_WESTERN.search(data):
        with contextlib.suppress(UnicodeDecodeError):
            text = data.decode("cp1252")
            notes.add("the file is not UTF-8 and was read as Windows-1252.")
            return text
    raise InputError(
        f"line {line} is not {encoding or 'UTF-8'} text. Save the log as CSV in UTF-8, or name its "
        "encoding, such as encoding='cp1252', 'cp1251', 'shift_jis' or 'gbk'."
    )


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
    quoted = b'"' in data
    if quoted and separator != " " and b'" ' in data:
        data = re.sub(rb'" +(?=' + re.escape(separator.encode()) + rb"|\r|\n|\Z)", b'"', data)
    # Strict, because otherwise one stray quote swallows the rows after it.
    reader = csv.reader(_lines(data), delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for row in reader:
            if quoted and reader.line_num > line + 1:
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
