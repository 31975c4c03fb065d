"""From labels, rewards and logs, as people give them, to a policy's numbers."""

import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from .._core.pytree import float_type
from .._logs import Log, find_label

_MOST_REPLAYED = 50_000_000


def label_list(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, set | frozenset) or not hasattr(value, "__len__") or not len(value):
        raise InputError(f"{name} must be a list of labels, in the marginals' order, got {value!r}")
    return checks.labels(name, value, len(value)) or ()


def marginal_table(value: Any, actions: Sequence[str], contexts: Sequence[str]) -> np.ndarray:
    """`[A, Z]`. A DataFrame's rows and columns are matched by label, and not by place."""
    table = checks.marginals("marginals", value)
    if table.shape != (len(actions), len(contexts)):
        raise InputError(
            "marginals must have a row per action and a column per context, shape "
            f"{(len(actions), len(contexts))}, got {table.shape}"
        )
    if not hasattr(value, "columns") or not hasattr(value, "index"):
        return table
    rows, columns = (
        places("action", value.index, actions),
        places("context", value.columns, contexts),
    )
    return table[np.ix_(np.argsort(rows), np.argsort(columns))]


def place(kind: str, value: Any, labels: Sequence[str]) -> int:
    """The place of a label. A mapping stands for one that spans columns, such as `a=1, b=2`."""
    if isinstance(value, Mapping):
        value = ", ".join(f"{column}={each}" for column, each in value.items())
    return labels.index(str(value)) if str(value) in labels else find_label(kind, value, labels)


def places(kind: str, values: Any, labels: Sequence[str]) -> np.ndarray:
    exact = {label: at for at, label in enumerate(labels)}
    found: dict[int, Any] = {}
    for value in values:
        at = exact[str(value)] if str(value) in exact else place(kind, value, labels)
        if at in found:
            raise InputError(f"{found[at]!r} and {value!r} are both the {kind} {labels[at]!r}")
        found[at] = value
    return np.array(list(found), np.int32)


def checked_reward(value: Any, low: float, high: float) -> Any:
    number = value.item() if getattr(value, "shape", None) == () else value
    largest = float(np.finfo(float_type()).max)
    if not isinstance(number, numbers.Real | Decimal) or not (
        max(low, -largest) <= float(number) <= min(high, largest)
    ):
        raise InputError(f"reward must be a finite number in [{low:g}, {high:g}], got {value!r}")
    return np.array(number, float_type())


def logged_rounds(
    log: Log, actions: Sequence[str], contexts: Sequence[str], rng: np.random.Generator | None
) -> list[np.ndarray]:
    """An action, a context and a reward for each observation, shuffled if there is an `rng`."""
    if log.observations > _MOST_REPLAYED:
        raise InputError(
            f"a warm start takes up to {_MOST_REPLAYED:,} observations, got {log.observations:,}"
        )
    rows = log.rows
    columns = [
        places("action", log.action_labels, actions)[rows.actions],
        places("context", log.context_labels, contexts)[rows.contexts],
        rows.rewards.astype(float_type()),
    ]
    # Sorting first makes the shuffle independent of how the file was ordered or grouped.
    order = np.arange(len(rows.counts)) if rng is None else np.lexsort(columns)
    order = np.repeat(order, rows.counts[order])
    if rng is not None:
        rng.shuffle(order)
    return [column[order] for column in columns]
