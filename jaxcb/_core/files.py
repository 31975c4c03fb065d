"""Writing users' files so that nothing is lost and text stays text."""

import contextlib
import csv
import io
import itertools
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from .errors import InputError

PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MISSING = ("None", "nan", "<NA>")
#: The name of a folder that files were moved aside to.
ASIDE = re.compile(r"earlier-([0-9]{1,9})")


def checked_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"expected a path, got {path!r:.80}")
    return Path(path)


def source_path(path: PathLike) -> Path:
    """The path of a log or a network, with a leading `~` expanded as pandas would."""
    # Path.expanduser raises on a name such as ~$log.xlsx.
    return Path(os.path.expanduser(checked_path(path)))  # noqa: PTH111


def writable_folder(path: PathLike) -> Path:
    """Create the folder and prove that it takes a file, so as to fail before the work."""
    folder = checked_path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot write to the folder {folder}: {cause}") from None
    return folder


def writable_files(folder: PathLike, *names: str, companions: Iterable[str] = ()) -> list[Path]:
    """The paths of a command's files, checked so as to fail before the work. Nothing is moved yet.

    When `atomic_write` is about to put one of them in place, all of them that this command did not
    write are moved aside together, and standard error says where.

    Args:
        companions: Files that the command writes only with other options. They go with the rest.
    """
    parent = writable_folder(folder)
    paths = [parent / name for name in names]
    for path in paths:
        check_replaceable(path)
    outputs = _Outputs(parent, paths, [parent / name for name in companions if name not in names])
    _OUTPUTS.update(dict.fromkeys(map(_real, paths), outputs))
    return paths


def leave_in_place(source: Path) -> None:
    """Do not move this file as a companion, since the command reads it."""
    for outputs in _OUTPUTS.values():
        outputs.companions = [path for path in outputs.companions if _real(path) != _real(source)]


def forget_outputs() -> None:
    """End a command: its files are now ordinary ones."""
    _OUTPUTS.clear()


class _Outputs:
    """The files of one command."""

    def __init__(self, folder: Path, paths: list[Path], companions: list[Path]) -> None:
        self._folder, self._paths, self.companions = folder, paths, companions
        self._written: dict[Path, tuple[int, ...] | None] = {}

    @contextlib.contextmanager
    def making_room(self, target: Path) -> Iterator[None]:
        """Checked at every write, since another command may have ended in the folder meanwhile."""
        if earlier := list(filter(self._is_anothers, self._paths)):
            keep_earlier(self._folder, [*earlier, *filter(self._is_anothers, self.companions)])
        yield
        self._written[target] = _stamp(target)

    def _is_anothers(self, path: Path) -> bool:
        return _stamp(path) not in (None, self._written.get(_real(path)))


# By real path. Every writer goes through `atomic_write`, so none needs to know of this.
_OUTPUTS: dict[Path, _Outputs] = {}


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _stamp(path: Path) -> tuple[int, ...] | None:
    """What changes when a file is replaced or edited, or None if there is no file."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def keep_earlier(folder: Path, paths: list[Path]) -> None:
    """Move files aside, and say where on standard error."""
    aside, names = move_aside(folder, paths), ", ".join(path.name for path in paths)
    print(f"Moved the earlier {names} to {aside}", file=sys.stderr)


def move_aside(folder: Path, paths: Iterable[Path]) -> Path:
    """Move those of these files that exist to a new folder `earlier-N` in `folder`, and give it."""
    try:
        matches = (ASIDE.fullmatch(path.name) for path in folder.iterdir())
        for number in itertools.count(1 + max((int(m[1]) for m in matches if m), default=0)):
            with contextlib.suppress(FileExistsError):
                (aside := folder / f"earlier-{number}").mkdir()
                break
        for path in filter(Path.is_file, paths):
            target = aside / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            # A link stays, to be written through, and it is what it points to that would be lost.
            shutil.move(_real(path), target)
    except OSError as error:
        raise InputError(f"cannot move the earlier files in {folder}: {error.strerror}") from error
    return aside


def check_replaceable(path: Path) -> None:
    """Renaming a file over a device or a pipe, such as /dev/null, would destroy it."""
    # What stops a look at the path stops the write too, which reports it.
    with contextlib.suppress(OSError):
        if path.exists() and not path.is_file():
            cause = "it is a folder" if path.is_dir() else "it is a device or a pipe, not a file"
            raise InputError(f"cannot write {path}: {cause}")


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` once it is whole, and otherwise leaves it as it was."""
    check_replaceable(given := checked_path(path))
    target = _real(given)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            # A private file stays private. Windows could not remove one that was read-only.
            with contextlib.suppress(OSError):
                partial.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)
            yield file
            file.flush()
            os.fsync(file.fileno())
        with (
            _OUTPUTS[target].making_room(target) if target in _OUTPUTS else contextlib.nullcontext()
        ):
            partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def protect_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_risky = isinstance(value, str) and value.lstrip("' ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_risky else value


def write_csv(table: Any, path: PathLike) -> None:
    """Write a DataFrame or a dict of columns atomically, as UTF-8, with its text protected."""
    # A Series would give a float32 as a float64, with all its digits.
    columns = [[name, *getattr(values, "array", values)] for name, values in table.items()]
    text = io.StringIO()
    rows = zip(*(map(_cell, column) for column in columns), strict=True)
    csv.writer(text, lineterminator="\n").writerows(rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return protect_cell(value)
    return "" if (text := str(value)) in _MISSING else text
