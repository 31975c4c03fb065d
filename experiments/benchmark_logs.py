"""Time reading a large log in each format, and the statistics of its diagnosis.

python experiments/benchmark_logs.py [--rows 1000000] [--excel-rows 20000]
"""

import argparse
import functools
import tempfile
import time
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


def timed(name: str, work: Callable[[], Any]) -> Any:
    start = time.perf_counter()
    result = work()
    print(f"{name:<52}{time.perf_counter() - start:9.4f} s", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--excel-rows", type=int, default=20_000)
    options = parser.parse_args()
    frame = make_log(options.rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.to_csv(folder / "plain.csv", index=False)
        text = (folder / "plain.csv").read_text(encoding="utf-8")
        european = text.translate(str.maketrans(",.", ";,"))
        (folder / "european.csv").write_text(european, encoding="utf-16")
        frame.to_parquet(folder / "log.parquet")
        frame.head(options.excel_rows).to_excel(folder / "log.xlsx", index=False)
        sources = {
            f"Excel, {options.excel_rows:,} rows": folder / "log.xlsx",
            "CSV": folder / "plain.csv",
            "CSV, UTF-16, decimal commas": folder / "european.csv",
            "Parquet": folder / "log.parquet",
            "DataFrame": frame,
        }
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
