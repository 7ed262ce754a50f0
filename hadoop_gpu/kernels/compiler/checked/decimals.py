"""`Decimal` in job code: an integer of up to 38 digits in two words, whose scale is a part of its type.

A type's precision bounds its values, so most operations need no check. A result whose scale is not known when
compiling, such as a quotient, sends its record to the interpreter.
"""

import decimal
import operator
from typing import Any

from numba import types
from numba.core.typeconv import Conversion

from hadoop_gpu.kernels import datatypes, faults, wide
from hadoop_gpu.kernels.compiler.checked import floats, integers
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, literal, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I1, I64, PYTHON_INTEGERS, Long, kinds_of
from hadoop_gpu.kernels.compiler.checked.objects import Object
from hadoop_gpu.kernels.datatypes import MOST_DIGITS

_UNKNOWN = -1
_ROUNDINGS = {
    decimal.ROUND_HALF_EVEN: wide.HALF_EVEN,
    decimal.ROUND_HALF_UP: wide.HALF_UP,
    decimal.ROUND_DOWN: wide.DOWN,
}
# A result that floats put below this has at most 38 digits.
_SURELY_SHORT = 0.99999e38


class Decimal(Object):
    words = 2

    def __init__(self, precision: int, scale: int, may_be_int: bool = False, value: Any = None) -> None:
        """`may_be_int` is for a variable that holds an `int` at other times. `value` is that of a constant."""
        is_known = 0 <= scale <= MOST_DIGITS
        self.precision = min(max(precision, scale, 1), MOST_DIGITS) if is_known else MOST_DIGITS
        self.scale, self.may_be_int, self.value = scale if is_known else _UNKNOWN, may_be_int, value
        super().__init__("a Decimal")

    @property
    def key(self) -> Any:
        return self.precision, self.scale, self.may_be_int, str(self.value)

    def merged(self, context: Any, other: Any) -> Any:
        if not (other := _as_decimal(other)):
            return None
        scale = _UNKNOWN if _UNKNOWN in (self.scale, other.scale) else max(self.scale, other.scale)
        whole = max(self.precision - self.scale, other.precision - other.scale)
        return Decimal(whole + scale, scale, self.may_be_int or other.may_be_int)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.merged(context, other) == self else None

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        if function in integers.COMPARISONS and float in (a.kind, b.kind):
            return number(bool, _compare_with_float(emitter, function, a, b))
        x, y = _as_decimal(a.type), _as_decimal(b.type)
        if not x or not y:
            if float in (a.kind, b.kind):
                raise Refusal(
                    "Python cannot mix a Decimal with a float; convert one with float(), or write Decimal('0.5')"
                )
            return None
        may_be_int, both = x.may_be_int and y.may_be_int, x.merged(None, y)
        if function in integers.COMPARISONS:
            return number(
                bool, _compare(emitter, function, *(words_at(emitter, each, both.scale) for each in (a, b)))
            )
        if function in (operator.add, operator.sub):
            first, second = (words_at(emitter, each, both.scale) for each in (a, b))
            total = _add(
                emitter,
                first,
                second if function is operator.add else _negated(emitter, second),
                both.precision + 1,
            )
            return Decimal(both.precision + 1, both.scale, may_be_int).make(emitter, *total)
        if function is operator.truediv and not may_be_int and (inverse := _inverse(b)):
            return self.binary(emitter, operator.mul, a, constant(emitter, inverse))
        if (
            function is operator.mul
            and _UNKNOWN not in (x.scale, y.scale)
            and x.scale + y.scale <= MOST_DIGITS
        ):
            digits = x.precision + y.precision
            product = _multiply(emitter, words_at(emitter, a, x.scale), words_at(emitter, b, y.scale), digits)
            return Decimal(digits, x.scale + y.scale, may_be_int).make(emitter, *product)
        if function in (operator.mul, operator.truediv, operator.floordiv, operator.mod, operator.pow):
            return _left_to_interpreter(emitter)
        return None

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        builder, words = emitter.builder, emitter.parts(value.llvm)
        if function is float:
            return number(float, _to_float(emitter, value)[0])
        if function is int:
            return _to_integer(emitter, _rounded(emitter, value, 0, wide.DOWN))
        if function not in (abs, operator.neg, operator.pos):
            return super().unary(emitter, function, value)
        is_negated = builder.icmp_signed("<", words[1], I64(0)) if function is abs else I1(function(1) < 0)
        chosen = (
            builder.select(is_negated, *pair) for pair in zip(_negated(emitter, words), words, strict=True)
        )
        return Decimal(self.precision, self.scale, self.may_be_int).make(emitter, *chosen)

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return emitter.builder.icmp_signed("!=", emitter.builder.or_(*emitter.parts(value.llvm)), I64(0))

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        if self.scale == _UNKNOWN:
            raise Refusal(
                "this Decimal, as a quotient or one made from text, has no fixed number of places; emit "
                "round(x, 2) or float(x)"
            )
        return datatypes.decimal(self.precision, self.scale), emitter.parts(value.llvm)

    def call_quantize(
        self, emitter: Emitter, value: Value, exp: Value, rounding: Value | None = None
    ) -> Value:
        if getattr(exp.type, "value", None) is None or (
            rounding and not isinstance(rounding.type, types.StringLiteral)
        ):
            raise Refusal(
                "in job code, `quantize` takes constants, such as Decimal('0.01') and ROUND_HALF_UP"
            )
        mode = _ROUNDINGS.get(rounding.type.literal_value if rounding else decimal.ROUND_HALF_EVEN)
        emitter.require(I1(mode is not None and not self.may_be_int), faults.LONG_DECIMAL)
        return _rounded(emitter, value, -exp.type.value.as_tuple().exponent, mode or 0)

    def rounded(self, emitter: Emitter, value: Value, digits: Value | None) -> Value:
        if digits is None:
            return _to_integer(emitter, _rounded(emitter, value, 0, wide.HALF_EVEN))
        if digits.literal is None:
            return _left_to_interpreter(emitter)
        return _rounded(emitter, value, digits.literal, wide.HALF_EVEN)


def _as_decimal(kind: Any) -> Decimal | None:
    if isinstance(kind, Decimal):
        return kind
    if not (kinds := kinds_of(kind)) or not set(kinds) <= {*PYTHON_INTEGERS}:
        return None
    digits = (
        len(str(abs(kind.literal_value))) if isinstance(kind, types.IntegerLiteral) else 19 + (Long in kinds)
    )
    return Decimal(digits, 0, may_be_int=True)


def _left_to_interpreter(emitter: Emitter) -> Value:
    emitter.require(I1(0), faults.LONG_DECIMAL)
    return Decimal(0, _UNKNOWN).make(emitter, I64(0), I64(0))


def _words(whole: int) -> list[Any]:
    return [I64((whole + 2**63) % 2**64 - 2**63), I64(whole >> 64)]


def constant(emitter: Emitter, value: decimal.Decimal) -> Value:
    exponent = value.as_tuple().exponent
    if not isinstance(exponent, int) or abs(exponent) > MOST_DIGITS:
        return _left_to_interpreter(emitter)
    above, below = value.as_integer_ratio()
    whole = above * 10 ** max(-exponent, 0) // below
    if abs(whole) >= 10**MOST_DIGITS:
        return _left_to_interpreter(emitter)
    return Decimal(len(str(abs(whole))), max(-exponent, 0), value=value).make(emitter, *_words(whole))


def _inverse(divisor: Value) -> decimal.Decimal | None:
    """Returns that of a constant such as 100 or 8, whose digits end."""
    value = getattr(divisor.type, "value", None) or divisor.literal
    context = decimal.Context(MOST_DIGITS)
    inverse = context.divide(1, value) if value else None
    return None if context.flags[decimal.Inexact] else inverse


def words_at(emitter: Emitter, value: Value, scale: int) -> list[Any]:
    """Takes an integer or a Decimal, and a scale that is no less than its own."""
    own = _as_decimal(value.type)
    assert own
    if value.kind:
        low, is_negative = integers.exact(emitter, value)
        words = [low, emitter.builder.sext(is_negative, I64)]
    else:
        words = emitter.parts(value.llvm)
    if scale == _UNKNOWN and own.scale != _UNKNOWN:
        _left_to_interpreter(emitter)
    if _UNKNOWN in (scale, own.scale) or scale == own.scale:
        return words
    return _multiply(emitter, words, _words(10 ** (scale - own.scale)), own.precision + scale - own.scale)


def widen(context: Any, builder: Any, narrow: Any, wider: Decimal, llvm: Any) -> Any:
    """The cast by which Numba joins the values that reach one variable."""

    def put(emitter: Emitter, value: Value) -> Value:
        return wider.make(emitter, *words_at(emitter, value, wider.scale))

    return Emitter(context, builder).each(put, Value(narrow, llvm)).llvm


def _roughly(emitter: Emitter, words: list[Any]) -> Any:
    builder, (low, high) = emitter.builder, words
    upper = builder.sitofp(builder.add(high, builder.lshr(low, I64(63))), F64)
    return builder.fadd(builder.fmul(upper, F64(2.0**64)), builder.sitofp(low, F64))


def _require_short(emitter: Emitter, digits: int, combine: Any, x: list[Any], y: list[Any]) -> None:
    if digits > MOST_DIGITS:
        estimate = combine(_roughly(emitter, x), _roughly(emitter, y))
        emitter.require(floats.is_below(emitter, estimate, _SURELY_SHORT), faults.LONG_DECIMAL)


def _add(emitter: Emitter, x: list[Any], y: list[Any], digits: int) -> list[Any]:
    builder = emitter.builder
    _require_short(emitter, digits, builder.fadd, x, y)
    low = builder.add(x[0], y[0])
    return [
        low,
        builder.add(builder.add(x[1], y[1]), builder.zext(builder.icmp_unsigned("<", low, x[0]), I64)),
    ]


def _negated(emitter: Emitter, words: list[Any]) -> list[Any]:
    return _add(emitter, list(map(emitter.builder.not_, words)), _words(1), 0)


def _multiply(emitter: Emitter, x: list[Any], y: list[Any], digits: int) -> list[Any]:
    builder = emitter.builder
    _require_short(emitter, digits, builder.fmul, x, y)
    crossed = builder.add(builder.mul(x[0], y[1]), builder.mul(x[1], y[0]))
    return [builder.mul(x[0], y[0]), builder.add(integers.high_product(emitter, x[0], y[0]), crossed)]


def _compare(emitter: Emitter, function: Any, x: list[Any], y: list[Any]) -> Any:
    builder, relation = emitter.builder, integers.COMPARISONS[function]
    by_low, by_high = builder.icmp_unsigned(relation, x[0], y[0]), builder.icmp_signed(relation, x[1], y[1])
    return builder.select(builder.icmp_signed("==", x[1], y[1]), by_low, by_high)


def _to_float(emitter: Emitter, value: Value) -> tuple[Any, Any]:
    """Returns the nearest float, and a float with the sign of how far that is above the value."""
    whole, unit = _roughly(emitter, emitter.parts(value.llvm)), F64(10.0**value.type.scale)
    is_exact = emitter.builder.and_(floats.is_below(emitter, whole, 2.0**53), I1(0 <= value.type.scale <= 22))
    emitter.require(is_exact, faults.LONG_DECIMAL)
    nearest = emitter.builder.fdiv(whole, unit)
    return nearest, floats.c_function(emitter, "fma", nearest, unit, floats.negated(emitter, whole))


def _compare_with_float(emitter: Emitter, function: Any, a: Value, b: Value) -> Any:
    """Python compares the exact values, so Decimal('0.1') is less than 0.1."""
    relation, other = integers.COMPARISONS[function], (a if a.kind else b).llvm
    emitter.forbid(floats.is_nan(emitter, other), faults.LONG_DECIMAL)
    nearest, excess = _to_float(emitter, b if a.kind else a)
    rough, fine = ((other, nearest), (excess, F64(0.0))) if a.kind else ((nearest, other), (F64(0.0), excess))
    by_excess, by_value = (floats.holds(emitter, x, relation, y) for x, y in (fine, rough))
    return emitter.builder.select(floats.holds(emitter, nearest, "==", other), by_excess, by_value)


def _rounded(emitter: Emitter, value: Value, scale: int, rounding: int) -> Value:
    own = value.type
    result = Decimal(
        MOST_DIGITS if own.scale == _UNKNOWN else own.precision - own.scale + scale + 1,
        max(scale, 0),
        own.may_be_int,
    )
    if own.scale == _UNKNOWN or result.scale != scale:
        return result.make(emitter, *emitter.parts(_left_to_interpreter(emitter).llvm))
    if scale >= own.scale:
        return result.make(emitter, *words_at(emitter, value, scale))
    dropped = I64(own.scale - scale), I64(rounding)
    return result.make(emitter, *emitter.kernel(wide.without_digits, *emitter.parts(value.llvm), *dropped))


def _to_integer(emitter: Emitter, value: Value) -> Value:
    low, high = emitter.parts(value.llvm)
    emitter.require(
        emitter.builder.icmp_signed("==", emitter.builder.ashr(low, I64(63)), high), faults.LONG_INTEGER
    )
    return number(int, low)


def construct(emitter: Emitter, value: Value | None = None) -> Value:
    value = value or literal(0)
    if own := _as_decimal(value.type):
        return Decimal(own.precision, own.scale).make(emitter, *words_at(emitter, value, own.scale))
    if value.kind is float or str(value.type) == "a string":
        return _left_to_interpreter(emitter)
    raise not_for("Decimal", value)
