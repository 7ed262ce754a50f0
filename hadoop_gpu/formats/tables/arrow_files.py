"""Parquet, ORC and Avro files as groups of rows, which their libraries decode. This module imports pyarrow."""

import contextlib
import functools
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from hadoop_gpu.devices.base import Reader
from hadoop_gpu.errors import Error
from hadoop_gpu.formats import signatures

_BUFFER_BYTES, _MOST_INDEX_BYTES = 64 << 20, 4 << 20
# A job opens a local file for its types, and again for each split. A Parquet footer may have megabytes to parse, so
# what it says is kept, under the file's size and the footer's bytes.
_footers: dict[tuple[int, bytes], tuple[Any, list[int], list[int], Any]] = {}
_MOST_FOOTER_BYTES, _FOOTER_OVERHEAD = 16 << 20, 64 << 10


class ArrowFile(ABC):
    """Many threads may read groups at once."""

    form: str
    schema: Any
    # For each group, the byte whose split owns it.
    positions: list[int]

    def __init__(self, name: str, path: str | None, size: int, read: Reader) -> None:
        """`path` is that of a local file, which pyarrow reads without the interpreter's lock."""
        self.name, self.path, self.size, self.read = name, path, size, read
        with self.reporting():
            self._open()

    def owned(self, start: int, length: int) -> list[int]:
        return [group for group, position in enumerate(self.positions) if start <= position < start + length]

    def batches(self, rows: int, groups: Iterable[int] | None, names: list[str]) -> Iterator[Any]:
        with self.reporting():
            for group in range(len(self.positions)) if groups is None else groups:
                for batch in self._batches(rows, group, names):
                    yield from (batch.slice(first, rows) for first in range(0, len(batch), rows))

    @functools.cached_property
    def counts(self) -> list[int]:
        """How many rows each group has."""
        return [sum(map(len, self.batches(1 << 30, [group], []))) for group in range(len(self.positions))]

    @functools.cached_property
    def rows(self) -> int:
        return sum(self.counts)

    def place_of(self, group: int, row: int) -> Callable[[int], str]:
        return lambda index: f"row {sum(self.counts[:group]) + row + index} (from 0)"

    def column_bytes(self, name: str) -> int:
        """Returns what a column takes once it is decompressed, or 0 if the file does not say."""
        return 0

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, EOFError, IndexError, OverflowError, pa.ArrowException) as error:
            raise Error(
                f"cannot read {self.name} as {self.form}: {str(error).strip() or 'it is cut off'}"
            ) from None

    def source(self) -> Any:
        return pa.OSFile(self.path) if self.path else _File(self.size, self.read)

    def buffered_source(self) -> Any:
        """For a library that reads a few bytes at a time, each of which would be a request to an object store."""
        return io.BufferedReader(_File(self.size, self.read), 64 << 10)

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _batches(self, rows: int, group: int, names: list[str]) -> Iterable[Any]: ...


def open_file(form: str, name: str, path: str | None, size: int, read: Reader) -> ArrowFile:
    if form == signatures.AVRO:
        from hadoop_gpu.formats.tables.avro import AvroFile

        return AvroFile(name, path, size, read)
    return (ParquetFile if form == signatures.PARQUET else OrcFile)(name, path, size, read)


class _File(io.RawIOBase):
    def __init__(self, size: int, read: Reader) -> None:
        self._size, self._read, self._position = size, read, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: max(self._size - self._position, 0)]
        self._read(self._position, view)
        self._position += len(view)
        return len(view)


class ParquetFile(ArrowFile):
    form = signatures.PARQUET

    def _open(self) -> None:
        footer = self._footer() if self.path else b""
        if known := _footers.get(key := (self.size, footer)):
            self.metadata, self.counts, self.positions, self.schema = known
        else:
            self._parse_footer()
        if footer and not known:
            if sum(len(each) + _FOOTER_OVERHEAD for _, each in _footers.copy()) > _MOST_FOOTER_BYTES:
                _footers.clear()
            _footers[key] = self.metadata, self.counts, self.positions, self.schema
        if self.counts and self.metadata.num_columns:
            last = self.metadata.row_group(len(self.counts) - 1)
            self._require_one_file(last.column(self.metadata.num_columns - 1))

    def _footer(self) -> bytes:
        """Returns its bytes, or none if they cannot be found or are too many to keep."""
        if self.size < 8:
            return b""
        self.read(self.size - 8, memoryview(tail := bytearray(8)))
        if (size := int.from_bytes(tail[:4], "little") + 8) > min(self.size, _MOST_FOOTER_BYTES):
            return b""
        self.read(self.size - size, memoryview(footer := bytearray(size)))
        return bytes(footer)

    def _parse_footer(self) -> None:
        import pyarrow.parquet

        self.metadata = metadata = pyarrow.parquet.read_metadata(self.source())
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        # Some writers leave the file's own count at 0.
        self.counts = [group.num_rows for group in groups]
        if sum(self.counts) < metadata.num_rows:
            raise OSError(f"its row groups hold {sum(self.counts)} of its {metadata.num_rows} rows")
        firsts = (group.column(0).data_page_offset if group.num_columns else 0 for group in groups)
        self.positions = [min(max(first, 0), self.size - 1) for first in firsts]
        self.schema = self._reader().schema_arrow

    def column_bytes(self, name: str) -> int:
        metadata = self.metadata
        columns = [at for at in range(metadata.num_columns) if metadata.schema.column(at).path == name]
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return sum(group.column(at).total_uncompressed_size for group in groups for at in columns)

    def _reader(self) -> Any:
        # Each column has a buffer. Without them a whole row group would be read at once.
        buffer = min(max(_BUFFER_BYTES // max(self.metadata.num_columns, 1), 1 << 12), 1 << 20)
        return pa.parquet.ParquetFile(
            self.source(),
            metadata=self.metadata,
            buffer_size=buffer,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, a year past 2262 would wrap in silence.
        )

    def _batches(self, rows: int, group: int, names: list[str]) -> Iterator[Any]:
        found = 0
        for batch in (
            self._reader().iter_batches(rows, [group], names, use_threads=bool(self.path))
            if self.counts[group]
            else ()
        ):
            found += len(batch)
            yield batch
        if found != self.counts[group]:
            raise OSError(f"row group {group} has {found} of its {self.counts[group]} rows")

    def _require_one_file(self, last: Any) -> None:
        """The footer of files joined with `cat` is the last one's, and leaves room for the others unexplained."""
        end = (last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size
        gap = min(self.size - self.metadata.serialized_size - 8 - end, self.size - 4)
        if gap > 0:
            start = max(gap - _MOST_INDEX_BYTES, 0)
            self.read(start, memoryview(data := bytearray(gap + 4 - start)))
            if b"\0PAR1PAR1" in data:
                raise OSError("it is several files joined end to end; give them one by one")


class OrcFile(ArrowFile):
    form = signatures.ORC

    def _open(self) -> None:
        import pyarrow.orc

        file = pyarrow.orc.ORCFile(self.source())
        self.schema = file.schema
        if {"originalTransaction", "rowId", "row"} <= set(self.schema.names):
            raise OSError(
                "it belongs to a transactional table, whose deleted rows would come back; export the table"
            )
        # pyarrow does not say where the stripes lie, and any even spread gives each to one split.
        self.positions = [self.size * stripe // file.nstripes for stripe in range(file.nstripes)]

    def _batches(self, rows: int, group: int, names: list[str]) -> Iterator[Any]:
        places = [self.schema.get_field_index(name) for name in names] or [0]
        yield pa.orc.ORCFile(self.source()).read_stripe(group, sorted(places))
