"""What a search maximises, measured on the exact simulator, and how many runs it can afford."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from .._core.contracts import Environment, Policy
from .._core.errors import InputError, without_guarantee_warnings
from .._core.jaxprs import reached_outputs
from .._engine import (
    Plan,
    Result,
    RunSpec,
    checked_problem,
    execute,
    make_plan,
    operations_per_round,
)
from .._engine.freshness import is_ours
from .._engine.run import Problem
from .._gradients.smoothability import obstacle
from ._space import Space

# At an effort of 1. A CPU core takes about a minute over so many operations.
_OPERATIONS = 1.2e12
# More than this finds little more.
_MOST_RUNS = 110_000
# A policy's own draws add noise to each trial.
_FOR_A_RANDOM_POLICY = 1.8
# What it costs the host to make a trial's tables.
_OPERATIONS_PER_COORDINATE = 7000
_LANES_OF_A_CORE = 64
# A perturbation is to change the draws of about one run in ten.
_ROUNDS_CHANGED = 0.1
# In a trial, what a wrong leader at the cap is worth beside an error: it only settles ties.
_NEAR_MISS = 1e-4
_LEAST_PERTURBATION, _MOST_PERTURBATION = 2e-6, 1e-4


#: What a search may maximise: each run's score, from a result.
SCORES: dict[str, Callable[[Result], np.ndarray]] = {
    "regret": operator.attrgetter("regret"),
    "simple-regret": operator.attrgetter("simple_regret"),
    "error": lambda result: result.errors.astype(np.float64),
    "stopping-time": lambda result: result.stopping_time.astype(np.float64),
}


def scores_of(name: str, own: Result, baseline: Result | None) -> np.ndarray:
    return SCORES[name](own) - (0 if baseline is None else SCORES[name](baseline))


class Trials(NamedTuple):
    """Runs to play at some points of a space.

    Attributes:
        points: `[N, K, size]`. Those in one column share their draws.
        runs: The runs at each point.
        noise: Perturb each environment slightly, with these random numbers.
    """

    points: np.ndarray
    runs: int
    noise: np.random.Generator | None = None


@dataclasses.dataclass
class Objective:
    """The policy's score, less the baseline's, at points of a space. `name` is among `SCORES`.

    Each measurement has new instance numbers, and number 0 is kept for the fresh runs, so those
    have had no say in the choice.
    """

    policy: Policy
    baseline: Policy | None
    space: Space
    spec: RunSpec
    seed: int
    backend: str = "auto"
    name: str = "regret"
    runs_played: int = 0
    _numbers_used: int = 0

    @property
    def horizon(self) -> int:
        return self.spec.horizon

    @property
    def perturbation(self) -> float:
        """Far larger than a rounding, and too small for a run to learn from."""
        amount = _ROUNDS_CHANGED / self.horizon
        return min(max(amount, _LEAST_PERTURBATION), _MOST_PERTURBATION)

    @property
    def rounds_charged(self) -> int:
        """How many rounds' gaps a run's score adds up."""
        return {"regret": self.horizon, "simple-regret": 1}.get(self.name, 0)

    @property
    def ceiling(self) -> float:
        """The greatest score that there can be."""
        if not self.rounds_charged:
            return 1 if self.name == "error" else self.horizon
        low, high = self.plans[0].problem.task.reward_range
        return self.rounds_charged * float(high - low)

    def measure(self, trials: Trials, *, again: bool = False) -> np.ndarray:
        """`[N, K, runs]`, each run's score. With `again`, on the draws of the last call."""
        (rows, columns, size), runs = trials.points.shape, trials.runs
        self._numbers_used += 0 if again else columns
        self.runs_played += rows * columns * runs
        numbers = np.tile(self._numbers_used - np.arange(columns), rows)
        points = trials.points.reshape(-1, size)
        if trials.noise is None:
            env = self.space._environment(points)
        else:
            env = self.space._perturbed(points, self.perturbation, trials.noise)
        with without_guarantee_warnings():
            own, other = self.play(env, runs, instances=numbers, curve_points=1)
        scores = scores_of(self.name, own, other)
        if self.name == "error":
            # No run errs in most of a space, which leaves nothing to climb but the near misses.
            scores = scores + _NEAR_MISS * (~own.stopped & ~own.ends_on_best)
        return scores.reshape(rows, columns, runs)

    def score(self, points: np.ndarray, runs: int) -> np.ndarray:
        """`[N]`, the mean score at each of `[N, size]` points, on shared draws."""
        return self.measure(Trials(points[:, None], runs)).mean((1, 2))

    def play(
        self,
        env: Environment,
        runs: int,
        instances: np.ndarray | None = None,
        curve_points: int = 100,
    ) -> tuple[Result, Result | None]:
        """The runs of the policy, and of the baseline. By default they are the fresh ones."""
        plan = functools.partial(
            make_plan,
            env=env,
            spec=self.spec,
            runs=runs,
            seed=self.seed,
            instances=instances,
            curve_points=curve_points,
            backend=self.backend,
        )
        own = execute(plan(self.policy))
        return own, None if self.baseline is None else execute(plan(self.baseline))

    @functools.cached_property
    def plans(self) -> list[Plan]:
        """The policy and the baseline, each checked against a member of the space."""
        with without_guarantee_warnings():
            return [
                make_plan(each, self.space._typical, self.spec, runs=1, backend=self.backend)
                for each in (self.policy, self.baseline)
                if each is not None
            ]

    def require_room_for(self, runs: int) -> None:
        """Fail before the work on whatever the fresh runs would fail on."""
        with without_guarantee_warnings():
            make_plan(self.policy, self.space._typical, self.spec, runs=runs, backend=self.backend)

    def affordable_runs(self, share: float) -> float:
        """What a share of an effort of 1 pays for on a CPU. Being counted, a seed fixes it."""
        playing = self.horizon * sum(operations_per_round(plan.traced) for plan in self.plans)
        making = _OPERATIONS_PER_COORDINATE * self.space._region.size
        runs = min(_MOST_RUNS, share * _OPERATIONS / (playing + making))
        return runs * (_FOR_A_RANDOM_POLICY if self._draws_at_random else 1)

    def is_playable(self) -> bool:
        """A policy may be made for one size, as with a prior, or a field that names an action."""
        try:
            if self.plans and not self._is_built_in:
                with without_guarantee_warnings():
                    self.play(self.space._typical, 8, curve_points=1)
        except (ValueError, TypeError, IndexError):
            return False
        return True

    @functools.cached_property
    def tells_actions_apart(self) -> bool:
        """Whether the learner holds something for each action, so that no two are alike."""
        order = jax.numpy.asarray(np.roll(np.arange(self.space.actions), 1))
        policies = [plan.problem.policy for plan in self.plans]
        moved = jax.tree.leaves([each.reorder_actions(order) for each in policies])
        if not all(map(np.array_equal, jax.tree.leaves(policies), moved)):
            return True
        try:
            # A shuffle is refused for a table that is not declared, wherever the policy keeps it.
            for each in policies:
                checked_problem(each, self.space._typical, self.spec.replace(shuffle_actions=True))
        except InputError:
            return True
        return self.spec.told_marginals is not None

    @property
    def order_may_matter(self) -> bool:
        """Whether the regret can depend on where an action is listed, as any user's code may."""
        is_fair = self.spec.shuffle_actions or (self.spec.ties == "random" and self._is_built_in)
        return not is_fair or self.tells_actions_apart

    def obstacle(self) -> str | None:
        """Why the gradient cannot be used, or None."""
        if (reason := self.space._region.obstacle()) is not None:
            return f"this space has no gradient: {reason}"
        if self.name != "regret" or any(plan.traced.loop.can_stop for plan in self.plans):
            return "only the regret of a policy that never stops can be smoothed"
        if self.spec.batch_size != 1:
            return "the smoothed regret has no batch_size: its feedback is immediate"
        reasons = (obstacle(plan.problem.policy, plan.problem.task) for plan in self.plans)
        return next(filter(None, reasons), None)

    @property
    def _is_built_in(self) -> bool:
        return is_ours(jax.tree.structure((self.policy, self.baseline)))

    @functools.cached_property
    def _draws_at_random(self) -> bool:
        """Whether the policy's action depends on its key."""

        def act(key: Array, t: Array, state: object, problem: Problem) -> Array:
            return problem.policy.act(state, problem.task, t, key).action

        shapes = self.plans[0].traced.shapes
        arguments = jax.random.key(0, impl="threefry2x32"), np.int32(0), shapes.state.policy
        closed = jax.make_jaxpr(act)(*arguments, shapes.setup.problem)
        return any(reached_outputs(closed, [n == 0 for n in range(len(closed.in_avals))]))


def device_effort(plan: Plan) -> float:
    """What an effort is multiplied by on this kind of device. A card's many lanes are slow ones."""
    return math.sqrt(plan.backend.lanes / _LANES_OF_A_CORE)


def require_fitting(spec: RunSpec, space: Space) -> None:
    """Refuse the options of a run that cannot hold for every member of a space."""
    if spec.optimum is not None:
        raise InputError(
            "optimum does not apply to a search: each environment has its own best mean, and "
            "against a fixed one the worst is merely that which pays least"
        )
    has_own = getattr(space._typical, "told_marginals", None) is not None
    if spec.told_marginals is not None and has_own:
        raise InputError(
            "told_marginals contradicts the space, whose environments have their own, as with "
            "max_marginal_error or a near that has them: give one or the other"
        )
