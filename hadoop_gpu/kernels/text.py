"""Device code that reads, compares and writes text."""

from typing import Any, NamedTuple

from hadoop_gpu.kernels.language import (
    ByKind,
    address_of,
    bytes_at,
    bytes_equal_to,
    if_parallel,
    long_at,
    longs_at,
    shift_left,
    sign_and_size,
    trailing_zeros,
    unsigned_less,
    unsigned_shift_right,
    wrapping_add,
    wrapping_multiply,
)

_ZERO, _MINUS = b"0-"
# Those that job code may use, as `codecs` names them. In each, ASCII stands for itself.
ENCODINGS = ("utf-8", "ascii", "iso8859-1", "cp1252")
_EACH_BYTE = 0x0101010101010101
_LOW_SEVEN = 0x7F * _EACH_BYTE
_PAGE_BYTES = 4096


class Cased(NamedTuple):
    """Text whose letters from `first` on are yet to change case."""

    text: Any
    first: int


def equal_bytes(word: int, byte: int) -> int:
    """Sets the high bit of each of the word's eight bytes that equals `byte`."""
    difference = word ^ wrapping_multiply(byte, _EACH_BYTE)
    return ~(wrapping_add(difference & _LOW_SEVEN, _LOW_SEVEN) | difference | _LOW_SEVEN)


def seven_bytes(address: int, length: int) -> int:
    """Up to seven bytes as a little-endian integer. It reads only aligned words that hold one of them."""
    length = min(length, 7)
    if length <= 0:
        return 0
    shift = (address & 7) * 8
    low, high = long_at(address & -8), long_at(address + length - 1 & -8)
    joined = unsigned_shift_right(low, shift) | shift_left(shift_left(high, 1), 63 - shift)
    return joined & (1 << 8 * length) - 1


def reads_widely(address: int) -> bool:
    """Whether `bytes_equal_to` may read from there, past the text's end: on a CPU, and within one page of memory."""
    return not if_parallel(1) and address & _PAGE_BYTES - 1 <= _PAGE_BYTES - 64


def find_byte(base: int, at: int, end: int, byte: int) -> int:
    """Returns the first place of the byte in `base[at:end]`, or `end`. A GPU reads whole, aligned words."""
    while reads_widely(base + at) and at < end:
        places = bytes_equal_to(longs_at(base + at), 0, byte)
        if places:
            return min(at + trailing_zeros(places), end)
        at += 64
    if at >= end:
        return end
    word = base + at & -8
    found = equal_bytes(long_at(word), byte) & shift_left(-1, 8 * (base + at - word))
    while not found and word + 8 < base + end:
        word += 8
        found = equal_bytes(long_at(word), byte)
    return min(word - base + (trailing_zeros(found) >> 3), end)


def is_utf8(address: int, size: int) -> bool:
    text, at = bytes_at(address), 0
    while at < size and not seven_bytes(address + at, size - at) & ~_LOW_SEVEN:
        at += 7
    while at < size:
        first = text[at] + 0
        more = (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)
        if 0x80 <= first < 0xC2 or first > 0xF4 or at + more >= size:
            return False
        code = first & 0x3F >> more
        for place in range(at + 1, at + more + 1):
            code = code << 6 | text[place] + 0 & 0x3F if text[place] + 0 & 0xC0 == 0x80 else -1
        if more and (code < (0x80, 0x800, 0x10000)[more - 1] or code >> 11 == 0x1B or code > 0x10FFFF):
            return False
        at += more + 1
    return True


def compare(a: int, a_length: int, b: int, b_length: int, start: int) -> int:
    """Compares the bytes at two addresses from `start` on. The result is negative, zero or positive."""
    first, second = bytes_at(a), bytes_at(b)
    for at in range(start, min(a_length, b_length)):
        if first[at] != second[at]:
            return -1 if first[at] < second[at] else 1
    return a_length - b_length


def _plain_size(text: Any) -> int:
    return len(text)


def _cased_size(text: Any) -> int:
    return len(text.text)


def _plain_byte(text: Any, at: int) -> int:
    return int(text[at]) + 0


def _cased_byte(text: Any, at: int) -> int:
    byte = int(text.text[at]) + 0
    return byte ^ 32 if unsigned_less(byte - text.first, 26) else byte


def _spell_text(value: Any, target: Any, at: int, limit: int) -> int:
    size = size_of(value)
    if at + size <= limit:
        for index in range(size):
            target[at + index] = byte_of(value, index)
    return at + size


def tenth(size: int) -> int:
    """Divides an unsigned integer by ten."""
    return unsigned_shift_right(size, 1) // 5


def spell_integer(value: Any, target: Any, at: int, limit: int) -> int:
    is_negative, size = sign_and_size(value)
    end, left = at + 1 + is_negative, tenth(size)
    while left:
        end, left = end + 1, tenth(left)
    if end <= limit:
        target[at] = _MINUS
        for place in range(end - 1, at - 1 + is_negative, -1):
            rest = tenth(size)
            target[place] = _ZERO + wrapping_add(size, wrapping_multiply(rest, -10))
            size = rest
    return end


def _spell_parts(value: Any, target: Any, at: int, limit: int) -> int:
    return spell(value[1:], target, spell(value[0], target, at, limit), limit)


def _spell_nothing(value: Any, target: Any, at: int, limit: int) -> int:
    return at


def _array_address(value: Any) -> int:
    return address_of(value)


def _no_address(value: Any) -> int:
    return 0


_WANTED = 'text is needed here: a slice of the record, a parameter, a buffer or b"..."'
size_of = ByKind(_WANTED, (("bytes", _plain_size), ("Cased", _cased_size)))
byte_of = ByKind(_WANTED, (("bytes", _plain_byte), ("Cased", _cased_byte)))
# Writes a key or a value from its parts, if it ends within the limit, and returns where it ends.
spell = ByKind(
    'bytes are emitted as text (b"..." for a literal), an integer or a tuple of those',
    (
        ("bytes", _spell_text),
        ("Cased", _spell_text),
        ("integer", spell_integer),
        ("tuple", _spell_parts),
        ("empty", _spell_nothing),
    ),
)
# Where a value's bytes lie already, or 0.
address_if_plain = ByKind("", (("bytes", _array_address), ("other", _no_address)))
