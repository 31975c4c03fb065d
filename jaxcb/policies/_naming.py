"""Policies by name: `ucb`, `hac-ucb:trust_marginals=true` or a user's `module:Class`."""

import dataclasses
import importlib
from typing import Any

import jax

from .._core import checks, names
from .._core.contracts import Policy
from .._core.errors import InputError, unknown_name
from .._core.pytree import annotation_words

# Classes are named, not imported, because meta-policies import this module.
_CLASS_NAMES = {
    "ucb": "UCB",
    "c-ucb": "CUCB",
    "c-ucb-2": "CUCB2",
    "hac-ucb": "HACUCB",
    "corral": "Corral",
    "adaptive-ts": "AdaptiveTS",
    "c-ucb-2-nair": "NairCUCB2",
    "uniform": "Uniform",
    "kl-ucb": "KLUCB",
    "moss": "MOSS",
    "ts": "TS",
    "c-ts": "CTS",
    "cl-ucb": "CLUCB",
    "cl-ts": "CLTS",
    "separating-set-ts": "SeparatingSetTS",
    "phased-elimination": "PhasedElimination",
    "exp4": "EXP4",
    "dynamic-balancing": "DynamicBalancing",
    "parallel-bandit": "ParallelBandit",
}


def built_in_policies() -> dict[str, type[Policy]]:
    """Each built-in policy's class, by name."""
    package = importlib.import_module("jaxcb.policies")
    return {name: getattr(package, attribute) for name, attribute in _CLASS_NAMES.items()}


def make_policy(name: str, /, **options: Any) -> Policy:
    """The policy with this name.

    Args:
        name: A built-in name or `module:Class`, which is imported. Options may follow, as in
            `hac-ucb:delta=0.01,trust_marginals=true`.
        **options: Further values for the policy's fields.
    """
    name, in_text = names.parse(name)
    kind = policy_class(name)
    given = in_text | options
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


def policy_class(name: str) -> type[Policy]:
    if name in _CLASS_NAMES:
        return built_in_policies()[name]
    module_name, _, attribute = name.partition(":")
    if module_name in _CLASS_NAMES:
        raise InputError(f"expected key=value after the colon in {name!r}")
    if "," in name:
        raise InputError(f"expected one policy, got {name!r}: on the command line, repeat -p")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]):
        raise unknown_name("policy", name, _CLASS_NAMES)
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(
            f"cannot import {module_name} for the policy {name}: {type(error).__name__}: {error}"
        ) from error
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Policy)
    }
    if attribute not in classes:
        raise unknown_name(f"jaxcb.Policy subclass in {module_name}", attribute, classes)
    return classes[attribute]


def policy_name(policy: Policy) -> str:
    """The text that `make_policy` turns back into this policy. Defaults are left out."""
    kind = type(policy)
    built_in = {value: key for key, value in built_in_policies().items()}
    options = {}
    for field in dataclasses.fields(policy):
        value = with_policies_named(getattr(policy, field.name))
        if names.spell_value(value) != names.spell_value(with_policies_named(field.default)):
            options[field.name] = value
    return names.spell(built_in.get(kind, f"{kind.__module__}:{kind.__name__}"), options)


def with_policies_named(value: Any) -> Any:
    if isinstance(value, Policy):
        return policy_name(value)
    if isinstance(value, list | tuple):
        return [with_policies_named(each) for each in value]
    if isinstance(value, jax.core.Tracer):
        return "traced"
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )
    return jax.random.key_data(value) if is_key else value


def as_policy(value: Any, argument: str = "policy") -> Policy:
    """A policy, given one or its name."""
    if isinstance(value, str):
        return make_policy(value)
    if not isinstance(value, Policy):
        raise InputError(f"{argument} must be a jaxcb.Policy instance or a name, got {value!r}")
    return value


def as_bases(values: Any) -> tuple[Policy, ...]:
    """The base policies of a meta-policy."""
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"bases must be a list of one or more policies, got {values!r}")
    return tuple(as_policy(value, "each of bases") for value in values)
