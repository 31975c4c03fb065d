"""Plays a diagnosis's policies side by side, and turns a refusal into a finding."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._core.contracts import Policy
from .._core.errors import GuaranteeWarning
from .._core.jobs import Jobs, cores
from .._engine import Plan, RunSpec, execute, make_plan
from ..environments._tabular import TabularEnvironment

_ROUNDING = 1e-9


class Runs(NamedTuple):
    """One policy's runs. The arrays are `[*instances, runs]`."""

    regret: np.ndarray
    ends_on_best: np.ndarray
    switched: np.ndarray | None
    notes: tuple[str, ...]


class _Job(NamedTuple):
    plan: Plan
    is_best: np.ndarray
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
        self, pairs: Sequence[tuple[Policy, TabularEnvironment]], runs: int, first: int = 0
    ) -> list[Runs | str]:
        """Each pair's runs, or why it has none. Instances are numbered from `first`."""
        jobs = [self._plan(policy, env, runs, first) for policy, env in pairs]
        # Most of the time goes on compiling, which uses one core for each policy.
        with Jobs(cores(), self.progress, self.total_runs * self.horizon) as pool:
            pool.done = self._rounds_done
            found = list(pool.in_order(functools.partial(self._execute, pool), jobs))
        self._rounds_done = pool.done
        return found

    def _plan(self, policy: Policy, env: TabularEnvironment, runs: int, first: int) -> _Job | str:
        shape = env.marginals.shape[:-2]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", GuaranteeWarning)
            try:
                plan = make_plan(
                    policy,
                    env,
                    RunSpec(self.horizon, batch_size=self.batch_size),
                    runs=runs,
                    seed=self.seed,
                    instances=first + np.arange(math.prod(shape)).reshape(shape),
                    curve_points=1,
                )
            except ValueError as error:
                self.total_runs -= math.prod(shape) * runs
                return str(error)
        notes = tuple(dict.fromkeys(str(each.message) for each in caught))
        return _Job(plan, best_actions(env), notes)

    def _execute(self, pool: Jobs, job: _Job | str) -> Runs | str:
        if isinstance(job, str):
            return job
        count = pool.part()
        try:
            result = execute(job.plan, count)
        except ValueError as error:
            count(math.prod(job.plan.shape) * self.horizon, 0)
            return str(error)
        ends_on_best = np.take_along_axis(job.is_best, result.recommended, -1)
        notes = job.notes
        if result.stopped_at is not None:
            notes += (
                f"{result.policies.item()} stopped in {result.stopped.sum():,} of "
                f"{result.stopped.size:,} runs. Its regret charges the action that it then "
                "recommended for the rounds that were left.",
            )
        return Runs(result.regret, ends_on_best, result.diagnostics.get("switched"), notes)


def rounding_of(env: TabularEnvironment) -> float:
    """The largest difference between means that is put down to arithmetic."""
    return _ROUNDING * float(np.abs(env.means[env.marginals > 0]).max())


def best_actions(env: TabularEnvironment) -> np.ndarray:
    """`[*instances, A]`, which actions have the greatest mean."""
    means = env.action_means()
    return means >= means.max(-1, keepdims=True) - rounding_of(env)
