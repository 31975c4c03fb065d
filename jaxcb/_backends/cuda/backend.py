"""The back ends that play a generated kernel."""

import math
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array

from ..base import Arrays, Backend
from ..cpu.kernel import Target, opaque_zero
from ..cpu.staging import stage
from ..program import Loop
from .emulator import HostKernel
from .kernel import write_kernel
from .launcher import CardKernel
from .scalars import is_key


class Cuda(Backend):
    """A thread plays a run."""

    name = "cuda"
    widest = 2**20

    @property
    def is_remote(self) -> bool:
        return True

    @property
    def needs_trial(self) -> bool:
        return True

    def width(self, total: int, bytes_per_run: int) -> int:
        """Once a card is full, time grows with the lanes, so a power of two could waste half."""
        most, share = super().width(total, bytes_per_run), math.ceil(total / len(self.devices))
        if most <= self.lanes:
            return most
        even = math.ceil(share / math.ceil(share / most))
        # XLA compiles once for each width, so there are only four between two powers of two.
        step = 1 << (even.bit_length() - 3)
        return math.ceil(even / step) * step

    def apply(self, closed: Any, inputs: Sequence[Array], t: Array) -> Arrays:
        """What is done once stays in XLA, with the CPU's arithmetic."""
        return stage(Target(False, opaque_zero(t)), closed, inputs)(inputs)

    def advance(
        self, loop: Loop, fixed: Sequence[Array], state: Sequence[Array], t: Array, stops: Array
    ) -> tuple[Arrays, Arrays]:
        # Imported here, so that `scan` still plays if JAX moves it.
        from jax.experimental.buffer_callback import buffer_callback

        kernel = write_kernel(loop, fixed, state, t, stops)
        compiled, blocks, count = self.kernel_from(kernel.source), kernel.blocks, len(kernel.inputs)
        results: list[Any] = [*state, *kernel.readings]

        def launch(context: Any, outputs: list[Any], *inputs: Any) -> None:
            compiled.launch(context, blocks, [*inputs[:count], *outputs])

        outputs = buffer_callback(
            launch,
            jax.eval_shape(_as_words, results) + kernel.scratch,
            input_output_aliases={count + number: number for number in range(len(state))},
        )(*_as_words([*kernel.inputs, *state]))
        arrays = [
            jax.random.wrap_key_data(words, impl="threefry2x32") if is_key(like.dtype) else words
            for words, like in zip(outputs, results, strict=False)
        ]
        return arrays[: len(state)], arrays[len(state) :]

    def kernel_from(self, source: str) -> CardKernel | HostKernel:
        """The source, compiled and ready to launch."""
        return CardKernel(source, self.devices)


class Emulated(Cuda):
    """The same source, on the host."""

    name = "cuda-emulated"

    def kernel_from(self, source: str) -> HostKernel:
        return HostKernel(source)


def _as_words(arrays: Sequence[Array]) -> Arrays:
    return [jax.random.key_data(array) if is_key(array.dtype) else array for array in arrays]
