"""Folds the rows that count a group's distinct values into the group's own row.

A group's rows may fill many batches, so the last group of each batch is carried over to the next, as one row.
"""

import numpy as np

from hadoop_gpu.columns import arrays, block, compound_keys
from hadoop_gpu.columns.batch import KEY, Batch, Column, concatenate
from hadoop_gpu.columns.types import BYTES, INT, Type
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Int64s, bytes_at, first_thread, thread_count
from hadoop_gpu.operators.named.layout import ONES, Layout, column_name

# Of n values, the rank of each of these is (a * n + b) // 2.
PICKS = {"min": (0, 0), "lower": (1, -1), "upper": (1, 0), "max": (2, -2)}
TALLY = "tally"


class Folding:
    """For each ranked field it adds a column for each pick, and a tally of the values and the distinct ones."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._carried = layout, list[block.Block]()

    def add(self, batch: Batch) -> Batch:
        """Takes the next rows in the keys' order, and returns the groups that they complete."""
        device, count, layout = batch.device, len(batch), self._layout
        rest = compound_keys.split(batch[KEY], layout.key_types)[1]
        numbers, is_own = device.empty(count, np.int64), device.empty(count, np.int64)
        device.launch(_take_numbers, count, rest.cells, count, numbers, is_own)
        before = arrays.offsets_of(is_own)
        new, carried = before.item(count), len(self._carried)
        bounds = device.zeros(carried + new + 1, np.int64)
        device.launch(_list_bounds, count, before, count, carried, bounds)
        added = {column_name(TALLY, field): Type(INT.name, 2) for field in layout.ranked}
        added |= {column_name(pick, field): BYTES for field in layout.ranked for pick in PICKS}
        own = batch.take(bounds.part(carried, carried + new)).columns
        fresh = Batch(
            {**own, **{name: Column(type, device.zeros((new, 2), np.int64)) for name, type in added.items()}}
        )
        groups = concatenate([*(block.upload(device, [each]) for each in self._carried), fresh])
        for number, field in enumerate(layout.ranked, 1):
            self._fold(batch, rest, numbers, bounds, groups, number, field)
        self._carried = [block.download(groups.part(len(groups) - 1, len(groups)))]
        return groups.part(0, len(groups) - 1)

    def last(self) -> list[block.Block]:
        return self._carried

    def _fold(
        self,
        batch: Batch,
        values: Column,
        numbers: Array,
        bounds: Array,
        groups: Batch,
        number: int,
        field: str,
    ) -> None:
        device, counts = batch.device, column_name("sum", column_name(ONES, field))
        device.launch(
            _low_words,
            len(batch),
            batch[counts].cells,
            len(batch),
            weights := device.empty(len(batch), np.int64),
        )
        sums, tally = arrays.offsets_of(weights), groups[column_name(TALLY, field)].cells
        rows = bounds, len(groups), numbers, number, sums, tally
        for pick, rule in PICKS.items():
            picked = groups[column_name(pick, field)]
            picked.owners += values.owners
            device.launch(_pick, len(groups), *rows, groups[counts].cells, *rule, values.cells, picked.cells)
        device.launch(_count, len(groups), *rows)


def _take_numbers(views: Int64s, count: int, numbers: Int64s, is_own: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        numbers[row] = bytes_at(views[2 * row])[0]
        is_own[row] = numbers[row] == 0
        views[2 * row], views[2 * row + 1] = views[2 * row] + 1, views[2 * row + 1] - 1


def _list_bounds(before: Int64s, count: int, carried: int, bounds: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if before[row + 1] > before[row]:
            bounds[carried + before[row]] = row
        if row == count - 1:
            bounds[carried + before[count]] = count


def _low_words(cells: Int64s, count: int, words: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        words[row] = cells[2 * row]


def _first_above(values: Int64s, low: int, high: int, bound: int) -> int:
    while low < high:
        probe = (low + high) >> 1
        low, high = (low, probe) if values[probe] > bound else (probe + 1, high)
    return low


def _rows_of(bounds: Int64s, group: int, numbers: Int64s, number: int) -> tuple[int, int]:
    start = _first_above(numbers, bounds[group], bounds[group + 1], number - 1)
    return start, _first_above(numbers, start, bounds[group + 1], number)


def _pick(
    bounds: Int64s, groups: int, numbers: Int64s, number: int, sums: Int64s, tally: Int64s, counts: Int64s, times: int,
    plus: int, values: Int64s, picked: Int64s,
) -> None:  # fmt: skip
    for group in range(first_thread(), groups, thread_count()):
        start, stop = _rows_of(bounds, group, numbers, number)
        wanted = sums[start] + (times * counts[2 * group] + plus >> 1) - tally[2 * group]
        if sums[start] <= wanted < sums[stop]:
            row = _first_above(sums, start, stop, wanted) - 1
            picked[2 * group], picked[2 * group + 1] = values[2 * row], values[2 * row + 1]


def _count(bounds: Int64s, groups: int, numbers: Int64s, number: int, sums: Int64s, tally: Int64s) -> None:
    for group in range(first_thread(), groups, thread_count()):
        start, stop = _rows_of(bounds, group, numbers, number)
        has_null = start < stop and sums[stop - 1] == sums[stop]
        tally[2 * group] += sums[stop] - sums[start]
        tally[2 * group + 1] += stop - start - has_null


KERNELS = (_take_numbers, _list_bounds, _low_words, _pick, _count)
