"""EXP4, with the actions as experts who advise on the context."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from .._blocks.categorical import draw_category
from .._blocks.cells import read_cell
from .._blocks.confidence import require_bounded, round_number, settle_positive, to_unit_range
from .._blocks.indices import best_action, mix
from .._blocks.tally import Tally
from .._blocks.threefry import uniform_pair
from .._core.contracts import Outcome, Policy, Task

_MOST_ACTIONS_UNROLLED = 32
# Keeps a loss finite when a context comes that the told marginals all but rule out.
_LEAST_CHANCE = 1e-20


class _Choice(NamedTuple):
    action: Array
    context_chances: Array


class EXP4(Policy):
    """EXP4 with mediator feedback: exponential weights, where every action learns from a context.

    It draws from `p ~ exp(-eta_t L)`, and adds `P[a, z] (1 - reward) / (p P)[z]` to each `L_a`.
    Rewards must be bounded. It recommends the action with the least `L`, and cannot learn from
    actions that it did not choose.

    Attributes:
        eta: A fixed learning rate. By default `eta_t = min(1, sqrt(log A / (e C t)))`, where
            `C = min(A - 1, Z - 1, sum_z max_a P[a, z] - 1)` bounds the marginals' capacity.

    Reference:
        Eldowa, Cesa-Bianchi, Metelli and Restelli (2024).
    """

    learns_from_logs: ClassVar[bool] = False

    eta: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "eta")

    def validate(self, task: Task) -> None:
        require_bounded("exp4", task)

    def init(self, task: Task) -> Tally:
        # Its totals are the weighted losses by context, of which L is the mixture.
        return Tally.by_context(task)

    def act(self, state: Tally, task: Task, t: Any, key: Array) -> _Choice:
        gains = mix(task.marginals, -state.total)
        weights = jnp.exp(self._rate(task, t) * (gains - gains.max()))
        chances = weights / weights.sum()
        return _Choice(_draw(chances, key), (chances[:, None] * task.marginals).sum(0))

    def update(self, state: Tally, task: Task, choice: _Choice, outcome: Outcome) -> Tally:
        chance = jnp.maximum(read_cell(choice.context_chances, outcome.context), _LEAST_CHANCE)
        loss = (1 - to_unit_range(task, outcome.reward)) / chance
        return state.add(choice.action, Outcome(outcome.context, loss))

    def recommend(self, state: Tally, task: Task) -> Array:
        return best_action(mix(task.marginals, -state.total))

    def _rate(self, task: Task, t: Any) -> Any:
        if self.eta is not None:
            return self.eta
        most = min(task.actions, task.contexts)
        capacity = jnp.maximum(jnp.minimum(task.marginals.max(0).sum(), most) - 1, _LEAST_CHANCE)
        square = math.log(task.actions) / (math.e * capacity) / round_number(task, t)
        return jnp.minimum(1, jnp.sqrt(square))


def _draw(chances: Array, key: Array) -> Array:
    """An action. Of many, a group is drawn first, so that the unrolled code stays short."""
    first, second = uniform_pair(key)
    if len(chances) <= _MOST_ACTIONS_UNROLLED:
        return draw_category(chances, first)
    size = math.isqrt(len(chances))
    spare = jnp.zeros(-len(chances) % size, chances.dtype)
    groups = jnp.concatenate([chances, spare]).reshape(-1, size)
    group = draw_category(groups.sum(1), first)
    members = read_cell(groups, group)
    return group * size + draw_category(members / members.sum(), second)
