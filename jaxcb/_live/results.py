"""What a campaign's history shows: its rows, its log, and which actions may be the best."""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._core.errors import InputError
from .._logs import Log, LogWarning, read_log
from .._logs.summary import Observations, summarise
from .history import History

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """A view of a history in the campaign's labels and units."""

    def __init__(
        self,
        history: History,
        actions: Sequence[str],
        contexts: Sequence[str],
        reward_range: tuple[float, float],
        lower_is_better: bool,
    ) -> None:
        self._history, self._actions, self._contexts = history, actions, contexts
        self._range, self._lower_is_better = reward_range, lower_is_better

    def notes(self) -> tuple[str, ...]:
        if (unrecorded := self._history.unrecorded) is None:
            return ()
        return (
            f"this campaign began in a version 1 file, which kept no history: the {unrecorded:,} "
            "outcomes of that time, and any warm start, are missing here. The policy has learned "
            "from them.",
        )

    def tickets(self) -> "pd.DataFrame":
        import pandas as pd

        history = self._history
        batches = {x: number for number, batch in enumerate(history.batches, 1) for x in batch}
        rows = []
        for ticket, action in history.actions.items():
            status = "cancelled" if ticket in history.cancelled else "open"
            row: dict[str, object] = {"ticket": ticket, "batch": batches.get(ticket)}
            row["action"] = self._actions[action]
            for name, value in history.covariates.get(ticket, {}).items():
                row[re.sub(r"\W+", "_", name).rstrip("_")] = value
            if (result := history.results.get(ticket)) is not None:
                status = "observed"
                row |= {"context": self._contexts[result.context], "reward": result.reward}
                row |= {f"measured_{name}": value for name, value in result.measured.items()}
            rows.append(row | {"status": status})
        first = ["ticket", "batch", "action", "status", "context", "reward"]
        names = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
        types = {"ticket": "int64", "batch": "Int64", "reward": "float64"}
        return pd.DataFrame(rows, columns=names).astype(types)

    def log(self, warm_starts: bool) -> Log:
        rows = self._history.rows(warm_starts)
        if not len(rows.counts):
            raise InputError("the campaign has recorded no outcome, so it has no log")
        low, high = self._range
        # By index, since the reader would tidy the labels, and within finite ends, which it needs.
        with warnings.catch_warnings(action="ignore", category=LogWarning):
            log = read_log(
                dict(zip(("action", "context", "reward", "count"), rows, strict=True)),
                action="action",
                context="context",
                reward="reward",
                count="count",
                reward_range=(
                    low if np.isfinite(low) else rows.rewards.min() - 1,
                    high if np.isfinite(high) else rows.rewards.max() + 1,
                ),
                lower_is_better=self._lower_is_better,
            )
        actions = tuple(self._actions[int(index)] for index in log.action_labels)
        contexts = tuple(self._contexts[int(index)] for index in log.context_labels)
        return dataclasses.replace(
            log,
            action_labels=actions,
            context_labels=contexts,
            action_values=tuple((label,) for label in actions),
            context_values=tuple((label,) for label in contexts),
            reward_range=self._range,
            notes=self.notes(),
        )

    def summary(
        self, control: object = None, warm_starts: bool = True, with_retired: bool = True
    ) -> "pd.DataFrame":
        rows = self._history.rows(warm_starts)
        shown = ~self._history.retired | with_retired
        kept, codes = shown[rows.actions], np.cumsum(shown) - 1
        return summarise(
            [self._actions[index] for index in np.flatnonzero(shown).tolist()],
            Observations(codes[rows.actions[kept]], rows.rewards[kept], rows.counts[kept]),
            self._range,
            control=control,
            lower_is_better=self._lower_is_better,
        )

    def leader(self) -> str | None:
        """The likeliest best of the actions that have an outcome and are not retired."""
        if not self._history.moments[0, ~self._history.retired].any():
            return None
        table = self.summary(with_retired=False)
        return table.action[table.chance_of_best[table["count"] > 0].idxmax()]

    def contenders(self) -> tuple[str, ...]:
        """By the intervals, and not the chances, since only those bear being read every day."""
        if (leader := self.leader()) is None:
            left = np.flatnonzero(~self._history.retired).tolist()
            return tuple(self._actions[index] for index in left)
        table = self.summary(leader, with_retired=False)
        is_beaten = table.difference_low > 0 if self._lower_is_better else table.difference_high < 0
        ranked = table[~is_beaten].sort_values("chance_of_best", ascending=False, kind="stable")
        return tuple(ranked.action)

    def draw_best(self, rng: np.random.Generator) -> int:
        """Gaussian Thompson sampling among the actions that are not retired."""
        counts, sums, squares = self._history.moments
        centre = sums.sum() / max(counts.sum(), 1)
        spread = (self._range[1] - self._range[0]) / 2
        if not np.isfinite(spread):
            spread = np.sqrt(max(squares.sum() / max(counts.sum(), 1) - centre**2, 0)) or 1.0
        draws = rng.normal((sums + centre) / (counts + 1), spread / np.sqrt(counts + 1))
        scores = -draws if self._lower_is_better else draws
        return int(np.where(self._history.retired, -np.inf, scores).argmax())
