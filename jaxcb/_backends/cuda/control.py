"""Branches and loops. Each thread takes its own way, and tables pass through them in place."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..._core.jaxprs import Cond, Scan, While, control_flow
from .places import Place
from .step import Rule, Step
from .values import Table, Value
from .views import rearranged
from .writer import Writer


class _Branch(NamedTuple):
    """A branch that is written up to the point where its results are handed over."""

    results: list[Value]
    tables: list[Table | None]
    lines: list[str]
    names: dict[Any, Any]
    contents: dict[Table, Any]


@contextlib.contextmanager
def pinning(writer: Writer, values: Sequence[Value] = ()) -> Iterator[None]:
    """Keep an inner program from overwriting what `values`, or any live value, looks at."""
    outer = writer.pinned, writer.live
    writer.pinned, writer.live = writer.pinned | writer.reads([*writer.live, *values]), ()
    yield
    writer.pinned, writer.live = outer


def _cond(step: Step, flow: Cond, index: Value, *operands: Value) -> list[Value]:
    writer, jaxprs = step.writer, flow.branches
    for operand in operands:
        writer.release(operand)
    chosen, older = writer.at(index), set(writer.tables)
    lines, names, contents = writer.lines, writer.names, writer.contents
    with pinning(writer):
        writer.frequency /= len(jaxprs)
        branches = []
        for jaxpr in jaxprs:
            writer.lines, writer.names, writer.contents = [], dict(names), dict(contents)
            results = step.call(jaxpr, operands)
            tables = [writer.table_of(result) for result in results]
            branches.append(_Branch(results, tables, writer.lines, writer.names, writer.contents))
        homes = _homes(step, branches, older)
        for number, branch in enumerate(branches):
            writer.lines, writer.names, writer.contents = branch[2:]
            writer.assign(homes, branch.results)
            # An index out of range takes the last branch.
            test = f"if ({chosen} == {number}) " if number < len(jaxprs) - 1 else ""
            lines += [f"{'else ' if number else ''}{test}{{", *branch.lines, "}"]
        writer.frequency *= len(jaxprs)
    writer.lines, writer.names = lines, names
    writer.contents = {
        table: recipe if all(branch.contents[table] is recipe for branch in branches) else None
        for table, recipe in contents.items()
    }
    return _views(writer, homes, step.results)


def _homes(step: Step, branches: Sequence[_Branch], older: set[Table]) -> list[Table]:
    """A table for each result: if possible, one in which some branch has it already."""
    homes: list[Table] = []
    for number, result in enumerate(step.results):
        found = [branch.tables[number] for branch in branches]
        free = [each for each in found if each and each not in (*step.writer.pinned, *homes)]
        free.sort(key=lambda table: table not in older)
        homes.append(free[0] if free else step.writer.new_table(result.dtype, result.size))
    return homes


def _carried(writer: Writer, fixed: Sequence[Value], carry: Sequence[Value]) -> list[Table]:
    """The tables in which a loop keeps its carry."""
    return [writer.claim(value, [*fixed, *carry[later:]]) for later, value in enumerate(carry, 1)]


def _views(writer: Writer, tables: Sequence[Table], like: Sequence[Any]) -> list[Value]:
    return [writer.view(table, each.shape) for table, each in zip(tables, like, strict=True)]


def _while(step: Step, flow: While, *operands: Value) -> list[Value]:
    writer = step.writer
    tested, fixed = flow.test_constants, flow.test_constants + flow.body_constants
    writer.make_cheap(*operands[:fixed])
    tables = _carried(writer, operands[:fixed], operands[fixed:])
    with pinning(writer, operands[:fixed]), writer.loop(";;"):
        carry = _views(writer, tables, step.results)
        with pinning(writer, carry):
            (goes_on,) = step.call(flow.test, [*operands[:tested], *carry])
        writer.add(f"if (!{writer.at(goes_on)}) break;")
        writer.assign(tables, step.call(flow.body, [*operands[tested:fixed], *carry]))
    return _views(writer, tables, step.results)


def _scan(step: Step, flow: Scan, *operands: Value) -> list[Value]:
    writer, length, fixed, carried = step.writer, flow.length, flow.constants, flow.carried
    constants, sequences = operands[:fixed], operands[fixed + carried :]
    writer.make_cheap(*constants, *(each for each in sequences if each.size > length))
    tables = _carried(writer, [*constants, *sequences], operands[fixed : fixed + carried])
    stacks = [writer.new_table(each.dtype, each.size) for each in step.results[carried:]]

    def turn(count: Place) -> None:
        row = count.mirrored(length) if flow.reverse else count
        rows = [
            rearranged(writer, each, each.shape[1:], lambda within: [row, *within])
            for each in sequences
        ]
        carry = _views(writer, tables, step.results[:carried])
        results = step.call(flow.body, [*constants, *carry, *rows])
        for stack, result in zip(stacks, results[carried:], strict=True):
            _put_row(writer, stack, row, result)
        writer.assign(tables, results[:carried])

    with pinning(writer, [*constants, *sequences]):
        writer.repeat(length, turn)
    return _views(writer, tables + stacks, step.results)


def _put_row(writer: Writer, table: Table, row: Place, value: Value) -> None:
    def copy(place: Place) -> None:
        writer.put(table, row * value.size + place, writer.at(value, place))

    writer.sweep(value.shape, copy)


def _with_flow(rule: Callable[..., list[Value]]) -> Rule:
    return lambda step, *operands: rule(step, control_flow(step.operation.equation), *operands)


RULES = {"cond": _with_flow(_cond), "scan": _with_flow(_scan), "while": _with_flow(_while)}
