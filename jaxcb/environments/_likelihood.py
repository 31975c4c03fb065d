"""The likelihood of a network's context under each action, with its unseen ancestors summed out.

Tables that share an unseen node form a group, whose unseen states are listed. A *term* is one
group's probability with some of its nodes set, and an action's likelihood is a product of one term
from each group. Most actions leave most groups alone, so they share those terms.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._core.pytree import PyTree
from ._sampler import Settings, filled_out, padded, strides_of

if TYPE_CHECKING:
    from ..causal import Network

#: The entries that one context may take, over all its terms or all actions.
MOST_ENTRIES = 2**20
# The first two logs, which fill out a term's tables and its unseen states.
_ONE, _ZERO = 0, 1


class Likelihood(PyTree):
    """P terms, each with up to H unseen states and F tables, each with up to K nodes that are seen.

    Attributes:
        logs: The log of every table, laid end to end.
        places: `[P, H, F]`, the entry of `logs` if every node that is seen were in state 0.
        seen: `[P, F, K]`, those nodes' places in the context.
        strides: `[P, F, K]`, how far one state of each moves the entry.
        terms: `[A, groups]`, the terms of each action.
    """

    logs: Any
    places: Any
    seen: Any
    strides: Any
    terms: Any

    @classmethod
    def of(cls, network: "Network", context: Sequence[str], settings: Settings) -> Self | None:
        """None if a context would take more than `MOST_ENTRIES`."""
        groups = _groups(network, context)
        sizes = {node: len(network.states(node)) for group in groups for node in group}
        states = [math.prod(sizes[n] for n in group if n not in context) for group in groups]
        if len(settings) * len(groups) > MOST_ENTRIES:
            return None
        numbers: dict[tuple[int, tuple[int, ...]], int] = {}
        terms = [
            [
                numbers.setdefault((g, tuple(each.get(n, -1) for n in group)), len(numbers))
                for g, group in enumerate(groups)
            ]
            for each in settings
        ]
        shape = len(numbers), max(states, default=1), max(map(len, groups), default=1)
        if math.prod(shape) > MOST_ENTRIES:
            return None

        # A node that is set has, for its table, one row of an identity matrix.
        most = max(sizes.values(), default=1)
        tables = [np.array([1.0, 0.0]), np.eye(most), *map(network.table, sizes)]
        _, identity, *rest = np.cumsum([0] + [table.size for table in tables])
        starts, where = dict(zip(sizes, rest, strict=False)), {n: i for i, n in enumerate(context)}
        places = np.full(shape, _ONE, np.int32)
        seen: list[dict[int, int]] = []
        for term, (g, values) in enumerate(numbers):
            unseen = [node for node in groups[g] if node not in where]
            listed = np.indices([sizes[node] for node in unseen]).reshape(len(unseen), states[g])
            state_of = dict(zip(unseen, listed, strict=True))
            for column, (node, value) in enumerate(zip(groups[g], values, strict=True)):
                family = (*network.parents(node), node) if value < 0 else (node,)
                pairs = list(zip(family, strides_of([sizes[n] for n in family]), strict=True))
                start = starts[node] if value < 0 else identity + value * most
                offsets = sum(stride * state_of[n] for n, stride in pairs if n in state_of)
                places[term, : states[g], column] = start + offsets
                seen.append({where[n]: stride for n, stride in pairs if n in where})
            places[term, states[g] :] = _ZERO
            seen += [{}] * (shape[2] - len(values))
        with np.errstate(divide="ignore"):
            logs = np.log(np.concatenate([table.ravel() for table in tables]))
        nodes, strides = (
            padded([list(e) for e in seen], 0),
            padded([[*e.values()] for e in seen], 0),
        )
        form = shape[0], shape[2], nodes.shape[1]
        chosen = np.array(terms, np.int32).reshape(len(settings), len(groups))
        return cls(logs, places, nodes.reshape(form), strides.reshape(form), chosen)

    @classmethod
    def padded(cls, members: Sequence["Likelihood | None"]) -> Sequence["Likelihood | None"]:
        """Filled out to one shape, so that they can be stacked. If any is None, all are."""
        known = [each for each in members if each is not None]
        if len(known) < len(members):
            return [None] * len(members)
        logs, places, seen, terms = (
            np.max([getattr(each, name).shape for each in known], 0)
            for name in ("logs", "places", "seen", "terms")
        )

        def filled(one: Likelihood) -> Likelihood:
            # A spare table changes no product, and a spare state adds nothing to a sum.
            own = filled_out(one.places, (*one.places.shape[:2], places[2]), _ONE)
            own = filled_out(own, (places[0] + 1, *places[1:]), _ZERO)
            # The last term is 1, and stands for the groups that this network lacks.
            own[len(one.places) :, 0] = _ONE
            form = seen[0] + 1, *seen[1:]
            return cls(
                filled_out(one.logs, logs, 0),
                own,
                filled_out(one.seen, form, 0),
                filled_out(one.strides, form, 0),
                filled_out(one.terms, terms, places[0]),
            )

        return list(map(filled, known))

    def __call__(self, context: Array) -> Array:
        """`[A]`, in logs."""
        if not len(self.places):
            return jnp.zeros(len(self.terms))
        offsets = (jnp.asarray(context)[self.seen] * self.strides).sum(-1, dtype=jnp.int32)
        entries = jnp.where(self.places == _ZERO, _ZERO, self.places + offsets[:, None])
        each = jax.nn.logsumexp(jnp.asarray(self.logs)[entries].sum(-1), 1)
        return each[self.terms].sum(1)


def _groups(network: "Network", context: Sequence[str]) -> list[list[str]]:
    """The context's nodes and their ancestors, joined through the parents that are not seen."""
    import networkx as nx

    dag = network.graph.ancestral(context).to_networkx()
    dag.remove_edges_from(list(dag.out_edges(context)))
    return sorted(sorted(group) for group in nx.weakly_connected_components(dag))
