"""Policies as users write them, some of which cannot be smoothed."""

import signal
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import jaxcb
from jaxcb._core import stopping
from jaxcb.adversary import Space
from jaxcb.causal import Network, Node


class ByAction(jaxcb.IndexPolicy):
    def init(self, task):
        return jaxcb.Tally.by_action(task)


class VarianceAware(jaxcb.IndexPolicy):
    """Divides by its counts and takes a root of mean (1 - mean): both traps for a gradient."""

    weight: float = 1.0

    def init(self, task):
        return {"cells": jaxcb.Tally.by_cell(task)}

    def index(self, state, task, t, key):
        count, total = state["cells"].count.sum(1), state["cells"].total.sum(1)
        mean, level = total / count, jnp.log(t + 2.0) / count
        bonus = jnp.sqrt(mean * (1 - mean) * level) + level
        return jnp.where(count == 0, jnp.inf, mean + self.weight * bonus)


class Noisy(ByAction):
    def index(self, state, task, t, key):
        return state.mean + jax.random.normal(key, (task.actions,)) * state.inverse_root


class Voting(ByAction):
    def index(self, state, task, t, key):
        return jax.nn.one_hot(state.mean.argmax(), task.actions)


class Tabulated(ByAction):
    def index(self, state, task, t, key):
        return state.mean + jnp.linspace(1, 0, 100)[state.count]


class Committing(ByAction):
    explore: float = 30.0
    bonus: float = 1.0

    def index(self, state, task, t, key):
        return state.mean + jnp.where(t < self.explore, self.bonus, 0) * state.inverse_root


class Doubling(ByAction):
    """Its update is its own, and the inherited absorb knows nothing of it."""

    def update(self, state, task, choice, outcome):
        return state.add(choice.action, outcome._replace(reward=2 * outcome.reward))

    def index(self, state, task, t, key):
        return state.mean + state.inverse_root


class DoublingBoth(Doubling):
    def absorb(self, state, task, counts, sums):
        return state.absorb(counts, 2 * sums)


class Untallied(jaxcb.IndexPolicy):
    def init(self, task):
        return jnp.zeros(task.actions)

    def update(self, state, task, choice, outcome):
        return state.at[choice.action].add(outcome.reward - 1)

    def index(self, state, task, t, key):
        return state


class Contrary(jaxcb.policies.UCB):
    def act(self, state, task, t, key):
        return jaxcb.Choice(jnp.argmin(self.index(state, task, t, key)))


class Rotating(jaxcb.Policy):
    """Its regret is known exactly: the horizon times the mean gap."""

    def init(self, task):
        return ()

    def act(self, state, task, t, key):
        return jaxcb.Choice(t % task.actions)

    def update(self, state, task, choice, outcome):
        return state


SPACE = Space(4, 2, max_benign_gap=0.3)
SMALL = {"horizon": 500, "iterations": 80, "candidates": 16, "runs": 256}


def interrupt_halfway(done, total):
    if done >= total / 2:
        raise KeyboardInterrupt


def at_step(step, event):
    """A `progress` that makes something happen once so much is done."""
    return lambda done, total: event() if done == step else None


def press_ctrl_c():
    raise KeyboardInterrupt


def terminate():
    assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL, "this would end the tests"
    signal.raise_signal(signal.SIGTERM)


def die():
    """An end that leaves no chance to save."""
    raise MemoryError


def saving_at_every_step():
    return mock.patch.multiple(stopping, _LEAST_SECONDS=0, _MOST_SECONDS=0)


def figure_1d():
    """Figure 1(d) of the paper, with four actions and probabilities that favour none."""
    nodes = [
        Node("A", range(4), [0.25] * 4),
        Node("U", (0, 1), [0.5, 0.5]),
        Node("Z", (0, 1), np.full((4, 2, 2), 0.5), parents=("A", "U")),
        Node("Y", (0, 1), np.full((2, 2, 2), 0.5), parents=("Z", "U")),
    ]
    return Network(nodes, hidden="U", name="figure 1(d)")


FIGURE_1D = {"intervene": "A", "context": "Z", "reward": ("Y", 1), "include_null": False}
