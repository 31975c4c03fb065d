"""Simple regret on the parallel graph with 50 causes, against the number of rare ones.

    python experiments/lattimore.py [--runs 10000] [--out results]

It is the first experiment of Lattimore, Lattimore and Reid (2016), with the settings of their
program. It writes lattimore.png and lattimore.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxcb

CAUSES, HORIZON = 50, 400
RARE = range(2, CAUSES, 2)


def algorithm_2(rare):
    """Half of the rounds observe, and the others set a rare cause to 1. No ratio is cut off."""
    eta = np.zeros(2 * CAUSES + 1)
    eta[0], eta[2 : 2 * rare + 1 : 2] = 1 / 2, 1 / (2 * rare)
    return jaxcb.policies.GeneralCausal(eta, truncation="none")


def measure(runs):
    for rare in RARE:
        env = jaxcb.make_environment("parallel", causes=CAUSES, rare=rare)
        # Their Algorithm 1 breaks ties at random. Algorithm 2 takes the first.
        for label, policy, ties in [
            ("Algorithm 1", "parallel-bandit", "random"),
            ("Algorithm 2", algorithm_2(rare), "first"),
            ("Successive rejects", "successive-rejects", "first"),
        ]:
            options = {"horizon": HORIZON, "runs": runs, "seed": rare, "curve_points": 1}
            result = jaxcb.simulate(policy, env, ties=ties, **options)
            yield label, rare, *result.mean_simple_regret


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    columns = ["policy", "rare", "simple_regret", "standard_error"]
    table = pd.DataFrame(measure(arguments.runs), columns=columns)
    table.to_csv(arguments.out / "lattimore.csv", index=False)

    figure = Figure(layout="constrained")
    ax = figure.subplots()
    for (label, rows), marker in zip(table.groupby("policy"), "os^", strict=True):
        errors = 1.96 * rows.standard_error
        ax.errorbar(rows.rare, rows.simple_regret, errors, marker=marker, label=label)
    title = f"{CAUSES} causes, {HORIZON} rounds, {arguments.runs:,} runs"
    ax.set(xlabel="Rare causes, m", ylabel="Mean simple regret", title=title, ylim=(0, None))
    ax.legend(frameon=False)
    figure.savefig(arguments.out / "lattimore.png", dpi=130)
    print(f"Wrote lattimore.png and lattimore.csv in {arguments.out}")


if __name__ == "__main__":
    main()
