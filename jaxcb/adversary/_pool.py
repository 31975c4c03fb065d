"""The environments on which a frontier is measured, and the hand-built ones among them."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.errors import InputError
from ..environments._hidden_action import hidden_action
from ..environments._paper import paper_benign, paper_worst_case
from ..environments._tabular import TabularEnvironment

Named = tuple[str, TabularEnvironment]
# C-UCB-2 refuses a context that only some actions reach.
_LEAK = 1e-4


def hand_built(actions: int, contexts: int, horizon: int) -> Iterator[Named]:
    """The paper's environments, and families that each aim at one weakness."""
    for name, env in _with_two_contexts(actions, horizon):
        # The second context is split evenly into all the others.
        copies = [1, contexts - 1]
        marginals = np.repeat(env.marginals / copies, copies, axis=1)
        yield name, TabularEnvironment(marginals, np.repeat(env.means, copies, axis=1))
    if contexts > 2:
        own = np.minimum(np.arange(actions), 1 + np.arange(actions) % (contexts - 1))
        marginals = (1 - _LEAK) * (own[:, None] == np.arange(contexts)) + _LEAK / contexts
        for gap in _gaps(contexts, horizon, (1, 2, 4)):
            means = np.tile(0.5 + gap * ((np.arange(contexts) == 0) - 0.5), (actions, 1))
            yield f"one good context, gap {gap:.2g}", TabularEnvironment(marginals, means)


def _with_two_contexts(actions: int, horizon: int) -> Iterator[Named]:
    def of_rows(rows: Any) -> TabularEnvironment:
        """Each is the first context's chance, and two means."""
        rows = np.clip(rows, _LEAK, 1 - _LEAK)
        return TabularEnvironment(np.stack([rows[:, 0], 1 - rows[:, 0]], 1), rows[:, 1:])

    def lone(crowd: tuple[float, ...], best: tuple[float, ...]) -> TabularEnvironment:
        return of_rows([crowd] * (actions - 1) + [best])

    yield "paper-worst-case", paper_worst_case(actions=actions)
    yield "hidden-action", hidden_action(actions=actions)
    if horizon > 1 and actions * math.log(horizon) / horizon <= 0.25:
        yield "paper-benign", paper_benign(actions=actions, horizon=horizon)
    for gap in _gaps(actions, horizon, (0.4, 0.6, 0.9, 1.4, 2.2, 3.5, 6)):
        means = 0.5 + gap / 2, 0.5 - gap / 2
        yield f"needle, gap {gap:.2g}", lone((0, *means), (1, *means))
    # The context that the crowd sometimes sees is the good one, so the gap is known to be small.
    for gap in _gaps(actions, horizon, (0.6, 1.4)):
        yield f"near miss, gap {gap:.2g}", lone((1 - gap, 1, 0), (1, 1, 0))
    for gap in _gaps(actions, horizon, (1, 2, 4)):
        low, high = 0.5 - gap / 2, 0.5 + gap / 2
        yield f"useless context, gap {gap:.2g}", lone((0.5, low, low), (0.5, high, high))
    # The best action leads only to the context in which all the others do badly.
    gaps = _gaps(actions, horizon, (1.8, 2.8, 4.5))
    for level, gap, slander in itertools.product((0.3, 0.5), gaps, (0.12, 0.25, 0.5)):
        if slander <= level:
            name = f"slandered action, level {level}, gap {gap:.2g}, slander {slander}"
            yield name, lone((0.5, level + slander, level - slander), (0, *[level + gap] * 2))
    # The best action's marginals lie between those of a few runners-up and those of a crowd.
    runners_up = max(1, round(actions / 5))
    for gap in _gaps(actions, horizon, (1.2, 1.7, 2.4)):
        rows = [(0.33, 0.776 + gap, 0.296 + gap), (0, 0.456, 0.456), (0.565, 0.725, 0.005)]
        copies = 1, runners_up, actions - 1 - runners_up
        yield f"flanked action, gap {gap:.2g}", of_rows(np.repeat(rows, copies, axis=0))


def _gaps(size: int, horizon: int, multiples: tuple[float, ...]) -> list[float]:
    """Multiples of the gap that is hardest to learn."""
    return sorted({min(0.5, each * math.sqrt(size / horizon)) for each in multiples})


def given(environments: Any, shape: tuple[int, int]) -> Iterator[Named]:
    """A caller's environments, checked, with batches taken apart."""
    if isinstance(environments, dict):
        named = [(str(name), env) for name, env in environments.items()]
    else:
        listed = environments if isinstance(environments, list | tuple) else [environments]
        named = [(f"given {place}", env) for place, env in enumerate(listed)]
    for name, env in named:
        if type(env) is not TabularEnvironment:
            raise InputError(f"environments must be TabularEnvironments, got {type(env).__name__}")
        if env.marginals.shape[-2:] != shape:
            raise InputError(
                f"environments must have the frontier's actions and contexts, {shape}, but "
                f"{name!r} has {env.marginals.shape[-2:]}"
            )
        if env.rewards.name != "bernoulli" or env.told_marginals is not None:
            raise InputError(
                f"environments must have Bernoulli rewards and no told_marginals, unlike {name!r}"
            )
        for place in np.ndindex(env.marginals.shape[:-2]):
            label = f"{name} {list(place)}" if place else name
            yield label, TabularEnvironment(env.marginals[place], env.means[place])
