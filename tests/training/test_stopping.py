"""Ctrl-C, SIGTERM and a sudden death, during `train` and `harden`."""

import concurrent.futures
import signal
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

import jaxcb
from jaxcb.adversary import Space
from jaxcb.training import TrainingInterrupted, _descent, harden, train
from tests.adversary.support import at_step, die, press_ctrl_c, saving_at_every_step, terminate

ENV = jaxcb.TabularEnvironment(np.ones((2, 1)), [[0.6], [0.4]])


class Lean(jaxcb.SoftmaxPolicy):
    """Learns nothing, and plays action 0 with chance `sigmoid(lean)`."""

    lean: float = -1.0

    def init(self, task):
        return ()

    def logits(self, state, task, t):
        return self.lean * np.array([1, 0])


def fit(**options):
    # The first fixed candidate is at step 100, so whatever is kept comes from before it.
    return train(Lean(), ENV, **{"horizon": 16, "steps": 1000, "runs": 64} | options)


@pytest.mark.parametrize(("stop", "status"), [(press_ctrl_c, None), (terminate, 143)])
def test_a_signal_saves_and_measures_the_best_so_far(stop, status, tmp_path):
    with pytest.raises(TrainingInterrupted) as caught:
        fit(progress=at_step(20, stop), checkpoint=tmp_path / "best.json")
    trained = caught.value.trained
    assert trained.steps == 20 and trained.policy.lean > -0.5
    assert trained.regret == pytest.approx(16 * 0.2 * expit(-trained.policy.lean), rel=0.02)
    assert jaxcb.load_policy(tmp_path / "best.json").lean == trained.policy.lean
    assert (caught.value.code if isinstance(caught.value, SystemExit) else None) == status
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_sudden_death_leaves_the_best_on_disk(tmp_path):
    with saving_at_every_step(), pytest.raises(MemoryError):
        fit(progress=at_step(20, die), checkpoint=tmp_path / "best.json")
    assert jaxcb.load_policy(tmp_path / "best.json").lean > -0.5


def test_saving_does_not_change_the_result():
    saved = []
    with saving_at_every_step():
        watched = fit(steps=20, checkpoint=saved.append)
    plain = fit(steps=20)
    assert (watched.policy.lean, watched.regret) == (plain.policy.lean, plain.regret)
    assert len(watched.history) == 11 and len(saved) == 22 and saved[-1] is watched.policy


def test_a_second_sigterm_waits_for_the_save_and_ends_the_measurement(monkeypatch, tmp_path):
    play, seen = _descent.Setting.play, []

    def play_under_signals(*arguments, **options):
        seen.append(options)
        terminate()
        return play(*arguments, **options)

    def stop():
        monkeypatch.setattr(_descent.Setting, "play", play_under_signals)
        terminate()

    with pytest.raises(SystemExit) as caught:
        fit(progress=at_step(20, stop), checkpoint=tmp_path / "best.json")
    assert caught.value.code == 143 and seen == [{}, {"points": 100}]
    assert jaxcb.load_policy(tmp_path / "best.json").lean > -0.5


def test_a_users_handler_stays_and_a_thread_installs_none():
    received = []
    signal.signal(signal.SIGTERM, handler := lambda *_: received.append(True))
    try:
        assert fit(steps=4, progress=at_step(2, terminate)).steps == 4
        assert received == [True] and signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        assert thread.submit(fit, steps=4).result().steps == 4


@pytest.mark.slow
def test_harden_keeps_the_steps_of_the_phase_that_it_is_stopped_in(tmp_path):
    # Either action may be the better, so the worst regret is 16 sigmoid(|lean|).
    space, path = Space(marginals=np.ones((2, 1))), tmp_path / "best.json"
    options = {"horizon": 16, "effort": 0.02, "steps": 100, "checkpoint": path}
    with pytest.raises(TrainingInterrupted) as caught:
        harden(Lean(), space, progress=at_step(110, terminate), **options)
    trained = caught.value.trained
    assert (trained.steps, trained.held_out, caught.value.code) == (10, False, 143)
    assert abs(trained.policy.lean) < 0.6 and jaxcb.load_policy(path).lean == trained.policy.lean
    assert trained.regret == pytest.approx(16 * expit(abs(trained.policy.lean)), rel=0.03)


@pytest.mark.slow
def test_a_terminated_program_ends_with_that_status(tmp_path):
    program = """
import signal, jaxcb
env = jaxcb.TabularEnvironment([[1.0], [1.0]], [[0.6], [0.4]])
stop = lambda done, total: signal.raise_signal(signal.SIGTERM)
jaxcb.training.train("ucb:delta=1e-9", env, horizon=100, progress=stop, checkpoint=PATH)
""".replace("PATH", repr(str(path := tmp_path / "best.json")))
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 143
    assert jaxcb.load_policy(path).delta > 1e-6
