"""Running a sweep: check everything, find what is missing, play it and sum it up."""

import contextlib
import dataclasses
import functools
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.choice import checked_name
from .._backends.sharing import share_devices
from .._core import checks
from .._core.errors import InputError, without_guarantee_warnings
from .._core.files import PathLike
from .._core.memory import readable_size, require_memory
from .._core.run_spec import Ties
from .._engine.layout import Layout
from ._aside import announce, planned_moves
from ._batches import Batch, Batcher
from ._cluster import Cluster, connected
from ._folder import Unfinished, agreeing_manifest, open_folder, stored_spans
from ._grid import Grid, make_grid
from ._identity import claims_of, identify, recognise
from ._manifest import Manifest, readable_manifest, results_folder
from ._pieces import Store
from ._replay import differing_cells
from ._results import BYTES_TO_SUMMARISE_A_RUN, Results
from ._schedule import Destination, Schedule, Sizes, Threads
from ._spans import Shard, Span, missing
from ._spec import MOST_RUNS, SpecLike, at, origin, read_spec
from ._user_code import importing_from

# Python, JAX, pandas and the compiler at work.
_BASE_BYTES = 600 * 10**6
_BYTES_PER_CELL = 4000
# A piece is held as arrays and then as a file, which grows by doubling.
_COPIES_OF_A_RESULT = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Size:
    """How large a sweep is.

    Attributes:
        cells: The rows of its summary.
        runs: The runs of all cells and instances.
        rounds: The rounds of all runs.
        rounds_left: Those of runs that are not yet stored, and are this shard's if one is given.
        memory_bytes: An estimate of the most memory that it will use.
        disk_bytes: An estimate of the space that the runs left will take.
    """

    cells: int
    runs: int
    rounds: int
    rounds_left: int
    memory_bytes: int
    disk_bytes: int


def run(
    spec: SpecLike,
    out: PathLike,
    *,
    shard: str | tuple[int, int] | None = None,
    scheduler: Any = None,
    block_size: int | None = None,
    devices: Sequence[Any] | None = None,
    backend: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Play what `out` lacks of a grid of experiments, and write `summary.csv` there.

    The whole spec is checked first. Work is stored as it goes, so after any interruption the same
    call finishes with the numbers of an unbroken one. Each cell's runs are those that `simulate`
    gives for the same policy, environment, horizon and seed.

    Args:
        spec: The path of a TOML or JSON file, or a mapping with the same keys. In a mapping a
            `name` may also be a policy or an environment itself.
        out: The results folder. It may hold an earlier sweep that this one extends.
        shard: `"I/N"` or `(I, N)`: play only the I-th of N shares, and write no summary. I may
            count from 0 or from 1.
        scheduler: The address of a Dask scheduler, or a cluster or client, to play the runs on.
        block_size: The runs that a device plays at once. It changes speed and memory only.
        devices: The JAX devices to use. By default all local ones.
        backend: What plays the runs, as in `simulate`, in place of the spec's `backend`.
        progress: Called now and then with the rounds done and the rounds that this call must do.

    Returns:
        The results. Those of a shard have only the cells that were complete when it ended.

    Example:
        ```python
        spec = {"runs": 64, "horizons": [200, 500], "environments": "asia", "policies": "ucb"}
        print(jaxcb.sweeps.run(spec, "results").summary())
        ```
    """
    if scheduler is not None and devices is not None:
        raise InputError("devices cannot be given with a scheduler: each worker uses all its own")
    with contextlib.ExitStack() as contexts:
        checked = checked_sweep(
            spec, out, shard, block_size, devices, backend, scheduler is not None
        )
        sweep = contexts.enter_context(checked)
        path = results_folder(out)
        client = None if scheduler is None else contexts.enter_context(connected(scheduler))
        sweep.require_space(path, client)
        describe = functools.partial(sweep.describe, path, client)
        folder = contexts.enter_context(open_folder(out, describe, sweep.shard))
        resumed = sweep.resumable(folder.unfinished(), folder.store)
        batches = sweep.left(folder.store, [batch for batch, _ in resumed])
        schedule = Schedule(sweep.grid, sweep.batcher, sweep.sizes, batches, resumed)
        sweep.play(schedule, folder, client, progress)
        folder.clear_checkpoints()
        results = Results(folder.path, folder.manifest, folder.store, partial=shard is not None)
        if shard is None:
            folder.save_summary(results.summary())
        return results


def dry_run(
    spec: SpecLike,
    out: PathLike | None = None,
    *,
    shard: str | tuple[int, int] | None = None,
    block_size: int | None = None,
    devices: Sequence[Any] | None = None,
    backend: str | None = None,
) -> Size:
    """Check a sweep as `run` would, and give its size. Nothing is written to `out`.

    Nothing is compiled or played either, unless stored runs of users' code have to be replayed.
    """
    with checked_sweep(spec, out, shard, block_size, devices, backend) as sweep:
        store = None
        if out is not None:
            path = results_folder(out)
            manifest = sweep.describe(path, None)
            agreeing_manifest(path, manifest, store := Store(path))
            for move in planned_moves(manifest):
                announce(move, "would be moved aside, and played again")
        left, cells = sweep.left(store), sweep.grid.cells
        return Size(
            cells=len(cells),
            runs=sum(cell.instances * cell.runs for cell in cells),
            rounds=sum(cell.instances * cell.runs * cell.horizon for cell in cells),
            rounds_left=sum(batch.rounds for batch in left),
            memory_bytes=sweep.memory_bytes,
            disk_bytes=sweep.disk_bytes(left),
        )


@contextlib.contextmanager
def checked_sweep(
    spec: SpecLike,
    out: PathLike | None,
    shard: Any,
    block_size: int | None,
    devices: Sequence[Any] | None,
    backend: str | None,
    on_a_cluster: bool = False,
) -> Iterator["Sweep"]:
    share = None if shard is None else Shard.parse(shard)
    if share is not None or on_a_cluster:
        share_devices()
    if block_size is not None:
        block_size = checks.whole_number("block_size", block_size, most=MOST_RUNS)
    read = read_spec(spec)
    if backend is not None:
        read = dataclasses.replace(read, backend=checked_name("backend", backend))
    rules, stored = _rules_for_ties(None if out is None else results_folder(out))
    with importing_from(read.folder):
        with at(origin(spec)):
            for ties in rules:
                grid = make_grid(read, ties)
                # A cluster's workers may have cards where this machine has none.
                batcher = Batcher(grid, devices, "auto" if on_a_cluster else read.backend)
                machine = identify(grid, batcher)
                if stored <= {cell.id for cell in grid.cells}:
                    break
        yield Sweep(grid, batcher, Sizes(batcher, block_size), share, machine)


def _rules_for_ties(folder: Path | None) -> tuple[list[Ties], set[str]]:
    """The rules that a folder may have begun with, and the ids that tell which, if it is unsaid."""
    if folder is None:
        return ["random"], set()
    if manifest := readable_manifest(folder):
        return [manifest["ties"]], set()
    return ["random", "first"], set(stored_spans(folder, Store(folder)))


class Sweep:
    """A checked sweep that fits in memory."""

    def __init__(
        self,
        grid: Grid,
        batcher: Batcher,
        sizes: Sizes,
        shard: Shard | None,
        machine: dict[str, Any],
    ) -> None:
        self.grid, self.batcher, self.sizes, self.shard = grid, batcher, sizes, shard
        wholes = [Span.whole(cell.instances, cell.runs) for cell in grid.cells]
        shares = [[whole] for whole in wholes] if shard is None else shard.share(wholes)
        self._wanted = dict(zip(grid.cells, shares, strict=True))
        self.machine = machine
        self._described: tuple[list[Any], Manifest] | None = None
        self._everything = self.left(None)
        playing = max(map(self._playing_bytes, self._everything), default=0)
        largest = max(whole.size for whole in wholes)
        summing = BYTES_TO_SUMMARISE_A_RUN * largest
        self.memory_bytes = _BASE_BYTES + _BYTES_PER_CELL * len(wholes) + playing + summing
        if summing > playing:
            what, advice = f"a cell of {largest:,} runs", "ask for fewer runs or instances"
        else:
            what, advice = "this sweep", "ask for a smaller block size or fewer curve_points"
        require_memory(self.memory_bytes, what, advice)

    def describe(self, folder: Path, client: Any) -> Manifest:
        """The folder's next manifest, with the cells' ids settled for what it now holds."""
        old = readable_manifest(folder)
        if self._described is None or self._described[0] != claims_of(old):
            play = functools.partial(self.play, client=client, progress=None)
            differing = functools.partial(
                differing_cells, self.grid, self.batcher, self.sizes, play
            )
            manifest = recognise(self.grid, self.batcher, self.machine, folder, old, differing)
            self._described = claims_of(old), manifest
        return self._described[1]

    def play(
        self,
        schedule: Schedule,
        destination: Destination,
        client: Any,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        if client is None:
            workers: Threads | Cluster = Threads(destination, self.batcher.backend)
        else:
            workers = Cluster(client, self.memory_bytes)
        # The check has given its warnings once already.
        with workers, without_guarantee_warnings():
            schedule.play(workers, destination, progress or (lambda done, total: None))

    def _playing_bytes(self, batch: Batch) -> int:
        """What two of the batch's largest pieces hold, since two play at once."""
        width = self.sizes.width(batch)
        runs = min(batch.size, math.ceil(1.25 * self.sizes.most(batch, width)))
        playing = self.batcher.footprint(batch).playing
        layout = Layout.of(1, runs, width, playing, self.batcher.backend)
        blocks = 2 * min(layout.waves, self.sizes.threads) * layout.slots * width * playing
        result, tables = self.sizes.bytes_per_run(batch)
        held = self.batcher.backend.bytes_on_host(blocks, 0)
        return held + 2 * runs * (_COPIES_OF_A_RESULT * result + tables)

    def left(self, store: Store | None, under_way: Sequence[Batch] = ()) -> list[Batch]:
        """The runs to play that are neither stored nor `under_way`."""
        taken = {cell: store.spans(cell.id) if store else [] for cell in self._wanted}
        for batch in under_way:
            for cell in batch.cells.flat:
                taken[cell].append(batch.span)
        batches = self.batcher.batches(
            (cell, span)
            for cell, spans in self._wanted.items()
            for span in missing(spans, taken[cell])
        )
        return self.batcher.sharing_launches(batches)

    def resumable(self, pieces: list[Unfinished], store: Store) -> list[tuple[Batch, int]]:
        """The pieces with checkpoints that are still needed, each with its blocks' width."""
        cells = {cell.id: cell for cell in self.grid.cells}
        found = []
        for path, contents, width in pieces:
            ids = [cell for cell, _ in contents.places()]
            if any(cell in cells and cells[cell].has_callbacks for cell in ids):
                # Only playing them again could show which Python these runs began with.
                shutil.rmtree(path)
                continue
            is_needed = any(missing([contents.span], store.spans(cell)) for cell in ids)
            if is_needed and all(cell in cells for cell in ids):
                table = np.array([[cells[cell] for cell in row] for row in contents.cells])
                batch = Batch(table, contents.span)
                # A block size given since may be the cure for a lack of memory, so it prevails.
                if self.sizes.block_size in (None, width):
                    found.append((batch, width))
        return found

    def disk_bytes(self, batches: list[Batch]) -> int:
        return sum(batch.size * self.batcher.footprint(batch).stored for batch in batches)

    def require_space(self, out: Path, client: Any) -> None:
        existing = next(each for each in [out.absolute(), *out.absolute().parents] if each.exists())
        usage = shutil.disk_usage(existing)
        # Some network file systems report no size at all.
        if not usage.total or self.disk_bytes(self._everything) <= usage.free:
            return
        self.describe(out, client)
        if (needed := self.disk_bytes(self.left(Store(out)))) > usage.free:
            raise InputError(
                f"the runs would need {readable_size(needed)} in {out}, and its disk has "
                f"{readable_size(usage.free)} free: make room, or ask for fewer runs or "
                "curve_points"
            )
