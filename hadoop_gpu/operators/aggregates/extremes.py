"""Minima and maxima. A cell holds its value mapped so that the winner is the largest as an unsigned integer."""

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import FLOAT, Type
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    INFINITY_BITS,
    SIGN_BIT,
    Int64s,
    atomic_unsigned_max,
    first_thread,
    if_parallel,
    thread_count,
)
from hadoop_gpu.operators.aggregates.base import Accumulator, BadValue, StateTable, look_ahead


class Extremes(Accumulator):
    _table: StateTable | None = None

    def __init__(self, device: Device, type: Type, how: str) -> None:
        super().__init__(device, type)
        self._how, self._form = how, (type.width, type.item == FLOAT, ~SIGN_BIT if how == "min" else SIGN_BIT)

    @property
    def group_bytes(self) -> int:
        return 8 * self._type.width

    def update(self, groups: Array, count: int, values: Column) -> None:
        # Most values lose without writing, so copies would gain nothing.
        device, table = self._device, self._table or StateTable(self._device, self._type.width, 0)
        self._table, lanes, nan = table, arrays.lane_bits(device, self._type.width), device.zeros(1, np.int64)
        table.reserve(count)
        rows = groups, len(groups), values.cells
        device.launch(_compete, len(groups) << lanes, *rows, *self._form, lanes, table.cells, nan)
        if row := nan.item(0):
            raise BadValue(row - 1, "the value for key", f" is NaN, of which there is no {self._how}")

    def finish(self, chosen: Array) -> Column:
        assert self._table
        winners = arrays.take(self._table.cells, chosen)
        self._device.launch(_map_back, len(chosen) * self._type.width, winners, len(chosen), *self._form)
        return Column(self._type, winners)


def _flip_negative(bits: int, is_float: int) -> int:
    """Makes floats' bits order as integers do, and back."""
    return bits ^ (bits >> 63 & ~SIGN_BIT) if is_float else bits


def _compete(
    groups: Int64s, count: int, values: Int64s, width: int, is_float: int, flip: int, lanes: int, cells: Int64s,
    nan: Int64s,
) -> None:  # fmt: skip
    lanes = if_parallel(lanes)
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        look_ahead(groups, row, count, cells, width)
        column = first_thread() & (1 << lanes) - 1
        while column < width and groups[row] >= 0:
            bits = values[row * width + column]
            if is_float and bits & ~SIGN_BIT > INFINITY_BITS:
                atomic_unsigned_max(nan, 0, row + 1)
            atomic_unsigned_max(cells, groups[row] * width + column, _flip_negative(bits, is_float) ^ flip)
            column += 1 << lanes


def _map_back(cells: Int64s, count: int, width: int, is_float: int, flip: int) -> None:
    for item in range(first_thread(), count * width, thread_count()):
        cells[item] = _flip_negative(cells[item] ^ flip, is_float)


KERNELS = (_compete, _map_back)
