"""What a diagnosis finds."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from .._logs import FEWEST_TO_WIN, Cell, GTest, Log, Reversal
from ..causal import Explanation
from ..environments._logged import mirrored
from ..environments._tabular import TabularEnvironment
from ._action_sets import ActionReview
from ._cost import Cost, Interval, SwitchTest
from ._simulator import best_actions, rounding_of

if TYPE_CHECKING:
    import pandas as pd

SIGNIFICANCE = 0.05
# Above the usual 95%, which one of two equal actions would reach in a tenth of all logs.
CLEAR_CHANCE = 0.99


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
    """What a log says of its actions and its context. It can never establish benignness.

    Attributes:
        log: The log, whose `notes` say what was done in reading it.
        g_test: The test of "the reward is independent of the action, given the context".
        gap_interval: The benign gap's 95% interval, from intervals for all the cells at once.
        best_action_share: The chance that the best action is among `leaders`.
        thin_cells: The cells with from 1 to 29 observations, the thinnest first.
        empty_cells: The cells with none.
        replicates: The number of bootstrap replicates.
        table: The table of results, as `Log.summary` gives it.
        control: The action that its differences are from, if one was named.
        leaders: The actions with the best mean, once thin cells are shrunk.
        reversals: The other columns within which the leader loses.
    """

    log: Log
    g_test: GTest
    gap_interval: Interval
    best_action_share: float
    thin_cells: tuple[Cell, ...]
    empty_cells: tuple[Cell, ...]
    replicates: int
    table: "pd.DataFrame" = dataclasses.field(compare=False, repr=False)
    control: str | None
    leaders: tuple[str, ...]
    reversals: tuple[Reversal, ...]

    @property
    def winner(self) -> str | None:
        """The leader, if it has a 99% chance of being best, ten observations and no reversal."""
        count = self.table["count"][self.log.action_labels.index(self.leaders[0])]
        is_clear = self.best_action_share >= CLEAR_CHANCE and count >= FEWEST_TO_WIN
        return (
            self.leaders[0] if is_clear and len(self.leaders) == 1 and not self.reversals else None
        )

    def ranked(self, most: int) -> "pd.DataFrame":
        """The rows of the leader, the next likeliest to be best, and the control."""
        table = self.table.assign(
            leads=self.table["action"].isin(self.leaders),
            surely=-self.table["high"] if self.log.lower_is_better else self.table["low"],
        ).sort_values(["leads", "chance_of_best", "surely"], ascending=False)
        return table[(np.arange(len(table)) < most) | (table["action"] == self.control)]

    @property
    def verdict(self) -> str:
        """One of `rejected` (at the 5% level), `not rejected` and `untestable`."""
        if not self.g_test.degrees_of_freedom:
            return "untestable"
        return "rejected" if self.g_test.p_value <= SIGNIFICANCE else "not rejected"


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """The fields of a `Diagnosis`, which describes them."""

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
    actions: ActionReview | None = None


def best_labels(env: TabularEnvironment) -> tuple[str, ...]:
    return tuple(env.action_labels[place] for place in np.flatnonzero(best_actions(env)))


def cell_means(env: TabularEnvironment, log: Log | None) -> np.ndarray:
    """`[A, Z]` The environment's means, in the units of the log that it came from."""
    return env.means if log is None else mirrored(log, env.means)


def locate_gap(env: TabularEnvironment, log: Log | None) -> BenignGap:
    reached, means = env.marginals > 0, cell_means(env, log)
    above, below = np.where(reached, means, -np.inf), np.where(reached, means, np.inf)
    spreads = above.max(0) - below.min(0)
    context = int(spreads.argmax())
    if spreads[context] <= rounding_of(env):
        return BenignGap(0.0)
    high, low = above[:, context].argmax(), below[:, context].argmin()
    return BenignGap(
        size=float(spreads[context]),
        context=env.context_labels[context],
        actions=(env.action_labels[high], env.action_labels[low]),
        means=(float(means[high, context]), float(means[low, context])),
        marginals=(float(env.marginals[high, context]), float(env.marginals[low, context])),
    )
