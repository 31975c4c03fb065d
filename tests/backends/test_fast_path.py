"""Every built-in takes the CPU's fast path. Off it, the same runs take ten times as long."""

import warnings

import jax
import numpy as np
import pytest

import jaxcb
from experiments.benchmarks.environments import environment_for
from jaxcb._backends.cpu import rules
from jaxcb._engine import RunSpec, block, make_plan
from jaxcb.policies._naming import built_in_policies
from tests import users

pytestmark = pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")


class Sorter(users.Optimist):
    def index(self, state, task, t, key):
        return super().index(state, task, t, key).sort()


def path_of(policy, monkeypatch):
    """Whether the loop is one kernel, and the operations in it that have no rule."""
    env = environment_for(str(policy), small=policy == "parallel-bandit")
    plan = make_plan(
        policy, env, RunSpec(5000), runs=128, block_size=64, devices=jax.devices("cpu")
    )
    backend, traced = plan.backend, plan.traced
    problem = jax.tree.map(lambda leaf: leaf[0], plan.problem_in(plan.layout.lanes(0)))
    strays, by_vmap = set(), rules._by_vmap

    def noting(target, equation, values):
        if target.fused and rules.width_of(values) > 1:
            strays.add(equation.primitive.name)
        return by_vmap(target, equation, values)

    def play(problem, stops):
        draws = block.draw(
            backend, plan.problem.ordered, problem.seed, problem.instance, problem.run
        )
        setup, state = block.start(backend, traced, [*jax.tree.leaves(problem), *draws], stops[0])
        return backend.advance(traced.loop, setup, state, stops[0], stops)

    monkeypatch.setattr(rules, "_by_vmap", noting)
    text = jax.jit(play).lower(problem, np.int32([0, 9])).as_text()
    return "xla_cpu_small_call" in text, strays


@pytest.mark.parametrize("name", built_in_policies())
def test_a_built_in_is_one_kernel_and_has_a_rule_for_every_operation(name, monkeypatch):
    is_one_kernel, strays = path_of(name, monkeypatch)
    assert is_one_kernel
    once_a_phase = {"gather"} if name == "phased-elimination" else set()
    assert strays <= {"random_wrap", "random_unwrap", *once_a_phase}


def test_a_policy_off_the_path_is_noticed(monkeypatch):
    is_one_kernel, strays = path_of(Sorter(), monkeypatch)
    assert not is_one_kernel
    assert "sort" in strays


def steps_of_the_runtime(policy, folder):
    """How many operations XLA starts one by one in 500 rounds, by its own profiler."""
    env, devices = jaxcb.make_environment("paper-worst-case"), jax.devices("cpu")[:1]
    options = {"horizon": 500, "runs": 64, "block_size": 64, "curve_points": 1, "devices": devices}
    # Drawing a run's order of the actions takes steps of its own.
    options["ties"] = "first"
    jaxcb.simulate(policy, env, **options)
    with jax.profiler.trace(folder):
        jaxcb.simulate(policy, env, **options)
    (path,) = folder.rglob("*.xplane.pb")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        planes = jax.profiler.ProfileData.from_file(str(path)).planes
        events = (event for plane in planes for line in plane.lines for event in line.events)
        return sum("hlo_op" in dict(event.stats) for event in events)


def test_xla_does_make_one_kernel_of_the_loop(tmp_path):
    assert 0 < steps_of_the_runtime("ucb", tmp_path / "heeded") < 500
    # A sort cannot be in a kernel, so this shows that the count can tell.
    assert steps_of_the_runtime(Sorter(), tmp_path / "apart") > 500


@pytest.mark.slow
def test_a_large_constant_does_not_abort_the_compiler():
    """Ten causes make a constant table of 21 kB."""
    env, options = jaxcb.make_environment("parallel", causes=10), {"horizon": 50, "runs": 128}
    fast, plain = (
        jaxcb.simulate("parallel-bandit", env, backend=each, **options) for each in ("cpu", "scan")
    )
    np.testing.assert_array_equal(fast.action_counts, plain.action_counts)
