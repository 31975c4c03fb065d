import pandas as pd
import pytest

import jaxcb
from jaxcb.training import train
from tests.adversary.support import at_step, terminate


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "phrase"),
    [
        (["random-non-benign:actions=3"], "1,024 environments that training never saw"),
        (["--harden", "--actions", 3, "--attacks", 1, "--effort", 0.02], "the worst environment"),
    ],
)
def test_train_writes_a_policy_that_beats_its_start(where, phrase, cli, tmp_path):
    code, output, _ = cli("train", "ucb", *where, "--horizon", 100, "--steps", 5, "--out", tmp_path)
    assert code == 0 and phrase in output
    before, after = pd.read_csv(tmp_path / "train.csv").itertuples()
    assert after.mean_regret < before.mean_regret - 3 * before.standard_error
    assert after.policy == jaxcb.policy_name(jaxcb.load_policy(tmp_path / "policy.json"))
    assert (tmp_path / "train.png").stat().st_size > 10_000
    assert (tmp_path / "worst-environment.json").exists() == ("--harden" in where)


@pytest.mark.slow
def test_sigterm_keeps_the_best_and_says_so(cli, tmp_path, monkeypatch):
    def terminated(*arguments, **options):
        assert (options["ties"], options["shuffle_actions"]) == ("first", True)
        return train(*arguments, **options | {"progress": at_step(2, terminate)})

    monkeypatch.setattr(jaxcb.training, "train", terminated)
    flags = ["--horizon", 100, "--ties", "first", "--shuffle-actions", "--out", tmp_path]
    code, _, errors = cli("train", "ucb", "random-non-benign:actions=3", *flags)
    assert (code, "Interrupted" in errors) == (143, True)
    before, after = pd.read_csv(tmp_path / "train.csv").itertuples()
    assert after.mean_regret < 0.9 * before.mean_regret
    assert after.policy == jaxcb.policy_name(jaxcb.load_policy(tmp_path / "policy.json"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ucb", "--attacks", 2], "only with --harden"),
        (["ucb", "asia", "--harden"], "add --radius"),
        (["ucb", "asia", "--actions", 3], "--actions needs a space"),
        (["ucb", "--radius", 0.1], "needs an ENVIRONMENT"),
        (["ucb", "--ties", "frist"], "Did you mean 'first'"),
        (["missing.json"], "cannot read missing.json"),
    ],
)
def test_bad_arguments_are_named(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, errors = cli("train", *arguments)
    assert code == 2 and message in errors


@pytest.mark.parametrize(
    "name", ["{}", "{}:delta=0.1", "ucb:file={}", "ucb:scale=1,file={}", "corral:bases=[{},ucb]"]
)
def test_the_policy_that_it_starts_from_is_not_overwritten(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxcb.save_policy(jaxcb.make_policy("ucb:delta=0.5"), "policy.json")
    code, _, errors = cli("train", name.format("policy.json"), "--out", tmp_path)
    assert code == 2 and "would overwrite policy.json" in errors
    assert jaxcb.load_policy("policy.json").delta == 0.5
