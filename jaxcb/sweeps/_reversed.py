"""Showing a policy the actions last to first, which changes who wins a tie."""

from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array

from .._core.contracts import Outcome, Policy, Task
from .._core.pytree import unchecked_replace


class _Choice(NamedTuple):
    action: Any
    shown: Any


class Reversed(Policy):
    """`policy` with the order of the actions reversed. Choices are in the original order."""

    policy: Any

    def validate(self, task: Task) -> None:
        self.policy.validate(task)

    def reorder_actions(self, order: Array) -> Self:
        return unchecked_replace(self, policy=self.policy.reorder_actions(order))

    def init(self, task: Task) -> Any:
        policy, shown = self._shown(task)
        return policy.init(shown)

    def act(self, state: Any, task: Task, t: Any, key: Array) -> _Choice:
        policy, shown = self._shown(task)
        choice = policy.act(state, shown, t, key)
        return _Choice(task.actions - 1 - choice.action, choice)

    def update(self, state: Any, task: Task, choice: _Choice, outcome: Outcome) -> Any:
        policy, shown = self._shown(task)
        return policy.update(state, shown, choice.shown, outcome)

    def diagnostics(self, state: Any, task: Task) -> dict[str, Array]:
        policy, shown = self._shown(task)
        return policy.diagnostics(state, shown)

    def recommend(self, state: Any, task: Task) -> Array | None:
        policy, shown = self._shown(task)
        action = policy.recommend(state, shown)
        return None if action is None else task.actions - 1 - action

    def _shown(self, task: Task) -> tuple[Any, Task]:
        order = np.arange(task.actions, dtype=np.int32)[::-1]
        shown = unchecked_replace(task, marginals=task.marginals[::-1])
        return self.policy.reorder_actions(order), shown
