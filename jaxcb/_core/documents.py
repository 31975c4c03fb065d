"""Reading text and JSON files as people save them, and checking a stored format's version."""

import codecs
import json
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import PathLike

MAX_FILE_BYTES = 2**30


def read_text(path: PathLike) -> str:
    """A file's text, from UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    try:
        if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    encoding = json.detect_encoding(content)
    is_marked = encoding != "utf-8" or content.startswith(codecs.BOM_UTF8)
    for candidate in [encoding] if is_marked else [encoding, "cp1252"]:
        try:
            return content.decode(candidate)
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path} is not a text file")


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
