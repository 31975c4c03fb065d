"""Gathering cells of one shape into batches, checking them, and cutting them into pieces."""

import dataclasses
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._core.curves import count_rounds
from .._core.pytree import canonical, structure
from .._core.stacks import leaf_ranks, without_labels
from .._engine import Plan, RunOptions, RunSpec, TracedRun
from .._engine.freshness import is_ours
from ..environments._tabular import TabularEnvironment
from ._digests import digest
from ._entries import Point
from ._environments import recipe
from ._grid import Cell, Grid
from ._job import Column, Job
from ._pieces import Contents
from ._spans import Span
from ._spec import SETTINGS, at

# Building and checking an instance makes about this many float64 copies of its tables.
_COPIES_OF_TABLES = 8
# Environments are checked several at a time, unless their tables are large.
_ENVIRONMENTS_PER_CHECK, _ENTRIES_PER_CHECK = 32, 2**20
_FIRST_RUN = Span.whole(1, 1)


@dataclasses.dataclass(frozen=True)
class Batch:
    """Cells that one call can play, as an array `[policies, environments]`, and their runs."""

    cells: np.ndarray
    span: Span

    @property
    def first(self) -> Cell:
        return self.cells[0, 0]

    @property
    def size(self) -> int:
        return self.cells.size * self.span.size

    @property
    def horizon(self) -> int:
        """The longest. Environments have different ones only where they share a card's launches."""
        return max(cell.horizon for cell in self.cells[0])

    @property
    def rounds(self) -> int:
        return self.span.size * sum(cell.horizon for cell in self.cells.flat)

    @property
    def contents(self) -> Contents:
        return Contents(tuple(tuple(cell.id for cell in row) for row in self.cells), self.span)

    def job(self, grid: Grid, backend: str, width: int | None = None) -> Job:
        first = self.first
        rules = {key: first.setting(key) for key in SETTINGS.keys() & RunOptions.__annotations__}
        options = {"seed": grid.spec.seed, "curve_points": grid.spec.curve_points}
        return Job(
            contents=self.contents,
            place=first.place if self.cells.size == 1 else f"{first.place}, or a cell like it",
            policies=[cell.policy.value for cell in self.cells[:, 0]],
            environments=[
                Column(
                    recipe(cell.environment, cell.horizon, self.span.instances),
                    cell.setting("marginal_error"),
                    cell.horizon,
                )
                for cell in self.cells[0]
            ],
            reverses=first.setting("action_order") == "reversed",
            spec=RunSpec(first.horizon, **rules),
            options=options | {"block_size": width, "backend": backend},
            numerics=grid.numerics,
        )

    def cut(self, size: int) -> tuple["Batch", list["Batch"]]:
        """A piece of about `size` runs, and what is left, with the next to play last."""
        piece, rest = self, []
        for axis in range(4):
            length = (*piece.cells.shape, *map(len, piece.span))[axis]
            taken = max(1, size * length // piece.size)
            # A small remainder would be a piece that is mostly overhead.
            if length > 1.25 * taken:
                rest.append(piece._part(axis, slice(taken, None)))
                piece = piece._part(axis, slice(taken))
            if piece.size <= 1.25 * size:
                break
        return piece, rest

    def _part(self, axis: int, part: slice) -> "Batch":
        places = [part if each == axis else slice(None) for each in range(4)]
        span = Span(self.span.instances[places[2]], self.span.runs[places[3]])
        return Batch(self.cells[places[0], places[1]], span)


class Footprint(NamedTuple):
    """The bytes that one run takes in a block, in a result and on disk, and one instance takes."""

    playing: int
    result: int
    stored: int
    instance: int


class Batcher:
    """Knows which of a grid's cells can be played together. Making one checks every cell."""

    def __init__(self, grid: Grid, devices: Sequence[Any] | None, backend: str) -> None:
        self._grid, self._backend_name = grid, backend
        self._forms: dict[Any, Any] = {}
        self._footprints: dict[Cell, Footprint] = {}
        self.traces: dict[Cell, TracedRun] = {}
        self._labels: dict[str, set[tuple[str, ...]]] = {}
        self._table_sizes: dict[int, int] = {}
        warned: dict[Any, warnings.WarningMessage] = {}
        for batch in self.batches((cell, _FIRST_RUN) for cell in grid.cells):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                plan = self._check(batch, devices)
            # A doubt about a policy would otherwise come again for every horizon and size.
            for each in caught:
                warned.setdefault((batch.first.policy.entry.table.place, each.category), each)
            self._footprints |= dict.fromkeys(batch.cells.flat, _footprint(plan))
            self.traces |= dict.fromkeys(batch.cells.flat, plan.traced)
        self.backend = plan.backend
        for each in warned.values():
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    @property
    def action_labels(self) -> dict[str, list[str]]:
        """By the environment's name. Namesakes that disagree on them are left out."""
        agreed = {name: labels for name, (labels, *others) in self._labels.items() if not others}
        return {name: list(labels) for name, labels in agreed.items() if labels}

    def batches(self, work: Iterable[tuple[Cell, Span]]) -> list[Batch]:
        columns: dict[Any, list[Cell]] = {}
        for cell, span in work:
            shared = self.form(cell), cell.horizon, _shared_settings(cell), span
            key = shared, cell.environment, cell.setting("marginal_error")
            columns.setdefault(key, []).append(cell)
        tables: dict[Any, list[list[Cell]]] = {}
        for (shared, *_), column in columns.items():
            policies = tuple(cell.policy for cell in column)
            tables.setdefault((shared[-1], shared, policies), []).append(column)
        return [Batch(np.array(table, object).T, key[0]) for key, table in tables.items()]

    def sharing_launches(self, batches: list[Batch]) -> list[Batch]:
        """On a card, batches that differ in their horizons are joined until they fill it."""
        if not self.backend.tuning.shares_launches:
            return batches
        groups: dict[Any, list[list[Batch]]] = {}
        for batch in sorted(batches, key=lambda batch: batch.horizon):
            first, policies = batch.first, tuple(cell.policy for cell in batch.cells[:, 0])
            settings = _shared_settings(first)
            points = count_rounds(self._grid.spec.curve_points, first.horizon)
            key = self.form(first), self.traces[first], policies, settings, points, batch.span
            alike = groups.setdefault(key, [])
            if alike and sum(each.size for each in (*alike[-1], batch)) <= self.backend.capacity:
                alike[-1].append(batch)
            else:
                alike.append([batch])
        return [
            Batch(np.hstack([each.cells for each in group]), group[0].span)
            for alike in groups.values()
            for group in alike
        ]

    def form(self, cell: Cell) -> tuple[int, int]:
        """Equal for cells whose policies can be stacked and whose environments can be joined."""
        policy, place = cell.policy, (cell.environment, cell.horizon)
        if policy not in self._forms:
            with at(policy.entry.table.place):
                self._forms[policy] = self._number(_policy_form(policy))
        if place not in self._forms:
            with at(cell.environment.entry.table.place):
                env = recipe(*place, range(1))()
            source = env if cell.environment.value is None else cell.environment.value
            labels = tuple(map(str, getattr(source, "action_labels", None) or ()))
            self._labels.setdefault(cell.environment.name, set()).add(labels)
            self._forms[place] = self._number(_environment_form(cell.environment, env))
            self._table_sizes[self._forms[place]] = np.size(getattr(env, "marginals", 0))
        return self._forms[policy], self._forms[place]

    def _number(self, form: Any) -> int:
        return self._forms.setdefault(form, len(self._forms))

    def _check(self, batch: Batch, devices: Sequence[Any] | None) -> Plan:
        """Plan a run of every cell. If that fails, the cells are tried alone to name the one."""
        entries = max(1, self._table_sizes[self.form(batch.first)[1]])
        step = min(_ENVIRONMENTS_PER_CHECK, math.ceil(_ENTRIES_PER_CHECK / entries))
        try:
            for start in range(0, batch.cells.shape[1], step):
                cells = batch.cells[:, start : start + step]
                plan = Batch(cells, batch.span).job(self._grid, self._backend_name).plan(devices)
        except ValueError:
            for cell in cells.flat:
                with at(cell.place):
                    Batch(np.array([[cell]]), batch.span).job(self._grid, self._backend_name).plan(
                        devices
                    )
            raise
        return plan

    def footprint(self, batch: Batch) -> Footprint:
        return self._footprints[batch.first]

    def width(self, batch: Batch) -> int:
        return self.backend.width(batch.size, self.footprint(batch).playing)


def _shared_settings(cell: Cell) -> frozenset[tuple[str, Any]]:
    """Marginal errors are played as instances, but a user's class need not take a batch."""
    env = cell.environment.value
    is_joinable = env is None or is_ours(jax.tree.structure(env))
    error = None if is_joinable else cell.setting("marginal_error")
    return frozenset({**cell.settings, "marginal_error": error}.items())


def _policy_form(point: Point) -> Any:
    policy = canonical(point.value)
    leaves = zip(jax.tree.leaves(policy), leaf_ranks(policy), strict=True)
    # An array field of undeclared rank is shared by a whole stack.
    arrays = [(leaf.shape, leaf.dtype, rank is None and digest([leaf])) for leaf, rank in leaves]
    try:
        hash(statics := tuple(getattr(policy, name) for name in policy._static_fields))
    except TypeError:
        return "alone", point
    return structure(policy), statics, *arrays


def _environment_form(point: Point, env: Any) -> Any:
    if type(env) is not TabularEnvironment:
        return "alone", point
    leaves, form = jax.tree.flatten(without_labels(env))
    return form, *(np.shape(leaf) or float(leaf) for leaf in leaves)


def _footprint(plan: Plan) -> Footprint:
    instances = math.prod(plan.instances.shape)
    tables = sum(np.size(leaf) for leaf in plan.instances.leaves) // instances
    return Footprint(
        playing=plan.block_bytes // (plan.layout.slots * plan.layout.width),
        result=plan.result_bytes // math.prod(plan.shape),
        stored=(len(plan.checkpoints) + 5) * plan.problem.gaps.itemsize,
        instance=8 * _COPIES_OF_TABLES * tables,
    )
