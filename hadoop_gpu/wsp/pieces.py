"""Cuts files and streams into pieces of whole records, each of which becomes a batch on the device."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hadoop_gpu import storage
from hadoop_gpu.devices.base import ReaderFrom
from hadoop_gpu.errors import Error
from hadoop_gpu.wsp.boundaries import BOM, MAX_RECORD_BYTES, Boundaries, record_too_long, whole_records
from hadoop_gpu.wsp.settings import Settings
from hadoop_gpu.wsp.tables import dialect, formats
from hadoop_gpu.wsp.tables.binary import BinaryTable, Packed
from hadoop_gpu.wsp.tables.columns import Choice
from hadoop_gpu.wsp.tables.dialect import HEAD_BYTES, Dialect

Read = formats.Read
# A stream's piece sits in host memory, and streams are slow enough that larger ones gain nothing.
_MAX_STREAM_PIECE = 16 << 20
# Room for titles, a header and some rows, unless the lines are very long.
_HEAD_LINES, _LONG_HEAD_BYTES = 8, 16 << 20


class Source(NamedTuple):
    name: str
    dialect: Dialect | None = None
    record_delimiter: bytes = b""
    # Each line starts with its byte offset and a TAB.
    keyed: bool = False
    lines_skipped: int = 0
    # The file's own. Pieces of wide text are in UTF-8, while their offsets are the file's.
    encoding: str = formats.TEXT


class Piece(NamedTuple):
    source: Source
    offset: int | None
    size: int
    read: Callable[[int, memoryview], None]
    # How the bytes hold rows, if they are not text.
    packed: Packed | None = None
    # Whether keeping the piece keeps its bytes in memory.
    holds_bytes: bool = True


def display_name(url: str) -> str:
    return storage.local_path(url) or url


def in_memory(source: Source, offset: int | None, data: Any) -> Piece:
    whole = memoryview(data)

    def read(at: int, view: memoryview) -> None:
        view[:] = whole[at : at + len(view)]

    return Piece(source, offset, len(whole), read)


def read_head(name: str, read: Read, settings: Settings) -> tuple[bytes, int]:
    """Reads until there are rows to detect a dialect from. Returns the bytes, and how many are whole records."""
    data, wanted = b"", HEAD_BYTES
    while True:
        while len(data) < wanted:
            if not (more := read(wanted - len(data))):
                return data, len(data)
            data += more
        whole = whole_records(data, settings.record_delimiter)
        if shows_rows(data, settings.record_delimiter) or formats.form_of(data) != formats.TEXT:
            return data, whole
        if wanted > MAX_RECORD_BYTES:
            if whole:
                return data, whole
            raise record_too_long(name, 0)
        wanted = min(wanted * 4, MAX_RECORD_BYTES + 2)


def shows_rows(data: bytes, delimiter: bytes) -> bool:
    """Whether the top of a longer file has enough whole records to detect a dialect from."""
    whole = whole_records(data, delimiter)
    filled = data[:whole].strip(b' \t\r\n,;|"')
    ends = filled.count(delimiter) if delimiter else filled.count(b"\n") or filled.count(b"\r")
    if len(data) >= _LONG_HEAD_BYTES:
        return ends > 0
    return ends >= _HEAD_LINES and 2 * whole > len(data)


class _OpenFile:
    """Stays open for as long as a piece of it may still be read."""

    def __init__(self, file: storage.RandomAccessFile) -> None:
        self.file = file

    def __del__(self) -> None:
        self.file.close()

    def fetch(self, start: int, stop: int) -> bytes:
        data = bytearray(max(min(stop, self.file.size) - start, 0))
        if data:
            self.file.read_into(start, memoryview(data))
        return bytes(data)

    def reader_from(self, start: int) -> ReaderFrom:
        return ReaderFrom(lambda at, view: self.file.read_into(at, view), start, self.file.descriptor)

    def stream(self) -> Read:
        position = 0

        def read(count: int) -> bytes:
            nonlocal position
            data = self.fetch(position, position + count)
            position += len(data)
            return data

        return read


class Cutter:
    """Makes the pieces for one job, whose records are either rows of a table or plain lines."""

    def __init__(
        self, settings: Settings, configuration: storage.Configuration, rows: bool, size: int
    ) -> None:
        self.settings, self.configuration, self.rows, self.size = settings, configuration, rows, size
        self.stream_size = min(size, _MAX_STREAM_PIECE)

    def source(self, name: str, head: bytes) -> Source:
        found = dialect.detect(name, head, self.settings) if self.rows else None
        if found:
            self._follow(found.choice)
        return Source(name, found, self.settings.record_delimiter)

    @contextlib.contextmanager
    def reading(self, url: str) -> Iterator[Read]:
        """A file's content from its top."""
        if storage.codec_of(url):
            with storage.open_decompressed(url, self.configuration) as stream:
                yield stream.read
        else:
            yield self._open(url).stream()

    def head(self, url: str) -> bytes:
        """Whole records from the top of a file."""
        with self.reading(url) as read:
            data, whole = read_head(display_name(url), read, self.settings)
        return data[:whole]

    def whole(self, url: str) -> Iterator[Piece]:
        with self.reading(url) as read:
            yield from self.stream(display_name(url), read)

    def binary_table(self, url: str) -> BinaryTable | None:
        if storage.codec_of(url):
            return None
        opened = self._open(url)
        return self._binary_table(url, opened, formats.form_of(opened.fetch(0, formats.TOP_BYTES)))

    def parts(self, name: str, table: BinaryTable, split: storage.Split) -> Iterator[Piece]:
        self._follow(table.choice)
        for packed in table.parts(split.start, split.length, self.size):
            yield Piece(Source(name), None, packed.size, packed.read, packed, table.holds_bytes)

    def split(self, split: storage.Split) -> Iterator[Piece]:
        name = display_name(split.url)
        if storage.codec_of(split.url):
            yield from self.whole(split.url)
            return
        opened = self._open(split.url)
        if opened.file.size < split.start + split.length:
            raise Error(f"{name} has shrunk to {opened.file.size} bytes since the job was planned")
        head, whole = (
            read_head(name, opened.stream(), self.settings) if self.rows else (opened.fetch(0, 3), 0)
        )
        form = formats.form_of(head) if self.rows else formats.TEXT
        if table := self._binary_table(split.url, opened, form):
            yield from self.parts(name, table, split)
            return
        if form in formats.WIDE_TEXT:  # Its first split takes all of it.
            yield from () if split.start else self.stream(name, opened.stream())
            return
        source = self.source(name, head[:whole])
        boundaries = Boundaries(name, opened.file.size, opened.fetch, source.record_delimiter)
        start, end = boundaries.owned(split.start, split.length)
        start = max(start, data_start(source, head))
        while start < end:
            stop = (
                end
                if end - start <= self.size
                else min(boundaries.next_start(start + self.size - 1, start), end)
            )
            yield Piece(source, start, stop - start, opened.reader_from(start), holds_bytes=False)
            start = stop

    def stream(self, name: str, read: Read) -> Iterator[Piece]:
        """The pieces of a whole file that can only be read in order."""
        encoding, read = formats.as_utf8(read) if self.rows else (formats.TEXT, read)
        head, whole = read_head(name, read, self.settings)
        source = self.source(name, head[:whole])._replace(encoding=encoding)
        start = data_start(source, head)
        yield from self.rest(source, formats.bytes_in_file(encoding, head[:start]), head[start:], read)

    def rest(self, source: Source, offset: int | None, first: bytes, read: Read) -> Iterator[Piece]:
        """The pieces of a stream, from bytes already read that start at a record."""
        data, wanted, ended = bytearray(first), self.stream_size, False
        while data or not ended:
            while not ended and len(data) < wanted:
                more = read(min(wanted - len(data), 1 << 20))
                data += more
                ended = not more
            if ended and len(data) <= wanted:
                cut = len(data)
            else:
                cut = whole_records(data if len(data) == wanted else data[:wanted], source.record_delimiter)
            if cut:
                yield in_memory(source, offset, memoryview(data)[:cut])
                if offset is not None:
                    offset += formats.bytes_in_file(source.encoding, memoryview(data)[:cut])
                data, wanted = data[cut:], self.stream_size
            elif wanted > MAX_RECORD_BYTES:
                raise record_too_long(source.name, offset)
            else:
                wanted = min(wanted * 2, MAX_RECORD_BYTES + 4096)

    def _follow(self, choice: Choice) -> None:
        if choice.columns and not self.settings.first_file_columns:
            self.settings = self.settings._replace(first_file_columns=choice.for_other_files())

    def _binary_table(self, url: str, opened: _OpenFile, form: str) -> BinaryTable | None:
        name, size, read = display_name(url), opened.file.size, opened.reader_from(0)
        if form == formats.NPY:
            from hadoop_gpu.wsp.tables.arrays import open_npy

            return open_npy(name, size, read, self.settings)
        if form == formats.PARQUET:
            from hadoop_gpu.wsp.tables.parquet import ParquetTable

            return ParquetTable(name, storage.local_path(url), size, read, self.settings)
        return None

    def _open(self, url: str) -> _OpenFile:
        return _OpenFile(storage.file_system(url, self.configuration).open(url))


def data_start(source: Source, head: bytes) -> int:
    """Where a file's first record starts, past any byte-order mark and header."""
    return max(source.dialect.data_start if source.dialect else 0, len(BOM) if head.startswith(BOM) else 0)
