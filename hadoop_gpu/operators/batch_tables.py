"""What a batch mapper sees of a table, and how the arrays that it emits by name become columns."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import Batch, Column
from hadoop_gpu.columns.schema import storage_of
from hadoop_gpu.devices.base import Device
from hadoop_gpu.errors import Error
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import BIGINT, BOOLEAN, DOUBLE, MEMBER, VOID, Field
from hadoop_gpu.operators import python_rows
from hadoop_gpu.operators.mapper import MapStep


class _PackedText(tuple[Any, ...]):
    def __eq__(self, other: object) -> bool:
        raise Error("the `values` of text are its bytes and offsets; compare the column itself")

    __ne__ = __eq__


class TableColumn:
    """A column with its type and its nulls. It can be emitted as it is."""

    def __init__(self, column: Column, type: str) -> None:
        self._column, self.type = column, type

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: Any) -> "TableColumn":
        """Takes a slice, row numbers or a mask."""
        rows = rows if isinstance(rows, slice) else _on_host(rows)
        return TableColumn(
            self._column.take(self._column.device.from_host(np.arange(len(self))[rows])), self.type
        )

    def _compared(self, function: str, other: Any) -> Any:
        """Gives a mask, in which a null equals nothing. The comparison is made on the host."""
        import pyarrow as pa
        import pyarrow.compute

        from hadoop_gpu.columns.arrow import to_arrow

        own = to_arrow(self._column, self.type)
        try:
            other = to_arrow(other._column, other.type) if isinstance(other, TableColumn) else other
            if other is None:
                raise TypeError("use `valid` to find its nulls")
            found = getattr(pyarrow.compute, function)(own, pa.array(other) if function == "is_in" else other)
        except (pa.ArrowException, TypeError) as error:
            raise Error(f"cannot compare a column of {self.type} with {other!r:.80}: {error}") from None
        device = self._column.device
        return device.export(
            device.from_host(found.fill_null(function == "not_equal").to_numpy(zero_copy_only=False))
        )

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__, isin = map(
        functools.partial(functools.partialmethod, _compared),
        ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "is_in"),
    )

    @property
    def valid(self) -> Any:
        """A boolean for each row, which is false for a null."""
        device, valid = self._column.device, self._column.valid
        return device.export(
            (valid or device.from_host(np.ones(len(self), np.uint8))).reshaped((len(self),), np.bool_)
        )

    @property
    def values(self) -> Any:
        """An array in which a null has any value. Text is `(bytes, offsets)`, and other types are integers."""
        column, device = self._column, self._column.device
        if datatypes.item_of(self.type) or (datatypes.words_of(self.type) == 2 and not column.type.varies):
            raise Error(f"a column of {self.type} has no array of values; use its `tolist()`")
        if column.type.varies:
            return _PackedText(map(device.export, strings.pack((column, strings.NO_SEPARATOR))))
        cells = column.cells.reshaped((len(self),))
        return device.export(device.from_host(cells.to_host() != 0) if self.type == BOOLEAN else cells)

    def _as_text(self) -> Column:
        """For the key or the value of a pair."""
        valid = self._column.valid
        if self.type not in (datatypes.STRING, datatypes.BINARY) or (
            valid is not None and not valid.to_host().all()
        ):
            raise Error(
                "only a column of text that has no nulls can be emitted in a pair; emit named fields instead"
            )
        return Column(self._column.type, self._column.cells, self._column.owners)

    def tolist(self) -> list[Any]:
        from hadoop_gpu.columns.arrow import to_python

        return to_python(self._column, self.type)


class TableBatch:
    """`batch.name` is an array for a column of plain numbers, and a `TableColumn` for any other."""

    def __init__(self, columns: python_rows.Columns, batch: Batch, prefix: str = "") -> None:
        self.__columns, self.__batch, self.__prefix = columns, batch, prefix

    def __len__(self) -> int:
        return len(self.__batch)

    def __call__(self, name: str) -> TableColumn:
        field = self.__columns.find(self.__prefix, name)
        return TableColumn(self.__batch[field.name], field.type)

    def __getitem__(self, name: str) -> Any:
        field, column = self.__columns.find(self.__prefix, name), self(name)
        if field.type == datatypes.STRUCT:
            return TableBatch(self.__columns, self.__batch, field.name + MEMBER)
        if field.type not in (BOOLEAN, BIGINT, DOUBLE):
            return column
        if (valid := column._column.valid) is not None and not valid.to_host().all():
            raise Error(
                f"the column {field.label} has nulls, which an array cannot show; use batch({name!r}).values and .valid"
            )
        return column.values

    __getattr__ = __getitem__
    __iter__ = None


def as_fields(device: Device, step: MapStep, given: Mapping[str, Any]) -> Batch | None:
    """Each is an array, a list, a `TableColumn`, or one value for every row."""
    lengths = {name: len(each) for name, each in given.items() if _is_many(each)}
    if len(set(lengths.values())) != 1:
        raise Error(f"the emitted fields must have one length, but they have {lengths or 'none'}")
    count = max(lengths.values())
    if not count:
        return None
    try:
        found = {name: _column(device, each, count) for name, each in given.items()}
        python_rows.require_fields(step, {name: each.type for name, each in found.items()})
        return Batch(
            {field.name: _as_type(device, found.get(field.name), field, count) for field in step.fields or ()}
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"cannot emit these fields: {error}") from None


def _is_many(given: Any) -> bool:
    return (
        isinstance(given, TableColumn | list | tuple) or _is_arrow(given) or bool(getattr(given, "shape", ()))
    )


def _is_arrow(given: Any) -> bool:
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def _on_host(array: Any) -> np.ndarray:
    for method in ("get", "copy_to_host", "cpu"):
        if hasattr(array, "__cuda_array_interface__") and hasattr(array, method):
            return np.asarray(getattr(array, method)())
    return np.asarray(array)


def _column(device: Device, given: Any, count: int) -> TableColumn:
    if isinstance(given, TableColumn):
        return given
    interface = getattr(given, "__cuda_array_interface__", None) or getattr(given, "__array_interface__", {})
    kind = (
        interface["typestr"][1]
        if len(interface.get("shape", ())) == 1 and not np.ma.isMaskedArray(given)
        else ""
    )
    if type := {"b": BOOLEAN, "i": BIGINT, "u": BIGINT, "f": DOUBLE}.get(kind):
        own = device.adopt(given, storage_of(type).dtype)
        device.copy(
            cells := device.empty(own.shape, own.dtype), own
        )  # The job may change its array afterwards.
        return TableColumn(Column(storage_of(type), cells), type)
    if _is_arrow(given):  # As a pandas Series is, whatever stands for its nulls.
        import pyarrow as pa

        given = pa.chunked_array(given if hasattr(given, "__arrow_c_stream__") else [given]).to_pylist()
    values = python_rows.plain(_on_host(given) if "__cuda_array_interface__" in dir(given) else given)
    values = values if _is_many(given) else [values] * count
    type = VOID
    for own_type in dict.fromkeys(map(python_rows.type_of, values)):
        if not (type := datatypes.common_type(type, own_type)):
            raise TypeError("a field must hold values of one type")
    return TableColumn(_of_values(device, values, Field("emitted", type)), type)


def _of_values(device: Device, values: list[Any], field: Field) -> Column:
    from hadoop_gpu.columns.arrow import from_python

    return from_python(device, [python_rows.as_type(value, field) for value in values], field.type)


def _as_type(device: Device, given: TableColumn | None, field: Field, count: int) -> Column:
    if given is not None and given.type == field.type:
        return given._column
    return _of_values(device, [None] * count if given is None else given.tolist(), field)
