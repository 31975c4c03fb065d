"""Environments by name: `parallel:causes=50`, or a user's `module:Class` or `module:function`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import checks, names
from .._core.contracts import Environment
from .._core.errors import InputError
from ._casino import casino
from ._hidden_action import hidden_action
from ._networks import asia, lee_bareinboim, lu_email, lu_linear
from ._paper import paper_benign, paper_worst_case
from ._parallel import parallel, parallel_confounded
from ._random import random_benign, random_non_benign
from ._random_graph import random_graph
from ._random_linear_sem import random_linear_sem

MAKERS: dict[str, Callable[..., Environment]] = {
    "paper-benign": paper_benign,
    "paper-worst-case": paper_worst_case,
    "random-benign": random_benign,
    "random-non-benign": random_non_benign,
    "random-graph": random_graph,
    "random-linear-sem": random_linear_sem,
    "hidden-action": hidden_action,
    "asia": asia,
    "lu-email": lu_email,
    "lu-linear": lu_linear,
    "lee-bareinboim": lee_bareinboim,
    "parallel": parallel,
    "parallel-confounded": parallel_confounded,
    "casino": casino,
}


def make_environment(name: str, /, **options: Any) -> Any:
    """The environment with this name. `jaxcb list` shows the built-in ones, with their options.

    Args:
        name: A built-in name, or your own `module:Class` or `module:function`, which is imported.
            Options may follow it, as in `paper-worst-case:actions=10`.
        **options: Further options.

    Returns:
        An `Environment`. A built-in one is a `TabularEnvironment` if its contexts can be listed
        and it shows no covariate.

    Example:
        ```python
        one = jaxcb.make_environment("paper-worst-case", actions=10)
        batch = jaxcb.make_environment("random-benign:contexts=3", instances=100)
        print(one.action_means(), batch.marginals.shape)
        ```
    """
    name, in_text = names.parse(name)
    maker = maker_of(name)
    if name not in MAKERS:
        in_text, options = (_with_arrays(maker, each) for each in (in_text, options))
    env = names.build(name, maker, in_text, options)
    if not isinstance(env, Environment):
        raise InputError(f"{name} must give a jaxcb.Environment, got {env!r:.80}")
    return env


def maker_of(name: str) -> Callable[..., Any]:
    """The function or class that a name, without its options, stands for."""
    wanted = "function or jaxcb.Environment subclass"
    return names.resolve(name, "environment", MAKERS, wanted, _is_maker)


def options_of(name: str) -> dict[str, inspect.Parameter]:
    """The options that a named environment takes."""
    return names.options_taken(maker_of(name))


def _is_maker(value: object) -> bool:
    if isinstance(value, type):
        return issubclass(value, Environment)
    return isinstance(value, functools.partial) or (
        callable(value) and hasattr(value, "__qualname__")
    )


def _with_arrays(maker: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Text and specs have only lists, which a traced action cannot index nor JAX compile in."""
    parameters = names.options_taken(maker)
    converted: dict[str, Any] = {}
    for key, value in options.items():
        if not isinstance(value, list) or key not in parameters:
            continue
        annotation = str(parameters[key].annotation).lower()
        if "tuple" in annotation or key in getattr(maker, "_static_fields", ()):
            converted[key] = tuple(value)
        elif "array" in annotation or key in getattr(maker, "_traced_fields", ()):
            checks.real_array(key, value, finite=False)
            converted[key] = np.array(value)
    return options | converted
