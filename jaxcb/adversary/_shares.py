"""A policy's arg-max, softened into each action's share of a step's rounds."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._blocks.confidence import log_horizon
from .._blocks.index_policy import IndexPolicy
from .._blocks.tally import Tally
from .._core.contracts import Task
from ..policies._hac_ucb import HACUCB

# Large enough to win or lose any soft-max, and small enough to subtract.
_HUGE = 1e9
_LEAST_SPREAD = 1e-3


def pooling(policy: Any, state: Any) -> str:
    """`"action"` or `"context"` if the policy counts by that alone, and otherwise `"cell"`."""
    if type(policy).absorb is not IndexPolicy.absorb:
        return "cell"
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Tally))
    kinds = {node._by for node in nodes if isinstance(node, Tally)}
    return kinds.pop() if len(kinds) == 1 else "cell"


def reward_width(task: Task) -> Array:
    """The width of the reward range, or 1 for unbounded rewards."""
    low, high = task.reward_range
    return jnp.where(jnp.isfinite(high - low), high - low, 1)


def soft_play(
    policy: Any,
    by: str,
    state: Any,
    least_margin: Array,
    task: Task,
    t: Array,
    rounds: Array,
    temperature: Array,
) -> tuple[Array, Array]:
    """`[A]`, the shares of the `rounds` after `t`, and the least margin of HAC-UCB's test so far.

    The temperature is in units of a confidence width, so that it means the same at every round.
    """
    unit = temperature * reward_width(task) * jnp.sqrt((log_horizon(task) + 0.1) / (t + 1))
    own_unit, pooled_unit = unit * task.actions**0.5, unit * _spread(task.marginals)
    if not isinstance(policy, HACUCB):
        index = policy.index(state, task, t, jax.random.key(0))
        return _soft_max(index, pooled_unit if by == "context" else own_unit), least_margin

    forced = jnp.clip((policy._forced_rounds(task).astype(t.dtype) - t) / (rounds + 1e-9), 0, 1)
    margin = jnp.where(forced < 1, policy._margins(state, task).min() / own_unit, _HUGE)
    least_margin = jnp.minimum(least_margin, margin)
    trust = jax.nn.sigmoid(least_margin)
    pooled, own = policy._indices(state, task)
    chosen = trust * _soft_max(pooled, pooled_unit) + (1 - trust) * _soft_max(own, own_unit)
    return forced / task.actions + (1 - forced) * chosen, least_margin


def _spread(marginals: Array) -> Array:
    """How far apart the rows are. Pooled indices differ in proportion to it."""
    squares = ((marginals - marginals.mean(0)) ** 2).sum(1)
    return jnp.sqrt(squares.mean() + _LEAST_SPREAD**2)


def _soft_max(index: Array, unit: Array) -> Array:
    index = jnp.asarray(index, unit.dtype)
    finite = jnp.where(jnp.isinf(index), jnp.sign(index) * _HUGE, index)
    return jax.nn.softmax((finite - jax.lax.stop_gradient(finite.max())) / unit)
