"""Experiment logs: reading them, and the statistics of their diagnosis. Nothing here uses JAX."""

from jaxcb._logs.independence import GTest, g_test
from jaxcb._logs.labels import find_label
from jaxcb._logs.reading import read_log
from jaxcb._logs.record import Cell, Log, LoggedRewards, Rows, empty_cells, thin_cells
from jaxcb._logs.sampling import hold_out, resample
from jaxcb._logs.table import LogWarning

__all__ = [
    "Cell",
    "GTest",
    "Log",
    "LogWarning",
    "LoggedRewards",
    "Rows",
    "empty_cells",
    "find_label",
    "g_test",
    "hold_out",
    "read_log",
    "resample",
    "thin_cells",
]
