"""A table's rows and a job's named fields as Python's values, for the interpreter and for batch mappers."""

import datetime
import decimal
import functools
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.columns.block import Block, Stored, upload_column
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.errors import Error, StartAgain
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import BIGINT, BINARY, BOOLEAN, DOUBLE, MEMBER, VOID, Field, Fields
from hadoop_gpu.operators.mapper import MapStep


class NoSuchColumn(Error, AttributeError, KeyError):
    __str__ = Error.__str__


class Columns:
    """Finds a table's columns, or a struct's members, by the names that a job gives."""

    def __init__(self, read: Fields, others: Sequence[str] = (), holder: str = "the table") -> None:
        self._read, self._others, self._holder = dict(read), others, holder
        self._found: dict[tuple[str, str], Field] = {}

    def find(self, prefix: str, name: str) -> Field:
        if (prefix, name) not in self._found:
            inside = [each[len(prefix) :] for each in (*self._read, *self._others) if each.startswith(prefix)]
            members = [each for each in inside if MEMBER not in each]
            try:
                whole = prefix + members[datatypes.place_of(name, members, self._holder)]
            except LookupError as error:
                raise NoSuchColumn(str(error)) from None
            if whole not in self._read:
                raise NoSuchColumn(
                    f"the column {name!r} was not read, since the job does not name it with a constant"
                )
            self._found[prefix, name] = Field(whole, self._read[whole])
        return self._found[prefix, name]


class Row:
    """It has no public attributes of its own, which could hide a column."""

    def __init__(
        self, columns: Columns, values: Mapping[str, Sequence[Any]], index: int, prefix: str = ""
    ) -> None:
        self.__columns, self.__values, self.__index, self.__prefix = columns, values, index, prefix

    def __getitem__(self, name: str) -> Any:
        field = self.__columns.find(self.__prefix, name)
        value = self.__values[field.name][self.__index]
        if field.type == datatypes.STRUCT and value is not None:
            return Row(self.__columns, self.__values, self.__index, field.name + MEMBER)
        return value

    __getattr__ = __getitem__
    __iter__ = None

    def __repr__(self) -> str:
        return repr({Field(name, "").label: values[self.__index] for name, values in self.__values.items()})


class RowMaker:
    """Makes a block's rows as tuples, whose class gains an attribute for each column that the job asks for."""

    def __init__(self, columns: Columns, fields: Fields) -> None:
        self._columns, self._fields = columns, fields
        names = [field.name for field in fields]
        # A named tuple's getters are the quickest way to an item.
        getters = namedtuple("getters", [f"c{place}" for place in range(len(fields))])  # type: ignore[misc]

        @functools.cache
        def getter(name: str) -> Any:
            return getattr(getters, f"c{names.index(columns.find('', name).name)}")

        def column(row: Any, name: str) -> Any:
            setattr(type(row), name, getter(name))
            return getter(name).__get__(row)

        def shown(row: Any) -> str:
            return repr(dict(zip((field.label for field in fields), tuple.__iter__(row), strict=True)))

        members = {name: property(functools.partial(column, name=name)) for name in ("count", "index")}
        members |= {"__getattr__": column, "__getitem__": lambda row, name: getter(name).__get__(row)}  # type: ignore[dict-item]
        self._kind = type(
            "Row",
            (tuple,),
            {"__slots__": (), "__iter__": None, "__repr__": shown, "__bool__": lambda _: True, **members},
        )

    def __call__(self, block: Block) -> list[Any]:
        lists = {name: _values_of(block[name], type) for name, type in self._fields}
        if not lists or any(type == datatypes.STRUCT for _, type in self._fields):
            return [Row(self._columns, lists, index) for index in range(len(block))]
        return list(map(self._kind, zip(*lists.values(), strict=True)))


def _values_of(stored: Stored, type: str) -> list[Any]:
    if type in (BIGINT, DOUBLE):
        return stored.to_numpy().tolist()  # type: ignore[no-any-return,unused-ignore]
    from hadoop_gpu.columns import arrow

    if datatypes.item_of(type):
        return arrow.to_python(upload_column(CpuDevice(), [stored]), type)
    if type == datatypes.INSTANT:  # pyarrow would need the system's database of zones, even for UTC.
        return [
            each and each.replace(tzinfo=datetime.UTC) for each in _values_of(stored, datatypes.TIMESTAMP)
        ]
    values = arrow.stored_to_arrow(stored, type)
    is_quicker_in_numpy = type in (datatypes.STRING, BINARY, datatypes.DATE, datatypes.TIMESTAMP)
    return values.to_numpy(zero_copy_only=False).tolist() if is_quicker_in_numpy else values.to_pylist()  # type: ignore[no-any-return,unused-ignore]


def describe_row(rows: Batch, fields: Fields) -> str:
    """Spells those columns of the first row, for a message."""
    from hadoop_gpu.columns.arrow import to_python

    shown = (each for each in fields if each.type != datatypes.STRUCT)
    values = {each.label: to_python(rows[each.name].part(0, 1), each.type)[0] for each in shown}
    return ", ".join(
        f"{name}={value if not isinstance(value, str) else repr(value)!s:.200}"
        for name, value in values.items()
    )


def plain(value: Any) -> Any:
    """Returns an emitted value as one of Python's own, and as a copy if the job could still change it."""
    if isinstance(value, np.ndarray) and (value.ndim, value.dtype) == (1, np.uint8):
        return bytes(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def type_of(value: Any) -> str:
    if isinstance(value, list):
        item: str | None = VOID
        for each in value:
            item = item and datatypes.common_type(item, type_of(each))
        if not item or datatypes.item_of(item):
            raise TypeError("a list in a field must hold plain values of one type")
        return datatypes.array_of(item)
    if isinstance(value, decimal.Decimal):
        if not isinstance(exponent := value.as_tuple().exponent, int) or -exponent > datatypes.MOST_DIGITS:
            raise ValueError(f"a field cannot hold the Decimal {value!s:.60}; round it")
        return datatypes.decimal(datatypes.MOST_DIGITS, max(-exponent, 0))
    if isinstance(value, datetime.datetime):
        return datatypes.INSTANT if value.tzinfo else datatypes.TIMESTAMP
    kinds = {
        type(None): VOID,
        bool: BOOLEAN,
        int: BIGINT,
        float: DOUBLE,
        str: datatypes.STRING,
        bytes: BINARY,
        datetime.date: datatypes.DATE,
    }
    for kind, name in kinds.items():
        if isinstance(value, kind):
            return name
    raise TypeError(f"a field cannot hold a {type(value).__name__}")


def require_fields(step: MapStep, given: Mapping[str, str]) -> None:
    """Takes the types of what is emitted. If the compiler did not give them, the job may start again."""
    known = dict(step.fields or ())
    wider = {name: datatypes.common_type(known.get(name, VOID), type) for name, type in given.items()}
    for name in (name for name, type in wider.items() if not type):
        raise TypeError(f"the field {name} holds {known[name]}, so it cannot also hold {given[name]}")
    if step.learns_fields and any(type != known.get(name) for name, type in wider.items()):
        facts = {step.field_fact(name): str(type) for name, type in wider.items()}
        raise StartAgain("the types of the job's fields have changed", facts)


def conformed(step: MapStep, given: Mapping[str, Any]) -> list[Any]:
    """Returns a value for each of the job's fields, in that field's type."""
    values = {name: plain(value) for name, value in given.items()}
    require_fields(step, {name: type_of(value) for name, value in values.items()})
    fields: Fields = step.fields or ()
    return [as_type(values.get(field.name), field, field.name in step.finite) for field in fields]


def as_type(value: Any, field: Field, is_finite: bool = False) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return [as_type(each, field._replace(type=datatypes.item_of(field.type))) for each in value]
    if datatypes.is_decimal(field.type):
        (precision, scale), (above, below) = datatypes.digits_of(field.type), value.as_integer_ratio()
        whole, rest = divmod(above * 10**scale, below)
        if not rest and abs(whole) < 10**precision:
            return decimal.Decimal(f"{whole}e{-scale}")
    elif field.type == BIGINT:
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return int(value)
    elif field.type == DOUBLE:
        if is_finite and abs(value) == float("inf"):
            raise ValueError(f"the field {field.name} is infinite, so it cannot be summed")
        if isinstance(value, float) or float(value) == value:
            return float(value)
    elif type_of(value) == field.type:
        return value.encode().decode() if isinstance(value, str) else value  # It refuses lone surrogates.
    raise OverflowError(
        f"the field {field.name} is of type {field.type}, which cannot hold {value!r:.60} exactly"
    )
