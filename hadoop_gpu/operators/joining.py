"""The two joins: of rows with a table that the device holds, and of both sides' rows once they are sorted together."""

import itertools
from collections.abc import Iterator

import numpy as np

from hadoop_gpu.columns import arrays, strings
from hadoop_gpu.columns.batch import Batch, Column, concatenate
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.kernels.datatypes import Fields
from hadoop_gpu.kernels.language import Bytes, Int64s, first_thread, thread_count
from hadoop_gpu.operators import key_index, selecting
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.held import HeldTable, nulls
from hadoop_gpu.operators.mapper import MapContext, Mapper
from hadoop_gpu.operators.runs import weight_of

# The parameter that holds the table. In a shuffle, the column that is 0 for the right side and 1 for the left.
TABLE, SIDE = "table", "side"


class _Join(Mapper):
    def _emit(self, left: Batch, right: Batch, firsts: Array, counts: Array) -> None:
        """Pairs each left row with `counts` right ones from `firsts` on."""
        device = self._device
        row_weight = sum(weight_of(side) // max(len(side), 1) for side in (left, right))
        for rows, copies in selecting.repeated(counts, max(self._budget // row_weight, 1)):
            device.launch(_add_firsts, len(rows), firsts, rows, len(rows), copies)
            for part in _within(Batch(dict(self._paired(left, rows, right, copies))), self._budget):
                self._sink.add(part)

    def _paired(self, left: Batch, rows: Array, right: Batch, others: Array) -> Iterator[tuple[str, Column]]:
        wiring = self._step.wiring
        assert wiring and self._step.fields
        for field, source in zip(self._step.fields, wiring.sources, strict=True):
            side, order = (right, others) if field.name in wiring.of_right else (left, rows)
            yield field.name, side[str(source)].take(order)


def _within(rows: Batch, budget: int) -> Iterator[Batch]:
    """Cuts rows by the size of their text. Many may view one long value, which a later step would copy for each."""
    texts = [(column, strings.NO_SEPARATOR) for column in rows.columns.values() if column.type.varies]
    cuts = [0, len(rows)]
    if texts and (offsets := strings.offsets_of(*texts)).item(len(rows)) > budget:
        cuts = [0, *(np.flatnonzero(np.diff(offsets.to_host()[:-1] // budget)) + 1).tolist(), len(rows)]
    return itertools.starmap(rows.part, itertools.pairwise(cuts))


class BroadcastJoin(_Join):
    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        return [_find_matches, _add_firsts, *strings.kernels(), *key_index.kernels(device_kind)]

    def map(self, batch: Batch) -> None:
        device, count, wiring = self._device, len(batch), self._step.wiring
        assert wiring and self._step.key_columns
        index = self._context.parameters[TABLE].index(device)
        groups = index.find([batch[name] for name in self._step.key_columns])
        counts, spare = device.empty(count, np.int64), len(index.rows) if wiring.keeps_unmatched else -1
        device.launch(
            _find_matches, count, groups, count, index.starts or 0, index.starts is not None, spare, counts
        )
        self._emit(batch, self._context.shared(_right_rows, device), groups, counts)


def _right_rows(context: MapContext, device: Device) -> Batch:
    table: HeldTable = context.parameters[TABLE]
    return _with_spare_row(table.index(device).rows, table.shape.columns, context)


class SortedJoin(_Join):
    """In each group the right side's rows come first."""

    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        return [
            _match_in_groups,
            _drop_unmatchable,
            _add_firsts,
            *selecting.KERNELS,
            *arrays.VALIDITY_KERNELS,
        ]

    def map(self, batch: Batch) -> None:
        assert (
            isinstance(batch, Groups) and self._step.wiring and self._step.key_columns and self._step.columns
        )
        device, rows = self._device, batch.rows_of(0, len(batch))
        count, spare = len(rows), len(rows) if self._step.wiring.keeps_unmatched else -1
        firsts, counts = device.empty(count, np.int64), device.empty(count, np.int64)
        can_match = device.empty(count, np.uint8)
        for place, name in enumerate(self._step.key_columns):
            valid = rows[name].valid
            device.launch(_drop_unmatchable, count, valid or 0, valid is not None, place, count, can_match)
        given = batch.bounds.cells, len(batch), rows[SIDE].cells, can_match, count, spare
        device.launch(_match_in_groups, count, *given, firsts, counts)
        self._emit(rows, _with_spare_row(rows, self._step.columns, self._context), firsts, counts)


def _with_spare_row(rows: Batch, columns: Fields, context: MapContext) -> Batch:
    """In a left join, a row of nulls at the end is what an unmatched row is paired with."""
    assert context.step.wiring
    return (
        concatenate([rows, nulls(rows.device, columns, 1)]) if context.step.wiring.keeps_unmatched else rows
    )


def _find_matches(
    groups: Int64s, count: int, starts: Int64s, has_repeats: int, spare: int, counts: Int64s
) -> None:
    """Replaces each group with its first row."""
    for row in range(first_thread(), count, thread_count()):
        group = groups[row]
        if group < 0:
            groups[row], counts[row] = spare, spare >= 0
        elif has_repeats:
            groups[row], counts[row] = starts[group], starts[group + 1] - starts[group]
        else:
            counts[row] = 1


def _drop_unmatchable(valid: Bytes, has_nulls: int, place: int, count: int, can_match: Bytes) -> None:
    for row in range(first_thread(), count, thread_count()):
        can_match[row] = (place == 0 or can_match[row] != 0) and (not has_nulls or valid[row] != 0)


def _match_in_groups(
    bounds: Int64s, groups: int, sides: Int64s, can_match: Bytes, count: int, spare: int, firsts: Int64s,
    counts: Int64s,
) -> None:  # fmt: skip
    """Rows are counted from the first group's first. Each left row searches, so a hot key holds no thread up."""
    for row in range(first_thread(), count, thread_count()):
        group, high = 0, groups if sides[row] else 0
        while group + 1 < high:
            probe = (group + high) >> 1
            if bounds[2 * probe] - bounds[0] <= row:
                group = probe
            else:
                high = probe
        first = low = bounds[2 * group] - bounds[0]
        high = row if sides[row] and can_match[row] else low
        while low < high:
            probe = (low + high) >> 1
            if sides[probe]:
                high = probe
            else:
                low = probe + 1
        firsts[row] = first if low > first else spare
        counts[row] = low - first if low > first else sides[row] * (spare >= 0)


def _add_firsts(firsts: Int64s, rows: Int64s, count: int, copies: Int64s) -> None:
    for at in range(first_thread(), count, thread_count()):
        copies[at] += firsts[rows[at]]
