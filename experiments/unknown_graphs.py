"""Regret over random graphs whose edges the learner is not told.

    python experiments/unknown_graphs.py [--graphs 100] [--horizon 100000] [--out results]

Each graph has 8 nodes of 3 values, and the reward has one parent. An action sets two nodes, which
makes 252 actions. It writes unknown-graphs.png and unknown-graphs.csv.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import jaxcb
from jaxcb import plots

POLICIES = ["ucb", "raps", "subset-ucb", "shrinking-subset-ucb"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--graphs", type=int, default=100)
    parser.add_argument("--horizon", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=1, help="on each graph")
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    env = jaxcb.make_environment("random-graph", values=3, instances=arguments.graphs)
    options = {"horizon": arguments.horizon, "runs": arguments.runs}
    # Compiling takes one core for each policy.
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda name: jaxcb.simulate(name, env, **options), POLICIES))

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    plots.plot_regret(results, ax=figure.subplots()).set_title(f"{arguments.graphs} random graphs")
    figure.savefig(arguments.out / "unknown-graphs.png", dpi=130)
    by_graph = pd.DataFrame(dict(zip(POLICIES, (each.mean for each in results), strict=True)))
    table = pd.DataFrame({"mean_regret": by_graph.mean(), "standard_error": by_graph.sem()})
    table.to_csv(arguments.out / "unknown-graphs.csv", index_label="policy")
    print(table.round(1))
    print(f"Wrote unknown-graphs.png and unknown-graphs.csv in {arguments.out}")


if __name__ == "__main__":
    main()
