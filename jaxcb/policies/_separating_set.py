"""Thompson sampling that shares data through the context while a test allows it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from .._blocks.beta_counts import BetaCounts, CoinChoice, is_success, toss
from .._blocks.confidence import require_bounded
from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.recommending import best_supported
from .._blocks.sampling import draw_beta, log_gamma_ratio, normals
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.pytree import settle


class _Test(NamedTuple):
    """The latest G-test, and how many observations it had."""

    rejects: Array
    size: Array


class _State(NamedTuple):
    by_action: BetaCounts
    by_context: BetaCounts
    by_cell: BetaCounts
    size: Array
    test: _Test


class SeparatingSetTS(Policy):
    """Separating-set Thompson sampling. It learns the marginals, and ignores those it is told.

    Each action is scored by a draw from whichever of two models has less variance: its own Beta
    posterior, or `p . theta`, with `p ~ Dirichlet(1 + n[a, :])` and each `theta_z` from the pooled
    Beta posterior. The second is allowed only while a G-test does not reject that the reward is
    independent of the action given the context. The test is rerun whenever the data have grown
    by a quarter. Rewards must be bounded; one inside its range counts as a Bernoulli trial.

    A run's diagnostic is `rejected`, the verdict of its last test.

    Attributes:
        level: The test's significance level, in (1e-9, 1).

    Reference:
        de Kroon, Mooij and Belgrave (2022), with the context as the only candidate set.
    """

    level: float = 0.05

    def __post_init__(self) -> None:
        settle(self, level=checks.within("level", self.level, 1e-9, 1, exclusive=True))

    def validate(self, task: Task) -> None:
        require_bounded("separating-set-ts", task)

    def init(self, task: Task) -> _State:
        return _State(
            by_action=BetaCounts.empty(task.actions),
            by_context=BetaCounts.empty(task.contexts),
            by_cell=BetaCounts.empty(task.actions * task.contexts),
            size=jnp.int32(0),
            test=_Test(jnp.bool_(False), jnp.int32(0)),
        )

    def act(self, state: _State, task: Task, t: Any, key: Array) -> CoinChoice:
        visits = (state.by_cell.successes + state.by_cell.failures).reshape(task.marginals.shape)
        dirichlet = visits.astype(task.dtype) + 1
        pooled = state.by_context.shapes(task)
        _, own_variance = _beta_moments(*state.by_action.shapes(task))
        shares = ~state.test.rejects & (_mixture_variance(dirichlet, *pooled) < own_variance)
        own = state.by_action.draw(task, key)
        mixed = _draw_mixture(key, task.actions, dirichlet, *pooled)
        return CoinChoice(best_action(jnp.where(shares, mixed, own), task), toss(key))

    def update(self, state: _State, task: Task, choice: CoinChoice, outcome: Outcome) -> _State:
        success = is_success(task, outcome.reward, choice.coin)
        by_cell = state.by_cell.add(choice.action * task.contexts + outcome.context, success)
        size, tested = state.size + 1, state.test.size
        is_due = size - tested >= (tested + 3) // 4
        return _State(
            state.by_action.add(choice.action, success),
            state.by_context.add(outcome.context, success),
            by_cell,
            size,
            rarely(is_due, lambda _: _Test(self._rejects(by_cell, task), size), state.test),
        )

    def recommend(self, state: _State, task: Task) -> Array | None:
        return best_supported(state.by_action, task)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return {"rejected": state.test.rejects}

    def _rejects(self, by_cell: BetaCounts, task: Task) -> Array:
        observed = jnp.stack(by_cell).reshape(2, *task.marginals.shape)
        statistic, freedom = _g_statistic(observed.astype(task.dtype))
        # The chi-squared quantile, as a Gamma's or, for one degree, a normal's square.
        ratio = log_gamma_ratio(jnp.maximum(freedom / 2, 1), -ndtri(self.level))
        critical = jnp.where(freedom > 1, freedom * jnp.exp(ratio), ndtri(self.level / 2) ** 2)
        return (freedom > 0) & (statistic > critical)


def _g_statistic(observed: Array) -> tuple[Array, Array]:
    """G for counts `[2, A, Z]`, and its degrees of freedom, leaving out empty rows and columns."""
    by_cell, by_result = observed.sum(0), observed.sum(1)
    expected = by_cell * (by_result / jnp.maximum(by_result.sum(0), 1))[:, None]
    # Each term is made non-negative by taking off observed - expected, which sums to zero.
    excess = (observed - expected) / jnp.where(expected > 0, expected, 1)
    logarithm = jnp.where(observed > 0, jnp.log1p(jnp.maximum(excess, 2.0**-24 - 1)), 0)
    statistic = 2 * (expected * ((1 + excess) * logarithm - excess)).sum()
    rows, columns = ((counts > 0).astype(observed.dtype).sum(0) for counts in (by_cell, by_result))
    return statistic, (jnp.maximum(rows - 1, 0) * jnp.maximum(columns - 1, 0)).sum()


def _beta_moments(alpha: Array, beta: Array) -> tuple[Array, Array]:
    total = alpha + beta
    mean = alpha / total
    return mean, mean * (beta / total) / (total + 1)


def _mixture_variance(dirichlet: Array, alpha: Array, beta: Array) -> Array:
    """`[A]`, the variance of `p . theta`: that of theta given p, plus that of p at theta's mean."""
    means, variances = _beta_moments(alpha, beta)
    total = dirichlet.sum(1)
    chances = dirichlet / total[:, None]
    centred = means - (chances * means).sum(1, keepdims=True)
    return (chances * ((dirichlet + 1) * variances + centred * centred)).sum(1) / (total + 1)


def _draw_mixture(key: Array, first: int, dirichlet: Array, alpha: Array, beta: Array) -> Array:
    """`[A]`, independent draws of `p . theta`, from the normal pairs numbered from `first`."""
    shape = dirichlet.shape
    theta = draw_beta(key, jnp.broadcast_to(alpha, shape), jnp.broadcast_to(beta, shape), first)
    scores = normals(key, dirichlet.size, first + dirichlet.size).reshape(shape)
    gammas = dirichlet * jnp.exp(log_gamma_ratio(dirichlet, scores))
    return (gammas * theta).sum(1) / gammas.sum(1)
