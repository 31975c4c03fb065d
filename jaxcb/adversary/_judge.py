"""The exact simulator's part in a search: scoring candidates, keeping the best, picking one."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._core.contracts import Policy
from .._core.errors import GuaranteeWarning
from .._engine.result import Result
from .._engine.simulate import simulate
from ..environments._tabular import TabularEnvironment
from ._space import Space

FINALISTS = 32


@dataclasses.dataclass
class Judge:
    """Scores points of a space by exact regret, with actions shuffled.

    Candidates that are scored together share their draws. Each scoring has a new instance number,
    and number 0 is kept for the fresh runs, so those have had no say in the choice.
    """

    policy: Policy
    baseline: Policy | None
    space: Space
    horizon: int
    seed: int
    runs_played: int = 0
    _scorings: int = 0
    _entries: list[tuple[float, np.ndarray]] = dataclasses.field(default_factory=list)

    def score(self, points: np.ndarray, runs: int) -> np.ndarray:
        """`[N]`, the mean regret at each point, less the baseline's."""
        self._scorings += 1
        self.runs_played += len(points) * runs
        env, instances = self.space._environment(points), np.full(len(points), self._scorings)
        with without_guarantee_warnings():
            own, other = self._play(env, runs, instances=instances, curve_points=1)
        return own.mean if other is None else own.mean - other.mean

    def enter(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Keep these points for the final, if they are among the best so far."""
        entries = [*self._entries, *zip(scores.tolist(), points, strict=True)]
        self._entries = sorted(entries, key=lambda entry: -entry[0])[:FINALISTS]

    @property
    def has_entries(self) -> bool:
        return bool(self._entries)

    def winner(self, runs: int, favourites: np.ndarray | None) -> np.ndarray:
        """The best entry or favourite.

        An entry's first score is forgotten, since it was kept partly for its luck.
        """
        points = np.array([point for _, point in self._entries])
        if favourites is not None:
            points = np.unique(np.concatenate([points, favourites]), axis=0)
        return knock_out(points, lambda left, heat: self.score(left, runs * 2**heat))

    def fresh(self, env: TabularEnvironment, runs: int) -> tuple[Result, Result | None]:
        """The runs that are reported: of the policy, and of the baseline."""
        return self._play(env, runs, instances=None, curve_points=100)

    def _play(
        self, env: TabularEnvironment, runs: int, instances: np.ndarray | None, curve_points: int
    ) -> tuple[Result, Result | None]:
        def play(policy: Policy) -> Result:
            return simulate(
                policy,
                env,
                horizon=self.horizon,
                runs=runs,
                seed=self.seed,
                instances=instances,
                shuffle_actions=True,
                curve_points=curve_points,
            )

        return play(self.policy), None if self.baseline is None else play(self.baseline)


def knock_out(entrants: np.ndarray, score: Callable[[np.ndarray, int], np.ndarray]) -> Any:
    """The entrant that survives heats which each keep the best quarter.

    `score` gives the mean scores of those left in a heat. Heats count from 0, and each is to have
    twice the runs of the one before.
    """
    totals, heat = np.zeros(len(entrants)), 0
    while len(entrants) > 1:
        totals = totals + 2**heat * score(entrants, heat)
        kept = np.argsort(-totals, kind="stable")[: -(-len(entrants) // 4)]
        entrants, totals, heat = entrants[kept], totals[kept], heat + 1
    return entrants[0]


@contextlib.contextmanager
def without_guarantee_warnings() -> Iterator[None]:
    """A warning about the problem's size is worth giving once, and not for every candidate."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GuaranteeWarning)
        yield
