"""Work that is done in few rounds."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

State = TypeVar("State")


def rarely(is_due: Array, change: Callable[[State], State], state: State) -> State:
    """`change(state)` if it is due, and otherwise `state`. It has no reverse-mode gradient.

    A loop that runs at most once is skipped on every back end when no run of a block is due. A
    batched `lax.cond` works out both branches on a GPU.
    """
    return lax.while_loop(
        lambda carry: carry[0], lambda carry: (jnp.bool_(False), change(carry[1])), (is_due, state)
    )[1]
