"""Reading a spec and checking its form. Nothing that it names is built or imported here."""

import contextlib
import dataclasses
import itertools
import math
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.choice import checked_name
from .._core import checks, names
from .._core.contracts import Environment, Policy
from .._core.curves import checked_points
from .._core.documents import read_json, read_text
from .._core.errors import InputError, unknown_name
from .._core.files import PathLike, source_path
from .._core.run_spec import checked_ties
from ..policies._naming import policy_name

SpecLike = PathLike | Mapping[str, Any]
_VERSION = 1
MAX_CELLS = 100_000
MOST_RUNS = 10**9
# Python parses only a few megabytes of TOML a second.
_MOST_TOML_BYTES = 2**24
_ACTION_ORDERS = ("original", "reversed")


def _action_order(name: str, value: Any) -> str:
    if value not in _ACTION_ORDERS:
        raise unknown_name(name, value, _ACTION_ORDERS)
    return value


#: How a cell is played: each setting's default and its check.
SETTINGS: dict[str, tuple[Any, Callable[[str, Any], Any]]] = {
    "ties": ("random", checked_ties),
    "shuffle_actions": (False, checks.flag),
    "batch_size": (1, lambda key, value: checks.whole_number(key, value, most=checks.MAX_HORIZON)),
    "marginal_error": (None, lambda key, value: checks.one_number(key, value, 0, 2)),
    "action_order": ("original", _action_order),
    "optimum": (None, lambda key, value: checks.one_number(key, value, -math.inf)),
}
KEYS = (
    "version",
    "seed",
    "runs",
    "horizons",
    "curve_points",
    "backend",
    "environments",
    "policies",
)


class Arguments(dict[str, Any]):
    """The spec that `compare` makes. Its caller wrote no tables, so errors name none."""


@dataclasses.dataclass(frozen=True)
class Table:
    """One of the spec's environments or policies, before its axes are expanded.

    Attributes:
        place: Where it is in the spec, for messages.
        subject: A name, a file's path as written, or the object itself.
        values: The other keys.
    """

    place: str
    subject: Any
    is_file: bool
    label: str | None
    values: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Spec:
    """A spec of the right form. `runs` and `horizons` may be left to the environments.

    Attributes:
        document: The spec as it was given.
    """

    seed: int
    runs: int | None
    horizons: list[int] | None
    curve_points: int | list[int] | str
    backend: str
    settings: dict[str, list[Any]]
    environments: list[Table]
    policies: list[Table]
    folder: Path
    document: dict[str, Any]


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in the spec an error is. Users' own classes raise plain ValueErrors."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


def origin(spec: SpecLike) -> str:
    if isinstance(spec, Arguments):
        return "compare"
    return os.fspath(spec) if isinstance(spec, str | os.PathLike) else "spec"


def read_spec(spec: SpecLike) -> Spec:
    """A spec from a mapping, or from a TOML or JSON file."""
    document: Any = spec
    folder = Path.cwd()
    if isinstance(spec, str | os.PathLike):
        document, folder = _read_file(Path(spec)), Path(spec).absolute().parent
    with at(origin(spec)):
        if not isinstance(document, Mapping):
            raise InputError(f"expected a file's path or a table of keys, got {document!r:.80}")
        heading = "{}" if isinstance(spec, Arguments) else "[[{}]]"
        return _checked(dict(document), folder, heading)


def _read_file(path: Path) -> Any:
    if path.suffix.lower() == ".json":
        return read_json(path)
    text = (
        read_text(path, _MOST_TOML_BYTES).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
    )
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_likely_cause(text)}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read") from None


def _likely_cause(text: str) -> str:
    if "\N{LEFT DOUBLE QUOTATION MARK}" in text:
        return '. It has curly quotes, and TOML takes straight ones (")'
    if "\N{NO-BREAK SPACE}" in text:
        return ". It has no-break spaces, and TOML takes plain ones"
    return ". Write paths with /, since \\ starts an escape" if "\\" in text else ""


def _checked(document: dict[str, Any], folder: Path, heading: str) -> Spec:
    version = checks.whole_number("version", document.get("version", _VERSION))
    if version > _VERSION:
        raise InputError(
            f"this is version {version} of the spec, and this jaxcb reads up to version "
            f"{_VERSION}: upgrade jaxcb"
        )
    for key in document:
        if key not in KEYS and key not in SETTINGS:
            raise unknown_name("key", key, [*KEYS, *SETTINGS])
    rest = dict(document)
    return Spec(
        seed=checks.whole_number("seed", rest.get("seed", 0), least=0, most=checks.MAX_SEED),
        runs=take_runs(rest),
        horizons=take_horizons(rest),
        curve_points=checked_points(rest.get("curve_points", 50)),
        backend=checked_name("backend", rest.get("backend", "auto")),
        settings=take_settings(rest),
        environments=_tables(rest, "environments", Environment, heading),
        policies=_tables(rest, "policies", Policy, heading),
        folder=folder,
        document=document,
    )


def _tables(document: dict[str, Any], key: str, kind: type, heading: str) -> list[Table]:
    if key not in document:
        raise InputError(f"{key} is missing: add a [[{key}]] table with a name")
    tables = []
    for number, entry in enumerate(as_list(key, document[key]), 1):
        values = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
        numbered = f"{heading.format(key)} no. {number}"
        with at(numbered):
            choices = ["name", "file"]
            if kind is Policy and "name" in values:
                # Beside a name, it is an option: the file that holds that class's fields.
                choices = ["name"]
            given = [each for each in choices if each in values]
            if len(given) != 1:
                found = ", ".join(map(str, values)) or "none"
                raise InputError(f"expected {' or '.join(choices)} as one key, got: {found}")
            label = values.pop("label", None)
            if label is not None and not (isinstance(label, str) and label.strip()):
                raise InputError(f"label must be text that is not blank, got {label!r}")
            is_file = given == ["file"]
            for subject in as_list(given[0], values.pop(given[0])):
                subject, options = _subject(given[0], subject, kind)
                for option in options.keys() & values.keys():
                    raise InputError(f"{option} is given twice: in the name and as a key")
                shown = subject if isinstance(subject, str) else type(subject).__name__
                place = f"{numbered} ({shown if shown.isprintable() else repr(shown)})"
                tables.append(Table(place, subject, is_file, label, options | values))
    return tables


def _subject(key: str, value: Any, kind: type) -> tuple[Any, dict[str, Any]]:
    is_saved = kind is Policy and isinstance(value, os.PathLike)
    if is_saved or (key == "file" and isinstance(value, str | os.PathLike)):
        return os.fspath(value), {}
    if key == "name" and isinstance(value, kind):
        return value, {}
    if not isinstance(value, str):
        raise InputError(f"{key} must be text, got {value!r:.80}")
    return names.parse(value)


def beside(folder: Path, name: str) -> Path:
    """The file that a spec in `folder` names, whichever system it was written on."""
    return folder / source_path(name.replace("\\", "/"))


def as_list(key: str, value: Any) -> list[Any]:
    """The values along an axis: a list as it is, and anything else alone."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return [value]
    # A range costs nothing until it is listed, so the grid's own check would come too late.
    if isinstance(value, range) and value[MAX_CELLS:]:
        raise InputError(f"{key} has more than {MAX_CELLS:,} values, the limit of a grid's cells")
    if not value:
        raise InputError(f"{key} must not be an empty list")
    return list(value)


def take_runs(values: dict[str, Any]) -> int | None:
    if "runs" not in values:
        return None
    return checks.whole_number("runs", values.pop("runs"), most=MOST_RUNS)


def take_horizons(values: dict[str, Any]) -> list[int] | None:
    if "horizons" not in values:
        return None
    given = as_list("horizons", values.pop("horizons"))
    return [checks.whole_number("horizons", each, most=checks.MAX_HORIZON) for each in given]


def take_settings(values: dict[str, Any], leave: Any = ()) -> dict[str, list[Any]]:
    """Remove the settings from a table, but for any that `leave` claims as its own option."""
    return {
        key: [
            each if each is default else check(key, each) for each in as_list(key, values.pop(key))
        ]
        for key, (default, check) in SETTINGS.items()
        if key in values and key not in leave
    }


def combinations(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """Every choice of one value from each axis, with the last axis changing fastest."""
    return (dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values()))


def count_combinations(axes: Mapping[str, list[Any]]) -> int:
    return math.prod(map(len, axes.values()))


def plain(value: Any) -> Any:
    """`value` in the types that JSON has. An object is described, and cannot be rebuilt."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, Policy):
        return policy_name(value)
    if isinstance(value, Environment):
        return type(value).__name__
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or value is None or isinstance(value, int | str) else str(value)
