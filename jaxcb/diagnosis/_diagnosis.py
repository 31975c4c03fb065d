"""The result of `diagnose`, and its forms as text and as JSON."""

import dataclasses
from typing import TYPE_CHECKING, Any

from .._core.errors import InputError
from .._logs import results
from ..causal import Explanation
from ._cost import Cost
from ._findings import Findings, LogEvidence, best_labels
from ._text import report

if TYPE_CHECKING:
    import pandas as pd

_FORMAT, _VERSION = "jaxcb-diagnosis", 1


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Findings):
    """The result of `diagnose`. Print it for the report.

    Attributes:
        environment: What was simulated, with labels. A log's thin cells are shrunk in it.
        gap: The benign gap and where it lies.
        costs: Each policy's cost, by name.
        lowest: The policies with the lowest regret: the best, then any not told apart from it.
        switch_tests: Whether the test of each variant of HAC-UCB can fire.
        graph: For a network, the graph's verdict and the smallest benign context.
        suggested_cost: C-UCB's cost with that context, if it differs and is small enough to try.
        evidence: For a log, the winner if one is clear, the G-test and the thin cells.
        actions: For a network, the actions that can never be best, and those that are missing.
    """

    @property
    def benign(self) -> bool | None:
        """Whether the exact table is benign in mean. None for a log, which is only a sample."""
        return None if self.evidence else self.gap.size == 0

    @property
    def best_actions(self) -> tuple[str, ...]:
        """The actions with the best mean. In a log they only lead: see `evidence.winner`."""
        return self.evidence.leaders if self.evidence else best_labels(self.environment)

    def summary(self, control: object = None) -> "pd.DataFrame":
        """A log's table of results, as `Log.summary` gives it. By default `diagnose`'s control."""
        if self.evidence is None:
            raise InputError(
                "only a log has a table of results: these means are exact, and are "
                "environment.action_means()"
            )
        return (
            self.evidence.table.copy() if control is None else results(self.evidence.log, control)
        )

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain data, ready for `json.dumps`."""
        env = self.environment
        means = self.evidence.table["mean"] if self.evidence else env.action_means()
        return {
            "format": _FORMAT,
            "version": _VERSION,
            **{name: getattr(self, name) for name in ("horizon", "runs", "seed", "batch_size")},
            "action_means": dict(zip(env.action_labels, means.tolist(), strict=True)),
            "contexts": env.context_labels,
            "best_actions": self.best_actions,
            "benign": self.benign,
            "benign_gap": dataclasses.asdict(self.gap),
            "graph": self.graph and _graph_data(self.graph, self.suggested_cost),
            "actions": self.actions and dataclasses.asdict(self.actions),
            "log": self.evidence and _log_data(self.evidence),
            "costs": [dataclasses.asdict(cost) for cost in self.costs.values()],
            "lowest": self.lowest,
            "switch_tests": [dataclasses.asdict(test) for test in self.switch_tests],
        }

    def __str__(self) -> str:
        return report(self)

    def __repr__(self) -> str:
        return f"Diagnosis(horizon={self.horizon}, gap={self.gap.size:.3g}, lowest={self.lowest})"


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
        "strata": evidence.log.stratum_columns,
        "lower_is_better": evidence.log.lower_is_better,
        "control": evidence.control,
        "summary": evidence.table.to_dict("records"),
        "winner": evidence.winner,
        "reversals": [reversal._asdict() for reversal in evidence.reversals],
        "verdict": evidence.verdict,
        "g_test": dataclasses.asdict(evidence.g_test),
        "replicates": evidence.replicates,
        "gap_interval": evidence.gap_interval,
        "best_action_share": evidence.best_action_share,
        "thin_cells": [cell._asdict() for cell in evidence.thin_cells],
        "empty_cells": [cell._asdict() for cell in evidence.empty_cells],
        "notes": evidence.log.notes,
    }
