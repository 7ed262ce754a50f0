"""Builds the kernel that calls a job's function for each record, with an `out` that suits the job's columns."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from hadoop_gpu.columns.types import BYTES, FLOAT
from hadoop_gpu.kernels.language import (
    Float64s,
    GroupAt,
    Int32s,
    Int64s,
    LineAt,
    NameIndex,
    RowAt,
    Unpack,
    accumulate,
    array_view,
    atomic_unsigned_max,
    bytes_at,
    first_thread,
    flat_length,
    flat_store,
    integer,
    longs_at,
    raises,
    stack_longs,
    thread_count,
)
from hadoop_gpu.kernels.text import address_if_plain, spell
from hadoop_gpu.operators.mapper import MapStep, shape_check, value_check

# A launch's notes. The first two are also a thread's cursor.
PAIRS, TEXT_BYTES, HAS_FAULT, OTHER_WIDTH, COUNTERS = range(5)
# A launch counts what each record emits, writes it where those counts have placed it, or appends it.
COUNT, PLACE, APPEND = range(3)
# Neighbouring threads add to different copies of a counter. Each has a cell for the low 32 bits, and one for the high.
COUNTER_CELLS = 64


def _line(views: Any, index: int, columns: int) -> Any:
    return bytes_at(views[2 * index]), 0, views[2 * index + 1]


def _line_words(views: Any, index: int, columns: int) -> Any:
    return views[2 * index], views[2 * index + 1]


def _row(cells: Any, index: int, columns: int) -> Any:
    return cells, index * columns, columns


def _table_row(directory: Any, index: int, columns: int) -> Any:
    return directory, index


def _group(bounds: Any, index: int, directory: int) -> Any:
    return directory, bounds[2 * index], bounds[2 * index + 1]


def _alone(record: Any, out: Any) -> Any:
    return record, out


def _key_and_rows(group: Any, out: Any) -> Any:
    return group[0], group[1], out


def _record_finders(step: MapStep) -> tuple[Callable[[Any, int, int], Any], Any, Callable[[Any, Any], Any]]:
    """Returns what locates a record, what makes job code's value of that, and what gives the first arguments."""
    if step.key_columns is not None:
        return _group, GroupAt(step.columns or (), len(step.key_columns)), _key_and_rows
    if step.columns is not None:
        return _table_row, RowAt(step.columns), _alone
    if step.decoding:
        return _line_words, LineAt(*step.decoding), _alone
    return _line if step.record == BYTES else _row, array_view, _alone


def _put_text(out: Any, views: Any, value: Any) -> None:
    """Text that is a slice of the batch is not copied."""
    address = address_if_plain(value)
    if out.text_start <= address < out.text_end:
        length = spell(value, bytes_at(0), 0, 0)
    else:
        at = out.cursor[TEXT_BYTES]
        address, length = out.arena + at, spell(value, bytes_at(out.arena), at, out.room) - at
        out.cursor[TEXT_BYTES] = at + length
    pair = out.cursor[PAIRS]
    if pair < out.capacity:
        views[2 * pair], views[2 * pair + 1] = address, length


def _put_integer(out: Any, cells: Any, value: Any) -> None:
    number = integer(value)
    if out.cursor[PAIRS] < out.capacity:
        cells[out.cursor[PAIRS]] = number


def _put_nothing(out: Any, cells: Any, value: Any) -> None:
    if value is not None:
        atomic_unsigned_max(out.notes, OTHER_WIDTH, 2)


def _value_putter(step: MapStep) -> Callable[[Any, Any, Any], None]:
    if step.value is None or step.value == BYTES:
        return _put_text if step.value else _put_nothing
    check_shape, check_values = shape_check(step.value), value_check(step)

    def put_numbers(out: Any, cells: Any, value: Any) -> None:
        check_shape(value)
        length = flat_length(value)
        if length != out.width or length == 0:
            atomic_unsigned_max(out.notes, OTHER_WIDTH, length + 1)
        elif out.cursor[PAIRS] < out.capacity:
            flat_store(cells, out.cursor[PAIRS] * out.width, value)
            check_values(cells, out.cursor[PAIRS] * out.width, out.width)

    return put_numbers


def _mark_field(out: Any, slot: int, is_valid: int) -> bool:
    """Returns whether there is room for the row."""
    if out.cursor[PAIRS] < out.capacity:
        bytes_at(out.keys[2 * slot + 1])[out.cursor[PAIRS]] = is_valid
    return bool(out.cursor[PAIRS] < out.capacity)


def _put_words(out: Any, slot: int, words: int, first: int, second: int, is_valid: int) -> None:
    if _mark_field(out, slot, is_valid):
        cells, at = longs_at(out.keys[2 * slot]), out.cursor[PAIRS] * words
        cells[at + words - 1] = second
        cells[at] = first


@functools.lru_cache(maxsize=64)
def map_kernel(
    function: FunctionType, step: MapStep, parameter_kinds: tuple[tuple[Any, int], ...]
) -> FunctionType:
    """For named fields, `keys` is a directory of their columns. The last notes say which of those have nulls."""
    locate, as_record, with_out = _record_finders(step)
    first_mark = COUNTERS + COUNTER_CELLS * len(step.counters)
    unpack = Unpack(parameter_kinds)
    counter_index = NameIndex(step.counters)
    put_key, put_value = _put_text if step.key == BYTES else _put_integer, _value_putter(step)

    class Output(NamedTuple):
        cursor: Any
        keys: Any
        values: Any
        capacity: int
        width: int
        arena: int
        room: int
        text_start: int
        text_end: int
        notes: Any

        def emit(self, key: Any, value: Any = None) -> None:
            put_key(self, self.keys, key)
            put_value(self, self.values, value)
            self.cursor[PAIRS] += 1

        def count(self, name: str, amount: int = 1) -> None:  # type: ignore[override]
            cell = COUNTERS + counter_index(name) * COUNTER_CELLS + first_thread() * 2 % COUNTER_CELLS
            whole = integer(amount)
            accumulate(self.notes, cell, whole & 0xFFFFFFFF)
            accumulate(self.notes, cell + 1, whole >> 32)

    class NamedOutput(Output):
        """The rewriting pass turns its `emit` into calls of these methods."""

        __slots__ = ()
        emits, finite = step.fields or None, step.finite

        def put_words(self, slot: int, words: int, first: int, second: int) -> None:
            _put_words(self, slot, words, first, second, 1)

        def put_null(self, slot: int, words: int) -> None:
            _put_words(self, slot, words, 0, 0, 0)
            atomic_unsigned_max(self.notes, first_mark + slot, 1)

        def put_bytes(self, slot: int, value: Any) -> None:
            _mark_field(self, slot, 1)
            _put_text(self, longs_at(self.keys[2 * slot]), value)

        def put_end(self) -> None:
            self.cursor[PAIRS] += 1

    new_output = Output if step.fields is None else NamedOutput

    def map_records(
        records: Any, count: int, columns: int, text_start: int, text_end: int, words: Int64s, statuses: Int32s,
        mode: int, pair_places: Int64s, byte_places: Int64s, keys: Int64s, values: Any, capacity: int, width: int,
        arena: int, room: int, notes: Int64s,
    ) -> None:  # fmt: skip
        """A record that has a status is passed over. When appending, it is told where its pairs would have gone."""
        cursor, parameters = stack_longs(2), unpack(words)
        cursor[PAIRS] = cursor[TEXT_BYTES] = 0
        out = new_output(cursor, keys, values, capacity, width, arena, room, text_start, text_end, notes)
        for index in range(first_thread(), count, thread_count()):
            if mode != APPEND:
                cursor[PAIRS] = pair_places[index] if mode == PLACE else 0
                cursor[TEXT_BYTES] = byte_places[index] if mode == PLACE else 0
            pairs = cursor[PAIRS]
            size = cursor[TEXT_BYTES]
            record = as_record(*locate(records, index, columns))
            status = 0 if statuses[index] else raises(function, with_out(record, out) + parameters)
            if status:
                statuses[index], notes[HAS_FAULT], cursor[PAIRS], cursor[TEXT_BYTES] = status, 1, pairs, size
            if mode == COUNT:
                pair_places[index], byte_places[index] = cursor[PAIRS], cursor[TEXT_BYTES]
                atomic_unsigned_max(notes, TEXT_BYTES, min(cursor[TEXT_BYTES], 1))
            elif mode == APPEND and statuses[index]:
                pair_places[index] = pairs
        if mode == APPEND:
            notes[PAIRS], notes[TEXT_BYTES] = cursor[PAIRS], cursor[TEXT_BYTES]

    map_records.__annotations__.update(
        records=Float64s if step.record.item == FLOAT else Int64s,
        values=Float64s if step.value and step.value.item == FLOAT else Int64s,
    )
    return map_records  # type: ignore[return-value]
