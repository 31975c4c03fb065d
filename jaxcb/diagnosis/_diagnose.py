"""`diagnose`: reads the problem, simulates the policies and gathers the findings."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _logs, causal
from .._core import checks
from .._core.contracts import Policy, task_for
from .._core.errors import InputError
from .._core.memory import require_memory
from .._core.stacks import Members
from .._engine import estimate
from ..environments._logged import from_log
from ..environments._networks import from_network
from ..environments._tabular import TabularEnvironment
from ..policies._hac_ucb import HACUCB
from ..policies._naming import as_policy, make_policy, short_name
from . import _cost
from ._action_sets import review_actions
from ._diagnosis import Diagnosis
from ._findings import LogEvidence, best_labels, locate_gap
from ._simulator import Runs, Simulator
from ._subject import Subject, subject_of

DEFAULT_POLICIES = ("ucb", "c-ucb", "hac-ucb", "ts", "c-ts", "adaptive-ts")

# Fewer replicates have no 2.5th percentile.
_FEWEST_REPLICATES = 39
_MOST_REPLICATES = 100_000
_MOST_RUNS = 10**9
_MOST_SUGGESTED_CELLS = 5000


def diagnose(
    source: Any,
    *,
    horizon: int,
    policies: Policy | str | Sequence[Policy | str] | None = None,
    runs: int = 512,
    replicates: int = 80,
    batch_size: int = 1,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    control: object = None,
    **question: Any,
) -> Diagnosis:
    """Find whether a context can be trusted, and what each policy costs at this horizon.

    Every policy meets the same draws, and ties go at random. One that cannot run on the problem is
    reported as such. A log's thin cells are shrunk first, so that luck in one sets no cost.

    Args:
        source: A network or its file, a log as `from_table` takes it or as `read_log` gives it, a
            `TabularEnvironment`, or a built-in problem such as `"asia"`.
        horizon: The rounds in the experiment that is planned.
        policies: Policies or their names. By default `jaxcb.diagnosis.DEFAULT_POLICIES`.
        runs: The runs of each policy.
        replicates: For a log, the bootstrap replicates. Each gets 64 further runs.
        batch_size: Feedback takes effect after every this many rounds.
        seed: For the runs, and for a log's split, permutations and replicates.
        progress: Called now and then with the rounds done and the total.
        control: For a log, the action that the table of results compares the others with.
        **question: The arguments of `read_log` for a log. For a network those of
            `from_network`, and `hidden` or `observable` to limit the search for a better context.

    Example:
        ```python
        print(jaxcb.diagnose("asia", context=["either"], horizon=500, policies=["ucb", "c-ucb"]))
        ```
    """
    horizon = checks.whole_number("horizon", horizon, most=checks.MAX_HORIZON)
    runs = checks.whole_number("runs", runs, 2, _MOST_RUNS)
    replicates = checks.whole_number("replicates", replicates, _FEWEST_REPLICATES, _MOST_REPLICATES)
    batch_size = checks.whole_number("batch_size", batch_size, most=checks.MAX_HORIZON)
    seed = checks.whole_number("seed", seed, 0, checks.MAX_SEED)
    named = None if policies is None else _by_name(policies)

    subject = subject_of(source, question, seed)
    env, log, graph, review = _labelled(subject.environment), subject.log, None, None
    if log is not None:
        env = from_log(log, _logs.shrunk_tables(log))
    elif control is not None:
        raise InputError("control applies only to a log")
    gap = locate_gap(env, log)
    evidence = None if log is None else _weigh_log(log, gap.size, control, replicates, seed)
    if subject.network is not None:
        graph = causal.explain(subject.network, observable=subject.observable, **subject.question)
        review = review_actions(subject.network, subject.question)
    named = named or _by_name([_scaled(make_policy(name), env) for name in DEFAULT_POLICIES])
    # Left to the simulator, this would be reported as each policy's own refusal.
    require_memory(
        len(named) * runs * (4 * len(env.marginals) + 32),
        f"{runs:,} runs of each policy",
        "ask for fewer runs",
    )
    suggested = graph and _suggested_environment(subject, graph)

    runs_each = runs + (replicates * _cost.RUNS_PER_REPLICATE if log else 0)
    total_runs = len(named) * runs_each + (runs if suggested else 0)
    simulator = Simulator(horizon, seed, batch_size, total_runs, progress)
    jobs = [(policy, env) for policy in named.values()]
    jobs += [(as_policy("c-ucb"), suggested)] if suggested else []
    outcomes = simulator.play(jobs, runs)
    suggested_cost = _cost.cost_of("c-ucb", outcomes.pop()) if suggested else None
    played = dict(zip(named, outcomes, strict=True))
    costs = {name: _cost.cost_of(name, each) for name, each in played.items()}
    ran = {name: each for name, each in played.items() if isinstance(each, Runs)}
    variants = {name: each for name, each in named.items() if isinstance(each, HACUCB)}
    for name in variants:
        # Its warning that the test is vacuous is the subject of a finding of its own.
        notes = tuple(each for each in costs[name].notes if not each.startswith("hac-ucb at "))
        costs[name] = dataclasses.replace(costs[name], notes=notes)

    if log is not None:
        simulator.total_runs -= (len(named) - len(ran)) * (runs_each - runs)
        contenders = {name: named[name] for name in ran}
        costs = _cost.bootstrapped(costs, _play_replicates(log, contenders, simulator, replicates))
    return Diagnosis(
        environment=env,
        horizon=horizon,
        runs=runs,
        seed=seed,
        batch_size=batch_size,
        gap=gap,
        costs=costs,
        lowest=_lowest(ran),
        switch_tests=tuple(
            _cost.switch_test(name, policy, task_for(env, horizon), played.get(name))
            for name, policy in (variants or {"hac-ucb": HACUCB()}).items()
        ),
        graph=graph,
        suggested_cost=suggested_cost,
        evidence=evidence,
        actions=review,
    )


def _by_name(policies: Any) -> dict[str, Policy]:
    listed = policies if isinstance(policies, list | tuple) else [policies]
    if not listed:
        raise InputError("policies must hold one or more policies, got none")
    named = {}
    for policy in (as_policy(each, "each of policies") for each in listed):
        name = short_name(policy)
        if Members.of_policy(policy).shape:
            raise InputError(f"{name} is a stack of policies: list its members one by one")
        if name in named:
            raise InputError(f"policies lists {name} twice")
        named[name] = policy
    return named


def _labelled(env: TabularEnvironment) -> TabularEnvironment:
    actions, contexts = env.marginals.shape
    return env.replace(
        action_labels=env.action_labels or range(actions),
        context_labels=env.context_labels or range(contexts),
    )


def _scaled(policy: Policy, env: TabularEnvironment) -> Policy:
    """Gaussian rewards have no range, so a policy's scale is twice their sub-Gaussian constant."""
    if (std := env.rewards._unbounded_std) is None or getattr(policy, "scale", 0) is not None:
        return policy
    scale = math.hypot(2 * std, np.ptp(env.means[env.marginals > 0]))
    posterior = {"posterior": "gaussian"} if hasattr(policy, "posterior") else {}
    return policy.replace(scale=float(f"{scale or 1:.3g}"), **posterior)


def _suggested_environment(
    subject: Subject, graph: causal.Explanation
) -> TabularEnvironment | None:
    """The environment with the suggested context, if that is another one and cheap to try."""
    context, size, env = graph.suggestion.context, graph.suggestion.size, subject.environment
    if subject.network is None or context is None or size is None:
        return None
    cells = len(env.marginals) * size
    is_cheap = cells <= max(_MOST_SUGGESTED_CELLS, env.marginals.size)
    if set(context) == set(graph.context) or not is_cheap or env.rewards._unbounded_std is not None:
        return None
    question: dict[str, Any] = {**subject.question, "context": context}
    try:
        return from_network(
            subject.network, reward_range=env.reward_range, sampled=False, **question
        )
    except InputError:  # Its contraction can be too large although the user's own was not.
        return None


def _weigh_log(
    log: _logs.Log, gap: float, control: object, replicates: int, seed: int
) -> LogEvidence:
    labels, whole = log.action_labels, _logs.with_held_out(log)
    control = None if control is None else labels[_logs.find_label("action", control, labels)]
    table = _logs.results(log, control)
    leaders = best_labels(from_log(whole, _logs.shrunk_tables(whole)))
    first = labels.index(leaders[0])
    low, high = _logs.gap_interval(whole)
    scarce = _logs.scarce_cells(log, _logs.ENOUGH_OBSERVATIONS)
    return LogEvidence(
        log=log,
        g_test=_logs.g_test(log, seed=seed),
        gap_interval=(min(low, gap), max(high, gap)),
        best_action_share=min(
            float(table["chance_of_best"][table["action"].isin(leaders)].sum()), 1
        ),
        thin_cells=tuple(cell for cell in scarce if cell.observations),
        empty_cells=tuple(cell for cell in scarce if not cell.observations),
        replicates=replicates,
        table=table,
        control=control,
        leaders=leaders,
        reversals=_logs.reversals_of(log, table, first),
    )


def _play_replicates(
    log: _logs.Log, policies: dict[str, Policy], simulator: Simulator, replicates: int
) -> dict[str, list[Runs | str]]:
    """Each policy's runs on each stack of bootstrap replicates."""
    played: dict[str, list[Runs | str]] = {name: [] for name in policies}
    for first, batch in _cost.replicate_stacks(log, replicates, simulator.seed):
        jobs = [(policy, batch) for policy in policies.values()]
        # Instance 0 is the log itself.
        outcomes = simulator.play(jobs, _cost.RUNS_PER_REPLICATE, 1 + first)
        for name, outcome in zip(policies, outcomes, strict=True):
            played[name].append(outcome)
    return played


def _lowest(ran: dict[str, Runs]) -> tuple[str, ...]:
    """The policy with the lowest regret, and those whose paired difference from it is noise."""
    ranked = sorted(ran, key=lambda name: ran[name].regret.mean())
    differences = {name: estimate(ran[name].regret - ran[ranked[0]].regret) for name in ranked}
    return tuple(
        name for name, (mean, error) in differences.items() if mean <= _cost.QUANTILE * error
    )
