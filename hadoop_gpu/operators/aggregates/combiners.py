"""A job's own combiner, as a balanced fold: every thread gets the same number of values, whatever their groups.

Values are sorted by group. A thread folds its 32 into the first of each group among them. The next round does the
same with every 32nd value, and so on. Values are joined in order, so the function need only be associative.
"""

import functools
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import FLOAT, Type
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    NumbersOnly,
    array_view,
    atomic_unsigned_max,
    fail,
    first_thread,
    flat_length,
    flat_store,
    raises,
    thread_count,
)
from hadoop_gpu.kernels.references import checked, is_checked
from hadoop_gpu.operators import sorting
from hadoop_gpu.operators.aggregates.base import Accumulator, BadValue

_PER_THREAD, _LAST_ROW = 32, 2**31 - 1


class Combiner(Accumulator):
    """Keeps the values until the result is asked for, and then folds them in key order, which fixes their pairing."""

    is_ordered = True

    def __init__(self, device: Device, type: Type, kernel: Kernel, job_name: str) -> None:
        super().__init__(device, type)
        self._kernel, self._job_name = kernel, job_name
        self._groups: list[Array] = []
        self._values: list[Array] = []

    @property
    def group_bytes(self) -> int:
        return 8 * self._type.width

    def update(self, groups: Array, count: int, values: Column) -> None:
        self._groups.append(groups)
        self._values.append(values.cells)

    def finish(self, chosen: Array) -> Column:
        device, width = self._device, self._type.width
        groups, values, heads = _in_order(
            arrays.concatenate(self._groups), arrays.concatenate(self._values), chosen
        )
        count = len(groups)
        spare = device.empty((count // _PER_THREAD + 1, width), np.int64)
        failed = device.zeros(1, np.int64)
        step = 1
        while step < count:
            threads = -(-count // (step * _PER_THREAD))
            device.launch(self._kernel, threads, groups, heads, count, step, values, width, spare, failed)
            step *= _PER_THREAD
        if fault := failed.item(0):
            reason = device.describe_fault(self._kernel, fault & 0xFFFFFFFF)
            row = groups.item(_LAST_ROW - (fault >> 32))
            raise BadValue(row, f"the combiner of {self._job_name} failed for key", f": {reason}")
        return Column(self._type, arrays.take(values, heads))


def kernels(device_kind: str) -> list[Kernel]:
    return [_invert, _renumber] if device_kind == "gpu" else [_distribute]


def _in_order(groups: Array, values: Array, chosen: Array) -> tuple[Array, Array, Array]:
    """Sorts rows by their group's place among the chosen. Returns the places, the values, and each group's head."""
    device, count = groups.device, len(groups)
    places = device.zeros(len(chosen) + 1, np.int64)
    ranks = device.empty(count, np.int64)
    heads = device.zeros(len(chosen), np.int64)
    if device.kind != "gpu":
        moved = device.empty(values.shape, values.dtype)
        rows = groups, values, count, values.shape[1]
        device.launch(_distribute, count, *rows, chosen, len(chosen), places, ranks, moved, heads)
        return ranks, moved, heads
    device.launch(_invert, len(chosen), chosen, len(chosen), places)
    device.launch(_renumber, count, groups, count, places, ranks)
    ranks, order = sorting.sort_integers(ranks)
    device.launch(sorting.list_heads, count, ranks, count, heads)
    return ranks, arrays.take(values, order), heads


def _invert(chosen: Int64s, count: int, places: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        places[chosen[row]] = row


def _renumber(groups: Int64s, count: int, places: Int64s, ranks: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        ranks[row] = places[groups[row]] if groups[row] >= 0 else -1


def _distribute(
    groups: Int64s, values: Int64s, count: int, width: int, chosen: Int64s, group_count: int, free: Int64s,
    ranks: Int64s, moved: Int64s, heads: Int64s,
) -> None:  # fmt: skip
    """A counting sort. `free[group + 1]` first counts the group's rows, and then holds the place for its next one."""
    for row in range(count):
        free[groups[row] + 1] += 1
    end = 0
    for rank in range(-1, group_count):
        cell = chosen[rank] + 1 if rank >= 0 else 0
        free[cell], end = end, end + free[cell]
        for row in range(free[cell], end):
            ranks[row] = rank
        if rank >= 0:
            heads[rank] = min(free[cell], count - 1)
    for row in range(count):
        target = free[groups[row] + 1]
        free[groups[row] + 1] = target + 1
        for column in range(width):
            moved[target * width + column] = values[row * width + column]


@functools.lru_cache(maxsize=64)
def fold_kernel(function: FunctionType, type: Type) -> Kernel:
    check_shape = NumbersOnly(is_single=type.length is None)

    class Result(NamedTuple):
        cells: Any
        first_cell: int
        width: int

        def keep(self, joined: Any) -> None:
            check_shape(joined)
            if flat_length(joined) != self.width:
                fail(faults.OTHER_LENGTH)
            flat_store(self.cells, self.first_cell, joined)

    def join(a: Any, b: Any, result: Any) -> None:
        result.keep(function(a, b))

    if is_checked(function):
        checked(join)

    def join_numbers(values: Any, target: int, source: int, width: int, spare: Any, at: int) -> int:
        return raises(join, (values[target], values[source], Result(values, target, 1)))

    def join_lists(values: Any, target: int, source: int, width: int, spare: Any, at: int) -> int:
        # The result may be made of slices of the target.
        a, b = array_view(values, target, width), array_view(values, source, width)
        status = raises(join, (a, b, Result(spare, at, width)))
        for column in range(width):
            values[target + column] = spare[at + column]
        return status

    add_to = join_numbers if type.length is None else join_lists

    def fold(
        groups: Int64s,
        heads: Int64s,
        count: int,
        step: int,
        values: Any,
        width: int,
        spare: Any,
        failed: Int64s,
    ) -> None:
        span = step * _PER_THREAD
        for start in range(first_thread() * span, count, thread_count() * span):
            at = start // span * width
            for source in range(start + step, min(start + span, count), step):
                target = max(heads[groups[source]], start) if groups[source] >= 0 else source
                status = (
                    add_to(values, target * width, source * width, width, spare, at) if target < source else 0
                )
                if status:  # The earliest failure wins.
                    atomic_unsigned_max(failed, 0, (_LAST_ROW - source) << 32 | status)

    cells = Float64s if type.item == FLOAT else Int64s
    fold.__annotations__.update(values=cells, spare=cells)
    return fold
