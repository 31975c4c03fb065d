"""The exact simulator's mean regret, with an unbiased gradient."""

import functools
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from .._backends.choice import checked_name, refuse_transformation
from .._core import checks
from .._core.contracts import Environment, Policy, means_move
from .._core.errors import InputError
from .._core.executables import Jitted
from .._core.no_gradient import without_gradient
from .._core.pytree import is_traced, leaf_names
from .._core.stacks import is_stack
from .._engine import RunOptions, RunSpec, checked_problem, execute, make_plan
from .._engine.guards.inspection import Inspector
from .._engine.run import Problem
from .._engine.traced import trace_run
from ..policies._naming import as_policy, short_name
from .footprint import require_room
from .instances import by_instance, first_instance
from .keys import words_of
from .scores import scored_fields
from .surrogate import Runs, edge_term, mean_regret, surrogate
from .validity import require_unbiased

# A gradient keeps arrays with an entry for each round of each run.
_MOST_ROUNDS = 2**31 - 1


def expected_regret(
    policy: Policy | str,
    env: Environment,
    *,
    horizon: int,
    key: Any,
    runs: int = 64,
    backend: str = "auto",
    **options: Unpack[RunOptions],
) -> Array:
    """The mean regret of the runs that `simulate` plays, as a function to differentiate.

    It is pure, and works under `jit` and `vmap`. Its first derivatives are unbiased for those of
    the expected regret, and their noise falls with `runs`. They reach:

    - the fields of a policy that samples: a `SoftmaxPolicy`, or one whose choice has
      `log_probabilities`. These must be continuous in the fields, which may also feed the state.
      A `stop_gradient` or a custom derivative in the policy is left out;
    - the means of a `TabularEnvironment`, for any policy, and its reward law's spread;
    - its marginals, if the policy samples, ignores them, or is told fixed ones.

    Any other gradient, or a second derivative, raises `InputError`. For a Beta mean of 0 or 1, or
    a Gaussian with no spread, it is NaN. A gradient holds about 25 bytes for each round of each
    run, and the policy's state and temporaries for about `sqrt(horizon)` rounds. One that would
    not fit in memory is refused.

    Args:
        policy: One policy, or its name.
        env: An environment, or a batch.
        horizon: The rounds in a run, as a plain number.
        key: A JAX key or a whole number: the `seed` of `simulate`. Change it at every step.
        runs: The runs of each instance. Each one's baseline is the mean of the others.
        backend: What plays the runs, with the names of `simulate`. Only `"scan"` has a derivative,
            so `"auto"` takes it, and a value is of the same runs as its gradient. The others
            give the value, and are refused under `jit`, `vmap` or `grad`.
        options: `ties`, `shuffle_actions`, `told_marginals`, `batch_size` and `optimum`, as in
            `simulate`.

    Returns:
        `[*instances]`. It is NaN where a run went wrong, which outside `jit` is an error.

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)


        def regret(means):
            changed = env.replace(means=means)
            return jaxcb.expected_regret("ucb", changed, horizon=50, runs=8, key=jax.random.key(0))


        print(jax.grad(regret)(env.means))
        ```
    """
    if is_traced(horizon, runs):
        raise InputError("horizon and runs size arrays here, so they must be plain numbers")
    policy, is_plain = as_policy(policy), checked_name("backend", backend) in ("auto", "scan")
    spec = RunSpec(horizon, **options)
    problem = checked_problem(policy, env, spec, words_of(key))
    if is_stack(problem.policy):
        raise InputError("expected_regret takes one policy, and not a stack: use jax.vmap")
    if not is_plain:
        refuse_transformation(backend, "expected_regret", is_traced(problem))
        played: dict[str, Any] = {"runs": checks.whole_number("runs", runs), "seed": problem.seed}
        result = execute(make_plan(policy, env, spec, curve_points=1, backend=backend, **played))
        return jnp.asarray(result.mean, problem.gaps.dtype)
    program = trace_run(first_instance(problem), False)
    if is_traced([closed.consts for closed in (program.start, *program.loop[:2])]):
        raise InputError(
            f"{type(policy).__name__} or {type(env).__name__} uses a traced value from outside "
            "itself, as a closure does: pass it in as a field"
        )
    plan = Runs(
        horizon=checks.whole_number("horizon", horizon),
        each=checks.whole_number("runs", runs),
        program=program,
    )
    rounds = plan.horizon * plan.each * problem.gaps[..., 0].size
    checks.whole_number("horizon x runs x instances", rounds, most=_MOST_ROUNDS)
    mean = _compiled_mean(plan, problem)
    went_wrong = not is_traced(mean) and np.isnan(mean).any()
    if went_wrong or Inspector(program, plan.horizon).rounds:
        # The simulator checks means and sums as it plays, and finds the cause of a fault.
        given = jax.tree.map(_value, (policy, env, spec, problem.seed))
        if not is_traced(given, _value(mean)):
            *run, seed = given
            played = {"runs": plan.each if went_wrong else min(plan.each, 2), "seed": seed}
            with jax.core.eval_context():
                execute(make_plan(*run, curve_points=1, backend="scan", **played))
    if went_wrong:
        raise InputError(
            f"a run went wrong: either {short_name(policy)} had a NaN score or chose an action "
            "out of range, or the environment gave an impossible outcome"
        )
    return mean


def _value(leaf: Any) -> Any:
    """Under `grad` alone, a tracer's number is known."""
    return lax.stop_gradient(leaf) if is_traced(leaf) else leaf


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _mean(runs: Runs, problem: Problem) -> Array:
    return by_instance(functools.partial(mean_regret, runs), problem)


_compiled_mean = Jitted(_mean, [0])


@functools.partial(_mean.defjvp, symbolic_zeros=True)
def _mean_with_tangent(runs: Runs, primals: Any, tangents: Any) -> tuple[Array, Array]:
    if runs.program.loop.can_stop:
        raise InputError(
            "a policy that may stop has no gradient, since its regret jumps where a run stops a "
            'round sooner: take differences, as train does with method="differences"'
        )
    problem = without_gradient(
        primals[0],
        "expected_regret has unbiased first derivatives only: take differences of its gradient "
        "with one key",
    )
    leaves, form = jax.tree.flatten(problem)
    changes = jax.tree.leaves(tangents[0])
    is_moved = [not isinstance(change, SymbolicZero) for change in changes]
    flags = jax.tree.unflatten(form, is_moved)
    in_policy, in_task, in_env = (
        [name for name, flag in zip(leaf_names(part), jax.tree.leaves(part), strict=True) if flag]
        for part in (flags.policy, flags.task, flags.env)
    )
    first = first_instance(problem)
    require_unbiased(first, in_policy, in_task, in_env)
    if means_move(first.env) and flags.optimum:
        raise InputError("where the means move, expected_regret has no gradient in the optimum")

    at, along = ([x for x, m in zip(xs, is_moved, strict=True) if m] for xs in (leaves, changes))
    scored = bool(set(in_env) & scored_fields(first.env))

    def estimator(moved: list[Array], leaves: list[Array]) -> tuple[Array, Array]:
        given, pairs = iter(moved), zip(leaves, is_moved, strict=True)
        problem = jax.tree.unflatten(form, [next(given) if m else x for x, m in pairs])
        total, mean = by_instance(functools.partial(surrogate, runs, scored), problem)
        return total + edge_term(runs, problem) if scored else total, mean

    require_room(runs, problem.gaps[..., 0].size, lambda *x: estimator(*x)[0].sum(), (at, leaves))
    _, tangent, mean = jax.jvp(lambda at: estimator(at, leaves), [at], [along], has_aux=True)
    return mean, tangent * jnp.where(jnp.isnan(mean), jnp.nan, 1)
