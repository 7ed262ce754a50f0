"""Device code for exact sums of floats.

A sum is a long integer that counts the smallest subnormal float. It is cut into limbs of 32 bits, each held in a
cell of 64 so that carries can wait. A float adds to three limbs, and the order of the additions cannot matter.
"""

from typing import Any

from hadoop_gpu.kernels.language import accumulate, bits_to_float, leading_zeros, shift_left

LIMB_BITS = 32
LIMB_MASK = (1 << LIMB_BITS) - 1
# A float's lowest bit lies in a limb below the first of these.
LIMBS_END, ALL_LIMBS = 64, 66


def lowest_limb(bits: int) -> int:
    return max((bits >> 52 & 0x7FF) - 1, 0) >> 5


def limb_values(bits: int) -> tuple[int, int, int]:
    """Returns what a float adds to its lowest limb, and to the next two."""
    exponent = bits >> 52 & 0x7FF
    mantissa, shift = bits & (1 << 52) - 1 | min(exponent, 1) << 52, max(exponent - 1, 0) & LIMB_BITS - 1
    mantissa = (mantissa ^ bits >> 63) - (bits >> 63)
    upper = mantissa >> LIMB_BITS - shift
    return shift_left(mantissa, shift) & LIMB_MASK, upper & LIMB_MASK, upper >> LIMB_BITS


def add_float(cells: Any, cell: int, stride: int, bits: int, times: int) -> None:
    """`cell` is the float's lowest limb. Adding it -1 times leaves each limb as it was before."""
    low, middle, high = limb_values(bits)
    accumulate(cells, cell, times * low)
    accumulate(cells, cell + stride, times * middle)
    accumulate(cells, cell + 2 * stride, times * high)


def _power_of_two(exponent: int) -> float:
    return bits_to_float(exponent + 1023 << 52)


def rounded(cells: Any, first: int, stride: int, limbs: int, low: int) -> float:
    """Returns the float nearest to the sum in so many limbs from limb `low` up, which may be infinite."""
    carry = 0
    for limb in range(limbs):
        carry = cells[first + limb * stride] + carry >> LIMB_BITS
    sign, carry = -1 if carry < 0 else 1, 0
    # The highest limb in use, the two below it, and whether any is in use below those.
    top = high = middle = least = rest = 0
    previous = earlier = earliest = 0
    for limb in range(limbs + 1):
        carry += sign * cells[first + limb * stride] if limb < limbs else 0
        own, carry = carry & LIMB_MASK, carry >> LIMB_BITS
        if own:
            top, high, middle, least, rest = limb, own, previous, earlier, earliest
        previous, earlier, earliest = own, previous, earliest | earlier
    # Keep the leading 62 bits, and let the last stand for all below, so that the conversion rounds rightly.
    length, below = 64 - leading_zeros(high), middle << 31 | least >> 1
    tail = below >> length + 1
    is_inexact = tail << length + 1 != below or least & 1 != 0 or rest != 0
    exponent = (top + low) * LIMB_BITS + length - 62 - 1074
    leading = float(sign * (high << 62 - length | tail | int(is_inexact)))
    return leading * _power_of_two(exponent >> 1) * _power_of_two(exponent - (exponent >> 1))
