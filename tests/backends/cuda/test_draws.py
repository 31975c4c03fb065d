"""`jax.random` in the kernel draws what it draws in `jax.jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random
from jax.extend.random import threefry2x32_p

from jaxcb._backends.cuda.samplers import draw_poisson
from tests.backends.cuda.support import agrees, assert_same, compiles_for_a_card, played

RUNS = 70
WEIGHTS = np.random.default_rng(0).uniform(0.3, 3, (RUNS, 5)).astype(np.float32)


def keys():
    return random.split(random.key(3), RUNS)


def exact_draws(key, weights):
    many, number = random.split(key, (2, 3)), (weights[0] * 1e6).astype(np.int32) - 10**6
    return {
        "keys": (many, random.fold_in(key, number), random.key(number), random.clone(key)),
        "mapped": jax.vmap(lambda key: random.uniform(random.fold_in(key, 2), (2,)))(many[0]),
        "chosen": (many[number % 2, 1], jnp.where(number > 0, key, many[0, 0]), many == many[0, 1]),
        "raw": random.split(random.PRNGKey(number)),
        "hash": threefry2x32_p.bind(*random.key_data(many)[:, :2].reshape(4, 2)),
        "bits": [random.bits(key, (3,), dtype) for dtype in (np.uint8, np.uint16, None)],
        "uniform": random.uniform(key, (2, 3)),
        "bernoulli": random.bernoulli(key, weights / 3),
        "randint": random.randint(key, (3,), -2, 1000),
        "choice": (random.choice(key, 5, p=weights), random.choice(key, 5, (2,), replace=False)),
        "permutation": random.permutation(key, weights),
    }


def rounded_draws(key, weights):
    plain = ["normal", "exponential", "gumbel", "laplace", "logistic"]
    return {name: getattr(random, name)(key, (3,)) for name in plain} | {
        "categorical": random.categorical(key, weights),
        "truncated": random.truncated_normal(key, -1, weights),
        "gamma": random.gamma(key, weights),
        "beta": random.beta(key, weights, weights[::-1]),
        "dirichlet": random.dirichlet(key, weights),
        # Not mixed: JAX would test the low ones at a rate of 1e5, where lgamma's last bit decides.
        "poisson": (random.poisson(key, weights * 3), random.poisson(key, 10 + weights * 8)),
        "binomial": random.binomial(key, 40, weights[0] / 4),
        "geometric": random.geometric(key, weights / 4),
    }


@pytest.mark.slow
@pytest.mark.parametrize("is_wide", [False, True])
def test_keys_and_uniform_draws_are_the_same_to_the_bit(is_wide):
    with jax.enable_x64(is_wide):
        agrees(exact_draws, keys(), WEIGHTS)


@pytest.mark.slow
def test_other_draws_differ_only_by_rounding():
    agrees(rounded_draws, keys(), WEIGHTS, ulps=200)


@pytest.mark.slow
def test_draws_in_float64():
    def draws(key, weights):
        return random.normal(key, (9,)), random.gamma(key, weights[0].astype(np.float64))

    with jax.enable_x64(True):
        agrees(draws, keys(), WEIGHTS, ulps=200)


@pytest.mark.slow
def test_the_poisson_sampler_is_jaxs(on_the_cpu):
    """Only newer versions of JAX need it."""
    rates = np.float32([0, -1, np.nan, *np.geomspace(0.01, 300, RUNS - 3)])
    found = jax.jit(draw_poisson, static_argnums=0)(np.int32, keys(), rates)
    np.testing.assert_array_equal(found, jax.vmap(random.poisson)(keys(), rates))


def test_a_key_may_be_fixed_or_kept_in_the_state():
    def play(fixed, key, t):
        return random.fold_in(random.split(key)[1], random.bits(random.fold_in(fixed, t)))

    def in_jax(key):
        return jax.lax.fori_loop(0, 3, lambda t, key: play(random.key(9), key, t), key)

    found = played(play, keys(), [3], fixed=random.key(9)[None])[0]
    assert_same(found, jax.jit(jax.vmap(in_jax))(keys()))


@pytest.mark.slow
def test_every_draw_compiles_for_a_card():
    assert compiles_for_a_card(lambda *x: (exact_draws(*x), rounded_draws(*x)), keys(), WEIGHTS)
