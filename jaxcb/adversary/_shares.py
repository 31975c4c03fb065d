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
# Rows this close count as the same, by degrees, so that the regret stays smooth in them.
_TWIN_DISTANCE = 1e-4
_TWIN_YIELD = 30.0
# Comparing every pair of rows would cost more than the rest beyond this.
_MOST_ACTIONS_PAIRED = 512


def pooling(policy: Any, state: Any) -> str:
    """`"action"` or `"context"` if the policy counts by that alone, and otherwise `"cell"`."""
    if type(policy).absorb is not IndexPolicy.absorb:
        return "cell"
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Tally))
    kinds = {node._by for node in nodes if isinstance(node, Tally)}
    return kinds.pop() if len(kinds) == 1 else "cell"


def reward_width(policy: Any, task: Task) -> Array:
    """The width of the reward range. For unbounded rewards, the policy's `scale`, or else 1."""
    low, high = task.reward_range
    has_scale = policy._field_ranks.get("scale") == 0 and policy.scale is not None
    scale = jnp.where(policy.scale > 0, policy.scale, 1) if has_scale else 1
    return jnp.where(jnp.isfinite(high - low), high - low, scale)


def draw_heirs(policy: Any, task: Task, key: Array | None) -> Array | None:
    """`[A, A]`, where each action's share of HAC-UCB's pooled play goes: to one of its twins.

    Of several actions with the same marginals HAC-UCB plays only the one that it is shown first,
    and its test soon has many observations of that one. Sharing the rounds among them would put
    off the switch. The order is random, or with no key the given one.
    """
    if not isinstance(policy, HACUCB) or task.actions > _MOST_ACTIONS_PAIRED:
        return None
    rows = task.marginals
    order = jnp.arange(task.actions, dtype=rows.dtype)
    if key is not None:
        draws = jax.random.uniform(key, order.shape, order.dtype)
        order = (draws[:, None] > draws).sum(1).astype(rows.dtype)
    likeness = jnp.exp(-((rows[:, None] - rows) ** 2).sum(-1) / _TWIN_DISTANCE**2)
    earlier = jnp.where(order[:, None] > order, likeness, 0).sum(1)
    claims = likeness / (1 + (_TWIN_YIELD * earlier) ** 2)
    return claims / claims.sum(1, keepdims=True)


def soft_play(
    policy: Any,
    by: str,
    state: Any,
    least_margin: Array,
    heirs: Array | None,
    task: Task,
    t: Array,
    rounds: Array,
    temperature: Array,
) -> tuple[Array, Array]:
    """`[A]`, the shares of the `rounds` after `t`, and the least margin of HAC-UCB's test so far.

    The temperature is in units of a confidence width, so that it means the same at every round.
    """
    unit = temperature * reward_width(policy, task) * jnp.sqrt((log_horizon(task) + 0.1) / (t + 1))
    own_unit, pooled_unit = unit * task.actions**0.5, unit * _spread(task.marginals)
    if not isinstance(policy, HACUCB):
        index = policy.index(state, task, t, jax.random.key(0))
        return _soft_max(index, pooled_unit if by == "context" else own_unit), least_margin

    forced = jnp.clip((policy._forced_rounds(task).astype(t.dtype) - t) / (rounds + 1e-9), 0, 1)
    margin = jnp.where(forced < 1, policy._margins(state, task).min() / own_unit, _HUGE)
    least_margin = jnp.minimum(least_margin, margin)
    trust = jax.nn.sigmoid(least_margin)
    pooled, own = policy._indices(state, task)
    trusting = _soft_max(pooled, pooled_unit)
    if heirs is not None:
        trusting = jnp.dot(trusting, heirs, precision="highest")
    chosen = trust * trusting + (1 - trust) * _soft_max(own, own_unit)
    return forced / task.actions + (1 - forced) * chosen, least_margin


def _spread(marginals: Array) -> Array:
    """How far apart the rows are. Pooled indices differ in proportion to it."""
    squares = ((marginals - marginals.mean(0)) ** 2).sum(1)
    return jnp.sqrt(squares.mean() + _LEAST_SPREAD**2)


def _soft_max(index: Array, unit: Array) -> Array:
    index = jnp.asarray(index, unit.dtype)
    finite = jnp.where(jnp.isinf(index), jnp.sign(index) * _HUGE, index)
    return jax.nn.softmax((finite - jax.lax.stop_gradient(finite.max())) / unit)
