"""The compiled steps of a simulation, for one wave of blocks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from . import block
from .block import Readings
from .run import Problem, Report, Setup, State
from .streams import Draws

_AXIS = "blocks"
# A GPU reports to the host each time that a loop is tested.
GPU_UNROLL = 4


class Steps(NamedTuple):
    """Arguments and results have a leading axis of slots, which is split over the devices."""

    start: Callable[[Problem], tuple[Setup, State]]
    advance: Callable[[Setup, State, Any, Any], tuple[State, Readings, Report]]


@functools.cache
def steps_for(devices: tuple[Any, ...], shuffles: bool, keeps_last: bool) -> Steps:
    is_cpu = devices[0].platform == "cpu"
    unroll = 1 if is_cpu or keeps_last else GPU_UNROLL

    @functools.partial(_on_each, devices)
    def start_from(problem: Problem, draws: Draws) -> tuple[Setup, State]:
        setup = block.set_up_from(problem, draws)
        return setup, block.start(setup, keeps_last)

    def start(problem: Problem) -> tuple[Setup, State]:
        draw = _draw_for(devices, problem.gaps.shape[1] if shuffles else None)
        return start_from(problem, draw(problem.seed, problem.instance, problem.run))

    def advance(
        setup: Setup, state: State, t: Array, stops: Array
    ) -> tuple[State, Readings, Report]:
        state, readings = block.advance(setup, state, t, stops, is_cpu, unroll)
        return state, readings, block.report(setup, state)

    return Steps(start, _on_each(devices, advance))


@functools.cache
def _draw_for(devices: tuple[Any, ...], shuffled: int | None) -> Callable[..., Draws]:
    """Compiled apart from the policy, so that all policies share it."""
    return _on_each(devices, lambda seed, instance, run: block.draw(seed, instance, run, shuffled))


def _on_each(devices: tuple[Any, ...], function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` compiled to run on each entry of a leading axis that the devices share out."""

    @functools.wraps(function)
    def on_one(*arguments: Any) -> Any:
        return jax.lax.map(lambda entry: function(*entry), arguments)

    if len(devices) == 1:
        return jax.jit(on_one, in_shardings=jax.sharding.SingleDeviceSharding(devices[0]))
    mesh, split = Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS)
    sharded = jax.shard_map(on_one, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jax.jit(sharded, in_shardings=jax.sharding.NamedSharding(mesh, split))
