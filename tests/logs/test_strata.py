"""Strata, reversals, rare actions and losses, against pandas, least squares and sampling."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxcb
from jaxcb._logs import g_test, resample

COLUMNS = {"action": "a", "context": "z", "reward": "y"}
RAMP = pd.DataFrame(
    {
        "week": [1, 1, 2, 2],
        "page": ["old", "new"] * 2,
        "orders": [900, 110, 20, 270],
        "visitors": [9000, 1000, 1000, 9000],
    }
)
OF_RAMP = {"action": "page", "context": [], "reward": "orders", "trials": "visitors"}


def uneven(sizes, seed=0):
    """`sizes[a][s]` rows, whose context and reward both depend on the action and the stratum."""
    rng, sizes = np.random.default_rng(seed), np.asarray(sizes)
    a, s = np.repeat(np.indices(sizes.shape).reshape(2, -1), sizes.ravel(), 1)
    z = rng.random(len(a)) < 0.3 + 0.1 * a + 0.1 * s
    y = rng.random(len(a)) < 0.1 + 0.05 * a + 0.2 * s + 0.1 * z
    return pd.DataFrame({"a": a, "s": s, "z": z.astype(int), "y": y.astype(float)})


def test_each_action_is_weighted_to_the_overall_shares():
    frame = uneven([[900, 200, 150], [150, 300, 800]])
    frame["y"] *= np.resize([1, 4], len(frame))
    options = {**COLUMNS, "strata": "s", "reward_range": (0, 4)}
    shares = frame.s.value_counts(normalize=True).sort_index()
    expected = frame.pivot_table(["y", "z"], "a", "s")
    table, env = jaxcb.read_log(frame, **options).summary(), jaxcb.from_table(frame, **options)
    np.testing.assert_allclose(table["mean"], expected.y @ shares)
    np.testing.assert_allclose(env.action_means(), expected.y @ shares)
    np.testing.assert_allclose(env.marginals[:, 1], expected.z @ shares)
    assert table["count"].tolist() == [1250, 1250]


def test_the_interval_is_that_of_the_effective_count():
    table = jaxcb.read_log(RAMP, **OF_RAMP, strata="week").summary()
    # 1 / (0.5^2 / 1000 + 0.5^2 / 9000) is 3,600.
    alike = {"page": ["new", "old"], "orders": [252, 216], "visitors": [3600, 3600]}
    expected = jaxcb.read_log(alike, **OF_RAMP).summary()
    pd.testing.assert_frame_equal(table, expected.assign(count=10_000), atol=0.005)
    np.testing.assert_allclose(table[["mean", "low"]], expected[["mean", "low"]])


@pytest.mark.parametrize("scale", [1, 7])
def test_a_stratum_that_lacks_an_action_is_filled_in_by_least_squares(scale):
    frame = uneven([[300, 100, 0], [0, 200, 200], [0, 0, 400]])
    frame["y"] *= scale
    options = {**COLUMNS, "strata": "s", "reward_range": (0, scale)}
    design = np.c_[np.eye(3)[frame.a], np.eye(3)[frame.s]]
    effects = np.linalg.lstsq(design, frame.y, rcond=None)[0]
    cells = frame.pivot_table("y", "a", "s").to_numpy()
    filled = np.where(np.isnan(cells), effects[:3, None] + effects[3:], cells)
    expected = filled @ np.bincount(frame.s) / len(frame)
    log = jaxcb.read_log(frame, **options)
    np.testing.assert_allclose(log.summary()["mean"], expected)
    np.testing.assert_allclose(jaxcb.from_table(frame, **options).action_means(), expected)
    assert "filled in" in log.notes[0]


def test_the_effective_count_allows_for_a_weak_link():
    sizes = [[400, 0], [20, 20], [0, 400]]
    logs = [jaxcb.read_log(uneven(sizes, seed), **COLUMNS, strata="s") for seed in range(150)]
    differences = [log._standardised.means @ [-1, 0, 1] for log in logs]
    stated = 0.2 / logs[0]._standardised.effective[[0, 2]]
    assert np.mean(differences) == pytest.approx(0.12, abs=0.035)
    assert np.var(differences) == pytest.approx(stated.sum(), rel=0.35)


@pytest.mark.parametrize("lucky", [0, 1])
def test_one_observation_does_not_stand_for_a_stratum(lucky):
    table = {"week": [1, 1, 2, 2], "a": ["old", "new"] * 2, "n": [5000, 1, 5000, 5000]}
    table["wins"] = [500, lucky, 500, 400]
    log = jaxcb.read_log(table, action="a", context=[], reward="wins", trials="n", strata="week")
    np.testing.assert_allclose(
        log.summary().set_index("action")["mean"][["old", "new"]], [0.1, 0.08], atol=1e-3
    )


def test_a_thin_action_does_not_hide_a_reversal():
    table = {"week": [1, 1, 2, 2, 2], "a": ["old", "new", "old", "new", "trial"]}
    table |= {"wins": [450, 55, 10, 135, 0], "n": [9000, 1000, 1000, 9000, 2]}
    with pytest.warns(UserWarning, match="lead of 'old' reverses within 'week'"):
        jaxcb.read_log(table, action="a", context=[], reward="wins", trials="n").summary()


def test_actions_that_no_stratum_links_are_refused():
    with pytest.raises(jaxcb.InputError, match="'0' and '2' share no stratum"):
        jaxcb.read_log(uneven([[9, 0], [9, 0], [0, 9]]), **COLUMNS, strata="s")


def test_the_g_test_the_bootstrap_and_the_split_stay_within_strata():
    frame = uneven([[900, 200], [200, 800]])
    log = jaxcb.read_log(frame, **COLUMNS, strata="s")
    parts = [
        stats.chi2_contingency(pd.crosstab(part.a, part.y), False, "log-likelihood").statistic
        for _, part in frame.groupby(["z", "s"])
    ]
    assert (g_test(log).statistic, g_test(log).degrees_of_freedom) == (pytest.approx(sum(parts)), 4)

    def sizes(rows):
        return np.bincount(2 * rows.actions + rows.strata, rows.counts).tolist()

    assert sizes(resample(log).rows) == [900, 200, 200, 800]
    split = jaxcb.read_log(frame, **COLUMNS, strata="s", held_out=0.25)
    assert sizes(split.held_out) == [225, 50, 50, 200]
    pd.testing.assert_frame_equal(split.summary(), log.summary())


def test_the_bootstrap_varies_with_one_well_of_each_action_on_a_plate():
    frame = pd.DataFrame({"a": [0, 1] * 100, "s": np.arange(200) // 2, "y": [0, 0, 1, 1] * 50})
    log = jaxcb.read_log(frame.assign(z=0), **COLUMNS, strata="s")
    means = [resample(log, replicate=n).means[0, 0] for n in range(40)]
    assert 0.02 < np.std(means) < 0.08


@pytest.mark.parametrize("kind", ["frame", "index", "csv", "parquet", "stata", "excel"])
def test_a_reversal_is_found_in_each_kind_of_source(kind):
    frame, source = RAMP.assign(note=["a", "b", "c", "d"]), io.BytesIO()
    if kind in ("frame", "index"):
        source = frame.assign(lists=[[1]] * 4) if kind == "frame" else frame.set_index("week")
    else:
        getattr(frame, f"to_{kind}")(source)
        source.seek(0)
    with pytest.warns(jaxcb.LogWarning, match="'old' reverses within 'week'.*by 0.01") as caught:
        jaxcb.read_log(source, **OF_RAMP).summary()
    assert len(caught) == 1


def test_no_reversal_is_found_in_noise_or_in_what_carries_the_effect():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        a, week = rng.integers(0, 2, (2, 2000))
        visit = rng.random(2000) < 0.2 + 0.5 * a
        frame = pd.DataFrame(
            {"a": a, "week": week, "visit": visit, "day": rng.integers(0, 50, 2000)}
        )
        frame["y"] = rng.random(2000) < 0.1 + 0.4 * week + 0.3 * visit * (seed % 2)
        log = jaxcb.read_log(frame.assign(paid=frame.y), action="a", context=[], reward="y")
        assert len(log._breakdowns) == 4
        log.summary()  # A warning is an error.


def test_a_loss_keeps_its_units_and_rare_actions_are_left_out():
    rows = {"a": list("pppqqqr"), "z": [0] * 6 + [1], "y": [2, 3, 4, 8, 9, 7, 1]}
    options = {**COLUMNS, "reward_range": (1, 10), "min_count": 2, "lower_is_better": True}
    log, env = jaxcb.read_log(rows, **options), jaxcb.from_table(rows, **options)
    assert isinstance(log, jaxcb.Log) and log.lower_is_better
    assert log.summary()["mean"].tolist() == [3, 8] and log.summary().chance_of_best[0] > 0.9
    assert (env.action_labels, env.context_labels) == (("p", "q"), ("0",))
    assert env.action_means().tolist() == [8, 3]
    assert sorted(env.rewards.values) == [2, 3, 4, 7, 8, 9]
    assert "under 2 observations: 'r'" in log.notes[0]


def test_a_log_needs_no_context():
    env = jaxcb.from_table(RAMP, **OF_RAMP)
    assert env.context_labels == ("any",)
    np.testing.assert_allclose(env.means, [[0.038], [0.092]])
