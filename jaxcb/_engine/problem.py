"""From a caller's arguments to a checked `Problem`."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core import checks
from .._core.batches import instance_means, per_instance
from .._core.contracts import (
    Environment,
    Policy,
    Task,
    fields_by_action,
    means_move,
    reads_nodes,
    task_for,
)
from .._core.errors import InputError, as_input_error
from .._core.pytree import (
    PyTree,
    canonical,
    float_type,
    is_traced,
    lists_as_arrays,
    map_nested,
    unchecked_replace,
)
from .._core.run_spec import RunSpec
from .._core.stacks import Members, without_labels, without_structure
from ..policies._naming import class_name
from .freshness import is_ours
from .guards.contexts import require_known_form
from .guards.order import require_fields_that_follow
from .run import Problem
from .streams import Ordering, seed_words

_FIRST = np.uint32(0)


def checked_problem(
    policy: Policy,
    env: Environment,
    spec: RunSpec,
    seed: Any = 0,
    instance: Any = _FIRST,
    run: Any = _FIRST,
) -> Problem:
    """The problem, with every leaf in JAX's precision. Stacks keep their leading axes."""
    is_users = not is_ours(jax.tree.structure(policy))
    env, policy = _checked_again(env), _checked_again(policy)
    if isinstance(env, Environment):
        env = lists_as_arrays(env if is_users or reads_nodes(policy) else without_structure(env))
    task = task_for(env, spec.horizon, spec.told_marginals, asker=class_name(type(policy)))
    if not is_traced(policy, task):
        with as_input_error():
            policy.validate(jax.device_get(task))
    if not is_traced(batch_size := spec.batch_size):
        batch_size = None if batch_size == 1 else np.int32(batch_size)
    ordering = Ordering.UNUSED if spec.ties == "first" else Ordering.BREAKS_TIES
    _require_traceable(policy)
    _require_traceable(without_labels(env))
    gaps, top = _gaps(env, task, spec.optimum)
    policy = canonical(lists_as_arrays(policy))
    _require_entry_for_each_action(policy, task)
    problem = Problem(
        policy=policy,
        env=canonical(without_structure(without_labels(env))),
        task=unchecked_replace(task, precomputed=_precomputed(policy, task)),
        gaps=gaps,
        seed=seed_words(seed),
        instance=instance,
        run=run,
        batch_size=batch_size,
        optimum=top,
        ordering=Ordering.SHUFFLES if spec.shuffle_actions else ordering,
    )
    if is_users:
        env, task = Members.of_batch((problem.env, problem.task), gaps.shape[:-1]).member(0)
        require_known_form(Members.of_policy(policy).member(0), task)
        if spec.shuffle_actions:
            require_fields_that_follow(policy, env, task)
    return problem


def _checked_again(tree: Any) -> Any:
    """A pytree map or a gradient step skips the checks. A user's own may not bear running twice."""
    is_ours = isinstance(tree, PyTree) and type(tree).__module__.startswith("jaxcb.")
    return tree.replace() if is_ours and not is_traced(tree) else tree


def _require_traceable(tree: Policy | Environment) -> None:
    kind = type(tree)
    for name in tree._static_fields:
        try:
            hash(value := getattr(tree, name))
        except TypeError:
            if callable(value) and jax.tree_util.is_tree_node(type(value)):
                raise InputError(
                    f"{kind.__name__}.{name} is declared as a function, which is compiled in, but "
                    f"it holds arrays: annotate it as {type(value).__name__}, or as Any"
                ) from None
            raise InputError(
                f"{kind.__name__}.{name} is compiled in, so it must be one hashable value, got "
                f"{value!r}; only real-valued fields can be stacked"
            ) from None
    for name in vars(tree).keys() - kind.__dataclass_fields__.keys():
        if not isinstance(getattr(kind, name, None), functools.cached_property):
            raise InputError(
                f"{kind.__name__}.{name} is not a field, so JAX would drop it: make it a "
                "property, or declare it with dataclasses.field(init=False)"
            )


def _require_entry_for_each_action(policy: Policy, task: Task) -> None:
    map_nested(policy, Policy, lambda held: _require_entry_for_each_action(held, task))
    for name in fields_by_action(policy):
        for leaf in jax.tree.leaves(getattr(Members.of_policy(policy).member(0), name)):
            if np.shape(leaf)[:1] != (task.actions,):
                raise InputError(
                    f"{type(policy).__name__}.{name} is declared by_action, so it needs an entry "
                    f"for each of the {task.actions} actions, got shape {np.shape(leaf)}"
                )


def _precomputed(policy: Policy, task: Task) -> Any:
    """Each instance alone, so that what it gets does not depend on its batch."""
    if type(policy).precompute_by_action is Policy.precompute_by_action:
        return None
    shape = task.instance_shape
    if is_traced(task):
        found = per_instance(policy.precompute_by_action, task, shape)
    else:
        tasks = Members.of_batch(task, shape)
        with as_input_error():
            each = [policy.precompute_by_action(tasks.member(n)) for n in range(math.prod(shape))]
        numeric: Any = jnp if is_traced(each) else np
        found = jax.tree.map(
            lambda *leaves: numeric.stack(leaves).reshape(shape + np.shape(leaves[0])), *each
        )
    if any(leaf.shape[len(shape) :][:1] != (task.actions,) for leaf in jax.tree.leaves(found)):
        raise InputError(
            f"{type(policy).__name__}.precompute_by_action must give arrays with an entry for each "
            f"of the {task.actions} actions"
        )
    return canonical(found)


def _gaps(env: Environment, task: Task, optimum: Any) -> tuple[Any, Any]:
    """Each action's gap, subtracted before rounding to float32 where it can be, and the optimum."""
    shape = (*task.instance_shape, task.actions)
    means = instance_means(env, shape[:-1])
    if means.shape != shape:
        hint = ": in a batch, marginals must have the instances' axes too" * (means.ndim > 1)
        raise InputError(f"action_means() must have shape {shape}, got {means.shape}{hint}")
    if not is_traced(means, task.reward_range):
        _require_in_range(env, means, *(np.asarray(end)[..., None] for end in task.reward_range))
    numeric: Any = jnp if is_traced(means, optimum) else np
    top = means.max(-1)
    if optimum is not None:
        top = _checked_optimum(optimum, means, may_be_passed=means_move(env))
    gaps = numeric.asarray(top[..., None] - means, float_type())
    return gaps, None if optimum is None and means_move(env) else numeric.asarray(top, float_type())


def _checked_optimum(given: Any, means: Any, may_be_passed: bool) -> Any:
    """`given` for each instance. One that is the best mean but for rounding becomes that mean."""
    optimum, best = checks.real_array("optimum", given), means.max(-1)
    if optimum.shape not in ((), best.shape):
        each = f", or one per instance {best.shape}" * bool(best.shape)
        raise InputError(f"optimum must be one number{each}, got shape {optimum.shape}")
    if may_be_passed:
        return checks.broadcast(optimum, best.shape)
    rounding = checks.rounding(abs(means).max(-1))
    if is_traced(optimum, best):
        return jnp.where(jnp.abs(optimum - best) <= rounding, best, optimum)
    if (is_low := optimum < best - rounding).any():
        raise InputError(
            f"optimum must be at least the best action's mean, {best[is_low][0]:.9g}, got "
            f"{np.broadcast_to(optimum, best.shape)[is_low][0]:.9g}"
        )
    return np.where(optimum <= best + rounding, best, optimum)


def _require_in_range(env: Environment, means: np.ndarray, low: Any, high: Any) -> None:
    rounding = 1e-4 * np.abs(means).max()
    if (is_outside := (means < low - rounding) | (means > high + rounding)).any():
        raise InputError(
            f"{type(env).__name__} has an action with mean {means[is_outside][0]:g}, outside its "
            "reward_range, by which policies scale their bonuses: set reward_range = (low, high)"
        )
