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

# Few threads get more partitions than one each, so that they seldom wait, if the budget lets those be large.
_USUAL_PARTITIONS, _LARGE_PARTITION_BYTES = 16, 64 << 20
# Fewer rows at a time would leave the threads waiting for the interpreter's lock.
_ROWS_AT_ONCE = 1 << 16


class _Partition:
    def __init__(self, grouper: Sink, most_waiting_bytes: int) -> None:
        self._grouper, self._most_waiting_bytes = grouper, most_waiting_bytes
        self._waiting, self._fullness = list[Batch](), 0.0
        self._listing, self._grouping = threading.Lock(), threading.Lock()

    def add(self, batch: Batch, held_bytes: int) -> None:
        with self._listing:
            self._waiting.append(batch)
            self._fullness += max(len(batch) / _ROWS_AT_ONCE, held_bytes / self._most_waiting_bytes)
            fullness = self._fullness
        if fullness >= 1 and self._grouping.acquire(blocking=fullness >= 2):
            try:
                self._drain()
            finally:
                self._grouping.release()

    def finish(self) -> None:
        self._drain()
        self._grouper.finish()

    def _drain(self) -> None:
        with self._listing:
            batches, self._waiting, self._fullness = self._waiting, [], 0
        if batches:
            self._grouper.add(concatenate(batches))


class SharedGroups:
    def __init__(self, new_grouper: Callable[[int], Sink], threads: int, budget: int) -> None:
        """`budget` is for all the threads together."""
        count = max(threads, min(budget // _LARGE_PARTITION_BYTES, _USUAL_PARTITIONS))
        share = budget // count
        self._partitions = [_Partition(new_grouper(share), share // 4 + 1) for _ in range(count)]
        self._threads, self.is_in_use = threads, False

    def add(self, batch: Batch) -> None:
        self.is_in_use = True
        with profiling.phase("combine"):
            order, bounds = key_table.partition(batch[KEY], len(self._partitions))
            batch = batch.take(order).changed(strings.compact)
            # Any part keeps the whole batch alive, however few rows it has.
            held_bytes = batch.nbytes // (len(set(bounds)) - 1)
            for partition, start, stop in zip(self._partitions, bounds, bounds[1:], strict=False):
                if start < stop:
                    partition.add(batch.part(start, stop), held_bytes)

    def finish(self) -> None:
        if self.is_in_use:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(_Partition.finish, self._partitions))
