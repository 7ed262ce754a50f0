"""A constant list or tuple of one type, read from memory so that no thread has to build it."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from hadoop_gpu.kernels import datatypes, faults, references
from hadoop_gpu.kernels.compiler.checked import lists, rows, strings
from hadoop_gpu.kernels.compiler.checked.emitter import Emitter, Refusal, Value
from hadoop_gpu.kernels.compiler.checked.kinds import I64

_TYPES = {str: datatypes.STRING, bytes: datatypes.BINARY, int: datatypes.BIGINT, float: datatypes.DOUBLE}


class ConstantList(lists.Readable):
    """Its words are the address of its cells, their number, and the address of its text.

    A cell is a number, or where a text starts. One more says where the last text ends.
    """

    words, uses_scratch = 3, False

    def __init__(self, item_type: str) -> None:
        self.item_type = item_type
        super().__init__(f"a constant list of {item_type}")

    def walk(self, emitter: Emitter, value: Value, index: Any) -> tuple[Any, Callable[[], Value]]:
        count = emitter.parts(value.llvm)[1]

        def found() -> Value:
            item, is_there, _ = self.step(emitter, value, index, None)
            emitter.require(is_there, faults.INDEX)
            return item

        return emitter.builder.select(emitter.builder.icmp_unsigned("<", index, count), index, count), found

    def step(self, emitter: Emitter, value: Value, at: Any, count: Any) -> tuple[Value, Any, Any]:
        builder, (cells, length, text) = emitter.builder, emitter.parts(value.llvm)
        is_there = builder.icmp_unsigned("<", at, length)
        first, second = (
            rows.word_at(emitter, cells, builder.add(builder.select(is_there, at, I64(0)), I64(more)))
            for more in (0, 1)
        )
        words = (
            [builder.add(text, first), builder.sub(second, first)]
            if datatypes.is_viewed(self.item_type)
            else [first]
        )
        return rows.load(emitter, self.item_type, words), is_there, builder.add(at, I64(1))


def _laid_out(items: tuple[Any, ...]) -> tuple[np.ndarray, bytes] | None:
    if len(kinds := set(map(type, items))) != 1 or not kinds <= _TYPES.keys():
        return None
    try:
        if kinds <= {int, float}:
            cells, text = np.array([*items, 0], np.int64 if int in kinds else np.float64).view(np.int64), b""
        else:
            texts = [each.encode() if isinstance(each, str) else each for each in items]
            cells, text = np.array([0, *itertools.accumulate(map(len, texts))]), b"".join(texts)
    except (OverflowError, UnicodeError):
        return None
    return (cells, text) if cells.nbytes + len(text) < references.MAX_CONSTANT_BYTES else None


def fits(items: tuple[Any, ...]) -> bool:
    return _laid_out(items) is not None


def constant(items: tuple[Any, ...], emitter: Emitter) -> Value:
    if not items:
        return rows.empty_list(emitter)
    if not (laid_out := _laid_out(items)):
        raise Refusal(
            "here a global list must have items of one type, and be under 1 MB; use a tuple, a set or a dict"
        )
    cells, text = (
        strings.address_of_constant(emitter, each)
        for each in (laid_out[0], np.frombuffer(laid_out[1], np.uint8))
    )
    return ConstantList(_TYPES[type(items[0])]).make(emitter, cells, I64(len(items)), text)
