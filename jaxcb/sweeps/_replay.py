"""Playing some stored runs again, to see whether users' code still gives them."""

import functools
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.errors import InputError
from ._batches import Batcher
from ._grid import Cell, Grid
from ._pieces import DIAGNOSTIC, Contents, Store, open_archive, read_arrays
from ._schedule import Destination, Schedule, Sizes
from ._spans import Span, missing

# For each cell. An edit that changes one run in ten gets past this many once in 850 times.
_FEWEST_RUNS = 64
# A few seconds' worth for all cells together, so a small sweep is replayed whole.
_ROUNDS = 2**27
_PIECES_SAMPLED = 4
# One other action moves a curve by a whole gap, so only rounding is allowed for.
_RUN_TOLERANCE, _DIAGNOSTIC_TOLERANCE = 1e-5, 1e-3


def differing_cells(
    grid: Grid,
    batcher: Batcher,
    sizes: Sizes,
    play: Callable[[Schedule, Destination], None],
    cells: list[Cell],
    store: Store,
) -> list[Cell]:
    """Those of `cells` with a run that now has another curve, recommendation or diagnostic."""
    if not cells:
        return []
    runs = max(_FEWEST_RUNS, _ROUNDS // sum(cell.horizon for cell in cells))
    samples = {cell: _sample(store.spans(cell.id), runs) for cell in cells}
    comparison = _Comparison(store)

    def replay(spans: dict[Cell, list[Span]]) -> list[Cell]:
        if work := [(cell, span) for cell in spans for span in spans[cell]]:
            batches = batcher.sharing_launches(batcher.batches(work))
            play(Schedule(grid, batcher, sizes, batches, []), comparison)
        return [cell for cell in cells if cell.id in comparison.differing]

    # Once a policy is seen to have changed, a sample no longer clears its other cells.
    changed = {type(cell.policy.value) for cell in replay(samples)}
    return replay(
        {
            cell: missing(dict.fromkeys(store.spans(cell.id)), samples[cell])
            for cell in cells
            if type(cell.policy.value) in changed and cell.id not in comparison.differing
        }
    )


def _sample(stored: list[Span], runs: int) -> list[Span]:
    """About `runs` runs, from the first piece to the last, on as many instances as can be."""
    spans = sorted(dict.fromkeys(stored), key=lambda span: span.corner)
    if sum(span.size for span in spans) <= runs:
        return spans
    count = min(len(spans), max(_PIECES_SAMPLED, runs // max(span.size for span in spans)))
    chosen = [spans[round(index)] for index in np.linspace(0, len(spans) - 1, count)]
    sample = []
    # The smallest go first, and leave what they lack to the others.
    for taken, span in enumerate(sorted(chosen, key=lambda span: span.size)):
        share = max(1, math.ceil(runs / (count - taken)))
        instances = span.instances[:share]
        sample.append(Span(instances, span.runs[: math.ceil(share / len(instances))]))
        runs -= sample[-1].size
    return sample


class _Comparison:
    """Takes the pieces that a folder would, and compares them with the stored ones."""

    def __init__(self, store: Store) -> None:
        self.differing: set[str] = set()
        self._store, self._read = store, functools.lru_cache(8)(read_arrays)
        self._saved: dict[Contents, dict[int, bytes]] = {}

    def save_piece(self, contents: Contents, content: bytes) -> None:
        self._saved.pop(contents, None)
        arrays = dict(open_archive(io.BytesIO(content)))
        for cell, place in contents.places():
            for part in self._store.parts[cell]:
                if not (span := part.span.overlap(contents.span)).size:
                    continue
                try:
                    stored = self._read(part.path, curves=False) | self._read(
                        part.path, curves=True
                    )
                except InputError:
                    # Another shard has just moved it aside.
                    self.differing.add(cell)
                    continue
                before = _outcomes(stored, part.place + span.slices(part.span))
                if not _agree(before, _outcomes(arrays, place + span.slices(contents.span))):
                    self.differing.add(cell)

    def save_checkpoint(self, contents: Contents, width: int, wave: int, content: bytes) -> None:
        self._saved.setdefault(contents, {})[wave] = content

    def checkpoints(self, contents: Contents) -> dict[int, bytes]:
        return dict(self._saved.get(contents, {}))

    def note_machine(self, machine: dict[str, Any]) -> None:
        """No run that is played here is kept."""


def _outcomes(
    arrays: dict[str, np.ndarray], index: tuple[int | slice, ...]
) -> dict[str, np.ndarray]:
    return {
        name: values[index]
        for name, values in arrays.items()
        if name in ("curve", "recommended", "simple_regret") or name.startswith(DIAGNOSTIC)
    }


def _agree(before: dict[str, np.ndarray], now: dict[str, np.ndarray]) -> bool:
    def is_same(name: str) -> bool:
        if before[name].dtype.kind not in "fc":
            return np.array_equal(before[name], now[name])
        tolerance = _DIAGNOSTIC_TOLERANCE if name.startswith(DIAGNOSTIC) else _RUN_TOLERANCE
        return np.allclose(now[name], before[name], tolerance, atol=0, equal_nan=True)

    return before.keys() == now.keys() and all(map(is_same, before))
