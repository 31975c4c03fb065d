"""Grids of experiments that resume, on every device and across machines."""

from ._results import Results, load
from ._run import Size, dry_run, run

__all__ = ["Results", "Size", "dry_run", "load", "run"]
