"""A batch: named, typed and nullable columns on a device. Every operator takes and gives batches."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.columns.types import Type, require_same
from hadoop_gpu.devices.base import Array, Device

# The columns of a mapper's input, and of its output.
RECORD, ID, KEY, VALUE = "record", "id", "key", "value"


class Column:
    """`cells` has a row of 64-bit cells for each value, and `valid`, if any value is null, a byte for each.

    A value of varying size is a view: its address and its length. Only views move when rows are reordered, and
    `owners` keeps the bytes alive.
    """

    __slots__ = ("cells", "owners", "type", "valid")

    def __init__(
        self, type: Type, cells: Array, owners: tuple[Array, ...] = (), valid: Array | None = None
    ) -> None:
        self.type, self.owners, self.valid = type, owners, valid
        self.cells = cells.reshaped((len(cells), type.words), type.dtype)

    @classmethod
    def empty(cls, device: Device, type: Type, count: int, owners: tuple[Array, ...] = ()) -> "Column":
        return cls(type, device.empty((count, type.words), type.dtype), owners)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def device(self) -> Device:
        return self.cells.device

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.cells, *self.owners))

    def changed(self, change: Callable[[Array], Array]) -> "Column":
        valid = None if self.valid is None else change(self.valid)
        return Column(self.type, change(self.cells), self.owners, valid)

    def take(self, order: Array) -> "Column":
        return self.changed(lambda array: arrays.take(array, order))

    def part(self, start: int, stop: int) -> "Column":
        return self.changed(lambda array: array.part(start, stop))

    def item(self, row: int) -> bytes | int:
        """Returns one key or text, for a message."""
        first, *rest = self.cells.part(row, row + 1).to_host()[0].tolist()
        if not self.type.varies:
            return int(first)
        return Array(self.device, self.owners, first, (rest[0],), np.uint8).to_host().tobytes()


class Batch:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns, self._first = columns, next(iter(columns.values()))

    def __len__(self) -> int:
        return len(self._first)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def device(self) -> Device:
        return self._first.device

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def changed(self, change: Callable[[Column], Column]) -> "Batch":
        return Batch({name: change(column) for name, column in self.columns.items()})

    def take(self, order: Array) -> "Batch":
        return self.changed(lambda column: column.take(order))

    def part(self, start: int, stop: int) -> "Batch":
        return self.changed(lambda column: column.part(start, min(stop, len(self))))


def directory_of(columns: Sequence[Column]) -> Array:
    """For a kernel that takes any number of columns: the address of each one's cells, and of its validity or 0."""
    addresses = [(each.cells.address, 0 if each.valid is None else each.valid.address) for each in columns]
    return columns[0].device.from_host(np.array(addresses, np.int64))


def concatenate(batches: Sequence[Batch]) -> Batch:
    return Batch({name: _joined([batch[name] for batch in batches]) for name in batches[0].columns})


def _joined(columns: Sequence[Column]) -> Column:
    first, valid = columns[0], None
    for column in columns:
        require_same(first.type, column.type)
    if any(column.valid is not None for column in columns):
        valid = arrays.concatenate(
            [each.valid or first.device.from_host(np.ones(len(each), np.uint8)) for each in columns]
        )
    owners = tuple(owner for column in columns for owner in column.owners)
    return Column(first.type, arrays.concatenate([column.cells for column in columns]), owners, valid)
