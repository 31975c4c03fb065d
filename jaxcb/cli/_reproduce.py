"""`jaxcb reproduce`"""

import functools
import importlib
from pathlib import Path
from typing import Annotated

import typer

from .._core.files import writable_files, write_csv
from ._arguments import BackendOption
from ._terminal import progress_bar


def reproduce(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("results"),
    runs: Annotated[int, typer.Option(help="Runs per point.")] = 300,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    backend: BackendOption = "auto",
) -> None:
    """Reproduce the paper's Figure 2, as figure2.png and figure2.csv."""
    picture, table = writable_files(out, "figure2.png", "figure2.csv")
    from .._paper import figure2_table

    with progress_bar("Figure 2") as progress:
        load_plots = functools.partial(importlib.import_module, "jaxcb.plots._figure2")
        columns = figure2_table(
            runs=runs, seed=seed, backend=backend, progress=progress, meanwhile=load_plots
        )
    write_csv(columns, table)
    from ..plots._figure2 import draw_figure2
    from ..plots._style import save_figure

    save_figure(draw_figure2(columns), picture)
    print(f"Wrote {picture} and {table}")
