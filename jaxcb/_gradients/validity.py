"""Refusing a gradient of the exact regret that would be a silent zero, or biased."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._core.contracts import Outcome, Policy, Task, means_move
from .._core.errors import InputError
from .._core.pytree import leaf_names, unchecked_replace
from .._engine.freshness import fresh_trace, is_ours
from .._engine.run import Problem
from .dependence import Reach, follow, merged, settled
from .scores import scored_fields

_DIFFERENCES = (
    "Use paired differences on the exact simulator, as jaxcb.training.train does and "
    "jaxcb.paired_difference measures"
)


def unreachable(problem: Problem) -> tuple[dict[str, str | None], bool]:
    """The leaves of the policy and its task with no unbiased gradient, and whether it samples.

    They are named `policy.<path>` and `task.<path>`. Each has the line at which the
    log-probabilities may jump, or None if it reaches the action without them.
    """
    (policy, env, task, *_), key = problem, jax.random.key(0)
    sources = _with_precomputed(policy, task, _sources(policy, "policy.") + _sources(task, "task."))

    def start(policy: Policy, task: Task) -> Any:
        return jax.tree.map(jnp.asarray, policy.init(task))

    def play(policy: Policy, task: Task, state: Any, env: Any, t: Any, key: Any) -> Any:
        choice = policy.act(state, task, t, key)
        context, reward = env.step(env.init(key), t, env.noise(key))[1]
        outcome = Outcome(context, jnp.asarray(reward, task.dtype))
        logs = getattr(choice, "log_probabilities", None)
        return choice.action, logs, policy.update(state, task, choice, outcome)

    starting, form = fresh_trace(start, policy, task)
    playing, (_, logs, _) = fresh_trace(play, policy, task, form, env, jnp.int32(0), key)
    samples = logs is not None
    first = follow(starting, sources)
    others = [Reach()] * (len(playing.in_avals) - len(sources) - len(first))

    def played(state: list[Reach]) -> list[Reach]:
        # The score accounts for the draw of the action, so what follows from it is no jump.
        return follow(playing, [*sources, *state, *others], cuts_first=True)

    action, *rest = played(settled(lambda state: played(state)[1 + samples :], first))
    chances = rest[0] if samples else Reach()
    return dict.fromkeys(action.somehow - chances.somehow) | dict(sorted(chances.jumps)), samples


def _sources(tree: Any, prefix: str = "") -> list[Reach]:
    """One for each leaf. Only floats can move."""
    return [
        Reach(frozenset([prefix + name] if jnp.issubdtype(leaf.dtype, jnp.inexact) else []))
        for name, leaf in zip(leaf_names(tree), jax.tree.leaves(tree), strict=True)
    ]


def _with_precomputed(policy: Policy, task: Task, sources: list[Reach]) -> list[Reach]:
    """The sources, with what reaches the task's leaves through `precompute_by_action`."""
    if task.precomputed is None or is_ours(jax.tree.structure(policy)):
        return sources

    def prepare(policy: Policy, task: Task) -> tuple[Policy, Task]:
        bare = unchecked_replace(task, precomputed=None)
        return policy, unchecked_replace(task, precomputed=policy.precompute_by_action(bare))

    try:
        preparing, _ = fresh_trace(prepare, policy, task)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        # It is written in NumPy, through which no derivative passes.
        return sources
    return follow(preparing, sources, is_replayed=False)


def require_unbiased(
    problem: Problem, in_policy: Sequence[str], in_task: Sequence[str], in_env: Sequence[str]
) -> None:
    """Raise unless these leaves of the policy, task and environment have an unbiased gradient."""
    kind, env = type(problem.policy).__name__, problem.env
    if in_policy or in_task:
        hidden, samples = unreachable(problem)

        def why(name: str) -> str:
            if not samples:
                return f"{kind} gives no log-probabilities, so its decisions jump when that moves"
            if hidden[name] is None:
                return f"it changes the action of {kind}, and not its log-probabilities"
            return (
                f"{kind} may reach its log-probabilities from it in jumps, since the operation at "
                f"{hidden[name]} is not known to be continuous"
            )

        for name in in_policy:
            if f"policy.{name}" in hidden:
                other = "Hold it fixed" if samples else "Or write a jaxcb.SoftmaxPolicy"
                raise InputError(
                    f"expected_regret has no unbiased gradient in {kind}.{name}: "
                    f"{why(f'policy.{name}')}. {_DIFFERENCES}. {other}"
                )
        for name in in_task:
            if f"task.{name}" in hidden:
                raise InputError(
                    f"expected_regret has no unbiased gradient in the {name} that the policy is "
                    f"told: {why(f'task.{name}')}. Differentiate the means alone, hold what it is "
                    "told fixed with told_marginals=jax.lax.stop_gradient(env.marginals), or use "
                    "the approximation jaxcb.adversary.smoothed_regret"
                )
    unscored = (_drawn_from(env) if in_env else frozenset()) - scored_fields(env)
    for name in in_env:
        if name in unscored:
            raise InputError(
                f"expected_regret has no unbiased gradient in {type(env).__name__}.{name}: it "
                "knows the likelihood of an outcome only for a TabularEnvironment, and that of a "
                "reward only if it is Bernoulli, Beta or Gaussian. Hold it fixed, or take the "
                "difference of two calls with one key"
            )


def _drawn_from(env: Any) -> frozenset[str]:
    """The leaves that outcomes depend on."""

    def draw(env: Any, action: Any, key: Any) -> Any:
        state = env.init(key)
        means = env.action_means_at(state) if means_move(env) else None
        return env.step(state, action, env.noise(key)), means

    drawing, _ = fresh_trace(draw, env, jnp.int32(0), jax.random.key(0))
    sources = [*_sources(env), Reach(), Reach()]
    # Listed rewards are drawn without the means, which then could not move as the regret did.
    return merged(follow(drawing, sources)).somehow | ({"means"} & set(leaf_names(env)))
