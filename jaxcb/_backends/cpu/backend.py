"""The back ends that keep the runs on the last axis."""

from collections.abc import Sequence
from typing import Any, ClassVar

from jax import Array

from ..base import Arrays, Backend, play_to_stops
from ..program import Loop
from .indexing import widen
from .kernel import Target, as_one_kernel, opaque_zero
from .staging import stage


class Portable(Backend):
    """In plain XLA operations, which any device and any JAX transformation can take."""

    name = "cpu"

    def apply(self, closed: Any, inputs: Sequence[Array], t: Array) -> Arrays:
        return stage(self._target(t), closed, inputs)(inputs)

    def advance(
        self, loop: Loop, fixed: Sequence[Array], state: Sequence[Array], t: Array, stops: Array
    ) -> tuple[Arrays, Arrays]:
        return _staged_loop(self._target(t), loop, fixed, state, t, stops)()

    def _target(self, t: Array) -> Target:
        return Target(False, opaque_zero(t))


class Cpu(Portable):
    """As one kernel, if XLA can make one of the round."""

    # The kernel does not use the newer emitters, which spend half of the compile time on the small
    # fusions around it. Nor can one kernel be split into the default 32 parts.
    host_options: ClassVar[dict[str, object]] = Portable.host_options | {
        "xla_cpu_use_fusion_emitters": False,
        "xla_cpu_parallel_codegen_split_count": 2,
    }

    def advance(
        self, loop: Loop, fixed: Sequence[Array], state: Sequence[Array], t: Array, stops: Array
    ) -> tuple[Arrays, Arrays]:
        target = self._target(t)._replace(fused=True)
        fused = as_one_kernel(_staged_loop(target, loop, fixed, state, t, stops))
        return fused or super().advance(loop, fixed, state, t, stops)

    def _target(self, t: Array) -> Target:
        return Target(False, opaque_zero(t), is_cpu=True)


def _staged_loop(
    target: Target,
    loop: Loop,
    fixed: Sequence[Array],
    state: Sequence[Array],
    t: Array,
    stops: Array,
) -> Any:
    """The loop, as a function of nothing. What does not change in it is computed now."""
    width = state[0].shape[-1]
    known = [*fixed, *[None] * len(state)]
    play_round = stage(target, loop.round, [*known, None])
    read = stage(target._replace(fused=False), loop.read, known)

    def play(state: Arrays, t: Array) -> Arrays:
        # Under a caller's vmap, a run that has ended is taken through the others' rounds.
        active = None if target.fused else (t < stops[-1])[None]
        return [widen(leaf, width) for leaf in play_round([*fixed, *state, t[None]], active)]

    return lambda: play_to_stops(
        play,
        lambda state: [widen(leaf, width) for leaf in read([*fixed, *state])],
        state,
        t,
        stops,
        loop.can_stop,
    )
