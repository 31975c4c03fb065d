"""Means with their standard errors as a booktabs table."""

import itertools
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = {"leq": 0x2264, "geq": 0x2265, "neq": 0x2260, "approx": 0x2248, "infty": 0x221E}


def _greek(name: str) -> int:
    case = "SMALL" if name.islower() else "CAPITAL"
    return ord(unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('MBDA', 'MDA')}"))


# A bracket or a star at the start of a row would be read as an argument of the break before it.
_ESCAPES = (
    {ord(each): f"\\{each}" for each in "#$%&_{}"}
    | {ord(each): f"{{{each}}}" for each in "[]*'`"}
    | {ord("\\"): r"\textbackslash{}", ord("~"): r"\textasciitilde{}", ord("|"): r"\textbar{}"}
    | {ord("^"): r"\textasciicircum{}", ord("<"): r"\textless{}", ord(">"): r"\textgreater{}"}
    | {ord('"'): r"\texttt{\char34}", 0x2212: "$-$"}
    | {code: f"$\\{name}$" for name, code in _SYMBOLS.items()}
    | {_greek(name): f"$\\{name}$" for name in _GREEK.split()}
)


class Entry(NamedTuple):
    """A NaN mean is one that capped runs leave unknown."""

    mean: float
    error: float
    is_bold: bool


def escaped(text: str) -> str:
    """LaTeX that prints `text` as it was typed, on one line."""
    text = "".join(x if x.isprintable() else " " for x in unicodedata.normalize("NFC", text))
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(_ESCAPES))


def rounded(mean: float, error: float) -> tuple[str, str]:
    """Both to the error's second digit, or first if it is tiny. One run's NaN is left blank."""
    step = abs(mean) / 1000
    if error > abs(mean) * 1e-6:
        step = max(error / 10, min(error, step))
    decimals = max(0, -math.floor(math.log10(step))) if step else 0
    return f"{mean:.{decimals}f}", "" if math.isnan(error) else f"{error:.{decimals}f}"


def booktabs(
    corner: str,
    rows: Sequence[str],
    columns: Sequence[tuple[str, ...]],
    entries: Mapping[tuple[str, tuple[str, ...]], Entry],
    note: str,
) -> str:
    """A tabular. A column has a heading for each level, and neighbours share all but the last."""
    lines = [f"% Needs \\usepackage{{booktabs}}. {note}"]
    lines += [f"\\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    for level in range(1, len(columns[0])):
        cells, rules, first = [""], "", 2
        for heading, group in itertools.groupby(column[:level] for column in columns):
            width = len(list(group))
            cells.append(f"\\multicolumn{{{width}}}{{c}}{{{escaped(heading[-1])}}}")
            rules += f"\\cmidrule(lr){{{first}-{first + width - 1}}}"
            first += width
        lines += [_row(cells), rules]
    lines += [_row([escaped(each) for each in (corner, *(x[-1] for x in columns))]), r"\midrule"]
    for row in rows:
        lines.append(_row([escaped(row), *(_cell(entries.get((row, x))) for x in columns)]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(entry: Entry | None) -> str:
    if entry is None:
        return "--"
    if math.isnan(entry.mean):
        return "capped"
    mean, error = (each.replace("-", "$-$") for each in rounded(entry.mean, entry.error))
    text = f"\\textbf{{{mean}}}" if entry.is_bold else mean
    return f"{text} $\\pm$ {error}" if error else text
