"""Reading text and JSON files as people save them, and checking a stored format's version."""

import collections
import gzip
import io
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import PathLike, atomic_write, checked_path

MAX_FILE_BYTES = 2**30
_LONGEST_INDENTED = 2**18
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"


def read_bytes(source: Any, check_size: Callable[[int], None]) -> bytes:
    """All of a `Path` or a stream, with text as UTF-8. `check_size` sees the count as it grows."""
    if isinstance(source, Path):
        check_size(source.stat().st_size)
        with source.open("rb") as file:
            return read_bytes(file, check_size)
    content = io.BytesIO()
    while block := source.read(2**24):
        content.write(block.encode() if isinstance(block, str) else block)
        check_size(content.tell())
    return content.getvalue()


def gunzip(content: bytes, check_size: Callable[[int], None]) -> bytes:
    """`content` unpacked if it is gzipped, and otherwise as it is."""
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        return read_bytes(gzip.GzipFile(fileobj=io.BytesIO(content)), check_size)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it is a damaged gzip file ({error})") from None


def decode(content: bytes, encoding: str | None = None, also: str = "") -> tuple[str, str]:
    """The text and its encoding: the one given, or else Unicode, Windows-1252 or `also`."""
    import chardet

    if encoding is None:
        # With every encoding to choose from, chardet misreads short Windows-1252 files.
        choices = f"{_ENCODINGS} {also}".split()
        found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=choices)
        if found["encoding"] is None:
            raise InputError("it is not text, or it holds control characters")
        encoding = found["encoding"].lower()
    try:
        return content.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {encoding} text") from None


def read_text(path: PathLike, most_bytes: int | None = None) -> str:
    def check_size(size: int) -> None:
        if size > (limit := most_bytes or MAX_FILE_BYTES):
            raise InputError(f"it is over the limit of {limit:,} bytes")

    try:
        return decode(read_bytes(checked_path(path), check_size))[0]
    except (OSError, InputError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def write_json(document: object, path: PathLike) -> None:
    """Indented, unless it is too long to be read by eye, when that would only cost time."""
    text = json.dumps(document, ensure_ascii=False)
    if len(text) <= _LONGEST_INDENTED:
        text = json.dumps(document, ensure_ascii=False, indent=2)
    write_text(text + "\n", path)


def write_text(text: str, path: PathLike) -> None:
    """Write UTF-8 atomically, unless `read_text` would refuse the file."""
    # In JSON this spells a lone surrogate, which UTF-8 cannot hold, as its escape.
    content = text.encode(errors="backslashreplace")
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"cannot write {path}: it would take {len(content):,} bytes, and a file of over "
            f"{MAX_FILE_BYTES:,} cannot be read back"
        )
    with atomic_write(path) as file:
        file.write(content)


def read_json(path: PathLike) -> Any:
    """A JSON file's content. A repeated key is an error, since one value would be lost."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f'{path}: the key "{key}" appears twice')
        return mapping

    try:
        return json.loads(read_text(path), object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path} is not valid JSON: {error.msg} ({place})") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read") from None
    except MemoryError:
        raise InputError(f"there is not enough memory to read {path}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} holds a number with too many digits to read") from None


def check_header(document: Any, kind: str, newest: int) -> int:
    """The version of a stored document, which must be of this kind and no newer than `newest`."""
    if not isinstance(document, dict) or document.get("format") != kind:
        raise InputError(f'this is not a {kind} file: it must hold "format": "{kind}"')
    version: Any = document.get("version")
    if type(version) not in (int, float) or version < 1 or version % 1 != 0:
        raise InputError(f'"version" must be a whole number from 1, got {version!r}')
    if version > newest:
        raise InputError(
            f"this is version {version} of {kind}, and this jaxcb reads up to version {newest}: "
            "upgrade jaxcb"
        )
    return int(version)
