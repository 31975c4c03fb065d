"""A policy's scores, set among those of the built-ins."""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.errors import InputError, unknown_name
from .._tables import margin
from ..sweeps._latex import Entry, booktabs
from ._page import page
from ._suite import EVERYTHING, LEAGUES, VERSION

if TYPE_CHECKING:
    import pandas as pd

SCORES = ("mean_regret", "standard_error", "runs", "tail_mean", "worst")
# More would not fit a page's width.
_RIVALS_IN_A_TABLE, _BEST_RIVAL = 2, "Best built-in"


def built_in_scores() -> "pd.DataFrame":
    import pandas as pd

    with resources.files(__package__).joinpath(f"scores-{VERSION}.csv").open("rb") as file:
        return pd.read_csv(file)


def leaderboard() -> "pd.DataFrame":
    """Each built-in's score in each league that it plays in. `Scorecard.ranking` defines it.

    Example:
        ```python
        print(jaxcb.benchmark.leaderboard().head())
        ```
    """
    import pandas as pd

    scores = _with_ratios(built_in_scores(), built_in_scores())
    leagues = {name: _ranked(scores, _problems_of(name)).score for name in LEAGUES}
    return pd.DataFrame(leagues).sort_values(list(LEAGUES))


def _problems_of(league: str) -> list[str]:
    return [each.name for each in EVERYTHING if each.group in LEAGUES[league]]


def _with_ratios(scores: "pd.DataFrame", built_in: "pd.DataFrame") -> "pd.DataFrame":
    best = scores.problem.map(built_in.groupby("problem").mean_regret.min())
    half = margin(scores.standard_error, scores.runs)
    ends = {"low": scores.mean_regret - half, "high": scores.mean_regret + half}
    # The 1 keeps a regret near zero from deciding a whole league.
    return scores.assign(**ends, ratio=(scores.mean_regret + 1) / (best + 1))


def _ranked(scores: "pd.DataFrame", problems: Sequence[str]) -> "pd.DataFrame":
    """By policy, for those that played all the problems."""
    import pandas as pd

    rows = scores[scores.problem.isin(problems)]
    # Problems share their draws. The mean of their margins holds however they are correlated.
    spread = (rows.high - rows.mean_regret) / (rows.mean_regret + 1)
    groups = rows.assign(log=np.log(rows.ratio), spread=spread).groupby("policy", sort=False)
    means = groups[["log", "spread"]].mean()[groups.size() == len(problems)]
    ends = {"score": 0, "low": -means.spread, "high": means.spread}
    table = pd.DataFrame({name: np.exp(means.log + shift) for name, shift in ends.items()})
    return _with_ranks(table, "score")


def _with_ranks(table: "pd.DataFrame", key: str) -> "pd.DataFrame":
    low, high = table.low.to_numpy(), table.high.to_numpy()
    return table.assign(
        rank=table[key].rank(method="min").astype(int),
        best_rank=1 + (high < low[:, None]).sum(1),
        worst_rank=len(table) - (low > high[:, None]).sum(1),
    ).sort_values(key, kind="stable")


class Scorecard:
    """How one policy did in the suite. `run` gives one.

    Attributes:
        policy: Its name. A built-in's runs take the place of its shipped scores.
        version: The suite's.
        skipped: By problem, why it does not apply.
    """

    def __init__(
        self, policy: str, scores: Sequence[Mapping[str, Any]], skipped: Mapping[str, str]
    ) -> None:
        import pandas as pd

        self.policy, self.version, self.skipped = policy, VERSION, dict(skipped)
        own, built_in = pd.DataFrame(scores).assign(policy=policy), built_in_scores()
        self._played = [each.name for each in EVERYTHING if each.name in set(own.problem)]
        rivals = built_in[built_in.problem.isin(self._played) & (built_in.policy != policy)]
        self._scores = _with_ratios(pd.concat([own, rivals], ignore_index=True), built_in)

    @property
    def leagues(self) -> list[str]:
        """Those in which it played."""
        return [name for name in LEAGUES if set(_problems_of(name)) & set(self._played)]

    def summary(self) -> "pd.DataFrame":
        """A row for each problem: the policy's regret, its rank, and the best built-in.

        `ratio` is its regret over that built-in's, each plus 1. A problem that does not apply has
        only the reason, as `skipped`.
        """
        import pandas as pd

        rows = []
        for each in EVERYTHING:
            row = {"suite": VERSION, "policy": self.policy, "problem": each.name}
            row |= {"group": each.group, "horizon": each.horizon}
            if each.name in self._played:
                table = self.ranking(each.name).set_index("policy")
                rival = table[table.index != self.policy].iloc[0]
                own = table.loc[self.policy, [*SCORES, "low", "high", "ratio", "rank"]]
                row |= own.to_dict() | {"of": len(table), "best_rival": rival.name}
                rows.append(row | {"best_rival_regret": rival.mean_regret})
            elif each.name in self.skipped:
                rows.append(row | {"skipped": self.skipped[each.name]})
        frame = pd.DataFrame(rows).astype(dict.fromkeys(["runs", "rank", "of"], "Int64"))
        return frame.reindex(columns=[*(x for x in frame if x != "skipped"), "skipped"])

    def ranking(self, name: str | None = None) -> "pd.DataFrame":
        """The policy and the built-ins, best first, in one league or on one problem.

        A league's `score` is the geometric mean of a policy's `ratio`, over the league's problems
        that this policy played. `low` and `high` are the ends of a 95% interval, and `best_rank`
        and `worst_rank` the places that those intervals leave open.

        Args:
            name: One of `leagues`, by default the first, or a problem that it played.
        """
        name = self.leagues[0] if name is None else name
        if name in self.skipped:
            raise InputError(f"{self.policy} did not play {name}: {self.skipped[name]}")
        if name in self._played:
            rows = self._scores[self._scores.problem == name].set_index("policy")
            return _with_ranks(rows.drop(columns="problem"), "mean_regret").reset_index()
        if name not in self.leagues:
            raise unknown_name("league or problem", name, [*self.leagues, *self._played])
        problems = [each for each in _problems_of(name) if each in self._played]
        return _ranked(self._scores, problems).reset_index()

    def to_latex(self) -> str:
        """A booktabs `tabular` of its regret, beside the two best built-ins of its first league.

        A last column has each problem's best built-in, whichever that is. The least in a row is
        bold, and so is any within the 95% interval of their difference.
        """
        import pandas as pd

        leaders = [each for each in self.ranking().policy if each != self.policy]
        policies = [self.policy, *leaders[:_RIVALS_IN_A_TABLE]]
        rivals = self._scores[self._scores.policy != self.policy]
        winners = rivals.loc[rivals.groupby("problem").mean_regret.idxmin()]
        shown = pd.concat(
            [self._scores[self._scores.policy.isin(policies)], winners.assign(policy=_BEST_RIVAL)],
            ignore_index=True,
        )
        entries: dict[tuple[str, tuple[str, ...]], Entry] = {}
        for problem, rows in shown.groupby("problem"):
            best = rows.loc[rows.mean_regret.idxmin()]
            for row in rows.itertuples():
                slack = np.hypot(row.high - row.mean_regret, best.high - best.mean_regret)
                is_bold = row.mean_regret - best.mean_regret <= slack
                entries[problem, (row.policy,)] = Entry(
                    row.mean_regret, row.standard_error, is_bold
                )
        columns = [(each,) for each in (*policies, _BEST_RIVAL)]
        note = f"Mean regret and its standard error in version {VERSION} of jaxcb's benchmark."
        return booktabs("Problem", self._played, columns, entries, note)

    def to_html(self) -> str:
        """One page that needs no other file: the rankings, and where the policy is weakest."""
        rankings = {name: self.ranking(name) for name in (*self.leagues, *self._played)}
        return page(self.policy, self.summary(), rankings)

    def __repr__(self) -> str:
        table = self.ranking().set_index("policy")
        place = f"{table['rank'][self.policy]} of {len(table)} in {self.leagues[0].lower()}"
        return f"Scorecard({self.policy}, suite {VERSION}, {place})"
