"""Saving a policy, and loading it."""

from .._core.contracts import Policy
from .._core.errors import InputError
from .._core.files import PathLike
from .._core.pytree import is_traced, stacked_ranks
from ._encoding import read_policy, write_policy
from ._naming import as_policy


def save_policy(policy: Policy | str, path: PathLike) -> None:
    """Write a policy's class and its exact fields as JSON, whole or not at all.

    The path then serves as a name, in `simulate`, `jaxcb run`, a sweep, the search and
    `LivePolicy`: see `load_policy`.

    Example:
        ```python
        jaxcb.save_policy(jaxcb.policies.UCB(delta=0.1), "policy.json")
        print(jaxcb.load_policy("policy.json"))
        ```
    """
    policy = as_policy(policy)
    if is_traced(policy) or stacked_ranks(policy) is not None:
        raise InputError("save_policy takes one policy with plain numbers: not traced, or a stack")
    write_policy(policy, path)


def load_policy(path: PathLike, *, like: Policy | type[Policy] | None = None) -> Policy:
    """Read a policy that `save_policy` wrote.

    A file is never trusted to name code to import. A class of your own must be imported already,
    or be given: as `like`, or in a name as `module:Class:file=policy.json`.

    Args:
        path: The file.
        like: The class, or a policy of it. A field that holds functions, such as an Equinox
            module, takes its form from that policy, or else from the field's default. The
            functions must be those that were saved, in their code and in the values that it reads.
    """
    return read_policy(path, like)
