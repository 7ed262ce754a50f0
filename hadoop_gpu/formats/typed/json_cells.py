"""Finds the wanted values of JSON lines on the device, one thread for each line.

Of a value that is not wanted, only the strings and the brackets are followed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hadoop_gpu.formats.typed.located import BARE, BLANK, GOOD, MALFORMED, NULL, QUOTED
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.json_text import (
    BRACKET,
    CLOSE,
    COLON,
    COMMA,
    END_BRACKET,
    OPEN,
    QUOTE,
    has_byte,
    skip_space,
    string_end,
    undo_escapes,
    value_end,
)
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    bytes_at,
    first_thread,
    thread_count,
    unsigned_less,
)

_A, _U, _N, _L = b"aunl"
# What is known of each wanted key: its struct's place or -1, where its name lies, and three switches.
_PARENT, _START, _SIZE, _IGNORES_CASE, _IS_STRUCT, _KEY_WORDS = range(6)


def key_table(wanted: Sequence[tuple[str, str]], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Takes the name and the type of each wanted column, and the names of all. Returns what `locate` takes."""
    rows, text, places = [], b"", {name: place for place, (name, _) in enumerate(wanted)}
    for name, type in wanted:
        parent, _, own = name.rpartition(datatypes.MEMBER)
        is_unique = sum(datatypes.folded(each) == datatypes.folded(name) for each in names) < 2
        rows.append(
            (
                places.get(parent, -1) if parent else -1,
                len(text),
                len(own.encode()),
                is_unique,
                type == datatypes.STRUCT,
            )
        )
        text += own.encode()
    return np.array(rows, np.int64).reshape(-1), np.frombuffer(text, np.uint8)


def _take_value(address: int, at: int, end: int, is_wanted: int, slot: int, views: Any, marks: Any) -> int:
    """Returns the place after the value, or -1."""
    text, start, mark = bytes_at(address), at, BARE
    if has_byte(text, at, end, QUOTE):
        stop, has_escapes = string_end(text, at + 1, end)
        start, mark, at = at + 1, QUOTED, stop + (stop >= 0)
        if is_wanted and has_escapes and stop >= 0:
            stop = undo_escapes(text, start, stop)
    else:
        at = stop = value_end(text, at, end)
        if (
            stop - start == 4
            and text[start] == _N
            and text[start + 1] == _U
            and text[start + 2] == _L == text[start + 3]
        ):
            mark = NULL
    if is_wanted:
        views[2 * slot], views[2 * slot + 1], marks[slot] = (
            address + start,
            stop - start,
            mark if stop >= 0 else NULL,
        )
    return at if stop >= 0 else -1


def split_array(address: int, end: int, writes: int, first: int, views: Any, marks: Any) -> int:
    """Returns how many items it has, or -1. If it `writes`, it lists them from place `first` on."""
    text, count, is_sound = bytes_at(address), 0, True
    at = skip_space(text, 0, end)
    if not has_byte(text, at, end, BRACKET):
        return -1
    after = skip_space(text, at + 1, end)
    at = after if has_byte(text, after, end, END_BRACKET) else at
    while has_byte(text, at, end, COMMA if count else BRACKET):
        start = skip_space(text, at + 1, end)
        at = _take_value(address, start, end, 0, 0, views, marks)
        if at < 0:
            return -1
        if writes:
            is_sound &= _take_value(address, start, end, 1, first + count, views, marks) >= 0
        at, count = skip_space(text, at, end), count + 1
    return (
        count
        if is_sound and has_byte(text, at, end, END_BRACKET) and skip_space(text, at + 1, end) == end
        else -1
    )


def _find_key(text: Any, start: int, stop: int, parent: int, keys: Any, wanted: int, names: Any) -> int:
    for place in range(wanted):
        key = place * _KEY_WORDS
        if keys[key + _SIZE] == stop - start and keys[key + _PARENT] == parent:
            same = 0
            while start + same < stop:
                ours, theirs = text[start + same] + 0, names[keys[key + _START] + same] + 0
                if ours != theirs and not (
                    keys[key + _IGNORES_CASE] and ours ^ theirs == 32 and unsigned_less((ours | 32) - _A, 26)
                ):
                    break
                same += 1
            if start + same == stop:
                return place
    return -1


def _read_object(
    base: int,
    at: int,
    end: int,
    keys: Any,
    wanted: int,
    names: Any,
    refuses_others: int,
    record: int,
    count: int,
    views: Any,
    marks: Any,
) -> bool:
    """Takes the place of its opening brace."""
    text, parent, is_first = bytes_at(base), -1, True
    while True:
        at = skip_space(text, at + 1, end)
        if not (is_first and has_byte(text, at, end, CLOSE)):
            stop, has_escapes = string_end(text, at + 1, end)
            if not has_byte(text, at, end, QUOTE) or stop < 0:
                return False
            name_end = undo_escapes(text, at + 1, stop) if has_escapes else stop
            place = _find_key(text, at + 1, name_end, parent, keys, wanted, names)
            at = skip_space(text, stop + 1, end)
            if not has_byte(text, at, end, COLON) or (refuses_others and place < 0):
                return False
            at, slot = skip_space(text, at + 1, end), place * count + record
            if place >= 0 and keys[place * _KEY_WORDS + _IS_STRUCT] and has_byte(text, at, end, OPEN):
                views[2 * slot], views[2 * slot + 1], marks[slot] = base + at, 1, BARE
                parent, is_first = place, True
                continue
            at = _take_value(base, at, end, (place >= 0) + 0, slot, views, marks)
            if at < 0:
                return False
            at = skip_space(text, at, end)
        while has_byte(text, at, end, CLOSE):
            at = skip_space(text, at + 1, end)
            if parent < 0:
                return at == end
            parent = keys[parent * _KEY_WORDS + _PARENT]
        if not has_byte(text, at, end, COMMA):
            return False
        is_first = False


def locate(
    text: Bytes, base: int, starts: Int32s, ends: Int32s, count: int, keys: Int64s, wanted: int, names: Bytes,
    refuses_others: int, views: Int64s, marks: Bytes, states: Int32s, notes: Int64s,
) -> None:  # fmt: skip
    for record in range(first_thread(), count, thread_count()):
        end = ends[record] + 0
        at, state = skip_space(text, starts[record] + 0, end), GOOD
        if at == end:
            state = BLANK
        elif text[at] != OPEN or not _read_object(
            base, at, end, keys, wanted, names, refuses_others, record, count, views, marks
        ):
            state = MALFORMED
        if state != GOOD:
            states[record], notes[0] = state, 1
