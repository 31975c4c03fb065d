"""Causal UCB with an audit of the context, whose constants were trained against the adversary."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from .._blocks.confidence import require_bounded, round_number, settle_positive, to_unit_range
from .._blocks.index_policy import IndexPolicy
from .._blocks.indices import mix
from .._blocks.recommending import best_supported
from .._blocks.tally import Tally
from .._core.contracts import Task

# These keep a product finite and a quotient defined in float32.
_MOST_EVIDENCE = 30.0
_LEAST_VARIANCE = 1e-6


class _State(NamedTuple):
    by_action: Tally
    by_context: Tally


class _Summary(NamedTuple):
    """Of each action or context, in units of the reward range."""

    size: Array
    observed_mean: Array
    mean: Array


class AuditUCB(IndexPolicy):
    """Causal UCB that audits the context, with constants trained against the adversary.

    It is the audit of `AdaptiveTS` on upper bounds in place of draws. An action's index is

        max(min(pooled, mean + bonus * (1 + slack / (1 + doubt))),
            min(mean + bonus, predicted + allowance * exp(surprise) / (n + 0.1)))

    `mean` and `bonus` come from its own n rewards, and `predicted` and `pooled`, an upper bound,
    from the rewards by context. With `L = width * log(1 + reach * left / (K (n + 1))) / (n + 2)`,
    for the rounds `left` and K actions or contexts, a bonus is `sqrt(2 mean (1 - mean) L) + L / 3`.

    An action's evidence is `n KL(observed mean, predicted)`. `doubt` is `doubt_weight` times the
    standard deviations, beyond `doubt_level`, by which all the actions' evidence exceeds chance.
    `surprise` is `doubt` plus `evidence_weight` times the evidence, if the rewards exceed the
    prediction. So one action that refutes the context has them all played on their own merits.

    Rewards must be bounded. The defaults come from experiments/train_frontier.py, which hardens
    them at A=10, Z=2 and T=2000. Their regret is measured, not proved, and their bonuses are
    narrower than a theorem would allow.

    Attributes:
        own_width: `width` for the actions.
        own_reach: `reach` for the actions.
        pooled_width: `width` for the contexts.
        pooled_reach: `reach` for the contexts.
        slack: By how many more bonuses the pooled bound may exceed an action's own.
        budget: The allowances add up to `budget * 2 sigma * sqrt(N) * (A Z)^(1/4)`. Less favours
            benign environments, and more the others.
        head_start: N is the round plus this share of the horizon.
        evidence_weight: How fast an action's own good rewards extend its audit.
        doubt_weight: How fast doubt grows.
        doubt_level: Where it starts.
    """

    own_width: float = 0.35
    own_reach: float = 0.36
    pooled_width: float = 0.73
    pooled_reach: float = 0.88
    slack: float = 5.1
    budget: float = 0.21
    head_start: float = 0.45
    evidence_weight: float = 1.5
    doubt_weight: float = 1.8
    doubt_level: float = 1.0

    def __post_init__(self) -> None:
        settle_positive(self, *self._traced_fields)

    def validate(self, task: Task) -> None:
        require_bounded("audit-ucb", task)

    def init(self, task: Task) -> _State:
        return _State(Tally.by_action(task), Tally.by_context(task))

    def recommend(self, state: _State, task: Task) -> Array | None:
        return best_supported(state.by_action, task)

    def index(self, state: _State, task: Task, t: Any, key: Array) -> Array:
        actions, contexts = (_summary(tally, task) for tally in state)
        rounds, horizon = round_number(task, t), task.horizon.astype(task.dtype)
        left = jnp.maximum(horizon - rounds, 0) + 1
        reachable = (task.marginals > 0).any(axis=0).astype(rounds.dtype).sum()
        own = _bonus(actions, self.own_width, self.own_reach * left / task.actions)
        pooled = _bonus(contexts, self.pooled_width, self.pooled_reach * left / reachable)
        predicted = mix(task.marginals, contexts.mean)

        evidence = _evidence(actions, predicted)
        misfit = (jnp.abs(evidence).sum() - task.actions / 2) / (task.actions / 2) ** 0.5
        doubt = self.doubt_weight * jnp.maximum(misfit - self.doubt_level, 0)
        trusted = jnp.minimum(
            mix(task.marginals, contexts.mean + pooled),
            actions.mean + own * (1 + self.slack / (1 + doubt)),
        )

        level = (contexts.size * contexts.mean).sum() + 0.5
        level /= contexts.size.sum() + 1
        spread = jnp.sqrt(_variance(level) * (rounds + self.head_start * horizon))
        allowance = self.budget * 2 * spread * (task.actions * reachable) ** 0.25 / task.actions
        surprise = self.evidence_weight * jnp.maximum(evidence, 0) + doubt
        allowance *= jnp.exp(jnp.minimum(surprise, _MOST_EVIDENCE))
        audited = jnp.minimum(actions.mean + own, predicted + allowance / (actions.size + 0.1))
        return jnp.maximum(trusted, audited)


def _summary(tally: Tally, task: Task) -> _Summary:
    size, observed = tally.count.astype(tally.total.dtype), to_unit_range(task, tally.mean)
    return _Summary(size, observed, (size * observed + 1) / (size + 2))


def _variance(mean: Array) -> Array:
    return jnp.maximum(mean * (1 - mean), _LEAST_VARIANCE)


def _bonus(summary: _Summary, width: Any, reach: Array) -> Array:
    """MOSS's bonus, in the form of Bernstein's: it shrinks once the count passes `reach`."""
    level = width * jnp.log(1 + reach / (summary.size + 1)) / (summary.size + 2)
    return jnp.sqrt(2 * _variance(summary.mean) * level) + level / 3


def _evidence(actions: _Summary, expected: Array) -> Array:
    excess = actions.observed_mean - expected
    return actions.size * excess * jnp.abs(excess) / (2 * _variance(expected + excess / 3))
