"""Upper confidence bounds by action, and by context."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._blocks.confidence import (
    hoeffding_width,
    require_scale,
    reward_scale,
    round_number,
    settle_positive,
    weighted_bonus,
)
from .._blocks.index_policy import IndexPolicy
from .._blocks.indices import mix
from .._blocks.recommending import best_supported
from .._blocks.tally import Tally
from .._core.contracts import Task
from .._core.errors import InputError


class UCB(IndexPolicy):
    """Upper confidence bounds by action, ignoring the context.

    The index is `mean_a + scale * sqrt(log(2 / delta) / (2 max(1, n_a)))`. No action is forced.

    Attributes:
        delta: The confidence level, in (0, 1). By default 2 / T^2.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Bilodeau, Wang and Roy (2022), section 2.2.
    """

    delta: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "delta", below=1)
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        require_scale("ucb", task, self.scale)

    def init(self, task: Task) -> Tally:
        return Tally.by_action(task)

    def recommend(self, state: Tally, task: Task) -> Array | None:
        return best_supported(state, task, self.scale)

    def index(self, state: Tally, task: Task, t: Any, key: Any) -> Array:
        return state.mean + hoeffding_width(task, self.delta, self.scale) * state.inverse_root

    def scaled_index(self, state: Tally, task: Task, t: Any, key: Any, rho: Array) -> Array:
        return state.mean + weighted_bonus(task, t, rho, state.inverse_root)


class CUCB(IndexPolicy):
    """Causal UCB: bounds by context, pooled over actions and mixed by the marginals.

    The index is `sum_z P[a, z] (mean_z + bonus(n_z))`, with the bonus of `UCB`.

    Attributes:
        delta: The confidence level, in (0, 1). By default 2 / T^2.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Lu, Meisami, Tewari and Yan (2020), with the bonus of Bilodeau, Wang and Roy (2022),
        which is half of theirs.
    """

    pools_by_context: ClassVar[bool] = True

    delta: float | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "delta", below=1)
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        require_scale("c-ucb", task, self.scale)

    def init(self, task: Task) -> Tally:
        return Tally.by_context(task)

    def recommend(self, state: Tally, task: Task) -> Array | None:
        return best_supported(state, task, self.scale, pools=True)

    def index(self, state: Tally, task: Task, t: Any, key: Any) -> Array:
        bonus = hoeffding_width(task, self.delta, self.scale) * state.inverse_root
        return mix(task.marginals, state.mean + bonus)

    def scaled_index(self, state: Tally, task: Task, t: Any, key: Any, rho: Array) -> Array:
        return mix(task.marginals, state.mean + weighted_bonus(task, t, rho, state.inverse_root))


class CUCB2(IndexPolicy):
    """C-UCB-2: pooled means, with a bonus that shrinks with the round alone.

    The index at round t is `sum_z P[a, z] mean_z + scale * zeta_a sqrt(log(Z t^2) / (2 t))`, where
    `zeta_a = sum_z P[a, z] / min_b P[b, z]`. Contexts that no action reaches are left out, and
    every other context must be reached by every action.

    Attributes:
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Nair, Patil and Sinha (2021), in the form that Bilodeau, Wang and Roy (2022) simulated.
    """

    pools_by_context: ClassVar[bool] = True

    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "scale")

    def validate(self, task: Task) -> None:
        require_scale("c-ucb-2", task, self.scale)
        reaches = np.asarray(task.marginals) > 0
        missed = reaches.any(axis=-2, keepdims=True) & ~reaches
        if missed.any():
            *_, action, context = np.argwhere(missed)[0]
            raise InputError(
                "c-ucb-2 needs marginals in which a context is reached by every action or by "
                f"none, but action {action} cannot reach context {context} and others can"
            )

    def init(self, task: Task) -> Tally:
        return Tally.by_context(task)

    def index(self, state: Tally, task: Task, t: Any, key: Any) -> Array:
        reached = (task.marginals > 0).any(axis=0)
        number = round_number(task, t)
        level = jnp.log(reached.sum().astype(number.dtype)) + 2 * jnp.log(number)
        width = reward_scale(task, self.scale) * jnp.sqrt(level / (2 * number))
        return mix(task.marginals, state.mean) + self._zeta(task) * width

    def recommend(self, state: Tally, task: Task) -> Array | None:
        return best_supported(state, task, self.scale, pools=True)

    @staticmethod
    def _zeta(task: Task) -> Array:
        rarest = task.marginals.min(axis=0)
        ratios = task.marginals / jnp.where(rarest > 0, rarest, 1)
        # Summed in sorted order, rows that are permutations of each other tie exactly.
        return jnp.sort(ratios, axis=1).sum(axis=1)
