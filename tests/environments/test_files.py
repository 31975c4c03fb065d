import json
import os
import stat
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb._core import documents

STORED = Path(__file__).with_name("version1.json")


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(np.testing.assert_array_equal, first, second)


@pytest.mark.parametrize("rewards", ["bernoulli", "beta:concentration=2.5", "gaussian:std=0.1"])
@pytest.mark.parametrize("instances", [None, 2])
def test_saving_loses_nothing(tmp_path, rewards, instances):
    env = jaxcb.make_environment(
        "random-non-benign", actions=2, rewards=rewards, instances=instances
    )
    env = env.replace(told_marginals=np.eye(2), action_labels=['=1+1 "é"', "None"])
    jaxcb.save_environment(env, tmp_path / "env.json")
    assert_same(jaxcb.load_environment(tmp_path / "env.json"), env)


def test_version_1_still_opens_and_is_written_the_same(tmp_path):
    env = jaxcb.load_environment(STORED)
    assert env.action_labels == ("café", "post")
    assert env.context_labels == ("no visit", "visit")
    assert env.reward_range == (0, 10)
    assert env.told_marginals.tolist() == [[0.5, 0.5], [0.5, 0.5]]
    np.testing.assert_allclose(env.action_means(), [1.0, 4.5])
    jaxcb.save_environment(env, tmp_path / "env.json")
    assert json.loads((tmp_path / "env.json").read_bytes()) == json.loads(STORED.read_bytes())
    assert "café".encode() in (tmp_path / "env.json").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_resaved_on_windows_is_the_same(tmp_path, encoding):
    text = STORED.read_text(encoding="utf-8").replace("\n", "\r\n")
    (tmp_path / "env.json").write_bytes(text.encode(encoding))
    assert_same(jaxcb.load_environment(tmp_path / "env.json"), jaxcb.load_environment(STORED))


def changed(**changes):
    document = json.loads(STORED.read_text(encoding="utf-8")) | changes
    return json.dumps({key: value for key, value in document.items() if value is not None})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"format": ', "not valid JSON.*line 2"),
        ("", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("9" * 5000, "too many digits"),
        ("[1]", "not a jaxcb-environment file"),
        ('{"means": 1, "means": 2}', '"means" appears twice'),
        (changed(version=3), "version 3 .* upgrade"),
        (changed(version="1"), "version"),
        (changed(means=[[0, 1], [0, 10**400]]), "too large"),
        (changed(means=None), '"means" is missing'),
        (changed(mean=[[0]]), "Did you mean 'means'"),
        (changed(means=[[0, 1], [0, "x"]]), "means must be numeric"),
        (changed(means=[[0, 1], [0, 1]]), "those of the listed values"),
        (changed(rewards={"law": "os:system"}), "unknown reward law"),
        (changed(action_labels=3), "action_labels must be a list"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "env.json").write_text(text)
    with pytest.raises(jaxcb.InputError, match=f"env.json.*{message}"):
        jaxcb.load_environment(tmp_path / "env.json")


def test_missing_paths_are_named(tmp_path):
    with pytest.raises(jaxcb.InputError, match=r"cannot read .*absent\.json"):
        jaxcb.load_environment(tmp_path / "absent.json")
    with pytest.raises(jaxcb.InputError, match=r"cannot write .*env\.json"):
        jaxcb.save_environment(jaxcb.load_environment(STORED), tmp_path / "absent" / "env.json")
    with pytest.raises(jaxcb.InputError, match="expected a path, got None"):
        jaxcb.load_environment(None)


def test_a_file_too_large_to_read_is_not_written(tmp_path, monkeypatch):
    env, path = jaxcb.load_environment(STORED), tmp_path / "env.json"
    jaxcb.save_environment(env, path)
    written = path.read_bytes()
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", len(written))
    jaxcb.save_environment(env, path)
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", len(written) - 1)
    with pytest.raises(jaxcb.InputError, match="over the limit"):
        jaxcb.load_environment(path)
    with pytest.raises(jaxcb.InputError, match="cannot be read back"):
        jaxcb.save_environment(env.replace(action_labels=["café", "mail"]), path)
    assert path.read_bytes() == written


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and pipes")
def test_saving_keeps_a_file_private_and_a_pipe_a_pipe(tmp_path):
    env = jaxcb.load_environment(STORED)
    (tmp_path / "env.json").touch(0o600)
    jaxcb.save_environment(env, tmp_path / "env.json")
    assert stat.S_IMODE((tmp_path / "env.json").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(jaxcb.InputError, match="a device or a pipe"):
        jaxcb.save_environment(env, tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
