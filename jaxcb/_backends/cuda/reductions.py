"""Sums, extremes, arg-maxes and running totals, rounded in the order that the CPU rounds them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._blocks.indices import NO_KEY
from ..cpu.reductions import GROUP, LONGEST_CHAIN
from .places import Place, ravel, unravel
from .scalars import BOOL, INT, c_type, extremes, kind, literal
from .step import Rule, Step
from .values import Value
from .views import transposed
from .writer import Writer

# The actions in a heat, and the most that an index may cost if it is to be written out so often.
_HEAT, _LIGHT = 4, 24


class _Fold(NamedTuple):
    """A function of `prelude.cuh`, the value that it leaves unchanged, and the kinds it takes."""

    function: str
    identity: Callable[[Any], Any]
    kinds: str


_SUM = _Fold("plus", lambda dtype: -0.0, "iuf")
_PRODUCT = _Fold("times", lambda dtype: 1, "iuf")
_MAX = _Fold("greater", lambda dtype: extremes(dtype)[0], "biuf")
_MIN = _Fold("lesser", lambda dtype: extremes(dtype)[1], "biuf")
_REDUCTIONS = {
    "reduce_sum": _SUM,
    "reduce_prod": _PRODUCT,
    "reduce_max": _MAX,
    "reduce_min": _MIN,
    "reduce_and": _Fold(
        "both", lambda dtype: -1 if dtype.kind == "i" else extremes(dtype)[1], "biu"
    ),
    "reduce_or": _Fold("either", lambda dtype: 0, "biu"),
    "reduce_xor": _Fold("just_one", lambda dtype: 0, "biu"),
}
_RUNNING = {"cumsum": _SUM, "cumprod": _PRODUCT, "cummax": _MAX, "cummin": _MIN}


def _by_rows(
    step: Step, value: Value, axes: Sequence[int], reduce: Callable[[int, Callable[..., str]], str]
) -> Value:
    """The result whose every element is `reduce(count, element_at)` of one row along `axes`."""
    writer = step.writer
    kept = [axis for axis in range(len(value.shape)) if axis not in axes]
    rows = transposed(writer, value, [*kept, *axes])
    count = math.prod(value.shape[axis] for axis in axes)

    def write(row: Place) -> str:
        return reduce(count, lambda place: writer.at(rows, row * count + place))

    return step.result(write, rows, cost=count * (1 + writer.cost(value)))


def _chain(
    writer: Writer, fold: _Fold, dtype: Any, count: int, element: Callable[[Place], str]
) -> str:
    """From first to last; a long sum of floats in groups of neighbours, and then what is left."""
    done, start = 0, literal(fold.identity(dtype), dtype)
    if count > LONGEST_CHAIN and dtype.kind == "f" and fold in (_SUM, _PRODUCT):

        def group(number: Place) -> str:
            return _chain(writer, fold, dtype, GROUP, lambda place: element(number * GROUP + place))

        done, start = count - count % GROUP, _chain(writer, fold, dtype, count // GROUP, group)
    total = writer.variable(dtype, start)

    def combine(place: Place) -> None:
        writer.add(f"{total} = {fold.function}({total}, {element(place + done)});")

    writer.repeat(count - done, combine)
    return total


def _reduce(step: Step, value: Value) -> Value:
    fold = _REDUCTIONS[step.name]
    step.require(kind(value.dtype) in fold.kinds)
    if fold is _SUM and not value.size:
        return Value.uniform(step.shape, step.dtype, literal(0, step.dtype))

    def reduce(count: int, element: Callable[[Place], str]) -> str:
        return _chain(step.writer, fold, step.dtype, count, element)

    return _by_rows(step, value, step.params["axes"], reduce)


def _arg_extreme(step: Step, value: Value) -> Value:
    """The first place of the extreme. A NaN beats any number, or for `best_action` gives -1."""
    step.require(kind(value.dtype) in "biuf")
    writer, dtype = step.writer, value.dtype
    fold, beats = (_MIN, "<") if step.name == "argmin" else (_MAX, ">")
    is_action = step.name == "best_action"

    def reduce(count: int, element: Callable[[Place], str]) -> str:
        top = writer.variable(dtype, literal(fold.identity(dtype), dtype))
        best, done = writer.variable(INT, "0"), 0
        if is_action and count > 2 * _HEAT and writer.cost(value) <= _LIGHT:
            done = count - count % _HEAT
            _in_heats(writer, dtype, count // _HEAT, element, top, best)

        def compare(place: Place) -> None:
            rival = element(place + done)
            wins = f"{rival} {beats} {top}"
            if dtype.kind == "f" and not is_action:
                wins = f"!({top} {beats}= {rival}) && {top} == {top}"
            writer.add(f"{best} = {writer.let(BOOL, wins)} ? {place + done} : {best};")
            # Once it is NaN it stays so, which saves testing each element.
            writer.add(f"{top} = {fold.function}({top}, {rival});")

        writer.repeat(count - done, compare)
        return f"{top} == {top} ? {best} : -1" if is_action else f"{c_type(step.dtype)}({best})"

    return _by_rows(step, value, (0,) if is_action else step.params["axes"], reduce)


def _least_key(step: Step, value: Value, keys: Value) -> Value:
    step.require(kind(value.dtype) in "biuf")
    writer, dtype = step.writer, value.dtype

    def reduce(count: int, element: Callable[[Place], str]) -> str:
        top = writer.variable(dtype, literal(_MAX.identity(dtype), dtype))
        best = writer.variable(INT, str(NO_KEY))

        def compare(place: Place) -> None:
            rival, key = element(place), writer.at(keys, place)
            wins = writer.let(BOOL, f"{rival} > {top} || ({rival} == {top} && {key} < {best})")
            writer.add(f"{best} = {wins} ? {key} : {best};")
            writer.add(f"{top} = {_MAX.function}({top}, {rival});")

        writer.repeat(count, compare)
        return f"{top} == {top} ? {best} : -1"

    return _by_rows(step, value, (0,), reduce)


def _in_heats(
    writer: Writer, dtype: Any, heats: int, element: Callable[[Place], str], top: str, best: str
) -> None:
    """Find the best few neighbours, and then the best of them, in a quarter fewer instructions."""
    finalists = [writer.variable(dtype, top) for _ in range(_HEAT - 1)]

    def compare(heat: Place) -> None:
        rivals = [element(heat * _HEAT + number) for number in range(_HEAT)]
        winner = writer.let(dtype, functools.reduce("greater({}, {})".format, rivals), _HEAT - 1)
        leads = writer.let(BOOL, f"{winner} > {top}")
        for kept, new in zip([best, *finalists], [heat * _HEAT, *rivals], strict=False):
            writer.add(f"{kept} = {leads} ? {new} : {kept};")
        writer.add(f"{top} = greater({top}, {winner});")

    writer.repeat(heats, compare)
    tests = "".join(f"{each} == {top} ? {number} : " for number, each in enumerate(finalists))
    writer.add(f"{best} += {tests}{_HEAT - 1};", 2 * _HEAT)


def _running(step: Step, value: Value) -> Value:
    writer, fold, axis = step.writer, _RUNNING[step.name], step.params["axis"]
    step.require(kind(value.dtype) in fold.kinds)
    table, count = writer.new_table(step.dtype, value.size), step.shape[axis]
    others = (*step.shape[:axis], 1, *step.shape[axis + 1 :])

    def run_along(row: Place) -> None:
        # XLA starts a running sum from +0.
        start = 0 if fold is _SUM else fold.identity(step.dtype)
        total = writer.variable(step.dtype, literal(start, step.dtype))

        def extend(turn: Place) -> None:
            coordinates = unravel(row, others)
            coordinates[axis] = turn.mirrored(count) if step.params["reverse"] else turn
            place = ravel(coordinates, step.shape)
            writer.add(f"{total} = {fold.function}({total}, {writer.at(value, place)});")
            writer.put(table, place, total)

        writer.repeat(count, extend)

    writer.sweep(others, run_along)
    return writer.view(table, step.shape)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(_RUNNING, _running),
    **dict.fromkeys(("argmax", "argmin", "best_action"), _arg_extreme),
    "least_key": _least_key,
}
