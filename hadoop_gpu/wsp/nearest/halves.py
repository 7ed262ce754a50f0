"""The search in half precision, on a GPU's tensor cores.

Each row and centre knows how much it lost in rounding, which bounds the error of every score. A row whose best
two are within that bound is scored again, to list every centre that could win. The list is settled in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array
from hadoop_gpu.devices.blocks import (
    LIST_WORDS,
    TILE,
    WARP,
    HalfScores,
    from_half,
    to_half,
    warp_ballot,
    warp_shuffle,
)
from hadoop_gpu.devices.language import (
    Float32s,
    Float64s,
    Int32s,
    Int64s,
    atomic_add,
    atomic_unsigned_max,
    bits_to_float,
    first_thread,
    float_to_bits,
    shift_left,
    thread_count,
)
from hadoop_gpu.wsp.nearest import exact
from hadoop_gpu.wsp.nearest.exact import ORIGIN, SCALE, STRANDS, add_square

_best_two, _list_close = HalfScores(lists=False), HalfScores(lists=True)
_STEP = 16
# A float32 must hold a centre's tile and its code.
MOST_CENTRES = 1 << 20
# Finite, since a score's last bits are overwritten.
_NEVER_WINS = 3e38
# Past so many steps a block's rows outgrow its cache, so its warps share rows and differ in the centres.
_WIDE_STEPS = 16
_BUSY_WARPS = 4096


class Packed(NamedTuple):
    """Rows or centres as `HalfScores` takes them, with half of each one's squared length and squared loss."""

    words: Array
    squares: Array
    losses: Array
    # The largest of each.
    largest: Array


def pack(rows: Array, frame: Array, sign: int) -> Packed:
    device, groups, steps = rows.device, -(-len(rows) // TILE), -(-rows.shape[1] // _STEP)
    packed = Packed(
        device.empty((groups, steps, 4, WARP, 2), np.int64),
        device.empty(groups * TILE, np.float32),
        device.empty(groups * TILE, np.float32),
        device.zeros(2, np.float64),
    )
    device.launch(_pack, groups * 4 * WARP, rows, *rows.shape, groups, steps, frame, sign, *packed)
    return packed


def label(rows: Array, packed: Packed, centres: Array, frame: Array, weights: Packed) -> tuple[Array, Array]:
    """Returns the labels, and the rows that have too many candidates to get one."""
    device, (count, columns), (groups, steps, *_) = rows.device, rows.shape, packed.words.shape
    tiles, padded = len(weights.words), groups * TILE
    ways = min(1 if steps <= _WIDE_STEPS else 2 if steps <= 2 * _WIDE_STEPS else 4, tiles)
    best = device.empty((ways, padded, 2), np.float32), device.empty((ways, padded), np.int32)
    sizes = packed.squares, weights.largest
    device.launch(_score_best, groups * ways * WARP, *_operands(packed, weights), ways, *sizes, *best)
    labels, counts = device.empty(count, np.int64), device.zeros(2, np.int64)
    unsure, limits = device.empty(count, np.int32), device.empty(padded, np.float32)
    counted = count, padded, columns, len(centres), ways
    device.launch(
        _decide,
        count,
        *counted,
        *packed[1:3],
        weights.largest,
        *best,
        labels,
        unsure,
        limits,
        counts,
    )
    unsure = unsure.part(0, counts.item(0))
    if not len(unsure):
        return labels, unsure
    some = exact.gather(rows, unsure)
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


def measure(rows: Array, centres: Array, labels: Array) -> Array:
    distances = rows.device.empty(len(rows), np.float64)
    rows.device.launch(_measure, 2 * len(rows) + STRANDS, rows, *rows.shape, centres, labels, distances)
    return distances


def _operands(packed: Packed, weights: Packed) -> tuple[Array | int, ...]:
    return packed.words, len(packed.words), weights.words, weights.squares, *weights.words.shape[:2]


def _score_best(
    points: Int32s,
    groups: int,
    weights: Int32s,
    biases: Float32s,
    tiles: int,
    steps: int,
    ways: int,
    squares: Float32s,
    largest: Float64s,
    scores: Float32s,
    winners: Int32s,
) -> None:
    for warp in range(first_thread() >> 5, groups * ways, thread_count() >> 5):
        group, way, square = warp // ways, warp % ways, 0.0
        for row in range(8):
            own = squares[group * TILE + 8 * row + (first_thread() >> 2 & 7)]
            square = max(square, own if own < _NEVER_WINS / 2 else 0.0)
        # About the widest margin that `_decide` will want for this lane's rows. A miss only makes a row unsure.
        reach = (2.2e-3 + 1.4e-5 * steps) * min(square + largest[0], 6 * square)
        _best_two(
            points,
            group,
            weights,
            biases,
            steps,
            way,
            tiles,
            ways,
            reach,
            scores,
            winners,
            (way * groups + group) * TILE,
        )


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


def _sum_with(value: float, distance: int) -> float:
    """Adds that of the lane whose number differs in one bit."""
    return value + bits_to_float(warp_shuffle(float_to_bits(value), (first_thread() & WARP - 1) ^ distance))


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
            square = _sum_with(_sum_with(bottom_square if place else top_square, 1), 2) / 2
            loss = _sum_with(_sum_with(bottom_loss if place else top_loss, 1), 2) / 2
            if item & 3 == 0:
                squares[upper + 8 * place] = square if upper + 8 * place < count else _NEVER_WINS
                losses[upper + 8 * place] = loss
                atomic_unsigned_max(largest, 0, float_to_bits(square))
                atomic_unsigned_max(largest, 1, float_to_bits(loss))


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


def _decide(
    count: int,
    padded: int,
    columns: int,
    centre_count: int,
    ways: int,
    squares: Float32s,
    losses: Float32s,
    largest: Float64s,
    scores: Float32s,
    winners: Int32s,
    labels: Int64s,
    unsure: Int32s,
    limits: Float32s,
    counts: Int64s,
) -> None:
    farthest, worst_loss = _length(largest[0]), _length(largest[1])
    for row in range(first_thread(), count, thread_count()):
        lowest = second = math.inf
        label = 0
        for way in range(ways):
            at = way * padded + row
            second = min(second, scores[2 * at + 1], max(lowest, scores[2 * at]))
            if scores[2 * at] < lowest:
                lowest, label = scores[2 * at] + 0.0, min(winners[at] + 0, centre_count - 1)
        length, loss = _length(squares[row]), _length(losses[row])
        # No centre farther than this from the origin can win, so outlying ones do not widen the margin.
        radius = min(_radius_for(lowest, length + loss, columns), farthest)
        float64_error = (columns + 5) * 4.5e-16 * (length + radius) ** 2
        limit = lowest + 2 * _error(length, loss, radius, worst_loss, columns) + float64_error
        labels[row] = max(label, 0)
        # Past half precision's range, a score says nothing, and the row is to list no centre.
        is_sound = loss + worst_loss < 1e6
        if not (is_sound and second > limit):
            place = atomic_add(counts, 0, 1)
            unsure[place], limits[place] = row, limit if is_sound else math.nan


def _distance_in_strands(rows: Any, row: int, centres: Any, centre: int, columns: int) -> float:
    """`squared_distance`, by eight neighbouring lanes."""
    total = 0.0
    for turn in range((columns + 2 * STRANDS - 1) >> 4):
        column = 2 * STRANDS * turn + (first_thread() & STRANDS - 1)
        total = add_square(total, rows, row * columns, centres, centre * columns, column, columns)
        total = add_square(total, rows, row * columns, centres, centre * columns, column + STRANDS, columns)
    return _sum_with(_sum_with(_sum_with(total, 1), 2), 4)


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
            distance = _distance_in_strands(rows, row, centres, centre, columns * (turn <= listed))
            if turn <= listed and (distance < least or (distance == least and centre < label)):
                label, least = centre, distance
        if item == row * STRANDS:
            labels[places[row]] = label
            if not listed:
                left[atomic_add(counts, 1, 1)] = places[row]


def _swap_and_add(one: float, other: float, distance: int) -> float:
    """Two lanes each hold a part of two sums, and each completes one of them."""
    is_other = first_thread() & distance != 0
    sent = warp_shuffle(float_to_bits(one if is_other else other), (first_thread() & WARP - 1) ^ distance)
    return (other if is_other else one) + bits_to_float(sent)


def _starts(labels: Any, first: int, count: int, columns: int) -> Any:
    """Of four rows, and of their centres."""
    a, b, c, d = (
        min(first, count - 1),
        min(first + 1, count - 1),
        min(first + 2, count - 1),
        min(first + 3, count - 1),
    )
    return (
        (a * columns, labels[a] * columns), (b * columns, labels[b] * columns),
        (c * columns, labels[c] * columns), (d * columns, labels[d] * columns),
    )  # fmt: skip


def _add_to_four(sums: Any, rows: Any, centres: Any, starts: Any, column: int, columns: int) -> Any:
    if column >= columns:
        return sums
    return (
        add_square(sums[0], rows, starts[0][0], centres, starts[0][1], column, columns),
        add_square(sums[1], rows, starts[1][0], centres, starts[1][1], column, columns),
        add_square(sums[2], rows, starts[2][0], centres, starts[2][1], column, columns),
        add_square(sums[3], rows, starts[3][0], centres, starts[3][1], column, columns),
    )


def _measure(
    rows: Float64s, count: int, columns: int, centres: Float64s, labels: Int64s, distances: Float64s
) -> None:
    """Eight lanes take four rows at once, so that enough loads are under way."""
    item, lane = first_thread(), first_thread() & STRANDS - 1
    while item >> 5 << 4 < count:
        first = item >> 3 << 2
        starts, sums = _starts(labels, first, count, columns), (0.0, 0.0, 0.0, 0.0)
        for turn in range((columns + 2 * STRANDS - 1) >> 4):
            sums = _add_to_four(sums, rows, centres, starts, 2 * STRANDS * turn + lane, columns)
            sums = _add_to_four(sums, rows, centres, starts, 2 * STRANDS * turn + STRANDS + lane, columns)
        distance = _sum_with(
            _swap_and_add(_swap_and_add(sums[0], sums[1], 1), _swap_and_add(sums[2], sums[3], 1), 2), 4
        )
        if lane < 4 and first + lane < count:
            distances[first + lane] = distance
        item += thread_count()


KERNELS = (_pack, _score_best, _score_close, _decide, _choose, _measure, *exact.MOVING_KERNELS)
