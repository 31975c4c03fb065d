"""The casino of Bareinboim, Forney and Pearl (2015), where intent betrays a confounder."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._blocks.cells import read_cell
from .._blocks.threefry import uniform_pair
from .._core import checks
from .._core.batches import takes_batches
from .._core.contracts import Environment, Outcome
from .._core.errors import InputError
from .._core.pytree import field, is_traced, settle
from .._core.task import CausalModel

_GREEDY = ((0.1, 0.5, 0.4, 0.2), (0.5, 0.1, 0.2, 0.4))
_ACTIONS, _CONFOUNDERS = 2, 4


class IntentModel(CausalModel):
    """What is known from watching those who follow their intent.

    Attributes:
        success_rates: `[A]`, the mean reward of each action among those who intended it.
    """

    success_rates: Array | np.ndarray


class Casino(Environment):
    """Two slot machines, whose payouts depend on two hidden fair bits, B and D.

    Each round draws the bits afresh, and shows the intent `B xor D` as its covariate. Regret is
    against the best machine for the bits, which may differ from the best for the intent. There is
    one context. The learner is told the observational rates as `task.model.success_rates`.

    Attributes:
        payouts: `[..., 2, 4]`, each machine's chance of paying 1, in column `B + 2 D`. Leading axes
            are instances.

    Reference:
        Bareinboim, Forney and Pearl (2015).
    """

    covariate_values: ClassVar[int] = 2

    payouts: Array | np.ndarray = field(ndim=2)

    def __post_init__(self) -> None:
        payouts = checks.within("payouts", self.payouts, 0, 1)
        if (shape := np.shape(payouts))[-2:] != (_ACTIONS, _CONFOUNDERS) or 0 in shape:
            raise InputError(
                "payouts must have shape [..., 2, 4], a row for each machine and a column for each "
                f"value of the two hidden bits, got {shape}"
            )
        settle(self, payouts=payouts)

    @property
    def marginals(self) -> np.ndarray:
        """`[..., 2, 1]`, all ones."""
        return np.ones((*self.payouts.shape[:-1], 1))

    @property
    def told_model(self) -> CausalModel:
        """The success rates of gamblers who follow their intent."""
        rows = jnp.asarray(self.payouts)
        sums = rows[..., 0, 0] + rows[..., 0, 3], rows[..., 1, 1] + rows[..., 1, 2]
        return IntentModel(jnp.stack(sums, -1) / 2)

    @takes_batches
    def action_means(self) -> Array | np.ndarray:
        """`[..., 2]`, each machine's payout to a gambler who ignores the intent."""
        return self.payouts.mean(-1)

    def action_means_at(self, state: Array) -> Array:
        return read_cell(self._one_instance().T, state)

    def init(self, key: Array) -> Array:
        return self.noise(key)[1]

    def covariate(self, state: Array) -> Array:
        return (state ^ (state >> 1)) & 1

    def noise(self, key: Array) -> tuple[Array, Array]:
        for_reward, for_bits = uniform_pair(key)
        return for_reward, (for_bits * _CONFOUNDERS).astype(jnp.int32)

    def step(
        self, state: Array, action: ArrayLike, noise: tuple[Array, Array]
    ) -> tuple[Array, Outcome]:
        if not is_traced(action):
            checks.whole_number("action", action, least=0, most=_ACTIONS - 1)
        uniform, next_bits = noise
        is_paid = uniform < read_cell(self.action_means_at(state), action)
        return next_bits, Outcome(jnp.int32(0), is_paid.astype(uniform.dtype))

    def _one_instance(self) -> Array | np.ndarray:
        if self.payouts.ndim > 2:
            raise InputError("a round takes one instance, and this is a batch: use jax.vmap")
        return self.payouts

    def _to_document(self) -> dict[str, Any]:
        # Rebuilding it repeats the checks, which a gradient step would have skipped.
        return {"payouts": self.replace().payouts.tolist()}

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(**document)


def casino(*, payouts: Any = _GREEDY) -> Casino:
    """Two slot machines, and a gambler's intent that is seen before acting.

    Args:
        payouts: `[..., 2, 4]`, as in `Casino`. The default is the greedy casino, where either
            machine pays 0.3, but only 0.15 to those who intended to play it.
    """
    return Casino(payouts)
