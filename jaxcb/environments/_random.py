"""Seeded random environments, and marginals that are wrong by a chosen distance."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._blocks.threefry import as_key, key_words
from .._core import checks
from .._core.errors import InputError
from .._core.memory import require_memory
from .._core.pytree import float_type, is_key, is_traced
from ._tabular import TabularEnvironment

_FAMILY_STREAM, _PERTURBATION_STREAM = 0, 1
_MOST_CELLS_IN_A_BATCH = 200_000_000
_PEAK_BYTES_PER_CELL = 64


def random_benign(
    *,
    actions: int = 20,
    contexts: int = 2,
    seed: Any = 0,
    instances: Any = None,
    rewards: Any = "bernoulli",
) -> TabularEnvironment:
    """Random marginals, with one random mean per context that every action shares."""
    return random_non_benign(
        actions=actions,
        contexts=contexts,
        benign_gap=0.0,
        seed=seed,
        instances=instances,
        rewards=rewards,
    )


def random_non_benign(
    *,
    actions: int = 20,
    contexts: int = 2,
    benign_gap: float = 0.5,
    seed: Any = 0,
    instances: Any = None,
    rewards: Any = "bernoulli",
) -> TabularEnvironment:
    """Random marginals, with means that spread by exactly the benign gap in every context.

    Rows of the marginals are uniform on the simplex. `instances` is a count, or the numbers of
    the instances wanted; each depends only on the seed and its number. `seed` is a whole
    number or a JAX key, which may be traced, as may `benign_gap`. A key draws by JAX's generator,
    and so gives other environments than a plain number does.
    """
    actions = checks.whole_number("actions", actions)
    contexts = checks.whole_number("contexts", contexts)
    checks.table_size(actions, contexts)
    gap = _one_number("benign_gap", benign_gap, 1)
    if actions == 1 and not is_traced(gap) and gap > 0:
        raise InputError(f"benign_gap must be 0 when there is one action, got {gap:g}")
    numbers = instance_numbers(instances, actions * contexts)
    draws = instance_uniforms(seed, _FAMILY_STREAM, numbers, (2 * actions + 1, contexts))
    numeric: Any = jnp if is_traced(draws, gap) else np
    for_marginals, offsets, floor = numeric.split(draws, [actions, 2 * actions], axis=-2)
    offsets = offsets - offsets.min(-2, keepdims=True)
    offsets /= numeric.maximum(offsets.max(-2, keepdims=True), np.finfo(offsets.dtype).tiny)
    means = numeric.minimum((1 - gap) * floor + gap * offsets, 1)
    return TabularEnvironment(on_simplex(for_marginals), means, rewards)


def perturb_marginals(
    marginals: Any, distance: float, *, seed: Any = 0, instances: Any = None
) -> Any:
    """Random marginals at L1 distance `distance` from these (the paper's Definition 4.2).

    Each row moves that far towards a random point of the simplex. If that point is too near, it
    moves towards its least likely context instead, as far as it can.

    Args:
        marginals: `[..., A, Z]`.
        distance: The largest L1 distance over the actions, in [0, 2].
        seed: Seeds the directions: a whole number or a JAX key. It may be traced, as may
            `marginals` and `distance`, which then cannot be checked against each other.
        instances: The instances' numbers, shaped like the leading axes. By default 0, 1, ...

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        told = jaxcb.perturb_marginals(env.marginals, 0.3, seed=1)
        print(jaxcb.simulate("c-ucb", env, horizon=500, runs=64, told_marginals=told))
        ```
    """
    true = checks.marginals("marginals", marginals)
    distance = _one_number("distance", distance, 2)
    numbers = checks.instance_numbers(instances, true.shape[:-2])
    furthest = (2 * (1 - true.min(-1))).max(-1).min()
    if not is_traced(true, distance) and distance > furthest + 1e-12:
        raise InputError(
            f"distance must be at most {furthest:.6g} for these marginals, got {distance:g}"
        )
    target = on_simplex(instance_uniforms(seed, _PERTURBATION_STREAM, numbers, true.shape[-2:]))
    corner = np.arange(true.shape[-1]) == true.argmin(-1)[..., None]
    numeric: Any = jnp if is_traced(true, distance, target) else np
    target = numeric.where(_l1(target, true) >= distance, target, corner)
    least = numeric.maximum(distance, np.finfo(target.dtype).tiny)
    share = distance / numeric.maximum(_l1(target, true), least)
    return (1 - share) * true + share * target


def _one_number(name: str, value: Any, most: float) -> Any:
    return (
        value
        if is_traced(value) and not np.ndim(value)
        else checks.one_number(name, value, 0, most)
    )


def instance_numbers(instances: Any, cells: int) -> np.ndarray:
    if instances is None:
        return np.array(0)
    shape = checks.shape_of(instances)
    given = max(1, math.prod(shape)) if shape else instances
    name = "the number of instances" if shape else "instances"
    count = checks.whole_number(name, given, most=_MOST_CELLS_IN_A_BATCH // cells)
    require_memory(
        _PEAK_BYTES_PER_CELL * count * cells,
        f"{count:,} instances",
        "take them in parts, as in instances=range(1000, 2000), or use a sweep",
    )
    return checks.numbering("instances", instances) if shape else np.arange(count)


def _l1(first: Any, second: Any) -> Any:
    return abs(first - second).sum(-1, keepdims=True)


def instance_uniforms(seed: Any, stream: int, numbers: np.ndarray, shape: tuple[int, ...]) -> Any:
    """Uniforms on (0, 1) for each instance. NumPy promises that raw bits never change."""
    if (key := _as_jax_key(seed)) is not None:
        return _uniforms_from_key(key, stream, numbers, shape)
    seed = checks.whole_number("seed", seed, least=0, most=checks.MAX_SEED)
    bits = np.empty(numbers.shape + shape, np.uint64)
    # Setting a generator's key is four times quicker than making a new generator.
    generator = np.random.Philox(key=0)
    fresh = generator.state
    for place, number in np.ndenumerate(numbers):
        fresh["state"]["key"][:] = np.array([seed, stream << 32 | int(number)], np.uint64)
        generator.state = fresh
        bits[place] = generator.random_raw(shape)
    return ((bits >> 12) + 0.5) * 2.0**-52


def _as_jax_key(seed: Any) -> jax.Array | None:
    """`seed` as a typed key if it is a key of either kind, and None if it is a plain number."""
    if is_key(seed):
        if seed.shape:
            raise InputError(f"seed must be a single key, got shape {seed.shape}: use jax.vmap")
        return as_key(*key_words(seed))
    if getattr(seed, "shape", None) == (2,) and seed.dtype == np.uint32:
        return as_key(*seed)
    if is_traced(seed):
        raise InputError("a traced seed must be a key: pass jax.random.key(seed)")
    return None


def _uniforms_from_key(
    key: jax.Array, stream: int, numbers: np.ndarray, shape: tuple[int, ...]
) -> Any:
    def bits(number: Any) -> jax.Array:
        own = jax.random.fold_in(jax.random.fold_in(key, stream), number)
        return jax.random.bits(own, shape, jnp.uint32)

    drawn = jax.vmap(bits)(numbers.ravel().astype(np.uint32)).reshape(numbers.shape + shape) >> 9
    uniforms = (drawn.astype(float_type()) + 0.5) * 2.0**-23
    return uniforms if is_traced(uniforms) else np.asarray(uniforms, np.float64)


def on_simplex(uniforms: Any) -> Any:
    exponentials = -uniforms.__array_namespace__().log(uniforms)
    return exponentials / exponentials.sum(-1, keepdims=True)
