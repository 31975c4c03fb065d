"""Stacks of policies and batches of environments: pytrees with leading axes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from . import checks
from .batches import instance_shape, require_leading
from .contracts import Environment, Policy
from .errors import InputError
from .functions import hide_functions
from .no_table import has_table
from .pytree import (
    PyTree,
    is_traced,
    lists_as_arrays,
    stacked_ranks,
    structure,
    unchecked_replace,
    with_stacked_ranks,
)

Member = TypeVar("Member", bound=PyTree)
_LABEL_FIELDS = ("action_labels", "context_labels")


def stack(members: Sequence[Member]) -> Member:
    """Join policies, or environments, that differ only in their numbers along a new first axis.

    `simulate` runs the whole stack with one compilation. A field may be an array or a pytree of
    them, such as a network's weights.

    Example:
        ```python
        policies = jaxcb.stack([jaxcb.policies.UCB(delta=each) for each in (0.01, 0.1)])
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        print(jaxcb.simulate(policies, env, horizon=500, runs=64).mean)
        ```
    """
    if isinstance(members, Policy):
        raise InputError(f"stack takes a list of policies, got one: {members!r:.80}")
    members = list(members)
    if not members or not all(isinstance(each, Policy | Environment) for each in members):
        raise InputError(f"stack takes one or more policies or environments, got {members!r}")
    kind: Any = type(members[0])
    if issubclass(kind, Environment) and set(map(type, members)) == {kind}:
        members = kind._stackable(members)
    ranks = leaf_ranks(given := lists_as_arrays(members[0]))
    members = [with_stacked_ranks(lists_as_arrays(each), None) for each in members]
    first = members[0]
    for place, other in enumerate(members):
        if structure(other) != structure(first):
            raise InputError(
                f"members of a stack may differ only in real-valued fields, but member {place} "
                f"differs from the first in {_difference(first, other)}: take them one at a time"
            )
    columns = list(zip(*map(jax.tree.leaves, members), strict=True))
    for column in columns:
        if len(shapes := {np.shape(leaf) for leaf in column}) > 1:
            raise InputError(
                f"members of a stack must have arrays of one shape, got {sorted(shapes)}"
            )
    if isinstance(first, Environment):
        batch = jax.tree.unflatten(structure(first), map(_joined, columns))
        if has_table(first):
            return batch
        # With no marginals, nothing else is sure to show which axes are the instances'.
        axes = len(instance_shape(given))
        return with_stacked_ranks(batch, tuple(max(np.ndim(c[0]) - axes, 0) for c in columns))
    pairs = list(zip(columns, ranks, strict=True))
    # Arrays that no member changes are shared, unless that would leave nothing to stack.
    declares_some = any(rank is not None for rank in ranks)
    if declares_some and all(rank is not None or _is_constant(column) for column, rank in pairs):
        leaves = [column[0] if rank is None else _joined(column) for column, rank in pairs]
    else:
        leaves = list(map(_joined, columns))
        ranks = [np.ndim(column[0]) if rank is None else rank for column, rank in pairs]
    joined = jax.tree.unflatten(structure(first), leaves)
    return joined if ranks == leaf_ranks(first) else with_stacked_ranks(joined, tuple(ranks))


def _joined(column: Sequence[Any]) -> Any:
    numeric: Any = jax.numpy if isinstance(column[0], jax.Array) or is_traced(column) else np
    return numeric.stack(column)


def _is_constant(column: Sequence[Any]) -> bool:
    if all(leaf is column[0] for leaf in column):
        return True
    return not is_traced(column) and all(np.array_equal(leaf, column[0]) for leaf in column)


def _difference(first: Any, other: Any) -> str:
    if type(first) is not type(other):
        return f"its class, {type(other).__name__}"
    for name in (each.name for each in dataclasses.fields(first)):
        ours, theirs = getattr(first, name), getattr(other, name)
        if name in first._static_fields:
            if ours != theirs:
                return name
        elif structure(hide_functions(ours)) != structure(hide_functions(theirs)):
            return name
    return "its structure"


def leaf_ranks(tree: Any, rank: int | None = None) -> list[int | None]:
    """For each leaf, its declared rank in one member, or None if a stack shares it whole."""
    if isinstance(tree, PyTree):
        if (recorded := stacked_ranks(tree)) is not None:
            return list(recorded)
        return [
            each
            for name in tree._traced_fields
            for each in leaf_ranks(hide_functions(vars(tree)[name]), tree._field_ranks.get(name))
        ]
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, PyTree))
    return [
        each
        for node in nodes
        for each in (leaf_ranks(node) if isinstance(node, PyTree) else [rank])
    ]


def is_stack(policy: Policy) -> bool:
    """Whether some array, which may be traced, has more axes than it has in one policy."""
    pairs = zip(jax.tree.leaves(policy), leaf_ranks(policy), strict=True)
    return any(rank is not None and np.ndim(leaf) > rank for leaf, rank in pairs)


@dataclasses.dataclass(frozen=True)
class Members:
    """The members of a stack, numbered in row-major order."""

    shape: tuple[int, ...]
    structure: Any
    leaves: list[Any]
    stacked: list[bool]

    @classmethod
    def of_policy(cls, policy: Policy) -> "Members":
        # A user's class keeps a list that is given for a number as it is.
        numbers = [name for name, rank in policy._field_ranks.items() if rank == 0]
        given = {name: getattr(policy, name) for name in numbers}
        lists = {x: value for x, value in given.items() if isinstance(value, list | tuple)}
        if lists and not is_traced(lists):
            arrays = {x: checks.real_array(x, value, finite=False) for x, value in lists.items()}
            policy = unchecked_replace(policy, **arrays)
        leaves, form = jax.tree.flatten(policy)
        leading = [
            () if rank is None else np.shape(leaf)[: np.ndim(leaf) - rank]
            for leaf, rank in zip(leaves, leaf_ranks(policy), strict=True)
        ]
        try:
            shape = np.broadcast_shapes(*leading)
        except ValueError:
            raise InputError(
                f"the stacked fields of {type(policy).__name__} must have shapes that "
                f"broadcast together, got {[each for each in leading if each]}"
            ) from None
        if 0 in shape:
            raise InputError(f"a stack of policies must not be empty, got shape {shape}")
        leaves = [
            checks.broadcast(leaf, shape + leaf.shape[len(axes) :]) if axes else leaf
            for leaf, axes in zip(leaves, leading, strict=True)
        ]
        return cls(shape, form, leaves, [bool(axes) for axes in leading])

    @classmethod
    def of_batch(cls, tree: Any, shape: tuple[int, ...]) -> "Members":
        """A tree in which every array but the scalars has `shape` as its leading axes."""
        leaves, form = jax.tree.flatten(tree)
        if not shape:
            return cls(shape, form, leaves, [False] * len(leaves))
        for leaf in leaves:
            require_leading(leaf, shape)
        return cls(shape, form, leaves, [leaf.ndim > 0 for leaf in leaves])

    def map(self, stacked: Callable[[Any], Any], shared: Callable[[Any], Any]) -> Any:
        """The tree, with one function applied to stacked leaves and another to the rest."""
        leaves = [
            stacked(leaf) if is_stacked else shared(leaf)
            for leaf, is_stacked in zip(self.leaves, self.stacked, strict=True)
        ]
        return jax.tree.unflatten(self.structure, leaves)

    def member(self, number: int) -> Any:
        place = np.unravel_index(number, self.shape)
        return self.map(lambda leaf: leaf[place], lambda leaf: leaf)


def without_differing(members: list[Member], *names: str) -> list[Member]:
    """The members, with None for each of these compiled-in fields in which they differ."""
    differing = [name for name in names if len({getattr(each, name) for each in members}) > 1]
    return [unchecked_replace(each, **dict.fromkeys(differing)) for each in members]


def without_structure(env: Any) -> Any:
    """The environment without the network behind its table, which its own steps do not read."""
    has_one = "told_structure" in env._static_fields
    return unchecked_replace(env, told_structure=None) if has_one else env


def without_labels(env: Any) -> Any:
    """The environment with its labels dropped, so that new labels compile nothing."""
    return unchecked_replace(
        env, **{name: None for name in _LABEL_FIELDS if name in env._static_fields}
    )
