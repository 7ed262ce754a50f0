"""Prints a table's rows on the device, as CSV, TSV or JSON lines."""

import functools
import json
from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays, lists, strings
from hadoop_gpu.columns.batch import Batch, Column
from hadoop_gpu.columns.block import Stored, upload_column
from hadoop_gpu.columns.types import BYTES, INT, INT128
from hadoop_gpu.devices.base import Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import printing
from hadoop_gpu.formats.tables.grammar import BACKSLASH, QUOTE, SPACE
from hadoop_gpu.formats.typed.moments import read_word, word_code
from hadoop_gpu.kernels import datatypes, dates, wide
from hadoop_gpu.kernels.datatypes import BINARY, BOOLEAN, DATE, DOUBLE, INSTANT, STRING, TIMESTAMP, Fields
from hadoop_gpu.kernels.language import (
    INFINITY_BITS,
    SIGN_BIT,
    Bytes,
    Int64s,
    atomic_unsigned_max,
    bytes_at,
    first_thread,
    thread_count,
    unsigned_less,
)
from hadoop_gpu.kernels.text import is_utf8

DELIMITERS = {"csv": ",", "tsv": "\t"}
_ZERO, _MINUS, _PLUS, _POINT, _COLON, _T, _COMMA, _OPEN, _CLOSE, _LF, _U, _A, _E = b"0-+.:T,[]\nuae"
_WORDS = np.frombuffer(b"falsetrueInfinityNaN+00:00", np.uint8)
_FALSE, _TRUE, _INFINITY, _NAN, _UTC, _WORDS_END = 0, 5, 9, 17, 20, 26
_TRUE_CODE, _FALSE_CODE = word_code("true"), word_code("false")
_SHORT_ESCAPES = np.frombuffer(
    bytes(dict(zip(b'"\\\b\f\n\r\t', b'"\\bfnrt', strict=True)).get(code, 0) for code in range(256)), np.uint8
)
# Stands for JSON in place of a delimiter.
_JSON = -1
_DECIMAL_BYTES = printing.INT128_BYTES + 2


def kernels(fields: Fields, format: str) -> list[Kernel]:
    found: list[Kernel] = [_replace_nulls, _escape, *strings.kernels()]
    for field in fields:
        item = datatypes.item_of(field.type)
        found += [*lists.KERNELS, _join_items] * bool(item)
        if not datatypes.is_viewed(plain := item or field.type):
            spells = (_speller(plain, format == "jsonl", words)[0] for words in (1, 2))
            found += [_spell_decimals] if _scale_of(plain) else map(strings.spelling_kernel, spells)
    return found


def header_of(fields: Fields, format: str) -> bytes:
    if format not in DELIMITERS:
        return b""
    names = (field.name for field in fields)
    quoted = (name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names)
    return (DELIMITERS[format].join(quoted) + "\n").encode()


def to_lines(batch: Batch, fields: Fields, format: str) -> np.ndarray:
    device, count, mark = batch.device, len(batch), ord(DELIMITERS[format]) if format in DELIMITERS else _JSON
    # pandas would take a lone null for an empty line. Where it cannot be text, a pair of quotes stands for it.
    null = (
        b"null" if mark == _JSON else b'""' * (len(fields) == 1 and not datatypes.is_viewed(fields[0].type))
    )
    cells = [printed(batch[field.name], field.type, mark, null, field.name) for field in fields]
    if mark != _JSON:
        return strings.pack(*zip(cells, [*[mark] * (len(cells) - 1), _LF], strict=True))[0].to_host()
    keys = [
        f"{',' if place else '{'}{json.dumps(field.name, ensure_ascii=False)}:"
        for place, field in enumerate(fields)
    ]
    signs, zeros = (
        upload_column(device, [Stored.of_bytes([*map(str.encode, keys), b"}"])]),
        device.zeros(count, np.int32),
    )
    parts = [
        each for place, own in enumerate(cells) for each in (signs.part(place, place + 1).take(zeros), own)
    ]
    last = signs.part(len(keys), len(keys) + 1).take(zeros)
    return strings.pack(*((part, strings.NO_SEPARATOR) for part in parts), (last, _LF))[0].to_host()


def printed(column: Column, type: str, mark: int, null: bytes, name: str) -> Column:
    """`mark` is the delimiter, for which text is quoted."""
    device, count = column.device, len(column)
    if item := datatypes.item_of(type):
        items, offsets = lists.items_of(column, item)
        text = _joined(printed(items, item, _JSON, b"null", name), offsets)
    elif type in (STRING, BINARY):
        text = _escaped(column, mark, type == BINARY and mark == _JSON, name)
    else:
        text = spelled(column, type, mark == _JSON)
    if column.valid is not None:
        sign = _constant(device, null)
        device.launch(_replace_nulls, count, text.cells, column.valid, count, sign.address, len(null))
        text.owners += (sign,)
    return text


def spelled(column: Column, type: str, is_json: bool) -> Column:
    """For a type whose values have a fixed size."""
    words = 2 if column.type == INT128 else 1
    if not (scale := _scale_of(type)):
        return strings.spelled(column, *_speller(type, is_json, words))
    device, count = column.device, len(column)
    text = device.empty(count * _DECIMAL_BYTES, np.uint8)
    found = Column.empty(device, BYTES, count, (text,))
    device.launch(_spell_decimals, count, column.cells, count, words, scale, text, text.address, found.cells)
    return found


def _scale_of(type: str) -> int:
    return datatypes.digits_of(type)[1]


def _constant(device: Device, text: bytes) -> Any:
    return device.from_host(np.frombuffer(text, np.uint8))


def _in_two_passes(kernel: Kernel, device: Device, count: int, *given: Any) -> Column:
    """The kernel first gives each row's size, and then writes it at its offset."""
    device.launch(kernel, count, *given, count, 0, sizes := device.empty(count, np.int64))
    offsets = arrays.offsets_of(sizes)
    text = device.empty(offsets.item(count), np.uint8)
    device.launch(kernel, count, *given, count, text.address, offsets)
    return strings.unpack(text, offsets)


def _joined(items: Column, offsets: Any) -> Column:
    return _in_two_passes(_join_items, items.device, len(offsets) - 1, items.cells, offsets)


def _escaped(column: Column, mark: int, needs_check: bool, name: str) -> Column:
    device, count = column.device, len(column)
    text = _in_two_passes(
        _escape, device, count, column.cells, mark, needs_check, bad := device.zeros(1, np.int64)
    )
    if needs_check and (row := bad.item(0)):
        raise Error(
            f"the field {name} holds {column.item(row - 1)!r:.200}, which is not UTF-8 and so cannot be "
            "JSON; write CSV or Parquet"
        )
    return text


def _speller(type: str, is_json: bool, words: int) -> tuple[strings.Spell, int]:
    """Returns device code that writes a value, and the most bytes that it takes."""
    if type == BOOLEAN:
        return _spell_boolean, 5
    if type == DOUBLE:
        return _spell_double, printing.FLOAT_BYTES
    if type in (DATE, TIMESTAMP, INSTANT):
        return _moment_speller(type == DATE, type == INSTANT, is_json), 34
    return printing.SPELLINGS[INT128 if words == 2 else INT]


def _spell_decimals(
    cells: Int64s, count: int, words: int, scale: int, text: Bytes, base: int, views: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        low, at = cells[words * row], row * _DECIMAL_BYTES
        high = cells[2 * row + 1] if words == 2 else low >> 63
        text[at] = _MINUS
        size = wide.negated_if(high < 0, low, high)
        end = printing.spell_scaled(size[0], size[1], scale, text, at + (high < 0))
        views[2 * row], views[2 * row + 1] = base + at, end - at


def _put_word(text: Any, at: int, start: int, stop: int) -> int:
    for place in range(stop - start):
        text[at + place] = _WORDS[start + place]
    return at + stop - start


def _spell_boolean(cells: Any, index: int, text: Any, at: int) -> int:
    return _put_word(text, at, _TRUE, _INFINITY) if cells[index] else _put_word(text, at, _FALSE, _TRUE)


def _spell_double(cells: Any, index: int, text: Any, at: int) -> int:
    """Spark, pandas, DuckDB and Python's `json` all read these names for what is not finite."""
    size = cells[index] & ~SIGN_BIT
    if size < INFINITY_BITS:
        return printing.spell_float(cells, index, text, at)
    text[at] = _MINUS
    return (
        _put_word(text, at, _NAN, _UTC)
        if size > INFINITY_BITS
        else _put_word(text, at + (cells[index] < 0), _INFINITY, _NAN)
    )


def _put_digits(text: Any, at: int, before: int, value: int, digits: int) -> int:
    text[at] = before
    for place in range(digits):
        text[at + digits - place], value = _ZERO + value % 10, value // 10
    return at + digits + 1


@functools.cache
def _moment_speller(is_date: bool, is_aware: bool, is_json: bool) -> strings.Spell:
    def spell_moment(cells: Any, index: int, text: Any, at: int) -> int:
        days, micros = (cells[index], 0) if is_date else (cells[index] // dates.DAY, cells[index] % dates.DAY)
        year, month, day = dates.calendar_date(max(min(days, dates.LAST_DAY), dates.FIRST_DAY))
        text[at] = QUOTE
        at = _put_digits(text, at + is_json, _ZERO + year // 1000, year, 3)
        at = _put_digits(text, _put_digits(text, at, _MINUS, month, 2), _MINUS, day, 2)
        if not is_date:
            at = _put_digits(text, at, _T if is_json else SPACE, micros // dates.HOUR, 2)
            at = _put_digits(text, at, _COLON, micros // dates.MINUTE % 60, 2)
            at = _put_digits(text, at, _COLON, micros // dates.SECOND % 60, 2)
            at = _put_digits(text, at, _POINT, micros, 6) if micros % dates.SECOND else at
            at = _put_word(text, at, _UTC, _WORDS_END) if is_aware else at
        text[at] = QUOTE
        return at + is_json

    return spell_moment


def _needs_quotes(text: Any, size: int, mark: int) -> bool:
    """Also for text that a reader would trim, or take for a null, a number or a boolean."""
    if size == 0 or text[0] <= SPACE or text[size - 1] <= SPACE or text[0] == BACKSLASH or text[0] == 0xEF:
        return True
    code, after = read_word(text, 0, size)
    if after == size and (code == _TRUE_CODE or code == _FALSE_CODE):  # noqa: SIM109
        return True
    is_number = True
    for at in range(size):
        byte = text[at] + 0
        if byte == mark or byte == QUOTE or byte < SPACE:  # noqa: SIM109
            return True
        is_sign = (byte == _MINUS or byte == _PLUS) and (at == 0 or text[at - 1] + 0 | 32 == _E)  # noqa: SIM109
        is_number &= (
            unsigned_less(byte - _ZERO, 10) or byte == _POINT or is_sign or (at > 0 and byte | 32 == _E)
        )
    return is_number


def _put(base: int, at: int, byte: int) -> int:
    if base:
        bytes_at(base)[at] = byte
    return at + 1


def _escape(
    views: Int64s, mark: int, needs_check: int, bad: Int64s, count: int, base: int, places: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        text, size, at = bytes_at(views[2 * row]), views[2 * row + 1], places[row] if base else 0
        is_quoted = mark == _JSON or _needs_quotes(text, size, mark)
        if needs_check and not is_utf8(views[2 * row], size):
            atomic_unsigned_max(bad, 0, row + 1)
        at = _put(base, at, QUOTE) if is_quoted else at
        for place in range(size):
            byte = text[place] + 0
            if mark != _JSON:
                at = _put(base, at, QUOTE) if byte == QUOTE else at
            elif _SHORT_ESCAPES[byte]:
                at, byte = _put(base, at, BACKSLASH), _SHORT_ESCAPES[byte] + 0
            elif byte < SPACE:
                at = _put(base, _put(base, _put(base, _put(base, at, BACKSLASH), _U), _ZERO), _ZERO)
                at, byte = (
                    _put(base, at, _ZERO + (byte >> 4)),
                    (byte & 15) + (_ZERO if byte & 15 < 10 else _A - 10),
                )
            at = _put(base, at, byte)
        at = _put(base, at, QUOTE) if is_quoted else at
        if not base:
            places[row] = at


def _join_items(items: Int64s, offsets: Int64s, count: int, base: int, places: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        at = _put(base, places[row] if base else 0, _OPEN)
        for item in range(offsets[row], offsets[row + 1]):
            at = _put(base, at, _COMMA) if item > offsets[row] else at
            for place in range(items[2 * item + 1]):
                at = _put(base, at, bytes_at(items[2 * item])[place] + 0)
        at = _put(base, at, _CLOSE)
        if not base:
            places[row] = at


def _replace_nulls(views: Int64s, valid: Bytes, count: int, address: int, size: int) -> None:
    for row in range(first_thread(), count, thread_count()):
        if not valid[row]:
            views[2 * row], views[2 * row + 1] = address, size
