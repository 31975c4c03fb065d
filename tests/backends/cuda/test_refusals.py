"""What the kernel cannot do exactly it refuses, by name and by the user's line."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxcb
from jaxcb._backends.program import Unsupported
from tests import users
from tests.backends.cuda.support import kernel_of, played

X = np.ones((3, 4), np.float32)


def printing(x):
    jax.debug.print("{}", x)
    return x


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: jnp.fft.rfft(x).real.sum() + x, "fft"),
        (lambda x: (x.astype(jnp.float16) * 2).astype(x.dtype), "of float16"),
        (lambda x: (x.astype(jnp.bfloat16) * 2).astype(x.dtype), "of bfloat16"),
        (lambda x: x.astype(jnp.int4).astype(x.dtype), "of int4"),
        (lambda x: (lax.complex(x, x) * lax.complex(x, x)).real, "mul .*of complex64"),
        (lambda x: lax.bitcast_convert_type(x, jnp.uint8).sum(1) + x, "bitcast_convert_type"),
        (lambda x: jax.random.uniform(jax.random.key(jnp.int32(x[0]), impl="rbg")) + x, "rbg"),
        (lambda x: lax.cond(x[0] > 0, lax.digamma, lambda x: x, x), "digamma"),
        (printing, "side effects"),
    ],
)
def test_an_operation_without_an_exact_rule_is_refused(function, named):
    with pytest.raises(Unsupported, match=named):
        kernel_of(lambda fixed, x, t: function(x), X)


def test_the_older_scheme_of_draws_is_refused():
    keys = jax.random.split(jax.random.key(0), 3)
    with jax.threefry_partitionable(False), pytest.raises(Unsupported, match="random_split"):
        kernel_of(lambda fixed, key, t: jax.random.split(key)[0], keys)


def test_state_in_half_precision_is_refused():
    with pytest.raises(TypeError, match="float16"):
        kernel_of(lambda fixed, x, t: x, X.astype(np.float16))


def test_anything_goes_in_the_part_that_never_changes():
    def play(matrix, x, t):
        return x + jnp.linalg.inv(matrix)[0].astype(jnp.float16).astype(x.dtype)

    found = played(play, X, [2], fixed=np.eye(4, dtype=np.float32)[None] / 4)[0]
    np.testing.assert_array_equal(found, X + np.array([8, 0, 0, 0]))


def test_a_user_is_told_the_operation_and_the_line():
    env = jaxcb.make_environment("random-non-benign", actions=3, contexts=17)
    # A 16 x 16 matrix is the largest that has rules.
    with pytest.raises(ValueError, match=r"no rule for lu, at .*users\.py:\d+"):
        jaxcb.simulate(users.Awkward(), env, horizon=5, backend="cuda-emulated")
