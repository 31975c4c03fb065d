"""Tickets, warm starts and saved files."""

import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcb
from experiments.benchmarks.environments import plays_tables
from jaxcb import InputError, LivePolicy
from jaxcb._live import live_policy
from jaxcb.policies._naming import built_in_policies
from tests.diagnosis.support import COLUMNS, grouped_log

pytestmark = pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")

PROBLEM = {
    "actions": ["None", "p", "q"],
    "contexts": [0, 1],
    "marginals": [[0.8, 0.2], [0.5, 0.5], [0.3, 0.7]],
    "horizon": 150,
}
# Written by version 1 of the format. Every later version must open it and continue alike.
VERSION_1 = Path(__file__).with_name("version_1.json")


class Odd(jaxcb.IndexPolicy):
    """A user's policy whose state has a key, an infinity and a Python number."""

    noise: float = 0.3

    def init(self, task):
        tally = jaxcb.Tally.by_action(task)
        return {"tally": tally, "key": jax.random.key(1), "top": jnp.inf, "floor": 0.0}

    def index(self, state, task, t, key):
        draws = jax.random.normal(jax.random.fold_in(state["key"], t), (task.actions,))
        return jnp.clip(state["tally"].mean + self.noise * draws, state["floor"], state["top"])


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """These programs run for a few rounds, so optimising them would be most of the time."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def start(policy="ucb", **changes):
    return LivePolicy(policy, **{**PROBLEM, **changes})


def drive(live, rounds):
    """Select, and settle some tickets out of order. Outcomes depend on the ticket alone."""
    chosen = []
    for _ in range(rounds):
        chosen.append(live.select().action)
        if len(waiting := live.open_tickets) > 4:
            ticket = waiting[live.rounds * 7 % 5]
            share = (ticket.number * 37 % 101) / 100
            live.observe(ticket, share > 0.4, share / (1 + (ticket.action != "p")))
    return chosen


def saved(live, folder):
    (folder / "look.json").unlink(missing_ok=True)
    live.save(folder / "look.json")
    return json.loads((folder / "look.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "policy", [*filter(plays_tables, built_in_policies()), "parallel-bandit", Odd(0.5)], ids=str
)
def test_a_restored_policy_continues_exactly(policy, tmp_path):
    one_cause = {"marginals": jaxcb.make_environment("parallel", causes=1, chances=[0.3]).marginals}
    live = start(policy, seed=2**40, **(one_cause if policy == "parallel-bandit" else {}))
    drive(live, 70)
    live.save(tmp_path / "live.json")
    given = None if isinstance(policy, str) else policy
    restored = LivePolicy.load(tmp_path / "live.json", policy=given)
    assert restored.open_tickets == live.open_tickets and len(live.open_tickets) == 4
    assert drive(restored, 80) == drive(live, 80)
    assert saved(restored, tmp_path) == saved(live, tmp_path)


def test_a_file_of_version_1_opens_and_continues():
    fresh = start("hac-ucb:trust_marginals=true")
    drive(fresh, 40)
    live = LivePolicy.load(VERSION_1)
    assert (live.rounds, live.open_tickets) == (40, fresh.open_tickets)
    assert drive(live, 110) == drive(fresh, 110)


def test_a_rejected_call_changes_nothing(tmp_path):
    live = start(horizon=3)
    first, second, third = (live.select() for _ in range(3))
    live.observe(third.number, 1.0, True)
    before = saved(live, tmp_path)
    for arguments, message in [
        ((third, 0, 1), "already observed"),
        ((3, 0, 1), "not been issued"),
        (("0", 0, 1), "ticket must be a whole number"),
        ((first._replace(action="q"), 0, 1), "not from this policy"),
        ((first, 2, 1), "Choose from: 0, 1"),
        *(((first, 0, bad), r"in \[0, 1\]") for bad in (1.01, -1, np.nan, "1", None, [1])),
    ]:
        with pytest.raises(InputError, match=message):
            live.observe(*arguments)
    with pytest.raises(InputError, match="horizon of 3 rounds is used up"):
        live.select()
    assert saved(live, tmp_path) == before and live.remaining == 0
    live.observe(second, "0", Decimal("0.5"))
    assert sum(saved(live, tmp_path)["state"][".total"][2]) == 1.5
    assert live.open_tickets == (first,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": ["p", "p", "q"]}, "distinct"),
        ({"actions": {"p", "q", "r"}}, "list of labels"),
        ({"contexts": "01"}, "list of 2 labels"),
        ({"contexts": [0, 1, 2]}, r"shape \(3, 3\)"),
        ({"horizon": 0}, "horizon"),
        ({"reward_range": (0, np.inf)}, "scale"),
        ({"policy": "ucb:delta=[0.1,0.2]"}, "stack"),
    ],
)
def test_a_bad_problem_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        start(**changes)


def test_a_dataframe_of_marginals_and_a_context_of_columns_go_by_label(tmp_path):
    frame = pd.DataFrame(PROBLEM["marginals"], PROBLEM["actions"]).iloc[[1, 2, 0], ::-1]
    assert saved(start(marginals=frame), tmp_path)["marginals"] == PROBLEM["marginals"]
    live = start("c-ucb", contexts=["a=1, b=x", "a=2, b=x"])
    live.observe(live.select(), {"a": 2, "b": "x"}, 1)
    assert live.select().action == "q"


def test_a_nan_index_issues_no_ticket():
    live = start(Odd(np.nan))
    with pytest.raises(InputError, match="NaN"):
        live.select()
    assert (live.rounds, live.recommend()) == (0, None)


def test_a_warm_start_counts_every_row_under_its_own_label(tmp_path):
    live = start()
    live.warm_start(grouped_log(q=[[9000, 1000], [5000, 5000]], p=[[1, 2], [3, 4]]), **COLUMNS)
    state = saved(live, tmp_path)["state"]
    assert (state[".count"][2], state[".total"][2]) == ([0, 10, 20_000], [0, 6, 6000])
    assert live.remaining == 150


def test_a_sorted_log_does_not_mislead_the_check_of_the_marginals():
    log = grouped_log(p=[[4000, 1000], [2500, 2500]], q=[[2400, 600], [3500, 3500]])
    problem = {"actions": ["p", "q"], "marginals": [[0.5, 0.5], [0.3, 0.7]], "horizon": 10**6}
    for shuffle in (True, False):
        live = start("hac-ucb", **problem)
        live.warm_start(jaxcb.read_log(log, **COLUMNS), shuffle=shuffle)
        assert live.diagnostics()["replaced_marginals"] != shuffle


@pytest.mark.parametrize(
    ("policy", "action", "top", "message"),
    [
        ("corral", "p", 1, "cannot be warm-started"),
        ("exp4", "p", 1, "cannot be warm-started"),
        ("ucb", "r", 1, "unknown action 'r'"),
        ("ucb", "p", 0.5, r"in \[0, 0.5\], got 1"),
    ],
)
def test_an_unfit_warm_start_is_refused(policy, action, top, message):
    with pytest.raises(InputError, match=message):
        start(policy, reward_range=(0, top)).warm_start(
            grouped_log(**{action: [[1, 1]]}), **COLUMNS
        )


def edited(tmp_path, **changes):
    (tmp_path / "edited.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | changes))
    return tmp_path / "edited.json"


@pytest.mark.parametrize(
    "name",
    ["mine:Policy", "corral:bases=[ucb,mine:Policy]", "corral:bases=[corral:bases=[mine:P]]"],
)
def test_code_that_a_file_names_is_not_imported(name, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="not built in"):
        LivePolicy.load(edited(tmp_path, policy=name))
    assert "mine" not in sys.modules


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "version 3.*upgrade"),
        ({"format": "jaxcb-environment"}, "not a jaxcb-live-policy"),
        ({"policy": "ucb"}, "saved with policy = HACUCB"),
        ({"state": {}}, "differ in"),
        ({"state": 3}, "damaged"),
        ({"action_counts": [100, 100, 100]}, "within the horizon"),
        ({"open_tickets": [[40, {}]]}, "an open ticket"),
    ],
)
def test_a_wrong_file_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        LivePolicy.load(edited(tmp_path, **changes))


def test_another_setting_cannot_continue_a_saved_run(tmp_path):
    start(Odd(0.5)).save(tmp_path / "live.json")
    with pytest.raises(InputError, match=r"policy.noise = 0.5, and cannot continue with 0.3"):
        LivePolicy.load(tmp_path / "live.json", policy=Odd())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    live = start("ucb:scale=2", reward_range=(-np.inf, np.inf))
    live.save(tmp_path / "live.json")
    live.select()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        live.save(tmp_path / "live.json")
    assert LivePolicy.load(tmp_path / "live.json").rounds == 0
    assert {path.name for path in tmp_path.iterdir()} <= {"live.json", ".live.json.lock"}


@pytest.mark.parametrize("x64", [True, False])
def test_a_policy_keeps_the_precision_that_it_was_made_in(x64, tmp_path):
    with jax.enable_x64(x64):
        steady, moved = start(), start()
        expected = drive(steady, 30)
        state = saved(steady, tmp_path)
    with jax.enable_x64(not x64):
        assert drive(moved, 30) == expected and saved(moved, tmp_path) == state
        with pytest.raises(InputError, match=rf"jax.enable_x64\({x64}\)"):
            LivePolicy.load(tmp_path / "look.json")
        with jax.enable_x64(x64):
            restored = LivePolicy.load(tmp_path / "look.json")
        assert drive(restored, 30) == drive(steady, 30)
        assert restored.recommend() == steady.recommend()


def decide_and_restore(folder):
    live = LivePolicy(Odd(), **PROBLEM)
    live.observe(live.select(), 1, 1.0)
    live.warm_start({"a": ["p"], "z": [0], "y": [1]}, action="a", context="z", reward="y")
    ticket = live.select()
    live.save(Path(folder) / "live.json")
    restored = LivePolicy.load(Path(folder) / "live.json", policy=Odd())
    restored.observe(ticket, 0, 0.0)
    restored.recommend(), restored.diagnostics(), restored.select()
    return live, restored


@pytest.mark.slow
def test_it_stays_on_the_first_cpu_whatever_the_default_device(tmp_path):
    script = f"""
import jax
jax.config.update("jax_num_cpu_devices", 2)
cpu, card = jax.devices("cpu")
jax.config.update("jax_default_device", card)
from tests.live.test_live_policy import decide_and_restore
before = jax.live_arrays("cpu")
with jax.transfer_guard_device_to_device("disallow"):
    policies = decide_and_restore({str(tmp_path)!r})
made = [each for each in jax.live_arrays("cpu") if not any(each is old for old in before)]
assert {{device for each in made for device in each.devices()}} == {{cpu}}
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_without_a_cpu_platform_it_takes_the_default_device(tmp_path, monkeypatch):
    def refuse(backend):
        if backend is not None:
            raise RuntimeError(f"Unknown backend {backend}")
        return devices

    expected, devices = decide_and_restore(tmp_path)[1], jax.local_devices()
    monkeypatch.setattr(jax, "local_devices", refuse)
    monkeypatch.setattr(live_policy, "_cpu", live_policy._cpu.__wrapped__)
    assert decide_and_restore(tmp_path)[1].open_tickets == expected.open_tickets
