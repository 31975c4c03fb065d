"""`jaxcb sweep`, `jaxcb plot` and the plot itself."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.cli import _sweep
from jaxcb.plots._sweep import plot_sweep

from .support import ENVIRONMENT, files_in, play, select, spec, write_spec

STORED = Path(__file__).parent / "format_1"


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """The command would turn it on for the rest of the tests."""
    monkeypatch.setattr(_sweep, "use_compilation_cache", lambda: None)


def test_dry_run_then_sweep_then_resume(cli, tmp_path, count_compilations):
    command = ["sweep", write_spec(tmp_path), "--out", tmp_path / "out", "--block-size", 8]
    with count_compilations() as compiled:
        code, output, _ = cli(*command, "--dry-run")
    assert (code, compiled, (tmp_path / "out").exists()) == (0, [], False)
    assert "2 cells, 32 runs, 1,920 rounds" in output
    assert "Memory needed: about" in output
    assert "Played 960 rounds of shard 1/2" in cli(*command, "--shard", "1/2")[1]
    code, output, errors = cli(*command)
    assert (code, "ucb:delta=0.01" in output, "Played 960 rounds" in output) == (0, True, True)
    assert "100% of 960 rounds" in errors
    before = files_in(tmp_path / "out")
    assert "Played 0 rounds" in cli(*command)[1]
    assert files_in(tmp_path / "out") == before
    manifest = sweeps.load(tmp_path / "out").manifest
    assert manifest["spec"]["policies"] == spec()["policies"]
    assert (manifest["generator"], manifest["precision"]) == ("threefry2x32", "float32")
    assert {"jaxcb", "jax", "jaxlib"} <= manifest["played_on"][0]["versions"].keys()


def test_a_log_gets_lines_with_the_time_left(monkeypatch, capsys):
    clock = iter([0, 10, 10.5, 20, 21])
    monkeypatch.setattr(_sweep.time, "monotonic", lambda: next(clock))
    with _sweep._progress_lines() as show:
        for done in (500, 505, 600, 610):
            show(done, 1000)
    monkeypatch.undo()
    expected = "Sweep: 60% of 1,000 rounds, 0:00:20 elapsed, about 0:00:40 left\n"
    assert capsys.readouterr().err == expected


def test_the_last_line_of_a_log_is_not_repeated(capsys):
    with _sweep._progress_lines() as show:
        for done in (500, 1000, 1000):
            show(done, 1000)
    assert capsys.readouterr().err.count("100%") == 1


def test_bad_input_exits_with_2(cli, tmp_path):
    path, too_long = write_spec(tmp_path), tmp_path / ("x" * 300)
    for arguments, message in [
        (["sweep", tmp_path / "none.toml"], "cannot read"),
        (["sweep", path, "--out", path], "it is a file"),
        (["sweep", path, "--out", path / "below"], "cannot write to the folder"),
        (["sweep", path, "--block-size", 0], "block_size must be"),
        (["sweep", path, "--block-size", 10**400], "block_size must be at most"),
        (["sweep", path, "--out", too_long], "cannot "),
        (["plot", too_long], too_long.name),
        (["plot", STORED, "--out", too_long], "cannot write"),
        (["plot", tmp_path], "has no manifest.json"),
        (["plot", STORED, "--x", "delt"], "Did you mean 'delta'"),
        (["plot", STORED, "--policy", "ucbb"], "unknown policy"),
        (["plot", STORED, "--out", tmp_path / "a.jpg"], "must end in"),
    ]:
        code, _, errors = cli(*arguments)
        assert (code, message in errors) == (2, True), errors


def test_every_command_refuses_a_newer_format_by_name(cli, tmp_path):
    path, out = write_spec(tmp_path), shutil.copytree(STORED, tmp_path / "out")
    (out / "manifest.json").write_text('{"format": "jaxcb-sweep", "version": 2}')
    before = files_in(out)
    sweep = ["sweep", path, "--out", out]
    for arguments in [
        *(sweep, [*sweep, "--dry-run"], [*sweep, "--shard", "0/2"]),
        *(["plot", out], ["plot", out, "--partial"]),
    ]:
        code, _, errors = cli(*arguments)
        assert (code, "version 2 of jaxcb-sweep" in errors) == (2, True), errors
    assert {name: data for name, data in files_in(out).items() if name.suffix != ".lock"} == before


def test_plot_draws_without_simulating(cli, tmp_path, count_compilations):
    with count_compilations() as compiled:
        assert cli("plot", STORED, "--out", tmp_path)[0] == 0
        assert cli("plot", STORED, "--out", tmp_path / "a" / "b.pdf", "-p", "ucb")[0] == 0
    assert compiled == []
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a" / "b.pdf").read_bytes().startswith(b"%PDF")


def test_labels_stay_text(tmp_path):
    labels = ["=1+1", r"$750 - $1,000 \oops", "_hidden", "NA", "007"]
    policies = [{"name": "ucb", "delta": 0.1 + n / 10, "label": t} for n, t in enumerate(labels)]
    environments = [{"name": ENVIRONMENT, "label": r"@$\frac$"}]
    play(spec(policies=policies, environments=environments), tmp_path)
    rows = list(csv.reader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1][:3] == [r"'@$\frac$", "60", "'=1+1"]
    results = sweeps.load(tmp_path)
    assert list(results.summary()["policy"]) == labels
    figure = plot_sweep(results)
    figure.savefig(io.BytesIO())
    texts = figure.legends[0].get_texts()
    assert [text.get_text() for text in texts] == labels
    assert not any(text.get_parse_math() for text in [*texts, figure.axes[0].title])


def test_each_kind_of_x_draws_the_tables_numbers(tmp_path):
    policies = [{"name": "ucb", "delta": [0.1, 0.001]}, {"name": "ucb:delta=0.5", "label": "base"}]
    environments = [{"name": "random-benign", "actions": 4, "seed": [1, 2]}]
    given = spec(policies=policies, environments=environments, horizons=[90, 30, 60])
    results, _ = play(given, tmp_path)
    table = select(results.summary(), seed=2)

    def drawn(ax):
        return {line.get_label(): line.get_xydata() for line in ax.get_lines()}

    by_horizon = plot_sweep(results).axes
    assert [ax.get_title() for ax in by_horizon] == list(results.summary()["environment"].unique())
    expected = select(table, delta=0.1).sort_values("horizon")[["horizon", "mean_regret"]]
    np.testing.assert_array_equal(drawn(by_horizon[1])["ucb:delta=0.1"], expected)

    by_delta = plot_sweep(results, x="delta", horizons=[60], policies=["ucb"]).axes[1]
    expected = select(table, horizon=60).iloc[[1, 0]][["delta", "mean_regret"]]
    np.testing.assert_array_equal(drawn(by_delta)["ucb"], expected)
    assert by_delta.get_xscale() == "log"

    (by_seed,) = plot_sweep(results, x="seed", horizons=[60]).axes
    assert by_seed.get_title() == "random-benign:actions=4, horizon 60"
    expected = select(results.summary(), horizon=60, policy="base")[["seed", "mean_regret"]]
    np.testing.assert_array_equal(drawn(by_seed)["base"], expected)

    by_round = plot_sweep(results, horizons=[30]).axes[1]
    expected = select(results.curves(), seed=2, horizon=30, policy="base")
    np.testing.assert_array_equal(drawn(by_round)["base"], expected[["round", "mean_regret"]])


def test_a_cell_with_no_value_is_drawn_beside_those_with_one(tmp_path):
    results, _ = play(spec(policies=["ucb:delta=0.1"], marginal_error=[None, 0.1, 0.2]), tmp_path)
    (ax,) = plot_sweep(results, x="marginal_error").axes
    unset, *others = results.summary()["mean_regret"]
    assert {line.get_label(): line.get_xydata().tolist() for line in ax.get_lines()} == {
        "ucb:delta=0.1, marginal_error not set": [[0.1, unset], [0.2, unset]],
        "ucb:delta=0.1": [[0.1, others[0]], [0.2, others[1]]],
    }


def test_a_policy_off_the_axis_is_level():
    results = sweeps.load(STORED)
    level = plot_sweep(results, x="delta").axes[0].get_lines()[0]
    assert list(level.get_ydata()) == [results.summary()["mean_regret"][0]] * 2
    with pytest.raises(jaxcb.InputError, match="none of the cells to draw has a value of delta"):
        plot_sweep(results, x="delta", policies=["=1+1"])


def test_too_many_lines_are_refused_before_any_curve_is_read(monkeypatch):
    monkeypatch.setattr("jaxcb.plots._sweep._MOST_SERIES", 2)
    monkeypatch.delattr(sweeps.Results, "_rounds")
    with pytest.raises(jaxcb.InputError, match="48 panels of 2 lines, and this needs 2 of 3"):
        plot_sweep(sweeps.load(STORED))


def test_ctrl_c_says_how_to_go_on(cli, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sweeps, "run", interrupt)
    code, _, errors = cli("sweep", write_spec(tmp_path), "--out", tmp_path / "out")
    assert code == 130
    assert "The same command goes on from" in errors
