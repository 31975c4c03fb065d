"""A scorecard as one page of HTML, with its charts as inline SVG."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from .. import __version__
from ..sweeps._latex import rounded
from ._suite import EVERYTHING, LEAGUES, VERSION

if TYPE_CHECKING:
    import pandas as pd

_ABOUT = {each.name: each.about for each in EVERYTHING}
_WEAKEST, _CHART_WIDTH, _MARGIN = 3, 320, 14
_STYLE = """
:root { color-scheme: light dark; --own: #d55e00; --faint: #8883; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: auto; padding: 1rem; }
h1, td, li, summary { overflow-wrap: break-word; }
h2 { margin-top: 2rem; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15rem .6rem; text-align: left; border-bottom: 1px solid var(--faint); }
.number { text-align: right; white-space: nowrap; }
tr.own { font-weight: 600; background: #d55e0018; }
small { opacity: .75; }
summary { cursor: pointer; margin: .4rem 0; }
svg { display: block; fill: #808890; stroke: #808890; }
svg .own { fill: var(--own); stroke: var(--own); }
svg .grid { stroke: var(--faint); }
svg text { fill: currentColor; stroke: none; font-size: 11px; text-anchor: middle; }
"""


def page(policy: str, summary: "pd.DataFrame", rankings: Mapping[str, "pd.DataFrame"]) -> str:
    played = summary[summary.skipped.isna()]
    first, *others = (name for name in rankings if name in LEAGUES)
    parts = [
        f"<h1>{escape(policy)}</h1>",
        f"<p>Version {VERSION} of jaxcb's benchmark, played by jaxcb {__version__}. It played "
        f"{len(played)} of the suite's {len(EVERYTHING)} problems.</p>",
        _list(_standing(policy, name, rankings[name]) for name in (first, *others)),
        "<h2>Where it is weakest</h2>",
        _weakest(played),
        "<h2>Each problem</h2>",
        "<p>Grey dots are the built-ins, and further left is better. An attack finds each policy's "
        "own worst table, so its regret is a lower bound on that policy's worst case.</p>",
        _problems(policy, played, rankings),
        f"<h2>{first}</h2>",
        "<p>A score is the geometric mean, over the problems that it played, of a policy's regret "
        "over the best built-in's, each plus 1. Intervals are 95%, and cover the runs' noise and "
        "the draw of the instances. A range of ranks is what they leave open.</p>",
        _league(policy, rankings[first]),
        *(
            f"<details><summary>{name}</summary>{_league(policy, rankings[name])}</details>"
            for name in others
        ),
    ]
    if len(skipped := summary.dropna(subset="skipped")):
        reasons = (f"<b>{x.problem}</b>: {escape(x.skipped)}" for x in skipped.itertuples())
        parts += ["<h2>Problems that do not apply</h2>", _list(reasons)]
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(policy)}: jaxcb's benchmark</title>\n<style>{_STYLE}</style>\n"
        + "\n".join(parts)
        + "\n</html>\n"
    )


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"


def _rank(row: Any) -> str:
    is_open = bool(row.best_rank < row.worst_rank)
    return f"{row['rank']}" + f" <small>({row.best_rank} to {row.worst_rank})</small>" * is_open


def _standing(policy: str, league: str, table: "pd.DataFrame") -> str:
    own = table.set_index("policy").loc[[policy]].astype(object).iloc[0]
    return (
        f"<b>{league}</b>: rank {_rank(own)} of {len(table)}, with a score of {own.score:.2f} "
        f"<small>({own.low:.2f} to {own.high:.2f})</small>"
    )


def _weakest(played: "pd.DataFrame") -> str:
    behind = played[played.mean_regret > played.best_rival_regret].nlargest(_WEAKEST, "ratio")
    if behind.empty:
        return "<p>No built-in did better on any problem that it played.</p>"
    return _list(
        f"<b>{x.problem}</b> ({escape(_ABOUT[x.problem])}): it loses {_regret(x)}, where "
        f"{escape(x.best_rival)} loses {x.best_rival_regret:.1f}. "
        f"Its worst run lost {x.worst:,.0f}."
        for x in behind.itertuples()
    )


def _regret(row: Any) -> str:
    return " ± ".join(rounded(row.mean_regret, row.standard_error))


def _problems(policy: str, played: "pd.DataFrame", rankings: Mapping[str, "pd.DataFrame"]) -> str:
    ratios = [ratio for name in played.problem for ratio in rankings[name].ratio]
    axis, draw = _chart(min(ratios), max(ratios))
    rows = []
    for row in played.itertuples():
        table = rankings[row.problem]
        own = table[table.policy == policy].iloc[0]
        ends = [
            own.ratio * (max(end, 0) + 1) / (own.mean_regret + 1) for end in (own.low, own.high)
        ]
        dots = [
            (x.policy, x.ratio, x.ratio, x.ratio) for x in table.itertuples() if x.policy != policy
        ]
        about = f"{escape(_ABOUT[row.problem])}; T={row.horizon:,}"
        cells = [f"{row.problem}<br><small>{about}</small>", _regret(row)]
        cells += [f"{_rank(own)} of {row.of}", f"{row.worst:,.0f}"]
        rows.append((False, [*cells, draw([*dots, (policy, own.ratio, *ends)], policy)]))
    header = ["Problem", "Regret", "Rank", "Worst run", f"Times the best built-in's regret{axis}"]
    return _table(header, rows)


def _league(policy: str, table: "pd.DataFrame") -> str:
    axis, draw = _chart(table.low.min(), table.high.max())
    rows = []
    for _, x in table.iterrows():
        cells = [escape(x.policy), _rank(x), f"{x.score:.2f}", f"{x.low:.2f} to {x.high:.2f}"]
        rows.append(
            (x.policy == policy, [*cells, draw([(x.policy, x.score, x.low, x.high)], policy)])
        )
    return _table(["Policy", "Rank", "Score", "Interval", axis], rows)


def _table(header: Sequence[str], rows: Iterable[tuple[bool, Sequence[str]]]) -> str:
    """A name, some numbers and a chart in each row. The flag marks the policy's own."""

    def row(tag: str, is_own: bool, cells: Sequence[str]) -> str:
        kinds = ["", *[' class="number"'] * (len(cells) - 2), ""]
        inside = "".join(f"<{tag}{kind}>{x}</{tag}>" for kind, x in zip(kinds, cells, strict=True))
        return ('<tr class="own">' if is_own else "<tr>") + f"{inside}</tr>\n"

    body = "".join(row("td", *each) for each in rows)
    return f'<div class="wide"><table>\n{row("th", False, header)}{body}</table></div>'


def _chart(least: float, most: float) -> tuple[str, Callable[[Sequence[tuple], str], str]]:
    """A logarithmic axis, and a function that draws a row of (name, value, low, high) under it."""
    first, last = math.log10(min(least, 1)), math.log10(max(most, 2))

    def place(value: float) -> str:
        share = min(max((math.log10(value) - first) / (last - first), 0), 1)
        return f"{_MARGIN + share * (_CHART_WIDTH - 2 * _MARGIN):.1f}"

    def svg(inside: Iterable[str]) -> str:
        return f'<svg width="{_CHART_WIDTH}" height="18">{"".join(inside)}</svg>'

    ticks = [
        m * 10.0**e
        for e in range(-4, 6)
        for m in (1, 3)
        if first <= math.log10(m * 10.0**e) <= last
    ]

    def draw(marks: Sequence[tuple], policy: str) -> str:
        parts = [f'<path class="grid" d="M{place(tick)} 0v18"/>' for tick in ticks]
        for name, value, low, high in marks:
            look = 'class="own"' if name == policy else 'opacity=".6"'
            parts.append(
                f"<g {look}><title>{escape(name)}: {value:.2f}</title>"
                f'<path stroke-width="2" d="M{place(low)} 9H{place(high)}"/>'
                f'<circle cx="{place(value)}" cy="9" r="{4 if name == policy else 2.5}"/></g>'
            )
        return svg(parts)

    return svg(f'<text x="{place(tick)}" y="13">{tick:g}</text>' for tick in ticks), draw
