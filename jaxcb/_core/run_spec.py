"""The rules under which a run is played."""

from typing import Any, Literal, TypedDict

from jax.typing import ArrayLike

from . import checks
from .errors import unknown_name
from .pytree import PyTree, is_traced, settle

Ties = Literal["random", "first"]
TIES = ("random", "first")


class RunOptions(TypedDict, total=False):
    """The keywords of `simulate` that describe a run, which other functions take too."""

    ties: Ties
    shuffle_actions: bool
    told_marginals: ArrayLike | None
    batch_size: int
    optimum: ArrayLike | None


class RunSpec(PyTree):
    """All that describes a run but its policy, its environment and its random draws.

    Whatever plays runs takes one whole, so a new rule is added here and where it takes effect.
    `simulate` documents the fields. Those that are arrays are checked against the environment.
    """

    horizon: Any
    ties: Ties = "random"
    shuffle_actions: bool = False
    told_marginals: Any = None
    batch_size: Any = 1
    optimum: Any = None

    def __post_init__(self) -> None:
        checked_ties("ties", self.ties)
        settle(self, shuffle_actions=checks.flag("shuffle_actions", self.shuffle_actions))
        for name in ("horizon", "batch_size"):
            if not is_traced(value := getattr(self, name)):
                settle(self, **{name: checks.whole_number(name, value, most=checks.MAX_HORIZON)})


def checked_ties(name: str, value: Any) -> Ties:
    if not isinstance(value, str) or value not in TIES:
        raise unknown_name(f"rule for {name}", value, TIES)
    return value  # type: ignore[return-value]
