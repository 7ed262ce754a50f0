"""Tuples, and how values from outside job code become its own."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import references
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import F64, I1, I64, STORAGE, Long, kinds_of, spell


def is_tuple(value: Value) -> bool:
    """The toolkit's own records, such as `out`, do not count."""
    if isinstance(value.type, types.BaseNamedTuple):
        return not references.is_toolkit(value.type.instance_class)
    return isinstance(value.type, types.BaseTuple)


def items(emitter: Emitter, value: Value) -> list[Value]:
    if not is_tuple(value):
        raise Refusal(f"here * takes a tuple, not {spell(value.type)}; write out each argument")
    return parts(emitter, value)


def parts(emitter: Emitter, value: Value) -> list[Value]:
    """As `items`, but of the toolkit's own records too."""
    return list(map(Value, value.type, cgutils.unpack_tuple(emitter.builder, value.llvm, len(value.type))))


def build(emitter: Emitter, *values: Value, record_class: type | None = None) -> Value:
    kinds = [types.unliteral(value.type) if kinds_of(value.type) else value.type for value in values]
    kind = types.BaseTuple.from_types(tuple(kinds), record_class)
    return Value(kind, emitter.context.make_tuple(emitter.builder, kind, [value.llvm for value in values]))


def as_python(emitter: Emitter, value: Value) -> Value:
    """A record's item, a parameter or a helper's result, with each number as Python's `int` or `float`."""
    builder, kind = emitter.builder, value.type
    if is_tuple(value):
        inner = [as_python(emitter, item) for item in items(emitter, value)]
        return build(emitter, *inner, record_class=getattr(kind, "instance_class", None))
    if isinstance(kind, types.Boolean):
        return number(bool, value.llvm)
    if hasattr(kind, "as_python"):
        return kind.as_python(emitter, value)  # type: ignore[no-any-return,unused-ignore]
    if isinstance(kind, types.Float):
        return number(float, builder.fpext(value.llvm, F64))
    if isinstance(kind, types.Complex):
        raise Refusal("an array of complex numbers cannot be read in job code")
    if not isinstance(kind, types.Integer) or kinds_of(kind):
        return value
    if kind == types.uint64:
        return number(Long, emitter.pack(value.llvm, I1(0), I1(0)))
    return number(int, builder.sext(value.llvm, I64) if kind.signed else builder.zext(value.llvm, I64))


def constant(emitter: Emitter, value: Any) -> Value:
    """A number, or None."""
    if value is None:
        return emitter.none()
    if isinstance(value, np.generic):
        kind = np.dtype(value.dtype.name).type
        if kind not in STORAGE:
            raise Refusal(f"np.{kind.__name__} is not available in job code")
        return number(kind, STORAGE[kind](value.item()))
    if isinstance(value, complex):
        return number(complex, emitter.pack(F64(value.real), F64(value.imag)))
    if isinstance(value, bool | float):
        kind = bool if isinstance(value, bool) else float
        return number(kind, STORAGE[kind](kind(value)))
    if -(2**63) <= value < 2**63:
        return number(int, I64(int(value)))
    return number(Long, emitter.pack(I64(value % 2**64), I1(value < 0), I1(abs(value) >= 2**64)))
