"""Gradient ascent on the smoothed regret, from many starts at once, as the temperature falls."""

import functools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from .._blocks.threefry import threefry
from .._core.contracts import Policy, task_for
from .._core.pytree import canonical, float_type
from .._engine.devices import _on_each
from .._engine.layout import workers
from .._engine.plan import _checked_devices
from ._budget import MAX_ITERATIONS, Budget, Stage
from ._judge import Judge
from ._region import LARGEST_COORDINATE, Region, random_points
from ._smoothing import STEPS, diffuse

ADAM = optax.adam(0.4, b1=0.9, b2=0.99)
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.3, 0.02
_LAST_RATE = 0.1
_PATHS = 2
_SCORINGS = 8
_ITERATIONS_PER_CALL = 10
# A sum's last bit can vary with the batch, so restarts go in blocks whose width does not depend
# on the number of devices.
_WIDTHS = {"cpu": 8}
_WIDTH_ELSEWHERE = 256


class _Goal(NamedTuple):
    policy: Policy
    baseline: Policy | None
    region: Region
    horizon: Any
    words: Any


class _Restarts(NamedTuple):
    points: Any
    optimizer_state: Any
    values: Any


def ascend(
    judge: Judge, budget: Budget, rng: np.random.Generator, optimizer: Any
) -> Iterator[Stage]:
    """Every restart's iterations, with an exact scoring of them all now and then."""
    devices, region = _checked_devices(None), judge.space._region
    width = min(budget.candidates, _WIDTHS.get(devices[0].platform, _WIDTH_ELSEWHERE))
    points = random_points(rng, budget.candidates, region.size) / 2
    words = rng.integers(2**32, size=2, dtype=np.uint32)
    goal = _Goal(judge.policy, judge.baseline, region, np.int32(judge.horizon), words)
    start, advance = _compiled(devices, optimizer)

    def on_each_device(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: np.stack([leaf] * len(devices)), tree)

    shape = (math.ceil(len(points) / (width * len(devices))), len(devices), width, region.size)
    waves = [start(wave) for wave in np.resize(points, shape).astype(float_type())]
    goal = on_each_device(canonical(goal))
    done, scorings, last = 0, 0, budget.iterations or MAX_ITERATIONS
    per_call = min(_ITERATIONS_PER_CALL, math.ceil(last / _SCORINGS))
    with ThreadPoolExecutor(workers(devices)) as pool:
        while True:
            spent = budget.spent(done)
            count = min(per_call, last - done)
            temperature = _FIRST_TEMPERATURE * (_LAST_TEMPERATURE / _FIRST_TEMPERATURE) ** spent
            schedule = on_each_device(canonical((done, count, temperature, _LAST_RATE**spent)))
            waves = list(pool.map(functools.partial(_wait, advance, goal, schedule), waves))
            done += count
            points = np.concatenate([wave.points for wave in waves]).reshape(-1, region.size)
            values = np.concatenate([wave.values for wave in waves]).ravel()
            points, values = points[: budget.candidates], values[: budget.candidates]
            scores = None
            if (due := 1 + math.floor(budget.spent(done) * _SCORINGS)) > scorings:
                scores, scorings = judge.score(points, budget.trial_runs), due
            yield Stage(done, points, scores, float(np.fmax.reduce(values)), temperature)


def _wait(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.block_until_ready(function(*arguments))


@functools.lru_cache(maxsize=16)
def _compiled(devices: tuple[Any, ...], optimizer: Any) -> tuple[Any, Any]:
    optimizer = optax.with_extra_args_support(optimizer)

    def start(points: Array) -> _Restarts:
        return _Restarts(points, jax.vmap(optimizer.init)(points), jnp.zeros_like(points[:, 0]))

    def advance(goal: _Goal, schedule: Any, restarts: _Restarts) -> _Restarts:
        done, count, temperature, rate = schedule

        def iterate(number: Array, restarts: _Restarts) -> _Restarts:
            # All restarts share an iteration's noise, so it is drawn once.
            paths = jnp.arange(_PATHS, dtype=jnp.uint32)
            words = threefry(tuple(goal.words), paths * 0 + number.astype(jnp.uint32), paths)
            loss = functools.partial(_loss, goal, temperature, jnp.stack(words, 1))
            return jax.vmap(functools.partial(_improve, optimizer, loss, rate))(restarts)

        return lax.fori_loop(done, done + count, iterate, restarts)

    return _on_each(devices, start), _on_each(devices, advance)


def _loss(goal: _Goal, temperature: Array, words: Array, point: Array) -> Array:
    env = goal.region.environment(point)
    task = task_for(env, goal.horizon)

    def regret(policy: Policy) -> Array:
        return jax.vmap(lambda one: diffuse(policy, env, task, temperature, one, STEPS))(
            words
        ).mean()

    return (0 if goal.baseline is None else regret(goal.baseline)) - regret(goal.policy)


def _improve(
    optimizer: Any, loss: Callable[[Array], Array], rate: Array, restart: _Restarts
) -> _Restarts:
    point = restart.points
    value, gradient = jax.value_and_grad(loss)(point)
    # At a low temperature a rare path has a huge gradient, so only the direction is kept.
    gradient = jnp.where(jnp.isfinite(gradient).all(), gradient, 0)
    direction = gradient / jnp.maximum(jnp.abs(gradient).max(), 1e-30)
    direction /= jnp.maximum(jnp.sqrt((direction**2).sum()), 1)
    update, state = optimizer.update(
        direction, restart.optimizer_state, point, value=value, grad=gradient, value_fn=loss
    )
    moved = point + rate * jnp.where(jnp.isfinite(update), update, 0)
    return _Restarts(jnp.clip(moved, -LARGEST_COORDINATE, LARGEST_COORDINATE), state, -value)
