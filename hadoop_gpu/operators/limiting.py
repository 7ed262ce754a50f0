"""Keeps only the first rows of an order, without sorting the rest."""

from collections.abc import Iterable, Iterator

import numpy as np

from hadoop_gpu import profiling
from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, Batch, concatenate
from hadoop_gpu.kernels.language import Bytes, Int64s, first_thread, thread_count
from hadoop_gpu.kernels.text import compare
from hadoop_gpu.operators import selecting, sorting
from hadoop_gpu.operators.named.keying import key_of
from hadoop_gpu.operators.named.layout import Layout
from hadoop_gpu.operators.runs import RunStore, Sink

_FIRST_ROWS = 1 << 16


class Limiter(Sink):
    """Stores at most `limit` rows of each batch. Rows behind the last of so many cannot be among the first of all."""

    def __init__(self, store: RunStore, limit: int) -> None:
        super().__init__(store)
        self._limit, self._last, self._last_place = limit, b"", 0
        self._is_bounded = False

    def add(self, batch: Batch) -> None:
        with profiling.phase("sort", batch[KEY].cells.nbytes):
            # A part of the first batch is enough to give a bound.
            cut = len(batch) if self._is_bounded else max(_FIRST_ROWS, 4 * self._limit)
            self._keep(batch.part(0, cut))
            if cut < len(batch):
                self._keep(batch.part(cut, len(batch)))

    def _keep(self, batch: Batch) -> None:
        device, count = batch.device, len(batch)
        if self._is_bounded:
            # A row that ties with the last comes after it, unless it is from an earlier file.
            bound = self._last + b"\0" * (self.place < self._last_place)
            last, flags = device.from_host(np.frombuffer(bound, np.uint8)), device.empty(count, np.uint8)
            device.launch(_mark_earlier, count, batch[KEY].cells, count, last.address, len(last), flags)
            batch = batch.take(selecting.rows_where(flags))
        if len(batch) and self._limit:
            order = sorting.order_of(batch[KEY])
            self._store.add(self.place, run := batch.take(order.part(0, min(self._limit, len(order)))))
            if len(run) == self._limit:
                self._last, self._is_bounded = bytes(run[KEY].item(len(run) - 1)), True
                self._last_place = self.place


def first_rows(batches: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in batches if limit else ():
        yield batch.part(0, limit)
        if (limit := limit - len(batch)) <= 0:
            break


def best_rows(layout: Layout, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Gives those that would come first in the layout's order, which must all fit in memory."""
    best: list[Batch] = []
    for batch in batches if layout.limit else ():
        order = sorting.order_of(key_of(layout, rows := concatenate([*best, batch])))
        best = [rows.take(order.part(0, min(layout.limit or 0, len(order)))).changed(strings.compact)]
    return iter(best)


def _mark_earlier(views: Int64s, count: int, last: int, length: int, flags: Bytes) -> None:
    for row in range(first_thread(), count, thread_count()):
        flags[row] = compare(views[2 * row], views[2 * row + 1], last, length, 0) < 0


KERNELS = (_mark_earlier, *selecting.KERNELS)
