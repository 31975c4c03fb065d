"""Upper bounds on regret, and a lower bound on the stopping time.

The regret bounds are those of Bilodeau, Wang and Roy (2022), for rewards in [0, 1] and
delta = 2 / T^2. Each bounds the expected regret at the horizon of a policy that was told it.
"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from ._blocks.confidence import is_bounded
from ._core import checks
from ._core.batches import instance_means
from ._core.contracts import Environment, Task, means_move, task_for
from ._core.errors import InputError, unknown_name
from ._core.no_table import require_table
from ._engine.result import has_tied_best
from .environments._tabular import benign_gap
from .policies._allocation import action_weights, separator_weights

__all__ = ["Bound", "c_ucb", "hac_ucb", "stopping_time", "ucb"]

_STOPPING_POLICIES = ("track-and-stop", "nsts", "sts")
_SOLVER_STEPS = 2000


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Bound:
    """A theorem's bound at one horizon or an array of them. `float(bound)` is a single value.

    Attributes:
        name: The theorem and its policy.
        horizon: The horizons, whose shape the other fields have.
        value: The formula's value.
        applies: Whether the sizes meet the theorem's conditions. Where not, nothing is proved.
    """

    name: str
    horizon: Any
    value: Any
    applies: Any

    @property
    def vacuous(self) -> Any:
        """Where the bound exceeds the horizon, which no regret can, and so says nothing."""
        return self.value > self.horizon

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        flags = (f", {name}={getattr(self, name)}" for name in ("vacuous", "applies"))
        return f"Bound({self.name}, horizon={self.horizon}, value={self.value}{''.join(flags)})"


def ucb(horizon: Any, *, actions: int) -> Bound:
    """Theorem 4.1, for UCB in any environment: `2A + 4 sqrt(2 A T log T)`."""
    t, a = _horizons(horizon), checks.whole_number("actions", actions)
    return _bound("Theorem 4.1 (ucb)", t, 2 * a + 4 * np.sqrt(2 * a * t * np.log(t)))


def c_ucb(horizon: Any, *, contexts: int, error: float = 0.0) -> Bound:
    """Theorem 4.3, for C-UCB in a benign environment.

    The bound is `2Z + 6 sqrt(Z T log T) + log T sqrt(2T) + 2 error (1 + sqrt(log T)) T`.

    Args:
        horizon: One horizon, or an array of them.
        contexts: The number of contexts.
        error: The greatest L1 distance between an action's told and true marginals.
    """
    t, z = _horizons(horizon), checks.whole_number("contexts", contexts)
    error = checks.one_number("error", error, 0, 2)
    value = _pooled_terms(t, z, error) + np.log(t) * np.sqrt(2 * t)
    return _bound("Theorem 4.3 (c-ucb, benign)", t, value)


def hac_ucb(
    horizon: Any, *, actions: int, contexts: int, benign: bool = False, error: float = 0.0
) -> Bound:
    """Theorem 4.7, for HAC-UCB as printed, where `T >= 25 A^2`.

    In any environment, and whatever marginals it is told, the bound is
    `4A + 11 T^(3/4) log T sqrt(AZ) + 15 sqrt((A + Z) T log T) + 5 log T sqrt(T)`. In a benign one,
    with `error <= sqrt(A Z log T) / T^(1/4)`, it is
    `4A + 2Z + 6 sqrt(Z T log T) + 4 log T sqrt(T) + 2 error (1 + sqrt(log T)) T`.

    Args:
        horizon: One horizon, or an array of them.
        actions: The number of actions.
        contexts: The number of contexts.
        benign: Give the second bound.
        error: The greatest L1 distance between an action's told and true marginals.
    """
    t, error = _horizons(horizon), checks.one_number("error", error, 0, 2)
    a, z = checks.whole_number("actions", actions), checks.whole_number("contexts", contexts)
    log, is_long = np.log(t), t >= 25 * a**2
    if checks.flag("benign", benign):
        value = 4 * a + _pooled_terms(t, z, error) + 4 * log * np.sqrt(t)
        is_close = error <= np.sqrt(a * z * log) / t**0.25
        return _bound("Theorem 4.7 (hac-ucb, benign)", t, value, is_long & is_close)
    lower_order = 4 * a + 15 * np.sqrt((a + z) * t * log) + 5 * log * np.sqrt(t)
    value = 11 * t**0.75 * log * (a * z) ** 0.5 + lower_order
    return _bound("Theorem 4.7 (hac-ucb)", t, value, is_long)


def stopping_time(
    env: Environment,
    *,
    delta: float = 0.05,
    policy: str = "track-and-stop",
    scale: float | None = None,
) -> np.ndarray | float:
    """The least mean stopping time of any policy that errs with chance at most `delta`.

    It is `kl(delta, 1 - delta)` times the characteristic time of Garivier and Kaufmann (2016):
    `2 s^2 v_a / D_a^2` for the hardest rival, where `D_a` is its gap, `s = scale / 2`, and `v_a` is
    the variance in the policy's stopping rule, with the optimal shares in place of the counts.

    The noise is taken to be Gaussian, as these policies take it. For bounded rewards it is thus
    the time that they need for each unit of `log(1 / delta)`, and a policy that used the rewards'
    own law could be quicker.

    Args:
        env: One environment, or a batch.
        delta: The greatest chance of an error. From 1/2 on, the bound is 0.
        policy: What the learner knows: nothing (`"track-and-stop"`), the marginals (`"nsts"`), or
            also that the environment is benign (`"sts"`). The first two differ only by `scale`.
        scale: Twice the noise's standard deviation. By default that of a Gaussian environment, or
            else the width of the reward range.

    Returns:
        A number for each instance. It is infinite where two actions tie for best.

    Example:
        ```python
        env = jaxcb.TabularEnvironment([[1.0], [1.0]], [[0.0], [1.0]], "gaussian:std=1")
        jaxcb.bounds.stopping_time(env, delta=0.05)  # 8 * 0.9 * log(19) = 21.2
        ```
    """
    if not isinstance(policy, str) or policy not in _STOPPING_POLICIES:
        raise unknown_name("stopping policy", policy, _STOPPING_POLICIES)
    delta = checks.one_number("delta", delta, 0, 1)
    checks.within("delta", delta, 0, 1, exclusive=True)
    task = task_for(env, 1, asker=policy)
    if means_move(env):
        raise InputError(f"{type(env).__name__} has means that move, and so no best action")
    if policy != "track-and-stop":
        require_table(policy, env)
    std, means = _gaussian_std(env, task, scale), instance_means(env, task.instance_shape)
    if policy == "sts" and hasattr(env, "means"):
        gap = benign_gap(env)
        if (is_wrong := gap > checks.rounding(np.abs(env.means).max())).any():
            raise InputError(
                f"the bound for sts needs a benign environment, and this one's benign gap is "
                f'{np.asarray(gap)[is_wrong][0]:.3g}: use policy="nsts"'
            )
    gaps = means.max(-1, keepdims=True) - means
    is_tied = has_tied_best(gaps.astype(task.dtype), means.max(-1))
    is_best = np.arange(task.actions) == means.argmax(-1)[..., None]
    gaps = np.where(is_best | is_tied[..., None], np.inf, gaps)
    if policy == "sts":
        table = np.asarray(env.marginals, np.float64)  # type: ignore[attr-defined]
        contrasts = table - table[is_best].reshape(*means.shape[:-1], 1, -1)
        weights = np.asarray(_separator_weights(table, contrasts, gaps), np.float64)
        shares = np.einsum("...a,...az->...z", weights, table)[..., None, :]
        variances = (contrasts**2 / np.where(shares > 0, shares, 1)).sum(-1)
    else:
        weights = np.asarray(_action_weights(gaps, is_best), np.float64)
        inverses = 1 / np.where(weights > 0, weights, 1)
        variances = inverses + (inverses * is_best).sum(-1, keepdims=True)
    divergence = max(1 - 2 * delta, 0) * np.log((1 - delta) / delta)
    times = np.where(is_tied, np.inf, divergence * 2 * std**2 * (variances / gaps**2).max(-1))
    return times if times.ndim else float(times)


_action_weights = jax.jit(jax.numpy.vectorize(action_weights, signature="(a),(a)->(a)"))
_separator_weights = jax.jit(
    jax.numpy.vectorize(
        functools.partial(separator_weights, steps=_SOLVER_STEPS), signature="(a,z),(a,z),(a)->(a)"
    )
)


def _gaussian_std(env: Environment, task: Task, scale: float | None) -> np.ndarray:
    if scale is not None:
        return np.asarray(checks.one_number("scale", scale, 0) / 2)
    if is_bounded(task):
        low, high = np.asarray(task.reward_range, np.float64)
        return (high - low) / 2
    if (std := getattr(getattr(env, "rewards", None), "_unbounded_std", None)) is None:
        raise InputError(
            f"the rewards of {type(env).__name__} are unbounded, so the bound needs a scale: twice "
            "their standard deviation"
        )
    return np.asarray(std)


def _pooled_terms(t: np.ndarray, contexts: int, error: float) -> np.ndarray:
    log = np.log(t)
    return 2 * contexts + 6 * np.sqrt(contexts * t * log) + 2 * error * (1 + np.sqrt(log)) * t


def _horizons(value: Any) -> np.ndarray:
    horizons = checks.real_array("horizon", value)
    checks.refuse_where("horizon", horizons, horizons < 1, "be at least 1")
    return horizons


def _bound(name: str, horizon: np.ndarray, value: Any, applies: Any = True) -> Bound:
    applies = np.broadcast_to(applies, horizon.shape)
    if horizon.ndim == 0:
        return Bound(name=name, horizon=float(horizon), value=float(value), applies=bool(applies))
    return Bound(name=name, horizon=horizon, value=value, applies=applies)
