"""Choosing a reader. A file's format is told from its content, since names are often wrong."""

import io
import os
import re
from pathlib import Path
from typing import Any

from .._core.documents import gunzip, read_bytes
from .._core.errors import InputError
from .._core.files import source_path
from .delimited import as_utf8, read_delimited
from .excel import read_excel
from .frames import read_frame, read_parquet, read_stata
from .json_records import JSON_START, read_json_records
from .request import Request
from .table import Column, Notes, check_byte_count

_PARQUET = b"PAR1\x15"  # The magic word and the first byte of a page: PAR1 is also a gene.
_STATA = rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01"  # From Stata 13 on, and before.
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # A ZIP archive, and the container of .xls.
_OTHER_FORMATS = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b": "HTML or XML, as some .xls files are",
    rb"%PDF-": "a PDF",
    rb"\xfd7zXZ|BZh91AY|\x28\xb5\x2f\xfd": "compressed with xz, bzip2 or Zstandard",
    rb"ARROW1": "an Arrow file",
    rb"\$FL[23]@": "an SPSS file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"(RDX\d\n)?X\n\0\0": "an R data file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x89HDF|MATLAB \d\.\d MAT": "an HDF5 or MATLAB file",
}


def read_columns(source: Any, request: Request, notes: Notes) -> dict[str, Column]:
    """The columns that `request` names, as they stand in `source`."""
    if isinstance(source, str | os.PathLike):
        if "\n" in str(source := source_path(source)):
            raise InputError("source must be a path. To read a table in a string, use io.StringIO.")
    elif isinstance(source, io.TextIOBase):
        request.refuse_unused("a text stream", "separator")
    elif not callable(getattr(source, "read", None)):
        return read_frame(source, request)
    try:
        if isinstance(source, Path) and source.is_file():
            with source.open("rb") as file:
                if file.read(5) == _PARQUET:  # It need not fit in memory.
                    return read_parquet(source, request)
        data = gunzip(read_bytes(source, check_byte_count), check_byte_count)
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise InputError(f"the log cannot be decoded ({error}). Pass its path instead.") from error
    if data.startswith(_PARQUET):
        return read_parquet(data, request)
    if re.match(_STATA, data):
        return read_stata(data, request)
    if data.startswith(_WORKBOOKS):
        request.refuse_unused("Excel", "sheet")
        return read_excel(data, request, notes)
    for start, description in _OTHER_FORMATS.items():
        if re.match(start, data):
            raise InputError(f"the log is {description}. Save it as CSV, .xlsx or Parquet.")
    request.refuse_unused("a text file", "separator", "encoding")
    data = as_utf8(data, request.encoding, notes)
    if request.separator is None and JSON_START.match(data):
        return read_json_records(data.decode(), request)
    return read_delimited(data, request, notes)
