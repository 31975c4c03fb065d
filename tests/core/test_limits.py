"""A request past a limit is refused by name, before it takes any memory to speak of."""

import tracemalloc

import numpy as np
import pytest

import jaxcb
from jaxcb._core import memory

ENV = jaxcb.make_environment("paper-worst-case")
HALVES = np.full((2, 2), 0.5)


def family(**options):
    return jaxcb.make_environment("random-non-benign", **options)


def play(**options):
    return jaxcb.simulate("ucb", ENV, **{"horizon": 10} | options)


def repeated(*shape):
    return np.broadcast_to(0.5, shape)


@pytest.mark.parametrize(
    ("request_too_much", "message"),
    [
        (lambda: family(actions=100_001), "actions must be at most 100,000"),
        (lambda: family(contexts=10**9), "contexts must be at most 100,000"),
        (lambda: family(actions=10**5, contexts=101), "at most 10,000,000"),
        (lambda: family(instances=10**9), "instances must be at most 5,000,000"),
        (lambda: family(instances=range(10**9)), "instances must be at most 5,000,000"),
        (lambda: family(instances=5_000_000), "5,000,000 instances would need"),
        (lambda: jaxcb.TabularEnvironment(repeated(10**6, 10**4), 0.5), "at most 100,000"),
        (lambda: jaxcb.TabularEnvironment(HALVES, repeated(10**9, 2, 2)), "means, of shape"),
        (
            lambda: jaxcb.TabularEnvironment(repeated(10**5, 1, 2, 2), repeated(10**5, 2, 2)),
            "the batch, of shape",
        ),
        (lambda: jaxcb.TabularEnvironment(HALVES, [[10**400] * 2] * 2), "too large for a float"),
        (lambda: play(horizon=2 * 10**9 + 1), "horizon must be at most 2,000,000,000"),
        (lambda: play(runs=10**9 + 1), "runs must be at most 1,000,000,000"),
        (lambda: play(runs=range(10**9)), "1,000,000,000 runs would need"),
        (lambda: play(instances=range(10**9)), "instances, of shape"),
        (lambda: play(horizon=10**9, trajectories=True), "the run would need 24.0 GB"),
        (lambda: play(block_size=10**9), "a smaller block_size"),
        (lambda: jaxcb.rollout("ucb", ENV, horizon=10**9, trajectory=True), "would need 40.0 GB"),
    ],
)
def test_it_is_refused_in_little_memory(request_too_much, message, monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 4 * 10**9)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            request_too_much()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10**8


def test_a_repeated_label_is_found_among_the_most_actions():
    ones = np.ones((100_000, 1))
    with pytest.raises(ValueError, match="'5' is repeated"):
        jaxcb.TabularEnvironment(ones, ones, action_labels=[*range(99_999), 5])
