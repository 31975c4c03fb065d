"""C-UCB-2 as its own authors give it."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from .._blocks.confidence import require_scale, reward_scale, round_number
from .._blocks.indices import mix
from .._blocks.tally import Tally
from .._core.contracts import Task
from ._ucb import CUCB2


class NairCUCB2(CUCB2):
    """C-UCB-2 in its original form: each action once, and then a wider bonus than `CUCB2`'s.

    The index at round t is `sum_z P[a, z] mean_z + scale * zeta_a sqrt(log(Z t^2 / 2) / t)`. It
    takes the marginals that `CUCB2` takes.

    Attributes:
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Nair, Patil and Sinha (2021).
    """

    def validate(self, task: Task) -> None:
        require_scale("c-ucb-2-nair", task, self.scale)
        super().validate(task)

    def index(self, state: Tally, task: Task, t: Any, key: Any) -> Array:
        number, scale = round_number(task, t), reward_scale(task, self.scale)
        reached = (task.marginals > 0).any(axis=0).sum().astype(number.dtype)
        level = jnp.maximum(jnp.log(reached / 2) + 2 * jnp.log(number), 0)
        index = mix(task.marginals, state.mean) + self._zeta(task) * scale * jnp.sqrt(
            level / number
        )
        turn = jnp.asarray(t).astype(jnp.int32)
        is_next = jnp.arange(task.actions, dtype=jnp.int32) == task.in_turn(turn)
        return jnp.where(turn < task.actions, jnp.where(is_next, scale, 0), index)
