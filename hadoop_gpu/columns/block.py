"""A block: a batch off the device, in Arrow's layout of offsets and data. It is what spills and is shuffled."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, Batch, Column
from hadoop_gpu.columns.types import BYTES, INT128, ITEMS, TERMS, Type, require_same
from hadoop_gpu.devices.base import Array, Device
from hadoop_gpu.errors import Error

_MARK, _MOST_HEADER_BYTES = b"hgpublk2", 1 << 16
# What a row takes on a device beside its bytes, while it is sorted or grouped.
ROW_OVERHEAD = 64


class Buffer(Protocol):
    """A NumPy array, or one in a spill file."""

    @property
    def nbytes(self) -> int: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


class Stored(NamedTuple):
    """One column. `data` is its rows of cells or, with `offsets`, its values' bytes end to end."""

    type: Type
    data: Buffer
    offsets: Buffer | None = None
    valid: Buffer | None = None

    @classmethod
    def of_bytes(cls, items: Sequence[bytes]) -> "Stored":
        return cls(BYTES, np.frombuffer(b"".join(items), np.uint8), np.cumsum([0, *map(len, items)]))

    @classmethod
    def of_numbers(cls, type: Type, rows: Any) -> "Stored":
        if type.item == INT128:
            numbers = np.array(rows, object)
            rows = np.stack([(numbers + 2**63) % 2**64 - 2**63, numbers >> 64], axis=-1)
        return cls(type, np.array(rows, type.dtype).reshape(-1, type.words))

    @property
    def rows(self) -> int:
        return len(self.data) if self.offsets is None else len(self.offsets) - 1

    def part(self, start: int, stop: int) -> "Stored":
        valid = None if self.valid is None else self.valid[start:stop]
        if self.offsets is None:
            return Stored(self.type, self.data[start:stop], None, valid)
        offsets = self.offsets[start : stop + 1]
        first = offsets[0]
        return Stored(self.type, self.data[first : offsets[-1]], offsets - first if first else offsets, valid)

    def to_numpy(self) -> np.ndarray:
        """Bytes, nulls and integers past 64 bits come as Python's objects. A list is a row."""
        _, data, offsets, valid = self.part(0, self.rows)
        if offsets is not None:
            texts = map(io.BytesIO(data[:].data).read, np.diff(offsets[:]).tolist())
            values = np.fromiter(texts, object, self.rows)
        else:
            values = data[:]
            if self.type.item == INT128:
                low, high = values[:, ::2], values[:, 1::2] + (values[:, ::2] < 0)
                values = low + (high.astype(object) << 64) if high.any() else np.ascontiguousarray(low)
            values = values[:, 0] if self.type.length is None else values
        if valid is not None:
            values = values.astype(object)
            values[valid[:] == 0] = None
        return values


class Block:
    def __init__(self, columns: Mapping[str, Stored]) -> None:
        self.columns, self._rows = columns, next(iter(columns.values())).rows
        self._offsets = [each.offsets for each in columns.values() if each.offsets is not None]
        self._row_bytes = ROW_OVERHEAD + sum(
            8 * each.type.words for each in columns.values() if each.offsets is None
        )

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, name: str) -> Stored:
        return self.columns[name]

    @property
    def nbytes(self) -> int:
        return sum(
            buffer.nbytes for column in self.columns.values() for buffer in column[1:] if buffer is not None
        )

    def part(self, start: int, stop: int) -> "Block":
        return Block({name: column.part(start, stop) for name, column in self.columns.items()})

    def key(self, row: int) -> bytes:
        """Returns a key's text, by which keys sort."""
        _, data, offsets, _ = self.columns[KEY]
        if offsets is None:
            return b"%d" % data[row : row + 1].item()
        start, stop = offsets[row : row + 2].tolist()
        return data[start:stop].tobytes()

    def weight(self, stop: int) -> int:
        """Estimates the memory that the rows before `stop` need on a device."""
        return stop * self._row_bytes + sum(offsets[stop : stop + 1].item() for offsets in self._offsets)

    def windows(self, weight: int) -> Iterator[tuple[int, int, int]]:
        """Cuts the rows into stretches of at most that weight, or of one row. Gives their bounds and weights."""
        start = before = 0
        while start < len(self):
            stop = min(start + max(weight // self._row_bytes, 1), len(self))
            while (found := self.weight(stop) - before) > weight and stop > start + 1:
                stop = start + max(int((stop - start) * 0.95 * weight / found), 1)
            yield start, stop, found
            start, before = stop, before + found


def download(batch: Batch) -> Block:
    def buffers_of(column: Column) -> tuple[Array | None, ...]:
        packed = strings.pack((column, strings.NO_SEPARATOR)) if column.type.varies else (column.cells, None)
        return (*packed, column.valid)

    buffers = {name: buffers_of(column) for name, column in batch.columns.items()}
    arrays = [each for own in buffers.values() for each in own if each is not None]
    on_host: dict[Array | None, Any] = dict(zip(arrays, batch.device.download_all(arrays), strict=True))
    on_host[None] = None
    return Block(
        {name: Stored(batch[name].type, *(on_host[each] for each in own)) for name, own in buffers.items()}
    )


def download_column(column: Column) -> Stored:
    return download(Batch({KEY: column}))[KEY]


def upload(device: Device, blocks: Sequence[Block]) -> Batch:
    """Joins blocks that are in memory."""
    return Batch(
        {name: upload_column(device, [block[name] for block in blocks]) for name in blocks[0].columns}
    )


def moved(rows: Batch | Block, device: Device) -> Batch:
    if isinstance(rows, Batch):
        return rows if rows.device is device else upload(device, [download(rows)])
    return upload(device, [rows.part(0, len(rows))])


def upload_column(device: Device, parts: Sequence[Stored]) -> Column:
    def joined(buffers: Sequence[np.ndarray]) -> Array:
        whole, at = device.empty((sum(map(len, buffers)), *buffers[0].shape[1:]), buffers[0].dtype), 0
        for buffer in buffers:
            device.upload(whole.part(at, at + len(buffer)), buffer)
            at += len(buffer)
        return whole

    type = parts[0].type
    for part in parts:
        require_same(type, part.type)
    data = joined([part.data[:] for part in parts])
    if type.varies:
        firsts = np.cumsum([0, *(len(part.data) for part in parts)])
        starts = [
            part.offsets[:-1] + first
            for part, first in zip(parts, firsts, strict=False)
            if part.offsets is not None
        ]
        column = strings.unpack(data, joined([*starts, firsts[-1:]]), type)
    else:
        column = Column(type, data)
    if any(part.valid is not None for part in parts):
        column.valid = joined(
            [np.ones(part.rows, np.uint8) if part.valid is None else part.valid[:] for part in parts]
        )
    return column


def encode(block: Block) -> bytes:
    """A line of JSON describes the columns. Each then has its validity, 32-bit lengths and data, where it has them."""
    header = [[name, each.type, each.rows, each.valid is not None] for name, each in block.columns.items()]
    parts: list[Any] = [_MARK, json.dumps(header).encode(), b"\n"]
    for _, data, offsets, valid in block.columns.values():
        parts += [] if valid is None else [valid]
        parts += [data] if offsets is None else [np.diff(offsets[:]).astype("<u4"), data]
    return b"".join(parts)


def decode(data: bytes) -> Block:
    """The header is believed only as far as the bytes bear it out."""
    at = 0

    def cells(dtype: Any, count: int) -> np.ndarray:
        nonlocal at
        found = np.frombuffer(data, dtype, count, at)
        at += found.nbytes
        return found

    def column(kind: Type, rows: int, has_nulls: bool) -> Stored:
        if kind.item not in ITEMS or type(kind.width) is not int or min(rows, kind.width) < 1:
            raise ValueError
        valid = cells("u1", rows) if has_nulls else None
        if not kind.varies:
            return Stored(kind, cells(kind.dtype, rows * kind.words).reshape(rows, -1), None, valid)
        offsets = np.concatenate([[0], np.cumsum(cells("<u4", rows), dtype=np.int64)])
        if kind.item == TERMS and (offsets % (8 * kind.width)).any():
            raise ValueError
        return Stored(kind, cells("u1", int(offsets[-1])), offsets, valid)

    try:
        at = data.index(b"\n", 0, _MOST_HEADER_BYTES) + 1
        columns = {
            name: column(Type(*kind), *rest) for name, kind, *rest in json.loads(data[len(_MARK) : at])
        }
        if data.startswith(_MARK) and columns and at == len(data):
            return Block(columns)
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise Error(
        "the reducer expects blocks from hadoop_gpu's mapper, and got something else; use the text shuffle"
    )
