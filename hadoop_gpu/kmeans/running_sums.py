"""Each cluster's exact sums on a device, kept up to date as rows change cluster.

A row that moves is listed twice, to leave one cluster and to join another. The list is grouped by cluster, so a
thread adds up a stretch of it in registers, and seldom touches the table.
"""

from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    SIGN_BIT,
    Float64s,
    Int32s,
    Int64s,
    accumulate,
    atomic_add,
    atomic_unsigned_max,
    bits_to_float,
    first_thread,
    float_to_bits,
    long_at,
    thread_count,
)
from hadoop_gpu.kmeans.weights import product
from hadoop_gpu.operators.aggregates.limbs import LIMBS_END, limb_values, lowest_limb, rounded

# The columns of sums that follow those of the features. The last two exist only for rows that have weights.
WEIGHT, SQUARES, ROWS, ROW_NUMBERS = range(4)
# What a term takes from its source.
_PLAIN, _HIGH_PRODUCT, _LOW_PRODUCT, _ROW_NUMBER = range(4)
# With few clusters, each gets several lists, up to this many in all, so that threads seldom collide.
_LEAST_LISTS = 1 << 13
_BUSY_THREADS, _LEAST_STRETCH = 1 << 19, 8


class RunningSums:
    """`squares` has one more number for each row, which is summed as the features are."""

    def __init__(self, rows: Array, squares: Array, clusters: int, has_weights: bool) -> None:
        device, (count, width) = rows.device, rows.shape
        self._sources = rows, squares, device.from_host(np.ones(1))
        terms = _terms(*self._sources, has_weights)
        # Kernels take the terms, their number, and the first weight's address with the step to the next.
        self._terms = device.from_host(terms), len(terms), rows.address + 8 * (width - 1), 8 * width
        notes = device.zeros(2, np.int64)
        device.launch(_find_limbs, _BUSY_THREADS, *self._terms, count, notes)
        below, high = notes.to_host().tolist()
        self._low, limbs = LIMBS_END - below, high - (LIMBS_END - below) + 2
        self._cells = device.zeros((clusters, limbs, int(terms[:, 3].max()) + 1), np.int64)
        # Each row's cluster, counted from 1.
        self._homes = device.zeros(count, np.int32)

    def update(self, labels: Array, changed: Array | None = None) -> Array:
        """Returns each cluster's sums. If `changed` is given, no other row has a new label."""
        device, (clusters, limbs, width) = labels.device, self._cells.shape
        count = len(labels if changed is None else changed)
        copies = 1 << (_LEAST_LISTS // clusters).bit_length()
        lists, moves = device.zeros(clusters * copies + 1, np.int64), device.empty(2 * count, np.int64)
        given = labels, self._homes, changed or 0, int(changed is not None), count, copies, lists
        device.launch(_count_moves, count, *given)
        device.launch(_start_lists, clusters * copies, lists, clusters * copies)
        device.launch(_list_moves, count, *given, moves)
        total = lists.part(clusters * copies, len(lists))
        threads = min(_BUSY_THREADS, count * self._terms[1])
        device.launch(_move, threads, *self._terms, moves, total, self._cells, limbs, width, self._low)
        values = device.empty((clusters, width), np.float64)
        device.launch(_round, clusters * width, self._cells, clusters, limbs, width, self._low, values)
        return values


def _terms(rows: Array, squares: Array, one: Array, has_weights: bool) -> np.ndarray:
    """For each number that a row adds: its first source's address, the step to the next, its kind, and its column."""
    columns, step = rows.shape[1] - has_weights, 8 * rows.shape[1]
    sources = [(rows.address + 8 * column, step, column) for column in range(columns)]
    sources.append((squares.address, 8, columns + SQUARES))
    kinds = (_HIGH_PRODUCT, _LOW_PRODUCT) if has_weights else (_PLAIN,)
    terms = [(address, stride, kind, column) for kind in kinds for address, stride, column in sources]
    terms.append((one.address, 0, _PLAIN, columns + (ROWS if has_weights else WEIGHT)))
    if has_weights:
        terms.append((rows.address + 8 * columns, step, _PLAIN, columns + WEIGHT))
        terms.append((one.address, 0, _ROW_NUMBER, columns + ROW_NUMBERS))
    return np.array(terms, np.int64)


def _term_of(row: int, address: int, step: int, kind: int, weights: int, weight_step: int) -> int:
    """Returns a float's bits."""
    bits = long_at(address + row * step)
    if kind == _PLAIN:
        return bits
    high, low = product(bits_to_float(bits), bits_to_float(long_at(weights + row * weight_step)))
    return float_to_bits(high if kind == _HIGH_PRODUCT else low if kind == _LOW_PRODUCT else float(row))


def _find_limbs(terms: Int64s, width: int, weights: int, weight_step: int, count: int, notes: Int64s) -> None:
    below = high = 0
    turns = max(thread_count() // width, 1)
    for item in range(first_thread(), turns * width, thread_count()):
        at, row = 4 * (item % width), item // width
        address, step, kind = terms[at], terms[at + 1], terms[at + 2]
        while row < count:
            # Two loads are on their way at once.
            one = _term_of(row, address, step, kind, weights, weight_step)
            other = _term_of(min(row + turns, count - 1), address, step, kind, weights, weight_step)
            for bits in (one, other):
                if bits & ~SIGN_BIT:
                    below, high = max(below, LIMBS_END - lowest_limb(bits)), max(high, lowest_limb(bits) + 1)
            row += 2 * turns
    atomic_unsigned_max(notes, 0, below)
    atomic_unsigned_max(notes, 1, high)


def _count_moves(
    labels: Int64s, homes: Int32s, chosen: Int32s, has_chosen: int, count: int, copies: int, lists: Int64s
) -> None:
    for item in range(first_thread(), count, thread_count()):
        row, copy = chosen[item] + 0 if has_chosen else item, item & copies - 1
        label, home = labels[row], homes[row] - 1
        if label != home:
            accumulate(lists, label * copies + copy, 1)
            if home >= 0:
                accumulate(lists, home * copies + copy, 1)


def _start_lists(lists: Int64s, count: int) -> None:
    """Turns their lengths into their starts, in any order. The cell after them gets the total."""
    for item in range(first_thread(), count, thread_count()):
        if lists[item]:
            lists[item] = atomic_add(lists, count, lists[item])


def _list_moves(
    labels: Int64s, homes: Int32s, chosen: Int32s, has_chosen: int, count: int, copies: int, lists: Int64s,
    moves: Int64s,
) -> None:  # fmt: skip
    """A move is the cluster, the row, and a bit that is set for leaving."""
    for item in range(first_thread(), count, thread_count()):
        row, copy = chosen[item] + 0 if has_chosen else item, item & copies - 1
        label, home = labels[row], homes[row] - 1
        if label != home:
            homes[row] = label + 1
            moves[atomic_add(lists, label * copies + copy, 1)] = label << 32 | row << 1
            if home >= 0:
                moves[atomic_add(lists, home * copies + copy, 1)] = home << 32 | row << 1 | 1


def _add_limbs(cells: Any, cell: int, stride: int, a: int, b: int, c: int, d: int) -> None:
    for amount in (a, b, c, d):
        if amount:
            accumulate(cells, cell, amount)
        cell += stride


def _move(
    terms: Int64s, count: int, weights: int, weight_step: int, moves: Int64s, total: Int64s, cells: Int64s,
    limbs: int, width: int, low: int,
) -> None:  # fmt: skip
    stretch = max(total[0] // max(thread_count() // count, 1) + 1, _LEAST_STRETCH)
    for item in range(first_thread(), (total[0] + stretch - 1) // stretch * count, thread_count()):
        at, first = 4 * (item % count), item // count * stretch
        address, step, kind, column = terms[at], terms[at + 1], terms[at + 2], terms[at + 3]
        # Four limbs of one cluster's sum, from `base` up.
        cluster, base, cell, a, b, c, d = -1, 0, 0, 0, 0, 0, 0
        last, coming = min(first + stretch, total[0]) - 1, moves[first]
        next_bits = _term_of(coming >> 1 & 0x7FFFFFFF, address, step, kind, weights, weight_step)
        for place in range(first, last + 1):
            # The next number is on its way while this one is added.
            move, bits, coming = coming, next_bits, moves[min(place + 1, last)]
            next_bits = _term_of(coming >> 1 & 0x7FFFFFFF, address, step, kind, weights, weight_step)
            if bits & ~SIGN_BIT:
                limb = lowest_limb(bits)
                if move >> 32 != cluster or (limb - base) >> 1:
                    _add_limbs(cells, cell, width, a, b, c, d)
                    # This number lies well inside the new limbs' range.
                    cluster, base, a, b, c, d = move >> 32, (bits >> 52 & 0x7FF) - 17 >> 5, 0, 0, 0, 0
                    cell = (cluster * limbs + base - low) * width + column
                x, y, z = limb_values(bits)
                if move & 1:
                    x, y, z = -x, -y, -z
                if limb == base:
                    a, b, c = a + x, b + y, c + z
                else:
                    b, c, d = b + x, c + y, d + z
        _add_limbs(cells, cell, width, a, b, c, d)


def _round(cells: Int64s, clusters: int, limbs: int, width: int, low: int, values: Float64s) -> None:
    for item in range(first_thread(), clusters * width, thread_count()):
        values[item] = rounded(cells, item // width * limbs * width + item % width, width, limbs, low)


KERNELS = (_find_limbs, _count_moves, _start_lists, _list_moves, _move, _round)
