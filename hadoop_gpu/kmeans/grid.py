"""The count and sum of the points in each cell of a grid, so that no distant group is missed, however small.

Points are projected to at most eight dimensions. Each level doubles the cells along one of them, and the
level is the finest that leaves few enough cells in use. So it does not depend on the order or the splits.

A cell is known by its mark, the multiple of its side that it holds. Walls lie a third or two thirds of the way
between marks, by turns. So cells nest, and none of their walls runs through the origin, where points are dense.
"""

import bisect
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import Float64s, Int64s, first_thread, fused_multiply_add, thread_count
from hadoop_gpu.kmeans.registry import Registry, as_key, stir
from hadoop_gpu.kmeans.sums import Sums, add_up, too_large

_DIMENSIONS = 8
_FINEST_POWER, _COARSEST_POWER = -300, 600
_WHOLE_FROM = 2.0**52


class Grid(NamedTuple):
    marks: np.ndarray
    counts: np.ndarray
    terms: np.ndarray
    level: Any
    most: Any

    def cells_of(self, places: np.ndarray) -> np.ndarray:
        """For projected points that were counted."""
        return np.searchsorted(_names(self.marks), _names(_marks(places, int(self.level))))


def _level_for(places: np.ndarray, level: int, most: int) -> int:
    """The finest, from this one on, at which the places fill at most so many cells."""

    def fits(level: int) -> bool:
        return int(np.count_nonzero(np.diff(np.sort(_names(_marks(places, level)))))) < most

    coarsest, step = _COARSEST_POWER * places.shape[1], 1
    while not fits(min(level + step - 1, coarsest)):
        level, step = level + step, step * 8
        if level > coarsest:
            raise too_large()
    return level + bisect.bisect_left(range(level, min(level + step - 1, coarsest)), True, key=fits)


def merge(device: Device, *given: tuple[np.ndarray, ...]) -> Grid:
    grids = [Grid(*arrays) for arrays in given]
    places, most = np.concatenate([grid.marks for grid in grids]), int(grids[0].most)
    level = _level_for(places, max(int(grid.level) for grid in grids), most)
    marks = _marks(places, level)
    _, firsts, cells = np.unique(_names(marks), return_index=True, return_inverse=True)
    counts = np.zeros(len(firsts), np.int64)
    np.add.at(counts, cells, np.concatenate([grid.counts for grid in grids]))
    shares = np.split(cells, np.cumsum([len(grid.counts) for grid in grids]))
    terms = add_up(device, len(firsts), shares[:-1], [grid.terms for grid in grids])
    return Grid(marks[firsts], counts, terms, level, most)


class Projection:
    """Each column goes into one dimension, with a weight that looks random."""

    def __init__(self, device: Device, origin: np.ndarray, scales: np.ndarray) -> None:
        numbers = np.arange(len(origin))
        weights = (
            (1 + numbers * 0.6180339887 % 1) * np.where(numbers**2 * 0.4142135624 % 1 < 0.5, 1, -1) / scales
        )
        self._frame, self._columns = device.from_host(np.stack([origin, weights], axis=1)), len(origin)

    def __call__(self, rows: Array) -> Array:
        places = rows.device.empty((len(rows), min(self._columns, _DIMENSIONS)), np.float64)
        rows.device.launch(
            _project, len(rows), rows, *rows.shape, self._columns, self._frame, places.shape[1], places
        )
        return places


class Level:
    """The finest that a task's workers have not yet ruled out."""

    def __init__(self, most: int, columns: int) -> None:
        self.most, self.dimensions = most, min(columns, _DIMENSIONS)
        self.value = _FINEST_POWER * self.dimensions
        self._lock = threading.Lock()

    def rise_above(self, failed: int, places: np.ndarray) -> None:
        with self._lock:
            if self.value == failed:
                self.value = _level_for(places, failed + 1, self.most)


class CellCounter:
    def __init__(
        self, device: Device, level: Level, origin: np.ndarray, scales: np.ndarray, has_weights: bool
    ) -> None:
        self._has_weights = has_weights
        self._device, self._shared, self._project = device, level, Projection(device, origin, scales)
        self._columns, self._limit, self._earlier = len(origin) + has_weights, 2 * level.most, list[Grid]()
        self._start()

    def _start(self) -> None:
        """At first it takes few rows at a time, as the level will probably have to rise again."""
        device, self._level, self._step = self._device, self._shared.value, 8 * self._limit
        self._sides = device.from_host(_sides(self._level, self._shared.dimensions))
        self._registry, self._sums = Registry(device, self._limit), Sums(device, self._limit, self._columns)

    def take(self, rows: Array, place: int) -> None:
        device, start = self._device, 0
        while start < len(rows):
            some = rows.part(start, min(start + self._step, len(rows)))
            places, keys = self._project(some), device.empty(len(some), np.int64)
            device.launch(
                _hash_cells,
                len(some),
                places,
                *places.shape,
                self._sides,
                some,
                self._columns * self._has_weights,
                keys,
            )
            cells = self._registry.number(keys, places)
            if len(self._registry) < self._limit:
                self._registry.count(keys, cells)
                self._sums.add(cells, some, len(self._registry), some if self._has_weights else None)
                start, self._step = start + len(some), 4 * len(some) + self._limit
            else:
                names, counts, seen = self._registry.contents()
                self._shared.rise_above(self._level, seen[names != 0])
                self._earlier = [self.finish()] if counts.any() else self._earlier
                self._start()

    def finish(self) -> Grid:
        _, counts, places = self._registry.contents()
        used = np.flatnonzero(counts)
        own = Grid(places[used], counts[used], self._sums.terms(used), self._shared.value, self._shared.most)
        return merge(self._device, *self._earlier, own)


def _sides(level: int, dimensions: int) -> np.ndarray:
    """For each dimension: a cell's side, and the share of it from a mark to the next wall."""
    powers = (level + np.arange(dimensions)) // dimensions
    return np.stack([np.ldexp(1.0, powers), (1 + powers % 2) / 3], axis=1)


def _marks(places: np.ndarray, level: int) -> np.ndarray:
    sides, walls = _sides(level, places.shape[1]).T
    with np.errstate(all="ignore"):
        steps = places / sides
        whole = np.floor(steps)
        return np.where(np.abs(steps) < _WHOLE_FROM, (whole + (steps - whole > walls)) * sides, places) + 0.0


def _names(marks: np.ndarray) -> np.ndarray:
    names = np.zeros(len(marks), np.uint64)
    for bits in marks.view(np.uint64).T:
        names = (names ^ bits ^ bits >> 32) * 0x2545F4914F6CDD1D
        names ^= names >> 29
    return names


def _project(
    rows: Float64s, count: int, width: int, columns: int, frame: Float64s, dimensions: int, places: Float64s
) -> None:
    for row in range(first_thread(), count, thread_count()):
        for dimension in range(dimensions):
            place = 0.0
            for turn in range((columns - dimension + _DIMENSIONS - 1) // _DIMENSIONS):
                column = dimension + turn * _DIMENSIONS
                place = fused_multiply_add(
                    rows[row * width + column] - frame[2 * column], frame[2 * column + 1], place
                )
            places[row * dimensions + dimension] = place


def _hash_cells(
    places: Float64s,
    count: int,
    dimensions: int,
    sides: Float64s,
    rows: Float64s,
    weighted_width: int,
    keys: Int64s,
) -> None:
    """A row of weight zero is in no cell."""
    for row in range(first_thread(), count, thread_count()):
        state = 1
        for dimension in range(dimensions):
            place = places[row * dimensions + dimension]
            steps = place / sides[2 * dimension]
            if abs(steps) < _WHOLE_FROM:
                whole = float(math.floor(steps))
                place = (whole + (1.0 if steps - whole > sides[2 * dimension + 1] else 0.0)) * sides[
                    2 * dimension
                ]
            state = stir(state, place)
        keys[row] = 0 if weighted_width and rows[(row + 1) * weighted_width - 1] == 0 else as_key(state)


KERNELS = (_project, _hash_cells)
