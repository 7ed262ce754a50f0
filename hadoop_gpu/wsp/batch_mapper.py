"""Runs a job's ordinary Python function on each whole batch."""

import threading
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.nearest import Centres
from hadoop_gpu.wsp.records import Records
from hadoop_gpu.wsp.table import Columns, Table

_running = threading.local()


class LineBatch(NamedTuple):
    """Line i is `text[starts[i]:ends[i]]`."""

    text: Any
    starts: Any
    ends: Any


class SideInputs:
    """A job's parameters, and their forms on the device, which all its workers share."""

    def __init__(self, device: Device, parameters: dict[str, Any]) -> None:
        self.device, self.values = device, parameters
        self._centres: dict[int, Centres] = {}
        self._lock = threading.Lock()

    def centres(self, values: Any) -> Centres:
        if not any(values is parameter for parameter in self.values.values()):
            return Centres(self.device, np.asarray(values, np.float64))
        with self._lock:
            if id(values) not in self._centres:
                self._centres[id(values)] = Centres(self.device, np.asarray(values, np.float64))
            return self._centres[id(values)]


class BatchOutput:
    def __init__(self, job: Job, device: Device, table: Table, counters: Counter[str]) -> None:
        self._job, self._device, self._table, self._counters = job, device, table, counters

    def emit(self, keys: Any, values: Any) -> None:
        """Emits a pair for each key. `values` is a number, an array with a row per key, or a tuple of those."""
        slots = self._device.adopt(keys, np.int64)
        if len(slots.shape) != 1:
            raise Error(f"{self._job._name} must emit a 1-D array of keys, not one of shape {slots.shape}")
        parts = [
            self._columns(part, len(slots)) for part in (values if isinstance(values, tuple) else (values,))
        ]
        width = sum(part.width for part in parts)
        if width == 0 or (width > 1 and not self._job._is_vector):
            raise Error(
                f"{self._job._name} emitted a value of {width} numbers, which is not what it declares"
            )
        self._table.add(slots, parts)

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
    def __init__(self, job: Job, inputs: SideInputs, table: Table, counters: Counter[str]) -> None:
        self._job, self._inputs = job, inputs
        self._out = BatchOutput(job, inputs.device, table, counters)

    def map(self, batch: Records | Array) -> None:
        export = self._inputs.device.export
        arrays = export(batch) if isinstance(batch, Array) else LineBatch(*map(export, batch))
        _running.inputs = self._inputs
        try:
            self._job._function(arrays, self._out, *self._inputs.values.values())
        finally:
            del _running.inputs


def nearest(rows: Any, centers: Any) -> tuple[Any, Any]:
    """In a batch mapper: each row's nearest centre and its squared distance, as arrays on the device.

    The answer is that of a float64 search, with ties going to the lowest number, on every device.
    """
    inputs: SideInputs | None = getattr(_running, "inputs", None)
    if inputs is None:
        raise Error("hg.nearest works only inside a batch mapper")
    device = inputs.device
    labels, distances = inputs.centres(centers).nearest(device.adopt(rows, np.float64))
    return device.export(labels), device.export(distances)
