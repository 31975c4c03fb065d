"""The CPU's back end hashes for itself, and must give JAX's own bits."""

import jax
import jax.numpy as jnp
import pytest

from jaxcb._backends.cpu.backend import Cpu
from tests.backends.cuda.support import assert_same, in_jax, played


def draws(key):
    shapes = [((), "uint32"), ((0,), "uint32"), ((3, 5), "uint32"), ((3,), "uint16")]
    return [jax.random.bits(key, *each) for each in shapes]


@pytest.mark.parametrize("is_partitionable", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_bits_are_jaxs(is_partitionable):
    keys = jax.random.split(jax.random.key(3), 8)
    with jax.threefry_partitionable(is_partitionable):
        expected = in_jax(draws, keys)
        state = keys, jax.tree.map(jnp.zeros_like, expected)
        final, _ = played(lambda _, state, t: (state[0], draws(state[0])), state, [1], backend=Cpu)
    assert_same(final[1], expected)
