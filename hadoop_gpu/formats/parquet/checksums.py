"""Verifies the pages' CRC-32. Threads take segments, whose checksums are then joined."""

import functools
import zlib
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.parquet.layout import (
    AT,
    CRC,
    DECLINED,
    END,
    PAGE_FIELDS,
    bits_at,
    owner_of,
    starts_of,
)
from hadoop_gpu.kernels.language import Int32s, Int64s, first_thread, thread_count

_SEGMENT, _ONES = 1024, 0xFFFFFFFF


def verify(stored: Array, pages: np.ndarray, on_device: Array, notes: Array) -> None:
    device, has_checksum = stored.device, pages[:, CRC] >= 0
    if not has_checksum.any():
        return
    starts = starts_of((pages[:, END] - pages[:, AT] + _SEGMENT - 1) // _SEGMENT * has_checksum)
    given = stored, on_device, len(pages), device.from_host(starts), device.from_host(_tables())
    parts = device.empty(int(starts[-1]), np.int64)
    device.launch(check, len(parts), *given, parts, False, notes)
    device.launch(check, len(pages), *given, parts, True, notes)


@functools.cache
def _tables() -> np.ndarray:
    """What each byte adds to the register so many bytes later: for the bytes of a word, and past a segment."""
    later = [*range(7, -1, -1), *range(_SEGMENT - 1, _SEGMENT - 5, -1)]
    cells = [
        zlib.crc32(bytes([byte]) + bytes(zeros), _ONES) ^ _ONES for zeros in later for byte in range(256)
    ]
    return np.array(cells, np.uint32).view(np.int32)


def _looked_up(tables: Any, first: int, count: int, word: int) -> int:
    register = 0
    for index in range(count):
        register ^= tables[(first + index << 8) + (word >> 8 * index & 255)] + 0
    return register & _ONES


def check(
    stored: Int64s,
    pages: Int64s,
    count: int,
    starts: Int64s,
    tables: Int32s,
    parts: Int64s,
    joins: int,
    notes: Int64s,
) -> None:
    """Segments count back from a page's end, so that only the first is short."""
    for item in range(first_thread(), count if joins else starts[count], thread_count()):
        if joins:
            register = _ONES if starts[item] == starts[item + 1] else 0
            for segment in range(starts[item], starts[item + 1]):
                register = _looked_up(tables, 8, 4, register) ^ parts[segment]
            if 0 <= pages[item * PAGE_FIELDS + CRC] != register ^ _ONES:
                notes[DECLINED] = 1
            continue
        number = owner_of(starts, count, item)
        stop = pages[number * PAGE_FIELDS + END] - (starts[number + 1] - 1 - item) * _SEGMENT
        at, register = (
            max(stop - _SEGMENT, pages[number * PAGE_FIELDS + AT]),
            _ONES * (item == starts[number]),
        )
        while stop - at & 7:
            register = _looked_up(tables, 7, 1, register ^ bits_at(stored, 8 * at)) ^ register >> 8
            at += 1
        while at < stop:
            register = _looked_up(tables, 0, 8, register ^ bits_at(stored, 8 * at))
            at += 8
        parts[item] = register
