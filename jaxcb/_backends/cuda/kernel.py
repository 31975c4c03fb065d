"""A whole loop as the source of one kernel, in which a thread plays a run."""

import functools
import importlib.resources
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..cpu.kernel import Target, opaque_zero
from ..program import Loop
from .code import indented
from .control import pinning
from .placement import THREADS, Memory, place
from .places import Place
from .scalars import INT, c_type, has_type
from .translator import Translator
from .values import Table, Value
from .writer import Writer

#: The kernel's name in its source.
ENTRY = "play"
_HEADERS = ("prelude.cuh", "tables.cuh")
# A block's width allows for the state alone. Past this, a thread plays several runs in turn.
_MOST_SCRATCH_BYTES = 2**31
# Regret is read far less often than a round is played.
_READINGS_PER_ROUND = 0.01
# Unrolling lets a table live in registers, and is what takes a compiler's time. So a kernel of too
# many instructions is written again, with fewer allowed to each unrolled loop.
_HEAVIEST_KERNEL = 8000
_HEAVIEST_UNROLLED = (700, 250, 60)


class Kernel(NamedTuple):
    """The source takes a pointer to each of the inputs, state, readings and scratch, in that order.

    It holds neither the width nor the number of stops, so one compilation serves them all.

    Attributes:
        inputs: Arrays that it only reads.
        readings: The shapes of arrays that it fills.
        scratch: The shapes of arrays that it works in.
        blocks: How many blocks of threads to launch.
        homes: Where each table lies.
    """

    source: str
    inputs: list[Array]
    readings: list[jax.ShapeDtypeStruct]
    scratch: list[jax.ShapeDtypeStruct]
    blocks: int
    homes: dict[Table, Memory]


def write_kernel(
    loop: Loop, fixed: Sequence[Array], state: Sequence[Array], t: Array, stops: Array
) -> Kernel:
    """The kernel for `Backend.advance`. It changes the state's arrays in place."""
    for each in (*state, *loop.read.out_avals):
        if not has_type(each.dtype):
            raise TypeError(f"a kernel cannot keep values of type {each.dtype}")
    for heaviest_unrolled in _HEAVIEST_UNROLLED:
        writer = Writer(heaviest_unrolled)
        translator = Translator(writer, Target(False, opaque_zero(t)))
        tables = _write_loops(writer, translator, loop, fixed, state)
        if writer.weight <= _HEAVIEST_KERNEL:
            break

    given = translator.parameters
    common = [table for table, array in given.items() if array.shape[-1] == 1]
    homes = place([*given, *writer.tables], {*given, *tables}, common, writer.unrolled)
    scratch = [x for x in writer.tables if homes[x] is Memory.GLOBAL and x not in tables]
    pointers = [
        _pointer("const ", "schedule", INT),
        *(_pointer("const ", f"all_{table.name}", table.dtype) for table in given),
        *(_pointer("", f"all_{table.name}", table.dtype) for table in tables),
        *(_pointer("", f"r{n}", each.dtype) for n, each in enumerate(loop.read.out_avals)),
        *(_pointer("", f"all_{table.name}", table.dtype) for table in scratch),
    ]
    own = [table for table in (*given, *tables) if table not in common]
    cells = {table: f"column(all_{table.name} + thread, threads)" for table in writer.tables}
    cells |= {table: f"column(all_{table.name} + lane, lanes)" for table in own}
    cells |= {table: f"all_{table.name}" for table in common}
    lines = [
        *_shared_memory(homes),
        # Told that one block may have a multiprocessor, the compiler does not spill to fit more.
        f'extern "C" __global__ void __launch_bounds__(THREADS, 1) {ENTRY}(',
        *(f"    {pointer}," for pointer in pointers[:-1]),
        f"    {pointers[-1]}) {{",
        "const u64 threads = gridDim.x * THREADS, thread = blockIdx.x * THREADS + threadIdx.x;",
        "const u64 lanes = u32(schedule[0]);",
        "const int stops = schedule[1];",
        "#pragma unroll 1",
        "for (u64 lane = thread; lane < lanes; lane += threads) {",
        "int t = schedule[2];",
        *(_declaration(table, memory, cells[table]) for table, memory in homes.items()),
        *_copies(common, homes, "{0}[i] = all_{0}[i];"),
        *_copies(own, homes, "{0}[i] = all_{0}[i * lanes + lane];"),
        *writer.lines,
        *_copies(tables, homes, "all_{0}[i * lanes + lane] = {0}[i];"),
        "}",
        "}",
    ]
    lanes, block_bytes = state[0].shape[-1], THREADS * sum(table.bytes for table in scratch)
    blocks = min(math.ceil(lanes / THREADS), max(1, _MOST_SCRATCH_BYTES // max(1, block_bytes)))
    schedule = jnp.concatenate([np.array([lanes, len(stops)], INT), t[None], stops], dtype=INT)
    return Kernel(
        source="\n".join([f"#define THREADS {THREADS}", *map(text_of, _HEADERS), *indented(lines)]),
        inputs=[schedule, *given.values()],
        readings=[
            jax.ShapeDtypeStruct((len(stops), *each.shape, lanes), each.dtype)
            for each in loop.read.out_avals
        ],
        scratch=[
            jax.ShapeDtypeStruct((table.bytes, blocks * THREADS), np.uint8) for table in scratch
        ],
        blocks=blocks,
        homes=homes,
    )


@functools.cache
def text_of(name: str) -> str:
    """One of the C++ files beside this one."""
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")


def _write_loops(
    writer: Writer,
    translator: Translator,
    loop: Loop,
    fixed: Sequence[Array],
    state: Sequence[Array],
) -> list[Table]:
    """Write the loops over the stops and the rounds, and return the tables that hold the state."""
    known = [translator.invariant(array) for array in fixed]
    tables = [writer.new_table(leaf.dtype, math.prod(leaf.shape[:-1])) for leaf in state]

    def held() -> list[Value]:
        return [writer.view(table, x.shape[:-1]) for table, x in zip(tables, state, strict=True)]

    with writer.loop("int stop = 0; stop < stops; stop++"):
        with writer.loop("const int end = schedule[3 + stop]; t < end; t++"):
            if loop.can_stop:
                writer.add(f"if ({tables[-1].name}[0] >= 0) break;")
            now = Value.uniform((), INT, "t")
            writer.assign(tables, translator.call(loop.round, [*known, *held(), now]))
        last = held()
        with pinning(writer, last), writer.block("", _READINGS_PER_ROUND):
            for number, reading in enumerate(translator.call(loop.read, [*known, *last])):
                _hand_back(writer, f"r{number}", reading)
    return tables


def _hand_back(writer: Writer, name: str, reading: Value) -> None:
    def copy(cell: Place) -> None:
        row = f"u64(stop) * {reading.size} + {cell}"
        writer.add(f"{name}[({row}) * lanes + lane] = {writer.at(reading, cell)};")

    writer.sweep(reading.shape, copy)


def _pointer(qualifier: str, name: str, dtype: Any) -> str:
    return f"{qualifier}{c_type(dtype)}* __restrict__ {name}"


def _shared_memory(homes: dict[Table, Memory]) -> Iterator[str]:
    yield "struct Shared {"
    for table, memory in homes.items():
        if memory is Memory.SHARED:
            yield f"{c_type(table.dtype)} {table.name}[{table.size}][THREADS];"
    yield "};"
    yield "__shared__ Shared shared;"


def _declaration(table: Table, memory: Memory, global_cells: str) -> str:
    element, name = c_type(table.dtype), table.name
    if memory is Memory.SHARED:
        return f"const SharedColumn<{element}> {name}{{&shared.{name}[0][threadIdx.x]}};"
    if memory is Memory.GLOBAL:
        return f"const auto {name} = {global_cells};"
    return f"{element} {name}[{max(1, table.size)}];"


def _copies(tables: Sequence[Table], homes: dict[Table, Memory], form: str) -> Iterator[str]:
    """Between the state's arrays and the chip. A table in global memory is its array."""
    for table in tables:
        if homes[table] is not Memory.GLOBAL and table.size:
            yield f"#pragma unroll {table.size if homes[table] is Memory.REGISTERS else 1}"
            yield f"for (int i = 0; i < {table.size}; i++) {form.format(table.name)}"
