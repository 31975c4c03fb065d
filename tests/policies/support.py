"""What the tests of the policies share."""

import collections
import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxcb

Recorded = collections.namedtuple("Recorded", "action t words")
MARGINALS = np.array(
    [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.1, 0.7], [0.3, 0.4, 0.3], [0.5, 0.1, 0.4]]
)
BENIGN = jaxcb.TabularEnvironment(MARGINALS, np.tile([0.15, 0.9, 0.45], (5, 1)))
CONFOUNDED = BENIGN.replace(means=np.random.default_rng(3).uniform(0.05, 0.95, (5, 3)))


def play(policy, env=CONFOUNDED, horizon=400, **options):
    """Eight runs in one block, so that tests of one policy share a compilation."""
    options = {"ties": "first"} | options
    return jaxcb.simulate(
        policy, env, horizon=horizon, runs=8, block_size=8, trajectories=True, **options
    )


def history(result, run=0):
    """A run's (action, context, reward) in each round."""
    actions, contexts, rewards = (each[run] for each in result.trajectories)
    return list(zip(actions.tolist(), contexts.tolist(), rewards.tolist(), strict=True))


class KeyRecorder(jaxcb.Policy):
    def init(self, task):
        return jnp.zeros((400, 2), jnp.uint32)

    def act(self, state, task, t, key):
        return Recorded(0, t, jax.random.key_data(key))

    def update(self, state, task, choice, outcome):
        return state.at[choice.t].set(choice.words)

    def diagnostics(self, state, task):
        return {"words": state}


@functools.cache
def policy_keys():
    """The key that any policy is given in each round of `play`'s first run."""
    return jax.random.wrap_key_data(play(KeyRecorder()).diagnostics["words"][0])


def with_policy_keys(function):
    return jax.jit(jax.vmap(function))(policy_keys())


def assert_greatest(action, index, tolerance=2e-5):
    assert index[action] >= index.max() - tolerance, (action, index)


class Sums:
    """Counts and reward sums, as plainly as possible."""

    def __init__(self, size):
        self.count, self.total = np.zeros(size), np.zeros(size)

    def add(self, cell, reward):
        self.count[cell] += 1
        self.total[cell] += reward

    @property
    def mean(self):
        return self.total / np.maximum(self.count, 1)
