"""How the results of traced code depend on its inputs: continuously, by jumps, or not at all.

An operation jumps unless a table here says that it does not. A comparison is held open while its
result goes through elementwise operations, and is forgotten once one of them is proved continuous.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from .._backends.cpu.kernel import ELEMENTWISE
from .._core import jaxprs
from . import kinks
from .derivatives import is_known_function, overrides_derivative
from .kinks import Switch, Term

# fmt: off
# Analytic wherever they are finite, and not negative if their operands are not.
_KEEP_SIGN = {
    "add", "add_any", "broadcast_in_dim", "concatenate", "conv_general_dilated",
    "convert_element_type", "copy", "cumprod", "cumsum", "device_put", "div", "dot_general",
    "dynamic_slice", "dynamic_update_slice", "expm1", "gather", "integer_pow", "log1p", "mul",
    "name", "optimization_barrier", "pad", "pow", "real", "reduce_prod", "reduce_sum",
    "reduce_window_sum", "reshape", "rev", "scatter", "scatter-add", "scatter-mul", "select_n",
    "sharding_constraint", "slice", "split", "squeeze", "stack", "stop_gradient", "tanh", "tile",
    "transpose", "unstack", "write_cells",
}
_NOT_NEGATIVE = {
    "abs", "cosh", "erfc", "exp", "exp2", "iota", "logistic", "rsqrt", "sqrt", "square",
}
_KINKED = {
    "abs", "clamp", "cummax", "cummin", "max", "min", "reduce_max", "reduce_min",
    "reduce_window_max", "reduce_window_min", "scatter-max", "scatter-min",
}
# These leave the finite numbers where an operand is negative or zero,
_NEED_POSITIVE = {
    "digamma", "igamma", "igammac", "lgamma", "log", "log1p", "log2", "polygamma", "pow",
    "random_gamma", "rsqrt", "sqrt",
}
# and these in other places.
_PARTIAL = {"acos", "acosh", "asin", "atanh", "cholesky", "erf_inv", "regularized_incomplete_beta"}
_CONTINUOUS = _KEEP_SIGN | _NOT_NEGATIVE | _KINKED | _NEED_POSITIVE | _PARTIAL | {
    "asinh", "atan", "bessel_i0e", "bessel_i1e", "cbrt", "complex", "conj", "cos", "cumlogsumexp",
    "erf", "fft", "fmuladd", "imag", "neg", "one_minus_square", "polynomial", "scatter-sub", "sin",
    "sinh", "sinpi", "sub", "tan", "triangular_solve", "tridiagonal_solve",
}
# fmt: on
# One result is continuous, and the others follow its order.
_RANKINGS = {"sort": 0, "top_k": 0, "svd": 0, "eigh": 1}
_Names = frozenset[str]
_Jumps = frozenset[tuple[str, str]]


class Reach(NamedTuple):
    """The inputs, by name, that reach a value.

    Attributes:
        somehow: By any path.
        jumps: Those in which it may jump, each with the line at fault.
        kinked: Those that pass a kink, and so may hold it constant over part of their range.
        unbounded: Those that may decide whether it is finite.
        is_signed: Whether it may be negative.
        switches: The comparisons in its `term` that are open, each with the jumps that it would be.
    """

    somehow: _Names = frozenset()
    jumps: _Jumps = frozenset()
    kinked: _Names = frozenset()
    unbounded: _Names = frozenset()
    is_signed: bool = True
    switches: frozenset[tuple[Switch, _Jumps]] = frozenset()
    term: Term | None = None


def merged(reaches: Sequence[Reach]) -> Reach:
    """Of a continuous function of these values, which has no formula."""
    would_be = (jumps for each in reaches for _, jumps in each.switches)
    return Reach(
        somehow=frozenset().union(*(each.somehow for each in reaches)),
        jumps=frozenset().union(*(each.jumps for each in reaches), *would_be),
        kinked=frozenset().union(*(each.kinked for each in reaches)),
        unbounded=frozenset().union(*(each.unbounded for each in reaches)),
        is_signed=any(each.is_signed for each in reaches),
    )


def settled(step: Callable[[list[Reach]], Sequence[Reach]], first: Sequence[Reach]) -> list[Reach]:
    """What reaches a loop's carry after any number of steps."""
    carry = [merged([each]) for each in first]
    while (grown := [merged(pair) for pair in zip(carry, step(carry), strict=True)]) != carry:
        carry = grown
    return carry


def follow(
    closed: ClosedJaxpr,
    inputs: Sequence[Reach],
    *,
    cuts_first: bool = False,
    is_replayed: bool = True,
) -> list[Reach]:
    """What reaches each result.

    Args:
        cuts_first: Later operations see the first result as given, and not as computed.
        is_replayed: Whether it is differentiated through `with_true_derivatives`. If not, a
            derivative that a user has overridden counts as a jump.
    """
    follower, first = _Follower(is_replayed), []

    def apply(equation: JaxprEqn, operands: list[Reach]) -> list[Reach]:
        results = follower.apply(None, False, equation, operands)
        for place, variable in enumerate(equation.outvars):
            if cuts_first and variable is closed.jaxpr.outvars[0]:
                first.append(results[place])
                results[place] = _named(Reach(), variable)
        return results

    named = list(map(_named, inputs, closed.jaxpr.invars))
    results = jaxprs.walk(closed, named, apply, follower.constant)
    return [merged([each]) for each in (*first, *results[len(first) :])]


@dataclasses.dataclass
class _Follower:
    """`terms` gives equal computations one term. Within a known function nothing jumps."""

    is_replayed: bool
    terms: dict[Hashable, Term] = dataclasses.field(default_factory=dict)

    def constant(self, value: np.ndarray) -> Reach:
        if isinstance(value, np.ndarray):
            is_real = value.dtype.kind in "biuf"
            if is_real and value.size == 1:
                number = float(value.item())
                term = self.terms.setdefault(number, Term(number=number))
                return Reach(is_signed=number < 0, term=term)
            return Reach(is_signed=not is_real or bool((value < 0).any()), term=Term(value.shape))
        return Reach(term=Term(value.shape))

    def apply(
        self, caller: JaxprEqn | None, is_known: bool, equation: JaxprEqn, operands: list[Reach]
    ) -> list[Reach]:
        is_known = is_known or is_known_function(equation, caller)
        apply = functools.partial(self.apply, jaxprs.caller_within(equation, caller), is_known)
        step = _Step(equation, caller, is_known)

        def run(body: ClosedJaxpr, inputs: Sequence[Reach]) -> list[Reach]:
            named = list(map(_named, inputs, body.jaxpr.invars))
            return jaxprs.walk(body, named, apply, self.constant)

        if not (self.is_replayed or is_known) and overrides_derivative(equation, caller):
            results = [step.jumped(merged(operands))] * len(equation.outvars)
        elif body := jaxprs.called(equation):
            results = run(body, operands)
        elif isinstance(flow := jaxprs.control_flow(equation), jaxprs.Cond):
            cases = zip(*(run(each, operands[1:]) for each in flow.branches), strict=True)
            pairs = zip(cases, equation.outvars, strict=True)
            results = [_selected(operands[0], each, _shape(variable)) for each, variable in pairs]
        elif flow is not None:
            results = _looped(flow, operands, run)
        else:
            results = self._primitive(step, operands)
        return list(map(_named, results, equation.outvars))

    def _primitive(self, step: "_Step", operands: list[Reach]) -> list[Reach]:
        equation, name = step.equation, step.name
        terms = tuple(each.term for each in operands if each.term)
        types = tuple(atom.aval for atom in equation.invars)
        is_pure = not (equation.effects or "callback" in name or jaxprs.inner_jaxprs(equation))
        key = (name, str(equation.params), terms, types) if is_pure else object()
        if name == "stop_gradient" and (step.is_known or step.is_ours):
            # The libraries stop only what cancels, such as the shift in a soft-max.
            return [Reach()]
        if step.has_formula:
            term = Term(_shape(equation.outvars[0]), None, name, terms, equation)
            return [step.elementwise(self.terms.setdefault(key, term), operands)]
        return [
            step.result(place, operands)._replace(
                term=self.terms.setdefault((key, place), Term(_shape(variable)))
            )
            for place, variable in enumerate(equation.outvars)
        ]


@dataclasses.dataclass
class _Step:
    """The rules for one primitive operation."""

    equation: JaxprEqn
    caller: JaxprEqn | None
    is_known: bool

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def is_ours(self) -> bool:
        return jaxprs.users_line(self.equation, self.caller) is None

    @property
    def has_formula(self) -> bool:
        name, atoms = self.name, [*self.equation.invars, *self.equation.outvars]
        is_elementwise = name in ELEMENTWISE or name == "broadcast_in_dim"
        is_real = all(getattr(_dtype(atom), "kind", "key") in "biuf" for atom in atoms)
        return is_elementwise and is_real and (name in kinks.SWITCHES or not self._rounds(0))

    def _rounds(self, place: int) -> bool:
        """Whether a result can jump while the operands move continuously."""
        name, result = self.name, self.equation.outvars[place]
        if name in _RANKINGS:
            return place != _RANKINGS[name] or not _is_float(result)
        if name == "convert_element_type" and _is_float(self.equation.invars[0]):
            return not _is_float(result) or _dtype(result).itemsize < 2
        if name == "convert_element_type":
            # To a truth value it is a comparison with zero, and has no formula.
            return _dtype(result) == np.bool_ and _dtype(self.equation.invars[0]) != np.bool_
        return name not in _CONTINUOUS and name not in ("and", "or", "not")

    def jumped(self, reach: Reach) -> Reach:
        new = reach.somehow - {name for name, _ in reach.jumps}
        line = jaxprs.source_line(self.caller or self.equation) if new else ""
        return reach._replace(jumps=reach.jumps | {(name, line) for name in new})

    def result(self, place: int, operands: list[Reach]) -> Reach:
        """What reaches one result, with no regard to its formula."""
        name, result = self.name, self.equation.outvars[place]
        pairs = list(zip(operands, self.equation.invars, strict=True))
        if name == "write_cells":
            pairs = [pairs[0], *pairs[1 + place :: len(self.equation.outvars)]]
        elif name == "optimization_barrier" or (name == "sort" and place == 0):
            pairs = [pairs[place]]
        reach = merged([each for each, _ in pairs])
        if name == "is_finite":
            return self._tests_finiteness(reach)
        if self._rounds(place) and self.is_known:
            reach = reach if _is_float(result) else _without_motion(reach)
        elif self._rounds(place):
            reach = self.jumped(reach)
        values = [each for each, atom in pairs if _dtype(atom) == _dtype(result)] or operands
        return reach._replace(
            kinked=reach.somehow if name in _KINKED or name in _RANKINGS else reach.kinked,
            unbounded=reach.unbounded | self._unbounded(operands),
            is_signed=self._is_signed(values) and _dtype(result) != np.bool_,
        )

    def _is_signed(self, values: list[Reach]) -> bool:
        name, signs = self.name, [each.is_signed for each in values]
        is_inner = name == "dot_general" and all(len(_shape(x)) == 1 for x in self.equation.invars)
        is_inner = is_inner and not _shape(self.equation.outvars[0])
        is_square = (name == "mul" or is_inner) and values[0].term is values[-1].term
        is_even = name == "integer_pow" and self.equation.params["y"] % 2 == 0
        if name in _NOT_NEGATIVE or is_square or is_even:
            return False
        if name in _KEEP_SIGN or name in _KINKED:
            return all(signs) if name == "max" else any(signs)
        return True

    def _unbounded(self, operands: list[Reach]) -> _Names:
        """An operand with no kinks is zero for all values of an input, or for hardly any."""
        name = self.name
        if name == "div" or (name == "integer_pow" and self.equation.params["y"] < 0):
            return operands[-1].kinked
        if name in _NEED_POSITIVE:
            return operands[0].somehow if operands[0].is_signed else operands[0].kinked
        return merged(operands).somehow if name in _PARTIAL else frozenset()

    def _tests_finiteness(self, reach: Reach) -> Reach:
        moving = Reach(reach.unbounded, reach.jumps)
        if reach.unbounded and not (self.is_known or self.is_ours):
            moving = self.jumped(moving)
        return _without_motion(moving)

    def elementwise(self, term: Term, operands: list[Reach]) -> Reach:
        if self.name in kinks.SWITCHES:
            return self._compared(term, operands)._replace(term=term)
        switches = frozenset().union(*(each.switches for each in operands))
        reach = self.result(0, [each._replace(switches=frozenset()) for each in operands])
        if self.name == "broadcast_in_dim":
            places = self.equation.params["broadcast_dimensions"]
            switches = frozenset(
                (switch._replace(axes=tuple(places[axis] for axis in switch.axes)), jumps)
                for switch, jumps in switches
            )
        may_be_a_step = self.name == "div" and operands[1].somehow and not self.is_known
        if may_be_a_step and reach.kinked and kinks.is_a_step(term):
            reach = self.jumped(reach)
        reach = reach._replace(switches=switches, term=term)
        can_close = len(operands) > 1 and _is_float(self.equation.outvars[0])
        return _closed(reach) if can_close else reach

    def _compared(self, term: Term, operands: list[Reach]) -> Reach:
        reach = merged(operands)._replace(is_signed=self.name == "sign")
        if self.is_known or not reach.somehow:
            return _without_motion(reach)._replace(is_signed=reach.is_signed)
        numbers = list(map(kinks.number_of, term.sides))
        if term.sides[0] is term.sides[1] or any(math.isinf(each or 0) for each in numbers):
            return self._tests_finiteness(reach)
        signs: tuple[int, ...] = (-1, 1)
        # A root is never negative, but its NaN compares as if it were.
        if numbers[1] == 0 and not (operands[0].is_signed or reach.unbounded):
            signs = (1,)
        elif numbers[0] == 0 and not (operands[-1].is_signed or reach.unbounded):
            signs = (-1,)
        switch = Switch(term, tuple(range(len(term.shape))), signs, not reach.kinked)
        return reach._replace(switches=frozenset([(switch, self.jumped(reach).jumps)]))


def _without_motion(reach: Reach) -> Reach:
    """Of a value that changes only where it is known to jump already."""
    return Reach(frozenset(name for name, _ in reach.jumps), reach.jumps, is_signed=False)


def _closed(reach: Reach) -> Reach:
    """Without the switches across which it is continuous. They leave kinks."""
    assert reach.term is not None
    proved = {each for each in reach.switches if kinks.is_continuous(reach.term, each[0])}
    kinked = reach.kinked.union(name for _, jumps in proved for name, _ in jumps)
    return reach._replace(switches=reach.switches - proved, kinked=kinked)


def _selected(which: Reach, cases: Sequence[Reach], shape: tuple[int, ...]) -> Reach:
    operands = which, *cases
    term = Term(shape, None, "select_n", tuple(each.term for each in operands if each.term))
    reach = merged([each._replace(switches=frozenset()) for each in operands])
    switches = frozenset().union(*(each.switches for each in operands))
    return _closed(reach._replace(switches=switches, term=term))


def _looped(
    flow: jaxprs.While | jaxprs.Scan,
    operands: list[Reach],
    run: Callable[[ClosedJaxpr, Sequence[Reach]], list[Reach]],
) -> list[Reach]:
    if isinstance(flow, jaxprs.While):
        for_test, for_body, first = flow.split(operands)

        def step(carry: list[Reach]) -> list[Reach]:
            (goes_on,) = run(flow.test, [*for_test, *carry])
            return [merged([goes_on, each]) for each in run(flow.body, [*for_body, *carry])]

        return settled(step, first)
    constants, first, sequences = flow.split(operands)
    # A formula for a whole sequence is not one for its rows.
    rows = [merged([each]) for each in sequences]
    last = settled(lambda carry: run(flow.body, [*constants, *carry, *rows])[: flow.carried], first)
    stacks = run(flow.body, [*constants, *last, *rows])[flow.carried :]
    return [*last, *(merged([each]) for each in stacks)]


def _named(reach: Reach, variable: object) -> Reach:
    return reach if reach.term else reach._replace(term=Term(_shape(variable)))


def _shape(atom: object) -> tuple[int, ...]:
    return getattr(getattr(atom, "aval", None), "shape", ())


def _dtype(atom: object) -> np.dtype:
    return getattr(getattr(atom, "aval", None), "dtype", np.dtype(object))


def _is_float(atom: object) -> bool:
    return jnp.issubdtype(_dtype(atom), jnp.inexact)
