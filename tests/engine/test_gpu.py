"""The path that a GPU takes. The tests marked `gpu` need a card; the first runs it on a CPU."""

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb._engine import block
from jaxcb._engine.devices import GPU_UNROLL
from jaxcb._engine.plan import make_plan
from tests import reference

POLICIES = ["ucb", "c-ucb", "hac-ucb:trust_marginals=true", "corral:eta=0.05", "c-ts"]
ENV = jaxcb.make_environment("random-non-benign", actions=40, contexts=3)


def test_the_unrolled_loop_without_the_cpu_kernel_gives_the_same_runs():
    policy, options = "hac-ucb:trust_marginals=true", {"horizon": 503, "runs": 8, "block_size": 8}
    options |= {"curve_points": 7, "devices": jax.devices("cpu")[:1]}
    plan = make_plan(policy, ENV, **options)

    @jax.jit
    def curve(problem, stops):
        setup = block.set_up(problem, shuffles=False)
        first = block.start(setup, keeps_last=False)
        return block.advance(setup, first, 0 * stops[0], stops, False, GPU_UNROLL)[1].regret

    problem = jax.tree.map(lambda leaf: leaf[0], plan.problem_in(plan.layout.lanes(0)))
    with jax.default_device(plan.devices[0]):
        found = curve(problem, plan.checkpoints.astype(np.int32))
    np.testing.assert_array_equal(found.T, jaxcb.simulate(policy, ENV, **options).curve)


@pytest.mark.gpu
@pytest.mark.parametrize("policy", POLICIES)
def test_the_card_agrees_with_the_cpu(policy):
    card, host = (
        jaxcb.simulate(policy, ENV, horizon=2000, runs=512, devices=devices)
        for devices in (None, jax.devices("cpu"))
    )
    difference = jaxcb.paired_difference(card, host)
    assert abs(difference.mean) <= 4 * difference.standard_error + 1e-5 * host.mean


@pytest.mark.gpu
def test_on_the_card_a_run_does_not_depend_on_the_batch():
    many, few = (jaxcb.simulate("corral:eta=0.05", ENV, horizon=2000, runs=n) for n in (4096, 5))
    np.testing.assert_array_equal(many.curve[:5], few.curve)


@pytest.mark.gpu
def test_on_the_card_every_round_matches_numpy_in_float64():
    with jax.enable_x64(True):
        result = jaxcb.simulate("c-ucb", ENV, horizon=700, runs=32, trajectories=True)
    actions = reference.play(reference.CUCB(ENV.marginals, 700), ENV, run=9)[0]
    np.testing.assert_array_equal(result.trajectories.actions[9], actions)
