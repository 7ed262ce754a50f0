"""Rows or centres in half precision, in the order in which the tensor cores take them."""

from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    Float32s,
    Float64s,
    Int32s,
    Int64s,
    atomic_unsigned_max,
    first_thread,
    float_to_bits,
    shift_left,
    thread_count,
)
from hadoop_gpu.kernels.warps import TILE, WARP, from_half, to_half
from hadoop_gpu.operators.nearest.exact import ORIGIN, SCALE
from hadoop_gpu.operators.nearest.strands import sum_with

_STEP = 16
# The bias of the centres that fill up a tile.
NEVER_WINS = 3e38


class Packed(NamedTuple):
    """Rows or centres as `HalfScores` takes them, with half of each one's squared length and squared loss."""

    words: Array
    squares: Array
    losses: Array
    # The largest of each.
    largest: Array


def pack(rows: Array, frame: Array, sign: int) -> Packed:
    device, groups, steps = rows.device, -(-len(rows) // TILE), -(-rows.shape[1] // _STEP)
    packed = _with_room(device, groups, steps, device.zeros(2, np.float64))
    device.launch(_pack, groups * 4 * WARP, rows, *rows.shape, groups, steps, frame, sign, *packed)
    return packed


def gather(packed: Packed, chosen: Array, count: Array | None = None) -> Packed:
    """Some of the rows, with the whole's largest sizes. If `count` is given, it says how many of them to take."""
    device, groups, steps = chosen.device, -(-len(chosen) // TILE), packed.words.shape[1]
    some = _with_room(device, groups, steps, packed.largest)
    counted = len(chosen), count or 0, int(count is not None)
    device.launch(_gather, groups * 4 * WARP, *packed[:3], steps, chosen, *counted, *some[:3])
    return some


def _with_room(device: Device, groups: int, steps: int, largest: Array) -> Packed:
    squares, losses = (device.empty(groups * TILE, np.float32) for _ in range(2))
    return Packed(device.empty((groups, steps, 4, WARP, 2), np.int64), squares, losses, largest)


def _narrow_pair(
    rows: Any, row: int, column: int, columns: int, frame: Any, scale: float
) -> tuple[int, float, float]:
    """Two columns as one word, the sum of their squares, and that of what they lose."""
    one = (rows[row * columns + column] - frame[ORIGIN + column]) * scale if column < columns else 0.0
    other = (
        (rows[row * columns + column + 1] - frame[ORIGIN + column + 1]) * scale
        if column + 1 < columns
        else 0.0
    )
    low, high = to_half(one), to_half(other)
    lost, also_lost = one - from_half(low), other - from_half(high)
    return low | high << 16, one * one + other * other, lost * lost + also_lost * also_lost


def _pack(
    rows: Float64s,
    count: int,
    columns: int,
    groups: int,
    steps: int,
    frame: Float64s,
    sign: int,
    words: Int64s,
    squares: Float32s,
    losses: Float32s,
    largest: Int64s,
) -> None:
    scale = frame[SCALE] * sign
    for item in range(first_thread(), groups * 4 * WARP, thread_count()):
        upper = (item >> 5 << 4) + (item >> 2 & 7)
        top, bottom = min(upper, count - 1), min(upper + 8, count - 1)
        top_square = top_loss = bottom_square = bottom_loss = 0.0
        for step in range(steps):
            for half in range(2):
                column = step * _STEP + 8 * half + 2 * (item & 3)
                top_word, square, loss = _narrow_pair(rows, top, column, columns, frame, scale)
                top_square, top_loss = top_square + square, top_loss + loss
                bottom_word, square, loss = _narrow_pair(rows, bottom, column, columns, frame, scale)
                bottom_square, bottom_loss = bottom_square + square, bottom_loss + loss
                words[(((item >> 7) * steps + step) * 4 * WARP + (item & 127)) * 2 + half] = (
                    top_word | shift_left(bottom_word, 32)
                )
        for place in range(2):
            square = sum_with(sum_with(bottom_square if place else top_square, 1), 2) / 2
            loss = sum_with(sum_with(bottom_loss if place else top_loss, 1), 2) / 2
            if item & 3 == 0:
                squares[upper + 8 * place] = square if upper + 8 * place < count else NEVER_WINS
                losses[upper + 8 * place] = loss
                atomic_unsigned_max(largest, 0, float_to_bits(square))
                atomic_unsigned_max(largest, 1, float_to_bits(loss))


def _first_word(row: int, steps: int) -> int:
    """Of the row's 32-bit words, the first that this thread's lane takes."""
    return (
        (row >> 6) * steps * 512
        + (row >> 4 & 3) * 128
        + (row & 7) * 16
        + (first_thread() & 3) * 4
        + (row >> 3 & 1)
    )


def _gather(
    words: Int32s, squares: Float32s, losses: Float32s, steps: int, chosen: Int32s, most: int, counts: Int64s,
    has_count: int, some_words: Int64s, some_squares: Float32s, some_losses: Float32s,
) -> None:  # fmt: skip
    count = counts[0] if has_count else most
    for item in range(first_thread(), (count + TILE - 1) // TILE * 4 * WARP, thread_count()):
        upper = (item >> 5 << 4) + (item >> 2 & 7)
        top = _first_word(chosen[min(upper, count - 1)], steps)
        bottom = _first_word(chosen[min(upper + 8, count - 1)], steps)
        for step in range(steps):
            at, out = step * 512, (((item >> 7) * steps + step) * 4 * WARP + (item & 127)) * 2
            one = words[top + at] & 0xFFFFFFFF | shift_left(words[bottom + at], 32)
            other = words[top + at + 2] & 0xFFFFFFFF | shift_left(words[bottom + at + 2], 32)
            some_words[out], some_words[out + 1] = one, other
        if item & 3 < 2:
            place = upper + 8 * (item & 3)
            row = chosen[min(place, count - 1)]
            some_squares[place] = squares[row] if place < count else NEVER_WINS
            some_losses[place] = losses[row]


KERNELS = (_pack, _gather)
