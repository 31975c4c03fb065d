"""The policy that plays the action with the greatest index."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.errors import InputError
from .._core.soft import SoftStep
from .indices import best_action, choose
from .tally import Tally
from .threefry import as_key, key_words

_SOFT_DRAWS = 4


class IndexPolicy(Policy):
    """A policy given by `init` and `index`. Ties go by the task's order of preference.

    Unless a subclass defines `update` and `absorb`, they feed every `Tally` in the state and
    leave the rest of it alone.
    """

    def index(self, state: Any, task: Task, t: Any, key: Array) -> Array:
        """`[A]`, each action's score after `t` earlier decisions."""
        raise NotImplementedError(f"{type(self).__name__} must define index(state, task, t, key)")

    def scaled_index(self, state: Any, task: Task, t: Any, key: Array, rho: Array) -> Array:
        """Optional: the index when rewards are importance-weighted, and so lie in `[0, rho]`.

        Corral needs it of its bases.
        """
        raise NotImplementedError(f"{type(self).__name__} has no index for weighted rewards")

    def act(self, state: Any, task: Task, t: Any, key: Array) -> Any:
        index = jnp.asarray(self.index(state, task, t, key))
        if index.shape != (task.actions,):
            raise InputError(
                f"{type(self).__name__}.index must return one score per action, shape "
                f"({task.actions},), got {index.shape}"
            )
        return Choice(best_action(index, task))

    def soft_play(self, state: Any, task: Task, step: SoftStep) -> Any:
        """A soft-max of the index. A random index is drawn several times."""
        first, second = key_words(step.key)

        def shares(draw: Array) -> Array:
            return step.soft_max(self.index(state, task, step.t, as_key(first + draw, second)))

        return jax.vmap(shares)(jnp.arange(_SOFT_DRAWS, dtype=jnp.uint32)).mean(0)

    def update(self, state: Any, task: Task, choice: Any, outcome: Outcome) -> Any:
        return add_to_tallies(self, state, choice, outcome)

    def absorb(self, state: Any, task: Task, counts: Array, sums: Array) -> Any:
        return absorb_into_tallies(state, counts, sums)


def add_to_tallies(policy: Policy, state: Any, choice: Any, outcome: Outcome) -> Any:
    nodes = jax.tree.leaves(state, is_leaf=_is_tally)
    if nodes and not any(map(_is_tally, nodes)):
        raise InputError(
            f"{type(policy).__name__} would never learn: its state holds no Tally, so it must "
            "define update(state, task, choice, outcome)"
        )
    return _map_tallies(lambda tally: tally.add(choice.action, outcome), state)


def absorb_into_tallies(state: Any, counts: Array, sums: Array) -> Any:
    return _map_tallies(lambda tally: tally.absorb(counts, sums), state)


def started_at_random(bases: Sequence[Policy], task: Task, key: Array) -> tuple[Any, ...]:
    """The first states of a meta-policy's bases, each from a key of its own."""
    first, second = key_words(key)
    return tuple(
        base.init_at_random(task, as_key(first + jnp.uint32(number), second))
        for number, base in enumerate(bases, 1)
    )


def update_if(
    condition: Array, policy: Policy, state: Any, task: Task, choice: Any, outcome: Outcome
) -> Any:
    """The state after `policy.update` if `condition` holds, and otherwise `state`."""
    if type(policy).update is IndexPolicy.update and _is_tally(state):
        # Choosing one cell is quicker than choosing between whole tables.
        return state._add(choice.action, outcome, condition)
    return choose(condition, policy.update(state, task, choice, outcome), state)


def _is_tally(node: Any) -> bool:
    return isinstance(node, Tally)


def _map_tallies(change: Any, state: Any) -> Any:
    return jax.tree.map(lambda x: change(x) if _is_tally(x) else x, state, is_leaf=_is_tally)
