"""JSON Lines and JSON arrays: an object for each row, whose nested keys are joined by dots."""

import json
import re
from collections.abc import Iterator

from .._core.errors import InputError
from .frames import numbered_from_one
from .request import Request
from .table import Column, check_row_count

_SKIPPED = r"(?:[\s,]+|(?:#|//|```)[^\r\n]*)*+"  # Comments and Markdown's fences too.
_BETWEEN = re.compile(_SKIPPED)
JSON_START = re.compile(_SKIPPED.encode() + rb'(?:(?:\[\s*)?\{\s*["}]|\[\s*\]\s*\Z)')
_Record = dict[str, object]


def read_json_records(text: str, request: Request) -> dict[str, Column]:
    """The requested keys of each record. A key that is null or absent is a gap."""
    import pandas as pd

    records = list(_records(text))
    if not records:
        raise InputError("the log is empty.")
    try:
        # As objects, or one gap would turn a column of long identifiers into floats.
        return numbered_from_one(pd.DataFrame(records, dtype=object), request)
    except InputError as error:
        if len(records) > 1:
            raise
        raise InputError(
            f"{error} The file is one JSON object, and a log has one for each row, as pandas "
            "writes with to_json(orient='records')."
        ) from None


def _records(text: str) -> Iterator[_Record]:
    # pandas.read_json names no line in its errors, and keeps the last of two equal keys.
    decoder = json.JSONDecoder(object_pairs_hook=_flatten)
    end = count = 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, start)
            records = value if isinstance(value, list) else [value]
            if not all(isinstance(record, dict) for record in records):
                raise InputError('a row must be an object, such as {"arm": "new", "bought": 1}')
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} is not valid JSON: {error.msg}.") from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start) + 1
            raise InputError(f"the JSON from line {line} cannot be read: {error}.") from None
        check_row_count(count := count + len(records))
        yield from records


def _flatten(pairs: list[tuple[str, object]]) -> _Record:
    flat: _Record = {}
    for key, value in pairs:
        inner = value.items() if isinstance(value, dict) else [(None, value)]
        for suffix, cell in inner:
            name = key if suffix is None else f"{key}.{suffix}"
            if name in flat:
                raise InputError(f"the key {name!r} appears twice in one object")
            flat[name] = cell
    return flat
