"""The candidates that the methods put forward, and the choice of the winner among them."""

import copy
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._core.optimisation import successive_halving
from .._engine import estimate
from ._objective import Objective, Trials
from ._region import LARGEST_COORDINATE, MOST_COORDINATES

FINALISTS = 32
_CHALLENGERS = 15
_MOST_PERTURBATIONS = 16
# A perturbation may change the score by this part of it, and by so many standard errors.
_TOLERANCE, _STANDARD_ERRORS = 0.02, 3


class Standing(NamedTuple):
    """Where a method stands after a step.

    Attributes:
        points: `[N, size]`, the candidates that it has just scored, if any.
        scores: `[N]`, their exact scores.
        favourites: Makes the points that deserve to be finalists whatever they have scored.
        smoothed: The best smoothed objective, or NaN if the method has none.
        doubt: Why the method is not to be trusted here.
    """

    points: np.ndarray | None = None
    scores: np.ndarray | None = None
    favourites: Callable[[], np.ndarray] | None = None
    smoothed: float = np.nan
    temperature: float = np.nan
    doubt: str | None = None


class Verdict(NamedTuple):
    """A finalist, with its mean scores as it is and perturbed, on the same draws.

    Attributes:
        origin: The index of the entrant that it is, or that it is a variant of.
    """

    point: np.ndarray
    origin: int
    plain: float
    perturbed: float
    is_robust: bool


@dataclasses.dataclass
class _Entries:
    """One method's best candidates by score, and its latest favourites."""

    scored: list[tuple[float, np.ndarray]] = dataclasses.field(default_factory=list)
    favourites: Callable[[], np.ndarray] | None = None

    def best(self, count: int) -> list[np.ndarray]:
        favourites = self.favourites()[: -(-count // 2)] if self.favourites else ()
        points = [*favourites, *(point for _, point in self.scored)]
        return list({point.tobytes(): point for point in points}.values())[:count]


class Leaderboard:
    """The best candidates of each method so far."""

    def __init__(self) -> None:
        self._methods: dict[str, _Entries] = {}
        self._leader: list[np.ndarray] = []

    def __bool__(self) -> bool:
        return bool(self._methods)

    def record(self, method: str, standing: Standing) -> None:
        entries = self._methods.setdefault(method, _Entries())
        entries.favourites = standing.favourites
        if standing.points is not None and standing.scores is not None:
            scored = [*entries.scored, *zip(standing.scores.tolist(), standing.points, strict=True)]
            best = sorted(scored, key=lambda entry: -entry[0])[:FINALISTS]
            entries.scored = [(score, point.copy()) for score, point in best]

    def best_score(self) -> float:
        scores = (score for entries in self._methods.values() for score, _ in entries.scored)
        return max(scores, default=-np.inf)

    def finalists(self, count: int) -> tuple[list[str], np.ndarray]:
        """About `count` points, with the method of each. The methods have equal shares."""
        share = max(1, count // len(self._methods))
        pairs = [(name, x) for name, entries in self._methods.items() for x in entries.best(share)]
        return [name for name, _ in pairs], np.array([point for _, point in pairs])

    def leader(self, objective: Objective, runs: int) -> np.ndarray:
        """The best point so far, by a few runs that leave the search's own draws alone."""
        points = np.array([*self._leader, *self.finalists(_CHALLENGERS)[1]])
        # One shape of batch needs one compilation.
        points = np.resize(points, (1 + _CHALLENGERS, points.shape[1]))
        (index,) = leaders(copy.copy(objective), points, runs, 1, np.random.default_rng(0))
        self._leader = [points[index]]
        return points[index]


def pick(objective: Objective, points: np.ndarray, runs: int, rng: np.random.Generator) -> Verdict:
    """The best point that survives a perturbation, or the best of all if none does.

    The first stage has `runs` runs. Earlier scores are forgotten, since a finalist was kept partly
    for its luck.
    """
    verdicts = _best_few(objective, points, runs, rng)
    if not (leader := verdicts[0]).is_robust:
        # An edge has two sides, and one of them may be as bad for the policy.
        variants = _variants(leader.point, max(2, len(points) // 2), rng)
        more = _best_few(objective, variants, runs, rng)
        verdicts += [verdict._replace(origin=leader.origin) for verdict in more]
    return max(verdicts, key=lambda one: (one.is_robust, min(one.plain, one.perturbed)))


def leaders(
    objective: Objective, points: np.ndarray, runs: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The indices of the `count` points that score best when they are perturbed."""

    def score(indices: np.ndarray, stage: int) -> np.ndarray:
        return objective.measure(_copies(points[indices], runs * 2**stage, rng)).mean((1, 2))

    return successive_halving(np.arange(len(points)), score, count)


def _copies(points: np.ndarray, runs: int, rng: np.random.Generator) -> Trials:
    """Copies of each point, to be perturbed in different ways, which share its runs."""
    count = min(runs, _MOST_PERTURBATIONS, max(2, MOST_COORDINATES // points.size))
    return Trials(np.repeat(points[:, None], count, 1), runs // count, rng)


def _best_few(
    objective: Objective, points: np.ndarray, runs: int, rng: np.random.Generator
) -> list[Verdict]:
    indices = leaders(objective, points, runs, -(-len(points) // 8), rng)
    trials = _copies(points[indices], 4 * runs, rng)
    plain = objective.measure(trials._replace(noise=None)).reshape(len(indices), -1)
    perturbed = objective.measure(trials, again=True).reshape(len(indices), -1)
    change = estimate(plain - perturbed)
    # A perturbation moves the gaps themselves.
    drift = 4 * objective.rounds_charged * objective.perturbation * objective.space._reward_unit
    allowed = _TOLERANCE * np.abs(plain.mean(1)) + _STANDARD_ERRORS * change.standard_error + drift
    figures = zip(plain.mean(1), perturbed.mean(1), np.abs(change.mean) <= allowed, strict=True)
    verdicts = [
        Verdict(points[index], int(index), float(own), float(other), bool(holds))
        for index, (own, other, holds) in zip(indices, figures, strict=True)
    ]
    return sorted(verdicts, key=lambda verdict: -verdict.perturbed)


def _variants(point: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points nearby. Some also step back from the limits, where a small move changes nothing."""
    limits = np.resize([LARGEST_COORDINATE, 7.0, 5.0], count)[:, None]
    moves = np.geomspace(0.003, 0.1, count)[:, None] * rng.standard_normal((count, len(point)))
    return np.clip(point, -limits, limits) + moves
