"""A results folder while a command writes to it.

Each command writes under `pieces/` in a folder of its own, which it locks, so that shards never
meet.
"""

import contextlib
import hashlib
import json
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core.errors import InputError
from .._core.files import (
    PathLike,
    atomic_write,
    check_replaceable,
    keep_earlier,
    move_aside,
    writable_folder,
    write_csv,
)
from ._aside import commit_moves, move_checkpoints, move_pieces
from ._locks import LOCKS, Lock
from ._manifest import (
    MANIFEST,
    SUMMARY,
    DamagedManifest,
    Manifest,
    contradiction,
    read_manifest,
    retired_ids,
    write_manifest,
)
from ._numerics import arithmetic
from ._pieces import DAMAGE, PIECES, Contents, Store
from ._spans import Shard, Span
from ._version_1 import is_untouched_summary

if TYPE_CHECKING:
    import pandas as pd

_MAIN, _UNFINISHED, _ABOUT = "main", ".unfinished", "piece.json"
_DESCRIPTION = (
    *("version", "spec", "axes", "action_labels", "cells", "set_aside"),
    *("platform", "versions", "build"),
)
_SECONDS_TO_WAIT = 2
_SECONDS_TO_WAIT_FOR_MANIFEST = 600


class Contradiction(InputError):
    """A folder holds runs that the spec would not give."""


class Unfinished(NamedTuple):
    """A piece with checkpoints, which hold only for the same runs in blocks of the same width."""

    path: Path
    contents: Contents
    width: int


def unfinished_pieces(folder: Path, writer: str = "*") -> list[Unfinished]:
    found = []
    for path in sorted((folder / PIECES).glob(f"{writer}/*{_UNFINISHED}")):
        with contextlib.suppress(*DAMAGE):
            about = json.loads((path / _ABOUT).read_bytes())
            contents = Contents.of(about)
            if path.stem == contents.name and about["width"] >= 1:
                found.append(Unfinished(path, contents, int(about["width"])))
    return found


def stored_spans(folder: Path, store: Store) -> dict[str, list[Span]]:
    """The runs that are finished or begun, by cell."""
    stored = {cell: store.spans(cell) for cell in store.parts}
    for piece in unfinished_pieces(folder):
        for cell, _ in piece.contents.places():
            stored.setdefault(cell, []).append(piece.contents.span)
    return stored


def agreeing_manifest(folder: Path, new: Manifest, store: Store) -> Manifest | None:
    """The folder's manifest, if it has one. A folder that `new` contradicts is refused."""
    stored = stored_spans(folder, store)
    old, reason = None, None
    # Cells' ids hash all that their numbers depend on, so pieces can vouch for a lost manifest.
    ids = {cell["id"] for cell in new["cells"]} | retired_ids(new)
    is_vouched = bool(stored) and stored.keys() <= ids
    try:
        if (folder / MANIFEST).exists():
            old = read_manifest(folder)
        elif not is_vouched and (stored or (folder / SUMMARY).exists()):
            reason = f"it has results and no {MANIFEST} that says what they are"
    except DamagedManifest:
        if not is_vouched:
            raise
    if reason := reason or contradiction(old or new, new, stored):
        raise Contradiction(
            f"the spec contradicts {folder}: {reason}. Nothing was changed. A sweep can only grow, "
            "so put this one in another folder"
        )
    return old


class Folder:
    """The writing end of a results folder. `open_folder` gives one."""

    def __init__(self, path: Path, writer: str, manifest: Manifest, store: Store) -> None:
        self.path, self.manifest, self.store = path, manifest, store
        self._own = path / PIECES / writer
        self._machines: list[dict[str, Any]] = []

    def unfinished(self) -> list[Unfinished]:
        return unfinished_pieces(self.path, self._own.name)

    def save_piece(self, contents: Contents, content: bytes) -> None:
        path = self._own / f"{contents.name}.npz"
        with atomic_write(path) as file:
            file.write(content)
        self.store.add(path, contents)
        shutil.rmtree(path.with_suffix(_UNFINISHED), ignore_errors=True)

    def save_checkpoint(self, contents: Contents, width: int, wave: int, content: bytes) -> None:
        folder = writable_folder(self._own / f"{contents.name}{_UNFINISHED}")
        about = json.dumps(contents.document() | {"width": width}).encode()
        for name, data in [(_ABOUT, about), (f"{wave}.npz", content)]:
            with atomic_write(folder / name) as file:
                file.write(data)

    def checkpoints(self, contents: Contents) -> dict[int, bytes]:
        paths = (self._own / f"{contents.name}{_UNFINISHED}").glob("*.npz")
        return {int(path.stem): path.read_bytes() for path in paths if path.stem.isdecimal()}

    def note_machine(self, machine: dict[str, Any]) -> None:
        """Record what plays runs here, and warn if its arithmetic may differ from the others'."""
        if machine in self._machines:
            return
        self._machines.append(machine)
        with _manifest_lock(self.path):
            manifest = read_manifest(self.path)
            known = manifest["played_on"]
            if others := sorted({arithmetic(each) for each in known} - {arithmetic(machine)}):
                warnings.warn(
                    f"{self.path} has runs from {others[0]}, and these are played on "
                    f"{arithmetic(machine)}: the numbers may differ from an unbroken sweep's",
                    RuntimeWarning,
                    stacklevel=2,
                )
            if machine not in known:
                write_manifest(self.path, manifest | {"played_on": [*known, machine]})

    def save_summary(self, table: "pd.DataFrame") -> None:
        """Replace the summary. One that a sweep did not leave as it is may hold a user's work."""
        path = self.path / SUMMARY
        with _manifest_lock(self.path):
            manifest = read_manifest(self.path)
            if path.is_file() and not _is_own_summary(path, manifest, table):
                keep_earlier(self.path, [path])
            write_csv(table, path)
            if manifest.get("summary") != (checksum := _checksum(path)):
                write_manifest(self.path, manifest | {"summary": checksum})

    def clear_checkpoints(self) -> None:
        for path in self._own.glob(f"*{_UNFINISHED}"):
            shutil.rmtree(path, ignore_errors=True)


def _is_own_summary(path: Path, manifest: Manifest, table: "pd.DataFrame") -> bool:
    if "summary" in manifest:
        return manifest["summary"] == _checksum(path)
    return is_untouched_summary(path, list(table), len(table))


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextlib.contextmanager
def open_folder(
    out: PathLike, describe: Callable[[], Manifest], shard: Shard | None
) -> Iterator[Folder]:
    """Lock the folder, check it against the sweep, and clear away what a crash left.

    Args:
        describe: Gives the sweep's manifest for the folder as it then is. It is called again under
            the lock, since another shard may have given cells new ids meanwhile.
    """
    path = Path(out)
    if not any((path / name).exists() for name in (PIECES, LOCKS)):
        # Refuse a stranger's folder before putting even a lock in it.
        agreeing_manifest(path, describe(), Store(path))
    for name in (MANIFEST, SUMMARY):
        check_replaceable(writable_folder(path) / name)
    writer = _MAIN if shard is None else f"shard-{shard.number}-of-{shard.of}"
    with Lock(path, writer, _SECONDS_TO_WAIT):
        # A replay may take long, and other shards are not to wait for it.
        describe()
        # Shards leave the checksums to the merge, so as not to read the whole folder each.
        store = Store(path, verify=shard is None)
        with _manifest_lock(path):
            manifest = _update_manifest(path, describe(), store)
            move_pieces(path, manifest, store)
        own = writable_folder(path / PIECES / writer)
        _remove_partial_files(own, "*")
        if shard is None:
            _remove_partial_files(path, SUMMARY)
            _take_over_shards(path, own)
            _move_damaged(path, store.damaged)
        for piece in unfinished_pieces(path, writer):
            move_checkpoints(path, manifest, piece.path, piece.contents)
        yield Folder(path, writer, manifest, store)


def _update_manifest(folder: Path, new: Manifest, store: Store) -> Manifest:
    old = agreeing_manifest(folder, new, store)
    _remove_partial_files(folder, MANIFEST)
    if old is None:
        if (path := folder / MANIFEST).exists():
            keep_earlier(folder, [path])
        return commit_moves(folder, new, new)
    if all(old.get(key) == new.get(key) for key in _DESCRIPTION):
        return old
    kept = {key: old[key] for key in ("played_on", "summary") if key in old}
    return commit_moves(folder, old, new | kept)


def _move_damaged(folder: Path, pieces: list[Path]) -> None:
    if pieces:
        more = f" and {len(pieces) - 1} more" if pieces[1:] else ""
        warnings.warn(
            f"playing again the runs of a damaged piece: {pieces[0]}{more}, now moved to "
            f"{move_aside(folder, pieces)}",
            RuntimeWarning,
            stacklevel=2,
        )


def _take_over_shards(folder: Path, own: Path) -> None:
    others = sorted((folder / PIECES).glob("shard-*"))
    locks = Lock.each(folder, [other.name for other in others], _SECONDS_TO_WAIT)
    for other, lock in zip(others, locks, strict=True):
        with lock:
            _remove_partial_files(other, "*")
            for path in other.glob(f"*{_UNFINISHED}"):
                with contextlib.suppress(OSError):
                    path.rename(own / path.name)
                shutil.rmtree(path, ignore_errors=True)


def _remove_partial_files(folder: Path, name: str) -> None:
    for path in folder.glob(f".{name}.*.partial"):
        path.unlink(missing_ok=True)


def _manifest_lock(folder: Path) -> Lock:
    return Lock(folder, "manifest", _SECONDS_TO_WAIT_FOR_MANIFEST)
