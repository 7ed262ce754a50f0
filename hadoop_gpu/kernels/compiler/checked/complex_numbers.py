"""Python's complex numbers. Versions of Python differ over infinite and NaN parts, so those end the record."""

import operator
from typing import Any

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import floats
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, NUMPY_KINDS


def of_parts(emitter: Emitter, real: Any, imaginary: Any) -> Value:
    for part in (real, imaginary):
        emitter.require(floats.is_finite(emitter, part), faults.FLOAT_OVERFLOW)
    return number(complex, emitter.pack(real, imaginary))


def parts_of(emitter: Emitter, value: Value) -> list[Any]:
    return (
        emitter.parts(value.llvm) if value.kind is complex else [floats.real(emitter, value).llvm, F64(0.0)]
    )


def binary(emitter: Emitter, function: Any, left: Value, right: Value) -> Value:
    if left.kind in NUMPY_KINDS or right.kind in NUMPY_KINDS:
        raise not_for("complex arithmetic", left, right)
    builder = emitter.builder
    (a, b), (c, d) = parts_of(emitter, left), parts_of(emitter, right)
    add, subtract, multiply, divide = builder.fadd, builder.fsub, builder.fmul, builder.fdiv
    if function in (operator.eq, operator.ne):
        reals = [
            value if value.kind is not complex else number(float, x) for value, x in ((left, a), (right, c))
        ]
        same = builder.and_(floats.compare(emitter, operator.eq, *reals), floats.holds(emitter, b, "==", d))
        return number(bool, same if function is operator.eq else builder.not_(same))
    if function in (operator.add, operator.sub):
        return of_parts(emitter, *(floats.arithmetic(emitter, function, *pair) for pair in ((a, c), (b, d))))
    if function is operator.mul:
        return of_parts(
            emitter, subtract(multiply(a, c), multiply(b, d)), add(multiply(a, d), multiply(b, c))
        )
    if function is operator.pow:
        return _power(emitter, left, right.literal)
    if function is not operator.truediv:
        raise not_for(function.__name__, left, right)

    def by_real_part() -> Value:
        emitter.require(floats.holds(emitter, c, "!=", 0), faults.ZERO_DIVISION)
        size = add(c, multiply(d, ratio := divide(d, c)))
        return of_parts(
            emitter, divide(add(a, multiply(b, ratio)), size), divide(subtract(b, multiply(a, ratio)), size)
        )

    def by_imaginary_part() -> Value:
        size = add(multiply(c, ratio := divide(c, d)), d)
        return of_parts(
            emitter, divide(add(multiply(a, ratio), b), size), divide(subtract(multiply(b, ratio), a), size)
        )

    sizes = (floats.c_function(emitter, "fabs", part) for part in (c, d))
    return emitter.choose(builder.fcmp_ordered(">=", *sizes), by_real_part, by_imaginary_part)


def _power(emitter: Emitter, base: Value, exponent: int | None) -> Value:
    if exponent is None or not 0 <= exponent <= 100:
        raise Refusal("a complex number's exponent must be a constant integer from 0 to 100")
    result = of_parts(emitter, F64(1.0), F64(0.0))
    for bit in range(exponent.bit_length()):
        base = binary(emitter, operator.mul, base, base) if bit else base
        result = binary(emitter, operator.mul, result, base) if exponent >> bit & 1 else result
    return result
