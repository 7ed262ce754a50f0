"""What the binary formats have in common: runs of rows whose numbers go to the device as they are stored."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from hadoop_gpu.devices.base import Reader
from hadoop_gpu.formats.tables.columns import Choice

# A number's type is its size in bytes plus these.
SIGNED, FLOAT, BIG_ENDIAN = 16, 32, 64
# What a row's mark may say. The second has the place of its column added.
TOTAL_MARK, LONG_INTEGER_MARK = 1, 2
# From here on, float64 does not hold every whole number.
LONG = 2.0**53


class Texts(NamedTuple):
    text: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class StoredRows(NamedTuple):
    """Some rows, in `size` bytes. Every number lies at a multiple of its own size."""

    choice: Choice
    first_row: int
    rows: int
    # For each chosen column: its first number's byte, the bytes from row to row, and its type. One more
    # entry may follow, for a column of marks: what the host saw in a row that its numbers do not show.
    layout: np.ndarray
    size: int
    read: Reader
    # The id column, if there is one, as int64 or as text.
    ids: Callable[[], np.ndarray | Texts] | None


class BinaryTable(Protocol):
    choice: Choice
    rows: int
    # Whether its parts are copies in memory.
    holds_bytes: bool

    def parts(self, start: int, length: int, size: int) -> Iterator[StoredRows]:
        """The rows that a split owns, about `size` bytes at a time."""


def type_code(dtype: np.dtype) -> int:
    return dtype.itemsize + {"i": SIGNED, "f": FLOAT}.get(dtype.kind, 0) + BIG_ENDIAN * (dtype.str[0] == ">")


def layout_of(firsts: np.ndarray, stride: int, dtype: np.dtype) -> np.ndarray:
    return np.stack(np.broadcast_arrays(firsts, stride, type_code(dtype)), axis=1).astype(np.int64)


def first_rounded(exact: Iterable[Any]) -> int | None:
    """The place of the first whole number, as an `int` or a `Decimal`, that float64 cannot hold."""
    return next((at for at, n in enumerate(exact) if n is not None and float(n) != n == int(n)), None)


def reader_of(values: np.ndarray, dtype: np.dtype) -> Reader:
    """Reads an array as if it were in C's order and of this type, copying only the rows that are asked for."""
    row_bytes = values[:1].size * dtype.itemsize

    def read(at: int, view: memoryview) -> None:
        first, skip = divmod(at, row_bytes)
        rows = np.ascontiguousarray(values[first : -(-(at + len(view)) // row_bytes)], dtype)
        np.frombuffer(view, np.uint8)[:] = rows.reshape(-1).view(np.uint8)[skip : skip + len(view)]

    return read


def joined(lengths: Sequence[int], readers: Sequence[Reader]) -> Reader:
    starts = [0, *accumulate(lengths)]

    def read(at: int, view: memoryview) -> None:
        while len(view):
            index = bisect.bisect_right(starts, at) - 1
            count = min(starts[index + 1] - at, len(view))
            readers[index](at - starts[index], view[:count])
            at, view = at + count, view[count:]

    return read
