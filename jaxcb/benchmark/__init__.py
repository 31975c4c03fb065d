"""A fixed suite of problems, on which any policy can be ranked among the built-ins."""

from ._run import run
from ._scorecard import Scorecard, leaderboard
from ._suite import VERSION

__all__ = ["VERSION", "Scorecard", "leaderboard", "run"]
