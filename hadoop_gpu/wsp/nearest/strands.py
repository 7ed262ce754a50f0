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
    rows.device.launch(_measure, len(rows) * STRANDS, rows, *rows.shape, centres, labels, distances)
    return distances


def sum_with(value: float, distance: int) -> float:
    """Adds that of the lane whose number differs in one bit."""
    return value + bits_to_float(warp_shuffle(float_to_bits(value), (first_thread() & WARP - 1) ^ distance))


def distance_in_strands(rows: Any, row: int, centres: Any, centre: int, columns: int) -> float:
    """`squared_distance`, by eight neighbouring lanes."""
    total, lane = 0.0, first_thread() & STRANDS - 1
    own, other = row * columns + lane, centre * columns + lane
    if columns <= 2 * STRANDS:  # Setting a loop up would take longer than these.
        total = add_square(total, rows, own, centres, other, 0, columns - lane)
        total = add_square(total, rows, own, centres, other, STRANDS, columns - lane)
    else:
        for turn in range((columns - lane + STRANDS - 1) >> 3):
            total = add_square(total, rows, own + STRANDS * turn, centres, other + STRANDS * turn, 0, 1)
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
