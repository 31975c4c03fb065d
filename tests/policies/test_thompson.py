"""Thompson sampling, replayed on the same normal scores with SciPy's exact quantiles."""

import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxcb
from jaxcb._blocks.beta_counts import BetaCounts, toss
from jaxcb._blocks.sampling import normal_pair, normals
from jaxcb.policies._separating_set import _g_statistic, _mixture_variance

from .support import BENIGN, CONFOUNDED, MARGINALS, assert_greatest, history, play, with_policy_keys

CROSSED = BENIGN.replace(means=np.where(np.indices((5, 3)).sum(0) % 2, 0.05, 0.7))


def noise(key):
    return *normal_pair(key, np.arange(20)), normals(key, 15, 20), toss(key)


def gamma(shape, score):
    return special.gammaincinv(shape, special.ndtr(np.asarray(score, float)))


def beta(counts, first, second):
    """A draw from counts `[..., 2]` of failures and successes."""
    won, lost = gamma(counts[..., 1] + 1, first), gamma(counts[..., 0] + 1, second)
    return won / (won + lost)


@pytest.mark.parametrize(("name", "mixing"), [("ts", np.eye(5)), ("c-ts", MARGINALS)])
def test_beta_posteriors_with_rewards_inside_the_range(name, mixing):
    size = mixing.shape[1]
    counts = np.zeros((size, 2))
    rounds = history(play(name, CONFOUNDED.replace(rewards="beta")))
    draws = map(np.asarray, with_policy_keys(noise))
    for (action, context, reward), first, second, _, coin in zip(rounds, *draws, strict=True):
        assert_greatest(action, mixing @ beta(counts, first[:size], second[:size]))
        counts[action if name == "ts" else context, int(coin < reward)] += 1


@pytest.mark.parametrize(("name", "mixing"), [("ts", np.eye(5)), ("c-ts", MARGINALS)])
def test_gaussian_posteriors(name, mixing):
    size = mixing.shape[1]
    count, total = np.zeros((2, size))
    env = CONFOUNDED.replace(rewards="gaussian:std=0.5")
    rounds = history(play(f"{name}:posterior=gaussian,scale=2", env))
    scores = np.asarray(with_policy_keys(lambda key: normals(key, size)))
    for (action, context, reward), score in zip(rounds, scores, strict=True):
        assert_greatest(action, mixing @ (total / (count + 1) + 2 * score / np.sqrt(count + 1)))
        cell = action if name == "ts" else context
        count[cell], total[cell] = count[cell] + 1, total[cell] + reward


def test_counts_are_exact_past_float32():
    counts = BetaCounts(np.int32([1_999_999_990]), np.int32([3]))
    counts = counts.add(0, np.bool_(True)).add(0, np.bool_(False))
    assert (counts.successes[0], counts.failures[0]) == (1_999_999_991, 4)


def test_absorbing_counts_rewards_in_their_range():
    policy, task = jaxcb.policies.CTS(), jaxcb.Task(MARGINALS, 10, (-1, 3))
    state = policy.absorb(policy.init(task), task, np.full((5, 3), 2.0), np.zeros((5, 3)))
    np.testing.assert_allclose(state, [[2.5] * 3, [7.5] * 3])


def test_the_beta_reward_law():
    env = jaxcb.TabularEnvironment([[0.5, 0.5]], [[0.1, 1.0]], "beta:concentration=3")
    _, contexts, rewards = play("uniform", env, 10_000).trajectories
    assert stats.kstest(rewards[contexts == 0], stats.beta(0.3, 2.7).cdf).pvalue > 0.01
    assert (rewards[contexts == 1] == 1).all()


def g_test(cells):
    """SciPy's G and degrees of freedom for counts `[A, Z, 2]`, summed over the contexts."""
    tables = [table[table.any(1)][:, table.any(0)] for table in cells.swapaxes(0, 1)]
    tests = [stats.chi2_contingency(each, False, "log-likelihood") for each in tables if each.size]
    return sum(test.statistic for test in tests), sum(test.dof for test in tests)


def mixture_variance(cells):
    dirichlet, (lost, won) = cells.sum(2) + 1, cells.sum(0).T + 1
    mean = won / (won + lost)
    theta = np.outer(mean, mean) + np.diag(mean * (1 - mean) / (won + lost + 1))
    variances = []
    for alpha in dirichlet:
        p = (np.outer(alpha, alpha) + np.diag(alpha)) / (alpha.sum() * (alpha.sum() + 1))
        variances.append((p * theta).sum() - (alpha @ mean / alpha.sum()) ** 2)
    return np.array(variances)


@pytest.mark.parametrize(("env", "rejects_at_last"), [(BENIGN, False), (CROSSED, True)])
def test_separating_set_ts(env, rejects_at_last):
    result = play("separating-set-ts", env, told_marginals=MARGINALS[::-1])
    cells, tested, rejects, shared = np.zeros((5, 3, 2)), 0, False, 0
    draws = map(np.asarray, with_policy_keys(noise))
    for (action, context, reward), first, second, scores, _ in zip(
        history(result), *draws, strict=True
    ):
        own = beta(cells.sum(1), first[:5], second[:5])
        theta = beta(cells.sum(0), first[5:].reshape(5, 3), second[5:].reshape(5, 3))
        weights = gamma(cells.sum(2) + 1, scores.reshape(5, 3))
        shares = mixture_variance(cells) < stats.beta.var(*cells.sum(1).T + 1)
        shares &= not rejects
        shared += shares.sum()
        assert_greatest(action, np.where(shares, (weights * theta).sum(1) / weights.sum(1), own))
        cells[action, context, int(reward)] += 1
        if cells.sum() >= 1.25 * tested:
            statistic, freedom = g_test(cells)
            tested, rejects = cells.sum(), freedom > 0 and stats.chi2.sf(statistic, freedom) < 0.05
    assert result.diagnostics["rejected"][0] == rejects == rejects_at_last
    assert shared > 20


def test_the_g_test_and_the_variance_keep_their_digits_after_billions_of_rounds():
    random = np.random.default_rng(1)
    plays = (np.array([1.9e9, 1e7, 3000, 5, 0])[:, None] * MARGINALS).astype(int)
    won = random.binomial(plays, [0.15, 0.9, 0.45])
    cells = np.stack([plays - won, won], -1).astype(float)
    found = jax.jit(_g_statistic)(cells.transpose(2, 0, 1))
    np.testing.assert_allclose(found, g_test(cells), atol=0.02)
    found = jax.jit(_mixture_variance)(cells.sum(2) + 1, *(cells.sum(0).T[::-1] + 1))
    np.testing.assert_allclose(found, mixture_variance(cells), rtol=1e-4)


@pytest.mark.slow
def test_the_published_order_on_lu_email():
    env = jaxcb.make_environment("lu-email")
    results = [play(name, env, 5000) for name in ("c-ts", "c-ucb", "ts", "ucb")]
    for better, worse in itertools.pairwise(results):
        difference, error = jaxcb.paired_difference(worse, better)
        assert difference > 5 * error
