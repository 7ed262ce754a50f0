"""A key's rows and a lookup as the interpreter gives them to a job, and a global dict or set as a table."""

import datetime
import decimal
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hadoop_gpu.columns.batch import Batch
from hadoop_gpu.devices.cpu import CpuDevice
from hadoop_gpu.kernels import datatypes
from hadoop_gpu.kernels.datatypes import VOID, Field
from hadoop_gpu.kernels.language import TableShape
from hadoop_gpu.operators.groups import Groups
from hadoop_gpu.operators.held import HeldTable
from hadoop_gpu.operators.mapper import MapStep
from hadoop_gpu.operators.python_rows import Columns, Row, as_type, type_of

_WINDOW_ROWS, _KEPT_WINDOWS = 4096, 8
_PLAIN = (type(None), bool, int, float, str, bytes, decimal.Decimal, datetime.date, datetime.datetime)


class _Values(Sequence[Any]):
    """A column that may be too long to hold as Python's values, and so is converted window by window."""

    def __init__(self, rows: Batch, field: Field) -> None:
        from hadoop_gpu.columns.arrow import to_python

        self._length = len(rows)
        self._window = functools.lru_cache(_KEPT_WINDOWS)(
            lambda start: to_python(rows.part(start, start + _WINDOW_ROWS)[field.name], field.type)
        )

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._window(index - index % _WINDOW_ROWS)[index % _WINDOW_ROWS]


class _GroupRows(Sequence[Row]):
    def __init__(self, columns: Columns, values: Mapping[str, Sequence[Any]], numbers: range) -> None:
        self._columns, self._values, self._numbers = columns, values, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        kind = _GroupRows if isinstance(index, slice) else Row
        return kind(self._columns, self._values, self._numbers[index])

    def __iter__(self) -> Iterator[Row]:
        return (Row(self._columns, self._values, number) for number in self._numbers)


def keys_and_rows(groups: Groups, step: MapStep) -> list[tuple[Row, Sequence[Row]]]:
    fields = step.columns or ()
    values = {field.name: _Values(groups.rows, field) for field in fields}
    key = Columns(fields[: len(step.key_columns or ())], holder="the key")
    columns = Columns(fields, step.other_columns)
    return [
        (Row(key, values, first), _GroupRows(columns, values, range(first, stop)))
        for first, stop in groups.bounds.cells.to_host().tolist()
    ]


class PythonLookup:
    """It has only what compiled code can do with a lookup."""

    def __init__(self, table: HeldTable) -> None:
        from hadoop_gpu.columns.arrow import to_python

        shape, rows = table.shape, table.index(CpuDevice()).rows
        self._columns = Columns(shape.columns, shape.others, "the lookup")
        self._values = {field.name: to_python(rows[field.name], field.type) for field in shape.columns}
        parts = [self._values[name] for name in shape.key]
        keys = zip(*parts, strict=True) if shape.has_tuple_keys else parts[0]
        self._numbers = {key: number for number, key in enumerate(keys)}

    def __len__(self) -> int:
        return len(self._numbers)

    def __contains__(self, key: Any) -> bool:
        return key in self._numbers

    def __getitem__(self, key: Any) -> Row:
        return Row(self._columns, self._values, self._numbers[key])

    __iter__ = None

    def get(self, key: Any, default: Any = None, /) -> Any:
        return self[key] if key in self._numbers else default


def table_of(value: dict[Any, Any] | set[Any] | frozenset[Any]) -> HeldTable | None:
    """Returns None unless the keys and the values are plain, or tuples of one length whose items are."""
    from hadoop_gpu.columns.arrow import from_python

    try:
        has_tuple_keys, parts = _items_of(list(value))
        columns = dict(_key_column(number, part) for number, part in enumerate(parts))
        key, form = tuple(field.name for field in columns), "set"
        if isinstance(value, dict):
            has_tuples, parts = _items_of(list(value.values()))
            columns |= {
                field: own for number, part in enumerate(parts) for field, own in _by_type(number, part)
            }
            form = "dict of tuples" if has_tuples else "dict"
        rows = Batch(
            {field.name: from_python(CpuDevice(), own, field.type) for field, own in columns.items()}
        )
    except (TypeError, ValueError, OverflowError):
        return None
    return HeldTable(TableShape(tuple(columns), key, form, (), has_tuple_keys), [rows] * bool(value))


def _items_of(values: list[Any]) -> tuple[bool, list[Sequence[Any]]]:
    are_tuples = bool(values) and all(type(each) is tuple and each for each in values)
    parts: list[Sequence[Any]] = list(zip(*values, strict=True)) if are_tuples else [values]
    kinds = {kind for part in parts for kind in map(type, part)}
    times = (each for part in parts for each in part if type(each) is datetime.datetime)
    if not kinds <= {*_PLAIN} or (datetime.datetime in kinds and any(each.utcoffset() for each in times)):
        raise TypeError
    return are_tuples, parts


def _types_of(values: Sequence[Any]) -> list[str]:
    """Only the type of a decimal or a time depends on more than its class."""
    examples = dict(zip(map(type, values), values, strict=True))
    if decimal.Decimal in examples or datetime.datetime in examples:
        return list(map(type_of, values))
    return list(map({kind: type_of(each) for kind, each in examples.items()}.__getitem__, map(type, values)))


def _key_column(number: int, values: Sequence[Any]) -> tuple[Field, Sequence[Any]]:
    types, common = set(_types_of(values)), VOID
    for own in types:
        common = datatypes.common_type(common, own) or ""
    if not common or VOID in types or any(each != each for each in values):
        raise TypeError
    field = Field(f"key {number}", common)
    return field, values if len(types) == 1 else [as_type(each, field) for each in values]


def _by_type(number: int, values: Sequence[Any]) -> Iterator[tuple[Field, Sequence[Any]]]:
    """Each type has its own column, so that an integer among floats stays an integer."""
    types = _types_of(values)
    for type in sorted(set(types) or {datatypes.BIGINT}):
        yield (
            Field(f"{number} {type}", type),
            [each if own == type else None for each, own in zip(values, types, strict=True)],
        )
