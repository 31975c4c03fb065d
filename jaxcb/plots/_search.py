"""The picture that explains what a search found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .._core.contracts import Policy
from .._core.errors import InputError
from .._engine import Result
from ..adversary import Found
from ..environments._linear_sem import LinearSEM
from ..environments._tabular import benign_gap
from ._measures import MEASURE_OF, MEASURES
from ._regret import plot_regret
from ._simple_regret import plot_simple_regret
from ._style import COLOURS, add_legend, draw_series, label_axes, shortened
from ._typesetting import TrueTypeFigure

_MOST_TICKS = 24
_MOST_CELLS_WRITTEN = (24, 5)
_MOST_NODES_WRITTEN = 8
_LONGEST_LABEL = 22
_TABLES = (
    ("Marginals P(z | a)", "marginals", "Blues"),
    ("Marginals as told", "told_marginals", "Blues"),
    ("Means E[Y | a, z]", "means", "Greens"),
)


def plot_search(found: Found, *, compare: Sequence[Policy | str] | None = None) -> Figure:
    """Draw the tables or weights, the best and the played actions, the objective and the history.

    Args:
        found: What `jaxcb.adversary.search` returned.
        compare: Policies to simulate on the same draws, to draw beside it. By default UCB, unless
            the objective needs a policy that stops.
    """
    if not isinstance(found, Found):
        raise InputError(f"found must be what adversary.search returns, got {type(found).__name__}")
    env = found.environment
    # A user's own environment may have neither table.
    tables = [
        (title, np.asarray(table), colours)
        for title, name, colours in _TABLES
        if (table := getattr(env, name, None)) is not None and np.ndim(table) == 2
    ]
    means = np.asarray(env.action_means())

    figure = TrueTypeFigure(figsize=(12.8, 8.8), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=(1.25, 1))
    upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    if isinstance(env, LinearSEM):
        halves = upper.add_gridspec(1, 2, width_ratios=(1.25, 1))
        for_weights, upper = upper.add_subfigure(halves[0]), upper.add_subfigure(halves[1])
        _draw_weights(for_weights.subplots(1, 2, sharey=True), env)
    *table_axes, for_means, for_plays = upper.subplots(1, len(tables) + 2, sharey=True)
    for ax, (title, table, colours) in zip(table_axes, tables, strict=True):
        _draw_table(ax, title, table, colours, getattr(env, "context_labels", None))
    _label_ticks(
        [*table_axes, for_means][0].yaxis, "Action", len(means), found.result.action_labels
    )
    _draw_actions(for_means, for_plays, found.result, means)
    for_curves, for_history = lower.subplots(1, 2)
    y = MEASURE_OF[found.objective]
    results = found.results(() if compare is None and MEASURES[y].needs_stopping else compare)
    if y == "regret":
        plot_regret(results, ax=for_curves)
    else:
        plot_simple_regret(results, y=y, ax=for_curves)
    for_curves.set_title("Fresh runs")
    name = y.replace("_", " ")
    _draw_history(for_history, found, name.capitalize())
    if MEASURES[y].needs_stopping and not found.result.stopped.all():
        name += " at least"
    value, error = found.value
    shapes = [np.shape(getattr(env, name, ())) for name in ("marginals", "means")]
    has_gap = len(shapes[0]) == 2 and shapes[0] == shapes[1]
    gap = f", at a benign gap of {benign_gap(env):.3g}" if has_gap else ""
    figure.suptitle(
        f"{found.result.policies.item()}: {name} {value:.4g} ± {error:.2g} "
        f"in {found.result.horizon:,} rounds{gap}",
        parse_math=False,
    )
    return figure


def _draw_table(ax: Axes, title: str, table: np.ndarray, colours: str, labels: Any) -> None:
    low, high = min(table.min(), 0), max(table.max(), 1)
    image = ax.imshow(table, cmap=colours, vmin=low, vmax=high, aspect="auto", interpolation="none")
    ax.set_title(title)
    _label_ticks(ax.xaxis, "Context", table.shape[1], labels)
    if labels is not None:
        ax.tick_params(axis="x", labelrotation=90)
    if np.greater(table.shape, _MOST_CELLS_WRITTEN).any():
        ax.figure.colorbar(image, ax=ax, aspect=40)
        return
    for (action, context), value in np.ndenumerate(table):
        colour = "white" if value - low > 0.6 * (high - low) else "black"
        ax.text(context, action, f"{value:.2f}", ha="center", va="center", size=8, color=colour)


def _draw_weights(axes: Sequence[Axes], env: LinearSEM) -> None:
    """A row for each node. What no action brings in is left blank."""
    nodes = env.told_model.nodes
    is_used = np.c_[np.ones(len(nodes), bool), env.parents[:, :-1] != 0]
    is_intervenable = np.isin(range(len(nodes)), env.intervenable)[:, None]
    alone = np.c_[env.bias, env.weights[:, :-1]]
    intervened = np.c_[env.intervened_bias, env.intervened_weights[:, :-1]]
    tables = {
        "Weights": np.where(is_used, alone, np.nan),
        "Intervened weights": np.where(is_used & is_intervenable, intervened, np.nan),
    }
    most = np.nanmax(np.abs(list(tables.values()))) or 1
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        image = ax.imshow(table, cmap="RdBu", vmin=-most, vmax=most, aspect="auto")
        ax.set_title(title)
        _label_ticks(ax.xaxis, "Parent", len(nodes), ["bias", *nodes[:-1]])
        for (node, parent), value in np.ndenumerate(table):
            if len(nodes) <= _MOST_NODES_WRITTEN and not np.isnan(value):
                colour = "white" if abs(value) > 0.6 * most else "black"
                ax.text(parent, node, f"{value:.2f}", ha="center", va="center", size=8, c=colour)
    _label_ticks(axes[0].yaxis, "Node", len(nodes), nodes)
    if len(nodes) > _MOST_NODES_WRITTEN:
        axes[1].figure.colorbar(image, ax=axes[1], aspect=40)


def _label_ticks(axis: Any, name: str, count: int, labels: Sequence[str] | None) -> None:
    axis.set_label_text(name)
    places = range(0, count, -(-count // _MOST_TICKS))
    texts = [str(place) if labels is None else labels[place] for place in places]
    short = [shortened(text, _LONGEST_LABEL) for text in texts]
    axis.set_ticks(places, short, parse_math=False, size=8)


def _draw_actions(for_means: Axes, for_plays: Axes, result: Result, means: np.ndarray) -> None:
    actions, best = np.arange(len(means)), int(means.argmax())
    shares = result.action_counts.mean(0) / (result.stopping_time.mean() or 1)
    colours = [COLOURS[1] if gap == 0 else COLOURS[0] for gap in result.gaps]
    for_means.barh(actions, means, color=colours)
    for_means.set_title(f"Best (orange): {means[best]:.3g}")
    label_axes(for_means, "Mean reward", "")
    for_plays.barh(actions, shares, color=colours)
    for_plays.set_title(f"Best is played {shares[result.gaps == 0].sum():.1%}")
    label_axes(for_plays, "Share of the rounds", "")
    for_plays.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:.0%}"))
    for_plays.set_ylim(len(means) - 0.5, -0.5)


def _draw_history(ax: Axes, found: Found, objective: str) -> None:
    history = found.history
    methods = list(history.groupby("method", sort=False))
    for method, rows in methods:
        series = {"best_trial": f"Best exact trial, {method}"}
        if len(methods) == 1:
            series = {"best_trial": "Best exact trial", "median_trial": "Median exact trial"}
        if method == "gradient":
            series["best_smoothed"] = "Best smoothed (not a measurement)"
        for column, label in series.items():
            draw_series(ax, rows["iteration"], rows[column], 0, label)
    has_baseline = found.baseline_result is not None
    label_axes(ax, "Iteration", f"{objective} less the baseline's" if has_baseline else objective)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_title(f"The search (won by {found.method})")
    add_legend(ax)
