"""`jaxcb search`"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.errors import InputError
from .._core.files import writable_files, write_csv
from ._arguments import (
    BackendOption,
    ShuffleOption,
    TiesOption,
    environment_from,
    is_file,
    refuse_to_overwrite,
)
from ._sources import Question, split_items, with_network_question
from ._stopping import print_stopping
from ._terminal import exit_after, print_table, printable, progress_bar

_USUAL_ACTIONS, _USUAL_CONTEXTS = 10, 3
_FILES = ("environment.json", "search.csv", "history.csv", "search.png")
_NETWORK_FILE = "network.bif"


@with_network_question
def search(
    policy: Annotated[
        str, typer.Argument(help="The policy to defeat: name:key=value,... or module:Class.")
    ],
    question: Question,
    network: Annotated[
        str | None,
        typer.Option(help="Search this network's probabilities: a BIF or XMLBIF file, or a name."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODES", help="Network: the nodes whose tables may change. [default: all]"
        ),
    ] = None,
    horizon: Annotated[int, typer.Option(help="Rounds per run.")] = 2000,
    actions: Annotated[
        int | None, typer.Option(help=f"The number of actions. [default: {_USUAL_ACTIONS}]")
    ] = None,
    contexts: Annotated[
        int | None, typer.Option(help=f"The number of contexts. [default: {_USUAL_CONTEXTS}]")
    ] = None,
    max_benign_gap: Annotated[
        float | None, typer.Option(help="The largest benign gap; 0 for benign environments only.")
    ] = None,
    marginals: Annotated[
        str | None,
        typer.Option(help="Hold the marginals at an environment's, or at a JSON file's rows."),
    ] = None,
    min_probability: Annotated[
        float, typer.Option(help="A floor on the marginals, or on --network's probabilities.")
    ] = 0.0,
    mean_range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The range of the means."),
    ] = None,
    near: Annotated[
        str | None, typer.Option(help="Stay near this environment: a name or a JSON file.")
    ] = None,
    radius: Annotated[
        float | None, typer.Option(help="How far each number may be from --near's or --network's.")
    ] = None,
    max_marginal_error: Annotated[
        float, typer.Option(help="Also search the told marginals, up to this far off in L1.")
    ] = 0.0,
    rewards: Annotated[
        str | None, typer.Option("--reward-law", help="Such as beta:concentration=4.")
    ] = None,
    objective: Annotated[
        str, typer.Option(help="What to maximise: regret, simple-regret, error or stopping-time.")
    ] = "regret",
    baseline: Annotated[
        str | None, typer.Option(help="Maximise the objective minus this policy's.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="auto, portfolio, gradient, kinds, growth, evolution or random.")
    ] = "auto",
    effort: Annotated[
        float | None, typer.Option(help="Multiplies the budget. [default: 1]")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(help="Gradient steps, or generations. [default: 400, or 200]")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="End the iterations after this long.")
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(help="Restarts, or the size of a generation.")
    ] = None,
    trial_runs: Annotated[
        int | None, typer.Option(help="Exact runs that score a candidate.")
    ] = None,
    runs: Annotated[
        int | None,
        typer.Option(help="Fresh runs that measure the winner. [default: 1000, or fewer if huge]"),
    ] = None,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    ties: TiesOption = "random",
    shuffle_actions: ShuffleOption = False,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("results"),
    backend: BackendOption = "auto",
) -> None:
    """Find a policy's worst environment, and explain it.

    Writes environment.json, search.csv, history.csv and search.png, and with --network the
    winner's network.bif. The best so far is saved as the search goes, and Ctrl-C or SIGTERM ends
    it early.
    """
    from .. import adversary
    from .._core.run_spec import checked_ties

    tables: dict[str, Any] = {"actions": actions, "contexts": contexts, "marginals": marginals}
    tables |= {"mean_range": mean_range, "max_benign_gap": max_benign_gap, "rewards": rewards}
    tables |= {"near": near, "max_marginal_error": max_marginal_error or None}
    tables = {name: value for name, value in tables.items() if value is not None}
    limits = {"min_probability": min_probability, "radius": radius}
    if network is None:
        _refuse({"vary": vary, **vars(question)}, "needs --network")
        space = _table_space(tables, limits, horizon)
    else:
        _refuse(dict.fromkeys(tables, True), "does not apply to --network")
        space = _network_space(network, question, vary, limits)
    paths = writable_files(
        out, *_FILES, *[_NETWORK_FILE] * (network is not None), companions=[_NETWORK_FILE]
    )
    refuse_to_overwrite(paths, marginals, near, network)
    try:
        with progress_bar(policy) as progress:
            found = adversary.search(
                policy,
                space,
                horizon=horizon,
                seed=seed,
                baseline=baseline,
                objective=objective,
                method=method,
                iterations=iterations,
                seconds=seconds,
                candidates=candidates,
                trial_runs=trial_runs,
                progress=progress,
                effort=effort,
                backend=backend,
                checkpoint=lambda best: _save(*best, paths[0], paths[len(_FILES) :]),
                ties=checked_ties("ties", ties),
                shuffle_actions=shuffle_actions,
                runs=runs,
            )
    except adversary.SearchInterrupted as interruption:
        print("Interrupted: keeping the best environment so far.", file=sys.stderr)
        _report(interruption.found, *paths)
        exit_after(interruption)
    except KeyboardInterrupt as stop:
        exit_after(stop)
    _report(found, *paths)


def _refuse(options: dict[str, Any], complaint: str) -> None:
    for name in filter(options.get, options):
        flag = "reward-law" if name == "rewards" else name.replace("_", "-")
        raise InputError(f"--{flag} {complaint}")


def _table_space(tables: dict[str, Any], limits: dict[str, Any], horizon: int) -> Any:
    from ..adversary import Space

    if not tables.keys() & {"marginals", "near"}:
        tables = {"actions": _USUAL_ACTIONS, "contexts": _USUAL_CONTEXTS} | tables
    for name, read in (("marginals", _marginals_from), ("near", environment_from)):
        if name in tables:
            tables[name] = read(tables[name], horizon)
    return Space(**tables, **limits)


def _network_space(
    source: str, question: Question, vary: list[str] | None, limits: dict[str, Any]
) -> Any:
    import numpy as np

    from ..adversary import Space
    from ..causal._writing import format_bif
    from ..diagnosis._subject import is_problem_name, subject_of

    keywords = question.keywords()
    if "intervene" not in keywords and not is_problem_name(source):
        raise InputError("--network needs --intervene or --do, with --context and --reward")
    subject = subject_of(source, keywords, 0)
    assert subject.network is not None
    if not np.isfinite(subject.environment.reward_range).all():
        raise InputError(f"{source} adds Gaussian noise to its rewards, which no network holds")
    # A name that BIF cannot hold is to fail before the work.
    format_bif(subject.network)
    return Space.from_network(
        subject.network,
        **subject.question,
        reward_range=keywords.get("reward_range"),
        vary=vary and [node for text in vary for node in split_items(text)],
        **limits,
    )


def _marginals_from(text: str, horizon: int) -> Any:
    from .._core import checks
    from .._core.documents import read_json
    from .._core.no_table import require_table

    if is_file(text) and not isinstance(table := read_json(text), dict):
        try:
            return checks.marginals("marginals", table)
        except InputError as error:
            raise InputError(f"{text}: {error}") from None
    require_table("--marginals", env := environment_from(text, horizon))
    return env.marginals


def _save(env: Any, parameters: Any, environment: Path, network: list[Path]) -> None:
    from ..causal import write_network
    from ..environments._files import save_environment

    save_environment(env, environment)
    for path in network:
        write_network(parameters, path)


def _report(
    found: Any, environment: Path, summary: Path, history: Path, picture: Path, *network: Path
) -> None:
    from .._core.no_table import has_table
    from .._engine import estimate
    from .._tables import comparison_table
    from ..adversary._objective import scores_of
    from ..environments._tabular import benign_gap
    from ..plots._measures import MEASURE_OF, MEASURES
    from ..plots._search import plot_search
    from ..plots._style import save_figure

    write_csv(found.history, history)
    results = [each for each in (found.result, found.baseline_result) if each is not None]
    write_csv(table := comparison_table(environment.name, results), summary)

    scores: list[tuple[Any, ...]] = [
        (result.policies.item(), *estimate(scores_of(found.objective, result, None)))
        for result in results
    ]
    if found.excess is not None:
        scores.append(("difference", *found.excess))
    measure = MEASURES[MEASURE_OF[found.objective]].title.lower()
    header = ["policy", measure, "standard error"]
    rows: list[list[Any]] = [[name, float(mean), float(error)] for name, mean, error in scores]
    if found.objective == "regret":
        header.append("per round")
        rows = [[*row, row[1] / found.result.horizon] for row in rows]
    elif found.objective == "stopping-time" and not all(x.stopped.all() for x in results):
        header[1] = "mean rounds played"
        measure += ", with a capped run counted as the horizon"
    print_table(header, rows)
    print_stopping(table, ["policy"])
    against = "" if found.excess is None else ", less the baseline's"
    print(f"The search maximised the {measure}{against}.")
    env = found.environment
    gap = f" Benign gap: {benign_gap(env):.3g}." if has_table(env) else ""
    print(
        f"From {len(found.result.runs):,} fresh runs, after "
        f"{found.iterations:,} iterations. The winner came from the method {found.method}.{gap}"
    )
    for note in found.notes:
        print(f"Note: {note}.")
    if found.smoothed_objective is not None:
        print(f"Smoothed objective (not a measurement): {found.smoothed_objective:.4g}")
    save_figure(plot_search(found), picture)
    written = ", ".join(map(str, (*network, environment, summary, history)))
    print(printable(f"Wrote {written} and {picture}"))
