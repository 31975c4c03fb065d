"""Attack the error rates of nsts and sts, and draw that of sts against the benign gap.

    python experiments/stopping.py [--out results]

At delta = 0.1, nsts may not exceed it anywhere, nor sts where the benign gap is 0. A run that
reaches the cap is no error, so the rates are those of errors within the cap. At any positive gap
the true worst rate is near 1: rows that nearly agree make sts sure of a lead that the gap reverses.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from jaxcb.adversary import Space, search

ACTIONS, CONTEXTS, CAP, DELTA = 2, 2, 3000, 0.1
GAPS = (0.0, 0.01, 0.02, 0.04, 0.08)
SEARCH = {"method": "evolution", "iterations": 20, "candidates": 32, "trial_runs": 4, "runs": 1024}


def attack(name: str, gap: float) -> dict[str, object]:
    space = Space(ACTIONS, CONTEXTS, max_benign_gap=gap)
    found = search(f"{name}:delta={DELTA}", space, horizon=CAP, objective="error", **SEARCH)
    (rate, error), trial = found.value, found.history.best_trial.max()
    print(
        f"{name}, gap {gap}: {rate:.3f} ± {error:.3f}, and at most "
        f"{trial:.2f} in the {found.history.exact_runs.max():,} runs of the trials",
        flush=True,
    )
    return {"policy": name, "gap": gap, "error_rate": rate, "error": error}


def plot(rows: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.errorbar(rows.gap, rows.error_rate, 1.96 * rows.error, fmt="o-", mfc="none", label="sts")
    ax.axhline(DELTA, color="grey", linestyle="--", label=f"delta = {DELTA}")
    ax.set(xlabel="Largest benign gap allowed", ylabel="Worst error rate found")
    ax.set_title(f"A={ACTIONS}, Z={CONTEXTS}, Bernoulli rewards, a cap of {CAP:,} rounds")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame([attack("nsts", 1.0), *(attack("sts", gap) for gap in GAPS)])
    table.to_csv(folder / "stopping-error-by-gap.csv", index=False)
    plot(table[table.policy == "sts"], folder / "stopping-error-by-gap.png")
    if (table.query("policy == 'nsts' or gap == 0").error_rate > DELTA).any():
        sys.exit("an error rate is above delta where it is guaranteed not to be")


if __name__ == "__main__":
    main()
