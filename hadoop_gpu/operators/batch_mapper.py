"""Runs a job's ordinary Python function on each whole batch, and makes columns of the arrays that it emits."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays, strings
from hadoop_gpu.columns.batch import ID, KEY, VALUE, Batch, Column
from hadoop_gpu.columns.block import Stored, upload_column
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, Type
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.language import Int32s, Int64s, first_thread, if_parallel, thread_count
from hadoop_gpu.operators import batch_tables, python_rows
from hadoop_gpu.operators import nearest as search
from hadoop_gpu.operators.mapper import MapContext, Mapper

_running = threading.local()


class LineBatch(NamedTuple):
    """Line i is `text[starts[i]:ends[i]]`."""

    text: Any
    starts: Any
    ends: Any


class IdentifiedBatch(NamedTuple):
    rows: Any
    ids: Column


class BatchMapper(Mapper):
    @classmethod
    def kernels(cls, context: MapContext, device_kind: str) -> list[Kernel]:
        step = context.step
        found = [
            _place,
            _check_bounds,
            *([_find_bounds] if step.record == BYTES else search.kernels(device_kind)),
        ]
        if device_kind == "gpu":
            from hadoop_gpu.devices import exchange

            found += exchange.usual_converters(bool(step.value and step.value.item == FLOAT))
        return found

    def map(self, batch: Batch) -> None:
        device, context, records = self._device, self._context, next(iter(batch.columns.values()))
        if self._step.columns is not None:
            given: Any = batch_tables.TableBatch(
                python_rows.Columns(self._step.columns, self._step.other_columns), batch
            )
        elif records.type == BYTES:
            text, bounds = records.owners[0], [device.empty(len(records), np.int32) for _ in range(2)]
            device.launch(_find_bounds, len(records), records.cells, len(records), text.address, *bounds)
            given = LineBatch(*map(device.export, (text, *bounds)))
        else:
            given = device.export(records.cells)
        out = (_Output if self._step.fields is None else _NamedOutput)(
            context, device, self._sink.add, self.counters
        )
        # An earlier step's function is still running if it has emitted this batch.
        earlier, _running.centres = getattr(_running, "centres", None), context.shared(_KnownCentres, device)
        try:
            given = (
                IdentifiedBatch(given, batch[ID])
                if ID in batch.columns and self._step.columns is None
                else given
            )
            context.code.functions.map(given, out, *context.arguments(self.file_name))
        finally:
            _running.centres = earlier


class _Output:
    def __init__(
        self, context: MapContext, device: Device, add: Callable[[Batch], None], counters: Counter[str]
    ) -> None:
        self._context, self._device, self._add, self._counters = context, device, add, counters

    def emit(self, keys: Any, values: Any = None) -> None:
        """Emits a pair for each key.

        Numeric values are a number, an array with a row per key, or a tuple of those. Bytes, as keys or
        values, are a list, or a tuple `(text, starts, ends)` of arrays.
        """
        step, name = self._context.step, self._context.code.name
        own = self._device.adopt(keys, np.int64) if step.key == INT else self._strings(keys)
        if isinstance(own, Array) and len(own.shape) != 1:
            raise Error(f"{name} must emit a 1-D array of keys, not one of shape {own.shape}")
        self._context.check_width(None if values is None else 1)
        if not len(own):
            return
        columns = {KEY: self._numbers(INT, [own], len(own)) if isinstance(own, Array) else own}
        if step.value == BYTES:
            columns[VALUE] = self._strings(values)
            if len(columns[VALUE]) != len(own):
                raise Error(f"{len(own)} keys were emitted with {len(columns[VALUE])} values")
        elif step.value:
            parts = [
                self._device.adopt(part, step.value.dtype)
                for part in (values if isinstance(values, tuple) else [values])
            ]
            for part in parts:
                if part.shape and (len(part) != len(own) or len(part.shape) > 2):
                    raise Error(f"{name} emitted {len(own)} keys with values of shape {part.shape}")
            self._context.check_width(sum(map(_width, parts)))
            columns[VALUE] = self._numbers(step.value, parts, len(own))
        self._add(Batch(columns))

    def count(self, name: str, amount: int = 1) -> None:
        self._context.count(self._counters, name, int(amount))

    def _numbers(self, type: Type, parts: list[Array], count: int) -> Column:
        """Copies them, since the job may change its arrays afterwards."""
        column, first = Column.empty(self._device, type.with_width(sum(map(_width, parts))), count), 0
        for part in parts:
            width, lanes = _width(part), arrays.lane_bits(self._device, _width(part))
            source = part, width, width * bool(part.shape), lanes
            self._device.launch(_place, count << lanes, *source, column.cells, *column.cells.shape, first)
            first += width
        return column

    def _strings(self, given: Any) -> Column:
        device = self._device
        if isinstance(given, Column):
            return given
        if isinstance(given, batch_tables.TableColumn):
            return given._as_text()
        if not isinstance(given, tuple) or not given or isinstance(given[0], bytes):
            given = list(given)
            if not all(isinstance(item, bytes) for item in given):
                raise Error("bytes are emitted as a list of them, or as a tuple (text, starts, ends)")
            return upload_column(device, [Stored.of_bytes(given)])
        text, starts, ends = map(device.adopt, given, (np.uint8, np.int64, np.int64))
        is_outside = device.zeros(1, np.int64)
        if starts.shape == ends.shape == (len(starts),):
            device.launch(_check_bounds, len(starts), starts, ends, len(starts), text.nbytes, is_outside)
            if not is_outside.item(0):
                return strings.within(text, starts, ends)
        raise Error("the emitted starts and ends must be as many as each other, and lie inside the text")


class _NamedOutput(_Output):
    def emit(self, /, *unnamed: Any, **given: Any) -> None:
        if unnamed:
            raise Error(
                f"{self._context.code.name} declares no `value`, so it emits named fields, as in out.emit(x=xs)"
            )
        if fields := batch_tables.as_fields(self._device, self._context.step, given):
            self._add(fields)


class _KnownCentres:
    """Centres that are a parameter, or a slice of one, are laid out once for each device."""

    def __init__(self, context: MapContext, device: Device) -> None:
        self.device, self._parameters, self._lock = device, context.parameters.values(), threading.Lock()
        self._centres: dict[Any, search.Centres] = {}

    def get(self, values: Any, scales: np.ndarray | None) -> search.Centres:
        owners = id(values), id(getattr(values, "base", None))
        if not isinstance(values, np.ndarray) or not any(id(each) in owners for each in self._parameters):
            return search.Centres(self.device, np.asarray(values, np.float64), scales)
        key = values.ctypes.data, values.shape, values.strides, values.dtype, id(scales)
        with self._lock:
            if key not in self._centres:
                self._centres[key] = search.Centres(self.device, np.asarray(values, np.float64), scales)
            return self._centres[key]


def nearest(rows: Any, centers: Any) -> tuple[Any, Any]:
    """In a batch mapper: each row's nearest centre and its squared distance, as arrays on the device.

    The answer is that of a float64 search, with ties going to the lowest number, on every device.
    """
    return scaled_nearest(rows, centers, None)


def scaled_nearest(rows: Any, centers: Any, scales: np.ndarray | None) -> tuple[Any, Any]:
    known: _KnownCentres | None = getattr(_running, "centres", None)
    if known is None:
        raise Error("hg.nearest works only inside a batch mapper")
    labels, distances = known.get(centers, scales).nearest(known.device.adopt(rows, np.float64))
    return known.device.export(labels), known.device.export(distances)


def _width(part: Array) -> int:
    return part.shape[1] if len(part.shape) == 2 else 1


def _place(
    rows: Int64s, width: int, stride: int, lanes: int, cells: Int64s, count: int, columns: int, first: int
) -> None:
    lanes = if_parallel(lanes)
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        column = first_thread() & (1 << lanes) - 1
        while column < width:
            cells[row * columns + first + column] = rows[row * stride + column]
            column += 1 << lanes


def _find_bounds(views: Int64s, count: int, base: int, starts: Int32s, ends: Int32s) -> None:
    for row in range(first_thread(), count, thread_count()):
        starts[row], ends[row] = views[2 * row] - base, views[2 * row] - base + views[2 * row + 1]


def _check_bounds(starts: Int64s, ends: Int64s, count: int, size: int, is_outside: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if not 0 <= starts[row] <= ends[row] <= size:
            is_outside[0] = 1
