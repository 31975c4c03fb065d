"""Multiples of sqrt(T) / A in integers. In floats, ceil(sqrt(11025) / 7) can come out as 16."""

import jax.numpy as jnp
from jax import Array


def floor_root(value: Array, multiple: int = 1) -> Array:
    """`floor(multiple * sqrt(value))` for an int32 up to 2e9 and a small `multiple`."""
    root = jnp.sqrt(value.astype(jnp.float32)).astype(jnp.int32)
    root = jnp.where(root * root > value, root - 1, root)
    root = jnp.where((root + 1) * (root + 1) <= value, root + 1, root)
    # (multiple * root + j)^2 <= multiple^2 * value, with the large terms cancelled.
    room = multiple**2 * (value - root * root)
    steps = [(2 * multiple * root + j) * j <= room for j in range(1, multiple)]
    return multiple * root + sum(step.astype(jnp.int32) for step in steps)


def ceil_root_over(value: Array, divisor: int) -> Array:
    """`ceil(sqrt(value) / divisor)` for a positive value."""
    return floor_root(value - 1) // divisor + 1


def round_root_over_plus_one(value: Array, divisor: int) -> Array:
    """`round(sqrt(value) / divisor + 1)`, with halves going to the even neighbour."""
    root = floor_root(value)
    shifted = floor_root(value, 2) + 3 * divisor
    half_up = shifted // (2 * divisor)
    is_half = (root * root == value) & (shifted % (2 * divisor) == 0)
    return jnp.where(is_half, half_up - half_up % 2, half_up)
