"""From labels, rewards and logs, as people give them, to a policy's numbers."""

import numbers
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from .._core.pytree import float_type
from .._logs import Log, find_label, pull_towards_end
from .history import Rows

_MOST_REPLAYED = 50_000_000


def label_list(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, set | frozenset) or not hasattr(value, "__len__") or not len(value):
        raise InputError(f"{name} must be a list of labels, in the marginals' order, got {value!r}")
    return checks.labels(name, value, len(value)) or ()


def one_for_each(name: str, values: Any, size: int) -> list[Any]:
    is_list = np.iterable(values) and not isinstance(values, Mapping | Set | str)
    if not is_list or hasattr(values, "columns") or len(listed := list(values)) != size:
        raise InputError(
            f"{name} must be a list with one for each of the {size:,} decisions, got {values!r:.80}"
        )
    return listed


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


def action_index(value: Any, actions: Sequence[str]) -> int:
    return int(places("action", [value], actions)[0])


def places(kind: str, values: Any, labels: Sequence[str]) -> np.ndarray:
    exact = {label: at for at, label in enumerate(labels)}
    found: dict[int, Any] = {}
    for value in values:
        at = exact[str(value)] if str(value) in exact else find_label(kind, value, labels)
        if at in found:
            raise InputError(f"{found[at]!r} and {value!r} are both the {kind} {labels[at]!r}")
        found[at] = value
    return np.array(list(found), np.int32)


def checked_reward(value: Any, low: float, high: float) -> float:
    number = value.item() if getattr(value, "shape", None) == () else value
    largest = float(np.finfo(float_type()).max)
    if not isinstance(number, numbers.Real | Decimal) or not (
        max(low, -largest) <= float(number) <= min(high, largest)
    ):
        raise InputError(f"reward must be a finite number in [{low:g}, {high:g}], got {value!r}")
    return float(number)


def logged_rows(log: Log, actions: Sequence[str], contexts: Sequence[str]) -> Rows:
    """The log's rows, with its actions and contexts numbered as the campaign's are."""
    if log.observations > _MOST_REPLAYED:
        raise InputError(
            f"a warm start takes up to {_MOST_REPLAYED:,} observations, got {log.observations:,}"
        )
    is_contextless = len(contexts) == 1 and not log.context_columns
    context_labels = contexts if is_contextless else log.context_labels
    return Rows(
        places("action", log.action_labels, actions)[log.rows.actions],
        places("context", context_labels, contexts)[log.rows.contexts],
        log.rows.rewards,
        log.rows.counts,
    )


def grouped(rows: Rows) -> Rows:
    """Equal rows as one, in an order that does not depend on how the file was sorted or grouped."""
    order = np.lexsort(rows[:3])
    columns = [column[order] for column in rows[:3]]
    starts = np.flatnonzero(np.r_[True, np.any([np.diff(x) != 0 for x in columns], axis=0)])
    actions, contexts, rewards = (column[starts] for column in columns)
    return Rows(actions, contexts, rewards, np.add.reduceat(rows.counts[order], starts))


def standardised(rows: Rows, log: Log) -> Rows:
    """Whole observations with the adjusted means and precision, since a policy knows no strata."""
    adjusted, own = log._standardised, log.rows.actions
    means = np.bincount(own, adjusted.weights * rows.rewards) / adjusted.effective
    end, share = pull_towards_end(means, adjusted.means, rows.rewards.min(), rows.rewards.max())
    weights = np.tile(adjusted.weights, 2) * np.r_[1 - share[own], share[own]]
    cells = np.tile(rows.actions, 2), np.tile(rows.contexts, 2)
    both = grouped(Rows(*cells, np.r_[rows.rewards, end[own]], weights))
    # Rounding the running total keeps each action's count, and its successes, to within one.
    order = np.lexsort((both.contexts, both.rewards, both.actions))
    counts = np.diff(np.rint(np.cumsum(both.counts[order])), prepend=0).astype(np.int64)
    actions, contexts, rewards = (column[order][counts > 0] for column in both[:3])
    return Rows(actions, contexts, rewards, counts[counts > 0])


def rounds(rows: Rows, rng: np.random.Generator | None) -> list[np.ndarray]:
    """An action, a context and a reward for each observation, shuffled if there is an `rng`."""
    order = np.repeat(np.arange(len(rows.counts)), rows.counts)
    if rng is not None:
        rng.shuffle(order)
    return [rows.actions[order], rows.contexts[order], rows.rewards.astype(float_type())[order]]
