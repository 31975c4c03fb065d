"""Causal graphs and Bayesian networks: which contexts are benign, and the exact bandit tables.

Nothing here imports JAX.
"""

from jaxcb.causal._builtin import PROBLEM_NAMES, Problem, figure_1, make_problem
from jaxcb.causal._explain import Explanation, explain
from jaxcb.causal._files import parse_network, read_network
from jaxcb.causal._graph import CausalGraph
from jaxcb.causal._layout import Layout
from jaxcb.causal._network import Network, Node
from jaxcb.causal._paths import OpenPath
from jaxcb.causal._pgmpy import from_pgmpy
from jaxcb.causal._suggest import Suggestion, suggest_context
from jaxcb.causal._tables import BanditTables, tabulate
from jaxcb.causal._verdict import Verdict, verdict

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
    "make_problem",
    "parse_network",
    "read_network",
    "suggest_context",
    "tabulate",
    "verdict",
]
