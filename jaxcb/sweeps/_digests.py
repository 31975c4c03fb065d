"""The hash behind the ids of cells and the names of pieces. Stored folders depend on it."""

import hashlib
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np


def numbers_of(leaf: Any) -> np.ndarray:
    """A leaf of a pytree as a NumPy array, even if it is a JAX key."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def digest(parts: Iterable[Any]) -> str:
    """A short hash of texts and arrays that is the same on every machine."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            state.update(f"{len(part)}:{part}".encode(errors="backslashreplace"))
        else:
            array = np.ascontiguousarray(numbers_of(part), "<f8")
            state.update(repr(array.shape).encode() + array.tobytes())
    return state.hexdigest()[:24]
