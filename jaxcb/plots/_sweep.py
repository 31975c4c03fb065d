"""A sweep's regret against the round, the horizon or an axis of its grid."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core import names
from .._core.errors import InputError, unknown_name
from .._tables import units_of
from ._measures import (
    CAPPED,
    MEASURES,
    Measure,
    Yardstick,
    mark_capped,
    nothing_stops,
    warn_if_optima_differ,
)
from ._style import add_legend, draw_series, label_axes, new_figure, series_style, show_zero
from ._typesetting import Math

if TYPE_CHECKING:
    import pandas as pd

    from ..sweeps import Results

_MOST_PANELS, _MOST_SERIES = 48, 40
_MOST_COLUMNS = 5
_PANEL_INCHES = 5.2, 3.8
_CHARACTERS_PER_PANEL = 56
# Positive values that span this factor get a logarithmic axis.
_LOGARITHMIC_SPAN = 50


def plot_sweep(
    results: "Results",
    *,
    x: str | None = None,
    environments: Sequence[str] | None = None,
    policies: Sequence[str] | None = None,
    horizons: Sequence[int] | None = None,
    mathtext: bool = False,
    y: str = "regret",
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    log: bool | str = False,
) -> Figure:
    """Draw a sweep: a panel for each environment, and a line with a 95% band for each policy.

    Args:
        results: What `jaxcb.compare`, `jaxcb.sweeps.run` or `jaxcb.sweeps.load` gave.
        x: `"round"`, `"horizon"` or the column of an axis. By default the horizon if there are
            three or more, and otherwise the round.
        environments: Draw only these. A name without options stands for all that start with it.
        policies: Likewise.
        horizons: Draw only these.
        mathtext: Set `$...$` in the spec's labels as maths. Otherwise they are drawn as typed.
        y: `"regret"`, `"simple_regret"`, `"chance_of_best"`, `"stopping_time"` or `"error_rate"`.
            All but the first are known only at the horizon, so by default they go against it, or
            with one horizon against the first axis. The last two draw the policies that may stop,
            and mark a cell as a lower bound if any of its runs reached the cap.
        ax: Your own axes to draw on, one for each panel. The legend then goes in the first.
        log: Which scales are logarithmic: `"x"`, `"y"`, or `"xy"` or True for both.

    Example:
        ```python
        results = jaxcb.compare(["ucb", "c-ucb"], "asia", horizon=500, runs=64, curve_points="log")
        jaxcb.plots.plot_sweep(results, log="xy").savefig("regret.png")
        ```
    """
    if not hasattr(results, "curves"):
        raise InputError(f"results must come from jaxcb.compare or a sweep, got {results!r}")
    wanted: dict[str, Any] = {"environment": environments, "policy": policies, "horizon": horizons}
    if y not in MEASURES:
        raise unknown_name("y", y, MEASURES)
    if (scales := "xy" if log is True else log or "") not in ("", "x", "y", "xy"):
        raise unknown_name("log", log, ["x", "y", "xy"])
    cells = results.summary().assign(_optimum=results.optima())
    cells["_units"] = units_of(cells["instances"], cells["runs"])
    table, axes = _chosen(cells, wanted), results.axes
    if table.empty:
        raise InputError(f"{results.folder} has no finished cell to draw")
    if MEASURES[y].needs_stopping:
        if "share_capped" not in table or table["share_capped"].isna().all():
            raise nothing_stops(y)
        table = table[table["share_capped"].notna()]
    if x is None:
        x = _default_x(table, y, axes)
    if x == "round" and y != "regret":
        raise InputError(f"{y} is known only at the horizon, so x must be horizon or an axis")
    if x not in ("round", "horizon", *axes):
        raise unknown_name("x", x, ["round", "horizon", *axes])
    if x != "round" and table[x].isna().all():
        raise InputError(f"none of the cells to draw has a value of {x}")
    table = _with_panels_and_series(table, x, axes)
    _require_few(table)
    if not MEASURES[y].needs_stopping:
        _compare_optima(table, x, results._labels)
    if x == "round":
        curves = results.curves()
        # The cells come in the summary's order, and each one's curve ends at its horizon.
        number = (curves["round"] == curves["horizon"]).shift(fill_value=False).cumsum()
        curves["_units"] = cells["_units"].to_numpy()[number]
        table = _with_panels_and_series(_chosen(curves, wanted), x, axes)
    panels = list(table.groupby("_panel", sort=False))
    columns = _columns(table)
    if ax is None:
        figure, places = new_figure(columns, math.ceil(len(panels) / columns), _PANEL_INCHES)
        for spare in places[len(panels) :]:
            spare.remove()
    else:
        figure, places = _given_axes(ax, len(panels))
    labels = list(dict.fromkeys(table["_series"]))
    lines: dict[str, Any] = {}
    for place, (title, rows) in zip(places, panels, strict=False):
        lines |= _draw_panel(place, rows, x, MEASURES[y], labels, scales)
        shown = _shown(str(title), mathtext)
        place.set_title(shown, parse_math=isinstance(shown, Math), usetex=False, fontsize="medium")
    for label, line in lines.items():
        # Setting an equal text would leave the plain label in place.
        line.set_label(None)
        line.set_label(_shown(label, mathtext))
    if CAPPED in lines:
        labels.append(CAPPED)
    if ax is None:
        _add_legend(figure, [lines[label] for label in labels], columns)
    else:
        add_legend(places[0], [lines[label] for label in labels])
    return figure


def _given_axes(given: Any, panels: int) -> tuple[Figure, list[Axes]]:
    places = list(np.ravel(np.array(given, object)))
    if not all(isinstance(each, Axes) for each in places):
        raise InputError(f"ax must be matplotlib axes, or a list of them, got {given!r:.80}")
    if len(places) < panels:
        raise InputError(
            f"this plot has {panels} panels, and ax has {len(places)}: give more axes, or choose "
            "some environments or horizons"
        )
    return places[0].get_figure(root=True), places


def _default_x(table: "pd.DataFrame", y: str, axes: dict[str, Any]) -> str:
    horizons = table.groupby("environment")["horizon"].nunique().max()
    if y == "regret":
        return "horizon" if horizons > 2 else "round"
    varying = [key for key in axes if horizons == 1 and table[key].nunique() > 1]
    return varying[0] if varying else "horizon"


def _compare_optima(table: "pd.DataFrame", x: str, labels: dict[str, list[str]]) -> None:
    """Along a numeric axis the problem itself changes, so only cells at one place are compared."""
    if x == "round" or not any(isinstance(value, str) for value in table[x]):
        groups = table.groupby(["_panel"] + [x] * (x != "round"), dropna=False)
    else:
        groups = table.groupby("_panel")
    for _, rows in groups:
        named = []
        for series, env, optimum in rows[["_series", "environment", "_optimum"]].to_numpy():
            # An option that leaves the actions as they are makes another problem.
            alike = [
                name for name in set(rows["environment"]) if labels.get(name) == labels.get(env)
            ]
            system = "panel" if len(alike) == 1 else env
            yardstick = Yardstick(optimum, (), system, tuple(labels.get(env, ())))
            named.append((f"{series} on {env}", yardstick))
        if warn_if_optima_differ(named, "set optimum in the spec"):
            return


def _columns(table: "pd.DataFrame") -> int:
    """A row for each environment if that fills a grid, and otherwise about a square."""
    count = table["_panel"].nunique()
    by_environment = set(table.groupby("environment")["_panel"].nunique())
    if len(by_environment) == 1 and 1 < (each := by_environment.pop()) <= _MOST_COLUMNS:
        return each
    return count if count <= 3 else math.ceil(math.sqrt(count))


def _chosen(table: "pd.DataFrame", wanted: dict[str, Any]) -> "pd.DataFrame":
    keep = np.ones(len(table), bool)
    for column, given in wanted.items():
        if given is not None:
            known, matches = list(dict.fromkeys(table[column])), []
            for name in [given] if isinstance(given, str | int | np.integer) else given:
                found = [k for k in known if k == name or str(k).startswith(f"{name}:")]
                if not found:
                    raise unknown_name(column, name, known)
                matches += found
            keep &= table[column].isin(matches)
    return table[keep]


def _require_few(table: "pd.DataFrame") -> None:
    series = table.groupby("_panel")["_series"].nunique()
    if len(series) > _MOST_PANELS or series.max() > _MOST_SERIES:
        raise InputError(
            f"a plot takes up to {_MOST_PANELS} panels of {_MOST_SERIES} lines, and this needs "
            f"{len(series):,} of {series.max():,}: put an axis on x, or choose some environments, "
            "policies or horizons"
        )


def _with_panels_and_series(table: "pd.DataFrame", x: str, axes: dict[str, Any]) -> "pd.DataFrame":
    """Name each row's panel and line by all that tells it from the others, apart from `x`."""
    parts = {owner: table[owner] for owner in ("environment", "policy")}
    if x in axes and axes[x]["of"] in parts:
        owner = axes[x]["of"]
        option = re.compile(rf"(?<=[:,]){re.escape(axes[x]['key'])}=(\[.*?\]+|[^,]*),?")
        bare = parts[owner].map(lambda name: option.sub("", name).rstrip(",:"))
        parts[owner] = bare.where(table[x].notna(), parts[owner])
    panel, series = parts["environment"], parts["policy"]
    if x != "horizon":
        panel = panel + ", horizon " + table["horizon"].astype(str)
    for key, axis in axes.items():
        if axis["of"] == "setting" and key != x:
            note = table[key].map(names.spell_value).replace("nan", "none")
            varies = note.groupby(series).transform("nunique") > 1
            series = series.where(~varies, series + f", {key}=" + note)
    if x in axes:
        # A cell with no value has no place on the line of those with one, so it gets its own.
        is_unset = table[x].isna()
        is_apart = is_unset & ~is_unset.groupby([panel, series]).transform("all")
        series = series.where(~is_apart, series + f", {x} not set")
    return table.assign(_panel=panel, _series=series)


def _draw_panel(
    ax: Axes, rows: "pd.DataFrame", x: str, y: Measure, labels: list[str], scales: str
) -> dict[str, Any]:
    values = list(dict.fromkeys(rows[x].dropna())) or [""]
    is_numeric = all(np.asarray(value).dtype.kind in "iuf" for value in values)
    places = dict(zip(values, values if is_numeric else range(len(values)), strict=True))
    lines = {}
    capped: list[tuple[float, float]] = []
    for label, own in rows.groupby("_series", sort=False):
        at = own[x].map(places).to_numpy(float)
        order = np.argsort(at)[: np.isfinite(at).sum()]
        if not len(order):
            # A cell that is not on this axis is the same all along it.
            at, own = np.array([min(places.values()), max(places.values())]), own.iloc[[0, 0]]
            order = np.arange(2)
        mean, error = (own[key].to_numpy()[order] for key in (y.mean, y.error))
        margins = y.margins(mean, error, own["_units"].to_numpy()[order])
        lines[label] = draw_series(ax, at[order], mean, margins, label)
        # The panels share a legend, and may not have the same lines.
        style = series_style(labels.index(label))
        lines[label].set(**style)
        ax.collections[-1].set_color(style["color"])
        if len(order) == 1:
            ax.errorbar(at[order], mean, margins, fmt="none", color=style["color"], capsize=4)
        if y.needs_stopping:
            is_capped = own["share_capped"].to_numpy()[order] > 0
            capped += zip(at[order][is_capped], mean[is_capped], strict=True)
    if capped:
        lines[CAPPED] = mark_capped(ax, capped)
    if "x" in scales and not (is_numeric and min(values) > 0):
        raise InputError(f"a logarithmic x needs positive numbers, and {x} is {values}")
    if not is_numeric:
        ax.set_xticks(range(len(values)), map(names.spell_value, values), parse_math=False)
    elif "x" in scales or (x != "round" and 0 < min(values) <= max(values) / _LOGARITHMIC_SPAN):
        ax.set_xscale("log")
    label_axes(ax, x.capitalize() if x in ("round", "horizon") else x, y.title)
    if "y" in scales:
        ax.set_yscale("log")
    else:
        show_zero(ax)
    return lines


def _add_legend(figure: Figure, lines: list[Any], columns: int) -> None:
    """Put the legend under the panels, and make the figure taller by as much as it takes."""
    rows = [text for line in lines for text in line.get_label().splitlines()]
    across = max(1, min(len(lines), columns * _CHARACTERS_PER_PANEL // (max(map(len, rows)) + 10)))
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(rows) / across))
    add_legend(figure, lines, loc="outside lower center", ncols=across)


def _shown(text: str, mathtext: bool) -> str:
    """The text wrapped to a panel's width, or as maths, which a line break would split."""
    if mathtext and "$" in text:
        return Math(text)
    return textwrap.fill(text, _CHARACTERS_PER_PANEL - 6, break_on_hyphens=False) or text
