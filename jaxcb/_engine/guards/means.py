"""Checking that a user's environment draws by the means and the marginals that it gives."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._blocks.threefry import any_key, as_key
from ..._core.contracts import Environment, means_move
from ..._core.errors import InputError
from ..._core.executables import Jitted
from ..._core.pytree import is_key, is_traced
from ..freshness import Program, program_of

_MOST_ACTIONS = 32
_BATCH, _NUMBERS_IN_A_BATCH = 512, 2**20
# A first look with few batches only suspects. A rare jackpot or a heavy tail can fool it.
_SUSPECT, _SURE, _BATCHES_TO_BE_SURE = 3.5, 6.5, 4096
# In standard deviations of a reward. It lets through means that were themselves estimated.
_TOLERANCE = 0.01


class WrongMeans(InputError):
    """An environment does not pay what it says."""


def require_marginals(env: Environment, state: object, marginals: np.ndarray) -> None:
    """One mean, of an irregular function, stands for a row."""
    claimed = marginals @ np.asarray(_scattered(np.arange(marginals.shape[1])))
    if found := MeansCheck(env, state, _context).mismatch(env, state, 0, claimed, 1):
        raise WrongMeans(
            f"{type(env).__name__}.step does not draw the contexts of action {found[0]} by that "
            "row of its marginals. To mislead a policy on purpose, pass told_marginals="
        )


def _reward(env: Environment, state: object, action: Array, key: Array) -> Array:
    return jnp.asarray(env.step(state, action, env.noise(key))[1][1], float)


def _context(env: Environment, state: object, action: Array, key: Array) -> Array:
    return _scattered(env.step(state, action, env.noise(key))[1][0])


def _scattered(context: Array | np.ndarray) -> Array:
    """In [0, 1), and far apart for neighbours, by the golden ratio."""
    return (jnp.asarray(context).astype(jnp.uint32) * np.uint32(0x9E3779B9)) / 2.0**32


class MeansCheck:
    """Draws a number for each action from a state of an environment, apart from any run's draws."""

    def __init__(
        self, env: Environment, state: object, draw: Callable[..., Array] = _reward
    ) -> None:
        self._program = program_of(draw, env, state, np.int32(0), any_key())
        noise = jax.eval_shape(env.noise, any_key())
        size = sum(leaf.size for leaf in jax.tree.leaves(noise))
        self._batch = max(1, min(_BATCH, _NUMBERS_IN_A_BATCH // max(1, size)))
        self._rng = np.random.default_rng(0)

    def require(
        self, env: Environment, state: object, t: int, claimed: np.ndarray, width: float
    ) -> None:
        """Raise unless a step from `state`, after `t` rounds, has the mean rewards `claimed`."""
        if found := self.mismatch(env, state, t, claimed, width):
            action, mean = found
            source = "action_means_at" if means_move(env) else "action_means"
            advice = "Regret is measured against those, so step must agree with them"
            if t and not means_move(env):
                advice = "If its means move with its state, define action_means_at(state)"
            raise WrongMeans(
                f"{type(env).__name__} pays action {action} a mean of {mean:.3g}"
                f"{f' after {t:,} rounds' if t else ''}, where {source} gives "
                f"{claimed[action]:.3g}. {advice}"
            )

    def mismatch(
        self, env: Environment, state: object, t: int, claimed: np.ndarray, width: float
    ) -> tuple[int, float] | None:
        """An action whose draws surely have another mean than `claimed`, and that mean."""
        if is_traced(self._program.constants):
            return None
        actions = self._rng.permutation(len(claimed))[:_MOST_ACTIONS].astype(np.int32)
        means = np.asarray(claimed)

        def errors(
            actions: np.ndarray, batches: int, pools: bool, rekeys: bool = True
        ) -> tuple[np.ndarray, ...]:
            """Each mean's error, by how much that is intolerable, and its standard error."""
            words = self._rng.integers(2**32, size=2, dtype=np.uint32)
            given = env, state, actions, means[actions], words, np.int32(batches), np.bool_(rekeys)
            moments = np.asarray(_moments(self._program, self._batch, *given), float)
            error, square = moments.mean(0, keepdims=True).T if pools else moments.T
            draws = batches * self._batch * (len(actions) if pools else 1)
            spread = np.sqrt(np.maximum(square - error**2, 0))
            scale = width if math.isfinite(width) else max(1, np.abs(means).max())
            # The last term allows for a reward too rare to have been seen.
            allowed = _TOLERANCE * spread + 1e-4 * np.abs(means).max() + 20 * pools * scale / draws
            return error, np.abs(error) - allowed, spread / math.sqrt(draws)

        _, excess, noise = errors(actions, 8 if t else 32, False)
        worst = np.nan_to_num(excess - _SUSPECT * noise, nan=-1)
        if worst.max() <= 0:
            return None
        action = actions[worst.argmax()]
        batches = -(-_BATCHES_TO_BE_SURE // len(actions))
        # A key in the state may be where rewards get their noise, or what settles the means.
        trials = [
            errors(np.full_like(actions, action), batches, True, rekeys)
            for rekeys in {True, not any(map(_holds_a_key, jax.tree.leaves(state)))}
        ]
        if all(excess > _SURE * noise for _, excess, noise in trials):
            (error,), _, _ = trials[-1]
            return int(action), float(means[action] + error)
        return None


def _holds_a_key(leaf: Array) -> bool:
    return is_key(leaf) or (leaf.dtype == np.uint32 and leaf.shape[-1:] == (2,))


@functools.partial(Jitted, static_argnums=[1])
def _moments(
    reward: Program,
    batch: int,
    env: Environment,
    state: object,
    actions: Array,
    means: Array,
    words: Array,
    batches: Array,
    rekeys: Array,
) -> Array:
    """`[actions, 2]`, the mean and the mean square of the rewards less `means`."""

    def draw(action: Array, key: Array) -> Array:
        def rekeyed(leaf: Array) -> Array:
            if not _holds_a_key(leaf):
                return leaf
            words = jax.random.key_data(leaf) if is_key(leaf) else leaf
            words ^= rekeys * jax.random.bits(jax.random.fold_in(key, 2**31), words.shape, "uint32")
            impl = jax.random.key_impl(leaf) if is_key(leaf) else None
            return words if impl is None else jax.random.wrap_key_data(words, impl=impl)

        return reward(env, jax.tree.map(rekeyed, state), action, key)

    def add_batch(number: Array, totals: Array) -> Array:
        place = number % len(actions)
        keys = jax.random.split(as_key(words[0], words[1] + number.astype(jnp.uint32)), batch)
        errors = jax.vmap(draw, (None, 0))(actions[place], keys) - means[place]
        return totals.at[place].add(jnp.stack([errors.mean(), (errors**2).mean()]))

    totals = jnp.zeros((len(actions), 2), float)
    return lax.fori_loop(np.int32(0), batches * len(actions), add_batch, totals) / batches
