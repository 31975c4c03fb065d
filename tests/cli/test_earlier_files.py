"""A command moves aside what it would otherwise replace."""

from pathlib import Path

import pytest

import jaxcb
from jaxcb._core import files
from jaxcb._core.documents import write_text
from jaxcb.cli._arguments import refuse_to_overwrite
from tests.sweeps.support import ENVIRONMENT, STORED

SMALL = ["-p", "ucb", "--horizon", 50, "--runs", 8]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    files.forget_outputs()


def texts(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir() if path.is_file()}


def fill(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    for name in names:
        Path(folder, name).write_text(f"my {name}")
    return texts(folder)


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["run", ENVIRONMENT, *SMALL, "--out", "out"], ["run.csv", "run.png"]),
        (["plot", STORED, "--out", "out"], ["regret.png"]),
        (["env", "hidden-action:actions=3", "--out", "out/env.json"], ["env.json"]),
        (
            ["diagnose", ENVIRONMENT, *SMALL, "--out", "out"],
            ["diagnosis.txt", "diagnosis.json", "diagnosis.png"],
        ),
    ],
)
def test_a_command_keeps_the_earlier_files_together_and_says_where(cli, arguments, names):
    before = fill("out", *names)
    code, _, errors = cli(*arguments)
    assert (code, texts("out/earlier-1")) == (0, before)
    assert f"{', '.join(names)} to {Path('out/earlier-1')}" in errors
    assert {path.name for path in Path("out").iterdir()} == {*names, "earlier-1"}


def test_bad_input_moves_nothing(cli):
    before = fill("results", "figure2.csv", "diagnosis.txt")
    assert cli("reproduce", "--runs", 0)[0] == cli("diagnose", ENVIRONMENT, "-p", "ubc")[0] == 2
    assert (texts("results"), list(Path("results").glob("earlier-*"))) == (before, [])


def test_an_input_in_the_folder_stays(cli):
    fill("worst", "run.csv")
    jaxcb.save_environment(jaxcb.make_environment(ENVIRONMENT), "worst/environment.json")
    for _ in range(2):
        assert cli("run", "worst/environment.json", *SMALL, "--out", "worst")[0] == 0
    assert texts("worst/earlier-1") == {"run.csv": "my run.csv"}
    assert {path.name for path in Path("worst/earlier-2").iterdir()} == {"run.csv", "run.png"}


def test_rewriting_makes_no_copies_unless_another_has_written_meanwhile():
    before = fill("out", "a", "b", "extra")
    fill("out", "source", "earlier-4")
    paths = files.writable_files("out", "a", "b", companions=["extra", "source"])
    refuse_to_overwrite(paths, "out/source")
    for step in "123":
        for path in paths:
            write_text(step, path)
    assert texts("out/earlier-5") == before
    fill("out", "b")
    write_text("4", paths[0])
    assert texts("out/earlier-6") == {"b": "my b"}
    assert texts("out") == {"a": "4", "source": "my source", "earlier-4": "my earlier-4"}


def test_what_a_link_points_to_is_kept():
    fill("elsewhere", "table")
    Path("out").mkdir()
    Path("out/a").symlink_to("../elsewhere/table")
    write_text("new", *files.writable_files("out", "a"))
    assert (texts("elsewhere"), texts("out/earlier-1")) == ({"table": "new"}, {"a": "my table"})
