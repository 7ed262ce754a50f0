"""Device code for the methods of `str` and `bytes`. Text is an address and a size, and a `str` is valid UTF-8.

A function that writes takes the address and the size of the free room last, and returns the size that it needs.
"""

import math

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import bytes_at, fail, large
from hadoop_gpu.kernels.numbers import parse_float, parse_int
from hadoop_gpu.kernels.text import find_byte, seven_bytes

_POINT, _ZERO, _PLUS, _MINUS, _UNDERSCORE, _A, _Z = b".0+-_az"
# As a separator's size, it stands for any run of white space.
SPACES = -1
_HIGH_BITS = 0x80808080808080
_LETTERS_OF_FLOATS = sum(1 << letter - _A for letter in set(b"einfinitynan"))
_NAN, _INF, _INITY = (int.from_bytes(each, "little") for each in (b"nan", b"inf", b"inity"))


def _starts_character(byte: int) -> bool:
    return byte & 0xC0 != 0x80


@large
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
    while index >= 7 and at + 7 <= size and not seven_bytes(address + at, 7) & _HIGH_BITS:
        at, index = at + 7, index - 7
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
    if part_size == 1:
        found = find_byte(address, start, stop, bytes_at(part)[0] + 0)
        return found if found < stop else -1
    for at in range(start, stop - part_size + 1):
        if is_at(address + at, part, part_size):
            return at
    return -1


def search_back(address: int, start: int, stop: int, part: int, part_size: int) -> int:
    at = stop - part_size
    while at >= start and not is_at(address + at, part, part_size):
        at -= 1
    return at if at >= start else -1


def occurrences(address: int, start: int, stop: int, part: int, part_size: int) -> int:
    if not part_size:
        fail(faults.RARE_TEXT)
    count = 0
    while True:
        found = search(address, start, stop, part, part_size)
        if found < 0:
            return count
        count, start = count + 1, found + part_size


def is_space(address: int, at: int, is_str: int) -> bool:
    text = bytes_at(address)
    first = text[at] + 0
    if first < 128 or not is_str:
        return first == 32 or 9 <= first <= 13 or (is_str != 0 and 28 <= first < 32)
    if first == 0xC2:
        return text[at + 1] == 0x85 or text[at + 1] == 0xA0
    if not 0xE1 <= first <= 0xE3:
        return False
    code = (first & 15) << 12 | (text[at + 1] + 0 & 63) << 6 | text[at + 2] + 0 & 63
    is_lone = (code == 0x1680) | (code == 0x202F) | (code == 0x205F) | (code == 0x3000)
    return 0x2000 <= code <= 0x200A or code | 1 == 0x2029 or is_lone


def _is_stripped(address: int, at: int, end: int, signs: int, signs_size: int, is_str: int) -> bool:
    if signs_size == SPACES:
        return is_space(address, at, is_str)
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


@large
def copy_bytes(target: int, source: int, size: int) -> int:
    for at in range(size):
        bytes_at(target)[at] = bytes_at(source)[at]
    return size


@large
def repeat(address: int, size: int, times: int, target: int, room: int) -> int:
    times = max(min(times, room + 1), 0) if size else 0
    for turn in range(times if times * size <= room else 0):
        copy_bytes(target + turn * size, address, size)
    return times * size


@large
def replace(
    address: int,
    size: int,
    old: int,
    old_size: int,
    new: int,
    new_size: int,
    most: int,
    target: int,
    room: int,
) -> int:
    """Returns -1 if nothing is replaced."""
    if not old_size:
        fail(faults.RARE_TEXT)
    at = written = 0
    while True:
        found = search(address, at, size, old, old_size) if most else -1
        if found < 0 and at == 0:
            return -1
        kept, added = (size - at, 0) if found < 0 else (found - at, new_size)
        if written + kept + added > room:
            return room + 1
        written += copy_bytes(target + written, address + at, kept)
        written += copy_bytes(target + written, new, added)
        if found < 0:
            return written
        at, most = found + old_size, most - (most > 0)


@large
def gather(address: int, count: int, stride: int, target: int, room: int) -> int:
    for at in range(min(count, room)):
        bytes_at(target)[at] = bytes_at(address + at * stride)[0]
    return count


@large
def pick(
    address: int, size: int, is_str: int, start: int, count: int, step: int, target: int, room: int
) -> int:
    """Writes a slice that has a step."""
    at, written = offset_of(address, size, start, is_str), 0
    for left in range(count - 1, -1, -1):
        length = character_end(address, size, at) - at
        if written + length > room:
            return room + 1
        written += copy_bytes(target + written, address + at, length)
        if left:
            at = (
                offset_of(address, at, step, is_str)
                if step < 0
                else at + offset_of(address + at, size - at, step, is_str)
            )
    return written


@large
def translate_bytes(
    address: int, size: int, table: int, deleted: int, deleted_size: int, dropped: int, target: int, room: int
) -> int:
    """A table at 0 changes nothing. A byte is left out if it is among `deleted`, or if it becomes `dropped`."""
    written, has_changed = 0, False
    for at in range(size):
        old = bytes_at(address)[at] + 0
        new = bytes_at(table)[old] + 0 if table else old
        is_kept = new != dropped and find_byte(deleted, 0, deleted_size, old) == deleted_size
        if is_kept and written < room:
            bytes_at(target)[written] = new
        written, has_changed = written + is_kept, has_changed or new != old or not is_kept
    return written if has_changed else -1


def is_ascii(address: int, size: int) -> bool:
    at = 0
    while at < size and not seven_bytes(address + at, size - at) & _HIGH_BITS:
        at += 7
    return at >= size


def code_at(address: int, at: int) -> tuple[int, int]:
    """Returns a character's code, and where it ends."""
    code = bytes_at(address)[at] + 0
    if code < 128:
        return code, at + 1
    more = 1 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x3F >> more
    for place in range(at + 1, at + 1 + more):
        code = code << 6 | bytes_at(address)[place] + 0 & 63
    return code, at + 1 + more


def only_code(address: int, size: int, is_str: int) -> int:
    if not size:
        fail(faults.RARE_TEXT)
    code, end = code_at(address, 0) if is_str else (bytes_at(address)[0] + 0, 1)
    if end != size:
        fail(faults.RARE_TEXT)
    return code


def put_character(code: int, target: int, room: int) -> int:
    if not 0 <= code <= 0x10FFFF or code >> 11 == 0x1B:
        fail(faults.RARE_TEXT)
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000) + 0
    if more < room:
        for place in range(more, 0, -1):
            bytes_at(target)[place], code = 0x80 | code & 63, code >> 6
        bytes_at(target)[0] = code | 0xFF80 >> more & 0xFF if more else code
    return more + 1


@large
def from_latin_1(address: int, size: int, target: int, room: int) -> int:
    """Returns -1 if the text is ASCII."""
    if is_ascii(address, size):
        return -1
    written = 0
    for at in range(size):
        written += put_character(bytes_at(address)[at] + 0, target + written, room - written)
    return written


@large
def _refuse_number(address: int, size: int, letters: int, reason: int) -> None:
    """Python may still read it, with underscores, white space or other digits, unless it has some other letter."""
    is_odd = False
    for at in range(size):
        byte = bytes_at(address)[at] + 0
        if _A <= byte | 32 <= _Z and not letters >> (byte | 32) - _A & 1:
            fail(reason)
        is_odd |= byte >= 128 or byte == _UNDERSCORE or 28 <= byte < 32
    # A long one may be an integer beyond 64 bits.
    fail(faults.RARE_TEXT if is_odd or size > 18 else reason)


def integer_of(address: int, size: int) -> int:
    size = strip_end(address, size, 0, SPACES, 0)
    value, end = parse_int(bytes_at(address), strip_start(address, size, 0, SPACES, 0), size)
    if end != size:
        _refuse_number(address, size, 0, faults.NOT_AN_INTEGER)
    return value


@large
def integer_in_base(address: int, size: int, base: int) -> int:
    """Python takes over for all but plain digits, a minus and the prefix 0x."""
    text, value = bytes_at(address), 0
    start = is_negative = int(size > 0 and text[0] == _MINUS)
    if base == 16 and start + 2 < size and text[start] == _ZERO and text[start + 1] | 32 == _Z - 2:
        start += 2
    if not 2 <= base <= 36 or start == size:
        fail(faults.RARE_TEXT)
    for at in range(start, size):
        byte = text[at] + 0
        digit = (
            byte - _ZERO
            if _ZERO <= byte < _ZERO + 10
            else (byte | 32) - _A + 10
            if _A <= byte | 32 <= _Z
            else base
        )
        if digit >= base or value >= (2**63 - 36) // base:
            fail(faults.RARE_TEXT)
        value = value * base + digit
    return -value if is_negative else value


@large
def float_of(address: int, size: int) -> float:
    size = strip_end(address, size, 0, SPACES, 0)
    start = strip_start(address, size, 0, SPACES, 0)
    value, end = parse_float(bytes_at(address), start, size, _POINT)
    if end == size:
        return value
    first = seven_bytes(address + start, size - start) & 255
    start += (first == _MINUS) | (first == _PLUS)
    name = seven_bytes(address + start, min(size - start, 3)) | 0x202020
    is_whole = size - start == 3 or (
        size - start == 8 and name == _INF and seven_bytes(address + start + 3, 5) | 0x2020202020 == _INITY
    )
    if not is_whole or (name != _INF and name != _NAN):
        _refuse_number(address, size, _LETTERS_OF_FLOATS, faults.NOT_A_NUMBER)
    return math.copysign(math.inf if name == _INF else math.nan, -1.0 if first == _MINUS else 1.0)
