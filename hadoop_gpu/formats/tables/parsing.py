"""Parses records into rows of numbers on the device, one thread per record."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.arrays import take
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.formats.numbers import parse_float
from hadoop_gpu.formats.records import Records
from hadoop_gpu.formats.tables.binary import LONG
from hadoop_gpu.formats.tables.cells import encoded
from hadoop_gpu.formats.tables.columns import Choice
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.summaries import automaton, is_label, may_be_label
from hadoop_gpu.kernels.language import (
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    accumulate,
    first_thread,
    float_to_bits,
    thread_count,
    trailing_zeros,
    wrapping_add,
    wrapping_multiply,
)

# A record in one of the last two states cannot be skipped.
GOOD, BLANK, BAD, OPEN_QUOTE, LATE_NUMBER = range(5)
# A launch's notes: the records that are left out, and whether one may have a whole number that float64 cannot hold.
LEFT_OUT, HAS_LONG_INTEGERS = range(2)
_TAB, _SPACE, _QUOTE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE = b'\t "+,-.09'
_NO_BYTE = 256
_PRIME = 2**31 - 1


class ParsedRows(NamedTuple):
    rows: Array
    # Each record's state, unless all are good.
    states: np.ndarray | None
    # Whether allowing or forbidding rounding would have changed anything.
    has_long_integers: bool = False


def parse_rows(records: Records, dialect: Dialect, rounds: bool = True) -> ParsedRows:
    """Unless it `rounds`, a whole number that float64 cannot hold makes its row a bad one."""
    device, count, width = records.text.device, len(records), len(dialect.choice.columns)
    rows, states = device.empty((count, width), np.float64), device.empty(count, np.uint8)
    notes, targets = device.zeros(2, np.int64), _targets(device, dialect.choice, dialect.searches)
    layout = (targets, dialect.choice.cells, ord(dialect.delimiter))
    # In a comma-separated file, a decimal comma is recognised only inside quotes.
    points = (
        _NO_BYTE if dialect.decimal == dialect.delimiter else ord(dialect.decimal),
        ord(dialect.decimal),
    )
    words = _words(device, dialect.encoding) if dialect.searches else targets
    signs = (*points, quote_of(dialect), words)
    device.launch(_parse, count, *records, count, *layout, *signs, rows, width, states, notes)
    for known in dialect.not_data:
        line = device.from_host(np.frombuffer(encoded(known.text, dialect.encoding), np.uint8))
        device.launch(
            _mark_copies, count, *records, count, line, len(line), int(known.is_whole), states, notes
        )
    found = notes.to_host()
    if dialect.choice.unseen or (found[HAS_LONG_INTEGERS] and not rounds):
        unseen = device.from_host(np.isin(range(dialect.choice.cells), dialect.choice.unseen).view(np.uint8))
        rules = (quote_of(dialect), unseen, int(rounds))
        device.launch(_review, count, *records, count, *layout, *rules, rows, width, states, notes)
        found = notes.to_host()
    if found[LEFT_OUT] and dialect.quotes == "auto":
        device.launch(_mark_open_quotes, count, *records, count, *layout, states)
    return keep_good(rows, states, found)


def keep_good(rows: Array, states: Array, notes: np.ndarray) -> ParsedRows:
    if not notes[LEFT_OUT]:
        return ParsedRows(rows, None, bool(notes[HAS_LONG_INTEGERS]))
    found = states.to_host()
    good = take(rows, rows.device.from_host(np.flatnonzero(found == GOOD).astype(np.int32)))
    return ParsedRows(good, found, bool(notes[HAS_LONG_INTEGERS]))


def quote_of(dialect: Dialect) -> int:
    return _NO_BYTE if dialect.quotes == "text" else _QUOTE


@functools.lru_cache(maxsize=8)
def _targets(device: Device, choice: Choice, searches: tuple[tuple[int, int], ...]) -> Array:
    """For each cell, its place in the row, or else -1 less the kinds of label that it is searched for."""
    targets = np.full(choice.cells + 1, -1, np.int32)
    targets[list(choice.columns)] = range(len(choice.columns))
    for column, wanted in searches:
        targets[column] -= wanted
    return device.from_host(targets)


@functools.lru_cache(maxsize=8)
def _words(device: Device, encoding: str) -> Array:
    return device.from_host(automaton(encoding))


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


def _is_null(text: Any, at: int, end: int, cells: int) -> bool:
    """In a table of one column, pandas writes a null as a pair of quotes, to tell it from a blank line."""
    return cells == 1 and end - at == 2 and text[at] == _QUOTE and text[at + 1] == _QUOTE


def _is_plain_number(text: Any, at: int, stop: int) -> bool:
    digits = marks = 0
    while at < stop:
        byte = text[at]
        if _ZERO <= byte <= _NINE:
            digits += 1
        elif text[at] == _POINT or text[at] == _COMMA:
            marks += 1
        elif byte > _QUOTE and (digits > 0 or (byte != _MINUS and byte != _PLUS)):
            return False
        at += 1
    return digits > 0 and marks < 2


def _is_rounded(text: Any, at: int, stop: int, value: float) -> bool:
    """Whether the text is a whole number with no exponent, and differs from `value`, the float nearest to it.

    They are equal if the number is a multiple of the distance between floats, which its low 64 bits tell.
    Past 35 digits they are too few, so the remainders by a prime are compared too.
    """
    low_bits, remainder, is_past_point = 0, 0, False
    while at < stop:
        digit = text[at] - _ZERO
        if digit > 9 or (is_past_point and digit > 0):
            return False
        if digit < 0:
            is_past_point |= text[at] == _POINT or text[at] == _COMMA
        elif not is_past_point:
            low_bits = wrapping_add(wrapping_multiply(low_bits, 10), digit)
            remainder = (remainder * 10 + digit) % _PRIME
        at += 1
    bits = float_to_bits(abs(value))
    mantissa, twos = bits & (2**52 - 1) | 2**52, (bits >> 52) - 1075
    return trailing_zeros(low_bits) < min(twos, 64) or remainder != (mantissa % _PRIME << twos % 31) % _PRIME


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
    words: Any,
    rows: Any,
    first: int,
    notes: Any,
) -> bool:
    for cell in range(cells):
        if at > end:
            return False
        quoted = False
        if at < end and text[at] <= _QUOTE:
            at = skip_padding(text, at, end, delimiter)
            quoted = at < end and text[at] == quote
        target, start = targets[cell] + 0, at
        if target < 0:
            if at == end and delimiter == _SPACE:
                return False
            at = skip_cell(text, at, end, delimiter, quote)
            if at < 0:
                return False
            is_suspect = target < -1 and at - start > 2 and may_be_label(text, start, at, words)
            if is_suspect and is_label(text, start, at, words, -1 - target):
                return False
        else:
            if quoted:
                start = skip_padding(text, at + 1, end, delimiter)
            value, at = parse_float(text, start, end, quoted_point if quoted else point)
            if at < 0:
                return False
            if abs(value) >= LONG:
                if abs(value) == math.inf:
                    return False
                notes[HAS_LONG_INTEGERS] = 1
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
    words: Int32s,
    rows: Float64s,
    width: int,
    states: Bytes,
    notes: Int64s,
) -> None:
    for record in range(first_thread(), count, thread_count()):
        start, end, first = starts[record] + 0, ends[record] + 0, record * width
        if width > 0 and _parse_row(
            text, start, end, targets, cells, delimiter, point, quoted_point, quote, words, rows, first, notes
        ):
            states[record] = GOOD
        else:
            is_blank = _is_blank(text, start, end, delimiter) and not _is_null(text, start, end, cells)
            states[record] = BLANK if is_blank else BAD
            accumulate(notes, LEFT_OUT, 1)


def _review(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    targets: Int32s,
    cells: int,
    delimiter: int,
    quote: int,
    unseen: Bytes,
    rounds: int,
    rows: Float64s,
    width: int,
    states: Bytes,
    notes: Int64s,
) -> None:
    """The checks on good rows that few tables need, and that would slow every table's parsing."""
    for record in range(first_thread(), count, thread_count()):
        at, end, cell = starts[record] + 0, ends[record] + 0, 0
        while cell < cells and states[record] == GOOD:
            start = skip_padding(text, at, end, delimiter)
            at = skip_cell(text, start, end, delimiter, quote)
            if unseen[cell] != 0 and _is_plain_number(text, start, at):
                states[record] = LATE_NUMBER
                accumulate(notes, LEFT_OUT, 1)
            elif rounds == 0 and targets[cell] >= 0:
                value = rows[record * width + targets[cell]]
                if abs(value) >= LONG and _is_rounded(text, start, at, value):
                    states[record] = BAD
                    accumulate(notes, LEFT_OUT, 1)
            at, cell = at + 1, cell + 1


def _mark_copies(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    line: Bytes,
    length: int,
    is_whole: int,
    states: Bytes,
    notes: Int64s,
) -> None:
    """A record that is this line, or starts with it, is bad. Joined files leave a byte-order mark in front."""
    for record in range(first_thread(), count, thread_count()):
        start, end, same = starts[record] + 0, ends[record] + 0, 0
        if end - start > 3 and text[start] == 0xEF and text[start + 1] == 0xBB and text[start + 2] == 0xBF:
            start += 3
        if end - start == length or (is_whole == 0 and end - start > length):
            while same < length and text[start + same] == line[same]:
                same += 1
            if same == length:
                states[record] = BAD
                accumulate(notes, LEFT_OUT, 1)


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


KERNELS = (_parse, _review, _mark_copies, _mark_open_quotes, *arrays.kernels())
