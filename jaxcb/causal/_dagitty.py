"""Reads the graph syntax of dagitty (dagitty.net)."""

import re
from itertools import product
from typing import NoReturn

from .._core.errors import InputError
from ._names import brief
from ._paths import fresh_name

_TOKEN = re.compile(
    r"""(?P<skip>[\s;,\ufeff]+|(?://|\#)[^\n]*)
      | "(?P<quoted>(?:[^"\\]|\\.)*+)"
      | (?P<arrow><->|->|<-|--@|@--|@->|<-@|@-@|@-|-@|--)
      | (?P<name>(?:[\w.]|-(?![->@]))+)
      | (?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
_OTHER_GRAPH_TYPES = {"pdag", "mag", "pag", "graph"}
_DEEPEST_GROUP = 50


def parse_dagitty(text: str) -> tuple[list[str], list[tuple[str, str]], list[str]]:
    """The nodes, the edges and the hidden nodes. `a <-> b` becomes a hidden common cause."""
    parser = _Parser(text)
    parser.graph()
    for pair in parser.confounded:
        cause = fresh_name(f"U({pair[0]}, {pair[1]})", parser.nodes)
        parser.nodes[cause] = parser.hidden[cause] = None
        parser.edges += [(cause, pair[0]), (cause, pair[1])]
    return list(parser.nodes), parser.edges, list(parser.hidden)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = (match for match in _TOKEN.finditer(text) if match.lastgroup != "skip")
        self.kind, self.value, self.position = "", "", 0
        self.advance()
        # Dictionaries serve as ordered sets.
        self.nodes: dict[str, None] = {}
        self.hidden: dict[str, None] = {}
        self.confounded: dict[tuple[str, str], None] = {}
        self.edges: list[tuple[str, str]] = []

    def advance(self) -> str:
        passed = self.value
        match = next(self.matches, None)
        if match is None:
            self.kind, self.value = "end", ""
        else:
            self.kind, self.position = str(match.lastgroup), match.start()
            self.value = match[self.kind].replace('\\"', '"')
        return passed

    def fail(self, cause: str) -> NoReturn:
        line = self.text.count("\n", 0, self.position) + 1
        raise InputError(f"dagitty text, line {line}: {cause}")

    def expected(self, what: str) -> NoReturn:
        self.fail(f"expected {what}, got {'the end' if self.kind == 'end' else brief(self.value)}")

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
        header = re.match(r'(?:strict\s+)?(\w+)(?:\s+(?:\w+|"[^"]*"))?\s*\{', self.rest())
        graph_type = header[1].lower() if header else ""
        if graph_type in _OTHER_GRAPH_TYPES:
            self.fail(f"expected a dag, got a {graph_type}")
        if graph_type in ("dag", "digraph"):
            while not self.accept("{"):
                self.advance()
            self.group(depth=0)
        else:
            while self.kind != "end":
                self.statement(depth=0)
        if self.kind != "end":
            self.expected("nothing after the graph")
        if not self.nodes:
            self.fail("the graph has no nodes")

    def rest(self) -> str:
        return self.text[self.position :]

    def group(self, depth: int) -> list[str]:
        """The statements up to a closing brace. Gives the nodes that they name."""
        if depth > _DEEPEST_GROUP:
            self.fail(f"braces are nested more than {_DEEPEST_GROUP} deep")
        members = []
        while not self.accept("}"):
            if self.kind == "end":
                self.expected("'}'")
            members += self.statement(depth)
        return list(dict.fromkeys(members))

    def statement(self, depth: int) -> list[str]:
        if self.accept("{"):
            left = self.group(depth + 1)
        else:
            reserved = self.kind == "name" and self.value in ("graph", "node", "edge")
            name = self.name()
            if self.accept("="):  # a setting of the drawing, such as bb="0,0,1,1"
                if self.kind not in ("name", "quoted"):
                    self.expected("a value after '=' (an edge is written ->)")
                self.advance()
                return []
            if reserved and (self.kind, self.value) == ("mark", "["):
                self.attributes()
                return []
            self.nodes[name] = None
            left = [name]
        if self.kind != "arrow":
            self.mark_nodes(left)
        members = list(left)
        while self.kind == "arrow":
            if self.value not in ("->", "<-", "<->"):
                self.fail(f"a dag has only the edges ->, <- and <->, got {self.value}")
            arrow = self.advance()
            right = self.group(depth + 1) if self.accept("{") else [self.name()]
            self.connect(left, arrow, right)
            members += right
            left = right
        self.attributes()
        return members

    def connect(self, left: list[str], arrow: str, right: list[str]) -> None:
        self.nodes.update(dict.fromkeys(right))
        for one, other in product(left, right):
            if arrow == "<->":
                self.confounded[min(one, other), max(one, other)] = None
            else:
                self.edges.append((one, other) if arrow == "->" else (other, one))

    def mark_nodes(self, nodes: list[str]) -> None:
        keys = self.attributes()
        if "selected" in keys:
            self.fail(f"selection on {brief(', '.join(nodes))} is not supported")
        if keys & {"latent", "unobserved", "u", "l"}:
            self.hidden.update(dict.fromkeys(nodes))

    def attributes(self) -> set[str]:
        keys = set()
        while self.accept("["):
            while not self.accept("]"):
                key = self.name().lower()
                value = self.advance().lower() if self.accept("=") else "true"
                if value not in ("false", "0"):
                    keys.add(key)
        return keys
