"""The Beta posterior of a mean reward, from a uniform prior."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from .._core.contracts import Task
from .cells import read_cell, write_cells
from .confidence import to_unit_range
from .sampling import draw_beta
from .threefry import uniform_pair


class CoinChoice(NamedTuple):
    """A decision, and the uniform with which its reward will be made a success or a failure."""

    action: Array
    coin: Array


def toss(key: Array) -> Array:
    """The `coin` of a choice. It takes uniform pair 0."""
    return uniform_pair(key)[0]


def is_success(task: Task, reward: Any, coin: Array) -> Array:
    """A Bernoulli trial whose chance is the reward, mapped to [0, 1]."""
    return coin < to_unit_range(task, reward)


class BetaCounts(NamedTuple):
    """Successes and failures: int32, or floats once fractional counts have been absorbed.

    They are kept apart because a few failures among 10^9 trials vanish in a float32 difference.
    """

    successes: Array
    failures: Array

    @classmethod
    def empty(cls, size: int) -> "BetaCounts":
        return cls(jnp.zeros(size, jnp.int32), jnp.zeros(size, jnp.int32))

    def add(self, cell: Any, success: Array) -> "BetaCounts":
        """The counts after one trial."""
        values = [
            read_cell(table, cell) + happened.astype(table.dtype)
            for table, happened in zip(self, (success, ~success), strict=True)
        ]
        return BetaCounts(*write_cells(cell, list(self), values))

    def absorb(self, task: Task, counts: Array, sums: Array) -> "BetaCounts":
        """The counts after fractional `counts` and reward `sums`, one of each per cell."""
        low, high = task.reward_range
        gained = (sums - low * counts) / (high - low)
        return BetaCounts(
            self.successes.astype(gained.dtype) + gained,
            self.failures.astype(gained.dtype) + (counts - gained),
        )

    def shapes(self, task: Task) -> tuple[Array, Array]:
        """The posterior's two parameters."""
        dtype = task.dtype
        return self.successes.astype(dtype) + 1, self.failures.astype(dtype) + 1

    def draw(self, task: Task, key: Array, first: int = 0) -> Array:
        """A draw in [0, 1] for each cell, from the normal pairs numbered from `first`."""
        return draw_beta(key, *self.shapes(task), first)


def from_unit_range(task: Task, value: Array) -> Array:
    low, high = task.reward_range
    return low + (high - low) * value
