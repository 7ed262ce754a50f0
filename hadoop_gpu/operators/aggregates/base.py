"""What every aggregate has in common: its interface, and a table with a row of state for each group."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import Type, require_same
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.kernels.language import if_parallel, prefetch

# A GPU keeps copies of the first groups' rows, so that its threads seldom add to the same cell at once.
_SPREAD_CELLS, _SPREAD_GROUPS, _MOST_COPIES = 1 << 19, 1024, 256
_LOOKAHEAD = 24


class BadValue(Exception):
    """An aggregate cannot use or give the value in this row. The message's two halves go around the key."""

    def __init__(self, row: int, before: str, after: str) -> None:
        self.row, self.before, self.after = row, before, after


class Accumulator(ABC):
    """Aggregates one column. A row's group is a number below `count`, or -1 if the row is to be passed over."""

    # Whether the result depends on the order of the values.
    is_ordered = False

    def __init__(self, device: Device, type: Type) -> None:
        self._device, self._type = device, type

    @property
    @abstractmethod
    def group_bytes(self) -> int: ...

    @abstractmethod
    def update(self, groups: Array, count: int, values: Column) -> None: ...

    def merge(self, groups: Array, count: int, states: Column) -> None:
        """Adds what `state` returned elsewhere."""
        self.update(groups, count, states)

    def state(self, chosen: Array) -> Column:
        """Returns a plain column with a row for each chosen group, which loses nothing."""
        return self.finish(chosen)

    @abstractmethod
    def finish(self, chosen: Array) -> Column: ...

    def require_width(self, column: Column) -> None:
        require_same(self._type, self._type.with_width(column.type.width))


class StateTable:
    """Rows of zeroed cells, which grow with the groups. `row_of` finds a group's row."""

    def __init__(self, device: Device, words: int, rows_at_once: int, most_groups: int = 0) -> None:
        hot = min(most_groups or _SPREAD_GROUPS, _SPREAD_GROUPS)
        copies = min(_SPREAD_CELLS // (hot * words), rows_at_once // 64, _MOST_COPIES) * (
            device.kind == "gpu"
        )
        self.hot, self.copies = hot * (copies > 1), 1 << max(copies, 1).bit_length() - 1
        self.cells = device.zeros((self.hot * self.copies, words), np.int64)

    @property
    def arguments(self) -> tuple[Array, int, int]:
        return self.cells, self.hot, self.copies

    def reserve(self, groups: int) -> None:
        old, rows = self.cells, self.hot * (self.copies - 1) + groups
        if rows > len(old):
            self.cells = old.device.zeros((max(rows, 2 * len(old)), old.shape[1]), np.int64)
            old.device.copy(self.cells, old)


def row_of(group: int, copy: int, hot: int, copies: int) -> int:
    return (copy & copies - 1 if group < hot else copies - 1) * if_parallel(hot) + group


def look_ahead(groups: Any, row: int, count: int, cells: Any, words: int) -> None:
    """Tells a CPU which state it will soon need, so that its waits for memory overlap."""
    prefetch(cells, groups[min(row + _LOOKAHEAD, count - 1)] * words)
