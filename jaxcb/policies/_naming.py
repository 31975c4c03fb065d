"""Policies by name: `ucb`, `hac-ucb:trust_marginals=true` or a user's `module:Class`."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._core import checks, names
from .._core.contracts import Policy
from .._core.errors import InputError, as_input_error, unknown_name
from .._core.fields import annotation_words
from .._core.pytree import is_key, is_traced
from ._classes import built_in_policies, class_name
from ._encoding import read_policy

_MOST_NUMBERS_SHOWN = 8


def make_policy(name: str | os.PathLike[str], /, **options: Any) -> Policy:
    """The policy with this name.

    Args:
        name: A built-in name, `module:Class`, which is imported, or the path of a `.json` file
            that `save_policy` wrote. Options may follow, as in
            `hac-ucb:delta=0.01,trust_marginals=true`. The option `file` reads a class's fields
            from such a file.
        **options: Further values for the policy's fields.

    Example:
        ```python
        assert jaxcb.make_policy("ucb:delta=0.1").delta == jaxcb.make_policy("ucb", delta=0.1).delta
        ```
    """
    if isinstance(name, os.PathLike) or (is_file_name(name) and not re.search(r":\w+=", name)):
        return _changed(read_policy(os.fspath(name), None), options)
    name, in_text = names.parse(name)
    given = in_text | options
    if is_file_name(name):
        return _changed(read_policy(name, None), given)
    kind = policy_class(name)
    if "file" in given and "file" not in kind.__dataclass_fields__:
        return _changed(read_policy(str(given.pop("file")), kind), given)
    for field in dataclasses.fields(kind):
        value, words = given.get(field.name), set(annotation_words(field))
        if field.name not in given or (
            value is None and (field.default is None or "None" in words)
        ):
            continue
        if kind._field_ranks.get(field.name) == 0:
            checks.real_array(field.name, value, finite=False)
        elif words - {"None", "Optional"} == {"bool"}:
            checks.flag(field.name, value)
        elif words == {"int"} and isinstance(value, str):
            raise InputError(f"{field.name} must be a whole number, got {value!r}")
    return names.build(name, kind, in_text, options)


def is_file_name(name: Any) -> bool:
    return isinstance(name, str) and name.lower().endswith(".json")


def _changed(policy: Policy, options: dict[str, Any]) -> Policy:
    for key in options.keys() - policy.__dataclass_fields__.keys():
        known = [field.name for field in dataclasses.fields(policy)]
        raise unknown_name(f"{class_name(type(policy))} option", key, known)
    with as_input_error():
        return policy.replace(**options)


def policy_class(name: str) -> type[Policy]:
    built_in = built_in_policies()
    if "," in name and name.partition(":")[0] not in built_in:
        raise InputError(f"expected one policy, got {name!r}: on the command line, repeat -p")

    def fits(value: object) -> bool:
        return isinstance(value, type) and issubclass(value, Policy)

    return names.resolve(name, "policy", built_in, "jaxcb.Policy subclass", fits)


def policy_name(policy: Policy) -> str:
    """The text that `make_policy` turns back into this policy. Defaults are left out.

    A dict or a module of many weights has no such text, and is given as their count and a hash:
    `save_policy` keeps them. Tables shorten long arrays in the same way.
    """
    return _name(policy, lambda value: not can_be_parsed(value))


def short_name(policy: Policy) -> str:
    """The name for tables and messages, in which no field takes more than a few numbers."""
    return _name(policy, lambda value: True)


def without_module(name: str) -> str:
    """`module:Class:options` as `Class:options`. Any other name stays as it is."""
    return re.sub(r"^[\w.]+:(?=\w+(:|$))", "", name)


def full_name(policy: Policy) -> str:
    """The name with nothing shortened, by which sweep folders know a policy."""
    return _name(policy, lambda value: False)


def _name(policy: Policy, may_shorten: Callable[[Any], bool]) -> str:
    return names.spell(class_name(type(policy)), _options(policy, may_shorten))


def _options(policy: Policy, may_shorten: Callable[[Any], bool]) -> dict[str, str]:
    """The text of each field that differs from its default."""

    def text(value: Any) -> str:
        if isinstance(value, Policy):
            # Outside brackets, a base's second option would be read as its holder's.
            options = _options(value, may_shorten)
            name = names.spell(class_name(type(value)), options)
            takes_brackets = type(policy) in built_in_policies().values()
            return f"[{name}]" if takes_brackets and len(options) > 1 else name
        if isinstance(value, list | tuple) and any(isinstance(each, Policy) for each in value):
            return names.spell_value(
                [_name(x, may_shorten) if isinstance(x, Policy) else text(x) for x in value]
            )
        is_long = sum(each.size for each in _numbers_in(value)) > _MOST_NUMBERS_SHOWN
        summary = numbers_summary(value) if is_long and may_shorten(value) else None
        return summary or names.spell_value(with_policies_named(value))

    return {
        field.name: spelled
        for field in dataclasses.fields(policy)
        if (spelled := text(getattr(policy, field.name))) != text(field.default)
    }


def can_be_parsed(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(can_be_parsed, value))
    return not jax.tree_util.is_tree_node(type(value))


def numbers_summary(value: Any) -> str | None:
    """`<count#hash>` of the numbers that `value` holds, if it holds any."""
    if not (arrays := _numbers_in(value)):
        return None
    # In float32, so that the name is the same before and after the engine converts the numbers.
    with np.errstate(over="ignore"):
        digest = hashlib.sha256(b"".join(each.astype("<f4").tobytes() for each in arrays))
    return f"<{sum(each.size for each in arrays)}#{digest.hexdigest()[:8]}>"


def _numbers_in(value: Any) -> list[np.ndarray]:
    leaves = [] if is_traced(value) else jax.tree.leaves(value)
    arrays = [np.asarray(with_policies_named(leaf)) for leaf in leaves if not callable(leaf)]
    return [each for each in arrays if each.dtype.kind in "biuf"]


def with_policies_named(value: Any) -> Any:
    if isinstance(value, Policy):
        return policy_name(value)
    if isinstance(value, list | tuple):
        return [with_policies_named(each) for each in value]
    if isinstance(value, jax.core.Tracer):
        return "traced"
    return jax.random.key_data(value) if is_key(value) else value


def as_policy(value: Any, argument: str = "policy") -> Policy:
    """A policy, given one or its name."""
    if isinstance(value, str | os.PathLike):
        return make_policy(value)
    if not isinstance(value, Policy):
        raise InputError(f"{argument} must be a jaxcb.Policy instance or a name, got {value!r}")
    return value


def as_base(value: Any) -> Policy:
    """The one base of a wrapper. A name with several options comes in brackets, so as a list."""
    return as_policy(value[0] if isinstance(value, list) and len(value) == 1 else value, "base")


def as_bases(values: Any) -> tuple[Policy, ...]:
    """The base policies of a meta-policy."""
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"bases must be a list of one or more policies, got {values!r}")
    return tuple(as_policy(value, "each of bases") for value in values)
