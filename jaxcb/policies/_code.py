"""Knowing a function again, in a file that cannot hold it and has no task to trace it on."""

import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Mapping

import jax
import numpy as np

from .._core.pytree import is_key, numbers_of

# Each version of Python compiles a function differently, and so has its own digest of the code.
_CODE = f"code on {sys.implementation.cache_tag}"
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def code_digests(value: object) -> dict[str, str]:
    """Hashes of the functions in a field, and of the values that they read.

    An installed package's function goes by its name, and a pytree's own numbers are left out.
    """
    found: dict[str, list[object]] = {"values": [], _CODE: []}

    def note(part: object, within: tuple[object, ...]) -> None:
        if any(part is each for each in within):
            return
        if isinstance(part, np.ndarray | np.generic | jax.Array) or is_key(part):
            found["values"].append(numbers_of(part).tolist())
        elif isinstance(part, int | float | complex | str):
            found["values"].append(part)
        elif isinstance(part, types.CodeType):
            found[_CODE] += [part.co_code, part.co_names, *_whole_numbers(part.co_consts)]
        else:
            found["values"].append(getattr(part, "__name__", type(part).__name__))
        for each in jax.tree.leaves(_parts_of(part)):
            note(each, (*within, part))

    for leaf in filter(callable, jax.tree.leaves(value)):
        note(leaf, ())
    return {name: hashlib.sha256(ascii(x).encode()).hexdigest()[:16] for name, x in found.items()}


def is_same_code(value: object, saved: Mapping[str, str]) -> bool:
    return all(saved.get(name, digest) == digest for name, digest in code_digests(value).items())


def _whole_numbers(constants: tuple[object, ...]) -> list[object]:
    """Some versions of Python list these among a function's constants, and some do not."""
    return [each for each in constants if isinstance(each, int | tuple | str)]


def _parts_of(value: object) -> object:
    if isinstance(value, types.CodeType):
        return [each for each in value.co_consts if isinstance(each, float | types.CodeType)]
    if isinstance(value, types.FunctionType):
        is_installed = value.__code__.co_filename.startswith(_INSTALLED)
        if is_installed and value.__qualname__ == value.__name__:
            return ()
        read = inspect.getclosurevars(value)
        given = read.nonlocals, value.__defaults__, value.__kwdefaults__
        return given if is_installed else (value.__code__, read.globals, given)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type | types.ModuleType) or not hasattr(value, "__dict__"):
        return ()
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    source = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    if source.startswith(_INSTALLED):
        return ()
    return vars(value), vars(type(value)).get("__call__")
