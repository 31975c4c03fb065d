"""A run depends on (seed, instance, run) and on nothing else."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import stats

import jaxcb
from jaxcb.policies import UCB
from tests import users

ENV = jaxcb.make_environment("random-non-benign", actions=9, contexts=3)


def assert_same(first, second, runs=slice(None)):
    np.testing.assert_array_equal(first.curve[..., runs, :], second.curve)
    np.testing.assert_array_equal(first.action_counts[..., runs, :], second.action_counts)
    for name, values in second.diagnostics.items():
        np.testing.assert_array_equal(first.diagnostics[name][runs], values)


@pytest.mark.parametrize("policy", ["hac-ucb:trust_marginals=true", "corral:eta=0.05"])
@pytest.mark.slow
def test_a_run_is_the_same_to_the_bit_in_any_batch_and_alone(policy):
    options = {"horizon": 1500, "seed": 5, "shuffle_actions": True}
    many = jaxcb.simulate(policy, ENV, runs=150, block_size=64, **options)
    assert_same(many, jaxcb.simulate(policy, ENV, runs=11, block_size=8, **options), slice(11))
    few = jaxcb.simulate(policy, ENV, runs=[149, 70], block_size=1, trajectories=True, **options)
    assert_same(many, few, [149, 70])
    alone = jaxcb.rollout(policy, ENV, run=70, trajectory=True, **options)
    assert alone.regret == many.regret[70]
    for ours, theirs in zip(alone.trajectory, few.trajectories, strict=True):
        np.testing.assert_array_equal(ours, theirs[1])


@pytest.mark.parametrize("runs", [3, 64])
def test_a_stack_on_a_batch_equals_its_members_one_by_one(runs):
    deltas = np.array([[0.5, 0.1, 1e-4], [0.2, 0.01, 0.9]])
    family = {"actions": 9, "contexts": 3, "seed": 1}
    batch = jaxcb.make_environment("random-non-benign", instances=4, **family)
    whole = jaxcb.simulate(UCB(delta=deltas), batch, horizon=300, runs=runs, block_size=8)
    assert whole.regret.shape == (2, 3, 4, runs)
    assert whole.policies[1, 1] == "ucb:delta=0.01"
    for place, instance in [((0, 0), 0), ((1, 1), 3), ((0, 2), 2)]:
        env = jaxcb.make_environment("random-non-benign", instances=[instance], **family)
        one = jaxcb.simulate(
            UCB(delta=deltas[place]),
            env,
            horizon=300,
            runs=runs,
            instances=[instance],
            block_size=8,
        )
        np.testing.assert_array_equal(whole.curve[place][instance], one.curve[0])


def test_policies_see_the_same_draws_whether_or_not_they_draw():
    alike = jaxcb.TabularEnvironment([[0.3, 0.7]] * 3, [[0.2, 0.6]] * 3)
    first, second = (
        jaxcb.simulate(policy, alike, horizon=200, trajectories=True).trajectories
        for policy in ("ucb", users.Awkward())
    )
    assert (first.actions != second.actions).any()
    np.testing.assert_array_equal(first.contexts, second.contexts)
    np.testing.assert_array_equal(first.rewards, second.rewards)


def test_seeds_instances_runs_and_rounds_are_independent():
    coins = jaxcb.TabularEnvironment(np.full((6, 1, 2), 0.5), np.full((1, 2), 0.5))
    results = [
        jaxcb.simulate("ucb", coins, horizon=4000, runs=6, seed=seed, trajectories=True)
        for seed in (0, 1, 2**32)
    ]
    flips = np.array([result.trajectories[1:] for result in results]).reshape(-1, 4000)
    shifted = np.concatenate([flips[:, :-1], flips[:, 1:]])
    scores = np.corrcoef(shifted)[np.triu_indices(len(shifted), 1)] * np.sqrt(4000)
    assert np.abs(scores).max() < 5.5
    assert scores.std() == pytest.approx(1, abs=0.02)
    assert abs(flips.mean() - 0.5) < 4 * 0.5 / np.sqrt(flips.size)


def test_a_key_is_a_seed():
    plain, keyed = (jaxcb.rollout("ucb", ENV, horizon=300, seed=s) for s in (7, jax.random.key(7)))
    np.testing.assert_array_equal(plain.action_counts, keyed.action_counts)


def test_shuffling_spreads_ties_evenly_and_reports_in_the_original_order():
    first = jaxcb.simulate("c-ucb", ENV, horizon=1, runs=2000, shuffle_actions=True)
    assert stats.chisquare(first.action_counts.sum(axis=0)).pvalue > 0.001
    benign = jaxcb.TabularEnvironment(np.eye(3)[[0] * 4 + [1] + [2] * 4], [[0.1, 0.9, 0.2]] * 9)
    learnt = jaxcb.simulate("c-ucb", benign, horizon=500, runs=2000, shuffle_actions=True)
    assert (learnt.recommended == 4).all()
    np.testing.assert_allclose(learnt.regret, learnt.action_counts @ learnt.gaps, rtol=1e-6)


@pytest.mark.slow
def test_several_devices_give_the_numbers_of_one():
    script = """
import jax, jaxcb, numpy as np
assert len(jax.local_devices()) == 3
env = jaxcb.make_environment("random-non-benign", actions=9, contexts=3, instances=5)
one, three = (
    jaxcb.simulate("corral:eta=0.05", env, horizon=400, runs=77, devices=devices)
    for devices in (jax.local_devices()[1:2], None)
)
assert np.array_equal(one.curve, three.curve) and len(np.unique(one.regret)) > 300
assert np.array_equal(*(each.diagnostics["base_probabilities"] for each in (one, three)))
"""
    settings = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], check=True, env=settings)
