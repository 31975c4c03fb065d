"""The confidence widths of the UCB family, and the checks on their hyper-parameters."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._core import checks
from .._core.contracts import Policy, Task
from .._core.errors import InputError
from .._core.pytree import settle


def log_horizon(task: Task) -> Array:
    return jnp.log(task.horizon.astype(task.dtype))


def round_number(task: Task, t: Any) -> Array:
    """The round being decided, from 1, as a float. `t` is fractional under smoothing."""
    return jnp.asarray(t).astype(task.dtype) + 1


def reward_scale(task: Task, scale: Any) -> Array:
    """`scale` if it is given, and otherwise the width of the reward range."""
    low, high = task.reward_range
    if scale is not None:
        return jnp.asarray(scale)
    # Where `require_scale` could not run, NaN ends in an error; infinity would pick action 0.
    return jnp.where(jnp.isfinite(high - low), high - low, jnp.nan)


def hoeffding_width(task: Task, delta: Any, scale: Any) -> Array:
    """`scale * sqrt(log(2 / delta) / 2)`, the bonus of one observation. delta defaults to 2/T^2."""
    level = log_horizon(task) if delta is None else (np.log(2.0).item() - jnp.log(delta)) / 2
    return reward_scale(task, scale) * jnp.sqrt(level)


def weighted_bonus(task: Task, t: Any, rho: Array, inverse_root: Array) -> Array:
    """The bonus for rewards in [0, rho] of Arora et al. (2021)."""
    level = rho * jnp.log(round_number(task, t))
    return (2 * jnp.sqrt(level) + 4 / 3 * level * inverse_root) * inverse_root


def settle_positive(policy: Policy, *names: str, below: float = np.inf) -> None:
    """Check that each named field is None or positive, and store it as floats."""
    for name in names:
        if (value := getattr(policy, name)) is not None:
            settle(policy, **{name: checks.within(name, value, 0, below, exclusive=True)})


def is_bounded(task: Task) -> bool:
    return bool(np.isfinite(np.asarray(task.reward_range)).all())


def require_scale(name: str, task: Task, scale: Any) -> None:
    if scale is None and not is_bounded(task):
        raise InputError(
            f"{name} assumes bounded rewards and these are unbounded: give it a scale, as in "
            f"{name}:scale=1. For sigma-sub-Gaussian rewards the scale is 2 sigma"
        )


def require_bounded(name: str, task: Task) -> None:
    if not is_bounded(task):
        raise InputError(f"{name} cannot run here: it needs bounded rewards, and these are not")


def to_unit_range(task: Task, reward: Any) -> Array:
    """A bounded reward, mapped to [0, 1]."""
    low, high = task.reward_range
    return (reward - low) * (1 / (high - low))
