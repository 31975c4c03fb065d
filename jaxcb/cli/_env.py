"""`jaxcb env`"""

from pathlib import Path
from typing import Annotated

import typer

from .._core.files import writable_files
from ._arguments import refuse_to_overwrite
from ._sources import Question, Source, as_flags, resolve, with_question
from ._terminal import print_table, printable

_MOST_ACTIONS_SHOWN = 30


@with_question
def env(
    source: Source,
    question: Question,
    seed: Annotated[int, typer.Option(help="The seed of the held-out split.")] = 0,
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("env.json"),
) -> None:
    """Turn a Bayesian network or an experiment's log into an environment file."""
    from .._logs import results, reversals_of
    from ..diagnosis._subject import subject_of
    from ..environments._files import save_environment

    refuse_to_overwrite([out], source)
    keywords = question.keywords()
    subject = subject_of(resolve(source, keywords, None), keywords, seed, "jaxcb env")
    environment = subject.environment
    save_environment(environment, *writable_files(out.parent, out.name))

    actions, contexts = environment.marginals.shape
    labels = environment.action_labels or map(str, range(actions))
    rows = list(zip(labels, environment.action_means().tolist(), strict=True))
    print_table(["action", "mean reward"], rows[:_MOST_ACTIONS_SHOWN])
    if actions > _MOST_ACTIONS_SHOWN:
        print(f"and {actions - _MOST_ACTIONS_SHOWN:,} more")
    if (log := subject.log) is not None:
        print(f"From {log.observations:,} observations of actions taken as randomised.")
        for note in log.notes:
            print(f"Note: {printable(as_flags(note))}")
        best = int(environment.action_means().argmax())
        for reversal in reversals_of(log, results(log), best):
            print(printable(str(reversal)))
    print(f"Wrote {out}: {actions:,} actions by {contexts:,} contexts")
