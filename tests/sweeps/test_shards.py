"""Shards divide the work exactly, and merge to the numbers of one command."""

import concurrent.futures
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxcb
from jaxcb import sweeps
from jaxcb.sweeps import _folder
from jaxcb.sweeps._batches import Batch
from jaxcb.sweeps._spans import Shard, Span, missing

from .support import play, spec, summary_of

ranges = st.tuples(st.integers(0, 9), st.integers(1, 9)).map(lambda p: range(p[0], sum(p)))
spans = st.builds(Span, ranges, ranges)
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def painted(parts, shape=(18, 18)):
    counts = np.zeros(shape, int)
    for part in parts:
        counts[np.ix_(*part)] += 1
    return counts


@quick
@given(spans, st.lists(spans, max_size=6))
def test_missing_is_the_set_difference(wanted, stored):
    expected = painted([wanted]) * (painted(stored) == 0)
    np.testing.assert_array_equal(painted(missing([wanted], stored)), expected)


@quick
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 90)), min_size=1), st.integers(1, 12))
def test_shards_cover_every_run_once(shapes, count):
    wholes = [Span.whole(*shape) for shape in shapes]
    shares = zip(*(Shard(number, count).share(wholes) for number in range(count)), strict=True)
    for shape, parts in zip(shapes, shares, strict=True):
        assert (painted([span for part in parts for span in part], shape) == 1).all()


@quick
@given(st.integers(1, 4), st.integers(1, 4), spans, st.integers(1, 200))
def test_cutting_covers_every_run_once_in_bounded_pieces(policies, environments, span, size):
    cells = np.arange(policies * environments).reshape(policies, environments)
    waiting, counts = [Batch(cells, span)], np.zeros((cells.size, 18, 18), int)
    while waiting:
        piece, rest = waiting.pop().cut(size)
        assert piece.size <= 1.6 * size
        counts[piece.cells.ravel()] += painted([piece.span])
        waiting += rest
    assert (counts == painted([span])).all()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return play(spec(runs=48), tmp_path_factory.mktemp("local"))[0]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_side_by_side_and_then_the_merge(tmp_path, local, first):
    def shard(number):
        return sweeps.run(spec(runs=48), tmp_path, shard=f"{number}/4", block_size=8)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(shard, range(first, first + 4)))
    assert len(list(tmp_path.glob("pieces/shard-*/*.npz"))) == 4
    assert not (tmp_path / "summary.csv").exists()
    assert play(spec(runs=48), tmp_path)[1] == 0
    assert summary_of(tmp_path) == summary_of(local.folder)


def test_copied_overlapping_and_absent_shards(tmp_path, local):
    play(spec(runs=48), tmp_path / "here", shard=(0, 6))
    with pytest.raises(jaxcb.InputError, match="not complete: 0 of its 2 cells"):
        sweeps.load(tmp_path / "here")
    assert sweeps.load(tmp_path / "here", partial=True).runs().empty
    play(spec(runs=48), tmp_path / "there", shard=(0, 4))
    shutil.copytree(tmp_path / "there", tmp_path / "here", dirs_exist_ok=True)
    merged, rounds = play(spec(runs=48), tmp_path / "here")
    assert rounds == (96 - 24) * 60
    assert summary_of(merged.folder) == summary_of(local.folder)
    pd.testing.assert_frame_equal(merged.curves(), local.curves(), rtol=1e-12)


def test_the_merge_does_not_start_under_a_running_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(_folder, "_SECONDS_TO_WAIT", 0)
    manifest = play(spec(), tmp_path, shard="1/2")[0].manifest
    with _folder.open_folder(tmp_path, lambda: manifest, Shard(0, 2)):
        for shard in (None, "2/2"):
            with pytest.raises(jaxcb.InputError, match="shard 0 of 2 is running"):
                play(spec(), tmp_path, shard=shard)


@pytest.mark.parametrize("shard", ["3/2", "0/0", "-1/2", "1", "a/b", "/4", (1.5, 2)])
def test_a_wrong_shard(tmp_path, shard):
    with pytest.raises(jaxcb.InputError, match="shard must be I/N"):
        sweeps.run(spec(), tmp_path, shard=shard)
