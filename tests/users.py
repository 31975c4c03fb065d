"""Policies and environments as users write them, outside the package."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxcb


class Optimist(jaxcb.IndexPolicy):
    """UCB with plain arrays and no help from the library."""

    width: float = 1.0

    def init(self, task):
        return jnp.zeros(task.actions), jnp.zeros(task.actions)

    def index(self, state, task, t, key):
        counts, sums = state
        seen = jnp.maximum(counts, 1)
        return sums / seen + self.width * jnp.sqrt(jnp.log(task.horizon) / seen)

    def update(self, state, task, choice, outcome):
        counts, sums = state
        return counts.at[choice.action].add(1), sums.at[choice.action].add(outcome.reward)


class Scores(jaxcb.IndexPolicy):
    """Always the same index."""

    scores: jax.Array

    def init(self, task):
        return ()

    def index(self, state, task, t, key):
        return self.scores


class Pick(NamedTuple):
    action: jax.Array
    explored: jax.Array


class Awkward(jaxcb.Policy):
    """Sorts, solves and samples in every round, none of which the fast path takes."""

    epsilon: float = 0.2
    warm_up: int = 3

    def init(self, task):
        contexts = task.marginals.shape[1]
        return {"gram": jnp.eye(contexts), "moment": jnp.zeros(contexts), "explored": 0}

    def act(self, state, task, t, key):
        first, second = jax.random.split(key)
        scores = task.marginals @ jnp.linalg.solve(state["gram"], state["moment"])
        explores = (t < self.warm_up) | jax.random.bernoulli(first, self.epsilon)
        anywhere = jax.random.randint(second, (), 0, len(scores))
        return Pick(jnp.where(explores, anywhere, jnp.argsort(-scores)[0]), explores)

    def update(self, state, task, choice, outcome):
        row = task.marginals[choice.action]
        return {
            "gram": state["gram"] + jnp.outer(row, row),
            "moment": state["moment"] + row * outcome.reward,
            "explored": state["explored"] + choice.explored,
        }

    def diagnostics(self, state, task):
        return {"explored": state["explored"]}


class Clicks(jaxcb.Environment):
    """Poisson rewards with no table of means, and a state that counts the rounds."""

    marginals: jax.Array
    rates: jax.Array

    reward_range = (0.0, jnp.inf)

    def action_means(self):
        return self.marginals @ self.rates

    def init(self, key):
        return jnp.int32(0)

    def noise(self, key):
        first, second = jax.random.split(key)
        return jax.random.gumbel(first, self.rates.shape), second

    def step(self, state, action, noise):
        context = jnp.argmax(jnp.log(self.marginals[action]) + noise[0])
        return state + 1, jaxcb.Outcome(context, jax.random.poisson(noise[1], self.rates[context]))
