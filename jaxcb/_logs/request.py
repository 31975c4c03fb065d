"""The arguments of `read_log`, checked before any file is opened."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._core.errors import InputError, unknown_name
from .._core.plain import whole_number
from .._core.schemas import Schema, validated
from .table import loose_name, tidy

# Columns that were not named are read too, in case one reverses the result.
_MOST_OTHERS, MOST_OTHER_VALUES = 64, 1000
_FILE_OPTIONS = "sheet", "separator", "encoding"
_MOST_BINS = 10_000
_EDGES = f"1 to {_MOST_BINS:,} finite, increasing numbers (the outer bins are open already)"
_LEVELS = f"a number of bins from 2 to {_MOST_BINS:,}, or increasing levels between 0 and 1"


class _Format(Schema):
    """The arguments that are plain text."""

    missing: Literal["error", "drop", "label"]
    similar_labels: Literal["error", "merge", "keep"]
    decimal: Literal[".", ","] | None
    count: str | None
    trials: str | None
    sheet: str | None
    separator: str | None
    encoding: str | None


class Request:
    """Which columns to read, and how, in one form.

    Attributes:
        successes: The values of the reward's column that count as 1, if it is not a number.
        quantiles: Levels strictly between 0 and 1.
        weight: The column that says how many observations a row stands for.
        labelled: The columns that are read as labels or bins.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.reward, self.successes = _reward_and_successes(given["reward"])
        self.action = _column_names("action", given["action"])
        self.context = _column_names("context", given["context"], may_be_empty=True)
        strata = () if given["strata"] is None else given["strata"]
        self.strata = _column_names("strata", strata, may_be_empty=True)
        self.min_count = whole_number("min_count", given["min_count"], 0)
        if not isinstance(lower := given["lower_is_better"], bool | np.bool_):
            raise InputError(f"lower_is_better must be True or False, got {lower!r}.")
        self.lower_is_better = bool(lower)
        self.reward_range = _check_range(given["reward_range"])
        self.ends = self.reward_range or (0.0, 1.0)
        self.cuts = _by_column("cuts", given["cuts"], _increasing, _EDGES)
        self.quantiles = _by_column("quantiles", given["quantiles"], _levels, _LEVELS)
        if isinstance(gaps := given["missing_values"], Mapping):
            raise InputError("missing_values must be a list of values, which holds in all columns.")
        self.missing_values = None if gaps is None else tuple(map(str, _several(gaps)))
        text = validated(_Format, dict(given))
        self.missing, self.similar_labels = text.missing, text.similar_labels
        self.count, self.trials, self.decimal = text.count, text.trials, text.decimal
        self.sheet, self.separator, self.encoding = text.sheet, text.separator, text.encoding
        self.weight = self.count if self.trials is None else self.trials
        outcome = () if self.successes is None else (self.reward,)
        self.labelled = tuple(dict.fromkeys((*self.action, *self.context, *self.strata, *outcome)))
        weight = () if self.weight is None else (self.weight,)
        self.names = tuple(dict.fromkeys((*self.labelled, self.reward, *weight)))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"separator must be one character, got {self.separator!r}.")
        if self.successes is not None and self.reward_range is not None:
            raise InputError("reward_range does not go with a success value, which gives 0 or 1.")
        if self.trials is not None and (self.count or self.successes or self.reward_range):
            raise InputError(
                "with trials, the reward is a column that counts successes: leave out count, "
                "reward_range and any success value."
            )
        taken = {loose_name(name) for name in (*self.action, *self.context, self.reward)}
        for name in self.strata:
            if loose_name(name) in taken:
                raise InputError(
                    f"strata must be settled before the action, so {name!r} cannot be both a "
                    "stratum and the action, the context or the reward."
                )
        if self.weight in (*self.labelled, self.reward):
            raise InputError(f"count or trials must be a column of its own, got {self.weight!r}.")
        for name in (*self.cuts, *self.quantiles):
            if name not in self.labelled:
                raise unknown_name("column to bin", name, self.labelled)
            if name in self.cuts and name in self.quantiles:
                raise InputError(f"column {name!r} is in both cuts and quantiles. Choose one.")

    def others(self, header: Sequence[str]) -> dict[str, int]:
        """The index of each column that was not named, by its name. None are read with strata."""
        named = {"", *map(loose_name, self.names)}
        found = [(tidy(x), i) for i, x in enumerate(header) if loose_name(x) not in named]
        return {} if self.strata else dict(found[:_MOST_OTHERS])

    def numeric_role(self, name: str) -> str | None:
        if name == self.weight or (name == self.reward and self.trials is not None):
            return "count"
        if name == self.reward and self.successes is None:
            return "reward"
        return "value to bin" if name in self.cuts or name in self.quantiles else None

    def refuse_unused(self, kind: str, *used: str) -> None:
        for option in _FILE_OPTIONS:
            if option not in used and getattr(self, option) is not None:
                raise InputError(f"{option} does not apply to {kind}.")


def _is_name(value: object) -> bool:
    return isinstance(value, str | numbers.Integral) and bool(str(value).strip())


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _column_names(argument: str, value: Any, may_be_empty: bool = False) -> tuple[str, ...]:
    """One name or several. A set is refused, since the order of the columns matters."""
    names = (value,) if isinstance(value, bytes | set | frozenset) else _several(value)
    if not (names or may_be_empty) or not all(map(_is_name, names)) or len(set(names)) < len(names):
        raise InputError(
            f"{argument} must be a column's name or a list of different names, got {value!r:.200}."
        )
    return tuple(map(str, names))


def _reward_and_successes(reward: Any) -> tuple[str, tuple[object, ...] | None]:
    if _is_name(reward):
        return str(reward), None
    is_pair = isinstance(reward, tuple | list) and len(reward) == 2 and _is_name(reward[0])
    if is_pair and (successes := _several(reward[1])):
        return str(reward[0]), successes
    raise InputError(
        "reward must be a column's name, or a pair of a name and the value (or list of values) "
        f"that counts as success, got {reward!r:.200}."
    )


def _increasing(value: Any) -> list[float]:
    """`value` as finite numbers, or none unless they strictly increase."""
    try:
        array = np.atleast_1d(np.asarray(value, dtype=np.float64))
    except (TypeError, ValueError):
        return []
    valid = array.ndim == 1 and 0 < array.size <= _MOST_BINS and np.isfinite(array).all()
    return array.tolist() if valid and (np.diff(array) > 0).all() else []


def _check_range(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    if len(ends := _increasing(value)) != 2:
        raise InputError(f"reward_range must be finite (low, high) with low < high, got {value!r}.")
    return ends[0], ends[1]


def _by_column(argument: str, value: Any, check: Callable[[Any], Any], expected: str) -> dict:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{argument} must be a dictionary with columns as keys, got {value!r}.")
    for name, each in (value or {}).items():
        if not check(each):
            raise InputError(f"{argument} for {name!r} must be {expected}, got {each!r:.200}.")
    return {str(name): check(each) for name, each in (value or {}).items()}


def _levels(value: Any) -> list[float]:
    if isinstance(value, int | np.integer):
        return (np.arange(1, value) / value).tolist() if 1 < value <= _MOST_BINS else []
    levels = [level for level in _increasing(value) if level not in (0, 1)]
    return levels if all(0 < level < 1 for level in levels) else []
