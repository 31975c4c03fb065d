"""The regret bounds of Bilodeau, Wang and Roy (2022), for rewards in [0, 1] and delta = 2 / T^2.

Each bounds the expected regret at the horizon of a policy that was told that horizon.
"""

import dataclasses
from typing import Any

import numpy as np

from ._core import checks

__all__ = ["Bound", "c_ucb", "hac_ucb", "ucb"]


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
