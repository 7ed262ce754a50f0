"""Pairs to `key TAB value` lines and back, on the device."""

import functools
import math
from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.numbers import parse_float
from hadoop_gpu.formats.records import Records
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    atomic_unsigned_max,
    bytes_at,
    first_thread,
    float_to_bits,
    thread_count,
)
from hadoop_gpu.wsp.helpers import parse_int
from hadoop_gpu.wsp.job import Job
from hadoop_gpu.wsp.pairs import long_sums, runs, strings
from hadoop_gpu.wsp.pairs.spelling import spell_integer
from hadoop_gpu.wsp.pairs.strings import Pairs, Strings
from hadoop_gpu.wsp.text import number_name, parse_numbers, spell_numbers

_TAB, _LF, _CR, _COMMA, _POINT = b"\t\n\r,."


def kernels(job: Job) -> list[Kernel]:
    return [_find_separators, _spell_rows, _split_lines, _parse_kernel(job._number or int)]


def to_lines(job: Job, pairs: Pairs, for_shuffle: bool) -> np.ndarray:
    """A job without values writes its keys alone, and then only the shuffle minds a TAB in one."""
    values = pairs.values
    _refuse_separators(pairs.keys, "key", not job._allows_tabs or for_shuffle, for_shuffle)
    if isinstance(values, Strings):
        _refuse_separators(values, "value", False, for_shuffle)
    elif job._number is float:
        values = strings.from_host(pairs.device, list(spell_numbers(values.to_host().view(np.float64))))
    elif job._number is int:
        values = spell_rows(values)
    parts = [(pairs.keys, _TAB), (values, _LF)] if isinstance(values, Strings) else [(pairs.keys, _LF)]
    return strings.pack(*parts)[0].to_host()


def spell_rows(rows: Array) -> Strings:
    """Integers in decimal, joined by commas."""
    device, (count, width) = rows.device, rows.shape
    sizes = device.empty(count, np.int64)
    device.launch(_spell_rows, count, rows, count, width, sizes, 0, 0)
    offsets = arrays.offsets_of(sizes)
    data = device.empty(offsets.item(count), np.uint8)
    device.launch(_spell_rows, count, rows, count, width, offsets, data, len(data))
    return strings.unpack(data, offsets)


def from_lines(job: Job, records: Records) -> Pairs:
    device, count = records.text.device, len(records)
    keys, texts = (
        Strings(device.empty(count, np.int64), device.empty(count, np.int64), records.text) for _ in "kv"
    )
    device.launch(_split_lines, count, *records, count, records.text.address, *keys[:2], *texts[:2])
    if job._value is bytes:
        return Pairs(keys, texts)
    width = texts.item(0).count(b",") + 1 if job._is_vector else int(job._value is not None)
    values, bad = device.empty((count, width), np.int64), device.zeros(1, np.int64)
    device.launch(_parse_kernel(job._number or int), count, *texts[:2], count, width, values, bad)
    if not bad.item(0):
        return Pairs(keys, values)
    # The device reads only finite numbers of 64 bits.
    items = runs.packed(texts).items()
    if (rows := _parse_on_host(job, width, items)) is not None:
        return Pairs(keys, long_sums.as_values(device, rows))
    place = next(at for at, item in enumerate(items) if _parse_on_host(job, width, [item]) is None)
    wanted = f"{width} {number_name(job._combine, job._number)}" if job._number else "nothing"
    line = keys.item(place) + b"\t" + items[place]
    raise Error(
        f"the reducer needs a key, a TAB and {wanted}, but got {line[:200].decode(errors='replace')!r}"
    )


def _parse_on_host(job: Job, width: int, items: list[bytes]) -> np.ndarray | None:
    if not job._number:
        return None if any(items) else np.zeros((len(items), 0), np.int64)
    try:
        return parse_numbers(job._combine, job._number, width, items)
    except (ValueError, OverflowError):
        return None


def separator_error(role: str, text: bytes, for_shuffle: bool) -> Error:
    remedy = (
        "use the block shuffle, as --on streaming and --on pipes do"
        if for_shuffle
        else "replace it in the job"
    )
    return Error(
        f"the {role} {text[:200]!r} holds a TAB or a line break, at which a line would be cut; {remedy}"
    )


def _refuse_separators(texts: Strings, role: str, tabs: bool, for_shuffle: bool) -> None:
    device, count = texts.lengths.device, len(texts)
    found = device.zeros(1, np.int64)
    device.launch(_find_separators, count, *texts[:2], count, _TAB if tabs else _LF, found)
    if place := found.item(0):
        raise separator_error(role, texts.item(count - place), for_shuffle)


def _find_separators(addresses: Int64s, lengths: Int64s, count: int, third: int, found: Int64s) -> None:
    for index in range(first_thread(), count, thread_count()):
        text, is_bad = bytes_at(addresses[index]), False
        for at in range(lengths[index]):
            is_bad |= (text[at] == _LF) | (text[at] == _CR) | (text[at] == third)
        if is_bad:
            atomic_unsigned_max(found, 0, count - index)


def _spell_rows(rows: Int64s, count: int, width: int, places: Int64s, data: Bytes, limit: int) -> None:
    """With no limit, `places` gets each row's size. With one, it gives each row's offset."""
    for row in range(first_thread(), count, thread_count()):
        at = places[row] if limit else 0
        for column in range(width):
            if column and limit:
                data[at] = _COMMA
            at = spell_integer(rows[row * width + column], data, at + (column > 0), limit)
        if not limit:
            places[row] = at


def _split_lines(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    base: int,
    keys: Int64s,
    key_lengths: Int64s,
    values: Int64s,
    value_lengths: Int64s,
) -> None:
    for line in range(first_thread(), count, thread_count()):
        tab, end = starts[line] + 0, ends[line] + 0
        while tab < end and text[tab] != _TAB:
            tab += 1
        keys[line], key_lengths[line] = base + starts[line], tab - starts[line]
        values[line], value_lengths[line] = base + tab + 1, max(end - tab - 1, 0)


def _parse_float_bits(text: Any, at: int, end: int) -> tuple[int, int]:
    value, at = parse_float(text, at, end, _POINT)
    return float_to_bits(value), -1 if abs(value) == math.inf else at


@functools.cache
def _parse_kernel(number: type) -> Kernel:
    parse = _parse_float_bits if number is float else parse_int

    def parse_values(
        addresses: Int64s, lengths: Int64s, count: int, width: int, values: Int64s, bad: Int64s
    ) -> None:
        for row in range(first_thread(), count, thread_count()):
            text, at, end = bytes_at(addresses[row]), 0, lengths[row]
            for column in range(width):
                if column:
                    at = at + 1 if 0 <= at < end and text[at] == _COMMA else -1
                if at >= 0:
                    values[row * width + column], at = parse(text, at, end)
            if at != end:
                bad[0] = 1

    return parse_values
