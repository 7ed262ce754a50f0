"""Arrow tables, data frames and lists of dicts as input. Each stands in for one binary file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from hadoop_gpu import storage
from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Piece
from hadoop_gpu.formats.tables.arrow_files import ArrowFile
from hadoop_gpu.formats.typed import decoded
from hadoop_gpu.runners.base import WHOLE_FILES
from hadoop_gpu.runners.console import Console
from hadoop_gpu.runners.local import LocalRunner
from hadoop_gpu.storage.base import Stamp

_GROUP_ROWS = 1 << 17


class _InMemory(ArrowFile):
    form = "a table"

    def __init__(self, name: str, table: Any) -> None:
        self.name, self._table, self.schema, self.size = (
            name,
            table,
            table.schema,
            max(table.nbytes, len(table), 1),
        )
        self.positions = [first * self.size // len(table) for first in range(0, len(table), _GROUP_ROWS)]

    def _open(self) -> None:
        pass

    def _batches(self, rows: int, group: int, names: list[str]) -> list[Any]:
        return [
            batch for batch in self._table.slice(group * _GROUP_ROWS, _GROUP_ROWS).to_batches() if len(batch)
        ]


class TableRunner(LocalRunner):
    has_only_tables = True

    def __init__(self, name: str, table: Any, given: Mapping[str, str], console: Console) -> None:
        self._file, self._rows = _InMemory(name, table), len(table)
        super().__init__([], given, console)

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        return [storage.FileStatus(self._file.name, self._file.size, WHOLE_FILES, False)]

    def stamps(self, files: Sequence[storage.FileStatus]) -> Sequence[Stamp]:
        return [(file.size,) for file in files]

    def guess_rows(self, columns: int) -> int:
        return self._rows

    def can_be_split(self, reader: InputReader, url: str) -> bool:
        return True

    def types_in(self, url: str) -> tuple[str, list[tuple[str, str]]]:
        return self._file.form, decoded.types_in(self._file)

    def pieces(self, reader: InputReader, split: storage.Split) -> Iterator[Piece]:
        assert reader.table is not None
        return decoded.pieces_of(self._file, split, reader.table, reader.size)


def as_table(rows: Any) -> Any:
    """Takes a list of dicts, or whatever offers Arrow's stream. A pandas index is a column only if it has a name."""
    if isinstance(rows, list):
        return _table_of_dicts(rows)
    try:
        if hasattr(rows, "iloc"):
            return pa.Table.from_pandas(
                rows, preserve_index=any(name is not None for name in rows.index.names)
            )
        return pa.table(rows)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise Error(f"the {type(rows).__name__} cannot be read as a table: {error}") from None


def _table_of_dicts(records: Sequence[Any]) -> Any:
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping) or not all(isinstance(name, str) for name in record):
            raise Error(
                f"the job reads a Table, so record {number} must be a dict of its columns, not {record!r:.200}"
            )
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        try:
            values = [record.get(name) for record in records]
            # pandas marks a null with NaN, but among floats that is a value.
            columns[name] = pa.array(
                values, from_pandas=not all(isinstance(each, float | None) for each in values)
            )
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise Error(
                f"the values of {name} do not have one type that a column can hold: {error}"
            ) from None
    return pa.table(columns or {"": pa.nulls(len(records))})
