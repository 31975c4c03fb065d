"""Whether a context can be trusted, and what trusting it costs."""

from ._cost import Cost, SwitchTest
from ._diagnose import DEFAULT_POLICIES, diagnose
from ._findings import BenignGap, Diagnosis, LogEvidence

__all__ = [
    "DEFAULT_POLICIES",
    "BenignGap",
    "Cost",
    "Diagnosis",
    "LogEvidence",
    "SwitchTest",
    "diagnose",
]
