"""Methods run one after another under one budget. What one leaves unspent goes to the next."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._core.errors import InputError
from .._core.memory import require_memory
from .._core.optimisation import Budget, optimise
from .._engine import operations_per_round
from ._black_box import LEAST_POPULATION, Evolution, RandomSearch
from ._growth import MIDDLE_SIZE, SEED_SIZE, Way, can_grow, grown, is_free, shrunk, ways
from ._kinds import SCREENING_STEPS, USUAL_STEPS, climb_kinds
from ._objective import Objective
from ._selection import FINALISTS, Leaderboard, Standing, leaders

if TYPE_CHECKING:
    import optax

    from ._gradient import GradientAscent

#: The methods share the runs by these weights.
WEIGHTS = {"gradient": 1.0, "growth": 2.0, "kinds": 7.0, "evolution": 7.0, "random": 7.0}
#: About the runs of a method whose settings are the usual ones, whatever a run costs.
USUAL_RUNS = 40_000
HISTORY = "iteration seconds exact_runs best_trial median_trial best_smoothed temperature method"
# The part of the runs that choosing the winner takes, which is this many times its first stage.
_SELECTION, _STAGES = 0.12, 2.5
_GRADIENT_STEPS, _GRADIENT_SCORINGS = 400, 9
# A larger table's gradient takes fewer steps, and gives way to growth where there is any.
_MOST_CELLS_CLIMBED, _MOST_ACTIONS_CLIMBED = 1024, 64
# A policy whose rounds take more than this has fewer restarts.
_OPERATIONS_PER_CELL = 32
# With fewer runs than this, kinds of action cannot get far, and give way to growth.
_FEWEST_RUNS_FOR_KINDS = 1000
_GENERATIONS, _POPULATION = 200, 32
# There is less left to find, above all for evolution, which moves in the same coordinates.
_AFTER_A_TRUSTED_GRADIENT = {"kinds": 0.7, "evolution": 0.2}
_NEAR_THE_CEILING = 0.995
_SEEDS = 3
# The gradient keeps every step's tables for the way back.
_BYTES_PER_COORDINATE = {"gradient": 2**13}


class Settings(NamedTuple):
    """The caller's, as `search` documents them. Those that are None follow from the budget."""

    iterations: int | None = None
    candidates: int | None = None
    trial_runs: int | None = None
    optimizer: "optax.GradientTransformation | None" = None


@dataclasses.dataclass
class Portfolio:
    """A search under way.

    Attributes:
        effort: Multiplies the budget. With None, a method has its usual settings.
        seconds: The time for all the methods, if the clock is to end them.
        is_timed_only: Whether the budget is to size the steps alone, and not limit their number.
        share: The part of the budget that this search has, if it serves a larger one.
    """

    objective: Objective
    rng: np.random.Generator
    effort: float | None
    seconds: float | None = None
    is_timed_only: bool = False
    settings: Settings = Settings()  # noqa: RUF009
    share: float = 1.0

    def __post_init__(self) -> None:
        self.runs: float = USUAL_RUNS
        if self.effort is not None:
            self.runs = self.effort * self.objective.affordable_runs(self.share)
        self.leaderboard, self.iterations = Leaderboard(), 0
        self.history: list[tuple[float | str, ...]] = []
        self.gradient: GradientAscent | None = None
        #: Why the gradient was not to be trusted.
        self.doubt: str | None = None
        self._started = time.perf_counter()
        # What growth has spent on a small table: in runs of the full size, and in its own.
        self._lent, self._played_small = 0.0, 0

    def suitable_methods(self) -> list[str]:
        """Those that suit the policy and the space, in the order in which they run."""
        objective, space = self.objective, self.objective.space
        is_ordered = objective.tells_actions_apart
        grows = can_grow(space) and not is_ordered and shrunk(objective, SEED_SIZE).is_playable()
        is_small = space._cells <= _MOST_CELLS_CLIMBED and space.actions <= _MOST_ACTIONS_CLIMBED
        suits = {
            "gradient": (is_small or not grows) and objective.obstacle() is None,
            "growth": grows,
            "kinds": is_free(space) and (self.runs >= _FEWEST_RUNS_FOR_KINDS or not grows),
            "evolution": not is_free(space) or is_ordered,
        }
        return [name for name, does in suits.items() if does]

    def run(self, methods: list[str]) -> Generator[float]:
        """After each step, the fraction of the whole that is done."""
        waiting, done = list(methods), 0.0
        while waiting:
            left = max((1 - _SELECTION) * self.runs - self.objective.runs_played - self._lent, 0)
            runs = left * WEIGHTS[waiting[0]] / sum(WEIGHTS[name] for name in waiting)
            if self.gradient is not None and self.doubt is None:
                runs *= _AFTER_A_TRUSTED_GRADIENT.get(waiting[0], 1)
            seconds = None if self.seconds is None else self.seconds - self._elapsed
            is_late = seconds is not None and seconds <= 0
            if self.leaderboard and (is_late or self._has_reached_the_ceiling(left)):
                break
            # The weights are of exact runs, and the gradient's time goes elsewhere.
            budget = Budget(None, None if seconds is None else seconds / len(waiting))
            first, part = done, (1 - done) / len(waiting)
            with contextlib.closing(self._follow(waiting.pop(0), budget, runs)) as steps:
                for _ in steps:
                    yield (done := first + part * budget.spent)
            if self.doubt is not None and methods == ["gradient"]:
                methods, waiting = [], ["evolution"]
                self.settings = Settings(self.settings.iterations)
        yield 1.0

    def selection_size(self) -> tuple[int, int]:
        """The finalists, and the runs of their first stage. A short search has few of either."""
        played = self.objective.runs_played + self._played_small
        runs = min(max(self.runs, played), 4 * played)
        finalists = int(np.clip(runs / 16, 2, FINALISTS))
        return finalists, 2 ** round(math.log2(max(1, _SELECTION * runs / (_STAGES * finalists))))

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self._started

    def _follow(self, name: str, budget: Budget, runs: float) -> Generator[None]:
        """Run one method, and record each step, until it ends or is doubted."""
        earlier = self.iterations
        with contextlib.closing(self._standings(name, budget, runs)) as standings:
            for standing in standings:
                self.leaderboard.record(name, standing)
                self.iterations = earlier + budget.done
                if (scores := standing.scores) is not None:
                    work = self.iterations, self._elapsed, self.objective.runs_played
                    figures = scores.max(), np.median(scores), standing.smoothed
                    self.history.append((*work, *figures, standing.temperature, name))
                yield
                if standing.doubt is not None:
                    self.doubt = standing.doubt
                    return

    def _standings(self, name: str, budget: Budget, runs: float) -> Generator[Standing]:
        if name == "growth":
            yield from self._grow(budget, runs)
            return
        objective, given = self.objective, self.settings
        iterations, candidates, trial_runs = self._sizes(name, runs)
        budget.iterations = given.iterations or (None if self.is_timed_only else round(iterations))
        sizes = given.candidates or candidates, given.trial_runs or trial_runs
        self._require_room(name, *sizes)
        if name == "kinds":
            yield from climb_kinds(objective, budget, *sizes, self.rng)
        elif name == "gradient":
            from ._gradient import GradientAscent

            self.gradient = GradientAscent(objective, budget, *sizes, self.rng, given.optimizer)
            yield from self.gradient.standings()
        else:
            kind = Evolution if name == "evolution" else RandomSearch
            method = kind(objective.space._region.size, budget, *sizes, self.rng)
            yield from optimise(method, objective.measure)

    def _sizes(self, name: str, runs: float) -> tuple[float, int, int]:
        """The iterations, candidates and trial runs with which a method spends so many runs."""
        if name == "gradient":
            return self._gradient_sizes(runs)
        if name == "kinds":
            # Whole blocks waste no lanes.
            per_step = runs / (USUAL_STEPS + SCREENING_STEPS)
            per_step = 128 * round(per_step / 128) if per_step > 96 else max(8, per_step)
            starts = 2 ** round(math.log2(np.clip(math.sqrt(per_step / 2), 2, 128)))
            trial_runs = max(2, round(per_step / starts))
            return max(20, runs / (starts * trial_runs) - SCREENING_STEPS), starts, trial_runs
        if self.effort is None:
            return _GENERATIONS, _POPULATION, 4
        population = int(np.clip(math.sqrt(runs / 8), LEAST_POPULATION, _POPULATION))
        trial_runs = max(1, round(runs / (_GENERATIONS * population)))
        return max(2, runs / (population * trial_runs)), population, trial_runs

    def _gradient_sizes(self, runs: float) -> tuple[float, int, int]:
        # A small space has many local optima for its size, and its restarts are cheap.
        cells = self.objective.space._cells
        usual = 64 if cells <= 32 else 32 if cells <= 128 else 16
        if self.effort is None:
            return _GRADIENT_STEPS, usual, 64
        root = math.sqrt(self.effort)
        steps = _GRADIENT_STEPS * min(1, root) * min(1, _MOST_CELLS_CLIMBED / cells)
        # A soft step costs in proportion to a round.
        costliest = max(operations_per_round(plan.traced) for plan in self.objective.plans)
        cheapness = min(1, _OPERATIONS_PER_CELL * max(cells, 32) / costliest)
        restarts = 8 * max(1, round(min(usual * root * cheapness, runs / _GRADIENT_SCORINGS) / 8))
        return max(steps, 40), restarts, max(1, round(runs / (_GRADIENT_SCORINGS * restarts)))

    def _require_room(self, name: str, candidates: int, trial_runs: int) -> None:
        space = self.objective.space
        if name == "evolution" and candidates < LEAST_POPULATION:
            raise InputError(
                f"candidates must be a whole number of at least {LEAST_POPULATION} for evolution, "
                f"got {candidates}"
            )
        require_memory(
            _BYTES_PER_COORDINATE.get(name, 128) * candidates * space._region.size,
            f"{name} search with {candidates:,} candidates",
            "ask for fewer candidates, a smaller space or another method",
        )
        # A run reports its action counts and a few numbers, for the policy and for the baseline.
        require_memory(
            2 * (4 * space.actions + 32) * (candidates + FINALISTS) * trial_runs,
            f"{candidates:,} candidates with {trial_runs:,} trial runs each",
            "ask for fewer trial_runs or candidates",
        )

    def _has_reached_the_ceiling(self, runs_left: float) -> bool:
        enough = _NEAR_THE_CEILING * self.objective.ceiling
        if runs_left < _FEWEST_RUNS_FOR_KINDS or not self.leaderboard.best_score() >= enough:
            return False
        # That score was a maximum of noisy ones.
        return self.objective.score(self.leaderboard.finalists(4)[1], 128).max() >= enough

    def _grow(self, budget: Budget, runs: float) -> Generator[Standing]:
        """Two thirds of the work go on a small table, and the rest on the ways to fill it out."""
        full, small = self.objective, shrunk(self.objective, SEED_SIZE)
        share = 2 / 3 * (self.share * runs / self.runs)
        inner = dataclasses.replace(self, objective=small, seconds=budget.seconds, share=share)

        def ways_from(seeds: np.ndarray) -> list[Way]:
            return ways(seeds, small.space, full.space, full.order_may_matter)

        def so_far() -> np.ndarray:
            seed = inner.leaderboard.leader(small, 8)
            return grown(small.space, full.space, ways_from(seed[None]))

        with contextlib.closing(inner.run(inner.suitable_methods())) as steps:
            for spent in steps:
                budget.done, budget.spent = inner.iterations, 0.8 * spent
                self._played_small = small.runs_played
                yield Standing(favourites=so_far)
        finalists, first_runs = inner.selection_size()
        seeds = inner.leaderboard.finalists(finalists)[1]
        chosen = ways_from(seeds[leaders(small, seeds, first_runs, _SEEDS, self.rng)])
        self._lent, self._played_small = runs * 2 / 3, 0
        middle = shrunk(full, MIDDLE_SIZE)
        if runs / 3 < 4 * len(chosen) and middle.is_playable():
            # The full size is too dear for a trial of them all.
            scores = middle.score(grown(small.space, middle.space, chosen), 8)
            best = np.argsort(-scores, kind="stable")[: max(2, int(runs / 12))]
            chosen = [chosen[index] for index in best]
        points = grown(small.space, full.space, chosen)
        scores = full.score(points, int(np.clip(runs / (3 * len(points)), 1, 256)))
        budget.spent = 1.0
        yield Standing(points, scores)
