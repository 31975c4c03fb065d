"""Thompson sampling for linear models: a ridge regression for each node, alone and acted on.

A regression's features are a constant and then the nodes, with zero for those that are no parent,
so that the graph is data. The 2N regressions lie side by side on the last axis.
"""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.cells import read_cell, write_cells
from .._blocks.confidence import settle_positive
from .._blocks.index_policy import IndexPolicy
from .._blocks.indices import best_action
from .._blocks.sampling import normals
from .._blocks.sums import add_compensated
from .._core.contracts import Outcome, Task
from .._core.errors import InputError


class _Posterior(NamedTuple):
    """`V = U' D U` and `g = U' D z`, with U unit upper triangular, for each regression.

    `V` is never formed: its condition number passes float32's range once the nodes are large.

    Attributes:
        diagonal: `[N, 2N]`, D.
        rows: `[N, N + 1, 2N]`, U with z as its last column.
        diagonal_excess, rows_excess: What rounding has added, without which learning would stop
            at 2^24 observations.
    """

    diagonal: Array
    diagonal_excess: Array
    rows: Array
    rows_excess: Array

    def add(self, observed: Array, weight: Array) -> "_Posterior":
        """After features and a target, `[N + 1, 2N]`, by Gentleman's (1973) rotations."""

        def rotate(carry: tuple[Array, Array], row: tuple[Array, _Posterior]) -> Any:
            (rest, weight), (feature, old) = carry, row
            pivot = read_cell(rest, feature)
            diagonal = add_compensated(old.diagonal, old.diagonal_excess, weight * pivot * pivot)
            rest, share = rest - pivot * old.rows, weight / diagonal[0]
            rows = add_compensated(old.rows, old.rows_excess, share * pivot * rest)
            return (rest, share * old.diagonal), _Posterior(*diagonal, *rows)

        return lax.scan(rotate, (observed, weight), (_numbers(self.rows), self))[1]

    def coefficients(self, noise: Array) -> Array:
        """`[N, 2N]`, `V^-1 g` plus a term whose covariance is `V^-1` if the noise is standard."""

        def solve(known: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
            feature, entries, shift = row
            return write_cells(feature, [known], [shift - (entries * known).sum(0)])[0], None

        # With -1 as the target's coefficient, one sum gives z less the known terms.
        start = jnp.concatenate([jnp.zeros_like(noise), jnp.full_like(noise[:1], -1)])
        rows = _numbers(self.rows), self.rows, noise / jnp.sqrt(self.diagonal)
        return lax.scan(solve, start, rows, reverse=True)[0][:-1]


class LinSEMTS(IndexPolicy):
    """Thompson sampling for a linear model with a known graph and soft interventions.

    Each node is regressed on its parents and a constant, from `V = I`: once for the rounds that
    leave it alone, and once for those that act on it. A round draws all the weights from
    `N(V^-1 g, scale^2 V^-1)` and plays the action that is best under them. It recommends the best
    under the estimates `V^-1 g`, which are its diagnostics, named as in `LinearSEM`.

    Attributes:
        scale: The standard deviation that is assumed of each node's noise, and of each weight.

    Reference:
        Varici, Shanmugam, Sattigeri and Tajer (2023).
    """

    _reads_nodes: ClassVar[bool] = True
    _plays_any_table: ClassVar[bool] = False

    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.scale is None:
            raise InputError("scale must be a number, got None")
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        parents = np.asarray(_parents(task))
        if parents.shape[-2:] != task.model.interventions.shape[-1:] * 2 or np.triu(parents).any():
            raise InputError(
                "linsem-ts needs parents to be a mask [nodes, nodes] in which each node is listed "
                "after its parents"
            )

    def init(self, task: Task) -> _Posterior:
        nodes = len(_parents(task))
        diagonal = jnp.ones((nodes, 2 * nodes), task.dtype)
        rows = jnp.eye(nodes, nodes + 1, dtype=task.dtype)[..., None] * diagonal[0]
        return _Posterior(diagonal, jnp.zeros_like(diagonal), rows, jnp.zeros_like(rows))

    def index(self, state: _Posterior, task: Task, t: Any, key: Array) -> Array:
        is_used = _is_used(task)
        noise = self.scale * normals(key, is_used.size).reshape(is_used.shape)
        return _action_means(state.coefficients(jnp.where(is_used, noise, 0)), task)

    def update(self, state: _Posterior, task: Task, choice: Any, outcome: Outcome) -> _Posterior:
        values = jnp.asarray(task.node_values(outcome.context), task.dtype)
        features = jnp.concatenate([jnp.ones(1, task.dtype), values[:-1]])
        features = jnp.where(_is_used(task), features[:, None], 0)
        observed = jnp.concatenate([features, jnp.concatenate([values, values])[None]])
        is_acted_on = read_cell(task.interventions, choice.action) >= 0
        return state.add(observed, jnp.concatenate([~is_acted_on, is_acted_on]).astype(task.dtype))

    def recommend(self, state: _Posterior, task: Task) -> Array:
        estimates = state.coefficients(jnp.zeros_like(state.diagonal))
        return best_action(_action_means(estimates, task), task)

    def diagnostics(self, state: _Posterior, task: Task) -> dict[str, Array]:
        estimates = state.coefficients(jnp.zeros_like(state.diagonal)).T
        weights = jnp.concatenate([estimates[:, 1:], jnp.zeros_like(estimates[:, :1])], 1)
        nodes = len(state.diagonal)
        return {
            "weights": weights[:nodes],
            "bias": estimates[:nodes, 0],
            "intervened_weights": weights[nodes:],
            "intervened_bias": estimates[nodes:, 0],
        }


def _parents(task: Task) -> Array:
    parents = getattr(task.model, "parents", None)
    if parents is None or task.model.interventions is None:
        raise InputError(
            "linsem-ts needs a linear model that tells each node's parents, such as a LinearSEM "
            "or random-linear-sem"
        )
    return parents


def _is_used(task: Task) -> Array:
    """`[N, 2N]`, the features of each regression. The reward is no node's parent."""
    parents = jnp.asarray(_parents(task), bool).T
    is_used = jnp.concatenate([jnp.ones_like(parents[:1]), parents[:-1]])
    return jnp.concatenate([is_used, is_used], 1)


def _action_means(coefficients: Array, task: Task) -> Array:
    """`[A]`, the reward with no noise, worked out node by node for all actions at once."""
    nodes = len(coefficients)

    def follow(means: Array, node: tuple[Array, Array, Array, Array]) -> tuple[Array, None]:
        number, is_acted_on, alone, intervened = node
        weights = jnp.where(is_acted_on, intervened[:, None], alone[:, None])
        return write_cells(number + 1, [means], [(weights * means[:-1]).sum(0)])[0], None

    rows = coefficients.T
    each_node = _numbers(coefficients), task.interventions.T >= 0, rows[:nodes], rows[nodes:]
    # The first row is the constant. The later ones are written before any weight reaches them.
    start = jnp.ones((nodes + 1, task.actions), task.dtype)
    return lax.scan(follow, start, each_node)[0][-1]


def _numbers(rows: Array) -> Array:
    return jnp.arange(len(rows), dtype=jnp.int32)
