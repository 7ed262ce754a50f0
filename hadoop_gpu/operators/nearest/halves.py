"""The search in half precision, on a GPU's tensor cores.

Each row and centre knows how much it lost in rounding, which bounds the error of every score. A row whose best
two are within that bound is scored again, to list every centre that could win. The list is settled in float64.
"""

import functools
import math
from typing import Any

import numpy as np

from hadoop_gpu.columns.arrays import take
from hadoop_gpu.devices.base import Array, Kernel
from hadoop_gpu.kernels.language import (
    Float32s,
    Float64s,
    Int32s,
    Int64s,
    atomic_add,
    bit_count,
    first_thread,
    take_places,
    thread_count,
    trailing_zeros,
)
from hadoop_gpu.kernels.warps import LIST_WORDS, TILE, WARP, HalfScores, warp_ballot
from hadoop_gpu.operators.nearest import packing, strands
from hadoop_gpu.operators.nearest.exact import SCALE, STRANDS
from hadoop_gpu.operators.nearest.packing import NEVER_WINS, Packed, pack
from hadoop_gpu.operators.nearest.strands import distance_in_strands

_list_close = HalfScores(has_one_step=False, lists=True)
# A float32 must hold a centre's tile and its code.
MOST_CENTRES = 1 << 20
# Past so many steps a block's rows outgrow its cache, so its warps share rows and differ in the centres.
_WIDE_STEPS = 16
_BUSY_WARPS, _ROWS_PER_THREAD = 4096, 8


def label(rows: Array, packed: Packed, centres: Array, frame: Array, weights: Packed) -> tuple[Array, Array]:
    """Returns the labels, and the rows that have too many candidates to get one."""
    device, (count, columns), (groups, steps, *_) = rows.device, rows.shape, packed.words.shape
    tiles, padded = len(weights.words), groups * TILE
    way_bits = min((steps > _WIDE_STEPS) + (steps > 2 * _WIDE_STEPS), tiles.bit_length() - 1)
    ways = 1 << way_bits
    best = device.empty((ways, padded, 2), np.float32), device.empty((ways, padded), np.int32)
    sizes = packed.squares, weights.largest
    device.launch(
        _best_kernel(steps == 1), groups * ways * WARP, *_operands(packed, weights), way_bits, *sizes, *best
    )
    labels, counts = device.empty(count, np.int64), device.zeros(2, np.int64)
    unsure, limits = device.empty(count, np.int32), device.empty(padded, np.float32)
    counted = count, padded, columns, len(centres), ways
    device.launch(
        _decide,
        -(-count // _ROWS_PER_THREAD),
        *counted,
        *packed[1:3],
        weights.largest,
        frame,
        *best,
        labels,
        unsure,
        limits,
        counts,
    )
    unsure = unsure.part(0, counts.item(0))
    if not len(unsure):
        return labels, unsure
    some = take(rows, unsure)
    packed = pack(some, frame, 1)
    lists, left = device.zeros((len(packed.squares), LIST_WORDS), np.int32), device.empty(len(some), np.int32)
    ways = min(max(_BUSY_WARPS // len(packed.words), ways), tiles)
    device.launch(
        _score_close, len(packed.words) * ways * WARP, *_operands(packed, weights), ways, limits, lists
    )
    device.launch(
        _choose,
        len(some) * STRANDS,
        some,
        *some.shape,
        centres,
        len(centres),
        lists,
        unsure,
        labels,
        left,
        counts,
    )
    return labels, left.part(0, counts.item(1))


def _operands(packed: Packed, weights: Packed) -> tuple[Array | int, ...]:
    return packed.words, len(packed.words), weights.words, weights.squares, *weights.words.shape[:2]


@functools.cache
def _best_kernel(has_one_step: bool) -> Kernel:
    best_two = HalfScores(has_one_step, lists=False)

    def score_best(
        points: Int32s, groups: int, weights: Int32s, biases: Float32s, tiles: int, steps: int, way_bits: int,
        squares: Float32s, largest: Float64s, scores: Float32s, winners: Int32s,
    ) -> None:  # fmt: skip
        warp, ways = first_thread() >> 5, 1 << way_bits
        while warp >> way_bits < groups:
            group, way, square = warp >> way_bits, warp & ways - 1, np.float32(0)
            for row in range(8):
                own = squares[group * TILE + 8 * row + (first_thread() >> 2 & 7)]
                square = max(square, own if own < np.float32(NEVER_WINS) else square)
            # About the widest margin that `_decide` will want for this lane's rows. A miss only makes a row unsure.
            reach = (2.2e-3 + 1.4e-5 * steps) * min(square + largest[0], 6.0 * square)
            out = (way * groups + group) * TILE
            best_two(points, group, weights, biases, steps, way, tiles, ways, reach, scores, winners, out)
            warp += thread_count() >> 5

    return score_best


def _score_close(
    points: Int32s,
    groups: int,
    weights: Int32s,
    biases: Float32s,
    tiles: int,
    steps: int,
    ways: int,
    limits: Float32s,
    lists: Int32s,
) -> None:
    for warp in range(first_thread() >> 5, groups * ways, thread_count() >> 5):
        group, way = warp // ways, warp % ways
        _list_close(points, group, weights, biases, steps, way, tiles, ways, 0.0, limits, lists, group * TILE)


def _length(half_square: float) -> float:
    """Never too short, though the square was rounded to float32."""
    return math.sqrt(half_square) * 1.414215 + 1e-18


def _error(length: float, loss: float, radius: float, worst_loss: float, columns: int) -> float:
    """The most that a row's score can be off, for a centre within that radius of the origin."""
    centre_loss = min(worst_loss, 4.9e-4 * radius + 3e-8 * columns)
    # The last term is for sums that are cut off to float32 at every step.
    size = (radius + centre_loss) * (length + loss + radius / 2)
    return loss * (radius + centre_loss) + length * centre_loss + (columns + 40) * 1.5e-7 * size


def _radius_for(score: float, length: float, columns: int) -> float:
    """The farthest that a centre with this score can be, from `score >= 0.48 * radius**2 - 1.02 * length * radius`."""
    return 2.2 * length + 1.5 * math.sqrt(max(score, 0.0) + 1e-7 * columns * length) + 1e-7 * columns


def _best_of_ways(scores: Any, winners: Any, row: int, padded: int, ways: int) -> tuple[float, float, int]:
    lowest = second = math.inf
    label = 0
    for way in range(ways):
        at = way * padded + row
        second = min(second, scores[2 * at + 1], max(lowest, scores[2 * at]))
        if scores[2 * at] < lowest:
            lowest, label = scores[2 * at] + 0.0, winners[at] + 0
    return lowest, second, label


def _decide(
    count: int,
    padded: int,
    columns: int,
    centre_count: int,
    ways: int,
    squares: Float32s,
    losses: Float32s,
    largest: Float64s,
    frame: Float64s,
    scores: Float32s,
    winners: Int32s,
    labels: Int64s,
    unsure: Int32s,
    limits: Float32s,
    counts: Int64s,
) -> None:
    farthest, worst_loss = _length(largest[0]), _length(largest[1])
    span = (count + _ROWS_PER_THREAD - 1) // _ROWS_PER_THREAD
    for first in range(first_thread(), span, thread_count()):
        marks, row, mark = 0, first, 1
        while row < count:
            lowest, second, label = _best_of_ways(scores, winners, row, padded, ways)
            length, loss = _length(squares[row]), _length(losses[row])
            # No centre farther than this from the origin can win, so outlying ones do not widen the margin.
            radius = min(_radius_for(lowest, length + loss, columns), farthest)
            float64_error = (columns + 5) * 4.5e-16 * (length + radius) ** 2
            limit = lowest + 2 * _error(length, loss, radius, worst_loss, columns) + float64_error
            labels[row] = max(min(label, centre_count - 1), 0)
            # Past half precision's range, or where float64 overflows, a score says nothing: list no centre.
            is_sound = loss + worst_loss < 1e6 and length + radius < 1e153 * frame[SCALE]
            if not (is_sound and second > limit):
                marks, scores[2 * row] = marks | mark, limit if is_sound else math.nan
            row, mark = row + span, 2 * mark
        # All threads queue at the one counter, so each asks it once for many rows.
        place = take_places(counts, 0, bit_count(marks))
        while marks:
            row = first + trailing_zeros(marks) * span
            unsure[place], limits[place] = row, scores[2 * row]
            marks, place = marks & marks - 1, place + 1


def _choose(
    rows: Float64s,
    count: int,
    columns: int,
    centres: Float64s,
    centre_count: int,
    lists: Int32s,
    places: Int32s,
    labels: Int64s,
    left: Int32s,
    counts: Int64s,
) -> None:
    for item in range(first_thread(), (count * STRANDS + WARP - 1) & -WARP, thread_count()):
        row = min(item >> 3, count - 1)
        listed = lists[row * LIST_WORDS] if lists[row * LIST_WORDS] < LIST_WORDS else 0
        label, least, turn = 0, math.inf, 0
        while warp_ballot(turn < listed):
            turn += 1
            centre = min(lists[row * LIST_WORDS + turn] + 0, centre_count - 1)
            distance = distance_in_strands(rows, row, centres, centre, columns * (turn <= listed))
            if turn <= listed and (distance < least or (distance == least and centre < label)):
                label, least = centre, distance
        if item == row * STRANDS:
            labels[places[row]] = label
            if not listed:
                left[atomic_add(counts, 1, 1)] = places[row]


KERNELS: tuple[Kernel, ...] = (_best_kernel(True), _best_kernel(False), _score_close, _decide, _choose)
KERNELS += (*packing.KERNELS, *strands.KERNELS)
