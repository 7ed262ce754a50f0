"""The bits of `exact.squared_distance`, from eight lanes of a GPU's warp, which read a row together."""

from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    bits_to_float,
    first_thread,
    float_to_bits,
    thread_count,
)
from hadoop_gpu.kernels.warps import WARP, warp_shuffle
from hadoop_gpu.operators.nearest.exact import STRANDS, add_square


def measure(rows: Array, centres: Array, labels: Array) -> Array:
    distances = rows.device.empty(len(rows), np.float64)
    rows.device.launch(_measure, len(rows) * STRANDS, rows, *rows.shape, centres, labels, distances)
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


def _measure(
    rows: Float64s, count: int, columns: int, centres: Float64s, labels: Int64s, distances: Float64s
) -> None:
    item = first_thread()
    while item >> 5 << 2 < count:  # A warp goes on as a whole.
        row = min(item >> 3, count - 1)
        distance = distance_in_strands(rows, row, centres, labels[row], columns)
        if item == row * STRANDS:
            distances[row] = distance
        item += thread_count()


KERNELS = (_measure,)
