"""`jaxcb live`"""

import contextlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .._core.errors import InputError
from .._core.files import writable_files, writable_folder, write_csv
from ._arguments import refuse_to_overwrite
from ._sources import Question, Source, as_flags, resolve, split_items, with_question
from ._terminal import print_table, printable

if TYPE_CHECKING:
    from .._live.campaign import Campaign

live = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run a policy on real decisions, by batches."
)
_CAMPAIGN = Path("campaign.json")
_MOST_LISTED = 12
CampaignOption = Annotated[Path, Option("--campaign", "-c", help="The campaign's file.")]
OwnPolicy = Annotated[
    str | None, Option("--policy", "-p", help="The campaign's policy, if it is not built in.")
]
BatchFile = Annotated[
    Path | None, Option(help="The file to write. By default CAMPAIGN-batch-N.csv, beside it.")
]


@live.command()
@with_question
def start(
    source: Source,
    question: Question,
    horizon: Annotated[int, Option(help="How many decisions will be made in all.")],
    policy: Annotated[str, Option("--policy", "-p", help="name:key=value or module:Class.")] = "ts",
    control: Annotated[str | None, Option(help="The action to compare the others with.")] = None,
    control_share: Annotated[float, Option(help="The control's least share of a batch.")] = 0.0,
    warm_start: Annotated[bool, Option(help="Log: learn from its rewards.")] = True,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    campaign: CampaignOption = _CAMPAIGN,
) -> None:
    """Start a campaign from an environment or a log."""
    from .._live.campaign import Campaign
    from ..diagnosis._subject import subject_of

    keywords = question.keywords()
    if "action" in keywords:
        if lacking := [name for name in ("context", "reward") if name not in keywords]:
            raise InputError(f"a log needs --{lacking[0]}")
        if unfit := keywords.keys() & {"intervene", "combine", "hidden", "include_null"}:
            raise InputError(f"{min(unfit)} does not apply to a log")
        made = Campaign.for_log(
            policy, source, horizon=horizon, seed=seed, warm_start=warm_start, **keywords
        )
    else:
        lower_is_better = keywords.pop("lower_is_better", False)
        subject = subject_of(resolve(source, keywords, horizon), keywords, seed, "jaxcb live")
        made = Campaign.for_environment(
            policy, subject.environment, horizon=horizon, seed=seed, lower_is_better=lower_is_better
        )
    made.require_no_covariate()
    if control is not None or control_share:
        made.set_control(control, control_share)
    writable_folder(campaign.parent)
    made.save(campaign)
    learned = f" It has learned from {made.warm_observations:,} logged observations."
    _say(f"Started {campaign} with {len(made.actions):,} actions.{learned if made.is_warm else ''}")


@live.command("next")
def next_batch(
    size: Annotated[int, Argument(help="How many decisions to make.")],
    out: BatchFile = None,
    campaign: CampaignOption = _CAMPAIGN,
    policy: OwnPolicy = None,
) -> None:
    """Write the next batch as a CSV, with blanks for its outcomes."""
    with _opened(campaign, policy) as opened:
        unwritten = opened.unwritten_batch()
        number = unwritten or opened.batches + 1
        path = _batch_path(campaign, number, out)
        if unwritten:
            _say(f"The command that made batch {number} did not finish, so here is that batch.")
        else:
            opened.issue_batch(size)
        _write_batch(opened, number, path)
    _say_if_stopped(opened)


@live.command()
def batch(
    number: Annotated[int, Argument(help="The batch's number, from 1.")],
    out: BatchFile = None,
    campaign: CampaignOption = _CAMPAIGN,
    policy: OwnPolicy = None,
) -> None:
    """Write the open tickets of an earlier batch again."""
    with _opened(campaign, policy) as opened:
        _write_batch(opened, number, _batch_path(campaign, number, out))


@live.command()
def observe(
    file: Annotated[str, Argument(help="A batch's file with outcomes filled in, or any of them.")],
    sheet: Annotated[str | None, Option(help="The workbook's sheet.")] = None,
    separator: Annotated[str | None, Option(help="What separates cells.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal point or comma.")] = None,
    encoding: Annotated[str | None, Option(help="The text's encoding.")] = None,
    campaign: CampaignOption = _CAMPAIGN,
    policy: OwnPolicy = None,
) -> None:
    """Record outcomes. They may be late, partial or sent twice."""
    separator = Question(separator=separator).keywords().get("separator")
    with _opened(campaign, policy) as opened:
        try:
            rows = opened.observe_table(
                file, sheet=sheet, separator=separator, decimal=decimal, encoding=encoding
            )
        except InputError as error:
            raise InputError(as_flags(str(error))) from error
    _say(
        f"Recorded {rows['new']:,} new outcomes; {rows['repeated']:,} rows were known already, and "
        f"{rows['pending']:,} lack a value. {len(opened.open_tickets):,} tickets are open."
    )
    _say_if_stopped(opened)


@live.command()
def cancel(
    tickets: Annotated[list[str], Argument(help="Numbers, or ranges such as 96-191.")],
    campaign: CampaignOption = _CAMPAIGN,
    policy: OwnPolicy = None,
) -> None:
    """Close tickets that will have no outcome. A range takes those in it that are open."""
    with _opened(campaign, policy) as opened, opened.all_or_nothing():
        before = [ticket.number for ticket in opened.open_tickets]
        chosen: set[int] = set()
        for item in (item for text in tickets for item in split_items(text)):
            if not (match := re.fullmatch(r"(\d{1,12})(?:-(\d{1,12}))?", item)):
                raise InputError(f"expected a ticket's number or a range, got {item!r}")
            first, last = int(match[1]), int(match[2] or match[1])
            if first > last or last >= opened.rounds:
                raise InputError(f"{item} is not among the {opened.rounds:,} tickets, from 0")
            chosen |= {x for x in before if first <= x <= last} if match[2] else {first}
        for number in sorted(chosen):
            if not opened.is_cancelled(number):
                opened.cancel(number)
    left = len(opened.open_tickets)
    _say(f"Cancelled {len(before) - left:,} tickets. {left:,} are open.")


@live.command()
def retire(
    actions: Annotated[list[str], Argument(help="The actions' labels.")],
    campaign: CampaignOption = _CAMPAIGN,
    policy: OwnPolicy = None,
) -> None:
    """Never select or recommend these actions again."""
    with _opened(campaign, policy) as opened, opened.all_or_nothing():
        for action in actions:
            opened.retire(action)
    _say(f"Retired: {_listed(opened.retired)}.")


@live.command()
def report(
    control: Annotated[str | None, Option(help="The action to compare the others with.")] = None,
    out: Annotated[
        Path | None, Option(help="A folder for results.csv, and history.csv with every ticket.")
    ] = None,
    campaign: CampaignOption = _CAMPAIGN,
    policy: OwnPolicy = None,
) -> None:
    """Show the results, whether there is a clear winner, and the recommended action."""
    from .._live.campaign import Campaign
    from .._logs import LogWarning

    loaded = Campaign.load(campaign, policy=policy)
    loaded.require_no_covariate()
    with warnings.catch_warnings(action="ignore", category=LogWarning):
        table, history = loaded.summary(control), loaded.history()
    warm = f", beside {loaded.warm_observations:,} from warm starts" if loaded.is_warm else ""
    _say(
        f"{loaded.rounds:,} decisions made and {loaded.remaining:,} left; "
        f"{len(loaded.open_tickets):,} are open. {loaded.outcomes:,} outcomes{warm}.\n"
    )
    shown = table.sort_values(
        ["chance_of_best", "mean"], ascending=[False, loaded.lower_is_better], kind="stable"
    ).round({"chance_of_best": 3})
    shown["action"] = [f"{x} (retired)" if x in loaded.retired else x for x in shown.action]
    print_table(list(shown), shown.itertuples(index=False))
    direction = " Lower is better." if loaded.lower_is_better else ""
    _say(f"\nThe intervals are 95% ones, and hold however often they are read.{direction}")
    for note in loaded.notes:
        _say(f"Note: {note}")
    if len(contenders := loaded.contenders()) > 1:
        _say(f"No clear winner. {len(contenders):,} actions may be best: {_listed(contenders)}.")
    else:
        _say(f"Clear winner: {contenders[0]}.")
    if loaded.stopped:
        _say(f"The policy has stopped by its own rule, after {loaded.rounds:,} decisions.")
    if (recommended := loaded.recommend()) is None:
        _say("There is no outcome to recommend an action by.")
    else:
        count = table["count"][loaded.actions.index(recommended)]
        _say(f"The policy recommends {recommended}, which has {count:,} observations on record.")
    if out is not None:
        paths = writable_files(out, "results.csv", "history.csv")
        refuse_to_overwrite(paths, str(campaign))
        write_csv(table, paths[0])
        write_csv(history, paths[1])
        _say(f"Wrote {paths[0]} and {paths[1]}")


def _say_if_stopped(opened: "Campaign") -> None:
    if opened.stopped:
        _say("The policy has stopped. `jaxcb live report` gives its recommendation.")


def _opened(path: Path, policy: str | None) -> contextlib.AbstractContextManager["Campaign"]:
    from .._live.campaign import Campaign

    return Campaign.open(path, policy=policy)


def _batch_path(campaign: Path, number: int, out: Path | None) -> Path:
    out = out or campaign.with_name(f"{campaign.stem}-batch-{number}.csv")
    refuse_to_overwrite([out], str(campaign))
    return writable_files(out.parent, out.name)[0]


def _write_batch(opened: "Campaign", number: int, path: Path) -> None:
    count = opened.write_batch(number, path)
    _say(
        f"Wrote {path}: batch {number}, with {count:,} tickets. Fill in "
        f"{' and '.join(opened.measured_columns)}, and pass it to `jaxcb live observe`."
    )


def _listed(labels: Sequence[str]) -> str:
    more = len(labels) - _MOST_LISTED
    return ", ".join(labels[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))
