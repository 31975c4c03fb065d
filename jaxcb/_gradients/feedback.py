"""What a share of many rounds brings back: fractional counts and reward sums, with their noise."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .._core.contracts import Task
from .._core.memory import require_memory
from ..environments._tabular import TabularEnvironment

# Keeps the slope of a square root finite at a variance of zero. It is in squared reward ranges.
_VARIANCE_FLOOR = 0.003
_TINY_PROBABILITY = 1e-6
# An index such as sqrt(mean (1 - mean)) has no slope at the very ends of the reward range.
_INSIDE = 1e-5
# For one cell at one step, with the temporaries of drawing it.
_NOISE_BYTES = 40


class Moments(NamedTuple):
    """By cell: `P(z | a)`, and its products with the reward's first two moments."""

    chance: Array
    first: Array
    second: Array


def moments_of(env: TabularEnvironment, centre: Any) -> Moments:
    """The moments about `centre`. About a distant zero, a variance would be lost to rounding."""
    chance = env.marginals / env.marginals.sum(-1, keepdims=True)
    means = env.means - centre
    variances = env.rewards._variances(jnp.asarray(env.means))
    return Moments(chance, chance * means, chance * (variances + means**2))


def reward_width(env: TabularEnvironment, task: Task) -> Array:
    """The width of the reward range or, if it has none, about that of the rewards that occur."""
    low, high = task.reward_range
    if (std := env.rewards._unbounded_std) is None:
        return high - low
    width = jnp.maximum(2 * std, jnp.ptp(jnp.asarray(env.means)))
    return jnp.where(width > 0, width, 1)


def pooled_shape(by: str, actions: int, contexts: int) -> tuple[int, int]:
    """A policy that pools over an axis needs the noise of the pool alone, which is much cheaper."""
    return 1 if by == "context" else actions, 1 if by == "action" else contexts


def draw_noise(key: Array, steps: int, shape: tuple[int, int], dtype: Any) -> tuple[Array, Array]:
    """Signs for the counts, which a normal draw could make negative, and normals for the sums."""
    require_memory(
        _NOISE_BYTES * steps * shape[0] * shape[1],
        f"the noise of {steps:,} steps",
        "ask for fewer steps",
    )
    for_counts, for_sums = jax.random.normal(key, (2, steps, *shape), dtype)
    return jnp.sign(for_counts), for_sums


def feedback(
    moments: Moments, by: str, shares: Array, rounds: Array, noise: Any, width: Array
) -> tuple[Array, Array]:
    """The counts and sums from `rounds` rounds that are divided among the actions by `shares`."""
    plays = rounds * shares[:, None]
    if by == "context":
        pooled = jnp.dot(shares, jnp.concatenate(moments, axis=1), precision="highest")
        moments = Moments(*pooled.reshape(len(moments), 1, -1))
        plays = rounds
    elif by == "action":
        moments = Moments(*(each.sum(1, keepdims=True) for each in moments))
    chance, first, second = moments
    if noise is None:
        return plays * chance, plays * first
    signs, normals = noise
    if by != "action":
        # A variance near each count's mean, and rows that keep their sums: a multinomial's noise.
        factor = 1 + signs * jax.lax.rsqrt(plays * chance + 1.01)
        plays = plays * factor / (chance * factor).sum(1, keepdims=True)
    variance = plays * jnp.maximum(second - first**2 / (chance + _TINY_PROBABILITY), 0)
    deviation = variance * jax.lax.rsqrt(variance + _VARIANCE_FLOOR * width**2)
    return plays * chance, plays * first + deviation * normals


def possible_sums(counts: Array, sums: Array, reward_range: tuple[Array, Array]) -> Array:
    """The nearest sums that so many rewards could have, since normal noise knows no bounds."""
    low, high = reward_range
    is_bounded = jnp.isfinite(high - low)
    low, high = jnp.where(is_bounded, low, 0), jnp.where(is_bounded, high, 0)
    margin = _INSIDE * (high - low)
    least, most = counts * (low + margin), counts * (high - margin)
    inside = jnp.where(sums < least, least, jnp.where(sums > most, most, sums))
    return jnp.where(is_bounded, inside, sums)
