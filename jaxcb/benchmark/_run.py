"""Playing the suite: a sweep for each kind of environment, and then the attacks."""

import functools
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from .. import adversary, sweeps
from .._backends.choice import checked_name
from .._core.contracts import Environment, Policy
from .._core.errors import InputError, warn_caller, without_guarantee_warnings
from .._core.files import PathLike, move_aside, writable_folder
from .._core.stacks import Members
from .._engine import RunSpec, make_plan, simulate
from .._tables import comparison_table
from ..environments._files import load_environment, save_environment
from ..environments._naming import make_environment, options_of
from ..policies._naming import as_policy, short_name
from ..sweeps._digests import digest
from ..sweeps._folder import Contradiction
from ..sweeps._locks import Lock
from . import _suite
from ._scorecard import SCORES, Scorecard
from ._suite import ATTACKS, PROBLEMS, Attack, Problem

_Progress = Callable[[int, int], None]
_SWEEP_OF_GROUP = {_suite.LINEAR: "linear", _suite.UNKNOWN: "graphs"}
_TABLES, _STEPS = "tables", 100


def run(
    policy: Policy | str,
    out: PathLike,
    *,
    problems: Collection[str] | None = None,
    backend: str = "auto",
    progress: _Progress | None = None,
) -> Scorecard:
    """Play the suite's problems that apply to a policy, attack it, and score it.

    The runs are kept in `out/runs`, so the same call goes on after an interruption. Those of a
    policy that has changed are moved aside.

    Args:
        policy: A policy or its name.
        out: The folder to work in.
        problems: Play only those with these names.
        backend: What plays the runs, as in `simulate`.
        progress: Called now and then with the work done and the total.

    Example:
        ```python
        card = jaxcb.benchmark.run("c-ucb", "card", problems=["asia", "lee-bareinboim"])
        print(card.summary(), card.ranking())
        ```
    """
    policy = as_policy(policy)
    return Scorecard(short_name(policy), *play(policy, out, problems, backend, progress))


def play(
    policy: Policy,
    out: PathLike,
    problems: Collection[str] | None,
    backend: str,
    progress: _Progress | None,
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The scores, and by problem the reason that it has none."""
    if shape := Members.of_policy(policy).shape:
        raise InputError(f"the benchmark takes one policy, got a stack of shape {shape}")
    wanted, backend = _suite.chosen(problems), checked_name("backend", backend)
    refusals = {each.name: _refusal(policy, each, backend) for each in wanted}
    if all(refusals.values()):
        raise InputError(f"no problem of the suite applies: {next(iter(refusals.values()))}")
    left = [each for each in wanted if not refusals[each.name]]
    folder, done = writable_folder(out), 0
    rows: list[dict[str, Any]] = []

    def advance(weight: int, part: int, whole: int) -> None:
        if progress is not None:
            progress(_STEPS * done + _STEPS * weight * part // max(whole, 1), _STEPS * len(left))

    with Lock(folder, "benchmark", 2):
        identity = ""
        for name in (_TABLES, *_SWEEP_OF_GROUP.values()):
            own = [
                x for x in PROBLEMS if x in left and _SWEEP_OF_GROUP.get(x.group, _TABLES) == name
            ]
            if not own:
                continue
            try:
                results = _sweep(
                    policy, own, folder, name, backend, functools.partial(advance, len(own))
                )
            except InputError as error:
                # A rule that was written for tables may fail only once it meets another setting.
                if not (rows and isinstance(error.__cause__, InputError)):
                    raise
                refusals |= {each.name: str(error.__cause__) for each in own}
            else:
                rows += results.summary().to_dict("records")
                ids = [cell["id"] for cell in results.manifest["cells"]]
                identity = identity or f"-{digest(ids)[:12]}"
            done += len(own)
        for attack in (each for each in ATTACKS if each in left):
            path = writable_folder(folder / "runs" / "attacks") / f"{attack.name}{identity}.json"
            # Only a sweep can tell that the policy is the one that an earlier search attacked.
            if not (identity and path.exists()):
                _search(policy, attack, path, backend, functools.partial(advance, 1))
            rows.append(_measured(policy, attack, load_environment(path), backend))
            done += 1
    advance(0, 0, 0)
    scores = [{"problem": row["environment"]} | {key: row[key] for key in SCORES} for row in rows]
    return scores, {name: reason for name, reason in refusals.items() if reason}


def _space(attack: Attack) -> adversary.Space:
    return adversary.Space(_suite.ACTIONS, _suite.CONTEXTS, max_benign_gap=attack.max_benign_gap)


def _refusal(policy: Policy, problem: Problem | Attack, backend: str) -> str | None:
    """Why the policy cannot play it, if it cannot. Nothing is compiled."""
    if isinstance(problem, Attack):
        env, batch_size = _space(problem).sample(1), 1
    else:
        takes_horizon = "horizon" in options_of(problem.environment.partition(":")[0])
        options = {"horizon": problem.horizon} if takes_horizon else {}
        env = make_environment(problem.environment, **options)
        batch_size = problem.settings.get("batch_size", 1)
    try:
        with without_guarantee_warnings():
            make_plan(
                policy,
                env,
                RunSpec(problem.horizon, batch_size=batch_size),
                runs=1,
                backend=backend,
            )
    except InputError as error:
        return str(error)
    except Exception as error:
        # Such as a table of the policy's own that fits one number of actions.
        return f"{type(error).__name__}: {error}".partition("\n")[0]
    return None


def _sweep(
    policy: Policy, problems: list[Problem], out: Path, name: str, backend: str, progress: _Progress
) -> sweeps.Results:
    spec = {"seed": _suite.SEED, "curve_points": 1, "policies": [policy], "backend": backend}
    spec["environments"] = [problem.table for problem in problems]
    folder = out / "runs" / name
    try:
        return sweeps.run(spec, folder, progress=progress)
    except Contradiction:
        aside = move_aside(out, list(folder.rglob("*")))
        shutil.rmtree(folder)
        warn_caller(
            f"{folder} held the runs of another policy or other problems, now moved to {aside}",
            RuntimeWarning,
        )
        return sweeps.run(spec, folder, progress=progress)


def _search(policy: Policy, attack: Attack, path: Path, backend: str, progress: _Progress) -> None:
    with without_guarantee_warnings():
        found = adversary.search(
            policy,
            _space(attack),
            horizon=attack.horizon,
            seed=_suite.SEED,
            runs=_suite.ATTACK_RUNS,
            backend=backend,
            progress=progress,
            **_suite.SEARCH,
        )
    save_environment(found.environment, path)


def _measured(policy: Policy, attack: Attack, env: Environment, backend: str) -> dict[str, Any]:
    options: dict[str, Any] = {"runs": _suite.ATTACK_RUNS, "seed": _suite.SEED, "backend": backend}
    with without_guarantee_warnings():
        result = simulate(policy, env, horizon=attack.horizon, curve_points=1, **options)
    return comparison_table(attack.name, [result]).iloc[0].to_dict()
