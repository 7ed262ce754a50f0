"""Runs a job on a list of dicts, which stands in for one binary file."""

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

_NAME = "the records"


class _InMemory(ArrowFile):
    form = "a table"

    def __init__(self, table: Any) -> None:
        self.name, self._table, self.schema, self.positions = _NAME, table, table.schema, [0]

    def _open(self) -> None:
        pass

    def _batches(self, rows: int, group: int, names: list[str]) -> list[Any]:
        return self._table.to_batches()


class DictRunner(LocalRunner):
    def __init__(self, records: Sequence[Any], given: Mapping[str, str]) -> None:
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
        self._file = _InMemory(pa.table(columns or {"": pa.nulls(len(records))}))
        super().__init__([], given, Console(False))

    def list_files(self, inputs: Sequence[str]) -> list[storage.FileStatus]:
        return [storage.FileStatus(_NAME, 1, WHOLE_FILES, False)]

    def types_in(self, url: str) -> list[tuple[str, str]]:
        return decoded.types_in(self._file)

    def pieces(self, reader: InputReader, split: storage.Split) -> Iterator[Piece]:
        assert reader.table is not None
        return decoded.pieces_of(self._file, 0, reader.table, reader.size)
