"""The search for the environment in which a policy does worst."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import checks
from .._core.contracts import Policy
from .._core.errors import InputError, unknown_name, warn_caller
from .._core.memory import require_memory
from .._engine.plan import Plan, make_plan
from ..policies._naming import as_policy
from ._black_box import LEAST_POPULATION, evolve, sample
from ._budget import MAX_ITERATIONS, STEPS, Budget
from ._found import Found, SearchInterrupted
from ._judge import FINALISTS, Judge, without_guarantee_warnings
from ._probe import obstacle, require_smooth
from ._space import Space

# Iterations and trial runs.
_DEFAULTS = {"gradient": (400, 64), "evolution": (200, 4), "random": (200, 4)}
_POPULATION = 32
_HEAT_RUNS = 64
_PROGRESS_TOTAL = 1000
_HISTORY = "iteration seconds exact_runs best_trial median_trial best_smoothed temperature"


def search(
    policy: Policy | str,
    space: Space,
    *,
    horizon: int,
    seed: Any = 0,
    baseline: Policy | str | None = None,
    method: str = "auto",
    iterations: int | None = None,
    seconds: float | None = None,
    candidates: int | None = None,
    trial_runs: int | None = None,
    runs: int = 1000,
    optimizer: Any = None,
    progress: Callable[[int, int], None] | None = None,
) -> Found:
    """Find the environment of `space` in which `policy` has the most regret.

    Whatever the method, the exact simulator picks the winner, with actions shuffled, and then
    measures it on fresh runs. Without `seconds`, the result depends only on the arguments, and
    not on the number of cores or devices.

    Args:
        policy: A policy or its name.
        space: The environments to choose from.
        horizon: The rounds in a run.
        seed: A whole number or a JAX key.
        baseline: Maximise the policy's regret minus this policy's.
        method: `"gradient"` climbs `smoothed_regret`. `"evolution"` runs separable CMA-ES on the
            exact simulator, and `"random"` is the control. `"auto"` is the gradient if the policy
            and the baseline can be smoothed, and otherwise evolution.
        iterations: Gradient steps (by default 400), or generations or random batches (200).
        seconds: End the iterations after this long, compilation included. The pick and the fresh
            runs follow. Given alone, it lifts the default limit on iterations.
        candidates: Restarts of the gradient (by default 64, or 32 or 16 in larger spaces), or
            the size of a generation (32).
        trial_runs: Exact runs that score a candidate: by default 64 for the gradient, which
            scores nine times in all, and otherwise 4.
        runs: Fresh runs that measure the winner.
        optimizer: Any optax optimiser, in place of Adam. It is given gradients of unit length, and
            its updates are scaled down to a tenth over the search.
        progress: Called after each stage with the work done and the total.

    Raises:
        SearchInterrupted: On Ctrl-C, with the best environment so far as its `found`.
    """
    if not isinstance(space, Space):
        raise InputError(f"space must be a jaxcb.adversary.Space, got {type(space).__name__}")
    runs = checks.whole_number("runs", runs, least=2)
    policies = [as_policy(policy), *([] if baseline is None else [as_policy(baseline, "baseline")])]
    plans = [_checked_plan(each, space, horizon, runs, seed) for each in policies]
    method = _choose_method(method, plans, optimizer)
    budget = _budget(method, space, iterations, seconds, candidates, trial_runs)
    words = plans[0].problem.seed
    judge = Judge(
        policy=policies[0],
        baseline=None if baseline is None else policies[1],
        space=space,
        horizon=plans[0].horizon,
        seed=int(words[0]) << 32 | int(words[1]),
    )
    rng = np.random.default_rng(words)
    climber = None
    if method == "gradient":
        from ._gradient import Climber

        climber = Climber(judge, budget, rng, optimizer)
        stages = climber.stages()
    else:
        stages = (evolve if method == "evolution" else sample)(judge, budget, rng)
    rows: list[tuple[Any, ...]] = []
    stage = None

    def conclude(favourites: np.ndarray | None) -> Found:
        import pandas as pd

        heat_runs = max(budget.trial_runs, min(_HEAT_RUNS, 8 * budget.trial_runs))
        point = judge.winner(heat_runs, favourites)
        env = space._environment(point)
        result, baseline_result = judge.fresh(env, runs)
        return Found(
            environment=env,
            result=result,
            baseline_result=baseline_result,
            smoothed_objective=None if climber is None else climber.objective(point),
            method=method,
            iterations=0 if stage is None else stage.iterations,
            history=pd.DataFrame(rows, columns=_HISTORY.split()),
        )

    try:
        for stage in stages:
            if stage.scores is not None:
                judge.enter(stage.points, stage.scores)
                effort = stage.iterations, budget.elapsed, judge.runs_played
                trials = stage.scores.max(), np.median(stage.scores)
                rows.append((*effort, *trials, stage.smoothed, stage.temperature))
            spent = budget.spent(stage.iterations)
            if progress is not None:
                progress(int(spent * _PROGRESS_TOTAL), _PROGRESS_TOTAL)
            if spent >= 1:
                break
        stages.close()
        found = conclude(None if stage is None else stage.favourites)
    except KeyboardInterrupt:
        if stage is None or not judge.has_entries:
            raise
    else:
        if climber is not None:
            _warn_if_misled(found.history["best_trial"].to_numpy())
        return found
    finally:
        stages.close()
    raise SearchInterrupted(conclude(stage.favourites))


def _warn_if_misled(best_trials: np.ndarray) -> None:
    """Among many actions, a soft-max spreads over near-ties that the policy itself tells apart."""
    start, later = best_trials[0], best_trials[1:]
    if start > 0 and len(later) and later.max() < start / 2:
        warn_caller(
            "the smoothed regret misled this search: its steps took the best exact score from "
            f"{start:.3g} down to {later.max():.3g}, so the result is no better than a random "
            'start. Try the method "evolution"',
            UserWarning,
        )


def _checked_plan(policy: Policy, space: Space, horizon: int, runs: int, seed: Any) -> Plan:
    """Fail before the work on whatever the fresh runs would fail on."""
    member = space._environment(np.zeros(space._region.size))
    with without_guarantee_warnings():
        plan = make_plan(policy, member, horizon=horizon, runs=runs, seed=seed)
    if plan.policies.shape:
        raise InputError(f"search takes one policy, got a stack of shape {plan.policies.shape}")
    return plan


def _choose_method(method: str, plans: list[Plan], optimizer: Any) -> str:
    if not isinstance(method, str) or method not in ("auto", *_DEFAULTS):
        raise unknown_name("method", method, ["auto", *_DEFAULTS])
    problems = [(plan.problem.policy, plan.problem.task) for plan in plans]
    if optimizer is not None:
        if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
            raise InputError(
                f"optimizer must be an optax optimiser, such as optax.adam(0.3), got {optimizer!r}"
            )
        if method not in ("auto", "gradient"):
            raise InputError(f'optimizer applies to the method "gradient", not to "{method}"')
        method = "gradient"
    if method == "auto":
        return "evolution" if any(obstacle(*each) for each in problems) else "gradient"
    if method == "gradient":
        for each in problems:
            require_smooth(*each)
    return method


def _budget(
    method: str, space: Space, iterations: Any, seconds: Any, candidates: Any, trial_runs: Any
) -> Budget:
    usual_iterations, usual_runs = _DEFAULTS[method]
    if seconds is not None:
        seconds = checks.one_number("seconds", seconds, 0.001)
    if iterations is not None:
        iterations = checks.whole_number("iterations", iterations, most=MAX_ITERATIONS)
    elif seconds is None:
        iterations = usual_iterations
    least = LEAST_POPULATION if method == "evolution" else 1
    if candidates is None:
        candidates = _usual_restarts(space) if method == "gradient" else _POPULATION
    candidates = checks.whole_number("candidates", candidates, least, checks.MAX_NUMBER)
    # The gradient keeps every step's tables for the way back.
    copies = 16 * STEPS if method == "gradient" else 16
    require_memory(
        8 * copies * candidates * space._region.size,
        f"{method} search with {candidates:,} candidates",
        "ask for fewer candidates, or a smaller space"
        + (', or the method "evolution"' if method == "gradient" else ""),
    )
    trial_runs = usual_runs if trial_runs is None else trial_runs
    trial_runs = checks.whole_number("trial_runs", trial_runs, most=checks.MAX_NUMBER)
    # A run reports its action counts and a few numbers, for the policy and for the baseline.
    require_memory(
        2 * (4 * space.actions + 32) * (candidates + FINALISTS) * trial_runs,
        f"{candidates:,} candidates with {trial_runs:,} trial runs each",
        "ask for fewer trial_runs or candidates",
    )
    return Budget(iterations, seconds, candidates, trial_runs)


def _usual_restarts(space: Space) -> int:
    """A small space has many local optima for its size, and its restarts are cheap."""
    cells = space.actions * space.contexts
    return 64 if cells <= 32 else 32 if cells <= 128 else 16
