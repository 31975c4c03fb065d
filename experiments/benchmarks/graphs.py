"""The subset policies, on two graphs on which their authors' program was timed."""

import json
from functools import partial
from pathlib import Path

import numpy as np

import jaxcb
from jaxcb.causal import Network, Node

from .timing import least_cpu_seconds, section

_HORIZON, _RUNS = 500, 1024


def environment(instance):
    """The last node is the reward, and the others have `v` values. An action sets `m` of them."""
    names, nodes = [f"X{number}" for number in range(len(instance["parents"]))], []
    for name, parents, rows in zip(names, instance["parents"], instance["tables"], strict=True):
        table = np.reshape(rows, [instance["v"]] * len(parents) + [-1])
        nodes.append(Node(name, range(table.shape[-1]), table, parents=[names[p] for p in parents]))
    seen = {"intervene": names[:-1], "context": names[:-1], "reward": (names[-1], 1)}
    return jaxcb.from_network(Network(nodes), combine=instance["m"], include_null=False, **seen)


@section("Back end", "ns a round", "On `scan`", "Authors' program", "Speed-up over it", cores=1)
def graphs():
    """CPU time at T=500. The authors' times come from another run, and vary by a factor of two."""

    def measure(policy, instance, theirs):
        env = environment(instance)
        play = partial(jaxcb.simulate, policy, env, horizon=_HORIZON, runs=_RUNS, curve_points=1)
        backend, _ = play().backend, play(backend="scan")
        times = least_cpu_seconds(play, partial(play, backend="scan"))
        ours, plain = (each / (_HORIZON * _RUNS) for each in times)
        return [
            backend,
            *(f"{x * 1e9:,.0f}" for x in (ours, plain, theirs)),
            f"{theirs / ours:.0f}x",
        ]

    for instance in json.loads(Path(__file__).with_suffix(".json").read_text()):
        for name, options, source in [
            ("subset-ucb", f":parents={instance['k']}", "known-k"),
            ("shrinking-subset-ucb", "", "unknown-k"),
        ]:
            theirs = instance["authors_seconds"][source]
            yield f"{name}/{instance['name']}", partial(measure, name + options, instance, theirs)
