"""Dynamic balancing: model selection among base policies by their candidate regret bounds."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .._blocks.confidence import (
    log_horizon,
    require_scale,
    reward_scale,
    round_number,
    settle_positive,
    to_unit_range,
)
from .._blocks.index_policy import started_at_random, update_if
from .._blocks.indices import best_action
from .._blocks.recommending import lower_bound, recommended_by
from .._blocks.tallies import tally_of_size
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import field, settle
from ._naming import as_bases, policy_name
from ._ucb import CUCB, UCB


class _State(NamedTuple):
    bases: tuple[Any, ...]
    by_base: Tally


class _Choice(NamedTuple):
    action: Array
    base: Array
    choices: tuple[Any, ...]


class DynamicBalancing(Policy):
    """Dynamic balancing: shares the rounds among the bases whose regret bounds are still credible.

    Base i claims a regret of `d_i sqrt(n)` over n rounds. With rewards in units of `scale`, let
    `u_i = mean_i - b_i + c sqrt(log(2 log n_i / delta) / n_i)`, where the handicap at round t is
    `b_i = max(2 W_i, c sqrt(2 log(2 log t / delta))) / sqrt(t)`. Base i is active in a round if
    `u_i + d_i / sqrt(n_i) >= max_j u_j`. The active base with the least `W_i n_i / d_i` plays,
    and it alone learns. The default constants are this library's choice.

    A run's diagnostic is `base_rounds`, with one entry per base.

    Attributes:
        bases: Policies, or their names, with a regret bound of that form.
        coefficients: Each base's `d`. By default `sqrt(k log(k T / delta))`, where k is Z for a
            base that sets `pools_by_context`, and A for any other.
        weights: Each base's `W`; more weight means fewer rounds. By default 1 for the first base
            and `max(1, sqrt(A / Z))` for the rest.
        confidence: The constant c.
        delta: The confidence level, in (0, 1). By default 1 / T.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Cutkosky, Dann, Das, Gentile, Pacchiano and Purohit (2021). Liu, Attias and Roy (2024)
        apply it to C-UCB and UCB.
    """

    learns_from_logs: ClassVar[bool] = False

    bases: tuple[Any, ...] = (CUCB(), UCB())
    coefficients: Any = field(default=None, ndim=1)
    weights: Any = field(default=None, ndim=1)
    confidence: float = 3.0
    delta: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        settle(self, bases=as_bases(self.bases))
        settle(self, confidence=checks.within("confidence", self.confidence, 0))
        settle_positive(self, "coefficients", "weights", "scale")
        settle_positive(self, "delta", below=1)
        for base in self.bases:
            if base.only_explores:
                raise InputError(
                    f"dynamic-balancing cannot use {policy_name(base)} as a base: it only "
                    "explores, so it has no regret bound of the form d sqrt(n) to balance"
                )
        for name in ("coefficients", "weights"):
            value = getattr(self, name)
            if value is not None and jnp.shape(value)[-1:] != (len(self.bases),):
                raise InputError(
                    f"{name} must hold one number for each of the {len(self.bases)} bases, got "
                    f"shape {jnp.shape(value)}"
                )

    def validate(self, task: Task) -> None:
        require_scale("dynamic-balancing", task, self.scale)
        super().validate(task)

    def init(self, task: Task) -> _State:
        bases = tuple(base.init(task) for base in self.bases)
        return _State(bases, tally_of_size(task, len(bases)))

    def init_at_random(self, task: Task, key: Array) -> _State:
        return self.init(task)._replace(bases=started_at_random(self.bases, task, key))

    def act(self, state: _State, task: Task, t: Any, key: Array) -> _Choice:
        counts = state.by_base.count
        # Each base has its own clock, which decisions still awaiting feedback move on too.
        pending = jnp.maximum(jnp.asarray(t, jnp.int32) - counts.sum(dtype=jnp.int32), 0)
        choices = tuple(
            base.act(own, task, counts[j] + pending, key)
            for j, (base, own) in enumerate(zip(self.bases, state.bases, strict=True))
        )
        chosen = self._choose(state.by_base, task, t)
        actions = [jnp.asarray(choice.action, jnp.int32) for choice in choices]
        return _Choice(
            jnp.where(chosen < 0, chosen, lax.select_n(chosen, *actions)), chosen, choices
        )

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        bases = tuple(
            update_if(choice.base == j, base, own, task, choice.choices[j], outcome)
            for j, (base, own) in enumerate(zip(self.bases, state.bases, strict=True))
        )
        return _State(bases, state.by_base.add(choice.base, outcome))

    def recommend(self, state: _State, task: Task) -> Array | None:
        count, mean = state.by_base.count, state.by_base.mean
        mean = to_unit_range(task, mean) if self.scale is None else mean
        leader = best_action(jnp.where(count > 0, lower_bound(count, mean, self.scale), -jnp.inf))
        return recommended_by(leader, self.bases, state.bases, [task] * len(self.bases))

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return {"base_rounds": state.by_base.count}

    def _choose(self, by_base: Tally, task: Task, t: Any) -> Array:
        surprise = log_horizon(task) if self.delta is None else -jnp.log(self.delta)
        coefficients, weights = self._constants(task, surprise)
        counts, number = by_base.count.astype(surprise.dtype), round_number(task, t)

        def level(rounds: Array) -> Array:
            return jnp.log(2 * jnp.maximum(jnp.log(rounds), 1)) + surprise

        least = self.confidence * jnp.sqrt(2 * level(number))
        handicap = jnp.maximum(2 * weights, least) / jnp.sqrt(number)
        width = self.confidence * jnp.sqrt(level(counts)) * by_base.inverse_root
        upper = by_base.mean / reward_scale(task, self.scale) - handicap + width
        bar = jnp.where(counts > 0, upper, -jnp.inf).max()
        is_active = (counts == 0) | (upper + coefficients * by_base.inverse_root >= bar)
        return best_action(jnp.where(is_active, -weights / coefficients * counts, -jnp.inf))

    def _constants(self, task: Task, surprise: Array) -> tuple[Array, Array]:
        coefficients, weights = self.coefficients, self.weights
        if coefficients is None:
            sizes = jnp.array(
                [task.contexts if base.pools_by_context else task.actions for base in self.bases],
                float,
            )
            level = jnp.log(sizes) + log_horizon(task) + surprise
            coefficients = jnp.sqrt(sizes * jnp.maximum(level, 1))
        if weights is None:
            later = max(1, math.sqrt(task.actions / task.contexts))
            weights = jnp.array([1] + [later] * (len(self.bases) - 1), float)
        return coefficients, weights
