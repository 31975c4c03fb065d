"""A policy and its arrays as JSON, and back. Nothing that a file names is ever imported."""

import dataclasses
from typing import Any

import jax
import numpy as np

from .._core import names
from .._core.contracts import Policy
from .._core.errors import InputError
from .._core.pytree import PyTree
from ..policies._naming import built_in_policies, make_policy


def settings_of(value: Any, path: str = "policy") -> dict[str, str]:
    """Every field of a policy as text, by path. Modules are left out, since code gets moved."""
    if isinstance(value, PyTree):
        settings = {path: type(value).__name__}
        for field in dataclasses.fields(value):
            settings |= settings_of(getattr(value, field.name), f"{path}.{field.name}")
        return settings
    if isinstance(value, list | tuple) and any(isinstance(each, PyTree) for each in value):
        settings = {path: f"{len(value)} items"}
        for place, each in enumerate(value):
            settings |= settings_of(each, f"{path}[{place}]")
        return settings
    if callable(value):
        return {path: getattr(value, "__name__", type(value).__name__)}
    return {path: names.spell_value(value)}


def check_settings(policy: Policy, saved: dict[str, str]) -> None:
    """Refuse another policy than the saved one. A field that was added since is no difference."""
    current = settings_of(policy)
    for path, value in saved.items():
        if current.get(path) != value:
            raise InputError(
                f"it was saved with {path} = {value}, and cannot continue with {current.get(path)}"
            )


def built_in_policy(name: str) -> Policy:
    """The policy of that name, provided that it and all of its bases are built in."""
    _require_built_in(name)
    return make_policy(name)


def _require_built_in(value: Any) -> None:
    if isinstance(value, list):
        for each in value:
            _require_built_in(each)
    elif isinstance(value, str) and ":" in value:
        name, options = names.parse(value)
        if name not in built_in_policies():
            raise InputError(
                f"{name!r} is not built in, and a file is never trusted to name code. Pass the "
                "policy yourself, as in LivePolicy.load(path, policy=...)"
            )
        _require_built_in(list(options.values()))


def pack(tree: Any) -> dict[str, Any]:
    """Each array's type, shape and exact values, by its path in the tree."""
    packed = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        values = array.ravel().tolist()
        # JSON has no infinity and no NaN.
        for place in np.flatnonzero(~np.isfinite(array)):
            values[place] = str(values[place])
        packed[jax.tree_util.keystr(path)] = [str(leaf.dtype), list(leaf.shape), values]
    return packed


def unpack(packed: dict[str, Any], template: Any) -> Any:
    """The inverse of `pack`, given a tree of the same shapes and types."""
    pairs, structure = jax.tree.flatten_with_path(template)
    expected = {jax.tree_util.keystr(path): leaf for path, leaf in pairs}
    if differing := sorted(packed.keys() ^ expected.keys()):
        raise InputError(f"the saved state and this policy's differ in {differing[0]}")
    return jax.tree.unflatten(
        structure, [_unpack_leaf(path, packed[path], leaf) for path, leaf in expected.items()]
    )


def _unpack_leaf(path: str, saved: list[Any], like: Any) -> Any:
    dtype, shape, values = saved
    if (dtype, shape) != (str(like.dtype), list(like.shape)):
        hint = ""
        if shape == list(like.shape) and {dtype[-2:], str(like.dtype)[-2:]} == {"32", "64"}:
            hint = f". Load it inside `with jax.enable_x64({dtype.endswith('64')}):`"
        raise InputError(
            f"state{path} was saved as {dtype}{shape}, and this policy has "
            f"{like.dtype}{list(like.shape)}{hint}"
        )
    if _is_key(like):
        words = jax.device_put(np.array(values, np.uint32).reshape(*shape, -1))
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(like))
    if None in values:
        raise InputError(f"state{path} has a gap where a number should be")
    numbers = [float(each) if isinstance(each, str) else each for each in values]
    return np.array(numbers, like.dtype).reshape(shape)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
