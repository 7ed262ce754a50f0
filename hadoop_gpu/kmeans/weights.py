"""Rows' weights. A pass reads them as one more column, after the features.

A number times a weight is kept as two floats that add up to it, so a row of weight 3 adds what three copies do.
"""

import math

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import BadRecordError, Error, UnfitInput
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    accumulate,
    atomic_unsigned_max,
    first_thread,
    fused_multiply_add,
    thread_count,
)

MOST_WEIGHT = 1e100
# In a cluster of less weight in all, the products would lose digits.
LEAST_TOTAL = 1e-150
WANTED = f"a weight must be a number from 0 to {MOST_WEIGHT:g}"
_SHOWN_NUMBERS, _ROWS_PER_THREAD = 20, 64


class Check:
    """Refuses a bad weight, and counts the rows that have any."""

    def __init__(self, device: Device) -> None:
        self._device, self._count = device, 0

    def take(self, rows: Array, place: int) -> None:
        notes = self._device.zeros(2, np.int64)
        self._device.launch(_check, -(-len(rows) // _ROWS_PER_THREAD), rows, *rows.shape, notes)
        from_end, count = notes.to_host().tolist()
        if from_end:
            *features, weight = rows.part(at := len(rows) - from_end, at + 1).to_host()[0].tolist()
            shown = ", ".join(map(repr, features[:_SHOWN_NUMBERS])) + ", ..." * (
                len(features) > _SHOWN_NUMBERS
            )
            raise BadRecordError(f"{WANTED}, but the row with the features {shown} has the weight {weight!r}")
        self._count += count

    def finish(self) -> tuple[np.ndarray, ...]:
        return (np.array([self._count]),)


def all_zero() -> Error:
    return UnfitInput("the weights are all zero; at least one must be above zero")


def require_enough(totals: np.ndarray) -> None:
    if ((totals > 0) & (totals < LEAST_TOTAL)).any():
        raise UnfitInput(
            f"a cluster's weights add up to less than {LEAST_TOTAL:g}; scale the weights up, or set the tiniest to 0"
        )


def products(values: Array, rows: Array) -> tuple[Array, Array]:
    """Each row of values times the weight of that row. Values as wide as the rows keep the weight as their last."""
    device, (count, width) = rows.device, (len(values), math.prod(values.shape[1:]))
    parts = device.empty(values.shape, np.float64), device.empty(values.shape, np.float64)
    device.launch(_multiply, count * width, values, count, width, rows, rows.shape[1], *parts)
    return parts


def product(value: float, weight: float) -> tuple[float, float]:
    """Device code: the rounded product, and the rest."""
    if weight == 0:
        return 0.0, 0.0
    high = fused_multiply_add(value, weight, 0.0) if abs(value) < math.inf else value
    return high, fused_multiply_add(value, weight, -high) if abs(high) < math.inf else 0.0


def _check(rows: Float64s, count: int, width: int, notes: Int64s) -> None:
    used = 0
    for row in range(first_thread(), count, thread_count()):
        weight = rows[row * width + width - 1]
        used += weight > 0
        if not 0 <= weight <= MOST_WEIGHT:
            atomic_unsigned_max(notes, 0, count - row)
    accumulate(notes, 1, used)


def _multiply(
    values: Float64s, count: int, width: int, rows: Float64s, row_width: int, highs: Float64s, lows: Float64s
) -> None:
    for at in range(first_thread(), count * width, thread_count()):
        row = at // width
        value = 1.0 if at - row * width == row_width - 1 else values[at]
        highs[at], lows[at] = product(value, rows[row * row_width + row_width - 1])


KERNELS = (_check, _multiply)
