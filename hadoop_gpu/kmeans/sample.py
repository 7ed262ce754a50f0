"""A uniform sample of the distinct points: those with the lowest hashes, whatever the splits.

A hash is of the point's exact difference from an origin, so data that moves with its origin gives the same sample.
Rows that have weights keep them, and are drawn by priority: a key then stands for a random share divided by the weight.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    bits_to_float,
    first_thread,
    float_to_bits,
    thread_count,
)
from hadoop_gpu.kmeans.registry import KEY_END, Registry, as_key, stir

# A lighter row is drawn as if it had this weight, so that its key is finite.
_LIGHTEST = 1e-300


class Sample(NamedTuple):
    keys: np.ndarray  # ascending
    copies: np.ndarray
    points: np.ndarray
    most: Any

    @property
    def below(self) -> int:
        """Every point with a lower hash is here."""
        return KEY_END if len(self.keys) < self.most else int(self.keys[-1]) + 1

    def weighted_points(self, columns: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the points, and the weight of all those that each stands for."""
        if self.points.shape[1] == columns:
            return self.points, self.copies / (self.below / KEY_END)
        points, weights = self.points[:, :columns], self.points[:, columns]
        if self.below < KEY_END:
            return np.ascontiguousarray(points), self.copies * np.maximum(
                weights, 1 / bits_to_float(self.below << 1)
            )
        points, numbers = np.unique(points, axis=0, return_inverse=True)
        return points, np.bincount(numbers.ravel(), self.copies * weights, len(points))


def _lowest(parts: list[np.ndarray], most: int) -> np.ndarray:
    keys = np.sort(np.concatenate(parts))
    return keys[np.diff(keys, prepend=0) > 0][:most]


def merge(*given: tuple[np.ndarray, ...]) -> Sample:
    samples = [Sample(*arrays) for arrays in given]
    keys = _lowest([sample.keys for sample in samples], int(samples[0].most))
    copies, points = np.zeros(len(keys), np.int64), np.empty((len(keys), samples[0].points.shape[1]))
    for sample in samples:
        kept = np.flatnonzero(sample.keys <= keys.max(initial=0))
        places = np.searchsorted(keys, sample.keys[kept])
        copies[places] += sample.copies[kept]
        points[places] = sample.points[kept] + 0.0
    return Sample(keys, copies, points, samples[0].most)


class Bound:
    """What a task's workers know together: no hash from `below` up can be among the lowest."""

    def __init__(self, most: int) -> None:
        self.most, self.below = most, KEY_END
        self._parts: list[np.ndarray] = []
        self._lock = threading.Lock()

    def note(self, keys: np.ndarray) -> None:
        with self._lock:
            self._parts.append(keys[(keys > 0) & (keys < self.below)])
            if sum(map(len, self._parts)) > self.most * 5 // 4:
                self._parts = [_lowest(self._parts, self.most)]
                if len(self._parts[0]) == self.most:
                    self.below = int(self._parts[0][-1]) + 1


class Sampler:
    def __init__(self, device: Device, bound: Bound, origin: np.ndarray, seed: int) -> None:
        self._device, self._bound, self._origin, self._seed = device, bound, device.from_host(origin), seed
        self._registry, self._earlier, self._seen = Registry(device), list[Sample](), 0

    def take(self, rows: Array, place: int) -> None:
        device, bound, start = self._device, self._bound, 0
        while start < len(rows):
            if len(self._registry) > 2 * bound.most:
                self._earlier, self._registry = [self.finish()], Registry(device)
            # About as many of these are below the bound as the sample holds.
            step = max(bound.most * KEY_END // bound.below, self._seen)
            some = rows.part(start, start := min(start + step, len(rows)))
            keys, self._seen = device.empty(len(some), np.int64), self._seen + len(some)
            device.launch(
                _hash_rows,
                len(some),
                some,
                *some.shape,
                self._origin,
                len(self._origin),
                self._seed,
                bound.below,
                keys,
            )
            self._registry.count(keys, self._registry.number(keys, some))
            bound.note(self._registry.newest_keys)

    def finish(self) -> Sample:
        keys, copies, points = self._registry.contents()
        kept = (keys < self._bound.below) & (copies > 0)
        return merge(*self._earlier, Sample(keys[kept], copies[kept], points[kept], self._bound.most))


def _hash_rows(
    rows: Float64s,
    count: int,
    width: int,
    origin: Float64s,
    columns: int,
    seed: int,
    below: int,
    keys: Int64s,
) -> None:
    for row in range(first_thread(), count, thread_count()):
        state = stir(seed, 0.1)
        for column in range(columns):
            value = rows[row * width + column]
            rounded = value - origin[column]
            part = rounded - value
            state = stir(stir(state, rounded), (value - (rounded - part)) - (origin[column] + part))
        key = as_key(state)
        if width > columns:
            weight = rows[row * width + columns]
            share = as_key(stir(state, weight)) / KEY_END
            key = float_to_bits(share / max(weight, _LIGHTEST)) >> 1 if weight > 0 else 0
        keys[row] = key if key < below else 0


KERNELS = (_hash_rows,)
