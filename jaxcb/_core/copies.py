"""Copying a policy or an environment whose `__post_init__` may transform its fields.

Ours only check and normalise, so they can run again. A user's might divide a field by 100, and a
copy must not divide it twice.
"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from .jaxprs import reached_outputs

_PACKAGE = __name__.partition(".")[0]


def has_users_post_init(cls: type) -> bool:
    module = getattr(getattr(cls, "__post_init__", None), "__module__", _PACKAGE)
    return str(module).partition(".")[0] != _PACKAGE


def remember_given_fields(cls: Any) -> None:
    """Have a user's `__post_init__` keep, as `_given`, the earlier value of what it changes."""
    if not has_users_post_init(cls) or hasattr(cls.__post_init__, "remembers"):
        return
    post_init = cls.__post_init__

    @functools.wraps(post_init)
    def remembering(tree: Any, *args: Any) -> None:
        before = dict(vars(tree))
        post_init(tree, *args)
        given = {
            name: value.copy() if isinstance(value, np.ndarray) else value
            for name, value in before.items()
            if vars(tree).get(name) is not value and tree.__dataclass_fields__[name].init
        }
        object.__setattr__(tree, "_given", given)

    vars(remembering)["remembers"] = True
    cls.__post_init__ = remembering


def replace(tree: Any, changes: dict[str, Any]) -> Any:
    """`dataclasses.replace`, except that each field that stays is transformed only once."""
    if not has_users_post_init(type(tree)):
        kept = {f.name: vars(tree)[f.name] for f in dataclasses.fields(tree) if f.init}
        return dataclasses.replace(tree, **kept | changes)
    if not changes:
        return tree
    if (given := getattr(tree, "_given", None)) is not None:
        return dataclasses.replace(tree, **given | changes)
    # A pytree map has lost what was given. A field that would drift with each copy keeps its value.
    copy = dataclasses.replace(tree, **changes)
    for field in dataclasses.fields(tree):
        name = field.name
        is_touched = name not in changes and getattr(copy, name) is not getattr(tree, name)
        if field.init and is_touched and _drifts(copy, name, changes):
            vars(copy)[name] = getattr(tree, name)
    object.__setattr__(copy, "_given", None)
    return copy


def _drifts(copy: Any, name: str, changes: dict[str, Any]) -> bool:
    """Whether another copy would change the field again."""

    def copied(value: Any) -> Any:
        return getattr(dataclasses.replace(copy, **changes, **{name: value}), name)

    value = getattr(copy, name)
    ours = jax.tree.leaves(value)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in ours):
        # There are no numbers to compare, so it drifts if it is computed from itself.
        closed = jax.make_jaxpr(copied)(value)
        given = set(map(id, closed.jaxpr.invars))
        reached = reached_outputs(closed, [True] * len(given))
        outputs = zip(closed.jaxpr.outvars, reached, strict=True)
        return any(is_reached and id(each) not in given for each, is_reached in outputs)
    theirs = jax.tree.leaves(copied(value))
    return len(ours) != len(theirs) or not all(
        one is other or np.array_equal(one, other) for one, other in zip(ours, theirs, strict=True)
    )
