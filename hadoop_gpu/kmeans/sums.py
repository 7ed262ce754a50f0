"""Exact sums over the data: each column's moments, and each cluster's share of a Lloyd iteration."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error, UnfitInput
from hadoop_gpu.kernels.language import Float64s, first_thread, fused_multiply_add, thread_count
from hadoop_gpu.operators.nearest import Centres
from hadoop_gpu.wsp import totals
from hadoop_gpu.wsp.table import Columns, NotFiniteError, Table
from hadoop_gpu.wsp.totals import EXACT_FLOATS, Totals

_SMALLEST_FLOAT_BITS = 1074
# Below this, a square has lost digits or has become zero.
LEAST_SQUARE = 1e-305


def as_totals(arrays: Sequence[Any]) -> Totals:
    return Totals(EXACT_FLOATS, arrays[0], arrays[1], int(arrays[2]))


def merge(*given: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(totals.merge(list(map(as_totals, given)))[1:])


def exact_means(sums: Totals, counts: np.ndarray) -> np.ndarray:
    """Rounded once, where dividing the rounded sums would round twice."""
    return np.concatenate([_means(sums.of(rows), counts[rows]) for rows in totals.blocks_of(sums.cells)])


def _means(sums: Totals, counts: np.ndarray) -> np.ndarray:
    means = sums.values() / counts[:, None]
    # Parts of 26 bits multiply without loss.
    parts = [(mean * count) for mean in _halves(means) for count in _halves(counts[:, None])]
    rest = totals.merge([sums, *(totals.from_values(EXACT_FLOATS, sums.keys, -part) for part in parts)])
    return means + rest.values() / counts[:, None]


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = values * (2**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def deviations(moments: Totals, count: int) -> np.ndarray:
    """Each column's standard deviation, or 1 where it is constant."""
    sums, highs, lows = moments.long_integers().reshape(3, -1) << totals.LIMB_BITS * moments.first_limb
    # Each of these counts the smallest float, so that only the last division rounds.
    one = 1 << _SMALLEST_FLOAT_BITS
    if ((sums != 0) & (highs / (count * one) < LEAST_SQUARE)).any():
        raise too_small("the numbers in one of the columns are")
    variances = ((highs + lows) * (count * one) - sums * sums) / (count * one) ** 2
    return np.array([math.sqrt(max(variance, 0)) or 1.0 for variance in variances])


class Moments:
    """The sum of each column, and of its squares in two parts that lose nothing."""

    def __init__(self, device: Device) -> None:
        self._device, self._table = device, Table(device, EXACT_FLOATS, 1)

    def take(self, rows: Array, place: int) -> None:
        device, (count, columns) = self._device, rows.shape
        squares = device.empty(rows.shape, np.float64), device.empty(rows.shape, np.float64)
        device.launch(_square, count * columns, rows, count * columns, *squares)
        _add(
            self._table,
            device.zeros(count, np.int64),
            [Columns(a, columns, columns) for a in (rows, *squares)],
        )

    def finish(self) -> tuple[Any, ...]:
        return merge(*(part[1:] for part in self._table.finish()))


class Step:
    """For each cluster of each set, numbered on from one set to the next: its size, error and sum."""

    def __init__(self, device: Device, sets: Sequence[Centres]) -> None:
        self._sets, self._tables = sets, [Table(device, EXACT_FLOATS, each.count) for each in sets]
        self._one = Columns(device.from_host(np.ones(1)), 1, 0)

    def take(self, rows: Array, place: int) -> None:
        columns = rows.shape[1]
        for centres, table in zip(self._sets, self._tables, strict=True):
            labels, distances = centres.nearest(rows)
            _add(table, labels, [self._one, Columns(distances, 1, 1), Columns(rows, columns, columns)])

    def finish(self) -> tuple[Any, ...]:
        firsts = np.cumsum([0, *(each.count for each in self._sets)])
        tables = zip(self._tables, firsts, strict=False)
        return merge(*((part.keys + first, *part[2:]) for table, first in tables for part in table.finish()))


def _add(table: Table, keys: Array, parts: list[Columns]) -> None:
    try:
        table.add(keys, parts)
    except NotFiniteError:
        raise too_large() from None


def too_large() -> Error:
    return UnfitInput("the data holds numbers whose squares overflow; K-means takes them up to about 1e150")


def too_small(what: str) -> Error:
    return UnfitInput(f"{what} so small that their squares underflow; K-means takes them from about 1e-150")


def _square(values: Float64s, count: int, highs: Float64s, lows: Float64s) -> None:
    for at in range(first_thread(), count, thread_count()):
        high = fused_multiply_add(values[at], values[at], 0.0)
        highs[at], lows[at] = high, fused_multiply_add(values[at], values[at], -high)


KERNELS = (_square,)
