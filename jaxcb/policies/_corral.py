"""Corral: log-barrier mirror descent over base policies."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.categorical import draw_category
from .._blocks.confidence import require_bounded, settle_positive, to_unit_range
from .._blocks.index_policy import IndexPolicy, started_at_random, update_if
from .._blocks.indices import best_action, choose
from .._blocks.recommending import recommended_by
from .._blocks.sums import add_compensated
from .._blocks.threefry import uniform_pair
from .._core import checks
from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import settle, unchecked_replace
from ._naming import as_bases, policy_name
from ._ucb import CUCB, UCB

_NEWTON_STEPS = 6


class _State(NamedTuple):
    bases: tuple[Any, ...]
    # 1/p, with Kahan's compensation: at the paper's rate a step is below float32's resolution.
    inverse: Array
    excess: Array
    rho: Array
    rates: Array
    restarts: Array


class _Choice(NamedTuple):
    action: Array
    base: Array
    probability: Array


class Corral(Policy):
    """Corral: draws one base policy each round, and learns which from importance-weighted losses.

    Base `i` is drawn from `pbar = (1 - 1/T) p + 1/(T M)` and alone sees `reward / pbar_i`. Then
    `1/p_j` grows by `eta_j (loss_j - lambda)`, with lambda such that p sums to 1. When `1/pbar_j`
    passes `rho_j`, that base restarts with `rho_j = 2 / pbar_j` and a rate `exp(1 / log T)` times
    greater. Rewards must be bounded. It cannot learn from actions that it did not choose.

    A run's diagnostics are `base_probabilities` and `restarts`, each with one entry per base.

    Attributes:
        bases: Index policies that have a `scaled_index`, or their names.
        eta: The first learning rate. By default `1 / (240 sqrt(2T) (log T)^1.5)`.
        as_released: Reproduce the curve in the paper's Figure 2. The authors' program multiplies
            by the smoothing term where it should add it, so the second of its two bases takes
            nearly every round. It also weights by `p`, and never restarts.

    Reference:
        Agarwal, Luo, Neyshabur and Schapire (2017); bases after Arora, Marinov and Mohri (2021).
    """

    learns_from_logs: ClassVar[bool] = False

    bases: tuple[Any, ...] = (CUCB(), UCB())
    eta: float | None = None
    as_released: bool = False

    def __post_init__(self) -> None:
        settle(self, bases=as_bases(self.bases))
        settle_positive(self, "eta")
        for base in self.bases:
            scaled_index = getattr(type(base), "scaled_index", IndexPolicy.scaled_index)
            if scaled_index is IndexPolicy.scaled_index:
                raise InputError(
                    f"corral cannot use {policy_name(base)} as a base: it has no scaled_index, "
                    "the form for importance-weighted rewards"
                )
            if scaled_index in (UCB.scaled_index, CUCB.scaled_index) and jax.tree.leaves(base):
                raise InputError(
                    f"corral gives its bases a bonus of its own, so the options of "
                    f"{policy_name(base)} would have no effect"
                )
        if checks.flag("as_released", self.as_released) and len(self.bases) != 2:
            raise InputError(f"as_released=True takes two bases, got {len(self.bases)}")

    def validate(self, task: Task) -> None:
        require_bounded("corral", task)
        for base in self.bases:
            base.validate(_unit_task(task))

    def init(self, task: Task) -> _State:
        count, horizon = len(self.bases), _horizon(task)
        paper_rate = 1 / (240 * jnp.sqrt(2 * horizon) * jnp.log(horizon) ** 1.5)
        ones = jnp.ones(count, horizon.dtype)
        return _State(
            bases=tuple(base.init(_unit_task(task)) for base in self.bases),
            inverse=count * ones,
            excess=0 * ones,
            rho=2 * count * ones,
            rates=(paper_rate if self.eta is None else self.eta) * ones,
            restarts=jnp.zeros(count, jnp.int32),
        )

    def init_at_random(self, task: Task, key: Array) -> _State:
        return self.init(task)._replace(bases=started_at_random(self.bases, _unit_task(task), key))

    def act(self, state: _State, task: Task, t: Any, key: Array) -> _Choice:
        weights = drawn_from = _smoothed(state, task)
        if self.as_released:
            weights, gamma = 1 / state.inverse, 1 / _horizon(task)
            first = jnp.where(t == 0, 0.5, (1 - gamma) * weights[0] * gamma / 2)
            drawn_from = jnp.stack([first, 1 - first])
        drawn = draw_category(drawn_from, uniform_pair(key)[0])
        indices = [
            base.scaled_index(own, _unit_task(task), t, jax.random.fold_in(key, j), state.rho[j])
            for j, (base, own) in enumerate(zip(self.bases, state.bases, strict=True))
        ]
        return _Choice(best_action(lax.select_n(drawn, *indices), task), drawn, weights[drawn])

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        reward = to_unit_range(task, outcome.reward)
        weighted = Outcome(outcome.context, reward / choice.probability)
        is_drawn = jnp.arange(len(self.bases), dtype=jnp.int32) == choice.base
        bases = tuple(
            update_if(is_drawn[j], base, own, _unit_task(task), Choice(choice.action), weighted)
            for j, (base, own) in enumerate(zip(self.bases, state.bases, strict=True))
        )
        losses = jnp.where(is_drawn, (1 - reward) / choice.probability, 0)
        step = _mirror_step(state.inverse, state.rates, losses)
        inverse, excess = add_compensated(state.inverse, state.excess, step)
        state = state._replace(bases=bases, inverse=inverse, excess=excess)
        if self.as_released:
            return state
        is_due = 1 / _smoothed(state, task) > state.rho
        return lax.cond(is_due.any(), lambda: self._restart(state, task, is_due), lambda: state)

    def recommend(self, state: _State, task: Task) -> Array | None:
        # A base's rewards are weighted by up to the inverse of its chance.
        tasks = [unchecked_replace(task, reward_range=(0 * top, top)) for top in state.inverse]
        leader = 1 if self.as_released else jnp.argmin(state.inverse)
        return recommended_by(leader, self.bases, state.bases, tasks)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return {"base_probabilities": 1 / state.inverse, "restarts": state.restarts}

    def _restart(self, state: _State, task: Task, is_due: Array) -> _State:
        growth = jnp.exp(1 / jnp.log(_horizon(task)))
        return state._replace(
            bases=tuple(
                choose(is_due[j], base.init(_unit_task(task)), own)
                for j, (base, own) in enumerate(zip(self.bases, state.bases, strict=True))
            ),
            rho=jnp.where(is_due, 2 / _smoothed(state, task), state.rho),
            rates=jnp.where(is_due, growth * state.rates, state.rates),
            restarts=state.restarts + is_due.astype(jnp.int32),
        )


def _mirror_step(inverse: Array, rates: Array, losses: Array) -> Array:
    """`rates * (losses - lambda)`, with the lambda that keeps the probabilities summing to 1."""
    # Both starts are at or above the root: the tangent's, and where the largest term is 1.
    slopes = rates / (inverse * inverse)
    tangent = (slopes * losses).sum() / slopes.sum()
    shift = jnp.minimum(tangent, (losses + (inverse - 1) / rates).min())
    for _ in range(_NEWTON_STEPS):
        # Newton's method on 1 / total, which is concave and nearly linear in lambda.
        terms = 1 / (inverse + rates * (losses - shift))
        total = terms.sum()
        shift = shift - total * (total - 1) / (rates * terms * terms).sum()
    return rates * (losses - shift)


def _smoothed(state: _State, task: Task) -> Array:
    gamma = 1 / _horizon(task)
    return (1 - gamma) / state.inverse + gamma / len(state.inverse)


def _horizon(task: Task) -> Array:
    """T as a float, at least 2 so that log T can divide."""
    return jnp.maximum(task.horizon, 2).astype(task.dtype)


def _unit_task(task: Task) -> Task:
    dtype = task.dtype
    return unchecked_replace(task, reward_range=(np.zeros((), dtype), np.ones((), dtype)))
