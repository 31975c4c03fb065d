"""One run: how it starts, what a round is, and what it reports. Nothing here is batched."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._blocks.cells import count_one, read_cell
from .._blocks.indices import best_action
from .._blocks.sums import add_compensated
from .._core.contracts import Environment, Outcome, Policy, Task, covariate_in, means_move
from .._core.errors import InputError
from .._core.forms import (
    as_arrays,
    checked_context,
    is_below,
    is_in_range,
    is_possible_outcome,
    same_types,
    scalar,
)
from .._core.pytree import unchecked_replace
from .._core.task import with_tie_order
from .freshness import cached_if_ours, is_ours
from .guards.marks import Blame
from .guards.nans import chosen
from .guards.overflow import checked
from .streams import Draws, Ordering, Stream, round_key

NO_FAULT = NOT_STOPPED = -1


class Problem(NamedTuple):
    """All that determines a run.

    Attributes:
        gaps: `[A]`, how far each action's mean is below the optimum.
        batch_size: The rounds between the times that feedback takes effect, or None for 1.
        optimum: The mean that regret is taken against, or None for each round's best where
            the means move.
    """

    policy: Policy
    env: Environment
    task: Task
    gaps: Array
    seed: Array
    instance: Array
    run: Array
    batch_size: Array | None
    optimum: Array | None
    ordering: Ordering

    @property
    def ordered(self) -> int | None:
        """The number of actions, if a run draws an order of them."""
        return None if self.ordering is Ordering.UNUSED else self.task.actions


class Setup(NamedTuple):
    """What stays fixed through a run: the problem as the policy is shown it, and its draws.

    Attributes:
        order: Under a shuffle, the policy's action `i` is the original `order[i]`.
    """

    problem: Problem
    words: tuple[Array, Array]
    order: Array | None


class Trajectory(NamedTuple):
    """What happened in each round. The rounds are the last axis, but for a context's own.

    After a run has stopped they hold NaN, -1, or 0 in a type that has neither.
    """

    actions: Any
    contexts: Any
    rewards: Any


class CovariateTrajectory(NamedTuple):
    """A `Trajectory` in an environment that shows a covariate, with what each round showed."""

    actions: Any
    contexts: Any
    rewards: Any
    covariates: Any


class State(NamedTuple):
    """What changes in a run.

    Attributes:
        acting: With feedback in batches, the policy's state as the batch began.
        fault: The first round, from 0, with an impossible action or outcome, or an overflow.
        last: The latest round, if trajectories are kept.
        regret: Where the means move, the regret so far and what rounding has added to it.
        stopped_at: If the policy may stop, the rounds after which it did. `Loop` needs it last.
    """

    policy: Any
    acting: Any
    env: Any
    action_counts: Array
    fault: Array
    last: Trajectory | CovariateTrajectory | None
    regret: tuple[Array, Array] | None = None
    stopped_at: Array | None = None


class Report(NamedTuple):
    """What a run ends with. It has a `simple_regret` only where the means move."""

    action_counts: Any
    recommended: Any
    diagnostics: dict[str, Any]
    fault: Any
    simple_regret: Any = None
    stopped_at: Any = None


def set_up(problem: Problem, draws: Draws) -> Setup:
    (policy, _, task, *_), (words, order) = problem, draws
    if order is None:
        return Setup(problem, words, None)
    if problem.ordering is Ordering.SHUFFLES:
        policy, task = policy.reorder_actions(order), task.reorder_actions(order)
        return Setup(problem._replace(policy=policy, task=task), words, order)
    return Setup(problem._replace(task=with_tie_order(task, order)), words, None)


def start(setup: Setup, keeps_last: bool) -> State:
    problem, key = setup.problem, round_key(setup.words, Stream.NOISE)
    (policy, env), overflow = checked(first_states, setup)
    zero, nothing = jnp.zeros((), problem.gaps.dtype), None
    if keeps_last:
        _, (context, _) = jax.eval_shape(_step, problem, env, jnp.int32(0), key)
        blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), context)
        nothing = _kept(_task_now(problem, env), jnp.int32(-1), Outcome(blank, zero))
    return State(
        policy=policy,
        acting=None if problem.batch_size is None else policy,
        env=env,
        action_counts=jnp.zeros(problem.task.actions, jnp.int32),
        fault=_blamed(jnp.int32(NO_FAULT), overflow, jnp.int32(0)),
        last=nothing,
        regret=(zero, zero) if means_move(problem.env) else None,
        stopped_at=jnp.int32(NOT_STOPPED)
        if may_stop(problem.policy, policy, problem.task)
        else None,
    )


def may_stop(policy: Policy, state: Any, task: Task) -> bool:
    if type(policy).should_stop is Policy.should_stop:
        return False
    return jax.eval_shape(lambda: policy.should_stop(state, task, jnp.int32(0))) is not None


def _task_now(problem: Problem, env_state: Any) -> Task:
    if problem.task.covariate is None:
        return problem.task
    return unchecked_replace(problem.task, covariate=covariate_in(problem.env, env_state))


def _kept(task: Task, action: Array, outcome: Outcome) -> Trajectory | CovariateTrajectory:
    if task.covariate is None:
        return Trajectory(action, *outcome)
    return CovariateTrajectory(action, *outcome, task.covariate)


def blank_like(seen: Array) -> Array:
    """What a trajectory holds for a round that was not played."""
    blank = jnp.nan if jnp.issubdtype(seen.dtype, jnp.inexact) else -int(seen.dtype.kind == "i")
    return jnp.full_like(seen, blank)


def first_states(setup: Setup) -> tuple[Any, Any]:
    """The policy's and the environment's."""
    policy, env, *_ = problem = setup.problem
    env_state = as_arrays(env, env.init(round_key(setup.words, Stream.ENVIRONMENT_START)))
    # No round has this number.
    key = round_key(setup.words, Stream.POLICY, -1)
    return as_arrays(policy, policy.init_at_random(_task_now(problem, env_state), key)), env_state


def play_round(setup: Setup, state: State, t: Array) -> State:
    if state.stopped_at is None:
        return round_with_choice(setup, state, t)[0]
    stops, overflow = checked(asks_to_stop, setup, state, t)
    stopped_at = jnp.where(stops & (state.stopped_at == NOT_STOPPED), t, state.stopped_at)
    state = state._replace(fault=_blamed(state.fault, overflow, t), stopped_at=stopped_at)
    return lax.cond(
        stopped_at == NOT_STOPPED,
        lambda: round_with_choice(setup, state, t)[0],
        lambda: state._replace(last=jax.tree.map(blank_like, state.last)),
    )


def asks_to_stop(setup: Setup, state: State, t: Array) -> Array:
    policy, task = setup.problem.policy, _task_now(setup.problem, state.env)
    with cached_if_ours(policy, task):
        answer = jnp.asarray(policy.should_stop(_acting(setup, state, t), task, t))
    if answer.shape or answer.dtype != bool:
        raise InputError(
            f"{type(policy).__name__}.should_stop must give one true or false, got {answer.dtype} "
            f"of shape {answer.shape}"
        )
    return answer


def round_with_choice(setup: Setup, state: State, t: Array) -> tuple[State, Any]:
    """The state after round `t`, and what the policy chose, in the order that it is shown."""
    (after, choice), overflow = checked(unguarded_round, setup, state, t)
    return after._replace(fault=_blamed(after.fault, overflow, t)), choice


def _blamed(fault: Array, blame: Blame, t: Array) -> Array:
    return jnp.where((fault == NO_FAULT) & (blame.mark > 0), t, fault) if blame.causes else fault


def _acting(setup: Setup, state: State, t: Array) -> Any:
    if (batch_size := setup.problem.batch_size) is None:
        return state.policy
    # Updating a hidden copy each round equals applying the batch's updates at its end.
    return lax.cond(t % batch_size == 0, lambda: state.policy, lambda: state.acting)


def question(setup: Setup, state: State, t: Array) -> tuple[Policy, Any, Task, Array, Array]:
    """The arguments of `act` in round `t`."""
    task, key = _task_now(setup.problem, state.env), round_key(setup.words, Stream.POLICY, t)
    return setup.problem.policy, _acting(setup, state, t), task, t, key


def act(policy: Policy, acting: Any, task: Task, t: Array, key: Array) -> Any:
    with cached_if_ours(policy, task):
        return policy.act(acting, task, t, key)


def has_outcome(problem: Problem, plays: Array) -> Array:
    """Whether the policy has surely seen one of an action that it has played so often."""
    return plays >= (1 if problem.batch_size is None else problem.batch_size)


def unguarded_round(setup: Setup, state: State, t: Array) -> tuple[State, Any]:
    policy, env, *_ = problem = setup.problem
    task = _task_now(problem, state.env)
    _, acting, *_ = asked = question(setup, state, t)
    choice, nan = chosen(act, *asked)
    if not hasattr(choice, "action"):
        raise InputError(
            f"{type(policy).__name__}.act must return jaxcb.Choice(action), or a NamedTuple of "
            "its own with an action"
        )
    shown = scalar(policy, "act", "action", choice.action, jnp.int32)
    action = _original(setup, shown)
    env_state, outcome = _step(problem, state.env, action, round_key(setup.words, Stream.NOISE, t))
    policy_state = policy.update(state.policy, task, choice, outcome)
    is_possible = is_below(shown, task.actions) & is_possible_outcome(task, outcome)
    if not is_ours(jax.tree.structure(env)):
        is_possible &= is_in_range(task, outcome.reward)
    counts = count_one(state.action_counts, action)
    if nan.causes:
        # From the new counts, since reading the old ones would have them copied.
        is_possible &= (nan.mark == 0) | ~has_outcome(problem, read_cell(counts, action) - 1)
    running = None
    if state.regret is not None:
        gap = read_cell(round_gaps(setup, state), action)
        is_possible &= jnp.isfinite(gap)
        running = add_compensated(*state.regret, gap)
    after = State(
        policy=same_types(policy, "update", policy_state, state.policy),
        acting=None if problem.batch_size is None else acting,
        env=same_types(env, "step", env_state, state.env),
        action_counts=counts,
        fault=jnp.where(is_possible | (state.fault != NO_FAULT), state.fault, t),
        last=state.last and _kept(task, action, outcome),
        regret=running,
        stopped_at=state.stopped_at,
    )
    return after, choice


def round_gaps(setup: Setup, state: State) -> Array:
    """`[A]`, in the original order: what each action would cost in the next round."""
    env, gaps, optimum = setup.problem.env, setup.problem.gaps, setup.problem.optimum
    if not means_move(env):
        return gaps
    means = jnp.asarray(env.action_means_at(state.env), gaps.dtype)
    if means.shape != gaps.shape:
        raise InputError(
            f"{type(env).__name__}.action_means_at must give one number per action, shape "
            f"{gaps.shape}, got {means.shape}"
        )
    return (means.max() if optimum is None else optimum) - means


def regret(setup: Setup, state: State) -> Array:
    """Taken from the integer counts, so that rounding does not build up over the rounds."""
    gaps = setup.problem.gaps
    if state.regret is None:
        total = (state.action_counts.astype(gaps.dtype) * gaps).sum()
    else:
        total = state.regret[0]
    return jnp.where(state.fault == NO_FAULT, total, jnp.nan)


def report(setup: Setup, state: State) -> Report:
    found, overflow = checked(unguarded_report, setup, state)
    return found._replace(fault=_blamed(found.fault, overflow, setup.problem.task.horizon))


def unguarded_report(setup: Setup, state: State) -> Report:
    policy, task = setup.problem.policy, _task_now(setup.problem, state.env)
    shown = policy.recommend(state.policy, task)
    if shown is None:
        counts = state.action_counts
        shown = best_action(counts if setup.order is None else counts[setup.order], task)
    shown = scalar(policy, "recommend", "action", shown, jnp.int32)
    is_sound = is_below(shown, task.actions) | (state.fault != NO_FAULT)
    action = _original(setup, shown)
    return Report(
        action_counts=state.action_counts,
        recommended=action,
        diagnostics=_diagnostics(setup, state),
        fault=jnp.where(is_sound, state.fault, task.horizon),
        simple_regret=state.regret and read_cell(round_gaps(setup, state), action),
        stopped_at=state.stopped_at,
    )


def charge(ending: Report, gaps: Array, t: Array) -> Array | int:
    """What a run that has stopped loses by its recommendation, up to round `t`."""
    if ending.stopped_at is None:
        return 0
    gap = gaps[ending.recommended] if ending.simple_regret is None else ending.simple_regret
    return jnp.where(ending.stopped_at == NOT_STOPPED, 0, t - ending.stopped_at) * gap


def _step(problem: Problem, state: Any, action: Array, key: Array) -> tuple[Any, Outcome]:
    env = problem.env
    with cached_if_ours(env):
        state, (context, reward) = env.step(state, action, env.noise(key))
    reward = scalar(env, "step", "reward", reward, problem.gaps.dtype)
    return state, Outcome(checked_context(env, problem.task, context), reward)


def _diagnostics(setup: Setup, state: State) -> dict[str, Any]:
    policy, task = setup.problem.policy, _task_now(setup.problem, state.env)
    facts = dict(policy.diagnostics(state.policy, task))
    for name in policy.diagnostics_by_action:
        if name not in facts or jnp.shape(facts[name])[:1] != (task.actions,):
            raise InputError(
                f"{type(policy).__name__}.diagnostics_by_action names {name!r}, which is not one "
                "of its diagnostics with an entry for each action"
            )
        if setup.order is not None:
            facts[name] = facts[name][jnp.argsort(setup.order)]
    return facts


def _original(setup: Setup, shown: Array) -> Array:
    return shown if setup.order is None else read_cell(setup.order, shown)
