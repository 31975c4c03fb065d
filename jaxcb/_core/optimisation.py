"""What the search and training share: a budget, the ask-and-tell loop, optax, and selection."""

import dataclasses
import inspect
import time
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Protocol, TypeVar

import jax
import numpy as np
from jax import Array

from .errors import InputError
from .pytree import float_type

if TYPE_CHECKING:
    import optax

# Iterations are counted in int32.
MAX_ITERATIONS = 10**9

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Standing = TypeVar("Standing")
_Asked = TypeVar("_Asked", covariant=True)
_Told = TypeVar("_Told", contravariant=True)
_Shown = TypeVar("_Shown", covariant=True)


@dataclasses.dataclass
class Budget:
    """Iterations, seconds or both: a method ends at the first limit that it meets.

    Attributes:
        done: The iterations so far.
        spent: The fraction that was used when they were counted. Schedules go by it.
    """

    iterations: int | None
    seconds: float | None = None
    done: int = 0
    spent: float = 0.0
    _started: float = dataclasses.field(default_factory=time.perf_counter)

    @property
    def is_late(self) -> bool:
        return self.seconds is not None and time.perf_counter() - self._started >= self.seconds

    def count(self, iterations: int = 1) -> None:
        now, by_clock = time.perf_counter(), 0.0
        if self.seconds is not None:
            if not self.done:
                # The first iteration compiles, which must not use up the start of a schedule.
                self.seconds, self._started = self.seconds - (now - self._started), now
            by_clock = (now - self._started) / self.seconds if self.seconds > 0 else 1.0
        self.done += iterations
        self.spent = min(1.0, max(by_clock, self.done / (self.iterations or np.inf)))


class Method(Protocol[_Asked, _Told, _Shown]):
    """An optimiser over flat vectors. It counts its own iterations in its budget."""

    budget: Budget

    def ask(self) -> _Asked:
        """What to measure next."""

    def tell(self, answer: _Told) -> _Shown:
        """Learn from the measurement, and say where the method stands."""


def optimise(
    method: Method[Question, Answer, Standing], measure: Callable[[Question], Answer]
) -> Generator[Standing]:
    """Ask and tell until the budget is spent. The caller may stop, or save, at any step."""
    while method.budget.spent < 1:
        yield method.tell(measure(method.ask()))


def paired_slope(moves: np.ndarray, ahead: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """`[..., size]`, a gradient from the values `[..., N]` at opposite moves `[..., N, size]`."""
    spread = 2 * (moves**2).mean((-2, -1))[..., None]
    return (moves * (ahead - behind)[..., None]).mean(-2) / spread


def successive_halving(
    entrants: np.ndarray, score: Callable[[np.ndarray, int], np.ndarray], count: int = 1
) -> np.ndarray:
    """The `count` entrants that survive stages which each keep the best quarter.

    `score` gives the mean scores of those left in a stage. Stages count from 0, and each is to have
    twice the runs of the one before.
    """
    totals, stage = np.zeros(len(entrants)), 0
    while len(entrants) > count:
        totals = totals + 2**stage * score(entrants, stage)
        kept = np.argsort(-totals, kind="stable")[: max(count, -(-len(entrants) // 4))]
        entrants, totals, stage = entrants[kept], totals[kept], stage + 1
    return entrants


def update(
    optimizer: "optax.GradientTransformation",
    gradient: Array,
    state: "optax.OptState",
    point: Array,
    **extras: Array | Callable[[Array], Array],
) -> tuple[Array, "optax.OptState"]:
    """One update, with those of optax's extra arguments, such as `value`, that it takes."""
    taken = inspect.signature(optimizer.update).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
        extras = {name: value for name, value in extras.items() if name in taken}
    return optimizer.update(gradient, state, point, **extras)


def require_usable(
    optimizer: "optax.GradientTransformation", size: int, has_value_fn: bool
) -> None:
    """Trace one step on a toy loss, so that an optimiser which cannot work fails at once."""
    if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
        raise InputError(
            f"optimizer must be an optax optimiser, such as optax.adam(0.1), got {optimizer!r}"
        )

    def step(point: Array) -> Array:
        extras = {"value_fn": lambda x: x.sum()} if has_value_fn else {}
        state = optimizer.init(point)
        return update(optimizer, point, state, point, value=point[0], grad=point, **extras)[0]

    try:
        jax.eval_shape(step, np.zeros(size, float_type()))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if "value_fn" in cause and not has_value_fn:
            raise InputError(
                "optimizer asks for value_fn, as a line search does, and the regret of a few runs "
                "is too rough a function for one. Try optax.adam(0.1)"
            ) from error
        raise InputError(
            "optimizer cannot be used: it is given one array, with the value and gradient of a "
            "loss, and this one needs something else, as optax.lookahead (two sets of parameters) "
            "and optax.contrib.sophia (a Hessian) do. Try optax.adam(0.1). It raised "
            f"{type(error).__name__}: {cause}"
        ) from error
