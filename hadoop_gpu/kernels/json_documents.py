"""Device code for `json.loads`, which takes just what Python takes, and converts a value only when it is read.

A value is a tag and three words. An object's are its address, that of an index of its keys, and their number. Each
word of the index has a key's place in its high half, and below that the key's size and whether it has escapes.

What takes `free` and `room` writes there, and gives the number of bytes that it has used as its last result.
"""

import math
from typing import Any

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.json_text import (
    BACKSLASH,
    BRACKET,
    COLON,
    COMMA,
    END_BRACKET,
    OPEN,
    QUOTE,
    SPACE,
    read_escape,
    skip_space,
    string_end,
    undo_escapes,
    value_end,
)
from hadoop_gpu.kernels.language import bytes_at, fail, float_to_bits, large, longs_at, unsigned_less
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.kernels.text import is_utf8
from hadoop_gpu.kernels.unicode import copy_bytes, is_at

NULL, BOOLEAN, INTEGER, FLOAT, STRING, ARRAY, OBJECT = range(7)
# Stands for the end of a value that has been checked, and so ends by itself.
FAR = 2**31
_ZERO, _POINT, _MINUS, _PLUS, _A, _E, _T, _I, _N = b"0.-+aetIN"
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = map(int.from_bytes, b"true false null NaN Infinity".split())
_WHITE_SPACE = sum(1 << byte for byte in b" \t\r\n")
# Python's limits on the digits of an integer and on depth can be set, though not usefully below these.
_MOST_DIGITS, _MOST_DEPTH = 640, 60


def _skip_white(text: Any, at: int, end: int) -> int:
    while at < end and text[at] <= SPACE and _WHITE_SPACE >> text[at] + 0 & 1:
        at += 1
    return at


def _peek(text: Any, at: int, end: int) -> int:
    return text[at] + 0 if at < end else 0


def _digits_end(text: Any, at: int, end: int) -> int:
    """Returns `FAR` if there are none."""
    start = at
    while at < end and unsigned_less(text[at] - _ZERO, 10):
        at += 1
    return at if at > start else FAR


def _bare_size(address: int, end: int) -> tuple[int, int]:
    """For a number or a word: its size or `FAR`, and its tag."""
    text = bytes_at(address)
    is_negative = text[0] == _MINUS
    start = at = is_negative + 0
    word = 0
    while at < min(end, start + 8) and unsigned_less((text[at] + 0 | 32) - _A, 26):
        word, at = word << 8 | text[at] + 0, at + 1
    if word:
        tag = NULL if word == _NULL else BOOLEAN if (word == _TRUE) | (word == _FALSE) else FLOAT
        is_known = (word == _INFINITY) | (not is_negative) & ((tag != FLOAT) | (word == _NAN))
        return at if is_known else FAR, tag
    at = whole_end = at + 1 if _peek(text, at, end) == _ZERO else _digits_end(text, at, end)
    if start + _MOST_DIGITS < at < FAR:
        fail(faults.LONG_INTEGER)
    if _peek(text, at, end) == _POINT:
        at = _digits_end(text, at + 1, end)
    if _peek(text, at, end) | 32 == _E:
        sign = _peek(text, at + 1, end)
        at = _digits_end(text, at + 1 + ((sign == _PLUS) | (sign == _MINUS)), end)
    return at, INTEGER if at == whole_end else FLOAT


def _checked_string_end(text: Any, at: int, end: int) -> tuple[int, int]:
    """As `string_end`, but it gives `FAR` for a string that is not sound."""
    has_escapes = 0
    while at < end and text[at] >= SPACE:
        if text[at] == QUOTE:
            return at, has_escapes
        if text[at] == BACKSLASH and at + 1 < end:
            code, size = read_escape(text, at, end)
            at, has_escapes = FAR if code < 0 else at + size, 1
        else:
            at += 1
    return FAR, 0


@large
def _scan(address: int, end: int, index: int, most: int) -> tuple[int, int]:
    """Checks a value. Returns the place after it or one beyond `end`, and how many keys of its own it has listed."""
    text, at, count, wants_key = bytes_at(address), 0, 0, False
    # Below its highest bit, it has a 1 for each object that is open and a 0 for each array.
    opened = 1
    while True:
        at = _skip_white(text, at, end)
        byte = _peek(text, at, end)
        if byte == QUOTE:
            stop, has_escapes = _checked_string_end(text, at + 1, end)
            if wants_key and opened == 3:
                if count >= most:
                    fail(faults.LONG_TEXT)
                longs_at(index)[count] = at + 1 << 32 | stop - at - 1 << 1 | has_escapes
                count += 1
            at = stop + 1
        elif wants_key or byte == 0:
            return FAR, 0
        elif byte | 32 == OPEN:  # It is either kind of bracket, and the one that closes it is 2 higher.
            at = _skip_white(text, at + 1, end)
            if _peek(text, at, end) != byte + 2:
                if opened >> _MOST_DEPTH:
                    fail(faults.RARE_TEXT)
                opened, wants_key = opened << 1 | (byte == OPEN), byte == OPEN
                continue
            at += 1
        else:
            at += _bare_size(address + at, end - at)[0]
        while True:
            if opened == 1:
                return at, count
            at = _skip_white(text, at, end)
            byte, at = _peek(text, at, end), at + 1
            if byte == (COLON if wants_key else COMMA):
                wants_key = (not wants_key) & (opened & 1 == 1)
                break
            if wants_key or byte != END_BRACKET + 32 * (opened & 1):
                return FAR, 0
            opened >>= 1


@large
def _unescaped(address: int, size: int, free: int, room: int) -> int:
    if size > room:
        fail(faults.LONG_TEXT)
    size = undo_escapes(bytes_at(free), 0, copy_bytes(free, address, size))
    if not is_utf8(free, size):  # It has a lone surrogate.
        fail(faults.RARE_TEXT)
    return size


@large
def value_at(address: int, end: int, free: int, room: int) -> tuple[int, int, int, int, int]:
    """The value has been checked."""
    text = bytes_at(address)
    if text[0] == QUOTE:
        stop, has_escapes = string_end(text, 1, end)
        used = _unescaped(address + 1, stop - 1, free, room) if has_escapes else 0
        return STRING, free if has_escapes else address + 1, used if has_escapes else stop - 1, 0, used
    if text[0] == OPEN:
        count = _scan(address, end, free + 7 & -8, room // 8 - 1)[1]
        return OBJECT, address, free + 7 & -8, count, 8 * count + (-free & 7)
    if text[0] == BRACKET:
        return ARRAY, address, 0, 0, 0
    stop, tag = _bare_size(address, end)
    word = (text[0] == _T) + 0
    if tag == INTEGER:
        word, after = parse_int(text, 0, stop)
        if after < 0:
            fail(faults.LONG_INTEGER)
    elif tag == FLOAT:
        number, after = parse_float(text, 0, stop, _POINT)
        named = math.nan if text[0] == _N else math.inf if text[0] == _I else -math.inf
        word = float_to_bits(named if after < 0 else number)
    return tag, word, 0, 0, 0


def document(address: int, size: int, is_str: int, free: int, room: int) -> tuple[int, int, int, int, int]:
    text = bytes_at(address)
    # Python looks at the first bytes for UTF-16, UTF-32 or a byte order mark.
    is_encoded = not is_str and size > 1 and (text[0] == 0 or text[1] == 0 or text[0] >= 128)
    if size >= FAR // 2 or is_encoded or not (is_str or is_utf8(address, size)):
        fail(faults.RARE_TEXT)
    start = _skip_white(text, 0, size)
    stop, count = _scan(address + start, size - start, free + 7 & -8, room // 8 - 1)
    if _skip_white(text, start + stop, size) != size:
        fail(faults.NOT_JSON)
    if text[start] == OPEN:
        return OBJECT, address + start, free + 7 & -8, count, 8 * count + (-free & 7)
    return value_at(address + start, size - start, free, room)


def key_at(address: int, index: int, number: int, free: int, room: int) -> tuple[int, int, int]:
    """Returns the address and the size of an object's key."""
    entry = longs_at(index)[number]
    start, size = address + (entry >> 32), entry >> 1 & FAR - 1
    if entry & 1:
        size = _unescaped(start, size, free, room)
        return free, size, size
    return start, size, 0


@large
def find_key(address: int, index: int, count: int, key: int, key_size: int, free: int, room: int) -> int:
    """Returns the number of the last key that is this one, or -1."""
    for number in range(count - 1, -1, -1):
        start, size, _ = key_at(address, index, number, free, room)
        if size == key_size and is_at(start, key, size):
            return number
    return -1


def member_address(address: int, index: int, number: int) -> int:
    entry, text = longs_at(index)[number], bytes_at(address)
    colon = skip_space(text, (entry >> 32) + (entry >> 1 & FAR - 1) + 1, FAR)
    return address + skip_space(text, colon + 1, FAR)


@large
def next_item(address: int, at: int) -> tuple[int, int]:
    """Takes the place of an array's bracket or comma. Returns where the next item starts or -1, and the same for it."""
    text = bytes_at(address)
    start = at if text[at] == END_BRACKET else skip_space(text, at + 1, FAR)
    if text[start] == END_BRACKET:
        return -1, start
    stop = string_end(text, start + 1, FAR)[0] + 1 if text[start] == QUOTE else value_end(text, start, FAR)
    return start, skip_space(text, stop, FAR)


def walk_items(address: int, wanted: int) -> tuple[int, int]:
    """Returns the number and the start of that item. If there are too few, it returns their number first."""
    count = at = 0
    while True:
        start, at = next_item(address, at)
        if start < 0 or count == wanted:
            return count, start
        count += 1
