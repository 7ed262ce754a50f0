"""The room for the text and the lists that one record makes. It lies on the thread's stack, and is taken in order."""

import functools
from typing import Any

from llvmlite import ir
from numba import types

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Value, number
from hadoop_gpu.kernels.compiler.checked.kinds import I1, I64, is_text, kinds_of, types_in

# A GPU sets it aside for every thread that it can hold.
_GPU_BYTES, _CPU_BYTES = 4 << 10, 32 << 10


class Scratch:
    def __init__(self, emitter: Emitter) -> None:
        builder, self.size = emitter.builder, I64(_GPU_BYTES if emitter.is_gpu else _CPU_BYTES)
        with builder.goto_entry_block():
            # Its words are aligned, since some helpers read whole ones.
            self.address = builder.ptrtoint(builder.alloca(ir.ArrayType(I64, self.size.constant // 8)), I64)
            self.used = builder.alloca(I64)
            builder.store(I64(0), self.used)

    @classmethod
    def of(cls, emitter: Emitter) -> "Scratch":
        known = vars(emitter.builder.function)
        return known.get("scratch") or known.setdefault("scratch", cls(emitter))  # type: ignore[no-any-return,unused-ignore]

    def free(self, emitter: Emitter) -> tuple[Any, Any]:
        """Returns where the free room starts, and its size."""
        used = emitter.builder.load(self.used)
        return emitter.builder.add(self.address, used), emitter.builder.sub(self.size, used)

    def take(self, emitter: Emitter, size: Any) -> Any:
        builder, (address, room) = emitter.builder, self.free(emitter)
        emitter.require(builder.icmp_unsigned("<=", size, room), faults.LONG_TEXT)
        builder.store(builder.add(builder.load(self.used), size), self.used)
        return address

    def take_words(self, emitter: Emitter, count: Any) -> Any:
        builder = emitter.builder
        builder.store(builder.and_(builder.add(builder.load(self.used), I64(7)), I64(-8)), self.used)
        return self.take(emitter, builder.mul(count, I64(8)))

    def written(self, emitter: Emitter, function: Any, *given: Any) -> tuple[Any, Any]:
        """Calls device code with the free room as its last two arguments. That returns the size that it needs."""
        (size,) = emitter.kernel(function, *given, *self.free(emitter))
        return self.take(emitter, size), size


def mark(emitter: Emitter) -> Value:
    return number(int, emitter.builder.load(Scratch.of(emitter).used))


def release(carried: int, emitter: Emitter, marked: Value, *values: Value) -> None:
    """Gives back what a loop has taken, unless a value needs it.

    The first `carried` values are those that one turn leaves to the next. The others matter if they hold a list, which
    the loop may have changed.
    """
    builder, scratch = emitter.builder, Scratch.of(emitter)
    used = builder.load(scratch.used)

    def needs_it(is_carried: bool, emitter: Emitter, value: Value) -> Value:
        kind = value.type
        if isinstance(kind, types.BaseTuple):
            parts = [
                emitter.each(functools.partial(needs_it, is_carried), each)
                for each in tuples.parts(emitter, value)
            ]
            return number(bool, functools.reduce(builder.or_, (each.llvm for each in parts), I1(0)))
        if not is_carried:
            return number(bool, I1(holds_list(kind)))
        if is_text(kind) or hasattr(kind, "is_str"):
            if is_text(kind):
                array = emitter.context.make_array(kind)(emitter.context, builder, value.llvm)
                address, size = builder.ptrtoint(array.data, I64), builder.extract_value(array.shape, 0)
                size = size if kind.layout == "C" else I64(1)
            else:
                address, size = emitter.parts(value.llvm)
            last = builder.sub(
                builder.add(address, size), builder.add(scratch.address, builder.add(marked.llvm, I64(1)))
            )
            return number(bool, builder.icmp_unsigned("<", last, builder.sub(used, marked.llvm)))
        is_plain = kinds_of(kind) or isinstance(kind, types.NoneType | types.RangeType | types.Array)
        return number(bool, I1(not is_plain and getattr(kind, "uses_scratch", True)))

    needs = [
        emitter.each(functools.partial(needs_it, at < carried), each).llvm for at, each in enumerate(values)
    ]
    builder.store(
        builder.select(functools.reduce(builder.or_, needs, I1(0)), used, marked.llvm), scratch.used
    )


def holds_list(kind: Any) -> bool:
    return any(getattr(each, "is_mutable", False) for each in types_in(kind))


def require_unused(emitter: Emitter) -> None:
    """For a function that is about to return text, whose room ends with it."""
    used = emitter.builder.load(Scratch.of(emitter).used)
    emitter.require(emitter.builder.icmp_signed("==", used, I64(0)), faults.LONG_TEXT)
