"""Looking at single runs from the host: to check users' code now and then, and to say what failed.

A round only notes that it went wrong. The cause is found afterwards, by playing it again.
"""

import contextlib
import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from ..._blocks.indices import noting_indices
from ..._core.contracts import Environment, means_move
from ..._core.errors import InputError
from .. import run
from ..freshness import is_ours
from ..run import Setup, State
from ..streams import Stream, round_key
from ..traced import TracedRun
from . import rounding
from .contexts import asks_for_table
from .means import MeansCheck, require_marginals
from .nans import chosen
from .overflow import checked

_LOOKS_AT_A_STATE = 8


class Inspector:
    """Checks the means of a user's environment, and a user's sums, at a few rounds of a run.

    Attributes:
        rounds: Those after which to `look`. There are none if all the code is built in.
    """

    def __init__(self, traced: TracedRun, horizon: int) -> None:
        self._traced, self._for_means, self._for_sums = traced, set(), set()
        shapes = traced.shapes
        if not is_ours(jax.tree.structure(shapes.setup.problem.env)):
            self._for_means = {0}
            if jax.tree.leaves(shapes.state.env):
                # Early and late, and at no fixed period.
                shares = (np.arange(_LOOKS_AT_A_STATE) + 5**0.5 / 2 % 1) / _LOOKS_AT_A_STATE
                rounds = np.r_[horizon**shares, horizon * shares**0.9, horizon - 1]
                self._for_means |= set(rounds.astype(int).clip(0, horizon - 1).tolist())
        if horizon > 2**5 and (first := rounding.first_doubtful_round(traced)) and first < horizon:
            doublings = range((horizon // first).bit_length())
            self._for_sums = {horizon, *(first << power for power in doublings)}
        self.rounds = sorted(self._for_means | self._for_sums)

    @functools.cached_property
    def _means(self) -> MeansCheck:
        return MeansCheck(self._traced.shapes.setup.problem.env, self._traced.shapes.state.env)

    def look(self, setup: Setup, state: State, t: int) -> None:
        """Make the checks that are due in a run that has played `t` rounds."""
        env, task = setup.problem.env, setup.problem.task
        if state.stopped_at is not None and state.stopped_at != run.NOT_STOPPED:
            return
        if t in self._for_means and t < task.horizon:
            low, high = map(float, task.reward_range)
            self._means.require(env, state.env, t, _claimed_means(setup, state), high - low)
            # A state may move the contexts, whose table is then only an average.
            if not jax.tree.leaves(state.env) and (own := _marginals_relied_on(setup)) is not None:
                require_marginals(env, state.env, own)
        if t in self._for_sums:
            leaves = jax.tree.leaves(setup), jax.tree.leaves(state)
            rounding.require_sums_that_grow(self._traced, *leaves, t)


def _marginals_relied_on(setup: Setup) -> np.ndarray | None:
    """The environment's own table, if the policy reads that and is not told another."""
    policy, env, task, *_ = setup.problem
    if not task.has_table or (given := getattr(env, "marginals", None)) is None:
        return None
    own = np.asarray(given)
    shown = own if setup.order is None else own[np.asarray(setup.order)]
    is_told = shown.shape == task.marginals.shape and np.allclose(shown, task.marginals)
    return own if is_told and asks_for_table(policy, task) else None


def _claimed_means(setup: Setup, state: State) -> np.ndarray:
    env: Environment = jax.device_put(setup.problem.env)
    if means_move(env):
        return np.asarray(env.action_means_at(jax.device_put(state.env)))
    return np.asarray(setup.problem.optimum) - np.asarray(setup.problem.gaps)


def fault_error(
    name: str, number: int, fault: int, horizon: int, before: tuple[Setup, State] | None = None
) -> InputError:
    """The error for a policy's run that went wrong after `fault` rounds.

    Args:
        before: The run as it then stood, from which the cause is found.
    """
    cause = None
    if before is not None:
        # Code that works only under a trace gets the general message.
        with contextlib.suppress(Exception):
            setup, state = jax.device_put(before)
            try:
                cause = _cause(name, setup, state, fault)
            except InputError as error:
                # A policy may say what is wrong once it is given plain numbers.
                cause = str(error)
    if fault == horizon:
        cause = cause or "it recommended an action that does not exist, or had an estimate of NaN"
        return InputError(f"the end of run {number} of {name} went wrong: {cause}")
    cause = cause or (
        f"either {name} had a NaN index or chose an action out of range, or the environment gave "
        "a context or a reward out of range. jaxcb.testing can check each of them"
    )
    return InputError(f"round {fault + 1} of run {number} went wrong: {cause}")


def _cause(name: str, setup: Setup, state: State, t: int) -> str | None:
    env, task, now = setup.problem.env, setup.problem.task, jax.numpy.int32(t)
    if t == task.horizon:
        if not (cause := checked(run.unguarded_report, setup, state)[1].cause):
            # On plain numbers, a policy's `recommend` may raise the cause.
            run.unguarded_report(setup, state)
        return cause
    if t == 0 and (cause := checked(run.first_states, setup)[1].cause):
        return cause
    if state.stopped_at is not None and (
        cause := checked(run.asks_to_stop, setup, state, now)[1].cause
    ):
        return cause
    if cause := checked(run.unguarded_round, setup, state, now)[1].cause:
        return cause
    with noting_indices() as indices, jax.disable_jit():
        choice = run.act(*(asked := run.question(setup, state, now)))
    if not 0 <= choice.action < task.actions:
        return nan_index(name, indices, setup.order, task.actions) or (
            f"{name} chose action {choice.action}, which is out of range: there are {task.actions}"
        )
    action = choice.action if setup.order is None else setup.order[choice.action]
    is_known = run.has_outcome(setup.problem, state.action_counts[action])
    if is_known and (cause := chosen(run.act, *asked)[1].cause):
        return cause
    key = round_key(setup.words, Stream.NOISE, now)
    context, reward = env.step(state.env, action, env.noise(key))[1]
    low, high = map(float, task.reward_range)
    gave = f"for action {action}, {type(env).__name__} gave"
    if task.has_table and not 0 <= context < task.contexts:
        return f"{gave} context {context}, which is out of range: there are {task.contexts}"
    if not np.isfinite(reward):
        return f"{gave} a reward that is not finite: {reward}"
    if not low <= reward <= high:
        return (
            f"{gave} a reward of {reward:g}, outside its reward_range of ({low:g}, {high:g}), by "
            "which policies scale their bonuses: set reward_range = (low, high), with jnp.inf for "
            "no bound"
        )
    return None


def nan_index(name: str, indices: Sequence[Array], order: Array | None, actions: int) -> str | None:
    """Which actions' index was NaN, among the indices that a round has ranked."""
    for index in indices:
        if len(index) == actions and len(places := np.flatnonzero(np.isnan(index))):
            first, *others = sorted(places if order is None else np.asarray(order)[places])
            more = f" and {len(others)} more" if others else ""
            return (
                f"{name} had a NaN index for action {first}{more}. Look for 0 / 0, 0 * inf, or the "
                "root or logarithm of a negative number, as when a count or t is 0"
            )
    return None
