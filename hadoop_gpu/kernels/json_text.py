"""Device code that passes over the parts of JSON text, for tables and for `json.loads`. It checks little."""

from typing import Any

import numpy as np

from hadoop_gpu.kernels.language import unsigned_less

SPACE, QUOTE, BACKSLASH, COMMA, COLON, OPEN, CLOSE, BRACKET, END_BRACKET = b' "\\,:{}[]'
_ZERO, _A, _U = b"0au"
_ESCAPED, _MEANT = (np.frombuffer(signs, np.uint8) for signs in (b'"\\/bfnrt', b'"\\/\b\f\n\r\t'))


def skip_space(text: Any, at: int, end: int) -> int:
    while at < end and text[at] <= SPACE:
        at += 1
    return at


def has_byte(text: Any, at: int, end: int, byte: int) -> bool:
    return 0 <= at < end and text[at] == byte


def string_end(text: Any, at: int, end: int) -> tuple[int, bool]:
    """Takes the place after its opening quote. Returns that of its closing one or -1, and whether it has escapes."""
    has_escapes = False
    while at < end and text[at] != QUOTE:
        has_escapes |= text[at] == BACKSLASH
        at += 1 + (text[at] == BACKSLASH)
    return at if at < end else -1, has_escapes


def value_end(text: Any, at: int, end: int) -> int:
    """Returns the place after a value that is not a string, or -1."""
    start, depth = at, 0
    while 0 <= at < end:
        byte = text[at] + 0
        if byte | 32 == OPEN:  # It is either kind of bracket.
            depth += 1
        elif depth == 0 and (byte == COMMA or byte <= QUOTE or byte | 32 == CLOSE):
            break
        elif byte == QUOTE:
            at = string_end(text, at + 1, end)[0]
        elif byte | 32 == CLOSE:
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


def read_escape(text: Any, at: int, stop: int) -> tuple[int, int]:
    """Takes the place of a backslash that is not the last byte. Returns the code or -1, and the escape's size."""
    for place in range(len(_ESCAPED)):
        if text[at + 1] == _ESCAPED[place]:
            return _MEANT[place] + 0, 2
    code = _hex_code(text, at, stop)
    low = _hex_code(text, at + 6, stop) if code >> 10 == 0x36 else 0
    if low >> 10 == 0x37:
        return 0x10000 + ((code & 1023) << 10 | low & 1023), 12
    return code, 6


def undo_escapes(text: Any, at: int, stop: int) -> int:
    """Rewrites a string in place, and returns where it now ends, or -1. A lone surrogate fails the check for UTF-8."""
    kept = at
    while at < stop:
        code, size, step = text[at] + 0, 1, 1
        if code == BACKSLASH:
            code, step = read_escape(text, at, stop)
            if code < 0:
                return -1
            size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        for place in range(size - 1, 0, -1):
            text[kept + place], code = 0x80 | code & 63, code >> 6
        text[kept] = code if size == 1 else (0xF00 >> size | code) & 255
        at, kept = at + step, kept + size
    return kept
