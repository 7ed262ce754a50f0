"""Runs a job's compiled function on each record of a batch, one thread per record."""

import functools
import traceback
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices import language
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.devices.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    accumulate,
    array_view,
    atomic_add,
    atomic_unsigned_max,
    first_thread,
    flat_length,
    flat_store,
    integer,
    raises,
    thread_count,
)
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.records import Records
from hadoop_gpu.wsp.table import Columns, Table
from hadoop_gpu.wsp.totals import uneven_values

_PAIRS, _FAILURES, _OTHER_WIDTH, _COUNTERS = range(4)
_COUNTER_COPIES = 32


def kernel_for(job: Job, parameters: dict[str, Any]) -> Kernel:
    values = map(_as_compiled, parameters.values())
    return _make_kernel(
        job, tuple((value.dtype.name.replace("bool", "bool_"), value.ndim) for value in values)
    )


def _as_compiled(value: Any) -> np.ndarray:
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    return np.asarray(value, np.int64) if isinstance(value, int) else np.asarray(value)


class Arguments:
    """A job's parameters on the device, which all its workers share."""

    def __init__(self, device: Device, job: Job, parameters: dict[str, Any]) -> None:
        self.kernel, self.values = kernel_for(job, parameters), parameters
        self._arrays, words = [], []
        for value in map(_as_compiled, parameters.values()):
            if value.ndim:
                self._arrays.append(device.adopt(value, value.dtype))
                words += [self._arrays[-1].address, *value.shape]
            else:
                words.append(int(value.view(np.int64)))
        self.words = device.from_host(np.array(words, np.int64))


class RecordMapper:
    """Pairs go to a buffer and then into the table. When the buffer was too small, the records run again."""

    def __init__(
        self, job: Job, arguments: Arguments, table: Table, counters: Counter[str], budget: int
    ) -> None:
        self._job, self._arguments, self._table, self._counters = job, arguments, table, counters
        self._device, self._budget = arguments.words.device, budget
        self._width = 0 if job._is_vector else 1
        self._pairs_per_record = 1.0

    def map(self, batch: Records | Array) -> np.ndarray | None:
        """Returns the records on which the function raised. Nothing that they emitted or counted is kept."""
        device, job = self._device, self._job
        failed, any_failed = device.zeros(len(batch), np.uint8), False
        data = (batch, 0, 0, batch.shape[1]) if isinstance(batch, Array) else (*batch, 0)
        start = 0
        while start < len(batch):
            room = self._budget // (8 * self._width + 8)
            stop = min(start + max(int(room / self._pairs_per_record), 1), len(batch))
            capacity = int((stop - start) * self._pairs_per_record) + 1
            keys, values = device.empty(capacity, np.int64), device.empty((capacity, self._width), np.int64)
            notes = device.zeros(_COUNTERS + _COUNTER_COPIES * len(job._counters), np.int64)
            output = keys, values, capacity, self._width, notes
            device.launch(
                self._arguments.kernel,
                stop - start,
                *data,
                start,
                stop,
                self._arguments.words,
                failed,
                *output,
            )
            pairs, failures, other_width, *counts = notes.to_host().tolist()
            if failures:
                any_failed = True
            elif other_width:
                self._learn_width(other_width - 1)
            elif pairs > capacity:
                self._pairs_per_record = 1.25 * pairs / (stop - start)
            else:
                self._table.add(keys.part(0, pairs), [Columns(values, self._width, self._width)])
                for place, name in enumerate(job._counters):
                    self._counters[name] += sum(counts[place * _COUNTER_COPIES :][:_COUNTER_COPIES])
                start = stop
        return np.flatnonzero(failed.to_host()) if any_failed else None

    def _learn_width(self, width: int) -> None:
        if not self._job._is_vector or not width:
            raise Error(
                f"{self._job._name} emitted a value of {width} numbers, which is not what it declares"
            )
        if self._width:
            raise uneven_values(self._width, width)
        self._width = width

    def explain(self, record: np.ndarray) -> str:
        """Compiled code does not say what it raised, so the record runs once more as plain Python."""
        values = [_as_compiled(value)[()] for value in self._arguments.values.values()]
        try:
            with np.errstate(all="ignore"):
                self._job._function(record, _Discard(), *values)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"{place.filename}:{place.lineno} raised {type(error).__name__}: {error}".removesuffix(
                ": "
            )
        return f"{self._job._name} raised an exception"


class _Discard:
    def emit(self, key: int, value: Any) -> None:
        pass

    def count(self, name: str, amount: int = 1) -> None:
        pass


@functools.lru_cache(maxsize=64)
def _make_kernel(job: Job, kinds: tuple[tuple[str, int], ...]) -> Kernel:
    function, takes_rows = job._function, job._takes_rows
    unpack, counter_index = language.Unpack(kinds), language.NameIndex(job._counters)

    class Output(NamedTuple):
        keys: Any
        values: Any
        capacity: int
        width: int
        notes: Any

        def emit(self, key: int, value: Any) -> None:
            number, length = integer(key), flat_length(value)
            if length != self.width or length == 0:
                atomic_unsigned_max(self.notes, _OTHER_WIDTH, length + 1)
                return
            pair = atomic_add(self.notes, _PAIRS, 1)
            if pair < self.capacity:
                self.keys[pair] = number
                flat_store(self.values, pair * self.width, value)

        def count(self, name: str, amount: int = 1) -> None:  # type: ignore[override]
            copy = first_thread() % _COUNTER_COPIES
            accumulate(self.notes, _COUNTERS + counter_index(name) * _COUNTER_COPIES + copy, integer(amount))

    def map_records(
        data: Bytes,
        starts: Int32s,
        ends: Int32s,
        columns: int,
        first: int,
        stop: int,
        words: Int64s,
        failed: Bytes,
        keys: Int64s,
        values: Int64s,
        capacity: int,
        width: int,
        notes: Int64s,
    ) -> None:
        out, parameters = Output(keys, values, capacity, width, notes), unpack(words)
        for index in range(first + first_thread(), stop, thread_count()):
            if takes_rows:
                record = array_view(data, index * columns, columns)
            else:
                record = array_view(data, starts[index], ends[index] - starts[index])
            if not failed[index] and raises(function, (record, out) + parameters):  # noqa: RUF005
                failed[index] = 1
                accumulate(notes, _FAILURES, 1)

    map_records.__annotations__.update(
        data=Float64s if takes_rows else Bytes, values=Float64s if job._number is float else Int64s
    )
    return map_records
