"""Searching among tables that repeat a few kinds of action, so that few numbers describe many.

Regret is far more sensitive to an action's value, `marginals . means`, than to anything else. So
a value is a coordinate of its own, which every other move leaves alone.
"""

import collections
import functools
import math
from collections.abc import Generator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from .._core.executables import Jitted
from .._core.optimisation import Budget, optimise, paired_slope
from .._core.pytree import float_type
from ._objective import Objective, Trials
from ._region import MOST_COORDINATES
from ._selection import Standing
from ._table_region import TableRegion

_FEWEST_KINDS, _MOST_KINDS = 4, 6
# Under a tighter limit on the benign gap, in widths of the means' range, values cannot be held.
_LEAST_GAP_HOLDING_VALUES = 0.5
_SHIFTS = 4

USUAL_STEPS = 100
# Each of the two screenings of random tables costs as much as this many steps.
_SCREENING = 5
SCREENING_STEPS = 2 * _SCREENING
_SECOND_SCREENING_RUNS = 8
_PHASES = 5
# These phases begin with half of the starts recast from the other half.
_RECASTING_PHASES = (1, 2)
# Wide moves see past local optima, and narrow ones find the top. A rate is in such moves.
_FIRST_REACH, _LAST_REACH = 1.6, 0.9
_FIRST_RATE, _LAST_RATE = 1.1, 0.25
_MOMENTUM, _MEMORY = 0.6, 0.9
_STEPS_AVERAGED = 12
# The host makes each table, so a larger step repeats the runs at its tables.
_MOST_TABLES_IN_A_STEP = 2048


class Tables(NamedTuple):
    """`[..., K, Z]` each. Kind 0 is one action, and the others share the rest by `weights`.

    Means are in units of their range. `errors` are the told marginals less the true ones.
    `first`, `[..., 1]`, is the single action's index. The other kinds follow it, and wrap round.
    """

    marginals: np.ndarray
    means: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    first: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return (self.marginals * self.means).sum(-1)

    def rows(self, index: np.ndarray | slice | tuple[slice, None]) -> "Tables":
        return Tables(*(part[index] for part in self))


class Kinds:
    """Draws such tables, moves them within a region, and fills them out to points of it."""

    def __init__(self, region: TableRegion, horizon: int, order_may_matter: bool = False) -> None:
        self._region, self._order_may_matter = region, order_may_matter
        self._actions, contexts = region.least_means.shape
        kinds = min(self._actions, max(_FEWEST_KINDS, min(contexts + 1, _MOST_KINDS)))
        self._shape = kinds, contexts
        self._low = region.least_means.min()
        self._width = region.most_means.max() - self._low
        self._gap = region.gap / self._width if self._width else 0.0
        self._holds_values = self._gap >= _LEAST_GAP_HOLDING_VALUES
        self._error = region.told_error or 0.0
        # About the gap that is hardest to learn.
        self._hard_gap = min(0.5, math.sqrt(self._actions / horizon))
        cells = kinds * contexts
        self._lengths = [cells, cells, cells * bool(self._error), kinds - 1, kinds, contexts, 1]

    @property
    def size(self) -> int:
        """The length of a move."""
        return sum(self._lengths)

    def draw(self, rng: np.random.Generator, count: int) -> Tables:
        """In most, the single action is the best, and its marginals lie among the others'."""
        kinds, contexts = self._shape
        spikiness = rng.choice([0.3, 1.0], (count, 1, 1))
        marginals = _dirichlet(rng, np.broadcast_to(spikiness, (count, kinds, contexts)))
        mixture = _dirichlet(rng, np.full((count, kinds - 1), 2.0))
        is_hidden = rng.random(count) < (0.8 if self._holds_values else 0.5 * (self._gap > 0))
        marginals[is_hidden, 0] = (mixture[..., None] * marginals[:, 1:]).sum(1)[is_hidden]
        marginals = self._on_simplex(marginals)
        gaps = np.exp(rng.uniform(math.log(self._hard_gap / 2), 0, (count, 1)))
        level = 0.5 + (1 - gaps) * rng.uniform(-0.35, 0.35, (count, 1))
        is_single = np.arange(kinds) == 0
        if self._holds_values:
            behind = np.where(is_single, 0, rng.uniform(0.7, 1.3, (count, kinds)))
            means, values = rng.random(marginals.shape), level + gaps * (0.5 - behind)
        else:
            shared = level + gaps * rng.uniform(-1, 1, (count, contexts))
            own = np.where(is_single, 0.5, -0.5)[:, None] * rng.uniform(0, 2, marginals.shape)
            means, values = shared[:, None] + self._gap * np.clip(own, -0.5, 0.5), None
        errors = self._error * rng.standard_normal(marginals.shape)
        weights = _dirichlet(rng, np.ones((count, kinds - 1)))
        first = np.zeros((count, 1))
        if self._order_may_matter:
            # Ties that go by the order favour one end, so each end has a quarter of the draws.
            first = rng.uniform(-0.5, 1.5, first.shape) * self._actions
            first = np.clip(np.floor(first), 0, self._actions - 1)
        return self.settled(Tables(marginals, means, errors, weights, first), values)

    def recast(self, tables: Tables, rng: np.random.Generator) -> Tables:
        """The single action and the commonest kind, with a few runners-up in place of the rest.

        The runners-up lie across the single action from the crowd, which hides it among them.
        Small steps do not find this, since a kind that has no copies has no slope.
        """
        count, (kinds, _) = len(tables.means), self._shape
        if kinds < 3:
            return tables
        sources = np.where(np.arange(kinds) == 0, 0, 1 + tables.weights.argmax(1)[:, None])
        marginals, means, errors = (
            np.take_along_axis(each, sources[..., None], 1) for each in tables[:3]
        )
        values = np.take_along_axis(tables.values, sources, 1)
        values[:, 1] += rng.uniform(0.1, 0.4, count) * (values[:, 0] - values[:, 1])
        away = marginals[:, 0] - marginals[:, 1]
        marginals[:, 1] = marginals[:, 0] + away / (np.abs(away).max(1, keepdims=True) + 1e-3)
        weights = np.zeros_like(tables.weights)
        weights[:, 0] = rng.uniform(0.1, 0.3, count)
        weights[:, 1:] = (1 - weights[:, :1]) / (kinds - 2)
        recast = Tables(marginals, means, errors, weights, tables.first)
        return self.settled(recast, values if self._holds_values else None)

    def moved(self, tables: Tables, moves: np.ndarray) -> Tables:
        """The tables after `moves`, `[..., size]`, of which a unit is a step of telling size."""
        parts = np.split(moves, np.cumsum(self._lengths)[:-1], -1)
        marginals, means, errors = (
            part.reshape(*moves.shape[:-1], -1, self._shape[1]) for part in parts[:3]
        )
        weights, values, shared, level = parts[3:]
        old = tables.values
        behind = (tables.weights * np.abs(old[..., :1] - old[..., 1:])).sum(-1, keepdims=True)
        gap = np.clip(behind, self._hard_gap / 2, 0.4)
        held = None
        if self._holds_values:
            marginals, means = 0.05 * marginals, 0.06 * means
            held = old + 0.13 * gap * values + 0.04 * level
        else:
            shared = 0.2 * gap * shared + 0.04 * level
            marginals = (0.06 if self._gap else 0.12) * marginals
            means = min(0.06, self._gap / 5) * means + shared[..., None, :]
        new = Tables(
            tables.marginals + marginals,
            tables.means + means,
            tables.errors + (min(0.05, self._error / 8) * errors if self._error else 0 * means),
            tables.weights + 0.06 * weights,
            tables.first,
        )
        return self.settled(new, held)

    def settled(self, tables: Tables, values: np.ndarray | None = None) -> Tables:
        """Tables nearby that meet the limits, with each row of means shifted to its value."""
        marginals, means = self._on_simplex(tables.marginals), np.clip(tables.means, 0, 1)
        for _ in range(0 if values is None else _SHIFTS):
            short = (values - (marginals * means).sum(-1))[..., None]
            is_free = np.where(short > 0, means < 1, means > 0)
            free_mass = (marginals * is_free).sum(-1, keepdims=True)
            means = np.clip(means + short / np.maximum(free_mass, 0.05), 0, 1)
        middle = (means.max(-2, keepdims=True) + means.min(-2, keepdims=True)) / 2
        means = np.clip(means, middle - self._gap / 2, middle + self._gap / 2)
        errors = self._on_simplex(marginals + tables.errors) - marginals
        distance = np.abs(errors).sum(-1, keepdims=True)
        errors = errors * (self._error / np.maximum(distance, max(self._error, 1e-300)))
        weights = _nearest_on_simplex(tables.weights, 1.0)
        return Tables(marginals, means, errors, weights, tables.first)

    def points(self, tables: Tables) -> np.ndarray:
        """`[..., region.size]`. The weights are rounded cumulatively, so that the copies add up."""
        ends = np.round(tables.weights.cumsum(-1)[..., :-1] * (self._actions - 1))
        places = (np.arange(self._actions) - np.round(tables.first)) % self._actions
        kinds = (places > 0) + (places[..., None] > ends[..., None, :]).sum(-1)
        marginals, means, errors = (
            np.take_along_axis(each, kinds[..., None], -2) for each in tables[:3]
        )
        return self._region.points(marginals, self._low + self._width * means, marginals + errors)

    def _on_simplex(self, rows: np.ndarray) -> np.ndarray:
        floor = self._region.floor
        return floor + _nearest_on_simplex(rows - floor, max(1 - floor * rows.shape[-1], 0))


def climb_kinds(
    objective: Objective, budget: Budget, starts: int, trial_runs: int, rng: np.random.Generator
) -> Generator[Standing]:
    """Screen random tables twice, and climb from the best. Each has `trial_runs` in a step."""
    region = objective.space._region
    assert isinstance(region, TableRegion)
    kinds = Kinds(region, objective.horizon, objective.order_may_matter)
    most = np.clip(MOST_COORDINATES // region.size, 2, _MOST_TABLES_IN_A_STEP)
    repeats = math.ceil(starts * trial_runs / most)
    per_step = starts * trial_runs // repeats
    tables = kinds.draw(rng, max(_SCREENING * per_step, starts))
    shortlist = max(_SCREENING * per_step // _SECOND_SCREENING_RUNS, starts)
    for runs, kept in ((1, shortlist), (_SECOND_SCREENING_RUNS, starts)):
        # A step's worth at a time, since filled-out tables may be large and the clock may run out.
        scores = np.zeros(0)
        while len(scores) < len(tables.means) and not (len(scores) and budget.is_late):
            part = tables.rows(np.s_[len(scores) : len(scores) + per_step])
            scores = np.append(scores, objective.score(kinds.points(part), runs * repeats))
            best = np.argsort(-scores, kind="stable")[:kept]
            yield Standing(favourites=functools.partial(kinds.points, tables.rows(best[:starts])))
        tables, scores = tables.rows(best), scores[best]
    yield Standing(kinds.points(tables), scores)
    if not budget.is_late:
        ascent = _Ascent(kinds, tables, budget, per_step, repeats, rng)
        yield from optimise(ascent, objective.measure)


class _Ascent:
    """Paired differences on the exact score. After each phase the worse starts are dropped."""

    def __init__(
        self,
        kinds: Kinds,
        starts: Tables,
        budget: Budget,
        tables_per_step: int,
        repeats: int,
        rng: np.random.Generator,
    ) -> None:
        self.budget, self._kinds, self._rng = budget, kinds, rng
        self._tables, self._first_count = starts, len(starts.means)
        self._per_step, self._repeats = tables_per_step, repeats
        self._phase, self._optimizer_state = 0, None
        self._recent: collections.deque[tuple[Tables, np.ndarray]]
        self._recent = collections.deque(maxlen=_STEPS_AVERAGED)

    def ask(self) -> Trials:
        kinds, starts = self._kinds, len(self._tables.means)
        self._reach = _FIRST_REACH * (_LAST_REACH / _FIRST_REACH) ** self.budget.spent
        shape = starts, max(1, self._per_step // (2 * starts)), kinds.size
        self._moves = moves = self._reach * self._rng.standard_normal(shape)
        # Opposite moves share their draws, which cancels much of the noise.
        sides = kinds.moved(self._tables.rows(np.s_[:, None]), np.stack([moves, -moves]))
        return Trials(np.concatenate(kinds.points(sides)), self._repeats, self._rng)

    def tell(self, answer: np.ndarray) -> Standing:
        kinds, starts = self._kinds, len(self._tables.means)
        ahead, behind = answer.mean(-1).reshape(2, starts, -1)
        # Padded to the first number of starts, so as to compile once.
        slopes = np.resize(
            paired_slope(self._moves, ahead, behind), (self._first_count, kinds.size)
        )
        steps, self._optimizer_state = _step(slopes.astype(float_type()), self._optimizer_state)
        rate = self._reach * _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** self.budget.spent
        self._tables = kinds.moved(self._tables, rate * np.asarray(steps, np.float64)[:starts])
        self.budget.count()

        # The trials around a start rank it, at no further cost.
        self._recent.append((self._tables, (ahead + behind).mean(1) / 2))
        centres, scores = jax.tree.map(lambda *steps: np.mean(steps, 0), *self._recent)
        order = np.argsort(-scores, kind="stable")
        ranked = kinds.settled(centres.rows(order))
        points, phase = kinds.points(ranked), math.floor(self.budget.spent * _PHASES)
        if phase == self._phase:
            return Standing(favourites=lambda: points)
        self._phase, self._optimizer_state = phase, None
        self._tables = self._survivors(ranked)
        self._recent.clear()
        return Standing(points, scores[order], lambda: points)

    def _survivors(self, ranked: Tables) -> Tables:
        """Their number shrinks by one factor in each phase, to a single start for the last."""
        count = max(1, round(self._first_count ** (1 - self._phase / (_PHASES - 1))))
        if self._phase not in _RECASTING_PHASES:
            return ranked.rows(np.s_[:count])
        parents = ranked.rows(np.s_[: -(-count // 2)])
        children = self._kinds.recast(parents, self._rng)
        return Tables(*map(np.concatenate, zip(parents, children, strict=True)))


@Jitted
def _step(slopes: Array, state: object) -> tuple[Array, object]:
    """Adam with one second moment for each start, so that a slope that is all noise stays small."""
    import optax

    optimizer = optax.chain(
        optax.scale_by_novograd(b1=0, b2=_MEMORY),
        optax.ema(_MOMENTUM),
        optax.scale(math.sqrt(slopes.shape[1])),
    )
    state = jax.vmap(optimizer.init)(slopes) if state is None else state
    return jax.vmap(optimizer.update)(slopes, state, slopes)


def _dirichlet(rng: np.random.Generator, concentrations: np.ndarray) -> np.ndarray:
    draws = rng.gamma(concentrations) + 1e-300
    return draws / draws.sum(-1, keepdims=True)


def _nearest_on_simplex(rows: np.ndarray, total: float) -> np.ndarray:
    """The nearest rows with no negative entry and this sum."""
    sums = np.sort(rows, -1)[..., ::-1].cumsum(-1)
    cuts = (sums - total) / np.arange(1, rows.shape[-1] + 1)
    return np.maximum(rows - cuts.max(-1, keepdims=True, initial=-np.inf), 0)
