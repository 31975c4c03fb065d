"""Pieces: the files that hold finished runs. Each says which runs of which cells it has."""

import contextlib
import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.errors import InputError
from ._digests import digest
from ._spans import Span
from ._version_1 import BY_OUTCOMES, upgrade_arrays

PIECES = "pieces"
DIAGNOSTIC = "diagnostics."
#: What reading a truncated, garbled or foreign archive can raise.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, LookupError, TypeError),
)


@dataclasses.dataclass(frozen=True)
class Contents:
    """The runs in a piece, whose arrays are `[policies, environments, instances, runs, ...]`.

    Attributes:
        cells: The id of the cell for each policy and environment, or "" if it was set aside.
    """

    cells: tuple[tuple[str, ...], ...]
    span: Span

    @property
    def name(self) -> str:
        return digest([json.dumps(self.document())])

    def document(self) -> dict[str, Any]:
        ends = {key: [each.start, each.stop] for key, each in self.span._asdict().items()}
        return {"cells": self.cells, **ends}

    @classmethod
    def of(cls, document: Any) -> "Contents":
        cells = tuple(tuple(map(str, row)) for row in document["cells"])
        return cls(cells, Span(*(range(*document[key][:2]) for key in Span._fields)))

    def places(self) -> Iterator[tuple[str, tuple[int, int]]]:
        for policy, row in enumerate(self.cells):
            yield from ((cell, (policy, column)) for column, cell in enumerate(row) if cell)


class Part(NamedTuple):
    """A cell's share of a piece."""

    path: Path
    place: tuple[int, int]
    span: Span


def pack(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """An .npz archive. Every member of a zip file has a checksum."""
    buffer = io.BytesIO()
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(buffer, allow_pickle=False, header=text, **arrays)
    return buffer.getvalue()


def open_archive(file: Any) -> Any:
    return np.lib.npyio.NpzFile(file, allow_pickle=False)


def header_of(archive: Any) -> Any:
    return json.loads(archive["header"].tobytes())


class Store:
    """The pieces in a results folder, by cell.

    Attributes:
        damaged: The files that could not be read. Their runs count as missing.
    """

    def __init__(self, folder: Path | None, *, verify: bool = False) -> None:
        self.parts: dict[str, list[Part]] = {}
        self.damaged: list[Path] = []
        # Hidden names are unfinished writes, and what macOS leaves beside copied files.
        for path in sorted((folder / PIECES).glob("*/[!.]*.npz")) if folder else ():
            try:
                content = path.read_bytes() if verify else None
            except FileNotFoundError:
                # Another shard has just moved it aside.
                continue
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
            try:
                self.add(path, _contents(path, content))
            except DAMAGE:
                self.damaged.append(path)

    def add(self, path: Path, contents: Contents) -> None:
        for cell, place in contents.places():
            self.parts.setdefault(cell, []).append(Part(path, place, contents.span))

    def spans(self, cell: str) -> list[Span]:
        return [part.span for part in self.parts.get(cell, ())]


def _contents(path: Path, content: bytes | None) -> Contents:
    with path.open("rb") if content is None else io.BytesIO(content) as file:
        archive = open_archive(file)
        if content is not None and archive.zip.testzip() is not None:
            raise zipfile.BadZipFile
        header = header_of(archive)
        # The list of an archive's members has no checksum of its own.
        if sorted(archive.files) != sorted(["header", *header["arrays"]]):
            raise zipfile.BadZipFile
        return Contents.of(header)


def recommends_by_outcomes(path: Path) -> bool:
    """A piece that is damaged, or has just been moved, has no runs of the other kind."""
    with contextlib.suppress(*DAMAGE), path.open("rb") as file:
        return BY_OUTCOMES in header_of(open_archive(file))
    return True


def read_arrays(path: Path, *, curves: bool) -> dict[str, np.ndarray]:
    """A piece's curves, or else all that it has one number of for each run."""
    try:
        with path.open("rb") as file:
            archive = open_archive(file)
            names = header_of(archive)["arrays"]
            arrays = {name: archive[name] for name in names if (name == "curve") == curves}
            if not curves:
                upgrade_arrays(arrays)
                # Where the means move, there is no optimum.
                arrays.setdefault("optimum", np.full(arrays["regret"].shape, np.nan))
            return arrays
    except DAMAGE as error:
        raise InputError(f"cannot read {path} ({error}): run the sweep again to mend it") from None
