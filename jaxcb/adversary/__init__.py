"""A differentiable regret, and a search for the environment in which a policy does worst."""

from .._gradients.smoothed import smoothed_regret
from ._frontier import Frontier, frontier
from ._search import Found, SearchInterrupted, search
from ._space import Space

__all__ = [
    "Found",
    "Frontier",
    "SearchInterrupted",
    "Space",
    "frontier",
    "search",
    "smoothed_regret",
]
