"""Checks that a policy or an environment keeps the contract. A breach raises `AssertionError`."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from ._blocks.threefry import as_key
from ._core import checks
from ._core.contracts import Choice, Environment, Outcome, Policy, Task, task_for
from ._core.errors import GuaranteeWarning, InputError
from ._core.stacks import Members, without_labels
from ._engine.rollout import rollout
from ._engine.simulate import simulate
from ._engine.streams import seed_words
from .environments._random import random_non_benign
from .policies._naming import as_policy

__all__ = ["check_environment", "check_policy"]

_FALSE_ALARM = 1e-7
# Every round and every draw is held in memory.
_MOST_ROUNDS = 10**6
_MOST_DRAWS = 10**7


def check_policy(
    policy: Policy | str, env: Environment | None = None, *, horizon: int = 60, seed: int = 0
) -> None:
    """Check one policy against the contract.

    It must trace with a traced horizon, keep its state's form, choose actions that exist, be
    pure, take several choices before their updates, learn from `choice.action`, and give the same
    runs alone, in a batch and resumed.

    Args:
        policy: The policy or its name.
        env: Where to try it. By default a small random environment.
        horizon: The rounds to play, at most 10^6.
        seed: The random seed.
    """
    policy = as_policy(policy)
    horizon = checks.whole_number("horizon", horizon, most=_MOST_ROUNDS)
    seed_words(seed)
    if env is None:
        env = random_non_benign(actions=5, contexts=3, seed=seed)
    task = task_for(env, horizon)
    if task.marginals.ndim > 2 or Members.of_policy(policy).shape:
        raise InputError("check_policy takes one policy and one instance, and not a stack of them")
    options: dict[str, Any] = {"horizon": horizon, "seed": seed}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GuaranteeWarning)
        with _promise("run under simulate, with the horizon and its fields traced"):
            batch = simulate(policy, env, runs=8, block_size=8, trajectories=True, **options)
        with _promise("give the same run alone, and when resumed, as in a batch"):
            first = rollout(policy, env, run=5, rounds=horizon // 2, **options)
            alone = rollout(policy, env, run=5, resume=first, **options)
            _assert_same(alone.action_counts, batch.action_counts[5])
    assert batch.trajectories is not None
    history = [values[0] for values in batch.trajectories]
    _check_by_hand(policy, task, *history)


def _check_by_hand(policy: Policy, task: Task, actions: Any, contexts: Any, rewards: Any) -> None:
    keys = jax.random.split(jax.random.key(0), len(actions))
    outcomes = [Outcome(*pair) for pair in zip(contexts, rewards, strict=True)]
    act, update = jax.jit(type(policy).act), jax.jit(type(policy).update)
    state = jax.jit(type(policy).init)(policy, task)

    with _promise("be pure: give the same result, and change nothing, when called again"):
        # Fresh functions, or JAX would hand back its first trace.
        def first_round() -> Any:
            state = policy.init(task)
            choice = policy.act(state, task, jnp.int32(0), keys[0])
            return choice, policy.update(state, task, choice, outcomes[0])

        _assert_same(jax.jit(lambda: first_round())(), jax.jit(lambda: first_round())())

    with _promise("take several choices before their updates, in any order"):
        late = state
        for start in range(0, len(keys) - 2, 3):
            rounds = range(start, start + 3)
            choices = {t: act(policy, late, task, np.int32(t), keys[t]) for t in rounds}
            for t in reversed(rounds):
                _require(0 <= choices[t].action < task.actions, f"it chose {choices[t].action}")
                late = update(policy, late, task, choices[t], outcomes[t])
        chex.assert_trees_all_equal_shapes(late, state)

    if not policy.learns_from_logs:
        return
    with _promise("learn from choice.action, so that choice._replace(action=...) replays a log"):
        for t, action in enumerate(actions):
            choice, other = (
                act(policy, each, task, np.int32(t), keys[t]) for each in (state, late)
            )
            _require(0 <= choice.action < task.actions, f"it chose {choice.action}")
            replayed = choice._replace(action=other.action)
            own, others, from_log = (
                update(policy, state, task, each, outcomes[t]) for each in (choice, other, replayed)
            )
            is_deaf = _is_same(own, from_log) and not _is_same(own, others)
            _require(choice.action == other.action or not is_deaf, "it learns from another field")
            state = update(policy, state, task, choice._replace(action=action), outcomes[t])


def check_environment(env: Environment, *, draws: int = 20_000, seed: int = 0) -> None:
    """Check one environment against the contract.

    It must be pure and keep its state's form. From its first state, each action's contexts must
    follow `marginals`, and its rewards must lie in `reward_range` with the mean that
    `action_means` gives. A sound environment fails by chance less than once in a million checks.

    Args:
        env: One instance.
        draws: The draws per action, at most 10^7. More of them detect a smaller error.
        seed: The random seed.
    """
    draws, words = checks.whole_number("draws", draws, most=_MOST_DRAWS), seed_words(seed)
    with _promise("have valid marginals, for one instance"):
        task = task_for(env, 1)
        _require(task.marginals.ndim == 2, f"their shape is {task.marginals.shape}")
    with _promise("run under simulate"):
        simulate(_InRotation(), env, horizon=2 * task.actions, seed=seed)

    def draw(env: Environment, action: Any, key: Any) -> Outcome:
        for_start, for_noise = jax.random.split(key)
        return env.step(env.init(for_start), action, env.noise(for_noise))[1]

    keys = jax.random.split(as_key(*words), draws)
    bare = without_labels(env)
    sample = jax.jit(jax.vmap(draw, (None, None, 0)))
    with _promise("be pure: give the same outcome for the same key"):
        again = jax.jit(jax.vmap(lambda *arguments: draw(*arguments), (None, None, 0)))
        _assert_same(sample(bare, np.int32(0), keys), again(bare, np.int32(0), keys))

    means = env.action_means()
    marginals = np.asarray(env.marginals, np.float64)  # type: ignore[attr-defined]
    low, high = map(float, task.reward_range)
    level = _FALSE_ALARM / marginals.size
    for action in range(task.actions):
        contexts, rewards = map(np.asarray, sample(bare, np.int32(action), keys))
        with _promise(f"draw contexts from its marginals, under action {action}"):
            seen = np.bincount(contexts.astype(int), minlength=task.contexts)
            law = stats.binom(draws, np.minimum(marginals[action], 1))
            is_likely = (law.cdf(seen) > level) & (law.sf(seen - 1) > level)
            _require(is_likely.all(), f"it drew {seen / draws}, not {marginals[action]}")
        with _promise(f"pay rewards in its reward_range, under action {action}"):
            _require(
                low <= rewards.min() and rewards.max() <= high,
                f"they ran from {rewards.min():g} to {rewards.max():g}, not {low:g} to {high:g}",
            )
        with _promise(f"pay the mean that action_means gives, under action {action}"):
            mean, claimed = rewards.mean(dtype=float), float(means[action])
            # The second term allows for a reward too rare to have been seen.
            width = high - low if np.isfinite(high - low) else max(1, abs(claimed))
            allowed = 6.5 * rewards.std(dtype=float) / np.sqrt(draws) + 20 * width / draws
            _require(abs(mean - claimed) <= allowed, f"it paid {mean:.4g}, not {claimed:.4g}")


class _InRotation(Policy):
    def init(self, task: Task) -> Any:
        return ()

    def act(self, state: Any, task: Task, t: Any, key: Any) -> Choice:
        return Choice(t % task.actions)

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Any:
        return state


@contextlib.contextmanager
def _promise(text: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AssertionError(f"it must {text}, but: {error}") from error


def _is_same(first: Any, second: Any) -> bool:
    def plain(leaf: Any) -> Any:
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return jax.random.key_data(leaf) if is_key else leaf

    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.array_equal(plain(ours), plain(theirs), equal_nan=True) for ours, theirs in pairs)


def _assert_same(first: Any, second: Any) -> None:
    _require(_is_same(first, second), f"{first} became {second}")


def _require(holds: Any, otherwise: str) -> None:
    """Unlike an assert statement, this still checks under `python -O`."""
    if not holds:
        raise AssertionError(otherwise)
