"""`jax.jit`, with the executables kept on disk.

JAX's own cache is a setting of the whole process, so a library cannot turn it on. It also has no
bound by default, trusts any file, and is asked only once a program has been lowered.
"""

import contextlib
import copyreg
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.extend.core import get_opaque_trace_state

from . import cache

#: A hash of jaxcb's source, which can change while its version does not. It is taken on import,
#: since the files may be replaced while this process runs.
BUILD = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
).hexdigest()[:24]

_DEBUGGING = ("jax_disable_jit", "jax_debug_nans", "jax_debug_infs")

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


class _Events(threading.local):
    """What JAX has reported in this thread."""

    def __init__(self) -> None:
        self.seen: set[str] = set()


_EVENTS = _Events()


@jax.monitoring.register_event_listener
def _note(event: str, **_: str | int) -> None:
    _EVENTS.seen.add(event.rpartition("/")[2])


@jax.tree_util.register_static
class _Slot:
    """The place for one signature's executable."""

    def __init__(self) -> None:
        self.executable: jax.stages.Compiled | None = None
        self.compiling = threading.Lock()


class Jitted:
    """A function that is compiled once on a machine, and not once in each process.

    It takes positional arguments. Under a JAX transformation it is a plain `jax.jit`.

    Args:
        static_argnums: The arguments that are compiled in.
        devices: Those that `in_shardings` names. By default the arguments' own.
        compiler_options: For speed alone. One that XLA does not know is left out.
        known_by: From the arguments, a text that with jaxcb's source and their shapes settles the
            program, or None. It saves tracing and lowering. Otherwise a program is known by its
            lowered text.
        options: For `jax.jit`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        static_argnums: Sequence[int] = (),
        *,
        devices: tuple[Any, ...] = (),
        compiler_options: Mapping[str, object] | None = None,
        known_by: Callable[..., str | None] = lambda *_: None,
        **options: Any,
    ) -> None:
        self._static, self._devices, self._known_by = tuple(static_argnums), devices, known_by
        self._compiler_options = dict(compiler_options or {})
        # With unused arguments dropped, two programs that read different ones could have one text.
        self._jitted = jax.jit(function, static_argnums=self._static, keep_unused=True, **options)
        # JAX's cache of traces holds the slots, so they follow its settings and `clear_caches`.
        self._slot = jax.jit(lambda signature: _Slot(), static_argnums=0).eval_shape

    def __call__(self, *arguments: Any) -> Any:
        if (executable := self.executable(*arguments)) is None:
            return self._jitted(*arguments)
        return executable(*self._dynamic(arguments))

    def eval_shape(self, *arguments: Any) -> Any:
        return self._jitted.eval_shape(*arguments)

    def executable(
        self, *arguments: Any, before_compiling: Callable[[], object] = lambda: None
    ) -> jax.stages.Compiled | None:
        """Loaded or compiled, for arrays or their shapes. None if the call is JAX's to handle.

        `before_compiling` is called once Python's part is done, if XLA then has any to do.
        """
        is_debugged = any(getattr(jax.config, name) for name in _DEBUGGING)
        if is_debugged or get_opaque_trace_state() != _UNTRANSFORMED:
            return None
        leaves, form = jax.tree.flatten(self._dynamic(arguments))
        held = [leaf for leaf in leaves if isinstance(leaf, jax.Array) and leaf.committed]
        placed = self._devices or tuple({device for leaf in held for device in leaf.devices()})
        if len(placed) > max(1, len(self._devices)):
            return None
        types = tuple((each.shape, each.dtype, each.weak_type) for each in map(jax.typeof, leaves))
        slot = self._slot((tuple(arguments[n] for n in self._static), form, types, placed))
        with slot.compiling:
            slot.executable = slot.executable or self._find(
                arguments, types, placed, before_compiling
            )
        return slot.executable

    def _dynamic(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(each for n, each in enumerate(arguments) if n not in self._static)

    def _find(
        self,
        arguments: Sequence[Any],
        types: object,
        placed: tuple[Any, ...],
        before_compiling: Callable[[], object],
    ) -> jax.stages.Compiled:
        devices = placed or (default_device(),)
        form: tuple[object, dict[str, object]] = self._dynamic(arguments), {}
        setting = repr((_platform(devices), bool(placed), types, self._compiler_options))
        if (name := self._known_by(*arguments)) is not None:
            name = f"{setting}{BUILD}{_jax_settings()}{name}"
            if found := _load(name, devices, form):
                return found
        lowered = self._jitted.lower(*arguments)
        text = lowered.as_text()
        if "callback" in text or (constants := _constants_apart(lowered, text)) is None:
            return _compile(lowered, self._compiler_options)
        # It is lowering that makes a library's routines, such as LAPACK's, ready to be called.
        if by_text := name is None or "custom_call" in text:
            results = [(x.shape, x.dtype, x.weak_type) for x in jax.tree.leaves(lowered.out_info)]
            name = f"{setting}{results}{constants}{text}"
            if found := _load(name, devices, form, lowered.out_tree):
                return found
        before_compiling()
        (seen := _EVENTS.seen).clear()
        executable = _compile(lowered, self._compiler_options)
        # What JAX has loaded from a cache of its own serialises without its machine code.
        is_new = "compile_requests_use_cache" in seen and "cache_hits" not in seen
        if is_new or not jax.config.values["jax_compilation_cache_dir"]:
            _store(str(name), executable, devices, with_form=not by_text)
        return executable


def default_device() -> Any:
    chosen = jax.default_device.value
    is_named = chosen is None or isinstance(chosen, str)
    return jax.local_devices(backend=chosen)[0] if is_named else chosen


def _constants_apart(lowered: jax.stages.Lowered, text: str) -> list[str] | None:
    """Hashes of the arrays that newer JAX leaves out of the text, yet stores with the executable.

    None if there are some that cannot be read, and then the program is not kept.
    """
    with contextlib.suppress(AttributeError, TypeError):
        if arrays := [np.asarray(each) for each in lowered._lowering.const_args]:
            return [hashlib.sha256(each.tobytes()).hexdigest() for each in arrays]
    return None if "jax.const" in text else []


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any]) -> jax.stages.Compiled:
    try:
        return lowered.compile(options or None)
    except jax.errors.JaxRuntimeError as error:
        if not options:
            raise
        others = {name: value for name, value in options.items() if name not in str(error)}
    return _compile(lowered, {} if others == options else others)


def _load(
    name: str, devices: tuple[Any, ...], arguments: object, out_tree: object = None
) -> jax.stages.Compiled | None:
    if (entry := cache.read(name)) is not None:
        # Whatever goes wrong with this experimental part of JAX, compiling is the cure.
        with contextlib.suppress(Exception):
            from jax.experimental.serialize_executable import deserialize_and_load

            payload, stored_tree = pickle.loads(entry)
            trees = jax.tree.structure(arguments), stored_tree if out_tree is None else out_tree
            return deserialize_and_load(payload, *trees, devices[0].client, devices)
    return None


def _store(
    name: str, executable: jax.stages.Compiled, devices: tuple[Any, ...], with_form: bool
) -> None:
    if not cache.most_bytes():
        return
    with contextlib.suppress(Exception):
        from jax.experimental.serialize_executable import serialize

        # JAX 0.12 would load a copy of this singleton, which changes its results' types.
        if layout := getattr(sys.modules.get("jax._src.layout"), "AutoLayoutSingleton", None):
            copyreg.pickle(layout, lambda _: "AutoLayout")
        loaded: Any = executable.runtime_executable()
        if tuple(loaded.local_devices()) == devices:
            payload, _, out_tree = serialize(executable)
            cache.write(name, pickle.dumps((payload, out_tree if with_form else None)))


def _platform(devices: tuple[Any, ...]) -> str:
    """All but the program that decides what XLA makes of it."""
    versions = sys.version, jax.__version__, jaxlib.__version__, devices[0].client.platform_version
    hardware = [(each.platform, each.device_kind, each.id) for each in devices]
    return repr((versions, hardware, cache.processor(), os.environ.get("XLA_FLAGS")))


def _jax_settings() -> str:
    """All but those for caches, which say nothing about a program."""
    values = sorted(each for each in jax.config.values.items() if "cache" not in each[0])
    return repr((values, jax.sharding.get_abstract_mesh()))
