"""JAX's element types and constants, in C++."""

import math
from typing import Any

import jax
import numpy as np

BOOL, INT = np.dtype(bool), np.dtype(np.int32)

# Half precision is left out: XLA may keep extra digits between operations, so that no one result
# is the right one. Keys and complex numbers are pairs of words, which can be moved and taken apart.
_TYPES = {
    "bool": "bool",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "uint16": "u16",
    "uint32": "u32",
    "uint64": "u64",
    "float32": "f32",
    "float64": "f64",
    "complex64": "Pair<f32>",
    "complex128": "Pair<f64>",
    "key<fry>": "Key",
}


def has_type(dtype: Any) -> bool:
    return str(dtype) in _TYPES


def c_type(dtype: Any) -> str:
    return _TYPES[str(dtype)]


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def kind(dtype: Any) -> str:
    """NumPy's letter for the kind of type, or `k` for a key."""
    return "k" if is_key(dtype) else dtype.kind


def literal(number: Any, dtype: Any) -> str:
    """A constant, to the bit."""
    name, value = c_type(dtype), np.asarray(number, dtype)
    if dtype.kind == "c":
        parts = (literal(part, value.real.dtype) for part in (value.real, value.imag))
        return f"{name}{{{', '.join(parts)}}}"
    if dtype.kind != "f":
        return f"{name}({int(value) % 2**64}ull)" if abs(int(value)) >> 31 else f"{name}({value:d})"
    if math.isfinite(value):
        return f"{name}({float(value).hex()})"
    word = value.view(f"u{dtype.itemsize}")
    return f"bitcast<{name}>({literal(word, word.dtype)})"


def extremes(dtype: Any) -> tuple[Any, Any]:
    """The least and the greatest value of a type."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
