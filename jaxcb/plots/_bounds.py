"""A theorem's bound, drawn over a plot of regret."""

import numpy as np
from matplotlib.axes import Axes

from .._core.errors import InputError
from ..bounds import Bound
from ._style import COLOURS, add_legend, current_axes

_BOUND = "jaxcb-bound"


def plot_bound(bound: Bound, *, ax: Axes | None = None) -> Axes:
    """Draw a bound against the horizon, flagged where it says nothing.

    It is solid where it is informative, dotted where it exceeds the horizon, and crossed where
    the theorem does not apply. Bounds lie far above the regret, so a log scale suits them.

    Args:
        bound: A result of one of the functions in `jaxcb.bounds`.
        ax: The axes to draw on. By default pyplot's current ones.
    """
    if not isinstance(bound, Bound):
        raise InputError(f"bound must come from a function in jaxcb.bounds, got {bound!r}")
    ax = current_axes(ax)
    order = np.argsort(np.ravel(bound.horizon))
    horizon, value, applies, vacuous = (
        np.ravel(each)[order] for each in (bound.horizon, bound.value, bound.applies, bound.vacuous)
    )
    number = len(
        {gid for line in ax.get_lines() if (gid := line.get_gid() or "").startswith(_BOUND)}
    )
    for shown, note, dashes, marker in (
        (applies & ~vacuous, "", "-", ""),
        (applies & vacuous, ": exceeds T, so says nothing", ":", ""),
        (~applies, ": does not apply", ":", "x"),
    ):
        if shown.any():
            is_lone = not (shown[1:] & shown[:-1]).any()
            ax.plot(
                horizon,
                np.where(shown, value, np.nan),
                label=bound.name + note,
                gid=f"{_BOUND}-{number}",
                # From the far end of the palette, which the series reach last.
                color=COLOURS[-1 - number % len(COLOURS)],
                linestyle=dashes,
                linewidth=1.2,
                marker=marker or ("_" if is_lone else ""),
                markersize=4 if marker else 10,
                markevery=None if is_lone else max(1, shown.sum() // 8),
            )
    add_legend(ax)
    return ax
