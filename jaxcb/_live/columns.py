"""From measurements, one at a time or as a table, to a campaign's contexts and rewards."""

import contextlib
import dataclasses
import functools
import inspect
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.errors import InputError
from .._core.files import protect_cell
from .._logs import Log, LogWarning, find_label, read_log
from .._logs.bins import bin_column
from .._logs.gaps import stated_gaps
from .._logs.labels import MISSING_LABEL, read_all
from .._logs.numbers import NO_VALUE, SPREADSHEET_ERROR, read_numbers
from .._logs.request import Request
from .._logs.sources import read_columns
from .._logs.table import Column, Notes, fold, loose_name

TICKET = "ticket"
_EDGE = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|-?inf"
_BIN = re.compile(rf"<= ({_EDGE})|> ({_EDGE})|\(({_EDGE}), ({_EDGE})[\])]")
#: What was measured, by column: a number where the column is binned, and otherwise a label.
Measured = dict[str, float | str]


class _Values:
    """The labels of one column. A bin's label states its edges, so a number finds its bin."""

    def __init__(self, kind: str, labels: Sequence[str], cuts: Sequence[float] = ()) -> None:
        self.kind, self.labels = kind, list(dict.fromkeys(labels))
        self._known = set(self.labels)
        self._is_cut = bool(cuts)
        self.bins: dict[str, tuple[float, float]] = {}
        for label, spelt in zip(self.labels, _bin_labels(cuts) or self.labels, strict=True):
            if match := _BIN.fullmatch(spelt):
                low, high = match[2] or match[3] or "-inf", match[1] or match[4] or "inf"
                self.bins[label] = float(low), float(high)

    def is_label(self, text: str) -> bool:
        return text in self._known and not (self._is_cut and _number(text) is not None)

    def read(self, value: Any) -> tuple[str, float | str]:
        """The label, and what to keep of the value."""
        if self.is_label(text := str(value)):
            return text, text
        if (value is None or text in ("nan", "<NA>")) and MISSING_LABEL in self._known:
            return MISSING_LABEL, MISSING_LABEL
        if (number := _number(text)) is not None:
            for label, (low, high) in self.bins.items():
                if low < number <= high:
                    return label, number
        label = self.labels[find_label(self.kind, value, self.labels)]
        return label, label


@dataclasses.dataclass(frozen=True)
class Columns:
    """What a campaign's tables call things, and how their values become outcomes.

    Attributes:
        cuts: The edges between the contexts, in order, if their labels do not state them.
        reward_labels: All that the reward's column may hold, unless it holds the reward itself.
        successes: Those of them that count as 1.
    """

    action: str = "action"
    context: Sequence[str] = ("context",)
    reward: str = "reward"
    cuts: Sequence[float] = ()
    reward_labels: Sequence[str] = ()
    successes: Sequence[str] = ()
    missing_values: Sequence[str] = ()

    def __post_init__(self) -> None:
        measured = set(map(loose_name, [*self.context, self.reward]))
        if TICKET in measured or loose_name(self.action) in {TICKET, *measured}:
            raise InputError(
                f"a campaign's tables need the columns {TICKET!r} and {self.action!r} for the "
                "decisions alone: rename the other one"
            )

    @classmethod
    def given(cls, contexts: Sequence[str], cuts: Any, reward: Any) -> Self:
        """From `cuts` and `reward`, which are as in `read_log`."""
        named = list(map(str, cuts)) if isinstance(cuts, Mapping) else []
        reward = "reward" if reward is None else reward
        request = _request(action=TICKET, context=named or "context", reward=reward, cuts=cuts)
        fields: dict[str, Any] = {"reward": request.reward}
        if request.successes is not None:
            if request.reward not in request.cuts:
                raise InputError(f"a success of {request.reward!r} needs that column's cuts")
            fields |= _successes(request, _bin_labels(request.cuts[request.reward]))
        if not (binned := [name for name in request.cuts if name != request.reward]):
            if request.cuts and request.successes is None:
                raise InputError("cuts for the reward need reward=(column, bin that is a success)")
            return cls(**fields)
        edges = request.cuts[binned[0]]
        states_edges = any(map(_BIN.fullmatch, contexts))
        fits = (
            set(contexts) <= {*_bin_labels(edges), MISSING_LABEL}
            if states_edges
            else len(contexts) == len(edges) + 1
        )
        if len(binned) > 1 or not fits:
            raise InputError(
                "cuts must bin one column into the contexts, from the lowest to the highest: those "
                f"of {binned[0]!r} give {_bin_labels(edges)}, and the contexts are {list(contexts)}"
            )
        return cls(context=binned, cuts=() if states_edges else edges, **fields)


def read_with_columns(source: Any, arguments: Mapping[str, Any]) -> tuple[Log, Columns]:
    """A log, and the columns with which later outcomes are read as its own were."""
    fields: dict[str, Any] = {}
    if isinstance(source, Log):
        log = as_log(source, arguments)
    else:
        start = source.tell() if hasattr(source, "seekable") and source.seekable() else None
        log, request = read_log(source, **arguments), _request(**arguments)
        fields = {"reward": request.reward, "missing_values": request.missing_values or ()}
        if request.successes is not None and request.reward in log.cuts:
            fields |= _successes(request, _bin_labels(log.cuts[request.reward]) or ["(-inf, inf)"])
        elif request.successes is not None:
            # A log keeps only 0 and 1, but a mistyped outcome must not pass for a failure.
            if start is not None:
                source.seek(start)
            context = list(dict.fromkeys([request.reward, *request.context]))
            changed: dict[str, Any] = {**arguments, "context": context, "held_out": None}
            with warnings.catch_warnings(action="ignore", category=LogWarning):
                wider = read_log(source, **changed)
            fields |= _successes(request, sorted({parts[0] for parts in wider.context_values}))
    if len(log.action_columns) == 1:
        fields["action"] = log.action_columns[0]
    return log, Columns(context=log.context_columns, **fields)


def as_log(source: Any, arguments: Mapping[str, Any]) -> Log:
    if not isinstance(source, Log):
        return read_log(source, **arguments)
    for name in arguments:
        raise InputError(f"{name} does not apply to a log that is already read")
    return source


class Row(NamedTuple):
    """A row of a table of outcomes. `values` has the cells that are filled in, by column."""

    number: object
    ticket: float
    action: str | None
    values: Measured


class Reader:
    """Reads outcomes by a campaign's columns.

    Attributes:
        names: The columns that an outcome needs.
    """

    def __init__(self, columns: Columns, contexts: Sequence[str]) -> None:
        self.columns, self.contexts = columns, tuple(contexts)
        self._index = {label: index for index, label in enumerate(contexts)}
        self._whole = _Values("context", contexts, columns.cuts)
        self._reward = _Values(f"value of {columns.reward!r}:", columns.reward_labels)
        needs_context = len(contexts) > 1 or bool(self._whole.bins)
        self._context_names = tuple(columns.context) if needs_context else ()
        self.names = tuple(dict.fromkeys([*self._context_names, columns.reward]))

    def context(self, value: Any) -> tuple[int, Measured]:
        """The index of a context, from its label, its measurement, or a mapping by column."""
        names = self._context_names
        if hasattr(value, "keys"):
            if (label := ", ".join(f"{x}={y}" for x, y in value.items())) in self._index:
                return self._index[label], {}
            if not all(name in value for name in names):
                names = self._names_among(list(map(str, value.keys())))
            if len(names) > 1:
                return self._from_parts(names, {str(x): y for x, y in value.items()})
            value = value[names[0]] if names else None
        if value is None and not names:
            return 0, {}
        label, kept = self._whole.read(value)
        return self._index[label], {} if label == kept else {(names or ["context"])[0]: kept}

    def reward(self, value: Any) -> tuple[Any, Measured]:
        """The reward, from itself or from the measurement that says whether it is a success."""
        name, successes = self.columns.reward, self.columns.successes
        if hasattr(value, "keys"):
            if name not in value:
                raise InputError(f"the reward needs {name!r}, got {list(value.keys())}")
            value = value[name]
        elif successes and not isinstance(value, str) and not self._reads_plainly():
            is_yes_or_no = self._means_success(True) is not None
            if _is_truth(value) and not is_yes_or_no:
                return float(value), {}
            raise InputError(
                f"a reward of {value} could be a value of {name!r}, or say whether that is "
                f"{' or '.join(successes)}: pass {{{name!r}: value}}"
                + ("" if is_yes_or_no else ", or True or False")
            )
        elif _is_truth(value):
            return float(value), {}
        if not successes:
            return value, {}
        label, kept = self._reward.read(value)
        return float(label in successes), {name: kept}

    def is_complete(self, row: Row) -> bool:
        return len(row.values) == len(self.names)

    def rows(self, source: Any, options: Mapping[str, Any]) -> Iterator[Row]:
        """The rows of a table with a column of tickets. That of the actions is optional."""
        columns, request = self._columns_of(source, options)
        tickets = columns[TICKET]
        issued = read_numbers(tickets, "ticket", np.zeros(len(tickets.values), bool))
        values = {name: self._values_of(columns[name], request) for name in self.names}
        gaps = {
            name: MISSING_LABEL
            for name in self._context_names
            if name != self.columns.reward and self._values_for(name).is_label(MISSING_LABEL)
        }
        actions = columns.get(self.columns.action)
        for index, number in enumerate(tickets.rows):
            cells = {name: values[name][columns[name].codes[index]] for name in self.names}
            filled = {name: cell for name, cell in cells.items() if cell is not None}
            action = _unprotected(actions.text(actions.codes[index])) if actions else ""
            if self.columns.reward in filled:
                filled = gaps | filled
            yield Row(number, issued[tickets.codes[index]], action or None, filled)

    def _columns_of(
        self, source: Any, options: Mapping[str, Any]
    ) -> tuple[dict[str, Column], Request]:
        ask = functools.partial(
            _request,
            context=self.names,
            reward=self.columns.reward,
            missing_values=self.columns.missing_values,
            **options,
        )
        start = source.tell() if hasattr(source, "seekable") and source.seekable() else None
        try:
            request = ask(action=[TICKET, self.columns.action])
            return read_columns(source, request, Notes()), request
        except InputError as error:
            if not str(error).startswith(f"unknown column {self.columns.action!r}"):
                raise
        if start is not None:
            source.seek(start)
        request = ask(action=TICKET)
        return read_columns(source, request, Notes()), request

    def _values_of(self, column: Column, request: Request) -> list[float | str | None]:
        """Each distinct cell as a label, as a number, or as None if it holds no value."""
        known = self._values_for(column.name)
        texts = [_unprotected(column.text(index)) for index in range(len(column.values))]
        stated = stated_gaps(column, request)
        is_label = np.array([known.is_label(text) for text in texts]) & ~stated
        if known.bins or not known.labels:
            numbers = read_numbers(column, "measurement", stated | is_label).tolist()
            others = [None if math.isnan(number) else number for number in numbers]
        else:
            others = [
                None if is_gap or _is_blank(text) else text if cell.number is None else cell.label
                for text, cell, is_gap in zip(texts, read_all(column), stated, strict=True)
            ]
        return [x if keep else y for x, y, keep in zip(texts, others, is_label, strict=True)]

    def _values_for(self, name: str) -> _Values:
        if name == self.columns.reward:
            return self._reward
        if len(self._context_names) == 1:
            return self._whole
        return _split(self.contexts, self._context_names)[0][name]

    def _reads_plainly(self) -> bool:
        """Whether a measurement of 0 is a failure and one of 1 a success."""
        return self._means_success(0) is False and self._means_success(1) is True

    def _means_success(self, value: object) -> bool | None:
        with contextlib.suppress(InputError):
            return self._reward.read(value)[0] in self.columns.successes
        return None

    def _names_among(self, keys: list[str]) -> tuple[str, ...]:
        """The keys that the contexts' labels name, in the labels' order."""
        found = {
            match.start(): key
            for key in keys
            if (match := re.search(rf"(?:^|, ){_named(key)}", self.contexts[0]))
        }
        if len(found) < 2 and len(keys) != 1:
            raise InputError(f"the context needs {list(self._context_names)}, got {keys}")
        return tuple(found[start] for start in sorted(found)) or (keys[0],)

    def _from_parts(self, names: tuple[str, ...], cells: Mapping[str, Any]) -> tuple[int, Measured]:
        values, contexts = _split(self.contexts, names)
        labels, kept = zip(*(values[name].read(cells[name]) for name in names), strict=True)
        if labels not in contexts:
            parts = dict(zip(names, labels, strict=True))
            raise InputError(f"the campaign has no context in which {parts} occur together")
        return contexts[labels], dict(zip(names, kept, strict=True))


@functools.lru_cache(8)
def _split(
    contexts: tuple[str, ...], names: tuple[str, ...]
) -> tuple[dict[str, _Values], dict[tuple[str, ...], int]]:
    """From labels such as `a=1, b <= 5`: each column's values, and each combination's index."""
    pattern = re.compile(", ".join(f"{_named(name)}(.*)" for name in names))
    matches = map(pattern.fullmatch, contexts)
    indices = {match.groups(): index for index, match in enumerate(matches) if match}
    values = {
        name: _Values(f"value of {name!r}:", [parts[index] for parts in indices])
        for index, name in enumerate(names)
    }
    return values, indices


def _named(column: str) -> str:
    return rf"{re.escape(column)}(?:=| in (?=\()| (?=[<>]))"


def _request(**arguments: Any) -> Request:
    bound = inspect.signature(read_log).bind(None, **arguments)
    bound.apply_defaults()
    return Request(bound.arguments)


def _successes(request: Request, labels: Sequence[str]) -> dict[str, list[str]]:
    kind, values = f"value of column {request.reward!r}:", request.successes or ()
    found = [labels[find_label(kind, value, labels)] for value in values if value != MISSING_LABEL]
    return {"reward_labels": [x for x in labels if x != MISSING_LABEL], "successes": found}


def _bin_labels(edges: Sequence[float]) -> list[str]:
    return list(bin_column("", np.zeros(0), np.zeros(0, int), edges).labels) if edges else []


def _number(text: str) -> float | None:
    """Through text, so that a float32 0.1 is the 0.1 of a cut."""
    with contextlib.suppress(ValueError):
        return float(text) if math.isfinite(float(text)) and "_" not in text else None
    return None


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool) or (getattr(value, "shape", None) == () and value.dtype == bool)


def _is_blank(text: str) -> bool:
    return bool(NO_VALUE.fullmatch(fold(text)) or SPREADSHEET_ERROR.fullmatch(fold(text)))


def _unprotected(text: str) -> str:
    """`text` without the apostrophe that kept a spreadsheet from running it."""
    return text[1:] if text and protect_cell(text[1:]) == text else text
