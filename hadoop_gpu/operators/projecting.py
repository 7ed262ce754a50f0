"""A step that picks and renames columns, and gives a join's keys the type in which they are compared."""

import numpy as np

from hadoop_gpu.columns.batch import Batch, Column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.columns.types import FLOAT, INT, INT128
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.kernels.datatypes import VOID, Field
from hadoop_gpu.kernels.language import Bytes, Float64s, Int64s, first_thread, thread_count
from hadoop_gpu.operators.held import nulls
from hadoop_gpu.operators.mapper import MapContext, Mapper


class Projection(Mapper):
    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        return [_widen, _whole_numbers, _fill]

    def map(self, batch: Batch) -> None:
        assert self._step.fields and self._step.wiring
        pairs = zip(self._step.fields, self._step.wiring.sources, strict=True)
        self._sink.add(Batch({field.name: self._column(batch, field, source) for field, source in pairs}))

    def _column(self, batch: Batch, field: Field, source: str | int | None) -> Column:
        device, count, wanted = self._device, len(batch), storage_of(field.type)
        if isinstance(source, int):
            device.launch(_fill, count, count, source, (made := Column.empty(device, INT, count)).cells)
            return made
        if source is None or dict(self._step.columns or ())[source] == VOID:
            return nulls(device, (field,), count)[field.name]
        if (column := batch[source]).type == wanted:
            return column
        made = Column(wanted, device.empty((count, wanted.words), np.int64), (), column.valid)
        if (column.type, wanted) == (INT, INT128):
            device.launch(_widen, count, column.cells, count, made.cells)
            return made
        assert (column.type, wanted) == (FLOAT, INT)
        made.valid = device.empty(count, np.uint8)
        given = column.cells, column.valid or 0, column.valid is not None, count
        device.launch(_whole_numbers, count, *given, made.cells, made.valid)
        return made


def _fill(count: int, value: int, cells: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        cells[row] = value


def _widen(cells: Int64s, count: int, long: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        long[2 * row], long[2 * row + 1] = cells[row], cells[row] >> 63


def _whole_numbers(
    values: Float64s, old: Bytes, has_nulls: int, count: int, cells: Int64s, valid: Bytes
) -> None:
    """A float that equals no integer becomes a null, which matches nothing."""
    for row in range(first_thread(), count, thread_count()):
        fits = -(2.0**63) <= values[row] < 2.0**63 and (not has_nulls or old[row] != 0)
        cells[row] = int(values[row]) if fits else 0
        valid[row] = fits and float(cells[row]) == values[row]
