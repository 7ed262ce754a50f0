"""The entries of an open-addressed hash table of keys, and how device code finds one.

An entry has two words for its key, and one for its group's number plus one. An integer, or a string of up to 14 bytes
with its length, lies in the two words. A longer string has its length and hash in the first, which is then negative,
and its address in the second.
"""

from typing import Any

from hadoop_gpu.kernels.language import (
    INFINITY_BITS,
    SIGN_BIT,
    longs_at,
    unsigned_shift_right,
    wrapping_multiply,
)
from hadoop_gpu.kernels.text import compare, seven_bytes

IN_USE = 1 << 56
# For job code, a table is described by its address, its entries, the words of each, and its number of groups.
TABLE_WORDS = 4
_INLINE_BYTES = 14
_ODD_ONE, _ODD_TWO = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
_NAN_BITS = INFINITY_BITS | 1 << 51


def words_of_text(address: int, length: int) -> tuple[int, int]:
    if length <= _INLINE_BYTES:
        return length + 1 << 56 | seven_bytes(address, length), IN_USE | seven_bytes(address + 7, length - 7)
    state = length
    for at in range(0, length, 7):
        state = wrapping_multiply(state ^ seven_bytes(address + at, length - at), _ODD_ONE)
        state ^= unsigned_shift_right(state, 29)
    return SIGN_BIT | length << 32 | unsigned_shift_right(state, 32), address


def words_of_integer(value: int) -> tuple[int, int]:
    return IN_USE | value & IN_USE - 1, IN_USE | value >> 56 & 255


def float_as_key(bits: int) -> int:
    """Both zeros are one key, and so are all NaNs."""
    size = bits & ~SIGN_BIT
    return _NAN_BITS if size > INFINITY_BITS else bits if size else 0


def long_length(first: int) -> int:
    return first >> 32 & 0x7FFFFFFF


def home(first: int, second: int) -> int:
    state = wrapping_multiply(first, _ODD_ONE)
    state = wrapping_multiply(
        state ^ unsigned_shift_right(state, 29) ^ (0 if first < 0 else second), _ODD_TWO
    )
    return unsigned_shift_right(wrapping_multiply(state ^ unsigned_shift_right(state, 32), _ODD_ONE), 24)


def is_same_key(first: int, second: int, found: int) -> bool:
    """Takes the second word of an entry whose first word is the key's."""
    return found == second or (
        first < 0 and compare(found, long_length(first), second, long_length(first), 0) == 0
    )


def group_of(table: Any, entries: int, words: int, first: int, second: int, slot: int) -> int:
    """Returns -1 if the key is not there. No thread may be adding to the table."""
    while entries:
        cell = (slot & entries - 1) * words
        if table[cell] == 0:
            break
        if table[cell] == first and is_same_key(first, second, table[cell + 1]):
            return table[cell + 2] - 1
        slot += 1
    return -1


def _group_in(described: int, first: int, second: int) -> int:
    table = longs_at(described)
    return group_of(longs_at(table[0]), table[1], table[2], first, second, home(first, second))


def find_integer(described: int, value: int) -> int:
    first, second = words_of_integer(value)
    return _group_in(described, first, second)


def find_text(described: int, address: int, length: int) -> int:
    first, second = words_of_text(address, length)
    return _group_in(described, first, second)


def paired(earlier: int, group: int, groups: int) -> int:
    """Makes one integer of a group of a key's earlier parts, and one of the `groups` of its next part."""
    return -1 if earlier < 0 or group < 0 else earlier * groups + group


def find_pair(described: int, earlier: int, group: int) -> int:
    """Takes the table of a key's next part, which that of the pairs follows."""
    return find_integer(described + 8 * TABLE_WORDS, paired(earlier, group, longs_at(described)[3]))
