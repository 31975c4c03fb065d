"""A policy's methods, compiled for one decision at a time."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._backends.digest import identity
from .._blocks.indices import noting_indices
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError
from .._core.executables import Jitted
from .._core.jaxprs import reached_outputs
from .._core.pytree import is_key, unchecked_replace
from .._core.task import with_tie_order
from .._engine import Program, program_of
from .._engine.guards.inspection import nan_index
from .._engine.guards.marks import Blame
from .._engine.guards.nans import chosen
from .._engine.guards.overflow import checked
from .._engine.streams import Stream, first_draws, round_key

T = TypeVar("T")

_ROWS_PER_CALL = 2**14
# Decisions draw as run 0 of instance 0 does in a simulation, and the rest as other instances.
_DECISIONS, _REPLAYS, _FIRST_REDRAW = 0, 1, 2
_MOST_REDRAWS = 64


class Clock(NamedTuple):
    """The policy's own earlier decisions are `t`. Its draws go by the ticket's number."""

    seed: Array
    t: np.int32
    ticket: np.int32
    instance: np.uint32 = np.uint32(_DECISIONS)


class Told(NamedTuple):
    """A policy and its task. Compiled steps go by `program`, and so follow a changed global."""

    policy: Policy
    task: Task
    program: Program

    def with_task(self, **changes: object) -> "Told":
        return self._replace(task=unchecked_replace(self.task, **changes))


def tell(policy: Policy, task: Task, seed: Array | None) -> Told:
    """With a seed, ties go by the order of preference that it gives run 0 of a simulation."""
    if seed is not None:
        task = _with_random_ties(task, seed)
    zeros = np.int32(0), np.zeros((), task.dtype)
    try:
        return Told(policy, task, program_of(_first_round, policy, task, *zeros))
    except Exception:
        # The step that is at fault reports it, when it is called.
        return Told(policy, task, Program(None))


@Jitted
def _with_random_ties(task: Task, seed: Array) -> Task:
    order = first_draws(seed, jnp.uint32(_DECISIONS), jnp.uint32(0), task.actions).order
    assert order is not None
    return with_tie_order(task, order)


def _first_round(policy: Policy, task: Task, t: Array, reward: Array) -> Any:
    state = jax.tree.map(jnp.asarray, policy.init(task))
    choice = policy.act(state, task, t, _key(jnp.zeros(2, jnp.uint32), _DECISIONS, t))
    return policy.update(state, task, choice, Outcome(t, reward))


def reads_covariate(told: Told, state: Any, method: str) -> bool:
    """Whether the answer of one of the policy's methods may depend on the covariate."""

    def answer(covariate: object) -> object:
        policy, task, _ = told.with_task(covariate=covariate)
        t = jnp.int32(0)
        if method == "act":
            return policy.act(state, task, t, jax.random.key(0)).action
        if method == "should_stop":
            return policy.should_stop(state, task, t)
        return getattr(policy, method)(state, task)

    traced = jax.make_jaxpr(answer)(told.task.covariate)
    return any(reached_outputs(traced, [True] * len(traced.in_avals)))


def reads_model(policy: Policy, task: Task) -> bool:
    """Whether the policy fails without the task's model, or traces to another program."""
    without = unchecked_replace(task, model=None)

    def steps(task: Task) -> object:
        t, key = jnp.int32(0), jax.random.key(0)
        state = _first_round(policy, task, t, jnp.zeros((), task.dtype))
        return (
            policy.init_at_random(task, key),
            state,
            policy.act(state, task, t, key),
            policy.should_stop(state, task, t),
            policy.recommend(state, task),
            policy.diagnostics(state, task),
        )

    def program(function: Callable[[Task], object]) -> str:
        return identity([jax.make_jaxpr(function)(task)]).digest

    try:
        with warnings.catch_warnings(action="ignore"):
            policy.validate(jax.device_get(without))
            return program(steps) != program(lambda x: steps(unchecked_replace(x, model=None)))
    except Exception:
        # If it is not for want of the model, the step that is at fault reports it later.
        return True


def _refusing_overflow(step: Callable[..., T]) -> Callable[..., T]:
    compiled = Jitted(functools.partial(checked, step))

    def run(*arguments: Any) -> T:
        result, overflow = compiled(*arguments)
        overflow.require_none()
        return result

    return run


@_refusing_overflow
def start(told: Told, seed: Array) -> Any:
    first = told.policy.init_at_random(told.task, _key(seed, _DECISIONS, -1))
    state = jax.tree.map(jnp.asarray, first)
    return _typed_like(state, state)


def _act(told: Told, state: Any, clock: Clock) -> Any:
    key = _key(clock.seed, clock.instance, clock.ticket)
    choice = told.policy.act(state, told.task, clock.t, key)
    action = jnp.asarray(getattr(choice, "action", np.nan))
    if action.shape or action.dtype.kind not in "iu":
        name = type(told.policy).__name__
        raise InputError(f"{name}.act must give an integer scalar as its action")
    return choice


def _update(told: Told, state: Any, choice: Any, outcome: Outcome) -> Any:
    return _typed_like(told.policy.update(state, told.task, choice, outcome), state)


act, update = _refusing_overflow(functools.partial(chosen, _act)), _refusing_overflow(_update)


@_refusing_overflow
def should_stop(told: Told, state: Any, t: Array) -> Array:
    answer = jnp.asarray(told.policy.should_stop(state, told.task, t))
    if answer.shape or answer.dtype != bool:
        raise InputError(
            f"{type(told.policy).__name__}.should_stop must give one true or false, got "
            f"{answer.dtype} of shape {answer.shape}"
        )
    return answer


def choices(told: Told, state: Any, clock: Clock) -> Iterator[tuple[Any, Blame]]:
    """The policy's choice, and then others on fresh draws, for when that action is retired."""
    for instance in (_DECISIONS, *range(_FIRST_REDRAW, _FIRST_REDRAW + _MOST_REDRAWS)):
        yield jax.device_get(act(told, state, clock._replace(instance=np.uint32(instance))))


def cause_of_bad_choice(name: str, told: Told, state: Any, clock: Clock) -> str | None:
    """Why `act` chose no action, found by asking it again on plain numbers."""
    with noting_indices() as seen, jax.disable_jit():
        try:
            _act(told._replace(task=jax.device_put(told.task)), state, jax.device_put(clock))
        except InputError as error:
            return str(error)
        except Exception:
            # Code that works only under a trace gets the general message.
            pass
    return nan_index(name, seen, None, told.task.actions)


def replay(told: Told, state: Any, clock: Clock, rows: Any) -> Any:
    """The state after learning from `rows`: arrays of actions, contexts and rewards."""
    for first in range(0, len(rows[0]), _ROWS_PER_CALL):
        chunk = [column[first : first + _ROWS_PER_CALL] for column in rows]
        padded = [np.resize(column, _ROWS_PER_CALL) for column in chunk]
        span = np.array([first, len(chunk[0])], np.int32)
        state = _replay_chunk(told, state, clock.seed, clock.t, span, padded)
    return state


@_refusing_overflow
def _replay_chunk(told: Told, state: Any, seed: Array, t: Array, span: Array, rows: Any) -> Any:
    def learn(place: Array, state: Any) -> Any:
        action, context, reward = (column[place] for column in rows)
        choice = told.policy.act(state, told.task, t, _key(seed, _REPLAYS, span[0] + place))
        return _update(told, state, choice._replace(action=action), Outcome(context, reward))

    return lax.fori_loop(0, span[1], learn, state)


def _key(seed: Array, instance: ArrayLike, t: ArrayLike) -> Array:
    draws = first_draws(seed, jnp.uint32(instance), jnp.uint32(0), None)
    return round_key(draws.words, Stream.POLICY, t)


def _typed_like(new: Any, old: Any) -> Any:
    """`new` in the types of `old`, none of them weak, so that a restored state is the same."""

    def cast(leaf: Any, earlier: Array) -> Array:
        leaf = jnp.asarray(leaf)
        loses_fractions = jnp.issubdtype(leaf.dtype, jnp.floating) and not jnp.issubdtype(
            earlier.dtype, jnp.floating
        )
        if leaf.shape != earlier.shape or loses_fractions:
            raise InputError(
                "update must keep the form of the state that init gave, but "
                f"{earlier.dtype}{list(earlier.shape)} became {leaf.dtype}{list(leaf.shape)}"
            )
        return leaf if is_key(earlier) else leaf.astype(earlier.dtype)

    return jax.tree.map(cast, new, old)
