"""Linear structural equation models, whose soft interventions replace a node's weights."""

import dataclasses
import functools
import graphlib
import itertools
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.cells import read_cell
from .._blocks.sampling import normals
from .._core import checks
from .._core.batches import instance_shape, takes_batches
from .._core.contracts import Environment, Outcome
from .._core.errors import InputError
from .._core.pytree import field, is_traced, settle, unchecked_replace
from .._core.task import CausalModel

# Every subset of them is an action.
MOST_INTERVENABLE = checks.MAX_ACTIONS.bit_length() - 1
_WEIGHTS = ("weights", "intervened_weights")


class LinearModel(CausalModel):
    """A linear model's graph, as data. `interventions` is 1 for a node acted on, and otherwise -1.

    Attributes:
        parents: `[N, N]`, true at `[i, j]` if j is a parent of i, which it can be only if j < i.
    """

    parents: Array | np.ndarray


class LinearSEM(Environment):
    """`X[i] = bias[i] + weights[i] @ X + noise`, with Gaussian noise. The last node is the reward.

    An action is a subset of `intervenable`, whose nodes take their intervened weights and bias.
    Actions are listed by size, and then lexicographically. The context is `[N]`, every node's
    value, and the learner is told the graph as `task.model.parents`. Leading axes are instances,
    which broadcast, and each may have its own graph.

    Attributes:
        weights: `[..., N, N]`, with the edge from j into i at `[i, j]`. Parents come first: j < i.
        bias: `[..., N]`.
        intervened_weights: Row i replaces that of `weights` when node i is acted on.
        intervened_bias: Likewise.
        intervenable: The numbers of the nodes that can be acted on. By default all but the reward.
        noise_std: The standard deviation of each node's noise: one number for an instance.
        parents: `[..., N, N]`, 1 at each edge. By default the edges are where either weight is not
            zero. Traced weights need it, and give means of NaN if they stray outside it.

    Example:
        ```python
        weights = [[0, 0], [2, 0]]
        env = jaxcb.environments.LinearSEM(weights, [1, 0], weights, [3, 0], intervenable=[0])
        env.action_means()  # [2, 6]
        ```

    Reference:
        Varici, Shanmugam, Sattigeri and Tajer (2023).
    """

    weights: Any = field(ndim=2)
    bias: Any = field(ndim=1)
    intervened_weights: Any = field(ndim=2)
    intervened_bias: Any = field(ndim=1)
    intervenable: Any = field(default=None, static=True)
    noise_std: Any = field(default=1.0, ndim=0)
    parents: Any = field(default=None, ndim=2)

    def __post_init__(self) -> None:
        names = [name for name in self._field_ranks if name not in ("noise_std", "parents")]
        arrays = {name: checks.real_array(name, getattr(self, name)) for name in names}
        if self.parents is not None:
            arrays["parents"] = _checked_mask(self.parents)
        noise_std = checks.within("noise_std", self.noise_std, 0)
        arrays = self._broadcast(arrays)
        shape, nodes = arrays["bias"].shape[:-1], arrays["bias"].shape[-1]
        if np.shape(noise_std) not in ((), shape):
            raise InputError(
                f"noise_std must be one number for all nodes of an instance, and the instances "
                f"have shape {shape}, got shape {np.shape(noise_std)}"
            )
        if shape:
            noise_std = checks.broadcast(checks.real_array("noise_std", noise_std), shape)
        if self.parents is None:
            if is_traced([arrays[name] for name in _WEIGHTS]):
                raise InputError("traced weights do not show the graph: give the mask parents")
            edges = (arrays["weights"] != 0) | (arrays["intervened_weights"] != 0)
            arrays["parents"] = _checked_mask(edges)
        if not is_traced(parents := arrays["parents"]):
            _require_parents_first(parents != 0)
            for name in _WEIGHTS:
                if not is_traced(weights := arrays[name]):
                    is_stray = (weights != 0) & (parents == 0)
                    checks.refuse_where(name, weights, is_stray, "be 0 where parents has no edge")
        intervenable = _checked_nodes(self.intervenable, nodes)
        checks.require_room("the nodes' means", (*shape, 2 ** len(intervenable), nodes))
        settle(self, **arrays, intervenable=intervenable, noise_std=noise_std)

    def _broadcast(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Each array, with the instances' axes."""
        nodes = arrays["weights"].shape[-1] if arrays["weights"].ndim else 0
        own = {name: (nodes,) * self._field_ranks[name] for name in arrays}
        for name, array in arrays.items():
            if array.shape[-len(own[name]) :] != own[name] or 0 in array.shape:
                wanted = ", ".join(["nodes"] * len(own[name]))
                raise InputError(
                    f"{name} must have shape [..., {wanted}], for the {nodes} nodes of weights, "
                    f"got {array.shape}"
                )
        leading = {name: array.shape[: -len(own[name])] for name, array in arrays.items()}
        try:
            shape = np.broadcast_shapes(*leading.values())
        except ValueError:
            raise InputError(f"the instances' axes must broadcast, got {leading}") from None
        return {name: checks.broadcast(array, shape + own[name]) for name, array in arrays.items()}

    @property
    def reward_range(self) -> tuple[float, float]:
        """Rewards are unbounded."""
        return -np.inf, np.inf

    @property
    def action_labels(self) -> tuple[str, ...]:
        """Such as `do(X0, X2)`."""
        names = self._nodes
        subsets = _subsets(self.intervenable)
        return tuple(f"do({', '.join(names[node] for node in subset)})" for subset in subsets)

    @property
    def told_model(self) -> CausalModel:
        """The graph, and the nodes that each action acts on."""
        return LinearModel(self.parents != 0, nodes=self._nodes, interventions=self._interventions)

    @takes_batches
    def action_means(self) -> Any:
        """`[..., A]`, the reward with no noise. It is exact, and differentiable in the weights."""
        numeric: Any = jnp if is_traced(self) else np
        means = self._values(numeric, self._interventions > 0, 0)[..., -1]
        is_stray = (self.weights != 0) | (self.intervened_weights != 0)
        is_stray = numeric.where(self.parents != 0, ~_earlier(len(self._nodes)), is_stray)
        # Traced numbers could not be checked.
        return means * numeric.where(is_stray.any((-2, -1)), np.nan, 1)[..., None]

    def _least_scale(self, *, given_context: bool) -> float:
        zeros, is_acted_on = np.zeros_like(self.bias), self._interventions > 0
        centred = unchecked_replace(self, bias=zeros, intervened_bias=zeros)
        effects = (centred._values(np, is_acted_on, x)[..., -1] for x in np.eye(len(self._nodes)))
        return 2 * float((self.noise_std * np.sqrt(sum(x**2 for x in effects)).max(-1)).max())

    def noise(self, key: Array) -> Array:
        return normals(key, len(self._nodes))

    def step(self, state: Any, action: Any, noise: Array) -> tuple[Any, Outcome]:
        if instance_shape(self):
            raise InputError(
                "step takes one instance, and this is a batch: use simulate, or jax.vmap"
            )
        if not is_traced(action):
            checks.whole_number("action", action, least=0, most=len(self._interventions) - 1)
        is_acted_on = read_cell(self._interventions, action)[None] > 0
        values = self._values(jnp, is_acted_on, self.noise_std * noise)[0]
        return state, Outcome(values, values[-1])

    def _values(self, numeric: Any, is_acted_on: Any, noise: Any) -> Any:
        """`[..., A, N]`, every node's value for each row of `is_acted_on`, `[A, N]`."""

        def chosen(alone: Any, intervened: Any) -> Any:
            return numeric.where(is_acted_on, intervened[..., None, :], alone[..., None, :])

        # The mask keeps the gradient to the edges.
        both = [numeric.where(self.parents != 0, getattr(self, name), 0) for name in _WEIGHTS]
        values = chosen(self.bias, self.intervened_bias) + noise
        for node in range(len(self._nodes) - 1):
            values = values + chosen(*(each[..., node] for each in both)) * values[..., node, None]
        return values

    @property
    def _nodes(self) -> tuple[str, ...]:
        return (*(f"X{node}" for node in range(self.bias.shape[-1] - 1)), "Y")

    @property
    def _interventions(self) -> np.ndarray:
        return _interventions(self.intervenable, self.bias.shape[-1])

    def _to_document(self) -> dict[str, Any]:
        # Rebuilding it repeats the checks, which a gradient step would have skipped.
        env = self.replace()
        fields = {each.name: getattr(env, each.name) for each in dataclasses.fields(env)}
        fields["parents"] = env.parents.astype(int)
        return {name: np.asarray(value).tolist() for name, value in fields.items()}

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> Self:
        if missing := sorted({each.name for each in dataclasses.fields(cls)} - document.keys()):
            raise InputError(f'the key "{missing[0]}" is missing')
        return cls(**document)


def _subsets(nodes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [each for size in range(len(nodes) + 1) for each in itertools.combinations(nodes, size)]


@functools.lru_cache(maxsize=8)
def _interventions(intervenable: tuple[int, ...], nodes: int) -> np.ndarray:
    table = np.full((2 ** len(intervenable), nodes), -1, np.int32)
    for row, subset in zip(table, _subsets(intervenable), strict=True):
        row[list(subset)] = 1
    table.flags.writeable = False
    return table


def _earlier(nodes: int) -> np.ndarray:
    return np.tri(nodes, k=-1, dtype=bool)


def _checked_mask(parents: Any) -> Any:
    """As floats, so that `jax.grad` takes a whole environment."""
    if is_traced(parents):
        return jnp.asarray(parents, float)
    given = np.asarray(parents, object if isinstance(parents, list | tuple) else None)
    mask = checks.real_array("parents", given + 0 if given.dtype == bool else given)
    checks.refuse_where("parents", mask, (mask != 0) & (mask != 1), "be a mask of 0 and 1")
    return mask


def _checked_nodes(given: Any, nodes: int) -> tuple[int, ...]:
    given = range(nodes - 1) if given is None else given
    if not np.iterable(given) or isinstance(given, str):
        raise InputError(f"intervenable must be a list of nodes' numbers, got {given!r}")
    chosen = [checks.whole_number("a node of intervenable", each, 0, nodes - 1) for each in given]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"intervenable must not repeat a node, got {chosen}")
    if len(chosen) > MOST_INTERVENABLE:
        raise InputError(
            f"intervenable must have at most {MOST_INTERVENABLE} nodes, since each subset is an "
            f"action, got {len(chosen)}"
        )
    return tuple(sorted(chosen))


def _require_parents_first(edges: np.ndarray) -> None:
    is_backward = edges & ~_earlier(edges.shape[-1])
    if not is_backward.any():
        return
    *instance, child, parent = np.argwhere(is_backward)[0].tolist()
    graph = {node: np.flatnonzero(row).tolist() for node, row in enumerate(edges[*instance])}
    where = f" in instance {instance}" if instance else ""
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"the graph has a cycle{where}: {cycle}") from None
    raise InputError(
        f"each node must be listed after its parents, but{where} entry [{child}, {parent}] is an "
        f"edge from {parent} into {child}: list the nodes in the order {order}, or transpose "
        "matrices whose rows are the parents"
    )
