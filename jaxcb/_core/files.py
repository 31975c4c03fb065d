"""Writing users' files so that nothing is lost and text stays text."""

import contextlib
import csv
import io
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .errors import InputError

PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MISSING = ("None", "nan", "<NA>")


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


def writable_files(folder: PathLike, *names: str) -> list[Path]:
    """The paths of `names` in a writable folder, none of them taken by a folder or a device."""
    paths = [writable_folder(folder) / name for name in names]
    for path in paths:
        _check_replaceable(path)
    return paths


def _check_replaceable(path: Path) -> None:
    """Renaming a file over a device or a pipe, such as /dev/null, would destroy it."""
    # What stops a look at the path stops the write too, which reports it.
    with contextlib.suppress(OSError):
        if path.exists() and not path.is_file():
            cause = "it is a folder" if path.is_dir() else "it is a device or a pipe, not a file"
            raise InputError(f"cannot write {path}: {cause}")


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` once it is whole, and otherwise leaves it as it was."""
    _check_replaceable(given := checked_path(path))
    target = Path(os.path.realpath(given))
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            # A private file stays private. Windows could not remove one that was read-only.
            with contextlib.suppress(OSError):
                partial.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)
            yield file
            file.flush()
            os.fsync(file.fileno())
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
