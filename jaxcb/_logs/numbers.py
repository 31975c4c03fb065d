"""Numbers as people write them: decimal commas, grouped thousands, TRUE and yes."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from .._core.errors import InputError
from .table import Column, StoredNumber, fold, tidy

TRUTH = {"false": 0, "true": 1, "no": 0, "yes": 1}
_SHORT_TRUTH = {"f": 0, "t": 1, "n": 0, "y": 1}
SPREADSHEET_ERROR = re.compile(r"#(n/a|(div/0|value|ref|num|null|spill|calc)!|name\?)", re.I)
# As R, pandas, databases, SAS, Stata and Weka write a gap, in lower case.
NO_VALUE = re.compile(r"|[<(\[#]?(n/?a|n\.a\.?|nan|null)[>)\]]?|\\n|\.[a-z_]?|\?")

_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?=[{mark}]?\d)\d*(?:[{mark}]\d*)?(?:[eE][+-]?\d{{1,3}})?"
        rf"|[1-9]\d{{0,2}}([{other} '\u2019])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?)",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
_GROUPING = {
    mark: str.maketrans(mark, ".", other + " '\u2019") for mark, other in _OTHER_MARK.items()
}
_BLOCK = 64
_BOTH_WAYS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def plain_digits(text: str) -> str:
    """`text` with full-width digits and the typographic minus as ASCII."""
    if text.isascii():
        return text.strip()
    # Not NFKC throughout, which would turn 10² into 102.
    narrow = re.sub(r"[\uff01-\uff5e]+", lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return tidy(narrow).replace("\u2212", "-")


def python_number(text: str, mark: str) -> str | None:
    """`text` as Python would write it, if it is a number with the decimal mark `mark`."""
    return text.translate(_GROUPING[mark]) if _NUMBER[mark].fullmatch(text) else None


def certain_marks(texts: Iterable[str]) -> Iterator[str]:
    """The decimal mark of each text that is a number under one mark only."""
    for text in texts:
        if "." in text or "," in text:
            text = plain_digits(text)
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
            if len(fitting) == 1:
                yield fitting[0]


def decimal_mark(column: Column) -> str | None:
    """The column's decimal mark, or None if all that it holds reads both ways, as 1,234 does."""
    if column.decimal:
        return column.decimal
    # A stored number says nothing about how the text beside it was typed, and the reverse.
    typed = [each for each in column.values if not isinstance(each, StoredNumber)]
    mark = _typed_mark(typed, column.likely_decimal)
    if mark == "," and len(typed) < len(column.values):
        return None if any(map(reads_both_ways, typed)) else "."
    return mark


def _mark_of_counts(column: Column) -> str | None:
    """`decimal_mark` for whole numbers, among which 2,105 and 2.105 are thousands."""
    unclear = [plain_digits(text) for text in column.values if reads_both_ways(text)]
    used = {text[-4] for text in unclear}
    if column.decimal or len(used) != 1 or any(certain_marks(column.values)):
        return decimal_mark(column)
    grouping = used.pop()
    if grouping == "." and any(isinstance(text, StoredNumber) for text in column.values):
        return None
    # The file's own decimal mark groups thousands only beside hundreds: 1.333 and 4 are weights.
    hundreds = any(re.fullmatch(r"[1-9]\d\d", plain_digits(text)) for text in column.values)
    if hundreds or grouping != (column.likely_decimal or ","):
        return _OTHER_MARK[grouping]
    return decimal_mark(column) if all(text.endswith("000") for text in unclear) else None


def _typed_mark(texts: list[str], likely: str | None) -> str | None:
    if mark := next(certain_marks(texts[:100]), None):
        return mark
    # Searching one long text is several times quicker than a million short ones.
    lines = "\n".join(map(plain_digits, texts))
    telling = re.finditer(rf"(?m)^(?!{_BOTH_WAYS}$)[-+0-9 '\u2019]*[.,].*", lines)
    if mark := next(certain_marks(line[0] for line in telling), None):
        return mark
    used = {mark for mark in ".," if re.search(rf"(?m)^(?=.*[{mark}]){_BOTH_WAYS}$", lines)}
    if not used:
        return "."
    # Whoever writes 1.200 with three decimals does not write 850 with none.
    if re.search(r"(?m)[.,]\d\d0$", lines) and re.search(r"(?m)^-?[1-9]\d\d?$", lines):
        return None
    return likely if used == {likely} else None


def reads_both_ways(text: str) -> bool:
    return not isinstance(text, StoredNumber) and bool(re.fullmatch(_BOTH_WAYS, plain_digits(text)))


def read_numbers(column: Column, role: str, gaps: np.ndarray) -> np.ndarray:
    """The column's distinct values as float64, with NaN for `gaps` and for marks such as NA."""
    if isinstance(column.values, np.ndarray):
        numbers = column.values.astype(np.float64)
    else:
        mark = _mark_of_counts(column) if role in ("count", "ticket") else decimal_mark(column)
        if mark is None:
            unclear = np.array([reads_both_ways(text) for text in column.values])
            raise InputError(
                f"{column.locate(unclear)}, where the mark could separate decimals or thousands. "
                "Pass decimal='.' or decimal=','."
            )
        numbers = _convert_all(column.values, mark)
    numbers[gaps] = np.nan
    unreadable = np.isinf(numbers)
    if unreadable.any():
        hint = " If one value counts as success, pass reward=(column, value)." * (role == "reward")
        raise InputError(
            f"{column.locate(unreadable)}, but the {role} must be a finite number, with no unit "
            f"and the same decimal mark in every row.{hint}"
        )
    return numbers + 0.0  # -0.0 becomes 0.0


def _convert_all(texts: list[str], mark: str) -> np.ndarray:
    """A block at a time, so that the odd NA does not put a whole column on the slow path."""
    numbers = np.empty(len(texts))
    for start in range(0, len(texts), _BLOCK):
        block = texts[start : start + _BLOCK]
        joined = "|".join(block)
        # float() would take 1_0 for 10.
        if _OTHER_MARK[mark] not in joined and "_" not in joined and joined.count("|") < len(block):
            with contextlib.suppress(ValueError):
                plain = block if mark == "." else joined.replace(",", ".").split("|")
                numbers[start : start + _BLOCK] = list(map(float, plain))
                continue
        numbers[start : start + _BLOCK] = [_convert(text, mark) for text in block]
    return numbers


def _convert(text: str, mark: str) -> float:
    """The number in `text`: NaN if it stands for no value, and infinity if it is unreadable."""
    number = python_number(plain_digits(text), mark) or python_number(tidy(text), mark)
    if number:
        return float(number)
    word = fold(text)
    if NO_VALUE.fullmatch(word) or SPREADSHEET_ERROR.fullmatch(word):
        return np.nan
    return float(TRUTH.get(word, _SHORT_TRUTH.get(word, np.inf)))
