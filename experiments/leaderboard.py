"""Score the built-ins on the benchmark, for the package's table of them and the manual's.

    python experiments/leaderboard.py [--out results/leaderboard]

It resumes. Policies that aim only to name the best action are left out, since the suite measures
regret, and so are those that need a covariate.
"""

import argparse
import multiprocessing
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from jaxcb import benchmark
from jaxcb._core.jobs import cores
from jaxcb.benchmark._run import play
from jaxcb.benchmark._scorecard import SCORES
from jaxcb.policies._naming import as_policy, built_in_policies

ROOT = Path(__file__).parents[1]
LEFT_OUT = {
    "parallel-bandit",
    "general-causal",
    "successive-rejects",
    "track-and-stop",
    "nsts",
    "sts",
}
LEFT_OUT |= {"per-covariate", "counterfactual-ts"}
# Unbounded rewards need a scale, so these stand in for their defaults on the linear models.
LINEAR = ("ucb:scale=3", "moss:scale=3", "ts:posterior=gaussian,scale=3")


def scores(name: str, out: Path) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    problems = ["linear"] if name in LINEAR else None
    rows, _ = play(as_policy(name), out / re.sub(r"\W", "-", name), problems, "auto", None)
    print(name, flush=True)
    return pd.DataFrame(rows).assign(policy=name)


def markdown() -> str:
    board = benchmark.leaderboard()
    lines = [["Policy", *board], ["---"] * (1 + len(board.columns))]
    lines += [
        [f"`{name}`", *("" if pd.isna(x) else f"{x:.1f}" for x in row)]
        for name, row in board.iterrows()
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results/leaderboard"))
    names = [*(name for name in built_in_policies() if name not in LEFT_OUT), *LINEAR]
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        table = pd.concat(pool.map(partial(scores, out=parser.parse_args().out), names))
    path = ROOT / "jaxcb" / "benchmark" / f"scores-{benchmark.VERSION}.csv"
    table[["policy", "problem", *SCORES]].to_csv(path, index=False, float_format="%.6g")
    page = ROOT / "docs" / "benchmark.md"
    text = re.sub(r"(?m)^\| Policy \|.*\n(\|.*\n)+", lambda _: markdown(), page.read_text("utf-8"))
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
