"""The two panels of the paper's Figure 2."""

import numpy as np
from matplotlib.figure import Figure

from .._paper import CURVES, PANELS
from .._tables import margin
from ._style import add_legend, draw_series, label_axes, new_figure


def draw_figure2(table: dict[str, np.ndarray]) -> Figure:
    figure, panels = new_figure(columns=2, panel=(5.0, 4.0))
    for ax, (name, (title, _)) in zip(panels, PANELS.items(), strict=True):
        for policy, label in CURVES.items():
            rows = (table["environment"] == name) & (table["policy"] == policy)
            x, mean, error = (
                table[key][rows] for key in ("horizon", "mean_regret", "standard_error")
            )
            draw_series(ax, x, mean, margin(error, table["runs"][rows]), label)
        label_axes(ax, "Horizon T", "Mean regret")
        ax.set(title=f"{title}, 20 actions", ylim=(0, None))
    add_legend(figure, panels[0].get_lines(), loc="outside lower center", ncols=3)
    return figure
