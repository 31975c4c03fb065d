"""A sweep that is given as arguments, and kept in memory."""

import collections
import io
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.contracts import Environment, Policy
from .._core.curves import CurvePoints
from .._core.errors import InputError
from .._core.memory import require_memory
from .._core.run_spec import Ties
from .._core.stacks import Members
from ..policies._naming import is_file_name, short_name, without_module
from ._entries import without_addresses
from ._manifest import Manifest, make_manifest
from ._pieces import Contents, Store
from ._results import Results
from ._run import checked_sweep
from ._schedule import Schedule
from ._spec import Arguments

_Policy = Policy | str | os.PathLike[str]
_Environment = Environment | str | os.PathLike[str]


def compare(
    policies: _Policy | Sequence[_Policy] | Mapping[str, _Policy],
    environments: _Environment | Sequence[_Environment] | Mapping[str, _Environment],
    *,
    horizon: int | Sequence[int],
    runs: int = 100,
    seed: int = 0,
    ties: Ties | Sequence[Ties] | None = None,
    shuffle_actions: bool | Sequence[bool] | None = None,
    batch_size: int | Sequence[int] | None = None,
    marginal_error: float | Sequence[float] | None = None,
    optimum: float | None = None,
    curve_points: CurvePoints = 50,
    backend: str = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Play every policy on every environment at every horizon, all on the same draws.

    The policies compile side by side, and each cell's runs are those of `simulate`. Nothing is
    written, so give work that must survive an interruption to `sweeps.run`.

    Args:
        policies: Policies or their names, in a list or by label. A stack stands for its members.
        environments: Likewise, environments, their names or their files. A batch is pooled.
        horizon: One, or a list. Each is played afresh.
        runs: For each policy, horizon and instance.
        seed: A whole number.
        ties: As in `simulate`. Here and in the next three, a list is one more axis.
        shuffle_actions: As in `simulate`.
        batch_size: As in `simulate`.
        marginal_error: Tell the learner marginals this far off, in L1.
        optimum: As in `simulate`.
        curve_points: As in `simulate`. Each horizon takes the listed rounds that it reaches.
        backend: As in `simulate`.
        progress: Called now and then with the rounds done and the total.

    Example:
        ```python
        results = jaxcb.compare(["ucb", "c-ucb"], ["asia", "paper-worst-case"], horizon=500)
        print(results.summary())
        print(results.paired_difference("c-ucb", "ucb"))
        print(results.to_latex())
        ```
    """
    settings = {"ties": ties, "shuffle_actions": shuffle_actions, "batch_size": batch_size}
    settings |= {"marginal_error": marginal_error, "optimum": optimum}  # type: ignore[dict-item]
    spec = {key: value for key, value in settings.items() if value is not None} | {
        "policies": list(_policy_tables(policies)),
        "environments": list(_environment_tables(environments)),
        "horizons": horizon,
        "runs": runs,
        "seed": seed,
        "curve_points": curve_points,
        "backend": backend,
    }
    with checked_sweep(Arguments(spec), None, None, None, None, None) as sweep:
        batches = sweep.left(None)
        require_memory(
            sweep.memory_bytes + sweep.disk_bytes(batches),
            "the comparison",
            "ask for fewer runs or curve_points, or keep the runs on disk with jaxcb.sweeps.run",
        )
        memory = _Memory(make_manifest(sweep.grid, sweep.batcher.action_labels, sweep.machine, []))
        schedule = Schedule(sweep.grid, sweep.batcher, sweep.sizes, batches, [])
        sweep.play(schedule, memory, None, progress)
    return Results(None, memory.manifest, memory.store, partial=False)


def _labelled(name: str, given: Any) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        pairs: list[tuple[str | None, Any]] = [
            (key if isinstance(key, str) else str(key), each) for key, each in given.items()
        ]
    else:
        is_one = isinstance(given, str | os.PathLike | Policy | Environment | type)
        pairs = [(None, each) for each in ([given] if is_one else given)]
    if not pairs:
        raise InputError(f"compare needs one or more {name}, and got none")
    for _, each in pairs:
        if isinstance(each, type):
            raise InputError(f"{name} holds the class {each.__name__}: give {each.__name__}()")
    return pairs


def _policy_tables(policies: Any) -> Iterator[dict[str, Any]]:
    """A class of the user's goes by its own name, unless another module has one too."""
    pairs = _labelled("policies", policies)
    kinds = {type(policy) for _, policy in pairs if isinstance(policy, Policy)}
    are_distinct = len({kind.__name__ for kind in kinds}) == len(kinds)

    def name_of(policy: Policy) -> str:
        name = without_addresses(short_name(policy))
        return without_module(name) if are_distinct else name

    for label, policy in pairs:
        if not isinstance(policy, Policy):
            yield {"name": policy, "label": label}
        elif not (members := Members.of_policy(policy)).shape:
            yield {"name": policy, "label": name_of(policy) if label is None else label}
        else:
            for member in map(members.member, range(math.prod(members.shape))):
                name = name_of(member)
                yield {"name": member, "label": name if label is None else f"{label}: {name}"}


def _environment_tables(environments: Any) -> Iterator[dict[str, Any]]:
    pairs = _labelled("environments", environments)
    kinds = collections.Counter(type(env) for _, env in pairs)
    for number, (label, env) in enumerate(pairs, 1):
        if label is None and isinstance(env, Environment) and kinds[type(env)] > 1:
            label = f"{type(env).__name__} {number}"
        is_file = isinstance(env, os.PathLike) or (is_file_name(env) and "=" not in env)
        yield {"file" if is_file else "name": env, "label": label}


class _Piece(NamedTuple):
    """Stands in for a piece's path."""

    name: str
    content: bytes

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)


class _Memory:
    """Takes the pieces that a folder would. Nothing outlives it, so it needs no checkpoints."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.store = manifest, Store(None)

    def save_piece(self, contents: Contents, content: bytes) -> None:
        self.store.add(_Piece(contents.name, content), contents)  # type: ignore[arg-type]

    def save_checkpoint(self, contents: Contents, width: int, wave: int, content: bytes) -> None:
        pass

    def checkpoints(self, contents: Contents) -> dict[int, bytes]:
        return {}

    def note_machine(self, machine: dict[str, Any]) -> None:
        if machine not in self.manifest["played_on"]:
            self.manifest["played_on"].append(machine)
