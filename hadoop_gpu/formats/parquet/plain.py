"""Device code that turns one stored value of a fixed width into a column's cells."""

from typing import Any

from hadoop_gpu.formats.parquet.layout import (
    BIG_ENDIAN,
    BIT,
    FLOAT32,
    INT96,
    NANOSECONDS,
    SIGNED,
    UNSIGNED,
    bits_at,
)
from hadoop_gpu.kernels.dates import DAY, FIRST_DAY, LAST_DAY
from hadoop_gpu.kernels.language import INFINITY_BITS, float_to_bits, shift_left, unsigned_shift_right

_JULIAN_DAY_OF_1970 = 2_440_588
_LOW_HALF = 0xFFFFFFFF


def value_at(words: Any, at: int, index: int, form: int, width: int) -> tuple[int, int]:
    """Returns the two words of value number `index` from byte `at` on. One that must be refused needs both."""
    if form == BIT:
        return bits_at(words, 8 * at + index) & 1, 0
    bit, spare = 8 * (at + index * width), 64 - 8 * width
    word = bits_at(words, bit)
    if form == SIGNED:
        word = shift_left(word, spare) >> spare
    elif form == UNSIGNED:
        word &= _LOW_HALF
    elif form == BIG_ENDIAN:
        if spare < 0:
            return _reversed(bits_at(words, bit - spare)), _reversed(word) >> 64 + spare
        word = _reversed(word) >> spare
    elif form == FLOAT32:
        word = _widened(word)
    elif form == INT96:
        day = (bits_at(words, bit + 64) & _LOW_HALF) - _JULIAN_DAY_OF_1970
        if word < 0 or not FIRST_DAY <= day <= LAST_DAY:
            return 0, 1
        word = day * DAY + word // 1000
    else:
        micros = word // 1000
        if word % 1000 and form == NANOSECONDS:
            return 0, 1
        word = micros + (word < 0 and word % 1000 != 0)
    return word, word >> 63


def _reversed(word: int) -> int:
    word = shift_left(word & 0x00FF00FF00FF00FF, 8) | word >> 8 & 0x00FF00FF00FF00FF
    word = shift_left(word & 0x0000FFFF0000FFFF, 16) | word >> 16 & 0x0000FFFF0000FFFF
    return shift_left(word, 32) | unsigned_shift_right(word, 32)


def _widened(word: int) -> int:
    """Returns the bits of the 64-bit float that equals the 32-bit one in the low half."""
    sign, exponent, fraction = shift_left(word >> 31, 63), word >> 23 & 255, word & (1 << 23) - 1
    if exponent == 0:
        return sign | float_to_bits(fraction * 2.0**-149)
    if exponent == 255:
        return sign | INFINITY_BITS | fraction << 29 | (1 << 51 if fraction else 0)
    return sign | exponent + 1023 - 127 << 52 | fraction << 29
