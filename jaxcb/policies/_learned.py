"""A soft-max policy with few enough parameters to train in seconds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .._blocks.cells import read_cell
from .._blocks.confidence import require_bounded, round_number, to_unit_range
from .._blocks.indices import best_action, mix
from .._blocks.softmax_policy import SoftmaxPolicy
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import field, settle

# fmt: off
_START = (
    0, 0, 0,   1, 0.5, 0.5,   0, 0,   0,
    0, 0, 0,   0, 0,   0,     1, 0.5, 0.5,
    0, 1,
)
# fmt: on
# How many rewards a context's mean is worth to each of its cells, if they may differ.
_CELL_PRIOR = 3.0
# A mean can round to 1, where a root has no gradient.
_LEAST_VARIANCE = 1e-12


class _State(NamedTuple):
    by_action: Tally
    by_context: Tally
    by_cell: Tally
    evidence: Array


class Learned(SoftmaxPolicy):
    """A soft-max over features of each action, to be fitted to a prior by `jaxcb.training.train`.

    An action has three estimates of its mean: from its own rewards, from the rewards pooled by
    context, and from its own rewards in each context, shrunk towards the pooled ones. Each gives
    three features: the posterior mean, its deviation, and that deviation times the share of the
    horizon left. The logits are

        4 sqrt(t + A) features . ((1 - doubt) weights[:9] + doubt weights[9:18])

    where `doubt = sigmoid(weights[18] + weights[19] * evidence)`, and `evidence` is the log Bayes
    factor against a benign environment. Actions share the weights, so one set serves any A and Z.
    Rewards must be bounded. The default is a starting point, and nothing is proved of any
    weights: a trained policy can do badly outside its prior.

    A run's diagnostic is `doubt`.

    Attributes:
        weights: `[20]`. By default the pooled estimate gives way to the shrunk one as doubt grows.
    """

    weights: Any = field(default=_START, ndim=1)

    def __post_init__(self) -> None:
        weights = checks.real_array("weights", self.weights)
        if weights.shape[-1:] != (len(_START),):
            raise InputError(f"weights must hold {len(_START)} numbers, got shape {weights.shape}")
        settle(self, weights=weights)

    def validate(self, task: Task) -> None:
        require_bounded("learned", task)

    def init(self, task: Task) -> _State:
        tallies = Tally.by_action(task), Tally.by_context(task), Tally.by_cell(task)
        return _State(*tallies, jnp.zeros((), task.dtype))

    def logits(self, state: _State, task: Task, t: Any) -> Array:
        rounds = round_number(task, t) - 1
        left = 1 - rounds / task.horizon.astype(rounds.dtype)
        doubt = self._doubt(state)
        weights = (1 - doubt) * self.weights[:9] + doubt * self.weights[9:18]
        score = sum(
            weights[3 * n] * (mean - jax.lax.stop_gradient(mean.max()))
            + (weights[3 * n + 1] + weights[3 * n + 2] * left) * jnp.sqrt(variance)
            for n, (mean, variance) in enumerate(_estimates(state, task))
        )
        return 4 * jnp.sqrt(rounds + task.actions) * score

    def update(self, state: _State, task: Task, choice: Any, outcome: Outcome) -> _State:
        reward, context = to_unit_range(task, outcome.reward), outcome.context
        cell = choice.action * task.contexts + context
        pooled = read_cell(_posterior(state.by_context)[0], context)
        count, total = (
            read_cell(table.ravel(), cell) for table in (state.by_cell.count, state.by_cell.total)
        )
        own = (total + _CELL_PRIOR * pooled) / (count.astype(total.dtype) + _CELL_PRIOR)
        ratio = (reward * own + (1 - reward) * (1 - own)) / (
            reward * pooled + (1 - reward) * (1 - pooled)
        )
        # After millions of equal rewards a prediction rounds to certainty, and says nothing more.
        gain = jnp.log(jnp.where((ratio > 0) & (ratio < jnp.inf), ratio, 1))
        state = super().update(state, task, choice, Outcome(context, reward))
        return state._replace(evidence=state.evidence + gain)

    # The evidence depends on the order of the rewards, which counts do not give.
    absorb = Policy.absorb

    def recommend(self, state: _State, task: Task) -> Array:
        doubt, (_, pooled, shrunk) = self._doubt(state), _estimates(state, task)
        return best_action((1 - doubt) * pooled[0] + doubt * shrunk[0], task)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return {"doubt": self._doubt(state)}

    def _doubt(self, state: _State) -> Array:
        return jax.nn.sigmoid(self.weights[18] + self.weights[19] * state.evidence)


def _estimates(state: _State, task: Task) -> list[tuple[Array, Array]]:
    """The posterior mean and variance of each action's mean: its own, pooled and shrunk."""
    by_context, variances = _posterior(state.by_context)
    cells, cell_variances = _posterior(state.by_cell, by_context, _CELL_PRIOR)
    marginals = task.marginals
    return [
        _posterior(state.by_action),
        (mix(marginals, by_context), (marginals**2 * variances).sum(1)),
        ((marginals * cells).sum(1), (marginals**2 * cell_variances).sum(1)),
    ]


def _posterior(tally: Tally, prior: Any = 0.5, worth: float = 2.0) -> tuple[Array, Array]:
    """The mean and variance of each Beta posterior, from a prior mean worth so many rewards."""
    size = tally.count.astype(tally.total.dtype) + worth
    mean = (tally.total + worth * prior) / size
    return mean, jnp.maximum(mean * (1 - mean), _LEAST_VARIANCE) / (size + 1)
