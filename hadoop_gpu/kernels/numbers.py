"""Decimal text to the nearest float64, as device code.

Three stages, each rarer than the last: one exact multiplication or division (Clinger); a product with 128
bits of the power of ten (Eisel and Lemire), which settles every number of up to 19 digits; and a comparison
with all the digits of the point halfway between two floats.
"""

import math
from typing import Any

import numpy as np

from hadoop_gpu.kernels.language import (
    bits_to_float,
    leading_zeros,
    shift_left,
    stack_words,
    unsigned_less,
    unsigned_multiply_high,
    unsigned_shift_right,
    wrapping_add,
    wrapping_multiply,
)

_ZERO, _PLUS, _MINUS, _LOWER_E, _UPPER_E = b"0+-eE"
# Printing the smallest floats takes powers above any that parsing does.
MIN_POWER, _MAX_POWER, _LAST_POWER = -342, 308, 324
_MAX_DIGITS = 19
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_BILLION = 10**9


def _leading_bits_of_powers() -> np.ndarray:
    words = bytearray()
    for power in range(MIN_POWER, _LAST_POWER + 1):
        five = 5 ** abs(power)
        bits = (five << 128) >> five.bit_length() if power >= 0 else (1 << five.bit_length() + 127) // five
        words += bits.to_bytes(16, "big")
    return np.frombuffer(words, ">i8").astype(np.int64)


POWER_BITS = _leading_bits_of_powers()


def parse_float(text: Any, at: int, end: int, point: int) -> tuple[float, int]:
    """Returns the number that starts at `at` and the place after it, or -1 if none starts there."""
    first = text[at] if at < end else 0
    negative = first == _MINUS
    start = at + (negative | (first == _PLUS))
    digits, at = _read_digits(text, start, end, 0)
    count, power = at - start, 0
    if at < end and text[at] == point:
        fraction = at + 1
        digits, at = _read_digits(text, fraction, end, digits)
        count, power = count + at - fraction, fraction - at
    if count == 0:
        return 0.0, -1
    stop = at
    if at < end and (text[at] == _LOWER_E or text[at] == _UPPER_E):
        exponent, at = _read_exponent(text, at + 1, end)
        power += exponent
    if count <= _MAX_DIGITS and 0 <= digits <= 2**53 and -22 <= power <= 22:
        value = digits / _EXACT_POWERS[-power] if power <= 0 else digits * _EXACT_POWERS[power]
    else:
        value = _round_long(text, start, stop, digits, count, power)
    return value * (1 - 2 * negative), at


def parse_int(text: Any, at: int, end: int) -> tuple[int, int]:
    """Returns the integer that starts at `at` and the place after it, or -1 if there is none that fits."""
    sign = -1 if at < end and text[at] == _MINUS else 1
    start = at = at + (at < end and (sign < 0 or text[at] == _PLUS))
    value = 0
    while at < end and unsigned_less(text[at] - _ZERO, 10):
        longer = wrapping_add(wrapping_multiply(value, 10), sign * (text[at] - _ZERO))
        if not -(2**63 // 10) <= value <= 2**63 // 10 or (longer != 0 and (longer < 0) != (sign < 0)):
            return 0, -1
        value, at = longer, at + 1
    return value, at if at > start else -1


def _read_digits(text: Any, at: int, end: int, digits: int) -> tuple[int, int]:
    while at < end:
        digit = text[at] - _ZERO
        if not unsigned_less(digit, 10):
            break
        digits = wrapping_add(wrapping_multiply(digits, 10), digit)
        at += 1
    return digits, at


def _read_exponent(text: Any, at: int, end: int) -> tuple[int, int]:
    negative = at < end and text[at] == _MINUS
    if at < end and (negative or text[at] == _PLUS):
        at += 1
    start, exponent = at, 0
    while at < end and unsigned_less(text[at] - _ZERO, 10):
        exponent = min(exponent * 10 + text[at] - _ZERO, _BILLION)
        at += 1
    return -exponent if negative else exponent, at if at > start else -1


def _round_long(text: Any, start: int, stop: int, digits: int, count: int, power: int) -> float:
    inexact = False
    if count > _MAX_DIGITS:
        digits, count = 0, 0
        for at in range(start, stop):
            digit = text[at] - _ZERO
            if digit < 0 or (digit == 0 and count == 0):
                continue
            if count < _MAX_DIGITS:
                digits = wrapping_add(wrapping_multiply(digits, 10), digit)
            else:
                inexact |= digit != 0
                power += 1
            count += 1
    if digits == 0 or power < MIN_POWER:
        return 0.0
    if power > _MAX_POWER:
        return math.inf

    # The value is (high + low / 2**64) * 2**unit, and less than 2 more in `low` if no digit was dropped.
    zeros = leading_zeros(digits)
    digits = shift_left(digits, zeros)
    table = POWER_BITS  # Each mention would compile a copy.
    upper, lower = int(table[2 * (power - MIN_POWER)]), int(table[2 * (power - MIN_POWER) + 1])
    carry = unsigned_multiply_high(digits, lower)
    low = wrapping_add(wrapping_multiply(digits, upper), carry)
    high = wrapping_add(unsigned_multiply_high(digits, upper), unsigned_less(low, carry))
    unit = (power * 217706 >> 16) + 1 - zeros
    dropped = max(11 - leading_zeros(high), -1074 - unit)
    unit += dropped
    if unit > 971:
        return math.inf
    mantissa = unsigned_shift_right(high, dropped) if dropped < 64 else 0

    side = 2
    if dropped < 63:
        past_half = (high & ((1 << dropped) - 1)) - (1 << dropped - 1)
        at_half = not inexact and ((past_half == 0 and low == 0) or (past_half == -1 and -2 <= low < 0))
        if at_half:
            # A power of five under 2**63 cannot bring a number this near without an exact tie.
            side = 0 if -27 <= power <= 27 else 2
        elif past_half > 0 or (past_half == 0 and low != 0):
            side = 1
        elif past_half < (-17 if inexact else 0):
            side = -1
    if side == 2:
        last_power = power - max(count - _MAX_DIGITS, 0)
        side = _side_of_half(text, start, stop, last_power, 2 * mantissa + 1, unit - 1)
    return bits_to_float(((unit + 1074) << 52) + mantissa + (side > 0 or (side == 0 and mantissa & 1 == 1)))


def _side_of_half(text: Any, start: int, stop: int, last_power: int, odd: int, twos: int) -> int:
    """Compares the text's digits, the last of which counts 10**last_power, with odd * 2**twos."""
    words = stack_words(88)
    words[0], words[1] = odd % _BILLION, odd // _BILLION
    used = 2
    for done in range(0, abs(twos), 12):
        factor = 1
        for _ in range(min(12, abs(twos) - done)):
            factor *= 2 if twos > 0 else 5
        carry = 0
        for index in range(used):
            carry += words[index] * factor
            words[index] = carry % _BILLION
            carry //= _BILLION
        if carry:
            words[used] = carry
            used += 1

    # From the lowest place up, the last difference decides.
    side, at, half_power = 0, stop - 1, min(twos, 0)
    index, word = 0, 0
    for place in range(min(last_power, half_power), max(last_power + stop - start, half_power + 9 * used)):
        ours = theirs = 0
        if place >= last_power:
            if at >= start and text[at] < _ZERO:
                at -= 1
            ours = text[at] - _ZERO if at >= start else 0
            at -= 1
        if place >= half_power:
            if (place - half_power) % 9 == 0:
                word = words[index] if index < used else 0
                index += 1
            theirs = word % 10
            word //= 10
        if ours != theirs:
            side = 1 if ours > theirs else -1
    return side
