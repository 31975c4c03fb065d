"""Keeping a wave's readings as its calls go by, and handing them over with the runs first."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._backends.base import Arrays, Backend
from .block import Advanced
from .layout import Lanes
from .plan import Plan

_STOPS_PER_CALL = 128
_ROUNDS_PER_RECORDED_CALL = 1024


def recorder_for(plan: Plan, lanes: Lanes | None = None) -> "Recorder":
    """The recorder of the wave with these lanes, or else of the first."""
    if plan.own_checkpoints is not None:
        return JoinedRecorder(plan, lanes or plan.layout.lanes(0))
    return (DeviceRecorder if plan.backend.tuning.keeps_arrays else Recorder)(plan)


class Recorder:
    """Keeps each leaf of the readings on the host, as `[slots, rounds kept, ..., lanes]`.

    The first leaf, the regret, is kept at the plan's checkpoints, and the rest after every round.

    Attributes:
        horizon: The round at which the wave ends.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self.horizon = plan, plan.horizon
        self._leaves = jax.tree.leaves(plan.traced.shapes.readings)
        every_round = np.arange(1, 1 + plan.horizon * plan.keeps_trajectories)
        self._rounds = [plan.checkpoints, *[every_round] * (len(self._leaves) - 1)]

    @property
    def stops_per_call(self) -> int:
        """A fixed number, so that one compilation serves every horizon."""
        plan = self._plan
        most = _ROUNDS_PER_RECORDED_CALL if plan.keeps_trajectories else _STOPS_PER_CALL
        wanted = plan.horizon if plan.keeps_trajectories else len(plan.checkpoints)
        return (
            min(most, 1 << (wanted - 1).bit_length()) if plan.backend.tuning.keeps_arrays else most
        )

    def retire(
        self, t: int, setup: Arrays, state: Arrays, is_used: np.ndarray
    ) -> tuple[Arrays, Arrays, np.ndarray]:
        """The setup, the state and the slots to go on with after `t` rounds."""
        return setup, state, is_used

    def next_stops(self, t: int, most_rounds: int) -> np.ndarray:
        wanted = self._rounds[-1]
        indices = np.searchsorted(wanted, t, "right") + np.arange(self.stops_per_call)
        return np.minimum(wanted.take(indices, mode="clip"), t + most_rounds).astype(np.int32)

    def blank(self) -> list[Any]:
        layout = self._plan.layout
        return [
            self._zeros((layout.slots, len(rounds), *leaf.shape, layout.width), leaf.dtype)
            for leaf, rounds in zip(self._leaves, self._rounds, strict=True)
        ]

    def record(self, kept: list[Any], advanced: Advanced, t: int, stops: np.ndarray) -> list[Any]:
        """`kept`, with what was read at `stops` in a call that began after `t` rounds."""
        for whole, part, rounds in zip(kept, advanced.readings, self._rounds, strict=True):
            first, last = np.searchsorted(rounds, [t, stops[-1]], "right")
            whole[:, first:last] = np.asarray(part)[:, np.searchsorted(stops, rounds[first:last])]
        return kept

    def by_run(self, kept: list[Any], report: Arrays) -> list[np.ndarray]:
        """The leaves of the readings and the last report, `[slots, lanes, ...]`, on the host."""
        return [np.moveaxis(np.asarray(leaf), -1, 1) for leaf in (*kept, *report)]

    def _zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return np.zeros(shape, dtype)


class DeviceRecorder(Recorder):
    """Keeps them on the device, so that only what was asked for is read back, and only once."""

    def record(self, kept: list[Any], advanced: Advanced, t: int, stops: np.ndarray) -> list[Any]:
        indices = []
        for rounds in self._rounds:
            first, last = np.searchsorted(rounds, [t, stops[-1]], "right")
            index = np.full((self._plan.layout.slots, len(stops)), len(rounds), np.int32)
            index[:, np.searchsorted(stops, rounds[first:last])] = np.arange(first, last)
            indices.append(index)
        if all(
            (each == len(rounds)).all() for each, rounds in zip(indices, self._rounds, strict=True)
        ):
            return kept
        return _compiled_record(self._plan.backend)(kept, advanced.readings, indices)

    def by_run(self, kept: list[Any], report: Arrays) -> list[np.ndarray]:
        return jax.device_get(_compiled_by_run(self._plan.backend)([*kept, *report]))

    def _zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return _compiled_zeros(self._plan.backend, shape[1:], dtype)(np.zeros(shape[0], bool))


class JoinedRecorder(Recorder):
    """For lanes with horizons of their own. Each keeps its own checkpoints and its own report.

    A policy may fail or hang past its horizon, so a call ends at each horizon, and the lanes that
    are then over become copies of one that is not.
    """

    def __init__(self, plan: Plan, lanes: Lanes) -> None:
        super().__init__(plan)
        assert plan.own_checkpoints is not None and not plan.keeps_trajectories
        self._checkpoints, rows = np.unique(plan.own_checkpoints, axis=0, return_inverse=True)
        shape = plan.layout.slots, plan.layout.width
        self._rows = np.broadcast_to(rows.ravel()[lanes.groups % rows.size], shape)
        self._horizons = self._checkpoints[self._rows, -1] * (lanes.counts > 0)[:, None]
        self._rounds = [np.unique(self._checkpoints[np.unique(self._rows)])]
        self._sources = np.broadcast_to(np.arange(shape[1], dtype=np.int32), shape)
        self.horizon = int(self._horizons.max())

    def retire(
        self, t: int, setup: Arrays, state: Arrays, is_used: np.ndarray
    ) -> tuple[Arrays, Arrays, np.ndarray]:
        goes_on = self._horizons > t
        is_used = goes_on.any(1)
        longest = self._horizons.argmax(1).astype(np.int32)
        sources = np.where(goes_on | ~is_used[:, None], self._sources, longest[:, None])
        if (sources != self._sources).any():
            self._sources = sources
            setup, state = _compiled_take(self._plan.backend)((setup, state), sources)
        return setup, state, is_used

    def next_stops(self, t: int, most_rounds: int) -> np.ndarray:
        next_horizon = int(self._horizons[self._horizons > t].min())
        return super().next_stops(t, min(most_rounds, next_horizon - t))

    def blank(self) -> list[Any]:
        plan, (regret,) = self._plan, self._leaves
        curve = jax.ShapeDtypeStruct(plan.checkpoints.shape, regret.dtype)
        return [
            np.zeros((plan.layout.slots, *leaf.shape, plan.layout.width), leaf.dtype)
            for leaf in (curve, *jax.tree.leaves(plan.traced.shapes.report))
        ]

    def record(self, kept: list[Any], advanced: Advanced, t: int, stops: np.ndarray) -> list[Any]:
        (curve, *report), regret = kept, np.asarray(advanced.readings[0])
        for row, rounds in enumerate(self._checkpoints):
            first, last = np.searchsorted(rounds, [t, stops[-1]], "right")
            slots, lanes = np.nonzero(self._rows == row)
            read_at = np.searchsorted(stops, rounds[first:last])
            curve[slots, first:last, lanes] = regret[slots[:, None], read_at, lanes[:, None]]
        slots, lanes = np.nonzero(self._horizons > t)
        for whole, part in zip(report, jax.device_get(advanced.report), strict=True):
            whole[slots, ..., lanes] = part[slots, ..., lanes]
        return kept

    def by_run(self, kept: list[Any], report: Arrays) -> list[np.ndarray]:
        curve, *leaves = super().by_run(kept, [])
        own = jax.tree.unflatten(jax.tree.structure(self._plan.traced.shapes.report), leaves)
        # A bad recommendation is told by a fault at the horizon.
        fault = np.where(own.fault == self._horizons, self._plan.horizon, own.fault)
        return [curve, *jax.tree.leaves(own._replace(fault=fault))]


@functools.cache
def _compiled_take(backend: Backend) -> Any:
    def take(tree: Any, lanes: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[..., lanes] if leaf.shape[-1] > 1 else leaf, tree)

    return backend.compiled(jax.vmap(take))


@functools.lru_cache(maxsize=256)
def _compiled_zeros(backend: Backend, shape: tuple[int, ...], dtype: Any) -> Any:
    return backend.compiled(jax.vmap(lambda slot: jnp.full(shape, slot, dtype)))


@functools.cache
def _compiled_record(backend: Backend) -> Any:
    def record(*leaves: Any) -> Any:
        return jax.tree.map(lambda kept, new, at: kept.at[at].set(new, mode="drop"), *leaves)

    return backend.compiled(jax.vmap(record), donate_argnums=0)


@functools.cache
def _compiled_by_run(backend: Backend) -> Any:
    return backend.compiled(lambda leaves: [jnp.moveaxis(leaf, -1, 1) for leaf in leaves])
