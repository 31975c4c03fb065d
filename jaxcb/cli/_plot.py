"""`jaxcb plot`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from .._core.errors import InputError
from .._core.files import writable_files

_FORMATS = (".png", ".pdf", ".svg")


def plot(
    folder: Annotated[Path, typer.Argument(help="The results folder of a sweep.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A .png, .pdf or .svg file, or a folder. [default: FOLDER/Y.png]"),
    ] = None,
    x: Annotated[
        str | None,
        typer.Option(
            "--x",
            help="round, horizon or an axis of the grid. "
            "[default: horizon if there are three or more, and otherwise round]",
        ),
    ] = None,
    environment: Annotated[
        list[str] | None, typer.Option(help="Draw only this environment. It can be repeated.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option("--policy", "-p", help="Draw only this policy. It can be repeated."),
    ] = None,
    horizon: Annotated[
        list[int] | None, typer.Option(help="Draw only this horizon. It can be repeated.")
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Draw the finished cells of an unfinished sweep.")
    ] = False,
    mathtext: Annotated[
        bool, typer.Option("--mathtext", help="Set $...$ in the spec's labels as maths.")
    ] = False,
    y: Annotated[
        str,
        typer.Option(
            "--y", help="regret, simple_regret, chance_of_best, stopping_time or error_rate."
        ),
    ] = "regret",
    log: Annotated[str, typer.Option(help="The logarithmic scales: x, y or xy.")] = "",
) -> None:
    """Draw the regret in a sweep's results folder, without simulating."""
    target = out or folder
    # Path.is_dir would fail on a path that may not be looked at.
    if out is None or not target.suffix or os.path.isdir(target):  # noqa: PTH112
        target /= f"{y}.png"
    if target.suffix.lower() not in _FORMATS:
        raise InputError(f"--out must end in {', '.join(_FORMATS)}, or be a folder, got {out}")
    from ..plots._style import save_figure
    from ..plots._sweep import plot_sweep
    from ..sweeps import load

    results = load(folder, partial=partial)
    figure = plot_sweep(
        results,
        x=x,
        environments=environment,
        policies=policy,
        horizons=horizon,
        mathtext=mathtext,
        y=y,
        log=log,
    )
    save_figure(figure, *writable_files(target.parent, target.name))
    print(f"Wrote {target}")
