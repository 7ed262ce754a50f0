"""Finds the wanted cells of delimited records on the device, one thread for each record."""

from typing import Any

from hadoop_gpu.formats.tables.grammar import (
    BACKSLASH,
    QUOTE,
    SPACE,
    TAB,
    closing_quote,
    ends_cell,
    is_blank,
    skip_padding,
    skip_quoted,
    undo_escapes,
)
from hadoop_gpu.formats.typed.located import BARE, BLANK, GOOD, MALFORMED, NULL, QUOTED
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    bytes_equal_to,
    first_thread,
    longs_at,
    shift_left,
    thread_count,
    trailing_zeros,
)
from hadoop_gpu.kernels.text import find_byte, reads_widely

# The dialect's switches. In Hive's text an empty cell is text, and missing cells are nulls.
IS_PADDED, IS_HIVES, KEEPS_EMPTY_ROWS = 1, 2, 4
_N = ord("N")


def _is_empty_row(text: Any, at: int, end: int, cells: int, delimiter: int, switches: int) -> bool:
    """A row of empty quotes is one too, unless they are its only cell or its only quoted one."""
    if at < end and text[at] > QUOTE and text[at] != delimiter:
        return False
    quotes = marks = 0
    for place in range(at, end if is_blank(text, at, end, delimiter, QUOTE) else at):
        quotes, marks = quotes + (text[place] == QUOTE), marks + (text[place] == delimiter)
    if quotes + marks == 0:
        return is_blank(text, at, end, delimiter, QUOTE) and (
            cells > 1 or not switches & (IS_HIVES | KEEPS_EMPTY_ROWS)
        )
    return not switches & (KEEPS_EMPTY_ROWS | IS_HIVES) and (quotes == 0 or quotes == 2 * marks + 2 > 2)


def _pass_unwanted(
    base: int, at: int, end: int, cell: int, last: int, places: Any, delimiter: int
) -> tuple[int, int]:
    """Passes over the unwanted cells that end within 63 bytes and before any quote. Returns the next place and cell."""
    words, start = longs_at(base + at), at
    size = trailing_zeros(bytes_equal_to(words, 0, QUOTE) | shift_left(1, min(end - at, 63)))
    delimiters = bytes_equal_to(words, 0, delimiter) & ~shift_left(-1, size)
    while delimiters and cell < last and places[cell] < 0:
        at, cell, delimiters = start + trailing_zeros(delimiters) + 1, cell + 1, delimiters & delimiters - 1
    return at, cell


def locate(
    text: Bytes, base: int, starts: Int32s, ends: Int32s, count: int, places: Int32s, cells: int, delimiter: int,
    quote: int, escape: int, switches: int, views: Int64s, marks: Bytes, states: Int32s, notes: Int64s,
) -> None:  # fmt: skip
    """`places` has the place of each cell's column among those wanted, or -1."""
    for record in range(first_thread(), count, thread_count()):
        at, end, cell, state = starts[record] + 0, ends[record] + 0, 0, states[record] + 0
        if _is_empty_row(text, at, end, cells, delimiter, switches):
            state = BLANK
        while state == GOOD and cell < cells and at <= end:
            if reads_widely(base + at) and places[cell] < 0 and at < end and delimiter != SPACE:
                at, cell = _pass_unwanted(base, at, end, cell, cells - 1, places, delimiter)
            start, mark = at, BARE
            if at < end and text[at] <= QUOTE:
                first = skip_padding(text, at, end, delimiter)
                mark = QUOTED if first < end and text[first] == quote else BARE
                start = first if mark == QUOTED or switches & IS_PADDED else at
            if mark == QUOTED:
                start += 1
                stop = closing_quote(text, skip_quoted(base, start, end, escape), end, escape)
                at = stop + 1 if delimiter == SPACE else skip_padding(text, stop + 1, end, delimiter)
                if stop < 0 or (at < end and not ends_cell(text[at], delimiter)):
                    state = MALFORMED
                elif places[cell] >= 0:
                    stop = undo_escapes(text, start, stop, escape)
            else:
                at = stop = find_byte(base, start, end, delimiter)
                if delimiter == SPACE:
                    at = stop = find_byte(base, start, stop, TAB)
                    state = MALFORMED if start == end else state
                while (
                    switches & IS_PADDED
                    and stop > start
                    and (text[stop - 1] == SPACE or text[stop - 1] == TAB)
                ):
                    stop -= 1
                is_hives_null = stop - start == 2 and text[start] == BACKSLASH and text[start + 1] == _N
                mark = NULL if is_hives_null or (stop == start and not switches & IS_HIVES) else BARE
            if places[cell] >= 0 and state == GOOD:
                slot = places[cell] * count + record
                views[2 * slot], views[2 * slot + 1], marks[slot] = base + start, stop - start, mark
            at, cell = at + 1, cell + 1
        if state == GOOD and (
            (cell < cells and not switches & IS_HIVES) or not is_blank(text, at, end, delimiter, quote)
        ):
            state = MALFORMED
        if state != GOOD:
            states[record], notes[0] = state, 1
