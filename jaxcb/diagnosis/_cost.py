"""What each policy costs: its simulated regret, and its chance of ending on the best action."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from .._core.contracts import Policy, Task
from .._core.errors import GuaranteeWarning
from .._core.stacks import stack
from .._engine.plan import make_plan
from .._engine.result import estimate
from .._engine.simulate import execute
from .._logs import Log, resample
from ..environments._logged import from_log
from ..environments._tabular import TabularEnvironment
from ..policies._hac_ucb import HACUCB

Interval = tuple[float, float]

LEVEL = 0.95
QUANTILE = NormalDist().inv_cdf((1 + LEVEL) / 2)
# One block of the engine, so that the replicates reuse the code compiled for the log itself.
RUNS_PER_REPLICATE = 64
_ENTRIES_PER_STACK = 2**22
_ROUNDING = 1e-9


@dataclasses.dataclass(frozen=True)
class Cost:
    """One policy at the horizon. Intervals are 95%: over replicates for a log, else over runs.

    Attributes:
        policy: Its name.
        refusal: Why it cannot run on this problem. The figures are then None.
        regret: The mean regret.
        standard_error: That of `regret`, from the runs alone.
        chance_of_best: The share of runs that end by recommending a best action.
        share_lowest: For a log, the share of replicates in which its regret is the lowest.
        notes: What the policy warned of.
    """

    policy: str
    refusal: str | None = None
    regret: float | None = None
    standard_error: float | None = None
    regret_interval: Interval | None = None
    chance_of_best: float | None = None
    chance_interval: Interval | None = None
    share_lowest: float | None = None
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class SwitchTest:
    """Whether HAC-UCB's test, which switches it from C-UCB to UCB, can fire.

    Attributes:
        policy: The variant's name.
        slack: How far apart two intervals must be, as a share of the reward's scale.
        can_fire: False if the slack is 1 or more, or if every round is a forced one.
        share_fired: The share of runs in which it fired, or None if it was not simulated.
    """

    policy: str
    slack: float
    can_fire: bool
    share_fired: float | None


class Runs(NamedTuple):
    """One policy's runs. The arrays are `[*instances, runs]`."""

    regret: np.ndarray
    ends_on_best: np.ndarray
    switched: np.ndarray | None
    notes: tuple[str, ...]


@dataclasses.dataclass
class Simulator:
    """Plays every policy on the same draws, and counts the rounds of the whole diagnosis."""

    horizon: int
    seed: int
    batch_size: int
    total_runs: int
    progress: Callable[[int, int], None] | None
    _rounds_done: int = 0

    def play(
        self, policy: Policy, env: TabularEnvironment, runs: int, first: int = 0
    ) -> Runs | str:
        """The runs, or why there are none. A batch's instances are numbered from `first`."""
        shape = env.marginals.shape[:-2]
        instances = first + np.arange(math.prod(shape)).reshape(shape)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", GuaranteeWarning)
                plan = make_plan(
                    policy,
                    env,
                    horizon=self.horizon,
                    runs=runs,
                    seed=self.seed,
                    instances=instances,
                    shuffle_actions=True,
                    batch_size=self.batch_size,
                    curve_points=1,
                )
            result = execute(plan, self._report)
        except ValueError as error:
            return str(error)
        finally:
            self._rounds_done += instances.size * runs * self.horizon
            self._report(0, 0)
        ends_on_best = np.take_along_axis(best_actions(env), result.recommended, -1)
        notes = tuple(dict.fromkeys(str(each.message) for each in caught))
        return Runs(result.regret, ends_on_best, result.diagnostics.get("switched"), notes)

    def _report(self, done: int, _: int) -> None:
        if self.progress is not None:
            self.progress(self._rounds_done + done, self.total_runs * self.horizon)


def rounding_of(env: TabularEnvironment) -> float:
    """The largest difference between means that is put down to arithmetic."""
    return _ROUNDING * float(np.abs(env.means[env.marginals > 0]).max())


def best_actions(env: TabularEnvironment) -> np.ndarray:
    """`[*instances, A]`, which actions have the greatest mean."""
    means = env.action_means()
    return means >= means.max(-1, keepdims=True) - rounding_of(env)


def replicate_stacks(log: Log, count: int, seed: int) -> Iterator[tuple[int, TabularEnvironment]]:
    """Bootstrap replicates in batches of bounded memory, each with the number of its first."""
    size = max(1, _ENTRIES_PER_STACK // len(log.law.values))
    for first in range(0, count, size):
        numbers = range(first, min(first + size, count))
        yield first, stack([from_log(resample(log, seed=seed, replicate=n)) for n in numbers])


def percentile_interval(values: Any) -> Interval:
    # These plotting positions give the stated coverage even with few replicates.
    low, high = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], method="weibull")
    return float(low), float(high)


def cost_of(name: str, runs: Runs | str) -> Cost:
    """A cost whose intervals cover the noise of the runs: normal, and Wilson's."""
    from scipy.stats import binomtest

    if isinstance(runs, str):
        return Cost(name, refusal=runs)
    mean, error = map(float, estimate(runs.regret))
    chance = binomtest(int(runs.ends_on_best.sum()), runs.ends_on_best.size)
    low, high = chance.proportion_ci(LEVEL, "wilson")
    return Cost(
        name,
        regret=mean,
        standard_error=error,
        regret_interval=(max(mean - QUANTILE * error, 0.0), mean + QUANTILE * error),
        chance_of_best=float(chance.statistic),
        chance_interval=(float(low), float(high)),
        notes=runs.notes,
    )


def bootstrapped(costs: dict[str, Cost], stacks: dict[str, list[Runs | str]]) -> dict[str, Cost]:
    """`costs` with intervals over the replicates, given each policy's runs on each stack."""
    costs, regrets = dict(costs), {}
    for name, played in stacks.items():
        ran = [each for each in played if isinstance(each, Runs)]
        if len(ran) < len(played):
            refusal = next(each for each in played if isinstance(each, str))
            note = f"{name} has no intervals, since it cannot run on some replicates: {refusal}"
            costs[name] = dataclasses.replace(
                costs[name],
                regret_interval=None,
                chance_interval=None,
                notes=(*costs[name].notes, note),
            )
            continue
        regrets[name] = np.concatenate([each.regret.mean(-1) for each in ran])
        chances = np.concatenate([each.ends_on_best.mean(-1) for each in ran])
        costs[name] = dataclasses.replace(
            costs[name],
            regret_interval=percentile_interval(regrets[name]),
            chance_interval=percentile_interval(chances),
        )
    # A share means nothing unless every policy that runs took part.
    if regrets and len(regrets) == len(stacks):
        table = np.array(list(regrets.values()))
        is_lowest = table == table.min(0)
        for name, share in zip(regrets, (is_lowest / is_lowest.sum(0)).mean(1), strict=True):
            costs[name] = dataclasses.replace(costs[name], share_lowest=float(share))
    return costs


def switch_test(name: str, policy: HACUCB, task: Task, runs: Runs | str | None) -> SwitchTest:
    horizon = int(task.horizon)
    slack = math.sqrt(task.actions * task.contexts * math.log(horizon)) / horizon**0.25
    slack *= float(policy._slack_factor)
    fired = None
    if isinstance(runs, Runs) and runs.switched is not None:
        fired = float(runs.switched.mean())
    # A scale narrower than the rewards lets it fire at any slack, so a run has the last word.
    can_fire = bool(fired) or (slack < 1 and int(policy._forced_rounds(task)) < horizon)
    return SwitchTest(name, slack, can_fire, fired)
