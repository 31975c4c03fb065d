"""What each policy costs: its simulated regret, and its chance of ending on the best action."""

import dataclasses
import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from .._blocks.confidence import reward_scale
from .._core.contracts import Task
from .._core.stacks import stack
from .._engine import estimate
from .._logs import Log, resample, shrunk_tables
from .._tables import margin, wilson
from ..environments._logged import from_log
from ..environments._tabular import TabularEnvironment
from ..policies._hac_ucb import HACUCB
from ._simulator import Runs

Interval = tuple[float, float]

LEVEL = 0.95
QUANTILE = NormalDist().inv_cdf((1 + LEVEL) / 2)
# One block of the engine, so that the replicates reuse the code compiled for the log itself.
RUNS_PER_REPLICATE = 64
_ENTRIES_PER_STACK = 2**22
_REPLICATES_PER_STACK = 1024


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
        threshold: The slack in units of reward, or None if the reward has no scale.
        can_fire: False if the slack is 1 or more, or if every round is a forced one.
        share_fired: The share of runs in which it fired, or None if it was not simulated.
    """

    policy: str
    slack: float
    threshold: float | None
    can_fire: bool
    share_fired: float | None


def replicate_stacks(log: Log, count: int, seed: int) -> Iterator[tuple[int, TabularEnvironment]]:
    """Bootstrap replicates in batches of bounded memory, each with the number of its first."""
    size = min(max(1, _ENTRIES_PER_STACK // len(log._law.values)), _REPLICATES_PER_STACK)
    for first in range(0, count, size):
        numbers = range(first, min(first + size, count))
        replicates = (resample(log, seed=seed, replicate=n) for n in numbers)
        yield (
            first,
            stack([from_log(replicate, shrunk_tables(replicate)) for replicate in replicates]),
        )


def percentile_interval(values: Any) -> Interval:
    # These plotting positions give the stated coverage even with few replicates.
    low, high = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], method="weibull")
    return float(low), float(high)


def cost_of(name: str, runs: Runs | str) -> Cost:
    """A cost whose intervals cover the noise of the runs: Student's, and Wilson's."""
    if isinstance(runs, str):
        return Cost(name, refusal=runs)
    mean, error = map(float, estimate(runs.regret))
    chance, reach = float(runs.ends_on_best.mean()), float(margin(error, runs.regret.size))
    low, high = map(float, wilson(chance, runs.ends_on_best.size))
    return Cost(
        name,
        regret=mean,
        standard_error=error,
        regret_interval=(max(mean - reach, 0.0), mean + reach),
        chance_of_best=chance,
        chance_interval=(low, high),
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
    slack = float(policy.slack(task))
    scale = float(reward_scale(task, policy.scale))
    threshold = slack * scale if math.isfinite(scale) else None
    fired = None
    if isinstance(runs, Runs) and runs.switched is not None:
        fired = float(runs.switched.mean())
    # A scale narrower than the rewards lets it fire at any slack, so a run has the last word.
    can_fire = bool(fired) or (slack < 1 and int(policy.forced_rounds(task)) < horizon)
    return SwitchTest(name, slack, threshold, can_fire, fired)
