"""Counts and mean rewards, by action, by context or by both."""

from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from .._core.contracts import Outcome, Task
from .._core.pytree import PyTree
from .cells import read_cell, write_cells


class Tally(PyTree):
    """Running counts and reward sums that stay accurate over billions of rounds.

    Start one with `by_action`, `by_context` or `by_cell`. Its arrays are `[A]`, `[Z]` or
    `[A, Z]`.

    Attributes:
        count: Observations: int32, or floats once fractional counts have been absorbed.
        total: The sum of their rewards.
        mean: `total / count`. Where there is no observation it is the least possible reward, or
            0 if there is no least.
        inverse_root: `1 / sqrt(max(1, count))`.
    """

    count: Array
    total: Array
    mean: Array
    inverse_root: Array
    # Kahan's compensation: a plain float32 sum of rewards stops growing at 2^24.
    _excess: Array
    _unseen_mean: Array
    _by: Literal["action", "context", "cell"]

    @classmethod
    def by_action(cls, task: Task) -> "Tally":
        """An empty tally with one entry per action."""
        return cls._empty(task, (task.actions,), "action")

    @classmethod
    def by_context(cls, task: Task) -> "Tally":
        """An empty tally with one entry per context, pooled over actions."""
        return cls._empty(task, (task.contexts,), "context")

    @classmethod
    def by_cell(cls, task: Task) -> "Tally":
        """An empty tally with one entry per action and context."""
        return cls._empty(task, (task.actions, task.contexts), "cell")

    @classmethod
    def _empty(cls, task: Task, shape: tuple[int, ...], by: Any) -> "Tally":
        low = task.reward_range[0]
        unseen = jnp.where(jnp.isfinite(low), low, 0)
        zeros = jnp.zeros(shape, unseen.dtype)
        return cls(jnp.zeros(shape, jnp.int32), zeros, zeros + unseen, zeros + 1, zeros, unseen, by)

    def add(self, action: Any, outcome: Outcome) -> "Tally":
        """The tally after one observation."""
        return self._add(action, outcome, None)

    def _add(self, action: Any, outcome: Outcome, only_if: Array | None) -> "Tally":
        shape, dtype = self.total.shape, self.total.dtype
        if self._by == "cell":
            cell = action * shape[1] + outcome.context
        else:
            cell = action if self._by == "action" else outcome.context
        tables = [
            table.ravel()
            for table in (self.count, self.total, self._excess, self.mean, self.inverse_root)
        ]
        count, before, excess = (read_cell(table, cell) for table in tables[:3])
        increase = jnp.asarray(outcome.reward, dtype) - excess
        count, total = count + 1, before + increase
        size = count.astype(dtype)
        values = [count, total, (total - before) - increase, total / size, jnp.sqrt(1 / size)]
        if only_if is not None:
            pairs = zip(values, tables, strict=True)
            values = [jnp.where(only_if, value, read_cell(table, cell)) for value, table in pairs]
        count, total, excess, mean, inverse_root = (
            table.reshape(shape) for table in write_cells(cell, tables, values)
        )
        return Tally(count, total, mean, inverse_root, excess, self._unseen_mean, self._by)

    def absorb(self, counts: Array, sums: Array) -> "Tally":
        """The tally after fractional `counts` and reward `sums`, each `[A, Z]`.

        One observation is the one-hot case. The result is differentiable in both.
        """
        if self._by != "cell":
            pooled_axis = 1 if self._by == "action" else 0
            counts, sums = counts.sum(pooled_axis), sums.sum(pooled_axis)
        dtype = self.total.dtype
        count = self.count.astype(dtype) + counts.astype(dtype)
        total = self.total + sums.astype(dtype)
        size = jnp.maximum(count, 1)
        mean = (total + (size - count) * self._unseen_mean) / size
        return self.replace(count=count, total=total, mean=mean, inverse_root=jnp.sqrt(1 / size))
