"""Steps down a policy's regret on whatever environments each is given."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from .._backends.choice import on_named_device
from .._core import checks
from .._core.contracts import Environment, Policy
from .._core.errors import InputError, unknown_name, warn_caller, without_guarantee_warnings
from .._core.executables import Jitted
from .._core.optimisation import Budget, paired_slope, require_usable, update
from .._core.stacks import stack, without_labels
from .._engine import Result, RunSpec, execute, make_plan
from .._engine.guards.order import own_tie_break
from .._engine.streams import Ordering
from .._gradients.exact import expected_regret
from .._gradients.validity import unreachable
from ._coordinates import Coordinates

_METHODS = ("auto", "gradient", "differences")
_RATE = 0.12
# In coordinates: wide enough to see past the noise of a run that flips.
_DIFFERENCE = 0.25
_MOST_DIRECTIONS, _MOST_BY_DIFFERENCES = 8, 64
_SCREENED = np.array([-12.0, -8, -4, -2, -1, 1, 2, 4, 8])
_MOST_SCREENED_FIELDS = 3
_MOST_INSTANCES = 32


class Diverged(Exception):
    """Training has reached fields at which the policy does not work."""


@dataclasses.dataclass
class Setting:
    """What every simulation of one training shares."""

    spec: RunSpec
    backend: str

    @property
    def horizon(self) -> int:
        return self.spec.horizon

    def play(
        self, policy: Policy, env: Environment, runs: int, seed: int, points: int = 1
    ) -> Result:
        """Runs whose doubts about guarantees have been voiced already, or are of no candidate."""
        with without_guarantee_warnings():
            options: dict[str, Any] = {"curve_points": points, "backend": self.backend}
            result = execute(make_plan(policy, env, self.spec, runs=runs, seed=seed, **options))
        if result.backend == "scan":
            # A fast path that has failed would fail, and warn, again for each shape of batch.
            self.backend = "scan"
        return result

    def try_out(self, policy: Policy, env: Environment, runs: int, seed: int) -> Result:
        """`play`, for fields that training chose: their fault is not the caller's."""
        try:
            return self.play(policy, env, runs, seed)
        except InputError as error:
            raise Diverged(str(error)) from error

    def can_play(self, policy: Policy, env: Environment, runs: int) -> bool:
        try:
            self.try_out(policy, env, runs, 0)
        except Diverged:
            return False
        return True


class Descent:
    """An ask-and-tell optimiser of a policy's fields. `start` must come before its steps.

    `trial` is a batch of environments and the runs of each, on which to try the policy's limits.

    Attributes:
        policy: Where it stands. It is the same object until it moves.
        method: `"gradient"` or `"differences"`.
        rounds: How many its steps have simulated.
    """

    def __init__(
        self,
        policy: Policy,
        trial: tuple[Environment, int],
        setting: Setting,
        rng: np.random.Generator,
        *,
        fields: Sequence[str] | str | None,
        method: str,
    ) -> None:
        if not isinstance(method, str) or method not in _METHODS:
            raise unknown_name("method", method, _METHODS)
        example = trial[0][0]
        plan = make_plan(policy, example, setting.spec, runs=1, backend=setting.backend)
        if plan.policies.shape:
            raise InputError(
                f"training takes one policy, got a stack of shape {plan.policies.shape}"
            )
        is_exploitable = plan.problem.ordering is Ordering.BREAKS_TIES
        if is_exploitable and (line := own_tie_break(plan.traced, plan.problem)):
            raise InputError(
                f"{type(policy).__name__} gives ties to the action listed first, at {line}, so "
                "training would learn where the best action is listed. Choose with "
                "jaxcb.best_action(index, task), whose ties go at random, or train with "
                "shuffle_actions=True"
            )
        self._coordinates = Coordinates(
            policy, plan.problem.task, fields, lambda other: setting.can_play(other, *trial)
        )
        self._setting, self._rng = setting, rng
        self._move_to(self._coordinates.start)
        self._actions, self.rounds = plan.problem.task.actions, 0
        self.method = method
        self._may_switch = method == "auto" and len(self._point) <= _MOST_BY_DIFFERENCES
        if method == "auto":
            plan = make_plan(self.policy, example, setting.spec, runs=1, backend=setting.backend)
            hidden, samples = unreachable(plan.problem)
            missed = [name for name in self._coordinates.names if f"policy.{name}" in hidden]
            self.method = (
                "gradient"
                if samples and not (missed or plan.traced.loop.can_stop)
                else "differences"
            )
            if missed and len(self._point) > _MOST_BY_DIFFERENCES:
                warn_caller(
                    f"{missed[0]} has no unbiased gradient, so all {len(self._point):,} numbers "
                    "are trained by differences, which is slow for so many: leave it out of "
                    "fields, or reach it smoothly from a SoftmaxPolicy's logits",
                    UserWarning,
                )
        self._slope = Jitted(jax.value_and_grad(self._weighted_regret), [4])

    def _move_to(self, point: np.ndarray) -> None:
        self._point, self.policy = point, self._coordinates.policy(point)

    def start(self, optimizer: optax.GradientTransformation | None, steps: int) -> None:
        """By default Adam, with a rate that falls to a twentieth over `steps`.

        Gradients are not made of unit length, which would hide the rare run with linear regret.
        """
        self.steps, self.budget = steps, Budget(steps)
        if optimizer is None:
            # Adam moves every entry at its rate, which is too much for a network's many.
            few = 2 if self.method == "gradient" else 32
            rate = _RATE * min(1, (few / len(self._point)) ** 0.25)
            optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps, 0.05), 0.8, 0.97)
        else:
            require_usable(optimizer, len(self._point), has_value_fn=False)

        def step(slope: Array, state: optax.OptState, point: Array, regret: Array) -> tuple:
            return update(optimizer, slope, state, point, value=regret, grad=slope)

        self._update, self._state = Jitted(step), optimizer.init(self._point)

    def step_shape(self, runs: int | None) -> tuple[int, int]:
        """The instances in a step, and the runs of each. A small problem's runs are cheap."""
        if runs is None:
            runs = int(np.clip(1024 // self._actions, 128, 512))
        runs = checks.whole_number("runs", runs, least=2)
        instances = int(np.clip(runs // 4, 1, _MOST_INSTANCES))
        return instances, -(-runs // instances)

    def screen(self, envs: Environment, weights: np.ndarray, runs: int) -> None:
        """Move each of a few fields to the best of a coarse grid, which steps are slow to cross."""
        coordinates = self._coordinates
        is_few = self.method == "differences" and len(self._point) <= _MOST_SCREENED_FIELDS
        for entry in coordinates.scalars if is_few or coordinates.was_unset else ():
            points = np.tile(self._point, (len(_SCREENED) + 1, 1))
            points[1:, entry] += _SCREENED
            points = coordinates.clip(points)
            try:
                regrets = self._regrets(points, envs, weights, runs)
            except Diverged:
                policies = map(coordinates.policy, points)
                points = points[[self._setting.can_play(each, envs, runs) for each in policies]]
                regrets = self._regrets(points, envs, weights, runs)
            self._move_to(points[regrets.argmin()])

    def ask(self) -> np.ndarray:
        """`[N, size]`: where it stands, or else opposite moves in random orthogonal directions."""
        if self.method == "gradient":
            return self._point[None]
        size = len(self._point)
        drawn = self._rng.standard_normal((size, min(size, _MOST_DIRECTIONS)))
        self._moves = _DIFFERENCE * size**0.25 * np.linalg.qr(drawn)[0].T
        return self._coordinates.clip(self._point + np.concatenate([self._moves, -self._moves]))

    def measure(
        self, points: np.ndarray, envs: Environment, weights: np.ndarray, runs: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """At each point, the instances' weighted regret on shared draws, and any gradient."""
        if self.method == "differences":
            return self._regrets(points, envs, weights, runs), None
        seed = self._rng.integers(2**32, size=2, dtype=np.uint32)
        self.rounds += len(weights) * runs * self._setting.horizon
        with on_named_device(self._setting.backend):
            regret, slope = self._slope(points[0], without_labels(envs), weights, seed, runs)
        if self._may_switch and np.isfinite(regret) and not np.isfinite(slope).all():
            # A root at zero, as of `c * log(t + 1)` in the first round, has no slope in JAX.
            self.method = "differences"
            return self.measure(self.ask(), envs, weights, runs)
        return regret, slope

    def tell(self, answer: tuple[np.ndarray, np.ndarray | None]) -> int:
        """Take a step, and give its number."""
        (regrets, slope), step = answer, self.budget.done + 1
        if slope is None:
            slope = paired_slope(self._moves, *regrets.reshape(2, -1))
        regret = np.asarray(regrets, np.float64).mean()
        if not np.isfinite(slope).all():
            what = "its regret" if np.isnan(regret) else "the gradient of its regret"
            raise Diverged(
                f"at step {step} {what} was not finite. Look for a root, a logarithm or a "
                "division at zero, even in the unused side of a jnp.where"
            )
        change, self._state = self._update(slope, self._state, self._point, regret)
        if np.isnan(change).any():
            raise Diverged(f"at step {step} the optimizer gave a step that is NaN")
        self._move_to(self._coordinates.clip(self._point + np.asarray(change, np.float64)))
        self.budget.count()
        return step

    def _weighted_regret(
        self, point: Array, envs: Environment, weights: Array, seed: Array, runs: int
    ) -> Array:
        policy = self._coordinates.policy(point)
        # No other back end has a derivative.
        options = {**vars(self._setting.spec), "backend": "scan"}
        return expected_regret(policy, envs, key=seed, runs=runs, **options) @ weights

    def _regrets(
        self, points: np.ndarray, envs: Environment, weights: np.ndarray, runs: int
    ) -> np.ndarray:
        policies = stack([self._coordinates.policy(point) for point in points])
        result = self._setting.try_out(policies, envs, runs, new_seed(self._rng))
        self.rounds += result.regret.size * result.horizon
        return result.mean @ weights


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(checks.MAX_SEED, dtype=np.uint64))
