"""A causal graph, with its nodes coloured by role and its open path marked."""

from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch

from ..causal import Explanation
from ._style import COLOURS, shortened

_FILLS = {"action": "#BFDDF0", "context": "#B5E5D3", "reward": "#F8DFA6"}
_OPEN = COLOURS[1]
_LARGEST_FONT = 9.0
_LONGEST_NAME = 20


def graph_size(explanation: Explanation) -> tuple[float, float]:
    """The inches that the drawing needs at the largest font."""
    xs, ys = zip(*_points(explanation), strict=True)
    longest = min(max(map(len, explanation.graph.nodes)), _LONGEST_NAME)
    return (max(xs) - min(xs) + 1) * (0.085 * longest + 0.3), (max(ys) - min(ys) + 1) * 0.5 + 1.2


def draw_graph(ax: Axes, explanation: Explanation, shrink: float) -> None:
    """Draw at `shrink` times the size that `graph_size` asks for."""
    path, layout = explanation.verdict.path, explanation.layout
    boxes = {
        node: ax.text(
            *position,
            shortened(node, _LONGEST_NAME),
            ha="center",
            va="center",
            fontsize=_LARGEST_FONT * shrink,
            parse_math=False,
            bbox=_box(node, explanation, shrink),
            in_layout=False,
        ).get_bbox_patch()
        for node, position in layout.positions.items()
    }
    for (parent, child), route in layout.routes.items():
        is_open = path is not None and (parent, child) in path.edges
        for start, end in pairwise(route):
            is_first, is_last = start == route[0], end == route[-1]
            arrow = FancyArrowPatch(
                start,
                end,
                arrowstyle="-|>" if is_last else "-",
                mutation_scale=11 * shrink,
                patchA=boxes[parent] if is_first else None,
                patchB=boxes[child] if is_last else None,
                shrinkA=0,
                shrinkB=is_last,
                color=_OPEN if is_open else "0.55",
                linewidth=(2.2 if is_open else 0.9) * shrink,
                # After the text, whose boxes have no size until they are drawn.
                zorder=5 if is_open else 4,
                in_layout=False,
            )
            ax.add_artist(arrow)
    xs, ys = zip(*_points(explanation), strict=True)
    ax.set(xlim=(min(xs) - 0.55, max(xs) + 0.55), ylim=(min(ys) - 0.4, max(ys) + 0.4))
    ax.set_axis_off()
    _add_key(ax, explanation)


def _points(explanation: Explanation) -> list[tuple[float, float]]:
    layout = explanation.layout
    return [*layout.positions.values(), *(p for route in layout.routes.values() for p in route)]


def _box(node: str, explanation: Explanation, shrink: float) -> dict[str, Any]:
    fill = "white"
    if node == explanation.reward:
        fill = _FILLS["reward"]
    elif node in explanation.context:
        fill = _FILLS["context"]
    elif node in explanation.action_nodes:
        fill = _FILLS["action"]
    return {
        "boxstyle": "round,pad=0.35",
        "facecolor": fill,
        "edgecolor": COLOURS[0] if node in explanation.action_nodes else "0.3",
        "linewidth": (1.8 if node in explanation.action_nodes else 0.8) * shrink,
        "linestyle": "--" if node in explanation.graph.hidden else "-",
    }


def _add_key(ax: Axes, explanation: Explanation) -> None:
    handles: list[Any] = [
        Patch(facecolor=fill, edgecolor=COLOURS[0] if role == "action" else "0.3", label=role)
        for role, fill in _FILLS.items()
    ]
    if explanation.graph.hidden:
        handles.append(Patch(facecolor="white", edgecolor="0.3", linestyle="--", label="hidden"))
    if explanation.verdict.path is not None:
        handles.append(Line2D([], [], color=_OPEN, linewidth=2.2, label="open path"))
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=len(handles),
        frameon=False,
        fontsize=8,
        handlelength=1.2,
        columnspacing=1,
    )
