"""The environment that is a table of marginals and a table of means."""

import dataclasses
import functools
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.categorical import invert, thresholds
from .._blocks.cells import read_cell
from .._blocks.threefry import uniform_pair
from .._core import checks, names
from .._core.batches import takes_batches
from .._core.contracts import Environment, Outcome
from .._core.errors import InputError
from .._core.pytree import field, is_traced, settle, unchecked_replace
from .._core.stacks import without_differing
from ._rewards import Bernoulli, RewardLaw, named_law
from ._structure import Structure


class TabularEnvironment(Environment):
    """Draws a context from the action's marginals, and then a reward about that cell's mean.

    Plain numbers are kept as read-only float64 NumPy arrays, and converted when simulated.

    Attributes:
        marginals: `[..., A, Z]`, P(context | action). Leading axes are instances.
        means: `[..., A, Z]`, E[reward | action, context]. The instances of the two broadcast.
        rewards: A law from `jaxcb.environments`, or its name: `"bernoulli"`,
            `"beta:concentration=4"`, `"gaussian:std=1"`.
        told_marginals: What the learner is told, if not the truth.
        action_labels: A name for each action, for tables and plots.
        context_labels: A name for each context.
        told_structure: Set by `from_network`, to tell the learner the graph and the interventions.
            A copy with another number of actions or contexts has none.
    """

    marginals: Any
    means: Any
    rewards: Any = Bernoulli()
    told_marginals: Any = None
    action_labels: Any = field(default=None, static=True)
    context_labels: Any = field(default=None, static=True)
    _: dataclasses.KW_ONLY
    told_structure: Structure | None = field(default=None, static=True)

    def __post_init__(self) -> None:
        marginals = checks.marginals("marginals", self.marginals)
        means = checks.real_array("means", self.means)
        shape = _common_shape(marginals.shape, means.shape)
        checks.require_room("the batch", shape)
        means, told = checks.broadcast(means, shape), self.told_marginals
        settle(
            self,
            marginals=checks.broadcast(marginals, shape),
            means=means,
            rewards=as_law(self.rewards)._fitted(means),
            told_marginals=None if told is None else checks.told_marginals(told, shape),
            action_labels=checks.labels("action_labels", self.action_labels, shape[-2]),
            context_labels=checks.labels("context_labels", self.context_labels, shape[-1]),
        )
        if self.told_structure is not None and not self.told_structure.fits(*shape[-2:]):
            settle(self, told_structure=None)

    @property
    def reward_range(self) -> tuple[Any, Any]:
        """The least and greatest reward."""
        return self.rewards._range

    @takes_batches
    def action_means(self) -> Any:
        """`[..., A]`, the expected reward of each action."""
        return (self.marginals * self.means).sum(-1) / self.marginals.sum(-1)

    def _least_scale(self, *, given_context: bool) -> float:
        return self.rewards._least_scale(self.marginals, self.means, given_context)

    @classmethod
    def _stackable(cls, members: list[Self]) -> list[Self]:
        structures = {env.told_structure for env in members}
        if len(structures) == 1:
            return members
        shared = functools.reduce(
            lambda one, other: one and other and one.shared_with(other), structures
        )
        if None not in structures:
            members = without_differing(members, "action_labels", "context_labels")
        return [unchecked_replace(env, told_structure=shared) for env in members]

    def noise(self, key: Array) -> tuple[Array, Any]:
        for_context, for_reward = uniform_pair(key)
        return for_context, self.rewards._noise(for_reward, key)

    def step(self, state: Any, action: Any, noise: tuple[Array, Any]) -> tuple[Any, Outcome]:
        *instances, actions, contexts = self.marginals.shape
        if instances:
            raise InputError(
                "step takes one instance, and this is a batch: use simulate, or jax.vmap"
            )
        if isinstance(noise, Array) and not jnp.issubdtype(noise.dtype, jnp.floating):
            raise InputError("step takes the noise that env.noise(key) gives, and not the key")
        if not is_traced(action):
            checks.whole_number("action", action, least=0, most=actions - 1)
        row = jnp.asarray(action, jnp.int32) * contexts
        cumulative = thresholds(jnp.asarray(self.marginals)).ravel()
        context = invert(cumulative, row, contexts, noise[0], contexts)
        mean = read_cell(self.means.ravel(), row + context)
        return state, Outcome(context, self.rewards._draw(mean, row + context, noise[1]))


def _common_shape(marginals: tuple[int, ...], means: tuple[int, ...]) -> tuple[int, ...]:
    try:
        shape = np.broadcast_shapes(marginals, means)
    except ValueError:
        shape = (0,)
    if marginals[-2:] != means[-2:] or 0 in shape:
        raise InputError(
            "marginals and means must both have shape [..., actions, contexts], got "
            f"{marginals} and {means}"
        )
    return shape


def as_law(value: Any) -> RewardLaw:
    if isinstance(value, RewardLaw):
        return value
    if not isinstance(value, str):
        raise InputError(f"rewards must be a reward law or its name, got {value!r}")
    return named_law(*names.parse(value))


def benign_gap(env: Environment) -> Any:
    """The largest spread of `means[:, z]` over the actions that can reach `z`, per instance.

    Zero means benign in mean: given the context, the action does not change the expected reward.

    Example:
        ```python
        env = jaxcb.TabularEnvironment([[0.5, 0.5]] * 2, means=[[0.25, 1], [0.75, 1]])
        assert jaxcb.benign_gap(env) == 0.5
        ```
    """
    if not (hasattr(env, "means") and hasattr(env, "marginals")):
        raise InputError(
            f"benign_gap needs an environment with a table of means, got {type(env).__name__}"
        )
    numeric: Any = jnp if is_traced(env) else np
    marginals, means = numeric.asarray(env.marginals), numeric.asarray(env.means)
    # An unreachable cell borrows a reachable one's mean, which cannot widen the spread.
    likeliest = numeric.take_along_axis(means, marginals.argmax(-2)[..., None, :], -2)
    reachable = numeric.where(marginals > 0, means, likeliest)
    return (reachable.max(-2) - reachable.min(-2)).max(-1)
