"""DataFrames and Parquet files, whose cells already have types."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._core.errors import InputError
from .table import Column, cell_text, check_row_count, find_column

_GAP_HINT = " pandas reads the labels None and NA as gaps, unless given keep_default_na=False."


def read_frame(source: Any, names: Sequence[str], decimal: str | None) -> dict[str, Column]:
    """The columns `names` of a DataFrame, a mapping of columns or anything with `to_pandas`."""
    import pandas as pd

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
    chosen = {}
    for name in names:
        place = find_column(name, header) - source.shape[1]
        in_index = place >= 0
        chosen[name] = (
            source.index.get_level_values(levels[place]) if in_index else source.iloc[:, place]
        )
    filled = np.logical_or.reduce([np.asarray(each.notna()) for each in chosen.values()])
    if not filled.all():
        filled[~filled] = source[~filled].notna().any(axis=1).to_numpy()
    if not filled.any():
        raise InputError("the log has no rows of data.")
    rows = np.arange(len(source)) if levels else source.index.to_numpy()
    return {
        name: _column(name, each[filled], rows[filled], decimal) for name, each in chosen.items()
    }


def _column(name: str, cells: Any, rows: np.ndarray, decimal: str | None) -> Column:
    import pandas as pd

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
    return Column(name, texts + [""] * gaps, codes, rows, decimal, gap_hint=_GAP_HINT)


def read_parquet(
    source: Path | bytes, names: Sequence[str], decimal: str | None
) -> dict[str, Column]:
    """The columns `names` of a Parquet file. The others are not loaded."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError("reading Parquet needs a package: pip install pyarrow") from None
    try:
        opened = pyarrow.BufferReader(source) if isinstance(source, bytes) else source
        with pyarrow.parquet.ParquetFile(opened) as file:
            check_row_count(file.metadata.num_rows)
            header = file.schema_arrow.names
            stored = {name: header[find_column(name, header)] for name in names}
            wanted = sorted(set(stored.values()))
            flat = [column.path for column in file.schema if column.path in wanted]
        # As a dictionary, a label takes memory once and not in every row.
        with pyarrow.parquet.ParquetFile(opened, read_dictionary=flat) as file:
            table = file.read(columns=wanted)
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"the log is not a readable Parquet file ({error}).") from error
    if frame.empty:
        raise InputError("the log has no rows of data.")
    rows = np.arange(1, len(frame) + 1)
    return {name: _column(name, frame[stored[name]], rows, decimal) for name in names}
