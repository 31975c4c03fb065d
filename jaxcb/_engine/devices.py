"""The compiled steps of a simulation, for one wave of blocks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from . import block
from .block import Readings
from .run import Problem, Report, Setup, State
from .streams import Draws

_AXIS = "blocks"
# A GPU reports to the host each time that a loop is tested.
GPU_UNROLL = 4
# The default, 3, compiles for up to five times as long, and its code is no faster.
_CPU_OPTIONS = {"xla_backend_optimization_level": 2}


class Steps(NamedTuple):
    """Arguments and results have a leading axis of slots, which is split over the devices."""

    start: Callable[[Problem], tuple[Setup, State]]
    advance: Callable[[Setup, State, Any, Any], tuple[State, Readings, Report]]


@functools.cache
def steps_for(devices: tuple[Any, ...], shuffles: bool, keeps_last: bool) -> Steps:
    is_cpu = devices[0].platform == "cpu"
    unroll = 1 if is_cpu or keeps_last else GPU_UNROLL

    # For what runs once, vmap compiles in half the time of a loop over the slots.
    @functools.partial(compiled_for, devices)
    @jax.vmap
    def start_from(problem: Problem, draws: Draws) -> tuple[Setup, State]:
        setup = block.set_up_from(problem, draws)
        return setup, block.start(setup, keeps_last)

    def start(problem: Problem) -> tuple[Setup, State]:
        draw = _draw_for(devices, problem.gaps.shape[1] if shuffles else None)
        return start_from(problem, draw(problem.seed, problem.instance, problem.run))

    def advance(*arguments: Any) -> tuple[State, Readings, Report]:
        def play(slot: Any) -> tuple[State, Readings]:
            setup, state, t, stops = slot
            return block.advance(setup, state, t, stops, is_cpu, unroll)

        state, readings = jax.lax.map(play, arguments)
        return state, readings, jax.vmap(block.report)(arguments[0], state)

    return Steps(start, compiled_for(devices, advance))


@functools.cache
def _draw_for(devices: tuple[Any, ...], shuffled: int | None) -> Callable[..., Draws]:
    """Compiled apart from the policy, so that all policies share it."""
    return compiled_for(devices, jax.vmap(functools.partial(block.draw, shuffled=shuffled)))


def compiled_for(devices: tuple[Any, ...], function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with the leading axis of its arguments and results shared among the devices."""
    options = _CPU_OPTIONS if devices[0].platform == "cpu" else None
    jit = functools.partial(jax.jit, compiler_options=options)
    if len(devices) == 1:
        return jit(function, in_shardings=jax.sharding.make_single_device_sharding(devices[0]))
    mesh, split = Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS)
    sharded = jax.shard_map(function, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    return jit(sharded, in_shardings=jax.sharding.NamedSharding(mesh, split))
