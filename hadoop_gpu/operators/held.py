"""A whole table that a step consults for every row: a lookup, or the smaller side of a join."""

import json
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hadoop_gpu.columns import block
from hadoop_gpu.columns.batch import Batch, Column, concatenate
from hadoop_gpu.columns.block import Block
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices.base import Device
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels.datatypes import Field, Fields
from hadoop_gpu.kernels.language import TableShape

if TYPE_CHECKING:
    from hadoop_gpu.operators.key_index import KeyIndex


class HeldTable:
    def __init__(self, shape: TableShape, parts: Sequence[Batch | Block], name: str = "") -> None:
        """A table that has a `name` is a lookup, whose keys must all differ."""
        self.shape, self.name, self._parts = shape, name, parts
        self._indexes: dict[Device, KeyIndex] = {}
        self._lock = threading.Lock()

    def index(self, device: Device) -> "KeyIndex":
        """It is built once for each device."""
        from hadoop_gpu.operators.key_index import KeyIndex

        with self._lock:
            if device not in self._indexes:
                index = KeyIndex(self.rows(device), self.shape.key)
                if self.name and index.starts is not None:
                    raise self._repeated_key(index, int(np.argmax(np.diff(index.starts.to_host()) > 1)))
                # The index has all the rows that can match, so the parts need not stay beside it.
                self._indexes[device], self._parts = index, [index.rows] * bool(len(index.rows))
            return self._indexes[device]

    def rows(self, device: Device) -> Batch:
        parts = [block.moved(part, device) for part in self._parts]
        return concatenate(parts) if parts else nulls(device, self.shape.columns, 0)

    def to_bytes(self) -> bytes:
        """For a task. A lookup's keys are checked first, so that no task need fail."""
        device = CpuDevice()
        rows = self.index(device).rows if self.name else self.rows(device)
        return (
            json.dumps([self.name, *self.shape]).encode()
            + b"\n"
            + (block.encode(block.download(rows)) if len(rows) else b"")
        )

    @classmethod
    def read(cls, path: str) -> "HeldTable":
        with open(path, "rb") as file:
            (name, columns, key, form, others, has_tuple_keys), data = (
                json.loads(file.readline()),
                file.read(),
            )
        shape = TableShape(tuple(map(Field._make, columns)), tuple(key), form, tuple(others), has_tuple_keys)
        return cls(shape, [block.decode(data)] if data else [], name)

    def _repeated_key(self, index: "KeyIndex", row: int) -> Error:
        from hadoop_gpu.operators.python_rows import describe_row

        key = tuple(each for each in self.shape.columns if each.name in self.shape.key)
        return Error(
            f"the lookup {self.name} has the key {describe_row(index.rows.part(row, row + 1), key)} more than once; "
            "Dataset.join takes tables whose keys repeat"
        )


def nulls(device: Device, fields: Fields, count: int) -> Batch:
    def column(type: str) -> Column:
        cells = device.zeros((count, storage_of(type).words), np.int64)
        return Column(storage_of(type), cells, (), device.zeros(count, np.uint8))

    return Batch({field.name: column(field.type) for field in fields})
