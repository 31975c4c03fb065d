"""A spec's tables as axes, and the environment or policy at each point of them."""

import dataclasses
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._core import checks, names
from .._core.contracts import Policy
from .._core.errors import InputError, unknown_name
from .._core.fields import signature
from .._core.pytree import canonical, lists_as_arrays
from .._core.stacks import Members
from ..environments._naming import MAKERS, options_of
from ..policies._files import load_policy
from ..policies._naming import full_name, is_file_name, make_policy, policy_class, short_name
from . import _spec
from ._digests import digest
from ._spec import SETTINGS, Spec, Table, as_list, combinations, plain
from ._user_code import PACKAGE

_LIST_WORDS = {"tuple", "list", "sequence", "array", "ndarray", "arraylike"}
_PLAIN_TYPES: dict[Any, Any] = {
    int: lambda key, value: checks.whole_number(key, value, least=-(2**63)),
    bool: checks.flag,
}
_MOST_INSTANCES = 10**9


@dataclasses.dataclass(frozen=True)
class Entry:
    """A table with its keys sorted out.

    Attributes:
        options: The values of each option of the environment or policy: one, unless it is an axis.
        axes: The options and settings that were given as lists.
        environments: For a policy, the environments that it is kept to.
    """

    table: Table
    options: dict[str, list[Any]]
    settings: dict[str, list[Any]]
    axes: list[str]
    runs: int = 0
    horizons: list[int] = dataclasses.field(default_factory=list)
    instances: int = 1
    environments: list[Any] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Point:
    """One environment or policy of the grid.

    Attributes:
        name: What the tables call it.
        key: What it is, whatever its label.
        digest: A hash of the numbers that the key does not spell out.
        value: The object. A built-in environment has none, since it is built as it is needed.
    """

    entry: Entry
    options: dict[str, Any]
    name: str
    key: str
    digest: str = ""
    value: Any = None
    instances: int = 1


def environment_entry(table: Table, spec: Spec) -> Entry:
    values = dict(table.values)
    parameters: Mapping[str, inspect.Parameter] = {}
    if isinstance(table.subject, str) and not table.is_file:
        parameters = options_of(table.subject)
    runs, horizons = _spec.take_runs(values), _spec.take_horizons(values)
    for key, value in [("runs", runs or spec.runs), ("horizons", horizons or spec.horizons)]:
        if value is None:
            raise InputError(f"{key} is missing: give it at the top of the spec, or in this table")
    instances = values.pop("instances", 1) if draws_instances(table) else 1
    return dataclasses.replace(
        _entry(table, values, parameters, {}, ["file", "runs", "horizons"]),
        runs=runs or spec.runs or 0,
        horizons=horizons or spec.horizons or [],
        instances=checks.whole_number("instances", instances, most=_MOST_INSTANCES),
    )


def draws_instances(table: Table) -> bool:
    """Whether it is a built-in environment that makes any instance from its number."""
    is_built_in = not table.is_file and table.subject in list(MAKERS)
    return is_built_in and "instances" in options_of(table.subject)


def policy_entry(table: Table, folder: Path) -> Entry:
    table = _with_file_read(table, folder)
    values = dict(table.values)
    is_named = isinstance(table.subject, str)
    kind = policy_class(table.subject) if is_named else type(table.subject)
    kept_to = None
    if "environments" in values:
        kept_to = as_list("environments", values.pop("environments"))
    parameters = signature(kind).parameters
    entry = _entry(table, values, parameters, kind._field_ranks, ["environments"])
    return dataclasses.replace(entry, environments=kept_to)


def _with_file_read(table: Table, folder: Path) -> Table:
    """The table with a saved policy as its subject, if it names a file."""
    subject, values = table.subject, dict(table.values)
    if table.is_file or is_file_name(subject):
        path, kind = subject, None
    elif "file" in values and isinstance(subject, str):
        path, kind = values.pop("file"), policy_class(subject)
        if "file" in kind.__dataclass_fields__:
            return table
    else:
        return table
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"file must be one path beside a name, got {path!r:.80}")
    policy = load_policy(_spec.beside(folder, os.fspath(path)), like=kind)
    return dataclasses.replace(table, subject=policy, is_file=False, values=values)


def _entry(
    table: Table,
    values: dict[str, Any],
    parameters: Mapping[str, inspect.Parameter],
    ranks: Mapping[str, int],
    own_keys: list[str],
) -> Entry:
    settings = _spec.take_settings(values, leave=parameters)
    axes = [key for key in settings if _depth(table.values[key])]
    options = {}
    for key, value in values.items():
        if key not in parameters:
            error = unknown_name("key", key, [*parameters, "name", "label", *own_keys, *SETTINGS])
            hint = " The spec's own keys go above its first table." * (key in _spec.KEYS)
            raise InputError(f"{error}{hint}")
        is_axis = _depth(value) > ranks.get(key, _rank(parameters[key]))
        axes += [key] * is_axis
        given = as_list(key, value) if is_axis else [value]
        options[key] = [_typed(parameters[key], each, ranks.get(key)) for each in given]
    return Entry(table, options, settings, axes)


def _depth(value: Any) -> int:
    if isinstance(value, list | tuple | range):
        return 1 + (_depth(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def _rank(parameter: inspect.Parameter) -> int:
    """How deeply one value of the parameter is nested. Only a deeper list is an axis."""
    words = set(re.findall(r"\w+", str(parameter.annotation).lower()))
    # An untyped option with no default to go by is how arrays are declared.
    is_array = "any" in words and (
        parameter.default is None or parameter.default is parameter.empty
    )
    return _depth(parameter.default) or int(is_array or bool(words & _LIST_WORDS))


def _typed(parameter: inspect.Parameter, value: Any, rank: int | None) -> Any:
    """`value`, checked against the annotation, since users' classes seldom check their fields."""
    if isinstance(value, Mapping):
        raise InputError(f"{parameter.name} must be a value or a list of them, got a table")
    for kind, check in _PLAIN_TYPES.items():
        if parameter.annotation in (kind, kind.__name__):
            return check(parameter.name, value)
    annotation = str(parameter.annotation).lower()
    if isinstance(value, list) and "tuple" in annotation:
        # A field that is compiled in must be hashable.
        return tuple(value)
    if isinstance(value, list) and (rank or "array" in annotation):
        checks.real_array(parameter.name, value, finite=False)
        return np.array(value)
    return value


def policy_points(entry: Entry) -> Iterator[Point]:
    subject = entry.table.subject
    for options in combinations(entry.options):
        try:
            if isinstance(subject, Policy):
                policy = subject.replace(**options)
            else:
                policy = make_policy(subject, **options)
        except TypeError as error:
            raise InputError(f"cannot be made with {plain(options)}: {error}") from error
        if shape := Members.of_policy(policy).shape:
            raise InputError(
                f"this is a stack of policies, of shape {shape}: give the values as a list under "
                "the option's own key, which makes it an axis"
            )
        name = labelled(entry, options) or without_addresses(short_name(policy))
        yield Point(entry, options, name, *key_and_digest(policy), policy)


def key_and_digest(policy: Policy) -> tuple[str, str]:
    return without_addresses(full_name(policy)), _values_digest(policy)


def _values_digest(policy: Policy) -> str:
    if _is_spelled_out(policy):
        return ""
    return digest(jax.tree.leaves(canonical(lists_as_arrays(policy))))


def _is_spelled_out(value: Any) -> bool:
    """A name shortens a dict of arrays, and leaves out a default, which a user may edit."""
    if isinstance(value, Policy) and type(value).__module__.partition(".")[0] == PACKAGE:
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, list | tuple):
        return all(map(_is_spelled_out, value))
    return value is None or not jax.tree_util.is_tree_node(type(value))


def labelled(entry: Entry, options: dict[str, Any]) -> str | None:
    """The label, followed by the values that tell this point from the table's others."""
    if entry.table.label is None:
        return None
    varying = {key: plain(value) for key, value in options.items() if key in entry.axes}
    return names.spell(entry.table.label, varying)


def value_text(value: Any) -> str:
    return without_addresses(names.spell_value(plain(value)))


def without_addresses(text: str) -> str:
    """A function's text has its address, which differs in every process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
