"""The folder beside this file was made from it by commit 2254311, and stopped part-way."""

import jaxcb

WIDTH = 0.5


class Optimist(jaxcb.IndexPolicy):
    bonus: float = 1.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + WIDTH * self.bonus * state.inverse_root
