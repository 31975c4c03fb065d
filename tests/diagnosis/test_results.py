"""What a diagnosis says of a log's actions: no lucky winner, and no pooled one that loses."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb.plots._diagnosis import plot_diagnosis
from tests.diagnosis.support import COLUMNS, grouped_log

QUICK = {"horizon": 50, "policies": "ucb", "replicates": 40}
USUAL = {"control": [[55, 15], [20, 10]], "kinase": [[20, 20], [10, 50]]}
SCREEN = {"context": "STAT1", "reward": ("PSMB9", "<= 4"), "cuts": {"PSMB9": 4, "STAT1": [3, 9]}}
LEADERS = {"STAT1", "JAK2", "IFNGR1", "IFNGR2"}


def words(diagnosis):
    return " ".join(str(diagnosis).split())


def test_one_lucky_observation_sets_neither_the_winner_nor_the_gap_nor_the_costs():
    log = grouped_log(**USUAL, rare=[[0, 0], [0, 1]])
    found = jaxcb.diagnose(log, **COLUMNS, **QUICK, control="control")
    assert (found.best_actions, found.evidence.winner) == (("kinase",), None)
    assert found.gap.size == pytest.approx(50 / 60 - 10 / 30)
    means = found.environment.action_means()
    assert means[:2] == pytest.approx([0.25, 0.7]) and 0.5 < means[2] < 0.7
    assert jaxcb.from_table(log, **COLUMNS).action_means()[2] == 1
    table = found.summary()
    pd.testing.assert_frame_equal(table, jaxcb.read_log(log, **COLUMNS).summary("control"))
    assert table.chance_of_best[2] == pytest.approx(0.51, abs=0.02)
    assert "No clear winner" in words(found) and "%, from 1)" in words(found)
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert data["log"]["summary"][1]["difference"] == pytest.approx(0.45)
    ax = plot_diagnosis(found).axes[0]
    assert [x.get_text() for x in ax.get_yticklabels()][:2] == ["kinase (100)", "rare (1)"]


@pytest.mark.parametrize(("wins", "winner"), [(1, None), (25, "rare")])
def test_a_thin_action_leads_a_large_log_only_on_real_evidence(wins, winner):
    usual = {"control": [[49_500, 500]] * 2, "kinase": [[49_200, 800]] * 2}
    found = jaxcb.diagnose(grouped_log(**usual, rare=[[0, 0], [0, wins]]), **COLUMNS, **QUICK)
    assert found.evidence.winner == winner
    assert found.environment.action_means()[2] > 0.4 if winner else found.gap.size < 0.01


def test_the_gaps_interval_starts_at_zero_for_noise_and_covers_a_real_gap():
    wins = np.random.default_rng(0).binomial(60, [0.2, 0.7], (3, 2))
    noise = {name: np.c_[60 - row, row] for name, row in zip("pqr", wins, strict=True)}
    found = jaxcb.diagnose(grouped_log(**noise), **COLUMNS, **QUICK)
    assert found.evidence.gap_interval[0] == 0 < found.gap.size
    real = grouped_log(**{**noise, "p": [[200, 800], [300, 700]]})
    low, high = jaxcb.diagnose(real, **COLUMNS, **QUICK).evidence.gap_interval
    assert 0.2 < low < 0.6 < high < 0.9


def test_a_loss_is_diagnosed_as_its_mirror_image():
    gains = grouped_log(**USUAL, rare=[[1, 2], [0, 1]])
    losses = {**gains, "y": [1 - y for y in gains["y"]]}
    plain = jaxcb.diagnose(gains, **COLUMNS, **QUICK)
    found = jaxcb.diagnose(losses, **COLUMNS, **QUICK, lower_is_better=True)
    assert found.best_actions == plain.best_actions == ("kinase",)
    assert found.costs["ucb"].regret == pytest.approx(plain.costs["ucb"].regret, rel=1e-3)
    assert found.gap.means == pytest.approx((20 / 30, 10 / 60))
    assert "a mean of 0.3 from 100" in words(found)


def test_thin_cells_of_measurements_can_be_simulated_in_every_replicate():
    rng = np.random.default_rng(0)
    a, z, s = np.r_[np.repeat([0, 1], 40), 2], *rng.integers(0, 2, (2, 81))
    z[:39] = 0
    log = {"a": a, "z": z, "s": s, "y": np.r_[rng.normal(50 + 10 * a[:80], 10), 70]}
    options = {"action": "a", "context": "z", "reward": "y", "reward_range": (0, 100)}
    found = jaxcb.diagnose(log, **options, strata="s", **QUICK)
    assert found.environment.action_means()[2] < found.summary()["mean"][2] - 5
    assert found.costs["ucb"].regret_interval[1] > 0 and found.evidence.winner is None


def test_the_ramp(shared):
    columns = {"action": "page", "context": "scrolled", "reward": "orders", "trials": "visitors"}
    path = shared / "cases/files/ramp-a.csv"
    pooled = jaxcb.diagnose(path, **columns, **QUICK)
    assert pooled.evidence.winner is None
    assert "reverses within 'week'" in words(pooled) and "strata='week'" in words(pooled)
    found = jaxcb.diagnose(path, **columns, strata="week", **QUICK)
    assert found.environment.action_means() == pytest.approx([0.07, 0.06])
    assert found.best_actions == ("new",)


@pytest.mark.parametrize("reward", ["visit", "conversion"])
def test_nothing_reverses_a_randomised_mailing(shared, reward):
    log = jaxcb.read_log(
        shared / "data/tables/hillstrom.csv", action="segment", context=[], reward=reward
    )
    assert len(log._breakdowns) >= 7 and log.summary().chance_of_best[0] > 0.99


@pytest.mark.parametrize("action", ["target", "guide"])
def test_the_screen_has_no_thin_winner(shared, action):
    path = shared / "data/tables/papalexi_cells.csv"
    found = jaxcb.diagnose(path, action=action, **SCREEN, strata="bio_rep", **QUICK)
    table, (best,) = found.summary().set_index("action"), found.best_actions
    assert best.partition("g")[0] in LEADERS and table["count"][best] >= 50
    assert table.chance_of_best[table["count"] < 30].sum() < 0.1
    assert len(str(found).splitlines()) < 80
    thin = table["count"].to_numpy() < 10
    assert (found.environment.action_means()[thin] < 0.6).all()
    if action == "guide":
        assert table["count"].min() == 1 and found.evidence.winner is None


def test_a_plate_of_the_screen_does_not_tell_the_leaders_apart(shared):
    cells = pd.read_csv(shared / "data/tables/papalexi_cells.csv")
    options = {"action": "target", **SCREEN, "strata": "bio_rep"}
    for seed in range(10):
        table = jaxcb.read_log(cells.sample(384, random_state=seed), **options).summary()
        leaders = table[table.action.isin(LEADERS)]
        assert table.chance_of_best.max() < 0.95 and leaders.low.max() < leaders.high.min()
    found = jaxcb.diagnose(cells.sample(384, random_state=0), **options, **QUICK)
    assert "No clear winner" in words(found) and found.best_actions[0] in LEADERS
