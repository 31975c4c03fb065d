"""The problems. People cite their scores, so any change to one makes a new version."""

import dataclasses
from collections.abc import Collection
from typing import Any

from .._core.errors import unknown_name

VERSION = 1
SEED = 0
BENIGN, MISLEADING = "Benign", "Misleading"
LINEAR, UNKNOWN = "Linear models", "Unknown graphs"
TABLES = "All tables"
#: The problems that are ranked together, by the groups that they are of.
LEAGUES = {
    TABLES: (BENIGN, MISLEADING),
    BENIGN: (BENIGN,),
    MISLEADING: (MISLEADING,),
    LINEAR: (LINEAR,),
    UNKNOWN: (UNKNOWN,),
}


@dataclasses.dataclass(frozen=True)
class Problem:
    """A cell of a sweep.

    Attributes:
        environment: Its name, with options.
        instances: If it is a random family, how many to draw, each for one run.
        settings: Further keys of its table in a spec.
    """

    name: str
    group: str
    about: str
    environment: str
    horizon: int = 3000
    instances: int | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def table(self) -> dict[str, Any]:
        size = {"runs": 1, "instances": self.instances} if self.instances else {"runs": 128}
        named = {"name": self.environment, "label": self.name, "horizons": self.horizon}
        return named | size | self.settings


@dataclasses.dataclass(frozen=True)
class Attack:
    """A search for the worst table with at most this benign gap."""

    name: str
    group: str
    about: str
    max_benign_gap: float
    horizon: int = 1000


# The families and the attacks have one size, and so share a compilation.
ACTIONS, CONTEXTS = 10, 3
_SIZE = f"actions={ACTIONS},contexts={CONTEXTS}"
PROBLEMS = (
    Problem("paper-benign", BENIGN, "Bilodeau, Wang and Roy's benign case", "paper-benign"),
    Problem("lu-email", BENIGN, "Lu et al.'s campaign: 80 actions, 12 contexts", "lu-email"),
    Problem(
        "parallel", BENIGN, "Lattimore et al.'s five causes, two rare", "parallel:causes=5,rare=2"
    ),
    Problem("asia", BENIGN, "The chest clinic's network", "asia"),
    Problem(
        "random-benign", BENIGN, "10 actions, 3 contexts", f"random-benign:{_SIZE}", instances=256
    ),
    Problem(
        "many-actions",
        BENIGN,
        "200 actions, 4 contexts",
        "random-benign:actions=200,contexts=4",
        instances=64,
    ),
    Problem(
        "batched",
        BENIGN,
        "random-benign, with feedback every 50 rounds",
        f"random-benign:{_SIZE}",
        instances=256,
        settings={"batch_size": 50},
    ),
    Problem(
        "paper-worst-case", MISLEADING, "Bilodeau, Wang and Roy's worst case", "paper-worst-case"
    ),
    Problem(
        "lee-bareinboim", MISLEADING, "Lee and Bareinboim's confounded task 2", "lee-bareinboim"
    ),
    Problem(
        "nearly-benign",
        MISLEADING,
        "10 actions, 3 contexts, a benign gap of 0.1",
        f"random-non-benign:{_SIZE},benign_gap=0.1",
        instances=256,
    ),
    Problem(
        "wrong-marginals",
        MISLEADING,
        "random-benign, told marginals 0.5 off in L1",
        f"random-benign:{_SIZE}",
        instances=256,
        settings={"marginal_error": 0.5},
    ),
    Problem(
        "linear",
        LINEAR,
        "Four nodes, soft interventions, Gaussian noise",
        "random-linear-sem",
        instances=128,
    ),
    Problem(
        "unknown-graph",
        UNKNOWN,
        "Eight nodes of which two are set, and no edges told",
        "random-graph:set_nodes=2",
        horizon=10_000,
        instances=128,
    ),
)
ATTACKS = (
    Attack("attack-benign", BENIGN, "The worst benign table that a short search finds", 0),
    Attack("attack", MISLEADING, "The worst table that a short search finds", 1),
)
# Given outright, since an effort buys more on a card than on a CPU.
SEARCH: dict[str, Any] = {
    "method": "evolution",
    "iterations": 60,
    "candidates": 32,
    "trial_runs": 6,
}
ATTACK_RUNS = 128
EVERYTHING: tuple[Problem | Attack, ...] = tuple(
    each for group in LEAGUES for each in (*PROBLEMS, *ATTACKS) if each.group == group
)


def chosen(names: Collection[str] | None) -> list[Problem | Attack]:
    known = [each.name for each in EVERYTHING]
    names = known if names is None else [names] if isinstance(names, str) else list(names)
    for name in names or [""]:
        if name not in known:
            raise unknown_name("problem", name, known)
    return [each for each in EVERYTHING if each.name in names]
