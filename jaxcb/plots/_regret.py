"""Regret against the round."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._core.errors import InputError
from .._engine import Result
from .._tables import by_policy, pooled_margin
from ._measures import compare_lines
from ._style import add_legend, current_axes, draw_series, label_axes


def plot_regret(
    results: Result | Sequence[Result] | Mapping[str, Result], *, ax: Axes | None = None
) -> Axes:
    """Draw each policy's mean regret curve with a 95% confidence band.

    A batch of instances is averaged, and its band then covers the variation between instances.
    It warns if results of one problem on the axes were measured against different optima.

    Args:
        results: One result, several, or a mapping from labels to results. A label is drawn as
            typed, unless it is a `plots.Math`.
        ax: The axes to draw on. By default pyplot's current ones.

    Example:
        ```python
        env = jaxcb.make_environment("asia")
        results = [jaxcb.simulate(name, env, horizon=500, runs=64) for name in ("ucb", "c-ucb")]
        jaxcb.plot_regret(results).figure.savefig("regret.png")
        ```
    """
    labelled, lines = labelled_results(results), {}
    ax = current_axes(ax)
    for label, result in labelled:
        for policy, curves in by_policy(result, result.curve):
            mean, name = curves.mean((0, 1), dtype=np.float64), series_name(label, policy, result)
            lines[draw_series(ax, result.rounds, mean, pooled_margin(curves), name)] = result
    compare_lines(ax, lines)
    label_axes(ax, "Round", "Mean regret")
    add_legend(ax)
    return ax


def labelled_results(
    results: Any, several_to_a_label: bool = False
) -> list[tuple[str | None, Result]]:
    def listed(value: Any) -> Sequence[Any]:
        return value if isinstance(value, Sequence) else [value]

    labelled: list[tuple[str | None, Result]]
    if isinstance(results, Mapping):
        labelled = [
            (str(label), result)
            for label, value in results.items()
            for result in (listed(value) if several_to_a_label else [value])
        ]
    else:
        labelled = [(None, result) for result in listed(results)]
    if not labelled or not all(isinstance(result, Result) for _, result in labelled):
        raise InputError(f"results must be one or more results of simulate, got {results!r}")
    return labelled


def series_name(label: str | None, policy: str, result: Result) -> str:
    if label is None:
        return policy
    return label if result.policies.size == 1 else label + f": {policy}"
