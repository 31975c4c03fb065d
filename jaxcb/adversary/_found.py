"""What a search returns."""

import dataclasses
from typing import TYPE_CHECKING

from .._engine.result import Estimate, Result, paired_difference
from ..environments._tabular import TabularEnvironment

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Found:
    """The worst environment that a search found. The true worst case is at least this bad.

    Attributes:
        environment: The winner, with the marginals that the learner is told if they differ.
        result: The policy's fresh runs on it, with actions shuffled.
        baseline_result: The baseline's, on the same draws, if there is a baseline.
        smoothed_objective: The gradient method's own estimate of the regret, less the baseline's.
            It is not a measurement. None for the other methods.
        method: `"gradient"`, `"evolution"` or `"random"`.
        iterations: How many were made.
        history: A row for each scoring: `iteration`, `seconds`, `exact_runs` so far, the
            candidates' `best_trial` and `median_trial`, `best_smoothed` and `temperature`. A best
            trial is a maximum of noisy scores, so it overstates.
    """

    environment: TabularEnvironment
    result: Result
    baseline_result: Result | None
    smoothed_objective: float | None
    method: str
    iterations: int
    history: "pd.DataFrame"

    @property
    def regret(self) -> float:
        """The policy's mean regret at the horizon, from runs that had no say in the choice."""
        return float(self.result.mean)

    @property
    def standard_error(self) -> float:
        """The standard error of `regret`."""
        return float(self.result.standard_error)

    @property
    def excess(self) -> Estimate | None:
        """The regret less the baseline's, with its paired standard error. None with no baseline."""
        if self.baseline_result is None:
            return None
        return Estimate(*map(float, paired_difference(self.result, self.baseline_result)))

    def __repr__(self) -> str:
        figures = f"regret={self.regret:.4g} ± {self.standard_error:.2g}"
        if (excess := self.excess) is not None:
            figures += f", excess={excess.mean:.4g} ± {excess.standard_error:.2g}"
        setting = f"{self.result.policies.item()}, horizon={self.result.horizon}"
        return f"Found({setting}, method={self.method}, {figures})"


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C ended a search. `found` is the best so far, picked and measured as usual."""

    def __init__(self, found: Found) -> None:
        super().__init__(found)
        self.found = found
