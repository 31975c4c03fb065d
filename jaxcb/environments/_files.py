"""Environments as versioned, readable JSON."""

import dataclasses
from typing import Any

import numpy as np

from .._core.contracts import Environment
from .._core.documents import check_header, read_json, write_json
from .._core.errors import InputError, unknown_name
from .._core.files import PathLike
from ._casino import Casino
from ._linear_sem import LinearSEM
from ._rewards import RewardLaw, named_law
from ._sampled_network import SampledNetwork
from ._structure import Structure
from ._tabular import TabularEnvironment

_FORMAT, _VERSION = "jaxcb-environment", 2
_FIELDS = [field.name for field in dataclasses.fields(TabularEnvironment)]


# Besides tables. Each has `_to_document` and `_from_document`, and its file names its `kind`.
_KINDS: dict[str, Any] = {"network": SampledNetwork, "linear-sem": LinearSEM, "casino": Casino}


def can_be_saved(env: Environment) -> bool:
    return type(env) in (TabularEnvironment, *_KINDS.values())


def save_environment(env: Environment, path: PathLike) -> None:
    """Write a table, a network, a linear model or a casino, or a batch of them, as JSON.

    Example:
        ```python
        jaxcb.save_environment(jaxcb.make_environment("asia"), "asia.json")
        print(jaxcb.load_environment("asia.json").action_labels)
        ```
    """
    if not can_be_saved(env):
        raise InputError(
            "save_environment takes only a TabularEnvironment, a LinearSEM, a Casino or an "
            f"environment from a network, got {type(env).__name__}"
        )
    write_json(to_document(env), path)


def load_environment(path: PathLike) -> Any:
    """Read an environment that `save_environment` wrote. The file cannot run any code."""
    document = read_json(path)
    try:
        return from_document(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def to_document(env: Any) -> dict[str, Any]:
    for kind, cls in _KINDS.items():
        if type(env) is cls:
            return {"format": _FORMAT, "version": _VERSION, "kind": kind, **env._to_document()}
    # Rebuilding it repeats the checks, which a pytree map or a gradient step would have skipped.
    env = env.replace()
    # Version 2 adds only the structure to a table, so earlier releases can read one without.
    version = 1 if env.told_structure is None else _VERSION
    document: dict[str, Any] = {"format": _FORMAT, "version": version}
    for name in _FIELDS:
        value = getattr(env, name)
        if isinstance(value, RewardLaw):
            options = {key: np.asarray(each).tolist() for key, each in vars(value).items()}
            document[name] = {"law": value.name, **options}
        elif isinstance(value, Structure):
            document[name] = dataclasses.asdict(value)
        elif value is not None:
            document[name] = list(value) if isinstance(value, tuple) else value.tolist()
    return document


def from_document(document: Any) -> Environment:
    check_header(document, _FORMAT, _VERSION)
    fields = {key: value for key, value in document.items() if key not in ("format", "version")}
    if "kind" in fields:
        if (kind := str(fields.pop("kind"))) not in _KINDS:
            raise unknown_name("kind", kind, _KINDS)
        try:
            return _KINDS[kind]._from_document(fields)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"it is damaged: {type(error).__name__}: {error}") from error
    for key in fields:
        if key not in _FIELDS:
            raise unknown_name("key", key, _FIELDS)
    for key in ("marginals", "means"):
        if key not in fields:
            raise InputError(f'the key "{key}" is missing')
    if isinstance(fields.get("rewards"), dict):
        options = dict(fields["rewards"])
        fields["rewards"] = named_law(options.pop("law", None), options)
    if "told_structure" in fields:
        fields["told_structure"] = Structure.from_document(fields["told_structure"])
    return TabularEnvironment(**fields)
