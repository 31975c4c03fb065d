"""What the commands and the plots show of a policy that stops."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxcb
from jaxcb import plots, sweeps
from tests.engine.test_stopping import ENV, Race

RACE = "tests.engine.test_stopping:Race"
CAPPED = "Lower bound: runs reached the cap"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxcb.save_environment(ENV, "env.json")


@pytest.fixture(scope="module")
def results():
    return [jaxcb.simulate(Race(), ENV, horizon=horizon, runs=70) for horizon in (60, 999)]


def drawn(ax):
    return {line.get_label(): line.get_xydata() for line in ax.get_lines()}


def test_run_prints_a_capped_mean_as_a_bound(cli, results):
    capped = results[0]
    code, output, _ = cli("run", "env.json", "-p", RACE, "-p", "ucb", "--horizon", 60, "--runs", 70)
    assert code == 0 and f">= {capped.stopping_time.mean():.2f}" in output
    assert f"{(~capped.stopped).sum()} of 70 runs reached the cap because the horizon" in output


@pytest.mark.parametrize("y", ["stopping_time", "error_rate"])
def test_a_sweep_and_the_plots_mark_only_the_capped_cell(cli, results, y):
    Path("spec.toml").write_text(
        f'runs = 70\nhorizons = [60, 999]\npolicies = ["{RACE}", "ucb"]\n'
        'environments = [{file = "env.json"}]'
    )
    code, output, errors = cli("sweep", "spec.toml")
    assert code == 0, errors
    assert output.count(">=") == 2 and f" {results[1].stopping_time.mean():.2f}" in output
    per_run = "errors" if y == "error_rate" else y
    expected = [[result.horizon, getattr(result, per_run).mean()] for result in results]
    swept = sweeps.load("results")
    figure = plots.plot_sweep(swept, y=y)
    for ax in (figure.axes[0], plots.plot_simple_regret(results, y=y, ax=Figure().subplots())):
        lines = drawn(ax)
        np.testing.assert_allclose(lines.pop(CAPPED), expected[:1])
        np.testing.assert_allclose(list(lines.values()), [expected])
    assert figure.legends[0].get_texts()[-1].get_text() == CAPPED
    with pytest.raises(jaxcb.InputError, match="needs a policy that may stop"):
        plots.plot_sweep(swept, y=y, policies=["ucb"])


@pytest.mark.slow
def test_search_says_what_it_maximised(cli):
    sizes = ["--actions", 3, "--contexts", 1, "--horizon", 60, "--runs", 64, "--iterations", 1]
    code, output, errors = cli("search", RACE, "--objective", "error", "--method", "random", *sizes)
    assert code == 0 and "maximised the error rate" in output, errors
    assert f"{pd.read_csv('results/search.csv').error_rate[0]:.3g}" in output.splitlines()[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["random-linear-sem", "random-graph:nodes=3"])
def test_run_has_default_policies_where_there_is_no_table(cli, name):
    code, _, errors = cli("run", name, "--horizon", 30, "--runs", 4)
    assert code == 0, errors
    assert (pd.read_csv("results/run.csv").mean_regret > 0).all()


def test_live_says_that_the_policy_has_stopped(cli):
    policy = ["-p", f"{RACE}:wins=1"]
    assert cli("live", "start", "env.json", "--horizon", 50, *policy)[0] == 0
    assert cli("live", "next", 3, *policy)[0] == 0
    Path("sent.csv").write_text("ticket,context,reward\n2,0,1\n")
    assert "has stopped" in cli("live", "observe", "sent.csv", *policy)[1]
    code, _, errors = cli("live", "next", 3, *policy)
    assert code and "recommends '2'" in errors
    assert "has stopped" in cli("live", "report", *policy)[1]


def test_a_diagnosis_charges_a_stopped_run_as_simulate_does(results):
    (cost,) = jaxcb.diagnose(ENV, horizon=999, runs=70, policies=[Race()]).costs.values()
    assert cost.regret == pytest.approx(results[1].mean)
    assert cost.chance_of_best == pytest.approx(1 - results[1].errors.mean())
    assert "stopped in 70 of 70 runs" in cost.notes[0]
