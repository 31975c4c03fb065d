"""The policy that draws its action from a soft-max of scores."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.errors import InputError
from .._core.soft import SoftStep
from .categorical import draw_action
from .index_policy import absorb_into_tallies, add_to_tallies
from .indices import NO_ACTION, note_index


class SoftmaxPolicy(Policy):
    """A policy given by `init` and `logits`, which draws its action from their soft-max.

    `expected_regret` can be differentiated in its fields, and so it can be trained. Unless a
    subclass defines `update` and `absorb`, they feed every `Tally` in the state and leave the rest
    of it alone.
    """

    def logits(self, state: Any, task: Task, t: Any) -> Array:
        """`[A]`, each action's log-probability after `t` earlier decisions, up to a constant.

        `-inf` rules an action out. If any are `+inf`, one of those is drawn.
        """
        raise NotImplementedError(f"{type(self).__name__} must define logits(state, task, t)")

    def act(self, state: Any, task: Task, t: Any, key: Array) -> Any:
        logits = jnp.asarray(self.logits(state, task, t), task.dtype)
        if logits.shape != (task.actions,):
            raise InputError(
                f"{type(self).__name__}.logits must return one number per action, shape "
                f"({task.actions},), got {logits.shape}"
            )
        note_index(logits)
        top = jax.lax.stop_gradient(logits.max())
        below = jnp.where(logits == jnp.inf, 0, logits - top)
        weights = jnp.exp(below)
        total = weights.sum()
        action = draw_action(weights / total, key)
        return Choice(jnp.where(jnp.isnan(total), NO_ACTION, action), below - jnp.log(total))

    def soft_play(self, state: Any, task: Task, step: SoftStep) -> Any:
        """Its own probabilities, whatever the temperature."""
        return step.soft_max(self.logits(state, task, step.t), 1.0)

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Any:
        return add_to_tallies(self, state, choice, outcome)

    def absorb(self, state: Any, task: Task, counts: Array, sums: Array) -> Any:
        return absorb_into_tallies(state, counts, sums)
