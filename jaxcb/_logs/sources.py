"""Choosing a reader. A file's format is told from its content, since names are often wrong."""

import io
import os
from pathlib import Path
from typing import Any

from .._core.documents import gunzip, read_limited
from .._core.errors import InputError
from .._core.files import source_path
from .delimited import read_delimited
from .excel import read_excel
from .frames import read_frame, read_parquet
from .request import Request
from .table import Column, Notes, check_byte_count

_PARQUET = b"PAR1\x15"  # The magic word and the first byte of a page: PAR1 is also a gene.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel workbook",
    b"%PDF-": "a PDF",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"ARROW1": "an Arrow file",
}


def read_columns(source: Any, request: Request, notes: Notes) -> dict[str, Column]:
    """The columns that `request` names, as they stand in `source`."""
    if isinstance(source, str | os.PathLike):
        return _read_path(source_path(source), request, notes)
    if isinstance(source, io.TextIOBase):
        request.refuse_unused("a text stream", "encoding")
        return _read_bytes(_read_text(source), request, notes)
    if callable(getattr(source, "read", None)):
        return _read_bytes(read_limited(source, check_byte_count), request, notes)
    request.refuse_unused("a DataFrame", "sheet", "separator", "encoding")
    return read_frame(source, request.names, request.decimal)


def _read_path(path: Path, request: Request, notes: Notes) -> dict[str, Column]:
    if "\n" in str(path):
        raise InputError("source must be a path. To read a table from a string, use io.StringIO.")
    try:
        with path.open("rb") as file:
            if file.seekable() and file.peek(5).startswith(_PARQUET):
                return _read_parquet(path, request)
            check_byte_count(path.stat().st_size)
            data = read_limited(file, check_byte_count)
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror or error}.") from error
    return _read_bytes(data, request, notes)


def _read_text(stream: io.TextIOBase) -> bytes:
    try:
        return read_limited(stream, check_byte_count)
    except UnicodeError as error:
        raise InputError(f"the log cannot be decoded ({error}). Pass its path instead.") from error


def _read_parquet(source: Path | bytes, request: Request) -> dict[str, Column]:
    request.refuse_unused("Parquet", "sheet", "separator", "encoding")
    return read_parquet(source, request.names, request.decimal)


def _read_bytes(data: bytes, request: Request, notes: Notes) -> dict[str, Column]:
    data = gunzip(data, check_byte_count)
    if data.startswith(_PARQUET):
        return _read_parquet(data, request)
    if data.startswith(b"PK\x03\x04"):
        request.refuse_unused("Excel", "separator", "encoding")
        return read_excel(data, request.names, notes, sheet=request.sheet, decimal=request.decimal)
    for start, description in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise InputError(f"the log is {description}. Save it as CSV, .xlsx or Parquet.")
    request.refuse_unused("a text file", "sheet")
    return read_delimited(
        data,
        request.names,
        notes,
        separator=request.separator,
        decimal=request.decimal,
        encoding=request.encoding,
    )
