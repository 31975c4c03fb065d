"""A campaign's file: its lock, its versions, and knowing its policy again.

Nothing that a file names is ever imported.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from .._core import checks, names
from .._core.contracts import Policy
from .._core.documents import check_header, read_json, write_json
from .._core.errors import InputError
from .._core.files import PathLike, check_replaceable, checked_path
from .._core.pytree import PyTree
from ..policies._code import code_digests
from ..policies._naming import (
    built_in_policies,
    can_be_parsed,
    is_file_name,
    make_policy,
    numbers_summary,
)

FORMAT, VERSION = "jaxcb-live-policy", 2
_CODE = " (code: "
_SETUP = "actions", "contexts", "horizon", "reward_range", "seed", "ties", "lower_is_better"
_SECONDS_TO_WAIT = 600
# The files that this process has locked, each with the thread that holds it.
_HELD: set[tuple[Path, int]] = set()


def real_path(path: PathLike) -> Path:
    return Path(os.path.realpath(checked_path(path)))


@contextlib.contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Wait for other processes and threads. The system frees the lock of one that is killed."""
    check_replaceable(checked_path(path))
    real = real_path(path)
    if not real.parent.is_dir():
        raise InputError(f"cannot use {path}: there is no folder {real.parent}")
    if (holder := (real, threading.get_ident())) in _HELD:
        raise InputError(f"{path} is open already: use the LivePolicy that `open` gave")
    lock = filelock.FileLock(real.with_name(f".{real.name}.lock"))
    try:
        lock.acquire(timeout=_SECONDS_TO_WAIT)
    except filelock.Timeout:
        raise InputError(
            f"another process has had {path} open for {_SECONDS_TO_WAIT:g} seconds: wait for it "
            "to end, or stop it"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    _HELD.add(holder)
    try:
        yield
    finally:
        _HELD.remove(holder)
        lock.release()


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[dict[str, Any]]:
    """A file's content in the newest version. What goes wrong with it meanwhile names the file."""
    document = read_json(path)
    try:
        if check_header(document, FORMAT, VERSION) == 1:
            document |= _since_version_1(document)
        yield document
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _since_version_1(document: dict[str, Any]) -> dict[str, Any]:
    counts = checks.numbering("action_counts", document["action_counts"])
    if counts.shape != (len(document["actions"]),) or counts.sum() > document["horizon"]:
        raise InputError("action_counts must hold one count per action, within the horizon")
    tickets = [
        [
            checks.whole_number("an open ticket", number, 0, int(counts.sum()) - 1),
            choice[".action"][2][0],
        ]
        for number, choice in document["open_tickets"]
    ]
    # With no history, only the state shows that the file was changed after it was loaded.
    digest = hashlib.sha256(json.dumps(document["state"]).encode()).hexdigest()[:16]
    history = [["migrate", counts.tolist(), tickets, digest]]
    return {"ties": "first", "lower_is_better": False, "columns": {}, "history": history}


def write(document: dict[str, Any], policy: Policy, path: PathLike) -> None:
    """Replace nothing but an earlier state of the same campaign. The caller holds the lock."""
    if (real := real_path(path)).is_file() and real.stat().st_size:
        try:
            with reading(path) as saved:
                _require_earlier(saved, document, policy)
        except InputError as error:
            raise InputError(f"cannot save over what is there, which is kept. {error}") from None
    write_json(document, path)


def _require_earlier(saved: dict[str, Any], document: dict[str, Any], policy: Policy) -> None:
    try:
        check_settings(policy, saved["settings"])
        differing = [key for key in _SETUP if saved[key] != document[key]]
    except InputError:
        differing = ["policy"]
    if not differing and not np.allclose(saved["marginals"], document["marginals"]):
        differing = ["marginals"]
    # A campaign may take its covariate from its first decision, after it was saved.
    differing += [x for x in ("covariate", "model") if saved.get(x) not in (None, document[x])]
    if differing:
        raise InputError(
            f"it holds another campaign, which differs in its {differing[0]}. Choose another name"
        )
    if saved["history"] != document["history"][: len(saved["history"])]:
        raise InputError(
            "it holds decisions or outcomes that this LivePolicy lacks. Choose another name, or "
            "continue from the file, as in `with LivePolicy.open(path) as live:`"
        )


def settings_of(value: Any, path: str = "policy", spells_all: bool = False) -> dict[str, str]:
    """Every field of a policy as text, by path. Modules are left out, since code gets moved.

    `spells_all` adds the text of dicts of weights, by which the first files knew them.
    """
    if isinstance(value, PyTree):
        settings = {path: type(value).__name__}
        for field in dataclasses.fields(value):
            settings |= settings_of(getattr(value, field.name), f"{path}.{field.name}", spells_all)
        return settings
    if isinstance(value, list | tuple) and any(isinstance(each, PyTree) for each in value):
        settings = {path: f"{len(value)} items"}
        for place, each in enumerate(value):
            settings |= settings_of(each, f"{path}[{place}]", spells_all)
        return settings
    weights, code = _weights(value, path), _code(value, path)
    if callable(value):
        return {path: getattr(value, "__name__", type(value).__name__)} | weights | code
    text = {} if (weights or code) and not spells_all else {path: names.spell_value(value)}
    return weights | code | text


def _code(value: Any, path: str) -> dict[str, str]:
    if not (callable(value) or any(map(callable, jax.tree.leaves(value)))):
        return {}
    return {f"{path}{_CODE}{name})": digest for name, digest in code_digests(value).items()}


def _weights(value: Any, path: str) -> dict[str, str]:
    """A hash of a dict or a module of arrays, whose own text leaves most numbers out."""
    summary = None if can_be_parsed(value) else numbers_summary(value)
    return {} if summary is None else {f"{path} (weights)": summary}


def check_settings(policy: Policy, saved: dict[str, str]) -> None:
    """Refuse another policy than the saved one. A field that was added since is no difference."""
    current = settings_of(policy, spells_all=True)
    for path, value in saved.items():
        field, is_code, _ = path.partition(_CODE)
        # Another version of Python has other digests of its own.
        is_checkable = path in current or not any(x.startswith(field + _CODE) for x in current)
        if is_code and is_checkable and current.get(path) != value:
            raise InputError(
                f"it was saved with another function as {field}: the code differs, or a value "
                "that it reads"
            )
        if not is_code and current.get(path) != value:
            raise InputError(
                f"it was saved with {path} = {value}, and cannot continue with {current.get(path)}"
            )


def built_in_policy(name: str) -> Policy:
    """The policy of that name, provided that it and all of its bases are built in."""
    _require_built_in(name)
    return make_policy(name)


def _require_built_in(value: Any) -> None:
    if isinstance(value, list):
        for each in value:
            _require_built_in(each)
    elif isinstance(value, str) and (":" in value or is_file_name(value)):
        name, options = names.parse(value)
        if name not in built_in_policies():
            raise InputError(
                f"{name!r} is not built in, and a file is never trusted to name code. Pass the "
                "policy yourself, as in LivePolicy.load(path, policy=...)"
            )
        _require_built_in(list(options.values()))
