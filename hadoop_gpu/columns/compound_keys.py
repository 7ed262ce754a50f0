"""Packs several typed fields into one key, whose bytes sort as the fields do, with nulls last.

An integer is a byte for its sign and length, and then only the bytes that it needs. A float is an integer that sorts
alike, and a long decimal two integers. Text has its bytes 0 and 1 escaped, and ends in 0. UTF-8 never has the byte that
stands for a null, but other bytes may, so they follow a byte 1. The last field of an open key is stored as it is.
A field that sorts in descending order follows a byte 1, with its bits inverted.
"""

from collections.abc import Container, Sequence

import numpy as np

from hadoop_gpu.columns import arrays, strings
from hadoop_gpu.columns.batch import Column, directory_of
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.columns.types import BYTES
from hadoop_gpu.devices.base import Device
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.hashing import float_as_key
from hadoop_gpu.kernels.language import (
    SIGN_BIT,
    Bytes,
    Int64s,
    bytes_at,
    first_thread,
    leading_zeros,
    longs_at,
    shift_left,
    thread_count,
)

# In place of a float's type, for its sign alone.
SIGN = "sign"
_SIGN, _INTEGER, _FLOAT, _LONG, _TEXT, _BINARY = range(6)
_NULL, _ZERO, _ESCAPE, _INTEGER_BYTES = 0xFF, 0x80, 1, 9
_DESCENDING = 8


def _kind(type: str) -> int:
    kinds = {SIGN: _SIGN, datatypes.DOUBLE: _FLOAT, datatypes.STRING: _TEXT}
    return kinds.get(
        type, _BINARY if datatypes.is_viewed(type) else _LONG if datatypes.words_of(type) == 2 else _INTEGER
    )


def pack(
    device: Device, count: int, columns: Sequence[Column], types: Sequence[str], is_open: bool,
    descending: Container[int] = (),
) -> Column:  # fmt: skip
    """`descending` has the places of such fields. A key that has any is not open, and cannot be unpacked."""
    if not columns:
        return Column(BYTES, device.zeros((count, 2), np.int64))
    if is_open and tuple(types) == (datatypes.STRING,) and columns[0].valid is None:
        return columns[0]
    kinds = [_kind(type) + _DESCENDING * (place in descending) for place, type in enumerate(types)]
    given = directory_of(columns), device.from_host(np.array(kinds)), len(types), count
    device.launch(_bound_sizes, count, *given, sizes := device.empty(count, np.int64))
    offsets = arrays.offsets_of(sizes)
    text = device.empty(offsets.item(count), np.uint8)
    keys = Column.empty(device, BYTES, count, (text,))
    device.launch(_pack, count, *given, is_open, offsets, text.address, keys.cells)
    return keys


def unpack(keys: Column, types: Sequence[str], is_open: bool) -> tuple[list[Column], Column]:
    """Returns the first fields, and what follows them in each key."""
    device, count, rest, columns = keys.device, len(keys), strings.compact(keys), []
    for place, type in enumerate(types, 1):
        column = Column.empty(device, storage_of(type), count, rest.owners * datatypes.is_viewed(type))
        column.valid = device.empty(count, np.uint8)
        is_raw = is_open and place == len(types)
        device.launch(_unpack, count, rest.cells, count, _kind(type), is_raw, column.cells, column.valid)
        columns.append(column)
    return columns, rest


def split(keys: Column, types: Sequence[str]) -> tuple[Column, Column]:
    """Cuts keys that are not open after their first fields."""
    device, count = keys.device, len(keys)
    front, rest = (Column.empty(device, BYTES, count, keys.owners) for _ in range(2))
    kinds = device.from_host(np.array([*map(_kind, types), 0]))
    device.launch(_split, count, keys.cells, count, kinds, len(types), front.cells, rest.cells)
    return front, rest


def _bound_sizes(directory: Int64s, kinds: Int64s, fields: int, count: int, sizes: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        size = 0
        for field in range(fields):
            kind = kinds[field] & ~_DESCENDING
            size += (kinds[field] >= _DESCENDING) + (
                2 * longs_at(directory[2 * field])[2 * row + 1] + 2
                if kind >= _TEXT
                else _INTEGER_BYTES << (kind == _LONG)
            )
        sizes[row] = size


def _put_integer(target: int, value: int) -> int:
    text, size = bytes_at(target), (71 - leading_zeros(value ^ value >> 63)) >> 3
    text[0] = _ZERO + (size ^ value >> 63)
    for at in range(size):
        text[size - at] = value >> 8 * at & 255
    return target + size + 1


def _take_integer(source: int) -> tuple[int, int]:
    text = bytes_at(source)
    value = (text[0] + 0 - _ZERO) >> 63
    size = (text[0] + 0 - _ZERO) ^ value
    for at in range(size):
        value = shift_left(value, 8) | text[at + 1] + 0
    return value, source + size + 1


def _flip_negative(bits: int) -> int:
    return bits ^ (bits >> 63 & ~SIGN_BIT)


def _put_text(target: int, source: int, size: int, is_raw: bool) -> int:
    text, used = bytes_at(target), 0
    for at in range(size):
        byte = bytes_at(source)[at] + 0
        if byte <= _ESCAPE and not is_raw:
            text[used], used, byte = _ESCAPE, used + 1, byte + 1
        text[used] = byte
        used += 1
    text[used] = 0
    return target + used + (not is_raw)


def _pack(
    directory: Int64s,
    kinds: Int64s,
    fields: int,
    count: int,
    is_open: int,
    offsets: Int64s,
    base: int,
    views: Int64s,
) -> None:
    for row in range(first_thread(), count, thread_count()):
        at = base + offsets[row]
        for field in range(fields):
            cells, valid = longs_at(directory[2 * field]), directory[2 * field + 1]
            if valid and not bytes_at(valid)[row]:
                bytes_at(at)[0] = _NULL
                at += 1
                continue
            kind, is_descending = kinds[field] & ~_DESCENDING, kinds[field] >= _DESCENDING
            bytes_at(at)[0] = _ESCAPE
            start = at = at + is_descending
            if kind >= _TEXT:
                bytes_at(at)[0] = _ESCAPE
                at = _put_text(
                    at + (kind == _BINARY),
                    cells[2 * row],
                    cells[2 * row + 1],
                    is_open != 0 and field == fields - 1,
                )
            elif kind == _SIGN:
                at = _put_integer(at, cells[row] >> 63)
            elif kind == _LONG:
                at = _put_integer(_put_integer(at, cells[2 * row + 1]), cells[2 * row] ^ SIGN_BIT)
            else:
                at = _put_integer(
                    at, _flip_negative(float_as_key(cells[row])) if kind == _FLOAT else cells[row]
                )
            for address in range(start, at if is_descending else start):
                bytes_at(address)[0] = 255 - bytes_at(address)[0]
        views[2 * row], views[2 * row + 1] = base + offsets[row], at - base - offsets[row]


def _unpack(views: Int64s, count: int, kind: int, is_raw: int, cells: Int64s, valid: Bytes) -> None:
    """Takes the first field off each view. Escapes are undone in place."""
    for row in range(first_thread(), count, thread_count()):
        at, end, first, second = views[2 * row], views[2 * row] + views[2 * row + 1], 0, 0
        valid[row] = at == end or bytes_at(at)[0] != _NULL
        if not valid[row]:
            at += 1
        elif kind >= _TEXT:
            at = first = at + (kind == _BINARY)
            while not is_raw and bytes_at(at)[0]:
                is_escape = bytes_at(at)[0] == _ESCAPE
                bytes_at(first)[second] = bytes_at(at)[is_escape + 0] - is_escape
                at, second = at + 1 + is_escape, second + 1
            at, second = (end, end - first) if is_raw else (at + 1, second)
        else:
            first, at = _take_integer(at)
            if kind == _LONG:
                low, at = _take_integer(at)
                first, second = low ^ SIGN_BIT, first
        if kind >= _LONG:
            cells[2 * row], cells[2 * row + 1] = first, second
        else:
            cells[row] = _flip_negative(first) if kind == _FLOAT else first
        views[2 * row], views[2 * row + 1] = at, end - at


def _split(keys: Int64s, count: int, kinds: Int64s, fields: int, front: Int64s, rest: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        start = at = keys[2 * row]
        for field in range(fields):
            if bytes_at(at)[0] == _NULL:
                at += 1
            elif kinds[field] >= _TEXT:
                while bytes_at(at)[0]:
                    at += 1
                at += 1
            else:
                for _ in range(1 + (kinds[field] == _LONG)):
                    at = _take_integer(at)[1]
        front[2 * row], front[2 * row + 1] = start, at - start
        rest[2 * row], rest[2 * row + 1] = at, start + keys[2 * row + 1] - at


KERNELS = (_bound_sizes, _pack, _unpack, _split)
