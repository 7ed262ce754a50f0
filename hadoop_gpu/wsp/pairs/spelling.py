"""Writes a key or a value from its parts, as device code. With a limit of 0 it only measures."""

from typing import Any

from hadoop_gpu.kernels.language import (
    ByKind,
    address_of,
    sign_and_size,
    unsigned_shift_right,
    wrapping_add,
    wrapping_multiply,
)
from hadoop_gpu.wsp.helpers import byte_of, size_of

_ZERO, _MINUS = b"0-"


def _spell_text(value: Any, target: Any, at: int, limit: int) -> int:
    size = size_of(value)
    if at + size <= limit:
        for index in range(size):
            target[at + index] = byte_of(value, index)
    return at + size


def _tenth(size: int) -> int:
    """Of an unsigned integer."""
    return unsigned_shift_right(size, 1) // 5


def spell_integer(value: Any, target: Any, at: int, limit: int) -> int:
    is_negative, size = sign_and_size(value)
    end, left = at + 1 + is_negative, _tenth(size)
    while left:
        end, left = end + 1, left // 10
    if end <= limit:
        target[at] = _MINUS
        for place in range(end - 1, at - 1 + is_negative, -1):
            rest = _tenth(size)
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


spell = ByKind(
    'bytes are emitted as text, an integer or a tuple of those; write b"..." for a literal',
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
