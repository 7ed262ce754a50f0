"""The search in half precision, on a GPU's tensor cores.

Each row and centre knows how much it lost in rounding, which bounds the error of every score. A row whose best
two are within that bound is scored again, to list every centre that could win. The list is settled in float64.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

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
from hadoop_gpu.operators.nearest.exact import STRANDS
from hadoop_gpu.operators.nearest.margins import (
    at_least,
    at_most,
    best_of_ways,
    is_sound,
    length_of,
    radius_for,
    score_error,
    store_bounds,
)
from hadoop_gpu.operators.nearest.packing import Packed, gather
from hadoop_gpu.operators.nearest.strands import distance_in_strands

_list_close = HalfScores(has_one_step=False, lists=True)
# A float32 must hold a centre's tile and its code.
MOST_CENTRES = 1 << 20
# Past so many steps a block's rows outgrow its cache, so its warps share rows and differ in the centres.
_WIDE_STEPS = 16
_BUSY_WARPS, _ROWS_PER_THREAD = 4096, 8


class Found(NamedTuple):
    labels: Array
    # For each row, in the frame's scale: the farthest that its centre can be, and the nearest that any other can.
    bounds: Array

    @staticmethod
    def for_rows(rows: Array) -> "Found":
        return Found(rows.device.empty(len(rows), np.int64), rows.device.empty((len(rows), 2), np.float32))


class Best(NamedTuple):
    """For each way, which takes some of the tiles, and each row: the lowest two scores, and the lowest's centre."""

    scores: Array
    winners: Array


class Left(NamedTuple):
    """The rows that have too many candidates to get a label. The GPU may still be counting them."""

    room: Array
    length: Array

    def rows(self) -> Array:
        return self.room.part(0, self.length.item(0))


def span_for(count: int) -> int:
    """How many threads share the rows in a kernel that lists some. All queue at one counter, so each takes several."""
    return max(-(-count // _ROWS_PER_THREAD), min(count, _BUSY_WARPS * WARP))


def score(packed: Packed, weights: Packed) -> Best:
    device, (groups, steps, *_), tiles = packed.words.device, packed.words.shape, len(weights.words)
    way_bits = min(max(_least_ways(packed), _BUSY_WARPS // groups), tiles).bit_length() - 1
    shape = 1 << way_bits, groups * TILE
    best = Best(device.empty((*shape, 2), np.float32), device.empty(shape, np.int32))
    device.launch(
        _best_kernel(steps == 1),
        groups * shape[0] * WARP,
        *_operands(packed, weights),
        groups,
        way_bits,
        *best,
    )
    return best


def label(
    rows: Array, packed: Packed, centres: Array, frame: Array, weights: Packed, found: Found, chosen: Array | None
) -> Left:  # fmt: skip
    """Searches for the chosen rows, or for all."""
    device, columns = rows.device, rows.shape[1]
    some, count = (packed, len(rows)) if chosen is None else (gather(packed, chosen), len(chosen))
    best, counts, span = score(some, weights), device.zeros(2, np.int64), span_for(count)
    unsure, limits = device.empty(count, np.int32), device.empty(len(some.squares), np.float32)
    sizes = some.squares, some.losses, weights.largest, frame
    device.launch(
        _decide, span, count, span, columns, len(centres), *sizes, *best, *best.winners.shape,
        chosen or 0, int(chosen is not None), *found, unsure, limits, counts,
    )  # fmt: skip
    # For a small share of the rows, room for all of them costs less than waiting to learn how many are unsure.
    room = count if 4 * count <= len(rows) else counts.item(0)
    left = Left(device.empty(room, np.int32), counts.part(1, 2))
    if room:
        some = gather(packed, unsure.part(0, room), counts)
        lists = device.zeros((len(some.squares), LIST_WORDS), np.int32)
        warps = min(len(some.words) * len(weights.words), 2 * _BUSY_WARPS)
        device.launch(
            _score_close, warps * WARP, *_operands(some, weights), counts, _least_ways(packed), limits, lists
        )
        device.launch(
            _choose, min(room * STRANDS, 4 * _BUSY_WARPS * WARP), rows, columns, centres, len(centres), lists, unsure,
            found.labels, left.room, counts,
        )  # fmt: skip
    return left


def _least_ways(packed: Packed) -> int:
    steps = packed.words.shape[1]
    return 1 << (steps > _WIDE_STEPS) + (steps > 2 * _WIDE_STEPS)


def _operands(packed: Packed, weights: Packed) -> tuple[Array | int, ...]:
    return packed.words, weights.words, weights.squares, *weights.words.shape[:2]


@functools.cache
def _best_kernel(has_one_step: bool) -> Kernel:
    best_two = HalfScores(has_one_step, lists=False)

    def score_best(
        points: Int32s, weights: Int32s, biases: Float32s, tiles: int, steps: int, groups: int, way_bits: int,
        scores: Float32s, winners: Int32s,
    ) -> None:  # fmt: skip
        warp, ways = first_thread() >> 5, 1 << way_bits
        while warp >> way_bits < groups:
            group, way = warp >> way_bits, warp & ways - 1
            out = (way * groups + group) * TILE
            best_two(points, group, weights, biases, steps, way, tiles, ways, scores, winners, out)
            warp += thread_count() >> 5

    return score_best


def _score_close(
    points: Int32s, weights: Int32s, biases: Float32s, tiles: int, steps: int, counts: Int64s, least_ways: int,
    limits: Float32s, lists: Int32s,
) -> None:  # fmt: skip
    groups = (counts[0] + TILE - 1) // TILE
    ways = min(max(_BUSY_WARPS // max(groups, 1), least_ways), tiles)
    for warp in range(first_thread() >> 5, groups * ways, thread_count() >> 5):
        group, way = warp // ways, warp % ways
        _list_close(points, group, weights, biases, steps, way, tiles, ways, limits, lists, group * TILE)


def _decide(
    count: int, span: int, columns: int, centre_count: int, squares: Float32s, losses: Float32s, largest: Float64s,
    frame: Float64s, scores: Float32s, winners: Int32s, ways: int, padded: int, chosen: Int32s, has_chosen: int,
    labels: Int64s, bounds: Float32s, unsure: Int32s, limits: Float32s, counts: Int64s,
) -> None:  # fmt: skip
    farthest, worst_loss = length_of(largest[0]), length_of(largest[1])
    for first in range(first_thread(), span, thread_count()):
        marks, item, mark = 0, first, 1
        while item < count:
            row, square = chosen[item] + 0 if has_chosen else item, squares[item] + 0.0
            lowest, second, label = best_of_ways(scores, winners, item, padded, ways)
            length, loss = length_of(square), length_of(losses[item] + 0.0)
            radius = radius_for(lowest, length + loss, farthest, columns)
            error = score_error(length, loss, radius, worst_loss, columns)
            limit = lowest + 2 * error + (columns + 5) * 4.5e-16 * (length + radius) ** 2
            labels[row] = max(min(label, centre_count - 1), 0)
            if not is_sound(loss + worst_loss, length + radius, frame):
                marks, scores[2 * item] = marks | mark, math.nan  # No centre is listed.
                store_bounds(bounds, row, math.inf, 0.0)
            else:
                if not second > limit:  # Another may win, and the lowest is then its rival.
                    marks, scores[2 * item], second = marks | mark, limit, lowest
                upper = at_most(lowest + error, square, frame)
                radius = radius_for(second, length + loss, farthest, columns)
                error = score_error(length, loss, radius, worst_loss, columns)
                store_bounds(bounds, row, upper, at_least(second - error, square))
            item, mark = item + span, 2 * mark
        place = take_places(counts, 0, bit_count(marks))
        while marks:
            item = first + trailing_zeros(marks) * span
            unsure[place], limits[place] = chosen[item] + 0 if has_chosen else item, scores[2 * item]
            marks, place = marks & marks - 1, place + 1


def _choose(
    rows: Float64s,
    columns: int,
    centres: Float64s,
    centre_count: int,
    lists: Int32s,
    places: Int32s,
    labels: Int64s,
    left: Int32s,
    counts: Int64s,
) -> None:
    count = counts[0]
    for item in range(first_thread(), (count * STRANDS + WARP - 1) & -WARP, thread_count()):
        row = min(item >> 3, count - 1)
        listed = lists[row * LIST_WORDS] if lists[row * LIST_WORDS] < LIST_WORDS else 0
        label, least, turn = 0, math.inf, 0
        while warp_ballot(turn < listed):
            turn += 1
            centre = min(lists[row * LIST_WORDS + turn] + 0, centre_count - 1)
            distance = distance_in_strands(rows, places[row], centres, centre, columns * (turn <= listed))
            if turn <= listed and (distance < least or (distance == least and centre < label)):
                label, least = centre, distance
        if item == row * STRANDS:
            labels[places[row]] = label
            if not listed:
                left[atomic_add(counts, 1, 1)] = places[row]


KERNELS: tuple[Kernel, ...] = (_best_kernel(True), _best_kernel(False), _score_close, _decide, _choose)
KERNELS += (*packing.KERNELS, *strands.KERNELS)
