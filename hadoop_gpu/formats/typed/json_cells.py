"""Finds the wanted values of JSON lines on the device, one thread for each line.

Of a value that is not wanted, only the strings and the brackets are followed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hadoop_gpu.formats.tables.grammar import BACKSLASH, QUOTE, SPACE
from hadoop_gpu.formats.typed.located import BARE, BLANK, GOOD, MALFORMED, NULL, QUOTED
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.language import (
    Bytes,
    Int32s,
    Int64s,
    bytes_at,
    first_thread,
    thread_count,
    unsigned_less,
)

_COMMA, _COLON, _OPEN, _CLOSE, _BRACKET, _END_BRACKET, _ZERO, _A, _U, _N, _L = b",:{}[]0aunl"
_ESCAPED, _MEANT = (np.frombuffer(signs, np.uint8) for signs in (b'"\\/bfnrt', b'"\\/\b\f\n\r\t'))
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


def _skip_space(text: Any, at: int, end: int) -> int:
    while at < end and text[at] <= SPACE:
        at += 1
    return at


def _is(text: Any, at: int, end: int, byte: int) -> bool:
    return 0 <= at < end and text[at] == byte


def _string_end(text: Any, at: int, end: int) -> tuple[int, bool]:
    """Takes the place after its opening quote. Returns that of its closing one or -1, and whether it has escapes."""
    has_escapes = False
    while at < end and text[at] != QUOTE:
        has_escapes |= text[at] == BACKSLASH
        at += 1 + (text[at] == BACKSLASH)
    return at if at < end else -1, has_escapes


def _value_end(text: Any, at: int, end: int) -> int:
    """Returns the place after a value that is not a string, or -1."""
    start, depth = at, 0
    while 0 <= at < end:
        byte = text[at] + 0
        if byte | 32 == _OPEN:  # It is either kind of bracket.
            depth += 1
        elif depth == 0 and (byte == _COMMA or byte <= QUOTE or byte | 32 == _CLOSE):
            break
        elif byte == QUOTE:
            at = _string_end(text, at + 1, end)[0]
        elif byte | 32 == _CLOSE:
            depth -= 1
            if depth == 0:
                return at + 1
        at += at >= 0
    return at if depth == 0 and at > start else -1


def _hex_code(text: Any, at: int, stop: int) -> int:
    """Reads an escape of the form \\uXXXX, or returns -1."""
    if at + 6 > stop or text[at] != BACKSLASH or text[at + 1] != _U:
        return -1
    code = 0
    for place in range(at + 2, at + 6):
        digit, letter = text[place] - _ZERO, (text[place] + 0 | 32) - _A
        if not unsigned_less(digit, 10) and not unsigned_less(letter, 6):
            return -1
        code = code << 4 | (digit if unsigned_less(digit, 10) else letter + 10)
    return code


def _undo_escapes(text: Any, at: int, stop: int) -> int:
    """Rewrites a string in place, and returns where it now ends, or -1. A lone surrogate fails the check for UTF-8."""
    kept = at
    while at < stop:
        code, size, step = text[at] + 0, 1, 1
        if code == BACKSLASH:
            code, step = _hex_code(text, at, stop), 6
            if code >> 10 == 0x36 and _hex_code(text, at + 6, stop) >> 10 == 0x37:
                code, step = 0x10000 + ((code & 1023) << 10 | _hex_code(text, at + 6, stop) & 1023), 12
            for place in range(len(_ESCAPED) if code < 0 else 0):
                if text[at + 1] == _ESCAPED[place]:
                    code, step = _MEANT[place] + 0, 2
            if code < 0:
                return -1
            size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        for place in range(size - 1, 0, -1):
            text[kept + place], code = 0x80 | code & 63, code >> 6
        text[kept] = code if size == 1 else (0xF00 >> size | code) & 255
        at, kept = at + step, kept + size
    return kept


def _take_value(address: int, at: int, end: int, is_wanted: int, slot: int, views: Any, marks: Any) -> int:
    """Returns the place after the value, or -1."""
    text, start, mark = bytes_at(address), at, BARE
    if _is(text, at, end, QUOTE):
        stop, has_escapes = _string_end(text, at + 1, end)
        start, mark, at = at + 1, QUOTED, stop + (stop >= 0)
        if is_wanted and has_escapes and stop >= 0:
            stop = _undo_escapes(text, start, stop)
    else:
        at = stop = _value_end(text, at, end)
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
    at = _skip_space(text, 0, end)
    if not _is(text, at, end, _BRACKET):
        return -1
    after = _skip_space(text, at + 1, end)
    at = after if _is(text, after, end, _END_BRACKET) else at
    while _is(text, at, end, _COMMA if count else _BRACKET):
        start = _skip_space(text, at + 1, end)
        at = _take_value(address, start, end, 0, 0, views, marks)
        if at < 0:
            return -1
        if writes:
            is_sound &= _take_value(address, start, end, 1, first + count, views, marks) >= 0
        at, count = _skip_space(text, at, end), count + 1
    return (
        count
        if is_sound and _is(text, at, end, _END_BRACKET) and _skip_space(text, at + 1, end) == end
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
        at = _skip_space(text, at + 1, end)
        if not (is_first and _is(text, at, end, _CLOSE)):
            stop, has_escapes = _string_end(text, at + 1, end)
            if not _is(text, at, end, QUOTE) or stop < 0:
                return False
            name_end = _undo_escapes(text, at + 1, stop) if has_escapes else stop
            place = _find_key(text, at + 1, name_end, parent, keys, wanted, names)
            at = _skip_space(text, stop + 1, end)
            if not _is(text, at, end, _COLON) or (refuses_others and place < 0):
                return False
            at, slot = _skip_space(text, at + 1, end), place * count + record
            if place >= 0 and keys[place * _KEY_WORDS + _IS_STRUCT] and _is(text, at, end, _OPEN):
                views[2 * slot], views[2 * slot + 1], marks[slot] = base + at, 1, BARE
                parent, is_first = place, True
                continue
            at = _take_value(base, at, end, (place >= 0) + 0, slot, views, marks)
            if at < 0:
                return False
            at = _skip_space(text, at, end)
        while _is(text, at, end, _CLOSE):
            at = _skip_space(text, at + 1, end)
            if parent < 0:
                return at == end
            parent = keys[parent * _KEY_WORDS + _PARENT]
        if not _is(text, at, end, _COMMA):
            return False
        is_first = False


def locate(
    text: Bytes, base: int, starts: Int32s, ends: Int32s, count: int, keys: Int64s, wanted: int, names: Bytes,
    refuses_others: int, views: Int64s, marks: Bytes, states: Int32s, notes: Int64s,
) -> None:  # fmt: skip
    for record in range(first_thread(), count, thread_count()):
        end = ends[record] + 0
        at, state = _skip_space(text, starts[record] + 0, end), GOOD
        if at == end:
            state = BLANK
        elif text[at] != _OPEN or not _read_object(
            base, at, end, keys, wanted, names, refuses_others, record, count, views, marks
        ):
            state = MALFORMED
        if state != GOOD:
            states[record], notes[0] = state, 1
