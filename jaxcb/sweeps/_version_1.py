"""What only folders of version 1 need: their manifest, their summary, and their runs' endings."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from .._core.contracts import Policy
from ..policies._naming import built_in_policies

#: In a piece's header, that the built-ins recommended by outcomes, and none by how often it played.
BY_OUTCOMES = "recommends_by_outcomes"
OTHER_RULE = "the built-ins now recommend by outcomes, and no longer the action played most"
_WENT_BY_PLAYS = (
    "ucb c-ucb c-ucb-2 c-ucb-2-nair hac-ucb kl-ucb moss ts c-ts adaptive-ts audit-ucb "
    "separating-set-ts corral dynamic-balancing"
)
_ROUNDING = 1e-12


def upgrade_manifest(document: dict[str, Any]) -> None:
    """Ties went to the first action then, and the name was free for an option's axis."""
    document |= {"ties": "first", "set_aside": []}
    axes = document["axes"]
    tables = [axes, *(cell["axes"] for cell in document["cells"])]
    if "ties" in axes:
        column = f"{axes['ties']['of']}_ties"
        for table in tables:
            table[column] = table.pop("ties", None)
    for table in tables:
        table["ties"] = "first"
    axes["ties"] = {"of": "setting", "key": "ties"}


def upgrade_arrays(arrays: dict[str, np.ndarray]) -> None:
    arrays.setdefault("ends_on_best", arrays["simple_regret"] <= _ROUNDING)


def went_by_plays(policy: Policy) -> bool:
    """Whether the policy, or the built-in that it extends, recommended the action played most."""
    built_in = built_in_policies()
    return isinstance(policy, tuple(built_in[name] for name in _WENT_BY_PLAYS.split()))


def is_untouched_summary(path: Path, columns: list[str], rows: int) -> bool:
    """With no checksum to go by, it must have no row or column beyond those of the new table."""
    try:
        header, *found = csv.reader(path.read_text(encoding="utf-8").splitlines(keepends=True))
    except (ValueError, csv.Error):
        return False
    fits = len(found) <= rows and all(len(row) == len(header) for row in found)
    return fits and header[:6] == columns[:6] and set(header) <= set(columns)
