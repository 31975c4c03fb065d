"""Turning a command's arguments into the library's objects."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.errors import InputError
from .._core.files import leave_in_place, source_path

BACKENDS = "What plays the runs: auto, cpu, cuda, cuda-emulated or scan."
BackendOption = Annotated[str, typer.Option(metavar="NAME", help=BACKENDS)]
TiesOption = Annotated[str, typer.Option(help="How equal indices are ranked: random or first.")]
ShuffleOption = Annotated[
    bool, typer.Option("--shuffle-actions", help="Show each run the actions in its own order.")
]


def is_file(text: str) -> bool:
    # Unlike Path.is_file, this does not raise on a name that is too long for a file.
    return os.path.isfile(text)  # noqa: PTH113


def environment_from(text: str, horizon: int | None, **options: Any) -> Any:
    """A saved environment, or a named one. A name that depends on the horizon is given it."""
    from .._core import names
    from ..environments._files import load_environment
    from ..environments._naming import MAKERS, make_environment, options_of

    exists = is_file(text)
    looks_like_a_file = exists or text.lower().endswith(".json") or "/" in text
    is_users = not exists and re.match(r"[\w.]+:\w+:\w+=", text)
    if looks_like_a_file and not is_users and text.partition(":")[0] not in MAKERS:
        return load_environment(text)
    name, in_text = names.parse(text)
    if "horizon" in options_of(name) and "horizon" not in in_text and horizon is not None:
        options["horizon"] = horizon
    return make_environment(text, **options)


def refuse_to_overwrite(paths: Sequence[Path], *arguments: str | None) -> None:
    """Stop if one of the `paths` to write is a file that the arguments name. No other is moved."""
    for source in _possible_files(arguments):
        leave_in_place(source_path(source))
        for path in paths:
            # Either may be absent, and a name with long options is no valid path.
            with contextlib.suppress(OSError):
                if path.samefile(source_path(source)):
                    raise InputError(f"--out would overwrite {source}, which this command reads")


def _possible_files(values: Iterable[Any]) -> Iterator[str]:
    """A file may be followed by options, or be one, as in `corral:bases=[policy.json,ucb]`."""
    from .._core import names

    for value in values:
        if isinstance(value, list):
            yield from _possible_files(value)
        elif isinstance(value, str):
            yield value
            with contextlib.suppress(InputError):
                name, options = names.parse(value)
                yield from (name, *_possible_files(options.values()))
