"""Parses records into rows of numbers on the device, one thread per record."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.arrays import take
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.formats.records import Records
from hadoop_gpu.formats.tables import not_data
from hadoop_gpu.formats.tables.binary import LONG
from hadoop_gpu.formats.tables.columns import Choice
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.grammar import (
    NO_BYTE,
    QUOTE,
    SPACE,
    ends_cell,
    is_blank,
    skip_cell,
    skip_padding,
)
from hadoop_gpu.formats.tables.spellings import undress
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
from hadoop_gpu.kernels.numbers import parse_float

# A record in the last state cannot be skipped.
GOOD, BLANK, BAD, LATE_NUMBER = range(4)
# A launch's notes: the records that are left out, and whether one may have a whole number that float64 cannot hold.
LEFT_OUT, HAS_LONG_INTEGERS = range(2)
_PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE = b"+,-.09"
_PRIME = 2**31 - 1


class ParsedRows(NamedTuple):
    rows: Array
    # Each record's state, unless all are good.
    states: np.ndarray | None
    # Whether allowing or forbidding rounding would have changed anything.
    has_long_integers: bool = False


def respelled(records: Records, dialect: Dialect) -> Records:
    """Returns the records, or a copy of them that has only plain numbers in plain cells."""
    if not (dialect.dressed or dialect.has_arrays):
        return records
    device, marks = records.text.device, np.zeros((dialect.choice.cells, 3), np.int64)
    device.copy(text := device.empty(len(records.text), np.uint8), records.text)
    for column, spelling in dialect.dressed:
        marks[column] = spelling.words(dialect.encoding)
    form = 0 if dialect.has_arrays else len(marks), ord(dialect.delimiter), dialect.quote, dialect.escape
    copy = Records(text, records.starts, records.ends)
    device.launch(_respell, len(copy), *copy.arrays, len(copy), device.from_host(marks), *form)
    return copy


def parse_rows(
    records: Records, dialect: Dialect, rounds: bool = True, written: Records | None = None
) -> ParsedRows:
    """Unless it `rounds`, a whole number that float64 cannot hold makes its row a bad one.

    If the records have been respelled, `written` has them as they were. With no decimal mark, a fraction is bad.
    """
    device, count, width = records.text.device, len(records), len(dialect.choice.columns)
    rows, states = device.empty((count, width), np.float64), device.empty(count, np.uint8)
    notes, targets = device.zeros(2, np.int64), _targets(device, dialect.choice, dialect.searches)
    layout = (targets, dialect.choice.cells, ord(dialect.delimiter))
    point = ord(dialect.decimal) if dialect.decimal else NO_BYTE
    # In a comma-separated file, a decimal comma is recognised only inside quotes.
    points = NO_BYTE if dialect.decimal == dialect.delimiter else point, point
    words = _words(device, dialect.encoding) if dialect.searches else targets
    signs = (*points, dialect.quote, dialect.escape, words)
    device.launch(_parse, count, *records.arrays, count, *layout, *signs, rows, width, states, notes)
    not_data.mark(written or records, dialect, states, BAD, notes)
    found = notes.to_host()
    if dialect.choice.unseen or (found[HAS_LONG_INTEGERS] and not rounds):
        unseen = device.from_host(np.isin(range(dialect.choice.cells), dialect.choice.unseen).view(np.uint8))
        rules = (dialect.quote, dialect.escape, unseen, int(rounds))
        device.launch(_review, count, *records.arrays, count, *layout, *rules, rows, width, states, notes)
        found = notes.to_host()
    return keep_good(rows, states, found)


def keep_good(rows: Array, states: Array, notes: np.ndarray) -> ParsedRows:
    if not notes[LEFT_OUT]:
        return ParsedRows(rows, None, bool(notes[HAS_LONG_INTEGERS]))
    found = states.to_host()
    good = take(rows, rows.device.from_host(np.flatnonzero(found == GOOD).astype(np.int32)))
    return ParsedRows(good, found, bool(notes[HAS_LONG_INTEGERS]))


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


def _is_null(text: Any, at: int, end: int, cells: int) -> bool:
    """In a table of one column, pandas writes a null as a pair of quotes, to tell it from a blank line."""
    return cells == 1 and end - at == 2 and text[at] == QUOTE and text[at + 1] == QUOTE


def _is_plain_number(text: Any, at: int, stop: int) -> bool:
    digits = marks = 0
    while at < stop:
        byte = text[at]
        if _ZERO <= byte <= _NINE:
            digits += 1
        elif text[at] == _POINT or text[at] == _COMMA:
            marks += 1
        elif byte > QUOTE and (digits > 0 or (byte != _MINUS and byte != _PLUS)):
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
    escape: int,
    words: Any,
    rows: Any,
    first: int,
    notes: Any,
) -> bool:
    for cell in range(cells):
        if at > end:
            return False
        quoted = False
        if at < end and text[at] <= QUOTE:
            at = skip_padding(text, at, end, delimiter)
            quoted = at < end and text[at] == quote
        target, start = targets[cell] + 0, at
        if target < 0:
            if at == end and delimiter == SPACE:
                return False
            at = skip_cell(text, at, end, delimiter, quote, escape)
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
                if at == end or text[at] != QUOTE:
                    return False
                at += 1
            if at < end and not ends_cell(text[at], delimiter):
                at = skip_padding(text, at, end, delimiter)
                if at < end and (text[at] != delimiter or delimiter == SPACE):
                    return False
        at += 1
    return at >= end or is_blank(text, at, end, delimiter, QUOTE)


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
    escape: int,
    words: Int32s,
    rows: Float64s,
    width: int,
    states: Bytes,
    notes: Int64s,
) -> None:
    for record in range(first_thread(), count, thread_count()):
        start, end, first = starts[record] + 0, ends[record] + 0, record * width
        if width > 0 and _parse_row(
            text,
            start,
            end,
            targets,
            cells,
            delimiter,
            point,
            quoted_point,
            quote,
            escape,
            words,
            rows,
            first,
            notes,
        ):
            states[record] = GOOD
        else:
            is_empty = is_blank(text, start, end, delimiter, QUOTE) and not _is_null(text, start, end, cells)
            states[record] = BLANK if is_empty else BAD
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
    escape: int,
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
            at = skip_cell(text, start, end, delimiter, quote, escape)
            if unseen[cell] != 0 and _is_plain_number(text, start, at):
                states[record] = LATE_NUMBER
                accumulate(notes, LEFT_OUT, 1)
            elif rounds == 0 and targets[cell] >= 0:
                value = rows[record * width + targets[cell]]
                if abs(value) >= LONG and _is_rounded(text, start, at, value):
                    states[record] = BAD
                    accumulate(notes, LEFT_OUT, 1)
            at, cell = at + 1, cell + 1


def _respell(
    text: Bytes,
    starts: Int32s,
    ends: Int32s,
    count: int,
    marks: Int64s,
    cells: int,
    delimiter: int,
    quote: int,
    escape: int,
) -> None:
    """Makes plain numbers of the cells that have marks, with spaces behind them. Hive's items become cells."""
    for record in range(first_thread(), count, thread_count()):
        at, end, cell = starts[record] + 0, ends[record] + 0, 0
        for place in range(at, end if cells == 0 else at):
            text[place] = delimiter if text[place] == delimiter + 1 else text[place]
        while cell < cells and 0 <= at < end:
            start = skip_padding(text, at, end, delimiter)
            at = stop = skip_cell(text, start, end, delimiter, quote, escape)
            if marks[3 * cell] and at > start:
                while stop > start and (text[stop - 1] == SPACE or text[stop - 1] == quote):
                    stop -= 1
                signs = marks[3 * cell], marks[3 * cell + 1], marks[3 * cell + 2]
                for place in range(
                    undress(text, min(start + (text[start] == quote), stop), stop, signs), stop
                ):
                    text[place] = SPACE
            at, cell = at + (at >= 0), cell + 1


KERNELS = (_parse, _review, _respell, not_data.mark_copies, *arrays.kernels())
