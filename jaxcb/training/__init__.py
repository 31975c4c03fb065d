"""Fitting a policy's fields on the exact simulator: to a prior, or against the adversary."""

from ._fitting import Trained, TrainingInterrupted
from ._harden import harden
from ._train import train

__all__ = ["Trained", "TrainingInterrupted", "harden", "train"]
