"""From a caller's arguments to a checked `Problem`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._core import checks
from .._core.contracts import Environment, Policy, Task, task_for
from .._core.errors import GuaranteeWarning, InputError, as_input_error, warn_caller
from .._core.pytree import canonical, float_type, is_traced, lists_as_arrays
from .._core.stacks import Members, without_labels
from ..environments._tabular import TabularEnvironment
from .run import Problem
from .streams import seed_words


def checked_problem(
    policy: Policy,
    env: Environment,
    *,
    horizon: Any,
    seed: Any,
    instance: Any,
    run: Any,
    told_marginals: Any,
    batch_size: Any,
) -> Problem:
    """The problem, with every leaf in JAX's precision. Stacks keep their leading axes."""
    if type(env) is TabularEnvironment and not is_traced(env):
        # A pytree map or a gradient step makes an environment without checking it.
        env = env.replace()
    task = task_for(env, horizon, told_marginals)
    if not is_traced(policy):
        # As above. A user's __post_init__ may transform a field, so it must not run twice.
        if type(policy).__module__.startswith("jaxcb."):
            policy = policy.replace()
        if not is_traced(task):
            with as_input_error():
                policy.validate(jax.device_get(task))
    if not is_traced(batch_size):
        size = checks.whole_number("batch_size", batch_size, most=checks.MAX_HORIZON)
        batch_size = None if size == 1 else np.int32(size)
    _require_traceable(policy)
    _require_traceable(without_labels(env))
    return Problem(
        policy=canonical(lists_as_arrays(policy)),
        env=canonical(without_labels(env)),
        task=task,
        gaps=_gaps(env, task),
        seed=seed_words(seed),
        instance=instance,
        run=run,
        batch_size=batch_size,
    )


def _require_traceable(tree: Policy | Environment) -> None:
    kind = type(tree)
    for name in tree._static_fields:
        try:
            hash(value := getattr(tree, name))
        except TypeError:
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


def _gaps(env: Environment, task: Task) -> Any:
    """Each action's gap, subtracted before rounding to float32 where the means allow."""
    shape = task.marginals.shape[:-1]
    if len(shape) == 1 or type(env) is TabularEnvironment:
        means = env.action_means()
    else:
        batch = Members.of_batch(canonical(env), shape[:-1])
        flat = batch.map(lambda leaf: leaf.reshape(-1, *leaf.shape[len(shape) - 1 :]), lambda x: x)
        axes = batch.map(lambda _: 0, lambda _: None)
        means = jax.vmap(lambda one: one.action_means(), [axes])(flat)
        means = means.reshape(*shape[:-1], *means.shape[1:])
    means = checks.real_array("action_means()", means)
    if means.shape != shape:
        hint = ": in a batch, marginals must have the instances' axes too" * (means.ndim > 1)
        raise InputError(f"action_means() must have shape {shape}, got {means.shape}{hint}")
    if not is_traced(means, task.reward_range):
        _warn_if_out_of_range(
            env, means, *(np.asarray(end)[..., None] for end in task.reward_range)
        )
    numeric: Any = jnp if is_traced(means) else np
    return numeric.asarray(means.max(-1, keepdims=True) - means, float_type())


def _warn_if_out_of_range(env: Environment, means: np.ndarray, low: Any, high: Any) -> None:
    rounding = 1e-4 * np.abs(means).max()
    if (is_outside := (means < low - rounding) | (means > high + rounding)).any():
        warn_caller(
            f"{type(env).__name__} has an action with mean {means[is_outside][0]:g}, outside its "
            "reward_range, by which policies scale their bonuses: set reward_range = (low, high)",
            GuaranteeWarning,
        )
