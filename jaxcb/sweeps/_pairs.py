"""Setting the cells of one problem against each other, on the draws that they share."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import names
from .._engine import estimate
from .._tables import margin
from ._latex import Entry, booktabs


class Problem(NamedTuple):
    """What the policies of one column of a table have in common."""

    environment: str
    horizon: int
    settings: tuple[tuple[str, Any], ...]


#: By problem and policy, the independent units of a measure: runs, or else instances' means.
Units = Mapping[Problem, Mapping[str, np.ndarray]]


def problems_of(cells: Sequence[dict[str, Any]], settings: Iterable[str]) -> list[Problem]:
    """Each cell's. A setting that only goes with one policy or another is part of that policy."""

    def varies(key: str) -> bool:
        values = collections.defaultdict(set)
        for cell in cells:
            # Regrets against different optima are never rivals.
            policy = None if key == "optimum" else cell["policy"]
            values[cell["environment"], cell["horizon"], policy].add(cell["axes"].get(key))
        return any(len(each) > 1 for each in values.values())

    keys = [*filter(varies, settings)]
    return [
        Problem(x["environment"], x["horizon"], tuple((key, x["axes"].get(key)) for key in keys))
        for x in cells
    ]


def difference(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    mean, error = map(float, estimate(first - second))
    half = float(margin(error, len(first)))
    return {"difference": mean, "standard_error": error, "low": mean - half, "high": mean + half}


def latex_table(units: Units, y: str, transpose: bool) -> str:
    sign = -1 if y == "chance_of_best" else 1
    has_horizons = len({problem.horizon for problem in units}) > 1
    entries: dict[tuple[str, tuple[str, ...]], Entry] = {}
    for problem, policies in units.items():
        known = [each for each in policies.values() if not np.isnan(each).any()]
        best = min(known, key=lambda each: sign * each.mean(), default=None)
        details = [f"T={problem.horizon:,}"] * has_horizons
        details += [f"{key}={names.spell_value(value)}" for key, value in problem.settings]
        heading = (problem.environment, ", ".join(details)) if details else (problem.environment,)
        for policy, own in policies.items():
            is_bold = False
            if best is not None:
                gap = difference(sign * own, sign * best)
                is_bold = gap["difference"] == 0 or gap["low"] <= 0
            place = (", ".join(heading), (policy,)) if transpose else (policy, heading)
            mean, error = estimate(own)
            entries[place] = Entry(mean, error, is_bold)
    rows, columns = ([*dict.fromkeys(each)] for each in zip(*entries, strict=True))
    note = (
        f"Mean {y.replace('_', ' ')} and its standard error. Bold: the best, and any that a "
        "paired 95% interval does not tell from it."
    )
    return booktabs("Environment" if transpose else "Policy", rows, columns, entries, note)
