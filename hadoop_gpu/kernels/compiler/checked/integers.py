"""Python's integers, as far as 64 bits hold them."""

import operator
from typing import Any

import numpy as np
from numba.core import cgutils

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I1, I32, I64, INTEGERS, Long, spell
from hadoop_gpu.kernels.compiler.intrinsics import multiply_high

COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_BITWISE = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}
_RING = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}


def is_wide(value: Value) -> bool:
    return value.kind in (Long, np.uint64)


def low_bits(emitter: Emitter, value: Value) -> Any:
    return emitter.parts(value.llvm)[0] if value.kind is Long else emitter.builder.zext(value.llvm, I64)


def _as_long(emitter: Emitter, value: Value) -> list[Any]:
    """Any integer, as the parts of a `Long`."""
    if value.kind is Long:
        return emitter.parts(value.llvm)
    low = low_bits(emitter, value)
    return [low, I1(0) if value.kind is np.uint64 else emitter.builder.icmp_signed("<", low, I64(0)), I1(0)]


def exact(emitter: Emitter, value: Value) -> tuple[Any, Any]:
    """Its low 64 bits, and whether it is negative."""
    low, is_negative, is_lost = _as_long(emitter, value)
    if value.kind is Long:
        emitter.forbid(is_lost, faults.LONG_INTEGER)
    return low, is_negative


def narrow(emitter: Emitter, value: Value) -> Any:
    """The value in 64 bits, with a sign."""
    builder, (low, is_negative) = emitter.builder, exact(emitter, value)
    if is_wide(value):
        emitter.forbid(builder.xor(is_negative, builder.icmp_signed("<", low, I64(0))), faults.LONG_INTEGER)
    return low


@by_kind
def index(emitter: Emitter, value: Value) -> Value:
    if value.kind not in INTEGERS:
        raise Refusal(f"an integer is needed here, not {spell(value.type)}")
    return number(int, narrow(emitter, value))


def _long(emitter: Emitter, low: Any, is_negative: Any, is_lost: Any) -> Value:
    if not emitter.is_masked:
        emitter.forbid(is_lost, faults.LONG_INTEGER)
        is_lost = I1(0)
    return number(Long, emitter.pack(low, is_negative, is_lost))


def of_size(emitter: Emitter, is_negative: Any, size: Any) -> Value:
    builder = emitter.builder
    is_negative = builder.and_(is_negative, builder.icmp_signed("!=", size, I64(0)))
    return _long(emitter, _size(emitter, size, is_negative), is_negative, I1(0))


def as_python(emitter: Emitter, value: Value) -> Value:
    """`int` of any integer."""
    if value.kind is np.uint64:
        return _long(emitter, *_as_long(emitter, value))
    return value if value.kind is Long else number(int, low_bits(emitter, value))


def _size(emitter: Emitter, low: Any, is_negative: Any) -> Any:
    return emitter.builder.select(is_negative, emitter.builder.neg(low), low)


def sign_and_size(emitter: Emitter, value: Value) -> tuple[Any, Any]:
    low, is_negative = exact(emitter, value)
    return is_negative, _size(emitter, low, is_negative)


def to_float(emitter: Emitter, value: Value) -> Any:
    if not is_wide(value):
        return emitter.builder.sitofp(low_bits(emitter, value), F64)
    is_negative, size = sign_and_size(emitter, value)
    return _signed_float(emitter, is_negative, emitter.builder.uitofp(size, F64))


def _signed_float(emitter: Emitter, is_negative: Any, size: Any) -> Any:
    return emitter.builder.select(is_negative, emitter.builder.fsub(F64(-0.0), size), size)


def compare(emitter: Emitter, function: Any, a: Value, b: Value) -> Any:
    builder, relation = emitter.builder, COMPARISONS[function]
    (x, x_is_negative), (y, y_is_negative) = exact(emitter, a), exact(emitter, b)
    if not is_wide(a) and not is_wide(b):
        return builder.icmp_signed(relation, x, y)
    by_sign = builder.select(x_is_negative, I1(function(-1, 0)), I1(function(0, -1)))
    return builder.select(
        builder.xor(x_is_negative, y_is_negative), by_sign, builder.icmp_unsigned(relation, x, y)
    )


def binary(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    """Any operator but a comparison. A power's exponent is not negative."""
    if function is operator.truediv:
        return number(float, _divide(emitter, a, b))
    if function is operator.pow:
        return _power(emitter, a, b)
    if function in _BITWISE and a.kind is b.kind is bool:
        return number(bool, getattr(emitter.builder, _BITWISE[function])(a.llvm, b.llvm))
    may_grow = function in _RING or function is operator.lshift
    if is_wide(a) or is_wide(b) or (emitter.is_masked and may_grow):
        return _long_binary(emitter, function, a, b)
    return number(int, _short_binary(emitter, function, low_bits(emitter, a), low_bits(emitter, b)))


def _short_binary(emitter: Emitter, function: Any, a: Any, b: Any) -> Any:
    builder = emitter.builder
    if function in _BITWISE:
        return getattr(builder, _BITWISE[function])(a, b)
    if function in (operator.add, operator.sub) and emitter.is_gpu:
        # A GPU has no overflow flag. LLVM can drop this test where it knows the bounds, as in most loops.
        undo = builder.sub if function is operator.add else builder.add
        is_negative = builder.icmp_signed("<", b, I64(0))
        above, below = (
            builder.icmp_signed(sign, a, undo(I64(end), b))
            for sign, end in ((">", 2**63 - 1), ("<", -(2**63)))
        )
        overflows = builder.select(
            is_negative, *((below, above) if function is operator.add else (above, below))
        )
        emitter.forbid(overflows, faults.LONG_INTEGER)
        return getattr(builder, _RING[function])(a, b, flags=["nsw"])
    if function in _RING:
        result, overflowed = emitter.parts(getattr(builder, f"s{_RING[function]}_with_overflow")(a, b))
        emitter.forbid(overflowed, faults.LONG_INTEGER)
        return result
    if function in (operator.lshift, operator.rshift):
        places = _places(emitter, b, 63)
        if function is operator.rshift:
            return builder.ashr(a, places)
        result = builder.shl(a, places)
        is_whole = builder.icmp_signed("==", builder.ashr(result, places), a)
        is_reached = builder.or_(builder.icmp_signed("==", places, b), builder.icmp_signed("==", a, I64(0)))
        emitter.require(builder.and_(is_whole, is_reached), faults.LONG_INTEGER)
        return result
    emitter.require(builder.icmp_signed("!=", b, I64(0)), faults.ZERO_DIVISION)
    overflows = builder.and_(
        builder.icmp_signed("==", a, I64(-(2**63))), builder.icmp_signed("==", b, I64(-1))
    )
    if function is operator.floordiv:
        emitter.forbid(overflows, faults.LONG_INTEGER)
    else:
        b = builder.select(overflows, I64(1), b)
    rest = builder.srem(a, b)
    differ = builder.icmp_signed("<", builder.xor(rest, b), I64(0))
    is_above = builder.and_(builder.icmp_signed("!=", rest, I64(0)), differ)
    if function is operator.floordiv:
        return builder.sub(builder.sdiv(a, b), builder.zext(is_above, I64))
    return builder.select(is_above, builder.add(rest, b), rest)


def _places(emitter: Emitter, count: Any, most: int) -> Any:
    builder = emitter.builder
    emitter.require(builder.icmp_signed(">=", count, I64(0)), faults.NEGATIVE_SHIFT)
    return builder.select(builder.icmp_signed("<", count, I64(most)), count, I64(most))


def _long_binary(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    builder = emitter.builder
    if function in (operator.floordiv, operator.mod):
        return _long_division(emitter, function, a, b)
    if function in (operator.lshift, operator.rshift):
        return _long_shift(emitter, function, a, _places(emitter, narrow(emitter, b), 64))
    (x, x_is_negative, x_is_lost), (y, y_is_negative, y_is_lost) = _as_long(emitter, a), _as_long(emitter, b)
    combine = getattr(builder, (_RING | _BITWISE)[function])
    low, is_lost = combine(x, y), builder.or_(x_is_lost, y_is_lost)
    if function is operator.mul:
        high = high_product(emitter, _size(emitter, x, x_is_negative), _size(emitter, y, y_is_negative))
        is_negative = builder.and_(
            builder.xor(x_is_negative, y_is_negative), builder.icmp_signed("!=", low, I64(0))
        )
        return _long(emitter, low, is_negative, builder.or_(is_lost, builder.icmp_signed("!=", high, I64(0))))
    high = combine(builder.sext(x_is_negative, I32), builder.sext(y_is_negative, I32))
    if function in _RING:
        carry = builder.icmp_unsigned("<", *((low, x) if function is operator.add else (x, y)))
        high = combine(high, builder.zext(carry, I32))
    elif function is operator.and_:
        if any(value.literal is not None and value.literal >= 0 for value in (a, b)):
            return number(int, low)
        # A mask that is known, and is not negative, clears the bits that were lost.
        keeps = builder.and_(builder.or_(x_is_lost, x_is_negative), builder.or_(y_is_lost, y_is_negative))
        is_lost = builder.and_(is_lost, keeps)
    is_negative = builder.and_(
        builder.icmp_signed("==", high, I32(-1)), builder.icmp_signed("!=", low, I64(0))
    )
    fits = builder.or_(is_negative, builder.icmp_signed("==", high, I32(0)))
    return _long(emitter, low, is_negative, builder.or_(is_lost, builder.not_(fits)))


def high_product(emitter: Emitter, x: Any, y: Any) -> Any:
    return (
        emitter.call("llvm.nvvm.mulhi.ull", I64, x, y)
        if emitter.is_gpu
        else multiply_high(emitter.builder, x, y)
    )


def _long_shift(emitter: Emitter, function: Any, value: Value, places: Any) -> Value:
    """By up to 64 places, in two halves, since one shift by 64 has no meaning in LLVM."""
    builder, half = emitter.builder, emitter.builder.lshr(places, I64(1))

    def shifted(shift: Any, bits: Any) -> Any:
        return shift(shift(bits, half), builder.sub(places, half))

    if function is operator.rshift:
        low, is_negative = exact(emitter, value)
        ones = builder.sext(is_negative, I64)
        return _long(
            emitter, builder.xor(shifted(builder.lshr, builder.xor(low, ones)), ones), is_negative, I1(0)
        )
    low, is_negative, is_lost = _as_long(emitter, value)
    size = _size(emitter, low, is_negative)
    is_cut = builder.icmp_signed("!=", shifted(builder.lshr, shifted(builder.shl, size)), size)
    return _long(emitter, shifted(builder.shl, low), is_negative, builder.or_(is_lost, is_cut))


def _long_division(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    builder = emitter.builder
    (a_is_negative, x), (b_is_negative, y) = sign_and_size(emitter, a), sign_and_size(emitter, b)
    emitter.require(builder.icmp_signed("!=", y, I64(0)), faults.ZERO_DIVISION)
    differ, rest = builder.xor(a_is_negative, b_is_negative), builder.urem(x, y)
    is_above = builder.and_(differ, builder.icmp_signed("!=", rest, I64(0)))
    if function is operator.floordiv:
        return of_size(emitter, differ, builder.add(builder.udiv(x, y), builder.zext(is_above, I64)))
    result = of_size(emitter, b_is_negative, builder.select(is_above, builder.sub(y, rest), rest))
    return result if is_wide(b) else number(int, low_bits(emitter, result))


def _divide(emitter: Emitter, a: Value, b: Value) -> Any:
    """The float nearest to the true quotient. Converting long operands first would round twice."""
    builder = emitter.builder
    (a_is_negative, x), (b_is_negative, y) = sign_and_size(emitter, a), sign_and_size(emitter, b)
    emitter.require(builder.icmp_signed("!=", y, I64(0)), faults.ZERO_DIVISION)
    size = emitter.choose(
        builder.icmp_unsigned("<", builder.or_(x, y), I64(2**53)),
        lambda: number(float, builder.fdiv(builder.sitofp(x, F64), builder.sitofp(y, F64))),
        lambda: number(float, _divide_bit_by_bit(emitter, x, y)),
    )
    return _signed_float(emitter, builder.xor(a_is_negative, b_is_negative), size.llvm)


def _divide_bit_by_bit(emitter: Emitter, x: Any, y: Any) -> Any:
    """Takes the quotient to 56 bits, and marks any remainder in the last of them, so that it is rounded once."""
    builder = emitter.builder
    quotient, rest, unit = (
        cgutils.alloca_once_value(builder, start)
        for start in (builder.udiv(x, y), builder.urem(x, y), F64(1.0))
    )
    test, step, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    so_far, left = builder.load(quotient), builder.load(rest)
    has_rest = builder.icmp_unsigned("!=", left, I64(0))
    builder.cbranch(builder.and_(has_rest, builder.icmp_unsigned("<", so_far, I64(2**55))), step, done)
    builder.position_at_end(step)
    gap = builder.sub(y, left)
    bit = builder.icmp_unsigned(">=", left, gap)
    builder.store(builder.select(bit, builder.sub(left, gap), builder.add(left, left)), rest)
    builder.store(builder.add(builder.add(so_far, so_far), builder.zext(bit, I64)), quotient)
    builder.store(builder.fmul(builder.load(unit), F64(0.5)), unit)
    builder.branch(test)
    builder.position_at_end(done)
    return builder.fmul(
        builder.uitofp(builder.or_(so_far, builder.zext(has_rest, I64)), F64), builder.load(unit)
    )


def _power(emitter: Emitter, base: Value, exponent: Value) -> Value:
    """Squares from the exponent's highest bit down, so that no product is larger than the result."""
    builder, base = emitter.builder, as_python(emitter, base)
    if exponent.literal == 2:
        return binary(emitter, operator.mul, base, base)
    count, one = narrow(emitter, exponent), number(int, I64(1))
    kind = binary(emitter, operator.mul, one, base).type
    result = cgutils.alloca_once_value(builder, emitter.cast(one, kind).llvm)
    bits = builder.sub(I64(64), builder.ctlz(count, I1(0)))
    with cgutils.for_range(builder, bits) as loop:
        so_far = Value(kind, builder.load(result))
        square = binary(emitter, operator.mul, so_far, so_far)
        is_set = builder.trunc(builder.lshr(count, builder.sub(builder.sub(bits, I64(1)), loop.index)), I1)
        product = emitter.choose(is_set, lambda: binary(emitter, operator.mul, square, base), lambda: square)
        builder.store(product.llvm, result)
    return Value(kind, builder.load(result))
