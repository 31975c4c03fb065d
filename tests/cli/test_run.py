import importlib.metadata

import pandas as pd
import pytest

import jaxcb
from jaxcb.cli._list import catalogue
from jaxcb.environments._naming import MAKERS
from jaxcb.policies._naming import built_in_policies


def test_run_prints_and_writes_what_simulate_gives(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = jaxcb.make_environment("random-non-benign", actions=5, contexts=3)
    jaxcb.save_environment(env, "=$1 $2.json")
    policies = ["-p", "ucb", "--policy", "tests.users:Optimist:width=0.5"]
    code, output, _ = cli(
        "run", "=$1 $2.json", *policies, "--horizon", 400, "--runs", 64, "--seed", 3
    )
    assert code == 0
    table = pd.read_csv("results/run.csv")
    assert list(table)[:6] == [
        "environment",
        "horizon",
        "policy",
        "mean_regret",
        "std_regret",
        "runs",
    ]
    assert table.environment[0] == "'=$1 $2.json"
    assert table.policy.tolist() == policies[1::2]
    expected = jaxcb.simulate("ucb", env, horizon=400, runs=64, seed=3)
    assert table.mean_regret[0] == pytest.approx(expected.mean)
    assert table.standard_error[0] == pytest.approx(expected.standard_error)
    assert f"{expected.mean:.2f}" in output
    assert (tmp_path / "results" / "run.png").stat().st_size > 10_000


def test_a_named_environment_is_given_the_horizon_and_wrong_marginals(cli, tmp_path):
    options = ["--horizon", 600, "--runs", 8, "--marginal-error", 1.5, "--out", tmp_path]
    assert cli("run", "paper-benign:actions=2", "-p", "c-ucb", *options)[0] == 0
    env = jaxcb.make_environment("paper-benign", actions=2, horizon=600)
    told = jaxcb.perturb_marginals(env.marginals, 1.5)
    expected = jaxcb.simulate("c-ucb", env, horizon=600, runs=8, told_marginals=told)
    assert pd.read_csv(tmp_path / "run.csv").mean_regret[0] == pytest.approx(expected.mean)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "paper-bening"], "Did you mean 'paper-benign'"),
        (["run", "paper-benign", "-p", "ucb", "-p", "c-ubc"], "Did you mean 'c-ucb'"),
        (["run", "paper-benign", "--horizon", 50], "at most 1/2"),
        (["run", "paper-worst-case", "--runs", 0], "runs must be"),
        (["run", "absent.json"], "cannot read absent.json"),
        (["run", "paper-benign", "--out", "file/inside"], "cannot write to the folder"),
        (["reproduce", "--out", "file"], "it is a file"),
        (["reproduce", "--runs", 0], "runs must be"),
        (["reproduce", "--seed", -1], "seed must be"),
    ],
)
def test_bad_input_exits_with_2_before_the_work(
    cli, tmp_path, monkeypatch, count_compilations, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with count_compilations() as seen:
        code, _, errors = cli(*arguments)
    assert (code, seen) == (2, [])
    assert message in errors


def test_list_shows_every_name_with_its_options(cli):
    code, output, _ = cli("list")
    assert code == 0
    assert output == catalogue() + "\n", "run make catalogue"
    starts = {line.split()[0] for line in output.splitlines() if line.strip()}
    assert starts >= {*built_in_policies(), *MAKERS}
    assert "trust_marginals=false" in output


def test_the_version_is_the_packages(cli):
    assert cli("--version") == (0, f"jaxcb {importlib.metadata.version('jaxcb')}\n", "")
