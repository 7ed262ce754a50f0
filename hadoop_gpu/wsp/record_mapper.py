"""Runs a tabular job's compiled function on each record of a batch, one thread per record."""

import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.records import Records
from hadoop_gpu.kernels import language
from hadoop_gpu.kernels.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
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
from hadoop_gpu.wsp.compiled_mapper import (
    COUNTER_CELLS,
    Arguments,
    CompiledMapper,
    Failures,
    count_method,
    note_fault,
    record_arguments,
    shape_check,
    span_function,
    value_check,
)
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.table import Columns, Table

_PAIRS, _FAULT, _OTHER_WIDTH, _COUNTERS = range(4)


class RecordMapper(CompiledMapper):
    """Pairs go to a buffer, in any order, and then into the table. If it was too small, the records run again."""

    def __init__(
        self, job: Job, arguments: Arguments, table: Table, counters: Counter[str], budget: int
    ) -> None:
        super().__init__(job, arguments, counters, budget)
        self._table, self._pairs_per_record = table, 1.0

    def map(self, batch: Records | Array) -> Failures | None:
        device, job = self._device, self._job
        failed, first_fault = device.zeros(len(batch), np.uint8), 0
        data = record_arguments(batch)
        start = 0
        while start < len(batch):
            room = self._budget // (8 * self._width + 8)
            stop = min(start + max(int(room / self._pairs_per_record), 1), len(batch))
            capacity = int((stop - start) * self._pairs_per_record) + 1
            keys, values = device.empty(capacity, np.int64), device.empty((capacity, self._width), np.int64)
            notes = device.zeros(_COUNTERS + COUNTER_CELLS * len(job._counters), np.int64)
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
            pairs, fault, other_width, *counts = notes.to_host().tolist()
            if fault:
                first_fault = max(first_fault, fault)
            elif other_width:
                self._learn_width(other_width - 1)
            elif pairs > capacity:
                self._pairs_per_record = 1.25 * pairs / (stop - start)
            else:
                self._table.add(keys.part(0, pairs), [Columns(values, self._width, self._width)])
                self._add_counts(counts)
                start = stop
        return self._failures(failed, first_fault)


@functools.lru_cache(maxsize=64)
def make_kernel(job: Job, kinds: tuple[tuple[str, int], ...]) -> Kernel:
    function, span, unpack = job._function, span_function(job), language.Unpack(kinds)
    check_shape, check_values = shape_check(job), value_check(job)

    class Output(NamedTuple):
        keys: Any
        values: Any
        capacity: int
        width: int
        notes: Any

        def emit(self, key: Any, value: Any = None) -> None:
            check_shape(value)
            number, length = integer(key), flat_length(value)
            if length != self.width or length == 0:
                atomic_unsigned_max(self.notes, _OTHER_WIDTH, length + 1)
                return
            pair = atomic_add(self.notes, _PAIRS, 1)
            if pair < self.capacity:
                self.keys[pair] = number
                flat_store(self.values, pair * self.width, value)
                check_values(self.values, pair * self.width, self.width)

    Output.count = count_method(job, _COUNTERS)  # type: ignore[method-assign,assignment]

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
            record = array_view(data, *span(starts, ends, columns, index))
            status = 0 if failed[index] else raises(function, (record, out) + parameters)  # noqa: RUF005
            if status:
                failed[index] = 1
                note_fault(notes, _FAULT, index, status)

    map_records.__annotations__.update(
        data=Float64s if job._takes_rows else Bytes, values=Float64s if job._number is float else Int64s
    )
    return map_records
