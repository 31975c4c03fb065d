"""The text form of a policy or an environment: `name:key=value,key=value`."""

import inspect
import numbers
import pkgutil
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from .errors import InputError, as_input_error, unknown_name

T = TypeVar("T")
_WORDS = {"true": True, "false": False, "none": None}


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name:key=value,...` into the name, which may be `module:Class`, and its options."""
    if not isinstance(text, str):
        raise InputError(f"expected a name as text, got {text!r}")
    head, equals, _ = text.partition("=")
    if not equals:
        return text.strip(), {}
    name, colon, _ = head.rpartition(":")
    if not colon:
        raise InputError(f"options follow a colon, as in name:key=value, got {text!r}")
    options: dict[str, Any] = {}
    for item in _split(text[len(name) + 1 :]):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise InputError(f"expected key=value, got {item!r} in {text!r}")
        if re.fullmatch(r"[-+.\w]+[:; ]\s*\w+=.*", value) and value[0] in "+-.0123456789":
            raise InputError(f"options are separated by commas, got {item!r} in {text!r}")
        if key in options:
            raise InputError(f"{key} is given twice in {text!r}")
        options[key] = _parse_value(value)
    return name.strip(), options


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    items, depth, start = [], 0, 0
    for place, character in enumerate(text):
        depth += (character == "[") - (character == "]")
        if character == "," and depth == 0:
            items.append(text[start:place])
            start = place + 1
    if depth:
        raise InputError(f"the brackets in {text!r} do not match")
    return [*items, text[start:]]


def _parse_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        items: list[str] = []
        for item in _split(text[1:-1]) if text[1:-1].strip() else []:
            key, equals, _ = item.partition("=")
            # In [hac-ucb:delta=0.1,slack_scale=0,ucb] the second option belongs to the first name.
            if items and equals and ":" not in key:
                items[-1] += "," + item
            else:
                items.append(item.strip())
        return [_parse_value(item) for item in items]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def spell(name: str, options: Mapping[str, Any]) -> str:
    """The inverse of `parse`."""
    listed = ",".join(f"{key}={spell_value(value)}" for key, value in options.items())
    return f"{name}:{listed}" if listed else name


def spell_value(value: Any) -> str:
    if hasattr(value, "shape"):
        array = np.asarray(value)
        value = list(array) if array.ndim else array[()]
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell_value, value))}]"
    if value is None or isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, numbers.Real) else str(value)


def resolve(
    name: str, kind: str, built_in: Mapping[str, T], wanted: str, fits: Callable[[Any], bool]
) -> T:
    """What a built-in name, or a user's `module:attribute`, stands for. It must be a `wanted`."""
    if name in built_in:
        return built_in[name]
    module, _, attribute = name.partition(":")
    if module in built_in:
        raise InputError(f"expected key=value after the colon in {name!r}")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]):
        raise unknown_name(kind, name, built_in)
    try:
        members = vars(pkgutil.resolve_name(f"{module}:"))
    except Exception as error:
        raise InputError(
            f"cannot import {module} for the {kind} {name}: {type(error).__name__}: {error}"
        ) from error
    if not fits(members.get(attribute)):
        known = [key for key, value in members.items() if fits(value) and key[0] != "_"]
        raise unknown_name(f"{wanted} in {module}", attribute, known)
    return members[attribute]


def options_taken(maker: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that have names of their own."""
    every = inspect.signature(maker).parameters.values()
    return {p.name: p for p in every if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def build(
    name: str, maker: Callable[..., Any], in_text: dict[str, Any], keywords: dict[str, Any]
) -> Any:
    """Call `maker` with the options from the text and from keywords, naming a wrong one."""
    for key in in_text.keys() & keywords.keys():
        raise InputError(f"{key} is given twice: in the name of {name} and as an argument")
    options = in_text | keywords
    parameters = options_taken(maker)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in inspect.signature(maker).parameters.values())
    for key in options:
        if key not in parameters and not takes_any:
            raise unknown_name(f"{name} option", key, parameters)
    for key, parameter in parameters.items():
        if parameter.default is inspect.Parameter.empty and key not in options:
            raise InputError(f"{name} needs the option {key}, as in {name}:{key}=...")
    with as_input_error():
        return maker(**options)
