"""`backend=` beyond `simulate`: in a rollout, an expected regret and training."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from jaxcb._backends import choice
from jaxcb._backends.cpu.backend import Cpu, Portable
from jaxcb._backends.cuda.backend import Cuda
from jaxcb.training import _harden, harden, train
from tests import users

ENV = jaxcb.TabularEnvironment([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]], [[0.3, 0.7]] * 3)
SPACE = jaxcb.adversary.Space(actions=2, contexts=2)
BRIEFLY = {"horizon": 12, "steps": 1, "runs": 8}
CALLS = {
    "rollout": functools.partial(jaxcb.rollout, env=ENV, horizon=12),
    "expected_regret": functools.partial(jaxcb.expected_regret, env=ENV, horizon=12, key=0, runs=8),
    "train": functools.partial(train, environments=ENV, **BRIEFLY),
    "harden": functools.partial(harden, space=SPACE, attacks=1, effort=0.01, **BRIEFLY),
}
slow = pytest.mark.slow


class Soft(jaxcb.SoftmaxPolicy):
    sharpness: float = 2.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def logits(self, state, task, t):
        return self.sharpness * state.mean


class Spectral(Soft):
    def logits(self, state, task, t):
        return jnp.fft.irfft(jnp.fft.rfft(super().logits(state, task, t)), task.actions)


class Broken(Cpu):
    def advance(self, *arguments):
        raise ImportError("no module named xla_metadata")


@pytest.fixture
def without_fast_paths(monkeypatch):
    def fail(*arguments):
        pytest.fail("a fast back end was used")

    for kind in (Portable, Cpu, Cuda):
        monkeypatch.setattr(kind, "apply", fail)
        monkeypatch.setattr(kind, "advance", fail)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_back_end_that_is_not_there_is_refused(call):
    with pytest.raises(jaxcb.InputError, match="unknown backend 'gpu'"):
        call(Soft(), backend="gpu")
    with jax.default_device("cpu"), pytest.raises(jaxcb.InputError, match="needs a CUDA card"):
        call(Soft(), backend="cuda")


@pytest.mark.parametrize("name", ["rollout", "expected_regret", "train"])
def test_a_back_end_that_cannot_play_is_refused_with_the_cause(name):
    with pytest.raises(jaxcb.InputError, match=r"'cuda-emulated' cannot play.*fft.*test_named\.py"):
        CALLS[name](Spectral(), backend="cuda-emulated")


@pytest.mark.parametrize(
    "backend", ["cpu", *(pytest.param(each, marks=slow) for each in ("scan", "cuda-emulated"))]
)
def test_the_runs_are_those_that_simulate_plays_on_that_back_end(backend):
    options = {"horizon": 40, "backend": backend}
    batch = jaxcb.simulate(users.Optimist(), ENV, runs=8, seed=5, **options)
    half = jaxcb.rollout(users.Optimist(), ENV, run=3, seed=5, rounds=15, **options)
    whole = jaxcb.rollout(users.Optimist(), ENV, run=3, seed=5, resume=half, **options)
    np.testing.assert_array_equal(whole.action_counts, batch.action_counts[3])
    mean = jaxcb.expected_regret(users.Optimist(), ENV, runs=8, key=5, **options)
    assert (mean.shape, mean.dtype) == ((), np.float32)
    np.testing.assert_allclose([whole.regret, mean], [batch.regret[3], batch.mean], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("rollout", "cuda-emulated"),
        ("expected_regret", "cuda-emulated"),
        ("expected_regret", "cpu"),
    ],
)
def test_a_transformation_that_a_back_end_cannot_take_is_refused(name, backend):
    def regret(sharpness):
        found = CALLS[name](Soft(sharpness), backend=backend)
        return getattr(found, "regret", found)

    for transformed in (jax.grad(regret), jax.jit(regret), jax.jit(lambda _: regret(1.0))):
        with pytest.raises(jaxcb.InputError, match=f"'{backend}' cannot play {name} under jit"):
            transformed(1.0)


@pytest.mark.usefixtures("without_fast_paths")
def test_scan_plays_a_rollout_with_no_fast_path():
    assert CALLS["rollout"](Soft(), backend="scan").action_counts.sum() == 12


@slow
@pytest.mark.usefixtures("without_fast_paths")
def test_scan_maps_a_rollout_and_takes_a_gradient_with_no_fast_path():
    def regret(run):
        return CALLS["rollout"](Soft(), run=run, backend="scan").regret

    mean, slope = jax.value_and_grad(CALLS["expected_regret"])(Soft(), backend="scan")
    np.testing.assert_allclose(jax.vmap(regret)(jnp.arange(8)).mean(), mean, rtol=1e-5)
    assert np.isfinite(slope.sharpness)
    assert slope.sharpness != 0


@slow
@pytest.mark.usefixtures("without_fast_paths")
def test_scan_trains_with_no_fast_path():
    trained = CALLS["train"](Soft(), backend="scan")
    assert (trained.result.backend, trained.initial_result.backend) == ("scan", "scan")
    assert (trained.method, trained.steps) == ("gradient", 1)


@slow
def test_harden_names_its_back_end_to_the_search(monkeypatch):
    def search(*arguments, backend, **options):
        raise LookupError(backend)

    monkeypatch.setattr(_harden, "search", search)
    with pytest.raises(LookupError, match="scan"):
        CALLS["harden"](Soft(), backend="scan")


@slow
def test_training_steps_aside_with_one_warning_or_is_refused(monkeypatch):
    monkeypatch.setattr(choice, "Cpu", Broken)
    call = functools.partial(CALLS["train"], Soft(), method="differences")
    with jax.default_device("cpu"):
        with pytest.warns(jaxcb.BackendWarning, match="xla_metadata") as caught:
            assert call().result.backend == "scan"
        assert len(caught) == 1
        with pytest.raises(jaxcb.InputError, match=r"'cpu' cannot play.*xla_metadata"):
            call(backend="cpu")
