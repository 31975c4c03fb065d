"""`jaxcb env` and `jaxcb diagnose`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxcb

NETWORK = """
network lab { }
variable dose { type discrete [ 2 ] { <5, 12+ }; }
variable level { type discrete [ 2 ] { <7.5, >=7.5 }; }
variable cure { type discrete [ 3 ] { None, Asy/Patch, >=7.5 }; }
probability ( dose ) { table 0.5, 0.5; }
probability ( level | dose ) { (<5) 0.8, 0.2; (12+) 0.3, 0.7; }
probability ( cure | level ) { (<7.5) 0.6, 0.3, 0.1; (>=7.5) 0.1, 0.4, 0.5; }
"""
LOG = """Spring mailing
mail;level, raw;spend;won;n
$5 off$;0,5;0;no;30
$5 off$;2,5;12,5;yes;10
None;0,5;0;no;34
None;0,5;8;no;1
None;2,5;40;maybe;5
"""
LAB = "lab.bif --context level"
MAIL = """log.csv --action mail --context '"level, raw"' --count n"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab.bif").write_text(NETWORK)
    Path("log.csv").write_text(LOG, encoding="utf-16")
    Path("gaps.csv").write_text("a,z,y\np,0,1\np,1,\nq,0,0\nq,1,1\n")
    return lambda line: cli(*shlex.split(line))


@pytest.mark.parametrize(
    ("line", "means"),
    [
        (f"{LAB} --intervene dose --reward 'cure=>=7.5'", [0.28, 0.18, 0.38]),
        (
            f"{LAB} --do dose=12+ --do 'dose=<5,level=>=7.5' --no-null --reward cure=None",
            [0.25, 0.1],
        ),
        (
            f"{LAB} --intervene dose,level --combine joint --no-null --reward cure=None",
            [0.6, 0.1] * 2,
        ),
        (
            "lab.bif --context '' --intervene level --no-null --reward cure --reward-value None=-1 "
            "--reward-value Asy/Patch=0 --reward-value '>=7.5=10'",
            [0.4, 4.9],
        ),
        (f"{MAIL} --reward spend --reward-range 0,100", [3.125, 5.2]),
        (f"{MAIL} --reward won=yes --reward won=maybe", [0.25, 0.125]),
        (f"{MAIL} --reward 'spend=> 20' --cuts spend=1,20", [0, 0.125]),
        ("gaps.csv --action a --context z --reward y=1 --missing label", [0.5, 0.5]),
        ("hidden-action:actions=3", [0, 0, 1]),
    ],
)
def test_env_writes_the_environment(run, line, means):
    code, _, errors = run(f"env {line} --out made/env.json")
    assert (code, errors) == (0, "")
    np.testing.assert_allclose(jaxcb.load_environment("made/env.json").action_means(), means)


def test_env_bins_splits_and_reports_what_it_did(run):
    _, output, _ = run(f"env {MAIL} --reward won=yes --quantiles 'level, raw=0.5' --held-out 0.25")
    env = jaxcb.load_environment("env.json")
    assert env.context_labels == ("<= 0.5", "> 0.5") and env.told_marginals is not None
    assert "20 of 80 observations were held out" in output and "header is row 2" in output


@pytest.mark.parametrize("command", ["env", "diagnose"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lab.bif", "needs --action if it is a log, or --intervene"),
        ("nowhere.bif --intervene a --context z --reward y=1", "cannot be read"),
        ("asai", "Did you mean 'asia'"),
        (f"{LAB} --intervene dose", "needs --reward"),
        (f"{LAB} --intervene dose --reward cure", "--reward NODE=STATE"),
        (f"{LAB} --intervene dose --reward cure=7.5", "Choose from: None, Asy/Patch, >=7.5"),
        (f"{LAB} --do dose --reward cure=None", "NAME=VALUE"),
        (f"{LAB} --intervene dose --reward cure=None --hidden level", "hidden"),
        (f"{LAB} --intervene dose --reward cure=None --count n", "count"),
        (f"{MAIL} --reward spent", "Choose from: mail, level, raw, spend"),
        (f"{MAIL} --reward spend", "--reward-range"),
        (f"{MAIL} --reward spend --reward-range 0-100", "numbers joined by commas"),
        (f"{MAIL} --reward spend --reward won=yes", "one node or column"),
        ("gaps.csv --action a --context z --reward y", "pass --missing drop"),
    ],
)
def test_bad_input_exits_with_a_short_message(run, command, line, message):
    code, output, errors = run(f"{command} {line}")
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_env_does_not_overwrite_its_source(run):
    assert run(f"env {LAB} --intervene dose --reward cure=None --out lab.bif")[0] == 2
    assert Path("lab.bif").read_text() == NETWORK


def test_diagnose_does_not_overwrite_its_source(run):
    Path("diagnosis.txt").write_text("a,z,y\n")
    code, _, errors = run("diagnose diagnosis.txt --action a --context z --reward y --out .")
    assert code == 2 and "would overwrite diagnosis.txt" in errors


def test_diagnose_writes_text_json_and_a_picture_of_a_log(run):
    code, output, _ = run(f"diagnose {MAIL} --reward won=yes -p ucb --horizon 50 --out found")
    data = json.loads(Path("found/diagnosis.json").read_text())
    assert code == 0 and output.startswith(Path("found/diagnosis.txt").read_text())
    assert (data["best_actions"], data["log"]["verdict"]) == (["$5 off$"], "rejected")
    assert [cell["observations"] for cell in data["log"]["thin_cells"]] == [5, 10]
    assert Path("found/diagnosis.png").read_bytes().startswith(b"\x89PNG")


def test_diagnose_reads_an_environment_file_and_keeps_its_labels_as_text(run):
    labels = {"action_labels": ["\x1b[2J", "b"], "context_labels": ["$\\frac{$", "\x07"]}
    env = jaxcb.TabularEnvironment([[0.5, 0.5]] * 2, [[1, 1], [0, 0.5]], **labels)
    jaxcb.save_environment(env, "env.json")
    code, output, _ = run("diagnose env.json -p ucb --horizon 50 --json")
    assert code == 0 and json.loads(output)["benign_gap"]["context"] == "$\\frac{$"
    assert "\x1b" not in output + Path("results/diagnosis.txt").read_text()


def test_diagnose_keeps_the_units_of_a_reward_that_is_not_binary(run):
    Path("spend.csv").write_text(
        "a,z,y,n\np,0,10.5,40\np,0,30.5,40\np,1,80,20\nq,0,5,50\nq,1,20,25\nq,1,40,25\n"
    )
    code, output, _ = run(
        "diagnose spend.csv --action a --context z --reward y --count n --reward-range 0,100 "
        "-p uniform --horizon 5000 --runs 8 --replicates 39 --json"
    )
    data = json.loads(output)
    assert code == 0 and data["action_means"] == pytest.approx({"p": 32.4, "q": 17.5})
    assert data["benign_gap"]["size"] == pytest.approx(50, abs=0.2)
    assert data["log"]["verdict"] == "rejected"
    (cost,) = data["costs"]
    # Half of the rounds go to the worse action.
    assert cost["regret"] == pytest.approx(2500 * 14.9, abs=4 * cost["standard_error"])
    assert cost["regret_interval"][0] < 2500 * 14.9 < cost["regret_interval"][1]
    assert f" {cost['standard_error']:,.0f} " in Path("results/diagnosis.txt").read_text()


def test_the_advice_on_a_reversal_can_be_typed_and_the_table_is_written(run):
    Path("ramp.csv").write_text(
        "test week,page,errors,n\n1,old,900,9000\n1,new,130,1000\n2,old,20,1000\n2,new,450,9000\n"
        "2,draft,0,3\n"
    )
    line = "ramp.csv --action page --context '' --reward errors --trials n --lower-is-better"
    advice = "--strata 'test week'"
    assert advice in run(f"env {line} --min-count 5")[1]
    options = "--min-count 5 --control new -p ucb --horizon 50"
    code, output, _ = run(f"diagnose {line} {advice} {options}")
    assert code == 0 and "Best action: 'old'" in output and "'draft'" in output
    table = pd.read_csv("results/diagnosis.csv")
    assert (table.action.tolist(), table["count"].tolist()) == (["new", "old"], [10_000] * 2)
    np.testing.assert_allclose(table[["mean", "difference"]], [[0.09, 0], [0.06, -0.03]])
    assert run("diagnose asia --control x")[0] == 2


@pytest.mark.filterwarnings("always::jaxcb.LogWarning")
def test_the_advice_on_an_export_can_be_typed_as_it_is_given(run):
    Path("ads.csv").write_text("ad,seen,shown,clicks\np,0,50,2\np,1,50,8\nq,0,40,2\n\\N,1,9,9\n")
    line = "env ads.csv --action ad --context seen --reward clicks"
    code, _, errors = run(line)
    assert code == 2 and "with --trials." in errors
    code, _, errors = run(f"{line} --trials shown")
    assert code == 0
    advice = errors.partition("pass ")[2].partition(";")[0].replace(" with ", " ")
    assert advice == r"--missing-values '\N' --missing drop"
    assert "kept as a label" not in run(f"{line} --trials shown --missing-values ''")[2]
    assert run(f"{line} --trials shown {advice}")[0] == 0
    np.testing.assert_allclose(jaxcb.load_environment("env.json").action_means(), [0.1, 0.05])
