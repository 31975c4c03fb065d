"""The parallel bandit algorithm, for simple regret with independent binary causes."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.tallies import best_tried, tally_of_size
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import field, is_traced, settle, unchecked_replace

_LEFT_ALONE = -1
_LEAK_TOLERANCE = 1e-4


class _Plan(NamedTuple):
    """Each action's place from the rarest, and m, which is 0 until the observing is over."""

    ranks: Array
    rare: Array


class _State(NamedTuple):
    # Observations by context, and then interventions by action.
    tally: Tally
    observations: Array
    plan: _Plan


class ParallelBandit(Policy):
    """The parallel bandit algorithm: observe, then set the causes whose values were rarely seen.

    The context is the values of N independent binary causes, and the 2N + 1 actions set one cause
    or none. For T/2 rounds it sets none, and estimates each `do(X_i = j)` by conditioning. With
    `m = min{k : #{i : min(q_i, 1 - q_i) < 1/k} <= k}` from the frequencies q, it shares the other
    rounds among the m rarest `(i, j)` and estimates those afresh. It recommends the best estimate.
    It aims at simple regret alone: its cumulative regret is linear.

    A run's diagnostic is `rare_actions`, its m. The defaults fit the environment `parallel`.

    Attributes:
        interventions: `[A, N]`, the value that each action gives each cause, or -1 for none. By
            default `do()`, `do(X1=0)`, `do(X1=1)`, `do(X2=0)` and so on.
        values: `[Z, N]`, each cause's value in each context. By default the context's binary
            digits, with the last cause fastest.

    Reference:
        Lattimore, Lattimore and Reid (2016), Algorithm 1.
    """

    interventions: Any = field(default=None, static=False)
    values: Any = field(default=None, static=False)

    def __post_init__(self) -> None:
        for name, allowed in (("interventions", (_LEFT_ALONE, 0, 1)), ("values", (0, 1))):
            if (given := getattr(self, name)) is None or is_traced(given):
                continue
            table = checks.real_array(name, given)
            if table.ndim != 2 or 0 in table.shape:
                raise InputError(f"{name} must be a table with a column per cause, got {given!r}")
            checks.refuse_where(name, table, ~np.isin(table, allowed), f"be one of {allowed}")
            settle(self, **{name: table.astype(np.int32)})
        if self.interventions is not None and not is_traced(self.interventions):
            expected = _standard_interventions(self.interventions.shape[1])
            if sorted(self.interventions.tolist()) != sorted(expected.tolist()):
                raise InputError(
                    "interventions must have one row that sets no cause, and one that sets each "
                    f"cause alone to each of 0 and 1, got {self.interventions.tolist()}"
                )

    def validate(self, task: Task) -> None:
        causes = task.actions // 2
        if task.actions % 2 == 0 or (self.values is None and task.contexts != 2**causes):
            raise InputError(
                "parallel-bandit cannot run here: it needs N binary causes, with 2N + 1 actions "
                f"and 2^N contexts (or their values), as in the environment parallel; got "
                f"{task.actions} actions and {task.contexts} contexts"
            )
        for name, rows in (("interventions", task.actions), ("values", task.contexts)):
            if (table := getattr(self, name)) is not None and table.shape != (rows, causes):
                raise InputError(f"{name} must have shape {(rows, causes)}, got {table.shape}")
        leaks = (np.asarray(task.marginals) * ~self._agreement(task)).sum(-1) > _LEAK_TOLERANCE
        if leaks.any():
            raise InputError(
                f"parallel-bandit takes action {np.argwhere(leaks)[0, -1]} to set a cause, but its "
                "marginals reach contexts where that cause has the other value: give the "
                "structure as interventions and values"
            )

    def reorder_actions(self, order: Array) -> Self:
        return unchecked_replace(
            self, interventions=jnp.asarray(self._interventions(len(order)))[order]
        )

    def init(self, task: Task) -> _State:
        plan = _Plan(jnp.zeros(task.actions, jnp.int32), jnp.int32(0))
        return _State(tally_of_size(task, task.contexts + task.actions), jnp.int32(0), plan)

    def act(self, state: _State, task: Task, t: Any, key: Array) -> Choice:
        ranks, rare = state.plan
        turn = (jnp.asarray(t, jnp.int32) - _half(task)) % jnp.maximum(rare, 1)
        planned = jnp.argmax(ranks == turn).astype(jnp.int32)
        return Choice(jnp.where(rare > 0, planned, self._null_action(task)))

    def update(self, state: _State, task: Task, choice: Any, outcome: Outcome) -> _State:
        observes = choice.action == self._null_action(task)
        entry = jnp.where(observes, outcome.context, task.contexts + choice.action)
        tally = state.tally.add(entry, outcome)
        observations = state.observations + observes.astype(jnp.int32)
        is_due = observes & (observations == _half(task))
        plan = rarely(is_due, lambda _: self._plan(tally, task), state.plan)
        return _State(tally, observations, plan)

    def recommend(self, state: _State, task: Task) -> Array:
        seen, sums = (self._given(each, task) for each in (state.tally.count, state.tally.total))
        played, means = state.tally.count[task.contexts :], state.tally.mean[task.contexts :]
        conditional = sums / jnp.maximum(seen, 1).astype(sums.dtype)
        return best_tried(seen + played, jnp.where(played > 0, means, conditional))

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return {"rare_actions": state.plan.rare}

    def _interventions(self, actions: int) -> Any:
        if self.interventions is None:
            return _standard_interventions(actions // 2)
        return self.interventions

    def _null_action(self, task: Task) -> Array:
        sets_none = (self._interventions(task.actions) == _LEFT_ALONE).all(1)
        return best_action(sets_none.astype(task.marginals.dtype))

    def _agreement(self, task: Task) -> Any:
        """`[A, Z]`, whether the context has the value that the action sets."""
        values, interventions = self.values, self._interventions(task.actions)[:, None]
        if values is None:
            values = (np.arange(task.contexts)[:, None] >> np.arange(task.actions // 2)[::-1]) & 1
        return ((interventions == _LEFT_ALONE) | (interventions == values)).all(-1)

    def _given(self, column: Array, task: Task) -> Array:
        """`[A]`, a column of the tally summed over the observations that agree with each action."""
        agreeing = jnp.where(self._agreement(task), column[: task.contexts], 0)
        return agreeing.sum(1, dtype=column.dtype)

    def _plan(self, tally: Tally, task: Task) -> _Plan:
        seen = self._given(tally.count, task)
        actions = jnp.arange(task.actions, dtype=jnp.int32)
        seen = jnp.where(actions == self._null_action(task), jnp.iinfo(jnp.int32).max, seen)
        is_tied = (seen == seen[:, None]) & (actions < actions[:, None])
        ranks = ((seen < seen[:, None]) | is_tied).sum(1, dtype=jnp.int32)
        # From k = 2 on, at most one value of a cause has a frequency below 1/k. k = N always holds.
        causes = task.actions // 2
        k = jnp.maximum(actions, 2)
        unbalanced = (seen <= ((_half(task) - 1) // k)[:, None]).sum(1, dtype=jnp.int32)
        return _Plan(ranks, jnp.minimum(jnp.where(unbalanced <= k, k, causes).min(), causes))


def _half(task: Task) -> Array:
    return jnp.maximum(task.horizon // 2, 1)


def _standard_interventions(causes: int) -> np.ndarray:
    table = np.full((2 * causes + 1, causes), _LEFT_ALONE, np.int32)
    for cause in range(causes):
        table[2 * cause + 1 : 2 * cause + 3, cause] = 0, 1
    return table
