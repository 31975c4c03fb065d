"""Checking a policy against the contract."""

import functools
import operator
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from .._core import checks
from .._core.contracts import Environment, Outcome, Policy, Task, task_for
from .._core.errors import InputError, without_guarantee_warnings
from .._core.pytree import unchecked_replace
from .._core.stacks import Members
from .._engine import RunSpec, candidates, execute, make_plan, rollout, samples, seed_words
from ..environments._random import random_non_benign
from ..policies._naming import as_policy, class_name
from ._backends import compare_with_plain_jax
from ._promises import assert_same, is_same, promise, require

# Every round is held in memory.
_MOST_ROUNDS = 10**6
_RUNS, _ROUNDS_COMPARED = 8, 32


def check_policy(
    policy: Policy | str,
    env: Environment | None = None,
    *,
    horizon: int = 60,
    seed: int = 0,
    block_size: int = 64,
    backend: str = "auto",
) -> None:
    """Check one policy against the contract.

    It must trace with a traced horizon, keep its state's form, choose actions that exist, be
    pure, take several choices before their updates, learn from `choice.action`, and give the same
    runs alone, in a batch and resumed. The back end's steps are also set against plain JAX, in
    up to 64 rounds of eight runs, with allowance for a near-tie that rounding decides. Give it
    the environment and horizon that you will use, since the compiled code depends on their sizes.

    Args:
        policy: The policy or its name.
        env: Where to try it. By default a small random environment.
        horizon: The rounds to play, at most 10^6.
        seed: The random seed.
        block_size: The runs that are played at once, as in `simulate`.
        backend: What plays them, as in `simulate`.

    Example:
        ```python
        jaxcb.testing.check_policy(jaxcb.policies.UCB())
        ```
    """
    policy = as_policy(policy)
    horizon = checks.whole_number("horizon", horizon, most=_MOST_ROUNDS)
    seed_words(seed)
    block_size = checks.whole_number("block_size", block_size)
    devices = candidates(backend)[0].devices[:1]
    if env is None:
        env = random_non_benign(actions=5, contexts=3, seed=seed)
    task = task_for(env, horizon, asker=class_name(type(policy)))
    if task.instance_shape or Members.of_policy(policy).shape:
        raise InputError("check_policy takes one policy and one instance, and not a stack of them")
    options: dict[str, Any] = {"horizon": horizon, "seed": seed}
    with without_guarantee_warnings():
        with promise("run under simulate, with the horizon and its fields traced"):
            block: Any = {"block_size": block_size, "backend": backend, "devices": devices}
            plan = make_plan(policy, env, RunSpec(horizon), runs=_RUNS, seed=seed, **block)
            batch = execute(plan)
        with promise(f"take the same steps on backend {batch.backend!r} as in plain JAX"):
            early_and_late = (
                space(1, horizon, _ROUNDS_COMPARED).astype(int) - 1
                for space in (np.geomspace, np.linspace)
            )
            rounds = np.union1d(*early_and_late).tolist()
            compare_with_plain_jax(samples(plan, batch.backend, rounds))
        with promise("give the same run alone, and when resumed, as in a batch"):
            options |= {"run": 5, "trajectory": True}
            first = rollout(policy, env, rounds=horizon // 2, **options)
            alone = rollout(policy, env, resume=first, **options)
            counts = batch.action_counts[5]
            if batch.backend != "cpu":
                # The others round differently from `rollout`.
                counts = rollout(policy, env, **options).action_counts
            assert_same(alone.action_counts, counts)
    history = jax.tree.map(lambda *parts: np.concatenate(parts), first.trajectory, alone.trajectory)
    history = jax.tree.map(lambda rounds: rounds[: int(alone.stopping_time)], history)
    # As arrays of JAX's, which a traced action can index.
    _check_by_hand(jax.device_put(plan.problem.policy), jax.device_put(plan.problem.task), history)


def _call(method: str, policy: Policy, *arguments: Any) -> Any:
    return getattr(policy, method)(*arguments)


def _check_by_hand(policy: Policy, task: Task, history: Any) -> None:
    if not len(actions := history.actions):
        return
    keys = jax.random.split(jax.random.key(0), len(actions))
    rounds_seen = [jax.tree.map(operator.itemgetter(t), history) for t in range(len(actions))]
    outcomes = [Outcome(seen.contexts, seen.rewards) for seen in rounds_seen]
    tasks = [unchecked_replace(task, covariate=getattr(x, "covariates", None)) for x in rounds_seen]
    # Fresh functions, or JAX would hand back the traces of an earlier check.
    init, act, update = (
        jax.jit(functools.partial(_call, name)) for name in ("init", "act", "update")
    )
    state = init(policy, task)

    with promise("be pure: give the same result, and change nothing, when called again"):

        def first_round() -> Any:
            state = policy.init(task)
            choice = policy.act(state, task, jnp.int32(0), keys[0])
            return choice, policy.update(state, task, choice, outcomes[0])

        assert_same(jax.jit(lambda: first_round())(), jax.jit(lambda: first_round())())

    with promise("take several choices before their updates, in any order"):
        late = state
        for start in range(0, len(keys) - 2, 3):
            rounds = range(start, start + 3)
            choices = {t: act(policy, late, tasks[t], np.int32(t), keys[t]) for t in rounds}
            for t in reversed(rounds):
                require(0 <= choices[t].action < task.actions, f"it chose {choices[t].action}")
                late = update(policy, late, tasks[t], choices[t], outcomes[t])
        chex.assert_trees_all_equal_shapes(late, state)

    if not policy.learns_from_logs:
        return
    with promise("learn from choice.action, so that choice._replace(action=...) replays a log"):
        for t, (action, task) in enumerate(zip(actions, tasks, strict=True)):
            choice, other = (
                act(policy, each, task, np.int32(t), keys[t]) for each in (state, late)
            )
            require(0 <= choice.action < task.actions, f"it chose {choice.action}")
            replayed = choice._replace(action=other.action)
            own, others, from_log = (
                update(policy, state, task, each, outcomes[t]) for each in (choice, other, replayed)
            )
            is_deaf = is_same(own, from_log) and not is_same(own, others)
            require(choice.action == other.action or not is_deaf, "it learns from another field")
            state = update(policy, state, task, choice._replace(action=action), outcomes[t])
