"""A differentiable regret, and a search for the environment in which a policy does worst."""

from ._found import Found, SearchInterrupted
from ._search import search
from ._smoothing import smoothed_regret
from ._space import Space

__all__ = ["Found", "SearchInterrupted", "Space", "search", "smoothed_regret"]
