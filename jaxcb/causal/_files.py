"""Opens a network's file, whatever its compression, encoding and format."""

import os
import re
from functools import partial
from pathlib import Path

from .._core.documents import decode, gunzip, read_bytes
from .._core.errors import InputError
from .._core.files import source_path
from . import _limits
from ._bif import parse_bif
from ._graph_formats import GML, GRAPHML, TETRAD
from ._names import Names, brief
from ._network import Network
from ._xmlbif import parse_xmlbif

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_EXPECTED = "expected a network in BIF or XMLBIF"
_AGRUM = "In Python, pyagrum.saveBN(pyagrum.loadBN(path), 'network.bif') converts it."
_BNLEARN = "In R, bnlearn::write.bif('network.bif', bnlearn::read.{}(path)) converts it."
# How each format begins, once its comments are gone.
_OTHER_FORMATS = {
    r"(net|class\s+\w+)\s*\{|(discrete\s+)?node\s+\w+\s*\{": (
        "Hugin's .net format",
        f"{_BNLEARN.format('net')} {_AGRUM}",
    ),
    r"net\s+\w+\s*\{": ("GeNIe's .dsl format", _AGRUM),
    r"<smile\b": ("GeNIe's .xdsl format", _AGRUM),
    r"bnet\s+\w+\s*\{": (
        "Netica's .dne format",
        f"Open it in GeNIe and save it in Hugin's .net format. {_AGRUM}",
    ),
    r"(BAYES|MARKOV)\s+\d": ("the UAI format", _AGRUM),
    r"belief\s+network\b": ("the DSC format", _BNLEARN.format("dsc")),
    r"(strict\s+)?(dag|digraph)\b": (
        "a graph in dagitty or DOT text, which has no probabilities",
        "CausalGraph.from_dagitty reads its text.",
    ),
    f"{GML}|{GRAPHML}|{TETRAD}": (
        "a graph in GML, GraphML or Tetrad's text, which has no probabilities",
        "CausalGraph.from_dagitty reads its text.",
    ),
}


def read_network(path: str | os.PathLike[str], *, hidden: Names = ()) -> Network:
    """Reads a BIF or XMLBIF file, which may be gzipped. The content decides, not the name.

    Args:
        path: The file.
        hidden: The nodes that cannot be observed, which neither format records.

    Raises:
        ValueError: With the file, the line and the cause.

    Example:
        ```python
        jaxcb.causal.write_network(jaxcb.causal.make_problem("asia").network, "asia.bif")
        print(jaxcb.read_network("asia.bif").table("dysp"))
        ```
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
        raise InputError(f"{_EXPECTED}, but it is empty")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(f"{_EXPECTED}, got binary data")
    parse = parse_xmlbif if text.lstrip().startswith("<") else parse_bif
    try:
        return parse(text, hidden)
    except InputError:
        _refuse_other_format(text)
        raise


def _refuse_other_format(text: str) -> None:
    start = re.sub(r"(?m)^[ \t]*(?:%|//|#).*|(?s:/\*.*?\*/|<[?!].*?>)", "", text[:20_000]).lstrip()
    for pattern, (name, way) in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise InputError(f"{_EXPECTED}, got {name}. {way}") from None


def _read_text(path: Path) -> str:
    from chardet.registry import lookup_encoding

    try:
        data = read_bytes(path, partial(_check_size, "the file is"))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    data = gunzip(data, partial(_check_size, "the file expands to"))
    # Some declare what is no encoding, such as ANSI.
    match = _DECLARED_ENCODING.match(data[:200])
    declared = lookup_encoding(match[1].decode()) if match else None
    try:
        return decode(data, also=declared or "")[0]
    except InputError as error:
        raise InputError(f"{_EXPECTED}, got binary data or an unknown encoding ({error})") from None


def _check_size(subject: str, size: int) -> None:
    if size > _limits.FILE_BYTES:
        raise InputError(f"{subject} over the limit of {_limits.FILE_BYTES // 2**20} MiB")
