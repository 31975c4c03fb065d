"""What a policy's `absorb` does, found by trying it on made-up observations."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.index_policy import IndexPolicy
from .._core.contracts import Outcome, Policy, Task
from .._core.executables import Jitted
from .._core.pytree import float_type, is_traced, unchecked_replace
from .._engine import Program, program_of

_OBSERVATIONS = 96
_TOLERANCE = 1e-3
# Code that is written for whole counts, or for a whole table, fails in one of these ways.
TRACING_ERRORS = (TypeError, ValueError, IndexError, NotImplementedError)


def pooling(policy: Policy, task: Task) -> str:
    """`"action"` or `"context"` if sums by that alone teach `absorb` the same, or else `"cell"`."""
    policy, task, rng = _made_up(policy, task)
    counts = rng.uniform(1, 9, task.marginals.shape).astype(float_type())
    tables = counts, counts * rng.random(counts.shape, counts.dtype)

    def absorbed(axes: tuple[int, ...]) -> list[np.ndarray]:
        pooled = (table.sum(axes, keepdims=True) for table in tables)
        return jax.tree.leaves(_evaluated(_absorbed, policy, task, *pooled))

    whole = absorbed(())
    for by, axis in (("action", 1), ("context", 0)):
        with contextlib.suppress(*TRACING_ERRORS):
            pairs = zip(whole, absorbed((axis,)), strict=True)
            if all(a.shape == b.shape and np.allclose(a, b, _TOLERANCE, 1e-6) for a, b in pairs):
                return by
    return "cell"


def _evaluated(function: Any, *arguments: Any) -> Any:
    """The result now, even while the caller is being traced."""
    with jax.core.eval_context():
        return jax.device_get(_call(program_of(function, *arguments), *arguments))


@Jitted
def _call(program: Program, *arguments: Any) -> Any:
    return program(*arguments)


def _absorbed(policy: Policy, task: Task, counts: Array, sums: Array) -> Any:
    return policy.absorb(policy.init(task), task, counts, sums)


def _made_up(policy: Policy, task: Task) -> tuple[Policy, Task, np.random.Generator]:
    """A task of the same size, and stand-ins for traced numbers, with which to try a policy."""
    dtype, rng = float_type(), np.random.default_rng(0)
    task = unchecked_replace(
        task,
        marginals=rng.dirichlet(np.ones(task.contexts), task.actions).astype(dtype),
        horizon=np.int32(1000),
        reward_range=(dtype.type(0), dtype.type(1)),
        precomputed=None,
    )

    def known(leaf: Any) -> Any:
        return rng.uniform(0.3, 0.5, leaf.shape).astype(leaf.dtype) if is_traced(leaf) else leaf

    return jax.tree.map(known, policy), jax.tree.map(known, task), rng


def absorb_agrees(policy: Policy, task: Task) -> bool:
    """Feed the same made-up observations both ways."""
    policy, task, rng = _made_up(policy, task)
    actions, contexts = (
        rng.integers(size, size=_OBSERVATIONS, dtype=np.int32) for size in task.marginals.shape
    )
    rewards = rng.integers(2, size=_OBSERVATIONS).astype(float_type())
    exact, fractional = _evaluated(_both_indices, policy, task, actions, contexts, rewards)
    # In the index's own units, and from its own level.
    finite = exact[np.isfinite(exact)]
    allowed = _TOLERANCE * np.ptp(finite) if finite.size else 0
    return bool(np.allclose(exact, fractional, 1e-5, allowed, equal_nan=True))


def _both_indices(
    policy: IndexPolicy, task: Task, actions: Array, contexts: Array, rewards: Array
) -> tuple[Array, Array]:
    nothing, key = jnp.zeros_like(task.marginals), jax.random.key(0)

    def observe(states: Any, seen: Any) -> tuple[Any, tuple[Array, Array]]:
        t, action, context, reward = seen
        one = nothing.at[action, context].set(1)
        choice = policy.act(states[0], task, t - 1, key)._replace(action=action)
        exact = policy.update(states[0], task, choice, Outcome(context, reward))
        exact = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), exact, states[0])
        fractional = policy.absorb(states[1], task, one, one * reward)
        indices = policy.index(exact, task, t, key), policy.index(fractional, task, t, key)
        return (exact, fractional), indices

    state = jax.tree.map(jnp.asarray, policy.init(task))
    first = state, policy.absorb(state, task, nothing, nothing)
    times = jnp.arange(1, len(actions) + 1, dtype=jnp.int32)
    return lax.scan(observe, first, (times, actions, contexts, rewards))[1]
