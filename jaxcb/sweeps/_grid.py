"""The cells of a spec: every environment, horizon, policy and choice of settings."""

import dataclasses
import functools
import json
from collections.abc import Collection, Iterator
from typing import Any

from .._core import names
from .._core.curves import checked_points
from .._core.errors import InputError, unknown_name
from .._core.run_spec import Ties
from ._digests import digest
from ._entries import (
    Entry,
    Point,
    environment_entry,
    policy_entry,
    policy_points,
)
from ._environments import digest_at, environment_points
from ._numerics import Numerics
from ._spec import MAX_CELLS, SETTINGS, Spec, at, combinations, count_combinations, plain

# An axis with one of these names gets a prefix, since the tables have such a column already.
_TAKEN = {
    *("environment", "horizon", "policy", "mean_regret", "std_regret", "runs", "standard_error"),
    *("instances", "q05", "median", "q95", "simple_regret", "instance", "run", "regret", "round"),
    *("simple_regret_error", "chance_of_best", "chance_of_best_error", "recommended", *SETTINGS),
    *("stopped", "stopping_time", "error", "error_rate", "rounds_played"),
    *("q99", "tail_mean", "worst"),
}


@dataclasses.dataclass(eq=False)
class Cell:
    """One row of the summary.

    Attributes:
        settings: Those that differ from their defaults.
        made_from: All that decides its numbers, besides the horizon and what every cell shares.
            Its settings name ties only if they are random, as ids began with no such rule.
        id: A hash of all those, so no stored run can be mistaken. `identify` settles it.
    """

    environment: Point
    horizon: int
    policy: Point
    settings: dict[str, Any]
    made_from: dict[str, Any]
    id: str = ""

    @property
    def runs(self) -> int:
        return self.environment.entry.runs

    @property
    def instances(self) -> int:
        return self.environment.instances

    @property
    def has_callbacks(self) -> bool:
        """Whether it calls Python, which has no trace. `identify` then notes its labels."""
        return "labels" in self.made_from

    def setting(self, key: str) -> Any:
        return self.settings.get(key, SETTINGS[key][0])

    @property
    def place(self) -> str:
        tables = self.policy.entry.table, self.environment.entry.table
        return f"{tables[0].place} on {tables[1].place} at horizon {self.horizon}"


@dataclasses.dataclass(frozen=True)
class Grid:
    """A spec's cells. `ties` is the rule of those for which the spec gives none."""

    spec: Spec
    numerics: Numerics
    cells: list[Cell]
    ties: Ties

    def cell_id(self, horizon: int, made_from: dict[str, Any]) -> str:
        spec, numerics = self.spec, self.numerics
        shared = json.dumps([spec.seed, spec.curve_points, numerics.generator, numerics.precision])
        texts = [text for key, text in made_from.items() if key != "settings"]
        return digest([shared, *texts, json.dumps([horizon, made_from["settings"]])])

    def unused_id(self, cell: Cell, retired: Collection[str]) -> str:
        """The cell's id, or if runs were set aside under that, one that all shards agree on."""
        found = self.cell_id(cell.horizon, cell.made_from)
        while found in retired:
            found = digest([found])
        return found

    @functools.cached_property
    def columns(self) -> dict[str, tuple[str, str]]:
        """Each axis's column, with its owner (environment, policy or setting) and its key."""
        found: dict[tuple[str, str], None] = {}
        for owner in ("environment", "policy"):
            for point in dict.fromkeys(getattr(cell, owner) for cell in self.cells):
                for key in point.entry.axes:
                    found[owner if key in point.options else "setting", key] = None
        for key in SETTINGS:
            is_listed = isinstance(plain(self.spec.document.get(key)), list)
            if is_listed or any(key in cell.settings for cell in self.cells):
                found["setting", key] = None
        keys = [key for _, key in found]
        return {
            f"{owner}_{key}"
            if owner != "setting" and (key in _TAKEN or keys.count(key) > 1)
            else key: (owner, key)
            for owner, key in found
        }

    def axis_values(self, cell: Cell) -> dict[str, Any]:
        """The cell's value on each axis, or None where the axis is not the cell's."""
        values = {}
        for column, (owner, key) in self.columns.items():
            if owner == "setting":
                values[column] = cell.setting(key)
            else:
                value = plain(getattr(cell, owner).options.get(key))
                values[column] = names.spell_value(value) if isinstance(value, list) else value
        return values


def make_grid(spec: Spec, ties: Ties = "random") -> Grid:
    """Expand a spec. Its size is checked by arithmetic, before anything is built."""
    environments, policies = [], []
    for table in spec.environments:
        with at(table.place):
            environments.append(environment_entry(table, spec))
    handles = dict.fromkeys(handle for each in environments for handle in _handles(each))
    for table in spec.policies:
        with at(table.place):
            policies.append(policy_entry(table, spec.folder))
            _check_kept_to(policies[-1], handles)
    _check_size(spec, environments, policies)

    points: dict[int, list[Point]] = {}
    for entry in environments:
        with at(entry.table.place):
            points[id(entry)] = list(environment_points(entry, spec.folder))
    for entry in policies:
        with at(entry.table.place):
            points[id(entry)] = list(policy_points(entry))
    usual = {"ties": [ties]} | spec.settings
    cells = [
        _cell(environment, horizon, policy, settings)
        for entry in environments
        for environment in points[id(entry)]
        for horizon in entry.horizons
        for other in _policies_on(entry, policies)
        for policy in points[id(other)]
        for settings in combinations(usual | entry.settings | other.settings)
    ]
    checked_points(spec.curve_points, max(cell.horizon for cell in cells))  # type: ignore[arg-type]
    _name_random_ties(cells)
    return Grid(spec, Numerics.current(), cells, ties)


def _name_random_ties(cells: list[Cell]) -> None:
    """Under a shuffle both rules give the same runs, so there only a grid with both needs it."""

    def text(cell: Cell) -> str:
        return json.dumps([cell.horizon, cell.made_from])

    shuffled = (cell for cell in cells if cell.setting("shuffle_actions"))
    taken = {text(cell) for cell in shuffled if cell.setting("ties") == "first"}
    for cell in cells:
        if cell.setting("ties") == "random" and (
            not cell.setting("shuffle_actions") or text(cell) in taken
        ):
            cell.made_from["settings"] = {"ties": "random"} | cell.made_from["settings"]


def _handles(environment: Entry) -> list[str]:
    table = environment.table
    return [each for each in (table.label, table.subject) if isinstance(each, str)]


def _check_kept_to(policy: Entry, known: Collection[str]) -> None:
    for name in policy.environments or ():
        if not isinstance(name, str) or name not in known:
            raise unknown_name("environment of this spec", name, known)


def _policies_on(environment: Entry, policies: list[Entry]) -> Iterator[Entry]:
    handles = set(_handles(environment))
    return (
        each for each in policies if each.environments is None or handles & set(each.environments)
    )


def _check_size(spec: Spec, environments: list[Entry], policies: list[Entry]) -> None:
    total = 0
    for entry in environments:
        each = sum(
            count_combinations(policy.options)
            * count_combinations(spec.settings | entry.settings | policy.settings)
            for policy in _policies_on(entry, policies)
        )
        if not each:
            raise InputError(f"{entry.table.place}: every policy is kept to other environments")
        total += each * count_combinations(entry.options) * len(entry.horizons)
        if total > MAX_CELLS:
            least = "at least " * (entry is not environments[-1])
            raise InputError(
                f"the grid has {least}{total:,} cells, and the limit is {MAX_CELLS:,}: shorten "
                "an axis or split the spec. Runs and instances do not count towards the limit"
            )


def _cell(environment: Point, horizon: int, policy: Point, settings: dict[str, Any]) -> Cell:
    chosen = {
        key: settings[key]
        for key, (default, _) in SETTINGS.items()
        if settings.get(key, default) != default
    }
    with at(environment.entry.table.place):
        environment_digest = digest_at(environment, horizon)
    made_from = {
        "environment": environment.key,
        "environment_digest": environment_digest,
        "policy": policy.key,
        "policy_digest": policy.digest,
        "settings": {key: value for key, value in chosen.items() if key != "ties"},
    }
    return Cell(environment, horizon, policy, chosen, made_from)


def check_distinct(cells: list[Cell]) -> None:
    seen: dict[Any, Cell] = {}
    for cell in cells:
        row = cell.environment.name, cell.horizon, cell.policy.name, *cell.settings.items()
        for key, advice in [(cell.id, "remove one"), (row, "give one a label of its own")]:
            first = seen.setdefault(key, cell)
            if first is not cell:
                places = " and ".join(dict.fromkeys([first.place, cell.place]))
                raise InputError(
                    f"{cell.policy.name} on {cell.environment.name} is in the grid twice, from "
                    f"{places}: {advice}"
                )
