"""Opens a network's file, whatever its compression, encoding and format."""

import codecs
import gzip
import io
import os
import re
import zlib
from pathlib import Path

from jaxcb._core.errors import InputError
from jaxcb.causal import _limits
from jaxcb.causal._bif import parse_bif
from jaxcb.causal._names import Names, brief
from jaxcb.causal._network import Network
from jaxcb.causal._xmlbif import parse_xmlbif

_GZIP_MAGIC = b"\x1f\x8b"
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def read_network(path: str | os.PathLike[str], *, hidden: Names = ()) -> Network:
    """Reads a BIF or XMLBIF file, which may be gzipped. The content decides, not the name.

    Args:
        path: The file.
        hidden: The nodes that cannot be observed, which neither format records.

    Raises:
        ValueError: With the file, the line and the cause.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path: expected the path of a file, got {brief(path)}")
    try:
        return parse_network(_decode(_read_bytes(Path(path))), hidden=hidden)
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


def _read_bytes(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            data = _read_limited(file, "the file is")
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if not data.startswith(_GZIP_MAGIC):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as unzipped:
            return _read_limited(unzipped, "the file expands to")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the gzip data are damaged: {error}") from None


def _read_limited(file: io.BufferedIOBase, subject: str) -> bytes:
    data = file.read(_limits.FILE_BYTES + 1)
    if len(data) > _limits.FILE_BYTES:
        raise InputError(f"{subject} over the limit of {_limits.FILE_BYTES // 2**20} MiB")
    return data


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif data[:2].count(0) == 1:
        encodings = ["utf-16-le" if data[0] else "utf-16-be"]
    else:
        # UTF-8 comes first, because an editor that saves it leaves an old declaration in place.
        declared = _DECLARED_ENCODING.match(data[:200])
        encodings = ["utf-8", *([declared[1].decode()] if declared else []), "cp1252"]
    for encoding in encodings:
        try:
            return data.decode(encoding)
        except (UnicodeError, LookupError):
            continue
    raise InputError(f"expected text, but it is not valid {' or '.join(encodings)}")
