"""What a diagnosis finds, and its form as JSON."""

import dataclasses
from typing import Any

import numpy as np

from .._logs import Cell, GTest, Log
from ..causal import Explanation
from ..environments._tabular import TabularEnvironment
from ._cost import Cost, Interval, SwitchTest
from ._simulator import best_actions, rounding_of

_FORMAT, _VERSION = "jaxcb-diagnosis", 1
SIGNIFICANCE = 0.05


@dataclasses.dataclass(frozen=True)
class BenignGap:
    """The benign gap and where it lies. A gap within rounding of zero is 0, and lies nowhere.

    Attributes:
        size: The largest spread of one context's means over the actions that reach it.
        context: That context.
        actions: The actions with the highest and the lowest mean there.
        means: Those two means.
        marginals: The chance that each of the two reaches the context.
    """

    size: float
    context: str | None = None
    actions: tuple[str, str] | None = None
    means: tuple[float, float] | None = None
    marginals: tuple[float, float] | None = None


@dataclasses.dataclass(frozen=True)
class LogEvidence:
    """What a log says of its context. It can reject benignness, and can never establish it.

    Attributes:
        log: The log, whose `notes` say what was done in reading it.
        g_test: The test of "the reward is independent of the action, given the context".
        gap_interval: The benign gap's 95% interval over the replicates.
        best_action_share: The share of replicates in which the log's best action is best too.
        thin_cells: The cells with from 1 to 29 observations, the thinnest first.
        empty_cells: The cells with none.
        replicates: The number of bootstrap replicates.
    """

    log: Log
    g_test: GTest
    gap_interval: Interval
    best_action_share: float
    thin_cells: tuple[Cell, ...]
    empty_cells: tuple[Cell, ...]
    replicates: int

    @property
    def verdict(self) -> str:
        """One of `rejected` (at the 5% level), `not rejected` and `untestable`."""
        if not self.g_test.degrees_of_freedom:
            return "untestable"
        return "rejected" if self.g_test.p_value <= SIGNIFICANCE else "not rejected"


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """The result of `diagnose`. Print it for the report.

    Attributes:
        environment: What was simulated, with labels.
        gap: The benign gap and where it lies.
        costs: Each policy's cost, by name.
        lowest: The policies with the lowest regret: the best, then any not told apart from it.
        switch_tests: Whether the test of each variant of HAC-UCB can fire.
        graph: For a network, the graph's verdict and the smallest benign context.
        suggested_cost: C-UCB's cost with that context, if it differs and is small enough to try.
        evidence: For a log, the G-test, the thin cells and the bootstrap.
    """

    environment: TabularEnvironment
    horizon: int
    runs: int
    seed: int
    batch_size: int
    gap: BenignGap
    costs: dict[str, Cost]
    lowest: tuple[str, ...]
    switch_tests: tuple[SwitchTest, ...]
    graph: Explanation | None = None
    suggested_cost: Cost | None = None
    evidence: LogEvidence | None = None

    @property
    def benign(self) -> bool | None:
        """Whether the exact table is benign in mean. None for a log, which is only a sample."""
        return None if self.evidence else self.gap.size == 0

    @property
    def best_actions(self) -> tuple[str, ...]:
        """The actions with the greatest mean."""
        labels = self.environment.action_labels
        return tuple(labels[place] for place in np.flatnonzero(best_actions(self.environment)))

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for `json.dumps`."""
        env = self.environment
        return {
            "format": _FORMAT,
            "version": _VERSION,
            **{name: getattr(self, name) for name in ("horizon", "runs", "seed", "batch_size")},
            "action_means": dict(zip(env.action_labels, env.action_means().tolist(), strict=True)),
            "contexts": env.context_labels,
            "best_actions": self.best_actions,
            "benign": self.benign,
            "benign_gap": dataclasses.asdict(self.gap),
            "graph": self.graph and _graph_data(self.graph, self.suggested_cost),
            "log": self.evidence and _log_data(self.evidence),
            "costs": [dataclasses.asdict(cost) for cost in self.costs.values()],
            "lowest": self.lowest,
            "switch_tests": [dataclasses.asdict(test) for test in self.switch_tests],
        }

    def __str__(self) -> str:
        from ._text import report

        return report(self)

    def __repr__(self) -> str:
        return f"Diagnosis(horizon={self.horizon}, gap={self.gap.size:.3g}, lowest={self.lowest})"


def locate_gap(env: TabularEnvironment) -> BenignGap:
    reached = env.marginals > 0
    above, below = np.where(reached, env.means, -np.inf), np.where(reached, env.means, np.inf)
    spreads = above.max(0) - below.min(0)
    context = int(spreads.argmax())
    if spreads[context] <= rounding_of(env):
        return BenignGap(0.0)
    high, low = above[:, context].argmax(), below[:, context].argmin()
    return BenignGap(
        size=float(spreads[context]),
        context=env.context_labels[context],
        actions=(env.action_labels[high], env.action_labels[low]),
        means=(float(env.means[high, context]), float(env.means[low, context])),
        marginals=(float(env.marginals[high, context]), float(env.marginals[low, context])),
    )


def _graph_data(graph: Explanation, suggested_cost: Cost | None) -> dict[str, Any]:
    verdict = graph.verdict
    return {
        "action_nodes": graph.action_nodes,
        "context": graph.context,
        "reward": graph.reward,
        "guarantees_benign": verdict.benign,
        "rule": verdict.rule,
        "reason": str(verdict),
        "open_path": verdict.path and dataclasses.asdict(verdict.path),
        "suggested_context": graph.suggestion.context,
        "suggested_size": graph.suggestion.size,
        "suggested_cost": suggested_cost and dataclasses.asdict(suggested_cost),
    }


def _log_data(evidence: LogEvidence) -> dict[str, Any]:
    return {
        "observations": evidence.log.observations,
        "assumes": "that the actions were randomised",
        "verdict": evidence.verdict,
        "g_test": dataclasses.asdict(evidence.g_test),
        "replicates": evidence.replicates,
        "gap_interval": evidence.gap_interval,
        "best_action_share": evidence.best_action_share,
        "thin_cells": [cell._asdict() for cell in evidence.thin_cells],
        "empty_cells": [cell._asdict() for cell in evidence.empty_cells],
        "notes": evidence.log.notes,
    }
