"""Shares sorted rows among reducers: as Hadoop's HashPartitioner does, or by ranges of keys."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hadoop_gpu.columns import compound_keys, strings
from hadoop_gpu.columns.batch import KEY, Batch, Column
from hadoop_gpu.columns.block import Stored, upload_column
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Int64s, bytes_at, first_thread, thread_count
from hadoop_gpu.kernels.text import compare
from hadoop_gpu.operators.sorting import sort_integers

# If only the first fields of a compound key decide, their types. Or else what numbers the keys, for so many reducers.
Deciding = tuple[str, ...] | Callable[[Column, int], Array] | None


def hash_partition(key: bytes, reducers: int) -> int:
    code = 1
    for byte in key:
        code = 31 * code + (byte ^ 128) - 128 & 0x7FFFFFFF
    return code % reducers


class Partitioner(NamedTuple):
    reducers: int = 1
    # For a total order, the first key of each reducer after the first.
    cuts: tuple[bytes, ...] | None = None
    deciding: Deciding = None

    def split(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        if self.reducers == 1 or self.cuts == ():
            yield 0, batch
            return
        numbers = self._numbers(strings.as_text(batch[KEY]))
        if self.cuts is None:
            numbers, order = sort_integers(numbers)
            batch = batch.take(order)
        bounds = np.searchsorted(numbers.to_host(), range(self.reducers + 1)).tolist()
        for number in range(self.reducers):
            if bounds[number] < bounds[number + 1]:
                yield number, batch.part(bounds[number], bounds[number + 1])

    def _numbers(self, keys: Column) -> Array:
        if callable(self.deciding):
            return self.deciding(keys, self.reducers)
        keys = keys if self.deciding is None else compound_keys.split(keys, self.deciding)[0]
        device, count, numbers = keys.device, len(keys), keys.device.empty(len(keys), np.int64)
        if self.cuts is None:
            device.launch(_by_hash, count, keys.cells, count, self.reducers, numbers)
        else:
            cuts = upload_column(device, [Stored.of_bytes(self.cuts)])
            device.launch(_by_range, count, keys.cells, count, cuts.cells, len(cuts), numbers)
        return numbers


def _by_hash(views: Int64s, count: int, reducers: int, numbers: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        key, code = bytes_at(views[2 * row]), 1
        for at in range(views[2 * row + 1]):
            code = (31 * code + (key[at] + 0 ^ 128) - 128) & 0x7FFFFFFF
        numbers[row] = code % reducers


def _by_range(views: Int64s, count: int, cuts: Int64s, cut_count: int, numbers: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        low, high = 0, cut_count
        while low < high:
            probe = (low + high) >> 1
            if compare(views[2 * row], views[2 * row + 1], cuts[2 * probe], cuts[2 * probe + 1], 0) < 0:
                high = probe
            else:
                low = probe + 1
        numbers[row] = low


KERNELS = (_by_hash, _by_range)
