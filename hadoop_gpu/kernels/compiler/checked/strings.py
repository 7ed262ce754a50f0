"""`str` and `bytes` in job code. Elsewhere in the pass bytes are an array, which is wrapped for these operations."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hadoop_gpu.kernels import datatypes, faults, text, unicode
from hadoop_gpu.kernels.compiler.checked import integers, tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I8, I64, is_text, spell
from hadoop_gpu.kernels.compiler.checked.objects import Object, Sequence, is_none
from hadoop_gpu.kernels.compiler.intrinsics import make_array, read_only

# The room for the text that one record makes. A GPU sets it aside for every thread that it can hold.
_GPU_SCRATCH_BYTES, _CPU_SCRATCH_BYTES = 1 << 10, 32 << 10


class Text(Object):
    """Its words are the address and the size of its bytes."""

    words = 2

    def __init__(self, is_str: bool) -> None:
        self.is_str = int(is_str)
        super().__init__("a string" if is_str else "text")

    def result(self, emitter: Emitter, address: Any, start: Any, stop: Any) -> Value:
        builder = emitter.builder
        first, size = builder.add(address, start), builder.sub(stop, start)
        return self.make(emitter, first, size) if self.is_str else as_array(emitter, first, size)

    def operand(self, emitter: Emitter, what: str, value: Value) -> list[Any]:
        if (found := wrapped(emitter, value)).type != self:
            raise Refusal(
                f"{what} of {self} takes {'a string' if self.is_str else 'bytes'}, not {spell(value.type)}"
            )
        return emitter.parts(found.llvm)

    def binary(self, emitter: Emitter, function: Any, a: Value, b: Value) -> Value | None:
        if a.type != b.type:
            return None
        builder, (x, x_size), (y, y_size) = emitter.builder, emitter.parts(a.llvm), emitter.parts(b.llvm)
        if function in (operator.eq, operator.ne):
            is_equal = self._is_at(emitter, builder.icmp_signed("==", x_size, y_size), x, [y, y_size])
            return number(bool, is_equal if function is operator.eq else builder.not_(is_equal))
        if function in integers.COMPARISONS:
            (order,) = emitter.kernel(text.compare, x, x_size, y, y_size, I64(0))
            return number(bool, builder.icmp_signed(integers.COMPARISONS[function], order, I64(0)))
        if function is not operator.add:
            return None
        target = _Scratch.of(emitter).take(emitter, size := builder.add(x_size, y_size))
        emitter.kernel(unicode.copy_bytes, target, x, x_size)
        emitter.kernel(unicode.copy_bytes, builder.add(target, x_size), y, y_size)
        return self.result(emitter, target, I64(0), size)

    def unary(self, emitter: Emitter, function: Any, value: Value) -> Value:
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
        if index.type.has_step:
            raise Refusal("a slice of a string cannot have a step in job code")
        bounds = emitter.context.make_helper(builder, index.type, index.llvm)
        start, stop = self._bounds(emitter, value, number(int, bounds.start), number(int, bounds.stop))
        return self.result(
            emitter, address, builder.select(builder.icmp_signed("<", start, stop), start, stop), stop
        )

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        address, size = emitter.parts(value.llvm)
        (end,) = emitter.kernel(unicode.character_end, address, size, at)
        return self.result(emitter, address, at, end), emitter.builder.icmp_signed("<", at, size), end

    def stored(self, emitter: Emitter, value: Value) -> tuple[str, list[Any]]:
        return datatypes.STRING if self.is_str else datatypes.BINARY, emitter.parts(value.llvm)

    def call_find(
        self,
        emitter: Emitter,
        value: Value,
        part: Value,
        start: Value | None = None,
        stop: Value | None = None,
        /,
    ) -> Value:
        builder, address = emitter.builder, emitter.parts(value.llvm)[0]
        bounds = self._bounds(emitter, value, start, stop)
        (found,) = emitter.kernel(unicode.search, address, *bounds, *self.operand(emitter, "`find`", part))
        if self.is_str:
            (before,) = emitter.kernel(unicode.characters, address, found)
            found = builder.select(builder.icmp_signed("<", found, I64(0)), found, before)
        return number(int, found)

    def _has_end(
        self, emitter: Emitter, value: Value, parts: Value, start: Value | None = None, stop: Value | None = None, /,
        *, is_last: bool,
    ) -> Value:  # fmt: skip
        builder, address, found = emitter.builder, emitter.parts(value.llvm)[0], I1(0)
        first, last = self._bounds(emitter, value, start, stop)

        def has(emitter: Emitter, each: Value) -> Value:
            part = self.operand(emitter, "`endswith`" if is_last else "`startswith`", each)
            latest = builder.sub(last, part[1])
            place = builder.add(address, latest if is_last else first)
            return number(bool, self._is_at(emitter, builder.icmp_signed("<=", first, latest), place, part))

        for each in tuples.items(emitter, parts) if tuples.is_tuple(parts) else [parts]:
            found = emitter.choose(
                found, lambda: number(bool, I1(1)), functools.partial(emitter.each, has, each)
            ).llvm
        return number(bool, found)

    def _strip(self, emitter: Emitter, value: Value, signs: Value | None = None, /, *, ends: str) -> Value:
        (address, size), start = emitter.parts(value.llvm), I64(0)
        stripped = [*self._separator(emitter, "`strip`", signs), I64(self.is_str)]
        if "right" in ends:
            (size,) = emitter.kernel(unicode.strip_end, address, size, *stripped)
        if "left" in ends:
            (start,) = emitter.kernel(unicode.strip_start, address, size, *stripped)
        return self.result(emitter, address, start, size)

    def _change_case(self, emitter: Emitter, value: Value, /, *, method: str) -> Value:
        (address, size), scratch = emitter.parts(value.llvm), _Scratch.of(emitter)
        (changed,) = emitter.kernel(
            unicode.case_changer(method), address, size, I64(self.is_str), *scratch.free(emitter)
        )
        has_changed = emitter.builder.icmp_signed("!=", changed, I64(0))
        target = scratch.take(emitter, emitter.builder.select(has_changed, size, I64(0)))
        return self.result(emitter, emitter.builder.select(has_changed, target, address), I64(0), size)

    call_startswith = functools.partialmethod(_has_end, is_last=False)
    call_endswith = functools.partialmethod(_has_end, is_last=True)
    call_strip = functools.partialmethod(_strip, ends="left right")
    call_lstrip = functools.partialmethod(_strip, ends="left")
    call_rstrip = functools.partialmethod(_strip, ends="right")
    call_lower = functools.partialmethod(_change_case, method="lower")
    call_upper = functools.partialmethod(_change_case, method="upper")

    def call_split(
        self, emitter: Emitter, value: Value, sep: Value | None = None, maxsplit: Value | None = None
    ) -> Value:
        mark = self._separator(emitter, "`split`", sep)
        emitter.forbid(emitter.builder.icmp_signed("==", mark[1], I64(0)), faults.EMPTY_SEPARATOR)
        most = integers.index(emitter, maxsplit).llvm if maxsplit else I64(-1)
        return Parts(self).make(emitter, *emitter.parts(value.llvm), *mark, most)

    def _separator(self, emitter: Emitter, what: str, given: Value | None) -> list[Any]:
        return (
            self.operand(emitter, what, given)
            if given and not is_none(given)
            else [I64(0), I64(unicode.SPACES)]
        )

    def _bounds(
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

    def _is_at(self, emitter: Emitter, has_room: Any, address: Any, part: list[Any]) -> Any:
        return emitter.choose(
            has_room,
            lambda: number(bool, *emitter.kernel(unicode.is_at, address, *part)),
            lambda: number(bool, I1(0)),
        ).llvm


STR, BYTES = Text(True), Text(False)


class Parts(Sequence):
    """What `split` returns. Its words are the text's, the separator's, and how many cuts it may make."""

    words, words_if_empty = 5, (0, 0, 0, unicode.SPACES, -1)

    def __init__(self, of: Text) -> None:
        self.of = of
        super().__init__(f"the parts of {of}")

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        words = emitter.parts(value.llvm)
        reached, start, end = emitter.kernel(unicode.walk_parts, *words, I64(self.of.is_str), index)

        def found() -> Value:
            emitter.require(emitter.builder.icmp_signed("<=", start, words[1]), faults.INDEX)
            return self.of.result(emitter, words[0], start, end)

        return reached, found

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (address, size, *mark, most) = emitter.builder, emitter.parts(value.llvm)
        may_cut = builder.zext(builder.icmp_signed("!=", count, most), I64)
        start, end, onward = emitter.kernel(
            unicode.next_part, address, size, *mark, at, may_cut, I64(self.of.is_str)
        )
        return self.of.result(emitter, address, start, end), builder.icmp_signed("<=", start, size), onward


class _Scratch:
    """The room for new text in one call of a compiled function."""

    def __init__(self, emitter: Emitter) -> None:
        builder, self.size = (
            emitter.builder,
            I64(_GPU_SCRATCH_BYTES if emitter.is_gpu else _CPU_SCRATCH_BYTES),
        )
        with builder.goto_entry_block():
            # Its words are aligned, since some helpers read whole ones.
            self.address = builder.ptrtoint(builder.alloca(ir.ArrayType(I64, self.size.constant // 8)), I64)
            self._used = builder.alloca(I64)
            builder.store(I64(0), self._used)

    @classmethod
    def of(cls, emitter: Emitter) -> "_Scratch":
        known = vars(emitter.builder.function)
        return known.get("scratch") or known.setdefault("scratch", cls(emitter))

    def free(self, emitter: Emitter) -> tuple[Any, Any]:
        used = emitter.builder.load(self._used)
        return emitter.builder.add(self.address, used), emitter.builder.sub(self.size, used)

    def take(self, emitter: Emitter, size: Any) -> Any:
        builder, (address, room) = emitter.builder, self.free(emitter)
        emitter.require(builder.icmp_signed("<=", size, room), faults.LONG_TEXT)
        builder.store(builder.add(builder.load(self._used), size), self._used)
        return address


def forbid_new_text(emitter: Emitter) -> None:
    """For a function that is about to return text, whose room ends with it."""
    builder, scratch = emitter.builder, _Scratch.of(emitter)
    emitter.require(builder.icmp_signed("==", scratch.free(emitter)[1], scratch.size), faults.LONG_TEXT)


def as_array(emitter: Emitter, address: Any, size: Any) -> Value:
    kind, data = read_only(types.uint8, 1), emitter.builder.inttoptr(address, I8.as_pointer())
    return Value(kind, make_array(emitter.context, emitter.builder, kind, data, [size]))


def wrapped(emitter: Emitter, value: Value, kind: Text = BYTES) -> Value:
    """Returns an array of bytes as text, and any other value as it is."""
    if not is_text(value.type):
        return value
    builder, array = (
        emitter.builder,
        emitter.context.make_array(value.type)(emitter.context, emitter.builder, value.llvm),
    )
    if value.type.layout != "C":
        (stride,) = cgutils.unpack_tuple(builder, array.strides, 1)
        emitter.require(builder.icmp_signed("==", stride, I64(1)), faults.RARE_TEXT)
    return kind.make(
        emitter, builder.ptrtoint(array.data, I64), *cgutils.unpack_tuple(builder, array.shape, 1)
    )


def holder_of(emitter: Emitter, value: Value, name: str) -> Value:
    """A part of a buffer would change with the buffer, which a part of Python's bytes cannot."""
    if (
        is_text(value.type)
        and value.type.mutable
        and (name.endswith("strip") or name in ("split", "lower", "upper"))
    ):
        raise Refusal(f"a buffer has no method `{name}` in job code")
    return wrapped(emitter, value)
