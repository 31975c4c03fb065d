"""Where training, and the measurements that follow it, get their environments."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import jax
import numpy as np
from jax import Array

from .._blocks.threefry import as_key
from .._core import checks
from .._core.batches import instance_shape
from .._core.contracts import Environment
from .._core.errors import InputError
from .._core.stacks import stack
from ..adversary import Space

Environments = Environment | Sequence[Environment] | Space | Callable[[Array], Environment]


class Source(Protocol):
    """Each method gives a batch with one axis.

    Attributes:
        holds_out: Whether `for_testing` gives environments that the others never do.
    """

    holds_out: bool

    def for_step(self, count: int) -> Environment:
        """Exactly `count`, different at each call."""

    def for_choosing(self, most: int) -> Environment:
        """Those on which the policies along the way are compared."""

    def for_testing(self, most: int) -> Environment:
        """Those on which the chosen policy is measured."""


def source_of(environments: Environments, held_out: float, rng: np.random.Generator) -> Source:
    held_out = checks.one_number("held_out", held_out, 0, 0.9)
    if isinstance(environments, list | tuple):
        environments = stack(environments)
    if isinstance(environments, Environment):
        return _Batch(as_batch(environments), held_out, rng)
    if isinstance(environments, Space):
        return _Generator(lambda key, count: environments.sample(count, seed=key), rng)
    if callable(environments):
        return _Generator(_many(environments), rng)
    raise InputError(
        "environments must be an environment, a batch of them, a Space, or a function from a key "
        f"to an environment, got {environments!r:.80}"
    )


def size_of(batch: Environment) -> int:
    return math.prod(instance_shape(batch))


def as_batch(env: Environment) -> Environment:
    """The instances of `env`, if it is one or many, along a single axis."""
    if not isinstance(env, Environment):
        raise InputError(f"expected a jaxcb.Environment, got {env!r:.80}")
    shape = instance_shape(env)
    return env[np.ones(shape, bool)] if shape else stack([env])


class _Batch:
    def __init__(self, envs: Environment, held_out: float, rng: np.random.Generator) -> None:
        order = rng.permutation(size_of(envs))
        kept = len(order) - int(held_out * len(order))
        self._envs, self._rng, self._training = envs, rng, order[:kept]
        self.holds_out = kept < len(order)
        self._testing = order[kept:] if self.holds_out else order

    def for_step(self, count: int) -> Environment:
        return self._envs[np.resize(self._rng.permutation(self._training), count)]

    def for_choosing(self, most: int) -> Environment:
        return self._envs[self._training[:most]]

    def for_testing(self, most: int) -> Environment:
        return self._envs[np.sort(self._testing)]


class _Generator:
    holds_out = True

    def __init__(self, draw: Callable[[Array, int], Environment], rng: np.random.Generator) -> None:
        self._draw, self._rng = draw, rng

    def for_step(self, count: int) -> Environment:
        return self._draw(as_key(*self._rng.integers(2**32, size=2, dtype=np.uint32)), count)

    for_choosing = for_testing = for_step


def _many(function: Callable[[Array], Environment]) -> Callable[[Array, int], Environment]:
    """From a function of a key to one of a key and a count. One compilation serves every count."""

    def one(key: Array) -> Environment:
        batch = as_batch(function(key))
        return batch[jax.random.randint(jax.random.fold_in(key, 2**31), (), 0, size_of(batch))]

    chunk, is_traceable = 64, True
    compiled = jax.jit(
        lambda key, part: jax.vmap(one)(jax.random.split(jax.random.fold_in(key, part), chunk))
    )

    def draw(key: Array, count: int) -> Environment:
        nonlocal is_traceable
        if is_traceable:
            try:
                parts = [compiled(key, part) for part in range(-(-count // chunk))]
                return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)
            except jax.errors.JAXTypeError:
                # It is written in NumPy, or branches on what it draws.
                is_traceable = False
        return stack([one(each) for each in jax.random.split(key, count)])

    return draw
