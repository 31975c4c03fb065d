import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from jaxcb._blocks import sampling
from jaxcb._blocks.threefry import uniform_pair

DRAWS = 400_000
KEY = jax.random.key(7)
draw_beta = jax.jit(sampling.draw_beta)


def test_normal_quantiles_match_scipy_to_the_last_word():
    lower = np.unique(np.geomspace(1, 2**31, 20_000).astype(np.int64) - 1)
    words = np.concatenate([lower, 2**32 - 1 - lower])
    found = np.asarray(jax.jit(sampling.normal_from_word)(words.astype(np.uint32)))
    exact = special.ndtri((words + 0.5) / 2**32)
    assert np.abs(found - exact)[np.abs(exact) < 3].max() < 1e-5
    assert np.abs(found - exact).max() < 3e-5
    assert found.max() == -found.min() == pytest.approx(6.338, abs=1e-3)


def test_pairs_of_normals_match_box_and_muller_to_the_last_word():
    ends = np.unique(np.geomspace(1, 2**31, 1500).astype(np.int64) - 1)
    radii = np.concatenate([ends, 2**32 - 1 - ends, np.linspace(0, 2**32 - 1, 1001, dtype=int)])
    words = np.array(np.meshgrid(radii, np.linspace(0, 2**32 - 1, 257, dtype=int)))
    found = np.array(sampling.normals_from_words(*words.astype(np.uint32)))
    first, second = (words + 0.5) / 2**32
    exact = np.sqrt(-2 * np.log(first)) * np.exp(2j * np.pi * second)
    assert np.abs(found - np.clip([exact.real, exact.imag], -6.34, 6.34)).max() < 1e-5
    assert found.max() == -found.min() == np.float32(6.34)


@pytest.mark.parametrize("is_reward", [False, True])
def test_gamma_quantiles_match_scipy_at_every_shape_and_in_the_tails(is_reward):
    shapes = np.concatenate([np.linspace(1, 4, 61), np.geomspace(4, 1e5, 80)]).astype(np.float32)
    shape, score = np.meshgrid(shapes, np.linspace(-6.34, 6.34, 201, dtype=np.float32))
    ratio = np.asarray(sampling.log_gamma_ratio(shape, score, is_reward=is_reward), float)
    shape = shape.astype(float)
    x = shape * np.exp(ratio)
    lower, upper = special.gammainc(shape, x), special.gammaincc(shape, x)
    error = np.abs(np.where(score < 0, special.ndtri(lower), -special.ndtri(upper)) - score)
    assert error[np.abs(score) < 3].max() < 2e-5
    assert error.max() < 2.5e-4


@pytest.mark.parametrize("is_reward", [False, True])
@pytest.mark.parametrize("shape", [1e6, 2**24 + 2, 2e9])
def test_gamma_quantiles_at_large_shapes_match_the_cube_root_limit(shape, is_reward):
    # SciPy's own tails lose accuracy here, and Wilson and Hilferty's form is exact to 1e-6.
    score = np.linspace(-6.34, 6.34, 201, dtype=np.float32)
    exact = 3 * np.log1p(score.astype(float) / (3 * shape**0.5) - 1 / (9 * shape))
    found = sampling.log_gamma_ratio(np.full_like(score, shape), score, is_reward=is_reward)
    assert np.abs(np.asarray(found, float) - exact).max() * shape**0.5 < 2e-5


@pytest.mark.parametrize(
    "shapes",
    [(1, 1), (1, 2), (2.5, 1), (3, 40), (700, 300), (1, 1e6), (3, 2e9), (1e6, 3e6), (5e8, 1.5e9)],
)
def test_beta_draws_follow_scipy_in_the_bulk_and_the_tails(shapes):
    draws = np.asarray(draw_beta(KEY, *(np.full(DRAWS, each, np.float32) for each in shapes)))
    law = stats.beta(*shapes)
    levels = np.array([1e-4, 1e-3, *np.linspace(0.01, 0.99, 15), 1 - 1e-3, 1 - 1e-4])
    points = law.ppf(levels)
    errors = np.searchsorted(np.sort(draws).astype(float), points) / DRAWS - levels
    # With 2e9 observations a standard deviation spans only some 300 float32 values.
    rounding = law.pdf(points) * 2 * np.spacing(points.astype(np.float32))
    assert (np.abs(errors) < 4 * np.sqrt(levels * (1 - levels) / DRAWS) + rounding).all()


@pytest.mark.parametrize("shapes", [(0.05, 0.3), (0.4, 3.6), (2, 2), (1e-3, 1), (5e3, 1e4)])
def test_beta_draws_of_any_shape_follow_scipy(shapes):
    noise = jax.jit(sampling.beta_noise)(KEY, np.arange(DRAWS))
    draws = np.asarray(jax.jit(sampling.beta_from_noise)(*np.float32(shapes), noise), float)
    law = stats.beta(*shapes)
    points = np.clip(law.ppf([1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999]), 1e-20, 1 - 1e-4)
    chances = law.cdf(points)
    errors = (draws[:, None] <= points).mean(0) - chances
    assert (np.abs(errors) < 4 * np.sqrt(chances * (1 - chances) / DRAWS)).all()


def test_the_rewards_for_a_seed_are_those_of_the_first_release():
    draws = sampling.beta_from_noise(
        *np.float32([0.4, 3.6]), sampling.beta_noise(KEY, np.arange(4))
    )
    np.testing.assert_allclose(draws, [0.288697, 0.062921681, 0.0028737634, 0.088522241], rtol=2e-6)


def test_vanishing_shapes_give_a_bernoulli():
    noise = jax.jit(sampling.beta_noise)(KEY, np.arange(DRAWS))
    draws = np.asarray(jax.jit(sampling.beta_from_noise)(*np.float32([1e-20, 3e-20]), noise))
    assert set(np.unique(draws)) == {0, 1}
    assert draws.mean() == pytest.approx(0.25, abs=0.003)


def test_draws_from_one_key_are_independent():
    numbers = np.arange(DRAWS)
    first, second = sampling.normal_pair(KEY, numbers)
    columns = np.array([first, second, np.roll(first, 1), *uniform_pair(KEY, numbers)], float)
    for values in (columns, (columns - columns.mean(1, keepdims=True)) ** 2):
        assert np.abs(np.corrcoef(values) - np.eye(5)).max() < 4 / DRAWS**0.5


def test_the_gradient_in_a_shape_is_that_of_the_expectation():
    def mean_square(alpha):
        return (draw_beta(KEY, alpha * np.ones(DRAWS), np.full(DRAWS, 3.0)) ** 2).mean()

    def exact(alpha):
        return integrate.quad(lambda x: x * x * stats.beta.pdf(x, alpha, 3), 0, 1)[0]

    slope = (exact(2.001) - exact(1.999)) / 0.002
    assert jax.grad(mean_square)(2.0) == pytest.approx(slope, rel=0.005)
