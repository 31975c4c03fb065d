"""From any real vector to an environment that meets a space's constraints."""

from typing import Any

import numpy as np

from .._core.pytree import PyTree
from ..environments._rewards import Empirical
from ..environments._tabular import TabularEnvironment

# Beyond this a sigmoid is within 1e-6 of its limit, and a soft-max would start to underflow.
LARGEST_COORDINATE = 14.0


class Region(PyTree):
    """A space as arrays, so that new limits compile nothing. The arithmetic is NumPy's or JAX's.

    Attributes:
        least_marginals: `[A, Z]`. If the marginals are fixed, these are they.
        most_marginals: `[A, Z]`, or None if the floor is the only limit.
        least_means: `[A, Z]`.
        most_means: `[A, Z]`.
        is_reachable: `[A, Z]`, the cells that count towards the benign gap.
        least_base: `[Z]`. A context's means lie between its base and the base plus `gap`.
        most_base: `[Z]`.
        told: `[A, Z]`, marginals that the learner is told whatever the truth, or None.
        told_error: The L1 distance from the truth within which told marginals are searched.
        two_point_range: The two possible rewards, if `rewards` is None.
    """

    least_marginals: Any
    most_marginals: Any
    least_means: Any
    most_means: Any
    is_reachable: Any
    least_base: Any
    most_base: Any
    gap: float
    floor: float
    told: Any
    told_error: float | None
    rewards: Any
    two_point_range: Any
    has_fixed_marginals: bool

    @property
    def size(self) -> int:
        """The length of a point."""
        tables = 1 + (not self.has_fixed_marginals) + (self.told_error is not None)
        return tables * self.least_means.size + self.least_means.shape[1]

    def environment(self, points: Any) -> TabularEnvironment:
        """The environments at `points`, `[..., size]`."""
        xp = points.__array_namespace__()
        actions, contexts = self.least_means.shape
        batch = points.shape[:-1]
        points = xp.clip(points, -LARGEST_COORDINATE, LARGEST_COORDINATE)
        tables = points[..., contexts:].reshape(*batch, -1, actions, contexts)
        means = self._means(points[..., None, :contexts], tables[..., 0, :, :])
        marginals = xp.broadcast_to(self.least_marginals, means.shape)
        if not self.has_fixed_marginals:
            marginals = self._marginals(tables[..., 1, :, :])
        told = self.told
        if self.told_error is not None:
            told = self._told(marginals, tables[..., -1, :, :])
        rewards = self._two_point_law(means) if self.rewards is None else self.rewards
        return TabularEnvironment(marginals, means, rewards, told)

    def _means(self, for_base: Any, for_cells: Any) -> Any:
        xp = for_cells.__array_namespace__()
        base = _between(self.least_base, self.most_base, for_base)
        least, most = self.least_means, self.most_means
        low = xp.where(self.is_reachable & (base > least), base, least)
        high = xp.where(self.is_reachable & (base + self.gap < most), base + self.gap, most)
        return xp.where(high > low, _between(low, high, for_cells), low)

    def _marginals(self, coordinates: Any) -> Any:
        if self.most_marginals is None:
            return self._above_floor(coordinates)
        xp = coordinates.__array_namespace__()
        wanted = _between(self.least_marginals, self.most_marginals, coordinates)
        # Each entry gives or takes its part of the row's excess in proportion to its room.
        excess = wanted.sum(-1, keepdims=True) - 1
        limit = xp.where(excess > 0, self.least_marginals, self.most_marginals)
        room = xp.abs(wanted - limit).sum(-1, keepdims=True)
        part = xp.minimum(xp.abs(excess) / xp.maximum(room, 1e-12), 1)
        return (1 - part) * wanted + part * limit

    def _above_floor(self, coordinates: Any) -> Any:
        weights = coordinates.__array_namespace__().exp(coordinates)
        free = 1 - self.floor * coordinates.shape[-1]
        return self.floor + free * (weights / weights.sum(-1, keepdims=True))

    def _told(self, marginals: Any, coordinates: Any) -> Any:
        xp = coordinates.__array_namespace__()
        target = self._above_floor(coordinates)
        distance = xp.abs(target - marginals).sum(-1, keepdims=True)
        part = self.told_error / xp.maximum(distance, self.told_error)
        return (1 - part) * marginals + part * target

    def _two_point_law(self, means: Any) -> Empirical:
        xp = means.__array_namespace__()
        low, high = self.two_point_range
        chance_of_low = (high - means) / (high - low)
        cumulative = xp.stack([chance_of_low, xp.ones_like(means)], axis=-1)
        values = xp.broadcast_to(xp.stack([low, high]), cumulative.shape)
        starts = 2 * np.arange(self.least_means.size).reshape(self.least_means.shape)
        starts = np.broadcast_to(starts, means.shape)
        values, cumulative = (each.reshape(*means.shape[:-2], -1) for each in (values, cumulative))
        return Empirical(values, cumulative, starts, np.full_like(starts, 2), low, high)


def _between(low: Any, high: Any, coordinates: Any) -> Any:
    xp = coordinates.__array_namespace__()
    return low + (high - low) / (1 + xp.exp(-coordinates))


def random_points(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Points at several scales: the wider ones lie near the limits, as worst cases tend to."""
    scales = np.resize([1.0, 2.0, 3.0, 4.0], count)
    return scales[:, None] * rng.standard_normal((count, size))
