"""Prefix sums and gathers."""

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Float64s, Int32s, Int64s, first_thread, thread_count

_GROUP = 256


def offsets_of(counts: Array) -> Array:
    """The sums of the counts before each, and then of all."""
    device, count = counts.device, len(counts)
    offsets = device.empty(count + 1, np.int64)
    groups = count // _GROUP + 1
    sums = device.empty(groups, np.int64)
    device.launch(_sum_groups, groups, counts, count, sums)
    totals = sums.to_host()
    device.launch(
        _spread_sums, groups, counts, count, device.adopt(np.cumsum(totals) - totals, np.int64), offsets
    )
    return offsets


def take(rows: Array, order: Array) -> Array:
    """Of an array of 64-bit cells."""
    width = rows.shape[1] if len(rows.shape) > 1 else 1
    taken = rows.device.empty((len(order), *rows.shape[1:]), rows.dtype)
    rows.device.launch(_take, len(order) * bool(width), rows, width, order, len(order), taken)
    return taken


def gather(rows: Array, chosen: Array) -> Array:
    some, lanes = (
        rows.device.empty((len(chosen), rows.shape[1]), np.float64),
        8 if rows.device.kind == "gpu" else 1,
    )
    rows.device.launch(gather_rows, len(chosen) * lanes, rows, chosen, *some.shape, lanes, some)
    return some


def gather_rows(rows: Float64s, chosen: Int32s, count: int, width: int, lanes: int, some: Float64s) -> None:
    for item in range(first_thread(), count * lanes, thread_count()):
        row, column = item // lanes, item % lanes
        while column < width:
            some[row * width + column] = rows[chosen[row] * width + column]
            column += lanes


def place(rows: Array, width: int, stride: int, table: Array, first_column: int) -> None:
    """Copies rows that lie `stride` cells apart into some columns of a table."""
    table.device.launch(_place, len(table), rows, width, stride, table, *table.shape, first_column)


def _sum_groups(counts: Int64s, count: int, sums: Int64s) -> None:
    for group in range(first_thread(), count // _GROUP + 1, thread_count()):
        total = 0
        for index in range(group * _GROUP, min(group * _GROUP + _GROUP, count)):
            total += counts[index]
        sums[group] = total


def _spread_sums(counts: Int64s, count: int, firsts: Int64s, offsets: Int64s) -> None:
    for group in range(first_thread(), count // _GROUP + 1, thread_count()):
        total = firsts[group]
        for index in range(group * _GROUP, min(group * _GROUP + _GROUP, count)):
            offsets[index] = total
            total += counts[index]
        if group == count // _GROUP:
            offsets[count] = total


def _take(rows: Int64s, width: int, order: Int64s, count: int, taken: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        for column in range(width):
            taken[row * width + column] = rows[order[row] * width + column]


def _place(
    rows: Int64s, width: int, stride: int, table: Int64s, count: int, columns: int, first: int
) -> None:
    for row in range(first_thread(), count, thread_count()):
        for column in range(width):
            table[row * columns + first + column] = rows[row * stride + column]


KERNELS = (_sum_groups, _spread_sums, _take, _place)
