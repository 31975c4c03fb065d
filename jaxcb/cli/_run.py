"""`jaxcb run`"""

import re
from pathlib import Path
from typing import Annotated

import typer

from .._core.errors import InputError
from .._core.files import writable_files, write_csv
from ._arguments import (
    BackendOption,
    ShuffleOption,
    TiesOption,
    environment_from,
    refuse_to_overwrite,
)
from ._stopping import print_stopping
from ._terminal import print_table, progress_bar

_DEFAULT_POLICIES = ["ucb", "c-ucb", "hac-ucb:trust_marginals=true"]
# Where there is no table of marginals, those of these that can play.
_DEFAULTS_WITH_NO_TABLE = ["ucb", "linsem-ts", "shrinking-subset-ucb"]


def run(
    environment: Annotated[
        str,
        typer.Argument(
            help="A name, such as paper-worst-case:actions=10, your own module:Class or "
            "module:function, or a JSON file."
        ),
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            "-p",
            help="name:key=value,... or module:Class. Repeat it to compare several. "
            f"[default: {', '.join(_DEFAULT_POLICIES)}; with no table of marginals, those that "
            f"fit of {', '.join(_DEFAULTS_WITH_NO_TABLE)}]",
        ),
    ] = None,
    horizon: Annotated[int, typer.Option(help="Rounds per run.")] = 5000,
    runs: Annotated[int, typer.Option(help="Runs per policy and instance.")] = 300,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    ties: TiesOption = "random",
    shuffle_actions: ShuffleOption = False,
    marginal_error: Annotated[
        float | None, typer.Option(help="Tell the learner marginals this far off, in L1.")
    ] = None,
    batch_size: Annotated[int, typer.Option(help="Rounds between updates of the policy.")] = 1,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("results"),
    backend: BackendOption = "auto",
    optimum: Annotated[
        float | None, typer.Option(help="The mean that regret is taken against, if not the best.")
    ] = None,
) -> None:
    """Compare policies on one environment; write run.csv and run.png."""
    from .._core.jobs import Jobs, cores
    from .._core.no_table import has_table, require_table
    from .._core.run_spec import checked_ties
    from .._engine import RunSpec, compiled, execute, make_plan
    from .._tables import comparison_table
    from ..environments._random import perturb_marginals
    from ..plots import plot_regret, plot_simple_regret
    from ..plots._style import new_figure, save_figure

    env = environment_from(environment, horizon)
    told = None
    if marginal_error is not None:
        require_table("--marginal-error", env)
        told = perturb_marginals(env.marginals, marginal_error, seed=seed)
    spec = RunSpec(horizon, checked_ties("ties", ties), shuffle_actions, told, batch_size, optimum)
    is_trying = not (policy or has_table(env))
    plans, refusals = {}, []
    for name in _DEFAULTS_WITH_NO_TABLE if is_trying else policy or _DEFAULT_POLICIES:
        try:
            plans[name] = make_plan(name, env, spec, runs=runs, seed=seed, backend=backend)
        except InputError as error:
            if not is_trying:
                raise
            refusals.append(error)
    if not plans:
        raise InputError(f"no default policy can run, so give --policy or mend this: {refusals[0]}")
    table, picture = writable_files(out, "run.csv", "run.png")
    refuse_to_overwrite([table, picture], environment, *plans)

    results = []
    with Jobs(cores(), lingers=False) as jobs:
        ready = jobs.in_order(compiled, plans.values())
        for name in plans:
            with progress_bar(name) as progress:
                results.append(execute(next(ready), progress))
    frame = comparison_table(environment, results)
    shown = ["policy", "mean_regret", "standard_error", "q05", "median", "q95", "simple_regret"]
    shown += ["simple_regret_error", "chance_of_best", "chance_of_best_error"]
    titles = [re.sub(r".*(regret|best)_error", "s.e.", name).replace("_", " ") for name in shown]
    print_table(titles, frame[shown].to_numpy().tolist())
    print_stopping(frame, ["policy"])
    write_csv(frame, table)
    measures = ["stopping_time", "error_rate"] if "stopping_time" in frame else []
    figure, (axes, *others) = new_figure(1 + len(measures))
    for measure, other in zip(measures, others, strict=True):
        plot_simple_regret(results, y=measure, ax=other)
    plot_regret(results, ax=axes).set_title(environment, parse_math=False)
    save_figure(figure, picture)
    print(f"Wrote {table} and {picture}")
