"""Times reading network files, and tabulating a bandit on each.

    python experiments/benchmark_networks.py [FILE ...]

With no file it times the built-in problems. For a file, the reward is the first state of the node
with the most ancestors, the actions set one of up to ten of those ancestors, and the context is the
suggested one.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx

from jaxcb import causal

REPEATS = 3
ACTION_NODES = 10


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the median of the times."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, sorted(seconds)[REPEATS // 2]


def bandit_on(network: causal.Network) -> dict[str, Any]:
    dag = network.graph.to_networkx()
    reward = max(dag, key=lambda node: len(nx.ancestors(dag, node)))
    ancestors = nx.ancestors(dag, reward)
    intervene = [node for node in nx.topological_sort(dag) if node in ancestors][:ACTION_NODES]
    context = causal.suggest_context(network, intervene=intervene, reward=reward).context
    state = network.states(reward)[0]
    return {"intervene": intervene, "context": context, "reward": (reward, state)}


def report(name: str, network: causal.Network, loading: float, arguments: dict[str, Any]) -> None:
    tables, tabulating = timed(partial(causal.tabulate, network, **arguments))
    actions, contexts = tables.marginals.shape
    print(
        f"{name:<18}{len(network.nodes):>7}{loading:>9.3f}"
        f"{actions:>9}{contexts:>10}{tabulating:>13.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, help="BIF or XMLBIF files")
    files = parser.parse_args().files
    print(f"{'network':<18}{'nodes':>7}{'load s':>9}{'actions':>9}{'contexts':>10}   tabulate s")
    for path in files:
        network, seconds = timed(partial(causal.read_network, path))
        report(path.name, network, seconds, bandit_on(network))
    if not files:
        for name in causal.PROBLEM_NAMES:
            problem, seconds = timed(partial(causal.make_problem, name))
            report(name, problem.network, seconds, problem.arguments)


if __name__ == "__main__":
    main()
