"""Python's floats: arithmetic that raises where Python's does, exact comparison with integers, and rounding."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import integers
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, number
from hadoop_gpu.kernels.compiler.checked.kinds import F32, F64, FLOATS, I1, I64, INTEGERS, spell

ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
_INSTRUCTIONS = ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")


@by_kind
def real(emitter: Emitter, value: Value) -> Value:
    """`float` of a number."""
    if value.kind in FLOATS:
        return number(float, emitter.builder.fpext(value.llvm, F64))
    if value.kind not in (*INTEGERS, np.bool_):
        raise Refusal(f"a real number is needed here, not {spell(value.type)}")
    return number(float, integers.to_float(emitter, value))


def c_function(emitter: Emitter, name: str, *arguments: Any) -> Any:
    """A function of C's library, in the precision of its first argument."""
    kind = arguments[0].type
    if emitter.is_gpu:
        return emitter.call(f"__nv_{name}{'f' * (kind == F32)}", kind, *arguments)
    if name in _INSTRUCTIONS:
        return emitter.call(f"llvm.{name}.{kind.intrinsic_name}", kind, *arguments)
    result = emitter.call(name + "f" * (kind == F32), kind, *arguments)
    result.callee.attributes.add(
        "nobuiltin"
    )  # LLVM would replace some calls with others that round differently.
    return result


def holds(emitter: Emitter, x: Any, relation: str, y: Any) -> Any:
    compare = emitter.builder.fcmp_unordered if relation == "!=" else emitter.builder.fcmp_ordered
    return compare(relation, x, y if isinstance(y, ir.Value) else x.type(float(y)))


def is_below(emitter: Emitter, x: Any, size: Any) -> Any:
    return holds(emitter, c_function(emitter, "fabs", x), "<", size)


def is_finite(emitter: Emitter, x: Any) -> Any:
    return is_below(emitter, x, math.inf)


def is_nan(emitter: Emitter, x: Any) -> Any:
    return holds(emitter, x, "!=", x)


def negated(emitter: Emitter, x: Any) -> Any:
    return emitter.builder.fsub(x.type(-0.0), x)


def compare(emitter: Emitter, function: Any, a: Value, b: Value) -> Any:
    """One of them may be an integer, which a float may not hold."""
    builder, relation = emitter.builder, integers.COMPARISONS[function]
    x, y = real(emitter, a).llvm, real(emitter, b).llvm
    rough, whole = holds(emitter, x, relation, y), a if a.kind in INTEGERS else b
    if whole.kind not in INTEGERS or (whole.literal is not None and abs(whole.literal) <= 2**53):
        return rough

    def by_integers() -> Value:
        size = c_function(emitter, "fabs", x)
        is_top = holds(emitter, size, "==", 2.0**64)  # No integer here is as large.
        is_negative = holds(emitter, x, "<", 0)
        other = integers.of_size(
            emitter, is_negative, builder.fptoui(builder.select(is_top, F64(0.0), size), I64)
        )
        result = integers.compare(emitter, function, *((whole, other) if whole is a else (other, whole)))
        zero = F64(0.0)
        at_top = holds(emitter, zero, relation, y) if whole is a else holds(emitter, x, relation, zero)
        return number(bool, builder.select(is_top, at_top, result))

    is_unsure = builder.and_(holds(emitter, x, "==", y), builder.not_(is_below(emitter, x, 2.0**53)))
    return emitter.choose(is_unsure, by_integers, lambda: number(bool, rough)).llvm


def arithmetic(emitter: Emitter, function: Any, x: Any, y: Any) -> Any:
    """For + - * / // and %. Only the last two check for a divisor of zero."""
    builder = emitter.builder
    if function in ARITHMETIC:
        return getattr(builder, ARITHMETIC[function])(x, y)
    emitter.require(holds(emitter, y, "!=", 0), faults.ZERO_DIVISION)
    zero, one = x.type(0.0), x.type(1.0)
    rest = c_function(emitter, "fmod", x, y)
    has_rest = holds(emitter, rest, "!=", 0)
    is_above = builder.and_(has_rest, builder.xor(holds(emitter, y, "<", 0), holds(emitter, rest, "<", 0)))
    if function is operator.mod:
        rest = builder.select(is_above, builder.fadd(rest, y), rest)
        return builder.select(has_rest, rest, c_function(emitter, "copysign", zero, y))
    quotient = builder.fdiv(builder.fsub(x, rest), y)
    quotient = builder.select(is_above, builder.fsub(quotient, one), quotient)
    whole = c_function(emitter, "floor", quotient)
    whole = builder.select(
        holds(emitter, builder.fsub(quotient, whole), ">", 0.5), builder.fadd(whole, one), whole
    )
    signed_zero = c_function(emitter, "copysign", zero, builder.fdiv(x, y))
    return builder.select(holds(emitter, quotient, "!=", 0), whole, signed_zero)


def binary(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    x, y = real(emitter, a).llvm, real(emitter, b).llvm
    if function is operator.truediv:
        emitter.require(holds(emitter, y, "!=", 0), faults.ZERO_DIVISION)
    if function is not operator.pow:
        return number(float, arithmetic(emitter, function, x, y))
    if b.literal == 2:
        return number(float, checked(emitter, _square(emitter, x), x))
    is_inverse = emitter.builder.and_(holds(emitter, y, "<", 0), is_finite(emitter, y))
    emitter.forbid(emitter.builder.and_(holds(emitter, x, "==", 0), is_inverse), faults.ZERO_DIVISION)
    return number(
        float, checked(emitter, c_function(emitter, "pow", x, y), x, y, no_value=faults.COMPLEX_POWER)
    )


def _square(emitter: Emitter, x: Any) -> Any:
    """Python calls `pow`, which is slow, and may round the other way if the square is nearly halfway between floats."""
    builder = emitter.builder
    square = builder.fmul(x, x)
    if emitter.is_gpu:
        return square
    error = c_function(emitter, "fma", x, x, negated(emitter, square))
    is_clear = holds(emitter, c_function(emitter, "fma", error, F64(1.1), square), "==", square)
    return emitter.choose(
        builder.and_(is_clear, holds(emitter, square, ">", 1e-290)),
        lambda: number(float, square),
        lambda: number(float, c_function(emitter, "pow", x, F64(2.0))),
    ).llvm


def checked(
    emitter: Emitter,
    result: Any,
    *arguments: Any,
    no_value: int = faults.DOMAIN,
    infinite: int = faults.FLOAT_OVERFLOW,
) -> Any:
    """Python's rule for C's functions: a NaN or an infinity must come from an argument."""
    builder = emitter.builder
    with cgutils.if_unlikely(builder, builder.not_(is_finite(emitter, result))):
        had_nan, were_finite = I1(0), I1(1)
        for argument in arguments:
            had_nan = builder.or_(had_nan, is_nan(emitter, argument))
            were_finite = builder.and_(were_finite, is_finite(emitter, argument))
        emitter.forbid(builder.and_(is_nan(emitter, result), builder.not_(had_nan)), no_value)
        emitter.forbid(were_finite, infinite)
    return result


def to_integer(emitter: Emitter, x: Any) -> Value:
    """Rounds towards zero."""
    builder = emitter.builder
    fits = builder.and_(holds(emitter, x, ">=", -(2.0**63)), holds(emitter, x, "<", 2.0**63))
    with cgutils.if_unlikely(builder, builder.not_(fits)):
        emitter.require(is_finite(emitter, x), faults.NO_INTEGER)
        emitter.require(I1(0), faults.LONG_INTEGER)
    return number(int, builder.fptosi(x, I64))


def round_to_digits(emitter: Emitter, x: Any, digits: Any) -> Value:
    """Rounds the float's exact value, half to even. Powers of ten are exact up to 1e22."""
    builder = emitter.builder
    emitter.require(builder.icmp_unsigned("<=", builder.add(digits, I64(22)), I64(44)), faults.ROUNDING)
    is_fraction = builder.icmp_signed(">=", digits, I64(0))
    count, scale = builder.select(is_fraction, digits, builder.neg(digits)), F64(1.0)
    for bit in range(5):
        is_set = builder.trunc(builder.lshr(count, I64(bit)), I1)
        scale = builder.fmul(scale, builder.select(is_set, F64(float(10**2**bit)), F64(1.0)))

    def nearest(scaled: Any, error: Any) -> Any:
        """The scaled value was rounded itself. Its error decides what only looks like a tie."""
        whole = c_function(emitter, "rint", scaled)
        looks_tied = holds(emitter, c_function(emitter, "fabs", builder.fsub(scaled, whole)), "==", 0.5)
        decided = builder.fadd(scaled, c_function(emitter, "copysign", F64(0.5), error))
        return builder.select(builder.and_(looks_tied, holds(emitter, error, "!=", 0)), decided, whole)

    def to_fraction() -> Value:
        scaled = c_function(
            emitter, "fma", x, scale, F64(0.0)
        )  # A GPU would fuse a plain product into its uses.
        whole = nearest(scaled, c_function(emitter, "fma", x, scale, negated(emitter, scaled)))
        return number(
            float, builder.select(is_below(emitter, scaled, 2.0**53), builder.fdiv(whole, scale), x)
        )

    def to_tens() -> Value:
        scaled = builder.fdiv(x, scale)
        is_large = builder.and_(is_finite(emitter, x), builder.not_(is_below(emitter, scaled, 2.0**52)))
        emitter.forbid(is_large, faults.ROUNDING)
        whole = nearest(scaled, c_function(emitter, "fma", negated(emitter, scaled), scale, x))
        return number(float, builder.fmul(whole, scale))

    return number(
        float, c_function(emitter, "copysign", emitter.choose(is_fraction, to_fraction, to_tens).llvm, x)
    )
