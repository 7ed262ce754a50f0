"""The bits of `exact.squared_distance`, from eight lanes of a GPU's warp, which read a row together."""

from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.devices.blocks import (
    WARP,
    warp_shuffle,
)
from hadoop_gpu.devices.language import (
    Float64s,
    Int64s,
    bits_to_float,
    first_thread,
    float_to_bits,
    thread_count,
)
from hadoop_gpu.wsp.nearest.exact import STRANDS, add_square


def measure(rows: Array, centres: Array, labels: Array) -> Array:
    distances = rows.device.empty(len(rows), np.float64)
    rows.device.launch(_measure, 2 * len(rows) + STRANDS, rows, *rows.shape, centres, labels, distances)
    return distances


def sum_with(value: float, distance: int) -> float:
    """Adds that of the lane whose number differs in one bit."""
    return value + bits_to_float(warp_shuffle(float_to_bits(value), (first_thread() & WARP - 1) ^ distance))


def distance_in_strands(rows: Any, row: int, centres: Any, centre: int, columns: int) -> float:
    """`squared_distance`, by eight neighbouring lanes."""
    total = 0.0
    for turn in range((columns + 2 * STRANDS - 1) >> 4):
        column = 2 * STRANDS * turn + (first_thread() & STRANDS - 1)
        total = add_square(total, rows, row * columns, centres, centre * columns, column, columns)
        total = add_square(total, rows, row * columns, centres, centre * columns, column + STRANDS, columns)
    return sum_with(sum_with(sum_with(total, 1), 2), 4)


def _swap_and_add(one: float, other: float, distance: int) -> float:
    """Two lanes each hold a part of two sums, and each completes one of them."""
    is_other = first_thread() & distance != 0
    sent = warp_shuffle(float_to_bits(one if is_other else other), (first_thread() & WARP - 1) ^ distance)
    return (other if is_other else one) + bits_to_float(sent)


def _starts(labels: Any, first: int, count: int, columns: int) -> Any:
    """Of four rows, and of their centres."""
    a, b, c, d = (
        min(first, count - 1),
        min(first + 1, count - 1),
        min(first + 2, count - 1),
        min(first + 3, count - 1),
    )
    return (
        (a * columns, labels[a] * columns), (b * columns, labels[b] * columns),
        (c * columns, labels[c] * columns), (d * columns, labels[d] * columns),
    )  # fmt: skip


def _add_to_four(sums: Any, rows: Any, centres: Any, starts: Any, column: int) -> Any:
    return (
        add_square(sums[0], rows, starts[0][0], centres, starts[0][1], column, column + 1),
        add_square(sums[1], rows, starts[1][0], centres, starts[1][1], column, column + 1),
        add_square(sums[2], rows, starts[2][0], centres, starts[2][1], column, column + 1),
        add_square(sums[3], rows, starts[3][0], centres, starts[3][1], column, column + 1),
    )


def _measure(
    rows: Float64s, count: int, columns: int, centres: Float64s, labels: Int64s, distances: Float64s
) -> None:
    """Eight lanes take four rows at once, so that enough loads are under way."""
    item, lane = first_thread(), first_thread() & STRANDS - 1
    while item >> 5 << 4 < count:
        first = item >> 3 << 2
        starts, sums = _starts(labels, first, count, columns), (0.0, 0.0, 0.0, 0.0)
        for turn in range(columns >> 4):
            sums = _add_to_four(sums, rows, centres, starts, 2 * STRANDS * turn + lane)
            sums = _add_to_four(sums, rows, centres, starts, 2 * STRANDS * turn + STRANDS + lane)
        for turn in range(columns >> 4 << 1, (columns - lane + STRANDS - 1) >> 3):
            sums = _add_to_four(sums, rows, centres, starts, STRANDS * turn + lane)
        distance = sum_with(
            _swap_and_add(_swap_and_add(sums[0], sums[1], 1), _swap_and_add(sums[2], sums[3], 1), 2), 4
        )
        if lane < 4 and first + lane < count:
            distances[first + lane] = distance
        item += thread_count()


KERNELS = (_measure,)
