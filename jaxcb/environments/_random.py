"""Seeded random environments, and marginals that are wrong by a chosen distance."""

import math
from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from .._core.memory import require_memory
from ._tabular import TabularEnvironment

_FAMILY_STREAM, _PERTURBATION_STREAM = 0, 1
_MOST_CELLS_IN_A_BATCH = 200_000_000
_PEAK_BYTES_PER_CELL = 64


def random_benign(
    *,
    actions: int = 20,
    contexts: int = 2,
    seed: int = 0,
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
    seed: int = 0,
    instances: Any = None,
    rewards: Any = "bernoulli",
) -> TabularEnvironment:
    """Random marginals, with means that spread by exactly the benign gap in every context.

    Rows of the marginals are uniform on the simplex. `instances` is a count, or the numbers of
    the instances wanted; each depends only on the seed and its number.
    """
    actions = checks.whole_number("actions", actions)
    contexts = checks.whole_number("contexts", contexts)
    checks.table_size(actions, contexts)
    gap = checks.one_number("benign_gap", benign_gap, 0, 1)
    if gap > 0 and actions == 1:
        raise InputError(f"benign_gap must be 0 when there is one action, got {gap:g}")
    numbers = _instance_numbers(instances, actions * contexts)
    draws = _uniforms(seed, _FAMILY_STREAM, numbers, (2 * actions + 1, contexts))
    for_marginals, offsets, floor = np.split(draws, [actions, 2 * actions], axis=-2)
    offsets = offsets - offsets.min(-2, keepdims=True)
    offsets /= np.maximum(offsets.max(-2, keepdims=True), np.finfo(float).tiny)
    means = np.minimum((1 - gap) * floor + gap * offsets, 1)
    return TabularEnvironment(_on_simplex(for_marginals), means, rewards)


def perturb_marginals(
    marginals: Any, distance: float, *, seed: int = 0, instances: Any = None
) -> np.ndarray:
    """Random marginals at L1 distance `distance` from these (the paper's Definition 4.2).

    Each row moves that far towards a random point of the simplex. If that point is too near, it
    moves towards its least likely context instead, as far as it can.

    Args:
        marginals: `[..., A, Z]`.
        distance: The largest L1 distance over the actions, in [0, 2].
        seed: Seeds the directions.
        instances: The instances' numbers, shaped like the leading axes. By default 0, 1, ...
    """
    true = np.asarray(checks.marginals("marginals", marginals))
    distance = checks.one_number("distance", distance, 0, 2)
    numbers = checks.instance_numbers(instances, true.shape[:-2])
    furthest = (2 * (1 - true.min(-1))).max(-1).min()
    if distance > furthest + 1e-12:
        raise InputError(
            f"distance must be at most {furthest:.6g} for these marginals, got {distance:g}"
        )
    target = _on_simplex(_uniforms(seed, _PERTURBATION_STREAM, numbers, true.shape[-2:]))
    corner = np.arange(true.shape[-1]) == true.argmin(-1)[..., None]
    target = np.where(_l1(target, true) >= distance, target, corner)
    share = distance / np.maximum(_l1(target, true), max(distance, np.finfo(float).tiny))
    return (1 - share) * true + share * target


def _instance_numbers(instances: Any, cells: int) -> np.ndarray:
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


def _l1(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).sum(-1, keepdims=True)


def _uniforms(seed: int, stream: int, numbers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Uniforms on (0, 1) for each instance. NumPy promises that raw bits never change."""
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


def _on_simplex(uniforms: np.ndarray) -> np.ndarray:
    exponentials = -np.log(uniforms)
    return exponentials / exponentials.sum(-1, keepdims=True)
