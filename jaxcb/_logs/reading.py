"""`read_log`, the one way in for an experiment's log."""

import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .._core.errors import InputError, warn_caller
from .._core.plain import whole_number
from .interpreting import interpret
from .record import Log
from .request import Request
from .sampling import hold_out
from .sources import read_columns
from .table import LogWarning, Notes


def read_log(
    source: Any,
    *,
    action: str | Sequence[str],
    context: str | Sequence[str],
    reward: str | tuple[str, Any],
    reward_range: tuple[float, float] | None = None,
    count: str | None = None,
    cuts: Mapping[str, float | Sequence[float]] | None = None,
    quantiles: Mapping[str, int | Sequence[float]] | None = None,
    held_out: float | None = None,
    seed: int = 0,
    missing: Literal["error", "drop", "label"] = "error",
    similar_labels: Literal["error", "merge", "keep"] = "error",
    sheet: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    trials: str | None = None,
    missing_values: str | float | Sequence[str | float] | None = None,
    strata: str | Sequence[str] | None = None,
    min_count: int = 1,
    lower_is_better: bool = False,
) -> Log:
    """Read the log of a randomised experiment: an action, a context and a reward in each row.

    The actions must have been randomised. Otherwise the tables show who received an action, and
    not what it did.

    Args:
        source: A DataFrame, or the path or open file of a CSV, TSV, JSON Lines, Excel, Parquet or
            Stata table.
        action: The column, or columns, of the action.
        context: The column, or columns, of the context. With `[]` the one context is `any`.
        reward: A numeric column, or `(column, value)` for 1 where the column has that value and
            0 elsewhere. The value may be a list of values, or the label of a bin.
        reward_range: The range of a numeric reward, if not [0, 1]. Rewards keep their units.
        count: A column that says how many equal observations each row stands for.
        cuts: Edges by column. `{"x": [1, 5]}` gives the bins `<= 1`, `(1, 5]` and `> 5`.
        quantiles: By column, a number of bins of equal size, or the levels to cut at.
        held_out: The share of each action's observations to set aside for `told_marginals`.
        seed: For the held-out split.
        missing: Whether a row with a gap is refused, dropped, or labelled "(missing)".
        similar_labels: Whether labels like "Mail" and "MAIL" are refused, merged or kept apart.
        sheet: The sheet of a workbook, needed only if several have the columns.
        separator: The separator of a text file, found by default.
        decimal: The decimal mark, needed only where numbers read both ways, as 1,234 does.
        encoding: The encoding of a text file, if not Unicode or Windows-1252.
        trials: A column of trials, such as impressions. `reward` then names the column that
            counts the successes among them, such as clicks.
        missing_values: Further cells that mark a gap in any column, such as `["NA", -99]`. Among
            words, `NA` is otherwise a label, with a warning that `[]` turns off.
        strata: The column, or columns, such as a week or a plate, within which the actions were
            randomised. Every action is then weighted to the strata's overall shares.
        min_count: Actions with fewer observations are left out.
        lower_is_better: Whether the reward is a loss. The log keeps its units, and an environment
            pays the loss's mirror image in the reward range, such as 1 minus it.

    Raises:
        InputError: If anything is wrong or ambiguous. The message names the row and the remedy.

    Warns:
        LogWarning: If rows were dropped, or the log can be read but looks like a slip.

    Example:
        ```python
        table = {"mail": ["a", "a", "b", "b"], "visit": [0, 1, 0, 1], "bought": [0, 1, 0, 1]}
        table["people"] = [90, 10, 60, 40]
        log = jaxcb.read_log(table, action="mail", context="visit", reward="bought", count="people")
        print(log.summary())
        ```
    """
    request = Request(locals())
    if held_out is not None and not (isinstance(held_out, numbers.Real) and 0 < held_out < 1):
        raise InputError(f"held_out must be a share strictly between 0 and 1, got {held_out!r}.")
    seed = whole_number("seed", seed, 0)
    notes = Notes()
    prefix = f"{os.fspath(source)[:300]}: " if isinstance(source, str | os.PathLike) else ""
    try:
        log = interpret(read_columns(source, request, notes), request, notes)
    except InputError as error:
        error.args = (f"{prefix}{error}",)
        raise
    except MemoryError:
        raise InputError(
            f"{prefix}there is not enough memory to read the log. Save only the columns that you "
            "need, or group equal rows and pass count=."
        ) from None
    for doubt in filter(notes.get, notes):
        warn_caller(prefix + doubt, LogWarning)
    return log if held_out is None else hold_out(log, float(held_out), seed=seed)
