"""Worst benign regret against worst regret overall, measured on one pool of environments."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

import jax
import numpy as np

from .._core import checks
from .._core.contracts import Policy
from .._core.errors import InputError, without_guarantee_warnings
from .._core.files import PathLike, writable_folder
from .._core.jobs import Jobs, cores
from .._core.memory import require_memory
from .._core.optimisation import successive_halving
from .._core.stacks import Members, stack
from .._engine import Result, RunOptions, RunSpec, make_plan, simulate
from .._engine.freshness import is_ours
from ..environments._files import load_environment, save_environment
from ..environments._tabular import TabularEnvironment, benign_gap
from ..policies._naming import as_policy, built_in_policies, make_policy, short_name
from ._pool import Named, given, hand_built
from ._search import LEAST_EFFORT, MOST_EFFORT, search
from ._space import Space

if TYPE_CHECKING:
    import pandas as pd

_SIDES = {"benign": 0.0, "overall": None}
_BENIGN_ROUNDING = 1e-9
_MOST_THREADS = 4
# About a hundred environments of two tables, and the copies that are made to play them.
_POOL_BYTES_PER_CELL = 2**13


class _Effort(NamedTuple):
    """A search's options; the runs of the first stage, and of the measurement."""

    search: dict[str, Any]
    first_runs: int
    runs: int


# Kinds of action need no gradient compiled.
_QUICK = _Effort({"method": "kinds", "effort": 0.03, "runs": 128}, 16, 512)
_FULL = _Effort({"effort": 1.0, "runs": 128}, 128, 2048)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier:
    """Each policy's worst regret in a pool: lower bounds on its true worst cases.

    Attributes:
        table: A row for each `policy`. Rows of one `curve` are settings of one policy, in order.
            `benign` and `overall` are mean regrets per round, each with its standard error
            (`benign_error`) and the index in the pool where it was measured (`benign_instance`).
        pool: A batch of every environment.
        sources: What each environment of the pool is, or which policy it was found against.
        horizon: The rounds in a run.
    """

    table: "pd.DataFrame"
    pool: TabularEnvironment
    sources: tuple[str, ...]
    horizon: int

    def __repr__(self) -> str:
        size, actions, contexts = self.pool.marginals.shape
        rows = self.table[["policy", "benign", "overall"]]
        return (
            f"Worst regret per round in {size} environments, A={actions}, Z={contexts}, "
            f"T={self.horizon}\n{rows.to_string(index=False, float_format='{:.4f}'.format)}"
        )


def frontier(
    policies: Policy | str | Sequence[Policy | str] = (),
    *,
    built_in: bool = True,
    actions: int = 10,
    contexts: int = 2,
    horizon: int = 2000,
    quick: bool = False,
    environments: Any = (),
    folder: PathLike | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    effort: float | None = None,
    backend: str = "auto",
    **options: Unpack[RunOptions],
) -> Frontier:
    """Measure each policy's worst regret among benign environments, and among all.

    Each policy is searched against twice. What is found joins the hand-built environments in one
    pool, and every policy plays all of it. Successive halving picks a policy's worst environment,
    and runs that had no say in the pick measure it. Rewards are Bernoulli.

    Args:
        policies: Your own policies, or their names. A stack of policies makes a curve.
        built_in: Also measure the built-in policies, the adaptive ones as curves.
        actions: The number of actions, at least 3.
        contexts: The number of contexts, at least 2.
        horizon: The rounds in a run.
        quick: Search briefly, by kinds of action alone, and play fewer runs.
        environments: More tabular environments for the pool: one, a batch, a list or a dict.
        folder: Keep what is found against built-in policies here, and reuse it in later calls.
            Other policies are always searched anew, since their code may have changed.
        seed: A whole number.
        progress: Called now and then with the steps done and the total.
        effort: That of each search, which is the same for every policy. By default 1, or 0.03
            with `quick`.
        backend: What plays the runs, as in `simulate`.
        options: `ties`, `shuffle_actions` and `batch_size`, as in `simulate`.

    Example:
        ```python
        print(jaxcb.adversary.frontier("ucb", built_in=False, actions=4, horizon=50, quick=True))
        ```
    """
    import pandas as pd

    actions = checks.whole_number("actions", actions, 3)
    contexts = checks.whole_number("contexts", contexts, 2)
    checks.table_size(actions, contexts)
    require_memory(
        _POOL_BYTES_PER_CELL * actions * contexts,
        f"a pool with {actions:,} actions and {contexts:,} contexts",
        "ask for fewer of either",
    )
    horizon = checks.whole_number("horizon", horizon, most=checks.MAX_HORIZON)
    seed = checks.whole_number("seed", seed, 0, checks.MAX_SEED)
    quick = checks.flag("quick", quick)
    spec = RunSpec(horizon, **options)
    for name in ("told_marginals", "optimum"):
        if getattr(spec, name) is not None:
            raise InputError(
                f"{name} does not apply to the frontier: each environment of its pool has its own"
            )
    pool = [*hand_built(actions, contexts, horizon), *given(environments, (actions, contexts))]
    listed = policies if isinstance(policies, list | tuple) else [policies]
    stacks = [as_policy(each, "each of policies") for each in listed]
    if checks.flag("built_in", built_in):
        stacks += _built_in_stacks(actions, contexts, horizon)
    if not stacks:
        raise InputError("with built_in=False, policies must hold at least one policy")
    batch = stack([env for _, env in pool])
    with without_guarantee_warnings():
        for each in stacks:
            make_plan(each, batch, spec, runs=1, seed=seed, backend=backend)
    curves = list({_identity(each): _members(each) for each in stacks}.values())
    store = None if folder is None else writable_folder(folder)
    chosen = _QUICK if quick else _FULL
    if effort is not None:
        effort = checks.one_number("effort", effort, LEAST_EFFORT, MOST_EFFORT)
        chosen = chosen._replace(search=chosen.search | {"effort": effort})

    targets = [each for curve in curves for each in curve]
    rows = []
    # Warning filters are global, so they are set and restored here, around all the threads. Much
    # of the time goes on compiling, which uses one core.
    threads, total = min(cores(), _MOST_THREADS), len(targets) + len(curves)
    with without_guarantee_warnings(), Jobs(threads, progress, total) as jobs:
        measure = _Measure(actions, contexts, horizon, seed, chosen, store, backend, options, jobs)
        for found in jobs.in_order(measure.attack, targets):
            pool += found
            jobs.count(1)
        batch = stack([env for _, env in pool])

        def score(curve: list[Policy]) -> list[dict[str, Any]]:
            return [measure.worst(each, batch) for each in curve]

        for number, figures in enumerate(jobs.in_order(score, curves)):
            for policy, row in zip(curves[number], figures, strict=True):
                rows.append({"policy": short_name(policy), "curve": number, **row})
            jobs.count(1)
    sources = tuple(name for name, _ in pool)
    return Frontier(table=pd.DataFrame(rows), pool=batch, sources=sources, horizon=horizon)


def _built_in_stacks(actions: int, contexts: int, horizon: int) -> list[Policy]:
    """Every policy that runs on any table. Each curve passes through the default setting."""
    weight = max(1, math.sqrt(actions / contexts))
    paper_rate = 1 / (240 * math.sqrt(2 * horizon) * math.log(max(horizon, 2)) ** 1.5)
    curves: dict[str, dict[str, Any]] = {
        "adaptive-ts": {"budget": np.array([0, 0.05, 0.1, 0.15, 0.3, 1])},
        "hac-ucb": {"slack_scale": np.array([0, 0.1, 1])},
        "dynamic-balancing": {"weights": np.array([[1, weight * w] for w in (0.1, 1, 10)])},
        "corral": {"eta": np.array([paper_rate, 0.01, 0.3])},
    }
    classes = built_in_policies().items()
    others = [
        name
        for name, kind in classes
        if kind._plays_any_table and not kind.identifies_best and name not in curves
    ]
    return [
        *(make_policy(name, **options) for name, options in curves.items()),
        *map(make_policy, ["hac-ucb:trust_marginals=true", *others]),
    ]


def _identity(policy: Policy) -> object:
    """Two of a user's policies may differ in what no name shows, such as a function's code."""
    is_built_in = is_ours(jax.tree.structure(policy))
    return tuple(map(short_name, _members(policy))) if is_built_in else id(policy)


def _members(policy: Policy) -> list[Policy]:
    members = Members.of_policy(policy)
    return [members.member(number) for number in range(math.prod(members.shape))]


@dataclasses.dataclass(frozen=True)
class _Measure:
    actions: int
    contexts: int
    horizon: int
    seed: int
    effort: _Effort
    store: Path | None
    backend: str
    options: RunOptions
    jobs: Jobs

    def _stop_if_asked(self, done: int, total: int) -> None:
        self.jobs.stop_if_cancelled()

    def attack(self, policy: Policy) -> list[Named]:
        """The worst environment that a search finds on each side."""
        return [self._search(policy, side) for side in _SIDES]

    def _search(self, policy: Policy, side: str) -> Named:
        source, path = f"found against {short_name(policy)}, {side}", None
        if self.store is not None and is_ours(jax.tree.structure(policy)):
            size = self.actions, self.contexts, self.horizon
            request = source, *size, self.seed, self.effort, *sorted(self.options.items())
            path = self.store / f"{hashlib.sha256(repr(request).encode()).hexdigest()[:16]}.json"
            if path.exists():
                saved = given({str(path): load_environment(path)}, (self.actions, self.contexts))
                return source, next(saved)[1]
        space = Space(self.actions, self.contexts, max_benign_gap=_SIDES[side])
        options = {"horizon": self.horizon, "seed": self.seed, **self.effort.search, **self.options}
        found = search(policy, space, backend=self.backend, progress=self._stop_if_asked, **options)
        if path is not None:
            save_environment(found.environment, path)
        return source, cast(TabularEnvironment, found.environment)

    def worst(self, policy: Policy, pool: TabularEnvironment) -> dict[str, Any]:
        """One row's figures. The two sides share the first stage."""
        everything, runs = np.arange(len(pool.marginals)), self.effort.first_runs
        first_scores = self._play(policy, pool, everything, runs, stage=1).mean

        def score(indices: np.ndarray, stage: int) -> np.ndarray:
            if stage == 0:
                return first_scores[indices]
            return self._play(policy, pool, indices, runs * 2**stage, 1 + stage).mean

        entrants = {"benign": everything[benign_gap(pool) <= _BENIGN_ROUNDING]}
        entrants["overall"] = everything
        row: dict[str, Any] = {}
        for side, indices in entrants.items():
            (index,) = successive_halving(indices, score)
            fresh = self._play(policy, pool, np.array([index]), self.effort.runs, stage=0)
            row[side] = float(fresh.mean[0]) / self.horizon
            row[f"{side}_error"] = float(fresh.standard_error[0]) / self.horizon
            row[f"{side}_instance"] = int(index)
        # A benign environment is also one of all, so it stands where the other pick was unlucky.
        if row["benign"] > row["overall"]:
            row |= {f"overall{end}": row[f"benign{end}"] for end in ("", "_error", "_instance")}
        return row

    def _play(
        self, policy: Policy, pool: TabularEnvironment, indices: np.ndarray, runs: int, stage: int
    ) -> Result:
        """Searches number their instances from 0 up, so these count from the top down."""
        return simulate(
            policy,
            TabularEnvironment(pool.marginals[indices], pool.means[indices]),
            horizon=self.horizon,
            runs=runs,
            seed=self.seed,
            instances=np.full(len(indices), checks.MAX_NUMBER - stage),
            curve_points=1,
            backend=self.backend,
            progress=self._stop_if_asked,
            **self.options,
        )
