"""Device code for the methods of `str` and `bytes`. Text is an address and a size, and a `str` is valid UTF-8."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import bytes_at, fail
from hadoop_gpu.kernels.numbers import parse_float, parse_int

_POINT, _A, _Z = b".az"
# As a separator's size, it stands for any run of white space.
SPACES = -1
_LETTERS_OF_FLOATS = sum(1 << letter - _A for letter in set(b"einfinitynan"))


def _starts_character(byte: int) -> bool:
    return byte & 0xC0 != 0x80


def characters(address: int, size: int) -> int:
    text, count = bytes_at(address), 0
    for at in range(size):
        count += _starts_character(text[at])
    return count


def character_end(address: int, size: int, at: int) -> int:
    at += 1
    while at < size and not _starts_character(bytes_at(address)[at]):
        at += 1
    return at


def _character_start(address: int, end: int) -> int:
    end -= 1
    while not _starts_character(bytes_at(address)[end]):
        end -= 1
    return end


def offset_of(address: int, size: int, index: int, is_str: int) -> int:
    """Finds a slice's bound. One past the end gives a place beyond `size`, and one before the start -1."""
    if not is_str:
        return min(index, size + 1) if index >= 0 else max(index + size, -1)
    if index > size:
        return size + 1
    at = 0 if index >= 0 else size
    while index > 0 and at <= size:
        at, index = character_end(address, size, at), index - 1
    while index < 0 and at >= 0:
        at, index = _character_start(address, at) if at else -1, index + 1
    return at


def is_at(address: int, part: int, part_size: int) -> bool:
    same = 0
    while same < part_size and bytes_at(address)[same] == bytes_at(part)[same]:
        same += 1
    return same == part_size


def search(address: int, start: int, stop: int, part: int, part_size: int) -> int:
    """Returns the byte at which the part first occurs, or -1."""
    for at in range(start, stop - part_size + 1):
        if is_at(address + at, part, part_size):
            return at
    return -1


def _is_space(address: int, at: int, is_str: int) -> bool:
    text = bytes_at(address)
    first = text[at] + 0
    if first < 128 or not is_str:
        return first == 32 or 9 <= first <= 13 or (is_str != 0 and 28 <= first < 32)
    if first == 0xC2:
        return text[at + 1] == 0x85 or text[at + 1] == 0xA0
    if not 0xE1 <= first <= 0xE3:
        return False
    code = (first & 15) << 12 | (text[at + 1] + 0 & 63) << 6 | text[at + 2] + 0 & 63
    return 0x2000 <= code <= 0x200A or code | 1 == 0x2029 or code in (0x1680, 0x202F, 0x205F, 0x3000)


def _is_stripped(address: int, at: int, end: int, signs: int, signs_size: int, is_str: int) -> bool:
    if signs_size == SPACES:
        return _is_space(address, at, is_str)
    return search(signs, 0, signs_size, address + at, end - at) >= 0


def strip_start(address: int, size: int, signs: int, signs_size: int, is_str: int) -> int:
    at = 0
    while at < size:
        end = character_end(address, size, at) if is_str else at + 1
        if not _is_stripped(address, at, end, signs, signs_size, is_str):
            break
        at = end
    return at


def strip_end(address: int, size: int, signs: int, signs_size: int, is_str: int) -> int:
    while size > 0:
        at = _character_start(address, size) if is_str else size - 1
        if not _is_stripped(address, at, size, signs, signs_size, is_str):
            break
        size = at
    return size


def next_part(
    address: int, size: int, mark: int, mark_size: int, at: int, may_cut: int, is_str: int
) -> tuple[int, int, int]:
    """For `split`: a part's start and end, and where to go on. There is none if the start is beyond `size`."""
    if mark_size != SPACES:
        end = search(address, at, size, mark, mark_size) if may_cut else -1
        return (at, size, size + 1) if end < 0 else (at, end, end + mark_size)
    end = at = at + strip_start(address + at, size - at, 0, SPACES, is_str)
    while end < size and not (may_cut and _is_space(address, end, is_str)):
        end += 1
    return at if at < size else size + 1, end, end


def walk_parts(
    address: int, size: int, mark: int, mark_size: int, most_cuts: int, is_str: int, index: int
) -> tuple[int, int, int]:
    """Returns the index, the start and the end of that part. If there are too few, it returns their number first."""
    count = at = 0
    while True:
        start, end, at = next_part(address, size, mark, mark_size, at, count != most_cuts, is_str)
        if start > size or count == index:
            return count, start, end
        count += 1


def copy_bytes(target: int, source: int, size: int) -> int:
    for at in range(size):
        bytes_at(target)[at] = bytes_at(source)[at]
    return size


@functools.cache
def case_changer(method: str) -> Callable[..., int]:
    """For "lower" or "upper". Letters of one or two bytes are mapped, and most other characters have no case."""
    changed = [getattr(chr(code), method)() for code in range(0x800)]
    # A final sigma depends on its neighbours.
    keeps_size = [
        len(new) == 1 and ord(new) < 0x800 and (code < 128) == new.isascii()
        for code, new in enumerate(changed)
    ]
    keeps_size[ord("\N{GREEK CAPITAL LETTER SIGMA}")] = method == "upper"
    table = np.array(
        [ord(new) if keeps else -1 for new, keeps in zip(changed, keeps_size, strict=True)], np.int16
    )

    def change_case(address: int, size: int, is_str: int, target: int, room: int) -> int:
        """Returns whether anything changed. Only then must the text fit the room at the target."""
        text, at, has_changed = bytes_at(address), 0, False
        while at < size:
            first = second = text[at] + 0
            if first < 128:
                first = table[first] + 0
            elif is_str and 0xC0 <= first < 0xE0:
                code = table[(first & 31) << 6 | text[at + 1] + 0 & 63] + 0
                if code < 0:
                    fail(faults.RARE_TEXT)
                first, second = 0xC0 | code >> 6, 0x80 | code & 63
            elif is_str and first >= 0xE0 and not _has_no_case(text, at):
                fail(faults.RARE_TEXT)
            step = 2 if is_str and 0xC0 <= first < 0xE0 else 1
            has_changed |= first != text[at] or (step == 2 and second != text[at + 1])
            if size <= room:
                bytes_at(target)[at + step - 1] = second
                bytes_at(target)[at] = first
            at += step
        return has_changed + 0

    return change_case


def _has_no_case(text: Any, at: int) -> bool:
    """By its first two bytes: Indic and Thai letters, punctuation, Chinese, Japanese, Korean, and emoji."""
    start = (text[at] + 0) << 8 | text[at + 1] + 0
    return (
        start < 0xE182
        or 0xE280 <= start < 0xE284
        or 0xE380 <= start < 0xEA99
        or 0xEAB0 <= start < 0xEFAC
        or start == 0xF09F
    )


def _refuse_number(address: int, size: int, letters: int, reason: int) -> None:
    """Python may still read it, with underscores, white space or other digits, unless it has some other letter."""
    for at in range(size):
        letter = bytes_at(address)[at] + 0 | 32
        if _A <= letter <= _Z and not letters >> letter - _A & 1:
            fail(reason)
    fail(faults.RARE_TEXT if size else reason)


def integer_of(address: int, size: int) -> int:
    size = strip_end(address, size, 0, SPACES, 0)
    value, end = parse_int(bytes_at(address), strip_start(address, size, 0, SPACES, 0), size)
    if end != size:
        _refuse_number(address, size, 0, faults.NOT_AN_INTEGER)
    return value


def float_of(address: int, size: int) -> float:
    size = strip_end(address, size, 0, SPACES, 0)
    value, end = parse_float(bytes_at(address), strip_start(address, size, 0, SPACES, 0), size, _POINT)
    if end != size or abs(value) == math.inf:
        _refuse_number(address, size, _LETTERS_OF_FLOATS, faults.NOT_A_NUMBER)
    return value
