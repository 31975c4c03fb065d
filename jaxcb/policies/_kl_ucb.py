"""KL-UCB: upper confidence bounds from the Bernoulli divergence."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from .._blocks.beta_counts import from_unit_range
from .._blocks.confidence import require_bounded, round_number, to_unit_range
from .._blocks.index_policy import IndexPolicy
from .._blocks.recommending import best_supported
from .._blocks.sampling import uniforms
from .._blocks.tallies import untried_first
from .._blocks.tally import Tally
from .._core import checks
from .._core.contracts import Task
from .._core.pytree import settle

# Two steps leave an error below 2e-6.
_NEWTON_STEPS = 2
_TINY = 1e-12


class KLUCB(IndexPolicy):
    """KL-UCB, by action, for bounded rewards. Untried actions come first.

    With rewards mapped to [0, 1], the index at round t is the greatest q for which
    `n_a kl(mean_a, q) <= log t + c log log t`.

    Attributes:
        c: The weight of `log log t`. The source proves its bound for 3 and recommends 0.
        random_ties: Break ties afresh in each round, and not by the run's order of preference. It
            matters where several actions have paid the most every time.

    Reference:
        Garivier and Cappé (2011).
    """

    c: float = 0.0
    random_ties: bool = False

    def __post_init__(self) -> None:
        settle(self, c=checks.within("c", self.c, 0))
        checks.flag("random_ties", self.random_ties)

    def validate(self, task: Task) -> None:
        require_bounded("kl-ucb", task)

    def init(self, task: Task) -> Tally:
        return Tally.by_action(task)

    def recommend(self, state: Tally, task: Task) -> Array | None:
        return best_supported(state, task)

    def index(self, state: Tally, task: Task, t: Any, key: Any) -> Array:
        log_round = jnp.log(round_number(task, t))
        level = log_round + self.c * jnp.log(jnp.maximum(log_round, 1))
        upper = _kl_upper(to_unit_range(task, state.mean), level * state.inverse_root**2)
        upper = untried_first(upper, state.count, 1)
        if self.random_ties:
            upper = upper + jnp.where(upper == upper.max(), uniforms(key, task.actions), 0)
        return from_unit_range(task, upper)


def _kl_upper(mean: Array, divergence: Array) -> Array:
    """The q above `mean` with `kl(mean, q) = divergence`.

    Newton's method runs on `y = log((1 - mean) / (1 - q))`, in which the divergence is convex and
    has no pole. It is written in `q - mean`, which a large count makes too small to subtract.
    """
    p, room = jnp.maximum(mean, _TINY), jnp.maximum(1 - mean, _TINY)
    divergence = jnp.maximum(divergence, _TINY)
    y = (divergence + jnp.sqrt(2 * p * room * divergence)) / room
    for _ in range(_NEWTON_STEPS):
        rise = -room * jnp.expm1(-y)
        y = y - (room * y - p * jnp.log1p(rise / p) - divergence) * (p + rise) / rise
    return mean - room * jnp.expm1(-y)
