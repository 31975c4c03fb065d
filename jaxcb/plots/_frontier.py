"""The measured trade-off between benign and worst-case regret."""

import re
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .._core.errors import InputError
from .._tables import margin
from ..adversary import Frontier
from ._style import add_legend, current_axes, label_axes, rounded, series_style

# Each point is measured on at least so many.
_MANY_RUNS = 512


def plot_frontier(measured: Frontier, *, ax: Axes | None = None) -> Axes:
    """Draw worst benign regret against worst regret overall, with 95% intervals.

    The settings of one policy are joined, and those at the ends of the curve are written on it.

    Args:
        measured: What `jaxcb.adversary.frontier` returned.
        ax: The axes to draw on. By default pyplot's current ones. The legend goes to their right.
    """
    if not isinstance(measured, Frontier):
        raise InputError(
            f"measured must be what adversary.frontier returns, got {type(measured).__name__}"
        )
    ax = current_axes(ax)
    lines = []
    for number, (_, rows) in enumerate(measured.table.groupby("curve")):
        style: dict[str, Any] = series_style(number) | {"markersize": 7}
        label, settings = _curve_names(list(rows.policy))
        if len(rows) == 1:
            style |= {"linestyle": "none", "markerfacecolor": style["color"]}
        lines += ax.plot(rows.benign, rows.overall, label=label, **style)
        errors = [margin(rows[f"{each}_error"], _MANY_RUNS) for each in ("overall", "benign")]
        ax.errorbar(
            rows.benign,
            rows.overall,
            errors[0],
            errors[1],
            fmt="none",
            ecolor=style["color"],
            lw=0.8,
        )
        for end in (0, -1) if len(rows) > 1 else ():
            side = 1 if rows.benign.iloc[end] > rows.benign.mean() * 1.01 else -1
            ax.annotate(
                settings[end],
                (rows.benign.iloc[end], rows.overall.iloc[end]),
                xytext=(7 * side, -3),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                color=style["color"],
                size=8,
                parse_math=False,
            )
    ax.set(xscale="log", yscale="log")
    ax.margins(0.08)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    label_axes(
        ax,
        "Worst benign regret per round found\n(a lower bound on the true worst case)",
        "Worst regret per round found\n(a lower bound on the true worst case)",
    )
    size, actions, contexts = measured.pool.marginals.shape
    ax.set_title(f"A={actions}, Z={contexts}, T={measured.horizon}: a pool of {size} environments")
    add_legend(ax, lines, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=9)
    return ax


def _curve_names(names: list[str]) -> tuple[str, list[str]]:
    """A curve's label, and what tells its points apart. A default setting has no option to show."""
    if len(names) == 1:
        return names[0], [""]
    parts = [re.split(r":(?=\w+=)", name, maxsplit=1) for name in names]
    options = [re.split(r",(?=\w+=)", rest[0]) if rest else [] for _, *rest in parts]
    shared = [option for option in options[0] if all(option in each for each in options)]
    own = [[option for option in each if option not in shared] for each in options]
    if len(keys := {option.partition("=")[0] for each in own for option in each}) == 1:
        shared += keys
        own = [[option.partition("=")[2] for option in each] for each in own]
    label = f"{parts[0][0]}:{','.join(shared)}".removesuffix(":")
    return label, [rounded(",".join(each)) or "default" for each in own]
