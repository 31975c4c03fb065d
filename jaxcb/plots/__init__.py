"""Plots, drawn on the caller's axes. This package is the only user of matplotlib."""

from ._regret import plot_regret

__all__ = ["plot_regret"]
