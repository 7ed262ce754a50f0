"""Cuts lines into keys and values, and sorts and shares them as Streaming's key-field settings say, on the device.

A pair is packed into bytes that sort as it should: the fields that the comparator names, a 0, the key, a 0, and the
value. No line holds a line feed, so the bytes below that are raised by one, which frees the 0.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays, strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.block import Stored, upload_column
from hadoop_gpu.columns.types import BYTES
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import Bytes, Int64s, bytes_at, first_thread, thread_count, unsigned_less
from hadoop_gpu.kernels.text import find_byte
from hadoop_gpu.scripts.description import Cut, KeyFields, Script, Span

LF, _MINUS, _POINT, _ZERO = b"\n-.0"
_SPAN_WORDS = len(Span._fields)
# The first byte of a packed field.
_MISSING, _NEGATIVE, _PLAIN, _POSITIVE = range(4)


def cut(lines: Column, how: Cut) -> tuple[Column, Column]:
    """A line with too few separators is all key."""
    device, count = lines.device, len(lines)
    keys, values = (Column.empty(device, BYTES, count, lines.owners) for _ in range(2))
    mark = device.from_host(np.frombuffer(os.fsencode(how.separator), np.uint8))
    device.launch(_cut, count, lines.cells, count, mark, len(mark), how.fields, keys.cells, values.cells)
    return keys, values


def joined(keys: Column, values: Column, separator: str) -> tuple[Array, Array]:
    """Returns the pairs as lines, and the offsets of those."""
    *rest, last = os.fsencode(separator)
    if not rest:
        return strings.pack((keys, last), (values, LF))
    marks = upload_column(keys.device, [Stored.of_bytes([bytes(rest)])])
    marks = marks.take(keys.device.zeros(len(keys), np.int32))
    return strings.pack((keys, strings.NO_SEPARATOR), (marks, last), (values, LF))


def packed(keys: Column, values: Column | None, fields: KeyFields) -> Column:
    device, count = keys.device, len(keys)
    given = keys.cells, (values or keys).cells, values is not None, count
    spans = _on_device(device, fields.sorting), len(fields.sorting), fields.field_mark
    device.launch(_pack, count, *given, *spans, 0, sizes := device.empty(count, np.int64))
    offsets = arrays.offsets_of(sizes)
    text = device.empty(offsets.item(count), np.uint8)
    device.launch(_pack, count, *given, *spans, text.address, offsets)
    return strings.unpack(text, offsets)


def unpacked(pairs: Column) -> tuple[Column, Column]:
    keys, count = strings.compact(pairs), len(pairs)
    values = Column.empty(keys.device, BYTES, count, keys.owners)
    keys.device.launch(_unpack, count, keys.cells, count, values.cells)
    return keys, values


def is_packed(script: Script) -> bool:
    """A key that has a total, and no comparator, sorts as it is."""
    return not script.combine or bool(script.keys.sorting)


@dataclass(frozen=True)
class Sharing:
    """Picks each key's reducer, as HashPartitioner or KeyFieldBasedPartitioner does."""

    script: Script

    def __call__(self, stored: Column, reducers: int) -> Array:
        keys, fields = unpacked(stored)[0] if is_packed(self.script) else stored, self.script.keys
        device, count, spans = keys.device, len(keys), fields.sharing or (Span(),)
        rule = _on_device(device, spans), len(spans), fields.field_mark, not fields.sharing
        device.launch(
            _share, count, keys.cells, count, *rule, reducers, numbers := device.empty(count, np.int64)
        )
        return numbers


def _on_device(device: Device, spans: Sequence[Span]) -> Array:
    return device.from_host(np.array(spans or [Span()], np.int64).ravel())


def _cut(
    lines: Int64s, count: int, mark: Bytes, size: int, fields: int, keys: Int64s, values: Int64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        address, length = lines[2 * row], lines[2 * row + 1]
        at, end, left = 0, length, fields
        while left and at < length:
            at, same = find_byte(address, at, length, mark[0] + 0), 0
            while same < size and at + same < length and bytes_at(address)[at + same] == mark[same]:
                same += 1
            if same == size:
                left -= 1
                end = end if left else at
            at += size if same == size else 1
        at = min(at, length)
        keys[2 * row], keys[2 * row + 1] = address, end
        values[2 * row], values[2 * row + 1] = address + at, length - at


def _field_start(address: int, length: int, mark: int, field: int) -> int:
    """Returns a place past the key's end if it has no such field."""
    at = 0
    while field > 1 and at <= length:
        at, field = find_byte(address, at, length, mark) + 1, field - 1
    return at


def _span_in(address: int, length: int, spans: Any, at: int, mark: int) -> tuple[int, int]:
    """A span that the key lacks starts at or past its end."""
    start, end = _field_start(address, length, mark, spans[at]) + spans[at + 1] - 1, length
    if spans[at + 2]:
        last = _field_start(address, length, mark, spans[at + 2])
        end = min(last + spans[at + 3], length) if spans[at + 3] else find_byte(address, last, length, mark)
    return start, max(start, end)


def _put(base: int, at: int, byte: int) -> int:
    if base:
        bytes_at(base)[at] = byte & 255
    return at + 1


def _put_text(base: int, at: int, address: int, length: int, flip: int) -> int:
    for place in range(length if base else 0):
        byte = bytes_at(address)[place] + 0
        bytes_at(base)[at + place] = byte + (byte < LF) ^ flip
    return at + length


def _past_digits(text: Any, at: int, end: int) -> int:
    while at < end and unsigned_less(text[at] - _ZERO, 10):
        at += 1
    return at


def _put_number(base: int, at: int, address: int, length: int, flip: int) -> int:
    """Writes its sign, how many digits come before the point, and the digits. What is no number counts as 0."""
    text = bytes_at(address)
    first = is_negative = int(length > 0 and text[0] == _MINUS)
    while first < length and text[first] == _ZERO:
        first += 1
    end = point = _past_digits(text, first, length)
    if point < length and text[point] == _POINT:
        end = _past_digits(text, point + 1, length)
        while end > point and (text[end - 1] == _ZERO or end == point + 1):
            end -= 1
    if end == first:
        return _put(base, at, _PLAIN ^ flip)
    at = _put(base, at, (_NEGATIVE if is_negative else _POSITIVE) ^ flip)
    flip, digits = flip ^ 255 * is_negative, point - first
    at = _put(base, at, min(digits, 255) ^ flip)
    for shift in range(24, -1 if digits >= 255 else 24, -8):
        at = _put(base, at, digits >> shift ^ flip)
    return _put(base, _put_text(base, at, address + first, end - first, flip), flip)


def _pack(
    keys: Int64s, values: Int64s, has_values: int, count: int, spans: Int64s, span_count: int, mark: int, base: int,
    places: Int64s,
) -> None:  # fmt: skip
    """With no base, it gives each pair's size in its place."""
    for row in range(first_thread(), count, thread_count()):
        address, length, at = keys[2 * row], keys[2 * row + 1], places[row] if base else 0
        for span in range(0, span_count * _SPAN_WORDS, _SPAN_WORDS):
            start, end = _span_in(address, length, spans, span, mark)
            flip = 255 * spans[span + 5]
            if start >= length:
                at = _put(base, at, _MISSING ^ flip)
            elif spans[span + 4]:
                at = _put_number(base, at, address + start, end - start, flip)
            else:
                at = _put(base, at, _PLAIN ^ flip)
                at = _put(base, _put_text(base, at, address + start, end - start, flip), flip)
        if span_count:
            at = _put(base, at, 0)
        at = _put(base, _put_text(base, at, address, length, 0), 0)
        at = _put_text(base, at, values[2 * row], values[2 * row + 1] * has_values, 0)
        if not base:
            places[row] = at


def _restore_before(text: Any, at: int) -> int:
    """Lowers the bytes again, back to the last 0. Returns where they start."""
    while at > 0 and text[at - 1] != 0:
        at -= 1
        text[at] = text[at] - (text[at] <= LF)
    return at


def _unpack(keys: Int64s, count: int, values: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        address, length = keys[2 * row], keys[2 * row + 1]
        value = _restore_before(bytes_at(address), length)
        key = _restore_before(bytes_at(address), value - 1)
        keys[2 * row], keys[2 * row + 1] = address + key, value - 1 - key
        values[2 * row], values[2 * row + 1] = address + value, length - value


def _share(
    keys: Int64s,
    count: int,
    spans: Int64s,
    span_count: int,
    mark: int,
    seed: int,
    reducers: int,
    numbers: Int64s,
) -> None:
    for row in range(first_thread(), count, thread_count()):
        address, length, code = keys[2 * row], keys[2 * row + 1], seed
        for span in range(0, span_count * _SPAN_WORDS, _SPAN_WORDS):
            start, end = _span_in(address, length, spans, span, mark)
            for at in range(start, end):
                code = (31 * code + (bytes_at(address)[at] + 0 ^ 128) - 128) & 0x7FFFFFFF
        numbers[row] = code % reducers


CUTTING_KERNELS, PACKING_KERNELS, UNPACKING_KERNELS = (_cut,), (_pack,), (_unpack, _share)
