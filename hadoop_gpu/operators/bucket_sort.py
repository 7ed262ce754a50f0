"""The CPU's stable sort: a radix sort from the highest bits that differ, which soon works within the cache.

Strings whose prefixes are equal and cut short get their next seven bytes as new prefixes, and are sorted again.
"""

from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.keys import PREFIX_BYTES, is_cut, prefix_at
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import SIGN_BIT, Int64s, leading_zeros, stack_longs, unsigned_shift_right

_FEW_ROWS, _MOST_BITS = 24, 11
_MOST_BUCKETS = 1 << _MOST_BITS


def sort(values: Array, views: Array | None) -> tuple[Array, Array]:
    """Sorts the values in place. With `views`, they are the prefixes of those strings."""
    device, count = values.device, len(values)
    order, spare = arrays.row_numbers(device, count), device.empty(2 * count, np.int64)
    # Stretches that wait have two rows or more, and do not overlap.
    waiting = device.empty(3 * (count // 2 + 1), np.int64)
    device.launch(sort_rows, count, values, order, count, views or 0, views is not None, spare, waiting)
    return values, order


def _push(waiting: Any, top: int, start: int, stop: int, depth: int) -> int:
    if stop - start < 2:
        return top
    waiting[top], waiting[top + 1], waiting[top + 2] = start, stop, depth
    return top + 3


def _insertion_sort(values: Any, order: Any, start: int, stop: int) -> None:
    for row in range(start + 1, stop):
        value, origin, at = values[row], order[row], row
        while at > start and values[at - 1] > value:
            values[at], order[at] = values[at - 1], order[at - 1]
            at -= 1
        values[at], order[at] = value, origin


def _distribute(
    values: Any, order: Any, start: int, stop: int, shift: int, mask: int, ends: Any, spare: Any
) -> None:
    """Orders the rows by some of their bits, and leaves in `ends` where each bucket ends."""
    for bucket in range(mask + 1):
        ends[bucket] = 0
    for row in range(start, stop):
        ends[unsigned_shift_right(values[row] ^ SIGN_BIT, shift) & mask] += 1
    total = 0
    for bucket in range(mask + 1):
        ends[bucket], total = total, total + ends[bucket]
    for row in range(start, stop):
        bucket = unsigned_shift_right(values[row] ^ SIGN_BIT, shift) & mask
        at = ends[bucket]
        spare[2 * at], spare[2 * at + 1], ends[bucket] = values[row], order[row], at + 1
    for at in range(stop - start):
        values[start + at], order[start + at] = spare[2 * at], spare[2 * at + 1]


def sort_rows(
    values: Int64s, order: Int64s, count: int, views: Int64s, has_views: int, spare: Int64s, waiting: Int64s
) -> None:
    ends, top = stack_longs(_MOST_BUCKETS), _push(waiting, 0, 0, count, 0)
    while top:
        top -= 3
        start, stop, depth, differences = waiting[top], waiting[top + 1], waiting[top + 2], 0
        for row in range(start, stop):
            differences |= values[row] ^ values[start]
        if differences == 0:
            if has_views and is_cut(values[start]):
                for row in range(start, stop):
                    values[row] = prefix_at(views, order[row], depth + PREFIX_BYTES)
                top = _push(waiting, top, start, stop, depth + PREFIX_BYTES)
        elif stop - start <= _FEW_ROWS:
            _insertion_sort(values, order, start, stop)
            for row in range(start + 1, stop + 1 if has_views else 0):
                if row == stop or values[row] != values[start]:
                    top, start = _push(waiting, top, start, row, depth), row
        else:
            bits, first = min(63 - leading_zeros(stop - start), _MOST_BITS), start
            shift = max(64 - leading_zeros(differences) - bits, 0)
            _distribute(values, order, start, stop, shift, (1 << bits) - 1, ends, spare)
            for bucket in range(1 << bits):
                top, first = _push(waiting, top, first, start + ends[bucket], depth), start + ends[bucket]
