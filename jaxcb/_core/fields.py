"""What a field's annotation says: whether it is compiled in, and its rank in one policy."""

import dataclasses
import enum
import functools
import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

if sys.version_info >= (3, 14):
    import annotationlib

    # Annotations are evaluated when they are read, and may name what is not defined.
    _FORMAT = annotationlib.Format.FORWARDREF
    get_annotations = functools.partial(annotationlib.get_annotations, format=_FORMAT)
    signature = functools.partial(inspect.signature, annotation_format=_FORMAT)
else:
    get_annotations, signature = inspect.get_annotations, inspect.signature

_STATIC_WORDS = {"bool", "int", "str", "None", "NoneType", "Optional", "Union", "tuple", "Tuple"}
_SCALAR_WORDS = {"float", "int", "None", "NoneType", "Optional", "Union", "Array", "ndarray"}


def declare_new_defaults(cls: type) -> None:
    """Honour `scale = 0.1` in a subclass, which a dataclass ignores without an annotation."""
    annotations = get_annotations(cls)
    for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
        if name in vars(cls) and name not in annotations and "ClassVar" not in str(inherited.type):
            cls.__annotations__ = annotations = annotations | {name: inherited.type}
            setattr(
                cls, name, dataclasses.field(default=vars(cls)[name], metadata=inherited.metadata)
            )


def _annotation_text(declared: dataclasses.Field) -> str:
    if type(declared.type) is type:
        return declared.type.__name__
    return re.sub(r"""ForwardRef\((['"])(.*?)\1[^)]*\)""", r"\2", str(declared.type))


def annotation_words(declared: dataclasses.Field) -> list[str]:
    """The unqualified names in a field's annotation, whether it is a type or a string."""
    text = _annotation_text(declared)
    return [word.rpartition(".")[2] for word in re.findall(r"[A-Za-z_][\w.]*", text)]


def is_static(declared: dataclasses.Field) -> bool:
    if declared.metadata.get("static") is not None:
        return declared.metadata["static"]
    if isinstance(declared.type, enum.EnumType):
        return True
    words = annotation_words(declared)
    return bool({"Literal", "Callable"} & set(words)) or set(words) <= _STATIC_WORDS


def is_array(declared: dataclasses.Field) -> bool:
    """Whether it is declared to hold one array, if anything."""
    if declared.metadata.get("by_action") and "dict" not in annotation_words(declared):
        return True
    words = set(annotation_words(declared)) - {"class", "None", "NoneType", "Optional", "Union"}
    return bool(words) and words <= {"Array", "ndarray", "ArrayLike"}


class HostArray(np.ndarray):
    """What a list or a NumPy array becomes in a user's field that is declared an array.

    It takes a traced index and has `.at`, as JAX's arrays do, and yet keeps all its digits.
    """

    @property
    def at(self) -> Any:
        return jnp.asarray(np.asarray(self)).at

    def __getitem__(self, index: Any) -> Any:
        if any(isinstance(each, jax.core.Tracer) for each in jax.tree.leaves(index)):
            return jnp.asarray(np.asarray(self))[index]
        return super().__getitem__(index)

    def __array_wrap__(self, array: Any, context: Any = None, is_scalar: bool = False, /) -> Any:
        return array[()] if is_scalar else array.view(HostArray)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def take_lists_as_arrays(cls: Any, names: Sequence[str]) -> None:
    """Have a dataclass's `__init__` convert these fields, before `__post_init__` sees them."""
    init = cls.__init__
    positional = [each.name for each in dataclasses.fields(cls) if each.init and not each.kw_only]

    def converted(name: str, value: Any) -> Any:
        if name not in names or not isinstance(value, list | tuple | np.ndarray):
            return value
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
            return jnp.asarray(value)
        return np.asarray(value).view(HostArray)

    @functools.wraps(init)
    def converting(self: object, /, *values: Any, **named: Any) -> None:
        first = map(converted, [*positional, *[""] * len(values)], values)
        init(self, *first, **{name: converted(name, each) for name, each in named.items()})

    cls.__init__ = converting


def rank_of(declared: dataclasses.Field) -> int | None:
    if declared.metadata.get("ndim") is not None:
        return declared.metadata["ndim"]
    words = set(annotation_words(declared))
    is_array_of_floats = re.search(r"(ndarray|Array)\[", _annotation_text(declared))
    return 0 if "float" in words and words <= _SCALAR_WORDS and not is_array_of_floats else None
