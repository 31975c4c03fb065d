"""Where each run's random numbers come from.

A stream's key is a hash of (seed, stream, instance, run). A round's key is that key plus the
round, which costs no further hash: Threefry is designed to be keyed by a counter.
"""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry2x32_p

from .._blocks.threefry import as_key, key_words
from .._core import checks
from .._core.errors import InputError
from .._core.pytree import is_key, is_traced

#: A whole number or a JAX key.
Seed = int | np.integer | np.ndarray | Array


class Stream(enum.IntEnum):
    NOISE = 0
    POLICY = 1
    ENVIRONMENT_START = 2
    SHUFFLE = 3


@jax.tree_util.register_static
class Ordering(enum.Enum):
    """What a run does with its random order of the actions."""

    UNUSED = enum.auto()
    BREAKS_TIES = enum.auto()
    SHUFFLES = enum.auto()


class Draws(NamedTuple):
    """What a run draws before it starts.

    Attributes:
        words: The two words of each stream's key, as arrays indexed by `Stream`.
        order: A permutation of the actions, if the run uses one.
    """

    words: tuple[Array, Array]
    order: Array | None


def seed_words(seed: Any) -> Any:
    """`[2]` uint32 from a whole number or a JAX key. `jax.random.key(n)` is the same as `n`."""
    if is_key(seed):
        if seed.shape:
            raise InputError(f"seed must be a single key, got shape {seed.shape}")
        return key_words(seed)
    if getattr(seed, "shape", None) == (2,) and seed.dtype == np.uint32:
        return seed
    if is_traced(seed):
        if seed.shape or not jnp.issubdtype(seed.dtype, jnp.integer):
            raise InputError(f"seed must be a whole number or a key, got {seed.aval}")
        return jax.random.key_data(jax.random.key(seed, impl="threefry2x32"))
    number = checks.whole_number("seed", seed, least=0, most=checks.MAX_SEED)
    return np.array(divmod(number, 2**32), np.uint32)


def first_draws(seed: Array, instance: Array, run: Array, ordered: int | None) -> Draws:
    """One run's draws. `ordered` is the number of actions, if it needs an order of them."""
    streams = jnp.arange(len(Stream), dtype=jnp.uint32)
    # JAX's primitive compiles faster than ours, but fails under a vmap of only some operands.
    zeros = 0 * (streams + seed[0] + instance + run)
    key = threefry2x32_p.bind(seed[0] + zeros, seed[1] + zeros, zeros, streams + zeros)
    words = tuple(threefry2x32_p.bind(*key, instance + zeros, run + zeros))
    if ordered is None:
        return Draws(words, None)
    places = jnp.arange(ordered, dtype=jnp.int32)
    return Draws(words, jax.random.permutation(round_key(words, Stream.SHUFFLE), places))


def round_key(words: tuple[Array, Array], stream: Stream, t: Any = 0) -> Array:
    return as_key(words[0][stream], words[1][stream] + jnp.asarray(t).astype(jnp.uint32))
