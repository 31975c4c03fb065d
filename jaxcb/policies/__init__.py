"""The built-in policies. `jaxcb.make_policy` gives each by name."""

from ._corral import Corral
from ._hac_ucb import HACUCB
from ._thompson import CTS, TS
from ._ucb import CUCB, CUCB2, UCB

__all__ = ["CTS", "CUCB", "CUCB2", "HACUCB", "TS", "UCB", "Corral"]
