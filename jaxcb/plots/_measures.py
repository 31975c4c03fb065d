"""What a plot can show of a run, and whether the runs were measured against the same thing."""

import itertools
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.markers import CARETUPBASE

from .._core.errors import InputError, warn_caller
from .._engine import Result
from .._tables import margin, wilson


class Measure(NamedTuple):
    """What a plot draws on its y axis.

    Attributes:
        title: The axis's.
        mean, error: The summary's columns for the mean and its standard error.
        per_run: The attribute of a `Result` that it is the mean of.
        needs_stopping: If so, a run that reached the cap makes the mean a lower bound.
        is_share: Whether it is a share of the runs.
    """

    title: str
    mean: str
    error: str
    per_run: str
    needs_stopping: bool = False
    is_share: bool = False

    def margins(self, mean: Any, error: Any, units: Any) -> np.ndarray:
        """`[2, ...]`, how far a 95% interval reaches below the mean and above it."""
        if not self.is_share:
            return np.stack([margin(error, units)] * 2)
        # Student's has no width where no run errs. This is Wilson's, on as many independent runs
        # as would give that standard error.
        with np.errstate(all="ignore"):
            low, high = wilson(mean, np.where(error > 0, mean * (1 - mean) / error**2, units))
        return np.stack([mean - low, high - mean])


MEASURES = {
    "regret": Measure("Mean regret", "mean_regret", "standard_error", "regret"),
    "simple_regret": Measure(
        "Mean simple regret", "simple_regret", "simple_regret_error", "simple_regret"
    ),
    "chance_of_best": Measure(
        "Chance of ending on the best action",
        "chance_of_best",
        "chance_of_best_error",
        "ends_on_best",
        is_share=True,
    ),
    "stopping_time": Measure(
        "Mean stopping time", "rounds_played", "rounds_played_error", "stopping_time", True
    ),
    "error_rate": Measure("Error rate", "error_rate", "error_rate_error", "errors", True, True),
}
#: The measure that each of the adversary's objectives is.
MEASURE_OF = {
    "regret": "regret",
    "simple-regret": "simple_regret",
    "error": "error_rate",
    "stopping-time": "stopping_time",
}
CAPPED = "Lower bound: runs reached the cap"
# Optima come from float32 runs.
_TOLERANCE = 1e-6
_OPTIMUM_OF_LINE: weakref.WeakKeyDictionary[Line2D, "Yardstick"] = weakref.WeakKeyDictionary()


def mark_capped(ax: Axes, points: Sequence[tuple[float, float]]) -> Line2D:
    """Put an arrowhead on each mean that capped runs leave a lower bound."""
    x, y = zip(*points, strict=True)
    return ax.plot(x, y, ls="none", marker=CARETUPBASE, ms=10, c="0.25", label=CAPPED)[0]


def nothing_stops(y: str) -> InputError:
    return InputError(f"{y} needs a policy that may stop, and none of these has a should_stop")


class Yardstick(NamedTuple):
    """What a regret was measured against, and what is known of the environment behind it.

    Attributes:
        optimum: Averaged over the instances, as the plots' regrets are. NaN if it moves.
        means: The actions', sorted.
        system: Equal for environments that may be one system, such as their network's edges.
        actions: Their labels.
    """

    optimum: float
    means: tuple[float, ...]
    system: Hashable | None
    actions: tuple[str, ...] | None

    @classmethod
    def of(cls, result: Result) -> Self:
        if result.optimum is None:
            return cls(np.nan, (), None, None)
        optimum = float(np.mean(result.optimum, dtype=np.float64))
        gaps = result.gaps.reshape(-1, result.gaps.shape[-1]).mean(0, dtype=np.float64)
        return cls(optimum, tuple(np.sort(optimum - gaps)), result.edges, result.action_labels)

    def flatters(self, other: Self) -> bool:
        """Whether it is lower, and of the same problem with other actions or another `optimum`."""
        if not self.optimum < other.optimum - _TOLERANCE * abs(other.optimum):
            return False
        if self.system is not None and self.system == other.system:
            return self.actions != other.actions or self._is_part_of(other)
        return bool(self.means) and self._is_part_of(other)

    def _is_part_of(self, other: Self) -> bool:
        own, others = np.array(self.means), np.array([*other.means, np.inf])
        slack = 4 * _TOLERANCE * np.abs([other.optimum, *other.means]).max()
        return bool((others[np.searchsorted(others, own - slack)] <= own + slack).all())


def warn_if_optima_differ(
    named: Iterable[tuple[str, Yardstick]], advice: str = "give simulate optimum="
) -> bool:
    """Different environments have different optima as a matter of course, and pass."""
    known = {each: name for name, each in reversed(list(named)) if np.isfinite(each.optimum)}
    ordered = sorted(known, key=lambda each: each.optimum)
    for low, high in itertools.product(ordered, reversed(ordered)):
        if low.flatters(high):
            warn_caller(
                f"this plot compares regrets against different optima, {low.optimum:.7g} for "
                f"{known[low]} and {high.optimum:.7g} for {known[high]}, which flatters the first: "
                f"{advice} to measure both against one",
                UserWarning,
            )
            return True
    return False


def compare_lines(ax: Axes, new: Mapping[Line2D, Result]) -> None:
    """Warn if these lines, and those of earlier calls on the axes, have different optima."""
    _OPTIMUM_OF_LINE.update({line: Yardstick.of(result) for line, result in new.items()})
    lines = [line for line in ax.get_lines() if line in _OPTIMUM_OF_LINE]
    warn_if_optima_differ((str(line.get_label()), _OPTIMUM_OF_LINE[line]) for line in lines)
