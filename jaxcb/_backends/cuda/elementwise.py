"""Operations on one element at a time. The functions that they name are in `prelude.cuh`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from .indexing import count_at
from .places import Place
from .scalars import c_type, kind, literal
from .step import Rule, Step
from .values import Recipe, Shape, Value
from .views import stretched
from .writer import Writer


class Form(NamedTuple):
    """A C++ expression in `{0}`, `{1}`, ..., the kinds of type that it takes, and its cost."""

    text: str
    kinds: str
    cost: int = 1


_DIVISION, _LIBRARY = 10, 30
_NUMBERS, _ORDERED, _BITS, _ANY = "iuf", "biuf", "biu", "biufck"
# fmt: off
_LIBRARY_NAMES = (
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "erf", "erfc", "exp",
    "exp2", "expm1", "lgamma", "log", "log1p", "log2", "sin", "sinh", "tan", "tanh",
)
# fmt: on
_FORMS = {
    "add": Form("plus({0}, {1})", _NUMBERS),
    "add_any": Form("plus({0}, {1})", _NUMBERS),
    "sub": Form("minus({0}, {1})", _NUMBERS),
    "mul": Form("times({0}, {1})", _NUMBERS),
    "square": Form("times({0}, {0})", _NUMBERS),
    "one_minus_square": Form("times(1 + {0}, 1 - {0})", "f", 3),
    "fmuladd": Form("plus(times({0}, {1}), {2})", "f", 2),
    "div": Form("quotient({0}, {1})", _NUMBERS, _DIVISION),
    "rem": Form("left_over({0}, {1})", _NUMBERS, _LIBRARY),
    "neg": Form("negated({0})", _NUMBERS),
    "abs": Form("magnitude({0})", _NUMBERS),
    "sign": Form("sign({0})", _NUMBERS, 3),
    "max": Form("greater({0}, {1})", _ORDERED),
    "min": Form("lesser({0}, {1})", _ORDERED),
    "clamp": Form("lesser(greater({0}, {1}), {2})", _ORDERED, 2),
    "eq": Form("{0} == {1}", _ANY),
    "ne": Form("!({0} == {1})", _ANY),
    "lt": Form("{0} < {1}", _ORDERED),
    "le": Form("{0} <= {1}", _ORDERED),
    "gt": Form("{0} > {1}", _ORDERED),
    "ge": Form("{0} >= {1}", _ORDERED),
    "eq_to": Form("total_order({0}) == total_order({1})", _ORDERED, 5),
    "lt_to": Form("total_order({0}) < total_order({1})", _ORDERED, 5),
    "le_to": Form("total_order({0}) <= total_order({1})", _ORDERED, 5),
    "and": Form("{0} & {1}", _BITS),
    "or": Form("{0} | {1}", _BITS),
    "xor": Form("{0} ^ {1}", _BITS),
    "not": Form("inverted({0})", _BITS),
    "shift_left": Form("shift_left({0}, {1})", "iu"),
    "shift_right_logical": Form("shift_right_logical({0}, {1})", "iu"),
    "shift_right_arithmetic": Form("shift_right_arithmetic({0}, {1})", "iu"),
    "clz": Form("leading_zeros({0})", "iu", 3),
    "population_count": Form("ones({0})", "iu", 3),
    "is_finite": Form("is_finite({0})", "f"),
    "floor": Form("floor({0})", "f"),
    "ceil": Form("ceil({0})", "f"),
    "nextafter": Form("next_after({0}, {1})", "f", _DIVISION),
    "sqrt": Form("sqrt({0})", "f", _DIVISION),
    "rsqrt": Form("1 / sqrt({0})", "f", 2 * _DIVISION),
    "logistic": Form("1 / (1 + exp(-{0}))", "f", _LIBRARY),
    "erf_inv": Form("inverse_erf({0})", "f", 2 * _LIBRARY),
    "atan2": Form("atan2({0}, {1})", "f", 2 * _LIBRARY),
    "complex": Form("{{{0}, {1}}}", "f", 0),
    "real": Form("{0}.first", "c", 0),
    "imag": Form("{0}.second", "c", 0),
    **{name: Form(f"{name}({{0}})", "f", _LIBRARY) for name in _LIBRARY_NAMES},
}


def mapped(
    writer: Writer, shape: Shape, dtype: Any, form: Form, values: Sequence[Value], name: str = ""
) -> Value:
    """`form` of the operands' elements, which are broadcast to `shape`."""
    operands = [
        value if value.size == 1 else stretched(writer, value, shape, range(len(shape)))
        for value in values
    ]

    def write(place: Place) -> str:
        return form.text.format(*(writer.at(operand, place) for operand in operands))

    recipes = tuple(operand.recipe for operand in operands)
    return Value.of(Recipe(shape, dtype, write, recipes, name, form.cost, is_aligned=True))


def apply(step: Step, form: Form, *values: Value) -> Value:
    step.require(all(kind(value.dtype) in form.kinds for value in values))
    return mapped(step.writer, step.shape, step.dtype, form, values, step.name)


def _by_form(step: Step, *values: Value) -> Value:
    # A product may ask for a wider type than its operands'.
    step.require(step.name != "mul" or all(value.dtype == step.dtype for value in values))
    # The library's functions are the most accurate that a card has, but promise no tolerance.
    step.require(not isinstance(step.params.get("accuracy"), lax.Tolerance))
    return apply(step, _FORMS[step.name], *values)


def _add(step: Step, left: Value, right: Value) -> Value:
    for counts, addend in ((left, right), (right, left)):
        if counts.shape == addend.shape and (index := _hot_index(addend.recipe)) is not None:
            return count_at(step.writer, counts, index)
    return _by_form(step, left, right)


def _hot_index(recipe: Recipe) -> Value | None:
    """`index`, if the recipe is the whole numbers `arange(n) == index`."""
    if recipe.name != "convert_element_type" or recipe.dtype.kind not in "iu":
        return None
    (test,) = recipe.operands
    if test.name != "eq" or len(test.shape) != 1:
        return None
    places, index = sorted(test.operands, key=lambda operand: operand.name != "iota")
    is_range = places.name == "iota" and places.shape == test.shape and places.dtype == np.int32
    return Value.of(index) if is_range and index.size == 1 < places.size else None


def _integer_pow(step: Step, value: Value) -> Value:
    exponent = step.params["y"]
    step.require(exponent >= 0 or kind(value.dtype) == "f")
    text = f"power<{abs(exponent)}>({{0}})"
    if exponent < 0:
        return apply(step, Form(f"1 / {text}", "f", _DIVISION), value)
    return apply(step, Form(text, _NUMBERS, exponent.bit_length()), value)


def _pow(step: Step, base: Value, exponent: Value) -> Value:
    step.require(kind(base.dtype) == "f")
    form = Form(f"pow({{0}}, {c_type(step.dtype)}({{1}}))", _NUMBERS, 3 * _LIBRARY)
    return apply(step, form, base, exponent)


def _polynomial(step: Step, x: Value, *coefficients: Value) -> Value:
    """By Horner's rule. The lowest power comes first."""
    text = f"{{{len(coefficients)}}}"
    for number in reversed(range(1, len(coefficients))):
        text = f"plus(times({text}, {{0}}), {{{number}}})"
    step.require(coefficients and all(each.dtype == step.dtype for each in (x, *coefficients)))
    return apply(step, Form(text, _NUMBERS, 2 * len(coefficients)), x, *coefficients)


def _round(step: Step, value: Value) -> Value:
    to_even = step.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return apply(step, Form("rint({0})" if to_even else "round({0})", "f"), value)


def _select_n(step: Step, which: Value, *cases: Value) -> Value:
    if which.dtype == bool and len(cases) == 2:
        return apply(step, Form("{0} ? {2} : {1}", _ANY), which, *cases)
    text = f"{{{len(cases)}}}"
    for number in reversed(range(1, len(cases))):
        text = f"{{0}} < {number} ? {{{number}}} : {text}"
    return apply(step, Form(text, _ANY, len(cases) - 1), which, *cases)


def _convert_element_type(step: Step, value: Value) -> Value:
    if value.dtype == step.dtype:
        return value
    step.require(kind(step.dtype) in _ORDERED)
    if kind(value.dtype) == "f" and step.dtype.kind in "iu":
        limits = np.iinfo(step.dtype)
        ends = ", ".join(literal(end, step.dtype) for end in (limits.min, limits.max))
        return apply(step, Form(f"truncated({{0}}, {ends})", "f", 4), value)
    return apply(step, Form(f"{c_type(step.dtype)}({{0}})", _ORDERED), value)


def _bitcast_convert_type(step: Step, value: Value) -> Value:
    step.require(value.shape == step.shape and kind(step.dtype) in _NUMBERS)
    return apply(step, Form(f"bitcast<{c_type(step.dtype)}>({{0}})", _NUMBERS, 0), value)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_FORMS, _by_form),
    "add": _add,
    "bitcast_convert_type": _bitcast_convert_type,
    "convert_element_type": _convert_element_type,
    "integer_pow": _integer_pow,
    "polynomial": _polynomial,
    "pow": _pow,
    "round": _round,
    "select_n": _select_n,
}
# On constants these are exact, and the compiler does them for nothing.
FOLDED = {name for name, form in _FORMS.items() if form.cost <= 1} | {
    "convert_element_type",
    "select_n",
}
