"""One run, as a pure function that works inside `jit`, `vmap` and `scan`."""

import functools
from typing import Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._backends.base import Backend
from .._backends.choice import for_one_run, on_named_device
from .._backends.fallback import first_that_plays
from .._core import checks
from .._core.contracts import Environment, Policy
from .._core.errors import InputError
from .._core.executables import Jitted
from .._core.memory import require_memory
from .._core.no_gradient import without_gradient
from .._core.pytree import is_traced
from .._core.run_spec import RunOptions, RunSpec
from .._core.stacks import Members
from ..policies._naming import as_policy, short_name
from . import block
from .guards.inspection import Inspector, fault_error
from .problem import checked_problem
from .run import (
    NO_FAULT,
    NOT_STOPPED,
    CovariateTrajectory,
    Problem,
    Setup,
    State,
    Trajectory,
    blank_like,
    charge,
    set_up,
)
from .streams import Ordering, first_draws
from .traced import TracedRun, trace_run

_GAP_TOLERANCE = 1e-4
_NO_GRADIENT = (
    "the exact rollout has no useful gradient, since it samples and takes an arg-max: "
    "differentiate jaxcb.expected_regret, which is unbiased, or the approximation "
    "jaxcb.adversary.smoothed_regret"
)


class Rollout(NamedTuple):
    """A run so far. Pass it as `resume` to go on.

    Attributes:
        rounds: The rounds played.
        regret: The regret over those rounds. It is NaN if an index was NaN, an action out of
            range or `resume` from another run, which outside `jit` is an error.
        action_counts: `[A]`, the plays of each action.
        recommended: The action that the policy now believes best.
        diagnostics: The policy's own, by name.
        trajectory: The rounds of this call, if they were asked for.
        state: What `resume` needs. `state.policy` is the policy's state; the rest is private.
    """

    rounds: Array
    regret: Array
    action_counts: Array
    recommended: Array
    diagnostics: dict[str, Array]
    trajectory: Trajectory | CovariateTrajectory | None
    state: Any

    @property
    def stopped(self) -> Array:
        """Whether the policy has ended the run. `regret` then charges its recommendation."""
        stopped_at = self.state.run.stopped_at
        return (
            jnp.zeros_like(self.rounds, bool) if stopped_at is None else stopped_at != NOT_STOPPED
        )

    @property
    def stopping_time(self) -> Array:
        """The rounds after which it stopped, or else `rounds`."""
        stopped_at = self.state.run.stopped_at
        return (
            self.rounds if stopped_at is None else jnp.where(self.stopped, stopped_at, self.rounds)
        )


class _Paused(NamedTuple):
    """A run's state, with what tells this run from another."""

    run: State
    gaps: Array
    horizon: Array
    words: tuple[Array, Array]
    ordering: Ordering

    @property
    def policy(self) -> Any:
        return self.run.policy

    @property
    def env(self) -> Any:
        return self.run.env


def rollout(
    policy: Policy | str,
    env: Environment,
    *,
    horizon: Any,
    seed: Any = 0,
    run: Any = 0,
    instance: Any = 0,
    rounds: Any = None,
    resume: Rollout | None = None,
    trajectory: bool = False,
    backend: str = "auto",
    **options: Unpack[RunOptions],
) -> Rollout:
    """Play one run. It is the run that `simulate` plays for the same seed, instance and run.

    Args:
        policy: One policy, or its name.
        env: One environment.
        horizon: The length of the whole run, which the policy is told.
        seed: A whole number or a JAX key.
        run: The run's number.
        instance: The instance's number.
        rounds: How many rounds to play now, from 0. By default all that are left.
        resume: An earlier result, made with the same other arguments, to go on from.
        trajectory: Keep each round's action, context and reward. The number of rounds must then
            not be traced.
        backend: What plays the run, as in `simulate`, except that `"auto"` leaves the CUDA kernel
            out, since one run gains nothing from it. `"cuda"` and `"cuda-emulated"` are refused
            under `jit` or `vmap`.
        options: `ties`, `shuffle_actions`, `told_marginals`, `batch_size` and `optimum`, as in
            `simulate`.

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        print(jaxcb.rollout("ucb", env, horizon=500, seed=0).regret)
        ```
    """
    policy = as_policy(policy)
    numbers = _number("instance", instance), _number("run", run)
    problem = checked_problem(policy, env, RunSpec(horizon, **options), seed, *numbers)
    if problem.gaps.ndim > 1 or Members.of_policy(problem.policy).shape:
        raise InputError("rollout takes one policy and one instance: use simulate, or jax.vmap")
    if not isinstance(resume, Rollout | None):
        raise InputError(f"resume must be what rollout returned, got {type(resume).__name__}")
    done = np.int32(0) if resume is None else resume.rounds
    rounds = _rounds_to_play(rounds, done, horizon)
    if trajectory and is_traced(rounds):
        raise InputError("a trajectory needs a fixed length: give rounds as a plain number")
    traced = trace_run(problem, checks.flag("trajectory", trajectory))
    if trajectory:
        each = sum(leaf.size for leaf in jax.tree.leaves(traced.shapes.readings))
        require_memory(10 * each * rounds, f"a trajectory of {rounds:,} rounds", "take it in parts")
    is_eager = not is_traced(problem, resume, rounds)
    backends = for_one_run(backend, not is_eager)
    given = problem if is_eager else without_gradient(problem, _NO_GRADIENT)
    play = functools.partial(_play, traced, given, None if resume is None else resume.state, done)
    ahead = np.arange(1, rounds + 1, dtype=np.int32) if trajectory else _as_stops(rounds)
    with on_named_device(backend):
        chosen, (result, fault, is_same) = first_that_plays(
            backends, functools.partial(play, ahead)
        )
    if not is_traced(is_same) and not is_same:
        raise InputError(
            "resume must come from the same run: give the env, horizon, seed, instance and run "
            "that made it"
        )
    if is_traced(fault):
        return result

    def after(total: int) -> tuple[Setup, State]:
        state = play(np.minimum(ahead, total - int(done)), chosen)[0].state.run
        draws = first_draws(problem.seed, problem.instance, problem.run, problem.ordered)
        return set_up(problem, draws), state._replace(last=_blank(traced.shapes.state.last))

    if fault != NO_FAULT:
        raise fault_error(short_name(policy), int(run), int(fault), int(horizon), after(int(fault)))
    inspector = Inspector(traced, int(horizon))
    looks = [t for t in inspector.rounds if int(done) <= t <= result.rounds]
    # Each look plays the run again, so only the first, a late one and the last are taken.
    for t in sorted({*looks[:1], *looks[len(looks) * 3 // 4 :][:1], *looks[-1:]}):
        inspector.look(*after(t), t)
    return result


def _blank(shapes: Any) -> Any:
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _number(name: str, value: Any) -> Any:
    if is_traced(value):
        return jnp.asarray(value).astype(jnp.uint32)
    return np.uint32(checks.whole_number(name, value, least=0, most=checks.MAX_NUMBER))


def _rounds_to_play(rounds: Any, done: Any, horizon: Any) -> Any:
    if is_traced(rounds):
        return rounds
    if rounds is not None:
        rounds = checks.whole_number("rounds", rounds, least=0, most=checks.MAX_HORIZON)
    if is_traced(done, horizon):
        return horizon - done if rounds is None else rounds
    left = int(horizon) - int(done)
    if left < (rounds or 0):
        raise InputError(
            f"cannot play {rounds or 'any'} more rounds: {int(done)} of a horizon of "
            f"{int(horizon)} have been played"
        )
    return left if rounds is None else rounds


def _as_stops(rounds: Any) -> Any:
    numeric: Any = jnp if is_traced(rounds) else np
    return numeric.asarray(rounds, np.int32)[None]


@functools.partial(Jitted, static_argnums=[5])
def _play(
    traced: TracedRun,
    problem: Problem,
    paused: _Paused | None,
    done: Array,
    ahead: Array,
    backend: Backend,
) -> tuple[Rollout, Array, Array]:
    shapes, numbers = traced.shapes, (problem.seed, problem.instance, problem.run)
    draws = block.draw(backend, problem.ordered, *_in_a_lane(numbers))
    fixed, leaves = block.start(backend, traced, [*_in_a_lane(problem), *draws], done)
    setup, state = _from_a_lane(shapes.setup, fixed), _from_a_lane(shapes.state, leaves)
    fresh = _Paused(
        state._replace(last=None),
        problem.gaps,
        problem.task.horizon,
        setup.words,
        problem.ordering,
    )
    is_same = jnp.bool_(True)
    if paused is not None:
        is_same = _can_go_on(paused, fresh)
        # No run has this horizon, so nothing that goes on from a wrong resume passes either.
        fresh = fresh._replace(horizon=jnp.where(is_same, fresh.horizon, -1))
        state = paused.run._replace(last=state.last)
    left = problem.task.horizon - done
    # The leading stop gives the regret even when no round is played.
    stops = done + jnp.clip(jnp.concatenate([jnp.zeros(1, jnp.int32), ahead]), 0, left)
    leaves, read = backend.advance(traced.loop, fixed, _in_a_lane(state), done, stops)
    report = _from_a_lane(shapes.report, block.report(backend, traced, fixed, leaves, done)[1])
    state, readings = _from_a_lane(shapes.state, leaves), _from_a_lane(shapes.readings, read)
    trajectory = jax.tree.map(lambda seen: _blanked(seen[1:], ahead <= left), readings.trajectory)
    regret = readings.regret[-1] + charge(report, problem.gaps, stops[-1])
    result = Rollout(
        rounds=stops[-1],
        regret=jnp.where(is_same & (report.fault == NO_FAULT), regret, jnp.nan),
        action_counts=report.action_counts,
        recommended=report.recommended,
        diagnostics=report.diagnostics,
        trajectory=trajectory,
        state=fresh._replace(run=state._replace(last=None)),
    )
    return result, report.fault, is_same


def _blanked(seen: Array, is_played: Array) -> Array:
    return jnp.where(is_played.reshape(-1, *[1] * (seen.ndim - 1)), seen, blank_like(seen))


def _can_go_on(paused: _Paused, fresh: _Paused) -> Array:
    def form(each: _Paused) -> Any:
        leaves, tree = jax.tree.flatten(each)
        return tree, [leaf.shape for leaf in leaves]

    if form(paused) != form(fresh):
        raise InputError(
            "resume must come from a rollout with the same kind of policy, size of environment, "
            "ties, shuffle_actions and batch_size, but its state has another form"
        )
    # Gaps round differently under jit, where the means are not subtracted in float64.
    tolerance = _GAP_TOLERANCE * jnp.maximum(fresh.gaps.max(), 1)
    return (
        (jnp.abs(paused.gaps - fresh.gaps) <= tolerance).all()
        & (paused.horizon == fresh.horizon)
        & (jnp.stack(paused.words) == jnp.stack(fresh.words)).all()
    )


def _in_a_lane(tree: Any) -> list[Array]:
    return [leaf[..., None] for leaf in jax.tree.leaves(tree)]


def _from_a_lane(like: Any, leaves: list[Array]) -> Any:
    return jax.tree.unflatten(jax.tree.structure(like), [leaf[..., 0] for leaf in leaves])
