"""Checking an environment against the contract."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import stats

from .._blocks.threefry import as_key
from .._core import checks
from .._core.contracts import Choice, Environment, Outcome, Policy, Task, means_move, task_for
from .._core.pytree import canonical
from .._core.stacks import without_labels
from .._engine import seed_words, simulate
from .._engine.guards.means import WrongMeans
from ._promises import assert_same, promise, require

_FALSE_ALARM = 1e-7
# Every draw is held in memory.
_MOST_DRAWS = 10**7
_STOPS = 12


def check_environment(
    env: Environment, *, draws: int = 20_000, seed: int = 0, horizon: int = 100_000
) -> None:
    """Check one environment against the contract.

    It must be pure and keep its state's form. From its first state, each action's contexts must
    follow `marginals`, if it has them, and its rewards must lie in `reward_range` with the mean
    that `action_means` gives. If it has a state, the means are checked again from some fifty states
    that two runs pass through: they must stay as they were, or be those of `action_means_at`.
    A sound environment fails by chance less than once in a million checks.

    Args:
        env: One instance.
        draws: The draws per action and state, at most 10^7. More of them detect a smaller error.
        seed: The random seed.
        horizon: The length of those two runs. A change that comes later is not seen.

    Example:
        ```python
        jaxcb.testing.check_environment(jaxcb.make_environment("asia"))
        ```
    """
    draws, words = checks.whole_number("draws", draws, most=_MOST_DRAWS), seed_words(seed)
    horizon = checks.whole_number("horizon", horizon, most=checks.MAX_HORIZON)
    with promise("have valid marginals, for one instance"):
        task = task_for(env, 1)
        require(not task.instance_shape, f"it is a batch of shape {task.instance_shape}")
    # The checks below say more about the rewards than a run can.
    with promise("run under simulate"), contextlib.suppress(WrongMeans):
        simulate(_InRotation(), env, horizon=2 * task.actions, seed=seed)

    def draw(env: Environment, action: Any, key: Any) -> Outcome:
        for_start, for_noise = jax.random.split(key)
        return env.step(env.init(for_start), action, env.noise(for_noise))[1]

    keys = jax.random.split(as_key(*words), draws + 1)
    keys, for_runs, bare = keys[:-1], keys[-1], canonical(without_labels(env))
    sample = jax.jit(jax.vmap(draw, (None, None, 0)))
    with promise("be pure: give the same outcome for the same key"):
        again = jax.jit(jax.vmap(lambda *arguments: draw(*arguments), (None, None, 0)))
        assert_same(sample(bare, np.int32(0), keys), again(bare, np.int32(0), keys))

    means = np.asarray(env.action_means())
    for action in range(task.actions):
        contexts, rewards = sample(bare, np.int32(action), keys)
        if task.has_table:
            _check_contexts(env, action, np.asarray(contexts))
        _check_range(task, f"under action {action}", np.asarray(rewards))
        if not means_move(env):
            with promise(f"pay the mean that action_means gives, under action {action}"):
                _require_mean(task, np.asarray(rewards), means[action])
    if means_move(env) or jax.tree.leaves(bare.init(for_runs)):
        _check_later_states(bare, task, horizon, keys, for_runs)


def _check_contexts(env: Any, action: int, contexts: np.ndarray) -> None:
    marginals, draws = np.asarray(env.marginals, np.float64), len(contexts)
    level = _FALSE_ALARM / marginals.size
    with promise(f"draw contexts from its marginals, under action {action}"):
        seen = np.bincount(contexts.astype(int), minlength=marginals.shape[1])
        law = stats.binom(draws, np.minimum(marginals[action], 1))
        is_likely = (law.cdf(seen) > level) & (law.sf(seen - 1) > level)
        require(is_likely.all(), f"it drew {seen / draws}, not {marginals[action]}")


def _check_range(task: Task, where: str, rewards: np.ndarray) -> None:
    low, high = map(float, task.reward_range)
    with promise(f"pay rewards in its reward_range, {where}"):
        require(
            low <= rewards.min() and rewards.max() <= high,
            f"they ran from {rewards.min():g} to {rewards.max():g}, not {low:g} to {high:g}",
        )


def _require_mean(task: Task, rewards: np.ndarray, claimed: Any, advice: str = "") -> None:
    low, high = map(float, task.reward_range)
    mean, claimed, draws = rewards.mean(dtype=float), float(claimed), len(rewards)
    # The second term allows for a reward too rare to have been seen.
    width = high - low if np.isfinite(high - low) else max(1, abs(claimed))
    allowed = 6.5 * rewards.std(dtype=float) / np.sqrt(draws) + 20 * width / draws
    require(abs(mean - claimed) <= allowed, f"it paid {mean:.4g}, not {claimed:.4g}{advice}")


def _check_later_states(
    env: Environment, task: Task, horizon: int, keys: Array, key: Array
) -> None:
    @jax.jit
    def sample(env: Environment, state: Any, action: Any, keys: Array) -> Array:
        return jax.vmap(lambda key: env.step(state, action, env.noise(key))[1][1])(keys)

    # Both odd and even rounds, early and late.
    evenly = np.linspace(0, horizon - 1, _STOPS).astype(int)
    stops = np.unique([*np.geomspace(1, horizon, _STOPS).astype(int), *evenly]).astype(np.int32)
    source, advice = "action_means_at", ""
    if not means_move(env):
        source = "action_means"
        advice = ". If its means move with its state, define action_means_at(state)"
    walk = jax.jit(lambda env, key, persists: _walk(env, stops, key, persists, task.actions))
    for run, run_key in enumerate(jax.random.split(key)):
        states = walk(env, run_key, run == 1)
        for place, stop in enumerate(stops):
            state = jax.tree.map(lambda leaf, at=place: leaf[at], states)
            means = np.asarray(env.action_means_at(state))
            for action in range(task.actions):
                rewards = np.asarray(sample(env, state, np.int32(action), keys))
                where = f"under action {action} after {stop:,} rounds"
                _check_range(task, where, rewards)
                with promise(f"pay the mean that {source} gives, {where}"):
                    _require_mean(task, rewards, means[action], advice)


def _walk(env: Environment, stops: Any, key: Array, persists: Array, actions: int) -> Any:
    """The state at each stop. An action is drawn for each round, or else kept between stops."""
    for_start, for_rounds = jax.random.split(key)

    def to_stop(carry: Any, stop: Array) -> Any:
        def play(t: Array, state: Any) -> Any:
            round_key = jax.random.fold_in(for_rounds, jnp.where(persists, start, t))
            action = jax.random.randint(jax.random.split(round_key)[0], (), 0, actions, jnp.int32)
            noise = env.noise(jax.random.split(jax.random.fold_in(for_rounds, t))[1])
            stepped = env.step(state, action, noise)[0]
            return jax.tree.map(_like, stepped, state)

        start, state = carry
        state = lax.fori_loop(start, stop, play, state)
        return (stop, state), state

    first = jax.tree.map(jnp.asarray, env.init(for_start))
    return lax.scan(to_stop, (jnp.int32(0), first), stops)[1]


def _like(new: Any, old: Array) -> Array:
    return new if getattr(new, "dtype", None) == old.dtype else jnp.asarray(new, old.dtype)


class _InRotation(Policy):
    def init(self, task: Task) -> Any:
        return ()

    def act(self, state: Any, task: Task, t: Any, key: Any) -> Choice:
        return Choice(t % task.actions)

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Any:
        return state
