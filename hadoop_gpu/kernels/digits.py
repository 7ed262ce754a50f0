"""Device code that finds the decimal digits of a float, and writes numbers as Python's formats do.

The shortest digits that read back as a float come from Giulietti's Schubfach method: the ends of the interval that
rounds to it are scaled by a power of ten, and at most two candidates of each length can lie between them.

A function that writes takes the address and the size of the free room last, and returns the size that it needs.
"""

from hadoop_gpu.kernels import faults
from hadoop_gpu.kernels.language import (
    bits_to_float,
    bytes_at,
    fail,
    large,
    leading_zeros,
    shift_left,
    trailing_zeros,
    unsigned_less,
    unsigned_multiply_high,
    unsigned_shift_right,
    wrapping_add,
    wrapping_multiply,
)
from hadoop_gpu.kernels.numbers import MIN_POWER, POWER_BITS
from hadoop_gpu.kernels.text import tenth

_ZERO, _PLUS, _MINUS, _POINT = b"0+-."
# Up to here, a power of ten has no more than 128 significant bits.
_LAST_EXACT_POWER = 55
_LAST_POWER_OF_FIVE, _MOST_DIGITS = 27, 18


def _times(upper: int, lower: int, factor: int) -> int:
    """Multiplies by a 128-bit fraction. The lowest bit is set if the product is not whole."""
    carry = unsigned_multiply_high(lower, factor)
    middle = wrapping_add(wrapping_multiply(upper, factor), carry)
    return unsigned_multiply_high(upper, factor) + unsigned_less(middle, carry) | unsigned_less(1, middle)


def shortest(bits: int) -> tuple[int, int]:
    """Returns the digits of a positive, finite float, and the power of ten that the last one counts."""
    fraction, exponent = bits & (1 << 52) - 1, bits >> 52
    mantissa, twos = fraction | min(exponent, 1) << 52, max(exponent, 1) - 1075
    # Below a power of two, floats lie twice as close together.
    is_uneven = int(fraction == 0 and exponent > 1)
    power = twos * 1262611 - is_uneven * 524031 >> 22
    at, shift = 2 * (-power - MIN_POWER), twos + (-power * 217706 >> 16) + 1
    upper, lower = int(POWER_BITS[at]), int(POWER_BITS[at + 1])
    if not 0 <= -power <= _LAST_EXACT_POWER:  # The table rounds down, and the method needs it rounded up.
        lower = wrapping_add(lower, 1)
    # These three count quarters of the last digit.
    least = _times(upper, lower, 4 * mantissa - 2 + is_uneven << shift) + (mantissa & 1)
    middle = _times(upper, lower, 4 * mantissa << shift)
    most = _times(upper, lower, 4 * mantissa + 2 << shift) - (mantissa & 1)
    digits = middle >> 2
    fewer = digits // 10
    if digits >= 10 and (least <= 40 * fewer) != (40 * fewer + 40 <= most):
        return fewer + (40 * fewer + 40 <= most), power + 1
    if (least <= 4 * digits) != (4 * digits + 4 <= most):
        return digits + (4 * digits + 4 <= most), power
    return digits + (middle + (digits & 1) > 4 * digits + 2), power


@large
def shortest_or_zero(bits: int) -> tuple[int, int]:
    return shortest(bits) if bits else (0, 0)


def _power(base: int, exponent: int) -> int:
    result = 1
    for _ in range(exponent):
        result *= base
    return result


@large
def scaled(bits: int, places: int) -> int:
    """Rounds a positive float times 10**places to an integer, exactly. Python takes over where that needs 63 bits."""
    mantissa = bits & (1 << 52) - 1 | min(bits >> 52, 1) << 52
    shift = 1075 - max(bits >> 52, 1) - places
    if places > _LAST_POWER_OF_FIVE or bits_to_float(bits) >= 2.0**62:
        fail(faults.RARE_TEXT)
    if places < 0:
        whole, unit = int(bits_to_float(bits)), _power(10, -places)
        is_above = whole != bits_to_float(bits) or whole // unit & 1 == 1
        return whole // unit + (2 * (whole % unit) + is_above > unit)
    five = _power(5, places)
    high, low = unsigned_multiply_high(mantissa, five), wrapping_multiply(mantissa, five)
    if shift <= 0:
        if high or leading_zeros(low) <= -shift:
            fail(faults.RARE_TEXT)
        return low << -shift
    if shift > 64:
        halves = high >> min(shift - 65, 63)
    else:
        halves = unsigned_shift_right(low, shift - 1) | shift_left(high << 1, 64 - shift)
        if high >> shift - 1 or halves < 0:
            fail(faults.RARE_TEXT)
    return (halves >> 1) + (halves & 1 == 1 and (halves & 2 == 2 or trailing_zeros(mantissa) < shift - 1))


@large
def significant(bits: int, count: int) -> tuple[int, int]:
    """Returns that many digits of a positive float, and the power of ten that the last one counts."""
    if count > _MOST_DIGITS:
        fail(faults.RARE_TEXT)
    # The estimate of the leading digit's power is right, or one too low.
    places = count - 1 - (((bits >> 52) - 1023) * 1262611 >> 22 if bits else 0)
    while True:
        found = scaled(bits, places)
        if found < _power(10, count):
            return found, -places
        places -= 1


@large
def put_digits(
    size: int, bits: int, letter: int, least: int, places: int, separator: int, target: int, room: int
) -> int:
    """Writes an unsigned integer with at least `least` digits, the last `places` of them after a point.

    A digit has that many bits, or is decimal for 0. `letter` stands for ten.
    """
    count, rest, group = 0, size, 4 if bits else 3
    while rest or count < least:
        count, rest = count + 1, unsigned_shift_right(rest, bits) if bits else tenth(rest)
    at = length = count + (places > 0) + ((count - places - 1) // group if separator else 0)
    for place in range(count if length <= room else 0):
        if place and (place == places or (separator and place > places and (place - places) % group == 0)):
            at -= 1
            bytes_at(target)[at] = _POINT if place == places else separator
        rest = unsigned_shift_right(size, bits) if bits else tenth(size)
        digit = wrapping_add(size, wrapping_multiply(rest, -(1 << bits) if bits else -10))
        at, size = at - 1, rest
        bytes_at(target)[at] = _ZERO + digit if digit < 10 else letter + digit - 10
    return length


@large
def put_float(
    digits: int, power: int, lowest: int, limit: int, strips: int, adds_zero: int, separator: int, letter: int,
    target: int, room: int,
) -> int:  # fmt: skip
    """Writes digits * 10**power, with an exponent unless the leading digit's is from `lowest` and below `limit`."""
    while strips and digits % 10 == 0 and (digits or power < 0):
        digits, power = digits // 10, power + 1
    count, rest = 1 if digits else 1 - power, digits // 10
    while rest:
        count, rest = count + 1, rest // 10
    leading = count + power - 1
    is_plain = lowest <= leading < limit
    places = max(-power, adds_zero) if is_plain else count - 1
    digits *= _power(10, power + places) if is_plain else 1
    size = put_digits(digits, 0, 0, places + 1, places, separator, target, room)
    if is_plain:
        return size
    if size + 2 <= room:
        bytes_at(target)[size], bytes_at(target)[size + 1] = letter, _MINUS if leading < 0 else _PLUS
    return size + 2 + put_digits(abs(leading), 0, 0, 2, 0, 0, target + size + 2, room - size - 2)
