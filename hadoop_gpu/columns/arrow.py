"""A table's columns as Arrow arrays and as Python's values, and back. Importing this module imports pyarrow."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hadoop_gpu.columns import block, buffers, lists
from hadoop_gpu.columns.batch import Column
from hadoop_gpu.columns.types import INT128
from hadoop_gpu.devices.base import Device
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import (
    BIGINT,
    BINARY,
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    STRING,
    STRUCT,
    TIMESTAMP,
    VOID,
)

_TYPES = {
    BOOLEAN: pa.bool_(),
    BIGINT: pa.int64(),
    DOUBLE: pa.float64(),
    STRING: pa.large_string(),
    BINARY: pa.large_binary(),
    DATE: pa.date32(),
    TIMESTAMP: pa.timestamp("us"),
    INSTANT: pa.timestamp("us", "UTC"),
    VOID: pa.int64(),
    STRUCT: pa.int64(),
}


def arrow_type(type: str) -> Any:
    if item := datatypes.item_of(type):
        return pa.large_list(arrow_type(item))
    return pa.decimal128(*datatypes.digits_of(type)) if datatypes.is_decimal(type) else _TYPES[type]


def plain_type(type: str) -> Any:
    """As other libraries give it, with offsets of 32 bits."""
    if item := datatypes.item_of(type):
        return pa.list_(plain_type(item))
    return {STRING: pa.string(), BINARY: pa.binary()}.get(type) or arrow_type(type)


def is_uuid(kind: Any) -> bool:
    return getattr(kind, "extension_name", "") == "arrow.uuid"


def spelled_uuids(array: Any) -> Any:
    own = array.storage.buffers()[1][16 * array.offset : 16 * (array.offset + len(array))]
    digits = np.frombuffer(own.to_pybytes().hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)).view("S36")[:, 0]
    return pa.array(texts, mask=array.is_null().to_numpy(zero_copy_only=False))


def table_type(kind: Any) -> str:
    """Returns "" for an Arrow type that a table cannot hold."""
    if is_uuid(kind):
        return STRING
    if getattr(kind, "extension_name", "").startswith(
        "pandas."
    ):  # A period's or an interval's storage would mislead.
        return ""
    types, kind = pa.types, getattr(kind, "storage_type", kind)
    if types.is_dictionary(kind):
        return table_type(kind.value_type)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        item = table_type(kind.value_type)
        return datatypes.array_of(item) if item not in ("", STRUCT) and not datatypes.item_of(item) else ""
    if types.is_decimal(kind):
        fits = 0 <= kind.scale <= kind.precision <= datatypes.MOST_DIGITS
        return datatypes.decimal(kind.precision, kind.scale) if fits else ""
    if types.is_timestamp(kind):
        return INSTANT if kind.tz else TIMESTAMP
    tests = {
        BOOLEAN: types.is_boolean(kind),
        BIGINT: types.is_integer(kind),
        DOUBLE: types.is_floating(kind),
        STRING: str(kind) in ("string", "large_string", "string_view"),
        BINARY: str(kind) in ("binary", "large_binary", "binary_view") or types.is_fixed_size_binary(kind),
        DATE: types.is_date(kind),
        STRUCT: types.is_struct(kind),
        VOID: types.is_null(kind),
    }
    return next(filter(tests.get, tests), "")


def buffers_of(array: Any, type: str) -> list[np.ndarray]:
    """Takes an array of `arrow_type(type)`, and returns what `buffers.assemble` takes."""
    count, own = len(array), array.buffers()

    def bits(buffer: Any) -> np.ndarray:
        return np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + count, bitorder="little")[
            array.offset :
        ]

    def cells(dtype: Any, words: int = 1, extra: int = 0) -> np.ndarray:
        if not count:
            return np.zeros((extra, words), dtype)
        return np.frombuffer(own[1], dtype, (array.offset + count + extra) * words).reshape(-1, words)[
            array.offset :
        ]

    valid = bits(own[0]) if array.null_count else np.zeros(0, np.uint8)
    if datatypes.is_viewed(type):
        offsets = cells(np.int64, 1, 1)[:, 0]
        first, last = int(offsets[0]), int(offsets[-1])
        if item := datatypes.item_of(type):
            return [valid, offsets - first, *buffers_of(array.values[first:last], item)]
        return [valid, offsets - first, np.frombuffer(own[2] or b"", np.uint8)[first:last]]
    if datatypes.is_decimal(type):
        return [valid, np.ascontiguousarray(cells(np.int64, 2)[:, : datatypes.words_of(type)])]
    values = bits(own[1]) if type == BOOLEAN and count else cells(np.int32 if type == DATE else np.int64)
    return [valid, values.astype(np.int64, copy=False)]


def to_arrow(column: Column, type: str) -> Any:
    if not (item := datatypes.item_of(type)):
        return stored_to_arrow(block.download_column(column), type)
    items, offsets = lists.items_of(column, item)
    own = [
        _bits_of(None if column.valid is None else column.valid.to_host()),
        pa.py_buffer(offsets.to_host()),
    ]
    return pa.Array.from_buffers(arrow_type(type), len(column), own, children=[to_arrow(items, item)])


def _bits_of(flags: np.ndarray | None) -> Any:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def stored_to_arrow(stored: block.Stored, type: str, is_plain: bool = False) -> Any:
    """It shares the column's memory where it can. With `is_plain`, text has the `plain_type` if it fits in one."""
    if datatypes.item_of(type):
        return to_arrow(block.upload_column(CpuDevice(), [stored]), type)
    flags = None if stored.valid is None else stored.valid[:]
    count, valid = stored.rows, _bits_of(flags)
    data = stored.data[:]
    if stored.offsets is not None:
        kind, offsets = arrow_type(type), stored.offsets[:]
        if (
            is_plain and len(data) < 1 << 31
        ):  # NumPy asks for huge pages, and so is quicker than Arrow's cast.
            kind, offsets = plain_type(type), offsets.astype(np.int32)
        return pa.Array.from_buffers(kind, count, [valid, pa.py_buffer(offsets), pa.py_buffer(data)])
    if datatypes.is_decimal(type) and stored.type != INT128:
        data = np.concatenate([data, data >> 63], axis=1)
    elif type == BIGINT and stored.type == INT128:
        if ((data[:, 0] >> 63 != data[:, 1]) & (True if flags is None else flags != 0)).any():
            raise Error(
                "a sum does not fit in Parquet's 64-bit integers; write CSV, or emit its terms as Decimals"
            )
        data = np.ascontiguousarray(data[:, 0])
    elif type in (BOOLEAN, DATE):
        data = data.astype(np.int32) if type == DATE else np.packbits(data != 0, bitorder="little")
    return pa.Array.from_buffers(arrow_type(type), count, [valid, pa.py_buffer(data)])


def to_python(column: Column, type: str) -> list[Any]:
    if type == BIGINT:
        return block.download_column(column).to_numpy().tolist()
    if INSTANT not in type:
        return to_arrow(column, type).to_pylist()
    import datetime  # pyarrow would need the system's database of zones, even for UTC.

    def in_utc(value: Any) -> Any:
        return (
            list(map(in_utc, value))
            if isinstance(value, list)
            else value and value.replace(tzinfo=datetime.UTC)
        )

    return list(map(in_utc, to_python(column, type.replace(INSTANT, TIMESTAMP))))


def from_python(device: Device, values: Sequence[Any], type: str) -> Column:
    own = buffers_of(pa.array(values, arrow_type(type), from_pandas=False), type)
    return buffers.assemble(map(device.from_host, own), type)


def flattened(array: Any, name: str) -> list[tuple[str, Any]]:
    """Returns the array and, if it is a struct, its members at any depth, each after its field's name."""
    if not pa.types.is_struct(array.type):
        return [(name, array)]
    members = zip(array.type, array.flatten(), strict=True)
    inner = (flattened(values, name + datatypes.MEMBER + member.name) for member, values in members)
    return [(name, array), *itertools.chain.from_iterable(inner)]
