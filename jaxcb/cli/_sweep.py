"""`jaxcb sweep`"""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ._arguments import BACKENDS
from ._stopping import print_stopping
from ._terminal import LateProgress, print_table, progress_bar

_MOST_ROWS_SHOWN = 40
_SECONDS_TO_FIRST_LINE = 2.0
_MOST_SECONDS_BETWEEN_LINES = 60.0


def sweep(
    spec: Annotated[Path, typer.Argument(help="A TOML file that describes the grid.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The results folder. [default: results, or none with --dry-run]"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the spec, print its size, and stop.")
    ] = False,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Play one of N shares. The plain command merges them."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Play the runs on this Dask cluster.")
    ] = None,
    block_size: Annotated[
        int | None, typer.Option(help="Runs that a device plays at once. [default: chosen for it]")
    ] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{BACKENDS} [default: the spec's, or auto]")
    ] = None,
) -> None:
    """Run a grid of experiments and write summary.csv. The same command again resumes."""
    from .. import sweeps
    from .._core.memory import readable_size

    options: dict[str, Any] = {"shard": shard, "block_size": block_size, "backend": backend}
    if dry_run:
        size = sweeps.dry_run(spec, out, **options)
        print(f"Grid: {size.cells:,} cells, {size.runs:,} runs, {size.rounds:,} rounds")
        print(f"Left to play: {size.rounds_left:,} rounds")
        print(f"Memory needed: about {readable_size(size.memory_bytes)}")
        print(f"Disk needed: about {readable_size(size.disk_bytes)}")
        return
    out = out or Path("results")
    # A batch job's log gets lines in place of a bar.
    display = progress_bar("Sweep") if sys.stderr.isatty() else _progress_lines()
    try:
        with LateProgress(display) as progress:
            results = sweeps.run(spec, out, scheduler=scheduler, progress=progress, **options)
    except KeyboardInterrupt:
        print(f"Interrupted. The same command goes on from what {out} holds.", file=sys.stderr)
        raise
    played = f"Played {progress.total:,} rounds"
    if shard is not None:
        print(f"{played} of shard {shard}. When all have ended, merge them by leaving out --shard")
        return
    summary = results.summary()
    settings = [name for name, axis in results.axes.items() if axis["of"] == "setting"]
    cell = ["environment", "horizon", "policy", *settings]
    if is_short := len(summary) <= _MOST_ROWS_SHOWN:
        shown = [*cell, "mean_regret", "standard_error"]
        print_table([name.replace("_", " ") for name in shown], summary[shown].to_numpy().tolist())
    print_stopping(summary, cell, with_rows=is_short)
    print(f"{played}. Wrote {out / 'summary.csv'}")


@contextlib.contextmanager
def _progress_lines() -> Iterator[Callable[[int, int], None]]:
    began = time.monotonic()
    # The rate is taken from the first rounds on, which leaves out compiling and restored rounds.
    since: tuple[float, int] | None = None
    due = began + _SECONDS_TO_FIRST_LINE
    shown = None

    def show(done: int, total: int) -> None:
        nonlocal since, due, shown
        if (done, total) == shown:
            return
        now = time.monotonic()
        since = since or ((now, done) if done else None)
        if since is None or (done < total and (done == since[1] or now < max(due, since[0] + 1))):
            return
        left = (total - done) * (now - since[0]) / max(done - since[1], 1)
        times = f"{_clock(now - began)} elapsed, about {_clock(left)} left"
        print(f"Sweep: {100 * done // total}% of {total:,} rounds, {times}", file=sys.stderr)
        shown = done, total
        due = now + min(now - began, _MOST_SECONDS_BETWEEN_LINES)

    yield show


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e12))))
