"""Opens a network's file, whatever its compression, encoding and format."""

import os
import re
from functools import partial
from pathlib import Path

from .._core.documents import decode, gunzip, read_limited
from .._core.errors import InputError
from .._core.files import source_path
from . import _limits
from ._bif import parse_bif
from ._names import Names, brief
from ._network import Network
from ._xmlbif import parse_xmlbif

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def read_network(path: str | os.PathLike[str], *, hidden: Names = ()) -> Network:
    """Reads a BIF or XMLBIF file, which may be gzipped. The content decides, not the name.

    Args:
        path: The file.
        hidden: The nodes that cannot be observed, which neither format records.

    Raises:
        ValueError: With the file, the line and the cause.
    """
    file = source_path(path)
    try:
        return parse_network(_read_text(file), hidden=hidden)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def parse_network(text: str, *, hidden: Names = ()) -> Network:
    """Like `read_network`, from the text of a BIF or XMLBIF file."""
    if not isinstance(text, str):
        raise InputError(f"text: expected BIF or XMLBIF text, got {brief(text)}")
    _limits.check_size("characters in the text", len(text), _limits.FILE_BYTES)
    # Ctrl-Z ends files from DOS programs.
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InputError("expected a network in BIF or XMLBIF, but it is empty")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError("expected a network in BIF or XMLBIF, got binary data")
    parse = parse_xmlbif if text.lstrip().startswith("<") else parse_bif
    return parse(text, hidden)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = read_limited(file, partial(_check_size, "the file is"))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    data = gunzip(data, partial(_check_size, "the file expands to"))
    declared = _DECLARED_ENCODING.match(data[:200])
    text = decode(data, declared[1].decode()) if declared else decode(data)
    if text is None:
        raise InputError(
            "expected a network in BIF or XMLBIF, got binary data or an unknown encoding"
        )
    return text


def _check_size(subject: str, size: int) -> None:
    if size > _limits.FILE_BYTES:
        raise InputError(f"{subject} over the limit of {_limits.FILE_BYTES // 2**20} MiB")
