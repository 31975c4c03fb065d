"""Moving cells' runs aside, into a results folder of their own, so that they are played again.

Such a cell gets a new id, and the manifest lists its old one under `set_aside`. That one write
parts the old runs from the new, whatever is killed or still running. The files follow, and any
later command finishes moving them.
"""

import io
import shutil
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .._core.files import atomic_write, move_aside, writable_folder
from ._grid import Cell, Grid
from ._manifest import SUMMARY, Manifest, retired_ids, title, write_manifest
from ._pieces import DAMAGE, Contents, Store, header_of, open_archive, pack


def play_again(grid: Grid, manifest: Manifest, cells: Collection[Cell], reason: str) -> Manifest:
    """The manifest under which these cells have no runs. Opening the folder with it moves theirs.

    Args:
        reason: Why, as a clause that starts the message to the user.
    """
    if not cells:
        return manifest
    retired = retired_ids(manifest) | {cell.id for cell in cells}
    new_ids = {cell.id: grid.unused_id(cell, retired) for cell in cells}
    for cell in cells:
        cell.id = new_ids[cell.id]
    records = manifest["cells"]
    leaving = [record for record in records if record["id"] in new_ids]
    return manifest | {
        "set_aside": [
            *manifest["set_aside"],
            {"reason": reason, "ids": list(new_ids), "cells": leaving},
        ],
        "cells": [record | {"id": new_ids.get(record["id"], record["id"])} for record in records],
    }


def planned_moves(manifest: Manifest) -> list[dict[str, Any]]:
    """What `play_again` has asked for, and has no folder yet."""
    return [move for move in manifest["set_aside"] if "folder" not in move]


def announce(move: dict[str, Any], outcome: str) -> None:
    first, *others = move["cells"]
    more = f" and of {len(others):,} more" if others else ""
    message = f"{move['reason']}: the runs of {title(first)}{more} {outcome}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def commit_moves(folder: Path, old: Manifest, new: Manifest) -> Manifest:
    """Make a folder for each planned move, and write `new` with their names."""
    planned, made = planned_moves(new), []
    records = {record["id"]: record for record in old["cells"]}
    for move in planned:
        # The summary shows the old runs, so it must not stay.
        aside = move_aside(folder, [folder / SUMMARY])
        cells = [records.get(record["id"], record) for record in move["cells"]]
        write_manifest(aside, old | {"set_aside": [], "cells": cells})
        made.append({"reason": move["reason"], "ids": move["ids"], "folder": aside.name})
    new = new | {"set_aside": [move for move in new["set_aside"] if "folder" in move] + made}
    write_manifest(folder, new)
    for move, record in zip(planned, made, strict=True):
        announce(move, f"are moved to {folder / record['folder']}, and played again")
    return new


def move_pieces(folder: Path, manifest: Manifest, store: Store) -> None:
    """Take the runs that are set aside out of the folder's pieces."""
    for move in manifest["set_aside"]:
        ids = set(move["ids"])
        for path in {part.path for cell in ids for part in store.parts.pop(cell, ())}:
            _move_piece(path, folder / move["folder"] / path.relative_to(folder), ids)


def _move_piece(path: Path, target: Path, ids: set[str]) -> None:
    try:
        content = path.read_bytes()
        archive = open_archive(io.BytesIO(content))
        header = header_of(archive)
        arrays = {name: archive[name] for name in header["arrays"]}
    except DAMAGE:
        # Another shard has moved it, or it is damaged, which the merge sees to.
        return
    if not target.exists():
        writable_folder(target.parent)
        with atomic_write(target) as file:
            file.write(content)
    staying = [["" if cell in ids else cell for cell in row] for row in header["cells"]]
    if any(map(any, staying)):
        with atomic_write(path) as file:
            file.write(pack(header | {"cells": staying}, arrays))
    else:
        path.unlink(missing_ok=True)


def move_checkpoints(folder: Path, manifest: Manifest, path: Path, contents: Contents) -> None:
    """Move an unfinished piece, if it has a cell whose runs are set aside."""
    cells = {cell for cell, _ in contents.places()}
    for move in manifest["set_aside"]:
        target = folder / move["folder"] / path.relative_to(folder)
        if not cells.isdisjoint(move["ids"]) and not target.exists():
            writable_folder(target.parent)
            shutil.move(path, target)
            return
