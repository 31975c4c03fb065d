"""Growing a table of few actions and contexts, where a search is cheap, to the full size."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ._objective import Objective
from ._space import Space
from ._table_region import TableRegion

# Up to these sizes the other methods do as well unaided.
_MOST_UNGROWN = 24, 6
SEED_SIZE = 8, 3
# Large enough that the copies are a crowd.
MIDDLE_SIZE = 48, 8


def can_grow(space: Space) -> bool:
    return (
        is_free(space) and np.greater((space.actions, space.contexts), _MOST_UNGROWN).any().item()
    )


def is_free(space: Space) -> bool:
    """Whether the space is of tables in which any row may stand in any place."""
    return isinstance(space._region, TableRegion) and space._region.treats_actions_alike


def shrunk(objective: Objective, size: tuple[int, int]) -> Objective:
    """The same objective, among tables of at most this size."""
    space = objective.space
    small = Space(
        min(space.actions, size[0]),
        min(space.contexts, size[1]),
        min_probability=space.min_probability,
        mean_range=space.mean_range,
        max_benign_gap=space.max_benign_gap,
        max_marginal_error=space.max_marginal_error,
        rewards=space.rewards,
    )
    return dataclasses.replace(objective, space=small, runs_played=0, _numbers_used=0)


class Way(NamedTuple):
    """How to fill out a small table, whose own rows keep their order.

    Attributes:
        rank: That of the action to copy. 0 is the best, and stands for all the others in turn.
        splits: Whether a context is split evenly among its copies, or else they are out of reach.
        copies_first: Whether the copies are listed before the small table's rows.
    """

    seed: np.ndarray
    rank: int
    splits: bool
    copies_first: bool


def ways(seeds: np.ndarray, small: Space, full: Space, order_may_matter: bool) -> list[Way]:
    """The ways to fill out each seed."""
    has_copies = full.actions > small.actions
    ranks = range(small.actions if has_copies else 1)
    splits = (False, True) if full.contexts > small.contexts else (False,)
    ends = (False, True) if has_copies and order_may_matter else (False,)
    return list(itertools.starmap(Way, itertools.product(seeds, ranks, splits, ends)))


def grown(small: Space, full: Space, chosen: list[Way]) -> np.ndarray:
    """`[N, size]`, the points of `full` that these ways lead to."""
    region = full._region
    assert isinstance(region, TableRegion)

    def tables(
        seed: np.ndarray, rank: int, splits: bool, copies_first: bool
    ) -> Iterator[np.ndarray]:
        env, own = small._environment(seed), np.arange(small.actions)
        order = np.argsort(-env.action_means(), kind="stable")
        copies = np.resize(order[1:] if rank == 0 else order[rank], full.actions - small.actions)
        actions = np.r_[copies, own] if copies_first else np.r_[own, copies]
        cells = np.ix_(actions, np.arange(full.contexts) % small.contexts)
        parts = np.where(splits | (np.arange(full.contexts) < small.contexts), 1.0, 0.0)
        parts /= np.bincount(cells[1].ravel(), parts)[cells[1].ravel()]

        def rows(marginals: np.ndarray) -> np.ndarray:
            return (marginals[cells] - region.floor) * parts + region.floor

        yield rows(env.marginals)
        yield env.means[cells]
        yield rows(env.marginals if env.told_marginals is None else env.told_marginals)

    return np.array([region.points(*tables(*way)) for way in chosen])
