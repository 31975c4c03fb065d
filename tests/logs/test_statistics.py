"""The G-test, the bootstrap and the held-out split, against SciPy and exact laws."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxcb._core.errors import InputError
from jaxcb._logs import g_test, hold_out, independence, read_log, resample

COLUMNS = {"action": "a", "context": "z", "reward": "y", "reward_range": (0, 1000)}


def counted(table, **options):
    """The log with `table[a, z, y]` observations of each kind."""
    table = np.asarray(table)
    a, z, y = np.indices(table.shape).reshape(3, -1)
    return read_log({"a": a, "z": z, "y": y, "n": table.ravel()}, count="n", **COLUMNS, **options)


def scipy_g(table):
    return stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")


def test_g_adds_up_over_contexts():
    table = np.random.default_rng(0).integers(50, 90, (3, 2, 4))
    parts = [scipy_g(table[:, z]) for z in range(2)]
    test = g_test(counted(table))
    assert test.statistic == pytest.approx(sum(part.statistic for part in parts))
    assert test.degrees_of_freedom == 12
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 12))
    assert (test.method, test.sparse, test.rewards_grouped) == ("chi-square", False, False)


def test_permutation_matches_every_shuffle(monkeypatch):
    monkeypatch.setattr(independence, "_PERMUTATIONS", (200_000, 200_000))
    table = np.array([[[2, 0, 0], [2, 0, 0]], [[0, 1, 1], [0, 2, 0]], [[0, 0, 1], [0, 0, 0]]])

    def every_g(counts):
        counts = counts[counts.any(1)][:, counts.any(0)]
        actions, rewards = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), 1)
        shuffles = itertools.permutations(actions)
        return [
            scipy_g(stats.contingency.crosstab(each, rewards).count).statistic for each in shuffles
        ]

    null = np.add.outer(every_g(table[:, 0]), every_g(table[:, 1]))
    exact = (null >= null[0, 0] - 1e-9).mean()
    test = g_test(counted(table))
    assert (test.method, test.sparse, test.degrees_of_freedom) == ("permutation", True, 5)
    assert test.statistic == pytest.approx(null[0, 0])
    assert test.p_value == pytest.approx(exact, abs=4 * np.sqrt(exact / 200_000))
    assert test.chi_square_p_value < exact / 5


def test_a_sparse_benign_log_is_rejected_at_the_stated_rate(monkeypatch):
    monkeypatch.setattr(independence, "_PERMUTATIONS", (99, 99))
    rng = np.random.default_rng(1)
    tests = [g_test(counted(rng.poisson(2, (20, 2, 2))), seed=seed) for seed in range(150)]
    assert 0.03 < np.mean([test.p_value <= 0.1 for test in tests]) < 0.17
    assert np.mean([test.chi_square_p_value <= 0.1 for test in tests]) > 0.25


def test_many_moderate_cells_count_as_sparse():
    assert not g_test(counted(np.full((3, 1, 2), 8))).sparse
    assert g_test(counted(np.full((200, 1, 2), 8))).sparse


def test_a_log_that_cannot_tell():
    test = g_test(counted([[[3, 4], [0, 0]], [[0, 0], [5, 1]]]))
    assert (test.statistic, test.degrees_of_freedom, test.p_value) == (0, 0, 1)


def test_huge_independent_counts_give_no_evidence():
    table = np.outer([3, 7, 11], [10**12 + 1, 3 * 10**12 + 7])[:, None]
    assert g_test(counted(table)).statistic < 1e-6


def test_continuous_rewards_are_grouped_into_equal_classes():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"a": rng.integers(0, 3, 1000), "z": 0, "y": rng.random(1000)})
    test = g_test(read_log(frame, **COLUMNS))
    assert test.rewards_grouped
    expected = scipy_g(pd.crosstab(frame.a, pd.qcut(frame.y, 5)))
    assert test.statistic == pytest.approx(expected.statistic)


@pytest.mark.parametrize("usual", [0, 1000])
def test_a_reward_that_is_nearly_always_the_same_keeps_its_power(usual):
    rng = np.random.default_rng(3)
    action = rng.integers(0, 2, 10_000)
    reward = np.where(rng.random(10_000) < 0.02, rng.uniform(1, 100, 10_000) + 200 * action, usual)
    assert g_test(read_log({"a": action, "z": 0, "y": reward}, **COLUMNS)).p_value < 0.002


def test_a_log_too_large_to_permute_is_refused_with_a_remedy_that_works():
    usual = [[[10**9, 10**5]], [[10**9, 10**5]]]
    with pytest.raises(InputError, match="leave out its rare actions"):
        g_test(counted([*usual, [[3, 0]]]))
    assert g_test(counted(usual)).p_value == pytest.approx(1)


TABLE = np.array([[[30, 10, 5], [1, 0, 0]], [[4, 0, 6], [0, 0, 0]]])


def as_table(log):
    table = np.zeros(TABLE.shape)
    np.add.at(
        table, (log.rows.actions, log.rows.contexts, log.rows.rewards.astype(int)), log.rows.counts
    )
    np.testing.assert_array_equal(table.sum(2), log.counts)
    np.testing.assert_allclose(table @ [0, 1, 2], log.means * log.counts)
    return table


def assert_moments(draws, mean, variance):
    assert (np.abs(draws.mean(0) - mean) <= 4 * np.sqrt(variance / len(draws))).all()
    np.testing.assert_allclose(draws.var(0), variance, rtol=0.2)


def test_the_bootstrap_is_multinomial_within_each_action():
    log = counted(TABLE)
    replicates = [resample(log, replicate=index) for index in range(800)]
    draws = np.array([as_table(each) for each in replicates])
    totals = TABLE.sum((1, 2), keepdims=True)
    assert (draws.sum((2, 3)) == totals.ravel()).all()
    assert_moments(draws, TABLE, TABLE * (1 - TABLE / totals))
    for each, table in zip(replicates, draws, strict=True):
        assert each._law.cumulative.shape == log._law.cumulative.shape
        np.testing.assert_allclose(
            each._law.cumulative[:3], table[0, 0].cumsum() / table[0, 0].sum()
        )
        assert (each._law.cumulative[each._law.starts + each._law.lengths - 1] == 1).all()


def test_the_split_is_hypergeometric_and_loses_nothing():
    log = counted(TABLE)
    splits = [hold_out(log, 0.3, seed=seed) for seed in range(800)]
    taken = TABLE - np.array([as_table(each) for each in splits])
    np.testing.assert_array_equal(taken.sum(3), [each.held_out_counts for each in splits])
    sizes, totals = np.array([14, 3])[:, None, None], TABLE.sum((1, 2), keepdims=True)
    np.testing.assert_allclose(splits[0].told_marginals, taken[0].sum(2) / sizes[..., 0])
    mean = sizes * TABLE / totals
    assert_moments(taken, mean, mean * (1 - TABLE / totals) * (totals - sizes) / (totals - 1))


def test_draws_depend_on_the_seed_and_not_on_the_layout():
    rows = np.repeat(np.indices(TABLE.shape).reshape(3, -1), TABLE.ravel(), 1)
    shuffled = dict(zip("azy", np.random.default_rng(0).permutation(rows, axis=1), strict=True))
    grouped, long = counted(TABLE, held_out=0.5), read_log(shuffled, held_out=0.5, **COLUMNS)
    np.testing.assert_array_equal(as_table(grouped), as_table(long))
    np.testing.assert_array_equal(as_table(resample(grouped)), as_table(resample(long)))
    assert (as_table(grouped) != as_table(counted(TABLE, held_out=0.5, seed=1))).any()
    assert (as_table(resample(long, seed=1)) != as_table(resample(long))).any()


def test_the_bootstrap_varies_the_told_marginals_too():
    log = counted(np.full((2, 2, 2), 500), held_out=0.5)
    replicate = resample(log)
    assert replicate.held_out_counts.sum(1).tolist() == [1000, 1000]
    assert (replicate.told_marginals != log.told_marginals).any()


def test_each_side_of_a_split_has_every_action():
    for share in (0.01, 0.99):
        assert counted([[[1, 1]]], held_out=share).observations == 1
    with pytest.raises(InputError, match="'1' has 1"):
        counted([[[5, 5]], [[1, 0]]], held_out=0.5)
