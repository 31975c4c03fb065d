"""A diagnosis in words."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from .._logs import ENOUGH_OBSERVATIONS, FEWEST_TO_WIN, Cell
from ._action_sets import ActionReview
from ._cost import RUNS_PER_REPLICATE, Cost, SwitchTest
from ._findings import Findings, LogEvidence, best_labels

_WIDTH = 96
_MOST_LISTED = 5
MOST_RESULTS = 15


def report(diagnosis: Findings) -> str:
    sections = {"Problem": _paragraphs(_problem(diagnosis))}
    if diagnosis.evidence:
        sections["Results"] = [
            *_paragraphs(_winner(diagnosis.evidence)),
            *_results(diagnosis.evidence),
            *_paragraphs(_about_results(diagnosis.evidence)),
        ]
    sections["Benign gap"] = _paragraphs(_gap(diagnosis))
    if diagnosis.graph:
        sections["Graph"] = _paragraphs(_graph(diagnosis))
    if diagnosis.actions:
        count = len(diagnosis.environment.marginals)
        sections["Actions"] = _paragraphs(_actions(diagnosis.actions, count))
    if diagnosis.evidence:
        sections["G-test"] = _paragraphs(_g_test(diagnosis.evidence))
        sections["Thin cells"] = _paragraphs(_thin_cells(diagnosis.evidence))
    sections[f"Cost at a horizon of {diagnosis.horizon:,}"] = [
        *_table(diagnosis),
        *_paragraphs(_about_costs(diagnosis)),
    ]
    sections["HAC-UCB's test"] = _paragraphs(_switch_tests(diagnosis))
    return "\n\n".join(
        "\n".join([title, *(f"  {line}" for line in lines)]) for title, lines in sections.items()
    )


def number(value: Any) -> str:
    """Three significant figures, or every whole digit."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def _error(value: Any) -> str:
    """A standard error: two significant figures, or every whole digit."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.2g}"


def percent(share: Any) -> str:
    """A share that is rounded to none or all only if it is that."""
    text = f"{share:.0%}"
    return text if share in (0, 1) else {"0%": "<1%", "100%": ">99%"}.get(text, text)


def _paragraphs(sentences: Iterator[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(sentence)]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(items: Sequence[str], separator: str = "; ") -> str:
    more = len(items) - _MOST_LISTED
    return separator.join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _problem(diagnosis: Findings) -> Iterator[str]:
    env, evidence = diagnosis.environment, diagnosis.evidence
    actions, contexts = env.marginals.shape
    total = int(evidence.table["count"].sum()) if evidence else 0
    origin = f", from {_counted(total, 'observation')}" if evidence else ""
    yield f"{_counted(actions, 'action')} and {_counted(contexts, 'context')}{origin}."
    if evidence is None:
        best = _listed([repr(label) for label in best_labels(env)], ", ")
        yield f"Best action: {best}, with a mean reward of {number(env.action_means().max())}."
        return
    columns = " and ".join(map(repr, evidence.log.stratum_columns))
    if columns:
        yield f"Adjusted for {columns}: each action is weighted to the strata's overall shares."
    yield (
        f"The actions must have been randomised{' within each stratum' if columns else ''}. "
        "Otherwise every figure here shows who received an action, and not what it did."
    )
    yield from (f"Note: {note}" for note in evidence.log.notes)


def _winner(evidence: LogEvidence) -> Iterator[str]:
    first, *rest = evidence.ranked(len(evidence.table)).to_dict("records")
    facts = (
        f"a mean of {number(first['mean'])} from {_counted(first['count'], 'observation')}, and "
        f"its chance of being best is {estimated_chance(first['chance_of_best'])}"
    )
    if evidence.winner is not None:
        yield f"Best action: {first['action']!r}. It has {facts}."
        return
    pooled = "Pooled, " if evidence.reversals else ""
    yield f"No clear winner. {pooled}{first['action']!r} leads with {facts}."
    yield from map(str, evidence.reversals)
    if first["count"] < FEWEST_TO_WIN:
        yield f"A winner needs {FEWEST_TO_WIN} observations."
    rivals = [
        f"{row['action']!r} ({estimated_chance(row['chance_of_best'])}, from {row['count']:,})"
        for row in rest
        if row["chance_of_best"] >= 0.005
    ]
    if rivals:
        yield f"Could be best too: {_listed(rivals, ', ')}."


def estimated_chance(share: float) -> str:
    """An estimated chance, which is never quite none or all."""
    return percent(min(max(share, 1e-9), 1 - 1e-9))


def _results(evidence: LogEvidence) -> list[str]:
    rows = [["action", "count", "mean", "95% interval", "chance of best"]]
    if evidence.control is not None:
        rows[0] += ["difference", "95% interval"]
    for row in evidence.ranked(MOST_RESULTS).to_dict("records"):
        interval = f"{number(row['low'])} to {number(row['high'])}"
        cells = [row["action"], f"{row['count']:,}", number(row["mean"]), interval]
        cells.append(estimated_chance(row["chance_of_best"]))
        if row["action"] == evidence.control:
            cells += ["control", "-"]
        elif evidence.control is not None:
            interval = f"{number(row['difference_low'])} to {number(row['difference_high'])}"
            cells += [number(row["difference"]), interval]
        rows.append(cells)
    return _aligned(rows)


def _about_results(evidence: LogEvidence) -> Iterator[str]:
    rest = evidence.table.drop(evidence.ranked(MOST_RESULTS).index)
    if len(rest):
        yield (
            f"Not shown: {_counted(len(rest), 'action')}, whose chances of being best add up to "
            f"{estimated_chance(rest['chance_of_best'].sum())}."
        )


def _gap(diagnosis: Findings) -> Iterator[str]:
    gap, evidence, env = diagnosis.gap, diagnosis.evidence, diagnosis.environment
    if gap.actions and gap.means and gap.marginals:
        sides = []
        for action, mean, marginal in zip(gap.actions, gap.means, gap.marginals, strict=True):
            weight = f"which reaches it with chance {number(marginal)}"
            if evidence:
                cell = env.action_labels.index(action), env.context_labels.index(gap.context)
                weight = _counted(int(evidence.log.counts[cell]), "observation")
                if evidence.log.counts[cell] < ENOUGH_OBSERVATIONS:
                    weight = f"shrunk, from {weight}"
            sides.append(f"{number(mean)} under {action!r} ({weight})")
        yield f"{number(gap.size)}, in the context {gap.context!r}."
        yield f"The mean reward there is {sides[0]} and {sides[1]}."
    else:
        yield "0: within each context, every action that reaches it has the same mean reward."
    if evidence:
        low, high = map(number, evidence.gap_interval)
        is_shown = evidence.gap_interval[0] > 0 or evidence.verdict == "rejected"
        noise = "" if is_shown else " It may be noise alone."
        yield f"95% interval: {low} to {high}.{noise}"
    else:
        yield f"Taken as exact, the table is {'not ' if gap.size else ''}benign in mean."


def _graph(diagnosis: Findings) -> Iterator[str]:
    graph, cost = diagnosis.graph, diagnosis.suggested_cost
    assert graph is not None
    yield str(graph.verdict)
    if diagnosis.gap.size == 0 and not graph.verdict.benign:
        yield "The table has the last word: these probabilities make it benign in mean anyway."
    if graph.suggestion and set(graph.suggestion.context or ()) == set(graph.context):
        yield "The graph guarantees no benign context that is smaller than this one."
        return
    yield str(graph.suggestion)
    if cost and not cost.refusal:
        yield (
            f"With it, c-ucb's regret is {number(cost.regret)}, with a standard error of "
            f"{_error(cost.standard_error)}."
        )


def _actions(review: ActionReview, count: int) -> Iterator[str]:
    if never := review.never_best:
        yield (
            f"{len(never):,} of the {_counted(count, 'action')} can never be best: "
            f"{_listed(never)}. Whatever the probabilities, some other choice of what to set, "
            "among the nodes that the actions use, does as well or better."
        )
    else:
        yield "The graph rules out none of the actions: each could be best."
    if repeats := review.repeats:
        yield (
            f"{_counted(len(repeats), 'action')} could be dropped for repeating another, but for "
            f"nodes that then cannot reach the reward: {_listed(repeats)}."
        )
    if review.missing is None:
        yield "The sets of nodes that could be best are too many to check that all are offered."
    elif review.missing:
        sets = _listed([f"{{{', '.join(nodes)}}}" for nodes in review.missing_sets], ", ")
        yield (
            f"Not offered: {_counted(review.missing, 'action')} that could be best, on {sets}. The "
            "regrets here are against the best that is offered. Combining by pomis offers them."
        )


def _g_test(evidence: LogEvidence) -> Iterator[str]:
    test = evidence.g_test
    if evidence.verdict == "untestable":
        yield "This log can test nothing: no context has both two actions and two rewards."
        return
    how = "chi-square"
    if test.permutations:
        how = f"{test.permutations:,} permutations, since cells are sparse"
    p_value = f"= {test.p_value:.3g}" if test.p_value else "< 1e-300"
    freedom = _counted(test.degrees_of_freedom, "degree")
    yield f"G = {number(test.statistic)} on {freedom} of freedom, p {p_value} ({how})."
    if evidence.log.stratum_columns:
        yield "Actions were compared only within a stratum."
    if test.rewards_grouped:
        yield "Rewards were grouped into classes of neighbouring values."
    if evidence.verdict == "rejected":
        yield "Rejected at the 5% level: the action changes the reward even given the context."
    else:
        yield (
            "Not rejected at the 5% level. That does not show that the context can be trusted: "
            "the log may be too small to tell."
        )


def _cell(cell: Cell) -> str:
    return f"{cell.action!r} in {cell.context!r}"


def _thin_cells(evidence: LogEvidence) -> Iterator[str]:
    thin, empty = evidence.thin_cells, evidence.empty_cells
    if not thin and not empty:
        yield f"None: every action has {ENOUGH_OBSERVATIONS} or more observations in every context."
        return
    if thin:
        cells = _listed([f"{_cell(cell)} ({cell.observations})" for cell in thin])
        count = _counted(len(thin), "cell")
        yield f"{count} with under {ENOUGH_OBSERVATIONS} observations: {cells}."
    if empty:
        cells = _listed([_cell(cell) for cell in empty])
        yield f"{_counted(len(empty), 'cell')} with none: {cells}."
    yield (
        "For the gap and the costs, a thin cell is shrunk towards its context's mean, and a thin "
        "action towards the log's marginals. An empty cell of any other action never occurs."
    )


def _row(cost: Cost, with_share: bool) -> list[str]:
    regrets, chances = cost.regret_interval, cost.chance_interval
    row = [
        cost.policy,
        number(cost.regret),
        _error(cost.standard_error),
        " to ".join(map(number, regrets)) if regrets else "-",
        percent(cost.chance_of_best),
        " to ".join(map(percent, chances)) if chances else "-",
    ]
    return [*row, percent(cost.share_lowest)] if with_share else row


def _table(diagnosis: Findings) -> list[str]:
    ran = [cost for cost in diagnosis.costs.values() if not cost.refusal]
    if not ran:
        return []
    with_share = len(ran) > 1 and ran[0].share_lowest is not None
    header = ["policy", "regret", "s.e.", "95% interval", "ends on best", "95% interval"]
    rows = [header + ["lowest in"] * with_share, *(_row(cost, with_share) for cost in ran)]
    return _aligned(rows)


def _aligned(rows: list[list[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]


def _about_costs(diagnosis: Findings) -> Iterator[str]:
    costs, evidence = diagnosis.costs, diagnosis.evidence
    batches = f", feedback every {diagnosis.batch_size:,} rounds" * (diagnosis.batch_size > 1)
    yield f"{diagnosis.runs:,} runs each{batches}, seed {diagnosis.seed}."
    if evidence:
        yield (
            f"Intervals and 'lowest in' are over {evidence.replicates:,} bootstrap replicates of "
            f"the log, with {RUNS_PER_REPLICATE} runs each."
        )
    if evidence and evidence.log.told_marginals is None:
        yield (
            "Policies were told the log's own marginals, which flatters those that use them. "
            "A held-out split is stricter."
        )
    for cost in costs.values():
        if cost.refusal:
            yield f"{cost.policy} cannot run here: {cost.refusal}"
        yield from (f"Note: {note}" for note in cost.notes)
    if sum(not cost.refusal for cost in costs.values()) > 1:
        best, *tied = diagnosis.lowest
        doubt = f", which these runs do not tell apart from {', '.join(tied)}" if tied else ""
        yield f"Lowest regret{' on the log as it stands' if evidence else ''}: {best}{doubt}."
    plain, causal = (getattr(costs.get(name), "regret", None) for name in ("ucb", "c-ucb"))
    if plain and causal is not None:
        yield f"Trusting the context, c-ucb has {number(causal / plain)} times the regret of ucb."


def _switch_tests(diagnosis: Findings) -> Iterator[str]:
    env = diagnosis.environment
    for test in diagnosis.switch_tests:
        yield _switch_test(test)
        # With the true marginals, an action's own and pooled means differ by at most the gap.
        is_blind = diagnosis.gap.size < (test.threshold or 0) and env.told_marginals is None
        if test.can_fire and is_blind:
            yield (
                f"It looks for differences of over {number(test.threshold)} in mean reward, which "
                "is more than the benign gap, so here it fires only by chance."
            )
    if diagnosis.horizon < (least := 25 * len(env.marginals) ** 2):
        yield f"The guarantee of Theorem 4.7 needs a horizon of {least:,} or more."


def _switch_test(test: SwitchTest) -> str:
    slack = f"its slack is {test.slack:.2f}"
    if test.can_fire:
        fired = "It was not simulated."
        if test.share_fired is not None:
            fired = f"It fired in {percent(test.share_fired)} of runs."
        return f"{test.policy}: the test can fire, since {slack}. {fired}"
    if test.slack < 1:
        return f"{test.policy}: the test cannot fire, since every round is a forced one."
    return (
        f"{test.policy}: the test cannot fire, since {slack} and must be under 1. The policy is "
        "c-ucb plus forced rounds, with no protection. hac-ucb:trust_marginals=true has no slack."
    )
