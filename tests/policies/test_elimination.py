import jax
import numpy as np
import pytest

from jaxcb.policies._elimination import _design, spanning_points

from .support import BENIGN, MARGINALS, play


def leverages(rows, weights):
    return np.einsum("ai,ij,aj->a", rows, np.linalg.pinv(rows.T * weights @ rows, 1e-12), rows)


def spanning(rows):
    picked, residuals = [], rows
    while (sizes := np.linalg.norm(residuals, axis=1)).max() > 1e-9:
        picked.append(sizes.argmax())
        unit = residuals[picked[-1]] / sizes.max()
        residuals = residuals - np.outer(residuals @ unit, unit)
    return picked


def test_phases_match_a_plain_version():
    horizon, d, marginals = 40_000, 3, MARGINALS
    result = play("phased-elimination", BENIGN, horizon)
    actions, _, rewards = (each[0] for each in result.trajectories)
    active, start, size = np.ones(5, bool), 0, 4 * d * max(0, np.log(np.log(d))) + 16
    while True:
        picked, design = spanning(marginals * active[:, None]), np.zeros(5)
        design[picked] = 1 / len(picked)
        assert leverages(marginals, design)[active].max() <= 2 * len(picked)
        plan = np.repeat(np.arange(5), np.ceil(size * design).astype(int))
        end = start + len(plan)
        np.testing.assert_array_equal(actions[start:end], plan[: horizon - start])
        if end > horizon:
            break
        fitted = marginals @ np.linalg.lstsq(marginals[plan], rewards[start:end])[0]
        width = 2 * np.sqrt(4 * d / size * np.log(2 * 5 * np.log2(horizon) * horizon))
        best = np.where(active, fitted, -np.inf).argmax()
        active &= fitted[best] - fitted <= width
        start, size = end, 2 * size
    assert result.diagnostics["active_actions"][0] == active.sum() < 5
    assert result.recommended[0] == best


def test_designs_have_small_leverage_and_support():
    @jax.jit
    def design(marginals, active):
        coordinates, picked = spanning_points(jax.numpy.where(active, marginals.T, 0))
        return _design(coordinates, picked), picked.sum()

    random, refined = np.random.default_rng(0), 0
    for rank in [1, 2, 5, 12, 12, 12]:
        mixtures = random.dirichlet(np.full(rank, 3.0), 200)
        marginals = mixtures @ random.dirichlet(np.full(12, 0.3), rank)
        active = random.random(200) < 0.9
        weights, found = map(np.asarray, design(marginals, active))
        assert found == rank
        assert weights.sum() == pytest.approx(1) and not weights[~active].any()
        assert leverages(marginals, weights)[active].max() <= 2.001 * rank
        assert (weights > 0).sum() <= 4 * rank * np.log(np.log(max(rank, np.e))) + 16
        refined += (weights > 0).sum() > rank
    assert refined
