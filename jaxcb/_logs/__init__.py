"""Experiment logs: reading them, and the statistics of their diagnosis. Nothing here uses JAX."""

from .independence import GTest, g_test
from .labels import find_label
from .reading import read_log
from .record import FEWEST_TO_WIN, Cell, Log, Rows, Tables, results, reversals_of, scarce_cells
from .reversals import Reversal
from .sampling import hold_out, resample, with_held_out
from .shrinkage import ENOUGH_OBSERVATIONS, gap_interval, shrunk_tables
from .strata import pull_towards_end
from .table import LogWarning

__all__ = [
    "ENOUGH_OBSERVATIONS",
    "FEWEST_TO_WIN",
    "Cell",
    "GTest",
    "Log",
    "LogWarning",
    "Reversal",
    "Rows",
    "Tables",
    "find_label",
    "g_test",
    "gap_interval",
    "hold_out",
    "pull_towards_end",
    "read_log",
    "resample",
    "results",
    "reversals_of",
    "scarce_cells",
    "shrunk_tables",
    "with_held_out",
]
