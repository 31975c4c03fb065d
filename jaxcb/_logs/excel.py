"""Workbooks, as calamine reads them: Excel's .xlsx, .xlsm, .xlsb and .xls, and .ods."""

import functools
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from .._core.errors import InputError, unknown_name
from .request import Request
from .rows import HEAD_ROWS, collect_columns, find_header
from .table import Column, Notes, cell_text, check_byte_count, fold

# calamine reads #N/A as an empty cell, so a row of errors would pass for an empty row.
_ERRORS_AS_TEXT = rb' t="e"(?=[^<>]*>)', b' t="str"'
# It fills the rectangle around the cells, and refuses a vast one. Up to column BZ, all rows fit.
_NO_FAR_CELLS = rb'(?s)<((?:\w+:)?c) r="(?:[C-Z]|[A-Z]{2})[A-Z]\d+"[^>]*(?:/>|>.*?</\1>)', b""
_EXACT_INTEGERS = 2**53


def read_excel(data: bytes, request: Request, notes: Notes) -> dict[str, Column]:
    """The requested columns of the one sheet that has them, or of the sheet named."""
    try:
        from python_calamine import CalamineError
    except ImportError:
        raise InputError("reading Excel needs a package: pip install python-calamine") from None
    try:
        if not data.startswith(b"PK"):
            return _read_book(data, request, notes)
        data = _edit_sheets(data, *_ERRORS_AS_TEXT)
        try:
            return _read_book(data, request, notes)
        except CalamineError:
            return _read_book(_edit_sheets(data, *_NO_FAR_CELLS), request, notes)
    except BaseException as error:
        unreadable = CalamineError, zipfile.BadZipFile, zlib.error, OSError, RuntimeError
        # calamine panics on some damaged files, and the class of a panic cannot be imported.
        if not isinstance(error, unreadable) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"the log is not a readable Excel workbook ({error}). Unpack it if it is a ZIP "
            "archive, remove any password, or save it again as .xlsx or CSV."
        ) from error


def _edit_sheets(data: bytes, pattern: bytes, replacement: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        check_byte_count(sum(member.file_size for member in old.infolist()))
        sheets = [name for name in old.namelist() if re.search(r"worksheets/.*\.xml$", name)]
        if not any(re.search(pattern, old.read(name)) for name in sheets):
            return data
        with zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
            for name in old.namelist():
                part = old.read(name)
                new.writestr(name, re.sub(pattern, replacement, part) if name in sheets else part)
    return edited.getvalue()


def _read_book(data: bytes, request: Request, notes: Notes) -> dict[str, Column]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    parsed = functools.lru_cache(maxsize=1)(book.get_sheet_by_name)

    @functools.lru_cache(maxsize=2**12, typed=True)
    def text(value: Any) -> str:
        if type(value) is float and value.is_integer() and abs(value) < _EXACT_INTEGERS:
            return str(int(value))
        return cell_text(value, request.decimal)

    def rows(title: str) -> Iterator[list[str]]:
        sheet = parsed(title)
        return (list(map(text, row)) for row in (sheet.iter_rows() if sheet.start else ()))

    sheets = {s.name: s.visible for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet}
    if request.sheet is None:
        titles = [title for title in sheets if sheets[title] == SheetVisibleEnum.Visible]
    elif not (titles := [title for title in sheets if fold(title) == fold(request.sheet)]):
        raise unknown_name("sheet", request.sheet, sheets)
    headers = {
        title: find_header(list(itertools.islice(rows(title), HEAD_ROWS)), request.names)
        for title in reversed(titles)  # The first sheet is the likeliest, so it stays parsed.
    }
    complete = [title for title in titles if headers[title].names_found == len(request.names)]
    if len(complete) > 1:
        raise InputError(f"the sheets {complete} all have these columns. Choose one with sheet=.")
    if not any(header.width for header in headers.values()):
        raise InputError("the log is empty.")
    title = max(titles, key=lambda each: headers[each][:2])
    if len(sheets) > 1 and request.sheet is None:
        notes.add(f"the sheet {title!r} was read.")
    return collect_columns(rows(title), headers[title].place, request, notes, ragged=True)
