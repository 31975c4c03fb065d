"""Policies that stop once they are sure of the best action, and err with chance at most delta."""

from typing import ClassVar, Generic, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._blocks.categorical import draw_action
from .._blocks.cells import count_one, read_cell
from .._blocks.confidence import is_bounded, require_scale, reward_scale, settle_positive
from .._blocks.indices import best_action
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Choice, Environment, Outcome, Policy, Task, means_move
from .._core.errors import GuaranteeWarning, InputError, warn_caller
from .._core.pytree import settle
from ._allocation import action_weights, separator_weights, steering_weights
from ._classes import class_name

State = TypeVar("State")

# With bounded rewards, an opening does not wait for a context that is less likely than this.
_RARE = 0.05
# A scale that is short by less than this has only been rounded.
_PLAINLY = 1.01


class _Evidence(NamedTuple):
    """How the action that looks best compares with each of the others.

    Attributes:
        gaps: `[A]`, the least lead that the estimates allow, given rounding and unseen contexts.
            It is infinite for an action that is no rival.
        variances: `[A]`, of each gap's estimate, for noise of variance 1.
    """

    leader: Array
    gaps: Array
    variances: Array


class _FixedConfidence(Policy, Generic[State]):
    """Tracks the optimal shares, and stops by the generalised likelihood ratio."""

    identifies_best: ClassVar[bool] = True
    only_explores: ClassVar[bool] = True
    # Whether it averages the rewards of each context apart, so that only the noise is left.
    _splits_by_context: ClassVar[bool] = True

    delta: float = 0.05
    scale: float | None = None

    def __post_init__(self) -> None:
        settle(self, delta=checks.within("delta", self.delta, 0, 1, exclusive=True))
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        require_scale(class_name(type(self)), task, self.scale)

    def _validate_against(self, env: Environment, task: Task) -> None:
        if means_move(env):
            raise InputError(
                f"{class_name(type(self))} looks for one best action, but the means of "
                f"{type(env).__name__} move with its state, so its answer could not be judged: "
                "give it an environment with the average means"
            )
        if self.scale is None:
            return
        scale, (low, high) = np.min(self.scale), task.reward_range
        if scale >= (width := np.max(high - low)):
            return
        needed = env._least_scale(given_context=self._splits_by_context)
        if needed > _PLAINLY * scale:
            spread = "the noise" if self._splits_by_context else "the rewards, over all contexts,"
            warn_caller(
                f"{class_name(type(self))} may err far more often than delta at scale={scale:g}: "
                f"the spread of {spread} calls for scale={width if width < np.inf else needed:.4g}",
                GuaranteeWarning,
            )

    def act(self, state: State, task: Task, t: ArrayLike, key: Array) -> Choice:
        counts = self._plays(state)
        is_late = t > counts.sum()
        rounds = jnp.maximum(t, counts.sum()).astype(task.dtype)
        forced = jnp.where(_is_live(task), self._forced(state, task, is_late), 0)
        behind = rounds * self._shares(state, task) - counts.astype(task.dtype)
        index = jnp.where((forced > 0).any(), forced, behind)
        index = jnp.where(jnp.isnan(reward_scale(task, self.scale)), jnp.nan, index)
        action = best_action(index, task)

        def drawn() -> Array:
            # Until the outcomes come, the same action would be farthest behind in every round.
            chances = jnp.where(_is_live(task), jnp.maximum(index, 0), 0)
            total = chances.sum()
            return jnp.where(total > 0, draw_action(chances / total, key), action)

        return Choice(lax.cond(is_late, drawn, lambda: action))

    def should_stop(self, state: State, task: Task, t: ArrayLike) -> Array:
        _, gaps, variances = self._evidence(state, task)
        noise = jnp.sqrt(self._threshold(state, task) * variances / 2)
        is_clear = gaps > reward_scale(task, self.scale) * noise
        return is_clear.all() & ~self._awaited(state, task).any()

    def recommend(self, state: State, task: Task) -> Array:
        return self._evidence(state, task).leader

    def _plays(self, state: State) -> Array:
        """`[A]`, how many outcomes of each action have been seen."""
        raise NotImplementedError

    def _awaited(self, state: State, task: Task) -> Array:
        """Flags for what the opening has yet to see."""
        raise NotImplementedError

    def _evidence(self, state: State, task: Task) -> _Evidence:
        raise NotImplementedError

    def _threshold(self, state: State, task: Task) -> Array:
        raise NotImplementedError

    def _forced(self, state: State, task: Task, is_late: ArrayLike) -> Array:
        """`[A]`, positive for the actions that must be explored, and greatest for the first."""
        raise NotImplementedError

    def _shares(self, state: State, task: Task) -> Array:
        """`[A]`, the share of the rounds that each action should have."""
        raise NotImplementedError


class _ByAction(_FixedConfidence[Tally]):
    """Each action's mean is a known mixture of cells that are its own."""

    def _mixtures(self, task: Task) -> Array:
        """`[A, cells]`, each cell's weight."""
        raise NotImplementedError

    def update(self, state: Tally, task: Task, choice: Choice, outcome: Outcome) -> Tally:
        return state.add(choice.action, outcome)

    def _plays(self, state: Tally) -> Array:
        return _as_rows(state.count).sum(1)

    def _awaited(self, state: Tally, task: Task) -> Array:
        is_due = (_as_rows(state.count) == 0) & _is_worth_waiting(self._mixtures(task), task)
        return (is_due.any(1) | (self._plays(state) == 0)) & _is_live(task)

    def _evidence(self, state: Tally, task: Task) -> _Evidence:
        mixtures, count, cells = self._mixtures(task), _as_rows(state.count), _as_rows(state.mean)
        means = (mixtures * cells).sum(1)
        leader = best_action(jnp.where(self._plays(state) > 0, means, -jnp.inf), task)
        unseen = _width(task) * jnp.where(count == 0, mixtures, 0).sum(1)
        variances = _variances(mixtures, count, _as_rows(state.inverse_root))
        return _Evidence(
            leader,
            _least_gaps(means, _rounding(mixtures, cells), unseen, leader, task),
            variances + read_cell(variances, leader),
        )

    def _threshold(self, state: Tally, task: Task) -> Array:
        cells = 2 * (self._mixtures(task) > 0).sum(1).max().astype(task.dtype)
        each = jnp.maximum(state.count.sum().astype(task.dtype) / cells, 1)
        level = np.log(max(task.actions - 1, 1)).item() - jnp.log(self.delta)
        return 2 * cells * jnp.log(4 + jnp.log(each)) + _calibrated(level, cells)

    def _forced(self, state: Tally, task: Task, is_late: ArrayLike) -> Array:
        counts, awaited = self._plays(state).astype(task.dtype), self._awaited(state, task)
        least = jnp.floor(jnp.sqrt(counts.sum()) - task.actions / 2)
        return jnp.where(awaited.any(), awaited.astype(task.dtype), least + 1 - counts)

    def _shares(self, state: Tally, task: Task) -> Array:
        leader, gaps, _ = self._evidence(state, task)
        return action_weights(gaps, _is(leader, task))


class TrackAndStop(_ByAction):
    """Track-and-Stop, which ignores the context and so needs no table.

    With leader b and estimated gaps D, it stops once `D_a^2 / (2 s^2 (1/n_a + 1/n_b))`, where
    `s = scale / 2`, is above `4 log(4 + log(t / 2)) + 2 C(log((A - 1) / delta) / 2)` for every
    other action. `C(x)` is `x + log(max(x, 1/2))`. Until then it plays the action that is farthest
    behind its optimal share, but none less than `sqrt(t) - A / 2` times.

    Attributes:
        delta: The greatest chance of stopping on a wrong action, in (0, 1).
        scale: Twice the sub-Gaussian spread of an action's whole reward. By default the width of
            the reward range. Unbounded rewards need it: for Gaussian noise about means that span
            d over the contexts, it is `sqrt(4 std^2 + d^2)`.

    Reference:
        Garivier and Kaufmann (2016), with the threshold that Shahverdikondori, Abouei,
        Rezaeimoghadam and Kiyavash (2025) simulated.
    """

    _splits_by_context: ClassVar[bool] = False

    def init(self, task: Task) -> Tally:
        return Tally.by_action(task)

    def _mixtures(self, task: Task) -> Array:
        return jnp.ones((task.actions, 1), task.dtype)


class NSTS(_ByAction):
    """Non-separator Track-and-Stop, which uses the marginals and holds in any environment.

    An action's estimate is `sum_z P[a, z] mean_az`, with variance `s^2 sum_z P[a, z]^2 / n_az`, so
    the luck of the contexts adds nothing. It samples as `TrackAndStop` does, and its threshold is
    `4k log(4 + log(t / 2k)) + 2k C(log((A - 1) / delta) / 2k)`, where k is the most contexts that
    one action reaches.

    It opens by playing each action until it has seen the contexts that it reaches. With bounded
    rewards it does not wait for a rare one, which until it is seen counts against the leader.

    Attributes:
        delta: The greatest chance of stopping on a wrong action, in (0, 1).
        scale: Twice the sub-Gaussian spread of the noise about a cell's mean. By default the width
            of the reward range. Unbounded rewards need it: for Gaussian noise it is `2 std`.

    Reference:
        Shahverdikondori, Abouei, Rezaeimoghadam and Kiyavash (2025).
    """

    def validate(self, task: Task) -> None:
        super().validate(task)
        _warn_of_endless_opening("nsts", np.asarray(task.marginals), task)

    def init(self, task: Task) -> Tally:
        return Tally.by_cell(task)

    def _mixtures(self, task: Task) -> Array:
        return _table(task)


class _Pooled(NamedTuple):
    by_context: Tally
    plays: Array


class STS(_FixedConfidence[_Pooled]):
    """Separator Track-and-Stop, which pools rewards by context and holds in benign environments.

    It stops once `D_a^2 / (2 s^2 sum_z (P[a, z] - P[b, z])^2 / n_z)` is above
    `2 sum_z log(4 + log n_z) + Z C(log(1 / delta) / Z)` for every rival, in the terms of
    `TrackAndStop`. Until then it steers the contexts' frequencies towards their optimal shares.
    Actions with equal marginals tie, as far as it can tell.

    It opens by seeking each context with the action likeliest to reach it, and treats a rare one
    as `NSTS` does. No context gets under half of what `sqrt(t)` plays of that action would give.

    Attributes:
        delta: The greatest chance of stopping on a wrong action, in (0, 1).
        scale: Twice the sub-Gaussian spread of the noise about a context's mean. By default the
            width of the reward range. Unbounded rewards need it: for Gaussian noise it is `2 std`.

    Reference:
        Shahverdikondori, Abouei, Rezaeimoghadam and Kiyavash (2025).
    """

    pools_by_context: ClassVar[bool] = True

    def validate(self, task: Task) -> None:
        super().validate(task)
        table = np.asarray(task.marginals)
        _warn_of_endless_opening("sts", table.max(-2) * (np.ptp(table, axis=-2) > 0), task)

    def init(self, task: Task) -> _Pooled:
        return _Pooled(Tally.by_context(task), jnp.zeros(task.actions, jnp.int32))

    def update(self, state: _Pooled, task: Task, choice: Choice, outcome: Outcome) -> _Pooled:
        tally = state.by_context.add(choice.action, outcome)
        return _Pooled(tally, count_one(state.plays, choice.action))

    def _plays(self, state: _Pooled) -> Array:
        return state.plays

    def _awaited(self, state: _Pooled, task: Task) -> Array:
        return (state.by_context.count == 0) & _is_worth_waiting(_reach(task), task)

    def _evidence(self, state: _Pooled, task: Task) -> _Evidence:
        table, tally = _table(task), state.by_context
        means = (table * tally.mean).sum(1)
        leader = best_action(means, task)
        contrasts = table - read_cell(table, leader)
        unseen = _width(task) * jnp.where(tally.count == 0, jnp.maximum(contrasts, 0), 0).sum(1)
        gaps = _least_gaps(means, _rounding(table, tally.mean), unseen, leader, task)
        return _Evidence(leader, gaps, _variances(contrasts, tally.count, tally.inverse_root))

    def _threshold(self, state: _Pooled, task: Task) -> Array:
        matters, counts = _reach(task) > 0, jnp.maximum(state.by_context.count, 1)
        each = jnp.where(matters, jnp.log(4 + jnp.log(counts.astype(task.dtype))), 0)
        cells = jnp.maximum(matters.sum(), 1).astype(task.dtype)
        return 2 * each.sum() + _calibrated(-jnp.log(self.delta), cells)

    def _forced(self, state: _Pooled, task: Task, is_late: ArrayLike) -> Array:
        counts, reach = state.by_context.count.astype(task.dtype), _reach(task)
        # Or two poor actions that tie could take every round from a best one that began badly.
        is_due = self._awaited(state, task) | (counts + 1 <= reach * jnp.sqrt(counts.sum()) / 2)
        is_first = jnp.arange(task.contexts, dtype=jnp.int32) == best_action(is_due.astype(int))
        return jnp.where(is_due & (is_first | is_late), task.marginals, 0).sum(1)

    def _shares(self, state: _Pooled, task: Task) -> Array:
        leader, gaps, _ = self._evidence(state, task)
        table, counts = _table(task), state.by_context.count.astype(task.dtype)
        contrasts = table - read_cell(table, leader)
        # No sample tells the leader from an action with the same marginals.
        gaps = jnp.where((contrasts != 0).any(1), gaps, jnp.inf)
        table = jnp.where(_is_live(task)[:, None], table, 0)
        weights = separator_weights(table, contrasts, gaps)
        return steering_weights(table, weights, counts / jnp.maximum(counts.sum(), 1))


def _least_gaps(means: Array, rounding: Array, unseen: Array, leader: Array, task: Task) -> Array:
    """A tally puts an unseen context at the least reward. `unseen` is what that may hide."""
    gaps = read_cell(means - rounding, leader) - (means + rounding) - unseen
    return jnp.where(_is_live(task) & ~_is(leader, task), jnp.maximum(gaps, 0), jnp.inf)


def _variances(weights: Array, count: Array, inverse_root: Array) -> Array:
    return ((weights * jnp.where(count > 0, inverse_root, 0)) ** 2).sum(1)


def _rounding(mixtures: Array, means: Array) -> Array:
    """`[A]`. Far from zero, enough rounds would make a difference in the last bit look real."""
    eps = float(jnp.finfo(means.dtype).eps)
    return (1 + mixtures.shape[1] ** 0.5) * eps * (mixtures * jnp.abs(means)).sum(1)


def _calibrated(level: Array, cells: Array) -> Array:
    """`cells * C(level / cells)`. With no floor, many contexts would make a threshold negative."""
    return level + cells * jnp.log(jnp.maximum(level / cells, 0.5))


def _table(task: Task) -> Array:
    return task.marginals / task.marginals.sum(1, keepdims=True)


def _reach(task: Task) -> Array:
    """`[Z]`, the best chance of each context, or 0 for one that no gap depends on."""
    is_live = _is_live(task)[:, None]
    most = jnp.where(is_live, task.marginals, 0).max(0)
    return jnp.where(most > jnp.where(is_live, task.marginals, 1).min(0), most, 0)


def _width(task: Task) -> Array:
    """That of the reward range. It is 0 if there is none, since the opening then sees all."""
    low, high = task.reward_range
    return jnp.where(jnp.isfinite(high - low), high - low, 0)


def _is_worth_waiting(chances: Array, task: Task) -> Array:
    return (chances > 0) & ((chances >= _RARE) | (_width(task) == 0))


def _warn_of_endless_opening(name: str, chances: np.ndarray, task: Task) -> None:
    rarest = chances[chances > 0].min(initial=1)
    if not is_bounded(task) and rarest * task.horizon < 1:
        warn_caller(
            f"{name} cannot stop before it has seen a context of probability {rarest:.2g}, whose "
            f"rewards have no bound, so its runs may go on to the cap of {task.horizon:,} rounds",
            GuaranteeWarning,
        )


def _is_live(task: Task) -> Array:
    return jnp.ones(task.actions, bool) if task.retired is None else ~jnp.asarray(task.retired)


def _is(action: Array, task: Task) -> Array:
    return jnp.arange(task.actions, dtype=jnp.int32) == action


def _as_rows(table: Array) -> Array:
    return table.reshape(len(table), -1)
