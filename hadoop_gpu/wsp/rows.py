"""Parses records into rows of numbers on the device, one thread per record."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.devices.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    accumulate,
    first_thread,
    thread_count,
)
from hadoop_gpu.wsp.numbers import parse_float
from hadoop_gpu.wsp.records import Records
from hadoop_gpu.wsp.tables.columns import Choice
from hadoop_gpu.wsp.tables.dialect import Dialect

GOOD, BLANK, BAD, OPEN_QUOTE = range(4)
_TAB, _SPACE, _QUOTE, _MINUS, _NINE = b'\t "-9'
_NO_BYTE = 256


class Parsed(NamedTuple):
    rows: Array
    # Each record's state, unless all are good.
    states: np.ndarray | None


def parse_rows(records: Records, dialect: Dialect) -> Parsed:
    device, count, width = records.text.device, len(records), len(dialect.choice.columns)
    rows, states = device.empty((count, width), np.float64), device.empty(count, np.uint8)
    left_out = device.zeros(1, np.int64)
    layout = (_targets(device, dialect.choice), dialect.choice.cells, ord(dialect.delimiter))
    # Where commas part the cells, only one in quotes can mark decimals.
    points = (
        _NO_BYTE if dialect.decimal == dialect.delimiter else ord(dialect.decimal),
        ord(dialect.decimal),
    )
    device.launch(
        _parse, count, *records, count, *layout, *points, quote_of(dialect), rows, width, states, left_out
    )
    if not left_out.item(0):
        return Parsed(rows, None)
    if dialect.quotes == "auto":
        device.launch(_mark_open_quotes, count, *records, count, *layout, states)
    return keep_good(rows, states, left_out)


def keep_good(rows: Array, states: Array, left_out: Array) -> Parsed:
    if not left_out.item(0):
        return Parsed(rows, None)
    found = states.to_host()
    return Parsed(gather(rows, rows.device.from_host(np.flatnonzero(found == GOOD).astype(np.int32))), found)


def gather(rows: Array, chosen: Array) -> Array:
    some, lanes = (
        rows.device.empty((len(chosen), rows.shape[1]), np.float64),
        8 if rows.device.kind == "gpu" else 1,
    )
    rows.device.launch(_gather, len(chosen) * lanes, rows, chosen, *some.shape, lanes, some)
    return some


def quote_of(dialect: Dialect) -> int:
    return _NO_BYTE if dialect.quotes == "text" else _QUOTE


@functools.lru_cache(maxsize=8)
def _targets(device: Device, choice: Choice) -> Array:
    targets = np.full(choice.cells + 1, -1, np.int32)
    targets[list(choice.columns)] = range(len(choice.columns))
    return device.from_host(targets)


def skip_padding(text: Any, at: int, end: int, delimiter: int) -> int:
    while at < end and (text[at] == _SPACE or (text[at] == _TAB and delimiter != _TAB)):
        at += 1
    return at


def _ends_cell(byte: int, delimiter: int) -> bool:
    return byte == delimiter or (byte == _TAB and delimiter == _SPACE)


def skip_cell(text: Any, at: int, end: int, delimiter: int, quote: int) -> int:
    """The place after a cell that is not wanted, or -1 if its quote is never closed."""
    if at < end and text[at] == quote:
        while at < end and text[at] == _QUOTE:
            at += 1
            while at < end and text[at] != _QUOTE:
                at += 1
            if at == end:
                return -1
            at += 1
    while at < end and not _ends_cell(text[at], delimiter):
        at += 1
    return at


def _is_blank(text: Any, at: int, end: int, delimiter: int) -> bool:
    while at < end and (
        text[at] == delimiter or text[at] == _SPACE or text[at] == _TAB or text[at] == _QUOTE
    ):
        at += 1
    return at == end


def _parse_row(
    text: Any,
    at: int,
    end: int,
    targets: Any,
    cells: int,
    delimiter: int,
    point: int,
    quoted_point: int,
    quote: int,
    rows: Any,
    first: int,
) -> bool:
    for cell in range(cells):
        if at > end:
            return False
        quoted = False
        if at < end and text[at] <= _QUOTE:
            at = skip_padding(text, at, end, delimiter)
            quoted = at < end and text[at] == quote
        target = targets[cell]
        if target < 0:
            if at == end and delimiter == _SPACE:
                return False
            at = skip_cell(text, at, end, delimiter, quote)
            if at < 0:
                return False
        else:
            if quoted:
                at = skip_padding(text, at + 1, end, delimiter)
            value, at = parse_float(text, at, end, quoted_point if quoted else point)
            if at < 0 or abs(value) == math.inf:
                return False
            rows[first + target] = value
            if quoted:
                at = skip_padding(text, at, end, delimiter)
                if at == end or text[at] != _QUOTE:
                    return False
                at += 1
            if at < end and not _ends_cell(text[at], delimiter):
                at = skip_padding(text, at, end, delimiter)
                if at < end and (text[at] != delimiter or delimiter == _SPACE):
                    return False
        at += 1
    return at >= end or _is_blank(text, at, end, delimiter)


def _parse(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    targets: Int32s,
    cells: int,
    delimiter: int,
    point: int,
    quoted_point: int,
    quote: int,
    rows: Float64s,
    width: int,
    states: Bytes,
    left_out: Int64s,
) -> None:
    for record in range(first_thread(), count, thread_count()):
        start, end = starts[record] + 0, ends[record] + 0
        if width > 0 and _parse_row(
            text, start, end, targets, cells, delimiter, point, quoted_point, quote, rows, record * width
        ):
            states[record] = GOOD
        else:
            states[record] = BLANK if _is_blank(text, start, end, delimiter) else BAD
            accumulate(left_out, 0, 1)


def _leaves_quote_open(text: Any, at: int, end: int, targets: Any, cells: int, delimiter: int) -> bool:
    """A stray quote before a chosen column's number is only damage: that cell cannot be text that goes on."""
    cell = 0
    while at < end:
        start = skip_padding(text, at, end, delimiter)
        at = skip_cell(text, start, end, delimiter, _QUOTE) + 1
        if at == 0:
            at = start + 1
            while at < end and (_MINUS <= text[at] <= _NINE):
                at += 1
            is_number = start + 1 < at < end and _ends_cell(text[at], delimiter)
            return not (is_number and targets[min(cell, cells)] >= 0)
        cell += 1
    return False


def _mark_open_quotes(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    targets: Int32s,
    cells: int,
    delimiter: int,
    states: Bytes,
) -> None:
    for record in range(first_thread(), count, thread_count()):
        start, end = starts[record] + 0, ends[record] + 0
        if states[record] != GOOD and _leaves_quote_open(text, start, end, targets, cells, delimiter):
            states[record] = OPEN_QUOTE


def _gather(rows: Float64s, chosen: Int32s, count: int, width: int, lanes: int, some: Float64s) -> None:
    for item in range(first_thread(), count * lanes, thread_count()):
        row, column = item // lanes, item % lanes
        while column < width:
            some[row * width + column] = rows[chosen[row] * width + column]
            column += lanes


KERNELS = (_parse, _mark_open_quotes, _gather)
