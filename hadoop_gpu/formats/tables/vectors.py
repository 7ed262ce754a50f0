"""Turns Parquet's columns of Spark ML vectors, and of older Hive's arrays, into plain lists of numbers."""

from typing import Any

import numpy as np
import pyarrow as pa

_SPARK_FIELDS, _SPARSE = {"type", "size", "indices", "values"}, 0


def plain_type(kind: Any) -> Any:
    if _is_spark_vector(kind):
        return pa.large_list(pa.float64())
    return pa.large_list(kind.value_type[0].type) if _is_wrapped_list(kind) else kind


def lengths(column: Any) -> Any:
    """Gives each row's length without making its list, which for a sparse vector may be very long."""
    import pyarrow.compute as pc

    if not _is_spark_vector(column.type):
        return pc.list_value_length(column)
    kind, size, values = (pc.struct_field(column, name) for name in ("type", "size", "values"))
    return pc.if_else(pc.equal(kind, _SPARSE), size, pc.list_value_length(values))


def as_lists(column: Any, length: int) -> Any:
    """A vector that has another length, or that contradicts itself, becomes NaNs."""
    if _is_spark_vector(column.type):
        return pa.FixedSizeListArray.from_arrays(pa.array(_dense(column, length).reshape(-1)), length)
    if not _is_wrapped_list(column.type):
        return column
    import pyarrow.compute as pc

    offsets = np.cumsum([0, *_numbers(pc.list_value_length(column))], dtype=np.int64)
    return pa.LargeListArray.from_arrays(offsets, pc.struct_field(column.flatten(), 0))


def _dense(column: Any, length: int) -> np.ndarray:
    import pyarrow.compute as pc

    kind, indices, values = (pc.struct_field(column, name) for name in ("type", "indices", "values"))
    counts, is_sparse = _numbers(pc.list_value_length(values)), _numbers(kind, -1) == _SPARSE
    fits = (_numbers(lengths(column)) == length) & values.is_valid().to_numpy(zero_copy_only=False)
    fits &= ~is_sparse | (_numbers(pc.list_value_length(indices)) == counts)
    rows = np.full((len(column), length), np.nan)
    rows[fits & ~is_sparse] = _numbers(values.filter(fits & ~is_sparse).flatten(), np.nan).reshape(-1, length)
    sparse = fits & is_sparse
    owners = np.repeat(np.flatnonzero(sparse), counts[sparse])
    places = _numbers(indices.filter(sparse).flatten(), -1)
    # Spark requires a vector's indices to increase.
    is_wrong = (places < 0) | (places >= length)
    is_wrong[1:] |= (owners[1:] == owners[:-1]) & (places[1:] <= places[:-1])
    rows[sparse] = 0
    rows[owners, np.where(is_wrong, 0, places)] = _numbers(values.filter(sparse).flatten(), np.nan)
    rows[owners[is_wrong]] = np.nan
    return rows


def _numbers(column: Any, null: float = 0) -> np.ndarray:
    return np.asarray(column.fill_null(null))


def _is_spark_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and {member.name for member in kind} == _SPARK_FIELDS


def _is_wrapped_list(kind: Any) -> bool:
    """Older Hive put each item of an array in a struct of its own."""
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and pa.types.is_struct(kind.value_type) and kind.value_type.num_fields == 1
