"""Where each run's random numbers come from.

A stream's key is a hash of (seed, stream, instance, run). A round's key is that key plus the
round, which costs no further hash: Threefry is designed to be keyed by a counter.
"""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry2x32_p

from .._blocks.threefry import as_key, key_words
from .._core import checks
from .._core.errors import InputError
from .._core.pytree import is_traced


class Stream(enum.IntEnum):
    NOISE = 0
    POLICY = 1
    ENVIRONMENT_START = 2
    SHUFFLE = 3


def seed_words(seed: Any) -> Any:
    """`[2]` uint32 from a whole number or a JAX key. `jax.random.key(n)` is the same as `n`."""
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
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


@jax.jit
def stream_words(seed: Array, instance: Array, run: Array) -> tuple[Array, Array]:
    """The two words of each `Stream`'s key, as arrays indexed by stream."""
    streams = jnp.arange(len(Stream), dtype=jnp.uint32)
    first, second = threefry2x32_p.bind(*jnp.broadcast_arrays(*seed, streams * 0, streams))
    return tuple(threefry2x32_p.bind(*jnp.broadcast_arrays(first, second, instance, run)))


def round_key(words: tuple[Array, Array], stream: Stream, t: Any = 0) -> Array:
    return as_key(words[0][stream], words[1][stream] + jnp.asarray(t).astype(jnp.uint32))
