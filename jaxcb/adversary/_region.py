"""From any real vector, a point, to a member of a space. The arithmetic is NumPy's or JAX's."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._core.pytree import PyTree, float_type
from ..environments._rewards import Empirical

# Beyond this a sigmoid is within 1e-6 of its limit, and a soft-max would start to underflow.
LARGEST_COORDINATE = 14.0
SAMPLING_SCALES = (1.0, 2.0, 3.0, 4.0)
# The points of one scoring are kept to this many numbers where the search can choose.
MOST_COORDINATES = 2**22
# Limits that meet exactly on paper can miss each other by a rounding.
ROUNDING = 1e-9
_ROWS_AT_ONCE = 32


class Region(PyTree):
    """A space as arrays, so that new limits compile nothing."""

    @property
    def size(self) -> int:
        """The length of a point."""
        raise NotImplementedError

    def environment(self, points: Any) -> Any:
        """The environment at one point, or the batch at `[N, size]`."""
        raise NotImplementedError

    def parameters(self, point: np.ndarray) -> Any:
        """What the caller makes that environment from, if it is not its own tables."""
        return None

    def obstacle(self) -> str | None:
        """Why JAX cannot differentiate `environment`, or None."""
        return None

    def program(self) -> object:
        """For the key of compiled code that calls `environment`, if a caller's code is in that."""
        return None


def between(low: Any, high: Any, coordinates: Any) -> Any:
    xp = coordinates.__array_namespace__()
    coordinates = xp.clip(coordinates, -LARGEST_COORDINATE, LARGEST_COORDINATE)
    return low + (high - low) / (1 + xp.exp(-coordinates))


def coordinates_of(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """The inverse of `between`. A value beyond a limit is taken to lie on it."""
    least = np.exp(-LARGEST_COORDINATE)
    part = np.clip((values - low) / np.where(high > low, high - low, 1), least, 1 - least)
    return np.log(part / (1 - part))


def summing_to_one(wanted: Any, least: Any, most: Any) -> Any:
    """Rows within limits. Each entry bears a part of its row's excess in proportion to its room."""
    xp = wanted.__array_namespace__()
    excess = wanted.sum(-1, keepdims=True) - 1
    limit = xp.where(excess > 0, least, most)
    room = xp.abs(wanted - limit).sum(-1, keepdims=True)
    part = xp.minimum(xp.abs(excess) / xp.maximum(room, 1e-12), 1)
    return (1 - part) * wanted + part * limit


def listed_law(values: Any, chances: Any, low: Any, high: Any) -> Empirical:
    """Each cell pays one of the same `[K]` values, with `chances`, `[..., A, Z, K]`."""
    xp, (*instances, actions, contexts, count) = chances.__array_namespace__(), chances.shape
    running = chances.cumsum(-1)
    values, cumulative = (
        xp.broadcast_to(each, chances.shape).reshape(*instances, -1)
        for each in (values, running / running[..., -1:])
    )
    starts = count * np.arange(actions * contexts).reshape(actions, contexts)
    starts = np.broadcast_to(starts, chances.shape[:-1])
    return Empirical(values, cumulative, starts, np.full_like(starts, count), low, high)


def in_blocks(function: Callable[[Any], Any], rows: Any) -> Any:
    """A compiled function of many rows, on the host. It sees one shape, so it compiles once."""
    count = len(jax.tree.leaves(rows)[0])

    def block(start: int) -> Any:
        places = np.arange(start, start + _ROWS_AT_ONCE) % count
        return function(jax.tree.map(lambda leaf: leaf[places].astype(float_type()), rows))

    results = jax.device_get([block(start) for start in range(0, count, _ROWS_AT_ONCE)])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def random_points(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Points at several scales: the wider ones lie near the limits, as worst cases tend to."""
    return np.resize(SAMPLING_SCALES, count)[:, None] * rng.standard_normal((count, size))
