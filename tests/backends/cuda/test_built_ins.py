"""Whole simulations in the kernel: on the host against `cpu` and `scan`, and compiled for cards."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

import jaxcb
from experiments.benchmarks.environments import environment_for
from experiments.machine_code import kernel_writer, listing
from jaxcb._backends.cuda.nvrtc import compile_for
from jaxcb._backends.cuda.placement import Memory
from jaxcb._engine import RunSpec, execute, make_plan
from jaxcb._engine.waves import Player
from jaxcb.environments._naming import MAKERS
from jaxcb.policies._naming import as_policy, built_in_policies
from tests import reference, users

pytestmark = [
    pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning"),
    pytest.mark.usefixtures("on_the_cpu"),
]
slow = pytest.mark.slow

# Their rounds use only + - * / and roots. The rest use each platform's own exp and log.
EXACT = {"ucb", "c-ucb", "hac-ucb", "uniform", "parallel-bandit", "successive-rejects"}
EVERY_OPTION = {"shuffle_actions": True, "batch_size": 3, "trajectories": True, "seed": 5}
EVERY_OPTION |= {"horizon": 300, "runs": 17, "curve_points": 7}


class Interrupted(Exception):
    pass


class Interrupting:
    """Checkpoints that stop the first simulation part of the way, and hand the second its place."""

    saved = None

    def load(self, wave, fresh):
        return self.saved or fresh

    def offer(self, wave, snapshot):
        if self.saved is None:
            self.saved = snapshot._replace(state=jax.device_get(snapshot.state))
            raise Interrupted


def resumed(policy, env, monkeypatch, horizon, shuffle_actions, batch_size, **options):
    def in_short_calls(player, *_):
        player._pace.rounds = 50

    monkeypatch.setattr(Player, "_resize_calls", in_short_calls)
    monkeypatch.setattr("jaxcb._engine.waves._FIRST_CALL_BYTES", 1)
    plan = make_plan(
        policy,
        env,
        RunSpec(horizon, shuffle_actions=shuffle_actions, batch_size=batch_size),
        backend="cuda-emulated",
        devices=jax.devices("cpu")[:1],
        **options,
    )
    with pytest.raises(Interrupted):
        execute(plan, checkpoints=(checkpoints := Interrupting()))
    assert 0 < checkpoints.saved.t < plan.horizon
    return execute(plan, checkpoints=checkpoints)


def stack_of(name):
    """Two of the policy, which differ if it has one of the usual numbers to set."""
    policy = as_policy(name)
    fields = {f.name for f in dataclasses.fields(policy) if "float" in str(f.type)}
    if "tsallis" in name:
        # At a small c it is chaotic, so that any rounding changes every run.
        return policy.replace(c=np.array([0.7, 1.0]))
    for field in ("delta", "eta", "budget", "c", "level", "prior", "scale"):
        if field in fields and (field != "scale" or not hasattr(policy, "posterior")):
            return policy.replace(**{field: np.array([0.02, 0.3])})
    return policy


def share_alike(found, expected):
    """The share of the runs that took the same actions and ended with the same regret."""
    is_same = (found.action_counts == expected.action_counts).all(-1)
    is_same &= np.isclose(found.curve, expected.curve, rtol=1e-5).all(-1)
    if found.trajectories is not None:
        for name in ("actions", "contexts"):
            both = (getattr(result.trajectories, name) for result in (found, expected))
            played = np.isclose(*both, rtol=0, atol=1e-4)
            is_same &= played.reshape(*is_same.shape, -1).all(-1)
    return is_same.mean()


def assert_identical(found, expected):
    for name in ("curve", "action_counts", "recommended", "diagnostics", "trajectories"):
        jax.tree.map(np.testing.assert_array_equal, getattr(found, name), getattr(expected, name))


def on_both(policy, env, **options):
    return [
        jaxcb.simulate(policy, env, backend=name, **options) for name in ("cuda-emulated", "cpu")
    ]


@slow
@pytest.mark.parametrize("name", built_in_policies())
def test_every_policy_with_every_option_and_a_resume(name, monkeypatch):
    policy, env = stack_of(name), environment_for(name, small=True)
    found = resumed(policy, env, monkeypatch, **EVERY_OPTION)
    monkeypatch.undo()
    assert found.backend == "cuda-emulated"
    on_cpu, in_scan = (
        jaxcb.simulate(policy, env, backend=backend, block_size=64, **EVERY_OPTION)
        for backend in ("cpu", "scan")
    )
    if name in EXACT:
        assert_identical(found, on_cpu)
    # A last bit can tip a near-tie, and a run then goes its own way.
    assert share_alike(found, on_cpu) >= 0.85
    assert share_alike(found, in_scan) >= min(0.85, share_alike(on_cpu, in_scan) - 0.1)
    assert share_alike(found, in_scan) >= 0.5


@slow
@pytest.mark.parametrize("name", built_in_policies())
def test_every_policy_compiles_for_cards(name):
    source = kernel_writer(name, environment_for(name))().source
    for architecture in ("sm_80", "sm_90"):
        assert compile_for(architecture, source).startswith(b"\x7fELF")


@pytest.mark.parametrize("name", ["ucb", "c-ucb"])
def test_the_papers_policies_take_few_instructions_and_spill_nothing(name):
    source = kernel_writer(name, jaxcb.make_environment("paper-worst-case"))().source
    found = listing(compile_for("sm_90", source))
    # The hash alone takes 70, and each of the 20 actions a few more.
    assert 150 < found.in_round <= 320
    assert found.local_accesses == 0


@slow
def test_every_round_matches_numpy_in_float64():
    env = jaxcb.make_environment("random-non-benign", actions=40, contexts=3)
    with jax.enable_x64(True):
        options = {"horizon": 400, "runs": 70, "trajectories": True, "backend": "cuda-emulated"}
        result = jaxcb.simulate("c-ucb", env, ties="first", **options)
    for run in (0, 69):
        actions = reference.play(reference.CUCB(env.marginals, 400), env, run=run)[0]
        np.testing.assert_array_equal(result.trajectories.actions[run], actions)


@slow
@pytest.mark.parametrize(
    "name",
    [
        *(name for name in MAKERS if not name.startswith(("paper", "random", "hidden"))),
        "paper-worst-case:rewards=beta",
    ],
)
def test_every_kind_of_environment(name):
    env = jaxcb.make_environment(name)
    found, expected = on_both("ucb:scale=1", env, horizon=300, runs=64, trajectories=True)
    assert share_alike(found, expected) >= 0.85
    assert compile_for("sm_80", kernel_writer("ucb:scale=1", env)().source)


@slow
@pytest.mark.parametrize(
    ("policy", "actions", "contexts"),
    [("ucb", 256, 16), ("c-ucb", 1000, 100), ("hac-ucb", 256, 16)],
)
def test_large_tables_are_played_in_loops(policy, actions, contexts):
    env = jaxcb.make_environment("random-non-benign", actions=actions, contexts=contexts)
    assert_identical(*on_both(policy, env, horizon=300, runs=8))
    kernel = kernel_writer(policy, env, runs=8)()
    assert Memory.GLOBAL in kernel.homes.values()
    assert listing(compile_for("sm_90", kernel.source)).in_round < 5000


@slow
def test_a_network_that_is_sampled_node_by_node():
    env = jaxcb.make_environment("parallel", causes=200, rare=8)
    found, expected = on_both("parallel-bandit", env, horizon=100, runs=8, trajectories=True)
    assert found.trajectories.contexts.size == 8 * 100 * 200
    assert_identical(found, expected)
    assert compile_for("sm_80", kernel_writer("parallel-bandit", env, trajectories=True)().source)


@slow
def test_a_users_policy_and_environment():
    env = users.Clicks(np.array([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]]), np.array([0.5, 2.0]))
    assert share_alike(*on_both(users.Optimist(2.0), env, horizon=300, runs=64)) >= 0.85


@slow
def test_a_run_does_not_depend_on_the_batch():
    env = jaxcb.make_environment("paper-worst-case", actions=6)
    play = functools.partial(jaxcb.simulate, env=env, horizon=300, backend="cuda-emulated")
    many = play(users.Optimist(np.array([0.7, 0.3])), runs=100)
    np.testing.assert_array_equal(play(users.Optimist(0.3), runs=[77]).curve[0], many.curve[1, 77])
