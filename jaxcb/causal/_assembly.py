"""What the BIF and XMLBIF readers share: building a network while keeping track of lines."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from .._core.errors import InputError
from ._graph import CycleError
from ._names import Names, as_name, brief, known_name
from ._network import (
    Network,
    Node,
    RowError,
    checked_parents,
    checked_states,
    count_entries,
)

_NUMBERS = re.compile(r"(?:[\s,]++|[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?![^\s,]))*+")


class LineError(InputError):
    """A fault in a file, whose message begins with its line."""


def line_error(line: int, cause: object) -> LineError:
    return LineError(f"line {line}: {cause}")


@contextmanager
def at_line(line: int) -> Iterator[None]:
    try:
        yield
    except LineError:
        raise
    except InputError as error:
        raise line_error(line, error) from None


def parse_numbers(text: str, line: int) -> NDArray[np.float64]:
    """Numbers parted by commas or white space, in text that starts on `line`."""
    good = _NUMBERS.match(text)
    end = good.end() if good else 0
    if end < len(text):
        word = text[end:].split(maxsplit=1)[0].rstrip(",")
        hint = " Is a ';' missing before it?" if word.startswith("(") else ""
        raise line_error(
            line + text.count("\n", 0, end), f"expected a probability, got {brief(word)}.{hint}"
        )
    return np.array(text.replace(",", " ").split(), dtype=np.float64)


class Assembly:
    """Takes every variable, then every table, and makes the network."""

    def __init__(self) -> None:
        self.states: dict[str, tuple[str, ...]] = {}
        self.row_lines: dict[tuple[str, tuple[int, ...]], int] = {}
        self._variable_lines: dict[str, int] = {}
        self._table_lines: dict[str, int] = {}
        self._parents: dict[str, tuple[str, ...]] = {}
        self._tables: dict[str, NDArray[np.float64]] = {}
        self._entries = 0

    def add_variable(self, name: str, states: Sequence[str], line: int) -> None:
        with at_line(line):
            if as_name(name, "variable") in self.states:
                first = self._variable_lines[name]
                raise InputError(f"the variable {name!r} was already declared on line {first}")
            self.states[name] = checked_states(name, states)
        self._variable_lines[name] = line

    def open_table(self, name: str, parents: Sequence[str], line: int) -> tuple[int, ...]:
        """Checks a table's heading, before any memory is taken for it. Gives its shape."""
        with at_line(line):
            if known_name(name, self.states, "table", "variable") in self._parents:
                raise InputError(f"{name!r} already has a table, on line {self._table_lines[name]}")
            self._parents[name] = checked_parents(name, parents, self.states)
            shape = tuple(len(self.states[each]) for each in (*parents, name))
            self._entries = count_entries(self._entries, shape)
        self._table_lines[name] = line
        return shape

    def close_table(self, name: str, table: NDArray[np.float64], line: int) -> None:
        self._tables[name], self._table_lines[name] = table, line

    def network(self, name: str, hidden: Names) -> Network:
        if not self.states:
            raise line_error(1, "no variable is declared")
        for node, line in self._variable_lines.items():
            if node not in self._tables:
                raise line_error(line, f"the variable {node!r} has no table of probabilities")
        nodes = [
            Node(node, states, self._tables[node], parents=self._parents[node])
            for node, states in self.states.items()
        ]
        try:
            return Network(nodes, hidden=hidden, name=name)
        except CycleError as error:
            raise line_error(self._table_lines[error.node], error) from None
        except RowError as error:
            line = self.row_lines.get((error.node, error.row), self._table_lines[error.node])
            raise line_error(line, error) from None


def flat_table(node: str, text: str, shape: Sequence[int], line: int) -> NDArray[np.float64]:
    values = parse_numbers(text, line)
    if values.size != math.prod(shape):
        raise line_error(
            line,
            f"table of {node!r}: expected {math.prod(shape)} probabilities, got {values.size}",
        )
    return values.reshape(shape)
