"""Methods that need only the exact simulator: an evolution strategy, and random search."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from .._core.optimisation import Budget
from ._objective import Trials
from ._region import LARGEST_COORDINATE, random_points
from ._selection import Standing

if TYPE_CHECKING:
    from cmaes import SepCMA

_FIRST_STEP_SIZE = 2.0
# The fewest for which CMA-ES can weight its parents.
LEAST_POPULATION = 4
# With more than these, SepCMA's learning rates add up to over 1, and its variances go negative.
_MOST_TOLD, _MOST_TOLD_PER_DIMENSION = 32, 4


@dataclasses.dataclass
class RandomSearch:
    """Independent draws of `size` numbers: the control that the other methods must beat."""

    size: int
    budget: Budget
    candidates: int
    trial_runs: int
    rng: np.random.Generator

    def ask(self) -> Trials:
        self._points = random_points(self.rng, self.candidates, self.size)
        return Trials(self._points[:, None], self.trial_runs)

    def tell(self, answer: np.ndarray) -> Standing:
        self.budget.count()
        return Standing(self._points, answer.mean((1, 2)))


class Evolution(RandomSearch):
    """Separable CMA-ES (Ros and Hansen, 2008), started afresh if it converges.

    Of a very large generation, it is told only the best.
    """

    _strategy: "SepCMA | None" = None

    def ask(self) -> Trials:
        from cmaes import SepCMA

        if self._strategy is None or self._strategy.should_stop():
            # SepCMA needs two dimensions, so a lone parameter has a second that nothing reads.
            dimensions = max(self.size, 2)
            most = max(_MOST_TOLD, _MOST_TOLD_PER_DIMENSION * (dimensions + 2))
            self._strategy = SepCMA(
                mean=self.rng.standard_normal(dimensions),
                sigma=_FIRST_STEP_SIZE,
                seed=int(self.rng.integers(2**32)),
                population_size=min(self.candidates, most),
            )
        self._asked = np.array([self._strategy.ask() for _ in range(self.candidates)])
        return Trials(self._asked[:, None, : self.size], self.trial_runs)

    def tell(self, answer: np.ndarray) -> Standing:
        assert self._strategy is not None
        points, scores = self._asked[:, : self.size], answer.mean((1, 2))
        # Past the largest coordinate all is flat, and a population that drifted there would stay.
        overshoot = np.maximum(np.abs(points) - LARGEST_COORDINATE, 0).mean(1)
        losses = overshoot * scores.std() - scores
        best = np.argsort(losses, kind="stable")[: self._strategy.population_size]
        self._strategy.tell(list(zip(self._asked[best], losses[best].tolist(), strict=True)))
        self.budget.count()
        # A few runs rank poorly, so the average of the better half may well beat every member.
        centre = points[best[: len(best) // 2]].mean(0)
        return Standing(points, scores, lambda: np.vstack([centre, points[best[: len(best) // 4]]]))
