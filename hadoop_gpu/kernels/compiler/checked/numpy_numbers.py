"""NumPy's scalars, which come from explicit casts. They wrap, and NumPy itself is asked for each result's kind."""

import copy
import operator
from typing import Any

import numpy as np
from llvmlite import ir

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import floats, integers, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Value, not_for, number
from hadoop_gpu.kernels.compiler.checked.kinds import (
    F32,
    FLOATS,
    I1,
    I64,
    INTEGERS,
    NUMPY_FLOATS,
    NUMPY_INTEGERS,
    NUMPY_KINDS,
    PYTHON_INTEGERS,
    Long,
)

_LOGIC = {
    operator.add: "or_",
    operator.or_: "or_",
    operator.mul: "and_",
    operator.and_: "and_",
    operator.xor: "xor",
}


def result_kind(function: Any, *values: Value) -> type:
    try:
        with np.errstate(all="ignore"):
            kind = type(function(*(1 if value.kind is Long else value.kind(1) for value in values)))
    except TypeError:
        kind = None
    if kind not in NUMPY_KINDS:
        raise not_for(f"NumPy's {function.__name__}", *values)
    return kind


def cast(emitter: Emitter, kind: type, value: Value) -> Value:
    """An integer keeps its low bits."""
    builder = emitter.builder
    if value.kind is kind:
        return value
    if kind is np.float32 and value.kind in NUMPY_INTEGERS:
        convert = builder.uitofp if value.kind is np.uint64 else builder.sitofp
        return number(kind, convert(value.llvm, F32))
    if kind in NUMPY_FLOATS or value.kind not in (*INTEGERS, np.bool_):
        x = floats.real(emitter, value).llvm
        if kind in NUMPY_FLOATS:
            return number(kind, builder.fptrunc(x, F32) if kind is np.float32 else x)
        value = floats.to_integer(emitter, x)
    limits = np.iinfo(kind)
    low = builder.trunc(integers.low_bits(emitter, value), ir.IntType(limits.bits))
    return number(kind, builder.sext(low, I64) if limits.min else builder.zext(low, I64))


def require_in_range(emitter: Emitter, kind: type, value: Value) -> None:
    limits = np.iinfo(kind)
    for relation, limit in ((operator.ge, limits.min), (operator.le, limits.max)):
        emitter.require(
            integers.compare(emitter, relation, value, tuples.constant(emitter, limit)), faults.ITEM_RANGE
        )


def operand(emitter: Emitter, kind: type, value: Value) -> Value:
    """As NumPy converts it, refusing a Python integer that the kind cannot hold."""
    if kind is np.bool_:
        return number(kind, value.llvm)
    if kind in NUMPY_INTEGERS and value.kind in PYTHON_INTEGERS:
        require_in_range(emitter, kind, value)
    return cast(emitter, kind, value)


def binary(emitter: Emitter, function: Any, a: Value, b: Value) -> Value:
    if function in integers.COMPARISONS:
        if a.kind not in FLOATS and b.kind not in FLOATS:
            return number(np.bool_, integers.compare(emitter, function, a, b))
        x, y = (operand(emitter, result_kind(operator.add, a, b), value).llvm for value in (a, b))
        return number(np.bool_, floats.holds(emitter, x, integers.COMPARISONS[function], y))
    kind = result_kind(function, a, b)
    a, b = operand(emitter, kind, a), operand(emitter, kind, b)
    if kind is np.bool_:
        return number(kind, getattr(emitter.builder, _LOGIC[function])(a.llvm, b.llvm))
    if kind in NUMPY_FLOATS:
        if function is operator.pow:
            return number(kind, floats.c_function(emitter, "pow", a.llvm, b.llvm))
        return number(kind, floats.arithmetic(emitter, function, a.llvm, b.llvm))
    if function is operator.pow:
        emitter.require(
            emitter.builder.icmp_signed(">=", integers.narrow(emitter, b), I64(0)), faults.NEGATIVE_POWER
        )
    wrapping = copy.copy(emitter)
    wrapping.is_masked = True
    return cast(emitter, kind, integers.binary(wrapping, function, a, b))


def unary(emitter: Emitter, function: Any, value: Value) -> Value:
    kind, builder, x = result_kind(function, value), emitter.builder, value.llvm
    if function is operator.pos or (function is abs and np.dtype(kind).kind in "bu"):
        return value
    if function is operator.invert:
        x = builder.xor(x, I1(1) if kind is np.bool_ else I64(-1))
    elif kind in NUMPY_FLOATS:
        x = floats.c_function(emitter, "fabs", x) if function is abs else floats.negated(emitter, x)
    else:
        # Not `x < 0`, which becomes PTX's `abs`: a GPU takes that to be positive even for -2^63.
        is_negated = builder.icmp_unsigned(">", x, I64(-(2**63))) if function is abs else I1(1)
        x = builder.select(is_negated, builder.neg(x), x)
    return cast(emitter, kind, number(int, x)) if kind in NUMPY_INTEGERS else number(kind, x)
