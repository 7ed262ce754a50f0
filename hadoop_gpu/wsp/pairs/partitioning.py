"""Shares sorted pairs among reducers: as Hadoop's HashPartitioner does, or by ranges of keys."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hadoop_gpu.kernels.language import Int64s, bytes_at, first_thread, thread_count
from hadoop_gpu.wsp import text
from hadoop_gpu.wsp.pairs import strings
from hadoop_gpu.wsp.pairs.radix import sort_integers
from hadoop_gpu.wsp.pairs.strings import Pairs, compare


class Partitioner(NamedTuple):
    reducers: int
    # For a total order, the first key of each reducer after the first.
    cuts: tuple[bytes, ...] | None = None

    def of(self, key: bytes) -> int:
        if self.reducers == 1:
            return 0
        return text.partition(key, self.reducers) if self.cuts is None else bisect_right(self.cuts, key)

    def split(self, pairs: Pairs) -> Iterator[tuple[int, Pairs]]:
        device, count, keys = pairs.device, len(pairs), pairs.keys[:2]
        if self.reducers == 1:
            yield 0, pairs
            return
        numbers = device.empty(count, np.int64)
        if self.cuts is None:
            device.launch(_by_hash, count, *keys, count, self.reducers, numbers)
            numbers, order = sort_integers(numbers)
            pairs = pairs.take(order)
        else:
            cuts = strings.from_host(device, self.cuts)
            device.launch(_by_range, count, *keys, count, *cuts[:2], len(cuts), numbers)
        bounds = np.searchsorted(numbers.to_host(), range(self.reducers + 1)).tolist()
        for number in range(self.reducers):
            if bounds[number] < bounds[number + 1]:
                yield number, pairs.part(bounds[number], bounds[number + 1])


def _by_hash(addresses: Int64s, lengths: Int64s, count: int, reducers: int, numbers: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        key, code = bytes_at(addresses[index]), 1
        for at in range(lengths[index]):
            code = (31 * code + (key[at] + 0 ^ 128) - 128) & 0x7FFFFFFF
        numbers[index] = code % reducers


def _by_range(
    addresses: Int64s,
    lengths: Int64s,
    count: int,
    cuts: Int64s,
    cut_lengths: Int64s,
    cut_count: int,
    numbers: Int64s,
) -> None:
    for index in range(first_thread(), count, thread_count()):
        low, high = 0, cut_count
        while low < high:
            probe = (low + high) >> 1
            if compare(addresses[index], lengths[index], cuts[probe], cut_lengths[probe], 0) < 0:
                high = probe
            else:
                low = probe + 1
        numbers[index] = low


KERNELS = (_by_hash, _by_range)
