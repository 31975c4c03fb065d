"""Regret over random linear models, each with its own graph.

    python experiments/linear_sem.py [--instances 100] [--runs 16] [--horizon 5000] [--out results]

It writes linear_sem.png and linear_sem.csv. A band is two standard errors over the graphs.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxcb

# UCB's scale is twice the reward's standard deviation, which is about 1.5 in these models.
POLICIES = ("linsem-ts", "ucb:scale=3")


def measure(instances, runs, horizon):
    batch = jaxcb.make_environment("random-linear-sem", instances=instances)
    for policy in POLICIES:
        result = jaxcb.simulate(policy, batch, horizon=horizon, runs=runs)
        by_graph = result.curve.mean(1)
        error = by_graph.std(0, ddof=1) / np.sqrt(instances)
        columns = {"round": result.rounds, "regret": by_graph.mean(0), "standard_error": error}
        yield pd.DataFrame({"policy": policy, **columns})


def draw(table, instances):
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    ax = figure.subplots()
    for policy, rows in table.groupby("policy", sort=False):
        band = 2 * rows.standard_error
        ax.plot(rows["round"], rows.regret, label=policy)
        ax.fill_between(rows["round"], rows.regret - band, rows.regret + band, alpha=0.2)
    ax.set(xlabel="Round", ylabel="Regret", title=f"{instances} random linear models")
    ax.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--instances", type=int, default=100)
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--horizon", type=int, default=5000)
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    table = pd.concat(measure(arguments.instances, arguments.runs, arguments.horizon))
    table.to_csv(arguments.out / "linear_sem.csv", index=False)
    draw(table, arguments.instances).savefig(arguments.out / "linear_sem.png", dpi=150)
    print(table.groupby("policy", sort=False).last().to_string())


if __name__ == "__main__":
    main()
