"""The parallel bandit algorithm, for simple regret with independent binary causes."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.cells import read_cell, write_cells
from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.tallies import best_tried, tally_of_size
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import field, is_traced, settle, unchecked_replace
from ._binary_causes import LEFT_ALONE, Ones, by_slot, is_standard, slots_of, with_observation

_LEAK_TOLERANCE = 1e-4
_NEVER = 2**31 - 1


class _Plan(NamedTuple):
    """The m rarest actions, and m, which is 0 until the observing is over.

    With a table, `ranks` is each action's place among them. Otherwise it lists them, so that a
    round need not search. Saved live states hold these fields' names.
    """

    ranks: Array
    rare: Array


class _State(NamedTuple):
    # Observations, by context if there is a table, and then interventions by action.
    tally: Tally
    observations: Array
    plan: _Plan
    ones: Ones | None = None


class ParallelBandit(Policy):
    """The parallel bandit algorithm: observe, then set the causes whose values were rarely seen.

    The context is the values of N independent binary causes, and the 2N + 1 actions set one cause
    or none. For T/2 rounds it sets none, and estimates each `do(X_i = j)` by conditioning. With
    `m = min{k : #{i : min(q_i, 1 - q_i) < 1/k} <= k}` from the frequencies q, it shares the other
    rounds among the m rarest `(i, j)` and estimates those afresh. It recommends the best estimate.
    It aims at simple regret alone: its cumulative regret is linear.

    A run's diagnostic is `rare_actions`, its m. The defaults fit the environment `parallel`. With
    no table the context must be the `[N]` causes, and a round's cost is linear in N.

    Attributes:
        interventions: `[A, N]`, the value that each action gives each cause, or -1 for none. By
            default `do()`, `do(X1=0)`, `do(X1=1)`, `do(X2=0)` and so on, or with no table those
            that the task tells.
        values: `[Z, N]`, each cause's value in each context. By default the context's binary
            digits, with the last cause fastest.

    Reference:
        Lattimore, Lattimore and Reid (2016), Algorithm 1.
    """

    only_explores: ClassVar[bool] = True
    _plays_any_table: ClassVar[bool] = False

    interventions: Any = field(default=None, static=False)
    values: Any = field(default=None, static=False)

    def __post_init__(self) -> None:
        for name, allowed in (("interventions", (LEFT_ALONE, 0, 1)), ("values", (0, 1))):
            if (given := getattr(self, name)) is None or is_traced(given):
                continue
            table = checks.real_array(name, given)
            if table.ndim != 2 or 0 in table.shape:
                raise InputError(f"{name} must be a table with a column per cause, got {given!r}")
            checks.refuse_where(name, table, ~np.isin(table, allowed), f"be one of {allowed}")
            settle(self, **{name: table.astype(np.int32)})
        given = self.interventions
        if given is not None and not is_traced(given) and not is_standard(given):
            raise InputError(
                "interventions must have one row that sets no cause, and one that sets each "
                f"cause alone to each of 0 and 1, got {given.tolist()}"
            )

    def validate(self, task: Task) -> None:
        causes = task.actions // 2
        if not task.has_table:
            self._validate_told_structure(task)
        elif task.actions % 2 == 0 or (self.values is None and task.contexts != 2**causes):
            raise InputError(
                "parallel-bandit cannot run here: it needs N binary causes, with 2N + 1 actions "
                f"and 2^N contexts (or their values), as in the environment parallel; got "
                f"{task.actions} actions and {task.contexts} contexts"
            )
        for name in ("interventions", "values"):
            if (table := getattr(self, name)) is not None:
                shape = (task.actions if name == "interventions" else task.contexts, causes)
                if table.shape != shape:
                    raise InputError(f"{name} must have shape {shape}, got {table.shape}")
        if not task.has_table:
            return
        agrees = np.asarray(self._agreement(task))[np.asarray(self._own_slots(task.actions))]
        leaks = (np.asarray(task.marginals) * ~agrees).sum(-1) > _LEAK_TOLERANCE
        if leaks.any():
            raise InputError(
                f"parallel-bandit takes action {np.argwhere(leaks)[0, -1]} to set a cause, but its "
                "marginals reach contexts where that cause has the other value: give the "
                "structure as interventions and values"
            )

    def _validate_told_structure(self, task: Task) -> None:
        told = task.interventions
        if told is None and self.interventions is None:
            raise InputError(
                "parallel-bandit cannot run here: with no marginals it needs each action's "
                "intervention, as its own interventions or those of the environment's told_model"
            )
        if told is not None and not is_standard(np.asarray(told)):
            raise InputError(
                "parallel-bandit cannot run here: it needs N binary causes, with one action that "
                "sets none and one that sets each alone to each of 0 and 1; got "
                f"{task.actions} actions on {told.shape[-1]} nodes"
            )
        if told is not None and self.interventions is not None:
            raise InputError("the environment tells its interventions: leave out parallel-bandit's")

    def reorder_actions(self, order: Array) -> Self:
        # Slots in place of rows, which would be a whole table for each run.
        return unchecked_replace(
            self, interventions=jnp.asarray(self._own_slots(len(order)))[order]
        )

    def init(self, task: Task) -> _State:
        length = task.actions if task.has_table else task.actions // 2
        plan = _Plan(jnp.zeros(length, jnp.int32), jnp.int32(0))
        tally = tally_of_size(task, _observed_entries(task) + task.actions)
        zeros = jnp.zeros(task.actions // 2, tally.total.dtype)
        ones = None if task.has_table else Ones(zeros.astype(jnp.int32), zeros, zeros)
        return _State(tally, jnp.int32(0), plan, ones)

    def act(self, state: _State, task: Task, t: Any, key: Array) -> Choice:
        order, rare = state.plan
        turn = (jnp.asarray(t, jnp.int32) - _half(task)) % jnp.maximum(rare, 1)
        planned = (
            jnp.argmax(order == turn).astype(jnp.int32)
            if task.has_table
            else read_cell(order, turn)
        )
        return Choice(jnp.where(rare > 0, planned, self._null_action(task)))

    def update(self, state: _State, task: Task, choice: Any, outcome: Outcome) -> _State:
        observes = choice.action == self._null_action(task)
        seen = outcome.context if task.has_table else 0
        entry = jnp.where(observes, seen, _observed_entries(task) + choice.action)
        observations = state.observations + observes.astype(jnp.int32)
        state = state._replace(
            tally=state.tally.add(entry, outcome),
            observations=observations,
            ones=state.ones and with_observation(state.ones, observes, observations, outcome),
        )
        is_due = observes & (observations == _half(task))
        return state._replace(plan=rarely(is_due, lambda _: self._plan(state, task), state.plan))

    def recommend(self, state: _State, task: Task) -> Array:
        seen, sums = (self._given(state, task, column) for column in ("count", "total"))
        played, means = (each[-task.actions :] for each in (state.tally.count, state.tally.mean))
        conditional = sums / jnp.maximum(seen, 1).astype(sums.dtype)
        return best_tried(seen + played, jnp.where(played > 0, means, conditional), task)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return {"rare_actions": state.plan.rare}

    def _own_slots(self, actions: int) -> Any:
        if self.interventions is None:
            return np.arange(actions, dtype=np.int32)
        return self.interventions if self.interventions.ndim == 1 else slots_of(self.interventions)

    def _action_slots(self, task: Task) -> Any:
        if task.has_table or task.model is None or task.model.interventions is None:
            return self._own_slots(task.actions)
        slots = slots_of(task.model.interventions)
        return slots if task.model_order is None else jnp.asarray(slots)[task.model_order]

    def _null_action(self, task: Task) -> Array:
        return best_action((self._action_slots(task) == 0).astype(task.dtype))

    def _agreement(self, task: Task) -> Any:
        """`[slots, Z]`, whether the context has the value that the slot sets."""
        values = self.values
        if values is None:
            values = (np.arange(task.contexts)[:, None] >> np.arange(task.actions // 2)[::-1]) & 1
        return by_slot(np.ones(task.contexts, bool), values.T == 0, values.T == 1)

    def _given(self, state: _State, task: Task, column: str) -> Array:
        """`[A]`, a column of the tally summed over the observations that agree with each action."""
        observed = getattr(state.tally, column)[: _observed_entries(task)]
        if state.ones is None:
            sums = jnp.where(self._agreement(task), observed, 0).sum(1, dtype=observed.dtype)
        else:
            ones = state.ones.observations if column == "count" else sum(state.ones[1:])
            sums = by_slot(observed[0], observed[0] - ones, ones)
        is_in_order = task.has_table and self.interventions is None
        return sums if is_in_order else sums[self._action_slots(task)]

    def _plan(self, state: _State, task: Task) -> _Plan:
        actions, causes = jnp.arange(task.actions, dtype=jnp.int32), task.actions // 2
        seen = self._given(state, task, "count")
        seen = jnp.where(actions == self._null_action(task), _NEVER, seen)
        # From k = 2 on, at most one value of a cause has a frequency below 1/k, and the more k
        # grows the fewer do. So m is one more than the last k that fails, found by bisection.
        failed = jnp.int32(1)
        for power in reversed(range(causes.bit_length())):
            k = failed + (1 << power)
            unbalanced = (seen <= (_half(task) - 1) // k).sum(dtype=jnp.int32)
            failed = jnp.where(unbalanced > k, k, failed)
        rare = jnp.minimum(failed + 1, causes)

        def take_rarest(carry: tuple[Array, _Plan]) -> tuple[Array, _Plan]:
            seen, (order, taken) = carry
            rarest = best_action(-seen, task)
            place, value = (rarest, taken) if task.has_table else (taken, rarest)
            order = write_cells(place, [order], [value])[0]
            return write_cells(rarest, [seen], [jnp.int32(_NEVER)])[0], _Plan(order, taken + 1)

        start = seen, _Plan(jnp.full_like(state.plan.ranks, _NEVER * task.has_table), jnp.int32(0))
        return lax.while_loop(lambda carry: carry[1].rare < rare, take_rarest, start)[1]


def _half(task: Task) -> Array:
    return jnp.maximum(task.horizon // 2, 1)


def _observed_entries(task: Task) -> int:
    return task.contexts if task.has_table else 1
