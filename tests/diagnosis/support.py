import jax.numpy as jnp

import jaxcb

COLUMNS = {"action": "a", "context": "z", "reward": "y", "count": "n"}


def grouped_log(**counts):
    """Columns from each action's counts by context and reward."""
    rows = [
        (action, context, reward, count)
        for action, table in counts.items()
        for context, row in enumerate(table)
        for reward, count in enumerate(row)
    ]
    return dict(zip("azyn", zip(*rows, strict=True), strict=True))


class First(jaxcb.IndexPolicy):
    """Always plays the action that it is shown first."""

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return jnp.zeros(task.actions)
