"""The search for the environment in which a policy does worst, and what it returns."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from .._blocks.confidence import is_bounded
from .._core import checks
from .._core.contracts import Environment, Policy, task_for
from .._core.errors import InputError, unknown_name, warn_caller
from .._core.files import PathLike
from .._core.optimisation import MAX_ITERATIONS, require_usable
from .._core.stopping import Checkpoint
from .._engine import (
    Estimate,
    Result,
    RunOptions,
    RunSpec,
    Seed,
    estimate,
    seed_words,
    simulate,
)
from ..environments._files import can_be_saved, save_environment
from ..policies._naming import as_policy, short_name
from ..policies._ucb import UCB
from ._growth import SEED_SIZE, is_free, shrunk
from ._objective import SCORES, Objective, device_effort, require_fitting, scores_of
from ._portfolio import HISTORY, WEIGHTS, Portfolio, Settings
from ._selection import pick
from ._space import Space

if TYPE_CHECKING:
    import optax
    import pandas as pd

LEAST_EFFORT, MOST_EFFORT = 0.001, 1000
_METHODS = ("auto", "portfolio", *WEIGHTS)
_PROGRESS_TOTAL = 1000
_FEWEST_FRESH_RUNS, _USUAL_FRESH_RUNS = 32, 1000
_MOST_RUNS_FOR_A_SAVE = 8
# An environment, and the parameters that it is made from.
_Best = tuple[Environment, Any]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Found:
    """The worst environment that a search found. The true worst case is at least this bad.

    Attributes:
        environment: The winner, with the marginals that the learner is told if they differ.
        result: The policy's fresh runs on it.
        baseline_result: The baseline's, on the same draws, if there is a baseline.
        objective: What was maximised. `value` is its measurement.
        smoothed_objective: If the gradient won, its own estimate of the regret, less the
            baseline's. It is not a measurement.
        method: The method that found the winner: `"gradient"`, `"kinds"`, `"growth"`,
            `"evolution"` or `"random"`.
        iterations: How many were made, by all the methods together.
        history: A row for each scoring: `iteration`, `seconds` and `exact_runs` so far, the
            candidates' `best_trial` and `median_trial`, `best_smoothed`, `temperature` and the
            `method`. A best trial is a maximum of noisy scores, so it overstates.
        parameters: The winner's `Network` in a space from a network, or the argument of `build`
            in a space from a function. Otherwise None.
        is_robust: Whether the winner's score survives a perturbation of its tables by up to 1e-4.
            It is False only if no finalist's did, and the regret then rests on a tie or a rounding.
        notes: What the search noticed, such as a smoothed regret that it could not trust.
        options: Those of the search that describe a run. `simulate` replays `result` with them.
    """

    environment: Environment
    result: Result
    baseline_result: Result | None
    objective: str
    smoothed_objective: float | None
    method: str
    iterations: int
    history: "pd.DataFrame"
    parameters: Any
    is_robust: bool
    notes: tuple[str, ...]
    options: RunOptions

    @property
    def regret(self) -> float:
        """The policy's mean regret at the horizon, from runs that had no say in the choice."""
        return float(self.result.mean)

    @property
    def standard_error(self) -> float:
        """The standard error of `regret`."""
        return float(self.result.standard_error)

    @property
    def value(self) -> Estimate:
        """The policy's mean objective on those runs, with its standard error."""
        return Estimate(*map(float, estimate(scores_of(self.objective, self.result, None))))

    @property
    def excess(self) -> Estimate | None:
        """`value` less the baseline's, with its paired standard error. None with no baseline."""
        if self.baseline_result is None:
            return None
        scores = scores_of(self.objective, self.result, self.baseline_result)
        return Estimate(*map(float, estimate(scores)))

    def results(self, rivals: Policy | str | Sequence[Policy | str] | None = None) -> list[Result]:
        """The fresh runs, followed by those of other policies on the same draws: by default UCB."""
        env, own = self.environment, self.result
        if rivals is None:
            std = float(getattr(getattr(env, "rewards", None), "std", 0))
            rivals = UCB(scale=None if is_bounded(task_for(env, own.horizon)) else 2 * std or 1.0)
        results = {one.policies.item(): one for one in (own, self.baseline_result) if one}
        for policy in map(as_policy, [rivals] if isinstance(rivals, str | Policy) else rivals):
            if (name := short_name(policy)) not in results:
                results[name] = simulate(
                    policy, env, horizon=own.horizon, runs=own.runs, seed=own.seed, **self.options
                )
        return list(results.values())

    def __repr__(self) -> str:
        figures = "{}={:.4g} ± {:.2g}".format(self.objective, *self.value)
        if (excess := self.excess) is not None:
            figures += f", excess={excess.mean:.4g} ± {excess.standard_error:.2g}"
        figures += "" if self.is_robust else ", not robust"
        setting = f"{self.result.policies.item()}, horizon={self.result.horizon}"
        return f"Found({setting}, method={self.method}, {figures})"


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a search. `found` is the best so far, picked and measured as usual.

    After SIGTERM it is also a `SystemExit`, so that uncaught it ends the process with status 143.
    """

    def __init__(self, found: Found) -> None:
        super().__init__(found)
        self.found = found


def search(
    policy: Policy | str,
    space: Space,
    *,
    horizon: int,
    seed: Seed = 0,
    baseline: Policy | str | None = None,
    objective: str = "regret",
    method: str = "auto",
    iterations: int | None = None,
    seconds: float | None = None,
    candidates: int | None = None,
    trial_runs: int | None = None,
    runs: int | None = None,
    optimizer: "optax.GradientTransformation | None" = None,
    progress: Callable[[int, int], None] | None = None,
    effort: float | None = None,
    backend: str = "auto",
    checkpoint: PathLike | Callable[[_Best], object] | None = None,
    **options: Unpack[RunOptions],
) -> Found:
    """Find the environment of `space` in which `policy` has the most regret, or another objective.

    By default a portfolio of methods shares one budget of exact runs. Whatever the method, the
    exact simulator picks the winner, among candidates that survive a tiny perturbation, and then
    measures it on the runs that `simulate` plays for the same seed and options. Without `seconds`,
    the result depends only on the arguments and the kind of device, and not on the number of cores
    or devices.

    Args:
        policy: A policy or its name.
        space: The environments to choose from.
        horizon: The rounds in a run.
        seed: A whole number or a JAX key.
        baseline: Maximise the policy's objective minus this policy's.
        objective: `"regret"` or `"simple-regret"`, or for a policy that may stop, `"error"` (its
            error rate) or `"stopping-time"`, in which a capped run counts as the horizon.
        method: `"gradient"` climbs `smoothed_regret`. `"kinds"` climbs the exact regret among
            tables that repeat a few kinds of action. `"growth"` searches a small table and fills
            it out with copies. `"evolution"` runs separable CMA-ES on the exact simulator, and
            `"random"` is the control. `"portfolio"` runs those that suit the policy and the
            space. `"auto"` is the portfolio, unless `iterations`, `candidates`, `trial_runs` or
            `optimizer` is given: then it is the gradient, or evolution where that cannot be used.
            Evolution takes over from a gradient that proves misleading.
        iterations: A method's steps. This and the next two settings follow from `effort`. Without
            one, the gradient by itself takes 400, and evolution and random search 200.
        seconds: End the iterations after this long, compilation included. The pick and the fresh
            runs follow. Given without `iterations` or `effort`, it is the only limit.
        candidates: Restarts (for the gradient by itself 64, or 32 or 16 in larger spaces), or the
            size of a generation (32).
        trial_runs: Exact runs that score a candidate (64 for the gradient by itself, which
            scores nine times in all, and otherwise 4).
        runs: Fresh runs that measure the winner. By default 1000, or as few as 32 where those
            would cost more than twice the budget.
        optimizer: An optax optimiser, in place of Adam. It is given gradients of unit length, and
            its updates are scaled down to a tenth over the search.
        progress: Called after each stage with the work done and the total.
        effort: Multiplies the budget. At 1 that is 110,000 runs on a CPU, or fewer if they would
            take a core over about a minute. It is 1.8 times as large against a policy that draws
            at random, and 32 times on a card.
        backend: What plays the exact runs, as in `simulate`.
        checkpoint: A file in which to keep the best environment so far, for `load_environment`.
            Or a function, which is called with the pair of that environment and its parameters.
        options: `ties`, `shuffle_actions`, `batch_size` and `told_marginals`, as in `simulate`.

    Raises:
        SearchInterrupted: On Ctrl-C or SIGTERM, with the best environment so far as its `found`.

    Example:
        ```python
        space = jaxcb.adversary.Space(actions=4, contexts=2, max_benign_gap=0.3)
        found = jaxcb.adversary.search("c-ucb", space, horizon=200, method="evolution", effort=0.02)
        print(found.regret, found.environment.means)
        ```
    """
    if not isinstance(space, Space):
        raise InputError(f"space must be a jaxcb.adversary.Space, got {type(space).__name__}")
    policy = as_policy(policy)
    baseline = None if baseline is None else as_policy(baseline, "baseline")
    require_fitting(spec := RunSpec(horizon, **options), space)
    if not isinstance(objective, str) or objective not in SCORES:
        raise unknown_name("objective", objective, SCORES)
    words = np.asarray(seed_words(seed))
    goal = Objective(
        policy, baseline, space, spec, int(words[0]) << 32 | int(words[1]), backend, objective
    )
    if shape := max(plan.policies.shape for plan in goal.plans):
        raise InputError(f"search takes one policy, got a stack of shape {shape}")
    for plan in goal.plans:
        if not (goal.rounds_charged or plan.traced.loop.can_stop):
            raise InputError(
                f'the objective "{objective}" needs a policy that may stop, and '
                f"{short_name(plan.policy)} has no should_stop"
            )

    def optional(name: str, value: int | None, most: int = checks.MAX_NUMBER) -> int | None:
        return None if value is None else checks.whole_number(name, value, most=most)

    settings = Settings(
        optional("iterations", iterations, MAX_ITERATIONS),
        optional("candidates", candidates),
        optional("trial_runs", trial_runs),
        optimizer,
    )
    method = _checked_method(method, goal, settings)
    seconds = None if seconds is None else checks.one_number("seconds", seconds, 0.001)
    is_timed_only = effort is None and seconds is not None
    if effort is not None or method in ("portfolio", "kinds", "growth"):
        effort = 1 if effort is None else effort
        effort = checks.one_number("effort", effort, LEAST_EFFORT, MOST_EFFORT)
        effort *= device_effort(goal.plans[0])
    portfolio = Portfolio(
        goal, np.random.default_rng(words), effort, seconds, is_timed_only, settings
    )
    if runs is None:
        affordable = (effort or 1) * goal.affordable_runs(2)
        runs = int(np.clip(affordable, _FEWEST_FRESH_RUNS, _USUAL_FRESH_RUNS))
    fresh_runs = checks.whole_number("runs", runs, least=2)
    goal.require_room_for(fresh_runs)
    if not (checkpoint is None or callable(checkpoint) or can_be_saved(space._typical)):
        raise InputError(
            f"checkpoint cannot be a file, since a {type(space._typical).__name__} has no format: "
            "give a function, which is called with the pair (environment, parameters)"
        )
    saver = Checkpoint[_Best](checkpoint, lambda best, path: save_environment(best[0], path))

    def steps() -> Generator[None]:
        methods = portfolio.suitable_methods() if method == "portfolio" else [method]
        with contextlib.closing(portfolio.run(methods)) as fractions:
            for done in fractions:
                if progress is not None:
                    progress(round(done * _PROGRESS_TOTAL), _PROGRESS_TOTAL)
                yield

    def best() -> _Best | None:
        if not portfolio.leaderboard:
            return None
        few = min(portfolio.selection_size()[1], _MOST_RUNS_FOR_A_SAVE)
        return _made(space, portfolio.leaderboard.leader(goal, few))

    def conclude(is_stopped: bool) -> Found:
        return _conclude(portfolio, fresh_runs, saver, options)

    return saver.run(steps(), best, conclude, SearchInterrupted)


def _made(space: Space, point: np.ndarray) -> _Best:
    return space._environment(point), space._region.parameters(point)


def _checked_method(method: str, objective: Objective, settings: Settings) -> str:
    """The method that is meant, if it can be used."""
    if not isinstance(method, str) or method not in _METHODS:
        raise unknown_name("method", method, _METHODS)
    if settings.optimizer is not None:
        require_usable(settings.optimizer, objective.space._region.size, has_value_fn=True)
        if method not in ("auto", "portfolio", "gradient"):
            raise InputError(f'optimizer applies to the method "gradient", not to "{method}"')
        method = "gradient" if method == "auto" else method
    if method == "auto":
        if not any(settings):
            return "portfolio"
        return "evolution" if objective.obstacle() else "gradient"
    if method == "gradient" and (reason := objective.obstacle()) is not None:
        raise InputError(f'{reason}. Use the default portfolio, or the method "evolution"')
    if method in ("kinds", "growth") and not is_free(objective.space):
        raise InputError(
            f'the method "{method}" repeats the rows of a table, so it needs a space without '
            'marginals or near, and not from a network or a function. Try "evolution"'
        )
    if method == "growth" and not shrunk(objective, SEED_SIZE).is_playable():
        raise InputError('the method "growth" needs a policy that also runs on a smaller table')
    return method


def _conclude(
    portfolio: Portfolio, runs: int, saver: Checkpoint[_Best], options: RunOptions
) -> Found:
    import pandas as pd

    objective, (count, first_runs) = portfolio.objective, portfolio.selection_size()
    methods, finalists = portfolio.leaderboard.finalists(count)
    winner = pick(objective, finalists, first_runs, portfolio.rng)
    method, (env, parameters) = methods[winner.origin], _made(objective.space, winner.point)
    saver.save((env, parameters))
    result, baseline_result = objective.play(env, runs)
    notes, smoothed = list(result.notes), None
    if portfolio.doubt is not None:
        notes.append(
            f"the gradient was stopped, and the exact methods relied on: {portfolio.doubt}"
        )
    if not winner.is_robust:
        notes.append(
            "no finalist survives a tiny perturbation, so this result rests on a tie or a "
            f"rounding: moving the winner's tables by up to {objective.perturbation:.0e} takes its "
            f"score from {winner.plain:.4g} to {winner.perturbed:.4g}"
        )
        warn_caller(notes[-1], UserWarning)
    if method == "gradient" and portfolio.gradient is not None:
        smoothed = portfolio.gradient.smoothed_objective(winner.point)
    return Found(
        environment=env,
        result=result,
        baseline_result=baseline_result,
        objective=objective.name,
        smoothed_objective=smoothed,
        method=method,
        iterations=portfolio.iterations,
        history=pd.DataFrame(portfolio.history, columns=HISTORY.split()),
        parameters=parameters,
        is_robust=winner.is_robust,
        notes=tuple(notes),
        options=options,
    )
