"""Reading text and JSON files as people save them, and checking a stored format's version."""

import contextlib
import gzip
import io
import json
import os
import zlib
from collections.abc import Callable
from typing import Any

from .errors import InputError
from .files import PathLike, atomic_write, checked_path

MAX_FILE_BYTES = 2**30
_BLOCK_BYTES = 2**24
_GZIP_MAGIC = b"\x1f\x8b"

SizeCheck = Callable[[int], None]


def read_limited(stream: Any, check_size: SizeCheck) -> bytes:
    """All of a stream, with text as UTF-8. `check_size` sees the count of bytes as it grows."""
    content = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        content.write(block.encode() if isinstance(block, str) else block)
        check_size(content.tell())
    return content.getvalue()


def gunzip(content: bytes, check_size: SizeCheck) -> bytes:
    """`content` unpacked if it is gzipped, and otherwise as it is."""
    if not content.startswith(_GZIP_MAGIC):
        return content
    try:
        return read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)), check_size)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it is a damaged gzip file ({error})") from None


def decode(content: bytes, *declared: str) -> str | None:
    """The text in Unicode, a `declared` encoding or Windows-1252, or None if it is in none."""
    found = json.detect_encoding(content)
    # UTF-8 comes first, because an editor that saves it leaves an old declaration in place.
    for encoding in [found, *declared, "cp1252"] if found == "utf-8" else [found]:
        with contextlib.suppress(UnicodeError, LookupError):
            return content.decode(encoding)
    return None


def read_text(path: PathLike, most_bytes: int | None = None) -> str:
    """A file's text, from UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    limit = most_bytes or MAX_FILE_BYTES

    def check_size(size: int) -> None:
        if size > limit:
            raise InputError(f"{path} is over the limit of {limit:,} bytes")

    try:
        with checked_path(path).open("rb") as file:
            # A pipe has no size, so the count is checked while reading too.
            check_size(os.fstat(file.fileno()).st_size)
            text = decode(read_limited(file, check_size))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if text is None:
        raise InputError(f"{path} is not a text file")
    return text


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
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping:
                raise InputError(f'{path}: the key "{key}" appears twice')
            mapping[key] = value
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
