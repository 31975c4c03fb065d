"""The network behind a table: its graph, what each action sets, and the context's nodes."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._core import checks
from .._core.errors import InputError
from .._core.task import CausalModel

if TYPE_CHECKING:
    from ..causal import Network


class ListedModel(CausalModel):
    """The model of a network whose context is one number, with the last node fastest.

    Attributes:
        form_was_asked: False if only the network's size made the context a number.
    """

    form_was_asked: bool

    def node_values(self, context: Array) -> Array:
        sizes = self.node_sizes
        strides = [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]
        return (
            jnp.asarray(context)[..., None]
            // np.array(strides, np.int32)
            % np.array(sizes, np.int32)
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Structure:
    """It holds no array, so that a gradient or a batch of its environment has none of it.

    Attributes:
        graph_nodes, edges, hidden: Those of the `CausalGraph`, which is slow to import.
        nodes: The context's, and then the others that an action sets.
        sizes: The number of states of each of the context's nodes.
        settings: For each action, pairs of a place in `nodes` and the state that it is set to.
    """

    graph_nodes: tuple[str, ...]
    edges: tuple[tuple[str, str], ...]
    hidden: tuple[str, ...]
    nodes: tuple[str, ...]
    sizes: tuple[int, ...]
    settings: tuple[tuple[tuple[int, int], ...], ...]
    form_was_asked: bool = True

    @classmethod
    def of(
        cls,
        network: "Network",
        context: Sequence[str],
        interventions: Sequence[Mapping[str, str]],
        form_was_asked: bool = True,
    ) -> Self:
        nodes = tuple(dict.fromkeys([*context, *(node for each in interventions for node in each)]))
        places = {node: place for place, node in enumerate(nodes)}
        settings = tuple(
            tuple((places[node], network.states(node).index(state)) for node, state in each.items())
            for each in interventions
        )
        graph, sizes = network.graph, tuple(len(network.states(node)) for node in context)
        described = graph.nodes, graph.edges, tuple(sorted(graph.hidden))
        return cls(*described, nodes, sizes, settings, form_was_asked)

    @classmethod
    def from_document(cls, document: object) -> Self:
        """From `dataclasses.asdict` of one, after JSON has made lists of its tuples."""

        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        try:
            structure = cls(**{key: frozen(each) for key, each in dict(document).items()})  # type: ignore[call-overload]
            hash(structure), structure.model(), math.prod(map(int, structure.sizes))
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise InputError(f'"told_structure" is damaged: {error}') from None
        return structure

    def shared_with(self, other: Self) -> Self | None:
        """What holds of both: no graph if theirs differ, and nothing if their actions do."""
        if (self.sizes, self.settings) != (other.sizes, other.settings):
            return None
        shared = dataclasses.replace(
            self, form_was_asked=self.form_was_asked & other.form_was_asked
        )
        if (self.graph_nodes, self.edges, self.hidden) != (
            other.graph_nodes,
            other.edges,
            other.hidden,
        ):
            shared = dataclasses.replace(shared, graph_nodes=(), edges=(), hidden=())
        if self.nodes != other.nodes:
            shared = dataclasses.replace(shared, nodes=tuple(map(str, range(len(self.nodes)))))
        return shared

    def fits(self, actions: int, contexts: int) -> bool:
        return (len(self.settings), math.prod(self.sizes)) == (actions, contexts)

    def told(self) -> dict[str, Any]:
        """The fields that every `CausalModel` has."""
        from ..causal import CausalGraph

        checks.require_room("interventions", shape := (len(self.settings), len(self.nodes)))
        most = max((state for each in self.settings for _, state in each), default=0)
        interventions = np.full(shape, -1, np.min_scalar_type(-most - 1))
        for row, each in zip(interventions, self.settings, strict=True):
            row[[place for place, _ in each]] = [state for _, state in each]
        graph = CausalGraph(self.edges, nodes=self.graph_nodes, hidden=self.hidden)
        return {
            "graph": graph if self.graph_nodes else None,
            "nodes": self.nodes,
            "interventions": interventions,
            "node_sizes": self.sizes,
        }

    def model(self) -> CausalModel:
        """What the learner is told."""
        return ListedModel(self.form_was_asked, **self.told())

    def __repr__(self) -> str:
        return f"<{len(self.graph_nodes)} nodes, {len(self.sizes)} of them the context>"
