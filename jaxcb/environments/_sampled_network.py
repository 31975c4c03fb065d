"""A Bayesian network that is drawn node by node, for contexts that are too many to list."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from jax import Array

from .._blocks.cells import read_cell
from .._core import checks
from .._core.batches import instance_shape, takes_batches
from .._core.contracts import Environment, Outcome
from .._core.errors import InputError
from .._core.pytree import field, unchecked_replace
from .._core.stacks import stack, without_differing
from .._core.task import CausalModel
from ._likelihood import MOST_ENTRIES, Likelihood
from ._sampler import Room, Sampler, Settings
from ._structure import Structure

if TYPE_CHECKING:
    from ..causal import BanditTables, Network


class NetworkModel(CausalModel):
    """The law of a network's context under each action."""

    sampler: Sampler
    likelihood: Likelihood | None

    @classmethod
    def of(
        cls, network: "Network", context: Sequence[str], settings: Settings, **told: Any
    ) -> Self:
        laws = (kind.of(network, context, settings) for kind in (Sampler, Likelihood))
        return cls(*laws, **told)  # type: ignore[arg-type]

    def draw_context(self, action: Any, key: Array) -> Array:
        return self.sampler.draw(action, self.sampler.noise(key))

    def log_likelihood(self, context: Array) -> Array:
        if self.likelihood is None:
            raise InputError(
                "the policy needs the likelihood of a context, which in this network would take "
                f"over {MOST_ENTRIES:,} entries a round: add more of the context's ancestors to "
                "it, or use fewer actions"
            )
        return self.likelihood(context)


class SampledNetwork(Environment):
    """An environment whose context is an array: the number of each context node's state.

    In a `stack` of networks with different graphs, each one's graph is data, and none is told.

    Attributes:
        sampler: It draws the context's nodes and then the reward's.
        payments: What each state of the reward's node pays.
        exact_means: `[A]`, by variable elimination.
    """

    sampler: Sampler
    told_model: CausalModel
    payments: Any = field(ndim=1)
    exact_means: Any = field(ndim=1)
    reward_range: Any
    action_labels: Any = field(default=None, static=True)

    @classmethod
    def of(
        cls,
        network: "Network",
        context: Sequence[str],
        reward: tuple[str, np.ndarray],
        tables: "BanditTables",
        reward_range: tuple[float, float],
    ) -> Self:
        """`reward` is a node and its payments, and `tables` are those of the empty context."""
        settings = [_numbered(network, each) for each in tables.interventions]
        told = Structure.of(network, context, tables.interventions).told()
        model = NetworkModel.of(network, context, settings, **told)
        sampler = Sampler.of(network, [*context, reward[0]], settings)
        means = tables.action_means()
        return cls(sampler, model, reward[1], means, reward_range, tables.action_labels)

    @takes_batches
    def action_means(self) -> Any:
        return self.exact_means

    def noise(self, key: Array) -> Array:
        return self.sampler.noise(key)

    def step(self, state: Any, action: Any, noise: Array) -> tuple[Any, Outcome]:
        values = self.sampler.draw(action, noise)
        return state, Outcome(values[:-1], read_cell(self.payments, values[-1]))

    @classmethod
    def _stackable(cls, members: list[Self]) -> list[Self]:
        if len(set(map(_form, members))) == 1 or any(map(instance_shape, members)):
            return members
        models: list[Any] = [env.told_model for env in members]
        models = without_differing(models, "graph", "nodes")
        if all(hasattr(model, "sampler") for model in models):
            samplers = _in_turn([model.sampler for model in models])
            likelihoods = Likelihood.padded([model.likelihood for model in models])
            models = [
                unchecked_replace(model, sampler=sampler, likelihood=likelihood)
                for model, sampler, likelihood in zip(models, samplers, likelihoods, strict=True)
            ]
        samplers = _in_turn([env.sampler for env in members])
        members = without_differing(members, "action_labels")
        return [
            unchecked_replace(env, sampler=sampler, told_model=model)
            for env, sampler, model in zip(members, samplers, models, strict=True)
        ]

    def _to_document(self) -> dict[str, Any]:
        shape = instance_shape(self)
        members = [self[index] for index in np.ndindex(shape)] if shape else [self]
        model, graph = self.told_model, self.told_model.graph
        return {
            "shape": shape,
            "action_labels": self.action_labels,
            "told_nodes": model.nodes,
            "told_graph": graph and [graph.nodes, graph.edges, sorted(graph.hidden)],
            "tells_law": hasattr(model, "sampler"),
            "instances": [
                env.sampler.to_document()
                | {
                    "payments": np.asarray(env.payments).tolist(),
                    "reward_range": list(map(float, env.reward_range)),
                    "told_interventions": np.asarray(env.told_model.interventions).tolist(),
                }
                for env in members
            ],
        }

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> "SampledNetwork":
        from ..causal import CausalGraph

        if graph := document["told_graph"]:
            graph = CausalGraph(map(tuple, graph[1]), nodes=graph[0], hidden=graph[2])

        def instance(saved: Mapping[str, Any]) -> SampledNetwork:
            network, (*context, reward), settings = Sampler.read_document(saved)
            table = np.array(saved["told_interventions"], np.int64).reshape(len(settings), -1)
            told: dict[str, Any] = {
                "graph": graph,
                "nodes": document["told_nodes"],
                "interventions": table.astype(np.min_scalar_type(-table.max(initial=0) - 1)),
                "node_sizes": tuple(len(network.states(node)) for node in context),
            }
            model = CausalModel(**told)
            if document["tells_law"]:
                model = NetworkModel.of(network, context, settings, **told)
            low, high = map(float, checks.reward_range(saved["reward_range"]))
            payments = checks.within("payments", saved["payments"], low, high)
            return cls(
                Sampler.of(network, [*context, reward], settings),
                model,
                payments,
                exact_means(network, reward, payments, settings),
                (low, high),
                checks.labels("action_labels", document["action_labels"], len(settings)),
            )

        members, shape = list(map(instance, document["instances"])), tuple(document["shape"])
        if len(members) != math.prod(shape):
            raise InputError(f"it has {len(members)} instances, and the shape {list(shape)}")
        return stack(members)[np.arange(len(members)).reshape(shape)] if shape else members[0]


def exact_means(
    network: "Network", reward: str, payments: np.ndarray, settings: Settings
) -> np.ndarray:
    """`[A]`. Only what is set among the reward's ancestors counts, so many actions are as one."""
    from ..causal import tabulate

    ancestors = set(network.graph.ancestral({reward}).nodes)
    effects = [tuple(pair for pair in one.items() if pair[0] in ancestors) for one in settings]
    rows = {effect: row for row, effect in enumerate(dict.fromkeys(effects))}
    actions = [{node: network.states(node)[state] for node, state in effect} for effect in rows]
    tables = tabulate(
        network, intervene=actions, context=(), reward=(reward, payments), include_null=False
    )
    return tables.action_means()[[rows[effect] for effect in effects]]


def _form(env: SampledNetwork) -> object:
    leaves, form = jax.tree.flatten(env)
    return form, *map(np.shape, leaves)


def _in_turn(samplers: list[Sampler]) -> list[Sampler]:
    room = Room(*map(max, zip(*(sampler.room for sampler in samplers), strict=True)))
    return [sampler.in_turn(room) for sampler in samplers]


def _numbered(network: "Network", intervention: Mapping[str, str]) -> dict[str, int]:
    return {node: network.states(node).index(state) for node, state in intervention.items()}
