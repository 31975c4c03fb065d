"""A policy as a JSON file. Reading one imports nothing and runs no `__post_init__` but ours."""

import dataclasses
import enum
import sys
from typing import Any

import jax
import numpy as np

from .._core import copies
from .._core.arrays import pack, pack_array, unpack, unpack_array
from .._core.contracts import Policy
from .._core.documents import check_header, read_json, write_json
from .._core.errors import InputError, unknown_name
from .._core.files import PathLike
from .._core.functions import hide_functions, show_functions
from .._core.pytree import PyTree
from ._classes import built_in_policies, class_name
from ._code import code_digests, is_same_code

_FORMAT, _VERSION = "jaxcb-policy", 1
_SEQUENCES = {"list": list, "tuple": tuple}
_MISSING: Any = dataclasses.MISSING


def write_policy(policy: Policy, path: PathLike) -> None:
    write_json({"format": _FORMAT, "version": _VERSION, **_encode(policy.replace())}, path)


def read_policy(path: PathLike, like: Policy | type[Policy] | None) -> Policy:
    document = read_json(path)
    kind = like if isinstance(like, type) else type(like)
    if like is not None and not issubclass(kind, Policy):
        raise InputError(f"like must be a jaxcb.Policy or a subclass, got {like!r:.80}")
    try:
        check_header(document, _FORMAT, _VERSION)
        policy = _decode_tree(document, like, "")
        if not isinstance(policy, Policy):
            raise InputError(f"{document['class']} is not a policy")
        return policy
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _encode(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return {"enum": class_name(type(value)), "member": value.name}
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is float and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | jax.Array):
        return {"array" if isinstance(value, np.ndarray) else "jax array": pack_array(value)}
    if isinstance(value, PyTree):
        fields = {
            each.name: _encode(getattr(value, each.name)) for each in dataclasses.fields(value)
        }
        return {"class": class_name(type(value)), "fields": fields}
    if type(value) in _SEQUENCES.values():
        return {type(value).__name__: list(map(_encode, value))}
    if type(value) is dict:
        return {"dict": [[_encode(key), _encode(each)] for key, each in value.items()]}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"named tuple": class_name(type(value)), "items": list(map(_encode, value))}
    is_tree = jax.tree_util.is_tree_node(type(value))
    arrays = pack(hide_functions(value) if is_tree else ())
    return {"code": _description(value), "digests": code_digests(value), "arrays": arrays}


def _description(value: Any) -> str:
    """What a function, a module or another object is called, in any process."""
    if jax.tree_util.is_tree_node(type(value)):
        functions = [_description(leaf) for leaf in jax.tree.leaves(value) if callable(leaf)]
        return " ".join([type(value).__name__, *functions])
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)


def _decode(saved: Any, like: Any, path: str) -> Any:
    if isinstance(saved, list):
        return [_decode(each, None, path) for each in saved]
    if not isinstance(saved, dict):
        return saved
    if "class" in saved:
        return _decode_tree(saved, like if isinstance(like, PyTree) else None, f"{path}.")
    if "code" in saved:
        return _decode_code(saved, like, path)
    if "enum" in saved:
        members = type(like) if isinstance(like, enum.Enum) else _imported(saved["enum"], enum.Enum)
        return members[saved["member"]]
    if "named tuple" in saved:
        kind = type(like) if hasattr(like, "_fields") else _imported(saved["named tuple"], tuple)
        return kind._make(_decode_items(saved["items"], like, path))
    ((tag, content),) = saved.items()
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](_decode_items(content, like, path))
    if tag == "dict":
        pairs = [(_decode(key, None, path), each) for key, each in content]
        likes = like if isinstance(like, dict) else {}
        return {key: _decode(each, likes.get(key), f"{path}[{key!r}]") for key, each in pairs}
    if tag in ("array", "jax array"):
        array = unpack_array(path, content)
        return array if tag == "array" else jax.numpy.asarray(array)
    if tag == "float":
        return float(content)
    raise InputError(f"{path} is of an unknown kind, {tag!r}")


def _decode_items(items: list[Any], like: Any, path: str) -> list[Any]:
    likes = dict(enumerate(like)) if isinstance(like, list | tuple) else {}
    return [_decode(each, likes.get(at), f"{path}[{at}]") for at, each in enumerate(items)]


def _decode_code(saved: dict[str, Any], like: Any, path: str) -> Any:
    if like is None or like is _MISSING or _description(like) != saved["code"]:
        raise InputError(
            f"{path} was {saved['code']!r}, which is code that a file cannot hold. Give the field "
            "such a default, or pass a policy that has it, as in load_policy(path, like=policy)"
        )
    # The first files have no digests.
    if not is_same_code(like, saved.get("digests", {})):
        raise InputError(
            f"{path} was another {saved['code']!r} than this one: its code differs, or a value "
            "that it reads. Pass a policy that has the one that was saved, as in "
            "load_policy(path, like=policy)"
        )
    if not jax.tree_util.is_tree_node(type(like)):
        return like
    restored = unpack(saved["arrays"], jax.tree.map(jax.numpy.asarray, hide_functions(like)), path)
    return show_functions(jax.tree.map(jax.numpy.asarray, restored))


def _decode_tree(saved: dict[str, Any], like: Any, prefix: str) -> Any:
    kind = _kind(saved["class"], like, is_required=not prefix)
    declared = {each.name: each for each in dataclasses.fields(kind)}
    for name in saved["fields"].keys() - declared.keys():
        raise unknown_name(f"field of {kind.__name__}", name, declared)
    values = {}
    for name, field in declared.items():
        if isinstance(like, kind):
            usual = getattr(like, name)
        else:
            usual = field.default_factory() if callable(field.default_factory) else field.default
        if name in saved["fields"]:
            values[name] = _decode(saved["fields"][name], usual, prefix + name)
        elif usual is _MISSING or copies.has_users_post_init(kind):
            raise InputError(f"the field {prefix}{name} is missing")
        else:
            values[name] = usual
    tree = object.__new__(kind)
    vars(tree).update(values)
    # The file holds what a user's __post_init__ made, so only ours may run on it, as a check.
    return tree.replace()


def _kind(name: str, like: Any, is_required: bool) -> Any:
    """The class of `like` if it has the saved name, whatever its module, since code gets moved."""
    if like is not None:
        kind = like if isinstance(like, type) else type(like)
        if class_name(kind).rpartition(":")[2] == name.rpartition(":")[2]:
            return kind
        if is_required:
            raise InputError(f"it holds {name}, and not {class_name(kind)}")
    return built_in_policies().get(name) or _imported(name, PyTree)


def _imported(name: str, base: type) -> Any:
    module, colon, attribute = name.partition(":")
    if not colon:
        raise unknown_name("policy", name, built_in_policies())
    kind = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(
            f"{name} is not built in or imported, and a file is never trusted to name code. Name "
            f"the class yourself, as in {name}:file=PATH or load_policy(path, like={attribute})"
        )
    return kind
