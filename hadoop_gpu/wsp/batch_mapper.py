"""Runs a job's ordinary Python function on each whole batch."""

import threading
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.records import Records
from hadoop_gpu.operators.nearest import Centres
from hadoop_gpu.wsp.compiled_mapper import wrong_width
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.table import Columns, Table

if TYPE_CHECKING:
    from hadoop_gpu.wsp.pairs.sink import Sink

_running = threading.local()


class LineBatch(NamedTuple):
    """Line i is `text[starts[i]:ends[i]]`."""

    text: Any
    starts: Any
    ends: Any


class IdentifiedBatch(NamedTuple):
    rows: Any
    ids: LineBatch


class SideInputs:
    """A job's parameters, and their forms on the device, which all its workers share."""

    def __init__(self, device: Device, parameters: dict[str, Any]) -> None:
        self.device, self.values = device, parameters
        self._centres: dict[Any, Centres] = {}
        self._lock = threading.Lock()

    def centres(self, values: Any, scales: np.ndarray | None) -> Centres:
        """Those that are a parameter, or a slice of one, are laid out once."""
        owners = id(values), id(getattr(values, "base", None))
        if not isinstance(values, np.ndarray) or not any(id(each) in owners for each in self.values.values()):
            return Centres(self.device, np.asarray(values, np.float64), scales)
        key = values.ctypes.data, values.shape, values.strides, values.dtype, id(scales)
        with self._lock:
            if key not in self._centres:
                self._centres[key] = Centres(self.device, np.asarray(values, np.float64), scales)
            return self._centres[key]


class BatchOutput:
    def __init__(self, job: Job, device: Device, sink: "Table | Sink", counters: Counter[str]) -> None:
        self._job, self._device, self._sink, self._counters = job, device, sink, counters

    def emit(self, keys: Any, values: Any = None) -> None:
        """Emits a pair for each key.

        Numeric values are a number, an array with a row per key, or a tuple of those. Bytes, as keys or
        values, are a list, or a tuple `(text, starts, ends)` of arrays.
        """
        job, device = self._job, self._device
        if not isinstance(self._sink, Table):
            from hadoop_gpu.wsp.pairs import from_arrays

        own = device.adopt(keys, np.int64) if job._key is int else from_arrays.as_strings(device, keys)
        if isinstance(own, Array) and len(own.shape) != 1:
            raise Error(f"{job._name} must emit a 1-D array of keys, not one of shape {own.shape}")
        if (values is None) != (job._value is None):
            raise wrong_width(job, 0)
        if not len(own):
            return
        given = () if not job._number else values if isinstance(values, tuple) else (values,)
        parts = [self._columns(part, len(own)) for part in given]
        width = sum(part.width for part in parts)
        if job._number and (width == 0 or (width > 1 and not job._is_vector)):
            raise wrong_width(job, width)
        if isinstance(self._sink, Table):
            assert isinstance(own, Array)
            self._sink.add(own, parts)
        else:
            texts = from_arrays.as_strings(device, values) if job._value is bytes else None
            self._sink.add(from_arrays.as_pairs(own, parts, texts))

    def count(self, name: str, amount: int = 1) -> None:
        if name not in self._job._counters:
            raise Error(f"{self._job._name} does not declare the counter {name!r}")
        self._counters[name] += int(amount)

    def _columns(self, part: Any, count: int) -> Columns:
        values = self._device.adopt(part, np.float64 if self._job._number is float else np.int64)
        if not values.shape:
            return Columns(values, 1, 0)
        if len(values) != count or len(values.shape) > 2:
            raise Error(f"{self._job._name} emitted {count} keys with values of shape {values.shape}")
        width = values.shape[1] if len(values.shape) == 2 else 1
        return Columns(values, width, width)


class BatchMapper:
    def __init__(self, job: Job, inputs: SideInputs, out: BatchOutput) -> None:
        self._job, self._inputs, self._out = job, inputs, out

    def map(self, batch: Records | Array, ids: Records | None = None) -> None:
        export = self._inputs.device.export
        arrays = export(batch) if isinstance(batch, Array) else LineBatch(*map(export, batch))
        if ids is not None:
            arrays = IdentifiedBatch(arrays, LineBatch(*map(export, ids)))
        _running.inputs = self._inputs
        try:
            self._job._function(arrays, self._out, *self._inputs.values.values())
        finally:
            del _running.inputs


def nearest(rows: Any, centers: Any) -> tuple[Any, Any]:
    """In a batch mapper: each row's nearest centre and its squared distance, as arrays on the device.

    The answer is that of a float64 search, with ties going to the lowest number, on every device.
    """
    return scaled_nearest(rows, centers, None)


def scaled_nearest(rows: Any, centers: Any, scales: np.ndarray | None) -> tuple[Any, Any]:
    inputs: SideInputs | None = getattr(_running, "inputs", None)
    if inputs is None:
        raise Error("hg.nearest works only inside a batch mapper")
    device = inputs.device
    labels, distances = inputs.centres(centers, scales).nearest(device.adopt(rows, np.float64))
    return device.export(labels), device.export(distances)
