"""The error that bad input raises, and the wording that its messages share."""

import contextlib
import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator
from unicodedata import normalize

_MOST_NAMES_LISTED = 30


class InputError(ValueError):
    """Something the caller supplied is wrong. The message names it and says what was expected."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest one."""
    names = [str(each) for each in known]
    by_folded = {each.casefold(): each for each in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    for each in names:
        if each != str(name) and normalize("NFC", each) == normalize("NFC", str(name)):
            hint = f" Its accents are encoded differently: you gave {name!a}, and it is {each!a}."
    listed = ", ".join(names[:_MOST_NAMES_LISTED])
    if len(names) > _MOST_NAMES_LISTED:
        listed += f" and {len(names) - _MOST_NAMES_LISTED} more"
    choices = f"Choose from: {listed}." if names else "There are none."
    return InputError(f"unknown {kind} {name!r}.{hint} {choices}")


class GuaranteeWarning(UserWarning):
    """A policy will run, but at this size a check or a theorem that it relies on says nothing."""


def without_guarantee_warnings() -> contextlib.AbstractContextManager[object]:
    """A warning about the problem's size is worth giving once, and not for every candidate."""
    return warnings.catch_warnings(action="ignore", category=GuaranteeWarning)


class BackendWarning(RuntimeWarning):
    """The fastest back end cannot play a round, so a slower one does. The results are right."""


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the line, outside this package, that made the call."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("jaxcb."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def as_input_error() -> Iterator[None]:
    """Around a user's own checks, whose `ValueError` is about input too."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error
