"""Whether a policy can be smoothed. A policy that fails here would give a misleading gradient."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._blocks.index_policy import IndexPolicy
from .._core.contracts import Policy, Task
from .._core.errors import InputError
from .._core.jaxprs import reached_outputs
from .._core.no_gradient import without_gradient
from .._core.pytree import is_traced
from .._core.soft import SoftStep
from .._engine import program_of
from .absorbing import TRACING_ERRORS, absorb_agrees


def require_smooth(policy: Policy, task: Task) -> None:
    if (reason := obstacle(policy, task)) is not None:
        raise InputError(
            f'{reason}. The default search, and its method "evolution", work with any policy'
        )


def obstacle(policy: Policy, task: Task) -> str | None:
    """Why the policy, with its leaves in JAX's precision, cannot be smoothed, or None."""
    reason = _reason(policy, task)
    return reason and f"{type(policy).__name__} cannot be smoothed: {reason}"


def soft_shares(policy: Policy, state: Any, task: Task, step: SoftStep) -> tuple[Array, Any]:
    """The policy's shares, scaled to sum to 1, and its memory."""
    given = policy.soft_play(state, task, step)
    shares, memory = given if isinstance(given, tuple) else (given, None)
    shares = jnp.asarray(shares, step.unit.dtype)
    if shares.shape != (task.actions,):
        raise InputError(f"it gives shape {shares.shape}, and not one number per action")
    return shares / shares.sum(), memory


def _reason(policy: Policy, task: Task) -> str | None:
    kind = type(policy)

    def depth(method: str) -> int:
        return next(place for place, base in enumerate(kind.__mro__) if method in vars(base))

    if kind.soft_play is Policy.soft_play:
        return "it is not an IndexPolicy, so it has no index to soften, and it defines no soft_play"
    if depth("act") < depth("soft_play"):
        return "it replaces act and not soft_play, which then does not say what it plays"
    if kind.absorb is Policy.absorb:
        return "it defines no absorb, to learn from fractional counts"
    softens_index = kind.soft_play is IndexPolicy.soft_play
    if not softens_index and depth("update") < depth("absorb"):
        return "it replaces update and not absorb, which then does not learn the same"
    try:
        has_slope = _has_slope(*_outline(policy, task))
    except InputError as error:
        return str(error)
    except TRACING_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        return f"it cannot be differentiated on fractional counts ({cause})"
    if softens_index and not has_slope:
        return (
            "its index has no slope in the rewards; keep them in a Tally, or define absorb, and "
            "use them without rounding or an arg-max"
        )
    is_usual = (kind.update, kind.absorb) == (IndexPolicy.update, IndexPolicy.absorb)
    if softens_index and not is_usual and not absorb_agrees(policy, task):
        return "its absorb, given one observation at a time, does not learn what its update does"
    return None


def guard_flat_fields(policy: Policy, task: Task) -> Policy:
    """The policy, made to raise if it is differentiated in a field that has no slope to give."""
    if not is_traced(policy):
        return policy
    flat = _flat_leaves(*_outline(policy, task))
    named, structure = jax.tree.flatten_with_path(policy)
    complaint = (
        "changes the index only in jumps, as through a comparison, so its gradient would be a "
        "misleading zero: tune it with a sweep"
    )
    leaves = [
        without_gradient(leaf, f"{type(policy).__name__}{jax.tree_util.keystr(path)} {complaint}")
        if place in flat
        else leaf
        for place, (path, leaf) in enumerate(named)
    ]
    return jax.tree.unflatten(structure, leaves)


def soft_program(policy: Policy, task: Task) -> Any:
    """A key for compiled code. JAX would go by the policy's class, and miss a changed global."""
    return program_of(_all_that_is_read, policy, task, *_step_arguments(task))


def _all_that_is_read(policy: Policy, task: Task, counts: Array, sums: Array, t: Array) -> Any:
    """An index sets the unit of the temperature, even for a policy with its own soft play."""
    shares = _soft_steps(policy, task, counts, sums, t)
    if not isinstance(policy, IndexPolicy) or type(policy).index is IndexPolicy.index:
        return shares
    state = policy.absorb(policy.init(task), task, counts, sums)
    return shares, policy.index(state, task, t, jax.random.key(0))


def _soft_steps(policy: Policy, task: Task, counts: Array, sums: Array, t: Array) -> Array:
    """The shares of a second step, which has a memory."""
    state = policy.absorb(policy.init(task), task, counts, sums)
    shares, memory = soft_shares(policy, state, task, step := SoftStep(t, t, t, jax.random.key(0)))
    if memory is None:
        return shares
    return soft_shares(policy, state, task, step._replace(memory=memory))[0]


def _step_arguments(task: Task) -> list[Any]:
    shape, dtype = task.marginals.shape, task.dtype
    return [jax.ShapeDtypeStruct(each, dtype) for each in (shape, shape, ())]


def _outline(policy: Policy, task: Task) -> tuple[Any, tuple[Any, ...], Any]:
    leaves, structure = jax.tree.flatten((policy, task))
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return structure, shapes, soft_program(policy, task)


class _FlatSteps:
    """`_soft_steps` as a function of the leaves, and then of the counts, the sums and the time."""

    def __init__(self, structure: Any, shapes: tuple[Any, ...]) -> None:
        self._structure = structure
        self.arguments = [*shapes, *_step_arguments(jax.tree.unflatten(structure, shapes)[1])]

    def __call__(self, *values: Any) -> Array:
        return _soft_steps(*jax.tree.unflatten(self._structure, values[:-3]), *values[-3:])

    def has_slope(self, place: int) -> bool:
        def slope(tangent: Array, *values: Any) -> Array:
            along = lambda value: self(*values[:place], value, *values[place + 1 :])  # noqa: E731
            return jax.jvp(along, (values[place],), (tangent,))[1]

        return _depends(slope, [self.arguments[place], *self.arguments], 0)


@functools.lru_cache(maxsize=256)
def _has_slope(structure: Any, shapes: tuple[Any, ...], program: Any) -> bool:
    """Whether the shares move with the rewards. It raises if they cannot be differentiated."""
    play, sums_place = _FlatSteps(structure, shapes), len(shapes) + 1
    jax.eval_shape(jax.grad(lambda *values: play(*values)[0], sums_place), *play.arguments)
    return play.has_slope(sums_place)


@functools.lru_cache(maxsize=256)
def _flat_leaves(structure: Any, shapes: tuple[Any, ...], program: Any) -> tuple[int, ...]:
    """The policy's leaves that act on its play only in jumps."""
    play = _FlatSteps(structure, shapes)
    return tuple(
        place
        for place, leaf in enumerate(jax.tree.leaves(jax.tree.unflatten(structure, shapes)[0]))
        if jnp.issubdtype(leaf.dtype, jnp.floating)
        and _depends(play, play.arguments, place)
        and not play.has_slope(place)
    )


def _depends(function: Callable[..., Any], arguments: list[Any], place: int) -> bool:
    """Whether the result is computed from the argument at `place`."""
    closed = jax.make_jaxpr(function)(*arguments)
    return any(reached_outputs(closed, [n == place for n in range(len(closed.in_avals))]))
