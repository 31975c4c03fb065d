"""Gradient, evolution and random search, each given the same seconds once it has compiled.

    python experiments/compare_searches.py [--problems NAME ...] [--seconds 2] [--out results]

It writes a table for each problem, and plots all such tables in the folder.
"""

import argparse
from pathlib import Path

import pandas as pd
from benchmark_search import PROBLEMS, measure
from matplotlib.figure import Figure

METHODS = {"gradient": "#0072B2", "evolution": "#D55E00", "random": "#009E73"}


def compare(name: str, seconds: float, seeds: list[int]) -> pd.DataFrame:
    rows = []
    for method in METHODS:
        measure(name, 0, {"method": method, "iterations": 1})
        for seed in seeds:
            result = measure(name, seed, {"method": method, "seconds": seconds})
            rows.append({"problem": name, "budget": seconds, "seed": seed, **result._asdict()})
    return pd.DataFrame(rows)


def plot(tables: list[pd.DataFrame], path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(tables), 3.6), layout="constrained")
    for ax, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        for method, colour in METHODS.items():
            regrets = table.regret[table.method == method]
            ax.bar_label(ax.bar(method, regrets.mean(), color=colour), fmt="%.3f", padding=8)
            ax.plot([method] * len(regrets), regrets, "k.")
        ax.set(title=f"{table.problem[0]}, {table.budget[0]:g} s", ylabel="Regret per round")
        ax.margins(y=0.12)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    usual = ["gap-0.2", "paper-marginals", "50x8"]
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=usual)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    paths = {name: arguments.out / f"search-methods-{name}.csv" for name in PROBLEMS}
    for name in arguments.problems:
        table = compare(name, arguments.seconds, arguments.seeds)
        table.to_csv(paths[name], index=False)
        print(table.to_string(index=False), flush=True)
    tables = [pd.read_csv(path) for path in paths.values() if path.exists()]
    plot(tables, arguments.out / "search-methods.png")


if __name__ == "__main__":
    main()
