"""Checks on the names of nodes and states, which are always kept as text."""

import re
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from numbers import Real

import numpy as np

from .._core.errors import InputError, unknown_name

Names = str | Iterable[str]

# Names are printed in messages and labels, where these would command the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 80
brief = _repr.repr


def as_name(value: object, argument: str) -> str:
    """Text, or a number or Boolean written as text."""
    if not isinstance(value, str | Real | np.bool_) or value == "":
        raise InputError(f"{argument}: expected a name, got {brief(value)}")
    if _CONTROL.search(name := str(value)):
        raise InputError(f"{argument}: the name {brief(name)} holds a control character")
    return name


def as_list(values: object, argument: str, expected: str) -> list:
    # networkx's views of nodes and edges are both mappings and sets.
    is_mapping = isinstance(values, Mapping) and not isinstance(values, Set)
    is_scalar = isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0
    if is_mapping or is_scalar or not isinstance(values, Iterable):
        raise InputError(f"{argument}: expected {expected}, got {brief(values)}")
    # A set's order changes from one process to the next.
    return sorted(values, key=str) if isinstance(values, set | frozenset) else list(values)


def as_names(values: object, argument: str) -> tuple[str, ...]:
    """One name, or several different ones."""
    listed = [values] if isinstance(values, str) else as_list(values, argument, "a list of names")
    names = tuple(as_name(each, argument) for each in listed)
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise InputError(f"{argument}: {brief(repeated)} is listed twice")
    return names


def ordered_names(values: object, argument: str) -> tuple[str, ...]:
    """Names whose order gives a table its meaning, so that a set will not do."""
    if isinstance(values, set | frozenset) and len(values) > 1:
        raise InputError(f"{argument}: expected a list, since the order matters, got a set")
    return as_names(values, argument)


def known_name(value: object, known: Collection[str], argument: str, kind: str = "node") -> str:
    name = as_name(value, argument)
    if name not in known:
        raise InputError(f"{argument}: {unknown_name(kind, name, known)}")
    return name


def known_nodes(values: object, known: Collection[str], argument: str) -> tuple[str, ...]:
    return tuple(known_name(name, known, argument) for name in as_names(values, argument))


def assignment(nodes: Iterable[str], states: Iterable[str]) -> str:
    return ", ".join(f"{node}={state}" for node, state in zip(nodes, states, strict=True))
