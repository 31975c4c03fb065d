"""Excel workbooks. calamine is the fast reader, and openpyxl takes those that it would misread."""

import contextlib
import functools
import io
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._core.errors import InputError, unknown_name
from .rows import HEAD_ROWS, collect_columns, find_header
from .table import Column, Notes, cell_text, check_byte_count, fold

# What openpyxl and the ZIP and XML readers under it raise for a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, OSError, TypeError, ValueError)
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,7})"')
_NOT_INSTALLED = "reading Excel needs two packages: pip install python-calamine openpyxl"
_BLOCK_BYTES = 2**20
_CACHED_CELLS = 2**12
_EXACT_INTEGERS = 2**53


class _Sheet(NamedTuple):
    is_visible: bool
    rows: Callable[[], Iterator[Sequence[Any]]]


def read_excel(
    data: bytes, names: Sequence[str], notes: Notes, *, sheet: str | None, decimal: str | None
) -> dict[str, Column]:
    """The columns `names` of the one sheet that has them, or of the sheet named."""
    try:
        import python_calamine
    except ImportError:
        raise InputError(_NOT_INSTALLED) from None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_byte_count(sum(member.file_size for member in archive.infolist()))
            is_plain = all(_is_plain(archive, member) for member in archive.infolist())
        with (_with_calamine if is_plain else _with_openpyxl)(data) as sheets:
            return _read_book(sheets, names, notes, sheet, decimal)
    except InputError:
        raise
    except (*_DAMAGE, python_calamine.CalamineError) as error:
        raise InputError(
            f"the log is a ZIP archive but not a readable Excel workbook ({error}). "
            "Unpack it, or save it as .xlsx or CSV."
        ) from error


def _is_plain(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """Whether calamine can be trusted with this part of the workbook.

    It reads `#N/A` as an empty cell, so a row of errors would pass for an empty row. And it fills
    the rectangle around the cells, so one stray cell far away could take all the memory.
    """
    if "worksheets/" not in member.filename or not member.filename.endswith(".xml"):
        return True
    with archive.open(member) as file:
        block = file.read(_BLOCK_BYTES)
        if last := _LAST_CELL.search(block):
            columns = functools.reduce(lambda total, letter: 26 * total + letter - 64, last[1], 0)
            if columns * int(last[2]) > member.file_size // 4:
                return False
        while b't="e"' not in block:
            if not (more := file.read(_BLOCK_BYTES)):
                return True
            block = block[-4:] + more
    return False


@contextlib.contextmanager
def _with_calamine(data: bytes) -> Iterator[dict[str, _Sheet]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        parsed = functools.lru_cache(maxsize=1)(book.get_sheet_by_name)

        def rows(title: str) -> Iterator[Sequence[Any]]:
            return parsed(title).iter_rows() if parsed(title).start else iter(())

        yield {
            each.name: _Sheet(
                each.visible == SheetVisibleEnum.Visible, functools.partial(rows, each.name)
            )
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet
        }


@contextlib.contextmanager
def _with_openpyxl(data: bytes) -> Iterator[dict[str, _Sheet]]:
    try:
        import openpyxl
    except ImportError:
        raise InputError(_NOT_INSTALLED) from None

    def rows(sheet: Any) -> Iterator[Sequence[Any]]:
        # Some programs store too small a size, and openpyxl would stop there.
        sheet.reset_dimensions()
        return sheet.iter_rows(values_only=True)

    with warnings.catch_warnings():
        # These are about styles and extensions, which have no bearing on the values.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        with contextlib.closing(book):
            yield {
                each.title: _Sheet(each.sheet_state == "visible", functools.partial(rows, each))
                for each in book.worksheets
            }


def _read_book(
    sheets: dict[str, _Sheet],
    names: Sequence[str],
    notes: Notes,
    sheet: str | None,
    decimal: str | None,
) -> dict[str, Column]:
    if sheet is None:
        titles = [title for title, each in sheets.items() if each.is_visible]
    elif not (titles := [title for title in sheets if fold(title) == fold(sheet)]):
        raise unknown_name("sheet", sheet, sheets)
    headers = {
        title: find_header(list(itertools.islice(_texts(sheets[title], decimal), HEAD_ROWS)), names)
        for title in reversed(titles)  # The first sheet is the likeliest, so it stays parsed.
    }
    complete = [title for title in titles if headers[title].names_found == len(names)]
    if len(complete) > 1:
        raise InputError(f"the sheets {complete} all have these columns. Choose one with sheet=.")
    if not any(header.width for header in headers.values()):
        raise InputError("the log is empty.")
    title = max(titles, key=lambda each: headers[each][:2])
    if len(sheets) > 1 and sheet is None:
        notes.add(f"the sheet {title!r} was read.")
    rows, place = _texts(sheets[title], decimal), headers[title].place
    return collect_columns(
        rows, place, names, notes, ragged=True, decimal=decimal, usual_decimal="."
    )


def _texts(sheet: _Sheet, decimal: str | None) -> Iterator[list[str]]:
    @functools.lru_cache(maxsize=_CACHED_CELLS, typed=True)
    def text(value: Any) -> str:
        if type(value) is float and value.is_integer() and abs(value) < _EXACT_INTEGERS:
            return str(int(value))
        return cell_text(value, decimal)

    return (list(map(text, row)) for row in sheet.rows())
