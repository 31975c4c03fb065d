"""The work behind one piece, in a form that any thread or worker can play."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._core.batches import instance_shape
from .._core.contracts import Environment, Policy
from .._core.no_table import require_table
from .._core.stacks import stack, without_labels
from .._engine import Plan, Result, RunSpec, checked_problem, compiled, execute, make_plan
from .._tables import outcomes
from ..environments._random import perturb_marginals
from ._checkpoints import TurnOver, WaveCheckpoints
from ._numerics import Numerics, describe_machine
from ._pieces import DIAGNOSTIC, Contents, pack
from ._reversed import Reversed
from ._spec import at
from ._version_1 import BY_OUTCOMES


class Column(NamedTuple):
    """An environment of a piece: a function that gives its instances, and how they are played."""

    build: Callable[[], Environment]
    marginal_error: float | None
    horizon: int


class Reply(NamedTuple):
    """What came of playing a job.

    Attributes:
        piece: Its file, or None if its turn was over first.
        checkpoints: By wave, those that are still to be stored.
    """

    piece: bytes | None
    checkpoints: dict[int, bytes]
    rounds_done: int
    seconds: float
    machine: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Job:
    """Policies of one form on environments of one shape, for some instances and runs.

    Attributes:
        place: Where it is in the spec, for messages.
        spec: But for the horizon and the told marginals, which are each environment's own.
        options: The other arguments of `simulate`.
    """

    contents: Contents
    place: str
    policies: list[Policy]
    environments: list[Column]
    reverses: bool
    spec: RunSpec
    options: dict[str, Any]
    numerics: Numerics

    @property
    def width(self) -> int:
        return self.options["block_size"]

    @property
    def rounds(self) -> int:
        horizons = sum(column.horizon for column in self.environments)
        return len(self.policies) * self.contents.span.size * horizons

    def plan(self, devices: Sequence[Any] | None = None) -> Plan:
        by_horizon = itertools.groupby(self.environments, lambda column: column.horizon)
        plans = [self._plan(list(columns), devices) for _, columns in by_horizon]
        return Plan.joined(plans, self.width)

    def _plan(self, columns: list[Column], devices: Sequence[Any] | None) -> Plan:
        policy = self.policies[0] if len(self.policies) == 1 else stack(self.policies)
        instances, runs = (np.arange(each.start, each.stop) for each in self.contents.span)
        envs: list[Any] = [without_labels(column.build()) for column in columns]
        errors = [column.marginal_error for column in columns]
        env = envs[0] if len(envs) == 1 else _joined(envs)
        told = None
        if any(error is not None for error in errors):
            require_table("marginal_error", env)
            each = [self._told(*pair, instances) for pair in zip(envs, errors, strict=True)]
            told = np.reshape(each, np.shape(env.marginals))
        spec = self.spec.replace(horizon=columns[0].horizon, told_marginals=told)
        if self.reverses:
            # What a shuffle would scramble, this would too.
            checked_problem(policy, env, spec.replace(shuffle_actions=True))
        return make_plan(
            Reversed(policy) if self.reverses else policy,
            env,
            spec,
            runs=runs,
            instances=np.tile(instances, len(envs)).reshape(instance_shape(env)),
            devices=devices,
            **self.options,
        )

    def _told(self, env: Any, error: float | None, instances: np.ndarray) -> Any:
        if error is None:
            told = getattr(env, "told_marginals", None)
            return env.marginals if told is None else told
        numbers = instances.reshape(np.shape(env.marginals)[:-2])
        return perturb_marginals(env.marginals, error, seed=self.options["seed"], instances=numbers)

    def compile(self, devices: Sequence[Any]) -> None:
        with self.numerics.applied():
            compiled(self.plan(devices))

    def play(
        self,
        saved: Mapping[int, bytes],
        save: Callable[[int, bytes], None] | None = None,
        progress: Callable[[int], None] = lambda rounds: None,
        *,
        turn: float = float("inf"),
        devices: Sequence[Any] | None = None,
    ) -> Reply:
        """Go on from the `saved` checkpoints. With no `save`, new ones go into the reply."""
        began, unsaved, done = time.monotonic(), dict[int, bytes](), 0

        def count(played: int, total: int) -> None:
            nonlocal done
            # The plan counts every run as one of its longest.
            progress(done := played * self.rounds // total)

        with self.numerics.applied(), at(self.place):
            plan = self.plan(devices)
            checkpoints = WaveCheckpoints(plan, saved, save or unsaved.__setitem__, turn)
            try:
                arrays = self._arrays(execute(plan, count, checkpoints))
            except TurnOver:
                piece = None
            else:
                header = self.contents.document() | {"arrays": list(arrays), BY_OUTCOMES: True}
                piece, unsaved = pack(header, arrays), {}
        return Reply(piece, unsaved, done, time.monotonic() - began, describe_machine(plan.backend))

    def _arrays(self, result: Result) -> dict[str, np.ndarray]:
        scalars = outcomes(result) | {"recommended": result.recommended}
        for name in ("regret", "simple_regret"):
            scalars[name] = scalars[name].astype(result.curve.dtype)
        if result.optimum is not None:
            scalars["optimum"] = np.broadcast_to(result.optimum[..., None], result.regret.shape)
        for name, values in result.diagnostics.items():
            if values.shape == result.regret.shape:
                is_portable = values.dtype.kind in "biufc"
                scalars[DIAGNOSTIC + name] = values if is_portable else values.astype(np.float32)
        shape = (len(self.policies), len(self.environments), *map(len, self.contents.span))
        arrays = {name: values.reshape(shape) for name, values in scalars.items()}
        return arrays | {"curve": result.curve.reshape(*shape, -1)}


def _joined(envs: list[Any]) -> Any:
    """Tabular environments of one shape, with equal scalars, as one batch of instances."""
    is_batch = envs[0].marginals.ndim > 2

    def join(*leaves: Any) -> Any:
        if np.ndim(leaves[0]) == 0:
            return leaves[0]
        return np.concatenate(leaves) if is_batch else np.stack(leaves)

    return jax.tree.map(join, *envs)
