"""The rows of one key, as a reducer reads them."""

from collections.abc import Callable
from typing import Any

from numba import types

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.compiler.checked import lists
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value
from hadoop_gpu.kernels.compiler.checked.kinds import I64
from hadoop_gpu.kernels.compiler.checked.objects import Sequence
from hadoop_gpu.kernels.compiler.checked.rows import Row
from hadoop_gpu.kernels.datatypes import Fields

_BY_COLUMN = (
    "a key's rows are a sequence, and have no `{0}`; loop over them, as in sum(row[{0!r}] for row in rows)"
)


class Group(Sequence):
    """Its words are the address of a directory, its first row, its number of rows, and the step between them."""

    words, words_if_empty = 4, (0, 0, 0, 1)
    uses_scratch = False

    def __init__(self, columns: Fields) -> None:
        self.columns = columns
        super().__init__("a key's rows")

    @property
    def key(self) -> Any:
        return self.columns

    def attribute(self, emitter: Emitter, value: Value, name: str) -> Value:
        raise Refusal(_BY_COLUMN.format(name))

    def item(self, emitter: Emitter, value: Value, index: Value) -> Value:
        if isinstance(index.type, types.StringLiteral):
            raise Refusal(_BY_COLUMN.format(index.type.literal_value))
        return super().item(emitter, value, index)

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

    def sliced(self, emitter: Emitter, value: Value, part: Value) -> Value:
        builder, (directory, first, size, stride) = emitter.builder, emitter.parts(value.llvm)
        start, length, step = lists.bounds(emitter, part, size)
        return self.make(
            emitter,
            directory,
            builder.add(first, builder.mul(start, stride)),
            length,
            builder.mul(stride, step),
        )
