"""A diagnosis in one picture: the graph, the means in each context, and the cost."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.errors import InputError
from ._style import COLOURS, label_axes, shortened
from ._typesetting import TrueTypeFigure

if TYPE_CHECKING:
    from ..diagnosis import Cost, Diagnosis, LogEvidence

_MOST_CONTEXTS = 12
_PANEL_WIDTH, _HEIGHT = 4.6, 4.4
_LARGEST_GRAPH = (13.0, 10.0)
_LONGEST_LABEL = 34


def plot_diagnosis(diagnosis: "Diagnosis", *, figure: Figure | None = None) -> Figure:
    """Draw a network's graph or a log's results, the means in each context, and each policy's cost.

    Args:
        diagnosis: From `jaxcb.diagnose`.
        figure: An empty figure to draw on, such as `pyplot.figure()`. It is resized.
    """
    # Imported here so that other plots do not wait for networkx.
    from ..diagnosis import Diagnosis
    from ..diagnosis._text import number, percent
    from ._graph import draw_graph, graph_size

    if not isinstance(diagnosis, Diagnosis):
        raise InputError(f"diagnosis must be a result of diagnose, got {diagnosis!r:.80}")
    figure = TrueTypeFigure() if figure is None else figure
    figure.set_layout_engine("constrained")
    graph = diagnosis.graph
    if diagnosis.evidence is not None:
        figure.set_size_inches(2.6 * _PANEL_WIDTH, 1.9 * _HEIGHT)
        results, means, regret, chance = figure.subplots(2, 2).flat
        _draw_results(results, diagnosis.evidence)
    elif graph is None:
        figure.set_size_inches(3 * _PANEL_WIDTH, _HEIGHT)
        means, regret, chance = figure.subplots(1, 3)
    else:
        wanted = np.array(graph_size(graph))
        shrink = min(1.0, *(_LARGEST_GRAPH / wanted))
        width, height = np.maximum(wanted * shrink, (_PANEL_WIDTH, 1.6 * _HEIGHT))
        figure.set_size_inches(width + 1.4 * _PANEL_WIDTH, height)
        ratios = width, 1.4 * _PANEL_WIDTH
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=ratios).flat
        (means, regret), chance, drawing = right.subplots(2), None, left.subplots()
        draw_graph(drawing, graph, shrink)
        does = "guarantees" if graph.verdict.benign else "does not guarantee"
        _title(drawing, f"The graph {does} a benign context")

    _draw_means(means, diagnosis)
    _title(means, f"Benign gap {number(diagnosis.gap.size)}{_test_result(diagnosis)}")
    costs = dict(diagnosis.costs)
    if diagnosis.suggested_cost is not None:
        costs["c-ucb, suggested context"] = diagnosis.suggested_cost
    intervals = "95% bootstrap interval" if diagnosis.evidence else "95% interval"
    _draw_costs(regret, costs, "regret", "regret_interval", number)
    label_axes(regret, f"Mean regret, with its {intervals}", "")
    _title(regret, f"Cost at a horizon of {diagnosis.horizon:,}")
    if chance is not None:
        _draw_costs(chance, costs, "chance_of_best", "chance_interval", percent)
        chance.set(xlim=(0, 1.18), xticks=np.linspace(0, 1, 5))
        label_axes(chance, f"Share of runs, with its {intervals}", "")
        _title(chance, "Ends on the best action")
    return figure


def _title(ax: Axes, text: str) -> None:
    ax.set_title(text, fontsize=11, parse_math=False)


def _test_result(diagnosis: "Diagnosis") -> str:
    from ..diagnosis._text import number

    evidence = diagnosis.evidence
    if evidence is None:
        return ""
    interval = f" (95% interval: {' to '.join(map(number, evidence.gap_interval))})"
    if evidence.verdict == "untestable":
        return f"{interval}\nThe log is too thin for a G-test"
    return f"{interval}\nG-test: {evidence.verdict} at 5% (p = {evidence.g_test.p_value:.2g})"


def _name_rows(ax: Axes, labels: list[str]) -> None:
    names = [shortened(label, _LONGEST_LABEL) for label in labels]
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize=9)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _draw_results(ax: Axes, evidence: "LogEvidence") -> None:
    """Each action's mean and interval, with its count on the left and its chance on the right."""
    from ..diagnosis._text import MOST_RESULTS, estimated_chance

    table = evidence.ranked(MOST_RESULTS)
    rows, is_control = np.arange(len(table)), table["action"] == evidence.control
    colours = [COLOURS[1] if flag else COLOURS[0] for flag in is_control]
    ax.hlines(rows, table["low"], table["high"], colours, linewidth=1.5)
    ax.scatter(table["mean"], rows, 28, colours, zorder=3)
    for mean in table["mean"][is_control]:
        ax.axvline(mean, color=COLOURS[1], linestyle=":", linewidth=1)
    _name_rows(ax, [f"{x} ({n:,})" for x, n in zip(table["action"], table["count"], strict=True)])
    right = ax.secondary_yaxis("right")
    right.set_yticks(rows, list(map(estimated_chance, table["chance_of_best"])), fontsize=9)
    right.set_ylabel("Chance of being best")
    total, better = len(evidence.table), "lower" if evidence.log.lower_is_better else "higher"
    which = f", {len(table)} of {total:,}" if len(table) < total else ""
    label_axes(ax, f"Mean, with its 95% interval ({better} is better)", f"Action (count){which}")
    title = "No clear winner"
    if evidence.winner is not None:
        title = f"Best action: {shortened(evidence.winner, _LONGEST_LABEL)}"
    for reversal in evidence.reversals[:1]:
        title += f"\nThe lead reverses within {shortened(reversal.column, _LONGEST_LABEL)}"
    _title(ax, title)


def _draw_means(ax: Axes, diagnosis: "Diagnosis") -> None:
    """A dot for each action in each context. A benign context's dots coincide."""
    from ..diagnosis._findings import cell_means

    env, gap, evidence = diagnosis.environment, diagnosis.gap, diagnosis.evidence
    means = np.ma.masked_array(
        cell_means(env, evidence.log if evidence else None), env.marginals == 0
    )
    reached = np.flatnonzero(means.count(0))
    spreads = (means.max(0) - means.min(0)).data[reached]
    shown = np.sort(reached[np.argsort(-spreads, kind="stable")[:_MOST_CONTEXTS]])
    for row, context in enumerate(shown):
        values = means[:, context].compressed()
        chances = env.marginals[:, context][env.marginals[:, context] > 0]
        is_widest = env.context_labels[context] == gap.context
        line = {"color": COLOURS[1], "linewidth": 2.5} if is_widest else {"color": "0.7"}
        ax.plot([values.min(), values.max()], [row, row], **line)
        rows = np.full(len(values), row)
        ax.scatter(values, rows, 8 + 130 * chances, COLOURS[0], alpha=0.5, linewidths=0, zorder=3)
    _name_rows(ax, [env.context_labels[context] for context in shown])
    which = f", the {len(shown)} widest of {len(reached):,}" if len(shown) < len(reached) else ""
    label_axes(ax, "Mean reward under each action\n(larger dots are likelier)", f"Context{which}")


def _draw_costs(
    ax: Axes, costs: dict[str, "Cost"], name: str, interval: str, spell: Callable[[Any], str]
) -> None:
    longest = 0.0
    for row, (label, cost) in enumerate(costs.items()):
        value = getattr(cost, name)
        end, text = 0.0, "cannot run"
        if value is not None:
            colour = COLOURS[0] if label == cost.policy else COLOURS[2]
            ax.barh(row, value, 0.6, color=colour, alpha=0.55)
            ends = getattr(cost, interval) or (value, value)
            ax.plot(ends, [row, row], color="black", linewidth=1.2, marker="|")
            end, text = max(value, ends[1]), spell(value)
        ax.annotate(text, (end, row), (6, 0), textcoords="offset points", va="center", fontsize=9)
        longest = max(longest, end)
    ax.set_xlim(0, 1.18 * longest or 1)
    _name_rows(ax, list(costs))
