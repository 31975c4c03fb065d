"""Successive rejects, for simple regret with a fixed budget."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .._blocks.cells import read_cell, write_cells
from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.sampling import uniforms
from .._blocks.tallies import best_tried
from .._blocks.tally import Tally
from .._blocks.threefry import as_key, key_words
from .._core.contracts import Outcome, Policy, Task


class _Field(NamedTuple):
    """The actions that are left, which are the first `size` of `turns`.

    Attributes:
        quota: The plays that each must have before the next is rejected.
        missing: The plays that they still lack.
    """

    is_left: Array
    turns: Array
    size: Array
    quota: Array
    missing: Array


class _State(NamedTuple):
    tally: Tally
    field: _Field


class _Choice(NamedTuple):
    action: Array
    # The words of a key, with which `update` breaks ties.
    ties: Array


class SuccessiveRejects(Policy):
    """Successive rejects: plays the actions in turn, and drops the worst after each phase.

    With `L = 1/2 + sum_{i=2}^A 1/i`, a phase with k actions left ends when each has had
    `ceil((T - A) / (L k))` plays, and at least one. Rounds that remain go to the survivor, which is
    recommended. It ignores the context, and aims at simple regret alone.

    Ties for the worst are broken at random, since after a few plays most actions tie.

    Reference:
        Audibert, Bubeck and Munos (2010).
    """

    only_explores: ClassVar[bool] = True

    def init(self, task: Task) -> _State:
        tally, turns = Tally.by_action(task), jnp.arange(task.actions, dtype=jnp.int32)
        turns = turns if task.tie_order is None else task.tie_order
        return _State(tally, _phase(turns >= 0, turns, jnp.int32(task.actions), tally, task))

    def act(self, state: _State, task: Task, t: Any, key: Array) -> _Choice:
        turn = jnp.asarray(t, jnp.int32) % state.field.size
        return _Choice(read_cell(state.field.turns, turn), key_words(key))

    def update(self, state: _State, task: Task, choice: Any, outcome: Outcome) -> _State:
        field, tally = state.field, state.tally.add(choice.action, outcome)
        was_lacking = read_cell(tally.count, choice.action) <= field.quota
        counts = read_cell(field.is_left, choice.action) & was_lacking
        field = field._replace(missing=field.missing - counts.astype(jnp.int32))
        if task.retired is not None:
            field = _phase(field.is_left, field.turns, field.size, tally, task)
        return _State(
            tally, rarely(_is_over(field), lambda f: _cull(f, tally, task, choice), field)
        )

    def recommend(self, state: _State, task: Task) -> Array:
        count = jnp.where(state.field.is_left, state.tally.count, 0)
        return best_tried(count, state.tally.mean, task)


def _is_over(field: _Field) -> Array:
    return (field.missing == 0) & (field.size > 1)


def _phase(is_left: Array, turns: Array, size: Array, tally: Tally, task: Task) -> _Field:
    share = 1 / (0.5 + sum(1 / i for i in range(2, max(task.actions, 2) + 1)))
    budget = jnp.ceil((task.horizon - task.actions).astype(tally.mean.dtype) * share)
    quota = jnp.maximum((budget.astype(jnp.int32) + size - 1) // size, 1)
    is_awaited = is_left if task.retired is None else is_left & ~task.retired
    lacking = jnp.where(is_awaited, jnp.maximum(quota - tally.count, 0), 0)
    return _Field(is_left, turns, size, quota, lacking.sum(dtype=jnp.int32))


def _cull(field: _Field, tally: Tally, task: Task, choice: Any) -> _Field:
    """End this phase, and those after it that call for no further play."""
    luck = uniforms(as_key(choice.ties[0], choice.ties[1]), task.actions)

    def reject(field: _Field) -> _Field:
        means = jnp.where(field.is_left, tally.mean, jnp.inf)
        if task.retired is not None:
            means = jnp.where(field.is_left & task.retired, -jnp.inf, means)
        worst = best_action(jnp.where(means == means.min(), luck, -1))
        last = read_cell(field.turns, field.size - 1)
        turns = jnp.where(field.turns == worst, last, field.turns)
        (is_left,) = write_cells(worst, [field.is_left], [jnp.bool_(False)])
        return _phase(is_left, turns, field.size - 1, tally, task)

    return lax.while_loop(_is_over, reject, field)
