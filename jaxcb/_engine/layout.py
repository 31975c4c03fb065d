"""How a request's runs are cut into blocks for the devices at hand."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# The cost of one run's round at each width, relative to the widest. Few widths mean few compiles.
_CPU_COSTS = {64: 1.0, 8: 1.6, 1: 4.0}
_WIDEST_ON_GPU = 2**16
_BYTES_PER_CPU_BLOCK = 2**27
# A call costs about a millisecond, so small blocks share one.
_MOST_SLOTS = 8
_BYTES_PER_CPU_WAVE = 2**23
_SHARE_OF_GPU_MEMORY = 1 / 8
# Lanes that share a policy and an instance read one copy of the tables, which is worth padding for.
_MOST_PADDING = 1.15


class Lanes(NamedTuple):
    """Each is `[slots, width]`."""

    groups: np.ndarray
    runs: np.ndarray
    is_real: np.ndarray


def cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclasses.dataclass(frozen=True)
class Layout:
    """Runs in the order (policy, instance, run), cut into blocks, and blocks dealt into waves.

    A wave is what one compiled call plays: on each device, its slots one after another.

    Attributes:
        groups: The number of pairs of a policy and an instance.
        runs: The runs of each pair.
        width: The lanes of a block.
        stride: The lanes set aside for each pair: more than `runs` if blocks are not to mix pairs.
        slots: The places for blocks in a wave, over all devices. Some may stay empty.
        full_waves: How many waves come first with every slot filled.
        tail: For each later wave, the slots that it fills on each device.
    """

    groups: int
    runs: int
    width: int
    stride: int
    slots: int
    devices: int
    full_waves: int
    tail: tuple[int, ...]

    @classmethod
    def of(
        cls, groups: int, runs: int, width: int, bytes_per_run: int, devices: Sequence[Any]
    ) -> "Layout":
        padded = math.ceil(runs / width) * width
        stride = padded if groups == 1 or padded <= _MOST_PADDING * runs else runs
        blocks = math.ceil(groups * stride / width)
        depth = 1
        if devices[0].platform == "cpu" and width >= max(_CPU_COSTS):
            depth = min(_MOST_SLOTS, max(1, _BYTES_PER_CPU_WAVE // (width * bytes_per_run)))
        turns, threads = math.ceil(blocks / len(devices)), workers(devices)
        full_waves = max(0, turns - 2 * threads * depth) // depth
        tail = _even_shares(turns - full_waves * depth, depth, threads)
        return cls(
            groups, runs, width, stride, depth * len(devices), len(devices), full_waves, tail
        )

    @property
    def waves(self) -> int:
        return self.full_waves + len(self.tail)

    @property
    def mixes_groups(self) -> bool:
        return self.stride % self.width != 0

    def lanes(self, wave: int) -> Lanes:
        """The run in each lane of a wave. Padding repeats a real run."""
        depth, late = self.slots // self.devices, wave - self.full_waves
        first = min(wave, self.full_waves) * depth + sum(self.tail[: max(late, 0)])
        device, turn = np.divmod(np.arange(self.slots)[:, None], depth)
        blocks = (first + turn) * self.devices + device
        groups, runs = np.divmod(blocks * self.width + np.arange(self.width), self.stride)
        is_filled = turn < (depth if late < 0 else self.tail[late])
        is_real = is_filled & (groups < self.groups) & (runs < self.runs)
        return Lanes(np.minimum(groups, self.groups - 1), np.minimum(runs, self.runs - 1), is_real)


def _even_shares(turns: int, depth: int, threads: int) -> tuple[int, ...]:
    """The last waves: as many for each thread, so that they finish together."""
    count = min(turns, math.ceil(turns / (depth * threads)) * threads)
    return tuple((turns + wave) // count for wave in reversed(range(count)))


def workers(devices: Sequence[Any]) -> int:
    """How many host threads to keep busy. One call already spans every device."""
    return max(1, cores() // len(devices)) if devices[0].platform == "cpu" else 1


def choose_width(total: int, bytes_per_run: int, devices: Sequence[Any]) -> int:
    """The width that finishes `total` runs soonest within the memory that a block may take."""
    if devices[0].platform != "cpu":
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        fits = max(1, int(memory * _SHARE_OF_GPU_MEMORY) // bytes_per_run)
        wanted = 1 << (math.ceil(total / len(devices)) - 1).bit_length()
        return min(wanted, _WIDEST_ON_GPU, 1 << (fits.bit_length() - 1))
    at_once = workers(devices) * len(devices)
    return min(
        (each for each in _CPU_COSTS if each == 1 or each * bytes_per_run <= _BYTES_PER_CPU_BLOCK),
        key=lambda width: math.ceil(total / (width * at_once)) * width * _CPU_COSTS[width],
    )
