"""Replaying a one-run function across lanes, with its loop-invariant part done beforehand."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ..._core.jaxprs import control_flow
from ..program import Operation, flatten
from . import control, patterns, rules
from .control import Staged
from .kernel import Target


def stage(target: Target, closed: Any, inputs: Sequence[Array | None]) -> Staged:
    """A one-run jaxpr as a function of all its inputs, for a block of runs.

    Every array, in and out, has a trailing axis of lanes or of size 1. Whatever depends on the
    `inputs` that are not None is computed now, outside any loop that calls the result.
    """
    program = patterns.with_long_products(patterns.without_repeats(flatten(closed)))
    known = {number: one_lane(value) for number, value in program.constants.items()}
    literal = {number for number, value in known.items() if isinstance(value, np.ndarray)}
    pairs = zip(program.inputs, inputs, strict=True)
    known.update({number: value for number, value in pairs if value is not None})
    outside = target._replace(fused=False, is_guarded=False)
    invariant, rest = program.split(known, target.is_guarded)
    fixed = {*known, *(number for each in invariant for number in each.outputs)}
    exposed = patterns.shifted_twice(program, fixed)

    def prepared(target: Target, operation: Operation, values: Sequence[Array | None]) -> Staged:
        run = prepare(target, operation, values)
        if exposed.isdisjoint(operation.outputs):
            return run
        return lambda values, active=None: list(map(target.rounded, run(values, active)))

    deferred: list[tuple[Operation, Staged]] = []
    for operation in invariant:
        values: list[Any] = [known[number] for number in operation.inputs]
        run = prepared(outside, operation, values)
        known.update(zip(operation.outputs, run(values), strict=True))
        # Constants and broadcasts cost less to repeat inside the loop than to load there.
        if literal.issuperset(operation.inputs):
            literal.update(operation.outputs)
            deferred.append((operation, run))
        elif operation.name == "broadcast_in_dim":
            deferred.append((operation, run))
    for operation in rest:
        values = [known.get(number) for number in operation.inputs]
        deferred.append((operation, prepared(target, operation, values)))

    stored = patterns.ends_of_long_chains(program) | patterns.partial_sums(program)
    stored |= patterns.reduced_tables(program, stored | fixed)

    def finish(arguments: Sequence[Array], active: Array | None = None) -> list[Array]:
        scope = dict(zip(program.inputs, arguments, strict=True)) | known
        for operation, run in deferred:
            results = run([scope[number] for number in operation.inputs], active)
            for number, result in zip(operation.outputs, results, strict=True):
                scope[number] = _stored(target, result) if number in stored else result
        return [scope[number] for number in program.outputs]

    return finish


def _stored(target: Target, value: Array) -> Array:
    if value.dtype == bool and target.fused:
        # Flags as wide as the floats that were compared need no packing.
        return target.stored(value.astype(np.int32)) != 0
    return target.stored(value)


def one_lane(value: Any) -> Any:
    if isinstance(value, jax.Array):
        return lax.expand_dims(value, [value.ndim])
    array = np.asarray(value)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)[..., None]


def prepare(target: Target, operation: Operation, known: Sequence[Array | None]) -> Staged:
    """One operation as a function of its inputs, of which those not None are `known` now."""
    if operation.name in control.RULES:
        return control.RULES[operation.name](
            stage, target, control_flow(operation.equation), list(known)
        )
    return lambda values, active=None: rules.apply(target, operation, list(values), active)
