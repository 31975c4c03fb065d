"""How runs end: how good the action is that a policy ends on, and when it stops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._core.errors import InputError, unknown_name
from .._engine import Result
from .._tables import by_policy, pooled_error, units_of
from ._measures import MEASURES, Yardstick, mark_capped, nothing_stops, warn_if_optima_differ
from ._regret import labelled_results, series_name
from ._style import add_legend, current_axes, draw_series, label_axes, show_zero

_ENDINGS = [name for name in MEASURES if name != "regret"]


def plot_simple_regret(
    results: Result | Sequence[Result] | Mapping[str, Result | Sequence[Result]],
    *,
    y: str = "simple_regret",
    ax: Axes | None = None,
) -> Axes:
    """Draw each policy's simple regret against the horizon, with 95% confidence intervals.

    Results of one policy, or under one label, are joined by a line. If all have one horizon, the
    policies stand side by side. It warns if results with one horizon have different optima.

    Args:
        results: One result, several, or a mapping from labels to either.
        y: `"simple_regret"`, or `"chance_of_best"` for the share of runs that end on a best action.
            `"stopping_time"` and `"error_rate"` draw the policies that may stop, and mark a mean
            as a lower bound if any of its runs reached the cap.
        ax: The axes to draw on. By default pyplot's current ones.
    """
    if y not in _ENDINGS:
        raise unknown_name("y", y, _ENDINGS)
    labelled, measure = labelled_results(results, several_to_a_label=True), MEASURES[y]
    if measure.needs_stopping:
        labelled = [(label, result) for label, result in labelled if result.stopped_at is not None]
        if not labelled:
            raise nothing_stops(y)
    series: dict[str, dict[int, Any]] = {}
    optima: dict[int, list[tuple[str, Yardstick]]] = {}
    for label, result in labelled:
        shares = by_policy(result, getattr(result, measure.per_run))
        for (name, values), (_, stopped) in zip(
            shares, by_policy(result, result.stopped), strict=True
        ):
            points = series.setdefault(name := series_name(label, name, result), {})
            if result.horizon in points:
                raise InputError(
                    f"{name} has two results at horizon {result.horizon}: give them labels"
                )
            units = units_of(*values.shape)
            points[result.horizon] = values.mean(), pooled_error(values), units, stopped.all()
            if not measure.needs_stopping:
                optima.setdefault(result.horizon, []).append((name, Yardstick.of(result)))
    for named in optima.values():
        if warn_if_optima_differ(named):
            break
    ax = current_axes(ax)
    is_one_horizon = len({result.horizon for _, result in labelled}) == 1
    capped: list[tuple[float, float]] = []
    for place, (name, points) in enumerate(series.items()):
        horizons = sorted(points)
        means, errors, units, are_known = np.array([points[each] for each in horizons]).T
        margins = measure.margins(means, errors, units)
        at = [place] if is_one_horizon else horizons
        line = draw_series(ax, at, means, margins, name)
        if measure.needs_stopping:
            capped += [
                (x, mean)
                for x, mean, is_known in zip(at, means, are_known, strict=True)
                if not is_known
            ]
        if len(horizons) == 1:
            ax.errorbar(at, means, margins, fmt="none", color=line.get_color(), capsize=4)
    if capped:
        mark_capped(ax, capped)
    label_axes(ax, f"At horizon {horizons[0]:,}" if is_one_horizon else "Horizon", measure.title)
    if is_one_horizon:
        ax.set(xticks=[], xlim=(-0.5, len(series) - 0.5))
    show_zero(ax)
    add_legend(ax)
    return ax
