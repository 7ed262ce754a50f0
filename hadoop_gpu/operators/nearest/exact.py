"""The plain float64 search, which defines the answer."""

import math
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    Float64s,
    Int32s,
    Int64s,
    first_thread,
    fused_multiply_add,
    thread_count,
)

# A frame is the scale by which narrowed numbers are multiplied, and then their origin.
SCALE, ORIGIN = range(2)
# A distance is summed in so many strands, one for each of as many threads.
STRANDS = 8
# On a GPU each row gets up to this many threads.
_MOST_WAYS, _BUSY_THREADS = 1024, 1 << 18


def add_square(total: float, a: Any, a_start: int, b: Any, b_start: int, column: int, columns: int) -> float:
    if column >= columns:
        return total
    difference = a[a_start + column] - b[b_start + column]
    return fused_multiply_add(difference, difference, total)


def _add_squares(sums: Any, a: Any, i: int, b: Any, j: int, columns: int) -> Any:
    return (
        add_square(sums[0], a, i, b, j, 0, columns), add_square(sums[1], a, i, b, j, 1, columns),
        add_square(sums[2], a, i, b, j, 2, columns), add_square(sums[3], a, i, b, j, 3, columns),
        add_square(sums[4], a, i, b, j, 4, columns), add_square(sums[5], a, i, b, j, 5, columns),
        add_square(sums[6], a, i, b, j, 6, columns), add_square(sums[7], a, i, b, j, 7, columns),
    )  # fmt: skip


def squared_distance(a: Any, i: int, b: Any, j: int, columns: int) -> float:
    """From `a[i]` and `b[j]` on. The order is fixed, so that every device gives the same bits."""
    if columns <= 2:  # The other strands would add only zeros.
        return add_square(0.0, a, i, b, j, 0, columns) + add_square(0.0, a, i, b, j, 1, columns)
    sums, whole = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0), columns & -STRANDS
    for turn in range(columns >> 3):
        sums = _add_squares(sums, a, i + STRANDS * turn, b, j + STRANDS * turn, STRANDS)
    if whole < columns:
        sums = _add_squares(sums, a, i + whole, b, j + whole, columns - whole)
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))


def measure(rows: Array, centres: Array, labels: Array) -> Array:
    """`strands.measure` for a device with no warps."""
    distances = rows.device.empty(len(rows), np.float64)
    rows.device.launch(_measure, len(rows), rows, *rows.shape, centres, labels, distances)
    return distances


def _measure(
    rows: Float64s, count: int, columns: int, centres: Float64s, labels: Int64s, distances: Float64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        distances[row] = squared_distance(rows, row * columns, centres, labels[row] * columns, columns)


def settle(rows: Array, centres: Array, chosen: Array, labels: Array, distances: Array) -> None:
    """Overwrites the chosen rows' results."""
    device, count = rows.device, len(chosen)
    ways = min(max(_BUSY_THREADS // count, 32), _MOST_WAYS, len(centres)) if device.kind == "gpu" else 1
    found = device.empty(count * ways, np.int32), device.empty(count * ways, np.float64)
    device.launch(
        _search, count * ways, rows, rows.shape[1], centres, len(centres), chosen, count, ways, *found
    )
    device.launch(_settle, count, chosen, count, ways, *found, labels, distances)


def scatter(values: Array, chosen: Array, target: Array) -> None:
    values.device.launch(_scatter, len(chosen), values, chosen, len(chosen), target)


def _scatter(values: Int64s, chosen: Int32s, count: int, target: Int64s) -> None:
    for item in range(first_thread(), count, thread_count()):
        target[chosen[item]] = values[item]


def _search(
    rows: Float64s,
    columns: int,
    centres: Float64s,
    centre_count: int,
    unsure: Int32s,
    count: int,
    ways: int,
    labels: Int32s,
    distances: Float64s,
) -> None:
    for item in range(first_thread(), count * ways, thread_count()):
        # Neighbouring threads share a centre and differ in the row.
        start = unsure[item % count] * columns
        label, least = 0, math.inf
        for centre in range(item // count, centre_count, ways):
            distance = squared_distance(rows, start, centres, centre * columns, columns)
            if distance < least:
                label, least = centre, distance
        labels[item], distances[item] = label, least


def _settle(
    unsure: Int32s,
    count: int,
    ways: int,
    found: Int32s,
    found_at: Float64s,
    labels: Int64s,
    distances: Float64s,
) -> None:
    for item in range(first_thread(), count, thread_count()):
        label, least = 0, math.inf
        for way in range(item, count * ways, count):
            if found_at[way] < least or (found_at[way] == least and found[way] < label):
                label, least = found[way] + 0, found_at[way]
        labels[unsure[item]], distances[unsure[item]] = label, least


KERNELS = (_search, _settle, _scatter)
