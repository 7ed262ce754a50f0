"""The builtins and the functions of `math` and NumPy that job code may call."""

import decimal
import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import faults, language, reductions
from hadoop_gpu.kernels.compiler.checked import (
    complex_numbers,
    decimals,
    floats,
    gamma,
    integers,
    lists,
    moments,
    numpy_numbers,
    sequences,
    strings,
    text_methods,
    tuples,
)
from hadoop_gpu.kernels.compiler.checked.emitter import (
    Emitter,
    Operation,
    Refusal,
    Value,
    by_kind,
    literal,
    not_for,
    number,
)
from hadoop_gpu.kernels.compiler.checked.floats import c_function, checked, real
from hadoop_gpu.kernels.compiler.checked.kinds import (
    F64,
    FLOATS,
    I1,
    I32,
    I64,
    NUMPY_FLOATS,
    NUMPY_INTEGERS,
    PYTHON_INTEGERS,
    Long,
)
from hadoop_gpu.kernels.compiler.checked.objects import is_none, is_object
from hadoop_gpu.kernels.compiler.checked.operators import SYMBOLS, apply, for_operator, holds, is_same, truth

# These give an infinity only at the edge of their domain.
_WITH_POLES = ("log", "log2", "log10", "log1p", "atanh")
_OF_ONE = (
    *_WITH_POLES, "sqrt", "cbrt", "exp", "exp2", "expm1", "fabs", "erf", "erfc",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh",
)  # fmt: skip
_OF_TWO = ("atan2", "copysign", "fmod", "remainder", "pow", "hypot", "nextafter")
_TESTS: dict[str, Callable[[Emitter, Any], Any]] = {
    "isnan": floats.is_nan,
    "isfinite": floats.is_finite,
    "isinf": lambda emitter, x: floats.holds(emitter, c_function(emitter, "fabs", x), "==", math.inf),
}


def _whole(rounding: str) -> Callable[..., Value]:
    @by_kind
    def convert(emitter: Emitter, value: Value) -> Value:
        if is_object(value := strings.wrapped(emitter, value)):
            if rounding:
                raise not_for(f"math.{rounding}" if rounding != "rint" else "round", value)
            return value.type.unary(emitter, int, value)
        if value.kind in PYTHON_INTEGERS or (
            value.kind in (*NUMPY_INTEGERS, np.bool_) and rounding in ("", "rint")
        ):
            return integers.as_python(emitter, value)
        x = real(emitter, value).llvm
        if value.kind in NUMPY_INTEGERS:  # Versions of NumPy differ on whether these pass through a float.
            emitter.require(floats.is_below(emitter, x, 2.0**53), faults.LONG_INTEGER)
        return floats.to_integer(emitter, c_function(emitter, rounding, x) if rounding else x)

    return convert


def _int(emitter: Emitter, value: Value, base: Value | None = None) -> Value:
    return _whole("")(emitter, value) if base is None else text_methods.integer_in(emitter, value, base)


@by_kind
def _float(emitter: Emitter, value: Value) -> Value:
    value = strings.wrapped(emitter, value)
    return value.type.unary(emitter, float, value) if is_object(value) else real(emitter, value)


@by_kind
def _complex(emitter: Emitter, first: Value, second: Value | None = None) -> Value:
    if second is None:
        return complex_numbers.of_parts(emitter, *complex_numbers.parts_of(emitter, first))
    return complex_numbers.of_parts(emitter, real(emitter, first).llvm, real(emitter, second).llvm)


@by_kind
def _round(emitter: Emitter, value: Value, digits: Value | None = None) -> Value:
    if isinstance(value.type, decimals.Decimal):
        return value.type.rounded(emitter, value, None if is_none(digits) else digits)
    if digits is None or digits.type == types.none:
        return _whole("rint")(emitter, value)
    builder, count = emitter.builder, integers.index(emitter, digits)
    if value.kind is float:
        return floats.round_to_digits(emitter, value.llvm, count.llvm)
    if value.kind not in PYTHON_INTEGERS:
        raise not_for("round, with a number of digits,", value)

    def to_tens() -> Value:
        unit = integers.binary(emitter, operator.pow, literal(10), apply(emitter, operator.neg, count))
        units, rest = (apply(emitter, each, value, unit) for each in (operator.floordiv, operator.mod))
        is_odd = apply(emitter, operator.and_, units, literal(1))
        gap = apply(emitter, operator.sub, unit, rest)
        goes_up = apply(emitter, operator.gt, apply(emitter, operator.add, rest, is_odd), gap)
        return apply(emitter, operator.mul, apply(emitter, operator.add, units, goes_up), unit)

    is_whole = builder.icmp_signed(">=", count.llvm, I64(0))
    return emitter.choose(is_whole, lambda: integers.as_python(emitter, value), to_tens)


def _extreme(beats: Any) -> Callable[..., Value]:
    def better(emitter: Emitter, best: Value, other: Value) -> Value:
        return emitter.choose(holds(emitter, beats, other, best), lambda: other, lambda: best)

    def extreme(emitter: Emitter, *values: Value) -> Value:
        if len(values) < 2:
            raise Refusal("min and max take several values, or one sequence without *")
        return functools.reduce(functools.partial(better, emitter), values)

    return extreme


def _divmod(emitter: Emitter, a: Value, b: Value) -> Value:
    return tuples.build(emitter, apply(emitter, operator.floordiv, a, b), apply(emitter, operator.mod, a, b))


def _from_c(name: str) -> Callable[..., Value]:
    def call(emitter: Emitter, *values: Value) -> Value:
        if len(values) != 1 + (name in _OF_TWO):
            raise Refusal(
                f"in job code, math.{name} takes {'two numbers' if name in _OF_TWO else 'one number'}"
            )
        arguments = [real(emitter, value).llvm for value in values]
        infinite = faults.DOMAIN if name in _WITH_POLES else faults.FLOAT_OVERFLOW
        return number(
            float, checked(emitter, c_function(emitter, name, *arguments), *arguments, infinite=infinite)
        )

    return call


def _log(emitter: Emitter, value: Value, base: Value | None = None) -> Value:
    if base is None:
        return _from_c("log")(emitter, value)
    return apply(emitter, operator.truediv, *(_from_c("log")(emitter, each) for each in (value, base)))


def _hypot(emitter: Emitter, *values: Value) -> Value:
    """Python's own method, for a correctly rounded result: it keeps what each square and sum rounds away."""
    builder = emitter.builder
    sizes = [c_function(emitter, "fabs", real(emitter, value).llvm) for value in values]
    largest, has_nan = F64(0.0), I1(0)
    for size in sizes:
        largest = builder.select(floats.holds(emitter, size, ">", largest), size, largest)
        has_nan = builder.or_(has_nan, floats.is_nan(emitter, size))

    def scaled() -> Value:
        is_tiny = floats.holds(emitter, largest, "<", 1e-150)
        is_huge = floats.holds(emitter, largest, ">", 1e150)
        scale = builder.select(is_tiny, F64(2.0**600), builder.select(is_huge, F64(2.0**-600), F64(1.0)))
        total = lost = F64(0.0)
        for size in sizes:
            x = builder.fmul(size, scale)
            square = c_function(emitter, "fma", x, x, F64(0.0))
            taken = builder.fsub(larger := builder.fadd(total, square), total)
            dropped = builder.fadd(
                builder.fsub(total, builder.fsub(larger, taken)), builder.fsub(square, taken)
            )
            error = c_function(emitter, "fma", x, x, floats.negated(emitter, square))
            total, lost = larger, builder.fadd(lost, builder.fadd(dropped, error))
        root = c_function(emitter, "sqrt", total)
        rest = builder.fadd(c_function(emitter, "fma", floats.negated(emitter, root), root, total), lost)
        return number(
            float, builder.fdiv(builder.fadd(root, builder.fdiv(rest, builder.fadd(root, root))), scale)
        )

    cases = [
        (floats.holds(emitter, largest, "==", math.inf), lambda: number(float, largest)),
        (has_nan, lambda: number(float, F64(math.nan))),
        (floats.holds(emitter, largest, "==", 0), lambda: number(float, largest)),
        (None, scaled),
    ]
    return emitter.branches(cases)


def _ldexp(emitter: Emitter, value: Value, exponent: Value) -> Value:
    x, power = real(emitter, value).llvm, integers.index(emitter, exponent)
    power = _extreme(operator.lt)(
        emitter, _extreme(operator.gt)(emitter, power, literal(-5000)), literal(5000)
    )
    return number(
        float, checked(emitter, c_function(emitter, "ldexp", x, emitter.builder.trunc(power.llvm, I32)), x)
    )


def _frexp(emitter: Emitter, value: Value) -> Value:
    builder, x = emitter.builder, real(emitter, value).llvm
    fraction = c_function(emitter, "frexp", x, exponent := cgutils.alloca_once(builder, I32))
    power = builder.select(floats.is_finite(emitter, x), builder.sext(builder.load(exponent), I64), I64(0))
    return tuples.build(emitter, number(float, fraction), number(int, power))


def _modf(emitter: Emitter, value: Value) -> Value:
    fraction = c_function(
        emitter, "modf", real(emitter, value).llvm, whole := cgutils.alloca_once(emitter.builder, F64)
    )
    return tuples.build(emitter, number(float, fraction), number(float, emitter.builder.load(whole)))


def _gcd(emitter: Emitter, a: Value, b: Value) -> Value:
    builder = emitter.builder
    x, y = (
        cgutils.alloca_once_value(builder, apply(emitter, abs, integers.index(emitter, v)).llvm)
        for v in (a, b)
    )
    with cgutils.for_range(builder, I64(100)) as loop:  # Euclid's method needs at most 91 steps for 63 bits.
        with builder.if_then(builder.icmp_signed("==", divisor := builder.load(y), I64(0))):
            loop.do_break()
        builder.store(builder.urem(builder.load(x), divisor), y)
        builder.store(divisor, x)
    return number(int, builder.load(x))


def _scaled_by(factor: float) -> Operation:
    return lambda emitter, value: number(float, emitter.builder.fmul(real(emitter, value).llvm, F64(factor)))


def _test(name: str, kind: type) -> Operation:
    return lambda emitter, value: number(kind, _TESTS[name](emitter, real(emitter, value).llvm))


def _cast(kind: type) -> Operation:
    return by_kind(lambda emitter, value: numpy_numbers.cast(emitter, kind, value))


def _ufunc(ufunc: np.ufunc, compute: Callable[..., Value]) -> Operation:
    @by_kind
    def call(emitter: Emitter, *values: Value) -> Value:
        if len(values) != ufunc.nin or not all(value.kind not in (None, complex) for value in values):
            raise Refusal(
                f"in job code, np.{ufunc.__name__} takes single numbers; loop over an array's items"
            )
        if any(value.kind is Long for value in values):
            values = tuple(
                integers.index(emitter, value) if value.kind is Long else value for value in values
            )
        kind = numpy_numbers.result_kind(ufunc, *values)
        return compute(emitter, *(numpy_numbers.operand(emitter, kind, value) for value in values))

    return call


def _ufunc_from_c(name: str) -> Callable[..., Value]:
    def compute(emitter: Emitter, *values: Value) -> Value:
        if values[0].kind in FLOATS:
            return number(values[0].kind, c_function(emitter, name, *(value.llvm for value in values)))
        if name not in ("floor", "ceil", "trunc", "rint"):
            raise not_for(f"np.{name}", *values)
        return values[0]

    return compute


def _ufunc_extreme(beats: Any) -> Callable[..., Value]:
    def compute(emitter: Emitter, a: Value, b: Value) -> Value:
        keeps = emitter.builder.or_(holds(emitter, beats, a, b), holds(emitter, operator.ne, a, a))
        return Value(a.type, emitter.builder.select(keeps, a.llvm, b.llvm))

    return compute


def is_instance(classes: Any, emitter: Emitter, value: Value) -> Value:
    def test(emitter: Emitter, value: Value) -> Value:
        own: Any = {strings.STR: str, strings.BYTES: bytes, types.none: type(None)}.get(
            strings.wrapped(emitter, value).type
        )
        own = own or value.kind or getattr(value.type, "python_class", None)
        if tuples.is_tuple(value):
            own = getattr(value.type, "instance_class", tuple)
        if own is None or getattr(value.type, "mutable", False):
            raise not_for("isinstance", value)
        return number(bool, I1(issubclass(int if own is Long else own, classes)))

    return emitter.each(test, value)


def _fail(emitter: Emitter, reason: Value) -> None:
    emitter.require(I1(0), reason.literal or 0)


@by_kind
def _add_if_float(emitter: Emitter, value: Value, amount: Value) -> Value:
    return apply(emitter, operator.add, value, amount) if value.kind is float else value


def require_fresh(emitter: Emitter, is_fresh: Value) -> None:
    emitter.require(emitter.builder.icmp_signed("!=", is_fresh.llvm, I64(0)), faults.USED_ITERATOR)


def negation(operation: Operation) -> Operation:
    return lambda emitter, *values: number(bool, emitter.builder.not_(emitter.each(operation, *values).llvm))


_NUMPY_NAMES = {name: name for name in (*_OF_ONE, *_OF_TWO, "floor", "ceil", "trunc", "rint")}
_NUMPY_NAMES |= {"arc" + name[1:]: name for name in _NUMPY_NAMES if name.startswith("a")} | {"power": "pow"}
_NUMPY_NAMES = {
    name: c for name, c in _NUMPY_NAMES.items() if hasattr(np, name) and c not in ("pow", "remainder")
}
_UFUNCS: dict[Any, Callable[..., Value]] = {
    **{getattr(np, name): _ufunc_from_c(c_name) for name, c_name in _NUMPY_NAMES.items()},
    np.absolute: for_operator(abs),
    np.power: for_operator(operator.pow),
    np.square: lambda emitter, value: apply(emitter, operator.mul, value, value),
    np.minimum: _ufunc_extreme(operator.lt),
    np.maximum: _ufunc_extreme(operator.gt),
}
CASTS = {kind: _cast(kind) for kind in (*NUMPY_INTEGERS, *NUMPY_FLOATS)}
OPERATIONS: dict[Any, Operation] = {
    **CASTS,
    **{ufunc: _ufunc(ufunc, compute) for ufunc, compute in _UFUNCS.items()},
    **{getattr(np, name): _test(name, np.bool_) for name in _TESTS},
    **{getattr(math, name): _test(name, bool) for name in _TESTS},
    **{getattr(math, name): _from_c(name) for name in (*_OF_ONE, *_OF_TWO)},
    **{each: for_operator(each) for each in (*SYMBOLS, abs, operator.neg, operator.pos, operator.invert)},
    np.bool_: lambda emitter, value: number(np.bool_, truth(emitter, value).llvm),
    operator.not_: negation(truth),
    operator.is_: is_same,
    operator.is_not: negation(is_same),
    operator.contains: sequences.contains,
    operator.getitem: sequences.get_item,
    bool: truth,
    int: _int,
    ord: text_methods.code_of,
    chr: text_methods.character,
    operator.index: integers.index,
    operator.setitem: sequences.set_item,
    operator.iadd: functools.partial(lists.in_place, operator.add),
    operator.imul: functools.partial(lists.in_place, operator.mul),
    float: _float,
    complex: _complex,
    round: _round,
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    divmod: _divmod,
    pow: lambda emitter, base, exponent: apply(emitter, operator.pow, base, exponent),
    len: sequences.length,
    slice: sequences.make_slice,
    range: sequences.make_range,
    enumerate: sequences.make_enumerate,
    zip: sequences.make_zip,
    reversed: sequences.make_reversed,
    math.floor: _whole("floor"),
    math.ceil: _whole("ceil"),
    math.trunc: _whole("trunc"),
    math.log: _log,
    math.hypot: _hypot,
    math.ldexp: _ldexp,
    math.frexp: _frexp,
    math.modf: _modf,
    math.gcd: _gcd,
    math.degrees: _scaled_by(180 / math.pi),
    math.radians: _scaled_by(math.pi / 180),
    language.fail: _fail,
    language.add_if_float: _add_if_float,
    language.is_float: by_kind(lambda emitter, value: number(bool, I1(value.kind is float))),
}
CONSTRUCTORS: dict[Any, Operation] = {**moments.CONSTRUCTORS, decimal.Decimal: decimals.construct}
# Functions that are themselves job code.
IN_PYTHON: dict[Any, Callable[..., Any]] = {
    **reductions.OF_NUMPY,
    np.searchsorted: reductions.insertion_point,
    sum: reductions.compensated_sum if sys.version_info >= (3, 12) else reductions.plain_sum,
    math.gamma: gamma.gamma,
    math.lgamma: gamma.log_gamma,
    math.prod: reductions.product,
    any: reductions.any_true,
    all: reductions.all_true,
}
