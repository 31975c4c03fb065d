"""Thompson sampling by action, and by context."""

from typing import Any, ClassVar, Literal

import jax.numpy as jnp
from jax import Array

from .._blocks.beta_counts import BetaCounts, CoinChoice, from_unit_range, is_success, toss
from .._blocks.confidence import is_bounded, reward_scale, settle_positive
from .._blocks.index_policy import IndexPolicy
from .._blocks.indices import mix
from .._blocks.recommending import best_supported
from .._blocks.sampling import normals
from .._blocks.tallies import origin
from .._blocks.tally import Tally
from .._core.contracts import Outcome, Task
from .._core.errors import InputError, unknown_name

_POSTERIORS = ("beta", "gaussian")


def require_suitable_posterior(name: str, task: Task, scale: Any) -> None:
    """Only a Gaussian posterior has a scale, and unbounded rewards need both."""
    if scale is None and not is_bounded(task):
        raise InputError(
            f"{name} assumes bounded rewards and these are unbounded: give it a Gaussian "
            f"posterior and a scale, as in {name}:posterior=gaussian,scale=1"
        )


class _Thompson(IndexPolicy):
    """One posterior for each action or, if `pools_by_context`, for each context."""

    _name: ClassVar[str]

    posterior: Literal["beta", "gaussian"] = "beta"
    scale: float | None = None

    def __post_init__(self) -> None:
        if self.posterior not in _POSTERIORS:
            raise unknown_name("posterior", str(self.posterior), _POSTERIORS)
        settle_positive(self, "scale")
        if self.posterior == "beta" and self.scale is not None:
            raise InputError("scale has no effect on a Beta posterior: add posterior=gaussian")

    def validate(self, task: Task) -> None:
        require_suitable_posterior(self._name, task, self.scale)

    def init(self, task: Task) -> Any:
        if self.posterior == "beta":
            return BetaCounts.empty(task.contexts if self.pools_by_context else task.actions)
        return Tally.by_context(task) if self.pools_by_context else Tally.by_action(task)

    def act(self, state: Any, task: Task, t: Any, key: Array) -> Any:
        choice = super().act(state, task, t, key)
        return CoinChoice(choice.action, toss(key)) if self.posterior == "beta" else choice

    # Its own `act` only adds a coin.
    soft_play = IndexPolicy.soft_play

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Any:
        if self.posterior == "gaussian":
            return state.add(choice.action, outcome)
        cell = outcome.context if self.pools_by_context else choice.action
        return state.add(cell, is_success(task, outcome.reward, choice.coin))

    def absorb(self, state: Any, task: Task, counts: Array, sums: Array) -> Any:
        if self.posterior == "gaussian":
            return state.absorb(counts, sums)
        axis = 0 if self.pools_by_context else 1
        return state.absorb(task, counts.sum(axis), sums.sum(axis))

    def recommend(self, state: Any, task: Task) -> Array | None:
        return best_supported(state, task, self.scale, pools=self.pools_by_context)

    def _draw(self, state: Any, task: Task, key: Array) -> Array:
        if self.posterior == "beta":
            return from_unit_range(task, state.draw(task, key))
        variance = 1 / (state.count.astype(state.total.dtype) + 1)
        mean = (state.total + origin(task)) * variance
        return mean + reward_scale(task, self.scale) * jnp.sqrt(variance) * normals(key, len(mean))


class TS(_Thompson):
    """Thompson sampling by action: plays the best of one draw from each action's posterior.

    The Beta posterior is `Beta(1 + successes, 1 + failures)`, where a reward inside its range is
    a success with the matching probability. The Gaussian one is `N(s / (n + 1), scale^2 / (n + 1))`
    for n rewards that sum to s, measured from the least reward if there is one.

    Attributes:
        posterior: `"beta"`, for bounded rewards, or `"gaussian"`.
        scale: The Gaussian prior's standard deviation. By default the width of the reward range.

    Reference:
        Thompson (1933), in the two forms of Agrawal and Goyal (2013).
    """

    _name: ClassVar[str] = "ts"

    def index(self, state: Any, task: Task, t: Any, key: Array) -> Array:
        return self._draw(state, task, key)


class CTS(_Thompson):
    """Causal Thompson sampling: one draw per context, pooled over actions, mixed by the marginals.

    The posteriors are those of `TS`.

    Attributes:
        posterior: `"beta"`, for bounded rewards, or `"gaussian"`.
        scale: The Gaussian prior's standard deviation. By default the width of the reward range.

    Reference:
        Lu, Meisami, Tewari and Yan (2020).
    """

    _name: ClassVar[str] = "c-ts"
    pools_by_context: ClassVar[bool] = True

    def index(self, state: Any, task: Task, t: Any, key: Array) -> Array:
        return mix(task.marginals, self._draw(state, task, key))
