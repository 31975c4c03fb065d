"""Causal Thompson sampling that spends a bounded amount of regret on checking the context."""

from typing import Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from .._blocks.beta_counts import BetaCounts, CoinChoice, toss
from .._blocks.confidence import reward_scale
from .._blocks.indices import best_action, mix
from .._blocks.recommending import best_supported
from .._blocks.sampling import normals
from .._blocks.tallies import origin
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.pytree import settle
from ._thompson import CTS, TS, require_suitable_posterior

# 2.8 standard errors. With less, a best action that starts badly is left behind for longer.
_REFUTING_EVIDENCE = 4.0
# A first play may cost ten allowances, so all are tried unless actions outnumber the rounds.
_PLAYS_AT_START = 0.1
# These keep a product finite and a quotient defined in float32.
_MOST_EVIDENCE = 40.0
_MOST_BUDGET = 1e6
_LEAST_VARIANCE = 1e-12


class _State(NamedTuple):
    by_action: Any
    by_context: Any


class _Summary(NamedTuple):
    """Of each action or context, in units of the reward range or of the Gaussian scale."""

    size: Array
    observed_mean: Array
    posterior_mean: Array


class AdaptiveTS(Policy):
    """Causal Thompson sampling that audits the actions which the context would rule out.

    Each round takes the draws of `CTS` (`pooled`) and of `TS` (`own`), and scores an action by

        max(pooled, min(own, predicted + allowance * exp(evidence) / (n + 0.1)))

    `predicted` is the action's mean according to the pooled posterior, n counts its rewards, and
    `evidence` is the log likelihood ratio by which they exceed the prediction. So an action that
    is predicted to lose `gap` a round is played on its own merits until `n * gap` reaches the
    allowance, and for longer if it does better than predicted. An action whose rewards are 2.8
    standard errors below `pooled` is scored by `own` alone.

    After N rewards the allowances add up to `budget * 2 sigma * sqrt(N) * (A Z)^(1/4)`, for a
    reward's standard deviation sigma. Benign regret times worst-case regret cannot be of lower
    order than `A N`, and at this rate each gives up the same factor. The horizon is not used.
    The policy's regret is measured, not proved.

    A run's diagnostic is `surprise`, `[A]`: by how many standard errors each action's rewards
    exceed the prediction. It is descriptive, and no test, since the rewards steer the sampling.

    Attributes:
        budget: The trade-off. Less favours benign environments, and more the others.
        posterior: `"beta"`, for bounded rewards, or `"gaussian"`, as in `TS`.
        scale: The Gaussian prior's standard deviation. By default the width of the reward range.
    """

    diagnostics_by_action: ClassVar[tuple[str, ...]] = ("surprise",)

    budget: float = 0.15
    posterior: Literal["beta", "gaussian"] = "beta"
    scale: float | None = None

    def __post_init__(self) -> None:
        budget = checks.within("budget", self.budget, 0, _MOST_BUDGET)
        settle(self, budget=budget, scale=TS(self.posterior, self.scale).scale)

    def validate(self, task: Task) -> None:
        require_suitable_posterior("adaptive-ts", task, self.scale)

    def init(self, task: Task) -> _State:
        return _State(*(base.init(task) for base in self._bases()))

    def act(self, state: _State, task: Task, t: Any, key: Array) -> CoinChoice:
        own, by_context = self._draws(state, task, key)
        pooled = mix(task.marginals, by_context)
        actions, contexts = (self._summary(table, task) for table in state)
        predicted = mix(task.marginals, contexts.posterior_mean)

        evidence = jnp.clip(self._evidence(actions, predicted), 0, _MOST_EVIDENCE)
        allowance = self._allowance(contexts, task) * jnp.exp(evidence)
        audited = jnp.minimum(own, predicted + allowance / (actions.size + _PLAYS_AT_START))
        # Against the draw, not the prediction: a context that is promised and never comes would
        # otherwise keep its wide draws for ever.
        is_refuted = self._evidence(actions, pooled) < -_REFUTING_EVIDENCE
        score = jnp.where(is_refuted, own, jnp.maximum(pooled, audited))
        return CoinChoice(best_action(score, task), toss(key))

    def update(self, state: _State, task: Task, choice: CoinChoice, outcome: Outcome) -> _State:
        pairs = zip(self._bases(), state, strict=True)
        return _State(*(base.update(table, task, choice, outcome) for base, table in pairs))

    def absorb(self, state: _State, task: Task, counts: Array, sums: Array) -> _State:
        pairs = zip(self._bases(), state, strict=True)
        return _State(*(base.absorb(table, task, counts, sums) for base, table in pairs))

    def recommend(self, state: _State, task: Task) -> Array | None:
        return best_supported(state.by_action, task, self.scale)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        actions, contexts = (self._summary(table, task) for table in state)
        evidence = self._evidence(actions, mix(task.marginals, contexts.posterior_mean))
        return {"surprise": jnp.sign(evidence) * jnp.sqrt(2 * jnp.abs(evidence))}

    def _bases(self) -> tuple[TS, CTS]:
        """They keep the tables, which do not depend on the scale."""
        return TS(self.posterior), CTS(self.posterior)

    def _summary(self, table: Any, task: Task) -> _Summary:
        dtype = task.dtype
        if self.posterior == "beta":
            count = (table.successes + table.failures).astype(dtype)
            total = table.successes.astype(dtype)
            return _Summary(count, total / jnp.maximum(count, 1), (total + 1) / (count + 2))
        count = table.count.astype(dtype)
        mean = (table.mean - origin(task)) / reward_scale(task, self.scale)
        return _Summary(count, mean, mean * count / (count + 1))

    def _draws(self, state: _State, task: Task, key: Array) -> list[Array]:
        """For the actions, and for the contexts."""
        if self.posterior == "beta":
            # The sampler is most of what there is to compile, so one call serves both.
            both = BetaCounts(*map(jnp.concatenate, zip(*state, strict=True))).draw(task, key)
            return [both[: task.actions], both[task.actions :]]
        summaries = (self._summary(table, task) for table in state)
        return [
            mean + normals(key, len(mean), first) / jnp.sqrt(count + 1)
            for (count, _, mean), first in zip(summaries, (0, task.actions), strict=True)
        ]

    def _variance(self, mean: Array) -> Any:
        """Of one reward with this mean."""
        return jnp.maximum(mean * (1 - mean), _LEAST_VARIANCE) if self.posterior == "beta" else 1.0

    def _evidence(self, actions: _Summary, expected: Array) -> Array:
        """`n KL(observed mean, expected)`, negative where the rewards fall short.

        A square over the variance a third of the way along matches the Bernoulli divergence to
        third order. The logarithms would cancel to noise in float32 once n is large.
        """
        excess = actions.observed_mean - expected
        variance = self._variance(expected + excess / 3)
        return actions.size * excess * jnp.abs(excess) / (2 * variance)

    def _allowance(self, contexts: _Summary, task: Task) -> Array:
        """The predicted regret that one action's audit may cost, before any evidence."""
        rewards = contexts.size.sum()
        mean = ((contexts.size * contexts.observed_mean).sum() + 1) / (rewards + 2)
        reachable = (task.marginals > 0).any(axis=0).astype(rewards.dtype).sum()
        share = (task.actions * reachable) ** 0.25 / task.actions
        return self.budget * share * 2 * jnp.sqrt(self._variance(mean) * (rewards + 1))
