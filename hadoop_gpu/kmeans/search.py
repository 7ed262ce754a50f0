"""Finds good centres for the summary, with restarts and a local search.

The effort depends on the summary's shape alone, never on the clock or the device, so that results repeat.
"""

import bisect
import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Device
from hadoop_gpu.kmeans.cloud import Cloud, Solution
from hadoop_gpu.kmeans.summary import Summary

# In multiplications: all the effort for one k, and the most that one round of joining clusters may take.
_EFFORT, _MOST_JOINING = 2e10, 4e10
_MOST_RESTARTS, _AGREEING, _FINALISTS, _MOST_BREATHS = 10, 5, 3, 12
_ITERATIONS_PER_RESTART, _ITERATIONS_PER_BREATH = 40, 20
_WIDE_FROM, _WIDE_TRIALS, _WORTHWHILE_GAIN = 24, 4, 1e-3
_LEAST_CORE, _CORE_PER_CLUSTER = 8192, 40
# Beside the heaviest point's weight, so that no product of weights underflows.
_LIGHTEST = 1e-60


class Found(NamedTuple):
    centers: np.ndarray
    # Each restart's estimate of the inertia.
    restarts: list[float]


class Search:
    def __init__(self, device: Device, threads: Executor, summary: Summary, scales: np.ndarray) -> None:
        points = summary.points
        middle = np.partition(points, len(points) // 2, axis=0)[len(points) // 2]
        # A far fill value may be a column's middle, and subtracting that would wipe out the rest.
        self._origin = np.where((points - middle + middle == points).all(axis=0), middle, 0)
        moved = (points - self._origin) / scales
        self._unit = math.ldexp(1.0, math.frexp(np.abs(moved).max())[1] - 1)
        moved /= self._unit
        # An order that is the same wherever the data sits on the number line.
        order = np.argsort((moved * np.sqrt(np.arange(2, len(scales) + 2) + 0.1)).sum(axis=1), kind="stable")
        self._weight_unit = math.ldexp(1.0, math.frexp(summary.weights.max())[1] - 1)
        weights = np.maximum(summary.weights[order] / self._weight_unit, _LIGHTEST)
        self._whole, self._scales = Cloud(device, threads, moved[order], weights), scales

    def best(self, k: int, seed: int, least_restarts: int) -> Found:
        random, whole = np.random.default_rng([seed, k]), self._whole
        core = _core_of(whole, k, random)
        affordable = _affordable(core, k)
        count = min(max(affordable // (2 * _ITERATIONS_PER_RESTART), 1), _MOST_RESTARTS if k > 1 else 1)
        restarts: list[Solution] = []
        while len(restarts) < least_restarts or (len(restarts) < count and not _agree(restarts)):
            bisect.insort(restarts, _restart(core, k, random), key=lambda each: each.cost)
        breaths = min(affordable // (2 * _ITERATIONS_PER_BREATH), 2 if _agree(restarts) else _MOST_BREATHS)
        finalists = [_breathe(core, restarts[0], breaths, random), *restarts[1:_FINALISTS]]
        if core is not whole:
            finalists = [whole.assign(each.centres) for each in finalists]
        best = min(finalists, key=lambda each: each.cost)
        centres = whole.lloyd(best, min(max(_affordable(whole, k) // 4, 2), 100), 1e-6).centres
        # Numbered by position, so that a cluster keeps its number from one seed to another.
        centres = centres[np.lexsort(centres.T[:8][::-1])] * self._unit * self._scales + self._origin
        return Found(centres, [each.cost * self._weight_unit * self._unit * self._unit for each in restarts])


def _agree(restarts: list[Solution]) -> bool:
    """Whether enough of them, in order of cost, have found the same best."""
    return len(restarts) >= _AGREEING and restarts[_AGREEING - 1].cost <= restarts[0].cost * (1 + 1e-4)


def _affordable(cloud: Cloud, k: int) -> int:
    """How many of Lloyd's iterations the effort pays for. Each also moves every point through memory."""
    return int(_EFFORT / (cloud.points.size * (k + 32)))


def _can_join(cloud: Cloud, count: int) -> bool:
    return count * count * cloud.points.shape[1] <= _MOST_JOINING


def _trials(cloud: Cloud) -> int:
    """In many dimensions a cluster's own points are nearly as far as any, so most draws are wasted."""
    return _WIDE_TRIALS if cloud.points.shape[1] > _WIDE_FROM else 1


def _core_of(whole: Cloud, k: int, random: np.random.Generator) -> Cloud:
    """Fewer points, drawn by their importance to a rough clustering, so that small clusters stay."""
    size = max(_LEAST_CORE, _CORE_PER_CLUSTER * k)
    if len(whole.points) <= 2 * size:
        return whole
    rough = whole.grow(None, k + k // 2 + 4, 1, random)
    cluster_weights = np.bincount(rough.labels, whole.weights)
    importance = rough.distances / (rough.cost or 1) + 1 / (
        len(rough.centres) * cluster_weights[rough.labels]
    )
    # Evenly spaced draws along the clusters give each its share.
    order = np.argsort(rough.labels, kind="stable")
    expected = (importance * whole.weights)[order]
    expected *= size / expected.sum()
    is_drawn = np.diff(np.floor(np.cumsum(expected) + random.random()), prepend=0) > 0
    kept = order[is_drawn]
    if len(kept) < 2 * k:
        return whole
    weights = whole.weights[kept] / np.minimum(expected[is_drawn], 1)
    return Cloud(whole.device, whole.threads, whole.points[kept], weights)


def _restart(cloud: Cloud, k: int, random: np.random.Generator) -> Solution:
    """Too many centres, joined down to k, seldom leave a true cluster without one."""
    iterations = min(max(_affordable(cloud, k) // 4, 1), 12)
    count = min(k + k // 2 + 2, len(cloud.points))
    if not _can_join(cloud, count):
        return cloud.grow(None, k, 1, random)
    spare = cloud.lloyd(cloud.grow(None, count, _trials(cloud), random), iterations // 4, 1e-3)
    return cloud.lloyd(cloud.shrink(spare, k), iterations, 1e-4)


def _breathe(cloud: Cloud, best: Solution, breaths: int, random: np.random.Generator) -> Solution:
    """Adds centres where the error is, and joins those that are least missed. Keeps what is better.

    It goes on past so many breaths for as long as they pay.
    """
    k, failures, gain = len(best.centres), 0, 1.0
    for breath in range(2 * _MOST_BREATHS if k > 1 and _can_join(cloud, k + k // 2) else 0):
        count = min(k + max(k // 8, 4) // (1 + failures // 2), len(cloud.points))
        if count == k or failures == 6 or not best.cost or (breath >= breaths and gain < _WORTHWHILE_GAIN):
            break
        grown = cloud.lloyd(cloud.grow(best, count, _trials(cloud), random), 6, 1e-3)
        tried = cloud.lloyd(cloud.shrink(grown, k), 12, 1e-4)
        gain = 1 - tried.cost / best.cost
        failures += gain < 1e-4
        best = tried if gain > 0 else best
    return best
