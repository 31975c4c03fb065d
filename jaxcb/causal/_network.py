"""A discrete Bayesian network, checked when it is built."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.errors import InputError
from . import _limits
from ._graph import CausalGraph
from ._names import (
    Names,
    as_list,
    as_names,
    assignment,
    brief,
    known_name,
    ordered_names,
)

# A row may miss 1 by what rounding explains: (0.33, 0.33, 0.33) passes, (0.5, 0.49) does not.
_SLACK_PER_STATE = 0.004
_LARGEST_SLACK = 0.012


@dataclass(frozen=True, eq=False)
class Node:
    """One variable of a `Network`.

    Attributes:
        name: The node's name.
        states: Its states, in order. Numbers are turned into text.
        table: P(node | parents), with the node's own states last: an array `[*parents, states]`,
            an array `[rows, states]` with the last parent fastest, or a mapping from the parents'
            states (a tuple, or one state) to a row.
        parents: The names of its parents.
    """

    name: str
    states: Sequence[Any]
    table: Any
    _: KW_ONLY
    parents: Names = ()


class RowError(InputError):
    """A fault in one row of a table, with enough for a reader to find its line."""

    node: str
    row: tuple[int, ...]


class Network:
    """An immutable discrete Bayesian network. Each row of each table is scaled to sum to 1.

    Args:
        nodes: The nodes, in any order.
        hidden: The nodes that cannot be observed.
        name: A title.
    """

    def __init__(self, nodes: Iterable[Node], *, hidden: Names = (), name: str = "") -> None:
        listed = as_list(nodes, "nodes", "a list of Node")
        if not listed or not all(isinstance(node, Node) for node in listed):
            raise InputError(f"nodes: expected a list of one Node or more, got {brief(listed)}")
        given = dict(zip(as_names([node.name for node in listed], "nodes"), listed, strict=True))
        self._name = str(name)
        self._states = {key: checked_states(key, node.states) for key, node in given.items()}
        self._parents = {}
        entries = 0
        for key, node in given.items():
            self._parents[key] = checked_parents(key, node.parents, self._states)
            entries = count_entries(entries, self._shape(key))
        edges = [(parent, key) for key, parents in self._parents.items() for parent in parents]
        self._graph = CausalGraph(edges, nodes=list(given), hidden=hidden)
        self._tables = {
            key: self._normalised(key, self._as_array(key, node.table))
            for key, node in given.items()
        }

    @property
    def name(self) -> str:
        return self._name

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names of the nodes, in the order in which they were given."""
        return tuple(self._states)

    @property
    def graph(self) -> CausalGraph:
        return self._graph

    def states(self, node: str) -> tuple[str, ...]:
        return self._states[known_name(node, self._states, "node")]

    def parents(self, node: str) -> tuple[str, ...]:
        return self._parents[known_name(node, self._states, "node")]

    def table(self, node: str) -> NDArray[np.float64]:
        """P(node | parents) as a read-only array `[*parents, states]`."""
        return self._tables[known_name(node, self._states, "node")]

    def __repr__(self) -> str:
        return f"<Network {self._name!r}: {len(self._states)} nodes>"

    def _shape(self, node: str) -> tuple[int, ...]:
        return tuple(len(self._states[each]) for each in (*self._parents[node], node))

    def _as_array(self, node: str, table: object) -> NDArray[np.float64]:
        shape = self._shape(node)
        if isinstance(table, Mapping):
            rows = LabelledRows(node, self._parents[node], self._states)
            for label, row in table.items():
                rows.add(label if isinstance(label, tuple) else (label,), _numbers(node, row))
            return rows.finish()
        array = _numbers(node, table)
        if array.shape not in (shape, (math.prod(shape[:-1]), shape[-1])):
            axes = ", ".join((*self._parents[node], node))
            raise InputError(
                f"table of {node!r}: expected the shape {shape} for [{axes}], got {array.shape}"
            )
        return array.reshape(shape)

    def _normalised(self, node: str, table: NDArray[np.float64]) -> NDArray[np.float64]:
        slack = min(_SLACK_PER_STATE * table.shape[-1], _LARGEST_SLACK)
        in_range = (table >= 0) & (table <= 1 + slack)
        sums = np.where(in_range, table, 0).sum(axis=-1)
        bad = ~in_range.all(axis=-1) | (np.abs(sums - 1) > slack)
        if bad.any():
            row = tuple(int(index) for index in np.unravel_index(np.argmax(bad), bad.shape))
            outside = table[row][~in_range[row]]
            fault = (
                f"holds {outside[0]:g}, which is not a probability"
                if outside.size
                else f"sums to {sums[row]:.6g}, not 1"
            )
            label = _row_name(self._parents[node], self._states, row)
            error = RowError(f"table of {node!r}: the {label} {fault}")
            error.node, error.row = node, row
            raise error
        table = table / sums[..., None]
        table.flags.writeable = False
        return table


class LabelledRows:
    """Gathers a table from rows that are labelled with their parents' states, in any order."""

    def __init__(
        self, node: str, parents: Sequence[str], states: Mapping[str, Sequence[str]]
    ) -> None:
        self._title = f"table of {node!r}"
        self._parents, self._states = parents, states
        self._places = [{state: i for i, state in enumerate(states[each])} for each in parents]
        self._table = np.zeros([len(states[each]) for each in (*parents, node)])
        self._filled = np.zeros(self._table.shape[:-1], dtype=bool)

    def add(self, label: Sequence[object], values: NDArray[np.float64]) -> tuple[int, ...]:
        """Stores a row, and gives its index."""
        if len(label) != len(self._parents):
            raise InputError(
                f"{self._title}: expected a row labelled with a state for each of its parents "
                f"({', '.join(self._parents) or 'it has none'}), got {brief(tuple(label))}"
            )
        row = tuple(
            places[known_name(state, places, self._title, f"state of {parent}")]
            for parent, places, state in zip(self._parents, self._places, label, strict=True)
        )
        if self._filled[row]:
            raise InputError(f"{self._title}: the {self._name(row)} is given twice")
        self._check_length(values, row)
        self._table[row], self._filled[row] = values, True
        return row

    def fill_the_rest(self, values: NDArray[np.float64]) -> None:
        self._check_length(values, None)
        np.copyto(self._table, values, where=~self._filled[..., None])
        self._filled[...] = True

    def finish(self) -> NDArray[np.float64]:
        if not self._filled.all():
            row = np.unravel_index(np.argmin(self._filled), self._filled.shape)
            raise InputError(f"{self._title}: the {self._name(row)} is missing")
        return self._table

    def _check_length(self, values: NDArray[np.float64], row: Sequence[int] | None) -> None:
        if values.shape != self._table.shape[-1:]:
            raise InputError(
                f"{self._title}: expected {self._table.shape[-1]} probabilities in the "
                f"{'default row' if row is None else self._name(row)}, got {values.size}"
            )

    def _name(self, row: Sequence[Any]) -> str:
        return _row_name(self._parents, self._states, row)


def checked_states(node: str, states: object) -> tuple[str, ...]:
    argument = f"states of {node!r}"
    if isinstance(states, str) or not (names := ordered_names(states, argument)):
        raise InputError(f"{argument}: expected a list of one name or more, got {brief(states)}")
    return names


def checked_parents(node: str, parents: object, known: Mapping[str, object]) -> tuple[str, ...]:
    argument = f"parents of {node!r}"
    names = tuple(known_name(name, known, argument) for name in ordered_names(parents, argument))
    _limits.check_size(argument, len(names), _limits.PARENTS)
    return names


def count_entries(so_far: int, shape: Iterable[int]) -> int:
    total = so_far + math.prod(shape)
    _limits.check_size("entries in the network's tables", total, _limits.NETWORK_ENTRIES)
    return total


def check_network(network: object) -> None:
    if not isinstance(network, Network):
        raise InputError(
            f"network: expected a Network, got {brief(network)}. "
            "Make one with read_network, from_pgmpy or Network."
        )


def _row_name(parents: Sequence[str], states: Mapping[str, Sequence[str]], row: Sequence) -> str:
    labels = [states[parent][index] for parent, index in zip(parents, row, strict=True)]
    return f"row ({assignment(parents, labels)})" if parents else "row"


def _numbers(node: str, values: object) -> NDArray[np.float64]:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"table of {node!r}: expected rows of numbers, all of one length, got {brief(values)}"
        ) from None
