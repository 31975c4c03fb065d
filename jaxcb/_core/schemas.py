"""Checking plain data against its declared types."""

from typing import TypeVar

import pydantic

from .errors import InputError

Model = TypeVar("Model", bound="Schema")


class Schema(pydantic.BaseModel, strict=True, defer_build=True):
    """Types that are checked as they stand: `"3"` is no number, and nor is `True`."""


def validated(schema: type[Model], value: object) -> Model:
    """`value` as a `schema`. The error names the first key that is wrong, and says why."""
    try:
        return schema.model_validate(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        raise InputError(f"{key} is missing")
    expected = first["msg"].replace("Input should", "must").replace("String should", "must")
    raise InputError(f"{key} {expected}, got {first['input']!r:.80}".strip())
