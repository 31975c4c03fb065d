"""The set of environments that a search may choose from."""

import dataclasses
from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from .._core.memory import require_memory
from .._engine.streams import seed_words
from ..environments._rewards import Bernoulli, Empirical
from ..environments._tabular import TabularEnvironment, as_law
from ._region import Region, random_points

# Limits that meet exactly on paper can miss each other by a rounding.
_ROUNDING = 1e-9


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Space:
    """Constraints on tabular environments. Every candidate of a search meets all of them.

    Attributes:
        actions: The number of actions. `marginals` or `near` can give it instead.
        contexts: The number of contexts, likewise.
        marginals: `[A, Z]`, marginals to hold fixed, so that only the means are searched.
        min_probability: A floor on every marginal, true or told.
        mean_range: The least and greatest mean. By default the range of the rewards. For
            unbounded rewards it is (0, 1), or no limit with `near`.
        max_benign_gap: The largest benign gap: 0 allows benign environments only.
        near: An environment to stay close to. Its labels, reward law and told marginals carry
            over, but listed (empirical) rewards become the two ends of their range.
        radius: How far each marginal and each mean may be from its value in `near`.
        max_marginal_error: The largest L1 distance between an action's true marginals and those
            that the learner is told, which are then searched too.
        rewards: The reward law or its name. By default Bernoulli, or that of `near`.
    """

    actions: Any = None
    contexts: Any = None
    _: dataclasses.KW_ONLY
    marginals: Any = None
    min_probability: float = 0.0
    mean_range: tuple[float, float] | None = None
    max_benign_gap: float | None = None
    near: TabularEnvironment | None = None
    radius: float | None = None
    max_marginal_error: float = 0.0
    rewards: Any = None
    _region: Region = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self._settle_numbers()
        self._settle_sizes()
        self.__dict__["_region"] = self._make_region()
        # The reward law has checks of its own.
        self._environment(np.zeros(self._region.size))

    def sample(self, count: int, *, seed: Any = 0) -> TabularEnvironment:
        """A batch of `count` random members, drawn as the random search draws them."""
        count, size = checks.whole_number("count", count), self._region.size
        require_memory(64 * count * size, f"{count:,} environments", "ask for fewer")
        rng = np.random.default_rng(np.asarray(seed_words(seed)))
        return self._environment(random_points(rng, count, size))

    def __repr__(self) -> str:
        shown = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in ("marginals", "near"):
                shown += [f"{field.name}=..."] * (value is not None)
            elif field.init and value != field.default:
                shown.append(f"{field.name}={value!r}")
        return f"Space({', '.join(shown)})"

    def _environment(self, points: np.ndarray) -> TabularEnvironment:
        env = self._region.environment(np.asarray(points, np.float64))
        if self.near is None:
            return env
        return env.replace(
            action_labels=self.near.action_labels, context_labels=self.near.context_labels
        )

    def _settle_numbers(self) -> None:
        limits = {"min_probability": 1, "max_marginal_error": 2}
        optional = [
            name for name in ("max_benign_gap", "radius") if getattr(self, name) is not None
        ]
        for name in [*limits, *optional]:
            most = limits.get(name, np.inf)
            self.__dict__[name] = checks.one_number(name, getattr(self, name), 0, most)
        if self.mean_range is not None:
            ends = checks.real_array("mean_range", self.mean_range)
            if ends.shape != (2,) or ends[0] > ends[1]:
                raise InputError(
                    f"mean_range must be (low, high) with low <= high, got {self.mean_range!r}"
                )
            self.__dict__["mean_range"] = tuple(ends.tolist())
        if (self.near is None) != (self.radius is None):
            raise InputError("near and radius go together: give both, or neither")

    def _settle_sizes(self) -> None:
        shapes = {}
        if self.marginals is not None:
            self.__dict__["marginals"] = checks.marginals("marginals", self.marginals)
            shapes["marginals"] = self.marginals.shape
        if self.near is not None:
            if type(self.near) is not TabularEnvironment:
                raise InputError(
                    f"near must be a TabularEnvironment, got {type(self.near).__name__}"
                )
            self.__dict__["near"] = self.near.replace()
            shapes["near"] = self.near.marginals.shape
        for source, shape in shapes.items():
            if len(shape) != 2:
                raise InputError(f"{source} must be of one instance, [A, Z], got shape {shape}")
        for axis, name in enumerate(("actions", "contexts")):
            sizes = {source: shape[axis] for source, shape in shapes.items()}
            if getattr(self, name) is not None:
                sizes[name] = checks.whole_number(name, getattr(self, name))
            if not sizes:
                raise InputError(f"{name} must be given, unless marginals or near is")
            if len(set(sizes.values())) > 1:
                listed = " and ".join(f"{source} gives {size}" for source, size in sizes.items())
                raise InputError(f"the number of {name} is contradicted: {listed}")
            self.__dict__[name] = sizes.popitem()[1]
        checks.table_size(self.actions, self.contexts)

    def _make_region(self) -> Region:
        least_marginals, most_marginals = self._marginal_limits()
        law, reward_range = self._law()
        least, most = self._mean_limits(reward_range)
        is_reachable = np.full(least.shape, True) if most_marginals is None else most_marginals > 0
        gap = float(most.max() - least.min())
        if self.max_benign_gap is not None:
            gap = min(gap, self.max_benign_gap)
        highest_floor = np.where(is_reachable, least, least.min()).max(0)
        lowest_ceiling = np.where(is_reachable, most, most.max()).min(0)
        if (needed := (highest_floor - lowest_ceiling).max()) > gap + _ROUNDING:
            raise InputError(
                f"max_benign_gap={gap:g} contradicts near and radius={self.radius:g}: every "
                f"environment so near has a benign gap of at least {needed:.4g}"
            )
        least_base = np.maximum(highest_floor - gap, least.min(0))
        told = None if self.near is None else self.near.told_marginals
        if told is not None and self.max_marginal_error:
            raise InputError(
                "max_marginal_error contradicts near, whose told_marginals fix what the learner "
                "is told; pass near.replace(told_marginals=None)"
            )
        return Region(
            least_marginals=least_marginals,
            most_marginals=most_marginals,
            least_means=least,
            most_means=most,
            is_reachable=is_reachable,
            least_base=least_base,
            most_base=np.maximum(np.minimum(lowest_ceiling, most.max(0) - gap), least_base),
            gap=gap,
            floor=self.min_probability,
            told=told,
            # Just inside the limit, so that no rounding takes a candidate over it.
            told_error=self.max_marginal_error * (1 - 1e-12) or None,
            rewards=law,
            two_point_range=None if law is not None else np.array(reward_range),
            has_fixed_marginals=self.marginals is not None or self.radius == 0,
        )

    def _marginal_limits(self) -> tuple[np.ndarray, np.ndarray | None]:
        floor = self.min_probability
        if floor * self.contexts > 1:
            raise InputError(
                f"min_probability={floor:g} contradicts contexts={self.contexts}: a row could not "
                f"sum to 1; it must be at most {1 / self.contexts:.4g}"
            )
        if self.marginals is not None:
            expected = f"be at least min_probability={floor:g}"
            checks.refuse_where("marginals", self.marginals, self.marginals < floor, expected)
            if self.near is not None and self.radius is not None:
                is_far = np.abs(self.marginals - self.near.marginals) > self.radius + _ROUNDING
                expected = f"lie within radius={self.radius:g} of those of near"
                checks.refuse_where("marginals", self.marginals, is_far, expected)
            return self.marginals, self.marginals
        if self.near is None:
            return np.full((self.actions, self.contexts), floor), None
        least = np.maximum(self.near.marginals - self.radius, floor)
        most = np.minimum(self.near.marginals + self.radius, 1)
        room = np.maximum(self.near.marginals.sum(1), 1) + _ROUNDING
        is_empty = (least > most + _ROUNDING).any(1) | (least.sum(1) > room)
        if is_empty.any():
            raise InputError(
                f"min_probability={floor:g} contradicts near and radius={self.radius:g}: action "
                f"{is_empty.argmax()} has no marginals that meet both"
            )
        return least, np.maximum(most, least)

    def _law(self) -> tuple[Any, tuple[float, float]]:
        """The reward law, or None for the two ends of the range, and that range."""
        if self.rewards is not None:
            law = as_law(self.rewards)
            if isinstance(law, Empirical):
                raise InputError("rewards must not be empirical: listed values fix the means")
        else:
            law = Bernoulli() if self.near is None else self.near.rewards
        low, high = map(float, law._range)
        if isinstance(law, Empirical):
            return Bernoulli() if (low, high) == (0, 1) else None, (low, high)
        return law, (low, high)

    def _mean_limits(self, reward_range: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.mean_range or reward_range
        if low < reward_range[0] or high > reward_range[1]:
            raise InputError(
                f"mean_range must lie within the range of the rewards, {reward_range}, got "
                f"{self.mean_range}"
            )
        if self.near is None:
            ends = (low, high) if np.isfinite(high - low) else (0.0, 1.0)
            least, most = (np.full((self.actions, self.contexts), end) for end in ends)
            return least, most
        means = self.near.means
        least, most = np.maximum(means - self.radius, low), np.minimum(means + self.radius, high)
        expected = f"lie within radius={self.radius:g} of mean_range=({low:g}, {high:g})"
        checks.refuse_where("near.means", means, least > most + _ROUNDING, expected)
        return np.minimum(least, high), np.maximum(most, low)
