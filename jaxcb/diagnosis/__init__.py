"""Whether a context can be trusted, and what trusting it costs."""

from .._logs import Cell, GTest, Reversal, Rows
from ._action_sets import ActionReview
from ._cost import Cost, SwitchTest
from ._diagnose import DEFAULT_POLICIES
from ._diagnose import diagnose as diagnose
from ._diagnosis import Diagnosis as Diagnosis
from ._findings import BenignGap, LogEvidence

__all__ = [
    "DEFAULT_POLICIES",
    "ActionReview",
    "BenignGap",
    "Cell",
    "Cost",
    "GTest",
    "LogEvidence",
    "Reversal",
    "Rows",
    "SwitchTest",
]
