"""What stands for the marginals where contexts are too many to list."""

from typing import Any

import numpy as np
from jax import Array

from .errors import InputError
from .pytree import PyTree


def has_table(env: Any) -> bool:
    """Whether an environment has marginals. A property that fails is left to say so itself."""
    is_declared = "marginals" in getattr(env, "__dict__", ()) or hasattr(type(env), "marginals")
    return (env.marginals if is_declared else getattr(env, "marginals", None)) is not None


def table_needed(asker: str, environment: str) -> InputError:
    return InputError(
        f"{asker} needs a table of marginals, P(context | action), and {environment} has none: "
        "its contexts are not listed"
    )


def require_table(asker: str, env: Any) -> None:
    """Refuse an environment that has no marginals. Anything else is for the caller to check."""
    if hasattr(env, "action_means") and not has_table(env):
        raise table_needed(asker, type(env).__name__)


class NoTable(PyTree):
    """What a task holds in place of marginals, where it has none.

    Attributes:
        rows: `[..., A]` zeros, which carry the instances' axes through JAX's transformations.
        environment: Whose contexts are not listed, for the message.
        asker: Who is told so.
    """

    rows: Array | np.ndarray
    environment: str
    asker: str = "this"
