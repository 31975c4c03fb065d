"""From a point to tables of marginals and means that meet a space's constraints, and back."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from ..environments._rewards import Bernoulli, Empirical, RewardLaw
from ..environments._tabular import TabularEnvironment, as_law
from ._region import (
    LARGEST_COORDINATE,
    ROUNDING,
    Region,
    between,
    coordinates_of,
    listed_law,
    summing_to_one,
)

if TYPE_CHECKING:
    from ._space import Space


class TableRegion(Region):
    """Limits on each marginal and each mean.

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
        tables = 1 + (not self.has_fixed_marginals) + (self.told_error is not None)
        return tables * self.least_means.size + self.least_means.shape[1]

    def environment(self, points: Any) -> TabularEnvironment:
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

    @property
    def treats_actions_alike(self) -> bool:
        """Whether any member's rows may be reordered or repeated, and stay within the limits."""
        return self.most_marginals is None

    def points(self, marginals: np.ndarray, means: np.ndarray, told: Any = None) -> np.ndarray:
        """The points at these tables, or near them if they break a limit.

        It needs a region that treats actions alike.
        """
        middle = (means.max(-2, keepdims=True) + means.min(-2, keepdims=True)) / 2
        for_base = coordinates_of(middle - self.gap / 2, self.least_base, self.most_base)
        tables = [coordinates_of(means, *self._mean_limits(for_base))]
        for rows in [marginals] + [told] * (self.told_error is not None):
            logs = np.log(np.maximum(rows - self.floor, np.exp(-2 * LARGEST_COORDINATE)))
            tables.append(logs - logs.max(-1, keepdims=True) + LARGEST_COORDINATE)
        return np.concatenate([for_base, *tables], -2).reshape(*means.shape[:-2], -1)

    def _means(self, for_base: Any, for_cells: Any) -> Any:
        low, high = self._mean_limits(for_base)
        return for_cells.__array_namespace__().where(high > low, between(low, high, for_cells), low)

    def _mean_limits(self, for_base: Any) -> tuple[Any, Any]:
        xp = for_base.__array_namespace__()
        base = between(self.least_base, self.most_base, for_base)
        least, most = self.least_means, self.most_means
        low = xp.where(self.is_reachable & (base > least), base, least)
        return low, xp.where(self.is_reachable & (base + self.gap < most), base + self.gap, most)

    def _marginals(self, coordinates: Any) -> Any:
        if self.most_marginals is None:
            return self._above_floor(coordinates)
        limits = self.least_marginals, self.most_marginals
        return summing_to_one(between(*limits, coordinates), *limits)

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
        xp, (low, high) = means.__array_namespace__(), self.two_point_range
        chances = xp.stack([high - means, means - low], axis=-1) / (high - low)
        return listed_law(self.two_point_range, chances.clip(0), low, high)


def table_region(space: "Space") -> TableRegion:
    """The limits on each cell. Constraints that contradict each other are refused."""
    least_marginals, most_marginals = _marginal_limits(space)
    law, reward_range = _law(space)
    least, most = _mean_limits(space, reward_range)
    is_reachable = np.full(least.shape, True) if most_marginals is None else most_marginals > 0
    gap = float(most.max() - least.min())
    if space.max_benign_gap is not None:
        gap = min(gap, space.max_benign_gap)
    highest_floor = np.where(is_reachable, least, least.min()).max(0)
    lowest_ceiling = np.where(is_reachable, most, most.max()).min(0)
    if (needed := (highest_floor - lowest_ceiling).max()) > gap + ROUNDING:
        raise InputError(
            f"max_benign_gap={gap:g} contradicts near and radius={space.radius:g}: every "
            f"environment so near has a benign gap of at least {needed:.4g}"
        )
    least_base = np.maximum(highest_floor - gap, least.min(0))
    told = None if space.near is None else space.near.told_marginals
    if told is not None and space.max_marginal_error:
        raise InputError(
            "max_marginal_error contradicts near, whose told_marginals fix what the learner "
            "is told; pass near.replace(told_marginals=None)"
        )
    return TableRegion(
        least_marginals=least_marginals,
        most_marginals=most_marginals,
        least_means=least,
        most_means=most,
        is_reachable=is_reachable,
        least_base=least_base,
        most_base=np.maximum(np.minimum(lowest_ceiling, most.max(0) - gap), least_base),
        gap=gap,
        floor=space.min_probability,
        told=told,
        # Just inside the limit, so that no rounding takes a candidate over it.
        told_error=space.max_marginal_error * (1 - 1e-12) or None,
        rewards=law,
        two_point_range=None if law is not None else np.array(reward_range),
        has_fixed_marginals=space.marginals is not None or space.radius == 0,
    )


def _marginal_limits(space: "Space") -> tuple[np.ndarray, np.ndarray | None]:
    floor = space.min_probability
    if floor * space.contexts > 1:
        raise InputError(
            f"min_probability={floor:g} contradicts contexts={space.contexts}: a row could not "
            f"sum to 1; it must be at most {1 / space.contexts:.4g}"
        )
    if space.marginals is not None:
        expected = f"be at least min_probability={floor:g}"
        checks.refuse_where("marginals", space.marginals, space.marginals < floor, expected)
        if space.near is not None and space.radius is not None:
            is_far = np.abs(space.marginals - space.near.marginals) > space.radius + ROUNDING
            expected = f"lie within radius={space.radius:g} of those of near"
            checks.refuse_where("marginals", space.marginals, is_far, expected)
        return space.marginals, space.marginals
    if space.near is None:
        return np.full((space.actions, space.contexts), floor), None
    least = np.maximum(space.near.marginals - space.radius, floor)
    most = np.minimum(space.near.marginals + space.radius, 1)
    room = np.maximum(space.near.marginals.sum(1), 1) + ROUNDING
    is_empty = (least > most + ROUNDING).any(1) | (least.sum(1) > room)
    if is_empty.any():
        raise InputError(
            f"min_probability={floor:g} contradicts near and radius={space.radius:g}: action "
            f"{is_empty.argmax()} has no marginals that meet both"
        )
    return least, np.maximum(most, least)


def _law(space: "Space") -> tuple[RewardLaw | None, tuple[float, float]]:
    """The reward law, or None for the two ends of the range, and that range."""
    if space.rewards is not None:
        law = as_law(space.rewards)
        if law.fixes_means:
            raise InputError("rewards must not be empirical: listed values fix the means")
    else:
        law = Bernoulli() if space.near is None else space.near.rewards
    low, high = map(float, law._range)
    if law.fixes_means:
        return Bernoulli() if (low, high) == (0, 1) else None, (low, high)
    return law, (low, high)


def _mean_limits(
    space: "Space", reward_range: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    low, high = space.mean_range or reward_range
    if low < reward_range[0] or high > reward_range[1]:
        raise InputError(
            f"mean_range must lie within the range of the rewards, {reward_range}, got "
            f"{space.mean_range}"
        )
    if space.near is None:
        ends = (low, high) if np.isfinite(high - low) else (0.0, 1.0)
        least, most = (np.full((space.actions, space.contexts), end) for end in ends)
        return least, most
    means = space.near.means
    least, most = np.maximum(means - space.radius, low), np.minimum(means + space.radius, high)
    expected = f"lie within radius={space.radius:g} of mean_range=({low:g}, {high:g})"
    checks.refuse_where("near.means", means, least > most + ROUNDING, expected)
    return np.minimum(least, high), np.maximum(most, low)
