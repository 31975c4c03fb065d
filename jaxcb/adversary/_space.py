"""The set of environments that a search may choose from."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .._blocks.threefry import as_key
from .._core import checks
from .._core.contracts import Environment, task_for
from .._core.errors import InputError
from .._core.memory import require_memory
from .._core.pytree import canonical, is_traced
from .._engine import Seed, seed_words
from ..environments._linear_sem import LinearSEM
from ..environments._tabular import TabularEnvironment
from ._function_region import function_region
from ._linear_region import linear_region
from ._region import SAMPLING_SCALES, Region, between, coordinates_of, random_points
from ._table_region import table_region

if TYPE_CHECKING:
    from ..causal import Network
    from ..causal._actions import Combine, Intervene
    from ..causal._names import Names
    from ..causal._tables import Reward


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Space:
    """Constraints on tabular environments. Every candidate of a search meets all of them.

    `from_network`, `from_linear_sem` and `from_function` make spaces of other kinds.

    Attributes:
        actions: The number of actions. `marginals` or `near` can give it instead.
        contexts: The number of contexts, likewise.
        marginals: `[A, Z]`, marginals to hold fixed, so that only the means are searched.
        min_probability: A floor on every marginal, true or told.
        mean_range: The least and greatest mean. By default the range of the rewards. For
            unbounded rewards it is (0, 1), or no limit with `near`.
        max_benign_gap: The largest benign gap: 0 allows benign environments only.
        near: An environment to stay close to. Its labels, reward law and told marginals carry
            over, but listed (empirical) rewards become the two ends of their range. With a
            `LinearSEM` it is `from_linear_sem(near, radius=radius)`, and takes no other limit.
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
    near: Any = None
    radius: float | None = None
    max_marginal_error: float = 0.0
    rewards: Any = None
    _region: Region = dataclasses.field(init=False)
    _typical: Any = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self._settle_numbers()
        if isinstance(self.near, LinearSEM):
            self._require_only("near", "radius")
            self._settle_region(linear_region(self.near, None, self.radius))
            return
        self._settle_sizes()
        self.__dict__["_region"] = table_region(self)
        self._settle_typical()

    @staticmethod
    def from_network(
        network: "Network",
        *,
        intervene: "Intervene",
        context: "Names",
        reward: "Reward",
        include_null: bool = True,
        combine: "Combine" = "single",
        reward_range: tuple[float, float] | None = None,
        min_probability: float = 0.0,
        radius: float | None = None,
        vary: "Names | None" = None,
    ) -> "Space":
        """The bandits of a network's graph, under any probabilities that meet the limits.

        Hidden nodes are searched like the others. The winner's network is `Found.parameters`.
        The arguments up to `reward_range` are those of `jaxcb.from_network`.

        Args:
            min_probability: A floor on every probability in the tables that vary.
            radius: How far each of them may be from the network's own. By default any distance.
            vary: The nodes whose tables may change. By default all.
        """
        from ..causal._actions import reusable
        from ..causal._names import as_names
        from ._network_region import network_region

        question: dict[str, Any] = {
            "reward": reward,
            "include_null": include_null,
            "combine": combine,
        }
        question |= {"intervene": reusable(intervene), "context": as_names(context, "context")}
        region = network_region(network, question, reward_range, min_probability, radius, vary)
        return _Derived(region, f"from_network({network!r}, {region.size} probabilities)")

    @staticmethod
    def from_linear_sem(
        env: LinearSEM,
        *,
        weight_range: tuple[float, float] | None = None,
        radius: float | None = None,
    ) -> "Space":
        """The linear models with this one's graph, actions and noise, and any weights and biases.

        Args:
            env: One instance.
            weight_range: The least and greatest weight or bias. By default (-1, 1), or no limit
                with `radius`.
            radius: How far each may be from its value in `env`. By default any distance.
        """
        region = linear_region(env, weight_range, radius)
        return _Derived(region, f"from_linear_sem({region.size} weights and biases)")

    @staticmethod
    def from_function(build: Callable[[Any], Any], *, low: Any, high: Any) -> "Space":
        """The environments that a function makes from parameters between two bounds.

        The winner's parameters are `Found.parameters`. The search uses the gradient if `build`
        gives a `TabularEnvironment` and JAX can differentiate it, and evolution in any case.

        Args:
            build: From a pytree of parameters to one environment, of any class. Only its numbers
                may depend on them. It is given JAX's arrays, or NumPy's if it cannot be traced.
            low: A pytree of finite numbers and arrays: the least value of each parameter.
            high: The greatest, with the same structure.
        """
        region = function_region(build, low, high)
        name = getattr(build, "__name__", "...")
        return _Derived(region, f"from_function({name}, {region.size} parameters)")

    def sample(self, count: int, *, seed: Seed = 0) -> Any:
        """A batch of `count` random members, drawn as the random search draws them.

        `seed` is a whole number or a JAX key. It may be traced, as inside a training step. The
        members then follow the same law, but are not those that the same key gives outside `jit`.
        """
        count, size = checks.whole_number("count", count), self._region.size
        require_memory(64 * count * size, f"{count:,} environments", "ask for fewer")
        words = seed_words(seed)
        if is_traced(words):
            normals = jax.random.normal(as_key(words[0], words[1]), (count, size))
            scales = np.resize(SAMPLING_SCALES, count).astype(normals.dtype)
            return self._environment(scales[:, None] * normals)
        return self._environment(
            random_points(np.random.default_rng(np.asarray(words)), count, size)
        )

    def __repr__(self) -> str:
        shown = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in ("marginals", "near"):
                shown += [f"{field.name}=..."] * (value is not None)
            elif field.init and value != field.default:
                shown.append(f"{field.name}={value!r}")
        return f"Space({', '.join(shown)})"

    @property
    def _cells(self) -> int:
        return self.actions * (self.contexts or 1)

    def _environment(self, points: Any) -> Any:
        if is_traced(points):
            env = canonical(self._region).environment(points)
        else:
            env = self._region.environment(np.asarray(points, np.float64))
        if not isinstance(self.near, TabularEnvironment):
            return env
        return env.replace(
            action_labels=self.near.action_labels, context_labels=self.near.context_labels
        )

    @functools.cached_property
    def _reward_unit(self) -> float:
        """The width of the reward range, or the size of a typical mean if there is none."""
        low, high = getattr(self._typical, "reward_range", (0.0, 1.0))
        if np.isfinite(high - low):
            return float(high - low)
        return float(np.abs(self._typical.action_means()).max())

    def _perturbed(
        self, points: np.ndarray, amount: float, rng: np.random.Generator
    ) -> Environment:
        """The batch at `points`, with each marginal and mean, or else each parameter, moved.

        What the space itself decrees is no accident, and stays: a probability of zero, and actions
        whose marginals are the same in every member.
        """

        def noise(shape: tuple[int, ...]) -> np.ndarray:
            return rng.uniform(-amount, amount, shape)

        if type(self._typical) is not TabularEnvironment:
            parts = between(0.0, 1.0, points) + noise(points.shape)
            return self._environment(coordinates_of(parts, 0.0, 1.0))
        env = self._environment(points)
        moves = noise(env.marginals.shape)[:, self._first_twins]

        def moved(rows: np.ndarray) -> np.ndarray:
            rows = np.abs(rows + moves * (rows > 0))
            return rows / rows.sum(-1, keepdims=True)

        means, told = np.asarray(env.means, np.float64), env.told_marginals
        if not env.rewards.fixes_means:
            low, high = (np.reshape(end, (-1, 1, 1)) for end in env.reward_range)
            means = np.clip(means + self._reward_unit * noise(means.shape), low, high)
        told = None if told is None else moved(told)
        return env.replace(marginals=moved(env.marginals), means=means, told_marginals=told)

    @functools.cached_property
    def _first_twins(self) -> np.ndarray:
        """`[A]`, for each action the first with the same marginals."""
        rows = np.round(np.asarray(self._typical.marginals, np.float64), 9)
        _, firsts, groups = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return firsts[groups.ravel()]

    def _settle_typical(self) -> None:
        """A member with nothing special about it, which also shows that members can be made."""
        point = np.random.default_rng(0).standard_normal(self._region.size)
        self.__dict__["_typical"] = self._environment(point)

    def _settle_region(self, region: Region) -> None:
        """Take the sizes from a region's members. With no table, `contexts` is None."""
        self.__dict__["_region"] = region
        self._settle_typical()
        task = task_for(self._typical, 1)
        self.__dict__.update(
            actions=task.actions, contexts=task.contexts if task.has_table else None
        )

    def _require_only(self, *names: str) -> None:
        for field in dataclasses.fields(self):
            if field.init and field.name not in names:
                value = getattr(self, field.name)
                if value is not None and (field.default is None or value != field.default):
                    raise InputError(f"{field.name} limits a table, and near is a linear model")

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
                kind = type(self.near).__name__
                raise InputError(f"near must be a TabularEnvironment or a LinearSEM, got {kind}")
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


class _Derived(Space):
    """A space that its region alone defines."""

    def __init__(self, region: Region, description: str) -> None:
        self.__dict__["_description"] = description
        self._settle_region(region)

    def __repr__(self) -> str:
        return f"Space.{self.__dict__['_description']}"
