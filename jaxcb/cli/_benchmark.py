"""`jaxcb benchmark`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from .._core.files import atomic_write, writable_files, write_csv
from ._arguments import BackendOption, refuse_to_overwrite
from ._terminal import LateProgress, print_table, printable, progress_bar


def benchmark(
    policy: Annotated[
        str, typer.Argument(help="name:key=value,..., your own module:Class, or a policy's file.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("results"),
    problem: Annotated[
        list[str] | None, typer.Option(help="Play only this problem. It can be repeated.")
    ] = None,
    backend: BackendOption = "auto",
) -> None:
    """Rank a policy among the built-ins; write benchmark.csv, .tex and .html. It resumes."""
    from ..benchmark import run
    from ..policies._naming import as_policy

    given = as_policy(policy)
    table, latex, page = writable_files(out, "benchmark.csv", "benchmark.tex", "benchmark.html")
    refuse_to_overwrite([table, latex, page], policy)
    try:
        with LateProgress(progress_bar("Benchmark")) as progress:
            card = run(given, out, problems=problem or None, backend=backend, progress=progress)
    except KeyboardInterrupt:
        print(f"Interrupted. The same command goes on from what {out} holds.", file=sys.stderr)
        raise
    summary = card.summary()
    write_csv(summary, table)
    for path, text in [(latex, card.to_latex()), (page, card.to_html())]:
        with atomic_write(path) as file:
            file.write(text.encode())
    print_table(
        ["problem", "mean regret", "s.e.", "rank", "best built-in", "its regret"],
        (
            [
                x.problem,
                x.mean_regret,
                x.standard_error,
                f"{x.rank} of {x.of}",
                x.best_rival,
                x.best_rival_regret,
            ]
            for x in summary[summary.skipped.isna()].itertuples()
        ),
    )
    for name, reason in card.skipped.items():
        print(f"{name} does not apply: {printable(reason)}")
    for league in card.leagues:
        ranking = card.ranking(league).set_index("policy")
        rank, score = ranking["rank"][card.policy], ranking.score[card.policy]
        print(f"{league}: rank {rank} of {len(ranking)}, with a score of {score:.2f}")
    print(f"Wrote {table}, {latex} and {page}")
