"""`jaxcb diagnose`"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from .._core.documents import write_text
from .._core.files import writable_files
from ._arguments import refuse_to_overwrite
from ._sources import Question, Source, resolve, with_question
from ._terminal import LateProgress, printable, progress_bar


@with_question
def diagnose(
    source: Source,
    question: Question,
    horizon: Annotated[int, typer.Option(help="Rounds in the planned experiment.")] = 10_000,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            "-p",
            help="name:key=value,... or module:Class, in place of the usual policies. Repeat it.",
        ),
    ] = None,
    runs: Annotated[int, typer.Option(help="Runs per policy.")] = 512,
    replicates: Annotated[int, typer.Option(help="Log: bootstrap replicates.")] = 80,
    batch_size: Annotated[int, typer.Option(help="Rounds between updates of the policy.")] = 1,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    control: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Log: compare the other actions with this.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")] = False,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("results"),
) -> None:
    """Say whether a context can be trusted and at what cost; write diagnosis.txt, .json, .png.

    For a log, also say which action is best, and write the table of results to diagnosis.csv.
    """
    from .. import diagnosis
    from ..plots._diagnosis import plot_diagnosis
    from ..plots._style import save_figure

    keywords = question.keywords()
    problem = resolve(source, keywords, horizon)
    kinds = ["txt", "json", "png", "csv"] if "action" in keywords else ["txt", "json", "png"]
    paths = writable_files(out, *(f"diagnosis.{kind}" for kind in kinds))
    refuse_to_overwrite(paths, source)
    with LateProgress(progress_bar("Simulating")) as progress:
        found = diagnosis.diagnose(
            problem,
            horizon=horizon,
            policies=policy,
            runs=runs,
            replicates=replicates,
            batch_size=batch_size,
            seed=seed,
            progress=progress,
            control=control,
            **keywords,
        )
    text = "\n".join(map(printable, str(found).split("\n")))
    data = json.dumps(found.to_dict(), indent=2, allow_nan=False)
    print(data if as_json else text)
    for path, content in zip(paths, (text, data), strict=False):
        write_text(f"{content}\n", path)
    if found.evidence is not None:
        write_text(found.summary().to_csv(index=False, lineterminator="\n"), paths[3])
    save_figure(plot_diagnosis(found), paths[2])
    written = printable(f"Wrote {', '.join(map(str, paths[:-1]))} and {paths[-1]}")
    print(f"\n{written}", file=sys.stderr if as_json else sys.stdout)
