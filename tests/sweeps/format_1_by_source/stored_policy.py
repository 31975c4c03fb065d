"""The folder beside this file was made from it by commit 55cf103."""

import jax
import jax.numpy as jnp

import jaxcb

WIDTH = 0.5


class Optimist(jaxcb.IndexPolicy):
    bonus: float = 1.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + WIDTH * self.bonus * state.inverse_root


class Coins(jaxcb.Environment):
    marginals: jax.Array

    def action_means(self):
        return jnp.array([0.3, 0.6])

    def noise(self, key):
        return jax.random.uniform(key)

    def step(self, state, action, noise):
        return state, jaxcb.Outcome(0, (noise < self.action_means()[action]) * 1.0)
