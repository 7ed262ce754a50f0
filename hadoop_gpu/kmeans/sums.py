"""Exact sums over the data: each column's moments, and each cluster's share of a Lloyd iteration.

On the host, sums are an array of terms, by group, term and column. The first term is the sum, rounded.
The sums of rows that have weights are weighted, and their last column is the total weight.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.block import download_column
from hadoop_gpu.columns.types import FLOAT, Type
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error, UnfitInput
from hadoop_gpu.kernels.language import (
    Float64s,
    Int64s,
    accumulate,
    first_thread,
    fused_multiply_add,
    thread_count,
)
from hadoop_gpu.kmeans import weights
from hadoop_gpu.operators.aggregates.base import BadValue
from hadoop_gpu.operators.aggregates.float_sums import FloatSums
from hadoop_gpu.operators.nearest import Centres

# Below this, a square has lost digits or has become zero.
LEAST_SQUARE = 1e-305
# The groups that have rows, their sizes, and then any number of arrays of terms.
Totals = tuple[np.ndarray, ...]


class Sums:
    def __init__(self, device: Device, groups: int, width: int) -> None:
        self._device, self._groups, self._type = device, groups, Type(FLOAT.name, width)
        self._sums = FloatSums(device, self._type, groups)

    def add(
        self, groups: Array, values: Array, groups_so_far: int = 0, weighted_by: Array | None = None
    ) -> None:
        """`weighted_by` has rows that end in their weights."""
        try:
            for part in [values] if weighted_by is None else weights.products(values, weighted_by):
                self._sums.update(groups, groups_so_far or self._groups, Column(self._type, part))
        except BadValue:
            raise too_large() from None

    def rounded(self, chosen: np.ndarray) -> np.ndarray:
        try:
            return self._sums.finish(self._device.from_host(chosen)).cells.to_host()
        except BadValue:
            raise too_large() from None

    def terms(self, chosen: np.ndarray) -> np.ndarray:
        if not len(chosen):
            return np.zeros((0, 1, self._type.width))
        self.rounded(chosen)  # A sum that is too large would take very many terms.
        _, data, offsets, _ = download_column(self._sums.state(self._device.from_host(chosen)))
        assert offsets is not None
        counts = np.diff(offsets[:]) // (8 * self._type.width)
        terms = np.zeros((len(chosen), counts.max(), self._type.width))
        terms[np.arange(counts.max()) < counts[:, None]] = (
            data[:].view(np.float64).reshape(-1, self._type.width)
        )
        return terms


def add_up(
    device: Device, count: int, groups: Sequence[np.ndarray], terms: Sequence[np.ndarray]
) -> np.ndarray:
    """Each array of terms has the groups that its rows go to."""
    sums = Sums(device, count, terms[0].shape[2])
    for own, rows in zip(groups, terms, strict=True):
        sums.add(
            device.from_host(np.repeat(own, rows.shape[1])),
            device.adopt(rows.reshape(-1, rows.shape[2]), np.float64),
        )
    return sums.terms(np.arange(count))


def merge(device: Device, *given: Totals) -> Totals:
    keys = np.union1d(given[0][0], given[-1][0])
    groups, sizes = [np.searchsorted(keys, each[0]) for each in given], np.zeros(len(keys), np.int64)
    for own, each in zip(groups, given, strict=True):
        sizes[own] += each[1]
    return (
        keys,
        sizes,
        *(add_up(device, len(keys), groups, terms) for terms in list(zip(*given, strict=True))[2:]),
    )


def split_weights(terms: np.ndarray, sizes: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the terms of the features, and by group and term those of the weight. With none, each row weighs 1."""
    return terms[:, :, :columns], terms[:, :, columns] if terms.shape[2] > columns else sizes[:, None] * 1.0


def exact_means(device: Device, terms: np.ndarray, weight_terms: np.ndarray) -> np.ndarray:
    """Rounds once, where dividing the rounded sums would round twice."""
    means = terms[:, 0] / weight_terms[:, :1]
    # Parts of 26 bits multiply without loss.
    products = np.concatenate(
        [-mean[:, None] * part[:, :, None] for mean in _halves(means) for part in _halves(weight_terms)],
        axis=1,
    )
    rest = add_up(device, len(terms), [np.arange(len(terms))] * 2, [terms, products])
    return means + rest[:, 0] / weight_terms[:, :1]


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = values * (2**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def deviations(moments: Totals, columns: int) -> np.ndarray:
    """Returns each column's standard deviation, or 1 where it is constant."""
    weight_terms, found = split_weights(moments[2], moments[1], columns)[1], []
    weights.require_enough(weight_terms[:, 0])
    count = sum(map(Fraction, weight_terms[0].tolist()))
    for terms in zip(*(each[0].T[:columns].tolist() for each in moments[2:]), strict=True):
        total, high, low = (sum(map(Fraction, own)) for own in terms)
        if total and min(high, high / count) < LEAST_SQUARE:
            raise too_small("the numbers in one of the columns are")
        found.append(math.sqrt(max((high + low) / count - (total / count) ** 2, 0)) or 1.0)
    return np.array(found)


class Moments:
    """The sum of each column, and of its squares in two parts that lose nothing."""

    def __init__(self, device: Device, columns: int, has_weights: bool) -> None:
        self._device, self._count, self._has_weights = device, 0, has_weights
        self._sums = [Sums(device, 1, columns + has_weights) for _ in range(3)]

    def take(self, rows: Array, place: int) -> None:
        device, (count, columns) = self._device, rows.shape
        squares = device.empty(rows.shape, np.float64), device.empty(rows.shape, np.float64)
        device.launch(_square, count * columns, rows, count * columns, *squares)
        for sums, values in zip(self._sums, (rows, *squares), strict=True):
            sums.add(device.zeros(count, np.int64), values, weighted_by=rows if self._has_weights else None)
        self._count += count

    def finish(self) -> Totals:
        return np.arange(1), np.array([self._count]), *(sums.terms(np.arange(1)) for sums in self._sums)


class Step:
    """For each cluster of each set, numbered on from one set to the next: its size, error and sum."""

    def __init__(self, device: Device, sets: Sequence[Centres], has_weights: bool) -> None:
        self._device, self._sets, count = device, sets, sum(each.count for each in sets)
        self._sizes = device.zeros(count, np.int64)
        self._errors = Sums(device, count, 1)
        self._sums, self._has_weights = Sums(device, count, sets[0].columns + has_weights), has_weights

    def take(self, rows: Array, place: int) -> None:
        first, weighted_by = 0, rows if self._has_weights else None
        for centres in self._sets:
            labels, distances = centres.nearest(rows)
            self._device.launch(_count_clusters, len(rows), labels, len(rows), first, self._sizes)
            self._errors.add(labels, distances, weighted_by=weighted_by)
            self._sums.add(labels, rows, weighted_by=weighted_by)
            first += centres.count

    def finish(self) -> Totals:
        used = np.flatnonzero(sizes := self._sizes.to_host())
        return used, sizes[used], self._errors.terms(used), self._sums.terms(used)


def total_of(errors: np.ndarray) -> float:
    try:
        return math.fsum(errors.tolist())
    except OverflowError:
        raise too_large() from None


def too_large() -> Error:
    return UnfitInput(
        "the data holds numbers whose squares overflow; K-means takes them up to about 1e150, or less if weighted"
    )


def too_small(what: str) -> Error:
    return UnfitInput(f"{what} so small that their squares underflow; K-means takes them from about 1e-150")


def _square(values: Float64s, count: int, highs: Float64s, lows: Float64s) -> None:
    for at in range(first_thread(), count, thread_count()):
        high = fused_multiply_add(values[at], values[at], 0.0)
        highs[at], lows[at] = high, fused_multiply_add(values[at], values[at], -high)


def _count_clusters(labels: Int64s, count: int, first: int, sizes: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        labels[row] += first
        accumulate(sizes, labels[row], 1)


KERNELS = (_square, _count_clusters)
