"""Saving the state of runs that take long, so that a very long cell is not started again."""

import io
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from .._core.pytree import is_key, numbers_of
from .._engine import Plan
from .._engine.waves import Snapshot
from ._numerics import arithmetic, describe_machine
from ._pieces import DAMAGE, header_of, open_archive, pack

_SECONDS_BETWEEN_SAVES = 2.0
# A slow disk is given this many times as long between saves as a save takes.
_PATIENCE = 50


class TurnOver(Exception):
    """A wave has played for its turn, and has been saved."""


class WaveCheckpoints:
    """The checkpoints of one plan, as bytes by wave.

    Args:
        turn: Stop, with `TurnOver`, once a wave has played for this many seconds. A worker that
            shares no disk can hand its state over only by returning.
    """

    def __init__(
        self,
        plan: Plan,
        saved: Mapping[int, bytes],
        save: Callable[[int, bytes], None],
        turn: float = float("inf"),
    ) -> None:
        self._saved, self._save, self._turn = saved, save, turn
        machine = arithmetic(describe_machine(plan.backend))
        self._layout = f"{plan.layout} on {plan.layout.devices} x {machine}"
        if not plan.traced.is_built_in:
            # Other code may give the same runs, and yet read its state differently.
            self._layout += f" of {plan.traced.identity.digest}"
        self._began: dict[int, float] = {}
        self._due: dict[int, float] = {}
        self._is_over = False

    def load(self, wave: int, fresh: Snapshot) -> Snapshot:
        self._began[wave] = time.monotonic()
        self._due[wave] = self._began[wave] + _SECONDS_BETWEEN_SAVES
        if wave not in self._saved:
            return fresh
        blanks, form = jax.tree.flatten((fresh.state, fresh.readings))
        try:
            archive = open_archive(io.BytesIO(self._saved[wave]))
            header = header_of(archive)
            saved = header["layout"], header["wave"], header.get("backend", "cpu")
            if saved != (self._layout, wave, fresh.backend):
                return fresh
            leaves = [_restored(archive[str(place)], each) for place, each in enumerate(blanks)]
        except DAMAGE:
            return fresh
        return Snapshot(header["t"], fresh.backend, *jax.tree.unflatten(form, leaves))

    def offer(self, wave: int, snapshot: Snapshot) -> None:
        now = time.monotonic()
        is_over = self._is_over = self._is_over or now - self._began[wave] >= self._turn
        if is_over or now >= self._due[wave]:
            leaves = jax.tree.leaves((snapshot.state, snapshot.readings))
            arrays = {str(place): _raw(leaf) for place, leaf in enumerate(leaves)}
            place = {"layout": self._layout, "wave": wave, "backend": snapshot.backend}
            self._save(wave, pack(place | {"t": snapshot.t}, arrays))
            pause = max(_SECONDS_BETWEEN_SAVES, _PATIENCE * (time.monotonic() - now))
            self._due[wave] = now + pause
        if is_over:
            raise TurnOver


def _raw(leaf: Any) -> np.ndarray:
    """Bytes, because NumPy's format knows neither keys nor bfloat16."""
    return np.frombuffer(numbers_of(leaf).tobytes(), np.uint8)


def _restored(raw: np.ndarray, blank: Any) -> Any:
    if is_key(blank):
        words = _restored(raw, jax.random.key_data(blank))
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(blank))
    array = raw.view(blank.dtype).reshape(blank.shape).copy()
    return jax.device_put(array, blank.sharding) if isinstance(blank, jax.Array) else array
