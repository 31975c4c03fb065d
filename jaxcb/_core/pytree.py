"""The immutable pytree that policies, environments and tallies are made of."""

import dataclasses
import enum
import functools
import inspect
import numbers
import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from .errors import InputError

_STATIC_WORDS = {"bool", "int", "str", "None", "NoneType", "Optional", "Union", "tuple", "Tuple"}
_SCALAR_WORDS = {"float", "int", "None", "NoneType", "Optional", "Union", "Array", "ndarray"}


def field(
    *, default: Any = dataclasses.MISSING, static: bool | None = None, ndim: int | None = None
) -> Any:
    """Declare a field whose annotation does not say enough.

    Args:
        default: The default value.
        static: Whether the value is compiled in (it must then be hashable) or traced. Fields
            annotated as `bool`, `int`, `str`, an enum or a callable are static by default.
        ndim: The rank of an array field in one policy. Further leading axes make a stack of
            policies. A `float` field has rank 0; an array with no `ndim` is shared by the stack.
    """
    return dataclasses.field(default=default, metadata={"static": static, "ndim": ndim})


@dataclass_transform(frozen_default=True, field_specifiers=(field, dataclasses.field))
class PyTree:
    """A frozen dataclass that JAX can trace.

    `jax.tree_util.register_dataclass` is avoided: it gives different classes equal tree
    definitions, so that `jit` can run another class's code, and it reruns `__post_init__` on
    gradients.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _traced_fields: ClassVar[tuple[str, ...]]
    _static_fields: ClassVar[tuple[str, ...]]
    _field_ranks: ClassVar[dict[str, int]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _declare_new_defaults(cls)
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        # The inherited pair is enough, and without these a subclass may repeat the decorator.
        del cls.__setattr__, cls.__delattr__
        fields = dataclasses.fields(cls)
        cls._static_fields = tuple(each.name for each in fields if _is_static(each))
        cls._traced_fields = tuple(each.name for each in fields if not _is_static(each))
        ranks = {each.name: _rank(each) for each in fields if not _is_static(each)}
        cls._field_ranks = {name: rank for name, rank in ranks.items() if rank is not None}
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
        """A copy with some fields changed, checked as a new one would be."""
        return dataclasses.replace(self, **changes)


def _declare_new_defaults(cls: type) -> None:
    """Honour `scale = 0.1` in a subclass, which a dataclass ignores without an annotation."""
    annotations = inspect.get_annotations(cls)
    for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
        if name in vars(cls) and name not in annotations and "ClassVar" not in str(inherited.type):
            cls.__annotations__ = annotations = annotations | {name: inherited.type}
            setattr(
                cls, name, dataclasses.field(default=vars(cls)[name], metadata=inherited.metadata)
            )


def unchecked_replace(tree: Any, **changes: Any) -> Any:
    """A copy of a `PyTree` with fields changed and `__post_init__` not run."""
    copy = object.__new__(type(tree))
    copy.__dict__.update(tree.__dict__, **changes)
    return copy


def settle(tree: PyTree, **values: Any) -> None:
    """Store the normal form of some fields, from `__post_init__`."""
    tree.__dict__.update(values)


def is_traced(*trees: Any) -> bool:
    """Whether any leaf's value is unknown because a JAX transformation is under way."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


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

    fields = {name: getattr(tree, name) for name in tree._traced_fields}
    changed = jax.tree.map(lambda x: change(x) if is_kind(x) else x, fields, is_leaf=is_kind)
    return unchecked_replace(tree, **changed)


def lists_as_arrays(tree: PyTree) -> Any:
    """The tree with a list in a field of known rank made one leaf, as an array would be."""
    lists = {
        name: (jax.numpy if is_traced(value) else np).asarray(value)
        for name in tree._field_ranks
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
            value = getattr(tree, name)
            if value is not None and tree._field_ranks.get(name) == 0 and not is_traced(value):
                value = np.asarray(value, np.float64)
                _require_representable(f"{type(tree).__name__}.{name}", value)
            try:
                changes[name] = canonical(value)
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
    if isinstance(leaf, jax.Array) and (
        is_traced(leaf) or jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    ):
        return leaf
    if not isinstance(leaf, numbers.Number | np.ndarray | np.generic | jax.Array):
        raise TypeError
    array = np.asarray(leaf)
    floating = array.dtype.kind == "f"
    dtype = float_type() if floating else jax.dtypes.canonicalize_dtype(array.dtype)
    return array.astype(dtype, copy=False)


def annotation_words(declared: dataclasses.Field) -> list[str]:
    """The unqualified names in a field's annotation, whether it is a type or a string."""
    annotation = declared.type
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    return [word.rpartition(".")[2] for word in re.findall(r"[A-Za-z_][\w.]*", text)]


def _is_static(declared: dataclasses.Field) -> bool:
    if declared.metadata.get("static") is not None:
        return declared.metadata["static"]
    if isinstance(declared.type, enum.EnumType):
        return True
    words = annotation_words(declared)
    return bool({"Literal", "Callable"} & set(words)) or set(words) <= _STATIC_WORDS


def _rank(declared: dataclasses.Field) -> int | None:
    if declared.metadata.get("ndim") is not None:
        return declared.metadata["ndim"]
    words = set(annotation_words(declared))
    is_array_of_floats = re.search(r"(ndarray|Array)\[", str(declared.type))
    return 0 if "float" in words and words <= _SCALAR_WORDS and not is_array_of_floats else None


def _flatten(tree: PyTree) -> tuple[list[Any], tuple[Any, ...]]:
    values = tree.__dict__
    return (
        [values[name] for name in tree._traced_fields],
        tuple(values[name] for name in tree._static_fields),
    )


def _flatten_with_keys(tree: PyTree) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
    children, static = _flatten(tree)
    keys = map(jax.tree_util.GetAttrKey, tree._traced_fields)
    return list(zip(keys, children, strict=True)), static


def _unflatten(cls: type[PyTree], static: tuple[Any, ...], children: Iterable[Any]) -> PyTree:
    tree = object.__new__(cls)
    tree.__dict__.update(zip(cls._static_fields, static, strict=True))
    tree.__dict__.update(zip(cls._traced_fields, children, strict=True))
    return tree
