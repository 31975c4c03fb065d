"""Choosing a back end, and stepping aside from one that fails."""

import functools
import re

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb._backends import choice, fallback
from jaxcb._backends.cpu.backend import Cpu, Portable
from jaxcb._backends.program import Unsupported, flatten
from tests import users
from tests.sweeps import support

pytestmark = pytest.mark.usefixtures("on_the_cpu")

ENV = jaxcb.make_environment(support.ENVIRONMENT)
OPTIONS = {"horizon": 60, "runs": 16, "block_size": 8, "devices": jax.devices("cpu")[:1]}


class Fails(Cpu):
    def advance(self, *arguments):
        raise jax.errors.JaxRuntimeError("INTERNAL: no such fusion\nand a long dump")


class LacksARule(Cpu):
    def advance(self, loop, *arguments):
        raise Unsupported(next(op for op in flatten(loop.round).operations if op.name == "sqrt"))


class Sound(Portable):
    needs_trial = True


class MixesUpLanes(Sound):
    def advance(self, *arguments):
        state, readings = super().advance(*arguments)
        return [leaf.at[..., -1].set(leaf[..., 0]) for leaf in state], readings


class CannotLaunch(Fails):
    needs_trial = True


@functools.cache
def by_scan():
    return jaxcb.simulate(users.Optimist(), ENV, backend="scan", **OPTIONS)


def test_scan_and_the_cpu_play_the_same_runs_and_say_who_played():
    fast = jaxcb.simulate(users.Optimist(), ENV, **OPTIONS)
    assert (fast.backend, by_scan().backend) == ("cpu", "scan")
    np.testing.assert_array_equal(fast.action_counts, by_scan().action_counts)
    np.testing.assert_allclose(fast.curve, by_scan().curve, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Fails, r"failed to compile or start \(JaxRuntimeError: INTERNAL: no such fusion\)"),
        (LacksARule, r"no rule for sqrt, at .*users\.py:\d+"),
        (MixesUpLanes, "trial rounds on cpu differ"),
        (CannotLaunch, "no such fusion"),
    ],
)
def test_a_back_end_that_fails_gives_way_with_one_warning_or_is_refused(kind, reason, monkeypatch):
    monkeypatch.setattr(choice, "Cpu", kind)
    with pytest.warns(jaxcb.BackendWarning) as caught:
        results = [jaxcb.simulate(users.Optimist(), ENV, **OPTIONS) for _ in range(2)]
    (warning,) = caught
    assert re.search(reason, str(warning.message))
    for result in results:
        assert result.backend == "scan"
        np.testing.assert_array_equal(result.curve, by_scan().curve)
    with pytest.raises(jaxcb.InputError, match=f"'cpu' cannot play.*{reason}"):
        jaxcb.simulate(users.Optimist(), ENV, backend="cpu", **OPTIONS)


def test_a_sound_back_end_passes_its_trial():
    sound = Sound(tuple(OPTIONS["devices"]))
    assert fallback.first_that_plays([sound], lambda _: "played") == (sound, "played")


def test_a_rollout_steps_aside_too(monkeypatch):
    monkeypatch.setattr(choice, "Cpu", Fails)
    with jax.default_device(OPTIONS["devices"][0]), pytest.warns(jaxcb.BackendWarning):
        run = jaxcb.rollout(users.Optimist(), ENV, horizon=60, run=3)
    np.testing.assert_array_equal(run.action_counts, by_scan().action_counts[3])


@pytest.mark.parametrize(
    ("name", "message"),
    [("gpu", "unknown backend 'gpu'.*cuda"), (None, "unknown backend"), ("cuda", "needs a CUDA")],
)
def test_a_back_end_that_is_not_there_is_refused(name, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate("ucb", ENV, backend=name, **OPTIONS)


def test_a_spec_and_a_flag_choose_a_sweeps_back_end(tmp_path, cli):
    spec = support.spec(policies=[users.Optimist()], seed=0, curve_points=60, backend="scan")
    results, _ = support.play(spec, tmp_path / "out")
    assert [each["backend"] for each in results.manifest["played_on"]] == ["scan"]
    np.testing.assert_array_equal(results.runs()["regret"], by_scan().regret)
    with pytest.warns(RuntimeWarning, match="has runs from .* with backend scan"):
        support.play(spec | {"runs": 24}, tmp_path / "out", backend="cpu")
    with pytest.raises(jaxcb.InputError, match="unknown backend 'fast'"):
        sweeps.dry_run(spec | {"backend": "fast"})
    for command in (
        ["sweep", support.write_spec(tmp_path)],
        ["run", "paper-benign"],
        ["reproduce"],
    ):
        code, _, errors = cli(*command, "--backend", "fast", "--out", tmp_path / "flag")
        assert code != 0
        assert "unknown backend 'fast'" in errors


@pytest.mark.parametrize(
    "setting",
    [
        jax.disable_jit,
        lambda: jax.transfer_guard_host_to_device("disallow"),
        lambda: jax.set_mesh(jax.make_mesh((1,), ("mine",), devices=OPTIONS["devices"])),
    ],
)
def test_a_callers_settings_for_its_own_code_do_no_harm(setting):
    with setting():
        result = jaxcb.simulate(users.Optimist(), ENV, **OPTIONS)
    assert result.backend == "cpu"
    np.testing.assert_array_equal(result.action_counts, by_scan().action_counts)
