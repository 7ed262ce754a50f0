"""Turns the text of a column's cells into values of its type, on the device. A cell that does not fit marks its row."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays, lists
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.formats.tables.grammar import SPACE, TAB
from hadoop_gpu.formats.tables.spellings import undress
from hadoop_gpu.formats.typed import json_cells, moments
from hadoop_gpu.formats.typed.description import DECLARED, HIVE, JSON, UNSEEN, ColumnSpec
from hadoop_gpu.formats.typed.located import BARE, GOOD, NULL, QUOTED, Located
from hadoop_gpu.formats.typed.moments import read_word, word_code
from hadoop_gpu.kernels import datatypes, wide
from hadoop_gpu.kernels.dates import DAY
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    bytes_at,
    first_thread,
    float_to_bits,
    thread_count,
    unsigned_less,
)
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.kernels.text import is_utf8, seven_bytes

# In a column that is not text, these stand for a null, whatever their case.
NULL_WORDS = ("", "na", "n/a", "#n/a", "null", "none", "nan", "nat", "<na>", "\\n", "-", "?")
_EACH_CASE_BIT = 0x20202020202020
_NULL_CODES = tuple(
    int.from_bytes(word.encode(), "little") | _EACH_CASE_BIT | len(word) << 56 for word in NULL_WORDS
)
_TRUE, _FALSE, _NAN, _INF, _INFINITY = map(word_code, ("true", "false", "nan", "inf", "infinity"))
_ZERO, _PLUS, _MINUS, _E, _BRACE, _ITEM_MARK, _BACKSLASH, _N = b"0+-e{\x02\\N"
# A converter's settings.
_IS_STRICT, _POINT, _ORDER, _WANTED, _PRECISION, _SCALE = range(6)
_MOMENTS = {
    datatypes.DATE: moments.DATE,
    datatypes.TIMESTAMP: moments.NAIVE,
    datatypes.INSTANT: moments.AWARE,
}
# Each takes the text, its bounds and the settings. It returns whether the cell fits, and the value's words.
Parse = Callable[[Any, int, int, Any], tuple[bool, int, int]]


class Misfits(NamedTuple):
    """A row whose cell does not fit gets this state, unless it has one. `notes[0]` is then set."""

    states: Array
    state: int
    notes: Array


def kernels(column: ColumnSpec) -> list[Kernel]:
    if item := datatypes.item_of(column.type):
        return [*kernels(column._replace(type=item)), _split_lists, _blame_lists, *lists.KERNELS]
    own = _check_text if column.type in (datatypes.STRING, datatypes.BINARY) else _converter(_parser(column))
    widened = [_converter(_parse_double)] * (column.type == datatypes.BIGINT and column.origin != DECLARED)
    return [
        own,
        *widened,
        _converter(_parse_nothing),
        *[_undress] * any(each.is_dressed for _, each in column.spellings),
    ]


def convert(cells: Located, column: ColumnSpec, source: str, misfits: Misfits) -> Column:
    """`source` is the file's delimiter, or what stands for one. The column has its validity, even if all is valid."""
    device, count, spelling = cells.views.device, len(cells.views), column.spelling(source)
    if datatypes.item_of(column.type) and column.origin != UNSEEN:
        return _convert_lists(cells, column, source, misfits)
    valid, given = device.empty(count, np.uint8), (cells.views, cells.marks, count)
    if column.type in (datatypes.STRING, datatypes.BINARY) and column.origin != UNSEEN:
        device.launch(_check_text, count, *given, column.type == datatypes.STRING, valid, *misfits)
        return Column(storage_of(column.type), cells.views, (cells.text,), valid)
    if spelling.is_dressed:
        device.launch(_undress, count, *given, device.from_host(spelling.words()))
    is_strict, wanted = column.origin != DECLARED, _MOMENTS.get(column.type, 0)
    settings = (
        is_strict,
        ord(spelling.point),
        moments.ORDERS.index(spelling.order),
        wanted,
        *datatypes.digits_of(column.type),
    )
    values = Column(
        storage_of(column.type), device.empty((count, datatypes.words_of(column.type)), np.int64), (), valid
    )
    form = device.from_host(np.array(settings, np.int64)), source == JSON and is_strict and not wanted
    device.launch(
        _converter(_parser(column)), count, *given, *form, values.cells, values.type.words, valid, *misfits
    )
    return values


def _convert_lists(cells: Located, column: ColumnSpec, source: str, misfits: Misfits) -> Column:
    device, count, is_hives = cells.views.device, len(cells.views), source == HIVE
    given, counts, valid = (
        (cells.views, cells.marks, count, is_hives),
        device.empty(count, np.int64),
        device.empty(count, np.uint8),
    )
    device.launch(_split_lists, count, *given, 0, counts, 0, 0, valid, *misfits)
    offsets = arrays.offsets_of(counts)
    total = offsets.item(count)
    items = Located(cells.text, device.empty((total, 2), np.int64), device.empty(total, np.uint8))
    device.launch(_split_lists, count, *given, 1, offsets, items.views, items.marks, valid, *misfits)
    states, item = device.zeros(total, np.int32), column._replace(type=datatypes.item_of(column.type))
    found = lists.of_items(convert(items, item, source, Misfits(states, 1, misfits.notes)), offsets)
    device.launch(_blame_lists, count, offsets, count, states, *misfits)
    found.valid = valid
    return found


def _parser(column: ColumnSpec) -> Parse:
    if column.origin == UNSEEN or column.type == datatypes.VOID:
        return _parse_nothing
    if datatypes.is_decimal(column.type):
        return _parse_decimal
    simple = {
        datatypes.BOOLEAN: _parse_boolean,
        datatypes.BIGINT: _parse_integer,
        datatypes.DOUBLE: _parse_double,
    }
    return _parse_moment if column.type in _MOMENTS else simple.get(column.type, _parse_struct)


def _parse_nothing(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    return False, 0, 0


def _parse_struct(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    return text[at] == _BRACE, 0, 0


def _parse_boolean(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    if end - at == 1 and not settings[_IS_STRICT]:
        return unsigned_less(text[at] - _ZERO, 2), text[at] - _ZERO, 0
    code, after = read_word(text, at, end)
    return after == end and (code == _TRUE or code == _FALSE), (code == _TRUE) + 0, 0  # noqa: SIM109


def _is_code(text: Any, at: int, end: int, settings: Any) -> bool:
    """Digits behind a zero, as in 007, are a number only if a schema says so."""
    at += text[at] == _MINUS or text[at] == _PLUS
    return (
        settings[_IS_STRICT] != 0
        and at + 1 < end
        and text[at] == _ZERO
        and unsigned_less(text[at + 1] - _ZERO, 10)
    )


def _parse_integer(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    value, after = parse_int(text, at, end)
    if 0 <= after < end and not settings[_IS_STRICT] and text[after] == settings[_POINT]:
        after += 1  # pandas writes 5.0 in a column of integers that has nulls.
        while after < end and text[after] == _ZERO:
            after += 1
    return after == end and not _is_code(text, at, end, settings), value, 0


def _parse_double(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    value, after = parse_float(text, at, end, settings[_POINT])
    if after != end:
        code, after = read_word(text, at + (text[at] == _MINUS or text[at] == _PLUS), end)
        value = math.nan if code == _NAN else -math.inf if text[at] == _MINUS else math.inf
        return after == end and (code == _NAN or code == _INF or code == _INFINITY), float_to_bits(value), 0  # noqa: SIM109
    fits = abs(value) < math.inf and not _is_code(text, at, end, settings)
    if abs(value) >= 2.0**53 and settings[_IS_STRICT]:  # Whole numbers would be rounded.
        at += 1
        while at < end and unsigned_less(text[at] - _ZERO, 10):
            at += 1
        fits &= at < end
    return fits, float_to_bits(value), 0


def _parse_decimal(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    """Zeros wait until a later digit needs them, so that any number of them may end the text."""
    is_negative = text[at] == _MINUS
    at += is_negative or text[at] == _PLUS
    low = high = digits = zeros = places = seen = 0
    is_past_point = False
    while at < end and digits <= datatypes.MOST_DIGITS:
        digit = text[at] - _ZERO
        if digit == 0:
            zeros += digits > 0
        elif unsigned_less(digit, 10):
            for _ in range(min(zeros + 1, datatypes.MOST_DIGITS)):
                low, high = wide.times(low, high, 10)
            low, high = wide.add(low, high, digit, 0)
            digits, zeros = digits + zeros + 1, 0
        elif text[at] != settings[_POINT] or is_past_point:
            break
        is_digit = unsigned_less(digit, 10)
        at, seen, places, is_past_point = (
            at + 1,
            seen + is_digit,
            places + (is_digit and is_past_point),
            is_past_point or not is_digit,
        )
    exponent = 0
    if at < end and text[at] + 0 | 32 == _E:
        exponent, at = parse_int(text, at + 1, end)
    missing = settings[_SCALE] + zeros - places + max(min(exponent, 1 << 40), -(1 << 40)) if digits else 0
    if at != end or seen == 0 or missing < 0 or digits + missing > settings[_PRECISION]:
        return False, 0, 0
    for _ in range(missing):
        low, high = wide.times(low, high, 10)
    low, high = wide.negated_if(is_negative, low, high)
    return True, low, high


def _parse_moment(text: Any, at: int, end: int, settings: Any) -> tuple[bool, int, int]:
    kind, micros = moments.read_moment(text, at, end, settings[_ORDER])
    wanted, is_strict = settings[_WANTED], settings[_IS_STRICT] != 0
    kind = kind if is_strict else kind & ~moments.IS_CUT
    if wanted == moments.DATE:
        return moments.DATE <= kind <= moments.NAIVE and micros % DAY == 0, micros // DAY, 0
    return (
        moments.DATE <= kind <= wanted and (kind == wanted or wanted == moments.NAIVE or not is_strict),
        micros,
        0,
    )


def _trimmed(text: Any, end: int) -> tuple[int, int]:
    at = 0
    while at < end and (text[at] == SPACE or text[at] == TAB):
        at += 1
    while at < end and (text[end - 1] == SPACE or text[end - 1] == TAB):
        end -= 1
    return at, end


def _is_null_word(address: int, size: int) -> bool:
    return size < 7 and seven_bytes(address, size) | _EACH_CASE_BIT | size << 56 in _NULL_CODES


def _blame(states: Any, row: int, state: int, notes: Any) -> None:
    if states[row] == GOOD:
        states[row], notes[0] = state, 1


def _note_null(valid: Any, row: int, is_valid: bool, state: int, notes: Any) -> None:
    valid[row] = is_valid
    if not is_valid:
        notes[state] = 1


@functools.cache
def _converter(parse: Parse) -> Kernel:
    def convert_cells(
        views: Int64s, marks: Bytes, count: int, settings: Int64s, refuses_strings: int, cells: Int64s, words: int,
        valid: Bytes, states: Int32s, state: int, notes: Int64s,
    ) -> None:  # fmt: skip
        for row in range(first_thread(), count, thread_count()):
            fits, first, second = False, 0, 0
            if marks[row] != NULL:
                text = bytes_at(views[2 * row])
                at, end = _trimmed(text, views[2 * row + 1])
                if at < end and not (refuses_strings and marks[row] == QUOTED):
                    fits, first, second = parse(text, at, end, settings)
                if not fits and not _is_null_word(views[2 * row] + at, end - at):
                    _blame(states, row, state, notes)
            cells[words * row + words - 1] = second if fits else 0
            cells[words * row] = first if fits else 0
            _note_null(valid, row, fits, state, notes)

    return convert_cells


def _check_text(
    views: Int64s,
    marks: Bytes,
    count: int,
    is_str: int,
    valid: Bytes,
    states: Int32s,
    state: int,
    notes: Int64s,
) -> None:
    for row in range(first_thread(), count, thread_count()):
        if marks[row] == NULL:
            views[2 * row] = views[2 * row + 1] = 0
        elif is_str and not is_utf8(views[2 * row], views[2 * row + 1]):
            _blame(states, row, state, notes)
        _note_null(valid, row, marks[row] != NULL, state, notes)


def _undress(views: Int64s, marks: Bytes, count: int, signs: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if marks[row] != NULL:
            at, end = _trimmed(bytes_at(views[2 * row]), views[2 * row + 1])
            views[2 * row + 1] = undress(bytes_at(views[2 * row]), at, end, signs)


def _split_hives(address: int, size: int, writes: int, item: int, views: Any, marks: Any) -> int:
    text, at, first = bytes_at(address), 0, item
    while size and at <= size:
        start = at
        while at < size and text[at] != _ITEM_MARK:
            at += 1
        if writes:
            is_null = at - start == 2 and text[start] == _BACKSLASH and text[start + 1] == _N
            views[2 * item], views[2 * item + 1], marks[item] = (
                address + start,
                at - start,
                NULL if is_null else BARE,
            )
        at, item = at + 1, item + 1
    return item - first


def _split_lists(
    cells: Int64s, cell_marks: Bytes, count: int, is_hives: int, writes: int, places: Int64s, views: Int64s,
    marks: Bytes, valid: Bytes, states: Int32s, state: int, notes: Int64s,
) -> None:  # fmt: skip
    """First it counts each list's items into `places`. Then it `writes` them, at the places that those have become."""
    for row in range(first_thread(), count, thread_count()):
        address, size, first, found = cells[2 * row], cells[2 * row + 1], places[row] if writes else 0, 0
        if cell_marks[row] != NULL and not (writes and places[row + 1] == first):
            if is_hives:
                found = _split_hives(address, size, writes, first, views, marks)
            else:
                found = json_cells.split_array(address, size, writes, first, views, marks)
        if not writes:
            places[row] = max(found, 0)
            _note_null(valid, row, cell_marks[row] != NULL, state, notes)
        if found < 0:
            _blame(states, row, state, notes)


def _blame_lists(
    offsets: Int64s, count: int, item_states: Int32s, states: Int32s, state: int, notes: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        for item in range(offsets[row], offsets[row + 1]):
            if item_states[item] != GOOD:
                _blame(states, row, state, notes)
