"""Turns numbers of any stored type into rows of float64 on the device, and finds those that are not finite."""

import math
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.formats.tables.binary import BIG_ENDIAN, FLOAT, LONG, SIGNED, TOTAL_MARK
from hadoop_gpu.formats.tables.parsing import BAD, HAS_LONG_INTEGERS, LEFT_OUT
from hadoop_gpu.kernels.language import (
    Bytes,
    Float32s,
    Float64s,
    Int64s,
    accumulate,
    bits_to_float,
    first_thread,
    leading_zeros,
    shift_left,
    thread_count,
    trailing_zeros,
    unsigned_shift_right,
    wrapping_multiply,
)

# A thread takes so many of a row's columns, so that few, wide rows still fill a GPU.
_RUN = 16


def widen(
    data: Array, layout: Array, width: int, first: int, count: int, rounds: bool
) -> tuple[Array, Array, np.ndarray]:
    """Returns some rows, their states, and the launch's notes."""
    device, threads = data.device, count * -(-width // _RUN)
    rows = device.empty((count, width), np.float64)
    states, notes = device.zeros(count, np.uint8), device.zeros(2, np.int64)
    shape = (first, count, width, int(len(layout) > width), int(rounds))
    device.launch(_widen, threads, data, data, data, layout, *shape, rows, states, notes)
    return rows, states, notes.to_host()


def _short_float(bits: int, fraction_bits: int, exponent_bits: int) -> float:
    top = (1 << exponent_bits) - 1
    exponent, fraction = bits >> fraction_bits & top, bits & ((1 << fraction_bits) - 1)
    if exponent == top:
        value = math.inf if fraction == 0 else math.nan
    else:
        unit = bits_to_float((max(exponent, 1) - (top >> 1) - fraction_bits + 1023) << 52)
        value = (fraction + (min(exponent, 1) << fraction_bits)) * unit
    return -value if bits >> (fraction_bits + exponent_bits) else value


def _bits(data: Any, at: int, kind: int) -> int:
    size, bits = kind & (SIGNED - 1), 0
    for index in range(size):
        bits = shift_left(bits, 8) | (data[at + (index if kind & BIG_ENDIAN else size - 1 - index)] + 0)
    return bits


def _is_long(bits: int, kind: int) -> bool:
    """Of a 64-bit integer: whether float64 cannot hold it."""
    size = wrapping_multiply(bits, -1) if kind & SIGNED and bits < 0 else bits
    return leading_zeros(size) + trailing_zeros(size) < 64 - 53


def _number(bits: int, kind: int) -> float:
    size = kind & (SIGNED - 1)
    if kind & FLOAT:
        if size == 8:
            return bits_to_float(bits)
        return _short_float(bits, 23, 8) if size == 4 else _short_float(bits, 10, 5)
    if kind & SIGNED:
        return float(shift_left(bits, 64 - 8 * size) >> (64 - 8 * size))
    # Halving keeps the last bit, which may decide the rounding.
    return float(bits) if bits >= 0 else float(unsigned_shift_right(bits, 1) | (bits & 1)) * 2.0


def _widen(
    data: Bytes,
    singles: Float32s,
    doubles: Float64s,
    layout: Int64s,
    first: int,
    count: int,
    width: int,
    has_marks: int,
    rounds: int,
    rows: Float64s,
    states: Bytes,
    notes: Int64s,
) -> None:
    runs = (width + _RUN - 1) // _RUN
    for item in range(first_thread(), count * runs, thread_count()):
        row = item if runs == 1 else item // runs
        begin, is_good, has_long = (item - row * runs) * _RUN, True, False
        for column in range(begin, min(begin + _RUN, width)):
            at, kind = layout[3 * column] + (first + row) * layout[3 * column + 1], layout[3 * column + 2]
            if kind == FLOAT + 8:
                value = doubles[at >> 3]
            elif kind == FLOAT + 4:
                value = singles[at >> 2]
            else:
                bits = _bits(data, at, kind)
                value = _number(bits, kind)
                if abs(value) >= LONG and kind & FLOAT == 0:
                    has_long |= _is_long(bits, kind)
            rows[row * width + column] = value
            is_good &= abs(value) < math.inf
        if has_marks != 0 and begin == 0:
            mark = _bits(
                data, layout[3 * width] + (first + row) * layout[3 * width + 1], layout[3 * width + 2]
            )
            is_good &= mark != TOTAL_MARK
            has_long |= mark > TOTAL_MARK
        if has_long:
            notes[HAS_LONG_INTEGERS] = 1
            is_good &= rounds != 0
        if not is_good:
            states[row] = BAD
            accumulate(notes, LEFT_OUT, 1)


KERNELS = (_widen,)
