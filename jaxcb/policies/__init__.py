"""The built-in policies. `jaxcb.make_policy` gives each by name."""

from ._corral import Corral
from ._hac_ucb import HACUCB
from ._ucb import CUCB, CUCB2, UCB

__all__ = ["CUCB", "CUCB2", "HACUCB", "UCB", "Corral"]
