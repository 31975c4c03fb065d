"""Phased elimination, with the marginals as linear features."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from .._blocks.cells import read_cell
from .._blocks.confidence import log_horizon, require_scale, reward_scale, settle_positive
from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.regression import Fit, fit, spanning_points
from .._blocks.tallies import best_tried, origin
from .._blocks.tally import Tally
from .._core.contracts import Choice, Outcome, Policy, Task

# Longer than any horizon, and still an int32.
_LONGEST_PHASE = 2.1e9
# Frank-Wolfe needs O(d log log d) steps from its start. The cap only guards against rounding.
_MOST_STEPS_PER_DIMENSION = 50
# Fits this close differ by rounding, which follows the order of the actions.
_TIED = 1e-6


class _Phase(NamedTuple):
    """A plan and its observations.

    Attributes:
        size: The phase's m.
        plays: `[A]`, how often each action is to be played.
        ends: `[A]`, their running sum, in the task's order of preference.
        owed: How many of the plays have not been reported yet.
        start: The observations made before this phase.
        best: The best action of the last finished phase, or -1.
    """

    active: Array
    size: Array
    plays: Array
    ends: Array
    owed: Array
    tally: Tally
    start: Array
    best: Array


class PhasedElimination(Policy):
    """Phased elimination on the rows of the marginals, in `d = rank P` dimensions.

    Phase l has `m = 2^(l-1) (4 d max(0, log log d) + 16)`. It takes a design pi on the active
    actions with leverages of at most 2d, plays each action `ceil(m pi(a))` times, fits least
    squares to this phase alone, and drops actions whose fitted gap exceeds
    `2 scale sqrt((4 d / m) log(2 A log2(T) / delta))`. While feedback is late it repeats the plan.

    It recommends the best action of its last finished phase. A run's diagnostic is
    `active_actions`, how many are left.

    Attributes:
        delta: The confidence level, in (0, 1). By default 1 / T.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Lattimore, Szepesvári and Weisz (2020), as Liu, Attias and Roy (2024) apply it.
    """

    pools_by_context: ClassVar[bool] = True

    delta: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "delta", below=1)
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        require_scale("phased-elimination", task, self.scale)

    def init(self, task: Task) -> _Phase:
        d = _rank(task)
        size = 4 * d * jnp.log(jnp.maximum(jnp.log(d), 1)) + 16
        return _plan(task, jnp.ones(task.actions, bool), size, jnp.int32(0), jnp.int32(-1))

    def act(self, state: _Phase, task: Task, t: Any, key: Array) -> Choice:
        place = (jnp.asarray(t, jnp.int32) - state.start) % state.ends[-1]
        return Choice(task.in_turn((state.ends <= place).sum(dtype=jnp.int32)))

    def update(self, state: _Phase, task: Task, choice: Any, outcome: Outcome) -> _Phase:
        was_owed = read_cell(state.tally.count, choice.action) < read_cell(
            state.plays, choice.action
        )
        state = state._replace(
            owed=state.owed - was_owed.astype(jnp.int32),
            tally=state.tally.add(choice.action, outcome),
        )
        if task.retired is not None:
            is_stuck = (state.active & task.retired).any()
            state = rarely(is_stuck, lambda phase: _without_retired(phase, task), state)
        return rarely(state.owed == 0, lambda phase: self._next_phase(phase, task), state)

    def recommend(self, state: _Phase, task: Task) -> Array:
        return jnp.where(
            state.best < 0, best_tried(state.tally.count, state.tally.mean, task), state.best
        )

    def diagnostics(self, state: _Phase, task: Task) -> dict[str, Array]:
        return {"active_actions": state.active.sum(dtype=jnp.int32)}

    def _next_phase(self, phase: _Phase, task: Task) -> _Phase:
        coordinates, _ = spanning_points(jnp.where(phase.active, task.marginals.T, 0))
        counts = phase.tally.count.astype(coordinates.dtype)
        fitted = fit(coordinates, counts, phase.tally.mean - origin(task)).fitted
        fitted = jnp.where(phase.active, fitted, -jnp.inf)
        phases = jnp.maximum(log_horizon(task) / jnp.log(2.0), 1)
        surprise = log_horizon(task) if self.delta is None else -jnp.log(self.delta)
        level = jnp.log(2 * task.actions * phases) + surprise
        scale = reward_scale(task, self.scale)
        width = 2 * scale * jnp.sqrt(4 * _rank(task) / phase.size * level)
        return _plan(
            task,
            fitted.max() - fitted <= width,
            jnp.minimum(2 * phase.size, _LONGEST_PHASE),
            phase.start + phase.tally.count.sum(dtype=jnp.int32),
            best_action(jnp.minimum(fitted, fitted.max() - _TIED * scale), task),
        )


def _rank(task: Task) -> Array:
    return spanning_points(task.marginals.T)[1].astype(task.dtype).sum()


def _plan(task: Task, active: Array, size: Array, start: Array, best: Array) -> _Phase:
    points = jnp.where(active, task.marginals.T, 0)
    if task.tie_order is not None:
        # The design takes the first of equally good actions, and plays them from first to last.
        points = points[:, task.tie_order]
    plays = jnp.ceil(size * _design(*spanning_points(points))).astype(jnp.int32)
    ends = _running_sum(plays)
    plays = plays if task.tie_ranks is None else plays[task.tie_ranks]
    return _Phase(active, size, plays, ends, ends[-1], Tally.by_action(task), start, best)


def _without_retired(phase: _Phase, task: Task) -> _Phase:
    """Begin the phase again, since a retired action would owe its plays for ever."""
    active = phase.active & ~task.retired
    start = phase.start + phase.tally.count.sum(dtype=jnp.int32)
    return _plan(
        task, jnp.where(active.any(), active, ~task.retired), phase.size, start, phase.best
    )


def _running_sum(values: Array) -> Array:
    """`jnp.cumsum` by doubling, in operations that the engine batches well."""
    for power in range((len(values) - 1).bit_length()):
        shift = 1 << power
        values = values + jnp.concatenate([jnp.zeros(shift, values.dtype), values[:-shift]])
    return values


def _design(coordinates: Array, spanning: Array) -> Array:
    """`[A]`, a distribution with leverages at most twice the rank, by Frank-Wolfe steps."""
    weights = spanning.astype(coordinates.dtype)
    rank = weights.sum()
    actions = jnp.arange(len(weights), dtype=jnp.int32)

    def is_loose(carry: tuple[Array, Fit, Array]) -> Array:
        _, design, steps = carry
        return (design.leverages().max() > 2 * rank) & (steps < _MOST_STEPS_PER_DIMENSION * rank)

    def step(carry: tuple[Array, Fit, Array]) -> tuple[Array, Fit, Array]:
        weights, design, steps = carry
        leverages = design.leverages()
        action, greatest = best_action(leverages), leverages.max()
        share = (greatest / rank - 1) / (greatest - 1)
        added = design.add(action, 0, share / (1 - share))
        return (
            (1 - share) * weights + jnp.where(actions == action, share, 0),
            added._replace(whitened=added.whitened / jnp.sqrt(1 - share)),
            steps + 1,
        )

    weights = weights / rank
    start = weights, fit(coordinates, weights, 0 * weights), 0 * rank
    return lax.while_loop(is_loose, step, start)[0]
