"""The search in float32, on any device's ordinary arithmetic."""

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
    LowestScores,
    atomic_add,
    atomic_unsigned_max,
    first_thread,
    float_to_bits,
    thread_count,
)
from hadoop_gpu.operators.nearest.exact import ORIGIN, SCALE, settle, squared_distance

# Narrowed rows lie column by column in groups, which one vector register or one warp reads whole.
_GROUP_BITS = {"cpu": 4, "gpu": 7}
_SCORERS = {"cpu": LowestScores(lanes=16, tile=6), "gpu": LowestScores(lanes=4, tile=16)}


class Weights(NamedTuple):
    tiles: Array
    # The farthest centre's distance from the origin.
    radius: Array


def kernels(device_kind: str) -> list[Kernel]:
    return [_lay_out, _narrow, _score_kernel(device_kind), _decide]


def lay_out(centres: Array, frame: Array) -> Weights:
    device, (count, columns) = centres.device, centres.shape
    tile = _SCORERS[device.kind].tile
    weights = Weights(
        device.empty((-(-count // tile), columns + 1, tile), np.float32), device.zeros(1, np.float64)
    )
    padded = len(weights.tiles) * tile
    device.launch(_lay_out, padded, centres, count, padded, columns, frame, tile, *weights)
    return weights


def nearest(rows: Array, centres: Array, frame: Array, weights: Weights) -> tuple[Array, Array]:
    device, (count, columns) = rows.device, rows.shape
    bits, lanes = _GROUP_BITS[device.kind], _SCORERS[device.kind].lanes
    padded = -(-count >> bits) << bits
    narrowed = device.empty((padded, columns), np.float32)
    best = device.empty(padded, np.float32), device.empty(padded, np.float32), device.empty(padded, np.int32)
    labels, distances = device.empty(count, np.int64), device.empty(count, np.float64)
    unsure, unsure_count = device.empty(count, np.int32), device.zeros(1, np.int64)
    device.launch(_narrow, padded, rows, count, padded, columns, frame, bits, narrowed)
    scorer = _score_kernel(device.kind)
    device.launch(
        scorer, padded // lanes, narrowed, padded, columns, weights.tiles, len(weights.tiles), *best
    )
    results = labels, distances, unsure, unsure_count
    device.launch(
        _decide, count, rows, count, columns, centres, len(centres), frame, weights.radius, *best, *results
    )
    if left := unsure_count.item(0):
        settle(rows, centres, unsure.part(0, left), labels, distances)
    return labels, distances


def _lay_out(
    centres: Float64s,
    count: int,
    padded: int,
    columns: int,
    frame: Float64s,
    tile: int,
    weights: Float32s,
    radius: Int64s,
) -> None:
    for centre in range(first_thread(), padded, thread_count()):
        first, square = centre // tile * (columns + 1) * tile + centre % tile, 0.0
        for column in range(columns):
            moved = (centres[min(centre, count - 1) * columns + column] - frame[ORIGIN + column]) * frame[
                SCALE
            ]
            weights[first + (column + 1) * tile] = -moved
            square += moved * moved
        weights[first] = square / 2 if centre < count else math.inf
        atomic_unsigned_max(radius, 0, float_to_bits(math.sqrt(square)))


def _narrow(
    rows: Float64s, count: int, padded: int, columns: int, frame: Float64s, bits: int, narrowed: Float32s
) -> None:
    scale = frame[SCALE]
    for row in range(first_thread(), padded, thread_count()):
        source = min(row, count - 1) * columns
        target = ((row >> bits) * columns << bits) + (row & (1 << bits) - 1)
        for column in range(columns):
            narrowed[target + (column << bits)] = (rows[source + column] - frame[ORIGIN + column]) * scale


@functools.cache
def _score_kernel(device_kind: str) -> Kernel:
    scorer, bits = _SCORERS[device_kind], _GROUP_BITS[device_kind]
    lanes = scorer.lanes

    def score(
        narrowed: Float32s,
        padded: int,
        columns: int,
        weights: Float32s,
        tiles: int,
        lowest: Float32s,
        second: Float32s,
        winners: Int32s,
    ) -> None:
        for row in range(first_thread() * lanes, padded, thread_count() * lanes):
            start = ((row >> bits) * columns << bits) + (row & (1 << bits) - 1)
            scorer(narrowed, start, 1 << bits, columns, weights, tiles, lowest, second, winners, row)

    return score


def _decide(
    rows: Float64s,
    count: int,
    columns: int,
    centres: Float64s,
    centre_count: int,
    frame: Float64s,
    farthest: Float64s,
    lowest: Float32s,
    second: Float32s,
    winners: Int32s,
    labels: Int64s,
    distances: Float64s,
    unsure: Int32s,
    unsure_count: Int64s,
) -> None:
    scale = frame[SCALE]
    for row in range(first_thread(), count, thread_count()):
        label = min(winners[row], centre_count - 1)
        distance = squared_distance(rows, row * columns, centres, label * columns, columns)
        labels[row], distances[row] = label, distance
        length = math.sqrt(squared_distance(rows, row * columns, frame, ORIGIN, columns)) * scale
        scaled = distance * scale * scale
        # No centre farther than this from the origin can win, so outlying ones do not widen the margin.
        radius = min(length + math.sqrt(scaled), farthest[0])
        margin = (columns + 5) * (1.25e-7 * radius * (length + radius / 2) + 4.5e-16 * scaled + 1e-36)
        if not (second[row] - lowest[row] > margin and length + radius < 1e18):
            unsure[atomic_add(unsure_count, 0, 1)] = row
