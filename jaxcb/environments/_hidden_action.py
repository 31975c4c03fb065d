"""A problem whose best action cannot be seen from the contexts."""

import numpy as np

from .._core import checks
from ._tabular import TabularEnvironment


def hidden_action(*, actions: int = 20) -> TabularEnvironment:
    """Only the last action pays, and its marginals lie between the others', so C-UCB shuns it.

    An index that is linear in the marginals prefers an action at one end of their range. The best
    action comes last so that no tie goes its way.
    """
    actions = checks.whole_number("actions", actions, 3, checks.MAX_ACTIONS)
    marginals = np.tile([0.1, 0.9], (actions, 1))
    marginals[0], marginals[-1] = (0.9, 0.1), (0.5, 0.5)
    means = np.zeros((actions, 2))
    means[-1] = 1
    return TabularEnvironment(marginals, means)
