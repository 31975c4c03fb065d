"""`read_log`, the one way in for an experiment's log."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .._core.errors import InputError, warn_caller
from .._core.plain import whole_number
from . import request as arguments
from .interpreting import interpret
from .record import Log
from .sampling import check_share, hold_out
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
) -> Log:
    """Read the log of a randomised experiment: an action, a context and a reward in each row.

    The arguments are those of `from_table`, which describes them.

    Raises:
        InputError: If anything is wrong or ambiguous. The message names the row and the remedy.

    Warns:
        LogWarning: If rows were dropped, or the log looks like a slip. `Log.notes` has more.
    """
    reward_column, successes = arguments.reward_and_successes(reward)
    request = arguments.Request(
        action=arguments.column_names("action", action),
        context=arguments.column_names("context", context),
        reward=reward_column,
        successes=successes,
        reward_range=arguments.check_range(reward_range),
        count=count,
        cuts=arguments.check_cuts(cuts),
        quantiles=arguments.check_quantiles(quantiles),
        missing=missing,
        similar_labels=similar_labels,
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
    )
    share = None if held_out is None else check_share(held_out)
    whole_number("seed", seed, 0)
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
    for doubt in notes.doubts:
        warn_caller(prefix + doubt, LogWarning)
    return log if share is None else hold_out(log, share, seed=seed)
