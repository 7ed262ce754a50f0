"""Device code for 128-bit integers, each as its low word and its high word, in two's complement."""

from hadoop_gpu.kernels.language import (
    shift_left,
    unsigned_less,
    unsigned_multiply_high,
    unsigned_shift_right,
    wrapping_add,
    wrapping_multiply,
)

HALF_EVEN, HALF_UP, DOWN = range(3)
# Python works out the words of ten to the 38th.
_LIMIT_HIGH, _LIMIT_LOW = 10**38 >> 64, 10**38 % 2**64


def add(low: int, high: int, other_low: int, other_high: int) -> tuple[int, int]:
    total = wrapping_add(low, other_low)
    return total, wrapping_add(wrapping_add(high, other_high), unsigned_less(total, low))


def negated_if(is_negative: int, low: int, high: int) -> tuple[int, int]:
    return add(~low, ~high, 1, 0) if is_negative else (low, high)


def times(low: int, high: int, factor: int) -> tuple[int, int]:
    """The factor is not negative."""
    carry = unsigned_multiply_high(low, factor)
    return wrapping_multiply(low, factor), wrapping_add(wrapping_multiply(high, factor), carry)


def has_38_digits_at_most(low: int, high: int) -> bool:
    low, high = negated_if(high < 0, low, high)
    return unsigned_less(high, _LIMIT_HIGH) or (high == _LIMIT_HIGH and unsigned_less(low, _LIMIT_LOW))


def tenth(low: int, high: int) -> tuple[int, int, int]:
    """Divides an unsigned integer by ten, in three steps. Returns the quotient's words and the remainder."""
    top = unsigned_shift_right(high, 1) // 5
    upper = wrapping_add(high, wrapping_multiply(top, -10)) << 32 | unsigned_shift_right(low, 32)
    lower = upper % 10 << 32 | low & 0xFFFFFFFF
    return shift_left(upper // 10, 32) | lower // 10, top, lower % 10


def without_digits(low: int, high: int, count: int, rounding: int) -> tuple[int, int]:
    """Drops so many of the last decimal digits."""
    is_negative, digit, rest = high < 0, 0, 0
    low, high = negated_if(is_negative, low, high)
    for _ in range(count):
        rest |= digit
        low, high, digit = tenth(low, high)
    is_tie_to_even = rounding == HALF_EVEN and digit == 5 and rest == 0 and low & 1 == 0
    low, high = add(low, high, (rounding != DOWN and digit >= 5 and not is_tie_to_even) + 0, 0)
    return negated_if(is_negative, low, high)


def approximate(low: int, high: int) -> float:
    """It is the nearest float if the integer fits one word, and within two of its last places otherwise."""
    return (float(high) + (low < 0)) * 2.0**64 + float(low)
