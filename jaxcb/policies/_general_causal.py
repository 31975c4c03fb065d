"""Importance sampling from one fixed mixture of the actions, for simple regret on any graph."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.categorical import invert, thresholds
from .._blocks.indices import best_action
from .._blocks.sums import add_compensated
from .._blocks.tallies import origin
from .._blocks.threefry import uniform_pair
from .._core import checks
from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.errors import InputError, unknown_name
from .._core.pytree import field, is_traced, settle, unchecked_replace
from ._mixtures import best_mixture, context_table, second_moments

_TRUNCATIONS = ("clip", "drop", "none")
# A sample can miss a context that only one action reaches, so every action keeps a share.
_UNIFORM_SHARE = 0.01


class _Design(NamedTuple):
    eta: Array
    moments: Array


class _State(NamedTuple):
    """The weighted rewards by action, and the design unless the task holds it."""

    total: Array
    excess: Array
    design: _Design | None


class GeneralCausal(Policy):
    """The general causal algorithm: every round informs every action, by importance weights.

    It draws each action from `eta`, and never adapts. With `Q = sum_a eta_a P_a`, it estimates
    action a by the mean of `Y g(P_a(X) / Q(X))`, and recommends the greatest. Rewards are
    counted from the least possible. `g` cuts the ratio off at `B = sqrt(m T / log(2 T A))`, where
    `m = max_a E_a[P_a(X) / Q(X)]`. The context must be benign, as the reward's parents are. It aims
    at simple regret alone.

    It needs marginals, or a `told_model` with `log_likelihood` and `draw_context`. With a model,
    `m` is estimated from a sample of contexts, and 1% of an optimised `eta` is uniform.
    A run's diagnostics are `eta` and `m`.

    Attributes:
        eta: `[A]`, the chance of playing each action. By default those that make `m` least.
        truncation: What a ratio above B becomes: B (`"clip"`), 0 (`"drop"`), or itself (`"none"`).

    Reference:
        Lattimore, Lattimore and Reid (2016), Algorithm 2.
    """

    eta: Any = field(default=None, static=False)
    truncation: str | None = "clip"

    learns_from_logs = False
    only_explores = True
    diagnostics_by_action = ("eta",)

    def __post_init__(self) -> None:
        # In a name, `none` is read as None.
        settle(self, truncation=self.truncation or "none")
        if self.truncation not in _TRUNCATIONS:
            raise unknown_name("truncation", self.truncation, _TRUNCATIONS)
        if self.eta is not None and not is_traced(self.eta):
            eta = np.atleast_1d(checks.within("eta", self.eta, 0, 1))
            if eta.ndim != 1:
                raise InputError(
                    f"eta must hold one chance per action, got shape {eta.shape}. It cannot be "
                    "stacked: simulate each one alone"
                )
            if abs(eta.sum() - 1) > 1e-5:
                raise InputError(f"eta must sum to 1, got a sum of {eta.sum():.7g}")
            settle(self, eta=eta)

    def validate(self, task: Task) -> None:
        if self.eta is not None and len(self.eta) != task.actions:
            raise InputError(
                f"eta needs a chance for each of the {task.actions} actions, got {len(self.eta)}"
            )

    def precompute_by_action(self, task: Task) -> _Design:
        table = context_table(task)
        if self.eta is not None:
            eta = jnp.asarray(self.eta, table.dtype)
        else:
            share = 0 if task.has_table else _UNIFORM_SHARE
            eta = (1 - share) * best_mixture(table) + share / task.actions
        moments = second_moments(table, eta)
        if not is_traced(table, moments):
            _require_covered(np.asarray(table), np.asarray(moments))
        return _Design(eta, moments)

    def reorder_actions(self, order: Array) -> Self:
        if self.eta is None:
            return self
        return unchecked_replace(self, eta=jnp.asarray(self.eta)[order])

    def init(self, task: Task) -> _State:
        zeros = jnp.zeros(task.actions, task.dtype)
        is_given = isinstance(task.precomputed, _Design)
        return _State(zeros, zeros, None if is_given else self.precompute_by_action(task))

    def act(self, state: _State, task: Task, t: Any, key: Array) -> Choice:
        cumulative = thresholds((state.design or task.precomputed).eta)
        return Choice(invert(cumulative, 0, task.actions, uniform_pair(key)[0], task.actions))

    def update(self, state: _State, task: Task, choice: Any, outcome: Outcome) -> _State:
        eta, moments = state.design or task.precomputed
        logs, limits = task.log_likelihood(outcome.context), jnp.finfo(eta.dtype)
        # A context that was told to be impossible gets no weight.
        chances = jnp.exp(logs - jnp.maximum(logs.max(), limits.min))
        ratios = chances / jnp.maximum((eta * chances).sum(), limits.tiny)
        horizon = task.horizon.astype(eta.dtype)
        most = jnp.sqrt(moments.max() * horizon / jnp.log(2 * task.actions * horizon))
        if self.truncation != "none":
            ratios = jnp.where(ratios > most, most * (self.truncation == "clip"), ratios)
        weighted = ratios * (outcome.reward - origin(task))
        return _State(*add_compensated(state.total, state.excess, weighted), state.design)

    def recommend(self, state: _State, task: Task) -> Array:
        return best_action(state.total, task)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        eta, moments = state.design or task.precomputed
        return {"eta": eta, "m": moments.max()}


def _require_covered(table: np.ndarray, moments: np.ndarray) -> None:
    if np.isnan(table).any():
        raise InputError(
            "general-causal cannot use this model: log_likelihood must be finite, under the action "
            "that it was drawn for, at every context that draw_context gives, and never NaN"
        )
    if np.isinf(moments).any():
        raise InputError(
            f"general-causal cannot estimate action {np.isinf(moments).argmax()} with this eta: it "
            "reaches contexts that no action with a chance in eta does"
        )
