"""`jaxcb search`."""

import pandas as pd
import pytest

import jaxcb
from jaxcb.adversary import search
from tests.adversary.support import (
    FIGURE_1D,
    SMALL,
    SPACE,
    at_step,
    figure_1d,
    press_ctrl_c,
    terminate,
)

FLAGS = ["--actions", 4, "--contexts", 2, "--max-benign-gap", 0.3]
FLAGS += [word for name, value in SMALL.items() for word in (f"--{name}", value)]


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        ([], {}),
        pytest.param(["--ties", "first"], {"ties": "first"}, marks=pytest.mark.slow),
        pytest.param(["--shuffle-actions"], {"shuffle_actions": True}, marks=pytest.mark.slow),
    ],
)
def test_the_command_saves_what_run_reproduces(flags, rules, cli, tmp_path):
    found = search("c-ucb", SPACE, **SMALL, **rules)
    code, output, _ = cli("search", "c-ucb", *FLAGS, *flags, "--out", tmp_path)
    assert code == 0
    assert f"{found.regret:.2f}" in output
    assert (tmp_path / "search.png").read_bytes().startswith(b"\x89PNG")
    assert list(pd.read_csv(tmp_path / "history.csv").iteration) == list(range(0, 81, 10))
    options = ["-p", "c-ucb", "--horizon", 500, "--runs", 256, *flags]
    assert cli("run", tmp_path / "environment.json", *options, "--out", tmp_path)[0] == 0
    for name in ("search.csv", "run.csv"):
        assert pd.read_csv(tmp_path / name).mean_regret[0] == pytest.approx(found.regret)


@pytest.mark.parametrize("flags", [["--marginals"], ["--radius", 0.1, "--near"]])
def test_the_command_does_not_overwrite_its_source(cli, tmp_path, flags):
    source = tmp_path / "environment.json"
    jaxcb.save_environment(jaxcb.make_environment("paper-worst-case"), source)
    before = source.read_bytes()
    code, _, errors = cli("search", "ucb", *flags, source, "--out", tmp_path)
    assert (code, "would overwrite" in errors, source.read_bytes()) == (2, True, before)


def test_the_command_refuses_rows_in_place_of_a_file(cli):
    assert cli("search", "ucb", "--marginals", [[0.5, 0.5]] * 50)[0] == 2


@pytest.mark.parametrize(("stop", "status"), [(press_ctrl_c, 130), (terminate, 143)])
def test_the_command_saves_on_a_signal(stop, status, cli, tmp_path, monkeypatch):
    def interrupted(*arguments, **options):
        return search(*arguments, **options | {"progress": at_step(500, stop)})

    monkeypatch.setattr(jaxcb.adversary, "search", interrupted)
    code, _, errors = cli("search", "c-ucb", *FLAGS, "--out", tmp_path)
    assert (code, "Interrupted" in errors) == (status, True)
    assert jaxcb.load_environment(tmp_path / "environment.json").means.shape == (4, 2)


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("[[0.5, 0.5], [0.5, 0.6]]", [], "marginals[1] sums to 1.1"),
        ("\ufeff[[0.5, 0.5],\r\n [1, 0]]", ["--actions", 3], "marginals gives 2 and actions gives"),
        ("[[1.0]]", ["--radius", 0.1], "near and radius go together"),
    ],
)
def test_the_command_reports_bad_input(cli, tmp_path, content, flags, words):
    (tmp_path / "rows.json").write_text(content, encoding="utf-8")
    code, _, errors = cli("search", "ucb", "--marginals", tmp_path / "rows.json", *flags)
    assert (code, words in errors) == (2, True)


QUESTION = ["--intervene", "A", "--context", "Z", "--reward", "Y=1", "--no-null", "--hidden", "U"]


def test_a_network_is_searched_and_the_winner_written_as_bif(cli, tmp_path):
    jaxcb.causal.write_network(figure_1d(), source := tmp_path / "given.bif")
    flags = ["--vary", "Z,Y", "--min-probability", 0.1, "--method", "evolution"]
    flags += ["--horizon", 500, "--iterations", 20, "--runs", 256, "--out", tmp_path]
    code, output, _ = cli("search", "c-ucb", "--network", source, *QUESTION, *flags)
    assert (code, "network.bif" in output) == (0, True)
    winner = jaxcb.causal.read_network(tmp_path / "network.bif", hidden="U")
    assert winner.table("U").tolist() == [0.5, 0.5]
    assert 0.1 - 1e-12 <= winner.table("Y").min() < 0.2
    saved = jaxcb.load_environment(tmp_path / "environment.json")
    assert jaxcb.from_network(winner, **FIGURE_1D).means == pytest.approx(saved.means, abs=1e-12)

    before = (tmp_path / "network.bif").read_bytes()
    code, _, errors = cli("search", "ucb", "--network", tmp_path / "network.bif", *QUESTION, *flags)
    assert (code, "would overwrite" in errors) == (2, True)
    assert (tmp_path / "network.bif").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--intervene", "A"], "--intervene needs --network"),
        (["--network", "asia", "--max-benign-gap", 0], "--max-benign-gap does not apply"),
        (["--network", "asia", "--vary", "smoek"], "Did you mean 'smoke'"),
        (["--network", "lu-linear"], "Gaussian noise"),
        (["--network", "net.bif"], "needs --intervene"),
        (["--network", "asia", "--intervene", "tub", "--reward", "dysp"], "error: a network needs"),
    ],
)
def test_flags_that_do_not_fit_a_network_are_named(cli, flags, words):
    code, _, errors = cli("search", "ucb", *flags)
    assert (code, words in errors) == (2, True)
