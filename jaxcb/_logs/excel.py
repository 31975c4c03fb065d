"""Excel workbooks, read with openpyxl."""

import contextlib
import io
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Generator, Sequence
from typing import Any

from jaxcb._core.errors import InputError, unknown_name
from jaxcb._logs.rows import HEAD_ROWS, collect_columns, find_header
from jaxcb._logs.table import Column, Notes, cell_text, check_byte_count, fold

# What openpyxl and the ZIP and XML readers under it raise for a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, OSError, TypeError, ValueError)


def read_excel(
    data: bytes, names: Sequence[str], notes: Notes, *, sheet: str | None, decimal: str | None
) -> dict[str, Column]:
    """The columns `names` of the one sheet that has them, or of the sheet named."""
    try:
        import openpyxl
    except ImportError:
        raise InputError("reading Excel needs openpyxl: pip install 'jaxcb[excel]'") from None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_byte_count(sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings():
            # These are about styles and extensions, which have no bearing on the values.
            warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            with contextlib.closing(book):
                return _read_book(book, names, notes, sheet, decimal)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"the log is a ZIP archive but not a readable Excel workbook ({error}). "
            "Unpack it, or save it as .xlsx or CSV."
        ) from error


def _read_book(
    book: Any, names: Sequence[str], notes: Notes, sheet: str | None, decimal: str | None
) -> dict[str, Column]:
    sheets = {each.title: each for each in book.worksheets}
    if sheet is None:
        titles = [title for title, each in sheets.items() if each.sheet_state == "visible"]
    elif not (titles := [title for title in sheets if fold(title) == fold(sheet)]):
        raise unknown_name("sheet", sheet, sheets)
    headers = {}
    for title in titles:
        with contextlib.closing(_rows(sheets[title], decimal)) as rows:
            headers[title] = find_header(list(itertools.islice(rows, HEAD_ROWS)), names)
    complete = [title for title in titles if headers[title].names_found == len(names)]
    if len(complete) > 1:
        raise InputError(f"the sheets {complete} all have these columns. Choose one with sheet=.")
    if not any(header.width for header in headers.values()):
        raise InputError("the log is empty.")
    title = max(titles, key=lambda each: headers[each][:2])
    if len(sheets) > 1 and sheet is None:
        notes.add(f"the sheet {title!r} was read.")
    with contextlib.closing(_rows(sheets[title], decimal)) as rows:
        place = headers[title].place
        return collect_columns(
            rows, place, names, notes, ragged=True, decimal=decimal, usual_decimal="."
        )


def _rows(sheet: Any, decimal: str | None) -> Generator[list[str], None, None]:
    # Some programs store too small a size, and openpyxl would stop there.
    sheet.reset_dimensions()
    for row in sheet.iter_rows(values_only=True):
        yield [cell_text(value, decimal) for value in row]
