"""Small linear algebra in the two kernels, against NumPy and SciPy in float64."""

import itertools

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
import scipy.linalg
from jax import lax

import jaxcb
from jaxcb._backends.cpu import backend as cpu
from jaxcb._backends.cpu.backend import Cpu
from jaxcb._backends.cuda.nvrtc import compile_for
from jaxcb._backends.program import flatten
from tests.backends.cuda.support import assert_same, in_jax, in_kernel, kernel_of, played

slow = pytest.mark.slow
RUNS = 8


def on_cpu(function, *arguments):
    """`function` of each row of the arguments, as a round of the CPU's back end."""
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(jax.vmap(function), *arguments))

    def play(fixed, state, t):
        return state[0], function(*state[0])

    return played(play, (arguments, blank), [1], backend=Cpu)[0][1]


def in_both(function, *arguments):
    """The results, on which the two kernels agree to the bit."""
    found = on_cpu(function, *arguments)
    assert_same(in_kernel(function, *arguments), found)
    return jax.tree.map(np.asarray, found)


@pytest.fixture
def one_kernel(monkeypatch):
    def insisting(function, as_one_kernel=cpu.as_one_kernel):
        found = as_one_kernel(function)
        assert found is not None
        return found

    monkeypatch.setattr(cpu, "as_one_kernel", insisting)


def problems(size, dtype, batch=()):
    """General and positive definite matrices, from well to very badly conditioned, and sides."""
    rng, shape = np.random.default_rng(size), (RUNS, *batch, size, size)
    left, right = (np.linalg.qr(rng.normal(size=shape))[0] for _ in range(2))
    digits = np.linspace(0, np.finfo(dtype).precision - 1, RUNS).reshape(-1, *[1] * len(shape[1:]))
    scaled = left * 10 ** (-digits * np.linspace(0, 1, size))
    arrays = scaled @ right, scaled @ left.mT, rng.normal(size=(*shape[:-1], 3))
    return [each.astype(dtype) for each in arrays]


def assert_stable(left, right, product):
    """`left @ right` is `product` up to what rounding the factors explains, as LAPACK's is."""
    unit = 2 * np.finfo(right.dtype).eps * np.sqrt(left.shape[-1])
    left, right = left.astype(np.longdouble), right.astype(np.longdouble)
    bound = unit * (abs(left) @ abs(right)).max((-2, -1))
    assert (abs(left @ right - product).max((-2, -1)) <= bound).all()


def everything(general, definite, sides):
    return {
        "inv": jnp.linalg.inv(general),
        "solve": jnp.linalg.solve(general, sides),
        "lu": lax.linalg.lu(general),
        "cholesky": jnp.linalg.cholesky(definite),
    }


@pytest.mark.usefixtures("one_kernel")
@pytest.mark.parametrize(
    ("size", "dtype", "batch"),
    [
        (6, "float32", ()),
        pytest.param(1, "float32", (), marks=slow),
        pytest.param(5, "float64", (2, 3), marks=slow),
        pytest.param(16, "float32", (), marks=slow),
    ],
)
def test_results_are_as_accurate_as_lapacks(size, dtype, batch):
    general, definite, sides = arguments = problems(size, dtype, batch)
    with jax.enable_x64(dtype == "float64"):
        found = in_both(everything, *arguments)
    assert_stable(general, found["inv"], np.eye(size))
    assert_stable(general, found["solve"], sides)
    assert_stable(found["cholesky"], found["cholesky"].mT, definite)
    assert not np.triu(found["cholesky"], 1).any()
    factors, _, order = found["lu"]
    lower = np.tril(factors, -1) + np.eye(size, dtype=dtype)
    assert_stable(lower, np.triu(factors), np.take_along_axis(general, order[..., None], -2))
    assert abs(lower).max() <= 1
    exact = np.linalg.solve(general.astype(float), sides)
    error = abs(found["solve"] - exact).max((-2, -1)) / abs(exact).max((-2, -1))
    assert (error <= 4 * size * np.finfo(dtype).eps * np.linalg.cond(general.astype(float))).all()


@pytest.mark.usefixtures("one_kernel")
@pytest.mark.parametrize(
    "forms",
    [
        [(True, True, False, False), (False, False, True, True), (True, True, True, False)],
        pytest.param(list(itertools.product((False, True), repeat=4)), marks=slow),
    ],
)
def test_a_triangular_solve_reads_only_its_triangle(forms):
    rng = np.random.default_rng(0)
    matrix, sides = rng.normal(size=(RUNS, 4, 4)).astype("f"), rng.normal(size=(RUNS, 4, 2))
    sides, ones = sides.astype("f"), np.ones((4, 4), bool)

    def is_read(lower, unit):
        return np.tril(ones, -unit) if lower else np.triu(ones, unit)

    def solves(matrix, sides):
        return [
            lax.linalg.triangular_solve(
                jnp.where(is_read(lower, unit), matrix, jnp.nan),
                sides if left else sides.T,
                left_side=left,
                lower=lower,
                transpose_a=transposed,
                unit_diagonal=unit,
            )
            for left, lower, transposed, unit in forms
        ]

    for (left, lower, transposed, unit), found in zip(
        forms, in_both(solves, matrix, sides), strict=True
    ):
        meant = matrix * is_read(lower, unit) + unit * np.eye(4, dtype="f")
        meant = meant.mT if transposed else meant
        assert_stable(*((meant, found, sides) if left else (found, meant, sides.mT)))


@slow
@pytest.mark.usefixtures("one_kernel")
def test_what_is_built_on_the_factors():
    rng = np.random.default_rng(1)
    general, side = rng.normal(size=(RUNS, 4, 4)).astype("f"), rng.normal(size=(RUNS, 4))
    definite, side = general @ general.mT + np.eye(4, dtype="f"), side.astype("f")
    keys = jax.random.split(jax.random.key(0), RUNS)

    def exact(general, definite, side):
        factors = jsl.lu_factor(general)
        return [
            jsl.lu_solve(factors, side),
            jsl.lu_solve(factors, side, trans=1),
            jsl.cho_solve(jsl.cho_factor(definite), side),
            jsl.solve(definite, side, assume_a="pos"),
            jsl.solve_triangular(definite, side, trans="T"),
            jax.grad(lambda side: jnp.linalg.solve(general, side)[0])(side),
        ]

    def rounded(general, definite, side, key):
        draws = jax.random.multivariate_normal(key, side, definite, (2,))
        return jnp.linalg.det(general), tuple(jnp.linalg.slogdet(general)), draws

    matrices = general, general.mT, definite, definite, np.triu(definite).mT, general.mT
    sides = [side] * 5 + [np.eye(4)[[0] * RUNS]]
    found = in_both(exact, general, definite, side)
    for matrix, solved, given in zip(matrices, found, sides, strict=True):
        assert_stable(matrix, solved[..., None], given[..., None])
    noise = jax.vmap(lambda key: jax.random.normal(key, (2, 4)))(keys)
    wide = general.astype(float)
    draws = side[:, None] + np.asarray(noise) @ np.linalg.cholesky(definite.astype(float)).mT
    expected = jax.tree.leaves([np.linalg.det(wide), np.linalg.slogdet(wide), draws])
    for play in (on_cpu, in_kernel):
        found = jax.tree.leaves(play(rounded, general, definite, side, keys))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5)


def test_bad_matrices_give_what_jax_gives_and_ties_pivot_alike():
    matrices = np.float32(
        [
            [[0, 0, 1], [0, 1, 0], [1, 0, 0]],
            [[1, -1, 1], [-1, 2, 2], [1, 2, -4]],
            [[1, 2, 4], [2, 4, 8], [4, 8, 1]],
            [[1, 0, 0], [0, 1, 0], [0, 0, 0]],
            [[-1, 0, 0], [0, 1, 0], [0, 0, 1]],
            [[1, 0, 0], [0, np.inf, 0], [0, 0, 2]],
            np.zeros((3, 3)),
            np.full((3, 3), np.nan),
        ]
    )

    def results(matrix):
        solved = jnp.linalg.solve(matrix, jnp.ones(3))
        root = jnp.linalg.cholesky(matrix)
        return jsl.lu_factor(matrix), jnp.isfinite(solved).all(), jnp.isnan(root)

    ((factors, pivots), *flags), (_, *expected) = (
        in_both(results, matrices),
        in_jax(results, matrices),
    )
    assert_same(flags, expected)
    assert flags[0].tolist() == [True, True, False, False, True, True, False, False]
    with pytest.warns(scipy.linalg.LinAlgWarning):
        lapack = [scipy.linalg.lu_factor(each, check_finite=False) for each in matrices[:-1]]
    np.testing.assert_array_equal(factors[:-1], [each[0] for each in lapack])
    np.testing.assert_array_equal(pivots[:-1], [each[1] for each in lapack])


@slow
def test_oblong_matrices_are_factorised():
    tall = np.random.default_rng(2).normal(size=(RUNS, 5, 3)).astype("f")
    found = in_both(lambda tall: [jsl.lu(tall), jsl.lu(tall.T)], tall)
    for (order, lower, upper), matrix in zip(found, (tall, tall.mT), strict=True):
        assert_stable(order @ lower, upper, matrix)


@slow
def test_large_and_complex_matrices_stay_with_lapack():
    general, _, sides = problems(17, "float32")
    small = (general[:, :3, :3] + 1j * general[:, 3:6, :3]).astype("complex64")
    for matrix, given in ((general, sides), (small, sides[:, :3].astype("complex64"))):
        program = flatten(jax.make_jaxpr(jnp.linalg.solve)(matrix[0], given[0]))
        assert "lu" in {each.name for each in program.operations}
        found, expected = (play(jnp.linalg.solve, matrix, given) for play in (on_cpu, in_jax))
        np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-4, atol=1e-5)


def test_a_matrix_is_factorised_once():
    def both(matrix):
        return jnp.linalg.inv(matrix), jnp.linalg.solve(matrix, matrix[0]), jnp.linalg.inv(matrix.T)

    operations = flatten(jax.make_jaxpr(both)(np.eye(4, dtype="f"))).operations
    loops = [each for each in operations if each.name == "scan"]
    # One loop for the factors and one for the permutation.
    assert sum(each.callers[0].primitive.name == "lu" for each in loops) == 2 * 2


@pytest.mark.parametrize("size", [6, pytest.param(16, marks=slow)])
def test_the_kernel_compiles_for_a_card(size):
    read = lambda _, state: everything(*state)  # noqa: E731
    kernel = kernel_of(lambda fixed, state, t: state, problems(size, "float32"), read=read)
    assert compile_for("sm_90", kernel.source).startswith(b"\x7fELF")


class Ridge(jaxcb.IndexPolicy):
    """Solves with a matrix that changes, one that the task fixes, and a constant one."""

    def init(self, task):
        return jnp.eye(task.contexts), jnp.zeros(task.contexts)

    def index(self, state, task, t, key):
        gram, moment = state
        moment = jnp.linalg.solve(np.eye(task.contexts) + 0.1, moment)
        moment = jnp.linalg.solve(task.marginals.T @ task.marginals, moment)
        spread = jsl.solve_triangular(jnp.linalg.cholesky(gram), task.marginals.T, lower=True)
        bonus = lax.cond(t > 3, lambda: jnp.linalg.solve(gram, moment), lambda: moment)
        return task.marginals @ bonus + jnp.sqrt((spread * spread).sum(0))

    def update(self, state, task, choice, outcome):
        row = task.marginals[choice.action]
        return state[0] + jnp.outer(row, row), state[1] + row * outcome.reward


@slow
@pytest.mark.usefixtures("one_kernel")
def test_a_run_is_the_same_at_any_width_and_in_either_kernel():
    env = jaxcb.make_environment("random-non-benign", actions=7, contexts=4)
    ways = [{"block_size": width} for width in (64, 1)] + [{"backend": "cuda-emulated"}]
    first, *others, plain = (
        jaxcb.simulate(Ridge(), env, horizon=60, runs=64, **way)
        for way in (*ways, {"backend": "scan"})
    )
    for other in others:
        np.testing.assert_array_equal(other.curve, first.curve)
    assert (plain.action_counts == first.action_counts).all(1).mean() > 0.9
