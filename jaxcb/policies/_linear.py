"""Causal linear bandits: ridge regression on each action's expected features."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.confidence import log_horizon, require_scale, reward_scale, settle_positive
from .._blocks.index_policy import IndexPolicy
from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.regression import Fit, fit
from .._blocks.sampling import normals
from .._blocks.tallies import origin
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Outcome, Task
from .._core.errors import InputError
from .._core.pytree import field, settle

# One observation's step is lost to rounding after 2^24 of them, so the fit is redone this often.
_ROUNDS_BETWEEN_REFITS = 4096
_MOST_SPARE_DIMENSIONS = 32


class _State(NamedTuple):
    tally: Tally
    fit: Fit
    since_refit: Array


class _Linear(IndexPolicy):
    """Ridge regression from `V = I` on `m_a = sum_z P[a, z] features[z]`."""

    _name: ClassVar[str]
    pools_by_context: ClassVar[bool] = True

    features: Any = field(default=None, ndim=2)
    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "scale")
        if self.features is not None:
            features = checks.real_array("features", self.features)
            if features.ndim < 2 or 0 in features.shape:
                raise InputError(f"features must have shape [contexts, d], got {features.shape}")
            settle(self, features=features)

    def validate(self, task: Task) -> None:
        require_scale(self._name, task, self.scale)
        if self.features is not None and (rows := np.shape(self.features)[-2]) != task.contexts:
            raise InputError(
                f"features must have a row for each of the {task.contexts} contexts, got {rows}"
            )

    def init(self, task: Task) -> _State:
        features = self._expected_features(task)
        return _State(Tally.by_action(task), Fit(features, 0 * features[0]), jnp.int32(0))

    def update(self, state: _State, task: Task, choice: Any, outcome: Outcome) -> _State:
        tally = state.tally.add(choice.action, outcome)
        stepped = state.fit.add(choice.action, outcome.reward - self._origin(task))
        since_refit = (state.since_refit + 1) % _ROUNDS_BETWEEN_REFITS
        latest = rarely(since_refit == 0, lambda _: self._refit(tally, task, False), stepped)
        return _State(tally, latest, since_refit)

    def absorb(self, state: _State, task: Task, counts: Array, sums: Array) -> _State:
        tally = state.tally.absorb(counts, sums)
        return _State(tally, self._refit(tally, task, True), state.since_refit)

    def recommend(self, state: _State, task: Task) -> Array:
        return best_action(state.fit.fitted, task)

    def _refitted(self, state: _State, task: Task) -> _State:
        """The state under marginals that have changed, as they do when they are learned."""
        return state._replace(fit=self._refit(state.tally, task, False))

    def _origin(self, task: Task) -> Any:
        """Where rewards are measured from. A user's features may be unable to fit a shift."""
        return origin(task) if self.features is None else 0

    def _expected_features(self, task: Task) -> Array:
        """`[d, A]`, or `[A, A]` with the same inner products where d is far greater."""
        features = task.marginals.T
        if self.features is not None:
            features = jnp.matmul(self.features.T, features, precision="highest")
        if len(features) > task.actions + _MOST_SPARE_DIMENSIONS:
            return jnp.linalg.qr(features, mode="r")
        return features

    def _refit(self, tally: Tally, task: Task, differentiable: bool) -> Fit:
        features = self._expected_features(task)
        # The ridge is one observation of zero along each axis.
        ones = jnp.ones(len(features), features.dtype)
        counts = tally.count.astype(ones.dtype)
        means = tally.total / jnp.maximum(counts, 1e-12) - self._origin(task)
        whitened, fitted = fit(
            jnp.concatenate([features, np.eye(len(features), dtype=ones.dtype)], axis=1),
            jnp.concatenate([counts, ones]),
            jnp.concatenate([means, 0 * ones]),
            differentiable=differentiable,
        )
        return Fit(whitened[:, : task.actions], fitted[: task.actions])


class CLUCB(_Linear):
    """Causal linear UCB, for rewards that are linear in features of the context.

    With `m_a = sum_z P[a, z] features[z]` and ridge regression from `V = I`, the index is
    `theta . m_a + scale * b * sqrt(m_a' V^-1 m_a)`, where `b = 1 + sqrt(2 log T + d log(1 + T/d))`.
    It recommends the action with the greatest fitted mean.

    Attributes:
        features: `[Z, d]`. By default one-hot, with rewards measured from the least possible.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Lu, Meisami, Tewari and Yan (2020).
    """

    _name: ClassVar[str] = "cl-ucb"

    def index(self, state: _State, task: Task, t: Any, key: Any) -> Array:
        d = task.contexts if self.features is None else self.features.shape[-1]
        volume = d * jnp.log1p(task.horizon.astype(task.dtype) / d)
        width = reward_scale(task, self.scale) * (1 + jnp.sqrt(2 * log_horizon(task) + volume))
        # The floor keeps the root's gradient finite where an action's features are zero.
        bonus = width * jnp.sqrt(jnp.maximum(state.fit.leverages(), 1e-30))
        return self._origin(task) + state.fit.fitted + bonus


class CLTS(_Linear):
    """Causal linear Thompson sampling: `CLUCB`'s regression, with a draw in place of the bonus.

    It plays the action with the greatest `theta . m_a`, for `theta ~ N(V^-1 g, scale^2 V^-1)`.

    Attributes:
        features: `[Z, d]`. By default one-hot, with rewards measured from the least possible.
        scale: The source's `v`. By default the width of the reward range.

    Reference:
        Lu, Meisami, Tewari and Yan (2020).
    """

    _name: ClassVar[str] = "cl-ts"

    def index(self, state: _State, task: Task, t: Any, key: Array) -> Array:
        whitened, fitted = state.fit
        noise = reward_scale(task, self.scale) * normals(key, len(whitened))
        return self._origin(task) + fitted + (noise[:, None] * whitened).sum(0)
