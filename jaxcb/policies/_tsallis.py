"""Following the leader under the Tsallis entropy, with losses estimated by action or by context."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._blocks.categorical import draw_action
from .._blocks.cells import read_cell
from .._blocks.confidence import require_bounded, round_number, settle_positive, to_unit_range
from .._blocks.indices import best_action
from .._blocks.sums import add_compensated
from .._blocks.threefry import uniform_pair
from .._core.contracts import Outcome, Policy, Task

# Keeps a loss finite when a context comes that the told marginals all but rule out.
_LEAST_CHANCE = 1e-20
_RARE = 2.0**-16


class _State(NamedTuple):
    """`[A]`, L less a common amount that keeps the leaders near 0, where float32 has digits."""

    losses: Array
    excess: Array


class _Choice(NamedTuple):
    """The chances and the baselines are by cell: an action or a context."""

    action: Array
    chances: Array
    baselines: Array


class _Tsallis(Policy):
    """The draw and the sums. A subclass says what the cells are."""

    _name: ClassVar[str]
    learns_from_logs: ClassVar[bool] = False

    c: float = 0.7

    def __post_init__(self) -> None:
        settle_positive(self, "c")

    def validate(self, task: Task) -> None:
        require_bounded(self._name, task)

    def init(self, task: Task) -> _State:
        zeros = jnp.zeros(task.actions, task.dtype)
        return _State(zeros, zeros)

    def act(self, state: _State, task: Task, t: ArrayLike, key: Array) -> _Choice:
        number, losses = round_number(task, t), state.losses
        if task.retired is not None:
            losses = jnp.where(task.retired, jnp.inf, losses)
        chances = _normalised((losses - losses.min()) * (2 / (self.c * jnp.sqrt(number))))
        by_cell, k = self._cells(chances, task)
        baselines = (by_cell >= k / number).astype(task.dtype) / 2
        return _Choice(_draw(chances, key), by_cell, baselines)

    def recommend(self, state: _State, task: Task) -> Array:
        return best_action(-state.losses, task)

    def _cells(self, chances: Array, task: Task) -> tuple[Array, float]:
        """Each cell's chance, and the k for which a chance of k / t earns a baseline."""
        raise NotImplementedError


class TsallisINF(_Tsallis):
    """Tsallis-INF, for rewards that may be stochastic or adversarial. It ignores the context.

    In round t it draws from `p_a = (c sqrt(t) / (2 (L_a - x)))^2`, with the `x < min L` that makes
    these sum to 1. For the loss `l = 1 - reward`, each `L_a` then gains
    `B_a + [a was played] (l - B_a) / p_a`, where `B_a` is 1/2 if `p_a >= 16 / (c^2 t)` and
    otherwise 0. Rewards must be bounded. It recommends the action with the least `L`, and cannot
    learn from actions that it did not choose.

    Attributes:
        c: The weight of the entropy: a greater one explores more. The paper's learning rate,
            `4 / sqrt(t)`, is `c=1`.

    Reference:
        Zimmert and Seldin (2021), with their reduced-variance estimates. The default `c` is that
        of HubertDrazkowski/Mediator.
    """

    _name: ClassVar[str] = "tsallis-inf"

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        return _added(state, _estimates(task, choice, choice.action, outcome.reward))

    def _cells(self, chances: Array, task: Task) -> tuple[Array, float]:
        return chances, 16 / self.c**2


class CTsallis(_Tsallis):
    """Causal Tsallis-INF: losses are estimated by context, and mixed by the marginals.

    It draws from the `p` of `TsallisINF`, so context z has the chance `v_z = (p P)[z]`. Each `L_a`
    gains `sum_z P[a, z] (B_z + [z occurred] (l - B_z) / v_z)`, where `B_z` is 1/2 if
    `v_z >= 16 / t` and otherwise 0. Rewards must be bounded. It recommends the action with the
    least `L`, and cannot learn from actions that it did not choose.

    Attributes:
        c: The weight of the entropy: a greater one explores more.

    Reference:
        "CTsallis-Action", as HubertDrazkowski/Mediator describes it.
    """

    _name: ClassVar[str] = "c-tsallis"
    pools_by_context: ClassVar[bool] = True

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        # Not `mix`, whose sum about the greatest value would lose the rest to one huge estimate.
        estimates = _estimates(task, choice, outcome.context, outcome.reward)
        return _added(state, (task.marginals * estimates).sum(1))

    def _cells(self, chances: Array, task: Task) -> tuple[Array, float]:
        return (chances[:, None] * task.marginals).sum(0), 16


def _normalised(gaps: Array) -> Array:
    """`(gaps + y)^-2`, with the y that makes them sum to 1. The least gap must be 0."""
    # Newton's method on total^(-1/2), which is concave and nearly linear in y. So from 1, which is
    # never above the root, no step overshoots. The steps that it needs grow as log A.
    y = jnp.ones((), gaps.dtype)
    for _ in range(4 + len(gaps).bit_length() // 3):
        roots = 1 / (gaps + y)
        total = (roots * roots).sum()
        y += total * (jnp.sqrt(total) - 1) / (roots * roots * roots).sum()
    weights = 1 / (gaps + y) ** 2
    return weights / weights.sum()


def _draw(chances: Array, key: Array) -> Array:
    """An action. Chances fall as 1 / t, below a uniform's 24 bits, so rare ones are drawn apart."""
    is_rare = chances < min(_RARE, 0.5 / len(chances))
    coarse, fine = uniform_pair(key, 1)
    takes_rare = coarse + fine * 2.0**-24 < jnp.where(is_rare, chances, 0).sum()
    among = jnp.where(is_rare == takes_rare, chances, 0)
    return draw_action(among / among.sum(), key)


def _estimates(task: Task, choice: _Choice, cell: Array, reward: Array) -> Array:
    chance = jnp.maximum(read_cell(choice.chances, cell), _LEAST_CHANCE)
    surprise = (1 - to_unit_range(task, reward) - read_cell(choice.baselines, cell)) / chance
    occurred = jnp.arange(len(choice.chances), dtype=jnp.int32) == cell
    return choice.baselines + jnp.where(occurred, surprise, 0)


def _added(state: _State, losses: Array) -> _State:
    return _State(*add_compensated(*state, losses - state.losses.min()))
