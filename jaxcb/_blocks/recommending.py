"""The action that the outcomes speak for: the one with the greatest lower bound on its mean.

The greatest mean would crown one lucky observation, and the most played ignores the last batch.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from .._core.contracts import Policy, Task
from .beta_counts import BetaCounts
from .confidence import to_unit_range
from .indices import best_action, mix
from .tally import Tally

_STANDARD_ERRORS = 1.5


def best_supported(
    table: object, task: Task, scale: Array | float | None = None, *, pools: bool = False
) -> Array | None:
    """From a `Tally` or `BetaCounts` by action or, if it `pools`, by context.

    None for any other state, which a subclass may keep.
    """
    dtype = task.dtype
    if isinstance(table, BetaCounts):
        count = (table.successes + table.failures).astype(dtype)
        mean, scale = table.successes.astype(dtype) / jnp.maximum(count, 1), None
    elif isinstance(table, Tally) and table.count.ndim == 1:
        count = table.count.astype(dtype)
        mean = to_unit_range(task, table.mean) if scale is None else table.mean
    else:
        return None
    if pools:
        # The observations that would give an action's own mean the same variance.
        count = 1 / (task.marginals**2 / jnp.maximum(count, 1)).sum(1)
        mean = mix(task.marginals, mean)
    return best_action(jnp.where(count > 0, lower_bound(count, mean, scale), -jnp.inf), task)


def recommended_by(
    leader: Array | int, bases: Sequence[Policy], states: Sequence[object], tasks: Sequence[Task]
) -> Array | None:
    """What base number `leader` recommends, or None unless every base has a rule."""
    each_base = zip(bases, states, tasks, strict=True)
    actions = [base.recommend(state, task) for base, state, task in each_base]
    known = [jnp.asarray(each, jnp.int32) for each in actions if each is not None]
    return jnp.stack(known)[leader] if len(known) == len(actions) else None


def lower_bound(count: Array, mean: Array, scale: Array | float | None) -> Array:
    """Wilson's for a mean in [0, 1], or with a scale the normal one."""
    pull = _STANDARD_ERRORS**2 / jnp.maximum(count, 1).astype(mean.dtype)
    if scale is not None:
        return mean - scale / 2 * jnp.sqrt(pull)
    mean = jnp.clip(mean, 0, 1)
    # The usual form, with the difference multiplied out so that a mean of 0 gives exactly 0.
    return mean**2 / (mean + pull / 2 + jnp.sqrt(pull * mean * (1 - mean) + pull**2 / 4))
