"""The tabular environment and its reward laws. `jaxcb.make_environment` gives the named ones."""

from ._rewards import Bernoulli, Beta, Empirical, Gaussian
from ._tabular import TabularEnvironment

__all__ = ["Bernoulli", "Beta", "Empirical", "Gaussian", "TabularEnvironment"]
