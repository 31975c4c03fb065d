"""The laws of a tabular environment's rewards, given the mean of the cell that was reached."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._blocks.categorical import invert
from .._blocks.cells import read_cell
from .._blocks.sampling import beta_from_noise, beta_noise
from .._core import checks, names
from .._core.batches import per_instance
from .._core.errors import InputError, unknown_name
from .._core.pytree import PyTree, is_traced, settle, unchecked_replace


class RewardLaw(PyTree):
    """How a reward is spread about its mean."""

    name: ClassVar[str]
    #: Whether the law's own values decide the means, which then cannot be moved.
    fixes_means: ClassVar[bool] = False

    @property
    def _unbounded_std(self) -> ArrayLike | None:
        """The spread of rewards that have no range to scale a policy by."""
        return None

    @property
    def _range(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _noise(self, uniform: Array, key: Array) -> Any:
        """The reward's share of a round's noise."""
        return uniform

    def _draw(self, mean: Array, cell: Array, noise: Any) -> Array:
        raise NotImplementedError

    def _variances(self, means: Array) -> Array:
        """`[A, Z]`, of the rewards in cells with these means."""
        raise NotImplementedError

    def _least_scale(self, marginals: np.ndarray, means: np.ndarray, given_context: bool) -> float:
        """As an environment's, for `[..., A, Z]` tables. No spread is below the deviation."""
        noise = np.asarray(
            per_instance(lambda one: one[0]._variances(one[1]), (self, means), means.shape[:-2])
        )
        if given_context:
            return 2 * float(noise[marginals > 0].max()) ** 0.5
        offsets = means - (marginals * means).sum(-1, keepdims=True)
        return 2 * float((marginals * (noise + offsets**2)).sum(-1).max()) ** 0.5

    def _fitted(self, means: Any) -> "RewardLaw":
        """This law checked against the means, with its arrays broadcast over their instances."""
        low, high = self._range
        if not is_traced(means, self):
            expected = f"lie in [{low:g}, {high:g}] for {self.name} rewards"
            checks.refuse_where("means", means, (means < low) | (means > high), expected)
        for name in self._traced_fields:
            shape = np.shape(getattr(self, name))
            if shape not in ((), means.shape[:-2]):
                raise InputError(
                    f"{name} must be one number, or one per instance {means.shape[:-2]}, got "
                    f"shape {shape}"
                )
        return self


class Bernoulli(RewardLaw):
    """Rewards of 0 or 1."""

    name: ClassVar[str] = "bernoulli"

    def _draw(self, mean: Array, cell: Array, noise: Array) -> Array:
        return (noise < mean).astype(mean.dtype)

    def _variances(self, means: Array) -> Array:
        return means * (1 - means)


class Beta(RewardLaw):
    """Rewards from `Beta(concentration * mean, concentration * (1 - mean))`.

    The variance is `mean (1 - mean) / (1 + concentration)`. A mean of 0 or 1 is paid exactly.
    """

    name: ClassVar[str] = "beta"
    concentration: float = 4.0

    def __post_init__(self) -> None:
        settle(
            self,
            concentration=checks.within("concentration", self.concentration, 0, exclusive=True),
        )

    def _noise(self, uniform: Array, key: Array) -> tuple[Array, ...]:
        # Pair 0 has gone to the context.
        return beta_noise(key, 1)

    def _draw(self, mean: Array, cell: Array, noise: tuple[Array, ...]) -> Array:
        is_inside = (mean > 0) & (mean < 1)
        inside = jnp.where(is_inside, mean, 0.5)
        shapes = self.concentration * inside, self.concentration * (1 - inside)
        return jnp.where(is_inside, beta_from_noise(*shapes, noise), mean)

    def _variances(self, means: Array) -> Array:
        return means * (1 - means) / (1 + self.concentration)


class Gaussian(RewardLaw):
    """Unbounded rewards: the mean plus `N(0, std^2)`. The noise is cut off at 5.4 `std`."""

    name: ClassVar[str] = "gaussian"
    std: float = 1.0

    def __post_init__(self) -> None:
        settle(self, std=checks.within("std", self.std, 0))

    @property
    def _range(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    @property
    def _unbounded_std(self) -> ArrayLike:
        return self.std

    def _noise(self, uniform: Array, key: Array) -> Array:
        # Half a step of the uniform's grid makes the draw symmetric and keeps it finite.
        return 2**0.5 * jax.lax.erf_inv((2 * uniform - 1) + 2.0**-24)

    def _draw(self, mean: Array, cell: Array, noise: Array) -> Array:
        return mean + self.std * noise

    def _variances(self, means: Array) -> Array:
        return jnp.broadcast_to(self.std**2, means.shape)

    def _least_scale(self, marginals: np.ndarray, means: np.ndarray, given_context: bool) -> float:
        reached = np.where(marginals > 0, means, np.nan)
        spans = np.nanmax(reached, -1) - np.nanmin(reached, -1)
        return float(np.hypot(2 * self.std, 0 if given_context else spans.max(-1)).max())


class Empirical(RewardLaw):
    """Rewards drawn from a list of values for each cell, as in a log or a Bayesian network.

    Attributes:
        values: `[N]`, the possible rewards of every cell, laid end to end.
        cumulative: `[N]`, the chance within its cell of each value or an earlier one.
        starts: `[A, Z]`, where each cell's values start.
        lengths: `[A, Z]`, how many it has: at least one.
        low: The least possible reward.
        high: The greatest.
    """

    name: ClassVar[str] = "empirical"
    fixes_means: ClassVar[bool] = True
    values: Any
    cumulative: Any
    starts: Any
    lengths: Any
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if is_traced(self):
            return
        low, high = checks.reward_range((self.low, self.high))
        values = checks.within("values", np.atleast_1d(self.values), low, high)
        cumulative = checks.within("cumulative", np.atleast_1d(self.cumulative), 0, 1)
        starts, lengths = (
            checks.numbering(name, getattr(self, name)).astype(np.int64)
            for name in ("starts", "lengths")
        )
        if values.shape != cumulative.shape or starts.shape != lengths.shape:
            raise InputError(
                "values must have the shape of cumulative, and starts that of lengths, got "
                f"{values.shape}, {cumulative.shape}, {starts.shape} and {lengths.shape}"
            )
        in_rows = lengths.reshape(*values.shape[:-1], -1)
        ends = in_rows.cumsum(-1)
        if (
            (in_rows < 1).any()
            or (starts.reshape(ends.shape) != ends - in_rows).any()
            or (ends[..., -1] > values.shape[-1]).any()
        ):
            raise InputError("starts and lengths must give each cell, in order, the next values")
        settle(self, values=values, cumulative=cumulative, starts=starts, lengths=lengths)
        settle(self, low=float(low), high=float(high))

    @property
    def _range(self) -> tuple[Any, Any]:
        return self.low, self.high

    def _draw(self, mean: Array, cell: Array, noise: Array) -> Array:
        start, length = (
            read_cell(table.ravel(), cell).astype(jnp.int32)
            for table in (self.starts, self.lengths)
        )
        longest = len(self.values) - self.starts.size + 1
        return read_cell(
            self.values, start + invert(self.cumulative, start, length, noise, longest)
        )

    def _variances(self, means: Array) -> Array:
        starts, places = jnp.ravel(self.starts), jnp.arange(len(self.values))
        cells = jnp.searchsorted(starts, places, side="right") - 1
        earlier = jnp.where(places == starts[cells], 0, jnp.roll(self.cumulative, 1))
        chances = jnp.where(places < self.lengths.sum(), self.cumulative - earlier, 0)
        squares = chances * (self.values - means.ravel()[cells]) ** 2
        return jax.ops.segment_sum(squares, cells, means.size).reshape(means.shape)

    def _fitted(self, means: Any) -> "Empirical":
        instances = means.shape[:-2]
        if self.starts.shape not in (means.shape, means.shape[-2:]):
            raise InputError(f"starts must have shape {means.shape}, got {self.starts.shape}")
        law = unchecked_replace(
            self,
            **{
                name: checks.broadcast(table, instances + table.shape[-rank:])
                for name, rank in (("values", 1), ("cumulative", 1), ("starts", 2), ("lengths", 2))
                for table in [getattr(self, name)]
            },
        )
        if not is_traced(means, self):
            tolerance = 1e-6 * max(1, np.abs(self.values).max())
            for place in np.ndindex(instances):
                wrong = np.abs(law._cell_means(place) - means[place]) > tolerance
                checks.refuse_where("means", means[place], wrong, "be those of the listed values")
        return law

    def _cell_means(self, instance: tuple[int, ...]) -> np.ndarray:
        starts, lengths = self.starts[instance].ravel(), self.lengths[instance].ravel()
        cumulative = self.cumulative[instance][: lengths.sum()]
        chances = np.diff(cumulative, prepend=0)
        chances[starts] = cumulative[starts]
        if (chances < 0).any() or (cumulative[starts + lengths - 1] < 1 - 1e-6).any():
            raise InputError("cumulative must rise to 1 within each cell")
        weighted = chances * self.values[instance][: len(chances)]
        return np.add.reduceat(weighted, starts).reshape(self.starts.shape[-2:])


LAWS: dict[str, type[RewardLaw]] = {law.name: law for law in (Bernoulli, Beta, Gaussian, Empirical)}


def named_law(name: Any, options: dict[str, Any]) -> RewardLaw:
    if not isinstance(name, str) or name not in LAWS:
        raise unknown_name("reward law", name, LAWS)
    return names.build(name, LAWS[name], options, {})
