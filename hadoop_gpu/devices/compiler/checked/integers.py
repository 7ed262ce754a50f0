"""Python's integers, as far as 64 bits hold them."""

import operator
from typing import Any

import numpy as np
from numba.core import cgutils

from hadoop_gpu.devices import faults
from hadoop_gpu.devices.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, number
from hadoop_gpu.devices.compiler.checked.kinds import F64, I1, I64, I128, INTEGERS, Long, spell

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
    if value.kind is Long:
        return emitter.builder.trunc(emitter.parts(value.llvm)[0], I64)
    return emitter.builder.zext(value.llvm, I64)


def _with_flag(emitter: Emitter, value: Value) -> list[Any]:
    """The value in 128 bits, and whether its high bits are lost."""
    if value.kind is Long:
        return emitter.parts(value.llvm)
    extend = emitter.builder.zext if value.kind is np.uint64 else emitter.builder.sext
    return [extend(low_bits(emitter, value), I128), I1(0)]


def exact(emitter: Emitter, value: Value) -> Any:
    """The value in 128 bits."""
    whole, is_lost = _with_flag(emitter, value)
    if value.kind is Long:
        emitter.forbid(is_lost, faults.LONG_INTEGER)
    return whole


def narrow(emitter: Emitter, value: Value) -> Any:
    """The value in 64 bits, with a sign."""
    low, builder = low_bits(emitter, value), emitter.builder
    if is_wide(value):
        emitter.require(
            builder.icmp_signed("==", builder.sext(low, I128), exact(emitter, value)), faults.LONG_INTEGER
        )
    return low


@by_kind
def index(emitter: Emitter, value: Value) -> Value:
    if value.kind not in INTEGERS:
        raise Refusal(f"an integer is needed here, not {spell(value.type)}")
    return number(int, narrow(emitter, value))


def long(emitter: Emitter, whole: Any, is_lost: Any = None) -> Value:
    is_lost = I1(0) if is_lost is None else is_lost
    if not emitter.is_masked:
        emitter.forbid(is_lost, faults.LONG_INTEGER)
        is_lost = I1(0)
    return number(Long, emitter.pack(whole, is_lost))


def as_python(emitter: Emitter, value: Value) -> Value:
    """`int` of any integer."""
    if value.kind is np.uint64:
        return long(emitter, exact(emitter, value))
    return value if value.kind is Long else number(int, low_bits(emitter, value))


def sign_and_size(emitter: Emitter, whole: Any) -> tuple[Any, Any]:
    builder = emitter.builder
    is_negative = builder.icmp_signed("<", whole, I128(0))
    low = builder.trunc(whole, I64)
    return is_negative, builder.select(is_negative, builder.neg(low), low)


def to_float(emitter: Emitter, value: Value) -> Any:
    builder = emitter.builder
    if not is_wide(value):
        return builder.sitofp(low_bits(emitter, value), F64)
    is_negative, size = sign_and_size(emitter, exact(emitter, value))
    return _signed_float(emitter, is_negative, builder.uitofp(size, F64))


def _signed_float(emitter: Emitter, is_negative: Any, size: Any) -> Any:
    return emitter.builder.select(is_negative, emitter.builder.fsub(F64(-0.0), size), size)


def compare(emitter: Emitter, function: Any, a: Value, b: Value) -> Any:
    read = exact if is_wide(a) or is_wide(b) else low_bits
    return emitter.builder.icmp_signed(COMPARISONS[function], read(emitter, a), read(emitter, b))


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
    return _floored(emitter, function, builder.sdiv(a, b), builder.srem(a, b), b)


def _places(emitter: Emitter, count: Any, most: int) -> Any:
    builder = emitter.builder
    emitter.require(builder.icmp_signed(">=", count, I64(0)), faults.NEGATIVE_SHIFT)
    return builder.select(builder.icmp_signed("<", count, I64(most)), count, I64(most))


def _floored(emitter: Emitter, function: Any, quotient: Any, rest: Any, divisor: Any) -> Any:
    """From a division that was rounded towards zero."""
    builder, zero = emitter.builder, rest.type(0)
    is_above = builder.and_(
        builder.icmp_signed("!=", rest, zero), builder.icmp_signed("<", builder.xor(rest, divisor), zero)
    )
    if function is operator.floordiv:
        return builder.sub(quotient, builder.zext(is_above, rest.type))
    return builder.select(is_above, builder.add(rest, divisor), rest)


def _long_binary(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    builder = emitter.builder
    if function in (operator.floordiv, operator.mod):
        whole = _long_division(emitter, function, exact(emitter, a), exact(emitter, b))
        is_short = function is operator.mod and not is_wide(b)
        return number(int, builder.trunc(whole, I64)) if is_short else long(emitter, whole)
    if function is operator.rshift:
        places = builder.zext(_places(emitter, narrow(emitter, b), 64), I128)
        return long(emitter, builder.ashr(exact(emitter, a), places))
    x, x_is_lost = _with_flag(emitter, a)
    if function is operator.lshift:
        places = _places(emitter, narrow(emitter, b), 64)
        result = builder.shl(x, builder.zext(places, I128))
        size = builder.shl(builder.zext(sign_and_size(emitter, x)[1], I128), builder.zext(places, I128))
        return long(emitter, result, builder.or_(x_is_lost, builder.icmp_unsigned(">=", size, I128(2**64))))
    y, y_is_lost = _with_flag(emitter, b)
    result = getattr(builder, (_RING | _BITWISE)[function])(x, y)
    is_lost = builder.or_(x_is_lost, y_is_lost)
    if function is operator.and_:
        if any(value.literal is not None and value.literal >= 0 for value in (a, b)):
            return number(int, builder.trunc(result, I64))
        for mask, mask_is_lost in ((x, x_is_lost), (y, y_is_lost)):
            is_lost = builder.and_(
                is_lost, builder.or_(mask_is_lost, builder.icmp_signed("<", mask, I128(0)))
            )
    if function is operator.mul:
        size = builder.mul(*(builder.zext(sign_and_size(emitter, each)[1], I128) for each in (x, y)))
        is_too_long = builder.icmp_unsigned(">=", size, I128(2**64))
    else:
        is_too_long = builder.icmp_unsigned(">", builder.add(result, I128(2**64 - 1)), I128(2**65 - 2))
    return long(emitter, result, builder.or_(is_lost, is_too_long))


def _long_division(emitter: Emitter, function: Any, a: Any, b: Any) -> Any:
    """It divides the magnitudes, as no device divides 128 bits itself."""
    builder = emitter.builder
    (a_is_negative, x), (b_is_negative, y) = sign_and_size(emitter, a), sign_and_size(emitter, b)
    emitter.require(builder.icmp_signed("!=", y, I64(0)), faults.ZERO_DIVISION)

    def signed(is_negative: Any, size: Any) -> Any:
        return builder.select(is_negative, builder.neg(whole := builder.zext(size, I128)), whole)

    quotient = signed(builder.xor(a_is_negative, b_is_negative), builder.udiv(x, y))
    return _floored(emitter, function, quotient, signed(a_is_negative, builder.urem(x, y)), b)


def _divide(emitter: Emitter, a: Value, b: Value) -> Any:
    """The float nearest to the true quotient. Converting long operands first would round twice."""
    builder = emitter.builder
    (a_is_negative, x), (b_is_negative, y) = (sign_and_size(emitter, exact(emitter, each)) for each in (a, b))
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
