"""Reads the graph syntax of dagitty (dagitty.net), which takes in most of Graphviz's DOT."""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, product
from typing import NoReturn

from .._core.errors import InputError, unknown_name
from ._marks import KNOWN_MARKS, drawn_arrow, is_hidden
from ._names import brief

_TOKEN = re.compile(
    r"""(?P<skip>[\s;,\ufeff]+|(?://|\#)[^\n]*|/\*(?:[^*/]|\*(?!/)|/(?!\*))*+\*/)
      | "(?P<quoted>(?:[^"\\]|\\.)*+)"
      | (?P<arrow><->|->|<-|--@|@--|@->|<-@|@-@|@-|-@|--)
      | (?P<name>(?:[\w.]|-(?![->@]))+)
      | (?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
_OPENING = r'(?:\s+(?:[\w.-]+|"[^"]*"))?\s*\{'
_HEADER = re.compile(rf"(?:strict )?(\w+){_OPENING}", re.IGNORECASE)
_SUBGRAPH = re.compile(rf"subgraph{_OPENING}", re.IGNORECASE)
_OTHER_GRAPH_TYPES = {"pdag", "cpdag", "mpdag", "mag", "pag", "graph"}
_SHORT_MARKS = {"e": "exposure", "o": "outcome", "a": "adjusted", "s": "selected"}
_SHORT_MARKS |= {"u": "latent", "l": "latent"}
_DEEPEST_GROUP = 50
_SPACES = re.compile(r"[^\S\r\n]+")
_SYMBOL = re.compile(r"[^\W\d_](?:[_.]?\d+|_\w)?")  # x, Z1 or U_y
_JOINED_LEFT = re.compile(r"(?:->|<-)\s*\Z")
_JOINED_RIGHT = re.compile(r"\s*(?:->|<-|\[)")

_Attributes = dict[str, str]
_Defaults = dict[str, _Attributes]


def parse_dagitty(text: str) -> tuple[dict[str, _Attributes], list[tuple[str, str, str]]]:
    """The nodes with their attributes, and the edges as (node, arrow, node)."""
    parser = _Parser(text)
    parser.graph()
    parser.refuse_spaced_names()
    return parser.nodes, parser.edges


@dataclasses.dataclass
class _Run:
    """Nodes named one after another, with no quotes and only spaces between them."""

    words: list[str]
    start: int
    end: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = _tokens(text)
        self.kind, self.value, self.position, self.end = "", "", 0, 0
        self.follows_comma = False
        self.advance()
        self.nodes: dict[str, _Attributes] = {}
        self.edges: list[tuple[str, str, str]] = []
        self.runs: list[_Run] = []

    def advance(self) -> str:
        passed = self.value
        match = next(self.matches, None)
        if match is None:
            self.kind, self.value, self.follows_comma = "end", "", False
        else:
            self.kind, self.position = str(match.lastgroup), match.start()
            self.value = match[self.kind].replace('\\"', '"')
            self.follows_comma = self.text[self.end : self.position].strip(" \t") == ","
            self.end = match.end()
        return passed

    def fail(self, cause: object) -> NoReturn:
        line = self.text.count("\n", 0, self.position) + 1
        raise InputError(f"dagitty text, line {line}: {cause}") from None

    def expected(self, what: str) -> NoReturn:
        self.fail(f"expected {what}, got {'the end' if self.kind == 'end' else brief(self.value)}")

    @contextmanager
    def blaming(self, position: int) -> Iterator[None]:
        """Give an error the line of an earlier token."""
        try:
            yield
        except InputError as error:
            self.position = position
            self.fail(error)

    def accept(self, mark: str) -> bool:
        found = (self.kind, self.value) == ("mark", mark)
        if found:
            self.advance()
        return found

    def name(self) -> str:
        if self.kind not in ("name", "quoted") or self.value in ("", "-"):
            self.expected("a name")
        return self.advance()

    def graph(self) -> None:
        header = _HEADER.match(" ".join(match[0] for match in islice(_tokens(self.text), 4)))
        graph_type = header[1].lower() if header else ""
        defaults: _Defaults = {"graph": {}, "node": {}, "edge": {}}
        if graph_type in _OTHER_GRAPH_TYPES:
            self.fail(f"expected a dag, got a {graph_type}")
        if graph_type in ("dag", "digraph"):
            while not self.accept("{"):
                self.advance()
            self.group(defaults, depth=0)
        elif self.kind not in ("mark", "end") and not _has_arrow(self.text):
            # Any words would pass for nodes without edges, between which all is benign.
            self.fail(
                "found no edge such as a -> b. Pass a graph's text, not its path. If it is in "
                "dagitty's older syntax, paste it at dagitty.net and copy the model code. A graph "
                "without edges is written dag { a b }"
            )
        else:
            self.statements(defaults, depth=0, closed=False)
        if self.kind != "end":
            self.expected("nothing after the graph")
        if not self.nodes:
            self.fail("the graph has no nodes")

    def group(self, defaults: _Defaults, depth: int) -> list[str]:
        """The statements up to a closing brace, where their defaults end. Gives their nodes."""
        if depth > _DEEPEST_GROUP:
            self.fail(f"braces are nested more than {_DEEPEST_GROUP} deep")
        return self.statements({key: dict(each) for key, each in defaults.items()}, depth, True)

    def statements(self, defaults: _Defaults, depth: int, closed: bool) -> list[str]:
        members: list[str] = []
        was_lone = False
        while not (self.accept("}") if closed else self.kind == "end"):
            if self.kind == "end":
                self.expected("'}'")
            follows_comma = self.follows_comma
            named, is_lone = self.statement(defaults, depth)
            if follows_comma and members and is_lone != was_lone:
                self.fail("a comma beside a lone node reads two ways: write {a b} or use ';'")
            members += named
            was_lone = is_lone
        return list(dict.fromkeys(members))

    def statement(self, defaults: _Defaults, depth: int) -> tuple[list[str], bool]:
        """The nodes that a statement names, and whether it does no more than that."""
        start = self.position
        if (left := self.subgraph(defaults, depth)) is None:
            keyword = self.value.lower() if self.kind == "name" else ""
            name = self.name()
            if self.accept("="):  # a setting of the drawing, such as bb="0,0,1,1"
                if self.kind not in ("name", "quoted"):
                    self.expected("a value after '=' (an edge is written ->)")
                self.advance()
                return [], False
            if keyword in defaults and (self.kind, self.value) == ("mark", "["):
                defaults[keyword] |= self.attributes()
                return [], False
            left = self.declare(start, name, defaults)
        members = list(left)
        edges: list[tuple[str, str, str]] = []
        while self.kind == "arrow":
            if self.value not in ("->", "<-", "<->"):
                self.fail(f"a dag has only the edges ->, <- and <->, got {self.value}")
            arrow = self.advance()
            if (right := self.subgraph(defaults, depth)) is None:
                right = self.declare(self.position, self.name(), defaults)
            edges += product(left, [arrow], right)
            members += right
            left = right
        attributes = self.attributes()
        with self.blaming(start):
            for one, arrow, other in edges:
                drawn = drawn_arrow(one, arrow, other, defaults["edge"] | attributes)
                self.edges.append((one, drawn, other))
            for node in () if edges else members:
                self.nodes[node] |= attributes
                is_hidden(node, self.nodes[node])
        return members, not (edges or attributes)

    def subgraph(self, defaults: _Defaults, depth: int) -> list[str] | None:
        if self.kind == "name" and _SUBGRAPH.match(self.text, self.position):
            while self.kind not in ("mark", "end"):
                self.advance()
        return self.group(defaults, depth + 1) if self.accept("{") else None

    def declare(self, start: int, node: str, defaults: _Defaults) -> list[str]:
        self.nodes.setdefault(node, dict(defaults["node"]))
        is_bare = self.text[start] != '"'
        end = start + len(node) if is_bare else start
        if is_bare and self.runs and _SPACES.fullmatch(self.text, self.runs[-1].end, start):
            self.runs[-1].words.append(node)
            self.runs[-1].end = end
        else:
            self.runs.append(_Run([node], start, end))
        return [node]

    def refuse_spaced_names(self) -> None:
        """A space may end a statement, so `a -> blood pressure` would silently be three nodes."""
        certain = {run.words[0] for run in self.runs if len(run.words) == 1}
        body = self.text[self.runs[0].start : self.runs[-1].end]
        # Where nothing but spaces ends a statement, one known node shows that this space does.
        enough = all if re.search(r"[;\r\n]", body) else any
        for run in self.runs:
            words, name = run.words, " ".join(run.words)
            if len(set(words)) == 1:
                continue
            before = self.text[max(run.start - 200, 0) : run.start]
            left, right = _JOINED_LEFT.search(before), _JOINED_RIGHT.match(self.text, run.end)
            if name in self.nodes:
                are_apart = False
            elif all(map(_SYMBOL.fullmatch, words)) or all(map(str.isdecimal, words)):
                are_apart = True
            elif left and right:
                are_apart = enough(word in certain for word in words) and (
                    len(words) == 2 or certain.issuperset(words[1:-1])
                )
            elif left or right:  # Nodes may be listed before the first edge, which repeats one.
                are_apart = not left and words[-1] in words[:-1]
            else:  # A list of nodes has commas or spaces, and not both.
                are_apart = not (
                    before.rstrip().endswith(",") or self.text.startswith(",", run.end)
                )
            if not are_apart:
                self.position = run.start
                self.fail(
                    f"{brief(name)} may be one node or {len(words)}. Put the name in double "
                    "quotes, or end the statement with ';' between the nodes"
                )

    def attributes(self) -> _Attributes:
        found = {}
        while self.accept("["):
            while not self.accept("]"):
                position, key = self.position, self.name().lower()
                key = _SHORT_MARKS.get(key, key)
                if self.accept("="):
                    found[key] = self.advance()
                elif key in KNOWN_MARKS or self.kind == "end":
                    found[key] = "true"
                else:
                    with self.blaming(position):
                        raise unknown_name("mark", key, sorted(KNOWN_MARKS))
        return found


def _has_arrow(text: str) -> bool:
    return any(match.lastgroup == "arrow" for match in _tokens(text))


def _tokens(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _TOKEN.finditer(text) if match.lastgroup != "skip")
