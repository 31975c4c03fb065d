"""Linear models, the casino, and laws of rewards. `jaxcb.make_environment` gives more by name."""

from ._casino import Casino
from ._linear_sem import LinearSEM
from ._rewards import Bernoulli, Beta, Empirical, Gaussian
from ._structure import Structure
from ._tabular import TabularEnvironment as TabularEnvironment

__all__ = ["Bernoulli", "Beta", "Casino", "Empirical", "Gaussian", "LinearSEM", "Structure"]
