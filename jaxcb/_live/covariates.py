"""The form of a campaign's covariate: checking one against it, and keeping both as plain data."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from .._core import checks
from .._core.errors import InputError

#: One covariate as the history holds it: each of its arrays as a number or as lists, by name.
Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Form:
    """What is seen before each decision.

    Attributes:
        blank: Zeros in the covariate's structure, shapes and types, or None if there is none.
        values: If it is known to be a whole number, how many values it has.
    """

    blank: Any = None
    values: int | None = None

    @classmethod
    def declared(cls, example: Any, values: int | None = None) -> Self | None:
        """None if neither is given, which leaves it to the first decision."""
        if values is not None:
            values = checks.whole_number("covariate_values", values)
            if example is not None:
                cls(np.int32(0), values).record(example)
            example = 0
        if example is None:
            return None

        def blank(leaf: Any) -> np.ndarray:
            array = _numbers("covariate", leaf)
            return np.zeros(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))

        form = cls(jax.tree.map(blank, example, is_leaf=lambda x: isinstance(x, list)), values)
        if not jax.tree.leaves(form.blank) or _built(_described(form.blank)) is None:
            raise InputError(
                f"covariate must be a number, an array, or a dict or tuple of them, got {example!r}"
            )
        return form

    @classmethod
    def from_document(cls, document: dict[str, Any], told: Self | None) -> Self:
        """`told` is an environment's, which is needed if the covariate has a class of its own."""
        if told is not None:
            if told.document() != document:
                raise InputError("the covariate of env differs from the campaign's")
            return told
        if (blank := _built(document["form"])) is None and document["form"] is not None:
            raise InputError(
                "its covariate has a class of its own, and a file is never trusted to name code. "
                "Pass the environment, as in LivePolicy.load(path, env=...)"
            )
        return cls(blank, document["values"])

    def document(self) -> dict[str, Any]:
        return {
            "form": None if self.blank is None else _described(self.blank),
            "values": self.values,
        }

    @property
    def is_discrete(self) -> bool:
        return all(leaf.dtype.kind in "biu" for leaf in jax.tree.leaves(self.blank))

    def record(self, covariate: Any) -> Record | None:
        """A covariate as it is kept, or its refusal."""
        if self.blank is None:
            if covariate is not None:
                raise InputError(
                    f"this campaign has no covariate, got covariate={covariate!r}. To have one, "
                    "begin a campaign with covariate_values= or an example as covariate="
                )
            return None
        if covariate is None:
            raise InputError("this campaign has a covariate, which is missing: give covariate=")
        try:
            given = jax.tree.structure(self.blank).flatten_up_to(covariate)  # type: ignore[attr-defined]
        except (ValueError, TypeError):
            raise InputError(
                f"covariate must have the form of {self.blank!r}, got {covariate!r}"
            ) from None
        pairs = zip(self._leaves().items(), given, strict=True)
        return {name: self._checked(name, value, like) for (name, like), value in pairs}

    def covariate(self, record: Record | None) -> Any:
        """What the policy is given. With no record, that is `blank`."""
        if record is None:
            return self.blank
        leaves = [np.array(record[name], like.dtype) for name, like in self._leaves().items()]
        return jax.tree.unflatten(jax.tree.structure(self.blank), leaves)

    def _leaves(self) -> dict[str, np.ndarray]:
        return {
            "covariate" + jax.tree_util.keystr(path): leaf
            for path, leaf in jax.tree.leaves_with_path(self.blank)
        }

    def _checked(self, name: str, value: Any, like: np.ndarray) -> Any:
        array = _numbers(name, value)
        if array.shape != like.shape:
            raise InputError(f"{name} must have the shape {like.shape}, got {array.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            cast = array.astype(like.dtype)
        if like.dtype.kind not in "biu":
            if not np.isfinite(cast).all():
                raise InputError(f"{name} must be finite, got {value!r}")
            return array.astype(np.float64).tolist()
        if self.values is not None and not np.isin(array, range(self.values)).all():
            raise InputError(
                f"{name} must be a whole number from 0 to {self.values - 1}, got {value!r}"
            )
        if (cast != array).any():
            raise InputError(
                f"{name} is of type {like.dtype} in this campaign, which cannot hold {value!r}. "
                "For real numbers, begin a campaign with an example such as covariate=0.0"
            )
        return cast.tolist()


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a number or an array of numbers, got {value!r}")
    return array


def _described(tree: Any) -> list[Any]:
    if isinstance(tree, np.ndarray):
        return ["array", str(tree.dtype), list(tree.shape)]
    if type(tree) is dict and all(isinstance(key, str) for key in tree):
        return ["dict", {key: _described(value) for key, value in tree.items()}]
    if type(tree) in (tuple, list):
        return [type(tree).__name__, [_described(value) for value in tree]]
    return ["other", [_described(leaf) for leaf in jax.tree.leaves(tree)]]


def _built(description: list[Any] | None) -> Any:
    """The inverse of `_described`, or None if any part is of another class."""
    match description:
        case ["array", dtype, shape]:
            checks.require_room("covariate", tuple(shape))
            return np.zeros(shape, dtype)
        case ["dict", items]:
            parts = _built(["list", list(items.values())])
            return None if parts is None else dict(zip(items, parts, strict=True))
        case ["tuple" | "list" as kind, items]:
            parts = [_built(item) for item in items]
            if any(part is None for part in parts):
                return None
            return tuple(parts) if kind == "tuple" else parts
    return None
