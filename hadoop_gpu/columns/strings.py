"""Makes columns of views, and packs the bytes behind them end to end."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import BYTES, Type
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    bytes_at,
    first_thread,
    if_parallel,
    longs_at,
    prefetch,
    thread_count,
)
from hadoop_gpu.kernels.text import spell_integer

NO_SEPARATOR = -1
_INTEGER_BYTES, _LOOKAHEAD = 20, 16
# Device code that writes number `index` of the cells to `text[at:]`, and returns where it ends.
Spell = Callable[[Any, int, Any, int], int]


def kernels() -> list[Kernel]:
    own = [locating_kernel(8), _add_sizes, _append, spelling_kernel(_spell_integer)]
    return [*own, *arrays.kernels()]


def within(text: Array, starts: Array, ends: Array, type: Type = BYTES) -> Column:
    column = Column.empty(text.device, type, len(starts), (text,))
    kernel = locating_kernel(starts.dtype.itemsize)
    text.device.launch(kernel, len(column), text.address, starts, ends, len(column), column.cells)
    return column


def unpack(text: Array, offsets: Array, type: Type = BYTES) -> Column:
    return within(text, offsets.part(0, len(offsets) - 1), offsets.part(1, len(offsets)), type)


def pack(*parts: tuple[Column, int]) -> tuple[Array, Array]:
    """Lays strings end to end, row by row, each followed by its separator. Returns the bytes and the rows' offsets."""
    count, device = len(parts[0][0]), parts[0][0].device
    offsets, filled = offsets_of(*parts), device.zeros(count, np.int64)
    text = device.empty(offsets.item(count), np.uint8)
    lanes = arrays.lane_bits(device, len(text) // (16 * count + 1))
    for place, (column, separator) in enumerate(parts, 1):
        device.launch(_append, count << lanes, column.cells, count, lanes, separator, offsets, filled, text)
        if place < len(parts):
            device.launch(_add_sizes, count, column.cells, count, separator, filled)
    return text, offsets


def offsets_of(*parts: tuple[Column, int]) -> Array:
    sizes = parts[0][0].device.zeros(len(parts[0][0]), np.int64)
    for column, separator in parts:
        sizes.device.launch(_add_sizes, len(sizes), column.cells, len(sizes), separator, sizes)
    return arrays.offsets_of(sizes)


def compact(column: Column) -> Column:
    """Returns the same values, which no longer keep a larger text alive."""
    if not column.type.varies:
        return column
    packed = unpack(*pack((column, NO_SEPARATOR)), column.type)
    return Column(column.type, packed.cells, packed.owners, column.valid)


def spelled(numbers: Column, spell: Spell, longest: int) -> Column:
    """Returns a string for each number of each row."""
    device, count = numbers.device, len(numbers) * numbers.type.width
    text = device.empty(count * longest, np.uint8)
    column = Column.empty(device, BYTES, count, (text,))
    device.launch(
        spelling_kernel(spell), count, numbers.cells, count, longest, text, text.address, column.cells
    )
    return column


def as_text(column: Column) -> Column:
    """Returns bytes as they are, and integers in decimal."""
    return column if column.type == BYTES else spelled(column, _spell_integer, _INTEGER_BYTES)


def _spell_integer(cells: Any, index: int, text: Any, at: int) -> int:
    return spell_integer(cells[index], text, at, at + _INTEGER_BYTES)


INTEGER_SPELLING = _spell_integer, _INTEGER_BYTES


@functools.cache
def spelling_kernel(spell: Spell) -> Kernel:
    def spell_cells(cells: Int64s, count: int, longest: int, text: Bytes, base: int, views: Int64s) -> None:
        for index in range(first_thread(), count, thread_count()):
            at = index * longest
            views[2 * index], views[2 * index + 1] = base + at, spell(cells, index, text, at) - at

    return spell_cells


@functools.cache
def locating_kernel(index_bytes: int) -> Kernel:
    def locate(base: int, starts: Int64s, ends: Int64s, count: int, views: Int64s) -> None:
        for row in range(first_thread(), count, thread_count()):
            views[2 * row], views[2 * row + 1] = base + starts[row], ends[row] - starts[row]

    if index_bytes == 4:
        locate.__annotations__.update(starts=Int32s, ends=Int32s)
    return locate


def _add_sizes(views: Int64s, count: int, separator: int, sizes: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        sizes[row] += views[2 * row + 1] + (separator != NO_SEPARATOR)


def _append(
    views: Int64s, count: int, lanes: int, separator: int, offsets: Int64s, filled: Int64s, text: Bytes
) -> None:
    lanes = if_parallel(lanes)
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        source, length, target = bytes_at(views[2 * row]), views[2 * row + 1], offsets[row] + filled[row]
        prefetch(longs_at(views[2 * min(row + _LOOKAHEAD, count - 1)]), 0)
        if lanes:
            at = first_thread() & (1 << lanes) - 1
            while at < length:
                text[target + at] = source[at]
                at += 1 << lanes
        else:
            for at in range(length):
                text[target + at] = source[at]
        if separator != NO_SEPARATOR:
            text[target + length] = separator
