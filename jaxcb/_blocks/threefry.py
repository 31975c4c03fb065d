"""Threefry-2x32 (Salmon et al. 2011), the hash behind JAX's default keys.

JAX compiles it for a CPU as a loop and keeps one of its two output words. Written out flat it
fuses into the round, and one call gives both of a round's draws.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._core.pytree import float_type

GENERATOR = "threefry2x32"
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def threefry(key: Any, first: Any, second: Any) -> tuple[Array, Array]:
    """The hash of two uint32 words under a key of two."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    first, second = first + schedule[0], second + schedule[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            first = first + second
            second = ((second << bits) | (second >> (32 - bits))) ^ first
        first = first + schedule[group % 3]
        second = second + schedule[(group + 1) % 3] + np.uint32(group)
    return first, second


def key_words(key: Array) -> Array:
    """`[2]` uint32 that stand for a JAX key of any generator."""
    words = jax.random.key_data(key)
    if words.shape == (2,) and jax.random.key_impl(key) == GENERATOR:
        return words
    return jax.random.bits(key, (2,), jnp.uint32)


def as_key(first: Array, second: Array) -> Array:
    return jax.random.wrap_key_data(jnp.stack([first, second]), impl=GENERATOR)


def any_key() -> Array:
    """A key for a trace, or a trial, whose draws do not matter."""
    return jax.random.wrap_key_data(jnp.zeros(2, jnp.uint32), impl=GENERATOR)


def uniform_pair(key: Array, draw: Any = 0) -> tuple[Array, Array]:
    """Two independent uniforms on [0, 1), shaped like `draw`, whose entries number the pairs.

    They are multiples of 2^-24 at either precision, so that x64 sees the same draws.
    """
    first, second = _hash(key_words(key), jnp.asarray(draw, jnp.uint32))
    # An XLA fusion has one output. Packed into one number, the pair costs one hash and not two.
    pair = jax.lax.complex(_to_uniform(first), _to_uniform(second))
    return pair.real, pair.imag


# Jitted to trace the hundred operations once, not at every use.
@jax.jit
def _hash(words: Array, draw: Array) -> tuple[Array, Array]:
    # JAX's split and fold_in hash (0, i); starting from 1 keeps these draws apart from theirs.
    return threefry((words[0], words[1]), jnp.ones_like(draw), draw)


def _to_uniform(word: Array) -> Array:
    return (word >> 8).astype(jnp.int32).astype(float_type()) * 2.0**-24
