"""Which stored runs are a cell's.

Built-ins go by name. A cell with users' code in it goes by its traced program and constants, and
where those cannot tell, by replaying some of its runs.
"""

import functools
import json
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import jax

from .._core.executables import BUILD
from .._engine import RunSpec, TracedRun, checked_problem
from .._engine.freshness import is_ours
from ._aside import play_again
from ._batches import Batcher
from ._digests import digest
from ._environments import recipe
from ._folder import agreeing_manifest, stored_spans
from ._grid import Cell, Grid, check_distinct
from ._manifest import Manifest, make_manifest, retired_ids
from ._numerics import describe_machine
from ._pieces import Store, recommends_by_outcomes
from ._spans import Span, missing
from ._spec import at
from ._version_1 import OTHER_RULE, went_by_plays

_TRACED_BY = ("platform", "versions", "build")
_DIFFERS = "your code no longer gives the stored runs"
_UNCHECKED = "your code traces differently, and no run was finished to check it against"


def identify(grid: Grid, batcher: Batcher) -> dict[str, Any]:
    """Give each cell its id, and describe what has traced them."""
    machine = describe_machine(batcher.backend)
    for cell in grid.cells:
        if not (traced := batcher.traces[cell]).is_built_in:
            with at(cell.place):
                cell.made_from["program"] = _program_digest(cell, traced)
            if traced.identity.callbacks:
                # Nothing else may tell apart two cells that call different Python.
                cell.made_from["labels"] = json.dumps([cell.environment.name, cell.policy.name])
            machine["build"] = BUILD
        cell.id = grid.cell_id(cell.horizon, cell.made_from)
    check_distinct(grid.cells)
    return machine


def _program_digest(cell: Cell, traced: TracedRun) -> str:
    """Of the trace, and of what users' methods work out before it, such as the actions' means."""
    with warnings.catch_warnings():
        # The check of the grid has given these.
        warnings.simplefilter("ignore")
        env = recipe(cell.environment, cell.horizon, range(1))()
        problem = checked_problem(cell.policy.value, env, RunSpec(cell.horizon))
    is_given = cell.environment.value is not None
    inputs = (problem.task, problem.gaps, problem.optimum) if is_given else problem.task.precomputed
    parts = [traced.identity.digest, *traced.shapes.report.diagnostics, *jax.tree.leaves(inputs)]
    return digest(parts)


def claims_of(old: Manifest | None) -> list[Any]:
    """All in a folder's manifest that `recognise` goes by."""
    if old is None:
        return []
    cells = [(cell["id"], cell["made_from"]) for cell in old["cells"]]
    return [cells, old["set_aside"], *map(old.get, _TRACED_BY)]


def recognise(
    grid: Grid,
    batcher: Batcher,
    machine: dict[str, Any],
    folder: Path,
    old: Manifest | None,
    differing: Callable[[list[Cell], Store], Collection[Cell]],
) -> Manifest:
    """Give cells the ids of their runs in `folder`, and make its next manifest. Nothing is written.

    Args:
        old: The folder's manifest, if it has one that can be read.
        differing: Replays some of these cells' runs, and gives those that came out otherwise.
    """
    adopted = _take_stored_ids(grid, machine, folder, old)
    manifest = make_manifest(grid, batcher.action_labels, machine, old["set_aside"] if old else [])
    with_callbacks = (cell for cell in grid.cells if cell.has_callbacks)
    doubtful = list(dict.fromkeys([*adopted, *with_callbacks]))
    if outdated := _would_mix_rules(grid, folder):
        agreeing_manifest(folder, manifest, Store(folder))
        manifest = play_again(grid, manifest, outdated, OTHER_RULE)
        adopted, doubtful = ([x for x in each if x not in outdated] for each in (adopted, doubtful))
    if not doubtful:
        return manifest
    store = Store(folder, verify=True)
    # A refusal is not to wait for the replay.
    agreeing_manifest(folder, manifest, store)
    changed = differing([cell for cell in doubtful if store.spans(cell.id)], store)
    unchecked = [cell for cell in adopted if not store.spans(cell.id)]
    manifest = play_again(grid, manifest, changed, _DIFFERS)
    return play_again(grid, manifest, unchecked, _UNCHECKED)


def _would_mix_rules(grid: Grid, folder: Path) -> dict[Cell, None]:
    """The cells with runs left to play, whose stored ones ended on the action played most."""
    earlier = [cell for cell in grid.cells if "ties" not in cell.made_from["settings"]]
    store, is_current = Store(folder) if earlier else None, functools.cache(recommends_by_outcomes)
    return {
        cell: None
        for cell in earlier
        if store is not None
        and went_by_plays(cell.policy.value)
        and missing([Span.whole(cell.instances, cell.runs)], store.spans(cell.id))
        and not all(is_current(part.path) for part in store.parts.get(cell.id, ()))
    }


def _take_stored_ids(
    grid: Grid, machine: dict[str, Any], folder: Path, old: Manifest | None
) -> list[Cell]:
    """Set each cell's id, and give the cells that only resemble those whose ids they took."""
    records, retired = (old["cells"], retired_ids(old)) if old else ([], set())
    ids = {_text(record["horizon"], record["made_from"]): record["id"] for record in records}
    strangers = []
    for cell in grid.cells:
        known = ids.get(_text(cell.horizon, cell.made_from))
        cell.id = known or grid.unused_id(cell, retired)
        if known is None and "program" in cell.made_from:
            strangers.append(cell)
    check_distinct(grid.cells)
    if old is None or not strangers:
        return []
    unclaimed = stored_spans(folder, Store(folder)).keys() - {cell.id for cell in grid.cells}
    is_upgraded = any(old.get(key) != machine[key] for key in _TRACED_BY)
    return _adopt(strangers, [each for each in records if each["id"] in unclaimed], is_upgraded)


def _text(horizon: int, made_from: dict[str, Any]) -> str:
    return json.dumps([horizon, made_from], sort_keys=True)


def _adopt(cells: list[Cell], records: list[dict[str, Any]], is_upgraded: bool) -> list[Cell]:
    """Cells that resemble several records go by their labels."""

    def names(horizon: int, made_from: dict[str, Any]) -> str:
        keys = ("environment", "policy", "settings")
        return _text(horizon, {key: made_from.get(key) for key in keys})

    namesakes: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        namesakes.setdefault(names(record["horizon"], record["made_from"]), []).append(record)
    adopted: dict[Cell, None] = {}
    for goes_by_label in (True, False):
        for cell in [cell for cell in cells if cell not in adopted]:
            left = namesakes.get(names(cell.horizon, cell.made_from), [])
            found = [each for each in left if _resembles(cell, each["made_from"], is_upgraded)]
            if goes_by_label:
                labels = cell.environment.name, cell.policy.name
                found = [each for each in found if (each["environment"], each["policy"]) == labels]
            if len(found) == 1:
                cell.id, adopted[cell] = found[0]["id"], None
                left.remove(found[0])
    return list(adopted)


def _resembles(cell: Cell, stored: dict[str, Any], is_upgraded: bool) -> bool:
    """Whether the hashes that can still be compared agree."""
    if "program" in stored:
        keys = ["environment_digest", "policy_digest", *([] if is_upgraded else ["program"])]
    else:
        # The first folders mixed the text of users' source into their hashes.
        keys = ["environment_digest"] if is_ours(jax.tree.structure(cell.environment.value)) else []
    return all(stored.get(key) == cell.made_from[key] for key in keys)
