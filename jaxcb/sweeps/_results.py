"""A sweep's runs as tables. Reading a folder imports nothing that it names."""

import copy
import functools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import checks
from .._core.contracts import Policy
from .._core.curves import curve_rounds
from .._core.errors import InputError, unknown_name
from .._core.files import PathLike, atomic_write
from .._core.memory import require_memory
from .._engine import standard_deviation
from .._engine.result import independent_units
from .._tables import measures, outcome_columns, summary_row
from ..policies._naming import short_name, without_module
from ._entries import key_and_digest
from ._manifest import read_manifest, results_folder
from ._pairs import Problem, Units, difference, latex_table, problems_of
from ._pieces import DIAGNOSTIC, Store, read_arrays
from ._spans import Span, missing

if TYPE_CHECKING:
    import pandas as pd

BYTES_TO_SUMMARISE_A_RUN = 40
_BYTES_PER_ENTRY = 24
_MEASURES = ("regret", "simple_regret", "chance_of_best", "stopping_time", "error_rate")
_Record = dict[str, Any]


def load(folder: PathLike, *, partial: bool = False) -> "Results":
    """Open the results folder of a sweep.

    Args:
        folder: The folder that the sweep was given as `out`.
        partial: Give the finished cells of a sweep that is not complete, rather than an error.
    """
    path = results_folder(folder)
    return Results(path, read_manifest(path), Store(path), partial=partial)


class Results:
    """The runs of a sweep or of `jaxcb.compare`, as tables.

    Every table starts with `environment`, `horizon` and `policy`, and has a column for each axis.

    Attributes:
        folder: Where the runs are read from when a table is asked for. `compare` has none.
    """

    def __init__(
        self, folder: Path | None, manifest: _Record, store: Store, *, partial: bool
    ) -> None:
        self.folder, self._store, self._manifest = folder, store, manifest
        self._axes, self._labels = manifest["axes"], manifest["action_labels"]
        self._points = manifest["curve_points"]
        cells = manifest["cells"]
        self._cells = [
            cell for cell in cells if not missing([_whole(cell)], store.spans(cell["id"]))
        ]
        self._summary: pd.DataFrame | None = None
        self._optima: dict[str, float] = {}
        if len(self._cells) < len(cells) and not partial:
            raise InputError(
                f"the sweep in {folder} is not complete: {len(self._cells):,} of its "
                f"{len(cells):,} cells are. Run it again to finish it, or ask for partial results"
            )

    @property
    def manifest(self) -> dict[str, Any]:
        """The spec, the cells, the generator, and the versions and devices that played the runs."""
        return copy.deepcopy(self._manifest) if self.folder is None else read_manifest(self.folder)

    @property
    def axes(self) -> dict[str, dict[str, str]]:
        """By column, each axis's `key` and what it is `of`: environment, policy or setting."""
        return {column: dict(axis) for column, axis in self._axes.items()}

    def summary(self) -> "pd.DataFrame":
        """The table in `summary.csv`: a row for each cell, pooled over its instances.

        A mean can hide rare disasters, so look at the tail too: `q99`, `tail_mean` (the mean of
        the worst 5% of the runs) and `worst`.
        """
        import pandas as pd

        if self._summary is None:
            rows = {cell["id"]: self._summarise(cell, table) for cell, table in self._tables()}
            leading = ["environment", "horizon", "policy", "mean_regret", "std_regret", "runs"]
            listed = [rows[cell["id"]] for cell in self._cells]
            self._summary = self._frame(listed) if listed else pd.DataFrame(columns=leading)
        return self._summary.copy()

    def optima(self) -> np.ndarray:
        """For each row of the summary, the mean reward that its regret is taken against.

        It is averaged over the instances, and NaN where the means move or it was not stored.
        """
        self.summary()
        return np.array([self._optima[cell["id"]] for cell in self._cells])

    def runs(self) -> "pd.DataFrame":
        """A row for each run.

        After the cell's columns come `instance`, `run`, `regret`, `simple_regret`, `recommended`
        and the policies' scalar diagnostics. Policies that may stop add `stopped`, `stopping_time`
        and `error`.
        """
        self._require_memory(sum(_whole(cell).size for cell in self._cells))
        tables = {}
        for cell, table in self._tables():
            if labels := self._labels.get(cell["environment"]):
                table["recommended"] = np.array(labels, object)[table["recommended"]]
            columns = _numbers(_whole(cell))
            for name in ("ends_on_best", "optimum", "capped_by_tie"):
                table.pop(name, None)
            for key, values in table.items():
                name = key.removeprefix(DIAGNOSTIC)
                is_taken = name in columns or name in self._identity(cell)
                columns[f"policy_{name}" if is_taken else name] = values.ravel()
            tables[cell["id"]] = columns
        return self._long_frame(tables)

    def curves(self, *, per_run: bool = False) -> "pd.DataFrame":
        """The regret at the `curve_points`: `round`, `mean_regret` and `standard_error`.

        Policies use the horizon, so the value at round t is not the regret at horizon t.

        Args:
            per_run: Give each run's own curve: `instance`, `run`, `round` and `regret`.
        """
        sizes = (_whole(cell).size if per_run else 1 for cell in self._cells)
        self._require_memory(
            sum(size * len(self._rounds(c)) for size, c in zip(sizes, self._cells, strict=True))
        )
        tables = {}
        for cell, parts in self._read(curves=True):
            rounds, whole = self._rounds(cell), _whole(cell)
            if per_run:
                regret = _assembled(whole, parts)["curve"]
                table = {key: each.repeat(len(rounds)) for key, each in _numbers(whole).items()}
                table |= {"round": np.tile(rounds, whole.size), "regret": regret.ravel()}
            else:
                mean, error = _mean_curve(whole, len(rounds), parts)
                table = {"round": rounds, "mean_regret": mean, "standard_error": error}
            tables[cell["id"]] = table
        return self._long_frame(tables)

    def paired_difference(
        self, first: Policy | str, second: Policy | str, *, y: str = "regret"
    ) -> "pd.DataFrame":
        """`first` less `second` on the same draws, which removes the noise that they share.

        There is a row for each environment and horizon that both played, with the `difference`,
        its `standard_error`, and a 95% interval from `low` to `high`.

        Args:
            first: A policy, or its name in the summary.
            second: Another.
            y: `"regret"`, `"simple_regret"`, `"chance_of_best"`, `"stopping_time"` or
                `"error_rate"`. The last two are NaN where a run reached the cap.
        """
        import pandas as pd

        one, other = self._name_of(first), self._name_of(second)
        rows = [
            {"environment": problem.environment, "horizon": problem.horizon}
            | dict(problem.settings)
            | difference(units[one], units[other])
            for problem, units in self._units(y, {one, other}).items()
            if one in units and other in units
        ]
        if not rows:
            raise InputError(f"{one} and {other} have no {y} on one environment with one setting")
        return pd.DataFrame(rows)

    def to_latex(
        self, path: PathLike | None = None, *, y: str = "regret", transpose: bool = False
    ) -> str:
        """A booktabs `tabular` of means and standard errors, with a row for each policy.

        In each column the best is bold, and so is any that a paired 95% interval does not tell from
        it. Names are escaped, and print as they were typed.

        Args:
            path: A file to write it to as well.
            y: What to tabulate, as in `paired_difference`.
            transpose: Give each policy a column, which suits many environments.
        """
        text = latex_table(self._units(y), y, checks.flag("transpose", transpose))
        if path is not None:
            with atomic_write(path) as file:
                file.write(text.encode())
        return text

    def __repr__(self) -> str:
        folder = "" if self.folder is None else f"{str(self.folder)!r}, "
        return f"Results({folder}cells={len(self._cells)})"

    def _units(self, y: str, policies: Collection[str] | None = None) -> Units:
        if y not in _MEASURES:
            raise unknown_name("y", y, _MEASURES)
        found = {}
        for cell, table in self._tables(policies):
            if (values := measures(table).get(y)) is not None:
                if y == "error_rate":
                    values = np.where(table["stopped"], values, np.nan)
                found[cell["id"]] = independent_units(values.astype(np.float64))
        if not found:
            raise InputError(f"no finished cell has a {y}" + ": none may stop" * bool(self._cells))
        settings = [name for name, axis in self._axes.items() if axis["of"] == "setting"]
        cells = [cell for cell in self._cells if cell["id"] in found]
        units: dict[Problem, dict[str, np.ndarray]] = {}
        for cell, problem in zip(cells, problems_of(cells, settings), strict=True):
            units.setdefault(problem, {})[cell["policy"]] = found[cell["id"]]
        return units

    def _name_of(self, policy: Policy | str) -> str:
        """Its name in the tables. Its module and options may be left out where that is clear."""
        known = list(dict.fromkeys(cell["policy"] for cell in self._cells))
        if isinstance(policy, Policy):
            return self._label_of(policy, known)
        name = str(policy)
        spellings = {each: {each, without_module(each)} for each in known}
        alike = [each for each in known if {name, without_module(name)} & spellings[each]] or [
            each for each in known if any(x.startswith(f"{name}:") for x in spellings[each])
        ]
        if name not in known and len(alike) != 1:
            raise unknown_name("policy", name, alike or known)
        return name if name in known else alike[0]

    def _label_of(self, policy: Policy, known: list[str]) -> str:
        """By what was played, since a label may be another policy's name."""
        wanted = key_and_digest(policy)
        labels = {
            cell["policy"]
            for cell in self._cells
            if (cell["made_from"]["policy"], cell["made_from"]["policy_digest"]) == wanted
        }
        if len(labels) != 1:
            fault = "has several labels" if labels else "was not played"
            choices = ", ".join(each for each in known if each in labels or not labels)
            raise InputError(f"{short_name(policy)} {fault}: give one of {choices:.200}")
        return labels.pop()

    def _rounds(self, cell: _Record) -> np.ndarray:
        return curve_rounds(self._points, cell["horizon"])

    def _read(
        self, *, curves: bool, policies: Collection[str] | None = None
    ) -> Iterator[tuple[_Record, Iterator[tuple[Span, _Record]]]]:
        """Each cell, with its runs a span at a time. A run that is stored twice comes once."""
        read = functools.lru_cache(4)(functools.partial(read_arrays, curves=curves))

        def parts(cell: _Record) -> Iterator[tuple[Span, _Record]]:
            rest = [_whole(cell)]
            for part in sorted(self._store.parts[cell["id"]], key=lambda part: part.span.corner):
                for span in (each.overlap(part.span) for each in rest):
                    if span.size:
                        place = part.place + span.slices(part.span)
                        yield span, {name: each[place] for name, each in read(part.path).items()}
                rest = missing(rest, [part.span])

        # Cells that share pieces come together, so that a piece is seldom read twice.
        for cell in sorted(self._cells, key=lambda cell: self._store.parts[cell["id"]][0].path):
            if policies is None or cell["policy"] in policies:
                yield cell, parts(cell)

    def _tables(
        self, policies: Collection[str] | None = None
    ) -> Iterator[tuple[_Record, dict[str, np.ndarray]]]:
        for cell, parts in self._read(curves=False, policies=policies):
            size = _whole(cell).size
            require_memory(
                BYTES_TO_SUMMARISE_A_RUN * size, f"{size:,} runs", "use a larger machine"
            )
            yield cell, _assembled(_whole(cell), parts)

    def _identity(self, cell: _Record) -> _Record:
        return {key: cell[key] for key in ("environment", "horizon", "policy")} | cell["axes"]

    def _summarise(self, cell: _Record, table: dict[str, np.ndarray]) -> _Record:
        row = summary_row(cell["environment"], cell["horizon"], cell["policy"], table["regret"])
        row |= cell["axes"] | {"instances": cell["instances"]} | outcome_columns(table)
        self._optima[cell["id"]] = table["optimum"].mean()
        # Other diagnostics may use marks, such as -1 for never, that a mean would blur.
        for name, values in table.items():
            if values.dtype == bool and name.startswith(DIAGNOSTIC):
                row.setdefault(f"share_{name.removeprefix(DIAGNOSTIC)}", values.mean())
        return row

    def _frame(self, rows: list[_Record]) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(rows)
        for axis in self._axes:
            values = [row.get(axis) for row in rows]
            # pandas would make 10 into 10.0 beside a blank, and round a large seed.
            if None in values and all(each is None or type(each) is int for each in values):
                frame[axis] = pd.Series(values, dtype=object)
        return frame

    def _long_frame(self, tables: dict[str, dict[str, np.ndarray]]) -> "pd.DataFrame":
        import pandas as pd

        if not self._cells:
            return pd.DataFrame(columns=["environment", "horizon", "policy"])
        ordered = [tables[cell["id"]] for cell in self._cells]
        lengths = [len(next(iter(table.values()))) for table in ordered]
        cells = self._frame([self._identity(cell) for cell in self._cells])
        repeated = cells.iloc[cells.index.repeat(lengths)]
        names = dict.fromkeys(name for table in ordered for name in table)
        values = pd.DataFrame({name: _column(ordered, lengths, name) for name in names})
        return pd.concat([repeated.reset_index(drop=True), values], axis=1)

    def _require_memory(self, rows: int) -> None:
        needed = rows * (10 + len(self._axes)) * _BYTES_PER_ENTRY
        require_memory(needed, f"a table of {rows:,} rows", "use summary() or the mean curves()")


def _whole(cell: _Record) -> Span:
    return Span.whole(cell["instances"], cell["runs"])


def _numbers(whole: Span) -> dict[str, np.ndarray]:
    instances, runs = np.divmod(np.arange(whole.size), len(whole.runs))
    return {"instance": instances, "run": runs}


def _column(tables: list[_Record], lengths: list[int], name: str) -> np.ndarray:
    """One column of all the tables, with NaN where one lacks it."""
    pairs = zip(tables, lengths, strict=True)
    parts = [table[name] if name in table else np.full(size, np.nan) for table, size in pairs]
    kinds = {part.dtype.kind for part in parts}
    return np.concatenate(parts, dtype=object if "b" in kinds and len(kinds) > 1 else None)


def _assembled(whole: Span, parts: Iterator[tuple[Span, _Record]]) -> dict[str, np.ndarray]:
    """Arrays `[instances, runs, ...]`. Statistics of these cannot depend on how runs were cut."""
    table: dict[str, np.ndarray] = {}
    for span, arrays in parts:
        for name, values in arrays.items():
            if name not in table:
                dtype = np.float64 if values.dtype.kind == "f" else values.dtype
                table[name] = np.zeros((*map(len, whole), *values.shape[2:]), dtype)
            table[name][span.slices(whole)] = values
    return table


def _mean_curve(
    whole: Span, points: int, parts: Iterator[tuple[Span, _Record]]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its standard error, without holding every run. See `pooled_error`."""
    instances, runs = map(len, whole)
    require_memory(24 * instances * points, f"{instances:,} curves", "use summary()")
    sums, squares, centre = np.zeros((instances, points)), np.zeros(points), None
    for span, arrays in parts:
        # Measured from one run's curve, the squares do not cancel.
        centre = arrays["curve"][0, 0].astype(np.float64) if centre is None else centre
        offsets = arrays["curve"] - centre
        sums[span.slices(whole)[0]] += offsets.sum(1)
        squares += np.einsum("irp,irp->p", offsets, offsets)
    mean = sums.mean(0) / runs
    if instances > 1 or runs == 1:
        return centre + mean, standard_deviation(sums / runs, 0) / np.sqrt(instances)
    return centre + mean, np.sqrt(np.maximum(squares - runs * mean**2, 0) / (runs - 1) / runs)
