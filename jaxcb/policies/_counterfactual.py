"""Thompson sampling that sets the action that was intended against the one that was not."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._blocks.beta_counts import BetaCounts, CoinChoice, is_success, toss
from .._blocks.cells import read_cell
from .._blocks.confidence import require_bounded
from .._blocks.indices import NO_ACTION, best_action
from .._blocks.recommending import best_supported
from .._blocks.sampling import beta_from_noise, beta_noise
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import is_traced, settle


class CounterfactualTS(Policy):
    """Thompson sampling for each intent, from what is known of those who follow theirs.

    There are two actions, and the covariate x is the one that was intended. The environment tells
    `q[x]`, the success rate of following it, as `task.model.success_rates`. With
    `h = observations / 2`, following x starts from `Beta(h q[x], h (1 - q[x]))`, and defying it
    from `Beta(1, 1)`. A rate of 0 or 1 is thus taken as certain.

    Each round draws from both posteriors for x. With p the posterior mean of defying, the draw of
    the action that looks worse is multiplied by `1 - |p - q[x]|`, and the larger is played.

    Attributes:
        observations: How many observed rounds the rates are worth, for both intents together.

    Reference:
        The causal Thompson sampling of Bareinboim, Forney and Pearl (2015).
    """

    _reads_nodes: ClassVar[bool] = True
    _plays_any_table: ClassVar[bool] = False

    observations: float = 200

    def __post_init__(self) -> None:
        observations = checks.within("observations", self.observations, 0, exclusive=True)
        settle(self, observations=observations)

    def validate(self, task: Task) -> None:
        _require_intent(task)
        require_bounded("counterfactual-ts", task)
        checks.within("success_rates", task.model.success_rates, 0, 1)

    def init(self, task: Task) -> BetaCounts:
        _require_intent(task)
        return BetaCounts.empty(4)

    def act(self, state: BetaCounts, task: Task, t: ArrayLike, key: Array) -> CoinChoice:
        follows, rate = _intended(task)
        if not is_traced(follows) and not follows.any():
            raise InputError(f"counterfactual-ts needs an intent of 0 or 1, got {task.covariate}")
        alpha, beta = (count + jnp.where(follows, 0, 1) for count in self._evidence(state, task))
        lead = jnp.where(follows, 0, alpha / (alpha + beta)).sum() - rate
        weights = jnp.where(follows == (lead > 0), 1 - jnp.abs(lead), 1)
        # The shapes may be below 1, which `draw_beta` does not take. Pair 0 is the coin's.
        draws = beta_from_noise(alpha, beta, beta_noise(key, jnp.arange(1, 3)))
        action = best_action(weights * draws, task)
        return CoinChoice(jnp.where(follows.any(), action, NO_ACTION), toss(key))

    def update(
        self, state: BetaCounts, task: Task, choice: CoinChoice, outcome: Outcome
    ) -> BetaCounts:
        cell = 2 * _intent(task) + choice.action
        return state.add(cell, is_success(task, outcome.reward, choice.coin))

    def recommend(self, state: BetaCounts, task: Task) -> Array | None:
        return best_supported(self._evidence(state, task), task)

    def _evidence(self, state: BetaCounts, task: Task) -> BetaCounts:
        """Each action's successes and failures under this intent, with the observed ones."""
        follows, rate = _intended(task)
        observed = jnp.where(follows, self.observations / 2, 0)
        won, lost = (read_cell(x.reshape(2, 2), _intent(task)).astype(task.dtype) for x in state)
        return BetaCounts(won + observed * rate, lost + observed * (1 - rate))


def _intent(task: Task) -> Array:
    return jnp.asarray(task.covariate).astype(jnp.int32)


def _intended(task: Task) -> tuple[Array, Array]:
    """A mask of the intended action, which follows a shuffle, and its observed success rate."""
    actions = jnp.arange(2) if task.model_order is None else jnp.asarray(task.model_order)
    intent = jnp.asarray(task.covariate).astype(task.dtype)
    rate = read_cell(task.model.success_rates, _intent(task)).astype(task.dtype)
    return actions.astype(task.dtype) == intent, rate


def _require_intent(task: Task) -> None:
    rates = getattr(task.model, "success_rates", ())
    if (
        task.actions != 2
        or getattr(task.covariate, "shape", None) != task.instance_shape
        or np.shape(rates) != (*task.instance_shape, 2)
    ):
        raise InputError(
            "counterfactual-ts needs an environment like casino: two actions, the intended one as "
            "its covariate, and a told_model with the success_rates of following each intent"
        )
