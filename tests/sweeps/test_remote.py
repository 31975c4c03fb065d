"""A sweep on a card, with the emulated kernel or the CPU's own loop standing in for it."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb._backends import choice
from jaxcb._backends.cuda.emulator import HostKernel
from jaxcb._engine import waves
from jaxcb.sweeps._batches import Batcher
from jaxcb.sweeps._schedule import Threads
from tests import users
from tests.engine.test_remote import Remote
from tests.sweeps.support import ENVIRONMENT, play, simulate, spec, summary_of

HORIZONS = [100, 150, 240]


def assert_same_runs(found, expected):
    for table in (lambda each: each.runs(), lambda each: each.curves(per_run=True)):
        pd.testing.assert_frame_equal(table(found), table(expected), check_exact=True)


def apart(given, out, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batcher, "sharing_launches", lambda self, batches: batches)
        return play(given, out, **options)


@pytest.fixture
def launches(monkeypatch):
    """The first and last round of each launch of the kernel that plays any."""
    seen, launch = [], HostKernel.launch

    def noting(self, context, blocks, buffers):
        _, _, first, *stops = np.asarray(buffers[0]).tolist()
        # The back end's trial is the only launch that starts at round 1.
        if stops[-1] > first != 1:
            seen.append((first, stops[-1]))
        launch(self, context, blocks, buffers)

    monkeypatch.setattr(HostKernel, "launch", noting)
    # The clock is not to cut any call.
    pace = waves._Pace(10**6, choice.candidates("cuda-emulated")[0])
    monkeypatch.setattr(waves, "_pace_of", lambda program: pace)
    monkeypatch.setattr(waves.Player, "_resize_calls", lambda *_: None)
    return seen


@pytest.mark.slow
def test_horizons_share_launches_and_keep_their_numbers(tmp_path, launches):
    environments = [ENVIRONMENT, "paper-benign:actions=4"]
    given = spec(environments=environments, horizons=HORIZONS, runs=5, backend="cuda-emulated")
    together, rounds = play(given, tmp_path / "together", block_size=64)
    assert rounds == 2 * 2 * 5 * sum(HORIZONS)
    # Ten points in all are due by round 100, and a launch reads eight.
    assert launches == [(0, 80), (80, 100), (100, 150), (150, 240)]
    launches.clear()
    separate, _ = apart(given, tmp_path / "apart", block_size=64)
    assert sorted(launches) == [(0, horizon) for horizon in HORIZONS]
    assert_same_runs(together, separate)
    assert summary_of(tmp_path / "together") == summary_of(tmp_path / "apart")


def test_the_batches_of_one_form_share_a_width(tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "Cpu", Remote)
    widths, submit = [], Threads.submit

    def noting(self, job, *rest):
        widths.append(job.width)
        return submit(self, job, *rest)

    monkeypatch.setattr(Threads, "submit", noting)
    few = {"name": "paper-worst-case", "actions": 4, "runs": 2, "horizons": 30}
    play(spec(environments=[few, ENVIRONMENT], runs=4, backend="cpu"), tmp_path, block_size=None)
    assert widths == [8, 8]


class Punctual(users.Optimist):
    """It is prepared for its horizon, and has a NaN index after it."""

    def precompute_by_action(self, task):
        return (np.arange(task.actions) == int(task.horizon) % task.actions).astype(np.float32)

    def index(self, state, task, t, key):
        index = super().index(state, task, t, key) + task.precomputed
        return index + 0 * jnp.sqrt(task.horizon - 1.0 - t)

    def diagnostics(self, state, task):
        return {"told": task.horizon}


@pytest.mark.slow
@pytest.mark.parametrize("width", [4, 64])
def test_no_run_goes_past_its_horizon_in_blocks_of_any_width(tmp_path, monkeypatch, width):
    clicks = users.Clicks(np.array([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]]), np.array([0.5, 2.0]))
    family = {"name": "random-benign", "actions": 4, "instances": 2, "marginal_error": [0.0, 0.1]}
    given = spec(environments=[clicks, family], policies=[Punctual()], runs=3, backend="cpu")
    # A horizon below curve_points has a shorter curve, which no other can be stored with.
    given |= {"horizons": [4, 25, 60] if width == 4 else [25, 60]}
    expected, rounds = play(given, tmp_path / "host", block_size=width)
    monkeypatch.setattr(choice, "Cpu", Remote)
    found, shared_rounds = play(given, tmp_path / "card", block_size=width)
    assert_same_runs(found, expected)
    assert shared_rounds == rounds
    if width == 64:
        assert len(list((tmp_path / "card").rglob("*.npz"))) == 2


@pytest.mark.slow
def test_a_bad_recommendation_at_a_shorter_horizon_is_named(tmp_path, monkeypatch):
    class Unsure(users.Optimist):
        def recommend(self, state, task):
            return jnp.where(task.horizon == 100, -1, 0)

    monkeypatch.setattr(choice, "Cpu", Remote)
    with pytest.raises(jaxcb.InputError, match="recommended an action that does not exist"):
        play(spec(policies=[Unsure()], horizons=HORIZONS, runs=2, backend="cpu"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("horizons", "runs"), [([30], 8), ([12, 30], 4)])
def test_it_goes_on_from_a_checkpoint(tmp_path, monkeypatch, saves, horizons, runs):
    expected = [simulate(runs=runs, horizon=each, backend="cpu").curve for each in horizons]
    monkeypatch.setattr(choice, "Cpu", Remote)
    given = spec(policies=["ucb:delta=0.1"], runs=runs, horizons=horizons, backend="cpu")
    with pytest.raises(KeyboardInterrupt):
        play(given, tmp_path)
    results, _ = play(given, tmp_path)
    assert len(saves) == 29
    np.testing.assert_array_equal(results.curves(per_run=True)["regret"], np.ravel(expected))
