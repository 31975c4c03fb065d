"""Feedback in batches, against a NumPy learner that really holds its updates back."""

import numpy as np
import pytest

import jaxcb

ENV = jaxcb.TabularEnvironment(
    [[0.7, 0.3], [0.45, 0.55], [0.1, 0.9]], [[0.2, 0.7], [0.5, 0.6], [0.9, 0.4]]
)
HORIZON = 200


def play(**options):
    return jaxcb.simulate(
        "c-ucb", ENV, horizon=HORIZON, runs=8, trajectories=True, ties="first", **options
    )


def buffered_indices(batch_size, contexts, rewards):
    """`[T, A]`, C-UCB's index in each round from the batches that had ended by then."""
    counts, sums = np.zeros((2, 2))
    pending, indices = [], []
    for context, reward in zip(contexts, rewards, strict=True):
        seen = np.maximum(counts, 1)
        bounds = sums / seen + np.sqrt(np.log(HORIZON) / seen)
        indices.append(ENV.marginals @ bounds)
        pending.append((context, reward))
        if len(pending) == batch_size:
            while pending:
                cell, paid = pending.pop()
                counts[cell] += 1
                sums[cell] += paid
    return np.array(indices)


@pytest.mark.parametrize("batch_size", [2, 7, 50, 1000])
def test_each_action_is_the_one_that_the_buffered_learner_takes(batch_size):
    for actions, contexts, rewards in zip(*play(batch_size=batch_size).trajectories, strict=True):
        indices = buffered_indices(batch_size, contexts, rewards)
        first_best = (indices >= indices.max(1, keepdims=True) - 1e-7).argmax(1)
        np.testing.assert_array_equal(actions, first_best)
        # So a deterministic policy repeats one action through each batch.
        np.testing.assert_array_equal(
            actions, actions[np.arange(HORIZON) // batch_size * batch_size]
        )


def test_a_batch_of_one_is_the_ordinary_result():
    ordinary, batched = play(), play(batch_size=1)
    np.testing.assert_array_equal(ordinary.trajectories, batched.trajectories)
    for run in zip(*batched.trajectories, strict=True):
        indices = buffered_indices(1, *run[1:])
        assert (indices[np.arange(HORIZON), run[0]] >= indices.max(1) - 1e-6).all()


def test_a_live_policy_in_batches_makes_the_simulations_decisions():
    policy = "c-ts"
    run = jaxcb.rollout(policy, ENV, horizon=HORIZON, seed=5, batch_size=20, trajectory=True)
    actions, contexts, rewards = map(np.asarray, run.trajectory)
    live = jaxcb.LivePolicy.for_environment(policy, ENV, horizon=HORIZON, seed=5)
    while live.remaining:
        for ticket in [live.select() for _ in range(20)]:
            assert ticket.action == str(actions[ticket.number])
            live.observe(ticket, contexts[ticket.number], rewards[ticket.number])
    assert len(set(actions[:20])) > 1
    assert live.recommend() == str(run.recommended)
