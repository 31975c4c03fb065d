"""The arguments of `read_log`, checked before any file is opened."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._core.errors import InputError, unknown_name

_MOST_BINS = 10_000


@dataclasses.dataclass(frozen=True)
class Request:
    """Which columns to read, and how. `quantiles` holds levels strictly between 0 and 1."""

    action: tuple[str, ...]
    context: tuple[str, ...]
    reward: str
    successes: tuple[object, ...] | None
    reward_range: tuple[float, float] | None
    count: str | None
    cuts: dict[str, list[float]]
    quantiles: dict[str, list[float]]
    missing: str
    similar_labels: str
    sheet: str | None
    separator: str | None
    decimal: str | None
    encoding: str | None

    def __post_init__(self) -> None:
        _check_choice("missing", self.missing, ("error", "drop", "label"))
        _check_choice("similar_labels", self.similar_labels, ("error", "merge", "keep"))
        _check_choice("decimal", self.decimal, (None, ".", ","))
        for option in ("count", "sheet", "separator", "encoding"):
            if not isinstance(value := getattr(self, option), str | None):
                raise InputError(f"{option} must be a string, got {value!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator must be one character, got {self.separator!r}.")
        if self.successes is not None and self.reward_range is not None:
            raise InputError("reward_range does not go with a success value, which gives 0 or 1.")
        if self.count in (*self.action, *self.context, self.reward):
            raise InputError(f"count must be a column of its own, got {self.count!r}.")
        for name in (*self.cuts, *self.quantiles):
            if name not in self.labelled:
                raise unknown_name("column to bin", name, self.labelled)
            if name in self.cuts and name in self.quantiles:
                raise InputError(f"column {name!r} is in both cuts and quantiles. Choose one.")

    @property
    def labelled(self) -> tuple[str, ...]:
        """The columns that are read as labels or bins."""
        reward = () if self.successes is None else (self.reward,)
        return tuple(dict.fromkeys((*self.action, *self.context, *reward)))

    @property
    def names(self) -> tuple[str, ...]:
        count = () if self.count is None else (self.count,)
        return tuple(dict.fromkeys((*self.labelled, self.reward, *count)))

    def refuse_unused(self, kind: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise InputError(f"{option} does not apply to {kind}.")


def _check_choice(argument: str, value: object, choices: tuple[str | None, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        listed = " or ".join(repr(choice) for choice in choices if choice)
        raise InputError(f"{argument} must be {listed}, got {value!r}.")


def _is_name(value: object) -> bool:
    return isinstance(value, str | numbers.Integral) and bool(str(value).strip())


def column_names(argument: str, value: Any) -> tuple[str, ...]:
    """One name or several. A set is refused, since the order of the columns matters."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | set | frozenset)
    names = list(value) if several else [value]
    if not names or not all(map(_is_name, names)) or len(set(names)) < len(names):
        raise InputError(
            f"{argument} must be a column's name or a list of different names, got {value!r:.200}."
        )
    return tuple(map(str, names))


def reward_and_successes(reward: Any) -> tuple[str, tuple[object, ...] | None]:
    if _is_name(reward):
        return str(reward), None
    if isinstance(reward, tuple | list) and len(reward) == 2 and _is_name(reward[0]):
        several = isinstance(reward[1], Iterable) and not isinstance(reward[1], str)
        if successes := tuple(reward[1]) if several else (reward[1],):
            return str(reward[0]), successes
    raise InputError(
        "reward must be a column's name, or a pair of a name and the value (or list of values) "
        f"that counts as success, got {reward!r:.200}."
    )


def _increasing(value: Any) -> list[float] | None:
    """`value` as finite numbers, if it holds some in strictly increasing order."""
    try:
        array = np.atleast_1d(np.asarray(value, dtype=np.float64))
    except (TypeError, ValueError):
        return None
    valid = array.ndim == 1 and 0 < array.size <= _MOST_BINS and np.isfinite(array).all()
    return array.tolist() if valid and (np.diff(array) > 0).all() else None


def check_range(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    ends = _increasing(value)
    if ends is None or len(ends) != 2:
        raise InputError(f"reward_range must be finite (low, high) with low < high, got {value!r}.")
    return ends[0], ends[1]


def _by_column(argument: str, value: Any) -> Iterable[tuple[str, Any]]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{argument} must be a dictionary with columns as keys, got {value!r}.")
    return [(str(name), each) for name, each in (value or {}).items()]


def check_cuts(cuts: Any) -> dict[str, list[float]]:
    checked = {}
    for name, value in _by_column("cuts", cuts):
        if (edges := _increasing(value)) is None:
            raise InputError(
                f"cuts for {name!r} must be 1 to {_MOST_BINS:,} finite, increasing numbers (the "
                f"outer bins are open already), got {value!r:.200}."
            )
        checked[name] = edges
    return checked


def check_quantiles(quantiles: Any) -> dict[str, list[float]]:
    checked = {}
    for name, value in _by_column("quantiles", quantiles):
        if isinstance(value, int | np.integer):
            levels = (np.arange(1, value) / value).tolist() if 1 < value <= _MOST_BINS else []
        else:
            levels = [level for level in _increasing(value) or [] if level not in (0, 1)]
        if not levels or levels[0] < 0 or levels[-1] > 1:
            raise InputError(
                f"quantiles for {name!r} must be a number of bins from 2 to {_MOST_BINS:,}, or "
                f"increasing levels between 0 and 1, got {value!r:.200}."
            )
        checked[name] = levels
    return checked
