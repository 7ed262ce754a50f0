"""Groups rows by key: a hash table gives each row a group number, and an accumulator aggregates each column."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from hadoop_gpu import profiling
from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.batch import KEY, Batch, Column
from hadoop_gpu.columns.block import ROW_OVERHEAD
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.language import Bytes, Int64s, first_thread, thread_count
from hadoop_gpu.operators import sorting
from hadoop_gpu.operators.aggregates import EXACT_SUM, Aggregate
from hadoop_gpu.operators.aggregates.base import BadValue
from hadoop_gpu.operators.job_code import JobCode
from hadoop_gpu.operators.key_table import KeyTable
from hadoop_gpu.operators.runs import RunStore, Sink
from hadoop_gpu.operators.shared_groups import SharedGroups

_MANY_GROUPS, _NEARLY_ALL, _FEW_TIMES = 1 << 15, 0.8, 8


class Grouper(Sink):
    """Takes one worker's rows. When their groups fill the budget, it stores them as a sorted run and starts again."""

    def __init__(
        self,
        store: RunStore,
        aggregates: Sequence[Aggregate],
        code: JobCode,
        budget: int,
        shared: SharedGroups | None = None,
    ) -> None:
        super().__init__(store)
        self._aggregates, self._code, self._budget, self._shared = aggregates, code, budget, shared
        self._groups: tuple[KeyTable, _Accumulators] | None = None
        self._rows, self._shares = 0, False

    def add(self, batch: Batch) -> None:
        start = 0
        while start < len(batch):
            if self._shared and self._shares:
                self._shared.add(batch.part(start, len(batch)))
                return
            if not self._groups:
                widths = [batch[each.field].type.width for each in self._aggregates]
                accumulators = _Accumulators(batch.device, self._aggregates, self._code, widths)
                self._groups = KeyTable(batch.device, batch[KEY].type), accumulators
            table, accumulators = self._groups
            group_bytes = table.group_bytes + 2 * accumulators.group_bytes + ROW_OVERHEAD
            most = max((self._budget - table.long_key_bytes) // group_bytes, 1)
            part = batch.part(start, start + max(most - table.groups, 1))
            with profiling.phase("combine", sum(column.cells.nbytes for column in part.columns.values())):
                accumulators.add(part, table.number(part[KEY], most), table.groups, are_states=False)
            start, self._rows = start + len(part), self._rows + len(part)
            is_full = most - table.groups <= most // 8
            if self._shared and not accumulators.are_ordered and (is_full or table.groups > _MANY_GROUPS):
                self._shares = is_full or self._sees_keys_seldom(table.groups)
            # Other workers take the batches in between, and a run has one place in the input's order.
            if is_full or self._shares or (accumulators.are_ordered and start == len(batch)):
                del table, accumulators
                self.finish()

    def _sees_keys_seldom(self, groups: int) -> bool:
        """Whether a table of its own would save this worker too little. Repeats so far tell how many keys there are."""
        keys = self._rows**2 / (2 * (self._rows - groups) + 1)
        return groups > _NEARLY_ALL * self._rows and self._rows / self.share_done < _FEW_TIMES * keys

    def finish(self) -> None:
        if self._groups:
            with profiling.phase("sort"):
                (table, accumulators), self._groups, self._rows = self._groups, None, 0
                keys = table.keys()
                del table
                run = accumulators.in_key_order(keys, is_final=False)
                del keys, accumulators
                profiling.add("sort bytes", run.nbytes)
                self._store.add(self.place, run)


def merge(
    states: Batch, aggregates: Sequence[Aggregate], code: JobCode, is_one_run: bool, is_final: bool
) -> Batch:
    """Joins runs of states into one row for each key, in the keys' order: their results, or else their states."""
    if is_one_run and not is_final:
        return states
    accumulators = _Accumulators(
        states.device, aggregates, code, [states[each.name].type.width for each in aggregates]
    )
    if is_one_run:
        accumulators.add(
            states, groups := arrays.row_numbers(states.device, len(states)), len(states), are_states=True
        )
        return accumulators.read(states[KEY], groups, is_final)
    table = KeyTable(states.device, states[KEY].type)
    accumulators.add(states, table.number(states[KEY], len(states)), table.groups, are_states=True)
    return accumulators.in_key_order(table.keys(), is_final)


class _Accumulators:
    """Nulls are passed over, and a group that has had only nulls gives a null."""

    def __init__(
        self, device: Device, aggregates: Sequence[Aggregate], code: JobCode, widths: Sequence[int]
    ) -> None:
        self._all = {
            each: each.start(device, code, width) for each, width in zip(aggregates, widths, strict=True)
        }
        self._has_value: dict[Aggregate, Array] = {}
        self._count, self._code = 0, code
        self.are_ordered = any(each.is_ordered for each in self._all.values())

    @property
    def group_bytes(self) -> int:
        return sum(each.group_bytes for each in self._all.values())

    def add(self, batch: Batch, groups: Array, count: int, are_states: bool) -> None:
        for aggregate, accumulator in self._all.items():
            column = batch[aggregate.name if are_states else aggregate.field]
            accumulator.require_width(column)
            with _naming_key(batch[KEY], self._code):
                own = self._without_nulls(aggregate, groups, count, column.valid)
                (accumulator.merge if are_states else accumulator.update)(own, count, column)
        self._count = count

    def in_key_order(self, keys: Column, is_final: bool) -> Batch:
        order = sorting.order_of(keys)
        return self.read(keys.take(order), order, is_final)

    def read(self, keys: Column, chosen: Array, is_final: bool) -> Batch:
        columns = {KEY: keys}
        for aggregate, accumulator in self._all.items():
            with _naming_key(keys, self._code):
                read = accumulator.finish if is_final and aggregate.how != EXACT_SUM else accumulator.state
                column = columns[aggregate.name] = read(chosen)
            if aggregate in self._has_value:
                column.valid = arrays.take(self._has_value[aggregate], chosen)
        return Batch(columns)

    def _without_nulls(self, aggregate: Aggregate, groups: Array, count: int, valid: Array | None) -> Array:
        device, known = groups.device, self._has_value.get(aggregate)
        if valid is None and known is None:
            return groups
        seen = self._has_value[aggregate] = device.zeros(count, np.uint8)
        device.copy(seen, device.from_host(np.ones(self._count, np.uint8)) if known is None else known)
        kept = device.empty(len(groups), np.int64)
        device.launch(
            _drop_nulls, len(groups), groups, len(groups), valid or 0, valid is not None, kept, seen
        )
        return kept


def _drop_nulls(groups: Int64s, count: int, valid: Bytes, has_nulls: int, kept: Int64s, seen: Bytes) -> None:
    for row in range(first_thread(), count, thread_count()):
        kept[row] = -1 if has_nulls and not valid[row] else groups[row]
        if kept[row] >= 0:
            seen[groups[row]] = 1


NULL_KERNELS = (_drop_nulls,)


@contextlib.contextmanager
def _naming_key(keys: Column, code: JobCode) -> Iterator[None]:
    try:
        yield
    except BadValue as bad:
        raise Error(f"{bad.before} {code.describe_key(keys, bad.row):.200}{bad.after}") from None
