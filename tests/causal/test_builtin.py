import numpy as np
import pytest

from jaxcb._core.errors import InputError
from jaxcb.causal import make_problem, suggest_context, tabulate, verdict


def tables_of(name, **changes):
    problem = make_problem(name)
    return tabulate(problem.network, **{**problem.arguments, **changes})


@pytest.mark.parametrize(
    ("name", "shape", "best", "least_gap", "mean_gap"),
    [
        ("lu-email", (80, 12), 28 / 45, 1 / 90, 0.157422),
        ("lu-linear", (256, 16), 0.2, 0.025, 0.193125),
    ],
)
def test_lu_et_al(name, shape, best, least_gap, mean_gap):
    tables = tables_of(name)
    means = tables.action_means()
    gaps = means.max() - means
    assert tables.marginals.shape == shape
    assert means.max() == pytest.approx(best, abs=1e-12)
    assert gaps[gaps > 1e-12].min() == pytest.approx(least_gap, abs=1e-12)
    assert gaps.mean() == pytest.approx(mean_gap, abs=5e-7)
    assert tables.benign_gap() < 1e-12
    assert verdict(make_problem(name).network, **make_problem(name).arguments)


def test_lu_linear_is_random_given_its_context_only_through_its_noise():
    assert make_problem("lu-linear").reward_noise == 0.1
    assert (tables_of("lu-linear").reward_probabilities.max(-1) == 1).all()


def test_lee_and_bareinboim():
    tables, problem = tables_of("lee-bareinboim"), make_problem("lee-bareinboim")
    assert tables.action_labels == ("observe", "do(Z=0)", "do(Z=1)", "do(X=0)", "do(X=1)")
    np.testing.assert_allclose(tables.action_means(), [0.4454, 0.773, 0.227, 0.493, 0.507])
    assert tables.benign_gap() > 0.5
    assert "C -> Y" in str(verdict(problem.network, **problem.arguments).path)
    assert not suggest_context(problem.network, intervene=problem.intervene, reward="Y")


def test_asia():
    means = [0.5640294, 0.5498625, 0.5641725, 0.447192, 0.6808668, 0.21, 0.56775, 0.21, 0.5811]
    np.testing.assert_allclose(tables_of("asia").action_means(), means)
    assert tables_of("asia").benign_gap() < 1e-12
    assert tables_of("asia", context="either").benign_gap() == pytest.approx(0.21)


def test_an_unknown_problem():
    with pytest.raises(InputError, match="Did you mean 'lu-email'"):
        make_problem("lu_email")
