"""The manifest: what a results folder holds, and whether a spec agrees with it."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from .._core import names
from .._core.documents import check_header, read_json, write_json
from .._core.errors import InputError
from .._core.files import ASIDE, PathLike, checked_path
from .._core.run_spec import Ties
from .._core.schemas import Schema, validated
from . import _version_1
from ._grid import Grid
from ._spans import Span
from ._spec import plain

Manifest = dict[str, Any]
MANIFEST, SUMMARY = "manifest.json", "summary.csv"
_FORMAT, _VERSION = "jaxcb-sweep", 2
_FIXED = ("seed", "curve_points", "generator", "precision", "ties")
_CHANGES = {
    "environment_digest": "the environment {environment} has changed",
    "policy_digest": "the source of the policy {policy}, or a value that it holds, has changed",
    "program": (
        "the source of the policy {policy} or of the environment {environment}, or a global, "
        "constant or setting that it reads, has changed"
    ),
}
_CHANGE_OF_NAME = "in the source of the policy {policy}, a name or a default has changed"


class _Cell(Schema):
    id: str
    environment: str
    policy: str
    horizon: PositiveInt
    instances: PositiveInt
    runs: PositiveInt
    axes: dict
    made_from: dict


class _Machine(Schema):
    platform: str
    versions: dict


class _Axis(Schema):
    of: str
    key: str


class _Move(Schema):
    reason: str
    ids: list[str]
    folder: Annotated[str, Field(pattern=f"^(?:{ASIDE.pattern})$")]


class _Version1(Schema):
    seed: NonNegativeInt
    curve_points: PositiveInt | list[PositiveInt] | Literal["log"]
    generator: str
    precision: str
    played_on: list[_Machine]
    axes: dict[str, _Axis]
    action_labels: dict
    cells: list[_Cell]


class _Version2(_Version1):
    ties: Ties
    set_aside: list[_Move]


def make_manifest(
    grid: Grid,
    action_labels: dict[str, list[str]],
    machine: dict[str, Any],
    set_aside: list[dict[str, Any]],
) -> Manifest:
    cells = [
        {
            "id": cell.id,
            "environment": cell.environment.name,
            "horizon": cell.horizon,
            "policy": cell.policy.name,
            "instances": cell.instances,
            "runs": cell.runs,
            "axes": grid.axis_values(cell),
            "made_from": cell.made_from,
        }
        for cell in grid.cells
    ]
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "spec": plain(grid.spec.document),
        "seed": grid.spec.seed,
        "curve_points": grid.spec.curve_points,
        "generator": grid.numerics.generator,
        "precision": grid.numerics.precision,
        "ties": grid.ties,
        **machine,
        "played_on": [],
        "set_aside": set_aside,
        "axes": {name: {"of": owner, "key": key} for name, (owner, key) in grid.columns.items()},
        "action_labels": action_labels,
        "cells": cells,
    }


class DamagedManifest(InputError):
    """The file is not JSON, or not all there."""


def results_folder(given: PathLike) -> Path:
    """The path of a folder that may be looked into, whether or not it exists yet."""
    folder = checked_path(given)
    try:
        (folder / MANIFEST).exists()
    except OSError as error:
        raise InputError(f"cannot open the folder {given}: {error.strerror}") from None
    return folder


def readable_manifest(folder: Path) -> Manifest | None:
    """None if it cannot be read, which opening the folder reports."""
    with contextlib.suppress(InputError):
        return read_manifest(folder)
    return None


def read_manifest(folder: Path) -> Manifest:
    """The manifest, with the keys of the newest version."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not the results folder of a sweep: it has no {MANIFEST}")
    try:
        document = read_json(path)
    except InputError as error:
        raise DamagedManifest(str(error)) from None
    try:
        version = check_header(document, _FORMAT, _VERSION)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    try:
        validated(_Version1 if version == 1 else _Version2, document)
    except InputError as error:
        raise DamagedManifest(f"{path} is damaged: {error}") from None
    if version == 1:
        _version_1.upgrade_manifest(document)
    return document


def retired_ids(manifest: Manifest) -> set[str]:
    """The ids under which runs were set aside. No cell has one of them again."""
    return {cell for move in manifest["set_aside"] for cell in move["ids"]}


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(manifest, folder / MANIFEST)


def contradiction(old: Manifest, new: Manifest, stored: Mapping[str, list[Span]]) -> str | None:
    """Why `new` cannot take over a folder. It must keep every run that is stored there."""
    for key in _FIXED:
        if old[key] != new[key]:
            return f"it was made with {key} {old[key]}, and now {key} is {new[key]}"
    cells = {cell["id"]: cell for cell in new["cells"]}
    retired = retired_ids(new)
    for before in old["cells"]:
        if before["id"] in retired or not (spans := stored.get(before["id"])):
            continue
        if before["id"] not in cells:
            return _loss(before, new["cells"])
        for key in Span._fields:
            most, asked = max(getattr(span, key).stop for span in spans), cells[before["id"]][key]
            if most > asked:
                return f"it has {most:,} {key} of {title(before)}, and the spec asks for {asked:,}"
    return None


def _loss(before: dict[str, Any], cells: list[dict[str, Any]]) -> str:
    made_from = before["made_from"]
    for cell in cells:
        now = cell["made_from"]
        changed = [key for key in now if key != "labels" and made_from.get(key) != now[key]]
        if cell["horizon"] != before["horizon"] or not changed:
            continue
        if set(changed) <= set(_CHANGES):
            change = _CHANGES[changed[0]]
        elif changed == ["policy"] and "program" in made_from:
            change = _CHANGE_OF_NAME
        else:
            continue
        return f"{change.format_map(now)} since its runs were played"
    rule = _ties(before)
    left_out = f"it has runs of {title(before)}, which the spec leaves out"
    if any(_ties(cell) == rule for cell in cells):
        return left_out
    return f'{left_out} (they need ties = "{rule}")'


def _ties(cell: dict[str, Any]) -> str:
    return cell["axes"].get("ties", "random")


def title(cell: dict[str, Any]) -> str:
    settings = cell["made_from"].get("settings", {}) | {"ties": _ties(cell)}
    if settings["ties"] == "random":
        del settings["ties"]
    name = f"{cell['policy']} on {cell['environment']} at horizon {cell['horizon']}"
    return f"{name} with {names.spell('', settings)[1:]}" if settings else name
