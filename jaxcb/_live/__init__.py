"""Running a policy on real decisions."""

from .live_policy import LivePolicy, Ticket

__all__ = ["LivePolicy", "Ticket"]
