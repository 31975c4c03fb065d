"""The table of results, against exact coverage and exact posteriors."""

import numpy as np
import pytest
from scipy import integrate, stats

from jaxcb._logs.summary import Observations, summarise


def of_tosses(wins, counts, **options):
    wins, counts = np.asarray(wins), np.asarray(counts)
    actions = np.arange(len(counts))
    rewards = np.repeat([1.0, 0.0], len(counts))
    observed = Observations(np.tile(actions, 2), rewards, np.r_[wins, counts - wins])
    return summarise(list(map(str, actions)), observed, (0, 1), **options)


@pytest.mark.parametrize("chance", [0.02, 0.3, 0.5])
def test_an_interval_that_is_read_after_every_toss_seldom_ever_misses(chance):
    counts, wins = np.tril_indices(61)
    table = of_tosses(wins, counts)
    alive = np.ones(1)
    for n in range(1, 61):
        alive = np.convolve(alive, [1 - chance, chance])
        rows = table[counts == n]
        alive *= ((rows.low <= chance) & (chance <= rows.high)).to_numpy()
    assert 0.95 < alive.sum() < 0.9999


@pytest.mark.parametrize("count", [5, 30, 1000, 10**6])
def test_it_is_under_twice_as_wide_as_wilsons(count):
    wins = np.rint(count * np.array([0.05, 0.2, 0.5, 0.9])).astype(int)
    table = of_tosses(wins, [count] * 4)
    wilson = [np.ptp(stats.binomtest(k, count).proportion_ci(method="wilson")) for k in wins]
    ratios = (table.high - table.low) / wilson
    assert ratios.min() > 1
    assert ratios.max() < 2


def test_one_lucky_observation_is_no_sure_winner():
    exact, _ = integrate.quad(lambda p: stats.beta.pdf(p, 71, 31) * stats.beta.sf(p, 2, 1), 0, 1)
    table = of_tosses([1, 70], [1, 100])
    assert table.chance_of_best[0] == pytest.approx(exact, abs=0.02)
    assert table.low[0] < 0.03
    # Among many that seldom pay, it is not even the favourite.
    many = of_tosses([1, 60, *[10] * 40], [1, 200, *[200] * 40])
    assert many.chance_of_best.argmax() == 1
    assert of_tosses([1, 70], [50, 100], lower_is_better=True).chance_of_best[0] > 0.99


def test_an_action_that_was_never_tried_has_the_whole_range():
    row = of_tosses([0, 3], [0, 9]).iloc[0]
    assert (row["count"], row.low, row.high) == (0, 0, 1)
    assert np.isnan(row["mean"])


@pytest.mark.parametrize("reward_range", [(0, 100), (-np.inf, np.inf)])
def test_measurements_and_differences_from_a_control(reward_range):
    rng = np.random.default_rng(0)
    actions = np.repeat([0, 1, 2], 2000)
    rewards = rng.normal(np.array([50, 50.2, 52])[actions], 5)
    observed = Observations(actions, rewards, np.ones(6000))
    table = summarise("abc", observed, reward_range, control="a")
    error = 5 / 2000**0.5
    np.testing.assert_allclose(table["mean"], rewards.reshape(3, -1).mean(1))
    assert ((table.high - table.low) / (2 * error)).between(2.5, 4.5).all()
    assert table.difference_low[1] < 0 < table.difference_low[2] < 2 < table.difference_high[2]
    assert 3 < (table.difference_high[2] - table.difference[2]) / (2**0.5 * error) < 5.5
    assert table.chance_of_best[2] > 0.999
    pair = summarise("ab", Observations(*(each[:4000] for each in observed)), reward_range)
    normal = stats.norm.cdf(np.diff(pair["mean"])[0] / (2**0.5 * error))
    assert pair.chance_of_best[1] == pytest.approx(normal, abs=0.03)
