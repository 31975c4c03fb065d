"""Causal graphs and Bayesian networks: which contexts are benign, and the exact bandit tables.

Nothing here imports JAX.
"""

from ._builtin import PROBLEM_NAMES, Problem, figure_1, make_problem
from ._explain import Explanation, explain
from ._files import parse_network
from ._files import read_network as read_network
from ._graph import CausalGraph
from ._intervention_sets import intervention_sets
from ._layout import Layout
from ._network import Network, Node
from ._paths import OpenPath
from ._pgmpy import from_pgmpy
from ._suggest import Suggestion, suggest_context
from ._tables import BanditTables, tabulate
from ._verdict import Verdict, verdict
from ._writing import write_network

__all__ = [
    "PROBLEM_NAMES",
    "BanditTables",
    "CausalGraph",
    "Explanation",
    "Layout",
    "Network",
    "Node",
    "OpenPath",
    "Problem",
    "Suggestion",
    "Verdict",
    "explain",
    "figure_1",
    "from_pgmpy",
    "intervention_sets",
    "make_problem",
    "parse_network",
    "suggest_context",
    "tabulate",
    "verdict",
    "write_network",
]
