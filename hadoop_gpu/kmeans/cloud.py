"""Weighted points on a device, and the moves that K-means makes on them. Every device gives the same bits."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.devices.base import Device
from hadoop_gpu.kernels.language import Float64s, Int64s, first_thread, thread_count
from hadoop_gpu.operators.nearest import Centres
from hadoop_gpu.operators.nearest.exact import squared_distance

# The multiplications that are worth a thread of the CPU.
_SHARE_WORK = 1 << 24
_GROWTH = 8
# Trying so many costs little more than moving the points through memory.
_LEAST_DRAWS = 48


class Solution(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    cost: float


class Cloud:
    def __init__(self, device: Device, threads: Executor, points: np.ndarray, weights: np.ndarray) -> None:
        self.device, self.threads, self.points, self.weights = device, threads, points, weights
        self._rows = device.adopt(points, np.float64)

    def assign(self, centres: np.ndarray) -> Solution:
        laid_out = Centres(self.device, centres)
        labels, distances = self._in_shares(
            len(self.points), centres.size, lambda start, stop: laid_out.nearest(self._rows.part(start, stop))
        )
        return Solution(centres, labels, distances, float((distances * self.weights).sum()))

    def lloyd(self, solution: Solution, iterations: int, least_gain: float) -> Solution:
        k, anchors = len(solution.centres), solution.centres
        sums = self._sums(solution.labels, slice(None), anchors)
        for _ in range(iterations):
            is_used = np.bincount(solution.labels, minlength=k) > 0
            centres = anchors + np.divide(
                sums[:, 1:], sums[:, :1], out=np.zeros(anchors.shape), where=is_used[:, None]
            )
            if not is_used.all():
                costliest = np.argsort(-solution.distances * self.weights, kind="stable")
                centres[~is_used] = self.points[costliest[: k - is_used.sum()]]
            before, solution = solution, self.assign(centres)
            moved = np.flatnonzero(before.labels != solution.labels)
            if not len(moved) or before.cost - solution.cost < least_gain * before.cost:
                break
            sums += self._sums(solution.labels, moved, anchors) - self._sums(before.labels, moved, anchors)
        return solution

    def grow(
        self, solution: Solution | None, count: int, trials: int, random: np.random.Generator
    ) -> Solution:
        """Draws centres up to that count as greedy k-means++ does, but an eighth more at a time."""
        solution = solution or self.assign(self.points[_draw(self.weights, 1, random)])
        centres, labels, distances = [solution.centres], solution.labels, solution.distances
        while (known := sum(map(len, centres))) < count:
            chances = distances * self.weights
            wanted = min(known // _GROWTH + 1, count - known)
            draws = wanted if trials == 1 else max(trials * wanted, _LEAST_DRAWS)
            drawn = self.points[_draw(chances if chances.any() else self.weights, draws, random)]
            new = self.assign(drawn)
            if len(drawn) > wanted:
                gains = np.bincount(
                    new.labels, np.maximum(distances - new.distances, 0) * self.weights, len(drawn)
                )
                new = self.assign(drawn[np.argsort(-gains, kind="stable")[:wanted]])
            labels = np.where(new.distances < distances, new.labels + known, labels)
            distances = np.minimum(new.distances, distances)
            centres.append(new.centres)
        return Solution(np.concatenate(centres), labels, distances, float((distances * self.weights).sum()))

    def shrink(self, solution: Solution, count: int) -> Solution:
        """Joins clusters down to that count, by Ward's rule: first those whose joining costs least."""
        sums = self._sums(solution.labels, slice(None), solution.centres)
        sizes = sums[:, 0] + 1e-100
        centres = solution.centres + sums[:, 1:] / sizes[:, None]
        partners, costs = np.zeros(len(sizes), np.int64), np.zeros(len(sizes))
        is_changed = np.ones(len(sizes), bool)
        while excess := np.count_nonzero(sizes) - count:
            # A join brings no third cluster nearer, so the others' partners stand.
            stale = np.flatnonzero((is_changed | is_changed[partners]) & (sizes > 0))
            partners[stale], costs[stale] = self._partners(centres, sizes, stale)
            is_changed[:] = False
            for one in np.argsort(costs, kind="stable")[:excess].tolist():
                other = partners[one]
                if not is_changed[one] and not is_changed[other]:
                    centres[one] += (centres[other] - centres[one]) * (
                        sizes[other] / (sizes[one] + sizes[other])
                    )
                    sizes[one], sizes[other], costs[other] = sizes[one] + sizes[other], 0, math.inf
                    is_changed[one] = is_changed[other] = True
        return self.assign(centres[sizes > 0])

    def _partners(self, centres: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> list[np.ndarray]:
        device = self.device
        table = device.adopt(centres, np.float64), device.adopt(sizes, np.float64), *centres.shape

        def search(start: int, stop: int) -> Any:
            count, own = stop - start, device.from_host(chosen[start:stop])
            found = device.empty(count, np.int64), device.empty(count, np.float64)
            device.launch(_find_partners, count, *table, own, count, *found)
            return found

        return self._in_shares(len(chosen), 8 * centres.size, search)

    def _in_shares(self, count: int, work_each: int, work: Callable[[int, int], Any]) -> list[np.ndarray]:
        share = count if self.device.kind == "gpu" else max(_SHARE_WORK // work_each, 64)
        starts = range(0, count, share)
        each = self.threads.map if len(starts) > 1 else map
        parts = each(
            lambda start: [array.to_host() for array in work(start, min(start + share, count))], starts
        )
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def _sums(self, labels: np.ndarray, rows: Any, anchors: np.ndarray) -> np.ndarray:
        """Each cluster's weight, and its weighted sum measured from its anchor, so that far ones stay sharp."""
        (k, width), own, weights = anchors.shape, labels[rows], self.weights[rows]
        steps = self.points[rows] - anchors[own]
        steps *= weights[:, None]
        sums = np.bincount((own[:, None] * width + np.arange(width)).ravel(), steps.ravel(), k * width)
        return np.column_stack([np.bincount(own, weights, k), sums.reshape(k, width)]).astype(
            np.float64, copy=False
        )


def _draw(chances: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    bounds = np.cumsum(chances)
    places = np.searchsorted(bounds, random.random(count) * bounds[-1], side="right")
    return np.unique(np.minimum(places, len(chances) - 1))


def _find_partners(
    centres: Float64s,
    sizes: Float64s,
    total: int,
    columns: int,
    chosen: Int64s,
    count: int,
    partners: Int64s,
    costs: Float64s,
) -> None:
    for index in range(first_thread(), count, thread_count()):
        one, partner, least = chosen[index], 0, math.inf
        for other in range(total):
            if other != one and sizes[other] > 0:
                cost = squared_distance(centres, one * columns, centres, other * columns, columns)
                cost *= sizes[one] * sizes[other] / (sizes[one] + sizes[other])
                if cost < least:
                    partner, least = other, cost
        partners[index], costs[index] = partner, least


KERNELS = (_find_partners,)
