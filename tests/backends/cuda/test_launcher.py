"""The launcher, as far as it can be tested without a card, and the blocks that it is given."""

import json
import os
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxcb._backends.cuda import backend
from jaxcb._backends.cuda.backend import Cuda
from jaxcb._backends.cuda.emulator import HostKernel
from tests.backends.cuda.support import kernel_of, lanes_last, loop_of

TABLE = np.zeros((70, 9), np.float32)


def add_one(fixed, table, t):
    return table.at[t % 9].add(1)


def cards(count, memory=60 * 2**30):
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": memory})
    return Cuda((card,) * count)


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() == "gpu", reason="the real driver is installed")
def test_two_mock_cards_play_the_cpus_runs_and_a_failed_launch_falls_back(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.backends.cuda.mock_card", tmp_path],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["backend"], report["is_same"]) == ("cuda", True)
    for card in (0, 1):
        assert {"card": card, "grid": [2, 1, 1], "block": [64, 1, 1]} in report["launches"]
    assert report["after a failure"] == "scan"
    (warning,) = report["warnings"]
    assert "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES" in warning


def test_for_a_card_the_whole_loop_is_one_call_that_works_in_place(monkeypatch):
    monkeypatch.setattr(backend, "CardKernel", lambda source, devices: None)
    loop = loop_of(add_one, lambda fixed, table: table.sum(), (), TABLE)[0]
    advance = jax.jit(lambda state, t: cards(1).advance(loop, [], state, t, t[None]))
    text = (
        advance.trace(lanes_last(TABLE), np.int32(0)).lower(lowering_platforms=("cuda",)).as_text()
    )
    assert text.count("custom_call @xla_buffer_python_gpu_callback") == 1
    assert "output_operand_alias" in text
    assert "while" not in text


def test_the_emulator_notices_threads_that_share_a_cell():
    source = kernel_of(add_one, TABLE).source
    table, schedule = np.zeros(TABLE.shape[::-1], np.float32), np.int32([70, 1, 0, 9])

    def run(source):
        HostKernel(source).run(2, 64, [schedule.ctypes.data, table.ctypes.data])

    run(source)
    assert (table == 1).all()
    with pytest.raises(RuntimeError, match="two threads"):
        run(source.replace("first[cell * THREADS]", "first[cell]"))


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("runs", [200_000, 600_000, 10**6, 1_100_000, 7_654_321])
def test_blocks_fill_the_cards_and_waste_little(runs, count):
    width = cards(count).width(runs, 2000)
    assert 2**16 < width <= 2**20
    assert -(-runs // (width * count)) * width * count <= 1.25 * runs


def test_few_widths_serve_every_number_of_runs():
    widths = {cards(1).width(int(runs), 2000) for runs in np.geomspace(1, 10**7, 2000)}
    assert sorted(widths)[:5] == [8192, 16384, 32768, 65536, 81920]
    assert len(widths) == 20


def test_one_long_trajectory_is_not_padded():
    assert cards(1).width(1, 10**8) == 1


@pytest.mark.parametrize("bytes_per_run", [30_000, 5_000_000, 10**11])
def test_a_block_leaves_most_of_a_cards_memory_free(bytes_per_run):
    width = cards(1, memory=2**34).width(10**6, bytes_per_run)
    assert width == 1 or 2**29 < width * bytes_per_run <= 2**31
