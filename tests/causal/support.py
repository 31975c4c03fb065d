"""Random networks, a brute-force reference and file writers, all independent of the package."""

from itertools import product
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest

from jaxcb.causal import Network, Node

PUBLIC_DATA = Path(__file__).parents[3] / "shared" / "data"
needs_public_data = pytest.mark.skipif(
    not PUBLIC_DATA.is_dir(), reason="the public networks are not beside this checkout"
)


def random_network(rng, size, *, density=0.45, states=(2, 3), zeros=0.0):
    """Nodes v0, v1, ... in causal order, listed and with parents in a shuffled order."""
    counts = rng.choice(states, size)
    nodes = []
    for i in range(size):
        parents = rng.permutation([j for j in range(i) if rng.random() < density]).astype(int)
        table = rng.dirichlet(np.ones(counts[i]), tuple(counts[parents]))
        table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
        table /= table.sum(-1, keepdims=True)
        labels = [f"s{k}" for k in range(counts[i])]
        nodes.append(Node(f"v{i}", labels, table, parents=[f"v{j}" for j in parents]))
    return Network([nodes[i] for i in rng.permutation(size)])


def pick(rng, items, fewest, most):
    count = min(rng.integers(fewest, most + 1), len(items))
    return [items[i] for i in rng.permutation(len(items))[:count]]


def enumerated_law(network, intervention, context, reward):
    """P(context, reward's state | do(intervention)) as [Z, states], one world at a time."""
    sizes = {node: len(network.states(node)) for node in network.nodes}
    law = np.zeros([sizes[node] for node in (*context, reward)])
    families = [(n, (*network.parents(n), n), network.table(n)) for n in sizes]
    choices = [
        [network.states(node).index(intervention[node])] if node in intervention else range(size)
        for node, size in sizes.items()
    ]
    for values in product(*choices):
        world = dict(zip(sizes, values, strict=True))
        weight = 1.0
        for node, family, table in families:
            if node not in intervention:
                weight *= table[tuple(world[each] for each in family)]
        law[tuple(world[node] for node in (*context, reward))] += weight
    return law.reshape(-1, sizes[reward])


def assert_same_network(actual, expected):
    assert actual.nodes == expected.nodes
    for node in expected.nodes:
        assert actual.states(node) == expected.states(node)
        assert actual.parents(node) == expected.parents(node)
        np.testing.assert_allclose(actual.table(node), expected.table(node), atol=1e-15)


def _digits(values, separator=" "):
    return separator.join(repr(float(value)) for value in np.ravel(values))


def bnlearn_text(network, rng):
    """Labelled rows, shuffled."""
    lines = ["network unknown {", "}"]
    for node in network.nodes:
        states = network.states(node)
        kind = f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};"
        lines += [f"variable {node} {{", kind, "}"]
    for node in network.nodes:
        parents, table = network.parents(node), network.table(node)
        if not parents:
            lines += [f"probability ( {node} ) {{", f"  table {_digits(table, ', ')};", "}"]
            continue
        lines.append(f"probability ( {node} | {', '.join(parents)} ) {{")
        for row in rng.permutation(list(np.ndindex(table.shape[:-1]))):
            label = ", ".join(network.states(p)[i] for p, i in zip(parents, row, strict=True))
            lines.append(f"  ({label}) {_digits(table[tuple(row)], ', ')};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def javabayes_text(network, rng=None):
    """Quoted names, no commas, and flat tables with the child slowest."""

    def quoted(names):
        return " ".join(f'"{name}"' for name in names)

    lines = ['network "Random" { // a comment', '  property "a; b } c" ;', "}"]
    for node in network.nodes:
        states = network.states(node)
        kind = f"  type discrete[{len(states)}] {{ {quoted(states)} }};"
        lines += [f'variable "{node}" {{ /* another */', kind, "}"]
    for node in network.nodes:
        table = network.table(node)
        flat = " ".join(_digits(table[..., state]) for state in range(table.shape[-1]))
        heading = quoted([node, *network.parents(node)])
        lines += [f"probability ( {heading} ) {{", f"  table {flat} ;", "}"]
    return "\n".join(lines) + "\n"


def xmlbif_text(network, rng=None):
    def tags(tag, names):
        return "".join(f"<{tag}>{escape(name)}</{tag}>" for name in names)

    lines = ['<?xml version="1.0"?>', '<BIF VERSION="0.3"><NETWORK><NAME>Random</NAME>']
    for node in network.nodes:
        body = tags("NAME", [node]) + tags("OUTCOME", network.states(node))
        lines.append(f'<VARIABLE TYPE="nature">{body}</VARIABLE>')
    for node in network.nodes:
        body = tags("FOR", [node]) + tags("GIVEN", network.parents(node))
        table = _digits(network.table(node))
        lines.append(f"<DEFINITION>{body}<TABLE>{table}</TABLE></DEFINITION>")
    return "\n".join([*lines, "</NETWORK></BIF>"])
