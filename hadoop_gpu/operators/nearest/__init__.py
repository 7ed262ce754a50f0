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
from hadoop_gpu.kernels.language import Float64s, first_thread, if_parallel, thread_count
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
    """Centres laid out for one device. With `scales`, they and the rows are first divided by those.

    Rows may then have further columns, which play no part.
    """

    def __init__(self, device: Device, centres: np.ndarray, scales: np.ndarray | None = None) -> None:
        if centres.ndim != 2 or not centres.size or not np.isfinite(centres).all():
            raise Error("the centres must be a table of finite numbers with at least one row")
        self.device, (self.count, self.columns) = device, centres.shape
        self._scales = None if scales is None else device.from_host(scales)
        self._is_scaled = scales is not None and bool((scales != 1).any())
        centres = centres / scales if self._is_scaled else centres
        origin = middle_of(centres)
        reach = np.maximum(centres.max(axis=0) - origin, origin - centres.min(axis=0)).max()
        scale = math.ldexp(1.0, -max(math.frexp(reach)[1], -1000))
        self.frame = device.from_host(np.concatenate([[scale], origin]))
        self.values = device.adopt(centres, np.float64)

    def moved_to(self, centres: Array) -> "Centres":
        """Others with the same origin. Should they be far from it, the search is slower but still right."""
        other = copy.copy(self)
        vars(other).pop("_singles", None), vars(other).pop("packed", None)
        other.values = self._divided(centres)
        return other

    def prepare(self, rows: Array) -> Points:
        if len(rows.shape) != 2 or (
            rows.shape[1] < self.columns if self._scales else rows.shape[1] != self.columns
        ):
            raise Error(f"the centres have {self.columns} columns, but the rows have {rows.shape[-1]}")
        rows = self._divided(rows)
        suits = (
            self.device.kind == "gpu"
            and self.columns >= _TENSOR_COLUMNS
            and _TENSOR_CENTRES <= self.count <= halves.MOST_CENTRES
        )
        is_long = len(rows) * self.count * self.columns >= _TENSOR_WORK
        return Points(rows, packing.pack(rows, self.frame, 1) if suits and is_long else None)

    def nearest(self, rows: Array | Points) -> tuple[Array, Array]:
        """The labels, and the squared distances."""
        points = rows if isinstance(rows, Points) else self.prepare(rows)
        if points.packed is None:
            return singles.nearest(points.rows, self.values, self.frame, self._singles)
        labels = self.labels(points)
        return labels, self.distances(points, labels)

    def labels(self, points: Points) -> Array:
        if points.packed is None:
            return self.nearest(points)[0]
        found = halves.Found.for_rows(points.rows)
        self.settle(points.rows, found, self.search(points, found, None).rows())
        return found.labels

    def search(self, points: Points, found: halves.Found, chosen: Array | None) -> halves.Left:
        """For packed points: overwrites what was found for the chosen rows, or for all. Some are left for `settle`."""
        assert points.packed
        return halves.label(points.rows, points.packed, self.values, self.frame, self.packed, found, chosen)

    def settle(self, rows: Array, found: halves.Found, left: Array) -> None:
        if len(left) > _FEW_ROWS:
            labels = singles.nearest(take(rows, left), self.values, self.frame, self._singles)[0]
            exact.scatter(labels, left, found.labels)
        elif len(left):
            exact.settle(rows, self.values, left, found.labels, self.device.empty(len(rows), np.float64))

    def distances(self, points: Points, labels: Array) -> Array:
        """Squared, from each row to the centre that its label names."""
        return (strands if self.device.kind == "gpu" else exact).measure(points.rows, self.values, labels)

    @functools.cached_property
    def _singles(self) -> singles.Weights:
        return singles.lay_out(self.values, self.frame)

    @functools.cached_property
    def packed(self) -> packing.Packed:
        return packing.pack(self.values, self.frame, -1)

    def _divided(self, given: Array) -> Array:
        if not self._scales or (given.shape[1] == self.columns and not self._is_scaled):
            return given
        divided, lanes = (
            self.device.empty((len(given), self.columns), np.float64),
            arrays.lane_bits(self.device, self.columns),
        )
        self.device.launch(
            _divide, len(given) << lanes, given, *given.shape, self.columns, lanes, self._scales, divided
        )
        return divided


def _divide(
    rows: Float64s, count: int, width: int, columns: int, lanes: int, scales: Float64s, divided: Float64s
) -> None:
    lanes = if_parallel(lanes)
    for row in range(first_thread() >> lanes, count, thread_count() >> lanes):
        column = first_thread() & (1 << lanes) - 1
        while column < columns:
            divided[row * columns + column] = rows[row * width + column] / scales[column]
            column += 1 << lanes
