"""Each row's nearest centre, as a plain float64 search would find it, at the speed of narrower numbers.

Rows are moved to an origin among the centres in float64, narrowed, and scored against every centre. A row whose
best two scores are closer than their rounding errors could be is settled in wider numbers.
"""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.arrays import take
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.language import Float64s, first_thread, thread_count
from hadoop_gpu.operators.nearest import exact, halves, packing, singles, strands

_MIDDLE_ROWS = 63
# In float32 one thread searches all the centres, which takes as long for one row as for thousands.
_FEW_ROWS = 2048
# With fewer columns, half precision cannot tell many centres apart. Less work does not repay its further steps.
_TENSOR_COLUMNS, _TENSOR_CENTRES, _TENSOR_WORK = 6, 24, 1 << 27


def kernels(device_kind: str) -> list[Kernel]:
    return [
        _divide,
        *arrays.kernels(),
        *exact.KERNELS,
        *singles.kernels(device_kind),
        *(halves.KERNELS if device_kind == "gpu" else ()),
    ]


def middle_of(rows: np.ndarray) -> np.ndarray:
    """Each column's middle value among some of the rows, which no outlier moves far."""
    some = rows[:: -(-len(rows) // _MIDDLE_ROWS)]
    return np.sort(some, axis=0)[len(some) // 2]


class Points(NamedTuple):
    """Rows made ready for some centres, and for any that those are moved to."""

    rows: Array
    packed: packing.Packed | None


class Centres:
    """Centres laid out for one device. With `scales`, they and the rows are first divided by those."""

    def __init__(self, device: Device, centres: np.ndarray, scales: np.ndarray | None = None) -> None:
        if centres.ndim != 2 or not centres.size or not np.isfinite(centres).all():
            raise Error("the centres must be a table of finite numbers with at least one row")
        self.device, (self.count, self.columns) = device, centres.shape
        self._scales = None
        if scales is not None and (scales != 1).any():
            centres, self._scales = centres / scales, device.from_host(scales)
        origin = middle_of(centres)
        reach = np.maximum(centres.max(axis=0) - origin, origin - centres.min(axis=0)).max()
        scale = math.ldexp(1.0, -max(math.frexp(reach)[1], -1000))
        self._frame = device.from_host(np.concatenate([[scale], origin]))
        self._exact = device.adopt(centres, np.float64)

    def moved_to(self, centres: Array) -> "Centres":
        """Others with the same origin. Should they be far from it, the search is slower but still right."""
        other = copy.copy(self)
        vars(other).pop("_singles", None), vars(other).pop("_halves", None)
        other._exact = self._divided(centres)
        return other

    def prepare(self, rows: Array) -> Points:
        if len(rows.shape) != 2 or rows.shape[1] != self.columns:
            raise Error(f"the centres have {self.columns} columns, but the rows have {rows.shape[-1]}")
        rows = self._divided(rows)
        suits = (
            self.device.kind == "gpu"
            and self.columns >= _TENSOR_COLUMNS
            and _TENSOR_CENTRES <= self.count <= halves.MOST_CENTRES
        )
        is_long = len(rows) * self.count * self.columns >= _TENSOR_WORK
        return Points(rows, packing.pack(rows, self._frame, 1) if suits and is_long else None)

    def nearest(self, rows: Array | Points) -> tuple[Array, Array]:
        """The labels, and the squared distances."""
        points = rows if isinstance(rows, Points) else self.prepare(rows)
        if points.packed is None:
            return singles.nearest(points.rows, self._exact, self._frame, self._singles)
        labels = self.labels(points)
        return labels, self.distances(points, labels)

    def labels(self, points: Points) -> Array:
        rows, packed = points
        if packed is None:
            return self.nearest(points)[0]
        labels, left = halves.label(rows, packed, self._exact, self._frame, self._halves)
        if len(left) > _FEW_ROWS:
            found = singles.nearest(take(rows, left), self._exact, self._frame, self._singles)[0]
            exact.scatter(found, left, labels)
        elif len(left):
            exact.settle(rows, self._exact, left, labels, self.device.empty(len(rows), np.float64))
        return labels

    def distances(self, points: Points, labels: Array) -> Array:
        """Squared, from each row to the centre that its label names."""
        return (strands if self.device.kind == "gpu" else exact).measure(points.rows, self._exact, labels)

    @functools.cached_property
    def _singles(self) -> singles.Weights:
        return singles.lay_out(self._exact, self._frame)

    @functools.cached_property
    def _halves(self) -> packing.Packed:
        return packing.pack(self._exact, self._frame, -1)

    def _divided(self, given: Array) -> Array:
        if self._scales is None:
            return given
        divided = self.device.empty(given.shape, np.float64)
        self.device.launch(_divide, len(given), given, *given.shape, self._scales, divided)
        return divided


def _divide(rows: Float64s, count: int, columns: int, scales: Float64s, divided: Float64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        for column in range(columns):
            divided[row * columns + column] = rows[row * columns + column] / scales[column]
