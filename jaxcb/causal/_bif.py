"""Reads the Bayesian Interchange Format, as bnlearn writes it and as JavaBayes does."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np

from ._assembly import Assembly, at_line, flat_table, line_error, parse_numbers
from ._names import Names, brief
from ._network import LabelledRows, Network

# Repeats are possessive or lazy with one way to match, so that no input makes a search quadratic.
_QUOTED = r'"[^"\n]*+"'
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED}|(?<!:)//[^\n]*|/\*.*?(?:(\*/)|\Z)", re.DOTALL)
_ITEM = re.compile(rf'{_QUOTED}|,|[^\s,"]+|"')


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


def _text_without(marks: str) -> str:
    return rf'(?:{_QUOTED}|[^"{marks}])'


_SPACE = _pattern(r"[\s;]*+")
_CLOSE = _pattern(r"\}")
_NETWORK = _pattern(rf"network\b({_text_without('{};')}*+)\{{")
_VARIABLE = _pattern(rf"variable\b({_text_without('{};')}++)\{{")
_PROBABILITY = _pattern(rf"probability\s*+\(({_text_without('{};)')}++)\)\s*+\{{")
_HEADING = _pattern(rf"({_text_without('|')}*+)\|?((?s:.*))")
_PROPERTY = _pattern(rf"property\b(?:{_QUOTED}|[^;\n]|\n(?![ \t]*+\}}))*+;")
_TYPE = _pattern(
    rf"type\s++discrete\s*+\[\s*+(\d{{1,9}})\s*+\]\s*+\{{({_text_without('{};')}*+)\}}"
)
_KEYWORD_ENTRY = _pattern(r"(table|default)\b([^;{}]*+);")
# A state may hold brackets, as `(0_5]` does, so a label ends at the bracket before the numbers.
_ROW = _pattern(rf"\(({_text_without('{};')}*?)\)(?=[-+.\d]|\s++[^,)])")
_ROW_VALUES = _pattern(r"([^;{}]*+);")


class _Entry(NamedTuple):
    kind: str  # "table", "default" or "row"
    label: str
    numbers: str
    line: int


@dataclass
class _Block:
    heading: str
    line: int
    entries: list[_Entry] = field(default_factory=list)


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = _QUOTED_OR_COMMENT.sub(_blank_comment, text)
        self.position = 0
        self.line = 1
        self._move_to(0)

    def _move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        position = space.end() if space else position
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self._move_to(match.end())
        return match

    def expected(self, what: str) -> NoReturn:
        rest = self.text[self.position : self.position + 60].split("\n")[0].strip()
        if not rest:
            last_line = self.text.rstrip().count("\n") + 1
            raise line_error(last_line, f"expected {what}, got the end of the file")
        raise line_error(self.line, f"expected {what}, got {brief(rest)}")


def parse_bif(text: str, hidden: Names) -> Network:
    scanner, assembly = _Scanner(text), Assembly()
    name: str | None = None
    blocks = []
    while scanner.position < len(scanner.text):
        line = scanner.line
        if match := scanner.take(_VARIABLE):
            node = _one_name(match[1])
            assembly.add_variable(node, _read_states(scanner, node, line), line)
        elif match := scanner.take(_PROBABILITY):
            blocks.append(_read_block(scanner, match[1], line))
        elif match := scanner.take(_NETWORK):
            if name is not None:
                raise line_error(line, "a second network begins here; a file holds one")
            name = _one_name(match[1])
            while not scanner.take(_CLOSE):
                if not scanner.take(_PROPERTY):
                    scanner.expected("'property ...;' or '}'")
        else:
            scanner.expected("'network NAME {', 'variable NAME {' or 'probability ( ... ) {'")
    for block in blocks:
        _add_table(assembly, block)
    return assembly.network(name or "", hidden)


def _blank_comment(match: re.Match[str]) -> str:
    if match[0].startswith('"'):
        return match[0]
    if match[0].startswith("/*") and not match[1]:
        line = match.string.count("\n", 0, match.start()) + 1
        raise line_error(line, "a comment opens here and is never closed")
    return " " + "\n" * match[0].count("\n")


def _unquote(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == '"' else word


def _one_name(text: str) -> str:
    return " ".join(_unquote(word) for word in _ITEM.findall(text))


def _word_groups(text: str) -> list[list[str]]:
    """The words between each comma and the next."""
    groups: list[list[str]] = [[]]
    for word in _ITEM.findall(text):
        if word == ",":
            groups.append([])
        else:
            groups[-1].append(_unquote(word))
    return [group for group in groups if group]


def _split_states(text: str, count: int) -> list[str]:
    """States parted by commas or spaces. A space is part of a name if that gives `count`."""
    groups = _word_groups(text)
    if len(groups) == count:
        return [" ".join(group) for group in groups]
    return [word for group in groups for word in group]


def _split_nodes(text: str, known: Collection[str]) -> list[str]:
    """Nodes parted by commas or spaces. A space is part of a name if only that makes it known."""
    names = []
    for words in _word_groups(text):
        whole = " ".join(words)
        names += [whole] if whole in known and not all(w in known for w in words) else words
    return names


def _family(block: _Block, known: Collection[str]) -> list[str]:
    """The node and then its parents, from `a | b, c` or from `a b c`."""
    parts = _HEADING.fullmatch(block.heading)
    assert parts
    before_bar, after_bar = (_split_nodes(part, known) for part in parts.groups())
    if not before_bar or (after_bar and len(before_bar) > 1):
        raise line_error(block.line, f"expected ( NODE | PARENTS ), got {brief(block.heading)}")
    return before_bar + after_bar


def _read_states(scanner: _Scanner, node: str, opening_line: int) -> list[str]:
    states = None
    while not scanner.take(_CLOSE):
        line = scanner.line
        if states is None and (match := scanner.take(_TYPE)):
            count = int(match[1])
            states = _split_states(match[2], count)
            if len(states) != count:
                raise line_error(line, f"{node!r} declares {count} states and lists {len(states)}")
        elif not scanner.take(_PROPERTY):
            wanted = "'type discrete [ N ] { STATES };'" if states is None else "'}'"
            scanner.expected(f"{wanted} in the variable {node!r}")
    if states is None:
        raise line_error(opening_line, f"the variable {node!r} has no 'type discrete' line")
    return states


def _read_block(scanner: _Scanner, heading: str, line: int) -> _Block:
    block = _Block(heading.strip(), line)
    while not scanner.take(_CLOSE):
        line = scanner.line
        if label := scanner.take(_ROW):
            line = scanner.line
            values = scanner.take(_ROW_VALUES) or scanner.expected("probabilities ending in ';'")
            block.entries.append(_Entry("row", label[1], values[1], line))
        elif match := scanner.take(_KEYWORD_ENTRY):
            block.entries.append(_Entry(match[1].lower(), "", match[2], line))
        elif not scanner.take(_PROPERTY):
            scanner.expected(
                f"'(STATES) ...;', 'table ...;', 'default ...;' or '}}' for {brief(block.heading)}"
            )
    return block


def _add_table(assembly: Assembly, block: _Block) -> None:
    node, *parents = _family(block, assembly.states)
    shape = assembly.open_table(node, parents, block.line)
    tables = [entry for entry in block.entries if entry.kind == "table"]
    defaults = [entry for entry in block.entries if entry.kind == "default"]
    if tables and len(block.entries) > 1:
        raise line_error(block.entries[1].line, f"{node!r} has other entries beside 'table'")
    if len(defaults) > 1:
        raise line_error(defaults[1].line, f"{node!r} has a second default row")
    if tables:
        # In BIF the node's own state is the slowest index of a flat table.
        flat = flat_table(node, tables[0].numbers, (shape[-1], *shape[:-1]), tables[0].line)
        assembly.close_table(node, np.moveaxis(flat, 0, -1), tables[0].line)
        return
    rows = LabelledRows(node, parents, assembly.states)
    for entry in block.entries:
        if entry.kind == "row":
            with at_line(entry.line):
                label = _split_states(entry.label, len(parents))
                row = rows.add(label, parse_numbers(entry.numbers, entry.line))
            assembly.row_lines[node, row] = entry.line
    line = defaults[0].line if defaults else block.line
    with at_line(line):
        if defaults:
            rows.fill_the_rest(parse_numbers(defaults[0].numbers, line))
        assembly.close_table(node, rows.finish(), line)
