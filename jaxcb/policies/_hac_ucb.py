"""HAC-UCB: C-UCB for as long as a test finds the environment benign, and then UCB."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.cells import count_one
from .._blocks.confidence import (
    hoeffding_width,
    log_horizon,
    require_scale,
    reward_scale,
    settle_positive,
)
from .._blocks.indices import best_action
from .._blocks.overlap import Intervals
from .._blocks.recommending import best_supported
from .._blocks.roots import ceil_root_over, floor_root, round_root_over_plus_one
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import GuaranteeWarning, InputError, warn_caller
from .._core.pytree import is_traced, settle, unchecked_replace
from .._core.soft import SoftStep
from ._hac_soft import soft_choice
from ._ucb import CUCB, UCB

_NEVER = -1


class _Survey(NamedTuple):
    """Step 1: the contexts seen under each action, and the marginals that came of the check."""

    counts: Array
    marginals: Array
    is_open: Array
    replaced: Array


class _State(NamedTuple):
    by_action: Tally
    by_context: Tally
    switch_round: Array
    survey: _Survey | None


class _Choice(NamedTuple):
    action: Array
    switch_round: Array


class HACUCB(Policy):
    """Hypothesis-tested adaptive causal UCB: C-UCB until a test rejects benignness, then UCB.

    With `slack = sqrt(A Z log T) / T^(1/4)`:

    1. Play each action `max(1, floor(4 sqrt(T) / A))` times. If some action's observed contexts
       are over `2 slack` from its marginals in L1, replace all marginals by the observed ones.
    2. Play each action `ceil(sqrt(T) / A)` more times.
    3. Play C-UCB while every action's own confidence interval has always been within `slack` of
       its pooled one. From the first failure on, play UCB.

    A run's diagnostics are `switched`, `switch_round` (the first round of UCB, from 1, or -1)
    and `replaced_marginals`.

    Attributes:
        delta: The confidence level, in (0, 1). By default 2 / T^2.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.
        slack_scale: Multiplies the slack of step 3. By default 1.
        check_marginals: False skips step 1.
        trust_marginals: The variant behind the paper's Figure 2: no step 1, no slack, and
            `round(sqrt(T) / A + 1)` plays of each action in step 2.

    Reference:
        Bilodeau, Wang and Roy (2022), Algorithm 1.
    """

    pools_by_context: ClassVar[bool] = True

    delta: float | None = None
    scale: float | None = None
    slack_scale: float | None = None
    check_marginals: bool | None = None
    trust_marginals: bool = False

    def __post_init__(self) -> None:
        settle_positive(self, "delta", below=1)
        settle_positive(self, "scale")
        if self.slack_scale is not None:
            settle(self, slack_scale=checks.within("slack_scale", self.slack_scale, 0))
        if self.check_marginals is not None:
            checks.flag("check_marginals", self.check_marginals)
        if not checks.flag("trust_marginals", self.trust_marginals):
            return
        if self.check_marginals:
            raise InputError("check_marginals=True contradicts trust_marginals=True")
        if is_traced(self.slack_scale) or np.any(self.slack_scale):
            raise InputError(
                f"slack_scale={self.slack_scale} contradicts trust_marginals=True, which has no "
                "slack; use check_marginals=False to skip the check and keep a slack"
            )

    def validate(self, task: Task) -> None:
        require_scale("hac-ucb", task, self.scale)
        if not self.trust_marginals and (doubts := self._doubts(task)):
            size = f"A={task.actions}, Z={task.contexts}, T={int(task.horizon)}"
            warn_caller(f"hac-ucb at {size}: {'; '.join(doubts)}.", GuaranteeWarning)

    def init(self, task: Task) -> _State:
        survey = None
        if self._checks_marginals:
            counts = jnp.zeros(task.marginals.shape, jnp.int32)
            survey = _Survey(counts, counts.astype(task.dtype), jnp.bool_(True), jnp.bool_(False))
        return _State(Tally.by_action(task), Tally.by_context(task), jnp.int32(_NEVER), survey)

    def act(self, state: _State, task: Task, t: Any, key: Array) -> _Choice:
        t = jnp.asarray(t, jnp.int32)
        is_free = t >= self.forced_rounds(task)
        is_tested = is_free & (state.switch_round == _NEVER)

        def test_and_play_causal() -> _Choice:
            switch = jnp.where(self._intervals(state, task).all_meet(is_tested), _NEVER, t + 1)
            return _Choice(best_action(self._indices(state, task)[0], task), switch)

        def play_ucb() -> Array:
            return best_action(self._indices(state, task)[1], task)

        in_turn = _Choice(task.in_turn(t), state.switch_round)
        action, switch = lax.cond(is_tested, test_and_play_causal, lambda: in_turn)
        return _Choice(lax.cond(is_free & (switch != _NEVER), play_ucb, lambda: action), switch)

    def soft_play(self, state: _State, task: Task, step: SoftStep) -> tuple[Array, Any]:
        margin, indices = self._intervals(state, task).margins().min(), self._indices(state, task)
        return soft_choice(step, task.marginals, self.forced_rounds(task), margin, *indices)

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        def record(survey: _Survey) -> _Survey:
            cell = choice.action * task.contexts + outcome.context
            counts = count_one(survey.counts.ravel(), cell).reshape(survey.counts.shape)
            return self._review(survey._replace(counts=counts), task)

        survey = state.survey
        if survey is not None:
            survey = lax.cond(survey.is_open, record, lambda closed: closed, survey)
        # Feedback may come out of order, so the earliest switch is the one that is kept.
        is_earlier = (choice.switch_round != _NEVER) & (choice.switch_round < state.switch_round)
        is_first = (state.switch_round == _NEVER) | is_earlier
        return _State(
            state.by_action.add(choice.action, outcome),
            # After the switch nothing reads the pooled tally.
            lax.cond(
                state.switch_round == _NEVER,
                lambda: state.by_context.add(choice.action, outcome),
                lambda: state.by_context,
            ),
            jnp.where(is_first, choice.switch_round, state.switch_round),
            survey,
        )

    def absorb(self, state: _State, task: Task, counts: Array, sums: Array) -> _State:
        survey = state.survey
        if survey is not None:
            seen = survey.counts.astype(counts.dtype) + jnp.where(survey.is_open, counts, 0)
            survey = self._review(survey._replace(counts=seen), task)
        return state._replace(
            by_action=state.by_action.absorb(counts, sums),
            by_context=state.by_context.absorb(counts, sums),
            survey=survey,
        )

    def recommend(self, state: _State, task: Task) -> Array | None:
        own = best_supported(state.by_action, task, self.scale)
        believed = self._believed(state, task)
        pooled = best_supported(state.by_context, believed, self.scale, pools=True)
        assert own is not None and pooled is not None
        # Outcomes that came after the last decision have not been tested yet.
        is_benign = self._intervals(state, task).all_meet(state.switch_round == _NEVER)
        return jnp.where((state.switch_round == _NEVER) & is_benign, pooled, own)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        replaced = jnp.bool_(False) if state.survey is None else state.survey.replaced
        return {
            "switched": state.switch_round != _NEVER,
            "switch_round": state.switch_round,
            "replaced_marginals": replaced,
        }

    def forced_rounds(self, task: Task) -> Array:
        """The rounds of steps 1 and 2."""
        if self.trust_marginals:
            return task.actions * round_root_over_plus_one(task.horizon, task.actions)
        plays = ceil_root_over(task.horizon, task.actions)
        return task.actions * (plays + self._survey_plays(task) * self._checks_marginals)

    def slack(self, task: Task) -> Array:
        """That of step 3, as a share of `scale`. At 1 or more the test cannot fail."""
        return self._slack_factor * _slack(task)

    @property
    def _checks_marginals(self) -> bool:
        return not self.trust_marginals and self.check_marginals is not False

    @property
    def _slack_factor(self) -> Any:
        if self.trust_marginals:
            return 0.0
        return 1.0 if self.slack_scale is None else self.slack_scale

    def _survey_plays(self, task: Task) -> Array:
        return jnp.maximum(floor_root(task.horizon, 4) // task.actions, 1)

    def _review(self, survey: _Survey, task: Task) -> _Survey:
        """Check the marginals, once, as soon as every action has had its plays of step 1."""
        plays = survey.counts.sum(axis=1, keepdims=True).astype(task.dtype)
        is_done = plays >= self._survey_plays(task).astype(plays.dtype)
        observed = survey.counts.astype(plays.dtype) / jnp.maximum(plays, 1)
        if task.retired is not None:
            observed = jnp.where(is_done, observed, task.marginals)
            is_done |= task.retired[:, None]
        is_due = survey.is_open & is_done.all()
        distances = jnp.abs(observed - task.marginals).sum(axis=1)
        fails = is_due & (distances > 2 * _slack(task)).any()
        marginals = jnp.where(fails, observed, survey.marginals)
        return _Survey(survey.counts, marginals, survey.is_open & ~is_due, survey.replaced | fails)

    def _believed(self, state: _State, task: Task) -> Task:
        if state.survey is None:
            return task
        marginals = jnp.where(state.survey.replaced, state.survey.marginals, task.marginals)
        return unchecked_replace(task, marginals=marginals)

    def _indices(self, state: _State, task: Task) -> tuple[Array, Array]:
        """The indices of C-UCB and of UCB."""
        causal, plain = CUCB(self.delta, self.scale), UCB(self.delta, self.scale)
        return (
            causal.index(state.by_context, self._believed(state, task), None, None),
            plain.index(state.by_action, task, None, None),
        )

    def _intervals(self, state: _State, task: Task) -> Intervals:
        """The paper's two inequalities on D(a) say that these meet, within the slack."""
        width = hoeffding_width(task, self.delta, self.scale)
        slack = self.slack(task) * reward_scale(task, self.scale)
        marginals = self._believed(state, task).marginals
        return Intervals(state.by_action, state.by_context, marginals, width, slack)

    def _doubts(self, task: Task) -> list[str]:
        """What is vacuous at this size. Two means differ by at most 1, two marginals by 2."""
        horizon = int(task.horizon)
        slack = math.sqrt(task.actions * task.contexts * math.log(horizon)) / horizon**0.25
        doubts = []
        if (tested := slack * np.max(np.asarray(self._slack_factor))) >= 1:
            doubts.append(
                f"its test is vacuous (the slack is {tested:.2f}; at 1 or more it cannot fail), so "
                "it is c-ucb plus forced rounds; lower slack_scale or set trust_marginals=true"
            )
        if self._checks_marginals and slack >= 1:
            doubts.append("its check of the marginals is vacuous, so they are never replaced")
        if horizon < (least := 25 * task.actions**2):
            doubts.append(f"Theorem 4.7 needs T >= 25 A^2 = {least}")
        return doubts


def _slack(task: Task) -> Array:
    root_horizon = jnp.sqrt(task.horizon.astype(task.dtype))
    return jnp.sqrt(task.actions * task.contexts * log_horizon(task) / root_horizon)
