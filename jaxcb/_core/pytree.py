"""The immutable pytree that policies, environments and tallies are made of."""

import dataclasses
import functools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from . import copies
from .errors import InputError
from .fields import declare_new_defaults, is_array, is_static, rank_of, take_lists_as_arrays
from .functions import hide_functions, show_functions

_LONGEST_REPR = 200


def field(
    *,
    default: Any = dataclasses.MISSING,
    static: bool | None = None,
    ndim: int | None = None,
    by_action: bool | None = None,
) -> Any:
    """Declare a field whose annotation does not say enough.

    Args:
        default: The default value.
        static: Whether the value is compiled in (it must then be hashable) or traced. Fields
            annotated as `bool`, `int`, `str`, an enum or a callable are static by default.
        ndim: The rank of an array field in one policy. Further leading axes make a stack of
            policies. A `float` field has rank 0; an array with no `ndim` is one value, which
            only `stack` makes into several.
        by_action: Whether the first axis of a policy's field is the actions. It then follows
            `shuffle_actions=True`.
    """
    if by_action and static:
        raise InputError("a field that is by_action cannot be static: each run reorders it")
    declared = {"static": False if by_action else static, "ndim": ndim, "by_action": by_action}
    return dataclasses.field(default=default, metadata=declared)


@dataclass_transform(frozen_default=True, field_specifiers=(field, dataclasses.field))
class PyTree:
    """A frozen dataclass that JAX can trace.

    `jax.tree_util.register_dataclass` is avoided: it gives different classes equal tree
    definitions, so that `jit` can run another class's code, and it reruns `__post_init__` on
    gradients.
    """

    # `_given` is for `copies`. `_stacked_ranks` is each leaf's rank in one member, where `stack`
    # has joined leaves that declare none. Both are slots so that `vars` holds only fields.
    __slots__ = ("__dict__", "__weakref__", "_given", "_stacked_ranks")

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _traced_fields: ClassVar[tuple[str, ...]]
    _static_fields: ClassVar[tuple[str, ...]]
    _field_ranks: ClassVar[dict[str, int]]
    _array_fields: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        has_own_init = "__init__" in vars(cls)
        declare_new_defaults(cls)
        copies.remember_given_fields(cls)
        dataclasses.dataclass(frozen=True, eq=False, repr=cls.__repr__ is not brief_repr)(cls)
        # The inherited pair is enough, and without these a subclass may repeat the decorator.
        del cls.__setattr__, cls.__delattr__
        fields = dataclasses.fields(cls)
        cls._static_fields = tuple(each.name for each in fields if is_static(each))
        cls._traced_fields = tuple(each.name for each in fields if not is_static(each))
        ranks = {each.name: rank_of(each) for each in fields if not is_static(each)}
        cls._field_ranks = {name: rank for name, rank in ranks.items() if rank is not None}
        arrays = [each.name for each in fields if each.name in ranks and is_array(each)]
        if arrays and not has_own_init and not cls.__module__.startswith("jaxcb."):
            take_lists_as_arrays(cls, arrays)
        cls._array_fields = tuple(dict.fromkeys([*cls._field_ranks, *arrays]))
        jax.tree_util.register_pytree_with_keys(
            cls, _flatten_with_keys, functools.partial(_unflatten, cls), _flatten
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(
            f"{type(self).__name__} is immutable: use .replace({name}=...)"
        )

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"{type(self).__name__} is immutable")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, checked as a new one would be.

        A field that `__post_init__` transforms is not transformed again.
        """
        copy = copies.replace(self, changes)
        if (ranks := stacked_ranks(self)) is not None and structure(
            with_stacked_ranks(self, None)
        ) == structure(with_stacked_ranks(copy, None)):
            object.__setattr__(copy, "_stacked_ranks", ranks)
        return copy

    def __setstate__(self, state: Any) -> None:
        fields, slots = state if isinstance(state, tuple) else (state, {})
        self.__dict__.update(fields or {})
        for name, value in slots.items():
            object.__setattr__(self, name, value)


def brief_repr(tree: Any) -> str:
    """A dataclass's `repr`, with each long field cut down to its shape or its beginning."""

    def shown(value: Any) -> str:
        text = repr(value[:_LONGEST_REPR] if isinstance(value, tuple) else value)
        if len(text) <= _LONGEST_REPR:
            return text
        if hasattr(value, "shape"):
            return f"<{value.dtype}{list(value.shape)}>"
        return text[:_LONGEST_REPR] + "..."

    names = [each.name for each in dataclasses.fields(tree) if each.repr]
    return f"{type(tree).__name__}({', '.join(f'{n}={shown(vars(tree)[n])}' for n in names)})"


def stacked_ranks(tree: PyTree) -> tuple[int | None, ...] | None:
    return getattr(tree, "_stacked_ranks", None)


def with_stacked_ranks(tree: Any, ranks: tuple[int | None, ...] | None) -> Any:
    """A copy of a `PyTree` that has these as its `_stacked_ranks`."""
    copy = object.__new__(type(tree))
    copy.__dict__.update(tree.__dict__)
    if ranks is not None:
        object.__setattr__(copy, "_stacked_ranks", ranks)
    return copy


def unchecked_replace(tree: Any, **changes: Any) -> Any:
    """A copy of a `PyTree` with fields changed and `__post_init__` not run."""
    copy = with_stacked_ranks(tree, stacked_ranks(tree))
    copy.__dict__.update(changes)
    return copy


def settle(tree: PyTree, **values: Any) -> None:
    """Store the normal form of some fields, from `__post_init__`."""
    tree.__dict__.update(values)


def is_traced(*trees: Any) -> bool:
    """Whether any leaf's value is unknown because a JAX transformation is under way."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_key(value: Any) -> bool:
    """Whether it is an array of JAX keys."""
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def numbers_of(leaf: Any) -> np.ndarray:
    """A leaf as a NumPy array, even if it holds JAX keys."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def leaf_names(tree: Any) -> list[str]:
    """Each leaf's path, such as `network['bias']`."""
    paths = jax.tree.leaves_with_path(tree)
    return [jax.tree_util.keystr(path).removeprefix(".") for path, _ in paths]


def structure(tree: Any) -> Any:
    """The tree without its leaves, for comparing."""
    return jax.tree.structure(tree)


def float_type() -> np.dtype:
    """float32, or float64 when JAX's x64 mode is on."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def map_nested(tree: PyTree, kind: type, change: Callable[[Any], Any]) -> Any:
    """A copy of `tree`, with `change` applied to each `kind` that its fields hold."""

    def is_kind(node: Any) -> bool:
        return isinstance(node, kind)

    fields = {name: vars(tree)[name] for name in tree._traced_fields}
    changed = jax.tree.map(lambda x: change(x) if is_kind(x) else x, fields, is_leaf=is_kind)
    return unchecked_replace(tree, **changed)


def lists_as_arrays(tree: PyTree) -> Any:
    """The tree with a list in a field that is declared an array made one leaf."""
    lists = {
        name: (jax.numpy if is_traced(value) else np).asarray(value)
        for name in tree._array_fields
        if isinstance(value := getattr(tree, name), list | tuple)
    }
    return map_nested(unchecked_replace(tree, **lists), PyTree, lists_as_arrays)


def canonical(tree: Any) -> Any:
    """The tree with each leaf an array of JAX's working precision.

    A Python float, an int given for a float and a float32 scalar would otherwise each compile.
    """
    if isinstance(tree, PyTree):
        changes = {}
        for name in tree._traced_fields:
            value = vars(tree)[name]
            if value is not None and tree._field_ranks.get(name) == 0 and not is_traced(value):
                value = np.asarray(value, np.float64)
                _require_representable(f"{type(tree).__name__}.{name}", value)
            try:
                changes[name] = show_functions(canonical(hide_functions(value)))
            except TypeError:
                raise InputError(
                    f"{type(tree).__name__}.{name} must hold numbers, got {value!r}; declare "
                    "other values with jaxcb.field(static=True)"
                ) from None
        return unchecked_replace(tree, **changes)
    return jax.tree.map(_canonical_leaf, tree, is_leaf=lambda node: isinstance(node, PyTree))


def _require_representable(name: str, value: np.ndarray) -> None:
    limits, size = np.finfo(float_type()), np.abs(value)
    is_lost = ((size > 0) & (size < limits.tiny)) | ((size > limits.max) & (size < np.inf))
    if is_lost.any():
        raise InputError(
            f"{name}={value[is_lost][0]:g} is beyond the range of {limits.dtype}: for float64, "
            "set JAX_ENABLE_X64=1"
        )


def _canonical_leaf(leaf: Any) -> Any:
    if isinstance(leaf, PyTree):
        return canonical(leaf)
    if is_key(leaf) or (isinstance(leaf, jax.Array) and is_traced(leaf)):
        return leaf
    if not isinstance(leaf, numbers.Number | np.ndarray | np.generic | jax.Array):
        raise TypeError
    array = np.asarray(leaf)
    floating = array.dtype.kind == "f"
    dtype = float_type() if floating else jax.dtypes.canonicalize_dtype(array.dtype)
    return array.astype(dtype, copy=False)


def _flatten(tree: PyTree) -> tuple[list[Any], tuple[Any, ...]]:
    values = tree.__dict__
    traced = [values[name] for name in tree._traced_fields]
    children = list(map(hide_functions, traced))
    static = tuple(values[name] for name in tree._static_fields)
    ranks = stacked_ranks(tree)
    if ranks is not None or any(map(operator.is_not, children, traced)):
        static += (ranks,)
    return children, static


def _flatten_with_keys(tree: PyTree) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
    children, static = _flatten(tree)
    keys = map(jax.tree_util.GetAttrKey, tree._traced_fields)
    return list(zip(keys, children, strict=True)), static


def _unflatten(cls: type[PyTree], static: tuple[Any, ...], children: Iterable[Any]) -> PyTree:
    tree = object.__new__(cls)
    if len(static) > len(cls._static_fields):
        static, ranks, children = static[:-1], static[-1], map(show_functions, children)
        if ranks is not None:
            object.__setattr__(tree, "_stacked_ranks", ranks)
    tree.__dict__.update(zip(cls._static_fields, static, strict=True))
    tree.__dict__.update(zip(cls._traced_fields, children, strict=True))
    return tree
