"""Many runs of a policy, or a stack of them, on a batch of environments."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .._core.contracts import Environment, Policy
from .._core.curves import CurvePoints, checked_points
from .._core.errors import GuaranteeWarning, warn_caller
from .._core.run_spec import RunSpec, Ties
from .._core.stacks import Members
from ..policies._naming import short_name
from .guards.inspection import fault_error
from .layout import Lanes
from .plan import Plan, make_plan
from .result import Result
from .run import NO_FAULT
from .streams import Seed
from .waves import Checkpoints, Player


def simulate(
    policy: Policy | str | Sequence[Policy | str],
    env: Environment,
    *,
    horizon: int,
    runs: int | Sequence[int] | np.ndarray = 1,
    seed: Seed = 0,
    instances: Any = None,
    ties: Ties = "random",
    shuffle_actions: bool = False,
    told_marginals: Any = None,
    batch_size: int = 1,
    curve_points: CurvePoints = 100,
    trajectories: bool = False,
    progress: Callable[[int, int], None] | None = None,
    block_size: int | None = None,
    devices: Sequence[Any] | None = None,
    backend: str = "auto",
    optimum: Any = None,
) -> Result:
    """Play many runs, on every core and local device.

    An environment's draws depend only on (seed, instance, run, round), and a policy's are a
    separate stream, so two policies with one seed are compared on the same draws.

    Args:
        policy: A policy or its name. An array in a real-valued field makes a stack of policies,
            and so does a list of policies that differ only in such fields. `compare` takes any.
        env: An environment. Leading axes of its arrays are instances.
        horizon: The rounds in a run, or their cap if the policy may stop.
        runs: A count, or the numbers of the runs to play: `[17]` replays one.
        seed: A whole number or a JAX key.
        instances: The instances' numbers, shaped like their axes. By default 0, 1, ...
        ties: With `"random"`, each run has its own fixed order of preference among actions whose
            indices tie. `"first"` gives ties to the action listed first, as the paper does.
        shuffle_actions: Show each run the actions in its own random order, for a policy that
            breaks its own ties. Results are in the original order.
        told_marginals: What the learner is told in place of the truth.
        batch_size: Feedback takes effect after every this many rounds.
        curve_points: Where to read the regret: at this many evenly spaced rounds, at a list of
            rounds, or with `"log"` at ten for each power of ten. The horizon is always read.
        trajectories: Keep every action, context and reward: 12 bytes a round, or more for a
            context with several parts.
        progress: Called now and then, from any thread, with the rounds done and the total.
        block_size: The runs that a device plays at once. It changes speed and memory only.
        devices: The JAX devices to use. By default all local ones.
        backend: What plays the runs: `"cpu"`, `"cuda"`, `"cuda-emulated"` or `"scan"`. `"auto"`
            takes the fastest that can on the devices, with a `BackendWarning` if that is not the
            first choice. One that is named and cannot is refused.
        optimum: The mean reward that regret is taken against, or one for each instance. By
            default the best action's. Give it where the best of all is not among the actions.

    Returns:
        A result whose `regret` is `[*policies, *instances, runs]`.

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        result = jaxcb.simulate("ucb", env, horizon=500, runs=64)
        print(result.mean, result.standard_error)
        ```
    """
    plan = make_plan(
        policy,
        env,
        RunSpec(horizon, ties, shuffle_actions, told_marginals, batch_size, optimum),
        runs=runs,
        seed=seed,
        instances=instances,
        curve_points=curve_points,
        trajectories=trajectories,
        block_size=block_size,
        devices=devices,
        backend=backend,
    )
    checked_points(curve_points, plan.horizon)
    return execute(plan, progress)


def execute(
    plan: Plan,
    progress: Callable[[int, int], None] | None = None,
    checkpoints: Checkpoints | None = None,
) -> Result:
    """Play a checked plan."""
    collector = _Collector(plan)
    backend = Player(plan, progress, checkpoints).play(collector.take_wave)
    return collector.result(backend.name)


def compiled(plan: Plan) -> Plan:
    """The plan, ready to be played. XLA compiles a loop on one core, so threads can do several."""
    Player(plan, None).compile()
    return plan


class _Collector:
    """Gathers the waves, from whichever thread, into arrays with one row per run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._form = jax.tree.structure((plan.traced.shapes.readings, plan.traced.shapes.report))
        self._lock = threading.Lock()
        self._rows: list[np.ndarray] = []
        policies = Members.of_policy(plan.policy)
        self._names = [short_name(policies.member(n)) for n in range(math.prod(policies.shape))]

    def take_wave(self, lanes: Lanes, leaves: list[np.ndarray]) -> None:
        plan = self._plan
        with self._lock:
            total = math.prod(plan.shape)
            self._rows = self._rows or [np.empty((total, *x.shape[2:]), x.dtype) for x in leaves]
        _, report = jax.tree.unflatten(self._form, leaves)
        for slot, (first, count) in enumerate(zip(lanes.rows, lanes.counts, strict=True)):
            for lane in np.flatnonzero(report.fault[slot, :count] != NO_FAULT)[:1]:
                fault = int(report.fault[slot, lane])
                raise fault_error(*plan.named_run(first + lane), fault, plan.horizon)
            for whole, leaf in zip(self._rows, leaves, strict=True):
                whole[first : first + count] = leaf[slot, :count]

    def result(self, backend: str) -> Result:
        plan = self._plan
        leaves = [rows.reshape(*plan.shape, *rows.shape[1:]) for rows in self._rows]
        readings, report = jax.tree.unflatten(self._form, leaves)
        *_, instance_numbers = plan.instances.map(lambda leaf: leaf, lambda leaf: leaf)
        result = Result(
            regret=readings.regret[..., -1].astype(np.float64),
            curve=readings.regret,
            rounds=plan.checkpoints,
            action_counts=report.action_counts,
            recommended=report.recommended,
            diagnostics=report.diagnostics,
            trajectories=readings.trajectory,
            gaps=np.asarray(plan.problem.gaps),
            policies=np.array(self._names, object).reshape(plan.policies.shape),
            instances=instance_numbers.astype(np.int64),
            runs=plan.run_numbers.astype(np.int64),
            seed=int(plan.problem.seed[0]) << 32 | int(plan.problem.seed[1]),
            action_labels=plan.action_labels,
            edges=plan.edges,
            backend=backend,
            optimum=None if plan.problem.optimum is None else np.asarray(plan.problem.optimum),
            final_gaps=report.simple_regret,
            stopped_at=report.stopped_at,
        )
        return result if result.stopped_at is None else self._charged(result)

    def _charged(self, result: Result) -> Result:
        """A stopped run goes by its recommendation, so that stopping at once cannot win."""
        plan = self._plan
        rounds = plan.checkpoints if plan.own_checkpoints is None else plan.own_checkpoints[:, None]
        later = np.maximum(rounds - result.stopping_time[..., None], 0)
        result.curve[...] += later * (result.stopped * result.simple_regret)[..., None]
        result.regret[...] = result.curve[..., -1]
        if result.capped_by_tie.any() and not plan.policy.identifies_best:
            warn_caller(result.notes[-1], GuaranteeWarning)
        return result
