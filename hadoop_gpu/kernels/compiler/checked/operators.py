"""Python's operators, and its test for truth, on any operands."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import (
    complex_numbers,
    floats,
    integers,
    numpy_numbers,
    strings,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import (
    Emitter,
    Refusal,
    Value,
    by_kind,
    literal,
    not_for,
    number,
)
from hadoop_gpu.kernels.compiler.checked.integers import COMPARISONS
from hadoop_gpu.kernels.compiler.checked.kinds import FLOATS, I1, I64, NUMPY_KINDS, PYTHON_INTEGERS, is_text
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_object

_ON_FLOATS = {**floats.ARITHMETIC, operator.floordiv: "", operator.mod: "", operator.pow: ""}
SYMBOLS: dict[Any, str] = COMPARISONS | {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.pow: "**",
    operator.lshift: "<<",
    operator.rshift: ">>",
    operator.and_: "&",
    operator.or_: "|",
    operator.xor: "^",
}


def apply(emitter: Emitter, function: Any, *values: Value) -> Value:
    return emitter.each(for_operator(function), *values)


@functools.cache
def for_operator(function: Any) -> Callable[..., Value]:
    chosen: Any = _binary if function in SYMBOLS else _unary
    return by_kind(lambda emitter, *values: chosen(emitter, function, *values))


def holds(emitter: Emitter, function: Any, a: Value, b: Value) -> Any:
    return truth(emitter, apply(emitter, function, a, b)).llvm


@by_kind
def truth(emitter: Emitter, value: Value) -> Value:
    if value.kind in (bool, np.bool_):
        return number(bool, value.llvm)
    if value.kind:
        return number(bool, holds(emitter, operator.ne, value, literal(0)))
    if is_object(value):
        return number(bool, value.type.truth(emitter, value))
    if value.type == types.none or tuples.is_tuple(value):
        return number(bool, I1(value.type != types.none and len(value.type) > 0))
    if is_text(value.type) or isinstance(value.type, types.RangeType):
        return number(bool, emitter.builder.icmp_signed("!=", emitter.numba(len, value).llvm, I64(0)))
    raise not_for("a condition", value)


def if_false(emitter: Emitter, value: Value) -> Value:
    """A date or a struct is false only if it is None, so `row.day and row.day.year` can have the year's type."""
    own = value.type.type if isinstance(value.type, types.Optional) else value.type
    is_always_true = isinstance(own, Object) and type(own).truth is Object.truth and not hasattr(own, "cases")
    return emitter.none() if is_always_true else value


@by_kind
def is_same(emitter: Emitter, a: Value, b: Value) -> Value:
    if types.none in (a.type, b.type):
        return number(bool, I1(a.type == b.type))
    if bool in (a.kind, b.kind):
        if any(getattr(each.type, "may_be_int", False) for each in (a, b)):
            emitter.require(I1(0), faults.WRONG_TYPE)  # A variable for decimals keeps a boolean as a number.
        return apply(emitter, operator.eq, a, b) if a.kind is b.kind else number(bool, I1(0))
    raise Refusal("`is` compares only with None, True or False; use == for other values", faults.WRONG_TYPE)


def _binary(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    kinds = (a.kind, b.kind)
    if None in kinds:
        return _on_others(emitter, function, a, b)
    if complex in kinds:
        return complex_numbers.binary(emitter, function, a, b)
    if a.kind in NUMPY_KINDS or b.kind in NUMPY_KINDS:
        return numpy_numbers.binary(emitter, function, a, b)
    if function in COMPARISONS:
        return number(bool, (floats if float in kinds else integers).compare(emitter, function, a, b))
    if float in kinds:
        if function not in _ON_FLOATS:
            raise not_for(SYMBOLS[function], a, b)
        return floats.binary(emitter, function, a, b)
    if function is operator.pow and b.kind is not bool and (b.literal is None or b.literal < 0):
        return emitter.choose(
            holds(emitter, operator.lt, b, literal(0)),
            lambda: floats.binary(emitter, function, a, b),
            lambda: integers.binary(emitter, function, a, b),
        )
    return integers.binary(emitter, function, a, b)


def _on_others(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    if types.none in (a.type, b.type) and function in (operator.eq, operator.ne):
        if not any(isinstance(value.type, types.Array) and not is_text(value.type) for value in (a, b)):
            return number(bool, I1((a.type == b.type) == (function is operator.eq)))
    elif tuples.is_tuple(a) and tuples.is_tuple(b) and (function is operator.add or function in COMPARISONS):
        items = tuples.items(emitter, a), tuples.items(emitter, b)
        if function is operator.add:
            return tuples.build(emitter, *items[0], *items[1])
        return _compare_in_order(emitter, function, *items)
    elif types.none not in (a.type, b.type):
        return _on_objects(emitter, function, strings.wrapped(emitter, a), strings.wrapped(emitter, b))
    raise not_for(SYMBOLS[function], a, b)


def _on_objects(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    if (
        function in (operator.eq, operator.ne)
        and strings.STR in (a.type, b.type)
        and (a.kind or b.kind)
        and emitter.is_varied
    ):
        return number(bool, I1(function is operator.ne))
    for own in (value.type for value in (a, b) if is_object(value)):
        if result := own.binary(emitter, function, a, b):
            return result
    hint = ""
    if function is operator.mod and isinstance(a.type, strings.Text):
        raise Refusal("in job code, the format before % must be a constant")
    if {a.type, b.type} == {strings.STR, strings.BYTES}:
        hint = strings.MIXED
    elif strings.STR in (a.type, b.type) and any(hasattr(each.type, "in_iso_form") for each in (a, b)):
        hint = ". Write a date as date(2024, 1, 31), and a time as datetime(2024, 1, 31, 8, 15)"
    elif strings.BYTES in (a.type, b.type):
        hint = ". An item of bytes is a number, as in `line[0] == ord('#')`"
    raise Refusal(f"{not_for(SYMBOLS[function], a, b)}{hint}")


def _compare_in_order(emitter: Emitter, function: Any, left: list[Value], right: list[Value]) -> Value:
    if not left or not right:
        return number(bool, I1(function(len(left), len(right))))
    return emitter.choose(
        is_equal_item(emitter, left[0], right[0]),
        lambda: _compare_in_order(emitter, function, left[1:], right[1:]),
        lambda: (
            apply(emitter, function, left[0], right[0])
            if function not in (operator.eq, operator.ne)
            else number(bool, I1(function is operator.ne))
        ),
    )


def is_equal_item(emitter: Emitter, a: Value, b: Value) -> Any:
    """Inside a sequence a NaN equals the same object, and compiled code has no objects."""

    def is_equal(emitter: Emitter, a: Value, b: Value) -> Value:
        if a.kind in FLOATS and b.kind in FLOATS:
            both = emitter.builder.and_(floats.is_nan(emitter, a.llvm), floats.is_nan(emitter, b.llvm))
            emitter.forbid(both, faults.NAN_IDENTITY)
        return number(bool, holds(emitter, operator.eq, a, b))

    return emitter.each(is_equal, a, b).llvm


def _unary(emitter: Emitter, function: Any, value: Value) -> Value:
    """For -, +, ~ and `abs`."""
    if is_object(value):
        return value.type.unary(emitter, function, value)
    if value.kind in NUMPY_KINDS:
        return numpy_numbers.unary(emitter, function, value)
    if value.kind in PYTHON_INTEGERS:
        value = integers.as_python(emitter, value)
        if function is operator.invert:
            return integers.binary(emitter, operator.xor, value, literal(-1))
        is_negated = (
            holds(emitter, operator.lt, value, literal(0))
            if function is abs
            else I1(function is operator.neg)
        )
        return emitter.choose(
            is_negated, lambda: integers.binary(emitter, operator.sub, literal(0), value), lambda: value
        )
    if value.kind is None or function is operator.invert:
        raise not_for(function.__name__, value)
    if function is operator.pos:
        return value
    if value.kind is float:
        x = value.llvm
        return number(
            float, floats.c_function(emitter, "fabs", x) if function is abs else floats.negated(emitter, x)
        )
    parts = emitter.parts(value.llvm)
    if function is abs:
        return number(float, floats.checked(emitter, floats.c_function(emitter, "hypot", *parts), *parts))
    return complex_numbers.of_parts(emitter, *(floats.negated(emitter, part) for part in parts))


@by_kind
def low_bits(emitter: Emitter, value: Value, modulus: Value, mask: Value) -> Value:
    """`value % modulus`, for a constant power of two. For an integer that is a mask."""
    if value.kind in PYTHON_INTEGERS:
        return integers.binary(emitter, operator.and_, value, mask)
    return apply(emitter, operator.mod, value, modulus)
