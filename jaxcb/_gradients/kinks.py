"""Telling a kink from a jump, by algebra.

An element of an array is a formula in unknowns. It is continuous across the boundary `left = right`
of a comparison if, with that equation substituted, it is the same polynomial on every side. A
function such as `exp` is one more unknown, unless its arguments have become numbers.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from .._core import jaxprs

#: Each as a function of the sign of `left - right`, and of zero.
SWITCHES = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")} | {
    "sign": operator.sub
}
_COPIES = {"broadcast_in_dim", "convert_element_type", "copy", "stop_gradient"}
_KINKS = {"abs", "max", "min"}
# Zero times the logarithm of zero is zero in the limit. No other infinity is so weak.
_WEAKLY_INFINITE = {"log", "log1p", "log2", "max", "min"}
# How far to open the sides of a comparison. Most proofs need nothing of what is in them.
_DEPTHS = (0, 1, 2, 4, 16)
_MOST_MONOMIALS, _MOST_KINKS_OPENED, _MOST_REWRITES = 64, 3, 256
# Constants are written to float32's precision.
_ROUNDING = 1e-5

# The powers of numbered unknowns, the newest first.
_Monomial = tuple[tuple[int, int], ...]
_Polynomial = dict[_Monomial, float]
#: For each axis of an array, the axis that it has become by broadcasting.
Axes = tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """An array: a number, an elementwise formula in other terms, or else an unknown."""

    shape: tuple[int, ...] = ()
    number: float | None = None
    name: str = ""
    operands: tuple["Term", ...] = ()
    equation: JaxprEqn | None = None

    @functools.cached_property
    def is_constant(self) -> bool:
        return all(x.is_constant for x in self.operands) if self.name else self.number is not None

    @property
    def sides(self) -> tuple["Term", "Term"]:
        """Those of a comparison, or what a kink compares."""
        return self.operands[0], (*self.operands, _ZERO)[1]


_ZERO = Term(number=0.0)


class Switch(NamedTuple):
    """A comparison within a formula.

    Attributes:
        signs: Those that `left - right` can have, besides zero.
        is_analytic: Whether its sides have no kinks. They are then equal either for all values of
            an input, or for hardly any.
    """

    term: Term
    axes: Axes
    signs: tuple[int, ...] = (-1, 1)
    is_analytic: bool = False


class _Undefined(Exception):
    """A formula has no value on the boundary, as at a division by zero."""


def number_of(term: Term) -> float | None:
    """Its value, if it is made of numbers alone."""
    if not term.is_constant:
        return None
    try:
        return _number(_Algebra({}, set(), {}).value(term, _own_axes(term)))
    except _Undefined:
        return None


def is_continuous(term: Term, switch: Switch) -> bool:
    """Whether it is proved that `term` does not jump where `switch` does."""
    for depth in _DEPTHS:
        unknowns, kinks = _opened(switch.term.operands, depth)
        cases = itertools.product((0, 1), repeat=len(kinks := kinks[:_MOST_KINKS_OPENED]))
        algebras = (_Algebra({}, unknowns, dict(zip(kinks, case, strict=True))) for case in cases)
        try:
            if all(_meets(term, switch, algebra) for algebra in algebras):
                return True
        except (_Undefined, RecursionError):
            return False
        if not any(each.name for each in unknowns):
            break
    return False


def is_a_step(quotient: Term) -> bool:
    """Whether it is 0 / 0 at a kink, as `x / abs(x)` is."""
    for kink in _opened(quotient.operands, 4)[1]:
        algebra = _Algebra({}, _opened(kink.operands, 0)[0], {})
        try:
            side = algebra.beside(Switch(kink, _own_axes(kink)), 1)
            if not any(side.value(each, _own_axes(quotient)) for each in quotient.operands):
                return True
        except (_Undefined, RecursionError):
            continue
    return False


def _meets(term: Term, switch: Switch, algebra: "_Algebra") -> bool:
    def limit(sign: int, is_on_boundary: bool = True) -> _Polynomial | None:
        try:
            return algebra.beside(switch, sign, is_on_boundary).value(term, _own_axes(term))
        except _Undefined:
            return None

    if _number(algebra.difference(switch.term, switch.axes)):
        return True
    limits = [limit(sign) for sign in switch.signs]
    if _agree([*limits, limit(0)]):
        return True
    # One formula with a pole, and a guard that only fills the pole in, as in a safe division.
    has_pole = all(each is None or math.isinf(each.get((), 0)) for each in limits)
    return switch.is_analytic and has_pole and _agree([limit(x, False) for x in switch.signs])


def _opened(terms: tuple[Term, ...], depth: int) -> tuple[set[Term], list[Term]]:
    """The terms so many operations below these, and the kinks on the way."""

    def sources(terms: Iterator[Term] | tuple[Term, ...]) -> Iterator[Term]:
        for term in terms:
            if not term.is_constant:
                yield from sources(term.operands) if term.name in _COPIES else [term]

    level = dict.fromkeys(sources(terms))
    kinks: dict[Term, None] = {}
    for _ in range(depth):
        kinks |= dict.fromkeys(term for term in level if term.name in _KINKS)
        level = dict.fromkeys(sources(each for term in level for each in term.operands))
    return set(level), [kink for kink in kinks if kink not in level]


def _own_axes(term: Term) -> Axes:
    return tuple(range(len(term.shape)))


@dataclasses.dataclass
class _Algebra:
    """Formulas as polynomials, anywhere or else on one side of a boundary.

    Attributes:
        numbers: Of the unknowns.
        closed: Terms to take as unknowns.
        cases: For some kinks, which of its two pieces to take.
        boundary: The polynomial that is zero there.
    """

    numbers: dict[Hashable, int]
    closed: set[Term]
    cases: dict[Term, int]
    anywhere: "_Algebra | None" = None
    boundary: _Polynomial = dataclasses.field(default_factory=dict)
    sign: int = 0
    is_on_boundary: bool = False
    known: dict[tuple[Term, Axes], _Polynomial] = dataclasses.field(default_factory=dict)

    def beside(self, switch: Switch, sign: int, is_on_boundary: bool = True) -> "_Algebra":
        boundary = self.difference(switch.term, switch.axes)
        return _Algebra(self.numbers, self.closed, self.cases, self, boundary, sign, is_on_boundary)

    def difference(self, term: Term, axes: Axes) -> _Polynomial:
        left, right = (self.value(each, axes) for each in term.sides)
        return _sum(left, right, -1)

    def value(self, term: Term, axes: Axes) -> _Polynomial:
        axes = axes[: len(term.shape)]
        if (term, axes) not in self.known:
            found = self._reduced(self._worked_out(term, axes))
            is_long = len(found) > _MOST_MONOMIALS
            self.known[term, axes] = self._unknown(_key(found)) if is_long else found
        return self.known[term, axes]

    def _unknown(self, key: Hashable) -> _Polynomial:
        return {((self.numbers.setdefault(key, len(self.numbers)), 1),): 1.0}

    def _element(self, term: Term, axes: Axes) -> _Polynomial:
        return self._unknown((term, *(x for x, n in zip(axes, term.shape, strict=True) if n > 1)))

    def _worked_out(self, term: Term, axes: Axes) -> _Polynomial:
        name, equation = term.name, term.equation
        if term.number is not None:
            return _constant(term.number)
        if not name or term in self.closed:
            return self._element(term, axes)
        if name in SWITCHES:
            return self._compared(term, axes)
        if name == "select_n":
            return self._selected(term, axes)
        assert equation is not None
        if name == "broadcast_in_dim":
            axes = tuple(axes[axis] for axis in equation.params["broadcast_dimensions"])
        values = [self.value(each, axes) for each in term.operands]
        first, last, dtype = values[0], values[-1], jaxprs.type_of(equation.outvars[0]).dtype
        if name in _COPIES:
            return first
        if term in self.cases:
            return [first, _sum({}, first, -1) if name == "abs" else last][self.cases[term]]
        if name in ("add", "add_any", "sub", "neg"):
            return _sum({} if name == "neg" else first, last, 1 if "add" in name else -1)
        if name in ("mul", "square") or (name == "and" and dtype == np.bool_):
            return _product(first, last)
        if name == "integer_pow" and abs(power := equation.params["y"]) <= 8:
            base = first if power > 0 else self._inverse(first)
            return functools.reduce(_product, [base] * abs(power), _constant(1))
        if name == "div" and dtype.kind not in "iu":
            return _product(first, self._inverse(last))
        if name == "or" and dtype == np.bool_:
            return _sum(_sum(first, last), _product(first, last), -1)
        if None not in (numbers := list(map(_number, values))):
            return _constant(_evaluated(equation, numbers))
        if name in ("max", "min") and (gap := _number(_sum(first, last, -1))) is not None:
            return first if (gap > 0) == (name == "max") else last
        if name == "pow" and not first and (numbers[1] or 0) <= 0:
            raise _Undefined
        return self._unknown((name, str(equation.params), *map(_key, values)))

    def _compared(self, term: Term, axes: Axes) -> _Polynomial:
        if self.anywhere is not None:
            ratio = _ratio(self.anywhere.difference(term, axes), self.boundary)
            if ratio is not None:
                return _constant(SWITCHES[term.name](self.sign * np.sign(ratio), 0))
        gap = self._reduced(self.difference(term, axes))
        if not gap and not term.is_constant:
            # Another boundary runs along this one, and either side of it may be meant.
            return self._element(term, axes)
        if (number := _number(gap)) is not None:
            return _constant(SWITCHES[term.name](np.sign(number), 0))
        return self._unknown((term.name, _key(gap)))

    def _selected(self, term: Term, axes: Axes) -> _Polynomial:
        which, cases = self.value(term.operands[0], axes), term.operands[1:]
        if (number := _number(which)) is not None:
            return self.value(cases[int(number)], axes)
        values = [self.value(each, axes) for each in cases]
        return values[0] if _agree([*values]) else self._unknown((*map(_key, [which, *values]),))

    def _inverse(self, polynomial: _Polynomial) -> _Polynomial:
        # One over a logarithm vanishes too slowly to count as zero.
        if not polynomial or math.isinf(polynomial.get((), 0)):
            raise _Undefined
        single = polynomial if len(polynomial) == 1 else self._unknown(_key(polynomial))
        return {tuple((x, -n) for x, n in powers): 1 / factor for powers, factor in single.items()}

    def _reduced(self, polynomial: _Polynomial) -> _Polynomial:
        """Less the multiples of `boundary` that hold its leading monomial."""
        if not (self.is_on_boundary and self.boundary):
            return polynomial
        lead = max(self.boundary)
        over_lead = self._inverse({lead: self.boundary[lead]})
        for _ in range(_MOST_REWRITES):
            multiples = (x for x in polynomial if all(dict(x).get(u, 0) / n >= 1 for u, n in lead))
            if (powers := max(multiples, default=None)) is None:
                break
            quotient = _product({powers: polynomial[powers]}, over_lead)
            polynomial = _sum(polynomial, _product(quotient, self.boundary), -1)
        return polynomial


def _evaluated(equation: JaxprEqn, numbers: list[float | None]) -> float:
    pairs = zip(numbers, equation.invars, strict=True)
    operands = [np.asarray(number).astype(jaxprs.type_of(atom).dtype) for number, atom in pairs]
    with jax.core.eval_context(), jax.debug_nans(False), jax.debug_infs(False):
        result = float(jaxprs.bind(equation, *operands)[0])
    if math.isinf(result) and equation.primitive.name not in _WEAKLY_INFINITE:
        raise _Undefined
    return result


def _constant(number: float) -> _Polynomial:
    return _sum({}, {(): float(number)})


def _number(polynomial: _Polynomial) -> float | None:
    return polynomial.get((), 0.0) if polynomial.keys() <= {()} else None


def _sum(first: _Polynomial, second: _Polynomial, scale: float = 1) -> _Polynomial:
    total = dict(first)
    for powers, factor in second.items():
        result = total.pop(powers, 0) + scale * factor
        if math.isnan(result):
            raise _Undefined
        if math.isinf(result) or abs(result) > _ROUNDING * abs(scale * factor):
            total[powers] = result
    return {(): total[()]} if math.isinf(total.get((), 0)) else total


def _product(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    def times(one: _Monomial, other: _Monomial) -> _Monomial:
        powers = dict(one)
        powers |= {unknown: powers.get(unknown, 0) + power for unknown, power in other}
        return tuple(sorted(((x, n) for x, n in powers.items() if n), reverse=True))

    total: _Polynomial = {}
    for powers, factor in first.items():
        total = _sum(total, {times(powers, x): each for x, each in second.items()}, factor)
    return total


def _ratio(first: _Polynomial, second: _Polynomial) -> float | None:
    """The number by which `second` gives `first`, if there is one."""
    if not first or first.keys() != second.keys():
        return None
    ratio = first[max(first)] / second[max(first)]
    return None if _sum(first, second, -ratio) else ratio


def _agree(values: list[_Polynomial | None]) -> bool:
    first = values[0]
    return first is not None and all(
        each is not None
        and each.keys() == first.keys()
        and all(math.isclose(each[x], first[x], rel_tol=_ROUNDING) for x in first)
        for each in values
    )


def _key(polynomial: _Polynomial) -> Hashable:
    return frozenset((powers, f"{factor:.5e}") for powers, factor in polynomial.items())
