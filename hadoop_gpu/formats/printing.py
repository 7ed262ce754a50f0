"""Prints numbers on the device, exactly as Python's `repr` does."""

from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import BYTES, FLOAT, INT, INT128, Type
from hadoop_gpu.devices.base import Kernel
from hadoop_gpu.kernels import wide
from hadoop_gpu.kernels.digits import shortest
from hadoop_gpu.kernels.language import (
    INFINITY_BITS,
    SIGN_BIT,
    Int64s,
    first_thread,
    thread_count,
)
from hadoop_gpu.kernels.text import spell_integer

_ZERO, _PLUS, _MINUS, _POINT, _COMMA, _E = b"0+-.,e"
_INF_NAN = np.frombuffer(b"infnan", np.uint8)
FLOAT_BYTES, INT128_BYTES = 24, 40


def kernels(type: Type) -> list[Kernel]:
    own = [strings.spelling_kernel(SPELLINGS[type.item][0])] if type.item in SPELLINGS else []
    return own + [_join_cells] * (type.length is not None)


def printed(column: Column) -> Column:
    """Returns each row's text. A list's numbers are joined by commas."""
    cells = (
        strings.as_text(column)
        if column.type.item in (BYTES, INT)
        else strings.spelled(column, *SPELLINGS[column.type.item])
    )
    if column.type.width == 1:
        return cells
    text, offsets = strings.pack((cells, _COMMA))
    rows = Column.empty(column.device, BYTES, len(column), (text,))
    column.device.launch(
        _join_cells, len(rows), text.address, offsets, len(rows), column.type.width, rows.cells
    )
    return rows


def _join_cells(base: int, offsets: Int64s, count: int, width: int, views: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        views[2 * row] = base + offsets[row * width]
        views[2 * row + 1] = offsets[row * width + width] - offsets[row * width] - 1


def spell_float(cells: Any, index: int, text: Any, at: int) -> int:
    bits = cells[index] & ~SIGN_BIT
    text[at] = _MINUS
    at += cells[index] < 0 and bits <= INFINITY_BITS
    if bits >= INFINITY_BITS:
        for place in range(3):
            text[at + place] = _INF_NAN[place + 3 * (bits > INFINITY_BITS)]
        return at + 3
    digits, power = shortest(bits) if bits else (0, 0)
    while digits and digits % 100_000_000 == 0:
        digits, power = digits // 100_000_000, power + 8
    while digits and digits % 10 == 0:
        digits, power = digits // 10, power + 1
    count, rest = 1, digits // 10
    while rest:
        count, rest = count + 1, rest // 10
    leading = count + power - 1
    is_plain = -4 <= leading < 16
    # From here on, a place is counted from the point, which follows the first digit if there is an exponent.
    lowest = power if is_plain else 1 - count
    first, last = max(leading, 0) if is_plain else 0, min(lowest, -1) if is_plain else lowest
    text[at + first + 1] = _POINT
    for place in range(last, first + 1):
        text[at + first - place + (place < 0)] = _ZERO + (digits % 10 if place >= lowest else 0)
        digits = digits // 10 if place >= lowest else digits
    at += first - last + 1 + (last < 0)
    if is_plain:
        return at
    text[at], text[at + 1], text[at + 2] = _E, _MINUS if leading < 0 else _PLUS, _ZERO
    return spell_integer(abs(leading), text, at + 2 + (abs(leading) < 10), at + 5)


def spell_scaled(low: int, high: int, scale: int, text: Any, at: int) -> int:
    """Writes an unsigned 128-bit integer, with a point before its last `scale` digits if there are any."""
    end = at
    while low or high or end - at <= scale + (scale > 0):  # The digits come in reverse.
        if scale and end - at == scale:
            text[end] = _POINT
        else:
            low, high, digit = wide.tenth(low, high)
            text[end] = _ZERO + digit
        end += 1
    for place in range((end - at) // 2):
        text[at + place], text[end - 1 - place] = text[end - 1 - place], text[at + place]
    return end


def _spell_int128(cells: Any, index: int, text: Any, at: int) -> int:
    low, high = cells[2 * index], cells[2 * index + 1]
    if high == low >> 63:
        return spell_integer(low, text, at, at + INT128_BYTES)
    text[at] = _MINUS
    size = wide.negated_if(high < 0, low, high)
    return spell_scaled(size[0], size[1], 0, text, at + (high < 0))


SPELLINGS = {
    FLOAT: (spell_float, FLOAT_BYTES),
    INT128: (_spell_int128, INT128_BYTES),
    INT: strings.INTEGER_SPELLING,
}
