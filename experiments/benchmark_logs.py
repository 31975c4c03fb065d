"""Time reading a large log in each format, and the statistics of its diagnosis.

python experiments/benchmark_logs.py [--rows 1000000] [--only Excel]
"""

import argparse
import functools
import io
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcb._logs import g_test, hold_out, read_log, resample

BINARY = {"action": "mail", "context": "visit", "reward": "bought"}
CONTINUOUS = {
    "action": ["mail", "channel"],
    "context": ["visit", "minutes"],
    "quantiles": {"minutes": 4},
    "reward": "spend",
    "reward_range": (0, 500),
}


def make_log(rows: int) -> pd.DataFrame:
    """Ten columns, of which `minutes` and `spend` hardly ever repeat a value."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "customer": np.arange(rows),
            "region": rng.choice(["North, coast", "South", "East"], rows),
            "age": rng.integers(18, 90, rows),
            "new": rng.integers(0, 2, rows),
            "mail": rng.choice(["None", "Discount", "Newsletter"], rows),
            "channel": rng.choice(["Web", "Phone"], rows),
            "visit": rng.integers(0, 2, rows),
            "minutes": rng.exponential(5, rows).round(6),
            "bought": (rng.random(rows) < 0.05).astype(int),
            "spend": rng.uniform(0, 500, rows).round(6),
        }
    )


def write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Save rows as Excel does, text in a shared table. `to_excel` would take minutes."""
    texts = sorted({text for name in frame.select_dtypes(exclude="number") for text in frame[name]})
    template, columns = '<row r="{0}">', []
    for place, (_, column) in enumerate(frame.items(), 1):
        is_text = column.dtype.kind not in "if"
        kind = ' t="s"' if is_text else ""
        template += f'<c r="{chr(64 + place)}{{0}}"{kind}><v>{{{place}}}</v></c>'
        columns.append((np.searchsorted(texts, column) if is_text else column).tolist())
    rows = "".join(map(f"{template}</row>".format, range(2, len(frame) + 2), *columns))
    shared = "".join(f"<si><t>{text}</t></si>" for text in texts)
    frame.head(0).to_excel(empty := io.BytesIO(), index=False, engine="openpyxl")
    with (
        zipfile.ZipFile(empty) as old,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, old.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>")
            )
        new.writestr("xl/sharedStrings.xml", f"<sst>{shared}</sst>")


def timed(name: str, work: Callable[[], Any]) -> Any:
    start = time.perf_counter()
    result = work()
    print(f"{name:<52}{time.perf_counter() - start:9.4f} s", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="", choices=["Excel", "CSV", "Parquet", "DataFrame"])
    options = parser.parse_args()
    frame = make_log(options.rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.to_csv(folder / "plain.csv", index=False)
        text = (folder / "plain.csv").read_text(encoding="utf-8")
        european = text.translate(str.maketrans(",.", ";,"))
        (folder / "european.csv").write_text(european, encoding="utf-16")
        frame.to_parquet(folder / "log.parquet")
        write_workbook(frame, folder / "log.xlsx")
        write_workbook(frame[list(BINARY.values())], folder / "narrow.xlsx")
        sources = {
            "Excel": folder / "log.xlsx",
            "CSV": folder / "plain.csv",
            "CSV, UTF-16, decimal commas": folder / "european.csv",
            "Parquet": folder / "log.parquet",
            "DataFrame": frame,
        }
        if options.only in "Excel":
            narrow = functools.partial(read_log, folder / "narrow.xlsx", **BINARY)
            timed("binary: Excel, three columns only", narrow)
        sources = {label: source for label, source in sources.items() if options.only in label}
        for kind, columns in (("binary", BINARY), ("continuous", CONTINUOUS)):
            for label, source in sources.items():
                log = timed(f"{kind}: {label}", functools.partial(read_log, source, **columns))
            g_test(log)  # Loads SciPy.
            timed(f"{kind}: G-test", functools.partial(g_test, log))
            timed(f"{kind}: permutations", functools.partial(g_test, log, method="permutation"))
            timed(f"{kind}: one bootstrap replicate", functools.partial(resample, log))
            timed(f"{kind}: held-out split", functools.partial(hold_out, log, 0.2))


if __name__ == "__main__":
    main()
