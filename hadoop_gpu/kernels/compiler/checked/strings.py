"""`str` and `bytes` in job code. Elsewhere in the pass bytes are an array, which is wrapped for these operations."""

import itertools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import types
from numba.cpython import slicing

from hadoop_gpu.kernels import datatypes, faults, text, unicode
from hadoop_gpu.kernels.compiler.checked import integers
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, by_kind, number
from hadoop_gpu.kernels.compiler.checked.kinds import I8, I64, is_text, spell
from hadoop_gpu.kernels.compiler.checked.objects import Object, is_none
from hadoop_gpu.kernels.compiler.checked.scratch import Scratch
from hadoop_gpu.kernels.compiler.intrinsics import make_array, read_only

ARRAY = read_only(types.uint8, 1)

MIXED = (
    '. A line is bytes, so write b"..." for it, or read hg.Lines(encoding="utf-8"). A text column is a string'
)


class Text(Object):
    """Its words are the address and the size of its bytes."""

    words = 2

    def __init__(self, is_str: bool) -> None:
        self.is_str = int(is_str)
        super().__init__("a string" if is_str else "bytes")

    def result(self, emitter: Emitter, address: Any, start: Any, stop: Any) -> Value:
        builder = emitter.builder
        first, size = builder.add(address, start), builder.sub(stop, start)
        return self.make(emitter, first, size) if self.is_str else as_array(emitter, first, size)

    def operand(self, emitter: Emitter, what: str, value: Value) -> list[Any]:
        if (found := wrapped(emitter, value)).type != self:
            hint = MIXED * (found.type == STR)
            raise Refusal(f"{what} of {self} takes {self}, not {spell(value.type)}{hint}")
        return emitter.parts(found.llvm)

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        # The product of two JSON values is then a number, which a field can hold.
        if function is operator.mul and (a.kind or b.kind) and not emitter.is_varied:
            piece, times = (b, a) if a.kind else (a, b)
            return repeated(emitter, piece, integers.index(emitter, times).llvm)
        if a.type != b.type:
            return None
        builder, (x, x_size), (y, y_size) = emitter.builder, emitter.parts(a.llvm), emitter.parts(b.llvm)
        if function in (operator.eq, operator.ne):
            is_equal = is_at(emitter, builder.icmp_signed("==", x_size, y_size), x, [y, y_size])
            return number(bool, is_equal if function is operator.eq else builder.not_(is_equal))
        if function in integers.COMPARISONS:
            (order,) = emitter.kernel(text.compare, x, x_size, y, y_size, I64(0))
            return number(bool, builder.icmp_signed(integers.COMPARISONS[function], order, I64(0)))
        return concatenated(emitter, self, [a, b]) if function is operator.add else None

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
        if function is len and not self.is_str:
            return number(int, emitter.parts(value.llvm)[1])
        helpers: dict[Any, Any] = {len: unicode.characters, int: unicode.integer_of, float: unicode.float_of}
        if function not in helpers:
            return super().unary(emitter, function, value)
        return number(
            float if function is float else int,
            *emitter.kernel(helpers[function], *emitter.parts(value.llvm)),
        )

    def truth(self, emitter: Emitter, value: Value) -> Any:
        return emitter.builder.icmp_signed("!=", emitter.parts(value.llvm)[1], I64(0))

    def contains(self, emitter: Emitter, value: Value, wanted: Value) -> Any:
        address, size = emitter.parts(value.llvm)
        (found,) = emitter.kernel(
            unicode.search, address, I64(0), size, *self.operand(emitter, "`in`", wanted)
        )
        return emitter.builder.icmp_signed(">=", found, I64(0))

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        builder, (address, size) = emitter.builder, emitter.parts(value.llvm)
        if not isinstance(index.type, types.SliceType):
            (start,) = emitter.kernel(
                unicode.offset_of, address, size, integers.index(emitter, index).llvm, I64(1)
            )
            emitter.require(builder.icmp_unsigned("<", start, size), faults.INDEX)
            return self.step(emitter, value, start, None)[0]
        bounds = emitter.context.make_helper(builder, index.type, index.llvm)
        if index.type.has_step:
            slicing.fix_slice(builder, bounds, length := self.unary(emitter, len, value).llvm)
            picked = bounds.start, slicing.get_slice_length(builder, bounds), bounds.step
            is_wide = builder.zext(builder.icmp_signed("!=", length, size), I64)
            return self.written(emitter, unicode.pick, address, size, is_wide, *picked)
        start, stop = self.bounds(emitter, value, number(int, bounds.start), number(int, bounds.stop))
        return self.result(
            emitter, address, builder.select(builder.icmp_signed("<", start, stop), start, stop), stop
        )

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        address, size = emitter.parts(value.llvm)
        (end,) = emitter.kernel(unicode.character_end, address, size, at)
        return self.result(emitter, address, at, end), emitter.builder.icmp_signed("<", at, size), end

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        return datatypes.STRING if self.is_str else datatypes.BINARY, emitter.parts(value.llvm)

    def written(self, emitter: Emitter, function: Any, *given: Any) -> Value:
        """What device code writes to the scratch space."""
        address, size = Scratch.of(emitter).written(emitter, function, *given)
        return self.result(emitter, address, I64(0), size)

    def bounds(
        self, emitter: Emitter, value: Value, start: Value | None, stop: Value | None
    ) -> tuple[Any, Any]:
        """Returns them in bytes. Only the start may lie beyond the end."""
        builder, (address, size) = emitter.builder, emitter.parts(value.llvm)

        def offset(index: Value | None, usual: Any) -> Any:
            if index is None or is_none(index):
                return usual
            (at,) = emitter.kernel(
                unicode.offset_of, address, size, integers.index(emitter, index).llvm, I64(self.is_str)
            )
            return builder.select(builder.icmp_signed("<", at, I64(0)), I64(0), at)

        end = offset(stop, size)
        return offset(start, I64(0)), builder.select(builder.icmp_signed("<", end, size), end, size)


STR, BYTES = Text(True), Text(False)


def is_at(emitter: Emitter, has_room: Any, address: Any, part: list[Any]) -> Any:
    return emitter.only_if(
        has_room, lambda: number(bool, *emitter.kernel(unicode.is_at, address, *part))
    ).llvm


def address_of_constant(emitter: Emitter, items: np.ndarray) -> Any:
    if emitter.is_rehearsal or not len(items):
        return I64(0)
    kind = read_only(getattr(types, items.dtype.name), 1)
    array = emitter.context.make_constant_array(emitter.builder, kind, items)
    return emitter.builder.ptrtoint(
        emitter.context.make_array(kind)(emitter.context, emitter.builder, array).data, I64
    )


def constant(emitter: Emitter, text: str | bytes) -> Value:
    data = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8)
    kind = STR if isinstance(text, str) else BYTES
    return kind.result(emitter, address_of_constant(emitter, data), I64(0), I64(len(data)))


def from_name(emitter: Emitter, value: Value) -> Value:
    """Makes a string of one that came as a part of its type."""
    return (
        constant(emitter, value.type.literal_value) if isinstance(value.type, types.StringLiteral) else value
    )


def concatenated(emitter: Emitter, kind: Text, values: Iterable[Value]) -> Value:
    """The first is not copied if it is the last text that was made, so a loop may add to a text at little cost."""
    builder, scratch = emitter.builder, Scratch.of(emitter)
    (first, first_size), *rest = (kind.operand(emitter, "a concatenation", each) for each in values)
    if not rest:
        return kind.result(emitter, first, I64(0), first_size)
    is_last = builder.icmp_signed("==", builder.add(first, first_size), scratch.free(emitter)[0])
    is_last = builder.and_(is_last, builder.icmp_unsigned(">=", first, scratch.address))
    pieces = [(first, builder.select(is_last, I64(0), first_size)), *rest]
    ends = list(itertools.accumulate((size for _, size in pieces), builder.add, initial=I64(0)))
    target = scratch.take(emitter, ends[-1])
    for piece, start in zip(pieces, ends, strict=False):
        emitter.kernel(unicode.copy_bytes, builder.add(target, start), *piece)
    return kind.result(emitter, I64(0), builder.select(is_last, first, target), builder.add(target, ends[-1]))


def repeated(emitter: Emitter, piece: Value, times: Any) -> Value:
    piece = wrapped(emitter, piece)
    return piece.type.written(emitter, unicode.repeat, *emitter.parts(piece.llvm), times)  # type: ignore[no-any-return,unused-ignore]


@by_kind
def as_bytes(emitter: Emitter, value: Value) -> Value:
    if not is_text(value.type):
        raise Refusal(
            f"in job code, `bytes` takes bytes, a buffer, or a string and its encoding, not {spell(value.type)}"
        )
    return repeated(emitter, value, I64(1)) if value.type.mutable else value


def required(python_class: type, emitter: Emitter, value: Value) -> Value:
    """For a method that is called through its class, as in `map(str.strip, parts)`."""

    def check(emitter: Emitter, value: Value) -> Value:
        (STR if python_class is str else BYTES).operand(emitter, "a method", value)
        return value

    return emitter.each(check, value)


def as_array(emitter: Emitter, address: Any, size: Any) -> Value:
    kind, data = ARRAY, emitter.builder.inttoptr(address, I8.as_pointer())
    return Value(kind, make_array(emitter.context, emitter.builder, kind, data, [size]))


def wrapped(emitter: Emitter, value: Value, kind: Text = BYTES) -> Value:
    """Returns an array of bytes as text, and any other value as it is."""
    if not is_text(value.type):
        return value
    builder, array = (
        emitter.builder,
        emitter.context.make_array(value.type)(emitter.context, emitter.builder, value.llvm),
    )
    address, size = builder.ptrtoint(array.data, I64), builder.extract_value(array.shape, 0)
    if value.type.layout != "C":  # It is a slice that has a step.
        stride = builder.extract_value(array.strides, 0)
        address, size = Scratch.of(emitter).written(emitter, unicode.gather, address, size, stride)
    return kind.make(emitter, address, size)


def holder_of(emitter: Emitter, value: Value, name: str) -> Value:
    """A part of a buffer would change with the buffer, which a part of Python's bytes cannot."""
    is_query = name.startswith("is") or name.endswith(("find", "index", "with", "count"))
    if is_text(value.type) and value.type.mutable and not is_query:
        return wrapped(emitter, repeated(emitter, value, I64(1)))
    return wrapped(emitter, value)
