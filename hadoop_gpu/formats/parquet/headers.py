"""Walks the page headers of column chunks, which are in Thrift's compact protocol."""

from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.parquet.layout import (
    AT,
    BODY,
    BOOLEAN_RUNS,
    CHUNK_AT,
    CHUNK_CODEC,
    CHUNK_COLUMN,
    CHUNK_FIELDS,
    CHUNK_FIRST,
    CHUNK_ROWS,
    CHUNK_SIZE,
    COLUMN,
    COUNT,
    CRC,
    DICTIONARY_PAGE,
    END,
    FIRST,
    FULL,
    INDEXED_PAGE,
    KIND,
    LANE_BITS,
    LEVEL_BYTES,
    PAGE_FIELDS,
    PLAIN_PAGE,
    RAW,
    SNAPPY,
    STOP,
    TAGS,
    UNCOMPRESSED,
    Declined,
    first_walk,
    starts_of,
    varint,
    warp_count,
)
from hadoop_gpu.formats.parquet.snappy import element_at
from hadoop_gpu.kernels.language import Bytes, Int64s, stack_longs

# Thrift's types.
_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12
# What is kept of a header: the id of its inner struct, its own fields 1 to 4, and the inner struct's fields 1 to 7.
_INNER_ID, _TYPE, _FULL, _SIZE, _CRC, _COUNT = range(6)
_INNER, _KEPT = 4, 12
_V1_ENCODING, _V1_DEFINITIONS, _V1_REPETITIONS = 6, 7, 8
_V2_NULLS, _V2_ROWS, _V2_ENCODING, _V2_DEFINITION_BYTES, _V2_REPETITION_BYTES, _V2_IS_RAW = range(6, 12)
_MISSING = -(1 << 40)
# Parquet's types of page, the ids of their inner structs, and its encodings.
_V1, _DICTIONARY, _V2 = 0, 2, 3
_V1_ID, _DICTIONARY_ID, _V2_ID = 5, 7, 8
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
# Where version 1's levels have another encoding, which only a column with no levels may have.
ODD_LEVELS = -2


def find_pages(stored: Array, chunks: np.ndarray) -> np.ndarray:
    """Returns the chunks' pages in order."""
    device, count = stored.device, len(chunks)
    given = walk, count << LANE_BITS, stored, device.from_host(chunks), count
    device.launch(*given, places := device.empty(count, np.int64), False, places)
    if (counts := places.to_host()).min() < 0:
        raise Declined
    starts = starts_of(counts)
    device.launch(
        *given,
        device.from_host(starts),
        True,
        pages := device.zeros((int(starts[-1]), PAGE_FIELDS), np.int64),
    )
    return pages.to_host()


def _read_header(stored: Any, at: int, end: int, fields: Any) -> int:
    """Returns the place after it, which is past `end` if it is damaged."""
    for index in range(_KEPT):
        fields[index] = _MISSING
    depth, outer, inner = 0, 0, 0
    while at < end:
        kind, step = stored[at] + 0 & 15, stored[at] + 0 >> 4
        at += 1
        if not step:
            depth -= 1
            if kind or depth < 0:
                return end + 1 if kind else at
            continue
        outer, inner = outer + step * (depth == 0), inner + step * (depth == 1)
        if max(outer, inner) > 99:
            break
        if kind == _STRUCT:
            if depth == 2 or (depth == 0 and fields[_INNER_ID] != _MISSING):
                break
            fields[_INNER_ID], depth = outer, depth + 1
        elif _I32 <= kind <= _I64 or kind == _BINARY:
            number, at = varint(stored, at, end)
            at += min(number, end) if kind == _BINARY else 0
            if kind == _I32 and number >> 32:
                break
            if kind == _I32 and ((depth == 0 and outer <= _INNER) or (depth == 1 and inner < 7)):
                fields[_INNER + inner if depth else outer] = number >> 1 ^ -(number & 1)
        elif kind == _FALSE and depth == 1 and inner == 7:
            fields[_V2_IS_RAW] = 1
        elif not _TRUE <= kind <= _FALSE:
            break
    return end + 1


def _kind_of(fields: Any) -> int:
    """Returns -1 for a page that lacks a field, or whose type or encoding is not known."""
    if min(fields[_FULL], fields[_SIZE], fields[_COUNT]) < 0:
        return -1
    encoding = -1
    if fields[_TYPE] == _DICTIONARY and fields[_INNER_ID] == _DICTIONARY_ID:
        is_plain = fields[_V1_ENCODING] & ~_PLAIN_DICTIONARY == _PLAIN
        return DICTIONARY_PAGE if is_plain and fields[_COUNT] <= fields[_FULL] else -1
    if fields[_TYPE] == _V1 and fields[_INNER_ID] == _V1_ID:
        if min(fields[_V1_DEFINITIONS], fields[_V1_REPETITIONS]) >= 0:
            encoding = fields[_V1_ENCODING]
    elif (
        fields[_TYPE] == _V2
        and fields[_INNER_ID] == _V2_ID
        and 0 <= fields[_V2_NULLS] <= fields[_COUNT] == fields[_V2_ROWS]
        and 0 <= fields[_V2_DEFINITION_BYTES] <= min(fields[_FULL], fields[_SIZE])
        and fields[_V2_REPETITION_BYTES] == 0
    ):
        encoding = fields[_V2_ENCODING]
    if encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
        return INDEXED_PAGE
    return PLAIN_PAGE if encoding == _PLAIN else BOOLEAN_RUNS if encoding == _RLE else -1


def _describe_body(stored: Any, at: int, fields: Any, codec: int, page: Any) -> bool:
    """Returns whether its sizes can be right."""
    end, full, is_v2 = at + fields[_SIZE], fields[_FULL], fields[_TYPE] == _V2
    levels = fields[_V2_DEFINITION_BYTES] if is_v2 else -1 if fields[_V1_DEFINITIONS] == _RLE else ODD_LEVELS
    page[AT], page[END], page[FULL], page[LEVEL_BYTES] = at, end, full, levels
    page[CRC] = -1 if fields[_CRC] == _MISSING else fields[_CRC] & 0xFFFFFFFF
    if codec == UNCOMPRESSED or (is_v2 and (fields[_V2_IS_RAW] == 1 or levels == full == end - at)):
        page[RAW], page[TAGS], page[BODY] = full, end, at
        return bool(full == end - at)
    raw = max(levels, 0)
    page[RAW], page[TAGS], page[BODY] = raw, at + raw, -1
    if codec != SNAPPY:
        return True
    size, tags = varint(stored, at + raw, min(end, at + raw + 5))
    if tags > min(end, at + raw + 5) or size != full - raw or size > 22 * (end - tags):
        return False
    page[TAGS] = tags
    # Bit-packed indices seldom compress, and can then be read where they are.
    length, offset, following = element_at(stored, tags)
    if raw == 0 and offset < 0 and length == full and following == end:
        page[BODY] = end - full
    return True


def walk(stored: Bytes, chunks: Int64s, count: int, places: Int64s, fills: int, pages: Int64s) -> None:
    """Unless it `fills`, it only puts each chunk's number of pages into `places`, or -1."""
    fields, page = stack_longs(_KEPT), stack_longs(PAGE_FIELDS)
    for number in range(first_walk(count), count, warp_count()):
        chunk = number * CHUNK_FIELDS
        at, row = chunks[chunk + CHUNK_AT], chunks[chunk + CHUNK_FIRST]
        end, stop = at + chunks[chunk + CHUNK_SIZE], row + chunks[chunk + CHUNK_ROWS]
        found, has_dictionary = 0, False
        while row < stop:
            at = _read_header(stored, at, end, fields)
            kind = _kind_of(fields)
            if kind < 0 or at + fields[_SIZE] > end:
                break
            if (kind == DICTIONARY_PAGE and found) or (kind == INDEXED_PAGE and not has_dictionary):
                break
            if not _describe_body(stored, at, fields, chunks[chunk + CHUNK_CODEC], page):
                break
            has_dictionary |= kind == DICTIONARY_PAGE
            page[KIND], page[COUNT], page[COLUMN], page[FIRST] = (
                kind,
                fields[_COUNT],
                chunks[chunk + CHUNK_COLUMN],
                row,
            )
            row += 0 if kind == DICTIONARY_PAGE else fields[_COUNT]
            page[STOP] = stop if kind == DICTIONARY_PAGE else row
            for field in range(COLUMN + 1 if fills else 0):
                pages[(places[number] + found) * PAGE_FIELDS + field] = page[field]
            at, found = page[END], found + 1
        if not fills:
            places[number] = found if row == stop else -1
