"""The options that say how a network or a log becomes a problem."""

import ast
import contextlib
import csv
import dataclasses
import functools
import inspect
import re
import shlex
import warnings
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from typer import Argument, Option

from .._core.errors import InputError
from ._arguments import environment_from, is_file

Source = Annotated[
    str,
    Argument(
        help="A network (BIF, XMLBIF), a log (CSV, TSV, Excel, JSON Lines, Parquet, Stata), an "
        "environment's JSON file, or a name such as asia."
    ),
]
_ASSIGNMENT = re.compile(r'(?:"(?P<quoted>[^"]+)"|(?P<name>[^=]*))(?:=(?P<value>.*))?', re.DOTALL)


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


@dataclasses.dataclass
class NetworkQuestion:
    """Options as typed. Lists of names may be repeated, or joined by commas."""

    context: Annotated[
        list[str] | None, _option("NAMES", "The nodes or columns seen after acting.")
    ] = None
    reward: Annotated[
        list[str] | None,
        _option("NAME[=VALUE]", "A numeric column, or a node or column and the value that pays 1."),
    ] = None
    reward_range: Annotated[str | None, _option("LOW,HIGH", "The reward's range.")] = None
    intervene: Annotated[
        list[str] | None, _option("NODES", "Network: nodes that actions set to any state.")
    ] = None
    do: Annotated[
        list[str] | None, _option("NODE=STATE,...", "Network: one action. Repeat it for more.")
    ] = None
    combine: Annotated[
        str | None,
        _option(
            "single|joint|subsets|mis|pomis|M",
            "Network: an action sets one, all, any or M, or a minimal or possibly-optimal set.",
        ),
    ] = None
    no_null: Annotated[
        bool, Option("--no-null", help="Network: leave out the action that sets nothing.")
    ] = False
    reward_value: Annotated[
        list[str] | None, _option("STATE=NUMBER", "Network: what a state pays. Give one for each.")
    ] = None
    hidden: Annotated[list[str] | None, _option("NODES", "Network: unobservable nodes.")] = None


@dataclasses.dataclass
class Question(NetworkQuestion):
    """The options for a network, and those for a log."""

    action: Annotated[list[str] | None, _option("COLUMNS", "Log: the randomised action.")] = None
    count: Annotated[str | None, _option("COLUMN", "Log: the observations in each row.")] = None
    cuts: Annotated[
        list[str] | None, _option("COLUMN=EDGE,...", "Log: bin a column at these edges.")
    ] = None
    quantiles: Annotated[
        list[str] | None, _option("COLUMN=BINS", "Log: bins of equal size, or levels to cut at.")
    ] = None
    held_out: Annotated[
        float | None, _option("SHARE", "Log: tell the learner the marginals of a held-out share.")
    ] = None
    missing: Annotated[str | None, _option("error|drop|label", "Log: rows with a gap.")] = None
    similar_labels: Annotated[
        str | None, _option("error|merge|keep", "Log: labels such as Mail and MAIL.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "Log: the workbook's sheet.")] = None
    separator: Annotated[str | None, _option("CHARACTER", "Log: what separates cells.")] = None
    decimal: Annotated[str | None, _option("MARK", "Log: the decimal point or comma.")] = None
    encoding: Annotated[str | None, _option("NAME", "Log: the text's encoding.")] = None
    trials: Annotated[
        str | None, _option("COLUMN", "Log: the trials, of which --reward counts the successes.")
    ] = None
    missing_values: Annotated[
        list[str] | None, _option("VALUES", "Log: cells that mark a gap, such as NA or -99.")
    ] = None
    strata: Annotated[
        list[str] | None, _option("COLUMNS", "Log: adjust for these, such as a week or a plate.")
    ] = None
    min_count: Annotated[
        int | None, _option("N", "Log: leave out actions with fewer observations.")
    ] = None
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="Log: the reward is a loss.")
    ] = False

    def keywords(self) -> dict[str, Any]:
        """The arguments of `from_network` or `from_table`. What was not given is left out."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        lists = {"context", "intervene", "hidden", "action", "missing_values", "strata"}
        for name in given.keys() & lists:
            given[name] = [item for text in given[name] for item in split_items(text)]
        for name in given.keys() & {"cuts", "quantiles"}:
            given[name] = _bins(name, given[name])
        if (self.combine or "").isdecimal():
            given["combine"] = int(given["combine"])
        if not self.lower_is_better:
            del given["lower_is_better"]
        if given.pop("no_null"):
            given["include_null"] = False
        if listed := given.pop("do", None):
            actions = [_mapping("do", split_items(text)) for text in listed]
            given["intervene"] = [*given.get("intervene", []), *actions]
        if self.reward_range is not None:
            given["reward_range"] = tuple(_numbers("reward-range", self.reward_range))
        if self.separator in ("\\t", "tab"):
            given["separator"] = "\t"
        if self.reward or self.reward_value:
            given["reward"] = _reward(self.reward or [], given.pop("reward_value", []))
        if "action" not in given and isinstance(given.get("reward"), str):
            start = "a network" if "intervene" in given else "a log needs --action. A network"
            raise InputError(
                f"{start} needs --reward NODE=STATE, or --reward NODE with a --reward-value for "
                "each state"
            )
        return given


def with_network_question(command: Callable[..., None]) -> Callable[..., None]:
    """`with_question`, for a command that takes no log."""
    return with_question(command, NetworkQuestion)


def with_question(command: Callable[..., None], offered: type = Question) -> Callable[..., None]:
    """Show Typer the fields of `offered` in place of the command's `question` parameter."""
    first, *own = (
        p for p in inspect.signature(command).parameters.values() if p.name != "question"
    )
    shared = inspect.signature(offered).parameters
    rest = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        question = Question(**{name: options.pop(name) for name in shared})
        with _advice_as_flags():
            command(question=question, **options)

    vars(wrapper)["__signature__"] = inspect.Signature([first, *rest])
    wrapper.__annotations__ = {each.name: each.annotation for each in (first, *rest)}
    return wrapper


def resolve(source: str, keywords: dict[str, Any], horizon: int | None) -> Any:
    """The environment that `source` names or holds. Networks and logs are left to be read."""
    from ..diagnosis._subject import is_problem_name

    is_data = is_file(source) and not source.lower().endswith(".json")
    if is_data or is_problem_name(source) or keywords.keys() & {"action", "intervene"}:
        return source
    return environment_from(source, horizon)


def as_flags(message: str) -> str:
    """Reword the library's `missing='drop'` as `--missing drop`."""
    names = "|".join(field.name for field in dataclasses.fields(Question))
    advice = re.compile(
        rf"(?<= )({names})=(?:'([\w.,]*)'|(\[(?:'[^']*'(?:, )?)*\])|(\d+)\b|(?=[ .,]|$))"
    )

    def as_flag(match: re.Match[str]) -> str:
        value = shlex.quote(",".join(ast.literal_eval(match[3]))) if match[3] else match[2] or ""
        return f"--{match[1].replace('_', '-')} {value or match[4] or ''}".strip()

    message = message.replace("reward_range=(low, high)", "--reward-range LOW,HIGH")
    return advice.sub(as_flag, message.replace("reward=(column, value)", "--reward COLUMN=VALUE"))


@contextlib.contextmanager
def _advice_as_flags() -> Iterator[None]:
    show = warnings.showwarning
    warnings.showwarning = lambda message, *details: show(as_flags(str(message)), *details)
    try:
        yield
    except InputError as error:
        raise InputError(as_flags(str(error))) from error
    finally:
        warnings.showwarning = show


def split_items(text: str) -> list[str]:
    """Split at commas. An item that holds one goes in double quotes."""
    items = next(csv.reader([re.sub(r"[\r\n]", " ", text)], skipinitialspace=True))
    return [item.strip() for item in items if item.strip()]


def _assignment(text: str) -> tuple[str, str | None]:
    """Split at the first `=`, so that `CO2Report=>=7.5` has the value `>=7.5`."""
    parts = _ASSIGNMENT.fullmatch(text.strip())
    assert parts is not None
    return parts["quoted"] or parts["name"].strip(), parts["value"] and parts["value"].strip()


def _mapping(flag: str, texts: list[str]) -> dict[str, str]:
    mapping = {}
    for text in texts:
        name, value = _assignment(text)
        if not value:
            raise InputError(f"--{flag} takes NAME=VALUE, got {text!r}")
        if name in mapping:
            raise InputError(f"--{flag} names {name!r} twice")
        mapping[name] = value
    return mapping


def _numbers(flag: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise InputError(f"--{flag} takes numbers joined by commas, got {text!r}") from None


def _bins(flag: str, texts: list[str]) -> dict[str, Any]:
    return {
        name: int(text) if flag == "quantiles" and text.isdecimal() else _numbers(flag, text)
        for name, text in _mapping(flag, texts).items()
    }


def _reward(rewards: list[str], payments: list[str]) -> Any:
    pairs = [_assignment(text) for text in rewards]
    values = [value for _, value in pairs if value is not None]
    if len({name for name, _ in pairs}) != 1 or (len(pairs) > 1 and len(values) < len(pairs)):
        raise InputError(f"--reward must name one node or column, got {rewards}")
    name = pairs[0][0]
    if not payments:
        return name if not values else (name, values[0] if len(values) == 1 else values)
    if values:
        raise InputError(f"with --reward-value, --reward takes only the node, got {rewards[0]!r}")
    paid = {}
    for text in payments:
        state, _, number = text.rpartition("=")
        if not state or state in paid or "," in number:
            raise InputError(
                f"--reward-value takes STATE=NUMBER, once for each state, got {text!r}"
            )
        (paid[state],) = _numbers("reward-value", number)
    return name, paid
