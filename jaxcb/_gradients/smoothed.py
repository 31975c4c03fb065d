"""The regret of a diffusion limit of the rollout, which has a useful gradient."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.threefry import as_key, threefry
from .._core import checks
from .._core.contracts import Policy, Task
from .._core.errors import InputError
from .._core.executables import Jitted
from .._core.pytree import float_type, is_traced
from .._core.soft import SoftStep
from .._core.stacks import is_stack
from .._engine import RunSpec, checked_problem, program_of
from .._engine.guards.marks import Blame
from .._engine.guards.overflow import checked
from ..environments._rewards import LAWS
from ..environments._tabular import TabularEnvironment
from ..policies._naming import as_policy
from .absorbing import pooling
from .feedback import (
    draw_noise,
    feedback,
    moments_of,
    pooled_shape,
    possible_sums,
    reward_width,
)
from .keys import words_of
from .smoothability import guard_flat_fields, require_smooth, soft_program, soft_shares
from .units import confidence_units

TEMPERATURE = 0.03
_MOST_STEPS = 100_000
# Every cell starts with this count, so that an index may divide by it.
_TRACE_COUNT = 1e-6
# The noise hashes (0, i).
_POLICY_STREAM = 1


def smoothed_regret(
    policy: Policy | str,
    env: TabularEnvironment,
    *,
    horizon: Any,
    temperature: Any = TEMPERATURE,
    key: Any = None,
    steps: int = 256,
    told_marginals: Any = None,
) -> Array:
    """A differentiable stand-in for the regret of one run, with ties shared among the actions.

    The rounds are grouped into `steps` steps that grow geometrically, so the cost does not depend
    on the horizon. The policy's `soft_play` divides each step among the actions, and it absorbs
    the fractional counts and sums that follow. It works under `jit`, `vmap` and `grad`, with
    gradients to the environment and to the policy's real-valued fields.

    Args:
        policy: An index policy, random or not, whose soft play is a soft-max of its index, or any
            other with `soft_play` and `absorb`.
        env: One tabular environment.
        horizon: The rounds in the run.
        temperature: The soft-max's, in confidence widths. Lower is closer to the policy, and
            below about 0.01 gradients grow wild. A width is converted to the units of the index,
            so the index's scale and offset make no difference.
        key: A JAX key or a seed for the run's noise. None leaves the noise out.
        steps: More steps follow the policy more closely.
        told_marginals: `[A, Z]`, what the learner is told in place of the truth.

    Returns:
        A scalar in the units of regret. It approximates: report what `simulate` measures. It is
        NaN if an integer of the policy's overflows, which outside a transformation is an error.

    Raises:
        ValueError: If the policy cannot be smoothed, with the reason.

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        regret = jaxcb.adversary.smoothed_regret(
            "c-ucb", env, horizon=2000, temperature=0.03, key=jax.random.key(0)
        )
        ```
    """
    policy = as_policy(policy)
    if (reason := environment_obstacle(env)) is not None:
        raise InputError(reason)
    arguments = (policy, env, told_marginals)
    if is_traced(arguments) and not is_traced(known := lax.stop_gradient(arguments)):
        # Under `grad` alone the numbers are known, so they can still be checked.
        checked_problem(*known[:2], RunSpec(horizon, told_marginals=known[2]))
    problem = checked_problem(policy, env, RunSpec(horizon, told_marginals=told_marginals))
    if problem.gaps.ndim > 1 or is_stack(problem.policy):
        raise InputError("smoothed_regret takes one policy and one instance: use jax.vmap for more")
    temperature = checks.within("temperature", temperature, 0, exclusive=True)
    if np.ndim(temperature):
        raise InputError(f"temperature must be one number, got shape {temperature.shape}")
    require_smooth(problem.policy, problem.task)
    regret, overflow = diffuse(
        guard_flat_fields(problem.policy, problem.task),
        problem.env,
        problem.task,
        jnp.asarray(temperature, float_type()),
        None if key is None else words_of(key),
        checks.whole_number("steps", steps, least=2, most=_MOST_STEPS),
        (soft_program(problem.policy, problem.task), program_of(_action_means, problem.env)),
    )
    if not is_traced(regret):
        overflow.require_none()
    return regret


def _action_means(env: TabularEnvironment) -> Array:
    return env.action_means()


def environment_obstacle(env: Any) -> str | None:
    """Why an environment cannot be smoothed, or None."""
    is_table = isinstance(env, TabularEnvironment) and type(env).step is TabularEnvironment.step
    if is_table and type(env.rewards) in LAWS.values():
        return None
    return (
        "env must be a TabularEnvironment with a built-in reward law, since smoothing needs "
        f"the mean and variance of each cell, got {type(env).__name__}"
    )


@functools.partial(Jitted, static_argnums=[5])
def diffuse(
    policy: Policy,
    env: TabularEnvironment,
    task: Task,
    temperature: Array,
    words: Array | None,
    steps: int,
    program: Any,
) -> tuple[Array, Blame]:
    """`smoothed_regret` for checked arguments, the words of the key and the `soft_program`."""
    arguments = policy, env, task, temperature, words
    regret, overflow = checked(functools.partial(_regret, steps=steps), *arguments)
    if overflow.causes:
        # A product, so that the gradient is NaN too.
        regret *= jnp.where(overflow.mark > 0, jnp.nan, 1)
    return regret, overflow


def _regret(
    policy: Policy,
    env: TabularEnvironment,
    task: Task,
    temperature: Array,
    words: Array | None,
    steps: int,
) -> Array:
    dtype = task.dtype
    action_means = env.action_means()
    gaps = action_means.max() - action_means
    low, width = task.reward_range[0], reward_width(env, task)
    centre = jnp.where(jnp.isfinite(low), low, action_means.mean())
    moments = moments_of(env, centre)
    by = pooling(policy, task)
    shape = pooled_shape(by, task.actions, task.contexts)
    noise = None if words is None else draw_noise(as_key(words[0], words[1]), steps, shape, dtype)
    times = time_grid(task.horizon.astype(dtype), steps)
    units = temperature * confidence_units(policy, task, by, width, times[:-1])
    seed = (np.uint32(0),) * 2 if words is None else (words[0], words[1])
    first_word, second_word = threefry(seed, jnp.uint32(_POLICY_STREAM), jnp.uint32(0))

    def play(state: Any, memory: Any, number: Array, t: Array, rounds: Array, unit: Array) -> Any:
        key = as_key(first_word, second_word + number)
        return soft_shares(policy, state, task, SoftStep(t, rounds, unit, key, memory))

    def step(carry: Any, inputs: Any) -> tuple[Any, Array]:
        state, memory, counts, sums, absorbed = carry
        number, t, rounds, unit, noise = inputs
        shares, memory = play(state, memory, number, t, rounds, unit)
        more_counts, more_sums = feedback(moments, by, shares, rounds, noise, width)
        counts, sums = counts + more_counts, sums + more_sums + centre * more_counts
        possible = possible_sums(counts, sums, task.reward_range)
        state = policy.absorb(state, task, more_counts, possible - absorbed)
        return (state, memory, counts, sums, possible), rounds * (shares * gaps).sum()

    counts = jnp.full(shape, _TRACE_COUNT, dtype)
    sums = possible_sums(counts, jnp.zeros(shape, dtype), task.reward_range)
    state = policy.absorb(policy.init(task), task, counts, sums)
    _, memory = play(state, None, jnp.uint32(0), times[0], times[0], units[0])
    numbers = jnp.arange(1, steps + 1, dtype=jnp.uint32)
    inputs = numbers, times[:-1], jnp.diff(times), units, noise
    return lax.scan(step, (state, memory, counts, sums, sums), inputs)[1].sum()


def time_grid(horizon: Array, steps: int) -> Array:
    """`[steps + 1]` times from 0 to the horizon: one round apart up to a knee, then geometric."""

    def halve(_: Any, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        knee = (low + high) / 2
        overshoots = jnp.log(knee) + steps / knee - 1 > jnp.log(horizon)
        return jnp.where(overshoots, knee, low), jnp.where(overshoots, high, knee)

    numbers = jnp.arange(steps + 1, dtype=horizon.dtype)
    knee = lax.fori_loop(0, 40, halve, (numbers[0], numbers[-1]))[1]
    times = jnp.where(numbers <= knee, numbers, knee * jnp.exp(numbers / knee - 1))
    return jnp.minimum(times, horizon).at[-1].set(horizon)
