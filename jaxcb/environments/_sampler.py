"""Drawing a Bayesian network's nodes under an intervention, a generation or a node at a time."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.categorical import invert
from .._blocks.cells import read_cell
from .._blocks.sampling import uniforms
from .._core import checks
from .._core.pytree import PyTree, field

if TYPE_CHECKING:
    from ..causal import Network

#: For each action, the number of the state that it gives each node that it sets.
Settings = Sequence[dict[str, int]]


class _Generation(NamedTuple):
    """Nodes that can be drawn together, with the earlier generations that hold their parents."""

    start: int
    stop: int
    sources: tuple[int, ...]
    most_parents: int
    most_states: int


class Room(NamedTuple):
    """The sizes to which a sampler's arrays are filled out, so that several can be stacked."""

    nodes: int
    entries: int
    set_nodes: int
    states: int


class Sampler(PyTree):
    """Some nodes of a network with their ancestors, M in all, listed by generation.

    Attributes:
        cumulative: The running sums of every row of every table, laid end to end.
        starts: `[M]`, where each node's table starts.
        sizes: `[M]`, its number of states.
        parents: `[M, K]`, each parent's place among the nodes of the generation's sources. With
            None the graph is data: nodes are drawn in turn, and `strides` has a column for each.
        strides: `[M, K]`, how far one state of that parent moves the row; 0 for no parent.
        set_nodes: `[A, S]`, the nodes that each action sets, filled out with -1.
        set_states: `[A, S]`, their states.
        wanted: The places of the nodes that were asked for.
    """

    cumulative: Any
    starts: Any
    sizes: Any
    parents: Any
    strides: Any
    set_nodes: Any
    set_states: Any
    wanted: Any
    generations: tuple[_Generation, ...] = field(static=True)

    @classmethod
    def of(cls, network: "Network", wanted: Sequence[str], settings: Settings) -> Self:
        import networkx as nx

        dag = network.graph.ancestral(set(wanted)).to_networkx()
        layers = [sorted(layer) for layer in nx.topological_generations(dag)]
        layer_of = {node: number for number, layer in enumerate(layers) for node in layer}
        place = {node: number for number, node in enumerate(layer_of)}
        generations, parents = [], []
        for layer in layers:
            families = [network.parents(node) for node in layer]
            sources = sorted({layer_of[parent] for family in families for parent in family})
            among = {n: i for i, n in enumerate(n for each in sources for n in layers[each])}
            parents += [[among[parent] for parent in family] for family in families]
            start, most_states = place[layer[0]], max(len(network.states(n)) for n in layer)
            shape = tuple(sources), max(map(len, families)), most_states
            generations.append(_Generation(start, start + len(layer), *shape))
        tables = [network.table(node) for node in place]
        # Dividing by the last sum leaves no room after the last state that is possible.
        running = [(sums := table.cumsum(-1)) / sums[..., -1:] for table in tables]
        kept = [{place[n]: state for n, state in each.items() if n in place} for each in settings]
        return cls(
            cumulative=np.concatenate([np.ones(0), *(each.ravel() for each in running)]),
            starts=np.cumsum([0] + [table.size for table in tables], dtype=np.int32)[:-1],
            sizes=np.array([table.shape[-1] for table in tables], np.int32),
            parents=padded(parents, 0),
            strides=padded([strides_of(table.shape)[:-1] for table in tables], 0),
            set_nodes=padded([list(each) for each in kept], -1),
            set_states=padded([list(each.values()) for each in kept], -1),
            wanted=np.array([place[node] for node in wanted], np.int32),
            generations=tuple(generations),
        )

    def noise(self, key: Array) -> Array:
        """`[M]`, a uniform for each node."""
        return uniforms(key, len(self.sizes))

    def draw(self, action: Any, noise: Array) -> Array:
        """The state of each wanted node, as int32."""
        if not self.generations:
            return jnp.zeros(0, jnp.int32)
        nodes, states = (read_cell(each, action) for each in (self.set_nodes, self.set_states))
        is_set = nodes[:, None] == jnp.arange(len(self.sizes), dtype=jnp.int32)
        forced = jnp.where(is_set, states[:, None], -1).max(0)
        if self.parents is None:
            return self._draw_in_turn(forced, noise)
        drawn: list[Array] = []
        for start, stop, sources, most_parents, most_states in self.generations:
            own = slice(start, stop)
            rows = self.starts[own]
            if sources:
                known = jnp.concatenate([drawn[each] for each in sources])
                values = known[self.parents[own, :most_parents]]
                rows = rows + (values * self.strides[own, :most_parents]).sum(1, dtype=jnp.int32)
            free = jax.vmap(invert, (None, 0, 0, 0, None))(
                jnp.asarray(self.cumulative), rows, self.sizes[own], noise[own], most_states
            )
            drawn.append(jnp.where(forced[own] < 0, free, forced[own]))
        return jnp.concatenate(drawn)[self.wanted]

    def _draw_in_turn(self, forced: Array, noise: Array) -> Array:
        nodes, cumulative = jnp.arange(len(forced), dtype=jnp.int32), jnp.asarray(self.cumulative)

        def draw_one(values: Array, own: tuple[Array, ...]) -> tuple[Array, None]:
            node, start, size, strides, state, uniform = own
            row = start + (values * strides).sum(dtype=jnp.int32)
            free = invert(cumulative, row, size, uniform, self.generations[0].most_states)
            return jnp.where(nodes == node, jnp.where(state < 0, free, state), values), None

        by_node = nodes, self.starts, self.sizes, self.strides, forced, noise
        values, _ = jax.lax.scan(draw_one, 0 * nodes, by_node)
        # The fast back ends compare more quickly than they gather.
        return jnp.where(self.wanted[:, None] == nodes, values, 0).sum(1, dtype=jnp.int32)

    @property
    def room(self) -> Room:
        states = max((each.most_states for each in self.generations), default=1)
        return Room(len(self.sizes), len(self.cumulative), self.set_nodes.shape[1], states)

    def in_turn(self, room: Room) -> Self:
        """The same sampler, with nothing of its graph compiled in. Spare nodes have one state."""
        strides = np.zeros((room.nodes, room.nodes), np.int32)
        if self.parents is None:
            strides = filled_out(self.strides, strides.shape, 0)
        for start, stop, sources, *_ in self.generations:
            if sources:
                known = np.concatenate([np.arange(*self.generations[each][:2]) for each in sources])
                cells = np.arange(start, stop)[:, None], known[self.parents[start:stop]]
                np.add.at(strides, cells, self.strides[start:stop])
        settings = len(self.set_nodes), room.set_nodes
        return type(self)(
            cumulative=filled_out(self.cumulative, (room.entries,), 1),
            starts=filled_out(self.starts, (room.nodes,), 0),
            sizes=filled_out(self.sizes, (room.nodes,), 1),
            parents=None,
            strides=strides,
            set_nodes=filled_out(self.set_nodes, settings, -1),
            set_states=filled_out(self.set_states, settings, -1),
            wanted=self.wanted,
            generations=(_Generation(0, room.nodes, (), room.nodes, room.states),),
        )

    def to_document(self) -> dict[str, Any]:
        """Each node's parents and table, the nodes that are wanted, and what each action sets."""
        own = jax.device_get(self.in_turn(self.room))
        nodes = []
        for start, size, strides in zip(own.starts, own.sizes, own.strides, strict=True):
            parents = np.argsort(-strides, kind="stable")[: np.count_nonzero(strides)]
            shape = *own.sizes[parents], size
            running = own.cumulative[start : start + math.prod(shape)].reshape(shape)
            table = np.diff(running / running[..., -1:], prepend=0) if size > 1 else np.ones(shape)
            nodes.append({"parents": parents.tolist(), "table": table.tolist()})
        pairs = np.stack([own.set_nodes, own.set_states], -1).tolist()
        settings = [[pair for pair in action if pair[0] >= 0] for action in pairs]
        return {"nodes": nodes, "observed": own.wanted.tolist(), "settings": settings}

    @staticmethod
    def read_document(saved: Mapping[str, Any]) -> tuple["Network", list[str], Settings]:
        """The arguments of `of`. Names sort as the nodes are listed, which keeps the draws."""
        from ..causal import Network, Node

        names = {index: f"{index:09}" for index in range(len(saved["nodes"]))}
        nodes = [
            Node(
                name,
                range(np.shape(node["table"])[-1]),
                node["table"],
                parents=[names[parent] for parent in node["parents"]],
            )
            for name, node in zip(names.values(), saved["nodes"], strict=True)
        ]
        network = Network(nodes)
        settings = [{names[node]: state for node, state in pairs} for pairs in saved["settings"]]
        for node, state in {pair for setting in settings for pair in setting.items()}:
            checks.whole_number("a state that is set", state, 0, len(network.states(node)) - 1)
        return network, [names[node] for node in saved["observed"]], settings


def filled_out(array: np.ndarray, shape: Sequence[int], filler: int) -> np.ndarray:
    margins = [(0, most - size) for most, size in zip(shape, array.shape, strict=True)]
    return np.pad(array, margins, constant_values=filler)


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def padded(rows: Sequence[Sequence[int]], filler: int) -> np.ndarray:
    """An int32 table of rows of different lengths, with one column at least."""
    table = np.full((len(rows), max([1, *map(len, rows)])), filler, np.int32)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
