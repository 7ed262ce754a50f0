"""Sums of integers in 128 bits: a word that wraps, and a count of its wraps."""

from typing import Any

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import INT128
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import (
    Int64s,
    accumulate,
    atomic_add,
    first_thread,
    if_parallel,
    stack_longs,
    thread_count,
    wrapping_add,
)
from hadoop_gpu.operators.aggregates.base import Accumulator, StateTable, look_ahead, row_of

# With so few groups, a GPU's threads would queue for their cells. Each then adds up many rows by itself first.
_FEW_GROUPS, _ROWS_PER_THREAD = 8, 48
_OWN_CELLS = 2 * _FEW_GROUPS


class IntegerSums(Accumulator):
    _table: StateTable | None = None

    @property
    def group_bytes(self) -> int:
        return 16 * self._type.width

    def update(self, groups: Array, count: int, values: Column) -> None:
        device, width = self._device, self._type.width
        table = self._table = self._table or StateTable(device, 2 * width, len(groups))
        table.reserve(count)
        lanes, is_long = arrays.lane_bits(device, width), values.type.item == INT128
        rows = groups, len(groups), values.cells, is_long, width
        few = count if count <= _FEW_GROUPS and width == 1 << lanes else 0
        threads = -(-len(groups) // _ROWS_PER_THREAD) if few else len(groups)
        device.launch(_add, threads << lanes, *rows, lanes, few, *table.arguments)

    def finish(self, chosen: Array) -> Column:
        assert self._table
        sums, width = Column.empty(self._device, self._type.with_item(INT128), len(chosen)), self._type.width
        self._device.launch(
            _read, len(chosen) * width, chosen, len(chosen), width, *self._table.arguments, sums.cells
        )
        return sums


def _wraps(old: int, amount: int) -> int:
    new = wrapping_add(old, amount)
    return (amount >> 63 | 1) if (old ^ new) & (amount ^ new) < 0 else 0


def _add_to(cells: Any, cell: int, low: int, wraps: int) -> None:
    accumulate(cells, cell + 1, wraps + _wraps(atomic_add(cells, cell, low), low))


def _add_to_few(
    groups: Any,
    count: int,
    values: Any,
    is_long: int,
    lanes: int,
    few: int,
    cells: Any,
    hot: int,
    copies: int,
) -> None:
    """Each of a row's threads has one column."""
    own, first, column = (
        stack_longs(_OWN_CELLS),
        first_thread() >> lanes,
        first_thread() & (1 << lanes) - 1,
    )
    for cell in range(2 * few):
        own[cell] = 0
    for row in range(first, count, thread_count() >> lanes):
        cell, at = 2 * groups[row], (row << lanes) + column << is_long
        low = values[at]
        wraps = values[at + 1] + (low < 0) if is_long else 0
        if cell >= 0:
            own[cell + 1] = wrapping_add(own[cell + 1], wraps + _wraps(own[cell], low))
            own[cell] = wrapping_add(own[cell], low)
    for group in range(few):
        if own[2 * group] | own[2 * group + 1]:
            cell = 2 * ((row_of(group, first, hot, copies) << lanes) + column)
            _add_to(cells, cell, own[2 * group], own[2 * group + 1])


def _add(
    groups: Int64s, count: int, values: Int64s, is_long: int, width: int, lanes: int, few: int, cells: Int64s,
    hot: int, copies: int,
) -> None:  # fmt: skip
    lanes = if_parallel(lanes)
    if if_parallel(few):
        _add_to_few(groups, count, values, is_long, lanes, few, cells, hot, copies)
        return
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        look_ahead(groups, row, count, cells, 2 * width)
        group = groups[row]
        column, first = first_thread() & (1 << lanes) - 1, row_of(group, row, hot, copies) * width
        if width == 1 and not is_long and group >= 0:  # The usual case is worth a shorter way.
            _add_to(cells, 2 * first, values[row], 0)
            continue
        while column < width and group >= 0:
            at = row * width + column << is_long
            _add_to(
                cells, 2 * (first + column), values[at], values[at + 1] + (values[at] < 0) if is_long else 0
            )
            column += 1 << lanes


def _read(chosen: Int64s, count: int, width: int, cells: Int64s, hot: int, copies: int, sums: Int64s) -> None:
    for item in range(first_thread(), count * width, thread_count()):
        row = item // width if width > 1 else item
        look_ahead(chosen, row, count, cells, 2 * width)
        group, low, wraps = chosen[row], 0, 0
        for copy in range(copies if group < hot else 1):
            cell = 2 * ((row_of(group, copy, hot, copies) - row) * width + item)
            low, wraps = wrapping_add(low, cells[cell]), wraps + cells[cell + 1] + _wraps(low, cells[cell])
        sums[2 * item], sums[2 * item + 1] = low, wraps - (low < 0)


KERNELS = (_add, _read)
