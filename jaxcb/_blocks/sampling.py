"""Normal, Gamma and Beta draws with no rejection loop.

Two 32-bit words become two normals by Box and Muller's transform or, for a reward, by a quantile
function. A normal becomes a Gamma by another. All are fitted approximations. A draw is the exact
quantile at a normal score that is off by less than 3e-5 within 3 standard deviations and 3e-4
beyond, and the tails end at 6.34, where 1e-10 of the probability is left.
experiments/fit_quantiles.py makes the coefficients.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._core.pytree import float_type
from .threefry import key_words, threefry, uniform_pair

# Lowest power first. Row j of a Gamma table goes with shape^-j.
# fmt: off
_NORMAL = (
    2.03577582, 1.75704747, 0.239571214, -0.305500227, 0.0386469066, 0.128031442, -0.063296956,
    -0.0371505777, 0.0508510899, -0.0225707928, 0.00473805967, -0.000396438431,
)
_GAMMA_NUMERATOR = (
    (0, 0, -0.166660826, -0.0624343028, -0.0145938531, -0.00126611564, -6.67392426e-05),
    (-0.33327852, -0.0415272631, -0.0351925851, 0.0032807842, -0.000608742149, 3.40630426e-05),
    (-0.0805852997, 0.0126900509, -0.00643172914, 0.000555512738),
    (-0.00638948617, 0.00205153384),
)
_GAMMA_DENOMINATOR = (
    (1, 0.541269772, 0.155476847, 0.0228352871, 0.00187122191, 6.19900628e-05),
    (0.132764759, 0.00460223009, 0.00179691082, -0.000100995739),
    (0.0138802735,),
)
# A longer fit, no more accurate. Stored results rest on the rewards that it gives for a seed.
_REWARD_NUMERATOR = (
    (0, 0, -0.166659087, -0.0389419298, -0.0105367524, -0.000114360561, -9.64030789e-05,
     7.3117597e-06, -2.41507419e-07),
    (-0.333310861, 0.00552478577, -0.0111576003, 0.0118730718, -0.000826529806, 0.000201107148,
     -9.52476432e-06),
    (-0.0250151687, 0.0165564394, -0.00497722167, 0.00118637864, -9.9377375e-05),
    (0.0027251882, 0.00034854445, -0.000339726939, 4.37231575e-05),
    (4.73673843e-05, 0.000410761591),
)
_REWARD_DENOMINATOR = (
    (1, 0.400242443, 0.107629546, 0.0111576326, 0.000976102827),
    (-0.0334197691, -0.0607714687, -0.00689775213, -0.00107429557),
    (0.00353573774, -0.00184204389),
)
# In the square of x: cos(2 pi x), sin(2 pi x) / x and -4 atanh(x) / x.
_COSINE = (0.999999221, -19.7389824, 64.9287219, -85.272336, 58.793717, -21.0761948)
_SINE = (6.28318282, -41.3414213, 81.5961812, -76.5800709, 41.2052551, -12.2710276)
_LOGARITHM = (-4.00000048, -1.3330437, -0.825956025)
# fmt: on
_GREATEST_SCORE = 6.34
# The bits of the float32 sqrt(1/2).
_ROOT_HALF = 0x3F3504F3
# Keeps log(uniform) / shape finite.
_LEAST_SHAPE = 1e-30


def normal_pair(key: Array, draw: Any = 0) -> tuple[Array, Array]:
    """Two independent standard normals, shaped like `draw`, whose entries number the pairs.

    They are independent of all that `uniform_pair` draws from the same key.
    """
    return normals_from_words(*_normal_words(key_words(key), jnp.asarray(draw, jnp.uint32)))


def normals(key: Array, count: int, first: int = 0) -> Array:
    """`[count]` standard normals, from the pairs numbered from `first`."""
    return jnp.concatenate(normal_pair(key, _numbers((count + 1) // 2, first)))[:count]


def uniforms(key: Array, count: int, first: int = 0) -> Array:
    """`[count]` uniforms on [0, 1), from the pairs numbered from `first`."""
    return jnp.concatenate(uniform_pair(key, _numbers((count + 1) // 2, first)))[:count]


def draw_beta(key: Array, alpha: Array, beta: Array, first: int = 0) -> Array:
    """A Beta draw for each pair of shapes, all at least 1. It is differentiable in the shapes.

    It uses the normal pairs numbered from `first`, one for each draw.
    """
    for_alpha, for_beta = normal_pair(key, _numbers(alpha.size, first).reshape(alpha.shape))
    ratio = jnp.exp(log_gamma_ratio(beta, for_beta) - log_gamma_ratio(alpha, for_alpha))
    return alpha / (alpha + beta * ratio)


def draw_below(key: Array, limit: int) -> Array:
    """An integer from 0 to `limit - 1`. The chances differ by at most 2^-31."""
    coarse, fine = uniform_pair(key)
    return ((coarse * 2**24).astype(jnp.int32) * 2**7 + (fine * 2**7).astype(jnp.int32)) % limit


def beta_noise(key: Array, draw: int | Array) -> tuple[Array, ...]:
    """What `beta_from_noise` needs, in place of normal pair and uniform pair number `draw`."""
    # By inversion, which is slower than `normal_pair`: stored results rest on a seed's rewards.
    words = _normal_words(key_words(key), jnp.asarray(draw, jnp.uint32))
    return *map(normal_from_word, words), *(jnp.log(1 - each) for each in uniform_pair(key, draw))


def beta_from_noise(alpha: Array, beta: Array, noise: Sequence[Array]) -> Array:
    """A Beta draw for any positive shapes, by `Gamma(a) = Gamma(a + 1) U^(1/a)`."""
    for_alpha, for_beta = (
        log_gamma_ratio(shape + 1, normal, is_reward=True)
        + log_uniform / jnp.maximum(shape, _LEAST_SHAPE)
        for shape, normal, log_uniform in zip((alpha, beta), noise[:2], noise[2:], strict=True)
    )
    return (alpha + 1) / ((alpha + 1) + (beta + 1) * jnp.exp(for_beta - for_alpha))


# Jitted, as are the next, to be traced once.
@functools.partial(jax.jit, static_argnames="is_reward")
def log_gamma_ratio(shape: Array, normal: Array, *, is_reward: bool = False) -> Array:
    """`log(x / shape)`, for the Gamma quantile x at the level of `normal` and a shape from 1.

    The ratio keeps a float32's digits for the part that varies, however large the shape.
    """
    inverse = 1 / shape
    eta = normal * jnp.sqrt(inverse)
    tables = _GAMMA_NUMERATOR, _GAMMA_DENOMINATOR
    numerator, denominator = (
        _polynomial([_polynomial(row, eta) for row in table], inverse)
        for table in ((_REWARD_NUMERATOR, _REWARD_DENOMINATOR) if is_reward else tables)
    )
    return eta + numerator / denominator


@jax.jit
def _normal_words(words: Array, draw: Array) -> tuple[Array, Array]:
    # JAX's own draws hash (0, i), and uniform_pair (1, i).
    return threefry((words[0], words[1]), jnp.full_like(draw, 2), draw)


@jax.jit
def normals_from_words(first: Array, second: Array) -> tuple[Array, Array]:
    """`sqrt(-2 log u)` times the cosine and the sine of `2 pi v`, for `(word + 1/2) / 2^32`."""
    # Packed as in `uniform_pair`, to cost one hash and not two.
    pair = jax.lax.complex(_about_zero(first), _about_zero(second))
    radius, turn = jnp.sqrt(_minus_twice_log(pair.real)), pair.imag
    square = turn * turn
    cosine, sine = _polynomial(_COSINE, square), turn * _polynomial(_SINE, square)
    return _cut_off(radius * cosine), _cut_off(radius * sine)


def _about_zero(word: Array) -> Array:
    """`(word + 1/2) / 2^32`, less 1 if it is over a half, so that both ends keep their digits."""
    return (jax.lax.bitcast_convert_type(word, jnp.int32).astype(float_type()) + 0.5) * 2.0**-32


def _minus_twice_log(offset: Array) -> Array:
    """`-2 log(u)` for the u of `_about_zero`, in half the operations of a general logarithm."""
    uniform = jnp.where(offset < 0, offset + 1, offset).astype(jnp.float32)
    bits = jax.lax.bitcast_convert_type(uniform, jnp.int32)
    # u = 2^exponent (1 + excess), where the last factor is within sqrt(2) of 1.
    exponent = (bits - _ROOT_HALF) >> 23
    factor = jax.lax.bitcast_convert_type(bits - (exponent << 23), jnp.float32)
    excess = jnp.where(exponent == 0, offset, factor.astype(offset.dtype) - 1)
    ratio = excess / (excess + 2)
    whole = exponent.astype(offset.dtype) * -math.log(4)
    return whole + ratio * _polynomial(_LOGARITHM, ratio * ratio)


def _cut_off(score: Array) -> Array:
    # A clip would also look out for NaN, in three times the instructions.
    score = jnp.where(score < _GREATEST_SCORE, score, _GREATEST_SCORE)
    return jnp.where(score > -_GREATEST_SCORE, score, -_GREATEST_SCORE)


@jax.jit
def normal_from_word(word: Array) -> Array:
    """The normal quantile at `(word + 1/2) / 2^32`."""
    signed = jax.lax.bitcast_convert_type(word, jnp.int32)
    # Counted from the nearer end, a tail's probability keeps all its digits.
    tail = ((signed ^ (signed >> 31)).astype(float_type()) + 0.5) * 2.0**-32
    warped = jnp.sqrt(4 - jnp.log(4 * tail * (1 - tail))) - 2.5
    size = (1 - 2 * tail) * _polynomial(_NORMAL, warped)
    return jnp.where(signed < 0, size, -size)


def _polynomial(coefficients: Sequence[Any], x: Array) -> Any:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _numbers(count: int, first: int) -> Array:
    return jnp.arange(first, first + count, dtype=jnp.uint32)
