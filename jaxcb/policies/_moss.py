"""MOSS: upper confidence bounds that are minimax optimal."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from .._blocks.confidence import require_scale, reward_scale, settle_positive
from .._blocks.index_policy import IndexPolicy
from .._blocks.recommending import best_supported
from .._blocks.tallies import untried_first
from .._blocks.tally import Tally
from .._core.contracts import Task


class MOSS(IndexPolicy):
    """MOSS, by action. Untried actions come first.

    The index is `mean_a + scale * sqrt(max(0, log(T / (A n_a))) / n_a)`.

    Attributes:
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Audibert and Bubeck (2009).
    """

    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        require_scale("moss", task, self.scale)

    def init(self, task: Task) -> Tally:
        return Tally.by_action(task)

    def recommend(self, state: Tally, task: Task) -> Array | None:
        return best_supported(state, task, self.scale)

    def index(self, state: Tally, task: Task, t: Any, key: Any) -> Array:
        scale, dtype = reward_scale(task, self.scale), state.mean.dtype
        share = task.horizon.astype(dtype) / task.actions
        level = jnp.log(share / jnp.maximum(state.count.astype(dtype), 1))
        # The floor keeps the root's gradient finite.
        bonus = scale * jnp.sqrt(jnp.maximum(level, 1e-30)) * state.inverse_root
        return untried_first(state.mean + bonus, state.count, scale)
