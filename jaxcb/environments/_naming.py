"""Environments by name."""

import inspect
from collections.abc import Callable
from typing import Any

from .._core import names
from .._core.errors import unknown_name
from ._hidden_action import hidden_action
from ._networks import asia, lee_bareinboim, lu_email, lu_linear
from ._paper import paper_benign, paper_worst_case
from ._parallel import parallel
from ._random import random_benign, random_non_benign
from ._tabular import TabularEnvironment

MAKERS: dict[str, Callable[..., TabularEnvironment]] = {
    "paper-benign": paper_benign,
    "paper-worst-case": paper_worst_case,
    "random-benign": random_benign,
    "random-non-benign": random_non_benign,
    "hidden-action": hidden_action,
    "asia": asia,
    "lu-email": lu_email,
    "lu-linear": lu_linear,
    "lee-bareinboim": lee_bareinboim,
    "parallel": parallel,
}


def make_environment(name: str, /, **options: Any) -> TabularEnvironment:
    """The built-in environment with this name. `jaxcb list` shows them, with their options.

    Args:
        name: A name. Options may follow it, as in `paper-worst-case:actions=10`.
        **options: Further options.
    """
    name, in_text = names.parse(name)
    if name not in MAKERS:
        raise unknown_name("environment", name, MAKERS)
    return names.build(name, MAKERS[name], in_text, options)


def options_of(name: str) -> list[str]:
    """The options that a built-in environment takes."""
    if name not in MAKERS:
        raise unknown_name("environment", name, MAKERS)
    return list(inspect.signature(MAKERS[name]).parameters)
