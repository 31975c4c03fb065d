"""DataFrames, and Parquet and Stata files, whose cells already have types."""

import contextlib
import io
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._core.errors import InputError
from .request import MOST_OTHER_VALUES, Request
from .table import Column, cell_text, check_row_count, find_column

_GAP_HINT = " pandas reads the labels None and NA as gaps, unless given keep_default_na=False."


def read_frame(source: Any, request: Request) -> dict[str, Column]:
    """The requested columns of a DataFrame, a mapping of columns or anything with `to_pandas`."""
    import pandas as pd

    request.refuse_unused("a DataFrame")
    if isinstance(source, Mapping):
        try:
            source = pd.DataFrame(dict(source))
        except ValueError as error:
            raise InputError(f"source must map names to columns of one length: {error}") from None
    elif not isinstance(source, pd.DataFrame) and hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"source must be a path, an open file or a DataFrame, got {type(source).__name__}."
        )
    check_row_count(len(source))
    # A grouped table keeps its keys in the index.
    levels = [name for name in source.index.names if name is not None and name not in source]
    header = [str(name) for name in (*source.columns, *levels)]
    places = {name: find_column(name, header) - source.shape[1] for name in request.names}
    chosen = {
        name: source.index.get_level_values(levels[at]) if at >= 0 else source.iloc[:, at]
        for name, at in places.items()
    }
    filled = np.logical_or.reduce([np.asarray(each.notna()) for each in chosen.values()])
    if not filled.all():
        filled[~filled] = source[~filled].notna().any(axis=1).to_numpy()
    rows = (np.arange(len(source)) if levels else source.index.to_numpy())[filled]
    cells = {name: each[filled] for name, each in chosen.items()}
    named = {name: _column(name, cells[name], rows, request.decimal, _GAP_HINT) for name in cells}
    return named | _other_columns(source, request, rows, filled)


def _other_columns(
    frame: Any, request: Request, rows: np.ndarray, filled: np.ndarray | slice = slice(None)
) -> dict[str, Column]:
    """The columns, and levels of the index, that were not named and have few values."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    found = {}
    for name, at in request.others([str(name) for name in (*frame.columns, *levels)]).items():
        at -= frame.shape[1]
        cells = frame.index.get_level_values(levels[at]) if at >= 0 else frame.iloc[:, at]
        with contextlib.suppress(TypeError, NotImplementedError, InputError):  # It holds lists.
            if cells.nunique() <= MOST_OTHER_VALUES:
                found[name] = _column(name, cells[filled], rows, request.decimal)
    return found


def _column(name: str, cells: Any, rows: np.ndarray, decimal: str | None, hint: str = "") -> Column:
    import pandas as pd

    if not len(rows):
        raise InputError("the log has no rows of data.")
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise InputError(f"column {name!r} must hold one number or label in each row.") from None
    values = np.asarray(distinct)
    gaps = bool((codes < 0).any())
    codes = np.where(codes < 0, len(values), codes)
    if values.dtype.kind == "f":
        # Through text, so that a float32 0.1 is the 0.1 of a cut or of the same log as CSV.
        values = (values.astype(str) if values.itemsize < 8 else values).astype(np.float64)
        return Column(name, np.append(values, [np.nan] * gaps), codes, rows)
    if values.dtype.kind in "iu" and not gaps:
        return Column(name, values, codes, rows)
    texts = [cell_text(value, decimal) for value in distinct.tolist()]
    return Column(name, texts + [""] * gaps, codes, rows, decimal, gap_hint=hint)


def read_parquet(source: Path | bytes, request: Request) -> dict[str, Column]:
    """The requested columns of a Parquet file. Of the others, only small ones are loaded."""
    request.refuse_unused("Parquet")
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError("reading Parquet needs a package: pip install pyarrow") from None
    try:
        opened = pyarrow.BufferReader(source) if isinstance(source, bytes) else source
        with pyarrow.parquet.ParquetFile(opened) as file:
            check_row_count(file.metadata.num_rows)
            wanted = _stored_names(request, file.schema_arrow.names)
            wanted += _small_columns(file, request)
            flat = [column.path for column in file.schema if column.path in wanted]
        # As a dictionary, a label takes memory once and not in every row.
        with pyarrow.parquet.ParquetFile(opened, read_dictionary=flat) as file:
            table = file.read(columns=wanted)
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"the log is not a readable Parquet file ({error}).") from error
    return numbered_from_one(frame, request)


def _small_columns(file: Any, request: Request) -> list[str]:
    """The unnamed columns that are stored in so few bytes that they may have few values."""
    if not file.num_row_groups:
        return []
    group = file.metadata.row_group(0)
    small = [
        chunk.path_in_schema
        for chunk in map(group.column, range(group.num_columns))
        if chunk.total_uncompressed_size < 2 * group.num_rows + 64 * MOST_OTHER_VALUES
        and file.schema_arrow.names.count(chunk.path_in_schema) == 1
    ]
    return [small[index] for index in request.others(small).values()]


def read_stata(data: bytes, request: Request) -> dict[str, Column]:
    """The requested columns of a Stata file, with the value labels in place of their codes."""
    import pandas as pd

    request.refuse_unused("Stata")
    try:
        with pd.read_stata(io.BytesIO(data), iterator=True) as file:
            header = list(file.variable_labels())
            frame = file.read(columns=_stored_names(request, header))
        # As codes, since pandas refuses a column whose value labels repeat.
        others = [header[index] for index in request.others(header).values()]
        if others:
            raw = {"convert_categoricals": False, "convert_dates": False}
            frame = frame.join(pd.read_stata(io.BytesIO(data), columns=others, **raw))
    except InputError:
        raise
    except (ValueError, LookupError, StopIteration, struct.error) as error:
        raise InputError(f"the log is not a readable Stata file ({error}).") from error
    return numbered_from_one(frame, request)


def _stored_names(request: Request, header: list[str]) -> list[str]:
    return sorted({header[find_column(name, header)] for name in request.names})


def numbered_from_one(frame: Any, request: Request) -> dict[str, Column]:
    """The requested columns of a frame that was read from a file."""
    header, rows = list(frame.columns), np.arange(1, len(frame) + 1)
    cells = {name: frame.iloc[:, find_column(name, header)] for name in request.names}
    named = {name: _column(name, each, rows, request.decimal) for name, each in cells.items()}
    return named | _other_columns(frame, request, rows)
