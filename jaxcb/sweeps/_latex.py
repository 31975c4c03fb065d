"""Means with their standard errors as a booktabs table."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
# fmt: off
_SYMBOLS = {
    "leq": 0x2264, "geq": 0x2265, "neq": 0x2260, "approx": 0x2248, "infty": 0x221E, "surd": 0x221A,
    "epsilon": 0x3F5, "phi": 0x3D5, "vartheta": 0x3D1, "varsigma": 0x3C2, "ell": 0x2113,
    "in": 0x2208, "sim": 0x223C, "propto": 0x221D, "partial": 0x2202, "nabla": 0x2207,
    "sum": 0x2211, "Delta": 0x2206, "cdot": 0x22C5, "ast": 0x2217, "prime": 0x2032,
}
# fmt: on


def _greek(name: str) -> int:
    case = "SMALL" if name.islower() else "CAPITAL"
    return ord(unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('MBDA', 'MDA')}"))


def _scripts() -> Iterator[tuple[int, str]]:
    """Unicode's block of superscripts and subscripts, each as the plain character that it moves."""
    for code in range(0x2070, 0x209D):
        place, _, plain = unicodedata.decomposition(chr(code)).partition(" ")
        if plain and (text := chr(int(plain, 16)).replace("\u2212", "-")).isascii():
            yield code, f"${'_' if place == '<sub>' else '^'}{{{text}}}$"


# A bracket or a star at the start of a row would be read as an argument of the break before it.
_ESCAPES = (
    {ord(each): f"\\{each}" for each in "#$%&_{}"}
    | {ord(each): f"{{{each}}}" for each in "[]*'`"}
    | {ord("\\"): r"\textbackslash{}", ord("~"): r"\textasciitilde{}", ord("|"): r"\textbar{}"}
    | {ord("^"): r"\textasciicircum{}", ord("<"): r"\textless{}", ord(">"): r"\textgreater{}"}
    | {ord('"'): r"\texttt{\char34}", 0x2212: "$-$"}
    | {code: f"$\\{name}$" for name, code in _SYMBOLS.items()}
    | {_greek(name): f"$\\{name}$" for name in _GREEK.split()}
    | dict(_scripts())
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
