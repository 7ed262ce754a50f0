"""Runs a job's compiled function on each record, and keeps its pairs in the order of the records.

A GPU runs the function twice: to count what each record emits, and then to write it in its place. The CPU
appends, and runs again if the buffers were too small. Text that is a slice of the batch is not copied.
"""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.records import Records
from hadoop_gpu.kernels import language
from hadoop_gpu.kernels.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    array_view,
    atomic_unsigned_max,
    bytes_at,
    first_thread,
    flat_length,
    flat_store,
    integer,
    raises,
    stack_longs,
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
from hadoop_gpu.wsp.pairs.spelling import address_if_plain, spell
from hadoop_gpu.wsp.pairs.strings import Pairs, Strings

_PAIRS, _BYTES, _FAULT, _OTHER_WIDTH, _COUNTERS = range(5)
_COUNT, _PLACE, _APPEND = range(3)


class PairMapper(CompiledMapper):
    def __init__(
        self,
        job: Job,
        arguments: Arguments,
        deliver: Callable[[Pairs], None],
        counters: Counter[str],
        budget: int,
    ) -> None:
        super().__init__(job, arguments, counters, budget)
        self._deliver = deliver
        self._pairs_per_record, self._bytes_per_record = 1.0, 0.0

    def map(self, batch: Records | Array) -> Failures | None:
        device, start = self._device, 0
        self._batch, self._failed, self._first_fault = batch, device.zeros(len(batch), np.uint8), 0
        while start < len(batch):
            record_bytes = self._pairs_per_record * (32 + 8 * self._width) + self._bytes_per_record
            stop = min(start + max(int(self._budget / record_bytes), 1), len(batch))
            pairs = self._count_and_place(start, stop) if device.kind == "gpu" else self._append(start, stop)
            if pairs is not None:
                if len(pairs):
                    self._deliver(pairs)
                start = stop
        del self._batch
        return self._failures(self._failed, self._first_fault)

    def _count_and_place(self, start: int, stop: int) -> Pairs | None:
        count = stop - start
        sizes = self._device.empty(count, np.int64), self._device.empty(count, np.int64)
        if self._launch(_COUNT, start, stop, sizes, 0, 0) is None:
            return None
        firsts = arrays.offsets_of(sizes[0]), arrays.offsets_of(sizes[1])
        pairs, size = firsts[0].item(count), firsts[1].item(count)
        if count > 1 and pairs * (32 + 8 * self._width) + size > 2 * self._budget:
            self._expect(pairs, size, count)
            return None
        return self._launch(_PLACE, start, stop, firsts, pairs, size)

    def _append(self, start: int, stop: int) -> Pairs | None:
        count = stop - start
        room = int(count * self._pairs_per_record) + 1, int(count * self._bytes_per_record) + 1
        return self._launch(_APPEND, start, stop, (0, 0), *room)

    def _expect(self, pairs: int, size: int, records: int) -> None:
        self._pairs_per_record = max(self._pairs_per_record, 1.25 * pairs / records)
        self._bytes_per_record = max(self._bytes_per_record, 1.25 * size / records)

    def _launch(
        self, mode: int, start: int, stop: int, sizes: tuple[Any, Any], capacity: int, room: int
    ) -> Pairs | None:
        """Returns None if a buffer was too small, a record failed or the width was just found. The caller retries."""
        device, job, batch = self._device, self._job, self._batch
        arena, text = device.empty(room, np.uint8), batch.text if isinstance(batch, Records) else None
        places = device.empty((4 if job._value is bytes else 2, capacity), np.int64)
        numbers = device.empty((capacity, self._width), np.int64)
        notes = device.zeros(_COUNTERS + COUNTER_CELLS * len(job._counters), np.int64)
        device.launch(
            self._arguments.kernel, stop - start, *record_arguments(batch), start, stop, self._arguments.words,
            self._failed, mode, *sizes, places, numbers, capacity, self._width, arena.address, room,
            *((0, 0) if text is None else (text.address, text.address + len(text))), notes,
        )  # fmt: skip
        pairs, size, fault, other_width, *counts = notes.to_host().tolist()
        self._first_fault = max(self._first_fault, fault)
        if other_width and not fault:
            self._learn_width(other_width - 1)
        if pairs > capacity or size > room:
            self._expect(pairs, size, stop - start)
        if other_width or (fault and mode != _COUNT) or pairs > capacity or size > room:
            return None
        if mode != _COUNT:
            self._add_counts(counts)
        rows = [places.part(row, row + 1).reshaped((capacity,)) for row in range(len(places))]
        values = Strings(rows[2], rows[3], (arena, text)) if job._value is bytes else numbers
        return Pairs(Strings(rows[0], rows[1], (arena, text)), values).part(
            0, pairs if mode == _APPEND else capacity
        )


def _put_text(out: Any, row: int, value: Any) -> None:
    address = address_if_plain(value)
    if out.text_start <= address < out.text_end:
        length = spell(value, bytes_at(0), 0, 0)
    else:
        at = out.cursor[_BYTES]
        address, length = out.arena + at, spell(value, bytes_at(out.arena), at, out.room) - at
        out.cursor[_BYTES] = at + length
    pair = out.cursor[_PAIRS]
    if pair < out.capacity:
        out.places[row * out.capacity + pair] = address
        out.places[(row + 1) * out.capacity + pair] = length


def _put_text_key(out: Any, key: Any) -> None:
    _put_text(out, 0, key)


def _put_integer_key(out: Any, key: Any) -> None:
    _put_text(out, 0, integer(key))


def _put_text_value(out: Any, value: Any) -> None:
    _put_text(out, 2, value)


def _numbers_putter(job: Job) -> Callable[[Any, Any], None]:
    check_shape, check_values = shape_check(job), value_check(job)

    def put_numbers(out: Any, value: Any) -> None:
        check_shape(value)
        length = flat_length(value)
        if length != out.width or length == 0:
            atomic_unsigned_max(out.notes, _OTHER_WIDTH, length + 1)
        elif out.cursor[_PAIRS] < out.capacity:
            flat_store(out.numbers, out.cursor[_PAIRS] * out.width, value)
            check_values(out.numbers, out.cursor[_PAIRS] * out.width, out.width)

    return put_numbers


def _put_no_value(out: Any, value: Any) -> None:
    if value is not None:
        atomic_unsigned_max(out.notes, _OTHER_WIDTH, 2)


@functools.lru_cache(maxsize=64)
def make_kernel(job: Job, kinds: tuple[tuple[str, int], ...]) -> Kernel:
    function, span, unpack = job._function, span_function(job), language.Unpack(kinds)
    put_key = _put_integer_key if job._key is int else _put_text_key
    put_value = (
        _numbers_putter(job) if job._number else _put_text_value if job._value is bytes else _put_no_value
    )

    class Output(NamedTuple):
        cursor: Any
        places: Any
        numbers: Any
        capacity: int
        width: int
        arena: int
        room: int
        text_start: int
        text_end: int
        notes: Any

        def emit(self, key: Any, value: Any = None) -> None:
            put_key(self, key)
            put_value(self, value)
            self.cursor[_PAIRS] += 1

    Output.count = count_method(job, _COUNTERS)  # type: ignore[method-assign,assignment]

    def map_in_order(
        data: Bytes,
        starts: Int32s,
        ends: Int32s,
        columns: int,
        first: int,
        stop: int,
        words: Int64s,
        failed: Bytes,
        mode: int,
        pair_counts: Int64s,
        byte_counts: Int64s,
        places: Int64s,
        numbers: Int64s,
        capacity: int,
        width: int,
        arena: int,
        room: int,
        text_start: int,
        text_end: int,
        notes: Int64s,
    ) -> None:
        cursor, parameters = stack_longs(2), unpack(words)
        cursor[_PAIRS] = cursor[_BYTES] = 0
        out = Output(cursor, places, numbers, capacity, width, arena, room, text_start, text_end, notes)
        for index in range(first + first_thread(), stop, thread_count()):
            if mode != _APPEND:
                cursor[_PAIRS] = pair_counts[index - first] if mode == _PLACE else 0
                cursor[_BYTES] = byte_counts[index - first] if mode == _PLACE else 0
            record = array_view(data, *span(starts, ends, columns, index))
            status = 0 if failed[index] else raises(function, (record, out) + parameters)  # noqa: RUF005
            if status:
                failed[index] = 1
                cursor[_PAIRS] = cursor[_BYTES] = 0
                note_fault(notes, _FAULT, index, status)
            if mode == _COUNT:
                pair_counts[index - first], byte_counts[index - first] = cursor[_PAIRS], cursor[_BYTES]
        if mode == _APPEND:
            notes[_PAIRS], notes[_BYTES] = cursor[_PAIRS], cursor[_BYTES]

    map_in_order.__annotations__.update(
        data=Float64s if job._takes_rows else Bytes, numbers=Float64s if job._number is float else Int64s
    )
    return map_in_order
