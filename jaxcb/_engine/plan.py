"""A checked request to simulate: its shapes, its blocks, and the memory that it needs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .._backends.base import Backend
from .._backends.choice import candidates
from .._core import checks
from .._core.contracts import Environment, Policy
from .._core.curves import CurvePoints, checked_points, count_rounds, curve_rounds
from .._core.errors import GuaranteeWarning, InputError, warn_caller
from .._core.memory import require_memory
from .._core.pytree import is_key, is_traced, lists_as_arrays, numbers_of
from .._core.run_spec import RunSpec
from .._core.stacks import Members, stack
from ..policies._naming import as_policy, class_name, short_name
from .layout import Lanes, Layout
from .problem import checked_problem
from .result import has_tied_best
from .run import Problem
from .traced import TracedRun, trace_run

_MOST_RUNS = 10**9
_BYTES_PER_CHECKPOINT = 24
# What is on a device is there before a call, after it, and in temporaries.
_COPIES = 3


@dataclasses.dataclass(frozen=True)
class Plan:
    """Everything about a simulation that is known before it compiles.

    Attributes:
        policy: As the caller gave it, for its name.
        instances: The environment, the task, the gaps, the optimum and the number of each instance.
        backends: Those to try in turn. They share the first one's layout.
        block_bytes: The memory that the blocks of one wave take.
        checkpoints: The rounds at which the regret is read. The last is the horizon.
        own_checkpoints: `[instances, points]`, if the instances end at different horizons.
    """

    policy: Policy
    problem: Problem
    policies: Members
    instances: Members
    run_numbers: np.ndarray
    checkpoints: np.ndarray
    keeps_trajectories: bool
    layout: Layout
    traced: TracedRun
    backends: tuple[Backend, ...]
    result_bytes: int
    block_bytes: int
    action_labels: tuple[str, ...] | None
    edges: tuple[tuple[str, str], ...] | None
    own_checkpoints: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.policies.shape, *self.instances.shape, len(self.run_numbers))

    @property
    def horizon(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def backend(self) -> Backend:
        return self.backends[0]

    def named_run(self, row: int) -> tuple[str, int]:
        """The policy's name and the run's number, for a row of the results."""
        group, run = divmod(row, len(self.run_numbers))
        policy = Members.of_policy(self.policy).member(group // math.prod(self.instances.shape))
        return short_name(policy), int(self.run_numbers[run])

    @staticmethod
    def joined(plans: Sequence["Plan"], block_size: int | None = None) -> "Plan":
        """One plan with the instances of several on one axis, each played to its own horizon.

        A card plays them all in the time of the longest. They must have the same policies, runs
        and traced program, and as many checkpoints.
        """
        longest = max(plans, key=lambda plan: plan.horizon)
        if len(plans) == 1:
            return longest
        instances = _joined([plan.instances for plan in plans])
        groups, runs = math.prod(longest.policies.shape + instances.shape), len(longest.run_numbers)
        per_lane = longest.block_bytes // (longest.layout.slots * longest.layout.width)
        width = block_size or longest.backend.width(groups * runs, _COPIES * per_lane)
        layout = Layout.of(groups, runs, width, per_lane, longest.backend)
        _, _, gaps, optimum, _ = instances.map(
            lambda leaf: leaf, lambda leaf: _broadcast(leaf, instances.shape)
        )
        counts = [math.prod(plan.instances.shape) for plan in plans]
        return dataclasses.replace(
            longest,
            problem=longest.problem._replace(gaps=gaps, optimum=optimum),
            instances=instances,
            layout=layout,
            result_bytes=sum(plan.result_bytes for plan in plans),
            block_bytes=layout.slots * width * per_lane,
            own_checkpoints=np.repeat([plan.checkpoints for plan in plans], counts, axis=0),
        )

    def problem_in(self, lanes: Lanes) -> Problem:
        """The problem of each lane, with the slots on the first axis and the lanes on the last."""
        groups = lanes.groups
        policies, instances = np.divmod(groups, math.prod(self.instances.shape))
        env, task, gaps, optimum, instance = self._in_lanes(self.instances, instances)
        seed, batch_size = jax.tree.map(
            lambda leaf: _in_every_slot(leaf, len(groups)),
            (self.problem.seed, self.problem.batch_size),
        )
        policy, run = self._in_lanes(self.policies, policies), self.run_numbers[lanes.runs]
        given = policy, env, task, gaps, seed, instance, run, batch_size, optimum
        return Problem(*given, self.problem.ordering)

    def _in_lanes(self, members: Members, numbers: np.ndarray) -> Any:
        place = np.unravel_index(numbers, members.shape) if members.shape else ()

        def spread(leaf: Any) -> Any:
            # A copy of the tables for each of a million lanes is for the card to make.
            if self.backend.tuning.keeps_arrays and self.layout.mixes_groups:
                leaf = jax.numpy.asarray(leaf)
            return leaf[place].transpose(0, *range(2, leaf.ndim - len(place) + 2), 1)

        with jax.default_device(self.backend.devices[0]):
            return members.map(spread, lambda leaf: _in_every_slot(leaf, len(numbers)))


def _joined(batches: list[Members]) -> Members:
    """All their members on one axis. A leaf that all share stays shared, for a kernel's sake."""

    def rows(batch: Members, number: int) -> Any:
        leaf = batch.leaves[number]
        leaf = leaf if batch.stacked[number] else _broadcast(leaf, batch.shape)
        return leaf.reshape(math.prod(batch.shape), *leaf.shape[len(batch.shape) :])

    leaves, stacked = [], []
    for number, first in enumerate(batches[0].leaves):
        numeric: Any = jax.numpy if is_key(first) else np
        leaf = numeric.concatenate([rows(batch, number) for batch in batches])
        differs = bool((numbers_of(leaf) != numbers_of(leaf[:1])).any())
        leaves.append(leaf if differs else leaf[0, ...])
        stacked.append(differs)
    count = sum(math.prod(batch.shape) for batch in batches)
    return Members((count,), batches[0].structure, leaves, stacked)


def _broadcast(leaf: Any, axes: tuple[int, ...]) -> Any:
    return (jax.numpy if is_key(leaf) else np).broadcast_to(leaf, axes + leaf.shape)


def _in_every_slot(leaf: Any, slots: int) -> Any:
    numeric: Any = jax.numpy if isinstance(leaf, jax.Array) else np
    return numeric.repeat(leaf[None, ..., None], slots, axis=0)


def make_plan(
    policy: Policy | str | Sequence[Policy | str],
    env: Environment,
    spec: RunSpec,
    *,
    runs: Any,
    seed: Any = 0,
    instances: Any = None,
    curve_points: CurvePoints = 100,
    trajectories: bool = False,
    block_size: int | None = None,
    devices: Sequence[Any] | None = None,
    backend: str = "auto",
) -> Plan:
    """Check the arguments of `simulate`. Nothing is compiled."""
    if isinstance(policy, list | tuple):
        members = [as_policy(each) for each in policy]
        try:
            policy = stack(members)
        except InputError as error:
            raise InputError(f"{error}. jaxcb.compare takes a list of any policies") from None
    policy = as_policy(policy)
    if is_traced(policy, env, spec, runs, seed):
        raise InputError(
            "simulate cannot be traced by jit, vmap or grad: use jaxcb.rollout inside jit and "
            "vmap, and jaxcb.expected_regret or jaxcb.adversary.smoothed_regret for gradients"
        )
    if len(listed := checks.shape_of(runs)) > 1:
        raise InputError(f"runs must be a count or a list of numbers, got shape {listed}")
    count = checks.whole_number("runs", listed[0] if listed else runs, most=_MOST_RUNS)
    problem = jax.device_get(checked_problem(policy, env, spec, seed))
    horizon, shape = int(problem.task.horizon), problem.gaps.shape[:-1]
    policies = Members.of_policy(problem.policy)
    numbers = checks.instance_numbers(instances, shape)
    batch = Members.of_batch(
        (problem.env, problem.task, problem.gaps, problem.optimum, numbers), shape
    )
    curve = checked_points(curve_points)
    points = count_rounds(curve, horizon)
    keeps_trajectories = checks.flag("trajectories", trajectories)
    backends = candidates(backend, devices)

    *tables, top, _ = batch.member(0)
    one = Problem(policies.member(0), *tables, *problem[4:])._replace(optimum=top)
    traced = trace_run(one, keeps_trajectories)
    if policy.identifies_best and has_tied_best(problem.gaps, problem.optimum).any():
        warn_caller(
            f"two actions tie for best, so {class_name(type(policy))} can never be sure of one, "
            f"and its runs may go on to the cap of {horizon:,} rounds",
            GuaranteeWarning,
        )
    problem.policy._validate_against(problem.env, problem.task)
    shapes, first, groups = traced.shapes, backends[0], math.prod(policies.shape + shape)
    held, reported = _COPIES * _size((shapes.setup, shapes.state)), _size(shapes.report) + 16
    recorded = points * _size(shapes.readings.regret) + horizon * _size(shapes.readings.trajectory)
    if block_size is None:
        kept = _COPIES * recorded if first.tuning.keeps_arrays else 0
        width = first.width(groups * count, held + kept)
    else:
        width = checks.whole_number("block_size", block_size)
    layout = Layout.of(groups, count, width, held + keeps_trajectories * recorded, first)
    result_bytes = groups * count * (reported + recorded)
    block_bytes = layout.slots * width * (held + recorded)
    on_host = first.bytes_on_host(block_bytes, layout.slots * width * (reported + recorded))
    require_memory(
        result_bytes + on_host + points * _BYTES_PER_CHECKPOINT,
        f"{groups * count:,} runs" if groups * count > 1 else "the run",
        "ask for fewer runs or curve_points, a smaller block_size, or no trajectories",
    )
    return Plan(
        policy=lists_as_arrays(policy),
        problem=problem,
        policies=policies,
        instances=batch,
        run_numbers=_run_numbers(runs, count),
        checkpoints=curve_rounds(curve, horizon),
        keeps_trajectories=keeps_trajectories,
        layout=layout,
        traced=traced,
        backends=backends,
        result_bytes=result_bytes,
        block_bytes=block_bytes,
        action_labels=getattr(env, "action_labels", None),
        edges=getattr(getattr(env, "told_structure", None), "edges", None),
    )


def _run_numbers(runs: Any, count: int) -> np.ndarray:
    if not checks.shape_of(runs):
        return np.arange(count, dtype=np.uint32)
    numbers = checks.numbering("runs", runs)
    if not (numbers[1:] > numbers[:-1]).all() and len(np.unique(numbers)) < count:
        raise InputError("runs must not repeat a number: the repeat would be the same run again")
    return numbers


def _size(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
