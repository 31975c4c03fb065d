"""Runs of one instance, and a function of them whose gradient estimates the expected regret's.

Each random event of a round adds its score, times the regret that followed it less the other
runs'. A sampled action's own regret is averaged over the actions that might have been drawn.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .._blocks.indices import choose
from .._blocks.sampling import draw_below
from .._core.errors import InputError
from .._engine import TracedRun, run
from .._engine.run import Problem, Setup, State
from .._engine.streams import Stream, first_draws, round_key
from .derivatives import has_overrides, with_true_derivatives
from .instances import by_instance
from .scores import has_edges, log_likelihood, probed, probed_chance


class Runs(NamedTuple):
    """What is compiled in.

    Attributes:
        each: The runs of each instance.
        program: Changes with the constants in users' code, which JAX would not notice.
    """

    horizon: int
    each: int
    program: TracedRun


class _Round(NamedTuple):
    """`loss` is the round's regret, and `log_chance` is of its action, if that was sampled."""

    loss: Array
    log_chance: Array | None
    seen: Any


def mean_regret(runs: Runs, problem: Problem) -> Array:
    def one(number: Array) -> Array:
        setup = _set_up(problem, number)
        if not runs.program.loop.can_stop:
            return run.regret(setup, _play(runs, setup)[0])
        _, state = lax.while_loop(
            lambda now: (now[0] < runs.horizon) & (now[1].stopped_at == run.NOT_STOPPED),
            lambda now: (now[0] + 1, run.play_round(setup, now[1], now[0])),
            (jnp.int32(0), run.start(setup, False)),
        )
        charge = run.charge(run.report(setup, state), problem.gaps, problem.task.horizon)
        return run.regret(setup, state) + charge

    return _over_runs(runs, one).mean()


def surrogate(runs: Runs, scored: bool, problem: Problem) -> tuple[Array, Array]:
    """What to differentiate, and the mean regret. `scored` asks for the outcomes' scores too."""
    traces = () if runs.program.is_built_in else (runs.program.start, runs.program.loop.round)
    call = with_true_derivatives if any(has_overrides(x.jaxpr) for x in traces) else operator.call

    def one(number: Array) -> tuple[Array, _Round]:
        setup = _set_up(problem, number)
        # Gaussian and Beta rewards would otherwise be counted twice: by their path and their score.
        held = lax.stop_gradient(setup.problem)
        live = held._replace(policy=setup.problem.policy, task=setup.problem.task)
        state, rounds = _play(runs, setup._replace(problem=live), call=call)
        return run.regret(setup, lax.stop_gradient(state)), rounds

    regret, rounds = _over_runs(runs, one)
    to_come = lax.cumsum(lax.stop_gradient(rounds.loss), 1, reverse=True)
    to_come = jnp.pad(to_come[:, 1:], [(0, 0), (0, 1)])
    if runs.each > 1:
        to_come = (to_come - to_come.mean(0)) * (runs.each / (runs.each - 1))
    total = regret
    if rounds.log_chance is not None:
        total += (rounds.loss + to_come * rounds.log_chance).sum(1)
    if scored:
        total += (to_come * log_likelihood(problem.env, *lax.stop_gradient(rounds.seen[:3]))).sum(1)
    return total.mean(), regret.mean()


def edge_term(runs: Runs, problem: Problem) -> Array:
    """Zero, with the gradient in the outcomes that are impossible now and so have no score.

    Each run is played twice more, once with such an outcome forced in one random round.
    """
    held = lax.stop_gradient(problem)

    def probes() -> Any:
        return by_instance(lambda one: _over_runs(runs, functools.partial(_probe, runs, one)), held)

    def nothing() -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(probes))

    def term(one: Problem, effect: Array, *probe: Array) -> Array:
        return (effect * probed_chance(one.env, *probe)).mean()

    return by_instance(term, problem, *lax.cond(has_edges(held.env), probes, nothing))


def _probe(runs: Runs, problem: Problem, number: Array) -> tuple[Array, ...]:
    """What forcing an outcome cost, over the chance of that probe; the probe; and its cell."""
    setup, probes = _set_up(problem, number), problem.task.contexts + 1
    # The shuffle takes only this stream's first key.
    t = draw_below(round_key(setup.words, Stream.SHUFFLE, 1), runs.horizon)
    probe = draw_below(round_key(setup.words, Stream.SHUFFLE, 2), probes)
    altered = probed(problem.env, probe)
    _, rounds = jax.vmap(lambda at: _play(runs, setup, (at, altered)))(jnp.stack([t, -1]))
    effect = (rounds.loss[0] - rounds.loss[1]).sum() * float(runs.horizon * probes)
    return effect, probe, rounds.seen.actions[0, t], rounds.seen.contexts[0, t]


def _over_runs(runs: Runs, function: Callable[[Array], Any]) -> Any:
    return jax.vmap(function)(jnp.arange(runs.each, dtype=jnp.uint32))


def _set_up(problem: Problem, number: Array) -> Setup:
    draws = first_draws(problem.seed, problem.instance, number, problem.ordered)
    return run.set_up(problem._replace(run=number), draws)


def _play(
    runs: Runs, setup: Setup, altered: Any = None, call: Callable[..., Any] = operator.call
) -> tuple[State, _Round]:
    """A run's last state and its rounds. `altered` is a round, and the environment for it.

    The rounds go in stretches, each played again on the way back, so that a gradient holds the
    temporaries of one stretch and not of the whole run.
    """
    stretches, length = stretches_of(runs.horizon)
    spare = stretches * length - runs.horizon

    def play_round(state: State, t: Array) -> tuple[State, _Round]:
        now = setup
        if altered is not None:
            env = choose(t == altered[0], altered[1], setup.problem.env)
            now = setup._replace(problem=setup.problem._replace(env=env))
        after, record = call(_recorded_round, now, state, jnp.maximum(t, 0))
        # Spare rounds come first, where the policy is sure to be defined, and are forgotten.
        return choose(t < 0, state, after) if spare else after, record

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def play_stretch(state: State, first: Array) -> tuple[State, _Round]:
        return lax.scan(play_round, state, first + jnp.arange(length, dtype=jnp.int32))

    firsts = length * jnp.arange(stretches, dtype=jnp.int32) - spare
    state = call(functools.partial(run.start, keeps_last=True), setup)
    state, rounds = lax.scan(play_stretch, state, firsts)
    return state, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[spare:], rounds)


def stretches_of(horizon: int) -> tuple[int, int]:
    """How many, and how long: about the root of the horizon, with the fewest rounds to spare."""
    root = math.isqrt(horizon)
    length = min(range(root, root // 2, -1), key=lambda length: -horizon % length)
    return -(-horizon // length), length


def _recorded_round(setup: Setup, state: State, t: Array) -> tuple[State, _Round]:
    # As in the engine: a card's default product would flip near-ties.
    with jax.default_matmul_precision(jax.default_matmul_precision.value or "highest"):
        after, choice = run.round_with_choice(setup, state, t)
    gaps, logs = run.round_gaps(setup, state), getattr(choice, "log_probabilities", None)
    assert after.last is not None
    if logs is None:
        return after, _Round(gaps[after.last.actions], None, after.last)
    if jnp.shape(logs) != gaps.shape:
        raise InputError(
            f"{type(setup.problem.policy).__name__}.act must give log_probabilities for every "
            f"action, shape {gaps.shape}, got {jnp.shape(logs)}"
        )
    chances, shown = jnp.exp(logs), gaps if setup.order is None else gaps[setup.order]
    # Logits given by mistake for log-probabilities then still have the right gradient.
    total = chances.sum()
    chosen = jnp.where(jnp.arange(len(gaps)) == choice.action, logs, 0).sum() - jnp.log(total)
    return after, _Round((chances * shown).sum() / total, chosen, after.last)
