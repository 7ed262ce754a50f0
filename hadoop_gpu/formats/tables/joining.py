"""Joins the lines of a record whose quoted cells hold line breaks, on the device.

Each line is read twice, as if it began outside quotes and as if inside, which tells how it ends in either case. Those
pairs are composed over stretches of lines, and then from stretch to stretch.
"""

from typing import Any

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.bad_records import in_text
from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.formats.records import Records, find_records
from hadoop_gpu.formats.tables import quoting
from hadoop_gpu.formats.tables.dialect import Dialect
from hadoop_gpu.formats.tables.grammar import (
    QUOTE,
    SPACE,
    TAB,
    closing_quote,
    ends_cell,
    skip_cell,
    skip_padding,
    skip_quoted,
)
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    atomic_unsigned_max,
    bytes_equal_to,
    first_thread,
    shift_left,
    thread_count,
)
from hadoop_gpu.kernels.text import find_byte

_STRETCH, _BROKEN = 1024, 2
_MINUS, _NINE = b"-9"


def table_records(piece: Piece, text: Array, dialect: Dialect, numbers: tuple[int, ...] = ()) -> Records:
    """`numbers` lists the cells that cannot hold text, and so no line break."""
    lines, device = find_records(text, piece.source), text.device
    if not dialect.joins_lines or not len(lines):
        return lines
    count, found = len(lines), device.zeros(3, np.int64)
    device.launch(_find_quote, len(text) // 64 + 1, text, len(text), found)
    if not found.item(0):
        return lines
    is_number = device.from_host(np.isin(range(dialect.choice.cells + 1), numbers).view(np.uint8))
    given = (
        *lines.arrays,
        count,
        is_number,
        dialect.choice.cells,
        text.address,
        ord(dialect.delimiter),
        dialect.escape,
    )
    device.launch(_read_lines, count, *given, 0, endings := device.zeros(count, np.uint8), found)
    if not found.item(1):
        return lines
    device.launch(_read_lines, count, *given, 1, endings, found)
    stretches = -(-count // _STRETCH)
    device.launch(_compose, stretches, endings, count, composed := device.empty(stretches, np.uint8))
    states = [0]
    for ending in composed.to_host().tolist():
        states.append(ending >> states[-1] & 1)
    is_first = device.empty(count, np.int64)
    device.launch(
        _mark_firsts, stretches, endings, count, device.from_host(np.array(states)), is_first, found
    )
    before = arrays.offsets_of(is_first)
    starts, ends = (device.empty(before.item(count), np.int32) for _ in range(2))
    device.launch(_join, count, lines.starts, lines.ends, before, count, starts, ends)
    records = Records(text, starts, ends)
    broken = found.item(2)
    if broken or states[-1] or piece.source.keyed:  # Keyed lines have their keys between them.
        bad = in_text(
            piece,
            records,
            before.item(count - broken if broken or states[-1] else int(is_first.to_host().argmin())) - 1,
        )
        bad.reason, bad.can_be_skipped, bad.facts = (
            quoting.OPEN_QUOTE,
            False,
            {quoting.QUOTES: quoting.MULTI_LINE},
        )
        if dialect.may_have_escapes and b'\\"' in bad.text:
            bad.guess_backslash()
        raise bad
    return records


def _find_quote(words: Int64s, size: int, found: Int64s) -> None:
    for index in range(first_thread(), (size + 63) >> 6, thread_count()):
        left = size - index * 64
        if bytes_equal_to(words, index * 8, QUOTE) & (-1 if left >= 64 else ~shift_left(-1, left)):
            found[0] = 1
            return


def _ending(
    text: Any,
    base: int,
    at: int,
    end: int,
    is_number: Any,
    cells: int,
    delimiter: int,
    escape: int,
    is_inside: int,
) -> int:
    """Returns 1 if the line ends inside quotes, and `_BROKEN` if more text follows the quote that would close them."""
    cell = cells if is_inside else 0
    if is_inside:
        at = closing_quote(text, at, end, escape)
        if at < 0:
            return 1
        at = at + 1 if delimiter == SPACE else skip_padding(text, at + 1, end, delimiter)
        if at < end and not ends_cell(text[at], delimiter):
            return _BROKEN
        at += 1
    first, quote = at, find_byte(base, at, end, QUOTE)
    while quote < end:
        at = quote
        if _opens_cell(text, first, quote, delimiter):
            at = closing_quote(text, skip_quoted(base, quote + 1, end, escape), end, escape)
        if at < 0:
            at, cell = first, cell - 1
            while 0 <= at < end:  # It stops at the cell that is open.
                at = skip_cell(text, skip_padding(text, at, end, delimiter), end, delimiter, QUOTE, escape)
                at, cell = at + (at >= 0), cell + 1
            return 1 - (is_number[min(cell, cells)] != 0 and _is_before_number(text, quote, end, delimiter))
        quote = find_byte(base, at + 1, end, QUOTE)
    return 0


def _opens_cell(text: Any, first: int, quote: int, delimiter: int) -> bool:
    while quote > first and not ends_cell(text[quote - 1], delimiter):
        if text[quote - 1] != SPACE and text[quote - 1] != TAB:
            return False
        quote -= 1
    return True


def _is_before_number(text: Any, quote: int, end: int, delimiter: int) -> bool:
    """In a column of numbers, such a quote is only damage: the cell cannot be text that goes on."""
    at = quote + 1
    while at < end and _MINUS <= text[at] <= _NINE:
        at += 1
    return quote + 1 < at < end and ends_cell(text[at], delimiter)


def _read_lines(
    text: Bytes, starts: Int32s, ends: Int32s, count: int, is_number: Bytes, cells: int, base: int,
    delimiter: int, escape: int, is_inside: int, endings: Bytes, found: Int64s,
) -> None:  # fmt: skip
    for line in range(first_thread(), count, thread_count()):
        ending = _ending(
            text, base, starts[line] + 0, ends[line] + 0, is_number, cells, delimiter, escape, is_inside
        )
        if ending:
            endings[line], found[1] = endings[line] + 0 | ending << is_inside, 1


def _compose(endings: Bytes, count: int, composed: Bytes) -> None:
    for first in range(first_thread() * _STRETCH, count, thread_count() * _STRETCH):
        from_outside, from_inside = 0, 1
        for line in range(first, min(first + _STRETCH, count)):
            from_outside, from_inside = (
                endings[line] + 0 >> from_outside & 1,
                endings[line] + 0 >> from_inside & 1,
            )
        composed[first // _STRETCH] = from_outside | from_inside << 1


def _mark_firsts(endings: Bytes, count: int, states: Int64s, is_first: Int64s, found: Int64s) -> None:
    for first in range(first_thread() * _STRETCH, count, thread_count() * _STRETCH):
        state = states[first // _STRETCH]
        for line in range(first, min(first + _STRETCH, count)):
            if state and endings[line] + 0 >> 1 & _BROKEN:
                atomic_unsigned_max(found, 2, count - line)
            is_first[line], state = 1 - state, endings[line] + 0 >> state & 1


def _join(
    line_starts: Int32s, line_ends: Int32s, before: Int64s, count: int, starts: Int32s, ends: Int32s
) -> None:
    for line in range(first_thread(), count, thread_count()):
        if before[line + 1] > before[line]:
            starts[before[line]] = line_starts[line]
        if line == count - 1 or before[line + 2] > before[line + 1]:
            ends[before[line + 1] - 1] = line_ends[line]


KERNELS = (_find_quote, _read_lines, _compose, _mark_firsts, _join)
