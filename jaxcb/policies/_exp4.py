"""EXP4, with the actions as experts who advise on the context."""

import math
from typing import Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from .._blocks.categorical import draw_action
from .._blocks.cells import read_cell
from .._blocks.confidence import (
    log_horizon,
    require_bounded,
    round_number,
    settle_positive,
    to_unit_range,
)
from .._blocks.indices import best_action, mix
from .._blocks.tally import Tally
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError, unknown_name

# Keeps a loss finite when a context comes that the told marginals all but rule out.
_LEAST_CHANCE = 1e-20
_RATES = ("fixed", "adaptive", "best-of-both")


class _Choice(NamedTuple):
    action: Array
    context_chances: Array


class _MeasuredChoice(NamedTuple):
    """`measure` is the round's chi-squared information, or its entropy for `best-of-both`."""

    action: Array
    context_chances: Array
    measure: Array


class _Adapting(NamedTuple):
    """The state under a rate that adapts. Its sums are tallies, to stay accurate in float32."""

    losses: Tally
    measures: Tally
    steps: Tally


class EXP4(Policy):
    """EXP4 with mediator feedback: exponential weights, where every action learns from a context.

    It draws from `p ~ exp(-eta_t L)`, and adds `P[a, z] (1 - reward) / (p P)[z]` to each `L_a`.
    Rewards must be bounded. It recommends the action with the least `L`, and cannot learn from
    actions that it did not choose.
    `C = min(A - 1, Z - 1, sum_z max_a P[a, z] - 1)` bounds the marginals' capacity.

    Attributes:
        eta: A constant learning rate, in place of `rate`.
        rate: The schedule of `eta_t`. `"fixed"` is `min(1, sqrt(log A / (e C t)))`. `"adaptive"`
            is `sqrt(log A / (log A + e (C + Q)))`, where `Q` sums the chi-squared information
            between action and context under each earlier `p`. `"best-of-both"` is
            `min(1, 1 / beta)`, where `beta` starts at `g = sqrt(e C log(e T) / (2 log A))` and
            gains `g / sqrt(1 + H / log A)` a round, and `H` sums the entropies of `p`.

    Reference:
        Eldowa, Cesa-Bianchi, Metelli and Restelli (2024). The three rates are those of its
        Theorems 1, 2 and 3, as a third party's implementation states them.
    """

    learns_from_logs: ClassVar[bool] = False
    pools_by_context: ClassVar[bool] = True

    eta: float | None = None
    rate: Literal["fixed", "adaptive", "best-of-both"] = "fixed"

    def __post_init__(self) -> None:
        settle_positive(self, "eta")
        if not isinstance(self.rate, str) or self.rate not in _RATES:
            raise unknown_name("rate", self.rate, _RATES)
        if self.eta is not None and self.rate != "fixed":
            raise InputError(f"eta is a constant rate, so it cannot go with rate={self.rate}")

    def validate(self, task: Task) -> None:
        require_bounded("exp4", task)

    def init(self, task: Task) -> Tally | _Adapting:
        # The totals are the weighted losses by context, of which L is the mixture.
        empty = Tally.by_context(task)
        return empty if self.rate == "fixed" else _Adapting(empty, empty, empty)

    def act(self, state: Any, task: Task, t: Any, key: Array) -> _Choice | _MeasuredChoice:
        gains = self._gains(state, task)
        logits = self._rate(state, task, t) * (gains - gains.max())
        weights = jnp.exp(logits)
        chances = weights / weights.sum()
        choice = _Choice(draw_action(chances, key), (chances[:, None] * task.marginals).sum(0))
        if self.rate == "fixed":
            return choice
        if self.rate == "best-of-both":
            return _MeasuredChoice(*choice, jnp.log(weights.sum()) - (chances * logits).sum())
        spread = (chances[:, None] * (task.marginals - choice.context_chances) ** 2).sum(0)
        information = (spread / jnp.maximum(choice.context_chances, _LEAST_CHANCE)).sum()
        return _MeasuredChoice(*choice, information)

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Tally | _Adapting:
        def added(tally: Tally, value: Array) -> Tally:
            return tally.add(choice.action, Outcome(outcome.context, value))

        chance = jnp.maximum(read_cell(choice.context_chances, outcome.context), _LEAST_CHANCE)
        loss = (1 - to_unit_range(task, outcome.reward)) / chance
        if self.rate == "fixed":
            return added(state, loss)
        measures, steps = added(state.measures, choice.measure), state.steps
        if self.rate == "best-of-both":
            steps = added(steps, 1 / jnp.sqrt(1 + measures.total.sum() / _log_actions(task)))
        return _Adapting(added(state.losses, loss), measures, steps)

    def recommend(self, state: Any, task: Task) -> Array:
        return best_action(self._gains(state, task), task)

    def _gains(self, state: Any, task: Task) -> Array:
        losses = state if self.rate == "fixed" else state.losses
        return mix(task.marginals, -losses.total)

    def _rate(self, state: Any, task: Task, t: Any) -> Any:
        if self.eta is not None:
            return self.eta
        most = min(task.actions, task.contexts)
        capacity = jnp.maximum(jnp.minimum(task.marginals.max(0).sum(), most) - 1, _LEAST_CHANCE)
        log_a = _log_actions(task)
        if self.rate == "adaptive":
            return jnp.sqrt(log_a / (log_a + math.e * (capacity + state.measures.total.sum())))
        if self.rate == "best-of-both":
            start = jnp.sqrt(math.e * capacity * (1 + log_horizon(task)) / (2 * log_a))
            return jnp.minimum(1, 1 / (start * (1 + state.steps.total.sum())))
        return jnp.minimum(1, jnp.sqrt(log_a / (math.e * capacity) / round_number(task, t)))


def _log_actions(task: Task) -> float:
    """One action is played at any rate, so it need only keep the rate finite."""
    return math.log(max(2, task.actions))
