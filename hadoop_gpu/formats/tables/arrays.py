"""NumPy arrays as tables, in `.npy` files and in memory."""

import functools
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hadoop_gpu.devices.base import Reader, further_on
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.tables import binary, columns
from hadoop_gpu.formats.tables.binary import StoredRows, Texts
from hadoop_gpu.settings import Settings

_HEADER_BYTES = 16 << 10


class ArrayTable:
    """`read` gives the array's bytes. Splits are of `total_bytes`, and share the rows in proportion."""

    holds_bytes = False

    def __init__(
        self,
        choice: columns.Choice,
        rows: int,
        dtype: np.dtype,
        by_column: bool,
        read: Reader,
        total_bytes: int,
    ) -> None:
        self.choice, self.rows, self._dtype, self._by_column = choice, rows, dtype, by_column
        self._read, self._total_bytes = read, max(total_bytes, 1)

    def parts(self, start: int, length: int, size: int) -> Iterator[StoredRows]:
        choice, item = self.choice, self._dtype.itemsize
        begin, end = (min(at * self.rows // self._total_bytes, self.rows) for at in (start, start + length))
        row_bytes = item * (len(choice.columns) if self._by_column else choice.cells)
        step = max(size // max(row_bytes, 1), 1)
        for first in range(begin, end, step):
            count = min(step, end - first)
            if self._by_column:
                readers = [self._reader(column * self.rows + first) for column in choice.columns]
                read = binary.joined([count * item] * len(readers), readers)
                layout = binary.layout_of(np.arange(len(readers)) * count * item, item, self._dtype)
            else:
                read = self._reader(first * choice.cells)
                layout = binary.layout_of(np.array(choice.columns) * item, row_bytes, self._dtype)
            ids = None if choice.id_column is None else functools.partial(self._ids, first, count)
            yield StoredRows(choice, first, count, layout, count * row_bytes, read, ids)

    def excerpts(self, rows: int) -> Iterator[bytes]:
        """Gives `.npy` files, each with the next so many rows."""
        cells, by_column = self.choice.cells, self._by_column
        for first in range(0, self.rows, rows):
            values = np.empty((min(rows, self.rows - first), cells), self._dtype, "F" if by_column else "C")
            for column, run in enumerate(values.T if by_column else [values.reshape(-1)]):
                self._reader(column * self.rows + first if by_column else first * cells)(
                    0, run.view(np.uint8).data
                )
            np.save(file := io.BytesIO(), values)
            yield file.getvalue()

    def _reader(self, number: int) -> Reader:
        return further_on(self._read, number * self._dtype.itemsize)

    def _ids(self, first: int, count: int) -> np.ndarray | Texts:
        column, cells = self.choice.id_column or 0, self.choice.cells
        start, step = (column * self.rows + first, 1) if self._by_column else (first * cells + column, cells)
        stored = np.empty((count - 1) * step + 1, self._dtype)
        self._reader(start)(0, stored.view(np.uint8).data)
        values = stored[::step]
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        # An array has one type, so whole ids beside fractions are floats. They are spelled as integers.
        is_whole = (whole == values) & ((whole < 0) == (values < 0))
        if is_whole.all():
            return whole
        texts = np.where(
            is_whole, whole.astype("S"), values.astype(values.dtype.newbyteorder("=")).astype("S")
        )
        starts = np.arange(count) * texts.itemsize
        return Texts(texts.view(np.uint8), starts, starts + np.strings.str_len(texts))


def in_memory(name: str, values: np.ndarray, names: columns.Names, settings: Settings) -> ArrayTable:
    mask = np.ma.getmaskarray(values) if hasattr(values, "mask") and np.ma.is_masked(values) else None
    values = np.asarray(values)
    rows, cells = _table_shape(name, values.shape, values.dtype)
    if names is not None and len(names) != cells:
        raise Error(f"{name} has {cells} columns, but {len(names)} names")
    choice = columns.choose(name, settings, names, cells, range(cells))
    if mask is not None:
        stored, values = values, np.where(mask, np.nan, values.astype(np.float64))
        is_long = (abs(values) >= binary.LONG).reshape(rows, cells) & np.isin(range(cells), choice.columns)
        exact = stored.reshape(rows, cells)[is_long].tolist() if stored.dtype.kind in "iu" else []
        if not settings.round_integers and (at := binary.first_rounded(exact)) is not None:
            raise Error(
                f"{name} is masked, and holds {exact[at]}, a whole number that float64 cannot hold exactly; "
                "leave that column out, or allow rounding with hadoop_gpu.round.integers=true"
            )
    dtype = values.dtype if values.itemsize <= 8 else np.dtype(np.float64)
    return ArrayTable(choice, rows, dtype, False, binary.reader_of(values, dtype), values.nbytes)


def open_npy(name: str, size: int, read: Reader, settings: Settings) -> ArrayTable:
    top = bytearray(min(size, _HEADER_BYTES))
    read(0, memoryview(top))
    header = io.BytesIO(top)
    npy: Any = np.lib.format
    try:
        is_first_version = npy.read_magic(header)[0] == 1
        shape, by_column, dtype = (
            npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        )(header)
    except Exception as error:  # The header is a Python literal, whose parsers raise many kinds.
        raise Error(f"cannot read {name}: its .npy header is damaged ({str(error)[:200]})") from None
    rows, cells = _table_shape(name, shape, dtype)
    start = header.tell()
    if size != (expected := start + math.prod(shape) * dtype.itemsize):
        cause = "it is cut off" if size < expected else "more follows the array"
        raise Error(f"cannot read {name}: {cause}: shape {shape} takes {expected} bytes, and it has {size}")

    read_data = further_on(read, start)

    def read_narrowed(at: int, view: memoryview) -> None:
        """No device has long doubles."""
        stored = np.empty(len(view) // 8, dtype)
        read_data(at // 8 * dtype.itemsize, stored.view(np.uint8).data)
        with np.errstate(over="ignore"):
            np.frombuffer(view, np.float64)[:] = stored

    choice = columns.choose(name, settings, None, cells, range(cells)) if rows else columns.Choice(0, None)
    if dtype.itemsize > 8:
        return ArrayTable(choice, rows, np.dtype(np.float64), by_column, read_narrowed, size)
    return ArrayTable(choice, rows, dtype, by_column, read_data, size)


def _table_shape(name: str, shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind not in "biuf":
        what = "Python objects, which are never unpickled" if dtype.hasobject else str(dtype)[:200]
        raise Error(f"{name} must hold real numbers of one type, but holds {what}")
    if len(shape) not in (1, 2) or min(shape) < 0:
        raise Error(f"{name} has the shape {shape}, but a table has one or two dimensions")
    return shape[0], math.prod(shape[1:])
