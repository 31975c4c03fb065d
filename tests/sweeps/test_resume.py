"""Nothing is lost, nothing is played twice, and nothing is overwritten."""

import errno
import json
import os
import random
import shutil
import sys

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.sweeps import _folder
from jaxcb.sweeps._grid import make_grid
from jaxcb.sweeps._schedule import Sizes
from jaxcb.sweeps._spec import read_spec
from jaxcb.sweeps._user_code import importing_from

from .support import (
    ENVIRONMENT,
    POLICY_SOURCE,
    files_in,
    play,
    simulate,
    spec,
    start,
    summary_of,
    wait_until,
    write_policy,
    write_spec,
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    play(spec(), out)
    return summary_of(out)


def assert_refused(given, out, message):
    before = files_in(out)
    for command in (sweeps.run, sweeps.dry_run):
        with pytest.raises(jaxcb.InputError, match=message):
            command(given, out)
    assert files_in(out) == before


def test_growing_a_sweep_plays_only_what_is_new(tmp_path):
    def grid(runs, instances, deltas):
        family = {"name": "random-benign", "actions": 4, "instances": instances}
        return spec(runs=runs, environments=[family], policies=[{"name": "ucb", "delta": deltas}])

    steps = [
        (8, 2, [0.1]),
        (16, 2, [0.1]),
        (16, 3, [0.1]),
        (24, 4, [0.2, 0.1]),
        (24, 4, [0.1, 0.2]),
    ]
    played = [play(grid(*step), tmp_path / "grown")[1] // 60 for step in steps]
    assert played == [16, 16, 16, 2 * 96 - 48, 0]
    play(grid(*steps[-1]), tmp_path / "whole")
    assert summary_of(tmp_path / "grown") == summary_of(tmp_path / "whole")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 4}, "made with seed 3, and now seed is 4"),
        ({"curve_points": 7}, "curve_points 6"),
        ({"runs": 8}, "it has 16 runs of ucb:delta=0.1 on .* asks for 8"),
        ({"horizons": [61]}, "at horizon 60, which the spec leaves out"),
        ({"policies": ["ucb:delta=0.1"]}, "runs of ucb:delta=0.01 on .* leaves out"),
        ({"shuffle_actions": True}, "leaves out"),
    ],
)
def test_a_contradicting_spec_is_refused(tmp_path, changes, message):
    play(spec(), tmp_path)
    assert_refused(spec(**changes), tmp_path, message)


def test_another_precision_or_generator_is_refused(tmp_path):
    play(spec(), tmp_path)
    with jax.enable_x64():
        assert_refused(spec(), tmp_path, "precision float32, and now precision is float64")
    for context in (jax.default_prng_impl("rbg"), jax.threefry_partitionable(False)):
        with context:
            assert_refused(spec(), tmp_path, "made with generator threefry2x32, and now")


def test_a_changed_environment_file_is_refused_and_a_resaved_one_is_not(tmp_path):
    env, path = jaxcb.make_environment(ENVIRONMENT), tmp_path / "env.json"
    given = spec(environments=[{"file": path}])
    jaxcb.save_environment(env, path)
    play(given, tmp_path / "out")
    path.write_text(json.dumps(json.loads(path.read_text())), "utf-16")
    assert play(spec(environments=[{"file": path, "label": "new"}]), tmp_path / "out")[1] == 0
    for change in [{"means": env.means * 0.999}, {"rewards": "beta"}]:
        jaxcb.save_environment(env.replace(**change), path)
        assert_refused(given, tmp_path / "out", "the environment .*env.json has changed")


def test_a_changed_policy_source_is_refused_and_reading_never_imports_it(tmp_path):
    path, out = write_policy(tmp_path, "edited"), tmp_path / "out"
    results, _ = play(path, out)
    assert list(results.summary()["policy"]) == [f"edited:Optimist:bonus={b}" for b in (0.5, 2)]
    for file in (tmp_path / "edited.py", tmp_path / "edited_constants.py"):
        source = file.read_text()
        file.write_text(source.replace("1.0", "2.0"))
        assert_refused(path, out, "the source of the policy edited:Optimist.* has changed")
        file.write_bytes(source.replace("\n", "  # A comment.\r\n").encode())
        assert sweeps.dry_run(path, out).rounds_left == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert len(sweeps.load(out).runs()) == 32
    assert "edited" not in sys.modules


def test_a_policy_that_went_wrong_can_be_mended_in_place(tmp_path):
    path, constants = write_policy(tmp_path, "mended"), tmp_path / "mended_constants.py"
    constants.write_text('POWER = float("nan")')
    with pytest.raises(jaxcb.InputError, match=r"paper-worst-case.*horizon 60.*went wrong"):
        play(path, tmp_path / "out")
    constants.write_text("POWER = 1.0")
    assert sweeps.dry_run(path, tmp_path / "out").rounds_left == 32 * 60


def test_a_helper_in_a_folder_with_no_init_file_is_read_afresh(tmp_path):
    (folder := tmp_path / "loose").mkdir()
    source = POLICY_SOURCE.replace("{helper} import POWER", "loose import constants")
    (folder / "own.py").write_text(source + "\n    power = constants.POWER\n")
    path = write_spec(tmp_path, policy='name = "loose.own:Optimist"')
    for power in (1, 2):
        (folder / "constants.py").write_text(f"POWER = {power}")
        with importing_from(tmp_path):
            assert make_grid(read_spec(path)).cells[0].policy.value.power == power


def test_a_strangers_files_are_left_alone(tmp_path):
    for name, text in [("summary.csv", "a,b"), ("manifest.json", "{}"), ("manifest.json", "{")]:
        (tmp_path / name).write_text(text)
        assert_refused(spec(), tmp_path, "manifest.json")


def test_a_newer_format_is_refused_by_name(tmp_path):
    play(spec(), tmp_path)
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    assert_refused(spec(), tmp_path, "version 3 of jaxcb-sweep")
    with pytest.raises(jaxcb.InputError, match="upgrade jaxcb"):
        sweeps.load(tmp_path)


def test_runs_from_another_version_bring_a_warning(tmp_path):
    play(spec(runs=8), tmp_path)
    path = tmp_path / "manifest.json"
    path.write_text(path.read_text().replace(f'"jax": "{jax.__version__}"', '"jax": "0.0.1"'))
    with pytest.warns(RuntimeWarning, match="jax 0.0.1.*may differ"):
        results, _ = play(spec(), tmp_path)
    assert len(results.manifest["played_on"]) == 2


def test_a_damaged_piece_is_played_again(tmp_path, small_pieces, unbroken):
    play(spec(), tmp_path)
    piece = min(tmp_path.glob("pieces/*/*.npz"))
    whole = piece.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(b"PK\x01\x02") - 2] ^= 1
    for number, damaged in enumerate((b"", whole[: len(whole) // 2], whole[:-1], flipped), 1):
        piece.write_bytes(damaged)
        with pytest.raises(jaxcb.InputError, match="again to"):
            sweeps.load(tmp_path).curves()
        with pytest.warns(RuntimeWarning, match="damaged piece"):
            assert play(spec(), tmp_path)[1] == 8 * 60
        assert summary_of(tmp_path) == unbroken
        kept = tmp_path / f"earlier-{number}" / piece.relative_to(tmp_path)
        assert kept.read_bytes() == damaged


def test_a_truncated_manifest_is_rebuilt_for_the_same_spec_only(tmp_path, unbroken):
    play(spec(), tmp_path)
    os.truncate(tmp_path / "manifest.json", 100)
    assert_refused(spec(seed=4), tmp_path, "not valid JSON")
    assert play(spec(), tmp_path)[1] == 0
    assert summary_of(tmp_path) == unbroken
    assert (tmp_path / "earlier-1" / "manifest.json").stat().st_size == 100


def test_only_a_summary_that_a_sweep_left_is_replaced(tmp_path, capsys, unbroken):
    play(spec(runs=8), tmp_path)
    play(spec(), tmp_path)
    assert not list(tmp_path.glob("earlier-*"))
    (tmp_path / "summary.csv").write_bytes(edited := unbroken.replace(b"ucb", b"ours"))
    play(spec(), tmp_path)
    assert (summary_of(tmp_path), summary_of(tmp_path / "earlier-1")) == (unbroken, edited)
    assert f"summary.csv to {tmp_path / 'earlier-1'}" in capsys.readouterr().err


@pytest.mark.parametrize("writes", range(7))
def test_a_disk_that_fills_at_any_write(tmp_path, monkeypatch, small_pieces, unbroken, writes):
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(jaxcb.InputError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        play(spec(), tmp_path)
    assert not (tmp_path / "summary.csv").exists()
    # The manifest is written twice, and then each of four pieces.
    assert play(spec(), tmp_path)[1] == (4 - max(0, writes - 2)) * 8 * 60
    assert summary_of(tmp_path) == unbroken


class Drifting(jaxcb.Environment):
    """Its state has a key and a bfloat16, which NumPy's files cannot hold as they are."""

    marginals: object

    def action_means(self):
        return jnp.array([0.3, 0.6])

    def init(self, key):
        return key, jnp.ones((), jnp.bfloat16)

    def noise(self, key):
        return ()

    def step(self, state, action, noise):
        key = jax.random.fold_in(state[0], 1)
        reward = jax.random.uniform(key) < self.action_means()[action] * state[1]
        return (key, state[1]), jaxcb.Outcome(0, reward)


@pytest.mark.parametrize("env", [jaxcb.make_environment(ENVIRONMENT), Drifting(np.ones((2, 1)))])
def test_a_long_cell_goes_on_from_its_checkpoint(tmp_path, monkeypatch, saves, env):
    given = spec(environments=[env], policies=["ucb:delta=0.1"], runs=8, horizons=30)
    with pytest.raises(KeyboardInterrupt):
        play(given, tmp_path / "out", shard="0/1")
    shutil.copytree(tmp_path / "out", tmp_path / "torn")
    os.truncate(*tmp_path.glob("torn/pieces/*/*.unfinished/0.npz"), 500)
    # Another node would choose other blocks and pieces, and here the merge takes over a shard.
    monkeypatch.setattr(Sizes, "least", lambda sizes, width: 5 * width)
    for name, more_saves in [("out", 9), ("torn", 29)]:
        before = len(saves)
        results, _ = play(given, tmp_path / name, block_size=None)
        assert len(saves) - before == more_saves
        curves = results.curves(per_run=True)["regret"]
        np.testing.assert_array_equal(curves, simulate(env=env, runs=8, horizon=30).curve.ravel())
        assert not list(tmp_path.glob(f"{name}/pieces/*/*.unfinished"))


@pytest.mark.slow
def test_kills_and_a_second_command_leave_the_summary_identical(tmp_path, monkeypatch):
    path, out = write_spec(tmp_path, runs=32, horizons=range(1000, 1060)), tmp_path / "killed"
    play(path, tmp_path / "unbroken")
    monkeypatch.setattr(_folder, "_SECONDS_TO_WAIT", 0)
    generator = random.Random(0)
    for _ in range(2):
        wanted = len(list(out.glob("pieces/*/*.npz"))) + generator.randrange(1, 10)
        with start(path, out) as process:
            try:
                wait_until(
                    lambda n=wanted: len(list(out.glob("pieces/*/*.npz"))) >= n or process.poll()
                )
                psutil.Process(process.pid).suspend()
                with pytest.raises(jaxcb.InputError, match="another sweep is running"):
                    play(path, out)
            finally:
                process.kill()
    left = sweeps.dry_run(path, out)
    assert 0 < left.rounds_left < left.rounds
    assert play(path, out)[1] == left.rounds_left
    assert summary_of(out) == summary_of(tmp_path / "unbroken")
    assert not list(out.rglob("*.partial"))
