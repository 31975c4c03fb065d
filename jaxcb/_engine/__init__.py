"""The round, the plan and the results. What is built on simulation uses the names below."""

from .._backends.base import Backend
from .._backends.choice import candidates
from .._core.run_spec import RunOptions, RunSpec
from .cost import operations_per_round
from .freshness import Program, program_of
from .plan import Plan, make_plan
from .problem import checked_problem
from .result import Estimate, Result, estimate, paired_difference, standard_deviation
from .rollout import rollout
from .samples import Sample, samples
from .simulate import compiled, execute, simulate
from .streams import Seed, seed_words
from .traced import TracedRun, trace_run

__all__ = [
    "Backend",
    "Estimate",
    "Plan",
    "Program",
    "Result",
    "RunOptions",
    "RunSpec",
    "Sample",
    "Seed",
    "TracedRun",
    "candidates",
    "checked_problem",
    "compiled",
    "estimate",
    "execute",
    "make_plan",
    "operations_per_round",
    "paired_difference",
    "program_of",
    "rollout",
    "samples",
    "seed_words",
    "simulate",
    "standard_deviation",
    "trace_run",
]
