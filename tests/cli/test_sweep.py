"""`jaxcb sweep` and `jaxcb plot`."""

import shutil

from jaxcb import sweeps
from jaxcb.cli import _sweep
from tests.sweeps.support import STORED, files_in, spec, write_spec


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
    (out / "manifest.json").write_text('{"format": "jaxcb-sweep", "version": 3}')
    before = files_in(out)
    sweep = ["sweep", path, "--out", out]
    for arguments in [
        *(sweep, [*sweep, "--dry-run"], [*sweep, "--shard", "0/2"]),
        *(["plot", out], ["plot", out, "--partial"]),
    ]:
        code, _, errors = cli(*arguments)
        assert (code, "version 3 of jaxcb-sweep" in errors) == (2, True), errors
    assert {name: data for name, data in files_in(out).items() if name.suffix != ".lock"} == before


def test_plot_draws_without_simulating(cli, tmp_path, count_compilations):
    with count_compilations() as compiled:
        assert cli("plot", STORED, "--out", tmp_path)[0] == 0
        assert cli("plot", STORED, "--out", tmp_path / "a" / "b.pdf", "-p", "ucb")[0] == 0
    assert compiled == []
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a" / "b.pdf").read_bytes().startswith(b"%PDF")


def test_ctrl_c_says_how_to_go_on(cli, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sweeps, "run", interrupt)
    code, _, errors = cli("sweep", write_spec(tmp_path), "--out", tmp_path / "out")
    assert code == 130
    assert "The same command goes on from" in errors


def test_a_spec_past_the_size_limit_is_refused_unread(cli, tmp_path):
    with (tmp_path / "spec.toml").open("wb") as file:
        file.truncate(2**24 + 1)
    code, _, errors = cli("sweep", tmp_path / "spec.toml", "--out", tmp_path / "out")
    assert code == 2
    assert "over the limit of 16,777,216 bytes" in errors
