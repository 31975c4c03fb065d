"""`jaxcb train`"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.errors import InputError
from .._core.files import writable_files, write_csv
from ._arguments import ShuffleOption, TiesOption, environment_from, refuse_to_overwrite
from ._terminal import exit_after, print_table, printable, progress_bar

_USUAL_ACTIONS, _USUAL_CONTEXTS = 10, 2
_FILES = ("policy.json", "train.csv", "train-history.csv", "train.png")
_WORST = "worst-environment.json"
_FAMILY_INSTANCES = 4096


def train(
    policy: Annotated[
        str, typer.Argument(help="Where to start: name:key=value,..., module:Class or a JSON file.")
    ],
    environment: Annotated[
        str | None,
        typer.Argument(
            help="A name or a JSON file. A random family gives 4,096 instances. Without one, the "
            "environments are those of the space that the options describe."
        ),
    ] = None,
    horizon: Annotated[int, typer.Option(help="Rounds per run.")] = 300,
    harden: Annotated[
        bool, typer.Option("--harden", help="Lower the worst regret in the space, not the mean.")
    ] = False,
    actions: Annotated[
        int | None, typer.Option(help=f"Space: the number of actions. [default: {_USUAL_ACTIONS}]")
    ] = None,
    contexts: Annotated[
        int | None,
        typer.Option(help=f"Space: the number of contexts. [default: {_USUAL_CONTEXTS}]"),
    ] = None,
    max_benign_gap: Annotated[
        float | None, typer.Option(help="Space: the largest benign gap.")
    ] = None,
    min_probability: Annotated[
        float | None, typer.Option(help="Space: a floor on the marginals.")
    ] = None,
    radius: Annotated[
        float | None,
        typer.Option(help="Space: how far each marginal and mean may be from ENVIRONMENT's."),
    ] = None,
    field: Annotated[
        list[str] | None, typer.Option(help="A field to train. Repeat it for more. [default: all]")
    ] = None,
    method: Annotated[str, typer.Option(help="auto, gradient or differences.")] = "auto",
    steps: Annotated[
        int | None, typer.Option(help="Steps in all, or with --harden after each search.")
    ] = None,
    runs: Annotated[int | None, typer.Option(help="Runs in a step.")] = None,
    attacks: Annotated[
        int | None, typer.Option(help="With --harden: how often to train and search. [default: 5]")
    ] = None,
    effort: Annotated[
        float | None, typer.Option(help="With --harden: the effort of a search. [default: 0.25]")
    ] = None,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    ties: TiesOption = "random",
    shuffle_actions: ShuffleOption = False,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("results"),
) -> None:
    """Fit a policy's fields to some environments, or against the adversary.

    Writes policy.json, which the other commands take as a policy's name, train.csv,
    train-history.csv and train.png; --harden adds worst-environment.json. The best so far is saved
    as training goes, and Ctrl-C or SIGTERM ends it early.
    """
    from .. import training
    from ..policies._files import save_policy

    limits = _given(
        actions=actions,
        contexts=contexts,
        max_benign_gap=max_benign_gap,
        min_probability=min_probability,
        radius=radius,
    )
    against = _given(attacks=attacks, effort=effort)
    for name in () if harden else against:
        raise InputError(f"--{name} applies only with --harden")
    source = _environments(environment, limits, harden, horizon, seed)
    paths = writable_files(out, *_FILES, *[_WORST] * harden, companions=[_WORST])
    refuse_to_overwrite(paths, policy, environment)
    options: dict[str, Any] = {"horizon": horizon, "seed": seed, "fields": field, "method": method}
    options |= {"steps": steps, "runs": runs, "ties": ties, "shuffle_actions": shuffle_actions}
    options |= {"checkpoint": lambda best: save_policy(best, paths[0]), **against}
    fit: Any = training.harden if harden else training.train
    try:
        with progress_bar(policy) as progress:
            trained = fit(policy, source, progress=progress, **options)
    except training.TrainingInterrupted as interruption:
        print("Interrupted: keeping the best policy so far.", file=sys.stderr)
        _report(interruption.trained, environment or "space", paths)
        exit_after(interruption)
    except KeyboardInterrupt as stop:
        exit_after(stop)
    _report(trained, environment or "space", paths)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _environments(
    text: str | None, limits: dict[str, Any], needs_space: bool, horizon: int, seed: int
) -> Any:
    from .._core import names
    from ..adversary import Space
    from ..environments._naming import MAKERS, options_of

    if text is None:
        if "radius" in limits:
            raise InputError("--radius needs an ENVIRONMENT to stay near")
        return Space(**_given(actions=_USUAL_ACTIONS, contexts=_USUAL_CONTEXTS) | limits)
    if "radius" in limits:
        return Space(near=environment_from(text, horizon), **limits)
    for name in [*limits, *["harden"] * needs_space]:
        raise InputError(
            f"--{name.replace('_', '-')} needs a space: leave out {text}, or add --radius to stay "
            "near it"
        )
    family = {}
    if (name := text.partition(":")[0]) in MAKERS and "instances" in options_of(name):
        usual = {"instances": _FAMILY_INSTANCES, "seed": seed}
        family = {key: value for key, value in usual.items() if key not in names.parse(text)[1]}
    return environment_from(text, horizon, **family)


def _report(trained: Any, source: str, paths: list[Path]) -> None:
    import pandas as pd

    from .._tables import summary_row
    from ..environments._files import save_environment
    from ..plots._style import save_figure
    from ..plots._training import plot_training

    _, summary, history, picture, *worst = paths
    for path in worst:
        save_environment(trained.environments, path)
    write_csv(trained.history, history)
    stages = [
        ("before", trained.initial_result, trained.initial_regret),
        ("after", trained.result, (trained.regret, trained.standard_error)),
    ]
    rows = [
        summary_row(source, result.horizon, result.policies.item(), result.regret.reshape(1, -1))
        | {"standard_error": error, "training": stage}
        for stage, result, (_, error) in stages
    ]
    write_csv(pd.DataFrame(rows), summary)
    shown = ["training", "policy", "mean_regret", "standard_error"]
    print_table([key.replace("_", " ") for key in shown], [[row[k] for k in shown] for row in rows])
    count = trained.result.instances.size
    if worst:
        where = "the worst environment found for each"
    elif trained.held_out:
        where = f"{count:,} environment{'s' * (count > 1)} that training never saw"
    else:
        where = f"the environment{'s' * (count > 1)} that it was trained on"
    print(
        f"From {trained.result.regret.size:,} fresh runs on {where}, after {trained.steps:,} "
        f"steps by {trained.method}."
    )
    save_figure(plot_training(trained), picture)
    print(printable(f"Wrote {', '.join(map(str, paths[:-1]))} and {paths[-1]}"))
