"""Writing users' files so that nothing is lost and text stays text."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .errors import InputError

PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def writable_folder(path: PathLike) -> Path:
    """Create the folder and prove that it takes a file, so as to fail before the work."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot write to the folder {folder}: {cause}") from None
    return folder


def writable_files(folder: PathLike, *names: str) -> list[Path]:
    """The paths of `names` in a writable folder, none of them taken by a folder."""
    paths = [writable_folder(folder) / name for name in names]
    for path in paths:
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
    return paths


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` once it is whole, and otherwise leaves it as it was."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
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


def restore_cell(value: Any) -> Any:
    """The inverse of `protect_cell`."""
    is_protected = isinstance(value, str) and value.startswith("'") and protect_cell(value) != value
    return value[1:] if is_protected else value


def write_csv(frame: Any, path: PathLike) -> None:
    """Write a DataFrame atomically, as UTF-8, with its text protected."""
    protected = frame.rename(columns=protect_cell)
    for column in protected.select_dtypes(exclude=["number", "bool"]):
        protected[column] = protected[column].map(protect_cell)
    with atomic_write(path) as file:
        protected.to_csv(file, index=False, lineterminator="\n", encoding="utf-8")
