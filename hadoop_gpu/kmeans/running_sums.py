"""Each cluster's exact sums on a device, kept up to date as rows change cluster."""

import math

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    SIGN_BIT,
    Float64s,
    Int32s,
    Int64s,
    atomic_unsigned_max,
    bit_count,
    first_thread,
    take_places,
    thread_count,
    trailing_zeros,
)
from hadoop_gpu.operators.aggregates.limbs import (
    LIMBS_END,
    add_float,
    lowest_limb,
    rounded,
)

_ONE = 0x3FF << 52
# A small table gets copies, up to this many cells in all, so that threads seldom collide.
_SPREAD_CELLS = 1 << 17
_BUSY_THREADS, _ROWS_PER_THREAD = 1 << 19, 32


class RunningSums:
    """`squares` has one more number for each row, which is summed as the columns are."""

    def __init__(self, rows: Array, squares: Array, clusters: int) -> None:
        device, notes = rows.device, rows.device.zeros(2, np.int64)
        self._values = rows, squares
        self._labels: Array | None = None
        for values in self._values:
            device.launch(_find_limbs, _BUSY_THREADS, values, math.prod(values.shape), notes)
        below, high = notes.to_host().tolist()
        self._low, limbs = LIMBS_END - below, high - (LIMBS_END - below) + 2
        # A column of ones counts the rows.
        shape = clusters, limbs, rows.shape[1] + 2
        self._cells = device.zeros(
            (1 << max(_SPREAD_CELLS // math.prod(shape), 1).bit_length() - 1, *shape), np.int64
        )

    def update(self, labels: Array) -> Array:
        """Returns each cluster's sums, then its size and its sum of squares."""
        device, count = labels.device, len(labels)
        moved, notes = device.empty(count, np.int32), device.zeros(1, np.int64)
        before = self._labels or labels, int(self._labels is None)
        device.launch(_list_moved, -(-count // _ROWS_PER_THREAD), labels, *before, count, moved, notes)
        table: tuple[Array | int, ...] = self._cells, *self._cells.shape, self._low
        device.launch(_move, _BUSY_THREADS, *self._values, labels, *before, moved, notes, *table)
        self._labels = labels
        (copies, clusters, limbs, width), cells = self._cells.shape, self._cells
        if copies > 1:
            cells, size = device.empty((clusters, limbs, width), np.int64), clusters * limbs * width
            device.launch(_join_copies, size, self._cells, copies, size, cells)
        values = device.empty((clusters, width), np.float64)
        device.launch(_round, clusters * width, cells, clusters, limbs, width, self._low, values)
        return values


def _find_limbs(values: Int64s, count: int, notes: Int64s) -> None:
    low = high = lowest_limb(_ONE)
    for at in range(first_thread(), count, thread_count()):
        if values[at] & ~SIGN_BIT:
            low, high = min(low, lowest_limb(values[at])), max(high, lowest_limb(values[at]))
    atomic_unsigned_max(notes, 0, LIMBS_END - low)
    atomic_unsigned_max(notes, 1, high + 1)


def _list_moved(
    labels: Int64s, before: Int64s, is_first: int, count: int, moved: Int32s, notes: Int64s
) -> None:
    """All threads queue at the one counter, so each asks it once for many rows."""
    span = (count + _ROWS_PER_THREAD - 1) // _ROWS_PER_THREAD
    for first in range(first_thread(), span, thread_count()):
        marks = 0
        for turn in range(_ROWS_PER_THREAD):
            row = min(first + turn * span, count - 1)
            marks |= (
                int((row == first + turn * span) & ((labels[row] != before[row]) | (is_first != 0))) << turn
            )
        place = take_places(notes, 0, bit_count(marks))
        while marks:
            moved[place] = first + trailing_zeros(marks) * span
            marks, place = marks & marks - 1, place + 1


def _move(
    rows: Int64s, squares: Int64s, labels: Int64s, before: Int64s, is_first: int, moved: Int32s, notes: Int64s,
    cells: Int64s, copies: int, clusters: int, limbs: int, width: int, low: int,
) -> None:  # fmt: skip
    for item in range(first_thread(), notes[0] * width, thread_count()):
        place = item // width
        row, column = moved[place], item - place * width
        bits = rows[row * (width - 2) + column] if column < width - 2 else _ONE
        bits = squares[row] if column == width - 1 else bits
        if bits & ~SIGN_BIT:
            cell = ((place & copies - 1) * clusters * limbs + lowest_limb(bits) - low) * width + column
            add_float(cells, cell + labels[row] * limbs * width, width, bits, 1)
            if not is_first:
                add_float(cells, cell + before[row] * limbs * width, width, bits, -1)


def _join_copies(spread: Int64s, copies: int, count: int, joined: Int64s) -> None:
    for cell in range(first_thread(), count, thread_count()):
        total = 0
        for copy in range(copies):
            total += spread[copy * count + cell]
        joined[cell] = total


def _round(cells: Int64s, clusters: int, limbs: int, width: int, low: int, values: Float64s) -> None:
    for item in range(first_thread(), clusters * width, thread_count()):
        values[item] = rounded(cells, item // width * limbs * width + item % width, width, limbs, low)


KERNELS = (_find_limbs, _list_moved, _move, _join_copies, _round)
