"""A campaign's history, its file's guards, retiring, controls, and measurements."""

import io
import json
import runpy
import shutil
import threading
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb import InputError, LivePolicy
from jaxcb._live import storage
from tests.live.test_live_policy import quick_compilation, start  # noqa: F401

HERE = Path(__file__).parent
NAMES = {"action": "a", "context": "z", "reward": "y"}
LOG = {"a": ["p", "p", "q", "q", "None"], "z": [0, 1, 1, 1, 0], "y": [0, 1, 1, 1, 0]}


class OwnArgmax(jaxcb.IndexPolicy):
    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def act(self, state, task, t, key):
        return jaxcb.Choice(jnp.argmax(state.mean + state.inverse_root))

    def recommend(self, state, task):
        return jnp.argmax(state.mean)


def play(live, rounds, means, seed=0):
    rng, actions = np.random.default_rng(seed), []
    for _ in range(rounds):
        ticket = live.select()
        live.observe(ticket, int(rng.integers(2)), int(rng.random() < means[ticket.action]))
        actions.append(ticket.action)
    return actions


def test_the_file_gives_back_every_decision_and_outcome(tmp_path):
    live = start("ts")
    assert live.recommend() is None and live.summary()["count"].sum() == 0
    assert live.history().empty and len(live.contenders()) == 3
    live.warm_start(LOG, **NAMES)
    tickets = live.select_batch(6)
    for ticket in tickets[3::-1]:
        live.observe(ticket, ticket.number % 2, ticket.number / 10)
    live.cancel(4)
    live.save(tmp_path / "live.json")
    live = LivePolicy.load(tmp_path / "live.json")

    rows = live.history()
    assert list(zip(rows.ticket, rows.action, strict=True)) == tickets
    assert list(rows.status) == ["observed"] * 4 + ["cancelled", "open"]
    assert (list(rows.context[:4]), list(rows.reward[:4])) == (list("0101"), [0, 0.1, 0.2, 0.3])
    both = pd.Series([*LOG["y"], *rows.reward[:4]]).groupby([*LOG["a"], *rows.action[:4]])
    table = live.summary(control="None").set_index("action")
    np.testing.assert_allclose(table[["count", "mean"]], both.agg(["count", "mean"]))
    np.testing.assert_allclose(table.difference, both.mean() - both.mean()["None"])
    log = live.log()
    np.testing.assert_allclose((log.marginals * log.means).sum(1), both.mean())
    assert log.action_labels == live.actions and live.log(warm_starts=False).observations == 4
    with pytest.raises(InputError, match="ticket 4 was cancelled"):
        live.observe(4, 0, 1)


def test_nothing_is_learned_twice(tmp_path):
    live = start("ts")
    live.warm_start(LOG, **NAMES)
    play(live, 20, {"None": 0.5, "p": 0.5, "q": 0.5})
    earlier = live.log(), live.log(warm_starts=False)
    play(live, 5, {"None": 0.5, "p": 0.5, "q": 0.5})
    live.save(tmp_path / "live.json")
    live = LivePolicy.load(tmp_path / "live.json")
    grouped = pd.DataFrame(LOG)[::-1].value_counts().reset_index()
    with pytest.raises(InputError, match="of warm start 1"):
        live.warm_start(grouped, count="count", **NAMES)
    for log in (*earlier, live.log()):
        with pytest.raises(InputError, match="own record"):
            live.warm_start(log)
    live.warm_start(LOG | {"y": [0, 1, 1, 1, 1]}, **NAMES)
    live.warm_start(LOG, allow_repeat=True, **NAMES)
    assert live.log().observations == 40

    amounts = pd.DataFrame({"a": "p", "z": 0, "y": np.random.default_rng(0).random(90)})
    live.warm_start(amounts[:30], **NAMES)
    with pytest.raises(InputError, match="of warm start 4"):
        live.warm_start(amounts, **NAMES)
    live.warm_start(amounts[30:], **NAMES)


def test_a_warm_start_is_adjusted_for_its_strata(tmp_path):
    # Pooled, "old" wins. Within each week, "new" does.
    weeks = {
        "page": ["old", "new", "old", "new"],
        "week": [1, 1, 2, 2],
        "visitors": [90_000, 10_000, 10_000, 90_000],
        "orders": [9000, 1100, 200, 2700],
    }
    names = {"action": "page", "context": [], "reward": "orders", "trials": "visitors"}
    LivePolicy.for_log("ts", weeks, horizon=50, strata="week", **names).save(tmp_path / "a.json")
    live = LivePolicy.load(tmp_path / "a.json")
    np.testing.assert_allclose(live.summary()["mean"], [0.07, 0.06], atol=1e-4)
    assert {ticket.action for ticket in live.select_batch(20)} == {"new"}
    assert live.observe_table({"ticket": [0], "orders": [1]})["new"] == 1
    live.observe(1, None, 0)
    for strata in ("week", None):
        with pytest.raises(InputError, match="of warm start 1"):
            live.warm_start(weeks, strata=strata, **names)


def test_a_log_in_which_lower_is_better_keeps_its_direction():
    live = LivePolicy.for_log("ts", LOG, horizon=5, lower_is_better=True, **NAMES)
    assert live.recommend() == "None" and live.log().lower_is_better
    with pytest.raises(InputError, match="lower is better in this log"):
        start("ts").warm_start(live.log())


def test_only_an_earlier_state_of_the_campaign_is_replaced(tmp_path):
    path, backup, notes = (tmp_path / name for name in ("live.json", "backup.json", "notes.txt"))
    start("ts").save(path)
    shutil.copy(path, backup)
    notes.write_text("mine")
    one, other = LivePolicy.load(path), LivePolicy.load(path)
    one.observe(one.select(), 0, 1)
    one.save(path)
    kept = path.read_bytes()
    other.observe(other.select(), 0, 0)
    other.select()
    for live, target, message in [
        (other, path, "that this LivePolicy lacks"),
        (start("ts"), path, "that this LivePolicy lacks"),
        (start("ts", seed=1), backup, "another campaign"),
        (start("ucb"), backup, "another campaign"),
        (one, notes, "not valid JSON"),
    ]:
        with pytest.raises(InputError, match=message):
            live.save(target)
    assert (path.read_bytes(), notes.read_text()) == (kept, "mine")
    LivePolicy.load(path).save(backup)
    assert backup.read_bytes() == kept


def test_open_saves_on_an_error_and_makes_others_wait(tmp_path, monkeypatch):
    start("ts").save(path := tmp_path / "live.json")
    with pytest.raises(KeyError), LivePolicy.open(path) as live:
        live.observe(live.select(), 0, 1)
        live.save(path)
        live.observe(live.select(), 0, 1)
        with pytest.raises(InputError, match="open already"):
            LivePolicy.load(path).save(path)
        raise KeyError

    def take_turns():
        for _ in range(3):
            with LivePolicy.open(path) as mine:
                mine.observe(mine.select(), 1, 0)

    threads = [threading.Thread(target=take_turns) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(LivePolicy.load(path).history().reward) == [1] * 2 + [0] * 9
    monkeypatch.setattr(storage, "_SECONDS_TO_WAIT", 0)
    with (
        storage.filelock.FileLock(tmp_path / ".live.json.lock"),
        pytest.raises(InputError, match="another process"),
    ):
        take_turns()


@pytest.mark.parametrize("release", ["55cf103", "2254311"])
def test_a_version_1_file_migrates_and_says_what_it_lacks(release, tmp_path):
    path = shutil.copy(HERE / f"ts_{release}.json", tmp_path)
    stale = LivePolicy.load(path)
    with LivePolicy.open(path) as live:
        assert live.open_tickets == ((27, "None"), (28, "q"), (29, "q"))
        assert [live.select().action for _ in range(8)] == ["p"] * 8
        live.observe(28, 7.5, 0)
    with pytest.raises(InputError, match="lacks"):
        stale.save(path)
    live = LivePolicy.load(path)
    assert json.loads(Path(path).read_text())["state"][".failures"][2] == [12, 0, 8]
    assert live.action_counts == {"None": 13, "p": 16, "q": 9} and live.recommend() == "p"
    with pytest.warns(jaxcb.LogWarning, match="the 27 outcomes of that time"):
        assert list(live.summary()["count"]) == [0, 0, 1]


@pytest.mark.parametrize("policy", ["ucb", "ts", OwnArgmax()], ids=str)
def test_after_the_best_is_retired_the_next_best_is_played(policy, tmp_path):
    live, means = start(policy, horizon=400), {"None": 0.05, "p": 1.0, "q": 0.8}
    play(live, 60, means)
    assert live.recommend() == "p"
    waiting = live.select()
    live.retire("p")
    live.observe(waiting, 0, 1)
    live.save(tmp_path / "live.json")
    live = LivePolicy.load(tmp_path / "live.json", policy=policy)
    later = play(live, 100, means)
    assert "p" not in later and later.count("q") > 70
    assert (live.recommend(), live.contenders()[0], live.retired) == ("q", "q", ("p",))
    assert "p" not in live.contenders()
    live.retire("None")
    with pytest.raises(InputError, match="only action"):
        live.retire("q")


@pytest.mark.parametrize("policy", ["uniform", "hac-ucb:trust_marginals=true"])
def test_draws_and_rotations_are_shared_among_the_rest(policy):
    live = start(policy, horizon=10**6)
    live.retire("None")
    counts = pd.Series([ticket.action for ticket in live.select_batch(150)]).value_counts()
    assert set(counts.index) == {"p", "q"} and counts.min() > 55


@pytest.mark.parametrize("policy", ["successive-rejects", "phased-elimination:scale=0.3"])
def test_a_phase_does_not_wait_for_a_retired_action(policy):
    live = start(policy, contexts=range(3), marginals=np.eye(3), horizon=300)
    live.retire("p")
    if policy == "successive-rejects":
        live.warm_start({"a": ["None", "q"], "z": [0, 2], "y": [0, 1], "n": 99}, count="n", **NAMES)
    assert set(play(live, 300, {"None": 0, "q": 1})[-50:]) == {"q"}


@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")
def test_the_check_of_the_marginals_does_not_wait_for_a_retired_action():
    live = start("hac-ucb", horizon=10**6)
    live.retire("p")
    live.warm_start({"a": ["None", "q"], "z": [1, 0], "y": 0, "n": 2000}, count="n", **NAMES)
    assert live.diagnostics()["replaced_marginals"]


def test_a_control_has_its_share_of_every_batch_and_every_stretch():
    live = start("ts", horizon=1000)
    live.set_control("None", 0.1)
    # The control is played freely at first, and that surplus is not held against it later.
    play(live, 30, {"None": 1, "p": 0, "q": 0})
    live.warm_start(LOG | {"n": [1, 1, 900, 900, 900]}, count="n", **NAMES)
    singles = np.array([live.select().action == "None" for _ in range(100)])
    assert set(np.convolve(singles, np.ones(20), "valid")[1:]) == {2}
    for size, least in [(96, 10), (5, 1), (30, 3), (11, 2)]:
        assert [ticket.action for ticket in live.select_batch(size)].count("None") == least
    assert "difference" in live.summary()
    with pytest.raises(InputError, match="is the control"):
        live.retire("None")


def test_a_control_does_not_put_a_rotation_out_of_step():
    live = start("hac-ucb:trust_marginals=true", horizon=10**6)
    live.set_control("None", 1 / 3)
    live.select_batch(90)
    counts = live.action_counts
    assert counts["None"] >= 30 and counts["p"] >= 20 and abs(counts["p"] - counts["q"]) <= 1


@pytest.mark.parametrize("policy", ["exp4", "corral"])
def test_a_policy_that_weights_by_its_chances_is_not_overruled(policy):
    live = start(policy)
    for call in (lambda: live.retire("p"), lambda: live.set_control("p", 0.1)):
        with pytest.raises(InputError, match="only from actions that it chose"):
            call()


@pytest.mark.parametrize(("policy", "ends"), [("ts", (0, 1)), ("ucb:scale=1", (0, np.inf))])
def test_lower_is_better(policy, ends, tmp_path):
    start(policy, reward_range=ends, lower_is_better=True).save(tmp_path / "live.json")
    live = LivePolicy.load(tmp_path / "live.json")
    live.warm_start({"a": ["q"], "z": [0], "y": [1], "n": [500]}, count="n", **NAMES)
    actions = play(live, 150, {"None": 1, "p": 0, "q": 1})
    assert actions.count("p") > 110 and "q" not in actions
    table = live.summary().set_index("action")
    assert list(table["mean"].dropna()[["p", "q"]]) == [0, 1] and table.chance_of_best["p"] > 0.9
    assert live.recommend() == live.contenders()[0] == "p"


CELLS = {
    "edit": ["p", "p", "p", "q", "q", "q"],
    "level": [1, 3, 9, 0, 5, 6],
    "site": ["a, b", "a, b", "c", "c", "a, b", "c"],
    "count": [0, 7, 4, 5, 1, 9],
}
BINNED = {"action": "edit", "reward": ("count", "<= 4"), "cuts": {"level": [2, 5], "count": 4}}


def test_measurements_are_binned_as_the_log_was(tmp_path):
    made = LivePolicy.for_log("ts", CELLS, context="level", horizon=20, **BINNED)
    made.save(tmp_path / "live.json")
    live = LivePolicy.load(tmp_path / "live.json")
    for level, count in [(2, 0), (2.5, 1), (5, 4), (5.01, 4.5)]:
        live.observe(live.select(), level, {"count": count})
    live.observe(live.select(), "> 5", True)
    row = pd.Series({"level": -3, "count": 5, "well": "A1"})
    live.observe(live.select(), row, row)
    rows = live.history()
    assert list(rows.context) == ["<= 2", "(2, 5]", "(2, 5]", "> 5", "> 5", "<= 2"]
    assert list(rows.reward) == [1, 1, 1, 0, 1, 0] and rows.measured_level[3] == 5.01
    ticket = live.select()
    for context, reward, message in [(1, 0, "True or False"), (np.nan, True, "unknown context")]:
        with pytest.raises(InputError, match=message):
            live.observe(ticket, context, reward)


def test_bins_come_from_an_environments_labels_or_from_given_cuts():
    env = jaxcb.from_table(CELLS, context=["site", "level"], **BINNED)
    live = LivePolicy.for_environment("ts", env, horizon=5)
    live.observe(live.select(), {"level": 4, "site": "a, b"}, 0)
    assert live.history().context[0] == "site=a, b, level in (2, 5]"
    live = start("ts", cuts={"level": 0.1, "count": 4}, reward=("count", "> 4"))
    for level in (np.float32(0.1), 1, 0):
        live.observe(live.select(), level, {"count": 5 * level})
    assert (list(live.history().context), list(live.history().reward)) == (list("010"), [0, 1, 0])
    with pytest.raises(InputError, match="cuts must bin one column"):
        start("ts", cuts={"level": [1, 2]})


def test_a_mistyped_outcome_is_no_failure():
    text = io.StringIO("a,z,y\np,0,cured\np,1,sick\nq,0,dead\n")
    live = LivePolicy.for_log("ts", text, horizon=5, **NAMES | {"reward": ("y", "cured")})
    live.select_batch(3)
    with pytest.raises(InputError, match=r"row 3: .*Did you mean 'cured'"):
        live.observe_table(io.StringIO("ticket,z,y\n0,1,sick\n1,1,curd\n"))
    table = pd.DataFrame({"ticket": [0, 1, 2], "z": [1.0, 0.0, None], "y": ["dead", "Cured", None]})
    assert live.observe_table(table) == {"new": 2, "repeated": 0, "pending": 1}
    assert list(live.history().reward[:2]) == [0, 1]


def test_a_column_in_which_no_is_the_success_is_not_taken_for_the_reward():
    live = LivePolicy.for_log("ts", LOG, horizon=5, **NAMES | {"reward": ("y", 0)})
    for bare in (True, 1):
        with pytest.raises(InputError, match="could be a value of 'y'"):
            live.observe(live.select(), 0, bare)
    live.observe(0, 0, {"y": True})
    assert live.history().reward[0] == 0


def run_screen(cells, seed):
    """Four plates of 96, in which a well is a random cell with that target."""
    live = LivePolicy.for_log(
        "ts",
        cells,
        action="target",
        context="STAT1",
        reward=("PSMB9", "<= 4"),
        cuts={"STAT1": [2, 8], "PSMB9": 4},
        horizon=384,
        seed=seed,
        warm_start=False,
    )
    rng, groups = np.random.default_rng(seed), cells.groupby("target").indices
    for _ in range(4):
        tickets = live.select_batch(96)
        plate = cells.iloc[[rng.choice(groups[ticket.action]) for ticket in tickets]]
        live.observe_table(plate.assign(ticket=[ticket.number for ticket in tickets]))
    return live


def check_screen(cells, leaders, seed):
    live = run_screen(cells, seed)
    table, contenders = live.summary().set_index("action"), live.contenders()
    truth = (cells.PSMB9 <= 4).groupby(cells.target).mean()[table.index]
    assert table["count"].sum() == 384 and truth.between(table.low, table.high).all()
    assert set(leaders) <= set(contenders) and contenders[0] in leaders
    assert table.chance_of_best.max() < 0.95
    assert (table.chance_of_best[table["count"] < 10] < 0.2).all()


@pytest.mark.parametrize("seed", range(2))
def test_a_made_up_screen_has_no_thin_winner_and_does_not_part_its_leaders(seed):
    rng, targets = np.random.default_rng(7), np.arange(7000) % 14
    rates = np.where(targets < 4, 3.6 + 0.15 * targets, 7)
    cells = pd.DataFrame({"STAT1": rng.poisson(rates), "PSMB9": rng.poisson(rates)})
    check_screen(cells.assign(target=[f"g{x}" for x in targets]), ["g0", "g1", "g2", "g3"], seed)


@pytest.mark.parametrize("seed", range(2))
def test_the_real_screen_has_no_thin_winner_and_does_not_part_its_leaders(shared, seed):
    cells = pd.read_csv(shared / "data/tables/papalexi_cells.csv")
    check_screen(cells, ["STAT1", "JAK2", "IFNGR1", "IFNGR2"], seed)


def test_intervals_hold_in_campaigns_that_are_read_after_every_batch():
    script = runpy.run_path(str(HERE.parents[1] / "experiments" / "live_coverage.py"))
    table = script["measure"](script["MEANS"]["screen"], 200, 8, 48)
    assert table.ever_missed.max() <= 0.05 < table.wilson_ever_missed.max()
    assert table.greatest_width_ratio.max() < 2


def test_a_log_that_has_grown_is_not_learned_twice():
    live = LivePolicy("ucb", actions=["p", "q"], contexts=[0], marginals=[[1], [1]], horizon=9)
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"a": rng.choice(["p", "q"], 300), "z": 0, "y": rng.integers(2, size=300)})
    live.warm_start(log[:120], **NAMES)
    for grown in (log, log[::-1]):
        with pytest.raises(InputError, match="of warm start 1"):
            live.warm_start(grown, **NAMES)
    live.warm_start(log[120:], **NAMES)
    assert live.log().observations == 300
