"""What a back end is."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from .._core.executables import Jitted
from .._core.jobs import cores
from .program import Loop

Arrays = list[Array]

_AXIS = "blocks"
# The cost of one run's round on a host at each width, relative to the widest. Few widths mean few
# compilations.
_HOST_COSTS = {64: 1.0, 8: 1.6, 1: 4.0}
_BYTES_PER_HOST_BLOCK = 2**28
# A call costs about a millisecond, so small blocks share one.
_MOST_SLOTS = 8
_BYTES_PER_HOST_CALL = 2**23
_SHARE_OF_DEVICE_MEMORY = 1 / 8
# A card plays this many runs as fast as one, and each width costs a compilation. So a narrower
# block is padded, as far as the padding is quick to read back.
_NARROWEST_ON_A_CARD, _BYTES_OF_PADDING = 2**13, 2**26


class Tuning(NamedTuple):
    """How the layers above are to size their work for a kind of device.

    Attributes:
        lanes: About how many runs one core or card plays side by side. Fewer take nearly as long.
        restarts: The width of a block of the search's restarts.
        shares_launches: Whether work that does not fill it is worth joining into one call.
        keeps_arrays: Whether arrays for each run are made and kept on the device.
        first_call_operations: The most, for each run, in a call whose time is not yet known.
        call_growth: How many times longer than the last a call may be.
    """

    lanes: int
    restarts: int
    shares_launches: bool
    keeps_arrays: bool
    first_call_operations: float
    call_growth: float


_HOST = Tuning(max(_HOST_COSTS), 8, False, False, math.inf, math.inf)
# A display's watchdog ends a kernel of about 2 s. A card's thread is slow however few there are,
# and later rounds may cost more than early ones.
_CARD = Tuning(2**16, 256, True, True, 2**20, 8)


@dataclasses.dataclass(frozen=True)
class Backend:
    """A way to play blocks of runs on some devices.

    `apply` and `advance` are traced, for one block. Their arrays have a trailing axis of lanes, one
    for each run, which has size 1 where all lanes agree. The state has every lane.
    """

    name: ClassVar[str]
    #: The widest block on an accelerator.
    widest: ClassVar[int] = 2**16
    #: XLA's options on a host. They change only speed.
    host_options: ClassVar[dict[str, object]] = {
        # The default, 3, compiles for up to five times as long, and its code is no faster.
        "xla_backend_optimization_level": 2,
        # By default half of an AVX-512 register is used. Other processors ignore this.
        "xla_cpu_prefer_vector_width": 512,
    }

    devices: tuple[Any, ...]

    def apply(self, closed: Any, inputs: Sequence[Array], t: Array) -> Arrays:
        """A one-run jaxpr that is evaluated once, in round `t`, in each lane."""
        raise NotImplementedError

    def advance(
        self, loop: Loop, fixed: Sequence[Array], state: Sequence[Array], t: Array, stops: Array
    ) -> tuple[Arrays, Arrays]:
        """Play from round `t` to each of `stops` in turn.

        Returns:
            The last state, and the readings at each stop, `[stops, ..., lanes]`.

        Raises:
            Unsupported: If the round holds something that this back end cannot play.
        """
        raise NotImplementedError

    @property
    def is_on_host(self) -> bool:
        """Whether the devices are the host's own cores and memory."""
        return self.devices[0].platform == "cpu"

    @property
    def is_remote(self) -> bool:
        """Whether to keep per-run arrays on the device, and move as few as possible."""
        return not self.is_on_host

    @property
    def tuning(self) -> Tuning:
        return _CARD if self.is_remote else _HOST

    def bytes_on_host(self, held: int, read_back: int) -> int:
        """The host's memory that blocks take, given all that they hold and what they hand over."""
        return held if self.is_on_host else read_back

    @property
    def needs_trial(self) -> bool:
        """Whether to compare it with `scan` before its first use."""
        return False

    @property
    def workers(self) -> int:
        """How many host threads to keep busy. One call already spans every device.

        An accelerator plays one thread's block while another's is prepared or read back.
        """
        return max(1, cores() // len(self.devices)) if self.is_on_host else 2

    @property
    def lanes(self) -> int:
        return self.tuning.lanes

    @property
    def capacity(self) -> int:
        """About how many runs fill all the cores or cards."""
        return self.lanes * len(self.devices) * (1 if self.is_remote else self.workers)

    def width(self, total: int, bytes_per_run: int) -> int:
        """The width that finishes `total` runs soonest within the memory that a block may take."""
        if self.is_remote:
            memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
            fits = max(1, int(memory * _SHARE_OF_DEVICE_MEMORY) // bytes_per_run)
            wanted = 1 << (math.ceil(total / len(self.devices)) - 1).bit_length()
            if not self.is_on_host:
                padded = max(1, min(_NARROWEST_ON_A_CARD, _BYTES_OF_PADDING // bytes_per_run))
                wanted = max(wanted, 1 << (padded.bit_length() - 1))
            return min(wanted, self.widest, 1 << (fits.bit_length() - 1))
        at_once = self.workers * len(self.devices)
        return min(
            (n for n in _HOST_COSTS if n == 1 or n * bytes_per_run <= _BYTES_PER_HOST_BLOCK),
            key=lambda width: math.ceil(total / (width * at_once)) * width * _HOST_COSTS[width],
        )

    def depth(self, width: int, bytes_per_run: int) -> int:
        """How many blocks each device plays, one after another, in a call."""
        if self.is_remote or width < max(_HOST_COSTS):
            return 1
        return min(_MOST_SLOTS, max(1, _BYTES_PER_HOST_CALL // (width * bytes_per_run)))

    @property
    def sharding(self) -> Any:
        """Shares an array's leading axis among the devices."""
        if len(self.devices) == 1:
            return jax.sharding.make_single_device_sharding(self.devices[0])
        mesh = Mesh(np.array(self.devices), (_AXIS,))
        return jax.sharding.NamedSharding(mesh, PartitionSpec(_AXIS))

    def compiled(self, function: Callable[..., Any], **options: Any) -> Jitted:
        """`jax.jit`, with every argument and result shared among the devices."""
        sharding = self.sharding
        if len(self.devices) > 1:
            specs = {"in_specs": sharding.spec, "out_specs": sharding.spec}
            function = jax.shard_map(function, mesh=sharding.mesh, check_vma=False, **specs)
        compiler_options = self.host_options if self.is_on_host else None
        return Jitted(
            function,
            devices=self.devices,
            in_shardings=sharding,
            compiler_options=compiler_options,
            **options,
        )


def play_to_stops(
    play_round: Callable[[Arrays, Array], Arrays],
    read: Callable[[Arrays], Arrays],
    state: Sequence[Array],
    t: Array,
    stops: Array,
    can_stop: bool,
) -> tuple[Arrays, Arrays]:
    """A scan over the stops. They are traced, so that one compilation serves every horizon."""

    def play(carry: tuple[Array, Arrays]) -> tuple[Array, Arrays]:
        t, state = carry
        return t + 1, play_round(state, t)

    def to_stop(carry: tuple[Array, Arrays], stop: Array) -> tuple[Any, Arrays]:
        def goes_on(carry: tuple[Array, Arrays]) -> Array:
            t, state = carry
            return (t < stop) & (state[-1].min() < 0) if can_stop else t < stop

        carry = lax.while_loop(goes_on, play, carry)
        return carry, read(carry[1])

    (_, final), readings = lax.scan(to_stop, (t, list(state)), stops)
    return final, readings
