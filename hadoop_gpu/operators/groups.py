"""Sorted rows as groups, each of which is one record for a reducer or a join."""

from collections.abc import Callable

import numpy as np

from hadoop_gpu.columns.batch import Batch, Column
from hadoop_gpu.columns.types import INT, Type
from hadoop_gpu.devices.base import Array
from hadoop_gpu.kernels.language import Int64s, first_thread, thread_count

_BOUNDS, _PAIR = "bounds", Type(INT.name, 2)


class Groups(Batch):
    """Its one column has each group's first row in `rows`, and the row after its last."""

    def __init__(self, bounds: Column, rows: Batch) -> None:
        super().__init__({_BOUNDS: bounds})
        self.bounds, self.rows = bounds, rows

    @classmethod
    def starting_at(cls, heads: Array, rows: Batch) -> "Groups":
        bounds = Column.empty(rows.device, _PAIR, len(heads))
        rows.device.launch(_bound_groups, len(heads), heads, len(heads), len(rows), bounds.cells)
        return cls(bounds, rows)

    @classmethod
    def single(cls, rows: Batch) -> "Groups":
        return cls(Column(_PAIR, rows.device.from_host(np.array([[0, len(rows)]], np.int64))), rows)

    def changed(self, change: Callable[[Column], Column]) -> "Groups":
        return Groups(change(self.bounds), self.rows)

    def rows_of(self, start: int, stop: int) -> Batch:
        """Returns the rows of those groups, which must be neighbours."""
        first, last = (self.bounds.cells.part(at, at + 1).to_host()[0].tolist() for at in (start, stop - 1))
        return self.rows.part(first[0], last[1])


def _bound_groups(heads: Int64s, count: int, rows: int, bounds: Int64s) -> None:
    for group in range(first_thread(), count, thread_count()):
        bounds[2 * group], bounds[2 * group + 1] = (
            heads[group],
            heads[group + 1] if group + 1 < count else rows,
        )


KERNELS = (_bound_groups,)
