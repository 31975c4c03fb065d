"""The G-test of "the reward is independent of the action, given the context and the stratum"."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from .._core.errors import InputError
from .record import Log
from .sampling import HYPERGEOMETRIC_LIMIT, distinct_rows, generator

_CLASSES = 5
_LEAST_EXPECTED = 5
_LARGEST_BIAS = 0.1  # In standard deviations of the chi-square law.
_QUICK_DRAWS = 10_000_000
_PERMUTATIONS = 999, 9999  # Fewer for tables with many cells.
_MOST_FREE_CELLS = 1_001_001  # A billion draws.


@dataclasses.dataclass(frozen=True)
class GTest:
    """A small `p_value` is evidence against benignness. A large one is not evidence for it.

    Attributes:
        statistic: G, summed over the contexts.
        degrees_of_freedom: Counting only the actions and rewards that occur in each context. With
            none, the log cannot test anything, and the p-values are 1.
        p_value: By `method`. By permutation it is never below `1 / (permutations + 1)`.
        method: "chi-square" or "permutation".
        permutations: How many were drawn, or 0.
        chi_square_p_value: The large-sample p-value, whichever method was used.
        sparse: Whether the cells are too thin to trust the large-sample p-value.
        rewards_grouped: Whether some context's rewards were grouped into classes.
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float
    method: str
    permutations: int
    chi_square_p_value: float
    sparse: bool
    rewards_grouped: bool


def g_test(log: Log, *, seed: int = 0) -> GTest:
    """Test whether the reward's law, given the context, is the same under every action.

    G = 2 sum O log(O / E) over each context's table of actions by rewards. A context's rewards
    are grouped into at most five classes. If the cells are sparse, its actions are permuted.
    With strata, each context has a table for each stratum.
    """
    from scipy.special import chdtrc

    found = list(_context_tables(log))
    tables = [table for table, _ in found]
    statistic = max(sum(float(_g(table, _expected(table)).sum()) for table in tables), 0.0)
    freedom = sum((len(table) - 1) * (table.shape[1] - 1) for table in tables)
    large_sample = float(chdtrc(freedom, statistic)) if freedom else 1.0
    grouped = any(grouped for _, grouped in found)
    test = GTest(statistic, freedom, large_sample, "chi-square", 0, large_sample, False, grouped)
    if not _is_sparse(tables, freedom):
        return test
    if freedom > _MOST_FREE_CELLS or max(map(np.sum, tables)) >= HYPERGEOMETRIC_LIMIT:
        raise InputError(
            "the log's cells are too sparse for a chi-square test, and too many or too large to "
            "permute. Merge or leave out its rare actions, contexts and rewards."
        )
    permutations = int(np.clip(_QUICK_DRAWS // freedom, *_PERMUTATIONS))
    null, rng = np.zeros(permutations), generator(seed, "permute")
    for table in tables:
        null += _permuted_g(table, permutations, rng)
    # Sparse tables tie often, and rounding must not break a tie in favour of rejecting.
    as_large = int((null >= statistic - 1e-7 * (1 + statistic)).sum())
    p_value = (as_large + 1) / (permutations + 1)
    return dataclasses.replace(
        test, p_value=p_value, method="permutation", permutations=permutations, sparse=True
    )


def _context_tables(log: Log) -> Iterator[tuple[np.ndarray, bool]]:
    """Each context's counts by action and reward, if both vary, and whether it was grouped."""
    distinct, _, _ = distinct_rows(log)
    contexts = distinct.contexts * len(log.stratum_labels) + distinct.strata
    seen = np.argsort(contexts, kind="stable")
    for entries in np.split(seen, np.flatnonzero(np.diff(contexts[seen])) + 1):
        present, rows = np.unique(distinct.actions[entries], return_inverse=True)
        values, columns = np.unique(distinct.rewards[entries], return_inverse=True)
        if len(present) < 2 or len(values) < 2:
            continue
        counts = distinct.counts[entries]
        if grouped := len(values) > _CLASSES:
            columns = _group(np.bincount(columns, counts))[columns]
        width = columns.max() + 1
        table = np.bincount(rows * width + columns, counts, len(present) * width)
        yield table.reshape(-1, width).astype(np.int64), grouped


def _group(counts: np.ndarray) -> np.ndarray:
    """The class of each sorted value. It ignores the actions, so the test stays valid.

    Plain quantiles would all fall on the zero of a reward that is nearly always zero. So a common
    value weighs no more than one class, and each cut aims at an equal share of what is left.
    """
    largest = np.sort(counts)[::-1][:_CLASSES]
    shares = (counts.sum() - np.cumsum(largest) + largest) / np.arange(_CLASSES, 0, -1)
    through = np.cumsum(np.minimum(counts, shares.min()))
    lasts: list[int] = []
    start, done = 0, 0.0
    for left in range(_CLASSES, 1, -1):
        if start >= len(counts) - 1:
            break
        target = done + (through[-1] - done) / left
        lasts.append(start + int(np.argmin(np.abs(through[start:-1] - target))))
        start, done = lasts[-1] + 1, through[lasts[-1]]
    return np.searchsorted(lasts, np.arange(len(counts)))


def _expected(table: np.ndarray) -> np.ndarray:
    return np.outer(table.sum(axis=1) / table.sum(), table.sum(axis=0))


def _g(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Each cell's part of G. The added E - O sums to 0, and keeps large counts from cancelling."""
    excess = observed - expected
    relative = np.where(observed > 0, excess / expected, 0.0)
    return 2 * (observed * np.log1p(relative) - excess)


def _is_sparse(tables: list[np.ndarray], freedom: int) -> bool:
    """Whether an expected count is small, or many cells' small biases add up (Williams, 1976)."""
    bias = 0.0
    for table in tables:
        if _expected(table).min() < _LEAST_EXPECTED:
            return True
        total = float(table.sum())
        by_row, by_column = ((total / table.sum(axis=axis)).sum() - 1 for axis in (1, 0))
        bias += by_row * by_column / (6 * total)
    return bool(bias > _LARGEST_BIAS * np.sqrt(2 * freedom))


def _permuted_g(table: np.ndarray, permutations: int, rng: np.random.Generator) -> np.ndarray:
    """`[permutations]` G after shuffling the actions of one context, which keeps both margins."""
    from scipy.stats import random_table

    shuffled, expected = random_table(table.sum(1), table.sum(0), seed=rng), _expected(table)
    parts = np.array_split(np.arange(permutations), 1 + permutations * table.size // _QUICK_DRAWS)
    return np.concatenate([_g(shuffled.rvs(len(part)), expected).sum((1, 2)) for part in parts])
