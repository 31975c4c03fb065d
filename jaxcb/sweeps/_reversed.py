"""Showing a policy the actions last to first, which changes who wins with `ties="first"`."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.cells import count_one
from .._blocks.indices import best_action
from .._core.contracts import Outcome, Policy, Task
from .._core.pytree import unchecked_replace
from .._core.task import with_no_table
from ..policies._naming import class_name


class _Choice(NamedTuple):
    action: Any
    shown: Any


class _State(NamedTuple):
    shown: Any
    # A tie for the action played most must also go by the order shown.
    counts: Array


class Reversed(Policy):
    """`policy` with the order of the actions reversed. Choices are in the original order."""

    policy: Any

    def validate(self, task: Task) -> None:
        self.policy.validate(self._named(task))

    def precompute_by_action(self, task: Task) -> Any:
        return self.policy.precompute_by_action(self._named(task))

    def reorder_actions(self, order: Array) -> Self:
        return unchecked_replace(self, policy=self.policy.reorder_actions(order))

    def init(self, task: Task) -> _State:
        policy, shown = self._shown(task)
        return _State(policy.init(shown), jnp.zeros(task.actions, jnp.int32))

    def init_at_random(self, task: Task, key: Array) -> _State:
        policy, shown = self._shown(task)
        return _State(policy.init_at_random(shown, key), jnp.zeros(task.actions, jnp.int32))

    def act(self, state: _State, task: Task, t: Any, key: Array) -> _Choice:
        policy, shown = self._shown(task)
        choice = policy.act(state.shown, shown, t, key)
        return _Choice(task.actions - 1 - choice.action, choice)

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        policy, shown = self._shown(task)
        counts = count_one(state.counts, task.actions - 1 - choice.action)
        return _State(policy.update(state.shown, shown, choice.shown, outcome), counts)

    def should_stop(self, state: _State, task: Task, t: Any) -> Array | bool | None:
        policy, shown = self._shown(task)
        return policy.should_stop(state.shown, shown, t)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        policy, shown = self._shown(task)
        return policy.diagnostics(state.shown, shown)

    def recommend(self, state: _State, task: Task) -> Array:
        policy, shown = self._shown(task)
        action = policy.recommend(state.shown, shown)
        return task.actions - 1 - (best_action(state.counts, shown) if action is None else action)

    def _shown(self, task: Task) -> tuple[Any, Task]:
        order = np.arange(task.actions, dtype=np.int32)[::-1]
        return self.policy.reorder_actions(order), self._named(task).reorder_actions(order)

    def _named(self, task: Task) -> Task:
        """The task, with the policy in this one's place if it is refused for lack of a table."""
        if task.has_table:
            return task
        return with_no_table(task, asker=class_name(type(self.policy)))
