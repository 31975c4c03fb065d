"""How training went, and what it gained."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._core.errors import InputError
from .._tables import by_policy, margin, pooled_margin, units_of
from ..training import Trained
from ._style import add_legend, draw_series, label_axes, new_figure, rounded, shortened, show_zero


def plot_training(trained: Trained) -> Figure:
    """The regret of the policies along the way, and the regret curves before and after.

    Bands are 95% confidence intervals.

    Args:
        trained: What `training.train` or `training.harden` returned.
    """
    if not isinstance(trained, Trained):
        raise InputError(f"trained must be what train or harden returned, got {trained!r:.80}")
    figure, (progress, curves) = new_figure(columns=2, panel=(5.4, 4.0))
    curves.sharey(progress)
    history, is_worst = trained.history, not trained.result.instances.shape
    chosen = history[history["chosen"]]
    instances = trained.result.instances.size if trained.held_out else 1
    margins = margin(history["standard_error"], units_of(instances, len(trained.result.runs)))
    draw_series(progress, history["step"], history["regret"], margins, "")
    progress.plot(chosen["step"], chosen["regret"], "k*", markersize=12)
    progress.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    label_axes(progress, "Step", "Worst regret in the pool" if is_worst else "Mean regret")
    progress.set_title("The candidates, with the chosen one starred")

    for label, result in (("before", trained.initial_result), ("after", trained.result)):
        ((_, runs),) = by_policy(result, result.curve)
        if not trained.held_out:
            # The environments are then no sample of others, and only the runs vary.
            runs = runs.mean(0, np.float64, keepdims=True)
        draw_series(
            curves, result.rounds, runs.mean((0, 1), np.float64), pooled_margin(runs), label
        )
    label_axes(curves, "Round", "Mean regret")
    add_legend(curves)
    plural = "s" * (trained.result.instances.size > 1)
    where = f"the {'held-out' if trained.held_out else 'training'} environment{plural}"
    curves.set_title(f"Fresh runs on {'the worst found for each' if is_worst else where}")
    show_zero(curves)
    name = shortened(rounded(trained.result.policies.item()), 70)
    figure.suptitle(f"{name}, horizon {trained.result.horizon:,}", parse_math=False)
    return figure
