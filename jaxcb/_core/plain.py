"""The checks and limits that code without JAX needs too. `checks` passes them on."""

import math
import numbers
from typing import Any

from .errors import InputError

MAX_CELLS = 10_000_000


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """`value` as an int within bounds. A float such as 1e6 will do if it is whole."""
    number = value.item() if getattr(value, "shape", None) == () else value
    is_whole = isinstance(number, numbers.Integral) or (
        isinstance(number, float) and number.is_integer()
    )
    if isinstance(number, bool) or not is_whole or number < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if most is not None and number > most:
        raise InputError(f"{name} must be at most {most:,}, got {shown_count(int(number))}")
    return int(number)


def shown_count(count: int) -> str:
    # Python refuses to print an integer of over 4,300 digits.
    return f"{count:,}" if count < 10**24 else f"about 10^{math.log10(count):.0f}"
