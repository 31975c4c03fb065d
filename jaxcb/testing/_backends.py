"""Setting a back end's steps against plain JAX, with allowance for rounding.

Rounding can decide a near-tie, after which two runs have nothing in common. So each step is
compared alone, from the same state, and a difference counts only if plain JAX keeps to its own
answer when every rounding is disturbed.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from .._backends.program import flatten
from .._core.jaxprs import Cond, Scan, While, bind, control_flow, rebuilt
from .._engine import Sample
from ._promises import numbers_in

# A near-tie falls the same way in all of them about once in 2^32.
_TRIALS = 32
# In units of the last place: the disturbance of one rounding, and the difference always allowed.
_DISTURBANCE, _TOLERANCE = 16, 64
# A disturbed loop may never meet its test.
_MOST_STEPS = 1000
# fmt: off
_EXACT = frozenset({
    "abs", "broadcast_in_dim", "ceil", "clamp", "concatenate", "convert_element_type", "copy",
    "dynamic_slice", "dynamic_update_slice", "floor", "gather", "iota", "max", "min", "neg", "pad",
    "reduce_max", "reduce_min", "reshape", "rev", "round", "select_n", "sign", "slice", "sort",
    "squeeze", "stack", "stop_gradient", "transpose", "write_cells", "bitcast_convert_type",
})
# fmt: on


def compare_with_plain_jax(samples: Iterable[Sample]) -> None:
    # These run too few times to be worth optimising.
    jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    plain = functools.cache(lambda program: jit(jaxpr_as_fun(program)))
    disturbed = functools.cache(lambda program: jit(functools.partial(_trials, program)))
    for when, program, inputs, results, names in samples:
        expected, found = numbers_in(plain(program)(*inputs)), numbers_in(results)
        excess = [_excess(*pair) for pair in zip(found, expected, strict=True)]
        if not any(excess):
            continue
        trials = numbers_in(disturbed(program)(inputs))
        spreads = [_excess(*pair, tolerance=0) for pair in zip(trials, expected, strict=True)]
        # Where a choice hangs on rounding, anything may follow from it.
        if any(spread and _is_whole(leaf) for spread, leaf in zip(spreads, expected, strict=True)):
            continue
        for place, name in enumerate(names):
            if excess[place] > 8 * spreads[place]:
                raise AssertionError(
                    f"{when}, {name}{_worst(found[place], expected[place])}. That is a fault of "
                    'jaxcb\'s, which backend="scan" avoids'
                )


def _worst(found: np.ndarray, expected: np.ndarray) -> str:
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(found.astype(complex) - expected), nan=0)
    errors = np.where(np.isnan(found) != np.isnan(expected), np.inf, errors)
    place = np.unravel_index(errors.argmax(), errors.shape)
    return f"{list(map(int, place)) or ''} is {found[place]} and not {expected[place]}"


def _is_whole(array: Any) -> bool:
    return not jnp.issubdtype(array.dtype, jnp.inexact)


def _excess(found: np.ndarray, expected: np.ndarray, tolerance: int = _TOLERANCE) -> float:
    """The greatest difference, less what the last places of the greatest number allow."""
    if (is_same := (found == expected).all()) or _is_whole(expected):
        return float(not is_same)
    unit = float(jnp.finfo(expected.dtype).eps)
    found, expected = (each.astype(complex) for each in np.broadcast_arrays(found, expected))
    is_finite = np.isfinite(found) & np.isfinite(expected)
    if not np.array_equal(found[~is_finite], expected[~is_finite], equal_nan=True):
        return np.inf
    found, expected = found[is_finite], expected[is_finite]
    allowed = tolerance * unit * np.abs(expected).max(initial=0)
    return max(0, float(np.abs(found - expected).max(initial=0) - allowed))


def _trials(program: Any, inputs: list[Array]) -> list[Array]:
    keys = jax.random.split(jax.random.key(0), _TRIALS)
    return lax.map(lambda key: _disturbed(program, key, inputs), keys)


def _disturbed(closed: ClosedJaxpr, key: Array, inputs: Sequence[Array]) -> list[Array]:
    """A jaxpr's results, with the last places of each rounded number drawn at random."""
    program = flatten(closed)
    scope = program.constants | dict(zip(program.inputs, inputs, strict=True))
    for number, (name, equation, used, defined, _) in enumerate(program.operations):
        values = [scope[each] for each in used]
        own = key if name in _EXACT else jax.random.fold_in(key, number)
        if flow := control_flow(equation):
            results = _disturbed_flow(flow, own, values)
        else:
            if name in ("reduce_sum", "cumsum", "dot_general"):
                # Terms may cancel, and leave a sum far smaller than its error.
                values[0] = _shaken(values[0], jax.random.fold_in(own, 0))
            results = bind(equation, *values)
            results = results if name in _EXACT else [_shaken(each, own) for each in results]
        scope.update(zip(defined, results, strict=True))
    return [jnp.asarray(scope[each]) for each in program.outputs]


def _disturbed_flow(flow: Cond | While | Scan, key: Array, values: list[Array]) -> list[Array]:
    def run(body: ClosedJaxpr, inputs: list[Array]) -> tuple[list[Array], Array]:
        return _disturbed(body, key, inputs), jnp.int32(1)

    return rebuilt(flow, values, run, jnp.int32(0), jnp.add, lambda n: n < 2 * _MOST_STEPS)[0]


def _shaken(value: Array, key: Array) -> Array:
    if _is_whole(value):
        return value
    size = _DISTURBANCE * float(jnp.finfo(value.dtype).eps)
    factor = jax.random.uniform(key, value.shape, minval=1 - size, maxval=1 + size)
    return value * factor.astype(value.dtype)
