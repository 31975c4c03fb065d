"""What the commands print of policies that may stop."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ._terminal import print_table

if TYPE_CHECKING:
    import pandas as pd


def print_stopping(table: "pd.DataFrame", names: Sequence[str], with_rows: bool = True) -> None:
    """The rows of a summary whose policy may stop, each known by the columns `names`."""
    if "share_capped" not in table:
        return
    table = table[table["share_capped"].notna()]
    capped, tied = (
        (table[share] * table["runs"]).round().astype(int)
        for share in ("share_capped", "share_capped_by_tie")
    )
    if with_rows:
        rows = []
        for row, count in zip(table.to_dict("records"), capped, strict=True):
            bound = ">= " if count else ""
            time = f"{bound}{row['rounds_played']:.2f}", row["rounds_played_error"]
            rate = f"{bound}{row['error_rate']:.3g}", row["error_rate_error"]
            rows.append([*map(row.get, names), *time, *rate, f"{count:,} of {row['runs']:,}"])
        titles = [name.replace("_", " ") for name in names]
        print()
        print_table([*titles, "stopping time", "s.e.", "error rate", "s.e.", "capped"], rows)
    causes = {
        "because two actions tie for best": tied.sum(),
        "because the horizon came before the policy was sure": (capped - tied).sum(),
    }
    for cause, count in causes.items():
        if count:
            print(f"{count:,} of {table['runs'].sum():,} runs reached the cap {cause}.")
