"""The policy that learns nothing until it is asked for a recommendation."""

from typing import Any, ClassVar

from jax import Array

from .._blocks.sampling import draw_below
from .._blocks.tallies import best_tried
from .._blocks.tally import Tally
from .._core.contracts import Choice, Outcome, Policy, Task


class Uniform(Policy):
    """Plays a uniformly random action, as an A/B test does, and recommends the best mean seen.

    Its expected regret is the horizon times the mean gap.

    Reference:
        The baseline for simple regret of Bubeck, Munos and Stoltz (2009), drawn and not rotated.
    """

    only_explores: ClassVar[bool] = True

    def init(self, task: Task) -> Tally:
        return Tally.by_action(task)

    def act(self, state: Tally, task: Task, t: Any, key: Array) -> Choice:
        return Choice(draw_below(key, task.actions))

    def update(self, state: Tally, task: Task, choice: Any, outcome: Outcome) -> Tally:
        return state.add(choice.action, outcome)

    def recommend(self, state: Tally, task: Task) -> Array:
        return best_tried(state.count, state.mean, task)
