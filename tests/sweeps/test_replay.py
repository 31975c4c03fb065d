"""Where a trace cannot tell whether users' code has changed, its stored runs are replayed."""

import collections
import concurrent.futures
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.sweeps import _aside, _folder, _replay
from jaxcb.sweeps._spans import Span
from jaxcb.sweeps._user_code import importing_from

from .support import ENVIRONMENT, files_in, play, pretend_an_upgrade, select, simulate, spec

# Written by commits 55cf103 and 2254311.
BY_SOURCE = Path(__file__).with_name("format_1_by_source")
TRACED = Path(__file__).with_name("format_1_traced")
MOVED = "no longer gives the stored runs: .* moved to .*earlier-1, and played again"
WIDTH, NOTE = 0.5, 1

pytestmark = pytest.mark.filterwarnings("ignore:.*may differ from an unbroken")


class Mine(jaxcb.IndexPolicy):
    bonus: float = 1.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + WIDTH * self.bonus * state.inverse_root

    def diagnostics(self, state, task):
        return {"note": NOTE + 0 * state.count.sum()}


#: With no bonus, the width does not matter. The two cells share their pieces.
GRID = spec(policies=[{"name": Mine(), "bonus": [0.0, 2.0]}])


@pytest.fixture
def edit(monkeypatch):
    return lambda name, value: monkeypatch.setitem(globals(), name, value)


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    return play(GRID, tmp_path_factory.mktemp("first"))[0]


@pytest.fixture
def upgraded(first_runs, tmp_path):
    pretend_an_upgrade(out := shutil.copytree(first_runs.folder, tmp_path / "out"))
    return out


def assert_is_unmixed(results):
    for bonus in (0.0, 2.0):
        expected = simulate(Mine(bonus)).regret
        np.testing.assert_array_equal(select(results.runs(), bonus=bonus).regret, expected)


def test_an_upgrade_alone_goes_on_and_the_trace_counts_again(upgraded, edit):
    assert play(GRID | {"runs": 24}, upgraded)[1] == 2 * 8 * 60
    assert not list(upgraded.glob("earlier-*"))
    assert "labels" not in sweeps.load(upgraded).manifest["cells"][0]["made_from"]
    edit("WIDTH", 4.0)
    with pytest.raises(jaxcb.InputError, match="has changed"):
        sweeps.dry_run(GRID | {"runs": 24}, upgraded)


def test_only_the_cell_that_an_edit_changes_is_moved_and_played_again(upgraded, first_runs, edit):
    edit("WIDTH", 4.0)
    before = files_in(upgraded)
    with pytest.warns(RuntimeWarning, match="bonus=2.* would be moved aside"):
        assert sweeps.dry_run(GRID, upgraded, block_size=8).rounds_left == 16 * 60
    assert files_in(upgraded) == before
    with pytest.warns(RuntimeWarning, match=MOVED):
        results, rounds = play(GRID, upgraded)
    assert rounds == 16 * 60
    assert_is_unmixed(results)
    moved, old = sweeps.load(upgraded / "earlier-1").runs(), select(first_runs.runs(), bonus=2)
    pd.testing.assert_frame_equal(moved, old.reset_index(drop=True))
    assert (upgraded / "earlier-1" / "summary.csv").read_bytes() == before[upgraded / "summary.csv"]
    assert sweeps.dry_run(GRID, upgraded).rounds_left == 0


def test_once_a_policy_differs_a_sample_does_not_clear_its_other_cells(upgraded, edit, monkeypatch):
    edit("WIDTH", 4.0)
    monkeypatch.setattr(_replay, "_FEWEST_RUNS", 8)
    monkeypatch.setattr(_replay, "_ROUNDS", 0)
    compare, replayed = _replay._Comparison.save_piece, collections.Counter()

    def counting(self, contents, content):
        replayed.update({cell: contents.span.size for cell, _ in contents.places()})
        compare(self, contents, content)

    monkeypatch.setattr(_replay._Comparison, "save_piece", counting)
    with pytest.warns(RuntimeWarning, match=MOVED):
        play(GRID, upgraded)
    assert sorted(replayed.values()) == [8, 16]


def test_a_changed_diagnostic_counts(upgraded, edit):
    edit("NOTE", 2)
    with pytest.warns(RuntimeWarning, match="and of 1 more are moved"):
        assert set(play(GRID, upgraded)[0].runs()["note"]) == {2}


@pytest.mark.filterwarnings("ignore:your code no longer gives")
@pytest.mark.parametrize("writes", range(4))
def test_a_kill_while_moving_loses_and_mixes_nothing(
    upgraded, first_runs, edit, monkeypatch, writes
):
    edit("WIDTH", 4.0)
    allowed = iter(range(writes))

    def dying(write):
        def attempt(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return write(*arguments)

        return attempt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("write_manifest", "atomic_write"):
            patch.setattr(_aside, name, dying(getattr(_aside, name)))
        play(GRID, upgraded)
    assert_is_unmixed(play(GRID, upgraded)[0])
    moved = sweeps.load(max(upgraded.glob("earlier-*"))).runs()
    np.testing.assert_array_equal(moved.regret, select(first_runs.runs(), bonus=2).regret)


@pytest.mark.filterwarnings("ignore:your code no longer gives")
def test_a_shard_that_another_overtakes_moves_nothing_more(upgraded, edit, monkeypatch):
    edit("WIDTH", 4.0)
    lock = _folder._manifest_lock

    def after_the_other_shard(folder):
        monkeypatch.setattr(_folder, "_manifest_lock", lock)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(play, GRID, upgraded, shard="1/2").result()
        return lock(folder)

    monkeypatch.setattr(_folder, "_manifest_lock", after_the_other_shard)
    play(GRID, upgraded, shard="0/2")
    results, rounds = play(GRID, upgraded)
    assert (rounds, len(list(upgraded.glob("earlier-*")))) == (0, 1)
    assert_is_unmixed(results)


def test_runs_that_are_only_begun_are_not_continued_by_other_code(tmp_path, saves, edit):
    given = spec(policies=[Mine(2.0)], runs=8, horizons=30)
    with pytest.raises(KeyboardInterrupt):
        play(given, tmp_path)
    pretend_an_upgrade(tmp_path)
    edit("WIDTH", 4.0)
    with pytest.warns(RuntimeWarning, match="no run was finished.*moved to"):
        results, _ = play(given, tmp_path)
    expected = simulate(Mine(2.0), runs=8, horizon=30).curve.ravel()
    np.testing.assert_array_equal(results.curves(per_run=True).regret, expected)
    assert len(list(tmp_path.glob("earlier-1/pieces/main/*.unfinished/0.npz"))) == 1


class Calling(Mine):
    width: object = jaxcb.field(default=None, static=True)

    def index(self, state, task, t, key):
        width = jax.pure_callback(self.width, t * 1.0, t, vmap_method="expand_dims")
        return state.mean + width * state.inverse_root


@pytest.mark.slow
def test_python_behind_a_callback_is_known_by_its_runs(tmp_path):
    def calling(width):
        return Calling(width=lambda t: np.full(np.shape(t), width, np.float32))

    def grid(**widths):
        policies = [{"name": calling(width), "label": name} for name, width in widths.items()]
        return spec(policies=policies, runs=8, horizons=20)

    play(grid(one=0.1, other=1.0), tmp_path)
    with pytest.warns(RuntimeWarning, match=MOVED):
        results, rounds = play(grid(one=9.0, renamed=1.0), tmp_path)
    assert rounds == 8 * 20
    expected = simulate(calling(9.0), runs=8, horizon=20).regret
    np.testing.assert_array_equal(select(results.runs(), policy="one").regret, expected)
    assert play(grid(one=9.0, renamed=1.0), tmp_path)[1] == 0


@pytest.mark.parametrize("shape", [(1, 1000), (1000, 1), (50, 50)])
def test_a_large_cell_is_sampled_from_its_first_piece_to_its_last(shape):
    stored = [Span(range(shape[0]), range(n * shape[1], (n + 1) * shape[1])) for n in range(9)]
    sample = _replay._sample(stored, 64)
    assert 64 <= sum(span.size for span in sample) < 128
    assert {stored[0].corner, stored[-1].corner} <= {span.corner for span in sample}
    assert len(sample[0].instances) == min(16, shape[0])


def test_a_stopped_sweep_of_the_last_release_ends_as_an_unbroken_one(tmp_path, small_pieces):
    folder = shutil.copytree(TRACED, tmp_path / "copy")
    with pytest.warns(RuntimeWarning, match="recommend by outcomes"):
        results, rounds = play(folder / "spec.toml", folder / "out")
    # The half-played cells of the two built-ins begin again, and their old runs are kept.
    assert rounds == 6 * 8 * 60
    assert list(folder.glob("out/earlier-*/**/*.npz"))
    found, expected = results.runs(), pd.read_csv(folder / "unbroken.csv")
    own, ucb = (expected.policy.str.startswith(name) for name in ("stored", "ucb"))
    pd.testing.assert_frame_equal(found[list(expected)][own], expected[own], check_dtype=False)
    np.testing.assert_allclose(found.regret[ucb], expected.regret[ucb])


def test_a_folder_that_went_by_source_is_replayed_and_then_goes_by_the_program(tmp_path):
    folder = shutil.copytree(BY_SOURCE, tmp_path / "copy")
    out, module = folder / "out", folder / "stored_policy.py"
    source, stored = module.read_text(), sweeps.load(out).runs()

    def after(command, edit):
        module.write_text(source.replace("WIDTH = 0.5", edit))
        with importing_from(folder):
            __import__("stored_policy")
            own = sys.modules["stored_policy"]
            environments = [own.Coins(np.ones((2, 1))), ENVIRONMENT]
            return command(spec(runs=4, policies=[own.Optimist()], environments=environments), out)

    with pytest.warns(RuntimeWarning, match="no longer gives.*Optimist.* would be moved"):
        assert after(sweeps.dry_run, "WIDTH = 5.0").rounds_left == 2 * 4 * 60
    pd.testing.assert_frame_equal(after(sweeps.run, "WIDTH = 0.5  # Tuned.").runs(), stored)
    with pytest.raises(jaxcb.InputError, match="a global, constant or setting"):
        after(sweeps.dry_run, "WIDTH = 5.0")
