"""The rows of one key, as a reducer reads them."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.cpython import slicing

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import tuples
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Value
from hadoop_gpu.kernels.compiler.checked.kinds import I64
from hadoop_gpu.kernels.compiler.checked.objects import Object, Sequence
from hadoop_gpu.kernels.compiler.checked.rows import Row
from hadoop_gpu.kernels.datatypes import Fields


class Group(Sequence):
    """Its words are the address of a directory, its first row, its number of rows, and the step between them."""

    words, words_if_empty = 4, (0, 0, 0, 1)

    def __init__(self, columns: Fields) -> None:
        self.columns = columns
        super().__init__("a key's rows")

    @property
    def key(self) -> Any:
        return self.columns

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (directory, first, size, stride) = emitter.builder, emitter.parts(value.llvm)
        row = Row(self.columns).make(emitter, directory, builder.add(first, builder.mul(at, stride)))
        return row, builder.icmp_signed("<", at, size), builder.add(at, I64(1))

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        builder, size = emitter.builder, emitter.parts(value.llvm)[2]

        def found() -> Value:
            row, is_there, _ = self.step(emitter, value, index, None)
            emitter.require(is_there, faults.INDEX)
            return row

        return builder.select(builder.icmp_unsigned("<", index, size), index, size), found

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        if not isinstance(index.type, types.SliceType):
            return super().item(emitter, value, index)
        builder, (directory, first, size, stride) = emitter.builder, emitter.parts(value.llvm)
        part = emitter.context.make_helper(builder, index.type, index.llvm)
        slicing.fix_slice(builder, part, size)
        start = builder.add(first, builder.mul(part.start, stride))
        length = slicing.get_slice_length(builder, part)
        return self.make(emitter, directory, start, length, builder.mul(stride, part.step))


class Zipped(Object):
    """Its words are those of its groups."""

    def __init__(self, groups: tuple[Group, ...]) -> None:
        self.groups, self.words = groups, Group.words * len(groups)
        super().__init__("a zip of rows")

    @property
    def key(self) -> Any:
        return tuple(each.key for each in self.groups)

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        words = iter(emitter.parts(value.llvm))
        own = [each.make(emitter, *(next(words) for _ in range(Group.words))) for each in self.groups]
        rows, are_there, onward = zip(
            *(each.type.step(emitter, each, at, count) for each in own), strict=True
        )
        return tuples.build(emitter, *rows), functools.reduce(emitter.builder.and_, are_there), onward[0]


def zipped(emitter: Emitter, groups: list[Value]) -> Value:
    words = [word for each in groups for word in emitter.parts(each.llvm)]
    return Zipped(tuple(each.type for each in groups)).make(emitter, *words)
