"""The rounds at which a run's regret is read."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from . import checks
from .errors import InputError

#: A number of evenly spaced rounds, the rounds themselves, or ten to each power of ten.
CurvePoints = int | Sequence[int] | np.ndarray | Literal["log"]
_PER_DECADE = 10


def checked_points(points: CurvePoints, longest: int = checks.MAX_HORIZON) -> int | list[int] | str:
    """`points` as JSON holds it, for runs whose longest horizon is given."""
    if isinstance(points, str):
        if points != "log":
            raise InputError(
                f'curve_points must be a count, a list of rounds or "log", got {points!r}'
            )
        return points
    if not checks.shape_of(points):
        return checks.whole_number("curve_points", points)
    rounds = {checks.whole_number("each of curve_points", each) for each in points}  # type: ignore[union-attr]
    if (last := max(rounds, default=0)) > longest:
        raise InputError(f"curve_points lists round {last:,}, past the horizon of {longest:,}")
    return sorted(rounds)


def curve_rounds(points: int | list[int] | str, horizon: int) -> np.ndarray:
    """The rounds that checked `points` stand for. The last is always the horizon."""
    if isinstance(points, int):
        count = min(horizon, points)
        return -(-np.arange(1, count + 1) * horizon // count)
    steps = np.arange(_PER_DECADE * len(str(horizon)))
    rounds = np.array(np.rint(10 ** (steps / _PER_DECADE)) if points == "log" else points, np.int64)
    return np.union1d(rounds[rounds < horizon], [horizon])


def count_rounds(points: int | list[int] | str, horizon: int) -> int:
    """The length of `curve_rounds`, which may be too great to hold."""
    return min(horizon, points) if isinstance(points, int) else len(curve_rounds(points, horizon))
