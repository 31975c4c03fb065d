"""The look that all plots share: series differ in colour, dashes and marker at once."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .._core.errors import InputError, unknown_name
from .._core.files import PathLike, atomic_write, checked_path
from ._typesetting import TRUETYPE, Math, TrueTypeFigure

# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "h")
_MOST_MARKERS = 12
_SERIES = "jaxcb-series"


def series_style(number: int) -> dict[str, Any]:
    """The cycles have coprime lengths, so that a style recurs only after 462 series."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 4.5,
        "markerfacecolor": "white",
        "linewidth": 1.5,
    }


def draw_series(ax: Axes, x: Any, mean: Any, margin: Any, label: str) -> Line2D:
    """A line, in the next unused style, with a band of one `margin`, or a row for each side."""
    number = len(_series(ax))
    mean, margin = np.asarray(mean, float), np.asarray(margin, float)
    every = max(1, -(-len(mean) // _MOST_MARKERS))
    # Staggered markers keep lines that coincide apart.
    markers = (2 * number % every, every)
    style = series_style(number)
    (line,) = ax.plot(x, mean, label=label, markevery=markers, gid=f"{_SERIES}-{number}", **style)
    below, above = np.broadcast_to(margin, (2, len(mean)))
    ax.fill_between(x, mean - below, mean + above, color=style["color"], alpha=0.2, linewidth=0)
    return line


def _series(ax: Axes) -> list[Line2D]:
    return [line for line in ax.get_lines() if (line.get_gid() or "").startswith(_SERIES)]


def add_legend(owner: Any, lines: Sequence[Line2D] | None = None, **options: Any) -> None:
    """A legend, on axes or a figure, whose labels are drawn as typed (`$5`, `_x`) unless `Math`."""
    if lines is None:
        labelled = owner.get_legend_handles_labels()[0]
        lines = list(dict.fromkeys([*_series(owner), *labelled]))
    legend = owner.legend(lines, ["x"] * len(lines), frameon=False, handlelength=3.2, **options)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        label = line.get_label()
        text.set(text=label, parse_math=isinstance(label, Math), usetex=False)


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(True, color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)


def show_zero(ax: Axes) -> None:
    """Start the y axis at zero, unless a mean is below it: moving means can pass `optimum=`."""
    is_below = any((np.asarray(line.get_ydata()) < 0).any() for line in _series(ax))
    if is_below:
        ax.set_ylim(top=max(0, ax.get_ylim()[1]))
    else:
        ax.set_ylim(bottom=0)


def rounded(text: str) -> str:
    """A name with its long numbers cut to three digits."""
    return re.sub(r"\d+\.\d{4,}(e-?\d+)?", lambda number: f"{float(number[0]):.3g}", text)


def shortened(label: str, most: int) -> str:
    """A label on one line, with its middle cut if it is long."""
    text = "".join(each if each.isprintable() else " " for each in label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def current_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def new_figure(
    columns: int = 1, rows: int = 1, panel: tuple[float, float] = (6.4, 4.2)
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, made without pyplot so that no window or back end is involved."""
    figure = TrueTypeFigure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def save_figure(figure: Figure, path: PathLike, **options: Any) -> None:
    """Write any figure atomically. A PDF embeds TrueType fonts, not Type 3.

    Args:
        figure: The figure, such as `plot_regret(results).figure`.
        path: Its suffix names the format. With none, it is a PNG.
        **options: Further arguments of matplotlib's `savefig`.
    """
    if not isinstance(figure, Figure):
        raise InputError(f"figure must be a matplotlib Figure, such as ax.figure, got {figure!r}")
    kind = checked_path(path).suffix[1:].lower() or "png"
    if kind not in (known := figure.canvas.get_supported_filetypes()):
        raise unknown_name("format", kind, known)
    options.setdefault("format", kind)
    options.setdefault("dpi", 130)
    with matplotlib.rc_context(TRUETYPE), atomic_write(path) as file:
        figure.savefig(file, **options)
