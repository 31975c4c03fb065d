"""Operations that must be looked at together."""

import collections
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..program import MOVES, Operation, Program, live
from .kernel import ELEMENTWISE
from .reductions import LANES_OF_A_VECTOR, LONGEST_CHAIN, NAMES

# Roughly the cycles that a processor waits for a result. Other operations on floats take 4.
_CYCLES = {"div": 15, "sqrt": 15, "exp": 50, "expm1": 50, "log": 50, "log1p": 50, "pow": 100}
_LONGEST_WAIT = 40
_MOST_CYCLES_REPEATED = 64
# Half of a processor's vector registers: it has 16 of 8 lanes, or 32 of 16.
_MOST_FACTORS_HELD = LANES_OF_A_VECTOR
_CELL_BY_CELL = ELEMENTWISE | MOVES | {"bitcast_convert_type"}
_CHOICES = {"best_action", "least_key"}
_PURE = _CELL_BY_CELL | NAMES | {"slice"}


def without_repeats(program: Program) -> Program:
    """The program with each value computed once, so that storing it serves all its readers."""
    first: dict[Hashable, int] = {}
    same = {
        number: first.setdefault((value.dtype, value.tobytes()), number)
        for number, value in program.constants.items()
        if isinstance(value, np.ndarray) and value.ndim == 0
    }
    operations = []
    for operation in program.operations:
        inputs = [same.get(number, number) for number in operation.inputs]
        if operation.name in _PURE:
            (output,) = operation.outputs
            recipe = operation.name, *inputs, *operation.equation.params.items()
            same[output] = first.setdefault(recipe, output)
        operations.append(operation._replace(inputs=inputs))
    outputs = [same.get(number, number) for number in program.outputs]
    return program._replace(operations=live(operations, outputs), outputs=outputs)


def with_long_products(program: Program) -> Program:
    """The program with each long sum of products as one operation, `sum_of_products`.

    It rounds the same, but XLA would write every product to memory before summing them.
    """
    products = {each.outputs[0]: each for each in program.operations if _is_product(each)}

    def joined(operation: Operation) -> Operation:
        if operation.name != "reduce_sum" or operation.inputs[0] not in products:
            return operation
        if _rows_reduced(operation) <= LONGEST_CHAIN:
            return operation
        inputs = products[operation.inputs[0]].inputs
        return operation._replace(name="sum_of_products", inputs=inputs)

    operations = list(map(joined, program.operations))
    return program._replace(operations=live(operations, program.outputs))


def _is_product(operation: Operation) -> bool:
    if operation.name != "mul":
        return False
    result, factors = operation.equation.outvars[0].aval, operation.equation.invars
    return result.dtype.kind == "f" and all(
        (each.aval.dtype, each.aval.ndim) == (result.dtype, result.ndim) for each in factors
    )


def shifted_twice(program: Program, fixed: set[int]) -> set[int]:
    """Each `x + a` in an `(x + a) + b`. At some widths XLA would add two constants first."""
    shifts: dict[int, int] = {}
    found: set[int] = set()
    for operation in program.operations:
        earlier = [shifts[number] for number in operation.inputs if number in shifts]
        if operation.name in ("add", "sub") and fixed.intersection(operation.inputs):
            found.update(earlier)
            shifts[operation.outputs[0]] = operation.outputs[0]
        elif operation.name in MOVES and earlier:
            shifts[operation.outputs[0]] = earlier[0]
    return found


def ends_of_long_chains(program: Program) -> set[int]:
    """Values at which to end a loop over a table's cells, and begin another.

    XLA makes one loop of a whole chain, in which each step waits for the last. In short loops a
    processor overlaps several cells, so that a Beta draw takes little over half the time.
    """
    uses = collections.Counter(number for each in program.operations for number in each.inputs)
    # A loop that joins tables chooses cell by cell, and so takes none of their work in vectors.
    joined = {n for each in program.operations if each.name == "concatenate" for n in each.inputs}
    waits: dict[int, int] = {}
    ends: set[int] = set()
    for operation in program.operations:
        if operation.name not in _CELL_BY_CELL:
            continue
        (number,), result = operation.outputs, operation.equation.outvars[0].aval
        kind = getattr(result.dtype, "kind", None)
        wait = max((waits.get(each, 0) for each in operation.inputs), default=0)
        wait += _CYCLES.get(operation.name, 4) if kind == "f" else 1
        # Elsewhere, as among a hash's unsigned words, the next loop would repeat this one's work.
        is_junction = kind in ("f", "i") and (
            uses[number] > 2 or operation.name == "div" or number in joined
        )
        if wait >= _LONGEST_WAIT and is_junction and result.size > 1:
            ends.add(number)
        else:
            waits[number] = wait
    return ends


def partial_sums(program: Program) -> set[int]:
    """Values at which to end a loop over a long sum of multiples of tables, such as `mix`.

    A loop is quickest if it can hold one factor of each of its products in a register.
    """
    products: collections.Counter[int] = collections.Counter()
    ends: set[int] = set()
    for operation in program.operations:
        if operation.name == "mul" and _is_long(operation.equation.outvars[0]):
            products[operation.outputs[0]] = 1
        elif operation.name == "add":
            larger, smaller = sorted(operation.inputs, key=lambda number: -products[number])
            if products[larger] + products[smaller] > _MOST_FACTORS_HELD:
                ends.add(larger)
                del products[larger]
            products[operation.outputs[0]] = products[larger] + products[smaller]
    return ends


def reduced_tables(program: Program, stored: set[int]) -> set[int]:
    """The indices, and the long tables of flags, to store before they are reduced.

    A long one that is cheap is better computed on the way. That saves a pass over memory, but
    repeats its code for each row of a group.
    """
    uses = collections.Counter(number for each in program.operations for number in each.inputs)
    costs: collections.Counter[int] = collections.Counter()
    indices = {each.inputs[0] for each in program.operations if each.name in _CHOICES}
    # Whatever else reads an index would work it out again.
    found = {index for index in indices if uses[index] > 1}
    stored = stored | found
    for operation in program.operations:
        name, inputs = operation.name, operation.inputs
        if name in _CELL_BY_CELL and _is_long(operation.equation.outvars[0]):
            if operation.outputs[0] not in stored:
                costs[operation.outputs[0]] = _CYCLES.get(name, 4) + sum(costs[n] for n in inputs)
        elif name in _CHOICES:
            if not 0 < costs[inputs[0]] <= _MOST_CYCLES_REPEATED:
                found.add(inputs[0])
        elif name in ("reduce_and", "reduce_or"):
            is_long = _rows_reduced(operation) > LONGEST_CHAIN
            if is_long and costs[inputs[0]] > _MOST_CYCLES_REPEATED:
                found.add(inputs[0])
    return found


def _rows_reduced(operation: Operation) -> int:
    shape = operation.equation.invars[0].aval.shape
    return math.prod(shape[axis] for axis in operation.equation.params["axes"])


def _is_long(variable: Any) -> bool:
    return bool(variable.aval.size > LONGEST_CHAIN)
