"""Seeded random linear models."""

from typing import Any

import numpy as np

from .._core import checks
from .._core.errors import unknown_name
from ._linear_sem import MOST_INTERVENABLE, LinearSEM
from ._random import instance_numbers, instance_uniforms

_STREAM = 3
_SHAPES = ("layers", "parallel", "chain")
_LEAST_WEIGHT = 0.25


def random_linear_sem(
    *,
    nodes: int = 4,
    shape: str = "mixed",
    width: int = 2,
    edge_chance: float = 0.5,
    noise_std: float = 1.0,
    seed: Any = 0,
    instances: Any = None,
) -> LinearSEM:
    """A linear model with soft interventions, and its own graph for each instance.

    Each weight and bias, intervened or not, has a random sign and a size uniform on [0.25, 1].
    Every node but the reward can be acted on.

    Args:
        nodes: How many, besides the reward. There are `2^nodes` actions.
        shape: In `layers`, a node's parents are in the layer before, and the reward's are the
            whole last layer. In `parallel`, every node is a parent of the reward, and each but the
            first has one earlier parent. In `chain`, each has the one before. With `mixed`, each
            instance draws one of the three.
        width: The nodes in a layer.
        edge_chance: Of each edge between layers. A node that draws none gets one.
        noise_std: The standard deviation of each node's noise.
        seed: A whole number or a JAX key.
        instances: A count, or the numbers of those wanted. Each depends on the seed and its number.
    """
    nodes = checks.whole_number("nodes", nodes, most=MOST_INTERVENABLE)
    width = checks.whole_number("width", width)
    chance = checks.one_number("edge_chance", edge_chance, 0, 1)
    noise_std = checks.one_number("noise_std", noise_std, 0)
    if shape not in (*_SHAPES, "mixed"):
        raise unknown_name("shape", shape, [*_SHAPES, "mixed"])
    size = nodes + 1
    numbers = instance_numbers(instances, size * (3 * size + 2**nodes))
    # The last column is for the biases, and for the choice of a shape.
    draws = np.asarray(instance_uniforms(seed, _STREAM, numbers, (3, size, size + 1)))
    for_graph, *for_weights = np.moveaxis(draws, -3, 0)
    graphs = _graphs(for_graph[..., :-1], width, chance)
    kind = (len(_SHAPES) * for_graph[..., :1, -1:]).astype(int)
    parents = np.choose(kind, graphs) if shape == "mixed" else graphs[_SHAPES.index(shape)]
    alone, intervened = map(_signed_weights, for_weights)
    return LinearSEM(
        np.where(parents, alone[..., :-1], 0),
        alone[..., -1],
        np.where(parents, intervened[..., :-1], 0),
        intervened[..., -1],
        noise_std=noise_std,
        parents=parents,
    )


def _signed_weights(uniforms: np.ndarray) -> np.ndarray:
    centred = 2 * uniforms - 1
    return np.copysign(_LEAST_WEIGHT, centred) + (1 - _LEAST_WEIGHT) * centred


def _graphs(uniforms: np.ndarray, width: int, chance: float) -> list[np.ndarray]:
    """A mask of parents, `[..., N, N]`, for each shape."""
    size = uniforms.shape[-1]
    is_reward = np.arange(size)[:, None] == size - 1

    def one_of(allowed: np.ndarray) -> np.ndarray:
        return allowed & (uniforms == np.where(allowed, uniforms, 1).min(-1, keepdims=True))

    layer = np.arange(size) // width
    layer[-1] = layer[-2] + 1
    follows, earlier = layer[:, None] == layer + 1, np.tri(size, k=-1, dtype=bool)
    layers = one_of(follows) | (follows & (is_reward | (uniforms < chance)))
    parallel = one_of(earlier) | (earlier & is_reward)
    return [layers, parallel, np.broadcast_to(np.eye(size, k=-1, dtype=bool), uniforms.shape)]
