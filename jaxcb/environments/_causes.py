"""Binary causes that are drawn side by side, at a cost linear in their number.

A setting is a row of chances. There is one, or there are two and a confounder Z picks between
them. The actions are `do()`, `do(X1=0)`, `do(X1=1)` and so on, and then `do(Z=0)` and `do(Z=1)`.
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.sampling import uniforms
from .._blocks.threefry import uniform_pair
from .._core import checks
from .._core.batches import takes_batches
from .._core.contracts import Environment, Outcome
from .._core.errors import InputError
from .._core.pytree import field, is_traced
from .._core.task import CausalModel
from ._structure import Structure

CONFOUNDER_CHANCE = 0.4
_BITS_PER_UNIFORM = 24
# Pair 0 is the reward's and the confounder's, and Beta rewards take pair 1.
_FIRST_PAIR = 2


class CausesModel(CausalModel):
    """The law of the causes under each action.

    Attributes:
        chances: `[settings, N]`, of each cause being 1 when it is left alone.
        are_coins: Whether every chance is 0 or 1/2, so that one random bit draws a cause.
    """

    chances: Any
    are_coins: bool

    def noise(self, key: Array, spare: Array) -> tuple[Array, Array]:
        """The confounder's uniform, and a uniform for each cause, or words with a bit for each."""
        causes = self.chances.shape[1]
        if not self.are_coins:
            return spare, uniforms(key, causes, _FIRST_PAIR)
        rest = uniforms(key, (causes - 1) // _BITS_PER_UNIFORM, _FIRST_PAIR)
        return spare, (jnp.concatenate([spare[None], rest]) * 2**_BITS_PER_UNIFORM).astype(
            jnp.int32
        )

    def context(self, action: Any, noise: tuple[Array, Array]) -> Array:
        """`[N]` int32, the value of each cause."""
        chances, causes = self.chances[0], self.chances.shape[1]
        node, value = (action - 1) >> 1, (action - 1) & 1
        if self.are_coins:
            return _coins(noise[1], chances > 0, node, value)
        if len(self.chances) > 1:
            confounder = jnp.where(node == causes, value == 1, noise[0] < CONFOUNDER_CHANCE)
            chances = jnp.where(confounder, self.chances[1], chances)
        drawn = (noise[1] < chances).astype(jnp.int32)
        return jnp.where(jnp.arange(causes, dtype=jnp.int32) == node, value, drawn)

    def draw_context(self, action: Any, key: Array) -> Array:
        return self.context(action, self.noise(key, uniform_pair(key)[0]))

    def log_likelihood(self, context: Array) -> Array:
        is_one = context == 1
        logs = jnp.where(is_one, jnp.log(self.chances), jnp.log1p(-self.chances))
        # A factor of zero cannot be divided out again, so those are counted apart.
        is_zero = logs == -jnp.inf
        logs, zeros = jnp.where(is_zero, 0, logs), is_zero.astype(jnp.int32)
        total, count = logs.sum(1, keepdims=True), zeros.sum(1, keepdims=True, dtype=jnp.int32)
        whole = jnp.where(count > 0, -jnp.inf, total)
        others = _over_settings(jnp.where(count > zeros, -jnp.inf, total - logs))
        set_to = [jnp.where(is_one == value, others, -jnp.inf) for value in (False, True)]
        parts = [_over_settings(whole), jnp.stack(set_to, 1).ravel()]
        return jnp.concatenate(parts + [whole[:, 0]] * (len(whole) > 1))


class Causes(Environment):
    """An environment whose context is the `[N]` causes, of which only the first moves the reward.

    Attributes:
        chances, are_coins: As in `CausesModel`.
        levels: `[2]`, the mean reward where the first cause is 0, and where it is 1.
    """

    chances: Any = field(ndim=2)
    levels: Any = field(ndim=1)
    rewards: Any
    are_coins: bool
    action_labels: Any = field(default=None, static=True)

    def __post_init__(self) -> None:
        if is_traced(self):
            return
        chances = checks.within("chances", self.chances, 0, 1)
        self.rewards._fitted(checks.real_array("levels", self.levels)[..., None, :])
        if self.are_coins and (chances.shape[-2] > 1 or not np.isin(chances, (0, 0.5)).all()):
            raise InputError("chances other than 0 and 1/2 need are_coins=False")

    @property
    def reward_range(self) -> tuple[Any, Any]:
        return self.rewards._range

    @property
    def told_model(self) -> CausesModel:
        return CausesModel(self.chances, self.are_coins, **_told(*self.chances.shape))

    @takes_batches
    def action_means(self) -> Any:
        numeric: Any = jnp if is_traced(self) else np
        first, levels = numeric.asarray(self.chances)[..., 0], numeric.asarray(self.levels)
        settings, causes = self.chances.shape[-2:]
        alone = (first * setting_weights(settings)).sum(-1, keepdims=True)
        parts = [alone, 0 * alone, 0 * alone + 1, numeric.repeat(alone, 2 * causes - 2, -1)]
        is_one = numeric.concatenate(parts + [first] * (settings > 1), -1)
        return levels[..., :1] * (1 - is_one) + levels[..., 1:] * is_one

    def _least_scale(self, *, given_context: bool) -> float:
        # That of the action that sets nothing, under which both levels occur.
        chance = (self.chances[..., 0] * setting_weights(self.chances.shape[-2])).sum(-1)
        marginals = np.stack([1 - chance, chance], -1)[..., None, :]
        return self.rewards._least_scale(marginals, self.levels[..., None, :], given_context)

    def noise(self, key: Array) -> Any:
        spare, for_reward = uniform_pair(key)
        return self.told_model.noise(key, spare), self.rewards._noise(for_reward, key)

    def step(self, state: Any, action: Any, noise: Any) -> tuple[Any, Outcome]:
        context = self.told_model.context(jnp.asarray(action, jnp.int32), noise[0])
        mean = jnp.where(context[0] == 1, self.levels[1], self.levels[0])
        return state, Outcome(context, self.rewards._draw(mean, context[0], noise[1]))


def setting_weights(settings: int) -> np.ndarray:
    return np.array([1 - CONFOUNDER_CHANCE, CONFOUNDER_CHANCE] if settings > 1 else [1.0])


def node_names(settings: int, causes: int) -> tuple[str, ...]:
    return (*(f"X{cause + 1}" for cause in range(causes)), *["Z"] * (settings > 1))


def structure_of(settings: int, causes: int) -> Structure:
    nodes = node_names(settings, causes)
    edges = [(cause, "Y") for cause in nodes[:causes]]
    edges += [(confounder, cause) for confounder in nodes[causes:] for cause in nodes[:causes]]
    actions = (), *(((place, state),) for place in range(len(nodes)) for state in (0, 1))
    return Structure((*nodes, "Y"), tuple(edges), (), nodes, (2,) * causes, actions)


@functools.lru_cache(maxsize=8)
def _told(settings: int, causes: int) -> dict[str, Any]:
    told = structure_of(settings, causes).told()
    told["interventions"].flags.writeable = False
    return told


def _coins(words: Array, can_be_one: Array, node: Array, value: Array) -> Array:
    """A bit of `words` for each cause. Whole words are changed, and taken apart only at the end."""
    bits, causes = jnp.arange(_BITS_PER_UNIFORM, dtype=jnp.int32), len(can_be_one)
    flags = jnp.pad(can_be_one.astype(jnp.int32), (0, -causes % _BITS_PER_UNIFORM))
    allowed = (flags.reshape(len(words), -1) << bits).sum(1, dtype=jnp.int32)
    place = node - _BITS_PER_UNIFORM * jnp.arange(len(words), dtype=jnp.int32)
    own = jnp.where((place >= 0) & (place < _BITS_PER_UNIFORM), 1 << place, 0)
    words = (words & allowed & ~own) | (own * value)
    return ((words[:, None] >> bits) & 1).ravel()[:causes]


def _over_settings(logs: Array) -> Array:
    if len(logs) == 1:
        return logs[0]
    low, high = map(float, np.log(setting_weights(2)))
    return jnp.logaddexp(logs[0] + low, logs[1] + high)
