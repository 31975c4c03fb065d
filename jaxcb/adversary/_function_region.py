"""From a point to a caller's parameters, and from those to the environment that they build."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from .._core import checks
from .._core.batches import instance_shape
from .._core.contracts import Environment, Outcome, means_move
from .._core.errors import InputError
from .._core.executables import Jitted
from .._core.pytree import field, float_type, is_traced, structure
from .._core.stacks import stack
from .._engine import Program
from .._gradients.smoothed import environment_obstacle
from ..environments._linear_sem import LinearSEM
from ..environments._tabular import TabularEnvironment
from ._region import LARGEST_COORDINATE, Region, between, in_blocks

_DESCRIPTIONS = ("marginals", "told_marginals", "told_model", "reward_range")


@dataclasses.dataclass(frozen=True, eq=False)
class _Builder:
    """A caller's function, of a flat vector. It is traced again at each use.

    Attributes:
        middle: The parameters halfway between their bounds.
    """

    build: Callable[[Any], Any]
    middle: Any

    def parameters(self, values: Any) -> Any:
        """JAX's arrays if `build` can be traced, and NumPy's if not."""
        if not self.untraceable:
            return self._unflattened(jnp.asarray(values, float_type()))
        with jax.enable_x64():
            return jax.tree.map(lambda leaf: np.array(leaf)[()], self._unflattened(values))

    def one(self, values: Any) -> Environment:
        with (Program(None) if self.untraceable else self.program()).in_force():
            return self._built(values)

    def program(self) -> Program:
        """What `build` computes now, as the leaves of a member of a batch."""
        return Program.of(self._leaves, self._flat.astype(float_type()))

    def _leaves(self, values: Array) -> list[Array]:
        return jax.tree.leaves(_batchable(self._built(values)))

    def _built(self, values: Any) -> Environment:
        env = self.build(self.parameters(values))
        if not isinstance(env, Environment):
            raise InputError(f"build must return a jaxcb.Environment, got {type(env).__name__}")
        return env

    def many(self, values: Any) -> Environment:
        if self.untraceable and not is_traced(values):
            return stack([_batchable(self.one(each)) for each in values])
        if self.untraceable:
            raise InputError(f"a traced key needs a build that JAX can trace: {self.untraceable}")
        each = functools.partial(_for_each, program := self.program())
        with jax.core.eval_context(), program.in_force():
            form = jax.tree.structure(stack([_batchable(self._built(self._flat))]))
        return jax.tree.unflatten(
            form, each(values) if is_traced(values) else in_blocks(each, values)
        )

    @functools.cached_property
    def untraceable(self) -> str | None:
        """What goes wrong when JAX traces `build`, or None."""
        return _failure(
            lambda values: jax.tree.leaves(self.build(self._unflattened(values))), self._flat
        )

    @functools.cached_property
    def obstacle(self) -> str | None:
        if self.untraceable:
            return f"JAX cannot trace build ({self.untraceable})"
        if environment_obstacle(env := self.one(self._flat)):
            return f"a {type(env).__name__} is not a TabularEnvironment, with tables to smooth"
        failure = _failure(jax.grad(lambda x: self.one(x).action_means().sum()), self._flat)
        return failure and f"JAX cannot differentiate build ({failure})"

    @functools.cached_property
    def _flat(self) -> np.ndarray:
        return _raveled(self.middle)[0]

    @functools.cached_property
    def _unflattened(self) -> Callable[..., Any]:
        return _raveled(self.middle)[1]


@Jitted
def _for_each(program: Program, rows: Array) -> list[Array]:
    return jax.vmap(program)(rows)


class FunctionRegion(Region):
    """Bounds on each parameter, laid end to end."""

    low: Any
    high: Any
    builder: Any = field(static=True)

    @property
    def size(self) -> int:
        return self.low.size

    def environment(self, points: Any) -> Environment:
        values = between(self.low, self.high, points)
        return self.builder.one(values) if points.ndim == 1 else self.builder.many(values)

    def parameters(self, point: np.ndarray) -> Any:
        return self.builder.parameters(between(self.low, self.high, point))

    def obstacle(self) -> str | None:
        return self.builder.obstacle

    def program(self) -> Program:
        return self.builder.program()


def function_region(build: Any, low: Any, high: Any) -> FunctionRegion:
    if not callable(build):
        raise InputError(
            f"build must be a function from parameters to an environment, got {build!r}"
        )
    shapes = structure(low), structure(high)
    if shapes[0] != shapes[1]:
        raise InputError(f"low and high must have one structure, got {shapes[0]} and {shapes[1]}")
    bounds = jax.tree.map_with_path(_checked_bounds, low, high)
    low, high = (jax.tree.map(lambda both, end=end: both[end, ...], bounds) for end in (0, 1))
    if not sum(leaf.size for leaf in jax.tree.leaves(low)):
        raise InputError("low and high must bound at least one number")
    builder = _Builder(build, jax.tree.map(lambda both: both.mean(0), bounds))
    region = FunctionRegion(_raveled(low)[0], _raveled(high)[0], builder)
    # A mistake in the bounds is likeliest to show at a corner.
    for name, sign in (("low", -1), ("high", 1)):
        try:
            env = region.environment(np.full(region.size, sign * LARGEST_COORDINATE))
        except InputError as error:
            raise InputError(f"with every parameter at its {name} bound: {error}") from error
        if shape := instance_shape(env):
            raise InputError(f"build must return one environment, got a batch of shape {shape}")
    return region


def _checked_bounds(path: Any, low: Any, high: Any) -> np.ndarray:
    """`[2, ...]`, one leaf's bounds."""
    place = jax.tree_util.keystr(path)
    low, high = checks.real_array(f"low{place}", low), checks.real_array(f"high{place}", high)
    try:
        both = np.array(np.broadcast_arrays(low, high), np.float64)
    except ValueError:
        raise InputError(
            f"low{place} and high{place} must have one shape, got {low.shape} and {high.shape}"
        ) from None
    checks.refuse_where(
        f"low{place}", both[0, ...], both[0, ...] > both[1, ...], f"be at most high{place}"
    )
    return both


def _raveled(tree: object) -> tuple[np.ndarray, Callable[..., Any]]:
    """With every digit kept. The way back takes either precision."""
    with jax.enable_x64(), jax.core.eval_context():
        flat, unravel = ravel_pytree(tree)
        return np.asarray(flat), unravel


def _failure(function: Callable[[Any], Any], values: np.ndarray) -> str | None:
    try:
        jax.eval_shape(function, values.astype(float_type()))
    except Exception as error:  # A fault of the function's own comes again when it is called.
        cause = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {cause}"
    return None


def _batchable(env: Environment) -> Environment:
    """The environment, in a form whose stack is a batch.

    A property that is written for one instance would not gain the instances' axes.
    """
    kind = type(env)
    computed = [n for n in _DESCRIPTIONS if hasattr(kind, n) and n not in kind.__dataclass_fields__]
    if isinstance(env, TabularEnvironment) or kind is LinearSEM or not computed:
        return env
    described = {name: getattr(env, name) for name in _DESCRIPTIONS if hasattr(env, name)}
    for name in described.keys() & {"marginals", "told_marginals"}:
        described[name] = None if described[name] is None else jnp.asarray(described[name])
    return (_MovingMember if means_move(env) else _Member)(env, **described)


class _Member(Environment):
    """An environment, with what it says of itself kept in fields."""

    inner: Any
    marginals: Any = None
    told_marginals: Any = None
    told_model: Any = None
    reward_range: Any = (0.0, 1.0)

    def action_means(self) -> Any:
        return self.inner.action_means()

    def init(self, key: Array) -> Any:
        return self.inner.init(key)

    @property
    def covariate_values(self) -> int | None:
        return getattr(self.inner, "covariate_values", None)

    def covariate(self, state: Any) -> Any:
        return self.inner.covariate(state)

    def noise(self, key: Array) -> Any:
        return self.inner.noise(key)

    def step(self, state: Any, action: Any, noise: Any) -> tuple[Any, Outcome]:
        return self.inner.step(state, action, noise)


class _MovingMember(_Member):
    def action_means_at(self, state: Any) -> Any:
        return self.inner.action_means_at(state)
