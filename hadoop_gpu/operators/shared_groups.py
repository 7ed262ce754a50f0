"""Lets the CPU's threads share their groups when nearly every key is new to each of them.

A table for each thread would hold most keys many times over. So rows are partitioned by their key's hash, and each
partition has one grouper, which any thread may feed.
"""

import threading
from collections.abc import Callable

from hadoop_gpu import profiling
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, Batch, concatenate
from hadoop_gpu.operators import key_table
from hadoop_gpu.operators.runs import Sink

_FEWEST_PARTITIONS = 16
# Fewer rows at a time would leave the threads waiting for the interpreter's lock.
_ROWS_AT_ONCE, _WAITING_ROW_BYTES = 1 << 16, 256


class _Partition:
    def __init__(self, grouper: Sink, most_waiting: int) -> None:
        self._grouper, self._most_waiting = grouper, most_waiting
        self._waiting, self._rows = list[Batch](), 0
        self._listing, self._grouping = threading.Lock(), threading.Lock()

    def add(self, batch: Batch) -> None:
        with self._listing:
            self._waiting.append(batch)
            rows = self._rows = self._rows + len(batch)
        if rows >= self._most_waiting and self._grouping.acquire(blocking=rows >= 2 * self._most_waiting):
            try:
                self._drain()
            finally:
                self._grouping.release()

    def finish(self) -> None:
        self._drain()
        self._grouper.finish()

    def _drain(self) -> None:
        with self._listing:
            batches, self._waiting, self._rows = self._waiting, [], 0
        if batches:
            self._grouper.add(concatenate(batches))


class SharedGroups:
    def __init__(self, new_grouper: Callable[[int], Sink], threads: int, budget: int) -> None:
        """`budget` is for all the threads together."""
        count = max(threads, _FEWEST_PARTITIONS)
        most_waiting = min(_ROWS_AT_ONCE, budget // count // _WAITING_ROW_BYTES)
        self._partitions = [_Partition(new_grouper(budget // count), most_waiting) for _ in range(count)]
        self._threads, self.is_in_use = threads, False

    def add(self, batch: Batch) -> None:
        self.is_in_use = True
        with profiling.phase("combine"):
            order, bounds = key_table.partition(batch[KEY], len(self._partitions))
            batch = batch.take(order).changed(strings.compact)
            for partition, start, stop in zip(self._partitions, bounds, bounds[1:], strict=False):
                if start < stop:
                    partition.add(batch.part(start, stop))

    def finish(self) -> None:
        if self.is_in_use:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(_Partition.finish, self._partitions))
