"""Gradient ascent on the smoothed regret, from many starts at once, as the temperature falls."""

import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from .._blocks.threefry import threefry
from .._core.contracts import Policy, task_for
from .._core.jobs import Jobs
from .._core.optimisation import MAX_ITERATIONS, Budget, optimise, update
from .._core.pytree import canonical, float_type
from .._engine import candidates
from .._gradients.smoothability import soft_program
from .._gradients.smoothed import TEMPERATURE, diffuse
from ._objective import Objective, Trials
from ._region import LARGEST_COORDINATE, Region, random_points
from ._selection import Standing

_ADAM = optax.adam(0.4, b1=0.9, b2=0.99)
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.3, 0.02
_LAST_RATE = 0.1
_PATHS = 2
_SCORINGS = 8
_READINGS = 32
_ITERATIONS_PER_CALL = 10
# A high temperature is meant to blur, so the smoothed regret is held to the exact one only late.
_SPENT_BEFORE_DOUBT, _WARMEST_DOUBTED = 0.7, 0.045
# A search smooths coarsely: the exact simulator has the last word.
_STEPS = 64


class _Goal(NamedTuple):
    policy: Policy
    baseline: Policy | None
    region: Region
    horizon: ArrayLike
    words: Array | np.ndarray
    # Static, so that a change to a global which a user's policy reads is compiled in.
    programs: tuple[object, ...] = ()
    told_marginals: ArrayLike | None = None
    # About the most regret that there can be.
    ceiling: ArrayLike = 1.0


class _Restarts(NamedTuple):
    """`values` are the smoothed objectives, averaged over the iterations of the last call."""

    points: Array
    optimizer_state: optax.OptState
    values: Array


class GradientAscent:
    """Moves blocks of restarts, which are dealt out to the devices and driven by host threads.

    It asks for an exact scoring of them all at the start, and then now and again.

    Each block is sharded to one device. A program partitioned over a mesh is simplified
    differently by XLA, and would round differently from the same program on a single device.
    """

    def __init__(
        self,
        objective: Objective,
        budget: Budget,
        restarts: int,
        trial_runs: int,
        rng: np.random.Generator,
        optimizer: optax.GradientTransformation | None,
    ) -> None:
        self.budget, self._objective, self._trial_runs = budget, objective, trial_runs
        plans, region = objective.plans, objective.space._region
        self._backend = plans[0].backend
        # A sum's last bit can vary with the batch, so the width ignores the number of devices.
        self._width = min(restarts, self._backend.tuning.restarts)
        self._points = random_points(rng, restarts, region.size) / 2
        words = rng.integers(2**32, size=2, dtype=np.uint32)
        policy, baseline, *_ = *(plan.problem.policy for plan in plans), None
        programs = tuple(soft_program(plan.problem.policy, plan.problem.task) for plan in plans)
        programs += (region.program(),)
        told = None if objective.spec.told_marginals is None else plans[0].problem.task.marginals
        horizon = np.int32(objective.horizon)
        ceiling = objective.horizon * (objective.space._reward_unit or 1.0)
        goal = _Goal(policy, baseline, region, horizon, words, programs, told, ceiling)
        self._goal = _in_one_slot(goal)
        self._optimizer = _ADAM if optimizer is None else optimizer
        self._moving: Iterator[_Restarts] | None = None
        self._values, self._temperature = np.full(restarts, np.nan), np.nan
        self._scorings, self._best_trials = 0, list[float]()

    def standings(self) -> Generator[Standing]:
        def measure(trials: Trials | None) -> np.ndarray | None:
            return None if trials is None else self._objective.measure(trials).mean((1, 2))

        threads = self._backend.workers * len(self._backend.devices)
        with Jobs(threads, lingers=False) as self._jobs:
            yield from optimise(self, measure)

    def ask(self) -> Trials | None:
        if not self._best_trials:
            # The simulator compiles while the gradient does.
            self._restarts = self._blocks(self._points)
            self._start_moving()
        else:
            self._restarts = blocks = list(self._moving or self._start_moving())
            self._moving, count = None, len(self._points)
            self._points = np.concatenate([block.points for block in blocks], 1)[0, :count]
            self._values = np.concatenate([block.values for block in blocks], 1)[0, :count]
            self.budget.count(self._steps)
            if (due := math.floor(self.budget.spent * _SCORINGS)) == self._scorings:
                return None
            self._scorings = due
        return Trials(self._points[:, None], self._trial_runs)

    def tell(self, answer: np.ndarray | None) -> Standing:
        points = self._points
        if answer is None:
            return Standing(favourites=lambda: points)
        self._best_trials.append(answer.max())
        if not self.budget.done:
            return Standing(points, answer)
        doubt = _downhill(self._best_trials) if self.budget.spent >= _SPENT_BEFORE_DOUBT else None
        if doubt is None and self._temperature <= _WARMEST_DOUBTED:
            doubt = self._disagreement(self._values, answer)
        smoothed = float(np.fmax.reduce(self._values))
        return Standing(points, answer, None, smoothed, self._temperature, doubt)

    def _start_moving(self) -> Iterator[_Restarts]:
        done, spent, last = self.budget.done, self.budget.spent, self.budget.iterations
        last = last or MAX_ITERATIONS
        self._steps = min(_ITERATIONS_PER_CALL, math.ceil(last / _SCORINGS), last - done)
        self._temperature = _FIRST_TEMPERATURE * (_LAST_TEMPERATURE / _FIRST_TEMPERATURE) ** spent
        move = functools.partial(
            self._move, done, self._steps, self._temperature, _LAST_RATE**spent
        )
        self._moving = self._jobs.in_order(move, self._restarts)
        return self._moving

    def _disagreement(self, values: np.ndarray, scores: np.ndarray) -> str | None:
        """How the smoothed `values` of the restarts belie their exact `scores`, if they do."""
        space, horizon = self._objective.space, self._objective.horizon
        # Every policy may lose some multiple of this, so a tenth of it is no disagreement.
        slight = 0.1 * space._reward_unit * math.sqrt(space.actions * horizon)
        larger = np.maximum(np.abs(values), np.abs(scores)).mean()
        if not np.abs(values - scores).mean() <= max(larger / 2, slight):
            return (
                f"its restarts average {values.mean():.3g} smoothed and {scores.mean():.3g} exact, "
                f"and differ by {np.abs(values - scores).mean():.3g} on average"
            )
        return None

    def smoothed_objective(self, point: np.ndarray) -> float:
        """The smoothed objective at the usual temperature, averaged over new noise.

        It is read from steps of length zero, which spares a compilation.
        """
        (block,) = self._blocks(point[None])
        numbers = range(MAX_ITERATIONS, MAX_ITERATIONS + _READINGS)
        readings = [self._move(number, 1, TEMPERATURE, 0.0, block).values for number in numbers]
        return float(np.mean(np.asarray(readings, np.float64)[:, 0, 0]))

    def _blocks(self, points: np.ndarray) -> list[_Restarts]:
        """A block that is short of restarts repeats some."""
        shape = (math.ceil(len(points) / self._width), 1, self._width, points.shape[1])
        blocks = np.resize(points, shape).astype(float_type())
        return [
            _compiled(device, self._optimizer)[0](block)
            for block, device in zip(blocks, itertools.cycle(self._backend.devices))
        ]

    def _move(
        self, done: int, count: int, temperature: float, rate: float, block: _Restarts
    ) -> _Restarts:
        advance = _compiled(block.points.device, self._optimizer)[1]
        schedule = _in_one_slot((done, count, temperature, rate))
        return jax.block_until_ready(advance(self._goal, schedule, block))


def _downhill(best_trials: list[float]) -> str | None:
    """Among many actions, a soft-max spreads over near-ties that the policy itself tells apart."""
    start, later = best_trials[0], max(best_trials[1:])
    if start > 0 and later < start / 2:
        return f"its steps took the best exact score from {start:.3g} down to {later:.3g}"
    return None


def _in_one_slot(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[None], canonical(tree))


@functools.lru_cache(maxsize=256)
def _compiled(device: Any, optimizer: Any) -> tuple[Any, Any]:
    def start(points: Array) -> _Restarts:
        return _Restarts(points, jax.vmap(optimizer.init)(points), jnp.zeros_like(points[:, 0]))

    def advance(goal: _Goal, schedule: Any, restarts: _Restarts) -> _Restarts:
        done, count, temperature, rate = schedule

        def iterate(number: Array, restarts: _Restarts) -> _Restarts:
            # All restarts share an iteration's noise, so it is drawn once.
            paths = jnp.arange(_PATHS, dtype=jnp.uint32)
            words = threefry(tuple(goal.words), paths * 0 + number.astype(jnp.uint32), paths)
            loss = functools.partial(_loss, goal, temperature, jnp.stack(words, 1))
            improve = functools.partial(_improve, optimizer, loss, goal.ceiling, rate)
            moved = jax.vmap(improve)(restarts)
            return moved._replace(values=restarts.values + moved.values / count.astype(rate.dtype))

        fresh = restarts._replace(values=jnp.zeros_like(restarts.values))
        return lax.fori_loop(done, done + count, iterate, fresh)

    def on_each(function: Any) -> Any:
        compiled = candidates(devices=[device])[0].compiled
        return compiled(lambda *blocks: jax.lax.map(lambda one: function(*one), blocks))

    return on_each(start), on_each(advance)


def _loss(goal: _Goal, temperature: Array, words: Array, point: Array) -> Array:
    env = goal.region.environment(point)
    task = task_for(env, goal.horizon, goal.told_marginals)

    def regret(policy: Policy) -> Array:
        def path(one: Array) -> Array:
            return diffuse(policy, env, task, temperature, one, _STEPS, goal.programs)[0]

        return jax.vmap(path)(words).mean()

    return (0 if goal.baseline is None else regret(goal.baseline)) - regret(goal.policy)


def _improve(
    optimizer: optax.GradientTransformation,
    loss: Callable[[Array], Array],
    ceiling: ArrayLike,
    rate: Array,
    restart: _Restarts,
) -> _Restarts:
    point = restart.points
    value, gradient = jax.value_and_grad(loss)(point)
    # At a low temperature a rare path has a huge gradient, so only the direction is kept.
    gradient = jnp.where(jnp.isfinite(gradient).all(), gradient, 0)
    direction = gradient / jnp.maximum(jnp.abs(gradient).max(), 1e-30)
    direction /= jnp.maximum(jnp.sqrt((direction**2).sum()), 1)
    # Optimisers that read the loss take it to be positive: Polyak's step would go backwards.
    shown = jnp.exp(value / ceiling)
    change, state = update(
        optimizer,
        direction,
        restart.optimizer_state,
        point,
        value=shown,
        grad=shown * gradient / ceiling,
        value_fn=lambda other: jnp.exp(loss(other) / ceiling),
    )
    moved = point + rate * jnp.where(jnp.isfinite(change), change, 0)
    return _Restarts(jnp.clip(moved, -LARGEST_COORDINATE, LARGEST_COORDINATE), state, -value)
