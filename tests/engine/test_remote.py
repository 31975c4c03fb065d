"""The host's side of playing on a card, with the CPU's own loop standing in for the kernel."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import _paper
from jaxcb._backends import choice
from jaxcb._backends.cpu.backend import Cpu
from jaxcb._engine import RunSpec, make_plan, operations_per_round, recorder, waves
from tests.sweeps import support

ENVS = jaxcb.make_environment("random-non-benign", actions=4, contexts=2, instances=3)
STACK = jaxcb.make_policy("ucb", delta=[0.1, 0.01])


class Remote(Cpu):
    is_remote = True


def assert_remote_equals_local(policy, env, **options):
    local = jaxcb.simulate(policy, env, backend="cpu", **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "Cpu", Remote)
        # Short calls, which end between the stops.
        patch.setattr(waves.Player, "_resize_calls", lambda *_: None)
        patch.setattr(
            waves,
            "_pace_of",
            lambda _: waves._Pace(21, Remote(choice.candidates("cpu")[0].devices)),
        )
        remote = jaxcb.simulate(policy, env, backend="cpu", **options)
    for name in ("curve", "action_counts", "recommended", "trajectories"):
        jax.tree.map(np.testing.assert_array_equal, getattr(remote, name), getattr(local, name))
    assert remote.curve.flags.c_contiguous and remote.curve.flags.writeable


@pytest.mark.slow
def test_blocks_that_mix_policies_and_instances():
    assert_remote_equals_local(STACK, ENVS, horizon=300, runs=5, curve_points=150, block_size=8)


def test_a_first_call_goes_by_the_rounds_work_and_later_ones_grow_by_steps(monkeypatch):
    monkeypatch.setattr(choice, "Cpu", Remote)
    monkeypatch.setattr(waves, "_pace_of", lambda _: waves._Pace())
    # By the clock and by its bytes, one call would do.
    monkeypatch.setattr(waves, "_SECONDS_PER_CALL", 1e9)
    options = {"horizon": 20_000, "runs": 1, "curve_points": 1, "backend": "cpu"}
    env, done = jaxcb.make_environment("paper-worst-case", actions=256), [0]
    work = operations_per_round(make_plan("c-ucb", env, RunSpec(20_000), runs=1).traced)
    jaxcb.simulate("c-ucb", env, progress=lambda rounds, _: done.append(rounds), **options)
    first, second, *_ = np.diff(done)
    assert 1 < first <= 1 + 2**20 / work
    assert second == 8 * first


@pytest.mark.slow
def test_trajectories():
    options = {"horizon": 90, "runs": 11, "curve_points": 7, "shuffle_actions": True}
    assert_remote_equals_local("c-ucb", ENVS, trajectories=True, **options)


@pytest.mark.slow
def test_several_devices():
    script = (
        "import jax; jax.config.update('jax_num_cpu_devices', 3)\n"
        "from tests.engine import test_remote as tests\n"
        "tests.test_blocks_that_mix_policies_and_instances()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.slow
def test_only_the_stops_that_were_asked_for_are_read_back(monkeypatch):
    monkeypatch.setattr(choice, "Cpu", Remote)
    shapes, record = set(), recorder.DeviceRecorder.record

    def noting(self, kept, new, *rest):
        shapes.add(new.readings[0].shape[1:])
        return record(self, kept, new, *rest)

    monkeypatch.setattr(recorder.DeviceRecorder, "record", noting)
    support.simulate(curve_points=1, backend="cpu", block_size=None, runs=100)
    assert shapes == {(1, 128)}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")
def test_figure_2s_horizons_share_a_launch_and_keep_their_numbers(monkeypatch):
    names = ["c-ucb-2", "hac-ucb:trust_marginals=true"]
    monkeypatch.setattr(_paper, "CURVES", dict.fromkeys(names))
    apart = _paper.figure2_table(runs=3, seed=1, backend="cpu")
    plans, execute = [], _paper.execute
    monkeypatch.setattr(choice, "Cpu", Remote)
    monkeypatch.setattr(_paper, "execute", lambda *given: plans.append(0) or execute(*given))
    together = _paper.figure2_table(runs=3, seed=1, backend="cpu")
    assert len(plans) == len(names) * len(_paper.PANELS)
    for name, column in apart.items():
        np.testing.assert_array_equal(together[name], column)
